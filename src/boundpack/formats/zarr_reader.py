"""Reads Zarr 2 and 3, with the conventions of xarray."""

import os
from collections.abc import Iterator
from contextlib import suppress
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
from .zarr_listing import Listing, node_at, open_store, quietly

# What netCDF says and Zarr cannot. xarray hides a group's attributes whose names begin with _nc.
NOTES = "_nc_boundpack"


def read(location: str, files: Files) -> Dataset:
    dataset, root = Dataset(), files.open(open_store, location)
    with quietly():
        if isinstance(root, zarr.Array):
            _add(dataset, location, NAME, root, "", {})
            dataset.variables[NAME] = replace(dataset.variables[NAME], exact=False)
        else:
            _walk(dataset, location, listing := Listing(location, root), "", root)
            dataset.obstacles = dict.fromkeys(listing.strays, "Zarr does not list it as a member")
    return dataset


def _walk(dataset: Dataset, location: str, listing: Listing, path: str, group: Any) -> None:
    attrs = group.attrs.asdict().copy()
    notes = attrs.pop(NOTES, {})
    dataset.groups[path], noted = (
        from_json(attrs, notes.get("types", {})),
        notes.get("variables", {}),
    )
    order = {name: place for place, name in enumerate([*noted, *notes.get("groups", ())])}
    found = listing.members(path)
    members = sorted(found.items(), key=lambda it: (order.get(it[0], len(order)), it[0]))
    # Arrays may have grown since the notes were written.
    lengths = _lengths(listing, path) if "dimensions" in notes else {}
    for name, (length, unlimited) in notes.get("dimensions", {}).items():
        dataset.dimensions[join(path, name)] = Dimension(lengths.get(name, length), unlimited)
    for name, node in members:
        if isinstance(node, zarr.Array):
            _add(dataset, location, join(path, name), node, join(path, name), noted.get(name, {}))
    for name, node in members:
        if isinstance(node, zarr.Group):
            _walk(dataset, location, listing, join(path, name), node)


def _lengths(listing: Listing, group: str) -> dict[str | None, int]:
    """Of the axes that are not a dimension of some group further in."""
    lengths: dict[str | None, int] = {}
    for name, inner in listing.members(group).items():
        if isinstance(inner, zarr.Group):
            notes: Any = inner.attrs.get(NOTES, {})
            own = notes.get("dimensions", {})
            further = _lengths(listing, join(group, name))
            lengths |= {axis: it for axis, it in further.items() if axis not in own}
    for array in listing.members(group).values():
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
    return node_at(files.open(open_store, location), key)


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
