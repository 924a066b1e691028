"""Reads Zarr 2 and 3, with the conventions of xarray."""

import os
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache, lru_cache, partial
from posixpath import basename, join
from typing import Any, NamedTuple

import numpy as np
import zarr

from ... import remote
from ..._util.boxes import Box, Shape, tile_counts
from ..._util.dtypes import Array, DType
from ...adapters.chunks import Settings, for_variable, options_of
from . import zarr_cells, zarr_marks, zarr_original, zarr_strays
from .attributes import MISFITS, from_json
from .bound import Bound
from .dataset import (
    TEXT,
    Attributes,
    Dataset,
    Dimension,
    Piece,
    Streams,
    Variable,
    native,
    scopes,
)
from .dtypes import described, in_noted_order
from .files import Files, reading
from .raw import NAME
from .zarr_checks import AllDigests, Checker, Written
from .zarr_chunks import Chunks, codecs_of, settings_of
from .zarr_listing import Listing, axis_names, node_at, open_store, quietly
from .zarr_notes import NOTES, Notes
from .zarr_survey import Survey

_OPEN_ARRAYS = 16


class _Source(NamedTuple):
    """An array, for any process to open."""

    location: str
    key: str
    written: Written | None


def read(location: str, files: Files) -> Dataset:
    dataset, root = Dataset(), files.open(open_store, location)
    survey = Survey(location, root, listing := Listing(location, root))
    with quietly():
        reader, lone = _Reader(dataset, survey), isinstance(root, zarr.Array)
        if lone:
            reader.add(NAME, "", root, {})
            dataset.variables = {k: replace(it, exact=False) for k, it in dataset.variables.items()}
        else:
            reader.walk("", root)
            reader.add_obstacles()
        if reader.is_foreign:
            how = root.metadata.zarr_format, listing.consolidated is not None, lone
            dataset.groups[""] = zarr_original.of_store(dataset.groups[""], *how)
    return dataset


class _Reader:
    def __init__(self, dataset: Dataset, survey: Survey) -> None:
        self._dataset, self._survey, self._listing = dataset, survey, survey.listing
        self.is_foreign = not (survey.notes("") or survey.inventory(""))

    def walk(self, path: str, group: Any) -> None:
        dataset, notes, attrs = self._dataset, self._survey.notes(path), group.attrs.asdict()
        attrs = {name: it for name, it in attrs.items() if name != NOTES or it != notes}
        dataset.groups[path] = from_json(attrs, notes.get("types", {})) | notes.get("hidden", {})
        noted = notes.get("variables", {})
        order = {name: place for place, name in enumerate([*noted, *notes.get("groups", ())])}
        found = self._listing.members(path)
        members = sorted(found.items(), key=lambda it: (order.get(it[0], len(order)), it[0]))
        if self._survey.noted_copies(path) and not self._survey.record(path):
            said = "has lost its inventory, so a misplaced chunk would go unnoticed"
            warnings.warn(f"{remote.shown(self._survey.location)} {said}", stacklevel=2)
        # Arrays may have grown since the notes were written.
        lengths = self._lengths(path) if notes.get("dimensions") else {}
        for name, (length, unlimited) in notes.get("dimensions", {}).items():
            present = lengths.get(name, {length})
            length = length if length in present else max(present)
            dataset.dimensions[join(path, name)] = Dimension(length, unlimited)
        for name, node in members:
            if isinstance(node, zarr.Array):
                self.add(join(path, name), join(path, name), node, noted.get(name, {}))
        for name, node in members:
            if isinstance(node, zarr.Group):
                self.walk(join(path, name), node)
        self._add_strays(path, group)

    def add(self, name: str, key: str, array: Any, notes: Notes) -> None:
        if self._survey.has_damaged_metadata(key, array):
            self._dataset.obstacles[name] = "its metadata is damaged"
            return
        source = _Source(self._survey.location, key, self._survey.written(key, array))
        _add(self._dataset, name, array, source, notes)
        if self.is_foreign:
            variable = self._dataset.variables[name]
            attrs = zarr_original.of_array(variable.attrs, array)
            self._dataset.variables[name] = replace(variable, attrs=attrs)
        self._add_strays(key, array)

    def _add_strays(self, path: str, node: Any) -> None:
        for file in zarr_strays.strays(self._listing, path, node):
            self._dataset.obstacles[file] = "it belongs to no array"

    def add_obstacles(self) -> None:
        lost = dict.fromkeys(self._survey.lost([*self._dataset.groups]), "the store has lost it")
        others = self._dataset.obstacles.items()
        rest = {path: it for path, it in others if lost.keys().isdisjoint(scopes(path))}
        self._dataset.obstacles = lost | self._listing.obstacles | rest

    def _lengths(self, group: str) -> dict[str | None, set[int]]:
        """Of the axes that are not a dimension of some group further in."""
        lengths = defaultdict[str | None, set[int]](set)
        for name, node in self._listing.members(group).items():
            if isinstance(node, zarr.Group):
                own = self._survey.notes(join(group, name)).get("dimensions", {})
                for axis, further in self._lengths(join(group, name)).items():
                    if axis not in own:
                        lengths[axis] |= further
            else:
                for axis, length in zip(axis_names(node), node.shape):
                    lengths[axis].add(length)
        return lengths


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
    if array.metadata.zarr_format == 2 or values.get("_ARRAY_DIMENSIONS") == axis_names(array):
        attrs.pop("_ARRAY_DIMENSIONS", None)
    if "_ARRAY_DIMENSIONS" in values and _fill_marks_missing(array):
        attrs["_FillValue"] = array.fill_value
    return attrs | dict(notes.get("hidden", {}))


