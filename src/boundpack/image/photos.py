"""Pictures as users have them, turned into the pixels that are meant."""

import io
from typing import Any

import numpy as np

from ..wire.pictures import pillow, upright
from .cpu import Pixels

_DEEP_MODES = ("I", "F", "I;16", "I;16L", "I;16B", "I;16N")
_DEEP = "the image has samples of more than 8 bits: scale it to 8 first, or use the array codec"


def pixels_of(image: Any, enough: int | None = None) -> tuple[Pixels, bytes | None]:
    """With one channel if it is grey, or else three; and its ICC profile.

    To save memory, a large photo may come back shrunk to a few times `enough` on its longer side.
    """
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
    """Pillow drops the low bytes of colour samples as it loads them, so this looks before that."""
    bits = getattr(image, "tag_v2", {}).get(258, ())
    decoders = [(it[0], it[3]) for it in getattr(image, "tile", ())]
    wide_ppm = any(
        name.startswith("ppm") and isinstance(how[-1], int) and how[-1] > 255
        for name, how in decoders
    )
    sixteen = image.format in ("PNG", "SGI") and any(
        "16" in f"{name}{how}" for name, how in decoders
    )
    return image.mode in _DEEP_MODES or max(np.ravel(bits), default=8) > 8 or wide_ppm or sixteen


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
    if (
        longer <= 4 * enough
        or image.mode not in ("L", "RGB", "CMYK")
        or image.has_transparency_data
    ):
        return image
    size = [3 * max(round(enough * it / longer), 1) for it in image.size]
    return image.resize(size, pillow().Resampling.BOX)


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
