"""The calls of HDF5's C interface that files need and h5py does not offer."""

from ctypes import c_int64, c_void_p
from typing import Any

from h5py import h5z
from h5py._objects import phil

from ..._util.dtypes import Array
from ...adapters.hdf5_library import Library

_library = Library(h5z)


def _call(name: str, ids: list[Any], *more: Any) -> None:
    with phil:  # as h5py does for each of its own
        _library.check(getattr(_library.calls, name)(*(c_int64(it.id) for it in ids), *more))


def keep(object_id: Any) -> None:
    """HDF5 would delete an object to which no link leads."""
    _call("H5Oincr_refcount", [object_id])


def expect_no_attributes(properties: Any) -> None:
    _call("H5Pset_dset_no_attrs_hint", [properties], True)


def get_fill(properties: Any, datatype: Any, cell: Array) -> None:
    _call("H5Pget_fill_value", [properties, datatype], c_void_p(cell.ctypes.data))


def set_fill(properties: Any, datatype: Any, cell: Array) -> None:
    _call("H5Pset_fill_value", [properties, datatype], c_void_p(cell.ctypes.data))
