"""How a Zarr source stored its arrays, as notes from which a plain store is made the same way."""

import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..._util.dtypes import Array, DType
from . import notes, zarr_cells
from .attributes import strict, to_json
from .dataset import Attributes, Dataset, Variable
from .files import Files
from .notes import UNFIT, ZARR
from .zarr_documents import Document, array_of, document_of, group_document
from .zarr_marks import FILL

_INTERPRETED = (FILL, "_ARRAY_DIMENSIONS")  # attributes that the reader does not pass on as is
# Any other codec might change values, or need boundpack, or run code that a note has named.
_SERIALIZERS = {"bytes", "vlen-utf8", "vlen-bytes", "pcodec"}
_COMPRESSORS = {"blosc", "bz2", "gzip", "lz4", "lzma", "zlib", "zstd"}
_CHECKSUMS = {"adler32", "crc32", "crc32c", "fletcher32", "jenkins_lookup3"}
_LOSSLESS = {*_SERIALIZERS, *_COMPRESSORS, *_CHECKSUMS, "shuffle", "transpose"}
_BYTES = {"name": "bytes", "configuration": {"endian": "little"}}
_ZSTD = {"name": "zstd", "configuration": {"level": 0, "checksum": False}}


def of_store(attrs: Attributes, version: int, consolidated: bool, lone: bool) -> Attributes:
    more = {"version": version, "consolidated": consolidated, "lone": lone}
    return notes.added(attrs | {ZARR: ""}, ZARR, **more)


def of_array(attrs: Attributes, array: Any) -> Attributes:
    document = document_of(array)
    own = {name: it for name, it in document.pop("attributes").items() if name in _INTERPRETED}
    del document["shape"]
    more = {"metadata": document, "attributes": own, "mark": _mark(attrs)}
    return notes.added(attrs | {ZARR: ""}, ZARR, **more)


def _mark(attrs: Attributes) -> list[Any]:
    return [strict(to_json(attrs)[0][FILL])] if FILL in attrs else []


class Layout(NamedTuple):
    nodes: dict[str, Document]  # by their paths in the store
    consolidated: bool
    # By variable: its path, and what turns its values into the array's.
    arrays: dict[str, tuple[str, Callable[[Array], Array]]]


def layout(dataset: Dataset, files: Files) -> Layout | None:
    """The original's, if the dataset came from Zarr and still fits."""
    store = notes.get(dataset.groups[""], ZARR)
    if (version := store.get("version")) not in (2, 3):
        return None
    plain = {path: to_json(notes.without(attrs))[0] for path, attrs in dataset.groups.items()}
    nodes = {path: group_document(attrs, version) for path, attrs in plain.items()}
    lone = store.get("lone") and len(dataset.variables) == len(dataset.groups) == 1
    found = Layout(nodes, bool(store.get("consolidated")) and not lone, {})
    for name, variable in dataset.variables.items():
        if not (fitting := _fitting(variable, version, files)):
            said = (
                f"{name} no longer fits the layout of the original Zarr store, so all get a new one"
            )
            warnings.warn(said, stacklevel=2)
            return None
        nodes[path := "" if lone else name], dtype = fitting
        found.arrays[name] = path, partial(_as_cells, variable.dtype, dtype)
        if lone:
            nodes[""]["attributes"] = _merged(nodes[""]["attributes"], plain[""])
    return found


def _merged(own: Document, store: Document) -> Document:
    """A lone array also takes what has been said of the whole since, such as a line of history."""
    texts = {name for name, it in own.items() if isinstance(it, str) and store.get(name, it) != it}
    return store | own | {name: f"{own[name]}\n{store[name]}" for name in texts}


def _fitting(variable: Variable, version: int, files: Files) -> tuple[Document, DType] | None:
    note = notes.get(variable.attrs, ZARR)
    with suppress(*UNFIT):
        attrs = to_json(notes.without(variable.attrs))[0]
        attrs.pop(FILL, None)
        more = {"shape": list(variable.shape), "attributes": attrs | notes.part(note, "attributes")}
        array = array_of(document := _lossless(note["metadata"] | more))
        alike = document["zarr_format"] == version and note.get("mark", []) == _mark(variable.attrs)
        if alike and _holds(array.dtype, variable, files):
            if array.dtype == bool != variable.dtype:
                document["attributes"].pop("dtype", None)  # xarray's note on netCDF's bytes
            return document, array.dtype
    return None


def _as_cells(own: DType, dtype: DType, values: Array) -> Array:
    return zarr_cells.to_stored(own, values).astype(dtype, copy=False)


def _holds(dtype: DType, variable: Variable, files: Files) -> bool:
    """A store in between may have had to use a wider type."""
    own = zarr_cells.stored_type(variable.dtype)
    if dtype.kind in "TO":
        return own.hasobject and zarr_cells.holds_bytes(variable.dtype) == (dtype.kind == "O")
    if own == dtype.newbyteorder("<"):
        return True
    text = own.hasobject and dtype.kind in "US"
    if not text and (own.str[1:], dtype.str[1:]) not in (("i1", "b1"), ("f4", "f2")):
        return False
    for box in variable.boxes():
        with np.errstate(all="ignore"):
            cells = (values := variable.read(files, box)).astype(dtype)
        if not np.array_equal(cells.astype(str) if text else cells, values, equal_nan=not text):
            return False
    return True


def _lossless(document: Document) -> Document:
    """With Zstandard in place of a compressor that cannot be used again."""
    if document["zarr_format"] == 3:
        return document | {"codecs": _lossless_codecs(document["codecs"], document["data_type"])}
    compressor, filters = document["compressor"], document["filters"] or []
    kept = [it for it in filters if _is_lossless(it["id"], it, document["dtype"])]
    replaced = not compressor and any(it["id"] == "boundpack" for it in filters)
    if replaced or (compressor and not _is_lossless(compressor["id"], compressor, None)):
        compressor = {"id": "zstd", "level": 0}
    if kept != filters:  # the others were set for what the one that is gone gave them
        kept = [it for it in kept if it["id"].startswith("vlen")]
    return document | {"compressor": compressor, "filters": kept or None}


def _lossless_codecs(codecs: list[Document], dtype: Any) -> list[Document]:
    kept, names = [], []
    for codec in codecs:
        name, options = codec["name"].removeprefix("numcodecs."), codec.get("configuration", {})
        if name == "sharding_indexed":
            inner = {it: _lossless_codecs(options[it], dtype) for it in ("codecs", "index_codecs")}
            codec, name = codec | {"configuration": options | inner}, "bytes"
        elif not _is_lossless(name, options, dtype):
            continue
        kept.append(codec)
        names.append(name)
    if len(kept) == len(codecs):
        return kept
    if _SERIALIZERS.intersection(names):
        return [it for it, name in zip(kept, names) if name not in ("delta", "shuffle")]
    compressors = [it for it, name in zip(kept, names) if name in _COMPRESSORS]
    checksums = [it for it, name in zip(kept, names) if name in _CHECKSUMS]
    return [_BYTES, *(compressors or [_ZSTD]), *(checksums or [{"name": "crc32c"}])]


def _is_lossless(name: str, options: Document, dtype: Any) -> bool:
    if name == "delta":  # of floats it rounds, and of a narrower type it overflows
        own = np.dtype(options["dtype"])
        return own.kind in "iu" and np.dtype(options.get("astype") or own) == own
    return name in _LOSSLESS or (name == "packbits" and dtype in ("bool", "|b1"))
