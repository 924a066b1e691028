"""Arrays of samples, and Pillow's images turned upright."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._util.extras import needing
from ..errors import UnsupportedStreamError

_ORIENTATION = 274  # a tag of EXIF
_TURNS = {
    2: "FLIP_LEFT_RIGHT",
    3: "ROTATE_180",
    4: "FLIP_TOP_BOTTOM",
    5: "TRANSPOSE",
    6: "ROTATE_270",
    7: "TRANSVERSE",
    8: "ROTATE_90",
}


class UnsupportedPictureError(UnsupportedStreamError, ValueError):
    """Part of a picture would be lost. To a reader it is a stream, and to a codec an argument."""


def pillow() -> Any:
    with needing("image", "handling pictures"):
        from PIL import Image
    return Image


def upright(image: Any) -> Any:
    """Unlike Pillow's own, this does not write the EXIF again, which fails on any odd tag."""
    image.load()  # which turns a TIFF, and removes its tag
    turn = _TURNS.get(image.getexif().get(_ORIENTATION))
    return image.transpose(pillow().Transpose[turn]) if turn else image


def is_translucent(pixels: NDArray[Any]) -> bool:
    """Of shape (height, width, 1 to 4), like all below."""
    return pixels.shape[2] in (2, 4) and bool(pixels[..., -1].min() < np.iinfo(pixels.dtype).max)


def with_key(pixels: NDArray[Any], key: int | tuple[int, ...] | None) -> NDArray[Any]:
    """Adds the alpha that a transparent colour stands for."""
    if key is None or pixels.shape[2] in (2, 4):
        return pixels
    alpha = (pixels != key).any(axis=2).astype(pixels.dtype) * np.iinfo(pixels.dtype).max
    return np.dstack([pixels, alpha])


def as_rgb(pixels: NDArray[Any]) -> NDArray[Any]:
    """Repeats grey, and leaves alpha out."""
    if (channels := pixels.shape[2]) == 3:
        return pixels
    # A channel at a time is several times faster than NumPy's copy of short runs.
    return np.stack([pixels[..., it * (channels > 2)] for it in range(3)], axis=2)


def as_8_bits(pixels: NDArray[Any]) -> NDArray[np.uint8]:
    return (pixels >> 8).astype(np.uint8) if pixels.itemsize == 2 else pixels
