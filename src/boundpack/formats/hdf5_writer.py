"""Writes plain HDF5, and the cells of a netCDF-4 file whose variables are defined."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from posixpath import basename, dirname, join
from typing import Any

import h5py
import numpy as np

from ..array.boxes import start_of
from ..hdf5 import options
from ..plugins.chunks import options_of
from . import cf
from .attributes import to_json
from .dataset import NAMELESS, TEXT, Attributes, Dataset, Variable
from .feed import Feed
from .guarded import GuardedFile
from .hdf5_reader import BARE_DIMENSION, BOOKKEEPING, HIDDEN_PREFIX
from .names import refuse_names, rename_attributes, without_zeros

RESERVED = {"", *BOOKKEEPING}  # names of attributes
RESERVED_ON_SCALES = {*RESERVED, "CLASS", "NAME"}


def is_text(variable: Variable) -> bool:
    return variable.dtype == TEXT and h5py.check_vlen_dtype(variable.dtype) in (None, str, bytes)


def counted_times(variable: Variable) -> Variable:
    """HDF5 has no type for times, so they become counts with CF's units."""
    if variable.dtype.kind not in "mM":
        return variable
    words = {"D": "day", "h": "hour", "m": "minute", "s": "second", "ms": "millisecond"}
    words |= {"us": "microsecond", "ns": "nanosecond"}
    if (unit := np.datetime_data(variable.dtype)[0]) not in words:
        unit = "D"
    variable = cf.converted(variable, np.dtype(f"{variable.dtype.kind}8[{unit}]"))
    units = f"{words[unit]}s" + " since 1970-01-01" * (variable.dtype.kind == "M")
    attrs = variable.attrs | {"units": units, "_FillValue": np.int64(np.iinfo(np.int64).min)}
    return replace(
        cf.converted(variable, np.dtype(np.int64)), attrs=attrs, fill=attrs["_FillValue"]
    )


def attribute_value(value: Any) -> Any:
    """What neither format can hold, such as a nested mapping, becomes JSON text."""
    if isinstance(value, str | bytes):
        return value
    if isinstance(value, list | tuple) and value and all(isinstance(it, str) for it in value):
        return list(value)
    with suppress(ValueError):
        if (array := np.asarray(value)).dtype.kind in "fiubcV":
            return array[()]
    plain = to_json({"": value})[0][""]
    return plain if isinstance(plain, str) else json.dumps(plain, ensure_ascii=False)


@contextmanager
def open_to_write(path: str, mode: str) -> Iterator[Any]:
    with open(path, "r+b", buffering=0) as raw:
        guarded = GuardedFile(raw)
        with h5py.File(guarded, mode, track_order=True, rdcc_nbytes=0) as file:
            yield file, guarded
        guarded.check()


def write(path: str, dataset: Dataset, feed: Feed) -> None:
    paths = (*dataset.groups, *dataset.variables, *dataset.dimensions)
    refuse_names("HDF5", paths, lambda it: it == "." or "\0" in it)
    variables = {name: counted_times(it) for name, it in dataset.variables.items()}
    with open_to_write(path, "w") as (file, guarded):
        for name, attrs in dataset.groups.items():
            group = file.create_group(name, track_order=True) if name else file
            _set_attributes(group, attrs, name, RESERVED)
        for name, variable in variables.items():
            _define(file, name, variable, dataset, feed)
        _name_axes(file, dataset)
        fill_in(file, guarded, variables, feed)


def _name_axes(file: Any, dataset: Dataset) -> None:
    """netCDF's readers need a scale on each of a variable's axes, or on none."""
    variables = dataset.variables
    coordinates = [name for name, it in variables.items() if it.dims == (name,)]
    for name in coordinates:
        file[name].make_scale(basename(name))
    for name, variable in variables.items():
        others = [it for it in variable.dims if it not in coordinates]
        taken = any(it in variables or it in dataset.groups for it in others)
        for axis, path in zip(file[name].dims, variable.dims if name not in coordinates else ()):
            if len(others) < len(variable.dims) and not taken:
                if path not in file:
                    length, unlimited = dataset.dimensions[path]
                    bare = file.create_dataset(
                        path, (length,), ">f4", maxshape=(None,) if unlimited else None
                    )
                    bare.make_scale(f"{BARE_DIMENSION}.{length:10}")
                axis.attach_scale(file[path])
            elif not basename(path).startswith(NAMELESS):
                axis.label = basename(path)


def _define(file: Any, name: str, variable: Variable, dataset: Dataset, feed: Feed) -> None:
    limits = [
        None if dataset.dimensions[d].unlimited else n
        for d, n in zip(variable.dims, variable.shape)
    ]
    more: dict[str, Any] = {"maxshape": limits} if None in limits else {}
    if variable.fill is not None:
        more["fillvalue"] = variable.fill
    if (coding := feed.codings.get(name)) and 0 not in limits:
        more["chunks"] = tuple(min(c, n or c) for c, n in zip(coding.chunks, limits))
        if coding.settings:
            more |= options(**options_of(coding.settings)) | {"fillvalue": coding.fill}
        elif not variable.dtype.hasobject:
            more |= {"compression": "gzip", "shuffle": True}
    dtype = h5py.string_dtype() if is_text(variable) else variable.dtype
    array = file.create_dataset(name, variable.shape, dtype, track_order=True, **more)
    reserved = RESERVED_ON_SCALES if variable.dims == (name,) else RESERVED
    _set_attributes(array, variable.attrs, name, reserved)


def _set_attributes(owner: Any, attrs: Attributes, path: str, reserved: set[str]) -> None:
    for name, value in rename_attributes("HDF5", attrs, path, reserved, without_zeros).items():
        value = attribute_value(value)
        if isinstance(value, bytes) or (isinstance(value, str) and "\0" in value):
            value = np.bytes_(value.encode() if isinstance(value, str) else value)
        owner.attrs[name] = value


def fill_in(file: Any, guarded: GuardedFile, variables: dict[str, Variable], feed: Feed) -> None:
    arrays = {}
    for name, variable in variables.items():
        hidden = join(dirname(name), HIDDEN_PREFIX + basename(name))
        array = arrays[name] = file[hidden if hidden in file and hidden not in variables else name]
        if array.shape != variable.shape:
            array.resize(variable.shape)
        if not feed.coded(name):
            for box, values in feed.values(variable, array.chunks if feed.codings else None):
                _put(array, box, values, is_text(variable))
                guarded.check()
    for name, corner, stream in feed.chunks():
        arrays[name].id.write_direct_chunk(corner, stream)
        guarded.check()


def _put(array: Any, box: tuple[slice, ...], values: Any, text: bool) -> None:
    if values.dtype == TEXT and not text:
        # h5py would take rows of one length for a further axis.
        for place in np.ndindex(values.shape):
            array[tuple(side.start + at for side, at in zip(box, place))] = values[place]
    elif values.dtype.kind in "SV" and not values.dtype.hasobject:
        # Converted to netCDF's character type, each string would lose its last byte to a zero.
        cells = np.ascontiguousarray(values, array.dtype)
        space, memory = array.id.get_space(), h5py.h5s.create_simple(values.shape)
        if box:
            space.select_hyperslab(start_of(box), values.shape)
        array.id.write(memory, space, cells, array.id.get_type())
    else:
        array[box] = values
