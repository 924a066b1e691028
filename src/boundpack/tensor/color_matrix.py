"""What the levels of an image stand for, and the integer matrix from one image's to another's."""

from dataclasses import asdict, replace
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from .images import Colorimetry, Image

# For each channel of the target: three weights and an offset.
Matrix = tuple[tuple[int, ...], ...]
# By a cell's bytes: the bits that a level is raised by, and those of fraction in weights and sums.
FIXED_POINT = {1: (7, 13, 5), 2: (14, 29, 11)}

_RED_AND_BLUE = {"bt601": (0.299, 0.114), "bt709": (0.2126, 0.0722), "bt2020": (0.2627, 0.0593)}
_SAME_PRIMARIES = {"srgb", "bt709"}


@lru_cache(64)
def settled(
    source: Image, given: Colorimetry | None, target: Image, wanted: Colorimetry | None
) -> tuple[Colorimetry, Colorimetry]:
    """The source's colorimetry, and the target's: what is wanted, and else what the source has."""
    given, wanted = given or Colorimetry(), wanted or Colorimetry()
    for name in ("space", "transfer"):
        both = {getattr(given, name), getattr(wanted, name)} - {None}
        if len(both) > 1 and not (name == "space" and both == _SAME_PRIMARIES):
            raise ValueError(
                f"the tensor has the {name} {getattr(given, name)}, and a change of format cannot "
                f"make that {getattr(wanted, name)}"
            )
    kept = given
    if source.is_ycbcr and not target.is_ycbcr:
        kept = replace(given, range="full" if given.range == "full" else None, siting=None)
    elif target.is_ycbcr and not source.is_ycbcr:
        kept = replace(given, encoding=given.encoding or "bt601", range=given.range or "limited")
    made = replace(kept, **{name: word for name, word in asdict(wanted).items() if word})
    if source.is_ycbcr:
        needed = ["encoding", "range"]
        if (target.is_ycbcr or target.format == "grey") and made.encoding == given.encoding:
            needed = [] if target.is_ycbcr and made.range == given.range else ["range"]
        if missing := [name for name in needed if getattr(given, name) is None]:
            raise ValueError(
                f"the {source.format} tensor's colorimetry has no {' or '.join(missing)}, so its "
                "colours are not known: set it, such as to Colorimetry(encoding='bt709', "
                "range='limited') for HD video, or to 'bt601' and 'full' for a decoded JPEG"
            )
    return given, made


@lru_cache(64)
def matrix_between(
    source: Image, given: Colorimetry, target: Image, made: Colorimetry, dtype: np.dtype[np.generic]
) -> Matrix | None:
    """None if the cells only move."""
    makes_grey = target.format == "grey" and source.format != "grey"
    same_range = (given.range == "limited") == (made.range == "limited")
    if same_range and not (source.is_ycbcr or target.is_ycbcr or makes_grey):
        return None
    if dtype not in (np.uint8, np.uint16):
        raise TypeError(
            f"{dtype} can only be reordered, and {source.format} to {target.format} changes the "
            "levels: that takes uint8 or uint16"
        )
    mixing = _to_ycbcr(made.encoding) if target.is_ycbcr or makes_grey else np.eye(3)
    if source.is_ycbcr:
        mixing = mixing @ np.linalg.inv(_to_ycbcr(given.encoding))
    black, span = _levels(source, given, dtype.itemsize)
    new_black, new_span = _levels(target, made, dtype.itemsize)
    raised, weight_bits, fraction = FIXED_POINT[dtype.itemsize]
    weights = np.rint(mixing * np.outer(new_span, 1 / span) * 2**weight_bits).astype(np.int64)
    # From the kernels' own products, so that black stays black and grey gets no tint.
    shift = raised + weight_bits - fraction
    products = (black << raised) * weights + (1 << shift - 1) * (dtype.itemsize == 1) >> shift
    offsets = (new_black << fraction) + (1 << fraction - 1) - products.sum(axis=1)
    return tuple(map(tuple, np.column_stack([weights, offsets]).tolist()))


def _to_ycbcr(encoding: str | None) -> NDArray[np.float64]:
    red, blue = _RED_AND_BLUE[encoding or "bt601"]
    luma = np.array([red, 1 - red - blue, blue])
    return np.array([luma, ((0, 0, 1) - luma) / (2 - 2 * blue), ((1, 0, 0) - luma) / (2 - 2 * red)])


def _levels(
    image: Image, colorimetry: Colorimetry, cell_bytes: int
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Each channel's level for black, and its span, by ITU-T H.273."""
    unit = 1 << 8 * cell_bytes - 8
    if colorimetry.range == "limited":
        plain, chroma = (16 * unit, 219 * unit), (128 * unit, 224 * unit)
    else:
        plain, chroma = (0, 256 * unit - 1), (128 * unit, 256 * unit - 1)
    black, span = np.array([plain, *[chroma if image.is_ycbcr else plain] * 2], np.int64).T
    return black, span
