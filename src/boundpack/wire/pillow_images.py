"""The samples and the colour space of a Pillow image."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import color_tags
from .colors import through_profile
from .headers import Header, header_of
from .samples import UnsupportedPictureError, pillow, upright, with_key

DEEP = "the image has samples of more than 8 bits: scale it to 8 first, or use the array codec"

_TIFF_SAMPLES = 277


def _is_grey(image: Any) -> bool:
    return image.mode in ("1", "L", "LA", "La") or _is_wide(image)


def _is_wide(image: Any) -> bool:
    return bool(image.mode.startswith(("I", "F")))


def is_narrowed(image: Any) -> bool:
    """Pillow drops the low bits of colour samples without a word."""
    return not _is_wide(image) and (header_of(image) or Header()).is_deep


def refuse_hidden_channels(image: Any) -> None:
    """Pillow passes over those of a TIFF that are not marked as alpha."""
    count = getattr(image, "tag_v2", {}).get(_TIFF_SAMPLES, 1)
    if count > len(image.getbands()):
        raise UnsupportedPictureError(
            f"the image has {count} channels, and those beyond {image.mode}, be they alpha or "
            "other bands, cannot be kept: remove them first"
        )


def refuse_narrowed(image: Any) -> None:
    """For those who store a picture: Pillow must give all that its file holds."""
    if is_narrowed(image):
        raise ValueError(DEEP)
    if image.format == "AVIF" and header_of(image) is None:
        raise ValueError(
            "an AVIF that was loaded from a file object no longer shows whether it had more than "
            "8 bits, or its colour space: open it by its name, or pass it before it is loaded"
        )
    refuse_hidden_channels(image)
    if getattr(image, "n_frames", 1) > 1 and image.format != "MPO":  # a camera's previews
        raise ValueError(
            f"the image has {image.n_frames} frames: pass a copy() of the one you mean"
        )


def profile_of(image: Any) -> bytes | None:
    """Of what `samples_of` gives."""
    if image.mode in ("CMYK", "LAB"):
        return None
    header, grey = header_of(image) or Header(), _is_grey(image)
    own = image.info.get("icc_profile") or header.profile
    # An AVIF's profile counts before its code points, and a PNG's after.
    points = None if own and image.format == "AVIF" else header.code_points
    if own or points or image.info.keys() & {"srgb", "gamma", "chromaticity"}:
        return color_tags.from_png({**image.info, "icc_profile": own}, points, grey)
    if hasattr(image, "tag_v2"):
        return color_tags.from_tiff(image.tag_v2, grey)
    return color_tags.from_exif(image.getexif(), grey)


def samples_of(image: Any) -> NDArray[Any]:
    """Turned upright, as uint8 or uint16 of shape (height, width, 1 to 4)."""
    key = image.info.get("transparency")
    if key is not None and image.mode in ("1", "L"):
        # Pillow stretches samples of fewer bits to 8, but not always their transparent level.
        most = 1 if image.mode == "1" else (1 << (header_of(image) or Header()).png_bits) - 1
        key = key * (255 // most) if key <= most else key
    image = upright(image)
    if _is_wide(image):
        samples = np.asarray(image)
        if image.mode == "F" or samples.min() < 0 or samples.max() > 0xFFFF:
            raise UnsupportedPictureError("the image's samples are not integers of 8 or 16 bits")
        return with_key(samples.astype(np.uint16)[..., np.newaxis], key)
    if image.mode in ("1", "L"):
        return with_key(np.array(image.convert("L"))[..., np.newaxis], key)
    profile = image.info.get("icc_profile")
    if image.mode == "LAB" or (image.mode == "CMYK" and profile):
        return np.array(through_profile(image, profile))
    mode = ("L" if _is_grey(image) else "RGB") + "A" * image.has_transparency_data
    return np.atleast_3d(np.array(image if image.mode == mode else image.convert(mode)))


def shrunk(image: Any, enough: int) -> Any:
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
        small = pillow().merge("RGB", [image.getchannel(it).resize(size, box) for it in "RGB"])
        small.info = image.info
        return small
    is_plain = image.mode in ("L", "RGB", "CMYK") and not image.has_transparency_data
    return image.resize(size, box) if is_plain else image
