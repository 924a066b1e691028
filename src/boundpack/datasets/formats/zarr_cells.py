"""Cells in the types that Zarr has, and back."""

from typing import Any

import numpy as np

from ..._util.dtypes import Array, DType
from .dataset import TEXT

BYTE_STRINGS = np.dtype(object, metadata={"vlen": bytes})  # of any length, as h5py marks them
_WIDEST = {"f": 8, "c": 16}  # bytes


def holds_bytes(dtype: DType) -> bool:
    return dict(dtype.metadata or {}).get("vlen") is bytes


def unfit(dtype: DType, field: bool = False) -> str | None:
    """Why Zarr has no type for such cells."""
    if dtype.subdtype:
        return unfit(dtype.base, field)
    if dtype.names:
        return next(filter(None, (unfit(dtype[name], True) for name in dtype.names)), None)
    if dtype.hasobject:
        marks = dict(dtype.metadata or {})
        if "ref" in marks:
            return "Zarr has no references"
        if field or marks.get("vlen", str) not in (str, bytes):
            return "its cells vary in length, which in Zarr only strings can"
    elif not dtype.itemsize or dtype.itemsize > _WIDEST.get(dtype.kind, dtype.itemsize):
        return f"Zarr has no {dtype.name}"
    return None


def _packed(dtype: DType) -> DType:
    """Without h5py's marks or gaps between fields. Zarr 3 notes no byte order for a field."""
    if dtype.names:
        return np.dtype([(name, _packed(dtype[name])) for name in dtype.names])
    if dtype.subdtype:
        return np.dtype((_packed(dtype.base), dtype.shape))
    return np.dtype(dtype.str).newbyteorder("<")


def _flat(dtype: DType) -> DType:
    if dtype.names:
        return np.dtype([(name, _flat(dtype[name])) for name in dtype.names])
    return np.dtype(f"V{dtype.itemsize}") if dtype.subdtype else dtype


def stored_type(dtype: DType) -> DType:
    """A field that is an array becomes raw bytes."""
    return TEXT if dtype.hasobject else _flat(_packed(dtype))


def _by_field(values: Array, dtype: DType) -> Array:
    """NumPy's own conversion would leave the gaps between fields undefined."""
    cells = np.zeros(values.shape, dtype)
    for name in dtype.names or ():
        inner: Any = dtype[name].base
        cells[name] = _by_field(values[name], inner) if inner.names else values[name]
    return cells


def to_stored(dtype: DType, values: Array) -> Array:
    if not dtype.names:
        return np.asarray(values, order="C")  # Zarr would write strings as they lie in memory
    return _by_field(values, _packed(dtype)).view(stored_type(dtype))


def from_stored(dtype: DType, values: Array) -> Array:
    if not dtype.names:
        return values if dtype.hasobject else values.view(dtype)
    return _by_field(values.view(_packed(dtype)), dtype)
