"""Writes the cells of an HDF5 or netCDF-4 file whose variables are defined."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import h5py

from . import hdf5_cells, notes
from .dataset import Variable
from .deferred_error_file import Draft
from .hdf5_attributes import stored_cell
from .hdf5_sources import load_filters
from .hdf5_stocktaking import Stocktaking
from .hdf5_values import declared_encoding
from .write_source import Feed


class Output(NamedTuple):
    file: Any
    draft: Draft
    stock: Stocktaking


@contextmanager
def open_to_write(path: str, mode: str, store: bool, user_block: bytes = b"") -> Iterator[Output]:
    """A `store` gets an inventory."""
    # Metadata is placed as it comes, since the rest of a block for it would be left empty.
    options = {"userblock_size": len(user_block) or None, "rdcc_nbytes": 0, "meta_block_size": 0}
    with open(path, "r+b", buffering=0) as raw:
        draft, stock = Draft(raw, len(user_block)), Stocktaking()
        with h5py.File(draft, mode, track_order=True, **options) as file:
            yield Output(file, draft, stock)
            draft.check()
            if store:
                stock.close(file)
        draft.seek(0)
        draft.write(user_block)
        draft.check()
        if store:
            stock.write(draft)
        draft.finish()


def encoding_of(variable: Variable, format: str) -> str:
    """`format` names the notes that count."""
    latin = notes.get(variable.attrs, format).get("encoding") == "latin-1"
    return "latin-1" if latin else declared_encoding(variable.attrs)


def fill_in(
    arrays: Mapping[str, Any],
    output: Output,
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
        load_filters(array)
        unit = array.chunks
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
            output.draft.check()
    for name, corner, stream in feed.chunks():
        if name in arrays:
            arrays[name].id.write_direct_chunk(corner, stream)
            output.stock.add(arrays[name], corner, stream)
            output.draft.check()
