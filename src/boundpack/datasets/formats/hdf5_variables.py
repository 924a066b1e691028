"""Describes one dataset of an HDF5 or netCDF-4 file as a variable."""

from dataclasses import replace
from functools import partial
from posixpath import basename
from typing import Any

import h5py
import numpy as np
from h5py import h5d, h5z

from ...adapters.hdf5_parameters import unpack
from ...hdf5 import FILTER_ID
from ...meaning import as_cells, default_fill
from . import hdf5_annotations, hdf5_fills, hdf5_storage, hdf5_values, notes, signedness
from .bound import Bound
from .dataset import Attributes, Streams, Variable
from .dtypes import in_noted_order
from .files import Files
from .hdf5_sources import filters
from .hdf5_tree import Tree
from .hdf5_types import default_type, describe, has_references, is_text, plain_dtype
from .hdf5_values import Source
from .notes import Notes

_BYTES = "latin-1"
_ONLY_CODEC = [FILTER_ID], [FILTER_ID, h5z.FILTER_FLETCHER32]  # then a chunk begins with a stream


def read(tree: Tree, path: str, dims: tuple[str, ...], files: Files) -> Variable:
    """Raises LookupError if it cannot be copied."""
    member, (node, datatype, stored, cell, _) = tree.members[path], tree.arrays[path]
    dtype, used, type_path = plain_dtype(stored).base, filters(node), tree.type_path(datatype)
    settings = unpack(used[FILTER_ID], with_chunks=False)[0] if FILTER_ID in used else None
    entry = tree.entries.get(tree.first[member.identity])
    source = Source(tree.location, member.address, tree.in_place, entry)
    attrs = hdf5_annotations.read(tree, path)
    if not entry and notes.STORAGE not in attrs:  # a store's own storage is not the original's
        attrs = notes.added(attrs, notes.STORAGE, **hdf5_storage.note(node, cell))
    variable = Variable(
        dims,
        node.shape + cell,
        dtype,
        source.piece,
        attrs,
        node.chunks and node.chunks + cell,
        exact=h5py.check_enum_dtype(dtype) is not None or "exact" in member.comment or None,
        type_name=type_path and basename(type_path),
        file_dtype=in_noted_order(member.comment.get("file_dtype"), dtype),
        stored=Bound.of_codec(settings) if settings else None,
        stored_size=partial(hdf5_values.stored_size, source),
    )
    own: Notes = {}
    if has_references(stored):
        if tree.is_foreign(path):
            tree.name_of(path, None)
        for box in variable.boxes():
            source.cells(box, files)
        own["type"] = describe(datatype)
    elif is_text(dtype) or (dtype.kind == "S" and dtype.itemsize > 1):
        declared = hdf5_values.declared_encoding(attrs)
        if not source.decodes(declared, variable.boxes(), files):
            own["encoding"] = _BYTES
        source = replace(source, encoding=own.get("encoding", declared))
    fill = _fill(tree, path, variable, settings) if variable.numeric and not cell else None
    attrs = _noted(tree, path, replace(variable, fill=fill), own)
    source = replace(source, padding=_padding(tree, path, variable, fill))
    piece, streams = source.piece, None
    if settings and [*used] in _ONLY_CODEC:
        streams = Streams(settings, node.fillvalue, source.stream, piece)
    return signedness.noted(replace(variable, piece=piece, attrs=attrs, fill=fill, streams=streams))


def _noted(tree: Tree, path: str, variable: Variable, own: Notes) -> Attributes:
    """Its attributes, with notes of its type and its fill value."""
    node, datatype, stored, cell, _ = tree.arrays[path]
    attrs, dtype, type_path = variable.attrs, variable.dtype, tree.type_path(datatype)
    if tree.as_netcdf and "type" not in own:
        invented = type_path in tree.members and tree.members[type_path].comment.get("invented")
        own["named"] = not invented and type_path
        own["big_endian"] = variable.numeric and stored.str[0] == ">"
        attrs = notes.added(attrs, notes.NETCDF, **notes.some(**own))
    else:
        if dtype.kind in "mM" or describe(datatype) != describe(default_type(dtype)):
            own["type"] = describe(datatype)
        if any(most not in (n, None) for n, most in zip(node.shape, node.maxshape)):
            own["limits"] = node.maxshape
        if cell or not variable.numeric:
            own["fill"] = hdf5_fills.as_note(hdf5_fills.read(node, partial(tree.name_of, path)))
        attrs = notes.added(attrs, notes.HDF5, **notes.some(**own, named=type_path))
        if variable.fill is not None and "_FillValue" in attrs:
            defined = node.id.get_create_plist().fill_value_defined() != h5d.FILL_VALUE_UNDEFINED
            if defined and not np.array_equal(node.fillvalue, variable.fill, equal_nan=True):
                attrs = hdf5_storage.with_fill(attrs, node.fillvalue)
    fillable = tree.as_netcdf and (variable.fill is not None or dtype == "S1")
    if fillable and node.id.get_create_plist().get_fill_time() == h5d.FILL_TIME_NEVER:
        attrs = notes.added(attrs, notes.NETCDF, no_fill=True)
    return attrs


def _fill(tree: Tree, path: str, variable: Variable, settings: Any) -> Any:
    node, dtype = tree.arrays[path].node, variable.dtype
    if len(declared := as_cells(variable.attrs.get("_FillValue"), dtype)):
        return declared[0]
    if node.id.get_create_plist().fill_value_defined() == h5d.FILL_VALUE_USER_DEFINED:
        return node.fillvalue
    if not tree.netcdf:
        return None
    if dtype.kind == "f":
        return default_fill(dtype)
    # netCDF4 masks the default even where cells are not filled. But integers that boundpack
    # has brought from another format, such as an image's, may well have that value.
    brought = tree.members[path].comment.get("unmarked") or (
        settings and default_fill(dtype) not in settings.keep
    )
    return None if brought or dtype.itemsize == 1 else default_fill(dtype)


def _padding(tree: Tree, path: str, variable: Variable, fill: Any) -> Any:
    """What netCDF gives for the records that a variable lacks."""
    if variable.numeric:
        return default_fill(variable.dtype) if fill is None else fill
    declared = variable.attrs.get("_FillValue")
    if variable.dtype.kind == "S" or is_text(variable.dtype):
        return declared if isinstance(declared, str | bytes) else ""
    node = tree.arrays[path].node
    return hdf5_fills.read(node, partial(tree.name_of, path)) if tree.netcdf else None
