"""Reads netCDF 3."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from math import prod
from typing import Any

import netCDF4
import numpy as np

from ..array.boxes import Box
from ..array.dtypes import Array
from ..meaning import as_cells, default_fill
from . import notes, signedness
from .attributes import as_text
from .dataset import Attributes, Dataset, Dimension, Piece, Variable, native
from .files import Files, reading

library_lock = threading.RLock()  # netCDF's C library is not safe in threads


@contextmanager
def _open(path: str) -> Iterator[Any]:
    with library_lock:
        try:
            file = netCDF4.Dataset(path)
        except OSError as error:
            raise ValueError(error.strerror) from error
        file.set_auto_maskandscale(False)
        file.set_auto_chartostring(False)
    try:
        yield file
    finally:
        with library_lock:
            file.close()


def read(path: str, files: Files) -> Dataset:
    with library_lock:
        file = files.open(_open, path)
        # The library would read the missing end of a file as zeros.
        if (size := os.path.getsize(path)) < (needed := _least_size(file)):
            raise ValueError(f"it is cut short: it has {size:,} of {needed:,} bytes")
        dimensions = {k: Dimension(len(it), it.isunlimited()) for k, it in file.dimensions.items()}
        root = notes.added(_attributes(file), notes.NETCDF, model=file.data_model)
        dataset = Dataset({"": root}, dimensions)
        for name, it in file.variables.items():
            attrs, dtype = _attributes(it), it.dtype.newbyteorder("=")
            declared = as_cells(attrs.get("_FillValue"), dtype) if dtype.kind != "S" else ()
            variable = Variable(
                it.dimensions,
                it.shape,
                dtype,
                partial(_piece, path, name),
                attrs,
                fill=(*declared, default_fill(dtype))[0],
            )
            dataset.variables[name] = signedness.noted(variable)
    return dataset


def _attributes(owner: Any) -> Attributes:
    # Latin-1 gives each byte back, where the default would replace what is not UTF-8.
    found = {name: owner.getncattr(name, encoding="latin-1") for name in owner.ncattrs()}
    attrs = {k: as_text(v.encode("latin-1")) if isinstance(v, str) else v for k, v in found.items()}
    # netCDF4 would write these to netCDF-4 as strings.
    forms = {name: "char" for name, it in attrs.items() if isinstance(it, str) and not it.isascii()}
    return notes.added(attrs, notes.NETCDF, attributes=forms)


def _piece(path: str, name: str, box: Box) -> Piece:
    return partial(_read, path, name, box)


def _read(path: str, name: str, box: Box, files: Files) -> Array:
    with reading(path), library_lock:
        return native(files.open(_open, path).variables[name][box or ...])


def _least_size(dataset: Any) -> int:
    """What the header and data take, without the padding that it may have."""
    count = 8 if dataset.data_model.endswith("64BIT_DATA") else 4
    offset = 4 if dataset.data_model.endswith("CLASSIC") else 8

    def field(value: Any) -> int:
        size = len(value) if isinstance(value, str | bytes) else np.asarray(value).nbytes
        return count + -(-size // 4) * 4

    def attributes(owner: Any) -> int:
        return 4 + count + sum(field(k) + 4 + field(owner.getncattr(k)) for k in owner.ncattrs())

    size = 12 + 3 * count + sum(field(name) + count for name in dataset.dimensions)
    for name, variable in dataset.variables.items():
        size += field(name) + (2 + variable.ndim) * count + attributes(variable) + 4 + offset
        size += prod(variable.shape) * variable.dtype.itemsize
    return size + attributes(dataset)
