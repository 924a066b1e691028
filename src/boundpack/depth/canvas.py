"""Puts a photo on a model's canvas, and remembers where."""

import operator
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from .._util.arguments import whole_number
from ..wire.colors import in_srgb
from ..wire.limits import MAX_PIXELS
from ..wire.photos import picture_of, refuse_padding
from ..wire.samples import as_8_bits, as_rgb, is_translucent, pillow

Size = tuple[int, int]  # height and width
Mode = Literal["pad", "stretch"]
ResultSize = Literal["photo", "model"] | int | Size

_BAND_PIXELS = 1 << 16


def _pair(value: Any, name: str, least: int = 1) -> Size:
    try:
        first, second = map(operator.index, value)
    except (TypeError, ValueError):
        raise TypeError(f"{name} must be two integers, rows first, not {value!r}") from None
    if min(first, second) < least:
        raise ValueError(f"{name} must be at least {least} each way, not {value!r}")
    return first, second


@dataclass(frozen=True)
class Placement:
    """The photo was resized to `region`, and put at `corner`. All pairs have rows first."""

    photo: Size
    canvas: Size
    region: Size
    corner: Size = (0, 0)

    def __post_init__(self) -> None:
        for name in ("photo", "canvas", "region", "corner"):
            object.__setattr__(self, name, _pair(getattr(self, name), name, name != "corner"))
        if any(side.stop > most for side, most in zip(self.window, self.canvas)):
            raise ValueError(f"{self.region} at {self.corner} leaves the canvas of {self.canvas}")

    @classmethod
    def of(cls, photo: Size, canvas: Size, mode: Mode = "pad") -> Self:
        """Where `fit` puts a photo of that size."""
        photo, canvas = _pair(photo, "photo"), _pair(canvas, "canvas")
        if mode == "stretch":
            return cls(photo, canvas, canvas)
        if mode != "pad":
            raise ValueError(f"mode must be 'pad' or 'stretch', not {mode!r}")
        zoom = min(canvas[0] / photo[0], canvas[1] / photo[1])
        rows, columns = (max(round(it * zoom), 1) for it in photo)
        corner = (canvas[0] - rows) // 2, (canvas[1] - columns) // 2
        return cls(photo, canvas, (rows, columns), corner)

    @property
    def window(self) -> tuple[slice, slice]:
        """Cuts the region out of the canvas."""
        rows, columns = (slice(at, at + size) for at, size in zip(self.corner, self.region))
        return rows, columns

    def result_size(self, size: ResultSize = "photo") -> Size:
        """The height and width that `finish` and `respond` give for their `size`."""
        if isinstance(size, str):
            if size not in ("photo", "model"):
                raise ValueError(f"size must be 'photo', 'model' or in pixels, not {size!r:.40}")
            zoom = 1 if size == "photo" else max(map(operator.truediv, self.region, self.photo))
            if zoom < 1 and self == self.of(self.photo, self.canvas):
                return self.region
        elif np.ndim(size):
            rows, columns = _pair(size, "size")
            if rows * columns > MAX_PIXELS:
                raise ValueError(f"size must be at most 2^26 pixels, not {rows:,} x {columns:,}")
            return rows, columns
        else:
            zoom = min(whole_number("size", size), max(self.photo)) / max(self.photo)
        rows, columns = (max(round(it * min(zoom, 1)), 1) for it in self.photo)
        return rows, columns


