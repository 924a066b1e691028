"""Checks a Zarr store without its original."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from math import prod
from posixpath import dirname, join
from typing import Any

import zarr

from ..._util.boxes import Shape, tile_counts, whole
from ..._util.progress import Progress
from ..._util.workers import Workers
from ...errors import CorruptStreamError
from . import zarr_edits, zarr_strays
from .dataset import scopes
from .files import Files
from .inventory import Finding, digest
from .zarr_checks import AllDigests, Checker, Written
from .zarr_chunks import Chunks, places_in
from .zarr_documents import METADATA, Document
from .zarr_listing import MISREADINGS, Listing, fetch, open_store
from .zarr_records import OUR_START, Inventory, Record, page_name
from .zarr_survey import Found, Survey

_BATCH_BYTES, _BATCH_CHUNKS = 1 << 26, 256  # in hand at a time, decoded
_LOST, _SURPLUS = "it is lost", "it is no part of the store"

_damaged = partial(Finding, "damaged")


def verify(
    location: str, files: Files, progress: Progress, threads: int | None
) -> Iterator[Finding]:
    """What no inventory vouches for is decoded, which finds less."""
    try:
        root = files.open(open_store, location)
    except (FileNotFoundError, zarr.errors.NodeNotFoundError):
        yield _damaged(METADATA, "it is absent: the store is unfinished, or has lost it")
        return
    except MISREADINGS as error:
        yield _damaged(METADATA, f"Zarr cannot open the store ({error})")
        return
    survey = Survey(location, root, Listing(location, root, tolerant=True))
    with Workers(threads) as workers:
        try:
            yield from _Verifier(survey, workers, progress).findings()
        except MISREADINGS as error:
            yield _damaged("", f"its metadata cannot be followed ({error})")
    progress.report(1.0)


class _Verifier:
    def __init__(self, survey: Survey, workers: Workers, progress: Progress) -> None:
        self._survey, self._listing, self._top = survey, survey.listing, survey.root.store_path
        self._workers, self._progress, self._done = workers, progress, 0
        self._nodes: dict[str, Any] = dict(self._walk("", survey.root))
        self._arrays = {k: it for k, it in self._nodes.items() if isinstance(it, zarr.Array)}
        self._groups = [it for it in self._nodes if it not in self._arrays]
        self._total = sum(prod(it.shape) for it in self._arrays.values()) or 1
        self._found = {it.home: it for path in self._nodes if (it := survey.inventory(path))}
        self._digests = {home: AllDigests(home) for home in self._found}
        self._lost = dict.fromkeys(survey.lost(self._groups))
        self._own_files: set[str] = set()
        self._unfit: set[str] = set()  # arrays whose chunks cannot be found by their metadata

    def _walk(self, path: str, node: Any) -> Iterator[tuple[str, Any]]:
        yield path, node
        for name, it in self._listing.members(path).items() if isinstance(node, zarr.Group) else ():
            yield from self._walk(join(path, name), it)

    def findings(self) -> Iterator[Finding]:
        yield from self._inventories()
        yield from self._members()
        yield from self._metadata()
        for path in self._groups:
            yield from self._surplus(path, zarr_strays.beside_members(self._listing, path))
        for path, array in self._arrays.items():
            yield from () if path in self._unfit else self._array(path, array)
        if self._listing.names("") is None:
            yield Finding("unknown", "", "the server lists no files, so surplus ones are not seen")

    def _inventories(self) -> Iterator[Finding]:
        for found in self._found.values():
            if found.home.location == self._survey.location:
                yield from self._recorded_files(found)
        unfound = [
            key
            for group in self._groups
            if not self._survey.record(group)
            for key in self._survey.noted_copies(group)
        ]
        for key in unfound:
            yield _damaged(key, "this copy of the inventory is lost or damaged")
        if not unfound and not self._survey.inventory(""):
            said = (
                "it has no inventory, so it is decoded: a lost or misplaced chunk may go unnoticed"
            )
            yield Finding("unknown", "", said)

    def _recorded_files(self, found: Found) -> Iterator[Finding]:
        inventory, root = found.inventory, found.home.root
        for key in (join(root, it) for it in inventory.copies):
            self._own_files.add(key)
            data, same = fetch(self._top / key), False
            with suppress(CorruptStreamError):
                same = Inventory.from_bytes(data or b"") == inventory
            if not same:
                state = "lost" if data is None else "damaged, or not like the other"
                yield _damaged(key, f"this copy of the inventory is {state}")
        for name, recorded in inventory.files.items():
            self._own_files.add(key := join(root, name))
            if (data := fetch(self._top / key)) is None or digest(data).hex() != recorded:
                yield _damaged(key, f"the spare notes are {'lost' if data is None else 'damaged'}")

    def _members(self) -> Iterator[Finding]:
        lost, unread = self._lost, self._listing.obstacles
        yield from (_damaged(path, reason) for path, reason in unread.items())
        for path in lost:
            if path not in unread and dirname(path) not in self._lost:
                yield _damaged(path, _LOST)
        for path in sorted((self._listing.consolidated or set()) - {*self._nodes, *lost, *unread}):
            if not self._survey.inventory(""):
                yield _damaged(path, "the consolidated metadata lists it, but it is not there")

    def _metadata(self) -> Iterator[Finding]:
        records = {path: it for found in self._found.values() for path, it in found.nodes.items()}
        nodes, rewritten = dict[str, Document](), list[str]()
        for path in filter(self._survey.inventory, self._nodes):
            data = fetch(self._top / (key := join(path, METADATA))) or b"{}"
            nodes[path] = json.loads(data)
            if not (record := records.get(path)):
                yield Finding("changed", path, "another program has added it")
            elif digest(data).hex() != record.digest:
                yield from self._edits(path, record, nodes[path], data.startswith(OUR_START))
                rewritten.append(path)
        for path in (it for it in rewritten if it in self._groups):
            key = join(path, METADATA)
            yield from zarr_edits.consolidated_differences(key, path, nodes[path], nodes, records)

    def _edits(self, path: str, record: Record, new: Document, as_ours: bool) -> Iterator[Finding]:
        key = join(path, METADATA)
        edits = list(zarr_edits.differences(key, record, new))
        if path in self._arrays and self._survey.has_damaged_metadata(path, self._arrays[path]):
            self._unfit.add(path)
        if as_ours:  # so no program has written it again
            edits = [it._replace(kind="damaged") for it in edits]
            edits = edits or [_damaged(key, "it is not as it was written")]
        yield from edits

    def _surplus(self, node: str, files: Iterable[str]) -> Iterator[Finding]:
        found, survey = self._survey.inventory(node), self._survey
        exact = found and found.home.location == survey.location
        ours = found or survey.notes(node if node in self._groups else dirname(node))
        for file in files:
            own = file in self._own_files or file == join(node, METADATA)
            if own or (not exact and zarr_strays.is_metadata(node, file)):
                continue
            if self._lost.keys().isdisjoint(scopes(file)):
                yield Finding("damaged" if ours else "unknown", file, _SURPLUS)

    def _array(self, path: str, array: Any) -> Iterator[Finding]:
        chunks, found = Chunks(array), self._survey.inventory(path)
        written = self._survey.written(path, array)
        if found and not found.nodes.get(path):
            written = Written((0,) * array.ndim, home=found.home) if array.ndim else None
        for number in written.pages() if written else ():
            self._own_files.add(key := join(path, page_name(number)))
            if written and written.page(array.store_path, number) is None:
                yield _damaged(key, "this part of the inventory is lost or damaged")
        checker = Checker(chunks, written, self._digests[found.home] if found else ())
        tally, others = Counter[str](), list[str]()
        files = self._files(path, chunks, written.grid if written else None, others)
        for places in _batches(chunks, files):
            yield from self._batch(path, checker, places, tally)
        yield from self._surplus(path, others)
        if tally["changed"]:
            said = f"another program has written {tally['changed']:,} of its chunks"
            yield Finding("changed", path, said)
        if written and (absent := prod(chunks.grid) - tally["accounted for"]):
            said = f"{absent:,} of the chunks that were added since are absent, and read as missing"
            yield Finding("unknown", path, said)

    def _files(
        self, path: str, chunks: Chunks, written: Shape | None, others: list[str]
    ) -> Iterator[Shape]:
        """The places of the files that are there or should be. Any other goes to `others`."""
        counts = chunks.sharding.counts if chunks.sharding else (1,) * len(chunks.grid)
        grid = tile_counts(chunks.grid, counts)
        expected = written if self._listing.names(path) is not None else chunks.grid
        if expected is not None:
            expected = tuple(map(min, grid, tile_counts(expected, counts)))
            yield from places_in(whole(expected))
        for file, place in zarr_strays.in_array(self._listing, path, chunks.array):
            if place is None or not _is_inside(place, grid):
                others.append(file)
            elif expected is None or not _is_inside(place, expected):
                yield place

    def _batch(
        self, path: str, checker: Checker, places: list[Shape], tally: Counter[str]
    ) -> Iterator[Finding]:
        chunks = checker.chunks
        try:
            found = chunks.fetch(places)
        except CorruptStreamError as error:
            where, _, what = str(error).rpartition(": ")
            tally["accounted for"] += len(places)
            yield _damaged(where, what)
            return
        doubtful = [it for it in found.items() if not checker.is_as_written(*it)]
        faults = self._workers.map(lambda it: checker.fault(*it), doubtful)
        findings = (
            _damaged(join(path, chunks.key(place)), fault)
            for (place, _), fault in zip(doubtful, faults)
            if fault
        )
        yield from dict.fromkeys(findings)  # a shard is named once
        known = (checker.expected(place) for (place, _), it in zip(doubtful, faults) if not it)
        tally["changed"] += sum(it is not None for it in known)
        tally["accounted for"] += sum(
            it is not None or checker.was_written(place) for place, it in found.items()
        )
        self._done += len(places) * prod(chunks.shape)
        self._progress.report(min(self._done / self._total, 0.999))


def _is_inside(place: Shape, grid: Shape) -> bool:
    return all(at < count for at, count in zip(place, grid))


def _batches(chunks: Chunks, files: Iterator[Shape]) -> Iterator[list[Shape]]:
    """Of the places of chunks. None spans two shards."""
    size = prod(chunks.shape) * max(chunks.array.dtype.itemsize, 1)
    most = min(max(_BATCH_BYTES // size, 1), _BATCH_CHUNKS)
    sharding = chunks.sharding
    for run in (sharding.places(it, chunks.grid) for it in files) if sharding else [files]:
        while batch := list(islice(run, most)):
            yield batch
