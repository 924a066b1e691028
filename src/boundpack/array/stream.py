"""An open stream. The core names the byte ranges that it needs, and the source fetches them."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import _native
from .._util.progress import Progress
from .._util.sources import FIRST_READ, Source
from .header import Header

if TYPE_CHECKING:
    from .learned.model import Model

Ranges = Sequence[tuple[int, int]]

_MIN_WORK_BYTES, _MAX_WORK_BYTES = 4 << 30, 1 << 62
_PARTS_LISTED = 4096  # at a time


def work_limit(output_limit: float | None) -> int:
    """A stream may demand as much memory as a result may take, or what a large part needs."""
    return int(min(max(output_limit or 0, _MIN_WORK_BYTES), _MAX_WORK_BYTES))


class Stream:
    def __init__(
        self,
        source: Source,
        models: "Sequence[Model]" = (),
        output_limit: float | None = None,
        outlives_source: bool = False,
    ) -> None:
        """One that outlives its source holds on to none of its bytes, but to every part."""
        self.source, self.work_bytes = source, (limit := work_limit(output_limit))
        self._kept: dict[int, Any] | None = {} if outlives_source else None
        head = None if outlives_source else source.lend()
        self._is_lent, self._bytes_used = head is not None, 0
        if head is None:
            head = source.read([(0, min(source.size, FIRST_READ))])
            head = head.copy() if outlives_source else head
        while isinstance(native := _native.open_stream(head, source.size, limit), int):
            head = np.concatenate([head, source.read([(len(head), native)])])
        self.header = Header.of(native)
        for model in models:
            from .learned.model import native_of  # which most readers need not wait for

            native.add_model(native_of(model))
        self._native = native

    @property
    def native(self) -> Any:
        if (native := self._native) is None:
            raise ValueError("the array is closed")
        return native

    @property
    def bytes_read(self) -> int:
        native = self._native if self._is_lent else None
        return self.source.bytes_read + int(native.bytes_used if native else self._bytes_used)

    def close(self) -> None:
        if self._is_lent and self._native:
            self._bytes_used = self._native.bytes_used
        self._native = self._kept = None
        self.source.close()

    def finish(
        self, read: Any, threads: int = 1, progress: Progress | None = None, wanted: Ranges = ()
    ) -> None:
        """Takes a read's steps. `wanted` is what its first one asked for, if that is taken."""
        report = progress.listener if progress else None
        wanted = wanted or read.step(None, threads, report)
        while wanted:
            wanted = read.step(self.source.read(wanted), threads, report)

    def verify(self, threads: int, first: int = 0) -> None:
        """Raises unless every part from that one on is intact, and its model is at hand."""
        count = self.header.all_parts - first
        self.finish(self.native.begin_inspection(first, count, True), threads)

    def part(self, number: int) -> Any:
        """Its parsed descriptor, from which a GPU's work is planned."""
        kept = {} if self._kept is None else self._kept
        if number not in kept:
            self.finish(read := self.native.begin_inspection(number, 1, False))
            kept[number] = read.last_part()
        return kept[number]

    def part_fields(self) -> Iterator[tuple[Any, ...]]:
        """Those of each part's `bpk_part`, the overviews last."""
        parts = self.header.all_parts
        for first in range(0, parts, _PARTS_LISTED):
            read = self.native.begin_inspection(first, min(_PARTS_LISTED, parts - first), False)
            self.finish(read)
            yield from read.part_fields()
