"""Writes Zarr 3 with the conventions of xarray, or a plain store as its original was."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from functools import partial
from math import prod
from posixpath import basename, join
from typing import Any

import numpy as np
import zarr
from zarr.dtype import VariableLengthBytes
from zarr.storage import MemoryStore

from ..._util.boxes import Shape, as_key, cut, start_of, within
from ..._util.dtypes import Array
from ...adapters.chunks import options_of
from ...adapters.zarr import ZarrCodec
from . import zarr_cells, zarr_documents, zarr_marks, zarr_notes, zarr_original, zarr_records
from .attributes import strict, to_json
from .dataset import Dataset, Variable, scopes
from .destinations import Put
from .inventory import DIGEST_BYTES, digest
from .write_source import Feed
from .zarr_checks import MARKING, PLAIN_CODECS, number_of
from .zarr_chunks import Chunks
from .zarr_documents import Document, array_of, document_of, group_document
from .zarr_listing import NODE_FILES, quietly
from .zarr_notes import INVENTORY, NOTES
from .zarr_original import Layout
from .zarr_shards import Assembler

_RESERVED = (".", "..", *NODE_FILES)
_LONGEST_NAME = 255  # bytes, of a folder


def refusals(dataset: Dataset) -> dict[str, str]:
    reasons = {
        path: zarr_cells.unfit(it.dtype) or zarr_marks.unfit(it)
        for path, it in dataset.variables.items()
    }
    for path in (*dataset.groups, *dataset.variables):
        name = basename(path)
        if name in _RESERVED or {*"\\\0"} & {*name} or len(os.fsencode(name)) > _LONGEST_NAME:
            reasons[path] = f"Zarr cannot hold the name {name!a}"
    return {path: f"{it}; write a .h5 instead" for path, it in reasons.items() if it}


def write(put: Put, dataset: Dataset, feed: Feed) -> None:
    """The metadata comes last, so that no unfinished store can be opened."""
    layout = None if feed.compressing else zarr_original.layout(dataset, feed.files)
    spares = dict[str, bytes]()
    if layout is None:
        layout, spares = _own_layout(dataset, feed)
    for key, data in spares.items():
        put(key, data)
    digests = _write_chunks(put, dataset, layout, feed)
    indent = zarr_records.INDENT if feed.compressing else 2
    metadata = dict(zarr_documents.files(layout.nodes, layout.consolidated, indent))
    if feed.compressing:
        for key, data in zarr_records.inventory_files(layout.nodes, metadata | spares, digests):
            put(key, data)
    for key, data in metadata.items():
        put(key, data)


def _own_layout(dataset: Dataset, feed: Feed) -> tuple[Layout, dict[str, bytes]]:
    """And the spare copies of the notes."""
    dataset, notes = zarr_notes.split(dataset)
    if feed.compressing and dataset.variables:
        notes[""][INVENTORY] = zarr_records.copies_for([*dataset.variables])
    layout = Layout({}, True, {})
    for path in (it for node in (*dataset.groups, *dataset.variables) for it in scopes(node)):
        if path not in layout.nodes and path not in dataset.variables:
            attrs = strict(to_json(dataset.groups.get(path, {}))[0])
            layout.nodes[path] = group_document(attrs | {NOTES: notes[path]})
    for name, variable in dataset.variables.items():
        layout.nodes[name] = _define(name, variable, feed)
        layout.arrays[name] = name, partial(zarr_cells.to_stored, variable.dtype)
    keys = zarr_notes.spare_keys(dataset).items()
    return layout, {key: json.dumps(notes[path], allow_nan=False).encode() for path, key in keys}


class _ArrayWriter:
    def __init__(self, put: Put, path: str, document: Document, folder: str | None) -> None:
        self._put, self._path, self.chunks = put, path, Chunks(array_of(document))
        sharding, grid = self.chunks.sharding, self.chunks.grid
        self._shards = sharding and Assembler(sharding, grid, folder)
        self.digests = bytearray(prod(grid) * DIGEST_BYTES)

    def add(self, corner: Shape, data: bytes | None) -> None:
        place = tuple(at // size for at, size in zip(corner, self.chunks.shape))
        if data is not None:
            start = number_of(place, self.chunks.grid) * DIGEST_BYTES
            self.digests[start : start + DIGEST_BYTES] = digest(data)
        if self._shards:
            self._store(self._shards.add(place, data))
        elif data is not None:
            self._store(iter([(place, data)]))

    def finish(self) -> None:
        if self._shards:
            self._store(self._shards.rest())

    def close(self) -> None:
        if self._shards:
            self._shards.close()

    def _store(self, files: Iterator[tuple[Shape, bytes | memoryview]]) -> None:
        for place, data in files:
            self._put(join(self._path, self.chunks.file_key(place)), data)


def _write_chunks(put: Put, dataset: Dataset, layout: Layout, feed: Feed) -> dict[str, bytes]:
    """Gives their digests, by array."""
    with ExitStack() as stack:
        writers = dict[str, _ArrayWriter]()
        for name, (path, as_cells) in layout.arrays.items():
            writer = _ArrayWriter(put, path, layout.nodes[path], feed.files.scratch_folder)
            writers[name] = stack.enter_context(closing(writer))
            if not feed.coded(name):
                _write_plain(writer, dataset.variables[name], as_cells, feed)
        for name, corner, stream in feed.chunks():
            writers[name].add(corner, stream)
        for writer in writers.values():
            writer.finish()
    return {name: bytes(it.digests) for name, it in writers.items()}


def _write_plain(
    writer: _ArrayWriter, variable: Variable, as_cells: Callable[[Array], Array], feed: Feed
) -> None:
    chunks = writer.chunks
    codecs = (chunks.codecs[0], MARKING, PLAIN_CODECS[1]) if feed.compressing else None
    for box, values in feed.values(variable, chunks.shape):
        encoded = chunks.encode(box, cells := as_cells(values), codecs)
        for part, place in zip(cut(box, chunks.shape), chunks.places(box)):
            # Zarr would delete it when xarray writes it again, which an append does.
            blank = _is_blank(cells[as_key(within(part, box))], chunks.array)
            writer.add(start_of(part), None if blank else encoded[place])


def _is_blank(cells: Array, array: Any) -> bool:
    """Bit for bit. Zarr itself takes any NaN for its fill value, and a field's -0 for 0."""
    if (fill := array.fill_value) is None:
        return False
    if cells.dtype.kind in "OT":
        return all(it == fill for it in cells.flat)
    one = np.array(fill, array.dtype).astype(cells.dtype).tobytes()
    return cells.flat[:1].tobytes() == one and cells.tobytes() == one * cells.size


def _define(name: str, variable: Variable, feed: Feed) -> Document:
    dtype = variable.dtype
    more: dict[str, Any] = {
        "compressors": PLAIN_CODECS,
        "fill_value": variable.fill if variable.numeric else None,
    }
    if dtype.names:  # Zarr's default cannot be made for every field
        more["fill_value"] = np.zeros((), zarr_cells.stored_type(dtype))[()]
    if coding := feed.codings.get(name):
        more["chunks"] = coding.chunks
        more["shards"] = None if dtype.kind == "V" else coding.shards  # Zarr cannot read those
        if coding.settings:
            codec = ZarrCodec(**options_of(coding.settings), physical=False)
            more |= {"serializer": codec, "compressors": None, "fill_value": coding.fill}
    strings = VariableLengthBytes() if zarr_cells.holds_bytes(dtype) else str
    with quietly():
        array = zarr.create_array(
            MemoryStore(),
            shape=variable.shape,
            dtype=strings if dtype.hasobject else zarr_cells.stored_type(dtype),
            dimension_names=list(map(basename, variable.dims)),
            attributes=zarr_marks.stored(variable)[0],
            zarr_format=3,
            **more,
        )
    return document_of(array)
