"""Importing this makes h5py, h5netcdf and netCDF4 read and write boundpack's HDF5 filter."""

import atexit
import logging
import sys
import weakref
from collections.abc import Sequence
from ctypes import c_size_t, c_uint, c_void_p
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np

from . import _native
from ._util.dtypes import DType
from .adapters.callers import xarray_variable
from .adapters.chunks import (
    Settings,
    bound_of,
    compress_chunk,
    for_variable,
    is_lossy,
    options_of,
    refuse_physical,
    with_bound,
)
from .adapters.hdf5_library import Library
from .adapters.hdf5_parameters import FILTER_ID, Chunks, pack, unpack
from .adapters.netcdf_attributes import attributes_of
from .meaning import Meaning, Missing, default_fill

__all__ = ["FILTER_ID", "options", "set_filter"]

_EXTENSIONS = {"h5py": "h5py.h5z", "netCDF4": "netCDF4._netCDF4"}
# netCDF creates a dataset only when its file is next written to, and attributes may come until
# then. So set_filter ends the parameters with this word, `physical` and the variable's two ids,
# and _for_new_dataset replaces those. No description of chunks holds such a word there.
# `options` ends them with this word alone, unless the bound is said to be in stored units.
_PENDING = 0xFFFF_FFFF
# Attributes may come later still, so these are the open files' variables: their settings as given
# and their groups' ids, by their own ids. The parameters end with such an id, to find them by.
_defined = weakref.WeakKeyDictionary[Any, dict[int, dict[int, Settings]]]()
_created: dict[tuple[int, int], tuple[int, ...]] = {}  # parameters, by the ids that netCDF reuses


def options(**settings: Any) -> dict[str, Any]:
    """Keywords for h5py's `create_dataset` or h5netcdf's `create_variable`; an xarray encoding."""
    words = pack(refuse_physical(Settings(**settings), "an HDF5 filter"))
    if "physical" not in settings:
        words += (_PENDING,)
    return {"compression": FILTER_ID, "compression_opts": words}


def set_filter(variable: Any, **settings: Any) -> None:
    """For a netCDF4 variable that has just been created, before anything is written to its file.

    The bound is in physical units. Set the packing before then too.
    """
    given = Settings(**{"physical": True} | settings)
    if "netCDF4" not in _libraries or not isinstance(variable, import_module("netCDF4").Variable):
        raise TypeError(f"set_filter takes a netCDF4 variable, not {type(variable).__name__}")
    if earlier := [k for k, it in (variable.filters() or {}).items() if it and k != "complevel"]:
        raise ValueError(
            "boundpack must be the first filter, or it would not see the values: create "
            f"{variable.name} without {' and '.join(earlier)}"
        )
    calls, ids = _libraries["netCDF4"].calls, (variable._grpid, variable._varid)
    if isinstance(variable.dtype, np.dtype):  # later, netCDF would not pass a refusal's cause on
        pack(_for_netcdf(given, attributes_of(calls, *ids), variable.dtype))
    words = (*pack(given), _PENDING, given.physical, *ids)
    array = (c_uint * len(words))(*words)
    if status := calls.nc_def_var_filter(*ids, FILTER_ID, c_size_t(len(words)), array):
        raise ValueError(
            f"netCDF refuses a filter on {variable.name} (error {status}): it must be a new "
            "variable with dimensions, in a netCDF-4 file"
        )
    file = variable.group()
    while file.parent is not None:
        file = file.parent
    _defined.setdefault(file, {}).setdefault(ids[1], {})[ids[0]] = given


