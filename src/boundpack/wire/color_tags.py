"""The ways in which a picture names its colour space, each turned into an ICC profile.

None stands for sRGB, which is also what a picture without tags is taken for.
"""

from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from .icc import SRGB, SRGB_CURVE, SRGB_PRIMARIES, Space, light_of, parametric_curve, sampled_curve
from .samples import UnsupportedPictureError

if TYPE_CHECKING:
    from ..tensor.images import Colorimetry

_D65, _C = SRGB_PRIMARIES[:2], (0.310, 0.316)
_P3 = 0.680, 0.320, 0.265, 0.690, 0.150, 0.060
_ADOBE_RGB = *_D65, 0.64, 0.33, 0.21, 0.71, 0.15, 0.06
_VIDEO = parametric_curve(1 / 0.45, 1 / 1.099, 0.099 / 1.099, 1 / 4.5, 0.081)

# By the numbers of ITU-T H.273, where 2 means that nothing is said.
_PRIMARIES = {
    **dict.fromkeys((1, 2), SRGB_PRIMARIES),
    4: (*_C, 0.67, 0.33, 0.21, 0.71, 0.14, 0.08),
    5: (*_D65, 0.64, 0.33, 0.29, 0.60, 0.15, 0.06),
    **dict.fromkeys((6, 7), (*_D65, 0.630, 0.340, 0.310, 0.595, 0.155, 0.070)),
    8: (*_C, 0.681, 0.319, 0.243, 0.692, 0.145, 0.049),
    9: (*_D65, 0.708, 0.292, 0.170, 0.797, 0.131, 0.046),
    11: (0.314, 0.351, *_P3),
    12: (*_D65, *_P3),
}
_TRANSFERS = {
    **dict.fromkeys((2, 13), SRGB_CURVE),
    **dict.fromkeys((1, 6, 14, 15), _VIDEO),
    4: parametric_curve(2.2),
    5: parametric_curve(2.8),
    8: parametric_curve(1),
}
_HDR = {16: "pq", 18: "hlg"}
_SPACE_NUMBERS = {"srgb": 1, "bt709": 1, "bt601": 6, "bt2020": 9, "display_p3": 12}
_TRANSFER_NUMBERS = {"srgb": 13, "bt709": 1, "linear": 8, "pq": 16, "hlg": 18}

# Tags of TIFF and EXIF.
_TRANSFER_FUNCTION, _WHITE_POINT, _CHROMATICITIES = 301, 318, 319
_EXIF, _COLOR_SPACE, _INTEROPERABILITY, _UNCALIBRATED = 34665, 40961, 40965, 0xFFFF


class CodePoints(NamedTuple):
    """Of PNG's cICP and AVIF's nclx."""

    primaries: int
    transfer: int
    full_range: bool = True

    @classmethod
    def of_cicp(cls, chunk: bytes) -> Self | None:
        return cls(chunk[0], chunk[1], chunk[3] != 0) if len(chunk) == 4 else None


def _profile(chromaticities: Any, curve: bytes, grey: bool) -> bytes | None:
    try:
        space = Space.of(chromaticities, curve)
    except ValueError as error:
        raise UnsupportedPictureError(f"the image's colour space is damaged: {error}") from None
    return None if space.resembles(SRGB, grey) else space.profile(grey)


def from_code_points(points: CodePoints, grey: bool) -> bytes | None:
    if points.transfer in _HDR:
        raise UnsupportedPictureError(
            f"the image's colour space is HDR, with the transfer {_HDR[points.transfer]}, which "
            "cannot be kept: tone-map it first"
        )
    if points.primaries not in _PRIMARIES or points.transfer not in _TRANSFERS:
        raise UnsupportedPictureError(
            f"the image's colour space, of the CICP primaries {points.primaries} and transfer "
            f"{points.transfer}, cannot be kept: convert it to sRGB first"
        )
    curve = _TRANSFERS[points.transfer]
    if not points.full_range:  # black is 16, and white 235
        curve = sampled_curve(light_of(curve, np.clip((np.arange(256.0) - 16) / 219, 0, 1)))
    return _profile(_PRIMARIES[points.primaries], curve, grey)


def from_colorimetry(it: "Colorimetry | None", grey: bool) -> bytes | None:
    if it is None:
        return None
    numbers = _SPACE_NUMBERS[it.space or "srgb"], _TRANSFER_NUMBERS[it.transfer or "srgb"]
    return from_code_points(CodePoints(*numbers, it.range != "limited"), grey)


def from_png(info: Mapping[str, Any], points: CodePoints | None, grey: bool) -> bytes | None:
    """`info` has Pillow's names for the chunks. They count in the order that PNG gives them."""
    if points:
        return from_code_points(points, grey)
    if profile := info.get("icc_profile"):
        # Pillow's `convert` leaves RGB the profile of the inks that it came from.
        return None if profile[16:20] in (b"CMYK", b"Lab ") else profile
    if "srgb" in info:
        return None
    gamma = info.get("gamma") or 1 / 2.2
    if not 0.01 <= gamma <= 100:
        raise UnsupportedPictureError(f"the image's colour space is damaged: its gamma is {gamma}")
    # Writers put 1 / 2.2 for sRGB's curve, which gAMA cannot express; some put zeros for no cHRM.
    curve = SRGB_CURVE if abs(gamma - 1 / 2.2) < 0.005 else parametric_curve(1 / gamma)
    chromaticities = info.get("chromaticity", ())
    if curve == SRGB_CURVE and not any(chromaticities):
        return None
    return _profile(chromaticities if any(chromaticities) else SRGB_PRIMARIES, curve, grey)


def from_tiff(tags: Mapping[int, Any], grey: bool) -> bytes | None:
    white = tags.get(_WHITE_POINT, _D65)
    primaries = tags.get(_CHROMATICITIES, SRGB_PRIMARIES[2:])
    curve = SRGB_CURVE
    if (table := np.ravel(tags.get(_TRANSFER_FUNCTION, ()))).size:
        rows = table.reshape(1 if table.size % 3 else 3, -1)
        if (rows != rows[0]).any():
            raise UnsupportedPictureError(
                "the image's colour space has a TransferFunction for each channel, which cannot "
                "be kept: convert it to sRGB first"
            )
        curve = sampled_curve(rows[0] / 65535)
    return _profile(np.append(white, primaries), curve, grey)


def from_exif(exif: Any, grey: bool) -> bytes | None:
    """Cameras mark Adobe RGB like this, and embed no profile."""
    with suppress(KeyError, ValueError):  # of a directory that is absent, or at no offset
        is_other = exif.get_ifd(_EXIF).get(_COLOR_SPACE) == _UNCALIBRATED
        if is_other and exif.get_ifd(_INTEROPERABILITY).get(1) == "R03":
            return _profile(_ADOBE_RGB, parametric_curve(563 / 256), grey)
    return None
