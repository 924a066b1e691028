"""The fitted image codec's public functions."""

import math
import numbers
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from .. import _native
from .._util.arguments import scalar, whole_number
from .._util.device_names import DeviceLike, spelled
from .._util.extras import needing
from .._util.progress import Callback, Progress
from .._util.sources import SourceLike, open_source
from .._util.workers import thread_count
from ..outputs.devices import device_name, device_of
from ..outputs.host import write_into
from ..outputs.limits import hold_to_limit, output_limit
from ..outputs.rules import require_writable
from ..wire.color_tags import from_colorimetry
from ..wire.colors import are_alike
from ..wire.photos import channels_of
from . import pixel_formats
from .model import STRIP_ROWS, Crop
from .stream import MAX_PIXELS, MAX_PROFILE, MAX_SIDE, MAX_TILE, MIN_TILE

if TYPE_CHECKING:
    from .gpu import OnDevice

Mode = Literal["RGB", "RGBA", "BGRA", "planar"]
_DEFAULT_QUALITY = 60


def encode(
    image: Any,
    *,
    psnr: float | None = None,
    max_bytes: int | None = None,
    quality: float | None = None,
    seconds: float | None = None,
    steps: int | None = None,
    device: DeviceLike = "cpu",
    lanes: int | None = None,
    tile_size: int = 1024,
    icc_profile: bytes | None = None,
    seed: int = 0,
    threads: int | None = None,
    progress: Callback | None = None,
) -> bytes:
    """Fits a model to one picture. A bound holds for the decoder's own output, or this raises.

    Args:
        image: A Pillow image, a tensor, or uint8 of shape (height, width, 3) or (height, width).
            Alpha, as a further channel, is kept exactly.
        psnr: The least that the PSNR may be, in dB, over the colours of all pixels that are not
            fully transparent.
        max_bytes: The most that the stream may take.
        quality: From 0 to 100, a weight between size and error rather than a bound. It is 60 if
            none of the three is named.
        seconds: The time to spend. By default it goes by the pixels and the device.
        steps: Instead of seconds, the steps of descent for each group of tiles, which makes the
            result repeatable on one machine.
        device: "cpu", or "cuda" with a PyTorch that has it.
        lanes: rANS states for each 64 rows. More decode faster on a GPU, and cost bytes.
        tile_size: The longest side of a tile. Tiles decode side by side, but may show seams.
        icc_profile: Instead of the image's own colour space. An empty one drops that.
        threads: For checking results. The fit uses PyTorch's own.
        progress: Gets the fraction done. An exception from it cancels the work.
    """
    reporter = Progress(progress)
    bounds = {"psnr": psnr, "max_bytes": max_bytes, "quality": quality}
    if len(named := [name for name, it in bounds.items() if it is not None]) > 1:
        raise ValueError(f"name at most one bound, not {' and '.join(named)}")
    if seconds is not None and steps is not None:
        raise ValueError("name seconds or steps, not both")
    options = (
        _real("psnr", psnr, 1e-9, 200),
        None if max_bytes is None else min(whole_number("max_bytes", max_bytes, least=0), 2**62),
        _real("quality", quality if named else _DEFAULT_QUALITY, 0, 100),
        _real("seconds", seconds, 1e-3, 1e9),
        None if steps is None else whole_number("steps", steps),
        None if lanes is None else whole_number("lanes", lanes, 1, STRIP_ROWS),
        whole_number("tile_size", tile_size, MIN_TILE, MAX_TILE),
        spelled(device),
        whole_number("seed", seed, 0, 2**63 - 1),
        thread_count(threads),
    )
    pixels, alpha, profile = channels_of(image)
    if max(pixels.shape) > MAX_SIDE or math.prod(pixels.shape[:2]) > MAX_PIXELS:
        raise ValueError(
            f"an image has at most 2^26 pixels and {MAX_SIDE:,} on a side, not {pixels.shape[:2]}"
        )
    if not isinstance(icc_profile, bytes | bytearray | memoryview | None):
        raise TypeError(f"icc_profile must be bytes, not {type(icc_profile).__name__}")
    profile = profile if icc_profile is None else bytes(icc_profile)
    if profile and len(profile) >= MAX_PROFILE:
        raise ValueError(f"the colour profile must be under {MAX_PROFILE:,} bytes")
    with needing("fit", "encoding an image"):
        from .fit.picture import fit
        from .fit.plan import Request
    blob = fit(pixels, alpha, profile, Request(*options), reporter)
    reporter.report(1.0)
    return blob


