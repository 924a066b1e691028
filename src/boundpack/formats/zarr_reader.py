"""Reads Zarr 2 and 3, with the conventions of xarray."""

import json
import os
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from posixpath import basename, join
from typing import Any

import numpy as np
import zarr
from zarr.codecs import Crc32cCodec, ShardingCodec
from zarr.core.sync import sync

from .. import remote
from ..array.boxes import Box, tile_counts
from ..array.dtypes import Array, DType
from ..plugins.chunks import Settings, bound_of
from . import zarr_cells, zarr_marks
from .attributes import MISFITS, from_json
from .dataset import TEXT, Attributes, Dataset, Dimension, Piece, Stored, Variable, native
from .dtypes import described
from .files import Files, reading
from .flat import NAME
from .zarr_listing import Listing, node_at, open_store, quietly
from .zarr_notes import NOTES, Notes, spare_key


def read(location: str, files: Files) -> Dataset:
    dataset, root = Dataset(), files.open(open_store, location)
    with quietly():
        if isinstance(root, zarr.Array):
            _add(dataset, location, NAME, root, "", {})
            dataset.variables[NAME] = replace(dataset.variables[NAME], exact=False)
        else:
            _Reader(dataset, location, listing := Listing(location, root)).walk("", root)
            dataset.obstacles |= listing.obstacles
    return dataset


class _Reader:
    def __init__(self, dataset: Dataset, location: str, listing: Listing) -> None:
        self._dataset, self._location, self._listing = dataset, location, listing
        self._found: dict[str, Notes] = {}

    def walk(self, path: str, group: Any) -> None:
        dataset, notes, attrs = self._dataset, self._notes(path, group), group.attrs.asdict()
        attrs = {name: it for name, it in attrs.items() if name != NOTES or it != notes}
        dataset.groups[path] = from_json(attrs, notes.get("types", {})) | notes.get("hidden", {})
        noted = notes.get("variables", {})
        order = {name: place for place, name in enumerate([*noted, *notes.get("groups", ())])}
        found = self._listing.members(path)
        members = sorted(found.items(), key=lambda it: (order.get(it[0], len(order)), it[0]))
        # Arrays may have grown since the notes were written.
        lengths = self._lengths(path) if notes.get("dimensions") else {}
        for name, (length, unlimited) in notes.get("dimensions", {}).items():
            present = lengths.get(name, {length})
            length = length if length in present else max(present)
            dataset.dimensions[join(path, name)] = Dimension(length, unlimited)
        for name, node in members:
            if isinstance(node, zarr.Array):
                key = join(path, name)
                _add(dataset, self._location, key, node, key, noted.get(name, {}))
        for name, node in members:
            if isinstance(node, zarr.Group):
                self.walk(join(path, name), node)

    def _notes(self, path: str, group: Any) -> Notes:
        if path not in self._found:
            notes = group.attrs.get(NOTES)
            self._found[path] = notes if isinstance(notes, dict) else self._spare_notes(path)
        return self._found[path]

    def _spare_notes(self, group: str) -> Notes:
        waiting = deque([group])
        while waiting:
            for name, node in self._listing.members(inner := waiting.popleft()).items():
                if isinstance(node, zarr.Group):
                    waiting.append(join(inner, name))
                elif _may_be_ours(node):
                    file = node.store_path / basename(spare_key(group, join(inner, name)))
                    if (found := sync(file.get())) is not None:
                        return dict(json.loads(found.to_bytes()))
        return {}

    def _lengths(self, group: str) -> dict[str | None, set[int]]:
        """Of the axes that are not a dimension of some group further in."""
        lengths = defaultdict[str | None, set[int]](set)
        for name, node in self._listing.members(group).items():
            if isinstance(node, zarr.Group):
                own = self._notes(join(group, name), node).get("dimensions", {})
                for axis, further in self._lengths(join(group, name)).items():
                    if axis not in own:
                        lengths[axis] |= further
            else:
                for axis, length in zip(_axis_names(node), node.shape):
                    lengths[axis].add(length)
        return lengths


def _may_be_ours(array: Any) -> bool:
    codecs = getattr(array.metadata, "codecs", ())
    return any(isinstance(it, Settings | Crc32cCodec) for it in codecs)


def _axis_names(array: Any) -> list[str | None]:
    names = getattr(array.metadata, "dimension_names", None) or array.attrs.get("_ARRAY_DIMENSIONS")
    return list(names) if names and len(names) == array.ndim else [None] * array.ndim


def _own_type(array: Any) -> DType:
    dtype: DType = array.dtype
    if dtype.kind in "UTO":
        return zarr_cells.BYTE_STRINGS if dtype.kind == "O" else TEXT
    return dtype if dtype.isnative else dtype.newbyteorder("=")


