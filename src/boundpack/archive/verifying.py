"""`verify` for a tree: every byte against the manifest, with no original."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from threading import Event

from .._util.workers import thread_count
from ..datasets.formats.signatures import identify
from .manifest import NAME, WORK, Manifest
from .packing import sentence
from .records import Record
from .trees import Item, LocalTree, Tree
from .walk import OnError, walk
from .watching import Watcher

UNFINISHED = "a run has not finished: run `boundpack archive` again"


@dataclass
class Verified:
    files: int = 0
    nbytes: int = 0
    source_nbytes: int = 0


def is_archive(tree: Tree) -> bool:
    """Or any other folder that is no Zarr store."""
    return identify(tree.root) == "folder"


def open_manifest(tree: Tree, manifest: Manifest, watcher: Watcher) -> None:
    """Loads it, and reports what is wrong with the archive as a whole."""
    if not (manifest.exists or manifest.unfinished):
        raise ValueError(f"{tree.root} has no {NAME}, so it is no archive, or has lost it")
    manifest.load()
    if manifest.unfinished:
        watcher.fail(WORK, UNFINISHED)
    if manifest.damage:
        watcher.fail(NAME, manifest.damage)


def verify_tree(tree: Tree, watcher: Watcher, jobs: int | None = None) -> Verified:
    totals, count = Verified(), thread_count(jobs)
    with Manifest(tree) as manifest:
        open_manifest(tree, manifest, watcher)
        for found in _contents(
            tree, manifest, lambda it, error: watcher.fail(it.path, sentence(error))
        ):
            manifest.add_to_listing([found])
            if _is_surplus(tree, manifest, found):
                watcher.fail(found.path, "it is not in the manifest")
        for it in manifest.records():
            if it.sha256:
                totals.files, totals.nbytes = totals.files + 1, totals.nbytes + it.output_size
                totals.source_nbytes += it.item.size
        watcher.begin(totals.files, totals.nbytes)
        pending, stopped = deque[tuple[Record, Future[tuple[int, str]]]](), Event()
        with ThreadPoolExecutor(count) as pool:  # hashing releases the GIL
            try:
                for it in manifest.records():
                    if it.fault:
                        watcher.fail(it.item.path, f"it is not in the archive: {it.fault}")
                    if fault := _kind_fault(tree, it, manifest.listed(it.output or "")):
                        watcher.fail(it.output or "", fault)
                    elif it.output and it.sha256:
                        job = pool.submit(tree.digest, it.output, it.is_folder, stopped)
                        pending.append((it, job))
                    while len(pending) > 2 * count:
                        _judge(*pending.popleft(), manifest, watcher)
                while pending:
                    _judge(*pending.popleft(), manifest, watcher)
            finally:
                stopped.set()
    totals.nbytes += own.size if (own := tree.item(NAME)) else 0
    return totals


def unrecorded(tree: Tree, manifest: Manifest) -> Iterator[str]:
    """The files of an archive that its manifest does not know."""
    found = _contents(tree, manifest, lambda *_: None)
    return (it.path for it in found if it.kind != "folder" and _is_surplus(tree, manifest, it))


def _contents(tree: Tree, manifest: Manifest, on_error: OnError) -> Iterator[Item]:
    def is_store(path: str) -> bool:
        return bool((record := manifest.with_output(path)) and record.is_folder)

    return walk(tree, is_store, lambda path: path in (NAME, WORK), on_error)


def _is_surplus(tree: Tree, manifest: Manifest, found: Item) -> bool:
    record = manifest.with_output(found.path) or manifest.get(found.path)
    known = record and (record.output == found.path or record.item.kind == found.kind == "folder")
    return not known and (found.kind != "folder" or isinstance(tree, LocalTree))


def _kind_fault(tree: Tree, record: Record, found: Item | None) -> str | None:
    if not record.output or not (record.sha256 or isinstance(tree, LocalTree)):
        return None
    kind = ("store" if record.is_folder else "file") if record.sha256 else record.item.kind
    if not found:
        return "it is lost"
    if found.kind != kind:
        return f"it is a {found.kind}, not a {kind}"
    return None if found.link == record.item.link else "it links elsewhere"


def _judge(
    record: Record, digest: "Future[tuple[int, str]]", manifest: Manifest, watcher: Watcher
) -> None:
    assert record.output
    watcher.start(record.output)
    try:
        fault = content_fault(record, *digest.result(), manifest)
    except (OSError, ValueError) as error:
        fault = f"it cannot be read: {sentence(error)}"
    if fault:
        watcher.fail(record.output, fault)
    watcher.end(Item(record.output, "file", record.output_size), "verified")


def content_fault(record: Record, size: int, digest: str, manifest: Manifest) -> str | None:
    if digest == record.output_sha256:
        return None
    if other := manifest.with_digest(digest):
        return f"it holds what belongs in {other.output}"
    if size != record.output_size:
        return f"it has {size:,} bytes, not {record.output_size:,}"
    return "its content has changed"