def _real(name: str, value: Any, least: float, most: float) -> float | None:
    if value is None:
        return None
    if not isinstance(value := scalar(value), numbers.Real) or isinstance(value, bool):
        raise TypeError(f"{name} must be a number, not {value!r}")
    if not least <= float(value) <= most:
        raise ValueError(f"{name} must be from {least:g} to {most:g}, not {value}")
    return float(value)


def _read(source: SourceLike) -> bytes:
    with closing(open_source(source)) as opened:
        return opened.read([(0, opened.size)]).tobytes()


@dataclass(frozen=True)
class ImageInfo:
    width: int
    height: int
    grey: bool
    psnr: float  # that the encoder measured
    nbytes: int
    model_nbytes: int  # of those, with the header
    tiles: int
    lanes: int
    icc_profile: bytes | None
    alpha_nbytes: int = 0  # of the stream's; 0 if the picture is opaque
    palette_nbytes: int = 0  # likewise, for text and flat graphics


def info(source: SourceLike) -> ImageInfo:
    """Describes a stream without decoding it."""
    stream = _native.ImageStream(data := _read(source))
    width, height, grey, psnr, model_nbytes, tiles, lanes = stream.describe()
    profile = stream.profile() or None
    sizes, layers = (
        (len(data), model_nbytes, tiles, lanes),
        (stream.alpha_bytes(), stream.palette_bytes()),
    )
    return ImageInfo(width, height, grey, psnr, *sizes, profile, *layers)


class PreparedImage:
    """What `prepare` returns. On a GPU, its first decode compiles the kernels, and no later one."""

    _is_baked = True

    def __init__(
        self, blob: SourceLike, device: DeviceLike = "cpu", *, max_output_bytes: int | None = None
    ) -> None:
        self._stream, self.device = _native.ImageStream(_read(blob)), device_name(device)
        self._width, self._height, self._grey = self._stream.describe()[:3]
        self._whole: Crop = 0, 0, self._width, self._height
        self._limit = output_limit(max_output_bytes, 0)
        self._gpu: OnDevice | None = None
        if self.device != "cpu" and self._is_baked:
            self._gpu = self._uploaded(self._whole, thread_count(None))

    def decode(
        self,
        out: Any = None,
        *,
        mode: Mode | None = None,
        crop: Sequence[int] | None = None,
        threads: int | None = None,
        progress: Callback | None = None,
    ) -> Any:
        """A NumPy array on the CPU and a `Tensor` on a GPU, or else `out`."""
        box = self._whole if crop is None else _checked_crop(crop, self._width, self._height)
        return self._decode(out, mode, box, thread_count(threads), Progress(progress), False)[0]

    @property
    def sources(self) -> dict[str, str]:
        """The CUDA C or WGSL of each kernel."""
        return self._on_gpu().sources

    def kernel_seconds(self) -> dict[str, float]:
        """Decodes once more, and times each kernel by itself, with the wait for it."""
        self._on_gpu()
        self.decode()
        return self._decode(None, None, self._whole, 1, Progress(), timed=True)[1]

    def _on_gpu(self) -> "OnDevice":
        if self._gpu is None:
            raise ValueError("the CPU runs no generated kernels: prepare on 'cuda' or 'wgpu'")
        return self._gpu

    def _uploaded(self, crop: Crop, threads: int) -> "OnDevice":
        from ..gpu.catalogue import open_device
        from .gpu import OnDevice

        if self._gpu is None:
            return OnDevice(self._stream, open_device(self.device), self._is_baked, crop, threads)
        return self._gpu if crop == self._whole else self._gpu.cropped(crop, threads)

    def _decode(
        self, out: Any, mode: Mode | None, crop: Crop, threads: int, progress: Progress, timed: bool
    ) -> tuple[Any, dict[str, float]]:
        if format := pixel_formats.to_convert_to(out, mode):
            size, mode = crop[2:], mode and pixel_formats.channels_for(format)
            with pixel_formats.staged(format, size, out, self.device, self._limit) as (stage, out):
                return out, self._decode(stage, mode, crop, threads, progress, timed)[1]
        keeps_alpha = not mode and self._stream.alpha_bytes()
        mode = "RGBA" if keeps_alpha else mode
        shape, seconds = (crop[3], crop[2], len(mode or "RGB")), {}
        if out is None:
            hold_to_limit(math.prod(shape), self._limit)
        else:
            _check_description(out, self._stream, self._grey)

        def checked(target: Any) -> Any:
            if keeps_alpha and target.shape == (*shape[:2], 3):
                raise ValueError(
                    "the picture has alpha, and out has no channel for it: name mode='RGB' to "
                    "leave it out"
                )
            shapes = [shape] if mode else [shape, (*shape[:2], 4)]
            if target.shape not in shapes or target.dtype != np.uint8:
                raise ValueError(
                    f"out must be uint8 of shape {' or '.join(map(str, shapes))}, "
                    f"not {target.dtype} of {target.shape}"
                )
            return target

        if self.device == "cpu":
            out = np.empty(shape, np.uint8) if out is None else out
            write_into(
                [out],
                lambda it: self._stream.decode(
                    _writable(checked(it[0])), threads, progress.listener, *crop[:2]
                ),
            )
        else:
            from ..gpu.catalogue import open_device
            from ..outputs.gpu import given_tensors
            from ..tensor.tensor import Tensor

            out = Tensor.empty(shape, np.uint8, self.device) if out is None else out
            with ExitStack() as mappings:
                device = open_device(self.device)
                seconds = self._uploaded(crop, threads).run(
                    checked(given_tensors(device, out, mappings)[0]), progress, timed
                )
        progress.report(1.0)
        return out, seconds


