"""Reads Zarr 2 and 3, with the conventions of xarray."""

import os
import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from posixpath import join
from typing import Any

import numpy as np
import zarr
from zarr.codecs import ShardingCodec

from ..array.boxes import Box, tile_counts
from ..array.dtypes import Array
from ..plugins.chunks import Settings, bound_of
from ..plugins.zarr_attributes import decode_fill
from ..sources import is_url, url_system
from .attributes import from_json
from .dataset import TEXT, Attributes, Dataset, Dimension, Piece, Stored, Variable, native
from .files import Files, reading
from .flat import NAME

# What netCDF says and Zarr cannot. xarray hides a group's attributes whose names begin with _nc.
NOTES = "_nc_boundpack"
_ARRAY_FILES = {"zarr.json", ".zarray"}


@contextmanager
def quietly() -> Iterator[None]:
    """Zarr warns of each feature outside its specification, even those that xarray relies on."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Consolidated metadata|The data type|Object at")
        yield


@contextmanager
def _open(location: str) -> Iterator[Any]:
    with quietly():
        root = _up_to_date(location, zarr.open(location, mode="r"))
    yield root


def _up_to_date(location: str, node: Any) -> Any:
    """Consolidated metadata may be stale, but HTTP may have no other listing."""
    if not isinstance(node, zarr.Group) or is_url(location):
        return node
    version = node.metadata.zarr_format
    return zarr.open_group(node.store_path, mode="r", zarr_format=version, use_consolidated=False)


def read(location: str, files: Files) -> Dataset:
    dataset, root = Dataset(), files.open(_open, location)
    with quietly():
        if isinstance(root, zarr.Array):
            _add(dataset, location, NAME, root, "", {})
            dataset.variables[NAME] = replace(dataset.variables[NAME], exact=False)
        else:
            _walk(dataset, location, "", root)
    return dataset


def _walk(dataset: Dataset, location: str, path: str, group: Any) -> None:
    attrs = group.attrs.asdict().copy()
    notes = attrs.pop(NOTES, {})
    dataset.groups[path], noted = (
        from_json(attrs, notes.get("types", {})),
        notes.get("variables", {}),
    )
    order = {name: place for place, name in enumerate([*noted, *notes.get("groups", ())])}
    found = _members(location, group)
    if group.metadata.consolidated_metadata is None:
        if is_url(location) and not path and not found:
            raise ValueError(
                "the server lists nothing in it: name a group with consolidated metadata"
            )
        _warn_of_others(location, path, found)
    members = sorted(found.items(), key=lambda it: (order.get(it[0], len(order)), it[0]))
    # Arrays may have grown since the notes were written.
    lengths = _lengths(location, found) if "dimensions" in notes else {}
    for name, (length, unlimited) in notes.get("dimensions", {}).items():
        dataset.dimensions[join(path, name)] = Dimension(lengths.get(name, length), unlimited)
    for name, node in members:
        if isinstance(node, zarr.Array):
            _add(dataset, location, join(path, name), node, join(path, name), noted.get(name, {}))
    for name, node in members:
        if isinstance(node, zarr.Group):
            _walk(dataset, location, join(path, name), node)


def _members(location: str, group: Any) -> dict[str, Any]:
    # Zarr takes a backslash for a slash, and so may find another group's member.
    own = ((name, it) for name, it in group.members() if it.path == join(group.path, name))
    return {name: _up_to_date(location, it) for name, it in own}


def _warn_of_others(location: str, path: str, members: Collection[str]) -> None:
    """Zarr passes over some arrays as it does over any other file in the folder."""
    system, root = url_system(location) if is_url(location) else (None, location)
    walk = system.walk if system else os.walk
    for name in sorted(next(walk(here := join(root, path)), ("", (), ()))[1]):
        inside = (files for _, _, files in walk(join(here, name)))
        if name not in members and any(_ARRAY_FILES & {*files} for files in inside):
            warnings.warn(
                f"{location}: left out {join(path, name)}, which Zarr does not list as a member",
                stacklevel=2,
            )


def _lengths(location: str, members: dict[str, Any]) -> dict[str | None, int]:
    """Of the axes that are not a dimension of some group further in."""
    lengths: dict[str | None, int] = {}
    for inner in members.values():
        if isinstance(inner, zarr.Group):
            notes: Any = inner.attrs.get(NOTES, {})
            own = notes.get("dimensions", {})
            further = _lengths(location, _members(location, inner))
            lengths |= {name: it for name, it in further.items() if name not in own}
    for array in members.values():
        if isinstance(array, zarr.Array):
            lengths |= zip(_axis_names(array), array.shape)
    return lengths


def _axis_names(array: Any) -> list[str | None]:
    names = getattr(array.metadata, "dimension_names", None) or array.attrs.get("_ARRAY_DIMENSIONS")
    return list(names) if names and len(names) == array.ndim else [None] * array.ndim


def _add(
    dataset: Dataset, location: str, name: str, array: Any, key: str, notes: Attributes
) -> None:
    attrs = from_json(array.attrs.asdict(), notes.get("types", {}))
    dtype = TEXT if array.dtype.kind in "UT" else array.dtype
    if "enumeration" in notes:
        dtype = np.dtype(dtype, metadata={"enum": notes["enumeration"]})
    fill, axes = array.fill_value, _axis_names(array)
    by_xarray = "_ARRAY_DIMENSIONS" in attrs
    if array.metadata.zarr_format == 2 or attrs.get("_ARRAY_DIMENSIONS") == axes:
        attrs.pop("_ARRAY_DIMENSIONS", None)
    if by_xarray and _fill_marks_missing(array):
        attrs["_FillValue"] = fill
    elif "_FillValue" in attrs:
        attrs["_FillValue"] = decode_fill(attrs["_FillValue"], dtype)
    settings = next(_settings(array), None)
    variable = Variable(
        (),
        array.shape,
        dtype if dtype.isnative else dtype.newbyteorder("="),
        partial(_piece, location, key),
        attrs,
        array.chunks,
        exact=notes.get("exact"),
        type_name=notes.get("type"),
        file_dtype=np.dtype(notes["file_dtype"]) if "file_dtype" in notes else None,
        stored_size=partial(_stored_size, location, key),
    )
    if variable.numeric and fill is not None and notes.get("has_fill", True):
        variable = replace(variable, fill=variable.dtype.type(fill))
    if settings:
        mode, bound = bound_of(settings)
        if settings.physical and mode != "pointwise_error":
            bound /= variable.meaning.scale or 1
        variable = replace(variable, stored=Stored(mode, bound))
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
    root = files.open(_open, location)
    with quietly():
        return root[key] if key else root


def _stored_size(location: str, key: str, files: Files) -> int:
    """Of the chunks alone."""
    array = _array(location, key, files)
    system, root = url_system(location) if is_url(location) else (None, location)
    size = 0
    for place in np.ndindex(tile_counts(array.shape, array.shards or array.chunks)):
        path = join(root, key, array.metadata.encode_chunk_key(place))
        with suppress(FileNotFoundError):
            size += system.size(path) if system else os.path.getsize(path)
    return size


def _piece(location: str, key: str, box: Box) -> Piece:
    return partial(_read, location, key, box)


def _read(location: str, key: str, box: Box, files: Files) -> Array:
    with reading(location):
        array = _array(location, key, files)
        values = np.asarray(array[box or ...], None if array.dtype.kind == "T" else array.dtype)
    return values.astype(TEXT) if array.dtype.kind in "UT" else native(values)
