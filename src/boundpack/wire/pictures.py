"""Reads a picture from a sender who is not trusted."""

import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._util.arguments import flag
from ..errors import CorruptStreamError, Error, LimitError
from .colors import in_srgb, is_srgb
from .deep_colors import deep_samples
from .limits import MAX_PIXELS, MAX_REQUEST_BYTES, within
from .photos import Picture
from .pieces import Buffer, view_of
from .pillow_images import is_narrowed, profile_of, refuse_hidden_channels, samples_of
from .png_reading import Png
from .png_writing import SIGNATURE
from .samples import UnsupportedPictureError, as_8_bits, as_rgb, is_translucent, pillow

# Not all that Pillow knows: some of its readers run other programs, and an AVIF can be larger
# than it declares.
_FORMATS = ("PNG", "JPEG", "WEBP", "GIF", "BMP", "TIFF", "PPM")
# Tags of TIFF.
_BITS, _PHOTOMETRIC, _PLANAR = 258, 262, 284
_TILE_WIDTH, _TILE_LENGTH, _SAMPLE_FORMAT = 322, 323, 339


def read_image(
    data: Buffer,
    *,
    rgb: bool | None = None,
    max_bytes: int = MAX_REQUEST_BYTES,
    max_pixels: int = MAX_PIXELS,
) -> NDArray[Any]:
    """An upright picture in sRGB, as uint8 of shape (height, width, 3) if that holds all of it.

    One with 16 bits, or with alpha that is not opaque, keeps its type and its channels, grey
    having no axis for them. Both limits are checked before any pixel is decoded.

    Args:
        rgb: True asks for uint8 RGB whatever that drops. False asks for the samples as they are
            stored, in their own type, channels and colour space.
    """
    rgb = None if rgb is None else flag("rgb", rgb)
    view = view_of(data, "an image")
    within(len(view), max_bytes, "max_bytes", "the image takes {} bytes")
    file = Png(view, max_pixels) if view[: len(SIGNATURE)] == SIGNATURE else None
    if file and file.is_plain and not file.has_remarks:
        pixels, profile = file.pixels(), None
    else:
        pixels, profile = _through_pillow(view, max_pixels, rgb)
    if file and rgb is not False:
        profile = file.profile()  # where Pillow would pass over a damaged one
    if rgb is None and pixels.itemsize == 2 and pixels.shape[2] < 3 and not is_srgb(profile, True):
        raise UnsupportedPictureError(
            "the image is grey of 16 bits with a colour space of its own, and converting that "
            "would change measurements: pass rgb=False for its samples, or rgb=True for a photo"
        )
    if rgb:
        return as_rgb(in_srgb(as_8_bits(pixels), profile))
    pixels = in_srgb(pixels, profile)
    if rgb is None and pixels.itemsize == 1 and not is_translucent(pixels):
        return as_rgb(pixels)
    return pixels[..., 0] if pixels.shape[2] == 1 else pixels


def count_pixels(data: Buffer, *, max_pixels: int = MAX_PIXELS) -> int:
    """How many `read_image` would decode, from the header alone: for planning a server's memory."""
    view = view_of(data, "an image")
    if view[: len(SIGNATURE)] == SIGNATURE:
        return Png(view, max_pixels).pixel_count
    with _opening(view) as opened, opened() as image:
        return _checked_count(image, max_pixels)


def _through_pillow(data: memoryview, max_pixels: int, rgb: bool | None) -> Picture:
    with _opening(data) as opened, opened() as image:
        _checked_count(image, max_pixels)
        if not rgb:
            refuse_hidden_channels(image)
        profile = None if rgb is False or image.format == "PNG" else profile_of(image)
        is_deep = not rgb and is_narrowed(image)
        return Picture(deep_samples(opened) if is_deep else samples_of(image), profile)


@contextmanager
def _opening(data: memoryview) -> Iterator[Callable[[], Any]]:
    """Gives what opens the image, and turns Pillow's errors within the block into ours."""
    Image = pillow()
    Image.init()
    formats = [it for it in _FORMATS if it in Image.OPEN]

    def opened() -> Any:
        return Image.open(io.BytesIO(data), formats=formats)

    try:
        yield opened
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


def _checked_count(image: Any, max_pixels: int) -> int:
    """A TIFF's tiles may be larger than itself, and Pillow misreads most of its deep layouts."""
    count: int = image.width * image.height
    within(count, max_pixels, "max_pixels", "the image has {} pixels")
    if image.format != "TIFF":
        return count
    tags = image.tag_v2
    tile: int = tags.get(_TILE_WIDTH, 1) * tags.get(_TILE_LENGTH, 1)
    within(tile, max_pixels, "max_pixels", "a tile of the image has {} pixels")
    bits, kinds = (set(np.ravel(tags.get(it, 1))) for it in (_BITS, _SAMPLE_FORMAT))
    is_usual = bits == {16} and tags.get(_PLANAR, 1) == 1 and tags.get(_PHOTOMETRIC) in (1, 2)
    if kinds != {1} or (max(bits) > 8 and not is_usual):
        raise UnsupportedPictureError(
            "a TIFF must hold unsigned samples of up to 8 bits, or interleaved grey or RGB of 16"
        )
    return max(count, tile)
