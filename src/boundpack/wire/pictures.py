"""Reads a picture from a sender who is not trusted."""

import io
import struct
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import CorruptStreamError, LimitError
from .limits import MOST_PIXELS, MOST_REQUEST_BYTES, within
from .pieces import Buffer, view_of
from .png_reading import Png
from .png_writing import SIGNATURE

# Not all that Pillow knows: some of its readers run other programs.
_FORMATS = ("PNG", "JPEG", "WEBP", "AVIF", "GIF", "BMP", "TIFF", "PPM")


def read_image(
    data: Buffer,
    *,
    rgb: bool = True,
    max_bytes: int = MOST_REQUEST_BYTES,
    max_pixels: int = MOST_PIXELS,
) -> NDArray[Any]:
    """An upright picture, as uint8 of shape (height, width, 3), with any alpha dropped.

    Without `rgb` it keeps its channels, grey having no axis for them, and its 16 bits.
    Both limits are checked before any pixel is decoded.
    """
    view = view_of(data, "an image")
    within(len(view), max_bytes, "max_bytes", "the image takes {} bytes")
    file = Png(view, max_pixels) if view[: len(SIGNATURE)] == SIGNATURE else None
    is_quick = file and file.is_plain and not file.has_remarks
    pixels = file.pixels() if file and is_quick else _through_pillow(view, max_pixels)
    if rgb:
        return as_rgb(pixels)
    return pixels[..., 0] if pixels.shape[2] == 1 else pixels


def as_rgb(pixels: NDArray[Any]) -> NDArray[np.uint8]:
    """From uint8 or uint16 of shape (height, width, 1 to 4)."""
    if pixels.itemsize == 2:
        pixels = (pixels >> 8).astype(np.uint8)
    if (channels := pixels.shape[2]) == 3:
        return pixels
    # A channel at a time is several times faster than NumPy's copy of short runs.
    return np.stack([pixels[..., it * (channels > 2)] for it in range(3)], axis=2)


def pillow() -> Any:
    try:
        from PIL import Image
    except ImportError:
        raise ModuleNotFoundError(
            "this needs Pillow: pip install 'boundpack[wire]'", name="PIL"
        ) from None
    return Image


def _through_pillow(data: memoryview, max_pixels: int) -> NDArray[Any]:
    Image = pillow()
    try:
        Image.init()
        with Image.open(
            io.BytesIO(data), formats=[it for it in _FORMATS if it in Image.OPEN]
        ) as it:
            within(it.width * it.height, max_pixels, "max_pixels", "the image has {} pixels")
            return samples_of(it)
    except Image.UnidentifiedImageError:
        raise CorruptStreamError(
            f"this is not an image in one of the formats {', '.join(_FORMATS)}"
        ) from None
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise LimitError(f"the image has too many pixels: {error}") from None
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError, struct.error) as error:
        raise CorruptStreamError(f"the image cannot be read: {error}") from None


def samples_of(image: Any) -> NDArray[Any]:
    """A Pillow image, turned upright, as uint8 or uint16 of shape (height, width, 1 to 4)."""
    from PIL import ImageOps

    image = ImageOps.exif_transpose(image)
    if image.mode.startswith(("I", "F")):
        samples = np.asarray(image)
        if image.mode == "F" or samples.min() < 0 or samples.max() > 0xFFFF:
            raise ValueError("its samples are not integers of 8 or 16 bits")
        return samples.astype(np.uint16)[..., np.newaxis]
    mode = (
        "L" if image.mode in ("1", "L", "LA", "La") else "RGB"
    ) + "A" * image.has_transparency_data
    return np.atleast_3d(np.array(image if image.mode == mode else image.convert(mode)))
