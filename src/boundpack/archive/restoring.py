"""`restore`: gives back an archived tree in its own formats and names."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from posixpath import dirname
from typing import Any

from .. import remote
from .._util.progress import Progress
from ..datasets.formats.dataset import scopes
from ..datasets.recipes import file_matches
from .converting import decode
from .formats import SUFFIXES
from .manifest import WORK, Manifest
from .packing import sentence
from .records import Record
from .trees import Item, LocalTree, Tree, flush_folder, keep_metadata, open_tree, refuse_nesting
from .verifying import open_manifest, unrecorded
from .watching import Watcher
from .work_folder import scratch_of, working_in
from .workers import Crash, open_pool, run_all, share_cores


@dataclass
class Restored:
    actions: Counter[str] = field(default_factory=Counter)
    as_netcdf: int = 0  # files that were GRIB
    source_nbytes: int = 0
    nbytes: int = 0


@dataclass(frozen=True)
class _Unpacked:
    action: str
    nbytes: int = 0
    fault: str | None = None


@dataclass(frozen=True)
class _Unpacking:
    archive: Tree
    target: Tree
    record: Record
    item: Item  # as it is restored. Progress counts the size that it had.
    force: bool

    def __call__(self, progress: Progress) -> _Unpacked:
        try:
            with scratch_of(self.target) as folder:
                return self._run(LocalTree(folder), progress)
        except Exception as error:
            return _Unpacked("failed", fault=sentence(error))

    def _run(self, scratch: LocalTree, progress: Progress) -> _Unpacked:
        record, item, target = self.record, self.item, self.target
        is_store, there = item.kind == "store", target.item(item.path)
        assert record.output
        if there and there.kind != ("folder" if is_store else "file"):
            raise ValueError(f"a {there.kind} is in its way, and is kept")
        if there and (found := target.digest(item.path, is_store))[1] == record.sha256:
            return _Unpacked("kept", found[0])  # not even --force replaces an original
        tree, stored = self.archive, record.output
        if not tree.item(stored):
            raise ValueError(f"{stored} is lost")
        if not (record.container and isinstance(tree, LocalTree)):
            name = "stored" + SUFFIXES.get(record.container or "", "")
            tree.fetch(stored, scratch.location(name), record.is_folder)
            tree, stored = scratch, name
        if tree.digest(stored, record.is_folder)[1] != record.output_sha256:
            raise ValueError(f"{record.output} is damaged")
        draft = stored
        if record.container:
            draft = decode(record, tree.location(stored), scratch, progress)
        made = scratch.digest(draft, is_store)
        if there and found == made:
            return _Unpacked("kept", made[0])
        if there and not self.force:
            raise ValueError("it exists, and differs; pass --force to overwrite it")
        if isinstance(target, LocalTree) and not is_store:
            keep_metadata(scratch.location(draft), item)
        target.place(scratch.location(draft), item.path)
        if isinstance(target, LocalTree) and is_store:
            keep_metadata(target.location(item.path), item)
        return _Unpacked("restored", made[0])


def restore(
    source: str,
    target: str,
    watcher: Watcher,
    *,
    only: Sequence[str] = (),
    jobs: int | None = None,
    scheduler: Any = None,
    force: bool = False,
) -> Restored:
    """`only` are globs for the files or folders to take."""
    archive, tree, totals = open_tree(source), open_tree(target), Restored()
    refuse_nesting(archive, tree)
    with Manifest(archive) as manifest, ExitStack() as stack:
        open_manifest(archive, manifest, watcher)
        files, nbytes = _choose(manifest, only)
        scratch = _prepare(tree, manifest, stack, watcher)
        watcher.begin(files, nbytes)
        count, _ = share_cores(jobs, None, files)
        todo = (
            _Unpacking(archive, tree, it, _as_restored(it, manifest), force)
            for it in _chosen(manifest)
            if it.sha256
        )
        with open_pool([archive, tree], count, scheduler, scratch, watcher.advance) as pool:
            for job, result in run_all(pool, _announced(todo, watcher)):
                if isinstance(result, Crash):
                    result = _Unpacked("failed", fault=result.cause)
                totals.actions[result.action] += 1
                totals.nbytes += result.nbytes
                if result.fault:
                    watcher.fail(job.item.path, result.fault)
                else:
                    totals.source_nbytes += job.record.output_size
                    totals.as_netcdf += job.record.format == "grib"
                watcher.end(job.item, result.action)
        for it in _chosen(manifest):
            if it.fault:
                watcher.fail(it.item.path, f"it is not in the archive as it last was: {it.fault}")
            elif it.item.kind == "link":
                _link(tree, it.item, force, watcher)
        for path in () if only else unrecorded(archive, manifest):
            watcher.warn_of_file(path, "it is not in the manifest, so it is not restored")
    return totals


def _as_restored(record: Record, manifest: Manifest) -> Item:
    """GRIB becomes netCDF, under a name that no other file has."""
    if record.format != "grib":
        return record.item
    name, number = manifest.free_name(record.item.path, SUFFIXES["netcdf"]), 0
    while manifest.get(name):  # a file that came to the tree later
        number += 1
        name = manifest.free_name(record.item.path, f".{number}{SUFFIXES['netcdf']}")
    return replace(record.item, path=name)


def _announced(jobs: Iterator[_Unpacking], watcher: Watcher) -> Iterator[_Unpacking]:
    for job in jobs:
        watcher.start(job.item.path)
        yield job


def _choose(manifest: Manifest, only: Sequence[str]) -> tuple[int, int]:
    """Lists what is to be restored, with the folders around it. Gives its files and bytes."""
    idle, files, nbytes = set(only), 0, 0
    for it in manifest.records():
        around = [*scopes(it.item.path)]
        matching = {p for p in only if any(file_matches(at, p.rstrip("/")) for at in around[:-1])}
        if matching or not only:
            idle -= matching
            folders = (manifest.get(at) for at in around[1:]) if only else ()
            manifest.add_to_listing([it.item, *(folder.item for folder in folders if folder)])
            files, nbytes = files + bool(it.sha256), nbytes + it.item.size
    if idle:
        raise ValueError(f"the archive has nothing that matches {', '.join(sorted(idle))}")
    return files, nbytes


def _chosen(manifest: Manifest, backwards: bool = False) -> Iterator[Record]:
    return (it for it in manifest.records(backwards) if manifest.listed(it.item.path))


def _prepare(tree: Tree, manifest: Manifest, stack: ExitStack, watcher: Watcher) -> str | None:
    """Makes the folders, and one for drafts. They get their modes and times at the end."""
    if not isinstance(tree, LocalTree):
        remote.require_writable(tree.root)
        return None
    top = manifest.listed("") or Item("", "folder")
    was_there = tree.item("") is not None and any(it.path != WORK for it in tree.entries(""))
    stack.callback(_close_folders, tree, manifest, was_there)
    stack.enter_context(working_in(tree, top))
    stack.callback(tree.remove, WORK)
    for it in _chosen(manifest):
        try:
            if it.item.kind == "folder":
                tree.open_folder(it.item)
            elif it.sha256 and not manifest.listed(folder := dirname(it.item.path)):
                tree.open_folder(Item(folder, "folder"))  # whose record is damaged
        except (OSError, ValueError) as error:
            watcher.fail(it.item.path, sentence(error))
    return tree.location(WORK)


def _close_folders(tree: LocalTree, manifest: Manifest, keep_top: bool) -> None:
    for it in _chosen(manifest, backwards=True):
        if it.item.kind == "folder" and (it.item.path or not keep_top):
            tree.close_folder(it.item)
    flush_folder(tree.root)


def _link(tree: Tree, item: Item, force: bool, watcher: Watcher) -> None:
    if not isinstance(tree, LocalTree):
        watcher.warn_of_file(item.path, "an object store has no links, so it is left out")
        return
    try:
        if (there := tree.item(item.path)) and there.link == item.link:
            return
        if there and not (force and there.kind == "link"):
            raise ValueError(f"a {there.kind} is in its way, and is kept")
        tree.link(item)
    except (OSError, ValueError) as error:
        watcher.fail(item.path, sentence(error))
