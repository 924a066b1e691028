"""Gives a variable back the HDF5 type that its notes name, if that still holds every value."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from h5py import h5t

from ..._util.dtypes import Array
from ...adapters.chunks import bound_of
from ...meaning import as_cells
from . import notes
from .dataset import Variable
from .hdf5_cells import recast
from .hdf5_filling import encoding_of
from .hdf5_types import build, describe, is_text, plain_dtype, stored_dtype
from .write_source import Feed


def with_noted_type(name: str, variable: Variable, feed: Feed) -> tuple[Variable, Any] | None:
    """The variable, and its type. If the filter cannot code that, it gets HDF5's own codec."""
    with suppress(*notes.UNFIT):
        datatype = build(notes.get(variable.attrs, notes.HDF5)["type"])
        dtype = plain_dtype(stored_dtype(datatype))
        cell, dtype = dtype.shape, dtype.base
        if cell and variable.shape[-len(cell) :] != cell:
            return None
        ordinary = str(describe(datatype)).startswith(("STD_I", "STD_U", "IEEE_F"))
        settings = feed.codings[name].settings if feed.coded(name) else None
        codable = ordinary and dtype == variable.dtype
        if (settings and bound_of(settings)[1] and not codable) or not _stands_for(variable, dtype):
            return None
        narrow = partial(_narrowed, dtype, encoding_of(variable, notes.HDF5))
        odd = not ordinary and datatype.get_class() in (h5t.INTEGER, h5t.FLOAT)
        if dtype != variable.dtype or (odd and variable.numeric):
            for box in variable.boxes():
                cells = narrow(variable.read(feed.files, box))
                if odd and not _survive(cells, datatype):
                    return None
        if settings and not codable:
            feed.codings[name] = feed.codings[name]._replace(settings=None)
        if dtype != variable.dtype:
            attrs = dict(variable.attrs)
            if dtype.kind == "b" and attrs.get("dtype") == "bool":
                del attrs["dtype"]
            declared = as_cells(attrs.get("_FillValue"), dtype) if dtype.kind == "f" else ()
            fill = next(iter(declared), None)
            variable = replace(variable.mapped(narrow, dtype), attrs=attrs, fill=fill)
        return variable, datatype
    return None


def _stands_for(variable: Variable, dtype: Any) -> bool:
    """Whether it has that type, or the one that netCDF has in its place."""
    ours = variable.dtype
    if ours.kind == dtype.kind == "O":
        return is_text(ours) == is_text(dtype)
    pair = ours.str[1:], dtype.str[1:]
    return bool(
        ours == dtype
        or (ours.names and dtype.names)
        or (is_text(ours) and dtype.kind == "S")
        or pair in (("i1", "b1"), ("f4", "f2"))
    )


def _narrowed(dtype: Any, encoding: str, values: Array) -> Array:
    if values.dtype == dtype:
        return values
    if is_text(values.dtype):
        values = np.array([it.encode(encoding) for it in values.flat], "S").reshape(values.shape)
    with np.errstate(all="ignore"):
        cells = recast(values, dtype)
    if recast(cells, values.dtype).tobytes() != recast(values, values.dtype).tobytes():
        raise ValueError(f"the values no longer fit {dtype}")
    return cells


def _survive(cells: Array, datatype: Any) -> bool:
    """Of numbers, in a type with bits of its own choosing."""
    usual, data = h5t.py_create(cells.dtype), cells.tobytes()
    room = np.zeros(cells.size * max(cells.itemsize, datatype.get_size()), np.uint8)
    room[: len(data)] = np.frombuffer(data, np.uint8)
    h5t.convert(usual, datatype, cells.size, room)
    h5t.convert(datatype, usual, cells.size, room)
    return np.array_equal(room[: len(data)].view(cells.dtype), cells.ravel(), equal_nan=True)
