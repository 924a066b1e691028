"""A worker's job for one file: write its output, check it, put it in place and record it."""

import errno
import math
import warnings
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from posixpath import basename
from typing import Literal

from ..datasets.checking import Report, check_loaded
from ..datasets.compressing import write_store
from ..datasets.outputs import is_compressed
from ..datasets.recipes import Recipe
from ..datasets.runners import open_runner
from ..datasets.single import save_variable
from ..formats import catalogue
from ..formats.files import Files
from ..progress import Progress
from .formats import SUFFIXES, Destination, destination
from .manifest import add_to_journal
from .records import Record
from .trees import Item, LocalTree, Tree, keep_metadata
from .walk import current
from .work_folder import scratch_of

_FIGURES = ("bound", "max_error", "rmse", "bias")
# Another try may succeed, so the file is not copied for these.
_OF_THE_MACHINE = (errno.ENOSPC, errno.EFBIG, errno.EDQUOT, errno.EMFILE, errno.ENOMEM)


@dataclass(frozen=True)
class Settings:
    source: Tree
    target: Tree
    recipe: Recipe
    origin: str
    threads: int
    quick: bool


@dataclass(frozen=True)
class Packed:
    record: Record
    action: Literal["compressed", "copied", "unchanged", "failed"]
    journalled: bool = False
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Packing:
    settings: Settings
    item: Item
    old: Record | None
    names: Mapping[str, str]  # a free one for the output, by its suffix
    trouble: str | None = None  # of an earlier try, after which the file is only copied

    def __call__(self, progress: Progress) -> Packed:
        try:
            with (
                warnings.catch_warnings(record=True) as caught,
                scratch_of(self.settings.target) as folder,
                Files() as files,
            ):
                warnings.simplefilter("always", UserWarning)
                packed = _Packer(self, folder, files, progress).run()
        except Exception as error:
            return self.failed(sentence(error))
        said = (str(it.message) for it in caught if it.category is UserWarning)
        return replace(packed, warnings=list(dict.fromkeys(said)))

    def failed(self, fault: str) -> Packed:
        """What was archived of it before stays."""
        return Packed(replace(self.old or Record(self.item), fault=fault), "failed")


