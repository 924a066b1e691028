"""HDF5's attributes as values that any store can hold, and the forms that bring them back.

A form is an attribute's type and shape. Numbers and text stay what they are, and all else is JSON.
"""

import json
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any

import h5py
import numpy as np
from h5py import h5a, h5s, h5t

from ..._util.dtypes import Array
from . import hdf5_cells
from .attributes import as_text
from .hdf5_references import reference
from .hdf5_types import (
    Description,
    build,
    default_type,
    describe,
    is_text,
    memory_type,
    plain_dtype,
    row_dtype,
    stored_dtype,
)
from .notes import UNFIT, Notes

_BYTES = "latin-1"


def _is_number(dtype: Any) -> bool:
    return bool(dtype.kind in "fiub" and dtype.itemsize <= 8)


def _is_string(dtype: Any) -> bool:
    return bool(dtype.kind == "S" or is_text(dtype))


def _simple(datatype: Any, whole_strings: bool) -> tuple[Description, Any, Any] | None:
    """Of a plain number or a string of fixed length: its description, dtype and type in memory."""
    kind = datatype.get_class()
    if kind in (h5t.INTEGER, h5t.FLOAT) or (kind == h5t.STRING and not datatype.is_variable_str()):
        return _decoded(datatype.encode(), whole_strings)
    return None


@lru_cache(maxsize=512)
def _decoded(encoded: bytes, whole_strings: bool) -> tuple[Description, Any, Any] | None:
    """Nearly all attributes have one of a few types, and HDF5 is slow to say what a type is."""
    dtype = stored_dtype(datatype := h5t.decode(encoded))
    if not (_is_number(dtype) or dtype.kind == "S"):
        return None
    return describe(datatype), dtype, memory_type(datatype, dtype, whole_strings)


def read(attribute: Any, name_of: Callable[[Any], str], netcdf: bool = False) -> tuple[Any, Notes]:
    """The value is as netCDF's libraries give it: text as str, and a lone value as a scalar."""
    datatype, shape = attribute.get_type(), attribute.shape
    if shape in ((), (1,)) and (simple := _simple(datatype, netcdf)):
        said, dtype, memory = simple
        attribute.read(cell := np.zeros(shape, dtype), memory)
        value, form = cell.astype(plain_dtype(dtype)).flat[0], {"type": said, "shape": [*shape]}
        if dtype.kind == "S":
            value = as_text(value.replace(b"\0", b"") if netcdf else bytes(value))
        return value, form
    form = {"type": describe(datatype), "shape": None if shape is None else list(shape)}
    if shape is None:
        dtype = stored_dtype(datatype)
        return np.empty(0, dtype.newbyteorder("=")) if _is_number(dtype) else "", form
    cells = hdf5_cells.as_plain(hdf5_cells.read(attribute, whole_strings=netcdf), name_of)
    if cells.shape == (1,):
        cells = cells.reshape(())
    if _is_number(cells.dtype):
        return cells.view(cells.dtype.str)[()], form
    if not _is_string(cells.dtype):
        return json.dumps(listed(cells)), form
    data = [it.encode() if isinstance(it, str) else bytes(it) for it in cells.flat]
    texts = [as_text(it.replace(b"\0", b"") if netcdf else it) for it in data]
    if cells.ndim and any(isinstance(it, bytes) for it in texts):
        texts, form["encoding"] = [it.decode(_BYTES) for it in data], _BYTES
    return np.array(texts, object).reshape(cells.shape).tolist(), form


def listed(cells: Array) -> Any:
    if cells.ndim:
        return [listed(cells[n, ...]) for n in range(len(cells))]
    if cells.dtype.names:
        return {name: listed(cells[name]) for name in cells.dtype.names}
    if row_dtype(cells.dtype) is not None:
        return listed(cells[()])
    if cells.dtype.kind == "c":
        return [listed(np.asarray(it)) for it in (cells.real, cells.imag)]
    if cells.dtype.kind in "fmM" and not _is_number(cells.dtype):
        return str(cells[()])
    return cell.decode(_BYTES) if isinstance(cell := cells.item(), bytes) else cell


