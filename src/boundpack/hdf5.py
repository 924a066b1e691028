"""Importing this makes h5py, h5netcdf and netCDF4 read and write boundpack's HDF5 filter."""

import logging
from collections.abc import Callable, Sequence
from ctypes import c_size_t, c_uint
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np

from .plugins.chunks import Settings, compress_chunk, open_chunk
from .plugins.hdf5_library import Library
from .plugins.hdf5_parameters import pack, unpack

__all__ = ["FILTER_ID", "options", "set_filter"]

FILTER_ID = 45_136  # in the range for private use
_EXTENSIONS = {"h5py": "h5py.h5z", "netCDF4": "netCDF4._netCDF4"}


def options(**settings: Any) -> dict[str, Any]:
    """Keywords for h5py's `create_dataset` or h5netcdf's `create_variable`; an xarray encoding."""
    return {"compression": FILTER_ID, "compression_opts": pack(Settings(**settings))}


def set_filter(variable: Any, **settings: Any) -> None:
    """For a netCDF4 variable that has just been created, before anything is written to its file."""
    words = pack(Settings(**settings))
    if "netCDF4" not in _libraries or not isinstance(variable, import_module("netCDF4").Variable):
        raise TypeError(f"set_filter takes a netCDF4 variable, not {type(variable).__name__}")
    array, calls = (c_uint * len(words))(*words), _libraries["netCDF4"].calls
    if status := calls.nc_def_var_filter(
        variable._grpid, variable._varid, FILTER_ID, c_size_t(len(words)), array
    ):
        raise ValueError(
            f"netCDF refuses a filter on {variable.name} (error {status}): it must be a new "
            "variable with dimensions, in a netCDF-4 file"
        )


def _prepare(library: Library, properties: int, datatype: int) -> bool:
    """As a dataset is created, adds what its chunks are to the parameters."""
    number, flags, words = library.first_filter(properties)
    if number != FILTER_ID:
        raise ValueError(
            "boundpack must be the first filter, or it would not see the values: turn shuffle off"
        )
    words_with_chunks = pack(
        unpack(words, with_chunks=False)[0], library.chunks(properties, datatype)
    )
    library.modify_filter(properties, FILTER_ID, flags, words_with_chunks)
    return True


def _code(decoding: bool, words: Sequence[int], data: bytes) -> Any:
    settings, chunks = unpack(words, with_chunks=True)
    assert chunks
    shape, dtype, fill = chunks
    if decoding:
        with open_chunk(data, shape, dtype) as array:
            return array.read().astype(dtype, copy=False).reshape(-1).view(np.uint8)
    chunk = np.frombuffer(data, dtype).reshape(shape)
    stream = compress_chunk(settings, chunk, fill and np.frombuffer(fill, dtype)[0])
    return np.frombuffer(stream, np.uint8)


def _reporting(library: Library, work: Callable[..., Any], *arguments: Any) -> Any:
    """No exception can pass through HDF5, and netCDF does not pass on its messages."""
    try:
        return work(*arguments)
    except Exception as error:
        message = f"boundpack: {str(error) or type(error).__name__}"
        logging.getLogger("boundpack").error(message)
        library.push_error(message)
        return None


def _register() -> dict[str, Library]:
    """With each package's HDF5, since their wheels each bring their own."""
    found = [name for name in _EXTENSIONS if find_spec(name)]
    if not found:
        raise ImportError("boundpack.hdf5 needs h5py or netCDF4: install boundpack[hdf5]")
    shim, libraries = import_module("._hdf5", __package__), {}
    for slot, name in enumerate(found):
        library = libraries[name] = Library(import_module(_EXTENSIONS[name]))
        prepare = partial(_reporting, library, partial(_prepare, library))
        library.register(
            shim.filter_class(slot > 0, FILTER_ID, prepare, partial(_reporting, library, _code))
        )
    return libraries


_libraries = _register()
