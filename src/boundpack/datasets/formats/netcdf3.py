"""Reads netCDF 3."""

import os
import threading
from functools import partial
from typing import Any

import netCDF4

from ..._util.boxes import Box
from ..._util.dtypes import Array
from ...meaning import as_cells, default_fill
from . import notes, signedness
from .attributes import as_text
from .classic_layout import Layout, layouts
from .dataset import Attributes, Dataset, Dimension, Piece, Variable
from .files import Files, reading
from .raw import trailing

library_lock = threading.RLock()  # netCDF's C library is not safe in threads


def open_netcdf(path: str, mode: Any = "r", **options: Any) -> Any:
    """netCDF4 would refuse a name that is not UTF-8, but Latin-1 passes any bytes on."""
    name = os.fsencode(path).decode("latin-1")
    return netCDF4.Dataset(name, mode, encoding="latin-1", **options)


def _open(path: str) -> Any:
    try:
        return open_netcdf(path)
    except OSError as error:
        raise ValueError(error.strerror) from error


def read(path: str, files: Files) -> Dataset:
    with library_lock, _open(path) as file:
        places = layouts(path, file.variables)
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
                partial(_piece, places[name]),
                attrs,
                fill=(*declared, default_fill(dtype))[0],
            )
            dataset.variables[name] = signedness.noted(variable)
    # The library would read the missing end of a file as zeros.
    extents = {places[k]: places[k].extent(it.shape) for k, it in dataset.variables.items()}
    end = max((it.start + extent for it, extent in extents.items() if extent), default=0)
    if (size := os.path.getsize(path)) < end:
        raise ValueError(f"it is cut short: it has {size:,} of {end:,} bytes")
    if places:  # the last values may be padded with their fill value
        end = max(end, min(it.start for it in places.values()))
        dataset.obstacles |= trailing(path, end + -end % 4)
    return dataset


def _attributes(owner: Any) -> Attributes:
    # Latin-1 gives each byte back, where the default would replace what is not UTF-8.
    found = {name: owner.getncattr(name, encoding="latin-1") for name in owner.ncattrs()}
    attrs = {k: as_text(v.encode("latin-1")) if isinstance(v, str) else v for k, v in found.items()}
    # netCDF4 would write these to netCDF-4 as strings.
    forms = {name: "char" for name, it in attrs.items() if isinstance(it, str) and not it.isascii()}
    return notes.added(attrs, notes.NETCDF, attributes=forms)


def _piece(layout: Layout, box: Box) -> Piece:
    return partial(_read, layout, box)


def _read(layout: Layout, box: Box, files: Files) -> Array:
    with reading(layout.path):
        return layout.read(box)
