"""Writes netCDF-4. Its library defines the file, and h5py, which takes whole chunks, fills it."""

import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from posixpath import basename, dirname
from typing import Any

import h5py
import netCDF4
import numpy as np

from ..array.dtypes import Array
from ..hdf5 import set_filter
from ..meaning import as_cells
from ..plugins.chunks import options_of
from . import cf
from .classic import library_lock
from .dataset import TEXT, Attributes, Dataset, Variable
from .feed import Feed
from .hdf5_reader import HIDDEN_PREFIX
from .hdf5_writer import (
    RESERVED_ON_SCALES,
    attribute_value,
    counted_times,
    fill_in,
    is_text,
    open_to_write,
)
from .names import refuse_names, rename_attributes, without_zeros

_RESERVED = {
    *RESERVED_ON_SCALES,
    *("_Format", "_IsNetcdf4", "_SuperblockVersion", "_Codecs"),
    *("_ARRAY_DIMENSIONS", "_NCZARR_ATTR"),
    *("_nczarr_array", "_nczarr_attr", "_nczarr_group", "_nczarr_superblock"),
}


def storable(variable: Variable) -> Variable:
    """In a type that netCDF has, with the same values."""
    variable, dtype = counted_times(variable), variable.dtype
    if dtype == np.float16:
        return cf.converted(variable, np.dtype(np.float32))
    if dtype.kind == "b":  # marked as xarray does
        marked = replace(variable, attrs=variable.attrs | {"dtype": "bool"}, exact=True)
        return cf.converted(marked, np.dtype(np.int8))
    if dtype.kind == "S" and dtype.itemsize > 1:
        return variable.mapped(_decoded, TEXT, fill=None)
    return variable


def _decoded(values: Array) -> Array:
    try:
        return np.strings.decode(values, "utf-8").astype(TEXT)
    except UnicodeDecodeError:
        return np.strings.decode(values, "latin-1").astype(TEXT)


def write(path: str, dataset: Dataset, feed: Feed) -> None:
    paths = (*dataset.groups, *dataset.variables, *dataset.dimensions)
    refuse_names("netCDF", paths, lambda it: _spelled(it) != it or it.startswith(HIDDEN_PREFIX))
    variables = {name: storable(it) for name, it in dataset.variables.items()}
    with library_lock, _naming("the file"), netCDF4.Dataset(path, "w", auto_complex=True) as file:
        groups, dimensions = {"": file}, {}
        for name, attrs in dataset.groups.items():
            with _naming(f"the group /{name}"):
                if name:
                    groups[name] = groups[dirname(name)].createGroup(basename(name))
                _set_attributes(groups[name], attrs, name, _RESERVED)
        for name, (length, unlimited) in dataset.dimensions.items():
            with _naming(f"the dimension {name}"):
                create = groups[dirname(name)].createDimension
                dimensions[name] = create(basename(name), None if unlimited else length)
        for name, variable in variables.items():
            with _naming(f"the variable {name}"):
                dims = [dimensions[it] for it in variable.dims]
                _define(groups[dirname(name)], name, variable, dims, feed)
    with open_to_write(path, "r+") as (file, guarded):
        fill_in(file, guarded, variables, feed)


@contextmanager
def _naming(what: str) -> Iterator[None]:
    try:
        yield
    except (RuntimeError, AttributeError, TypeError) as error:
        if "HDF error" in str(error):
            raise OSError(f"netCDF could not write {what}: is the disk full?") from error
        raise ValueError(f"netCDF cannot hold {what} ({error}): write a .h5 instead") from error


def _define(group: Any, name: str, variable: Variable, dims: list[Any], feed: Feed) -> None:
    attrs, more, coding = dict(variable.attrs), dict[str, Any](), feed.codings.get(name)
    fill = attrs.get("_FillValue")
    if variable.numeric:
        fill = (*as_cells(fill, variable.dtype), None)[0]
    if fill is not None and (variable.numeric or isinstance(fill, str | bytes)):
        more["fill_value"] = fill
        del attrs["_FillValue"]
    elif variable.numeric and cf.netcdf_fill(variable) is None:
        more["fill_value"] = False
    if coding:
        more["chunksizes"] = coding.chunks
        if not coding.settings and not variable.dtype.hasobject:
            more["compression"] = "zlib"
    made = group.createVariable(basename(name), _datatype(group, name, variable), dims, **more)
    if coding and coding.settings:
        set_filter(made, **options_of(coding.settings), physical=False)
    _set_attributes(made, attrs, name, {*_RESERVED, "_FillValue"})


def _datatype(group: Any, name: str, variable: Variable) -> Any:
    dtype, called = variable.dtype, variable.type_name or f"{basename(name)}_type"
    if is_text(variable):
        return str
    if (inner := h5py.check_vlen_dtype(dtype)) is not None:
        return group.vltypes.get(called) or group.createVLType(inner, called)
    if members := h5py.check_enum_dtype(dtype):
        return group.enumtypes.get(called) or group.createEnumType(dtype.str, called, members)
    return _compound(group, dtype, called) if dtype.names else np.dtype(dtype.str)


def _compound(group: Any, dtype: Any, called: str) -> Any:
    for field in dtype.names:
        if dtype[field].kind == "O" or (dtype[field].kind == "S" and dtype[field].itemsize > 1):
            raise TypeError(f"its field {field} holds strings")
        if dtype[field].names:
            _compound(group, dtype[field], f"{called}_{field}")
    return group.cmptypes.get(called) or group.createCompoundType(dtype, called)


def _spelled(name: str) -> str:
    """netCDF joins letters with their accents."""
    return unicodedata.normalize("NFC", without_zeros(name))


def _set_attributes(owner: Any, attrs: Attributes, path: str, reserved: set[str]) -> None:
    for name, value in rename_attributes("netCDF", attrs, path, reserved, _spelled).items():
        value = attribute_value(value)
        if isinstance(value, np.ndarray | np.generic):
            if value.dtype.kind in "cV" or value.ndim > 1:
                value = attribute_value({"value": value})
            elif value.dtype.kind == "b" or value.dtype == np.float16:
                value = value.astype("i1" if value.dtype.kind == "b" else "f4")
        if isinstance(value, list):
            owner.setncattr_string(name, value)
        else:
            owner.setncattr(name, value)
