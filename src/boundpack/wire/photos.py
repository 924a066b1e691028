"""Pictures as users have them, turned into the pixels that are meant."""

import io
import os
import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .samples import pillow, upright

Pixels = NDArray[np.uint8]

_DEEP_MODES = ("I", "F", "I;16", "I;16L", "I;16B", "I;16N")
_TIFF_BITS, _HEAD_BYTES = 258, 1 << 20
_GAP = rb"(?:\s|#[^\r\n]*+)++"
# What a file's header has if its samples are deep.
_DEEP_HEADS = {
    name: re.compile(pattern, re.DOTALL)
    for name, pattern in {
        "PNG": rb"\A.{24}\x10",
        "SGI": rb"\A.{3}\x02",
        "PPM": rb"\AP[36](?:%b\d++){2}%b0*+(?:25[6-9]|2[6-9]\d|[3-9]\d\d|\d{4})" % (_GAP, _GAP),
        "AVIF": rb"\A(?>.*?av1C)\x81.[\x40-\x7f\xc0-\xff]",
        "JPEG2000": rb"\A(?>.*?\xff\x4f\xff\x51).{38}[\x08-\x7f\x88-\xff]",
    }.items()
}
_DEEP = "the image has samples of more than 8 bits: scale it to 8 first, or use the array codec"


def pixels_of(image: Any, enough: int | None = None) -> tuple[Pixels, bytes | None]:
    """With one channel if it is grey, or else three; and its ICC profile.

    To save memory, a large photo may come back shrunk to a few times `enough` on its longer side.
    """
    if isinstance(image, str | bytes | os.PathLike):
        raise TypeError("an image is an array or a Pillow image: open a file with Image.open")
    pixels, profile = (
        _from_pillow(image, enough) if hasattr(image, "getbands") else (np.asarray(image), None)
    )
    if pixels.dtype != np.uint8:
        raise TypeError(
            _DEEP if pixels.dtype.kind in "fiu" else f"an image holds uint8, not {pixels.dtype}"
        )
    pixels = pixels[..., np.newaxis] if pixels.ndim == 2 else pixels
    if pixels.ndim != 3 or pixels.shape[2] > 4 or not pixels.size:
        raise ValueError(
            f"an image has shape (height, width, 3) or (height, width), not {pixels.shape}"
        )
    if pixels.shape[2] in (2, 4):
        if (pixels[..., -1] != 255).any():
            raise ValueError(
                "the image has alpha, which cannot be kept: put it on a background first"
            )
        pixels = pixels[..., :-1]
    return pixels, profile


def _is_deep(image: Any) -> bool:
    """Pillow drops the low bits of colour samples, and forgets them, so this asks the file."""
    bits = getattr(image, "tag_v2", {}).get(_TIFF_BITS, ())
    if image.mode in _DEEP_MODES or max(np.ravel(bits), default=8) > 8:
        return True
    return image.format in _DEEP_HEADS and bool(_DEEP_HEADS[image.format].search(_head(image)))


def _head(image: Any) -> bytes:
    if image.tile and image.fp:  # it has not been loaded
        place = image.fp.tell()
        image.fp.seek(0)
        head: bytes = image.fp.read(_HEAD_BYTES)
        image.fp.seek(place)
        return head
    if not os.path.isfile(image.filename):
        return b""
    with open(image.filename, "rb") as file:
        return file.read(_HEAD_BYTES)


def _from_pillow(image: Any, enough: int | None) -> tuple[Pixels, bytes | None]:
    if _is_deep(image):
        raise ValueError(_DEEP)
    if getattr(image, "n_frames", 1) > 1 and image.format != "MPO":  # a camera's previews
        raise ValueError(
            f"the image has {image.n_frames} frames: pass a copy() of the one you mean"
        )
    profile = image.info.get("icc_profile") or None
    image = upright(_shrunk(image, enough) if enough else image)
    if image.mode == "LAB" or (image.mode == "CMYK" and profile):
        return np.asarray(_in_srgb(image, profile)), None
    grey = image.mode in ("1", "L", "LA", "La")
    mode = ("L" if grey else "RGB") + "A" * image.has_transparency_data
    return np.asarray(image.convert(mode)), None if image.mode == "CMYK" else profile


def _shrunk(image: Any, enough: int) -> Any:
    image.load()  # which turns a TIFF
    longer = max(image.size)
    if longer <= 4 * enough:
        return image
    size, box = (
        [3 * max(round(enough * it / longer), 1) for it in image.size],
        pillow().Resampling.BOX,
    )
    if image.mode == "RGBA" and image.getextrema()[3] == (255, 255):
        # Pillow would first copy the whole, to multiply it by its alpha.
        shrunk = pillow().merge("RGB", [image.getchannel(it).resize(size, box) for it in "RGB"])
        shrunk.info = image.info
        return shrunk
    is_plain = image.mode in ("L", "RGB", "CMYK") and not image.has_transparency_data
    return image.resize(size, box) if is_plain else image


def _in_srgb(image: Any, profile: bytes | None) -> Any:
    from PIL import ImageCms

    try:
        source = (
            ImageCms.ImageCmsProfile(io.BytesIO(profile))
            if profile
            else ImageCms.createProfile("LAB")
        )
        return ImageCms.profileToProfile(
            image, source, ImageCms.createProfile("sRGB"), outputMode="RGB"
        )
    except (ImageCms.PyCMSError, OSError) as error:
        raise ValueError(
            f"the image's {image.mode} colour profile cannot be used: {error}"
        ) from error