def _for_new_dataset(words: Sequence[int], request: Sequence[int]) -> Sequence[int]:
    """The filter asks this as a dataset is created, with the words from `_PENDING` on."""
    settings, chunks = _unpacked(words)
    if len(request) == 4:
        _, physical, group, number = request
        given = Settings(**options_of(settings), physical=bool(physical))
        attrs = attributes_of(_libraries["netCDF4"].calls, group, number)
        settings = _for_netcdf(given, attrs, chunks.dtype, _fill(chunks))
        words = _created[group, number] = (*pack(settings, chunks), number)
    elif is_lossy(settings) and (variable := xarray_variable()) is not None:
        given = Settings(**options_of(settings), physical=True)
        meaning = Meaning.of(chunks.dtype, variable.attrs)
        words = pack(for_variable(given, meaning, _fill(chunks)), chunks)
    return words


def _for_chunk(words: Sequence[int]) -> Sequence[int]:
    """It asks this before it writes a chunk of a variable that `set_filter` has defined."""
    settings, chunks = _unpacked(words)
    return pack(_with_late_attributes(settings, chunks, words), chunks)


def _compress_best(words: Sequence[int], data: bytes) -> bytes:
    """It leaves the best effort to Python, which can fit a network."""
    settings, chunks = _unpacked(words)
    chunk = np.frombuffer(data, chunks.dtype).reshape(chunks.shape)
    return compress_chunk(settings, chunk, _fill(chunks))


def _report(message: str) -> None:
    logging.getLogger("boundpack").error(message)


def _unpacked(words: Sequence[int]) -> tuple[Settings, Chunks]:
    settings, chunks = unpack(words, with_chunks=True)
    assert chunks
    return settings, chunks


def _fill(chunks: Chunks) -> Any:
    return chunks.fill and np.frombuffer(chunks.fill, chunks.dtype)[0]


def _with_late_attributes(settings: Settings, chunks: Chunks, words: Sequence[int]) -> Settings:
    """Of every open variable with these parameters, since a filter is not told its variable."""
    for file, variables in [*_defined.items()]:
        for group, given in variables.get(words[-1], {}).items() if file.isopen() else ():
            if _created.get((group, words[-1])) != tuple(words):
                continue
            attrs = attributes_of(_libraries["netCDF4"].calls, group, words[-1])
            now = _for_netcdf(given, attrs, chunks.dtype, _fill(chunks))
            if bound_of(now)[1] < bound_of(settings)[1]:
                return with_bound(settings, 0)  # a packing would enlarge any error
            late = Meaning(chunks.dtype, None, Missing(now.keep, None), now.valid_range)
            settings = for_variable(settings, late)
    return settings


def _for_netcdf(given: Settings, attrs: dict[str, Any], dtype: DType, fill: Any = None) -> Settings:
    # netCDF4 masks the default fill value even where cells are not filled. That of 64-bit integers
    # does not fit the parameters, but lies apart from any other value, so it stays anyway.
    wide = dtype.kind != "f" and dtype.itemsize == 8
    masked = None if wide or "_FillValue" in attrs else default_fill(dtype)
    if fill is None and "_FillValue" in attrs:
        fill = attrs["_FillValue"][0]
    return for_variable(given, Meaning.of(dtype, attrs, masked), fill)


def _forget(file: Any) -> None:
    """Of a file that is given up, and so must not be written at exit."""
    _defined.pop(file, None)


@atexit.register
def _leave() -> None:
    """HDF5 closes the last files once Python has gone, so chunks that need it are written now."""
    try:
        for file in [*_defined]:
            if file.isopen():
                file.sync()
    finally:
        _native.set_hdf5_host(None)


def _register() -> dict[str, Library]:
    """With each package's HDF5, since their wheels each bring their own."""
    found = [name for name in _EXTENSIONS if find_spec(name)]
    if not found:
        raise ImportError("boundpack.hdf5 needs h5py or netCDF4: install boundpack[hdf5]")
    libraries = {name: Library(import_module(_EXTENSIONS[name])) for name in found}
    _native.set_hdf5_host(sys.modules[__name__])
    for it in libraries.values():
        it.check(it.calls.H5Zregister(c_void_p(_native.hdf5_filter_class())))
    return libraries


_libraries = _register()
