"""Attributes as JSON, with the types that JSON would lose noted beside them.

A type is the name of a NumPy number, for one or an array of them; "latin-1" for bytes; "float" for
a Python float that is not finite; or one of these lists:

    ["list", [the type of each member, or None]]
    ["dict", {key: type}]
    ["array" or "scalar", the NumPy type, the shape, the type of the objects in it or None]
"""

import json
import math
from contextlib import suppress
from typing import Any

import numpy as np

from ..._util.boxes import Shape
from ..._util.dtypes import Array, DType
from .dataset import Attributes
from .dtypes import describe, described

_BYTES = "latin-1"
# What a note raises that does not fit its value.
MISFITS = (TypeError, ValueError, OverflowError, AttributeError, LookupError, SyntaxError)


def as_text(data: bytes) -> str | bytes:
    """Bytes that are not UTF-8 stay as they are."""
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data


def to_json(attrs: Attributes) -> tuple[dict[str, Any], dict[str, Any]]:
    return _plain(attrs), _types(attrs)


def strict(value: Any) -> Any:
    """JSON has no NaN or infinity, so they become the words that Zarr has for such fill values."""
    if isinstance(value, list | tuple):
        return list(map(strict, value))
    if isinstance(value, dict):
        return {key: strict(it) for key, it in value.items()}
    return json.dumps(value) if isinstance(value, float) and not math.isfinite(value) else value


def from_json(values: dict[str, Any], types: dict[str, Any]) -> Attributes:
    """Another tool may have changed a value since, so a type applies only if it still fits."""
    attrs = dict(values)
    for name in types.keys() & attrs.keys():
        with suppress(*MISFITS), np.errstate(all="ignore"):
            if strict(_plain(typed := _typed(attrs[name], types[name]))) == strict(attrs[name]):
                attrs[name] = typed
    return attrs


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.astype(str).tolist() if value.dtype.kind in "mM" else value.tolist()
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, dict):
        return {str(key): _plain(it) for key, it in value.items()}
    if isinstance(value, bytes):
        return value.decode(_BYTES)
    return value if value is None or isinstance(value, str | int | float) else str(value)


def _types(values: dict[Any, Any]) -> dict[str, Any]:
    return {str(key): found for key, it in values.items() if (found := _type(it))}


def _type(value: Any) -> Any:
    if isinstance(value, str | bytes):
        return _BYTES if isinstance(value, bytes) else None
    if isinstance(value, np.ndarray | np.generic):
        dtype, scalar = value.dtype, isinstance(value, np.generic)
        evident = scalar or value.ndim == 1 or (value.ndim and value.size)  # its shape, from JSON
        if dtype.kind in "fiu" and dtype.isnative and not dtype.metadata and evident:
            return dtype.name
        objects = _type(value.tolist()) if dtype.hasobject else None
        return ["scalar" if scalar else "array", describe(dtype), list(value.shape), objects]
    if isinstance(value, list | tuple):
        return ["list", members] if any(members := list(map(_type, value))) else None
    if isinstance(value, dict):
        return ["dict", types] if (types := _types(value)) else None
    if isinstance(value, complex):
        return "complex128"
    return "float" if isinstance(value, float) and not math.isfinite(value) else None


def _typed(value: Any, noted: Any) -> Any:
    match noted:
        case None:
            return value
        case "latin-1":
            return value.encode(_BYTES)
        case "float":
            return float(value)
        case ["list", members]:
            return [_typed(*it) for it in zip(value, members, strict=True)]
        case ["dict", types]:
            return {key: _typed(it, types.get(key)) for key, it in value.items()}
        case [kind, description, shape, objects]:
            array = _array(_typed(value, objects), described(description), tuple(shape))
            return array[()] if kind == "scalar" else array
    return np.array(value, noted)[()]


def _array(value: Any, dtype: DType, shape: Shape) -> Array:
    dtype, shape, cells = dtype.base, shape + dtype.shape, [value]
    for _ in shape:
        cells = [it for row in cells for it in row]
    array = np.zeros(len(cells), dtype)
    for place, name in enumerate(dtype.names or ()):
        array[name] = _array([it[place] for it in cells], dtype[name], array.shape)
    for place, cell in enumerate(() if dtype.names else cells):
        if isinstance(cell, str) and dtype.kind in "SV":
            cell = cell.encode(_BYTES)
        elif isinstance(cell, str) and dtype.kind == "m" and cell != "NaT":
            cell = int(cell.split()[0])  # as in "5 seconds"
        array[place] = cell
    return array.reshape(shape)