def _add(dataset: Dataset, name: str, array: Any, source: _Source, notes: Notes) -> None:
    noted = _noted_type(array, notes)
    dtype = _own_type(array) if noted is None else noted
    variable = Variable(
        (),
        array.shape,
        dtype,
        partial(_piece, source, noted),
        _attributes(array, dtype, notes),
        array.chunks,
        exact=notes.get("exact"),
        type_name=notes.get("type"),
        file_dtype=in_noted_order(notes.get("file_dtype"), dtype),
        stored_size=partial(_stored_size, source.location, source.key),
    )
    if variable.numeric and array.fill_value is not None and notes.get("has_fill", True):
        variable = replace(variable, fill=dtype.type(array.fill_value))
    elif not variable.numeric and "fill" in notes:
        variable = replace(variable, fill=from_json(*notes["fill"])[""])
    if settings := next(filter(None, map(settings_of, codecs_of(array))), None):
        bound, meaning = Bound.of_codec(settings), variable.meaning
        if settings.physical:
            bound = bound.through(lambda mode, it: it / _unit(mode, meaning.scale))
            bound = bound._replace(thresholds=meaning.stored_thresholds(bound.thresholds))
        variable = replace(variable, stored=bound)
        if (chunks := Chunks(array)).coded and chunks.shape == variable.grain:
            variable = replace(variable, streams=_streams(variable, settings, bound, source, array))
    # A dimension is noted if a nearer one has the same name.
    axes, dims = axis_names(array), tuple(notes.get("dimensions", ()))
    known = [
        (basename(it), dataset.dimensions[it].length) for it in dims if it in dataset.dimensions
    ]
    if known == list(zip(axes, variable.shape)):
        dataset.variables[name] = replace(variable, dims=dims)
    else:
        dataset.add(name, variable, axes)


def _unit(mode: str, scale: float) -> float:
    return 1 if mode == "pointwise_error" else scale or 1


def _fill_marks_missing(array: Any) -> bool:
    """To xarray it does in Zarr 2. A migration to Zarr 3 keeps it, but turns none into zero."""
    if array.metadata.zarr_format == 2:
        return array.fill_value is not None
    return array.metadata.chunk_key_encoding.name == "v2" and bool(array.fill_value)


def _streams(
    variable: Variable, settings: Settings, bound: Bound, source: _Source, array: Any
) -> Streams | None:
    """None if it has gained more marks of missing cells than a codec can keep."""
    meaning, fill = (
        variable.meaning,
        variable.dtype.type(0 if array.fill_value is None else array.fill_value),
    )
    keep = meaning.stored_values(settings.keep) if settings.physical else settings.keep
    own = bound.for_codec() | {"keep": keep, "physical": False}
    with suppress(ValueError):
        settings = for_variable(Settings(**options_of(settings) | own), meaning, fill)
        return Streams(settings, fill, partial(_read_stream, source), variable.piece)
    return None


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


@contextmanager
def _open_arrays(location: str) -> Iterator[Callable[[_Source], Checker]]:
    recorded = cache(AllDigests)

    @lru_cache(_OPEN_ARRAYS)
    def checker(source: _Source) -> Checker:
        home = source.written.home if source.written else None
        chunks = Chunks(node_at(root, source.key))
        return Checker(chunks, source.written, recorded(home) if home else ())

    with open_store(location) as root:
        yield checker


def _read_stream(source: _Source, corner: Shape, files: Files) -> bytes | None:
    with reading(source.location):
        checker = files.open(_open_arrays, source.location)(source)
        place = tuple(at // size for at, size in zip(corner, checker.chunks.shape))
        data = checker.read([place], decoded_next=False)[place]
        return None if data is None else checker.chunks.stream(data)


def _piece(source: _Source, noted: DType | None, box: Box) -> Piece:
    return partial(_read, source, noted, box)


def _read(source: _Source, noted: DType | None, box: Box, files: Files) -> Array:
    with reading(source.location):
        checker = files.open(_open_arrays, source.location)(source)
        chunks, array = checker.chunks, checker.chunks.array
        if source.written:
            cells = chunks.decode(checker.read([*chunks.places(box)], decoded_next=True), box)
        else:
            cells = array[box or ...]
        values = np.asarray(cells, None if array.dtype.kind == "T" else array.dtype)
    values = values.astype(TEXT) if array.dtype.kind in "UT" else native(values)
    return values if noted is None else zarr_cells.from_stored(noted, values)
