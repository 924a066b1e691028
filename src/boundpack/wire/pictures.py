"""Reads a picture from a sender who is not trusted."""

import io
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import CorruptStreamError, Error, LimitError, UnsupportedStreamError
from .limits import MOST_PIXELS, MOST_REQUEST_BYTES, within
from .pieces import Buffer, view_of
from .png_reading import Png
from .png_writing import SIGNATURE
from .samples import as_rgb, pillow, samples_of

# Not all that Pillow knows: some of its readers run other programs, and an AVIF can be larger
# than it declares.
_FORMATS = ("PNG", "JPEG", "WEBP", "GIF", "BMP", "TIFF", "PPM")
# Tags of TIFF.
_BITS, _PHOTOMETRIC, _PLANAR = 258, 262, 284
_TILE_WIDTH, _TILE_LENGTH, _SAMPLE_FORMAT = 322, 323, 339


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


def _through_pillow(data: memoryview, max_pixels: int) -> NDArray[Any]:
    Image = pillow()
    Image.init()
    formats = [it for it in _FORMATS if it in Image.OPEN]
    try:
        with Image.open(io.BytesIO(data), formats=formats) as image:
            within(image.width * image.height, max_pixels, "max_pixels", "the image has {} pixels")
            if image.format == "TIFF":
                _check_tiff(image.tag_v2, max_pixels)
            return samples_of(image)
    except (Error, MemoryError):
        raise
    except Image.UnidentifiedImageError:
        raise CorruptStreamError(
            f"this is not an image in one of the formats {', '.join(_FORMATS)}"
        ) from None
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise LimitError(f"the image has too many pixels: {error}") from None
    except Exception as error:  # Pillow's parsers answer damage with errors of every type
        raise CorruptStreamError(f"the image cannot be read: {error}") from error


def _check_tiff(tags: Any, max_pixels: int) -> None:
    """Its tiles may be larger than itself, and Pillow misreads most deep layouts."""
    tile = tags.get(_TILE_WIDTH, 1) * tags.get(_TILE_LENGTH, 1)
    within(tile, max_pixels, "max_pixels", "a tile of the image has {} pixels")
    bits, kinds = (set(np.ravel(tags.get(it, 1))) for it in (_BITS, _SAMPLE_FORMAT))
    is_usual = bits == {16} and tags.get(_PLANAR, 1) == 1 and tags.get(_PHOTOMETRIC) in (1, 2)
    if kinds != {1} or (max(bits) > 8 and not is_usual):
        raise UnsupportedStreamError(
            "a TIFF must hold unsigned samples of up to 8 bits, or interleaved grey or RGB of 16"
        )
