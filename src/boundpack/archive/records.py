"""What a manifest says of one item, as a line of JSON that has its own checksum."""

import json
import zlib
from dataclasses import asdict, dataclass, field, fields
from pathlib import PurePath
from typing import Any, Self

from .trees import Item

_TAIL = len(',"crc32":"01234567"}\n')
_OF_ITEMS = [it.name for it in fields(Item)]


@dataclass(frozen=True)
class Record:
    """docs/archive.md explains the fields."""

    item: Item  # the source
    sha256: str | None = None
    origin: str | None = None  # a fingerprint of the source tree's name
    output: str | None = None
    output_size: int = 0
    output_sha256: str | None = None
    container: str | None = None  # None for a copy
    format: str | None = None
    gzipped: bool = False
    variables: dict[str, dict[str, Any]] = field(default_factory=dict)  # those under a bound
    excluded: list[str] = field(default_factory=list)
    sidecars: list[str] = field(default_factory=list)  # the digests of those that it took in
    reason: str | None = None  # why it is a copy
    trouble: str | None = None  # the error that made it one
    fault: str | None = None  # why the source, as it last was, is not in the archive
    gone: bool = False  # whether a run has found the source deleted
    recipe: str | None = None  # the fingerprints of the recipe and of its effect on this file
    effect: str | None = None
    uses: list[str] = field(default_factory=list)

    @property
    def is_folder(self) -> bool:
        """Whether the output is a store."""
        return self.container == "zarr" if self.container else self.item.kind == "store"

    def line(self) -> bytes:
        own = asdict(self)
        item = {key: it for key, it in own.pop("item").items() if it is not None}
        return to_line(item | {key: it for key, it in own.items() if it or it == ""})

    @classmethod
    def of(cls, said: dict[str, Any]) -> Self:
        """No path may lead out of the tree."""
        item = Item(**{key: it for key, it in said.items() if key in _OF_ITEMS})
        record = cls(item, **{key: it for key, it in said.items() if key not in _OF_ITEMS})
        for path in filter(None, (item.path, record.output)):
            native = PurePath(path)
            if native.anchor or {"", ".", ".."} & {*path.split("/"), *native.parts}:
                raise ValueError(f"the path {path!r} leaves the tree")
        return record


def to_line(value: dict[str, Any]) -> bytes:
    start = json.dumps(value, separators=(",", ":"), allow_nan=False).encode()[:-1]
    return start + _tail(start)


def from_line(line: bytes) -> dict[str, Any] | None:
    """None if it is damaged."""
    start = line[:-_TAIL]
    return json.loads(start + b"}") if start and line[-_TAIL:] == _tail(start) else None


def _tail(start: bytes) -> bytes:
    return b',"crc32":"%08x"}\n' % zlib.crc32(start)
