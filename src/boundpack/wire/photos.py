"""Pictures as users have them: arrays, tensors and Pillow's images."""

import os
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..operands import array_of, cells_of, is_tensor
from . import color_tags
from .pillow_images import DEEP, profile_of, refuse_narrowed, samples_of, shrunk
from .samples import is_translucent

Pixels = NDArray[np.uint8]

_DEEP_MODES = ("I", "F", "I;16", "I;16L", "I;16B", "I;16N")


class Picture(NamedTuple):
    pixels: NDArray[Any]  # with any channels last: grey or RGB, and then alpha
    profile: bytes | None  # ICC; None is sRGB


def picture_of(image: Any, enough: int | None = None) -> Picture:
    """An array's type and shape are left for the caller to check.

    To save memory, a large photo may come back shrunk to a few times `enough` on its longer side.
    """
    if isinstance(image, str | bytes | os.PathLike):
        raise TypeError("an image is an array or a Pillow image: open a file with Image.open")
    if hasattr(image, "getbands"):
        profile = profile_of(image)
        return Picture(samples_of(shrunk(image, enough) if enough else image), profile)
    return _from_tensor(image) if is_tensor(image) else Picture(_unmasked(image), None)


def _unmasked(image: Any) -> NDArray[Any]:
    if np.ma.is_masked(array := array_of(image, "the image")):
        raise ValueError("the image has a mask, which cannot be kept: fill the masked cells first")
    return np.asarray(array)


def _holds_levels(tensor: Any) -> bool:
    """Others are left to be refused as arrays are."""
    if tensor.dtype in (np.uint8, np.uint16) and tensor.mask is None:
        return True
    if tensor._form.image.is_ycbcr:
        raise TypeError(f"a frame of {tensor.format} holds uint8 or uint16, and has no mask")
    return False


def _from_tensor(tensor: Any) -> Picture:
    if tensor.quantization is not None:
        raise ValueError(
            "the tensor has a quantization, so its cells are not a picture's levels: scale what "
            "`dequantize` gives, or set `quantization` to None"
        )
    if tensor.format not in (None, "grey", "rgb", "rgba") and _holds_levels(tensor):
        tensor = tensor.convert("rgba" if tensor.format == "bgra" else "rgb")
    channels = tensor._form.channels
    if channels and "c" in channels.letters:
        raise ValueError("the tensor is a slice of yuyv, and no picture: use `crop`")
    pixels = _unmasked(cells_of(tensor))
    if not channels:
        return Picture(pixels, None)
    letters, axis, colorimetry = channels
    if axis is not None:
        order = [letters.index(it) for it in "rgba" if it in letters]
        if len(order) > 1 and not {*"rgb"} <= {*letters}:
            raise ValueError(f"the tensor is a slice with the channels {letters}, and no picture")
        if pixels.ndim != 3:
            raise ValueError(f"the tensor is a slice of shape {pixels.shape}, and no picture")
        if axis != 2 or order != sorted(order):
            planes = np.moveaxis(pixels, axis, 0)
            pixels = np.stack([planes[it] for it in order or [0]], axis=2)
    return Picture(pixels, color_tags.from_colorimetry(colorimetry, len(letters) < 3))


def refuse_padding(image: Any, pixels: NDArray[Any]) -> None:
    """Screens and cameras often leave a pixel's fourth byte 0, which as alpha would hide all."""
    if is_tensor(image) and pixels.shape[2:] == (4,) and not pixels[..., 3].any() and pixels.any():
        raise ValueError(
            "the tensor's alpha is 0 everywhere, which hides all its colours: if that channel is "
            "only padding, pass its convert('rgb')"
        )


def pixels_of(image: Any, enough: int | None = None) -> tuple[Pixels, bytes | None]:
    """For a codec without alpha: the colours and the ICC profile."""
    colors, alpha, profile = channels_of(image, enough)
    if alpha is not None:
        raise ValueError("the image has alpha, which cannot be kept: put it on a background first")
    return colors, profile


def channels_of(
    image: Any, enough: int | None = None
) -> tuple[Pixels, Pixels | None, bytes | None]:
    """The colours, in one channel or three; the alpha, unless it is opaque; and the ICC profile."""
    if hasattr(image, "getbands"):
        if image.mode in _DEEP_MODES:
            raise ValueError(DEEP)
        refuse_narrowed(image)
    pixels, profile = picture_of(image, enough)
    if pixels.dtype != np.uint8:
        raise TypeError(
            DEEP if pixels.dtype.kind in "fiu" else f"an image holds uint8, not {pixels.dtype}"
        )
    pixels = pixels[..., np.newaxis] if pixels.ndim == 2 else pixels
    if pixels.ndim != 3 or pixels.shape[2] > 4 or not pixels.size:
        raise ValueError(
            f"an image has shape (height, width, 3) or (height, width), not {pixels.shape}"
        )
    refuse_padding(image, pixels)
    colors = pixels[..., :-1] if pixels.shape[2] in (2, 4) else pixels
    return colors, pixels[..., -1] if is_translucent(pixels) else None, profile
