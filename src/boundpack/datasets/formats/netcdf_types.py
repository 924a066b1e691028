"""Which types netCDF has, and its user-defined ones."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from posixpath import basename, dirname, join
from typing import Any

import h5py
import numpy as np

from ..._util.dtypes import Array
from . import cf, notes
from .dataset import TEXT, Dataset, Variable
from .hdf5_cells import recast
from .hdf5_types import (
    Description,
    build,
    default_type,
    describe,
    is_text,
    plain_dtype,
    row_dtype,
    stored_dtype,
)
from .hdf5_writer import counted_times
from .names import free_name

_ATOMIC = {"S1", "f4", "f8", *(f"{kind}{size}" for kind in "iu" for size in (1, 2, 4, 8))}
_WIDER = {"b1": "i1", "f2": "f4"}


def storable(variable: Variable) -> Variable:
    """In a type that netCDF has, with the same values. The old type is noted."""
    variable = counted_times(variable)
    dtype = variable.dtype
    if dtype.kind == "b":  # marked as xarray does
        marked = replace(variable, attrs=variable.attrs | {"dtype": "bool"}, exact=True)
        held = cf.converted(marked, np.dtype(np.int8))
    elif dtype == np.float16:
        held = cf.converted(variable, np.dtype(np.float32))
    elif dtype.kind == "S" and dtype.itemsize > 1:
        held = variable.mapped(_decoded, TEXT, fill=None)
    elif dtype.names and plain_dtype(fields := _fields(dtype)) != plain_dtype(dtype):
        held = variable.mapped(partial(recast, dtype=fields), fields, fill=None)
    else:
        return variable
    said = notes.get(held.attrs, notes.HDF5).get("type") or describe(default_type(dtype))
    return replace(held, attrs=notes.added(held.attrs, notes.HDF5, type=said))


def _decoded(values: Array) -> Array:
    try:
        texts = [it.decode() for it in values.flat]
    except UnicodeDecodeError:
        texts = [it.decode("latin-1") for it in values.flat]
    return np.array(texts, TEXT).reshape(values.shape)


def _fields(dtype: Any) -> Any:
    """In a compound, a string is a row of characters."""
    if dtype.names:
        return np.dtype([(name, _fields(dtype[name])) for name in dtype.names])
    base, shape = dtype.base, dtype.shape
    if base.kind == "S" and base.itemsize > 1:
        return np.dtype(("S1", (*shape, base.itemsize)))
    return np.dtype((_WIDER.get(base.str[1:], base), shape))


def is_definable(dtype: Any) -> bool:
    """By the netCDF4 package."""
    if dtype.names:
        fields = [dtype[name] for name in dtype.names]
        return all(is_definable(it) if it.names else it.base.str[1:] in _ATOMIC for it in fields)
    if (row := row_dtype(dtype)) is not None:
        return row.str[1:] in _ATOMIC
    return is_text(dtype) or dtype.str[1:] in (*_ATOMIC, "c8", "c16")


def _is_definable(said: Description) -> bool:
    if isinstance(said, str):
        return said.startswith(("STD_I", "STD_U", "IEEE_F32", "IEEE_F64"))
    match said["class"]:
        case "compound":
            inner = [it for _, _, it in said["fields"]]
            nested = (it for it in inner if not _is_atomic(it))
            return all(
                _is_atomic(it["of"]) if it["class"] == "array" else _is_compound(it)
                for it in nested
            )
        case "enum" | "vlen":
            return _is_atomic(said["of"])
    return False


def _is_compound(said: Description) -> bool:
    return said["class"] == "compound" and _is_definable(said)


def _is_atomic(said: Description) -> bool:
    if isinstance(said, str):
        return _is_definable(said)
    return bool(said["class"] == "string" and said["size"] == 1)


def noted_types(dataset: Dataset) -> dict[str, Any]:
    """The HDF5 types of those that the original had, by path."""
    types = {}
    for group, attrs in dataset.groups.items():
        for name, said in notes.part(notes.get(attrs, notes.NETCDF), "types").items():
            path = join(group, basename(name))
            if path not in dataset.variables and path not in dataset.groups:
                with suppress(*notes.UNFIT):
                    types[path] = build(said)
    return types


def noted_type(variable: Variable, types: dict[str, Any]) -> str | None:
    """Its path, if the variable still has that type."""
    if (path := str(notes.get(variable.attrs, notes.NETCDF).get("named"))) not in types:
        return None
    ours, theirs = (default_type(it) for it in (variable.dtype, stored_dtype(types[path])))
    return path if describe(ours) == describe(theirs) else None


class Types:
    """Defines user-defined types. Those that netCDF4 cannot define are left `for_hdf5`."""

    def __init__(self, dataset: Dataset, groups: dict[str, Any]) -> None:
        self._groups, self.noted = groups, noted_types(dataset)
        self._taken = {*dataset.groups, *dataset.variables, *dataset.dimensions, *self.noted}
        self._made: dict[str, Any] = {}
        self.invented: dict[tuple[str, str], str] = {}  # paths, by group and description
        self.for_hdf5: dict[str, Any] = {}
        for path, datatype in self.noted.items():
            if _is_definable(describe(datatype)):
                self._define(path, stored_dtype(datatype))
            else:
                self.for_hdf5[path] = datatype

    def of(self, name: str, variable: Variable) -> Any:
        """What `createVariable` takes; None if the type is left for HDF5."""
        if path := noted_type(variable, self.noted):
            return self._made.get(path)
        dtype = variable.dtype
        if is_text(dtype):
            return str
        if not (dtype.names or dtype.hasobject or h5py.check_enum_dtype(dtype)):
            return np.dtype(dtype.str)
        return self._invent(dirname(name), variable.type_name or f"{basename(name)}_type", dtype)

    def _invent(self, group: str, name: str, dtype: Any) -> Any:
        if (key := (group, str(describe(default_type(dtype))))) not in self.invented:
            for field in dtype.names or ():
                if dtype[field].names:
                    self._invent(group, f"{name}_{field}", dtype[field])
            self._taken.add(path := free_name(join(group, name), self._taken))
            self._define(path, dtype)
            self.invented[key] = path
        return self._made[self.invented[key]]

    def _define(self, path: str, dtype: Any) -> None:
        group, name, dtype = self._groups[dirname(path)], basename(path), plain_dtype(dtype)
        if dtype.kind == "c":  # as h5py sees a pair of floats called r and i
            dtype = np.dtype([(it, f"f{dtype.itemsize // 2}") for it in "ri"])
        if dtype.kind == "b":
            dtype = h5py.enum_dtype({"FALSE": 0, "TRUE": 1}, "i1")
        if (row := row_dtype(dtype)) is not None:
            self._made[path] = group.createVLType(row, name)
        elif labels := h5py.check_enum_dtype(dtype):
            self._made[path] = group.createEnumType(dtype.str, name, labels)
        else:
            self._made[path] = group.createCompoundType(dtype, name)
