"""Importing this makes h5py, h5netcdf and netCDF4 read and write boundpack's HDF5 filter."""

import logging
import weakref
from collections.abc import Callable, Sequence
from ctypes import c_size_t, c_uint
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np

from .array.dtypes import DType
from .meaning import Meaning, Missing, default_fill
from .plugins.callers import xarray_variable
from .plugins.chunks import (
    Settings,
    bound_of,
    compress_chunk,
    for_variable,
    is_lossy,
    open_chunk,
    options_of,
    refuse_physical,
    with_bound,
)
from .plugins.hdf5_library import Library
from .plugins.hdf5_parameters import Chunks, pack, unpack
from .plugins.netcdf_attributes import attributes_of

__all__ = ["FILTER_ID", "options", "set_filter"]

FILTER_ID = 45_136  # in the range for private use
_EXTENSIONS = {"h5py": "h5py.h5z", "netCDF4": "netCDF4._netCDF4"}
# netCDF creates a dataset only when its file is next written to, and attributes may come until
# then. So set_filter ends the parameters with this word, `physical` and the variable's two ids,
# and _prepare replaces those. No description of chunks holds such a word there.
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


def _prepare(library: Library, properties: int, datatype: int) -> bool:
    """As a dataset is created, adds what its chunks are to the parameters."""
    number, flags, words = library.first_filter(properties)
    if number != FILTER_ID:
        raise ValueError(
            "boundpack must be the first filter, or it would not see the values: turn shuffle off"
        )
    settings, chunks = unpack(words, with_chunks=False)[0], library.chunks(properties, datatype)
    rest = words[len(pack(settings)) :]
    tag: Sequence[int] = ()
    if len(rest) == 4 and rest[0] == _PENDING and library is _libraries.get("netCDF4"):
        given, tag = Settings(**options_of(settings), physical=bool(rest[1])), rest[3:]
        attrs = attributes_of(library.calls, *rest[2:])
        settings = _for_netcdf(given, attrs, chunks.dtype, _fill(chunks))
        _created[rest[2], rest[3]] = (*pack(settings, chunks), *tag)
    elif rest == [_PENDING] and is_lossy(settings):
        variable = xarray_variable()
        if variable is not None:
            given = Settings(**options_of(settings), physical=True)
            settings = for_variable(given, Meaning.of(chunks.dtype, variable.attrs), _fill(chunks))
    library.modify_filter(properties, FILTER_ID, flags, (*pack(settings, chunks), *tag))
    return True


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


def _code(decoding: bool, words: Sequence[int], data: bytes) -> Any:
    settings, chunks = unpack(words, with_chunks=True)
    assert chunks
    shape, dtype, _ = chunks
    if decoding:
        with open_chunk(data, shape, dtype) as array:
            return array.read().astype(dtype, copy=False).reshape(-1).view(np.uint8)
    chunk = np.frombuffer(data, dtype).reshape(shape)
    stream = compress_chunk(_with_late_attributes(settings, chunks, words), chunk, _fill(chunks))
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
