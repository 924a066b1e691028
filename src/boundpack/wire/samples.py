"""From Pillow's images to arrays of samples."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import UnsupportedStreamError
from ..extras import needing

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


def pillow() -> Any:
    with needing("image", "handling pictures"):
        from PIL import Image
    return Image


def upright(image: Any) -> Any:
    """Unlike Pillow's own, this does not write the EXIF again, which fails on any odd tag."""
    image.load()  # which turns a TIFF, and removes its tag
    turn = _TURNS.get(image.getexif().get(_ORIENTATION))
    return image.transpose(pillow().Transpose[turn]) if turn else image


def samples_of(image: Any) -> NDArray[Any]:
    """A Pillow image, turned upright, as uint8 or uint16 of shape (height, width, 1 to 4)."""
    image = upright(image)
    if image.mode.startswith(("I", "F")):
        samples = np.asarray(image)
        if image.mode == "F" or samples.min() < 0 or samples.max() > 0xFFFF:
            raise UnsupportedStreamError("the image's samples are not integers of 8 or 16 bits")
        return samples.astype(np.uint16)[..., np.newaxis]
    is_grey = image.mode in ("1", "L", "LA", "La")
    mode = ("L" if is_grey else "RGB") + "A" * image.has_transparency_data
    return np.atleast_3d(np.array(image if image.mode == mode else image.convert(mode)))


def as_rgb(pixels: NDArray[Any]) -> NDArray[np.uint8]:
    """From uint8 or uint16 of shape (height, width, 1 to 4)."""
    if pixels.itemsize == 2:
        pixels = (pixels >> 8).astype(np.uint8)
    if (channels := pixels.shape[2]) == 3:
        return pixels
    # A channel at a time is several times faster than NumPy's copy of short runs.
    return np.stack([pixels[..., it * (channels > 2)] for it in range(3)], axis=2)
