"""Writes Zarr 3 with the conventions of xarray."""

import json
import os
from posixpath import basename, join
from typing import Any

import numpy as np
import zarr
from zarr.codecs import Crc32cCodec, ZstdCodec
from zarr.dtype import VariableLengthBytes
from zarr.storage import MemoryStore

from ..plugins.chunks import options_of
from ..plugins.zarr import ZarrCodec
from . import zarr_cells, zarr_marks, zarr_notes
from .attributes import strict, to_json
from .dataset import Dataset, Variable
from .destinations import Put
from .feed import Feed
from .zarr_listing import quietly
from .zarr_notes import NOTES

_METADATA = "zarr.json"
_RESERVED = (".", "..", _METADATA, ".zarray", ".zgroup", ".zattrs", ".zmetadata")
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
    # Zarr writes to memory alone. After an error or Ctrl-C it goes on with a call's other chunks,
    # and on disk those would bring back the draft once it is removed.
    staged: dict[str, Any] = {}
    dataset, notes = zarr_notes.split(dataset)
    with quietly():
        root = zarr.open_group(store := MemoryStore(staged), mode="w-", zarr_format=3)
        for name, attrs in dataset.groups.items():
            group = root.create_group(name) if name else root
            group.update_attributes(strict(to_json(attrs)[0]) | {NOTES: notes[name]})
        arrays = {name: _define(root, name, it, feed) for name, it in dataset.variables.items()}
        zarr.consolidate_metadata(store)
    put(_METADATA, _grouped_by_parent(staged.pop(_METADATA).to_bytes()))
    _hand_over(staged, put)
    for name, key in zarr_notes.spare_keys(dataset).items():
        put(key, json.dumps(notes[name], allow_nan=False).encode())
    for name, variable in dataset.variables.items():
        if not feed.coded(name):
            for box, values in feed.values(variable, arrays[name].chunks):
                arrays[name][box or ...] = zarr_cells.to_stored(variable.dtype, values)
                _hand_over(staged, put)
    for name, corner, stream in feed.chunks():
        place = tuple(at // size for at, size in zip(corner, arrays[name].chunks))
        put(join(name, arrays[name].metadata.encode_chunk_key(place)), stream)


def _grouped_by_parent(document: bytes) -> bytes:
    """Zarr lists members ignoring case, but reads the list only if each group's are together."""
    root = json.loads(document)
    listing = root["consolidated_metadata"]
    order = sorted(listing["metadata"], key=lambda it: (it.count("/"), it))
    listing["metadata"] = {path: listing["metadata"][path] for path in order}
    return json.dumps(root, indent=2, allow_nan=False).encode()


def _hand_over(staged: dict[str, Any], put: Put) -> None:
    while staged:
        key, value = staged.popitem()
        put(key, value.as_numpy_array().data)


def _define(root: Any, name: str, variable: Variable, feed: Feed) -> Any:
    dtype = variable.dtype
    more: dict[str, Any] = {
        "compressors": (ZstdCodec(), Crc32cCodec()),
        "fill_value": variable.fill if variable.numeric else None,
    }
    if dtype.names:  # Zarr's default cannot be made for every field
        more["fill_value"] = np.zeros((), zarr_cells.stored_type(dtype))[()]
    if coding := feed.codings.get(name):
        more["chunks"] = coding.chunks
        if coding.settings:
            codec = ZarrCodec(**options_of(coding.settings), physical=False)
            more |= {"serializer": codec, "compressors": None, "fill_value": coding.fill}
    strings = VariableLengthBytes() if zarr_cells.holds_bytes(dtype) else str
    return root.create_array(
        name,
        shape=variable.shape,
        dtype=strings if dtype.hasobject else zarr_cells.stored_type(dtype),
        dimension_names=list(map(basename, variable.dims)),
        attributes=zarr_marks.stored(variable)[0],
        # Zarr takes any NaN for its fill value, and a field's -0 for 0.
        config={"write_empty_chunks": True},
        **more,
    )
