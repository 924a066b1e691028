"""All that is asked of ecCodes, one message at a time. Only `grib_process`'s child imports this."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import eccodes
import numpy as np

from ..._util.dtypes import Array

Keys = dict[str, Any]

_SECTION = re.compile(r"section(\d)Length")
# These only say how the message is put together.
_STRUCTURE = re.compile(
    r"identifier|editionNumber|totalLength|section\dLength|numberOfSection|7777|NV|PVPresent"
    r"|numberOfVerticalCoordinateValues|pvlLocation|bitmap|values|codedValues"
)
_GRID_SECTION, _DATA_SECTIONS = {1: 2, 2: 3}, {1: (3, 4), 2: (5, 6, 7)}
# Their abbreviations stand for several codes each.
_AS_CODES = ("indicatorOfTypeOfLevel", "typeOfFirstFixedSurface", "typeOfSecondFixedSurface")
_NAMES = ("edition", "paramId", "typeOfLevel", "stepType", "centreDescription")
_PACKING = (
    *("packingType", "bitsPerValue", "referenceValue"),
    *("binaryScaleFactor", "decimalScaleFactor"),
)
_DERIVED = ("year", "number", "endStep", "stepUnits")
_OF_PARAMETERS = (
    *("shortName", "cfVarName", "cfName", "name", "units", "parameterName", "parameterUnits"),
    "unitsOfFirstFixedSurface",
)
_OF_GRIDS = ("gridType", "numberOfPoints", "uvRelativeToGrid", "alternativeRowScanning")
_OF_EARTH = ("radius", "earthIsOblate", "earthMajorAxisInMetres", "earthMinorAxisInMetres")


@contextmanager
def _opened(message: bytes) -> Iterator[int]:
    handle = eccodes.codes_new_from_message(message)
    try:
        yield handle
    finally:
        eccodes.codes_release(handle)


def _names(handle: int, namespace: str | None = None) -> Iterator[str]:
    """Without a namespace, the keys that the message spells out, in their order."""
    names = eccodes.codes_keys_iterator_new(handle, namespace)
    try:
        eccodes.codes_skip_duplicates(names)
        if not namespace:
            eccodes.codes_skip_computed(names)
        while eccodes.codes_keys_iterator_next(names):
            yield eccodes.codes_keys_iterator_get_name(names)
    finally:
        eccodes.codes_keys_iterator_delete(names)


def _value(handle: int, name: str, message: bytes = b"") -> Any:
    """None for what is missing, and for padding."""
    kind = int if name in _AS_CODES else eccodes.codes_get_native_type(handle, name)
    if kind is None or not (size := eccodes.codes_get_size(handle, name)):
        return None
    if kind is bytes:  # which the bindings cannot always give
        data = message[(start := eccodes.codes_get_offset(handle, name)) : start + size]
        return data.hex() if any(data) else None
    if size > 1:
        return tuple(np.asarray(eccodes.codes_get_array(handle, name, kind)).tolist())
    value = eccodes.codes_get(handle, name, kind)
    absent = "", eccodes.CODES_MISSING_LONG, eccodes.CODES_MISSING_DOUBLE
    return None if value in absent else value


def _coded(handle: int, message: bytes, of_grid: bool) -> Keys:
    edition, section, keys = eccodes.codes_get_long(handle, "edition"), 0, {}
    for name in [*_names(handle)]:
        if begun := _SECTION.fullmatch(name):
            section = int(begun[1])
        wanted = (section == _GRID_SECTION[edition]) == of_grid
        if wanted and section not in _DATA_SECTIONS[edition] and not _STRUCTURE.fullmatch(name):
            keys[name] = _value(handle, name, message)
    return {name: it for name, it in keys.items() if it is not None}


def _computed(handle: int, kinds: dict[str, Any]) -> Keys:
    """Those that ecCodes can work out for this message."""
    keys = {}
    for name, kind in kinds.items():
        with suppress(eccodes.CodesInternalError):
            keys[name] = eccodes.codes_get(handle, name, kind) if kind else _value(handle, name)
    return {name: it for name, it in keys.items() if it not in (None, eccodes.CODES_MISSING_LONG)}


def describe(message: bytes) -> tuple[Keys, Keys, int]:
    """The keys to keep but for the grid's, those that help to read them, and how many values."""
    with _opened(message) as handle:
        keys = _computed(handle, dict.fromkeys(_NAMES)) | _coded(handle, message, of_grid=False)
        keys |= _computed(handle, dict.fromkeys(_PACKING))
        derived = _computed(handle, dict.fromkeys(_DERIVED, int))
        return keys, derived, eccodes.codes_get_size(handle, "values")


def describe_parameter(message: bytes) -> Keys:
    """Each of these takes a search through the tables, so they are not asked of every message."""
    with _opened(message) as handle:
        kinds = dict.fromkeys(_OF_PARAMETERS, str) | {"typeOfOriginalFieldValues": int}
        return _computed(handle, kinds)


def describe_grid(message: bytes) -> Keys:
    with _opened(message) as handle:
        names = [it for it in _names(handle, "geography") if not _STRUCTURE.fullmatch(it)]
        computed = _computed(handle, dict.fromkeys((*_OF_GRIDS, *names, *_OF_EARTH)))
        coded = _coded(handle, message, of_grid=True)
        return computed | {k: it for k, it in coded.items() if f"{k}InDegrees" not in computed}


def locate(message: bytes) -> tuple[Array, Array]:
    """Each point's latitude and longitude. Those of a rotated grid are on the rotated sphere."""
    with _opened(message) as handle:
        if eccodes.codes_is_defined(handle, "iteratorDisableUnrotate"):
            eccodes.codes_set_long(handle, "iteratorDisableUnrotate", 1)
        elif eccodes.codes_is_defined(handle, "latitudeOfSouthernPoleInDegrees"):
            eccodes.codes_set_double(handle, "latitudeOfSouthernPoleInDegrees", -90)
            eccodes.codes_set_double(handle, "longitudeOfSouthernPoleInDegrees", 0)
        latitudes = eccodes.codes_get_double_array(handle, "latitudes")
        return latitudes, eccodes.codes_get_double_array(handle, "longitudes")


def decode(message: bytes) -> Array:
    with _opened(message) as handle:
        # The default, 9999, may be a true value.
        eccodes.codes_set_double(handle, "missingValue", np.nan)
        values: Array = eccodes.codes_get_double_array(handle, "values")
        return values