def sentence(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    expected = isinstance(error, ValueError | OSError | ImportError)
    return str(error) if expected else f"{type(error).__name__}: {error}".removesuffix(": ")


def is_intact(tree: Tree, record: Record, quick: bool = False) -> bool:
    if record.output is None or not (found := current(tree, record.output, record.is_folder)):
        return False
    if (found.kind, found.size) != ("store" if record.is_folder else "file", record.output_size):
        return False
    return quick or tree.digest(record.output, record.is_folder)[1] == record.output_sha256


class _Packer:
    def __init__(self, job: Packing, folder: str, files: Files, progress: Progress) -> None:
        self._job, self._files, self._progress = job, files, progress
        self._source, self._target = job.settings.source, job.settings.target
        self._recipe, self._old, self._scratch = job.settings.recipe, job.old, LocalTree(folder)
        self._is_store = job.item.kind == "store"
        self._item = self._look()
        self._location = self._source.location(self._item.path)

    def _look(self) -> Item:
        found = current(self._source, self._job.item.path, self._is_store)
        if not found or found.kind != self._job.item.kind:
            raise ValueError("it has gone since the run began")
        return found

    def run(self) -> Packed:
        item, old, recipe = self._item, self._old, self._recipe
        intact = bool(old and is_intact(self._target, old, self._job.settings.quick))
        if old and old.sha256 and old.item.stamp and _version(old.item) == _version(item):
            digest = old.sha256
            if intact and not old.trouble and old.recipe == recipe.fingerprint:
                return self._unchanged(old)
            self._stage()
        else:
            digest = self._stage()
        record = Record(item, digest, self._job.settings.origin, recipe=recipe.fingerprint)
        same = old if old and intact and old.sha256 == digest else None
        found, trouble = Destination("it cannot be converted"), self._job.trouble
        try:
            if not trouble:
                found = destination(self._location, item.path, recipe, self._files)
            uses, effect = (
                recipe.uses(found.whole, item.path),
                recipe.effect(found.whole, item.path),
            )
            record = replace(record, uses=sorted(uses), effect=effect, reason=found.reason)
            if same and not same.trouble and same.effect == effect:
                return self._unchanged(replace(same, recipe=record.recipe, uses=record.uses))
            if found.container and (converted := self._convert(found, record)):
                return self._finish(converted, "output" + SUFFIXES[found.container], found)
        except (ImportError, MemoryError):
            raise
        except Exception as error:
            if getattr(error, "errno", None) in _OF_THE_MACHINE:
                raise
            trouble = sentence(error).replace(f"cannot read {self._location}: ", "cannot read it: ")
        if old and old.container and intact and (trouble or not (same or found.whole)):
            raise ValueError(
                f"{trouble or 'it no longer holds arrays'}; its earlier output is kept"
            )
        reason = "it cannot be converted" if trouble else found.reason or "it would not shrink"
        record = replace(record, reason=reason, trouble=trouble)
        if found.obstacle:
            warnings.warn(f"it is copied, because of {found.obstacle}", stacklevel=1)
        return self._copy(record, same if same and not same.container else None, found)

    def _stage(self) -> str:
        """Gives the source's digest. A remote file is fetched once, as it is read several times."""
        path = self._item.path
        # GDAL looks for sidecars beside a TIFF.
        in_place = self._is_store or path.lower().endswith((".tif", ".tiff"))
        if isinstance(self._source, LocalTree) or in_place:
            return self._source.digest(path, self._is_store)[1]
        self._location = self._scratch.location(staged := f"source/{basename(path)}")
        self._source.fetch(path, self._location)
        return self._scratch.digest(staged)[1]

    def _unchanged(self, old: Record) -> Packed:
        item = replace(self._item, atime_ns=old.item.atime_ns)  # which reading it has changed
        if isinstance(self._target, LocalTree) and old.output:
            there = self._target.item(old.output)
            if there and (item.mode, item.mtime_ns) != (there.mode, there.mtime_ns):
                keep_metadata(self._target.location(old.output), item)
        origin = self._job.settings.origin
        return Packed(replace(old, item=item, origin=origin, fault=None), "unchanged")

    def _convert(self, found: Destination, record: Record) -> Record | None:
        """None if the output would be no smaller."""
        assert found.dataset and found.whole and found.container
        dataset, files, threads = found.dataset, self._files, self._job.settings.threads
        draft = self._scratch.location(name := "output" + SUFFIXES[found.container])
        request = self._recipe.request(dataset, self._item.path)
        writing = self._progress.between(0, 0.7)
        if found.container == "bpk":
            part_size = self._recipe.of_file(self._item.path).get("part_size")
            more = {"threads": threads, "part_size": part_size, "progress": writing.report}
            if any(it.model and not it.embed_decoder for it in request.own.values()):
                raise ValueError("an archive must stand alone, so add embed_decoder = true")
            save_variable(dataset, found.kind, found.choice, draft, False, request, more, files)
        else:
            write_store(dataset, draft, found.container, False, request, files, writing, threads)
        size, digest = self._scratch.digest(name, found.container == "zarr")
        if size >= self._item.size:
            return None
        if not (report := self._compare(found, draft, self._progress.between(0.7, 1))).held:
            faults = [f"{it.variable}: {it.fault}" for it in report.rows if it.fault]
            raise ValueError(f"its output has failed the check ({[*faults, *report.faults][0]})")
        lossy = {
            it.variable: {"mode": it.mode} | {k: _finite(getattr(it, k)) for k in _FIGURES}
            for it in report.rows
            if it.bound
        }
        everything = found.whole.variables.keys() | found.whole.obstacles.keys()
        return replace(
            record,
            output=self._job.names[found.suffix],
            output_size=size,
            output_sha256=digest,
            container=found.container,
            format=found.format,
            gzipped=found.gzipped,
            variables=lossy,
            excluded=sorted(everything - dataset.variables.keys()),
        )

    def _compare(self, found: Destination, output: str, progress: Progress) -> Report:
        assert found.dataset
        with open_runner(self._files, self._job.settings.threads) as run:
            return check_loaded(
                found.dataset, found.kind, output, found.choice, {}, (), self._files, run, progress
            )

    def _copy(self, record: Record, same: Record | None, found: Destination) -> Packed:
        """`same` is the record of a copy that is there already."""
        item = self._item
        record = replace(record, output_size=item.size, output_sha256=record.sha256)
        if same:
            record = replace(record, item=same.item, output=same.output)
            return self._unchanged(record)
        draft = self._scratch.location("copy")
        if self._location == self._source.location(item.path):
            self._source.fetch(item.path, draft, self._is_store)
        else:
            self._scratch.fetch(f"source/{basename(item.path)}", draft)
        if self._scratch.digest("copy", self._is_store) != (item.size, record.sha256):
            raise ValueError("it has changed while it was read")
        return self._finish(replace(record, output=self._job.names[""]), "copy", found)

    def _finish(self, record: Record, name: str, found: Destination) -> Packed:
        target, old, output = self._target, self._old, record.output
        assert output
        if _version(self._look()) != _version(self._item):
            raise ValueError("it has changed while it was read")
        if not (old and old.output == output):
            self._require_free(record, found)
        is_local = isinstance(target, LocalTree)
        if record.is_folder and not is_local:  # what a killed upload leaves must be known as ours
            add_to_journal(target, replace(record, fault="its upload is unfinished"))
        if is_local and not record.is_folder:
            keep_metadata(self._scratch.location(name), self._item)
        target.place(self._scratch.location(name), output)
        if is_local and record.is_folder:  # a folder must be writable to be moved
            keep_metadata(target.location(output), self._item)
        if not is_local and not is_intact(target, record):
            raise ValueError("the store does not give back what was sent to it")
        if old and old.output not in (None, output):
            target.remove(old.output)
        add_to_journal(target, record)
        return Packed(record, "compressed" if record.container else "copied", journalled=True)

    def _require_free(self, record: Record, found: Destination) -> None:
        """A file without a record is replaced only if it was made from this very source."""
        assert record.output
        if not (there := self._target.item(record.output)):
            return
        if there.kind == ("folder" if record.is_folder else "file"):
            digest = self._target.digest(record.output, record.is_folder)[1]
            if digest in (record.sha256, record.output_sha256):
                return
            with suppress(ValueError, OSError):
                if found.dataset and self._is_output_of(
                    found, self._target.location(record.output)
                ):
                    return
        raise ValueError(f"{record.output} is in the way, and is not the archive's, so it is kept")

    def _is_output_of(self, found: Destination, location: str) -> bool:
        assert found.dataset
        there, _ = catalogue.read(location, self._files)
        alike = there.variables.keys() == found.dataset.variables.keys()
        return alike and is_compressed(location) and self._compare(found, location, Progress()).held


def _version(item: Item) -> tuple[object, ...]:
    return item.size, item.mtime_ns, item.stamp


def _finite(value: float | None) -> float | None:
    return value if value is not None and math.isfinite(value) else None
