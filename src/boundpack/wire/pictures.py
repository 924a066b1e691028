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

# Not all that Pillow knows: some of its readers run other programs, and an AVIF can be larger
# than it declares.
_FORMATS = ("PNG", "JPEG", "WEBP", "GIF", "BMP", "TIFF", "PPM")
# Tags of TIFF and EXIF.
_BITS, _PHOTOMETRIC, _ORIENTATION, _PLANAR = 258, 262, 274, 284
_TILE_WIDTH, _TILE_LENGTH, _SAMPLE_FORMAT = 322, 323, 339
_TURNS = {
    2: "FLIP_LEFT_RIGHT",
    3: "ROTATE_180",
    4: "FLIP_TOP_BOTTOM",
    5: "TRANSPOSE",
    6: "ROTATE_270",
    7: "TRANSVERSE",
    8: "ROTATE_90",
}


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
            "this needs Pillow: pip install 'boundpack[image]'", name="PIL"
        ) from None
    return Image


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
