"""Converts a picture to sRGB, for where its profile cannot go with it."""

import io
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .icc import SRGB, Space, srgb_levels
from .samples import UnsupportedPictureError, pillow

_BAND = 1 << 16  # pixels that are converted together


def are_alike(first: bytes | None, second: bytes | None, grey: bool) -> bool:
    """Whether two profiles are known to describe one colour space. None is sRGB."""
    one, other = (Space.parse(it) if it else SRGB for it in (first, second))
    return bool(one and other and one.resembles(other, grey))


def is_srgb(profile: bytes | None, grey: bool) -> bool:
    return not profile or are_alike(profile, None, grey)


def in_srgb(pixels: NDArray[Any], profile: bytes | None) -> NDArray[Any]:
    """Of uint8 or uint16, of shape (height, width, 1 to 4). Any alpha stays as it is."""
    count = 1 if pixels.shape[2] < 3 else 3
    if not profile or is_srgb(profile, count == 1):
        return pixels
    convert = _from_8_bits if pixels.itemsize == 1 else _from_16_bits
    colors = convert(pixels[..., :count], profile)
    return colors if pixels.shape[2] == count else np.dstack([colors, pixels[..., count]])


def through_profile(image: Any, profile: bytes | None, *, exact: bool = False) -> Any:
    """A Pillow image as RGB in sRGB. Only Lab needs no profile."""
    pillow()
    from PIL import ImageCms

    flags = ImageCms.Flags.NOOPTIMIZE if exact else ImageCms.Flags.NONE
    try:
        source = io.BytesIO(profile) if profile else ImageCms.createProfile("LAB")
        return ImageCms.profileToProfile(
            image, source, ImageCms.createProfile("sRGB"), outputMode="RGB", flags=flags
        )
    except (ImageCms.PyCMSError, OSError) as error:
        raise UnsupportedPictureError(
            f"the image's {image.mode} colour profile cannot be used: {error}"
        ) from error


def _from_8_bits(colors: NDArray[np.uint8], profile: bytes) -> NDArray[np.uint8]:
    # Pillow's `convert` leaves a grey image its RGB profile, and the reverse.
    mode = "L" if profile[16:20] == b"GRAY" else "RGB"
    if colors.shape[2] == 3 and mode == "RGB":
        return np.array(through_profile(pillow().fromarray(colors), profile))
    ramp = pillow().frombytes("L", (256, 1), bytes(range(256))).convert(mode)
    levels: NDArray[np.uint8] = np.asarray(through_profile(ramp, profile, exact=True))[0, :, 1]
    return levels[colors]


def _from_16_bits(colors: NDArray[np.uint16], profile: bytes) -> NDArray[np.uint16]:
    """Pillow has no colour of this depth to give to Little CMS."""
    if (space := Space.parse(profile)) is None:
        raise UnsupportedPictureError(
            "the image's colour profile is not one of primaries and curves, and so cannot be "
            "applied to 16 bits: convert it to sRGB first"
        )
    light = space.light(np.linspace(0, 1, 1 << 16))
    if colors.shape[2] == 1:
        return np.rint(srgb_levels(light[1]) * 65535).astype(np.uint16)[colors]
    matrix, flat = np.linalg.solve(SRGB.colorants, space.colorants), colors.reshape(-1, 3)
    converted = np.empty(flat.shape, np.uint16)
    for at in range(0, len(flat), _BAND):
        band = light[range(3), flat[at : at + _BAND]]
        converted[at : at + _BAND] = np.rint(srgb_levels(band @ matrix.T) * 65535)
    return converted.reshape(colors.shape)
