"""`archive`: mirrors a tree, and does only what is missing, damaged or changed."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from .. import remote
from ..array.placement import encoding_device
from ..datasets.formats.dataset import scopes
from ..datasets.recipes import Recipe, fingerprint
from .formats import SUFFIXES
from .manifest import NAME, WORK, Manifest
from .packing import Packed, Packing, Settings, is_intact, sentence
from .records import Record
from .trees import Item, LocalTree, Tree, flush_folder, open_tree, refuse_nesting
from .walk import Sources
from .watching import Watcher
from .work_folder import working_in
from .workers import Crash, open_pool, run_all, share_cores

_MIN_TO_FOLD = 1000  # records in the journal; more for a large manifest, so that time is linear
_JOBS_ON_A_GPU = 4  # by default, since each process keeps memory of its own there
_FILES = ("file", "store")


@dataclass
class Totals:
    actions: Counter[str] = field(default_factory=Counter)
    reasons: Counter[str] = field(default_factory=Counter)  # of the copies
    troubled: int = 0  # files that are copied because they could not be converted
    source_gone: int = 0  # files that only the archive has
    source_nbytes: int = 0  # of all that the archive holds
    nbytes: int = 0


def archive(
    source: str,
    target: str,
    recipe: Recipe,
    watcher: Watcher,
    *,
    exclude: Sequence[str] = (),
    jobs: int | None = None,
    threads: int | None = None,
    device: str | None = None,
    scheduler: Any = None,
    quick: bool = False,
    force: bool = False,
) -> Totals:
    if device and scheduler is None:
        encoding_device(device)
    sources, tree = Sources(source, exclude), open_tree(target)
    refuse_nesting(sources.named, tree)
    if (top := tree.item("")) and top.kind != "folder":
        raise ValueError(f"{target} is not a folder")
    if not isinstance(tree, LocalTree):
        remote.require_writable(target)
    with Manifest(tree) as manifest:
        run = _Run(sources, tree, manifest, watcher)
        files, nbytes = run.list_sources()
        with working_in(tree, sources.top) as scratch:
            manifest.load()
            if manifest.damage:
                watcher.warn(f"the manifest is written anew, since {manifest.damage}")
            try:
                run.refuse_another_tree(force)
            except ValueError:
                if not manifest.unfinished:
                    run.finish()
                raise
            most = files if jobs or device in (None, "cpu") else min(files, _JOBS_ON_A_GPU)
            count, threads = share_cores(jobs, threads or int(scheduler is not None), most)
            settings = Settings(
                sources.tree, tree, recipe, run.origin, threads, quick, force, device
            )
            run.save(scratch)
            watcher.begin(files, nbytes)
            trees = [sources.tree, tree]
            with open_pool(trees, count, scheduler, scratch, watcher.advance) as pool:
                for job, packed in run_all(pool, run.jobs(settings)):
                    run.take(job, packed, scratch, files)
                # A crash may be another file's doing, so each of these gets a try on its own.
                for job in run.crashed:
                    run.take(job, _after_crash(pool, job), scratch, files)
            run.look_again()
            run.review(settings)
            run.save(scratch, last=True)
            run.finish()
    return run.totals


def _after_crash(pool: Any, job: Packing) -> Packed:
    ((_, result),) = run_all(pool, iter([job]))
    if isinstance(result, Crash):
        ((_, result),) = run_all(pool, iter([replace(job, trouble=result.cause)]))
    return job.failed(result.cause) if isinstance(result, Crash) else result


class _Run:
    def __init__(self, sources: Sources, tree: Tree, manifest: Manifest, watcher: Watcher) -> None:
        self._sources, self._tree, self._manifest, self._watcher = sources, tree, manifest, watcher
        self.origin = fingerprint(remote.canonical(sources.tree.root))
        self.totals, self.crashed = Totals(), list[Packing]()
        self._unlisted: dict[str, str] = {}  # folders that could not be read

    def list_sources(self) -> tuple[int, int]:
        """The number of files, and their size."""

        def on_error(item: Item, error: Exception) -> None:
            self._unlisted[item.path] = sentence(error)
            self._manifest.add_to_listing([item])

        self._manifest.add_to_listing(self._sources.items(on_error))
        for pattern in sorted(self._sources.idle):
            self._watcher.warn(f"--exclude {pattern} matches nothing")
        files = nbytes = 0
        for it in self._manifest.listing():
            files, nbytes = files + (it.kind in _FILES), nbytes + it.size
        return files, nbytes

    def refuse_another_tree(self, force: bool) -> None:
        """Its files would pass for changed ones, and replace what may be the only copies."""
        unlike = 0
        for it in () if force else self._manifest.listing():
            old = self._manifest.get(it.path)
            if old and old.sha256 and old.origin != self.origin:
                unlike += (old.item.size, old.item.mtime_ns) != (it.size, it.mtime_ns)
        if unlike:
            raise ValueError(
                f"{self._tree.root} was made from another tree, and {unlike:,} of its files "
                "could be replaced: name a new DST, or pass --force"
            )

    def jobs(self, settings: Settings) -> Iterator[Packing]:
        manifest, blocked = self._manifest, set[str]()  # folders in whose place is something else
        for item in manifest.listing():
            if blocked and not blocked.isdisjoint(scopes(item.path)):
                continue
            old = manifest.get(item.path)
            try:
                old = self._if_same_kind(item, old)
                if item.kind in _FILES:
                    names = {
                        it: manifest.free_name(item.path, it) for it in ("", *SUFFIXES.values())
                    }
                    self._watcher.start(item.path)
                    yield Packing(settings, item, old, names)
                else:
                    self._mirror(item, old)
            except (OSError, ValueError) as error:
                blocked.update([item.path] * (item.kind == "folder"))
                self._fail(replace(old or Record(item), fault=sentence(error)))

    def _if_same_kind(self, item: Item, old: Record | None) -> Record | None:
        """A link that has taken an original's place must not take that of its output."""
        if not old or old.item.kind == item.kind:
            return old
        if old.output and old.item.kind != "link" and self._tree.item(old.output):
            raise ValueError(f"it was a {old.item.kind} and is now a {item.kind}, so it is kept")
        if old.output:
            self._tree.remove(old.output)
        return None

    def _mirror(self, item: Item, old: Record | None) -> None:
        """An object store has folders and links only in the manifest."""
        tree = self._tree
        if item.kind == "special":
            raise ValueError("it is a device, a socket or a pipe")
        if self._manifest.is_taken(item.path, item.path):
            raise ValueError("the archive needs its name for another file")
        if isinstance(tree, LocalTree) and item.kind == "folder":
            tree.open_folder(item)
        elif isinstance(tree, LocalTree):
            there = tree.item(item.path)
            if there and not (there.kind == "link" and (old or there.link == item.link)):
                raise ValueError("what is in its way is not the archive's, so it is kept")
            if not there or (there.link, there.mtime_ns) != (item.link, item.mtime_ns):
                tree.link(item)
        source = self._sources.tree
        if (
            item.link
            and isinstance(source, LocalTree)
            and source.leads_out(source.location(item.path))
        ):
            self._watcher.warn_of_file(
                item.path, "it links out of the tree, so only the link is kept"
            )
        item = replace(item, atime_ns=old.item.atime_ns) if old else item
        record = Record(item, output=item.path if isinstance(tree, LocalTree) else None)
        if item.path in self._unlisted:
            self._fail(replace(old or Record(item), fault=self._unlisted[item.path]))
        else:
            self._note(record, old)

    def _note(self, record: Record, old: Record | None, journalled: bool = False) -> None:
        if journalled or record != old:
            self._manifest.put(record, journalled)

    def _fail(self, record: Record) -> None:
        assert record.fault
        self.totals.actions["failed"] += 1
        self._note(record, self._manifest.get(record.item.path))
        self._watcher.fail(record.item.path, record.fault)

    def take(self, job: Packing, packed: Packed | Crash, scratch: str, files: int) -> None:
        if isinstance(packed, Crash):
            self.crashed.append(job)
            return
        record, path = packed.record, job.item.path
        for text in packed.warnings:
            self._watcher.warn_of_file(path, text)
        if record.fault:
            self._fail(record)
        else:
            self.totals.actions[packed.action] += 1
            self._note(record, job.old, packed.journalled)
        if record.trouble and not record.fault:
            self.totals.troubled += 1
            self._watcher.fail(path, f"{record.trouble}; it is copied as it is")
        self._watcher.end(job.item, packed.action)
        if self._manifest.changes > max(_MIN_TO_FOLD, files // 4):
            self.save(scratch)

    def look_again(self) -> None:
        """A run may take days, and its status must speak for the tree as it is at the end."""

        def report(item: Item, why: str) -> None:
            if not ((record := self._manifest.get(item.path)) and record.fault):
                self.totals.actions["failed"] += 1
                self._watcher.fail(item.path, why)

        for it in self._sources.items(lambda item, error: report(item, sentence(error))):
            listed = self._manifest.listed(it.path)
            if not listed:
                report(it, "it has appeared during the run, so run it again")
            elif it.kind != "folder" and it.version != listed.version:
                record = self._manifest.get(it.path)
                if not record or it.version != record.item.version:
                    report(it, "it has changed during the run, so run it again")

    def review(self, settings: Settings) -> None:
        """Adds up the whole archive, with the files whose sources have gone."""
        uses = set[str]()
        for record in self._manifest.records():
            uses.update(record.uses if record.recipe == settings.recipe.fingerprint else ())
            item, output = record.item, record.output
            if not self._manifest.listed(item.path):
                if record.fault and not record.sha256:
                    self._manifest.drop(item.path)
                    continue
                gone = record.gone or self._is_deleted(record)
                self._note(replace(record, fault=None, gone=gone), record)
                self.totals.source_gone += item.kind in _FILES
                if item.kind in _FILES and not is_intact(self._tree, record, settings.quick):
                    self.totals.actions["failed"] += 1
                    self._watcher.fail(item.path, f"{output} is damaged or lost, and has no source")
            if record.sha256:
                self.totals.source_nbytes += item.size
                self.totals.nbytes += record.output_size
                self.totals.reasons.update(filter(None, [record.reason]))
        for text in settings.recipe.unused(uses):
            self._watcher.warn(text)

    def _is_deleted(self, record: Record) -> bool:
        """And not just excluded, or in a folder that cannot be read."""
        try:
            return record.origin == self.origin and not self._sources.tree.item(record.item.path)
        except OSError:
            return False

    def save(self, scratch: str, last: bool = False) -> None:
        """Folds the journal into the manifest."""
        if not self._manifest.changes:
            return
        self._manifest.save(draft := os.path.join(scratch, NAME))
        if isinstance(self._tree, LocalTree):
            mode = 0o666 & os.stat(draft).st_mode
            for it in self._manifest.records():
                if it.item.kind == "folder" and it.item.mode is not None:
                    mode &= it.item.mode | 0o600  # it lists what each folder holds
                    flush_folder(self._tree.location(it.item.path))
            os.chmod(draft, mode)
        self._tree.place(draft, NAME)
        if not last:  # the whole folder goes then, in far fewer requests
            self._manifest.clear_journal()

    def finish(self) -> None:
        tree = self._tree
        tree.remove(WORK)
        self.totals.nbytes += found.size if (found := tree.item(NAME)) else 0
        if isinstance(tree, LocalTree):
            flush_folder(tree.root)
            for it in self._manifest.records(backwards=True):
                if it.item.kind == "folder" and it.output is not None:
                    tree.close_folder(it.item)
