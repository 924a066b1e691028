"""Whether a variable holds or means the same in two files."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from .._util.dtypes import Array
from ..meaning import calendar
from .formats import cf
from .formats.conventions import role_of, texts
from .formats.dataset import NAMELESS, REFERS, Attributes, Variable
from .formats.files import Files

FORMAT_NOTES = ("boundpack_", "hdf5_", "netcdf_", "zarr_")  # on how a file stores things

_CODES = ("flag_values", "flag_masks", "flag_meanings")
# For these it also means something to be absent.
_ALWAYS = ("units", "month_lengths", "leap_year", "leap_month", "start_index", *_CODES)
# Of these, what one file says may be taken for all.
_IF_GIVEN = {
    *("standard_name", "cell_methods", "positive", "axis", "calendar", "units_metadata"),
    *("cf_role", "featureType", "_Encoding", "signal", "axes", REFERS),
    *("crs", "crs_wkt", "spatial_ref", "GeoTransform", "transform"),
    *("GRIB_paramId", "GRIB_typeOfLevel", "GRIB_stepType", "GRIB_uuidOfHGrid"),
}
# A group has no cells of its own, and a file's `grid`, `mesh` or `bounds` is free text.
_OF_GROUPS = {*_IF_GIVEN, "units", "coordinates", "grid_mapping"}
# All other attributes of a grid mapping, or of a mesh, are what it holds.
_DESCRIPTIVE = re.compile(
    r"long_name|comments?|description|history|title|source|references|date_.*|creat.*"
    r"|coordinates|_.*|(boundpack|hdf5|netcdf|zarr)_.*"
)


def equal(first: Array, second: Array) -> bool:
    if first.dtype.names and second.dtype.names:
        names = first.dtype.names
        return names == second.dtype.names and all(equal(first[k], second[k]) for k in names)
    if first.dtype.hasobject:
        return all(map(np.array_equal, first.flat, second.flat))
    return np.array_equal(first, second, equal_nan=first.dtype.kind in "fcmM")


def same_attribute(first: Any, second: Any) -> bool:
    ours, theirs = (
        it.tolist() if isinstance(it, np.ndarray | np.generic) else it for it in (first, second)
    )
    return bool(repr(ours) == repr(theirs) or np.array_equal(np.array(ours, object), theirs))


def agree(variables: list[Variable], attribute: str) -> bool:
    first, *others = (it.attrs.get(attribute) for it in variables)
    return all(same_attribute(first, it) for it in others)


def _sense(attrs: Attributes, name: str) -> Any:
    """An attribute's value, less what may differ between two ways to say the same."""
    if not (words := texts(value := attrs.get(name))):
        return value
    if name == "calendar":
        return calendar(attrs)
    text = " ".join(words)
    if name == "cell_methods":
        text = re.sub(r"\(.*?\)", "", text)
    if role_of(name) or name == "cell_methods":
        text = text.replace(":", ": ")
    return sorted(text.split()) if name in ("coordinates", "ancillary_variables") else text.split()


def _states_meaning(name: str, attrs: Attributes) -> bool:
    if name == "location":  # on a mesh; anywhere else it is a place or a file's name
        return "mesh" in attrs or "grid" in attrs
    return name in _IF_GIVEN or bool(role_of(name) and texts(attrs[name]))


def conflict(first: Attributes, second: Attributes, container: bool = False) -> str | None:
    """An attribute by which they mean other things. A `container` holds nothing but attributes."""
    for name in first | second:
        if name in _ALWAYS or (container and not _DESCRIPTIVE.fullmatch(name)):
            counts = True
        else:
            counts = name in first and name in second and _states_meaning(name, first)
        if counts and not same_attribute(_sense(first, name), _sense(second, name)):
            return name
    return None


def _earlier(parts: dict[str, Attributes]) -> Iterator[tuple[str, str]]:
    """Each file, after the first and after each that was the first to give some attribute."""
    known, firsts = set[str](), list[str]()
    for file, attrs in parts.items():
        yield from ((it, file) for it in firsts)
        names = {name for name in attrs if _states_meaning(name, attrs) or name in _OF_GROUPS}
        if not firsts or names - known:
            known |= names
            firsts.append(file)


def check_group(path: str, parts: dict[str, Attributes]) -> None:
    """`parts` is one group's attributes, by file."""
    for first, file in _earlier(parts):
        shared = _OF_GROUPS & parts[first].keys() & parts[file].keys()
        ours, theirs = ({k: parts[it][k] for k in sorted(shared)} for it in (first, file))
        if key := conflict(ours, theirs):
            raise ValueError(
                f"cannot join {first} and {file}: they differ in the attribute {key} of the group "
                f"/{path}"
            )


def check_meaning(name: str, parts: dict[str, Variable], container: bool = False) -> None:
    """`parts` is one variable, by file."""
    for first_file, file in _earlier({file: it.attrs for file, it in parts.items()}):
        first, it = parts[first_file], parts[file]
        key = conflict(first.attrs, it.attrs, container)
        codes = [dict(v.dtype.metadata or {}).get("enum") for v in (first, it)]
        if key in _CODES or codes[0] != codes[1]:
            raise ValueError(
                f"the codes of {name} mean other things in {file} than in {first_file}"
            )
        if key:
            ours, theirs = (v.attrs.get(key, "absent") for v in (first, it))
            raise ValueError(
                f"cannot join: the attribute {key} of {name} is {ours} in {first_file}, but "
                f"{theirs} in {file}"
            )


def same_axes(first: Variable, second: Variable) -> bool:
    pairs = zip(first.dims, second.dims)
    return len(first.dims) == len(second.dims) and all(a == b or NAMELESS in a for a, b in pairs)


def same_encoding(first: Variable, second: Variable) -> bool:
    """Whether a stored number stands for the same in both, whatever their valid ranges."""
    ours, theirs = first.meaning, second.meaning
    return (
        (ours.packing and ours.packing[:2]) == (theirs.packing and theirs.packing[:2])
        and {*ours.missing.marks} == {*theirs.missing.marks}
        and agree([first, second], "_Unsigned")
        and (first.dtype == second.dtype or "_Unsigned" not in first.attrs)
    )


def is_wide(variable: Variable) -> bool:
    """Whether it has integers that a float64 would round."""
    return variable.dtype.kind in "iu" and variable.dtype.itemsize == 8


def same_values(first: Variable, second: Variable, files: Files) -> bool:
    """As readers see them."""
    if first.shape != second.shape or not same_axes(first, second):
        return False
    if first.numeric != second.numeric or not agree([first, second], "units"):
        return False
    pair = [first, second]
    if first.numeric and not (
        same_encoding(first, second) and first.meaning.missing[1] == second.meaning.missing[1]
    ):
        blanked = [cf.unpacked(it, blank_invalid=True) for it in pair]
        if not _same_cells(*blanked, files=files):
            return False
        if not all(map(is_wide, pair)):
            return True
    return _same_cells(*pair, files=files)


def _same_cells(*pair: Variable, files: Files) -> bool:
    return all(equal(*(it.read(files, box) for it in pair)) for box in pair[0].boxes())