def _noted_type(array: Any, notes: Notes) -> DType | None:
    """If it still fits: another tool may have replaced the array."""
    own = _own_type(array)
    if "enumeration" in notes and own.kind in "iu":
        return np.dtype(own, metadata={"enum": notes["enumeration"]})
    with suppress(*MISFITS):
        dtype = described(notes["cells"])
        if zarr_cells.stored_type(dtype) == own:
            return dtype
    return None


def _attributes(array: Any, dtype: DType, notes: Notes) -> Attributes:
    values, types = array.attrs.asdict(), notes.get("types", {})
    attrs = zarr_marks.restored(values, types, notes.get("marks"), dtype)
    if array.metadata.zarr_format == 2 or values.get("_ARRAY_DIMENSIONS") == _axis_names(array):
        attrs.pop("_ARRAY_DIMENSIONS", None)
    if "_ARRAY_DIMENSIONS" in values and _fill_marks_missing(array):
        attrs["_FillValue"] = array.fill_value
    return attrs | dict(notes.get("hidden", {}))


def _add(dataset: Dataset, location: str, name: str, array: Any, key: str, notes: Notes) -> None:
    noted = _noted_type(array, notes)
    dtype = _own_type(array) if noted is None else noted
    variable = Variable(
        (),
        array.shape,
        dtype,
        partial(_piece, location, key, noted),
        _attributes(array, dtype, notes),
        array.chunks,
        exact=notes.get("exact"),
        type_name=notes.get("type"),
        file_dtype=np.dtype(notes["file_dtype"]) if "file_dtype" in notes else None,
        stored_size=partial(_stored_size, location, key),
    )
    if variable.numeric and array.fill_value is not None and notes.get("has_fill", True):
        variable = replace(variable, fill=dtype.type(array.fill_value))
    elif not variable.numeric and "fill" in notes:
        variable = replace(variable, fill=from_json(*notes["fill"])[""])
    if settings := next(_settings(array), None):
        mode, bound = bound_of(settings)
        if settings.physical and mode != "pointwise_error":
            bound /= variable.meaning.scale or 1
        variable = replace(variable, stored=Stored(mode, bound))
    # A dimension is noted if a nearer one has the same name.
    axes, dims = _axis_names(array), tuple(notes.get("dimensions", ()))
    known = [
        (basename(it), dataset.dimensions[it].length) for it in dims if it in dataset.dimensions
    ]
    if known == list(zip(axes, variable.shape)):
        dataset.variables[name] = replace(variable, dims=dims)
    else:
        dataset.add(name, variable, axes)


def _fill_marks_missing(array: Any) -> bool:
    """To xarray it does in Zarr 2. A migration to Zarr 3 keeps it, but turns none into zero."""
    if array.metadata.zarr_format == 2:
        return array.fill_value is not None
    return array.metadata.chunk_key_encoding.name == "v2" and bool(array.fill_value)


def _settings(array: Any) -> Iterator[Settings]:
    if array.metadata.zarr_format == 2:
        for codec in (*array.filters, *array.compressors):
            if (config := codec.get_config()).pop("id") == "boundpack":
                yield Settings(**config)
        return
    codecs = list(array.metadata.codecs)
    for codec in codecs:
        if isinstance(codec, ShardingCodec):
            codecs += codec.codecs
        elif isinstance(codec, Settings):
            yield codec


def _array(location: str, key: str, files: Files) -> Any:
    return node_at(files.open(open_store, location), key)


def _stored_size(location: str, key: str, files: Files) -> int:
    """Of the chunks alone."""
    array = _array(location, key, files)
    folder, places = (
        remote.child(location, key),
        tile_counts(array.shape, array.shards or array.chunks),
    )
    names = map(array.metadata.encode_chunk_key, np.ndindex(places))
    if not remote.is_url(location):
        return sum(map(os.path.getsize, filter(os.path.isfile, (join(folder, it) for it in names))))
    if remote.is_web(location):  # which may list nothing
        return sum(it.size for name in names if (it := remote.stat(remote.child(folder, name))))
    sizes = {it.name: it.size for it in remote.files_below(folder)}
    return sum(sizes.get(it, 0) for it in names)


def _piece(location: str, key: str, noted: DType | None, box: Box) -> Piece:
    return partial(_read, location, key, noted, box)


def _read(location: str, key: str, noted: DType | None, box: Box, files: Files) -> Array:
    with reading(location):
        array = _array(location, key, files)
        values = np.asarray(array[box or ...], None if array.dtype.kind == "T" else array.dtype)
    values = values.astype(TEXT) if array.dtype.kind in "UT" else native(values)
    return values if noted is None else zarr_cells.from_stored(noted, values)