class _DecodedOnce(PreparedImage):
    """Baking its kernels would take far longer than it saves."""

    _is_baked = False


def _checked_crop(crop: Any, width: int, height: int) -> Crop:
    if np.shape(crop) != (4,):
        raise TypeError(f"crop must be (x, y, width, height), not {crop!r}")
    x, y = (whole_number(f"the crop's {name}", it, least=0) for name, it in zip("xy", crop))
    across = whole_number("the crop's width", crop[2])
    down = whole_number("the crop's height", crop[3])
    if x + across > width or y + down > height:
        raise ValueError(
            f"the crop of {across} x {down} at ({x}, {y}) is not all in {width} x {height}"
        )
    return x, y, across, down


def _check_description(out: Any, stream: Any, grey: bool) -> None:
    """What `out` says of its cells must be true of the picture."""
    if getattr(out, "quantization", None) is not None:
        raise ValueError("out has a quantization, which a picture's levels do not follow")
    if (mask := getattr(out, "mask", None)) is not None and np.asarray(mask).any():
        raise ValueError("out has a mask, which would hide some of the picture")
    colorimetry = pixel_formats.colorimetry_of(out)
    if colorimetry is not None and not are_alike(
        from_colorimetry(colorimetry, grey), stream.profile() or None, grey
    ):
        raise ValueError("out has a colorimetry that is not the picture's: set it to None")


def _writable(array: Any) -> Any:
    require_writable(array.shape, array.strides, not array.flags.writeable)
    return np.asarray(array)


def prepare(
    blob: SourceLike, device: DeviceLike = "cpu", *, max_output_bytes: int | None = None
) -> PreparedImage:
    """Verifies a stream and, on a GPU, generates kernels for it alone, to decode it many times."""
    return PreparedImage(blob, device, max_output_bytes=max_output_bytes)


def decode(
    blob: SourceLike,
    out: Any = None,
    *,
    device: DeviceLike | None = None,
    mode: Mode | None = None,
    crop: Sequence[int] | None = None,
    threads: int | None = None,
    max_output_bytes: int | None = None,
    progress: Callback | None = None,
) -> Any:
    """Gives uint8 of shape (height, width, 3), or 4 for "RGBA", the same on every device.

    "BGRA" has 4 too, and "planar" the shape (3, height, width). `out` may be any image tensor.
    `device` is by default that of `out`, and otherwise "cpu". A picture with alpha is by default
    "RGBA". `crop` is (x, y, width, height): only the tiles that it touches are decoded.
    """
    once = _DecodedOnce(blob, device or device_of(out) or "cpu", max_output_bytes=max_output_bytes)
    return once.decode(out, mode=mode, crop=crop, threads=threads, progress=progress)
