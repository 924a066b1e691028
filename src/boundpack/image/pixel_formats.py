"""Outputs in other pixel formats than RGB and RGBA, which are converted from one of those."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from ..operands import is_tensor
from ..outputs.limits import hold_to_limit

_FORMATS = {"RGB": "rgb", "RGBA": "rgba", "BGRA": "bgra", "planar": "planar_rgb"}


def to_convert_to(out: Any, mode: str | None) -> str | None:
    """None for what the decoder writes itself."""
    if mode not in (None, *_FORMATS):
        raise ValueError(f"mode must be one of {', '.join(_FORMATS)}, not {mode!r}")
    own = _format_of(out)
    if mode and own and own != _FORMATS[mode] and mode != channels_for(own):
        raise ValueError(f"out has the format {own}, so mode cannot be {mode!r}")
    format = own or (_FORMATS[mode] if mode else None)
    return None if format in (None, "rgb", "rgba") else format


def _format_of(out: Any) -> str | None:
    """A slice of an image has no format, but its channels still have their order."""
    if not is_tensor(out):
        return None
    channels = out._form.inherited
    format: str | None = channels.format if channels else out.format
    if channels and not format:
        raise ValueError(f"out is a slice with the channels {channels.letters}, and no picture")
    return format


def colorimetry_of(out: Any) -> Any:
    return (out._form.inherited or out).colorimetry if is_tensor(out) else None


def channels_for(format: str) -> Literal["RGB", "RGBA"]:
    return "RGBA" if format in ("rgba", "bgra") else "RGB"


@contextmanager
def staged(
    format: str, size: tuple[int, int], out: Any, device: str, limit: Any
) -> Iterator[tuple[Any, Any]]:
    """A tensor to decode into, and the result, which gets its pixels as the block ends."""
    from ..tensor.images import Image
    from ..tensor.tensor import Tensor

    image, memory = Image.parse(format, *size), "heap" if device == "cpu" else device
    if out is None:
        hold_to_limit(math.prod(image.shape), limit)
        if device == "cpu":
            out = np.empty(image.shape, np.uint8)
        else:
            out = Tensor.image(*size, format, memory=memory, pitch=image.row_bytes(np.dtype("u1")))
    with ExitStack() as mappings:
        target = out if isinstance(out, Tensor) else Tensor.from_array(out)
        if target.memory == "foreign" and device.startswith("cuda"):
            target = mappings.enter_context(target.cuda_map("rw"))
        found = target._form.image or target.shape
        if found not in (image, image.shape) or target.dtype != np.uint8 or target.device != device:
            raise ValueError(
                f"out must be {format} of {size[0]} x {size[1]} in uint8 on {device}, not {target}"
            )
        # The decoder holds the stage's colours against the picture's.
        colors = colorimetry_of(target)
        if colors and image.is_ycbcr:
            colors = replace(colors, range=None) if colors.space or colors.transfer else None
        source = channels_for(format).lower()
        yield (stage := Tensor.image(*size, source, memory=memory, colorimetry=colors)), out
        stage.convert(format, target)