def fit(
    photo: Any,
    canvas: Size,
    *,
    mode: Mode = "pad",
    fill: int = 0,
    dtype: DTypeLike = np.float32,
    mean: ArrayLike | None = None,
    std: ArrayLike | None = None,
) -> tuple[NDArray[Any], Placement]:
    """A model's input, in sRGB, from a Pillow image, a tensor or what `wire.read_image` gives.

    Args:
        canvas: Its height and width.
        mode: "pad" keeps the photo's proportions and centres it; "stretch" fills the canvas.
        fill: The grey level around a padded photo and behind a transparent one, from 0 to 255.
        dtype: A float type gives the shape (1, 3, height, width), from 0 to 1. uint8 gives
            (1, height, width, 3), which is a view of a photo that already fits.
        mean: Is taken off those floats, the fill's too: one number, or one for each channel.
        std: Divides what is left.
    """
    kind = np.dtype(dtype)
    if kind != np.uint8 and kind.kind != "f":
        raise TypeError(f"dtype must be uint8 or a float type, not {kind}")
    if fill not in range(256):
        raise ValueError(f"fill must be an integer from 0 to 255, not {fill!r}")
    if (is_normalised := mean is not None or std is not None) and kind == np.uint8:
        raise ValueError("mean and std need a float dtype")
    means, deviations = _per_channel(mean, "mean", 0), _per_channel(std, "std", 1)
    if deviations.min() <= 0:
        raise ValueError(f"std must be positive, not {std!r}")
    pixels = _pixels(photo, fill)
    pixels = as_8_bits(pixels) if kind == np.uint8 else pixels
    white = np.iinfo(pixels.dtype).max
    place = Placement.of((pixels.shape[0], pixels.shape[1]), canvas, mode)
    if place.region != place.photo:
        pixels = _resized(pixels, place.region)
    if place.region != place.canvas:
        pixels, inner = np.full((*place.canvas, 3), int(fill) * white // 255, pixels.dtype), pixels
        pixels[place.window] = inner
    if kind == np.uint8:
        return np.ascontiguousarray(pixels)[np.newaxis], place
    planes = np.empty((1, 3, *place.canvas), kind)
    if is_normalised:
        wide = np.promote_types(kind, np.float32).type
        for channel, plane in enumerate(planes[0]):
            shares = pixels[..., channel] / wide(white)
            shares -= wide(means[channel])
            np.divide(shares, wide(deviations[channel]), out=plane)
        return planes, place
    divisor = kind.type(white) if white == 255 else np.float64(white)  # beyond float16
    for channel, plane in enumerate(planes[0]):
        np.divide(pixels[..., channel], divisor, out=plane)
    return planes, place


def fit_batch(
    photos: Iterable[Any], canvas: Size, **options: Any
) -> tuple[NDArray[Any], list[Placement]]:
    """Like `fit`, with its options, for photos of any sizes. The first axis has one for each."""
    if hasattr(photos, "getbands") or getattr(photos, "ndim", 4) != 4:
        raise ValueError("a batch is a list of photos, or an array with four axes: pass one to fit")
    if not (photos := list(photos)):
        raise ValueError("a batch needs at least one photo")
    placements: list[Placement] = []
    for number, photo in enumerate(photos):
        try:
            pixels, place = fit(photo, canvas, **options)
        except Exception as error:
            error.add_note(f"It is photo {number} of the batch.")
            raise
        if not placements:
            batch = np.empty((len(photos), *pixels.shape[1:]), pixels.dtype)
        batch[number] = pixels[0]
        placements.append(place)
    return batch, placements


def _per_channel(value: ArrayLike | None, name: str, default: float) -> NDArray[np.float64]:
    numbers = np.ravel(default if value is None else value)
    if (
        numbers.dtype.kind not in "fiu"
        or len(numbers) not in (1, 3)
        or not np.isfinite(numbers).all()
    ):
        raise ValueError(f"{name} must be a finite number, or three, not {value!r:.80}")
    return np.broadcast_to(numbers.astype(float), 3)


def _pixels(photo: Any, fill: int) -> NDArray[Any]:
    """Opaque sRGB, of uint8 or uint16."""
    if isinstance(photo, list | tuple) and any(map(_is_photo, photo[:1])):
        raise ValueError("this is a list of photos: pass it to fit_batch")
    pixels, profile = picture_of(photo)
    if pixels.dtype.kind != "u" or pixels.itemsize > 2:
        raise TypeError(f"a photo holds uint16 or uint8, not {pixels.dtype}")
    if pixels.ndim not in (2, 3) or np.atleast_3d(pixels).shape[2] > 4 or not pixels.size:
        raise ValueError(f"a photo has the shape (height, width, 3), not {pixels.shape}")
    refuse_padding(photo, pixels)
    pixels = in_srgb(np.atleast_3d(pixels), profile)
    if not is_translucent(pixels):
        return as_rgb(pixels)
    white, wide = np.iinfo(pixels.dtype).max, np.dtype(f"u{2 * pixels.itemsize}")
    opaque, rows = (
        np.empty((*pixels.shape[:2], 3), pixels.dtype),
        _BAND_PIXELS // pixels.shape[1] + 1,
    )
    for top in range(0, len(pixels), rows):
        band = pixels[top : top + rows]
        alpha = band[..., -1:].astype(wide)
        behind = (white - alpha) * (int(fill) * white // 255) + white // 2
        opaque[top : top + rows] = (band[..., :-1] * alpha + behind) // white
    return opaque


def _is_photo(value: Any) -> bool:
    return hasattr(value, "getbands") or getattr(value, "ndim", 0) == 3


def _resized(pixels: NDArray[Any], size: Size) -> NDArray[Any]:
    def resized(array: NDArray[Any]) -> NDArray[Any]:
        return np.array(pillow().fromarray(array).resize(size[::-1], pillow().Resampling.BILINEAR))

    if pixels.itemsize == 1:
        return resized(pixels)
    planes = [resized(pixels[..., it].astype(np.float32)) for it in range(3)]
    return np.array(np.rint(np.stack(planes, axis=2)), np.uint16)