def unlist(cells: Array, said: Any) -> None:
    """The reverse of `listed`."""
    if cells.ndim:
        for n, it in zip(range(len(cells)), said, strict=True):
            unlist(cells[n, ...], it)
    elif cells.dtype.names:
        for name in cells.dtype.names:
            unlist(cells[name], said[name])
    elif (row := row_dtype(cells.dtype)) is not None:
        unlist(values := np.zeros(len(said), row), said)
        cells[()] = values
    elif cells.dtype.kind == "c":
        cells.real, cells.imag = map(cells.real.dtype.type, said)
    elif cells.dtype.kind in "SVO" and not h5py.check_ref_dtype(cells.dtype):
        cells[()] = said.encode(_BYTES)
    else:
        cells[()] = said


def default_form(value: Any) -> Notes | None:
    """None if HDF5 cannot hold the value as it is."""
    if isinstance(value, bytes) or (isinstance(value, str) and "\0" in value):
        value = np.bytes_((value.encode() if isinstance(value, str) else value) or b"\0")
    elif isinstance(value, str) or is_texts(value):
        value = np.array(value, object)
    elif (value := as_numbers(value)) is None:
        return None
    return {"type": _default_description(value.dtype.str), "shape": list(value.shape)}


@lru_cache(maxsize=512)
def _default_description(dtype: str) -> Description:
    return describe(default_type(np.dtype(dtype)))


def is_texts(value: Any) -> bool:
    is_list = isinstance(value, list | tuple) and len(value) > 0
    return is_list and all(isinstance(it, str) and "\0" not in it for it in value)


def as_numbers(value: Any) -> Array | None:
    with suppress(ValueError):
        if _is_number((array := np.asarray(value)).dtype):
            return array
    return None


def fitted(value: Any, form: Any) -> tuple[Any, Any, Array] | None:
    """The type, shape and cells for a value in a form. None if it has changed beyond that."""
    with suppress(*UNFIT):
        dtype, shape = stored_dtype(datatype := build(form["type"])), form["shape"]
        base = np.empty(0, dtype).dtype
        if shape is None:
            return (datatype, None, np.empty(0, base)) if not len(value) else None
        full = (*shape, *np.empty(0, dtype).shape[1:])
        if _is_string(base):
            given = np.array(value, object).reshape(full)
            if h5py.check_ref_dtype(base):
                return datatype, shape, given
            encoding = form.get("encoding", "utf-8")
            data = [it if isinstance(it, bytes) else it.encode(encoding) for it in given.flat]
            if any(len(it) > base.itemsize if base.kind == "S" else b"\0" in it for it in data):
                return None
            return datatype, shape, np.array(data, base).reshape(full)
        if not _is_number(base):
            unlist(cells := np.zeros(() if full == (1,) else full, base), json.loads(value))
            return datatype, shape, cells.reshape(full)
        if (numbers := as_numbers(value)) is None:
            return None
        if numbers.size and numbers.dtype.str[1:] != base.str[1:]:
            datatype, full = default_type(numbers.dtype), shape
        return datatype, shape, numbers.reshape(full)
    return None


def write(owner: Any, name: bytes, datatype: Any, shape: Any, cells: Array) -> None:
    space = h5s.create(h5s.NULL) if shape is None else h5s.create_simple(tuple(shape))
    attribute = h5a.create(owner.id, name, datatype, space)
    hdf5_cells.write(attribute, None, cells, partial(stored_cell, owner.file, "utf-8"))


def stored_cell(file: Any, encoding: str, cell: Any, dtype: Any) -> Any:
    """A string or a reference, as h5py takes it."""
    if h5py.check_ref_dtype(dtype):
        return reference(file, cell, dtype)
    return cell.encode(encoding) if isinstance(cell, str) else cell
