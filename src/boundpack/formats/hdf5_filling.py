"""Writes the cells of an HDF5 or netCDF-4 file whose variables are defined."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

import h5py

from . import hdf5_cells, notes
from .dataset import Variable
from .feed import Feed
from .guarded import GuardedFile
from .hdf5_attributes import stored_cell
from .hdf5_values import declared_encoding


@contextmanager
def open_to_write(path: str, mode: str, **options: Any) -> Iterator[Any]:
    with open(path, "r+b", buffering=0) as raw:
        guarded = GuardedFile(raw)
        with h5py.File(guarded, mode, track_order=True, rdcc_nbytes=0, **options) as file:
            yield file, guarded
        guarded.check()


def encoding_of(variable: Variable, format: str) -> str:
    """`format` names the notes that count."""
    latin = notes.get(variable.attrs, format).get("encoding") == "latin-1"
    return "latin-1" if latin else declared_encoding(variable.attrs)


def fill_in(
    arrays: Mapping[str, Any],
    guarded: GuardedFile,
    variables: Mapping[str, Variable],
    feed: Feed,
    format: str,
) -> None:
    for name, array in arrays.items():
        variable, rank = variables[name], array.ndim
        if array.shape != variable.shape[:rank]:
            array.resize(variable.shape[:rank])
        if feed.coded(name):
            continue
        if variable.mend and not feed.compressing:
            variable = variable.mapped(variable.mend, variable.dtype)
        unit = array.chunks if feed.codings else None
        if cell := variable.shape[rank:]:  # of an array type, which is written whole
            unit = (*(unit or [1] * rank), *cell)
        convert = partial(stored_cell, array.file, encoding_of(variable, format))
        for box, values in feed.values(variable, unit):
            try:
                hdf5_cells.write(array.id, box[:rank], values, convert)
            except (UnicodeError, TypeError, ValueError) as error:
                if not values.dtype.hasobject:
                    raise
                raise ValueError(f"cannot write the cells of {name}: {error}") from error
            guarded.check()
    for name, corner, stream in feed.chunks():
        if name in arrays:
            arrays[name].id.write_direct_chunk(corner, stream)
            guarded.check()
