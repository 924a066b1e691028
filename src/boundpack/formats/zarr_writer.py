"""Writes Zarr 3 with the conventions of xarray."""

import base64
import json
import os
import struct
from posixpath import basename, dirname, join
from typing import Any

import numpy as np
import zarr
from zarr.storage import MemoryStore

from ..meaning import as_cells
from ..plugins.chunks import options_of
from ..plugins.zarr import ZarrCodec
from .attributes import to_json
from .dataset import TEXT, Attributes, Dataset, Variable
from .feed import Feed
from .names import refuse_names, rename_attributes
from .zarr_listing import quietly
from .zarr_reader import NOTES

_METADATA = "zarr.json"


def write(path: str, dataset: Dataset, feed: Feed) -> None:
    paths = (*dataset.groups, *dataset.variables)
    refuse_names("Zarr", paths, lambda it: it in (".", "..", _METADATA) or "\\" in it or "\0" in it)
    # Zarr writes to memory alone. After an error or Ctrl-C it goes on with a call's other chunks,
    # and on disk those would bring back the draft once it is removed.
    staged: dict[str, Any] = {}
    with quietly():
        root = zarr.open_group(store := MemoryStore(staged), mode="w-", zarr_format=3)
        for name in dataset.groups:
            group = root.create_group(name) if name else root
            attrs, types = to_json(rename_attributes("Zarr", dataset.groups[name], name, [NOTES]))
            group.update_attributes(attrs | {NOTES: _notes(dataset, name) | {"types": types}})
        arrays = {name: _define(root, name, it, feed) for name, it in dataset.variables.items()}
        zarr.consolidate_metadata(store)
    _save(path, _METADATA, _grouped_by_parent(staged.pop(_METADATA).to_bytes()))
    _move_to_disk(staged, path)
    for name, variable in dataset.variables.items():
        if not feed.coded(name):
            for box, values in feed.values(variable, arrays[name].chunks):
                arrays[name][box or ...] = values
                _move_to_disk(staged, path)
    for name, corner, stream in feed.chunks():
        place = tuple(at // size for at, size in zip(corner, arrays[name].chunks))
        _save(path, join(name, arrays[name].metadata.encode_chunk_key(place)), stream)


def _grouped_by_parent(document: bytes) -> bytes:
    """Zarr lists members ignoring case, but reads the list only if each group's are together."""
    root = json.loads(document)
    listing = root["consolidated_metadata"]
    order = sorted(listing["metadata"], key=lambda it: (it.count("/"), it))
    listing["metadata"] = {path: listing["metadata"][path] for path in order}
    return json.dumps(root, indent=2).encode()


def _move_to_disk(staged: dict[str, Any], folder: str) -> None:
    while staged:
        key, value = staged.popitem()
        _save(folder, key, value.as_numpy_array().data)


def _save(folder: str, key: str, data: bytes | memoryview) -> None:
    os.makedirs(os.path.dirname(path := os.path.join(folder, key)), exist_ok=True)
    try:
        with open(path, "xb") as file:
            file.write(data)
    except FileExistsError:
        raise ValueError(
            f"Zarr cannot hold {dirname(key)} on a disk that takes it for another name, "
            "such as one in another case: write a .h5 instead"
        ) from None


def _notes(dataset: Dataset, group: str) -> dict[str, Any]:
    def inside(things: dict[str, Any]) -> dict[str, Any]:
        return {
            basename(path): it for path, it in things.items() if path and dirname(path) == group
        }

    return {
        "dimensions": inside(dataset.dimensions),
        "variables": {name: _variable_notes(it) for name, it in inside(dataset.variables).items()},
        "groups": list(inside(dataset.groups)),
    }


def _variable_notes(variable: Variable) -> dict[str, Any]:
    notes = {
        "types": to_json(variable.attrs)[1] or None,
        "exact": variable.exact,
        "enumeration": dict(variable.dtype.metadata or {}).get("enum"),
        "type": variable.type_name,
        "file_dtype": variable.file_dtype and variable.file_dtype.str,
        "has_fill": False if variable.numeric and variable.fill is None else None,
    }
    return {name: it for name, it in notes.items() if it is not None}


def _define(root: Any, name: str, variable: Variable, feed: Feed) -> Any:
    metadata, attrs = dict(variable.dtype.metadata or {}), dict(variable.attrs)
    if variable.dtype.hasobject and (
        variable.dtype != TEXT or metadata.get("vlen", str) is not str
    ):
        raise ValueError(
            f"Zarr cannot hold {name}, whose cells vary in length: write a .nc, or use exclude="
        )
    if "_FillValue" in attrs:
        _encode_fill(attrs, variable)
    more: dict[str, Any] = {} if variable.fill is None else {"fill_value": variable.fill}
    if coding := feed.codings.get(name):
        more["chunks"] = coding.chunks
        if coding.settings:
            codec = ZarrCodec(**options_of(coding.settings), physical=False)
            more |= {"serializer": codec, "compressors": None}
            more["fill_value"] = coding.fill
    try:
        return root.create_array(
            name,
            shape=variable.shape,
            dtype=str if variable.dtype == TEXT else _bare(variable.dtype),
            dimension_names=list(map(basename, variable.dims)),
            attributes=to_json(attrs)[0],
            **more,
        )
    except (TypeError, ValueError) as error:
        raise ValueError(f"Zarr cannot hold {name} ({error}): write a .h5 instead") from error


def _bare(dtype: Any) -> Any:
    """Without h5py's marks, or gaps between its fields."""
    if dtype.names:
        return np.dtype([(name, _bare(dtype[name])) for name in dtype.names])
    return dtype if dtype.subdtype else np.dtype(dtype.str)


def _encode_fill(attrs: Attributes, variable: Variable) -> None:
    """xarray reads a float's or a character's from base64."""
    fill, kind = attrs["_FillValue"], variable.dtype.kind
    if kind == "S":
        data = fill.encode() if isinstance(fill, str) else bytes(fill)
        attrs["_FillValue"] = base64.standard_b64encode(data).decode()
    elif not variable.numeric:
        return
    elif not (cells := as_cells(fill, variable.dtype)).size:
        attrs["_FillValue_"] = attrs.pop("_FillValue")  # no cell can have it, and xarray would fail
    elif kind == "f":
        attrs["_FillValue"] = base64.standard_b64encode(struct.pack("<d", cells[0])).decode()
    else:
        attrs["_FillValue"] = cells[0].item()
