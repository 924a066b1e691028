"""Moves the cells of a dataset or attribute between HDF5's types and a variable's."""

from collections.abc import Callable
from typing import Any

import h5py
import numpy as np
from h5py import h5s, h5t

from ..._util.boxes import Box, Shape, shape_of, start_of
from ..._util.dtypes import Array
from .hdf5_types import has_foreign_rows, memory_type, plain_dtype, row_dtype, stored_dtype

Convert = Callable[[Any, Any], Any]  # a string or a reference, and the type that it is to have

_ROW = np.dtype([("length", np.uintp), ("address", np.uintp)])  # HDF5's hvl_t


def recast(values: Array, dtype: Any, convert: Convert = lambda cell, dtype: cell) -> Array:
    """Fields go by name. A string of fixed length and a row of characters stand for each other."""
    if dtype.names:
        cells = np.zeros(values.shape, dtype)
        if {*dtype.names} != {*(values.dtype.names or ())}:
            raise TypeError(f"{values.dtype} has other fields than {dtype}")
        for name in dtype.names:
            field, wanted = values[name], cells[name]
            if field.dtype.kind == wanted.dtype.kind == "S" and field.shape != wanted.shape:
                field = np.frombuffer(field.tobytes(), wanted.dtype).reshape(wanted.shape)
            cells[name] = recast(field, wanted.dtype, convert)
        return cells
    if dtype.kind != "O":
        return values.astype(dtype, copy=False)
    cells, row = np.empty(values.size, dtype), row_dtype(dtype)
    for place, cell in enumerate(values.flat):
        if row is None:
            cells[place] = convert(cell, dtype)
        else:
            cells[place] = recast(np.asarray(cell), row.base, convert)
    return cells.reshape(values.shape)


def _spaces(source: Any, box: Box) -> tuple[Any, Any]:
    space = source.get_space()
    if box:
        space.select_hyperslab(start_of(box), shape_of(box))
    return h5s.create_simple(shape_of(box)), space


def read(source: Any, box: Box | None = None, whole_strings: bool = False) -> Array:
    """A box of a dataset, or else an attribute, by its id. An array type adds axes."""
    dtype = stored_dtype(datatype := source.get_type())
    shape: Shape = source.shape if box is None else shape_of(box)
    cells, memory = np.zeros(shape, dtype), memory_type(datatype, dtype, whole_strings)
    if cells.size and box is None:
        source.read(cells, memory)
    elif cells.size and box is not None:
        source.read(*_spaces(source, box), cells, memory)
    # h5py leaves the bytes of such rows as they are, but calls them native.
    return _with_foreign_rows(np.ndarray.view, cells, cells.dtype)


def swap_rows(values: Array, dtype: Any) -> Array:
    """Swaps the bytes in those rows of numbers that are not in native order in `dtype`."""
    return _with_foreign_rows(lambda row, _: row.byteswap(), values, dtype)


def _with_foreign_rows(change: Callable[[Array, Any], Array], cells: Array, dtype: Any) -> Array:
    if not has_foreign_rows(dtype):
        return cells
    cells, row = cells.copy(), row_dtype(dtype.base)
    for name in dtype.base.names or ():
        cells[name] = _with_foreign_rows(change, cells[name], dtype.base[name])
    for place in np.ndindex(cells.shape) if row is not None else ():
        cell = cells[place]
        cells[place] = _with_foreign_rows(change, cell, row) if row.hasobject else change(cell, row)
    return cells


def as_plain(cells: Array, name_of: Callable[[Any], str]) -> Array:
    """In a variable's type. `name_of` turns a reference into text."""

    def convert(cell: Any, dtype: Any) -> Any:
        return name_of(cell) if isinstance(cell, h5py.Reference) else cell

    return recast(cells, plain_dtype(cells.dtype), convert)


def write(target: Any, box: Box | None, values: Array, convert: Convert) -> None:
    """As `read` reads."""
    dtype = stored_dtype(datatype := target.get_type())
    cells = rows = np.ascontiguousarray(recast(values, np.empty(0, dtype).dtype, convert))
    memory = memory_type(datatype, dtype, True)
    if (row := row_dtype(dtype)) is not None and not row.hasobject:
        # h5py's own way would cut the last character from each full string.
        held = [np.ascontiguousarray(it) for it in rows.flat]
        cells = np.array([(it.nbytes // row.itemsize, it.ctypes.data) for it in held], _ROW)
        memory = h5t.vlen_create(memory_type(datatype.get_super(), row, True))
    if cells.size and box is None:
        target.write(cells, memory)
    elif cells.size and box is not None:
        target.write(*_spaces(target, box), cells, memory)
