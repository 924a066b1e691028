"""The metadata of Zarr's groups and arrays as JSON, and the files that hold it."""

import json
from collections.abc import Iterator, Mapping
from posixpath import dirname, join
from typing import Any

import zarr
from zarr.core.buffer import default_buffer_prototype
from zarr.storage import MemoryStore, StorePath

from .zarr_listing import quietly

Document = dict[str, Any]  # in Zarr 2 as well, with its "attributes"

METADATA, CONSOLIDATED = "zarr.json", "consolidated_metadata"
INLINE = {"kind": "inline", "must_understand": False}


def document_of(array: Any) -> Document:
    with quietly():
        files = array.metadata.to_buffer_dict(default_buffer_prototype())
    if METADATA in files:
        return dict(json.loads(files[METADATA].to_bytes()))
    return dict(json.loads(files[".zarray"].to_bytes()), attributes=array.attrs.asdict())


def array_of(document: Document) -> Any:
    """With no chunks."""
    with quietly():
        return zarr.Array.from_dict(StorePath(MemoryStore()), json.loads(json.dumps(document)))


def group_document(attributes: Document, version: int = 3) -> Document:
    kind = {"node_type": "group"} if version == 3 else {}
    return {"attributes": attributes, "zarr_format": version, **kind}


def structure(document: Document) -> Document:
    """All that says how cells are stored. Programs differ in which empty fields they write."""
    return {
        name: it
        for name, it in document.items()
        if name not in ("attributes", CONSOLIDATED) and (name == "shape" or it not in (None, []))
    }


def files(
    nodes: Mapping[str, Document], consolidated: bool, indent: int = 2
) -> Iterator[tuple[str, bytes]]:
    """From the inside out. The last is the file that makes a folder a store."""
    # Zarr reads a consolidated list only if each group's members are together.
    paths = sorted(filter(None, nodes), key=lambda it: (it.count("/"), dirname(it), it))
    contents = {key: it for path in paths for key, it in _contents(path, nodes[path]).items()}
    root = nodes[""]
    if consolidated and root["zarr_format"] == 2:
        listed = _contents("", root) | contents
        contents[".zmetadata"] = {"metadata": listed, "zarr_consolidated_format": 1}
    elif consolidated:
        bare = {CONSOLIDATED: INLINE | {"metadata": {}}}
        listed = {it: nodes[it] | ({} if "shape" in nodes[it] else bare) for it in paths}
        root = root | {CONSOLIDATED: INLINE | {"metadata": listed}}
    for key, content in (*reversed(contents.items()), *_contents("", root).items()):
        yield key, json.dumps(content, indent=indent).encode()


def _contents(path: str, document: Document) -> dict[str, Any]:
    if document["zarr_format"] == 3:
        return {join(path, METADATA): document}
    rest = {name: it for name, it in document.items() if name != "attributes"}
    own = ".zarray" if "shape" in document else ".zgroup"
    return {join(path, ".zattrs"): document["attributes"], join(path, own): rest}
