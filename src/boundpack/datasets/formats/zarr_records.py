"""The inventory of a Zarr store: what the converter records of each file that it writes.

It lies in the folder of an array, where it disturbs no listing, and a copy in that of another.
docs/file-formats.md has its layout.
"""

import base64
import json
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from posixpath import dirname, join
from typing import Any, NamedTuple, Self

from ..._util.boxes import Shape, tile_counts
from ...errors import UnsupportedStreamError, expect
from .dataset import scopes
from .inventory import DIGEST_BYTES, digest
from .zarr_documents import METADATA, Document, structure

VERSION = 1
UNWRITTEN = bytes(DIGEST_BYTES)  # in place of a chunk's digest
# Zarr writes no metadata with this indent, so a file that has it has not been written again.
INDENT, OUR_START = 1, b'{\n "'
PAGE_CHUNKS = 1 << 13
_FEW_CHUNKS = 256  # an array with more has their digests in pages


def inventory_key(group: str, array: str) -> str:
    """The name says how many groups further out the store's root is."""
    return join(array, f"boundpack-{[*scopes(dirname(array))].index(group)}.inventory")


def page_name(number: int) -> str:
    return f"boundpack-{number}.digests"


def is_paged(chunks: int) -> bool:
    return chunks > _FEW_CHUNKS


def attribute_digests(document: Document) -> dict[str, str]:
    return {
        name: digest(json.dumps(value, sort_keys=True).encode())[:4].hex()
        for name, value in document.get("attributes", {}).items()
    }


class Record(NamedTuple):
    """Of a group or an array."""

    digest: str  # of its metadata's file
    structure: Document
    attributes: dict[str, str]  # their digests, so that one that is removed leaves no copy here
    chunks: str  # the digests of its chunks in C order, or of their pages, in base64

    @property
    def grid(self) -> Shape:
        chunks = self.structure["chunk_grid"]["configuration"]["chunk_shape"]
        inner = self.structure["codecs"][0].get("configuration", {}).get("chunk_shape")
        return tile_counts(self.structure["shape"], inner or chunks)

    @property
    def digests(self) -> bytes:
        return base64.b64decode(self.chunks)

    def counts_for(self, document: Document) -> bool:
        """Whether that array has the recorded one's chunks. It may have grown."""
        return bool(_layout(structure(document)) == _layout(self.structure))


def _layout(value: Any) -> Any:
    """Our codec's options follow the attributes, and each stream states its own."""
    if isinstance(value, list):
        return list(map(_layout, value))
    if not isinstance(value, dict):
        return value
    if value.get("name") == "boundpack":
        return "boundpack"
    return {k: _layout(it) for k, it in value.items() if k not in ("shape", "dimension_names")}


@dataclass(frozen=True)
class Inventory:
    nodes: dict[str, Record]
    files: dict[str, str]  # the digests of the spare notes
    copies: list[str]  # the keys of the inventory itself

    def to_bytes(self) -> bytes:
        text = json.dumps({"version": VERSION, **vars(self)}, separators=(",", ":"))
        return (data := zlib.compress(text.encode())) + digest(data)

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        data, checksum = data[:-DIGEST_BYTES], data[-DIGEST_BYTES:]
        expect(digest(data) == checksum, "the inventory is damaged")
        fields = json.loads(zlib.decompress(data))
        if fields["version"] != VERSION:
            raise UnsupportedStreamError("the store's inventory needs a newer boundpack")
        nodes = {path: Record(*it) for path, it in fields["nodes"].items()}
        return cls(nodes, fields["files"], fields["copies"])


def copies_for(arrays: list[str]) -> list[str]:
    """In the first of the outermost arrays, and in the last of all."""
    ordered = sorted(arrays, key=lambda it: (it.count("/"), it))
    return [inventory_key("", it) for it in dict.fromkeys(ordered[:1] + ordered[-1:])]


def inventory_files(
    nodes: Mapping[str, Document], others: Mapping[str, bytes], chunks: Mapping[str, bytes]
) -> Iterator[tuple[str, bytes]]:
    """`others` are all files but the chunks, by key. `chunks` has their digests, by array."""
    records, step = {}, PAGE_CHUNKS * DIGEST_BYTES
    for path, document in nodes.items():
        digests = chunks.get(path, b"")
        if is_paged(len(digests) // DIGEST_BYTES):
            pages = [digests[start : start + step] for start in range(0, len(digests), step)]
            yield from ((join(path, page_name(number)), it) for number, it in enumerate(pages))
            digests = b"".join(map(digest, pages))
        records[path] = Record(
            digest(others[join(path, METADATA)]).hex(),
            structure(document),
            attribute_digests(document),
            base64.b64encode(digests).decode(),
        )
    notes = {key: digest(it).hex() for key, it in others.items() if not key.endswith(METADATA)}
    inventory = Inventory(records, notes, copies_for(list(chunks)))
    data = inventory.to_bytes()
    yield from ((key, data) for key in inventory.copies)
