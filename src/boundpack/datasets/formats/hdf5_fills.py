"""The fill values of HDF5 datasets whose cells are no plain numbers.

h5py can neither read nor set most of them. HDF5 takes and gives one in the form that C has for it,
and an attribute in a file in memory turns that into NumPy's form and back.
"""

import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import h5py
import numpy as np
from h5py import h5a, h5d, h5s

from ..._util.dtypes import Array
from . import hdf5_attributes, hdf5_calls, hdf5_cells
from .hdf5_types import plain_dtype, stored_dtype


@contextmanager
def _go_between(datatype: Any) -> Iterator[tuple[Any, Array]]:
    """An attribute of that type, and room for a cell in C's form."""
    with h5py.File(io.BytesIO(), "w", libver="v108") as file:  # which has attributes of any size
        attribute = h5a.create(file.id, b"fill", datatype.copy(), h5s.create(h5s.SCALAR))
        yield attribute, np.zeros((), f"V{datatype.get_size()}")


def read(array: Any, name_of: Callable[[Any], str]) -> Array | None:
    """One cell in a variable's type, unless it is HDF5's default."""
    properties, datatype = array.id.get_create_plist(), array.id.get_type()
    if properties.fill_value_defined() != h5d.FILL_VALUE_USER_DEFINED:
        return None
    with _go_between(datatype) as (attribute, raw):
        hdf5_calls.get_fill(properties, datatype, raw)
        attribute.write(raw, datatype)
        return hdf5_cells.as_plain(hdf5_cells.read(attribute), name_of)


def write(properties: Any, datatype: Any, cell: Array, convert: hdf5_cells.Convert) -> None:
    """To the properties with which a dataset will be created."""
    with _go_between(datatype) as (attribute, raw):
        hdf5_cells.write(attribute, None, cell, convert)
        attribute.read(raw, datatype)
        hdf5_calls.set_fill(properties, datatype.copy(), raw)


def as_note(cell: Array | None) -> Any:
    """Its bytes in hexadecimal, or if it varies in length a list of it."""
    if cell is None or not (cell.dtype.hasobject or any(cell.tobytes())):
        return None
    return [hdf5_attributes.listed(cell)] if cell.dtype.hasobject else cell.tobytes().hex()


def from_note(note: Any, datatype: Any) -> Array:
    dtype = stored_dtype(datatype)
    if dtype.hasobject:
        hdf5_attributes.unlist(cell := np.zeros((), dtype), note[0])
        return cell
    plain = plain_dtype(dtype)
    return np.frombuffer(bytes.fromhex(note), plain).reshape(plain.shape)
