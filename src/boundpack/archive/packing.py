"""A worker's job for one file: write its output, check it, put it in place and record it."""

import errno
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from posixpath import basename
from typing import Literal

from .._util.progress import Progress
from ..datasets.formats.files import Files
from ..datasets.recipes import Recipe
from ..errors import DeviceError
from .converting import Converter, decode
from .formats import NO_ARRAYS, SUFFIXES, Destination, destination
from .manifest import add_to_journal
from .records import Record
from .trees import Item, LocalTree, Tree, keep_metadata, open_tree
from .walk import current, has_only_lost_files
from .work_folder import scratch_of

_NO_SMALLER = "it would not shrink"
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
    force: bool
    device: str | None = None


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
    expected = isinstance(error, ValueError | OSError | ImportError | DeviceError)
    return str(error) if expected else f"{type(error).__name__}: {error}".removesuffix(": ")


def is_intact(tree: Tree, record: Record, quick: bool = False) -> bool:
    if record.output is None or not (found := current(tree, record.output, record.is_folder)):
        return False
    if (found.kind, found.size) != ("store" if record.is_folder else "file", record.output_size):
        return False
    return quick or tree.digest(record.output, record.is_folder)[1] == record.output_sha256


def _sidecar_digests(found: Destination) -> list[str]:
    """A TIFF's output says what they say, so it is out of date once they change."""
    taken = found.whole.companions if found.whole and found.container else ()
    return sorted(open_tree(it).digest("")[1] for it in taken)


def _still_holds(old: Record, new: Record) -> bool:
    """Of one source. A sidecar that has been deleted is no change, as the archive keeps it."""
    return not old.trouble and old.effect == new.effect and {*new.sidecars} <= {*old.sidecars}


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
        item, recipe, settings = self._item, self._recipe, self._job.settings
        intact = self._old and is_intact(self._target, self._old, settings.quick)
        old = self._old if intact else None
        untouched = old and item.stamp and old.item.version == item.version and not old.sidecars
        if old and untouched and not old.trouble and old.recipe == recipe.fingerprint:
            return self._unchanged(old)
        record = Record(item, self._stage(), settings.origin, recipe=recipe.fingerprint)
        same = old if old and old.sha256 == record.sha256 else None
        found, trouble, converted = Destination("it cannot be converted"), self._job.trouble, None
        try:
            if not trouble:
                found = destination(self._location, item.path, recipe, self._files)
            uses = sorted(recipe.uses(found.whole, item.path))
            effect = recipe.effect(found.whole, item.path)
            record = replace(record, uses=uses, effect=effect, reason=found.reason)
            record = replace(record, sidecars=_sidecar_digests(found))
            if same and _still_holds(same, record):
                return self._unchanged(replace(same, recipe=record.recipe, uses=uses))
            if old and not same and not trouble and self._came_from(old, record):
                warnings.warn("it was taken from the archive, so its output stays", stacklevel=1)
                return Packed(replace(old, fault=None), "unchanged")
            converted = self._convert(found, record) if found.container else None
        except (ImportError, MemoryError, DeviceError):
            raise
        except Exception as error:
            if getattr(error, "errno", None) in _OF_THE_MACHINE:
                raise
            trouble = sentence(error).replace(f"cannot read {self._location}: ", "cannot read it: ")
        if old and (why := self._why_to_keep(old, bool(same), found, trouble)):
            raise ValueError(f"{why}; its earlier output is kept, unless you pass --force")
        self._warn_of(found)
        if converted and found.container:
            return self._finish(converted, "output" + SUFFIXES[found.container], found)
        reason = "it cannot be converted" if trouble else found.reason or _NO_SMALLER
        record = replace(record, reason=reason, trouble=trouble)
        return self._copy(record, same if same and not same.container else None, found)

    def _came_from(self, old: Record, record: Record) -> bool:
        """Whether the source is the output or its restored copy, which would lose a second time."""
        assert old.output
        if self._job.settings.force and old.recipe != record.recipe:
            return False
        if record.sha256 == old.output_sha256:
            return True
        if not old.variables:
            return False
        name = decode(old, self._target.location(old.output), self._scratch, Progress())
        digest = self._scratch.digest(name, self._is_store)[1]
        self._scratch.remove(name)
        return digest == record.sha256

    def _why_to_keep(
        self, old: Record, same: bool, found: Destination, trouble: str | None
    ) -> str | None:
        """An intact output may be all that is left of its original."""
        if self._job.settings.force:
            return None
        if trouble and (old.container or not (same or old.trouble)):
            return trouble
        if same:
            return None
        if old.origin != self._job.settings.origin:
            return "another tree had a different file of this name"
        if old.gone:
            return "a different file of this name was archived and then deleted"
        if found.reason == NO_ARRAYS and (old.container or old.reason == _NO_SMALLER):
            return "it no longer holds arrays"
        if self._is_store and has_only_lost_files(self._item, old.item):
            return "it has lost files and gained none, as if it were partly deleted"
        return None

    def _warn_of(self, found: Destination) -> None:
        if found.obstacle:
            warnings.warn(f"it is copied, because of {found.obstacle}", stacklevel=1)
        if isinstance(self._source, LocalTree) and found.kind == "HDF5" and found.whole:
            for it in filter(self._source.leads_out, found.whole.companions):
                warnings.warn(f"it reads from {it}, which is not in the tree", stacklevel=1)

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
        return Packed(replace(old, item=item, origin=origin, fault=None, gone=False), "unchanged")

    def _convert(self, found: Destination, record: Record) -> Record | None:
        """None if the output would be no smaller."""
        assert found.dataset and found.whole and found.container
        settings = self._job.settings
        converter = Converter(found, self._files, settings.threads, settings.device)
        draft = self._scratch.location(name := "output" + SUFFIXES[found.container])
        converter.write(draft, self._recipe, self._item.path, self._progress.between(0, 0.7))
        size, digest = self._scratch.digest(name, found.container == "zarr")
        if size >= self._item.size:
            return None
        everything = found.whole.variables.keys() | found.whole.obstacles.keys()
        return replace(
            record,
            output=self._job.names[found.suffix],
            output_size=size,
            output_sha256=digest,
            container=found.container,
            format=found.format,
            gzipped=found.gzipped,
            variables=converter.check(
                draft, self._recipe, self._item.path, self._progress.between(0.7, 1)
            ),
            excluded=sorted(everything - found.dataset.variables.keys()),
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
        if self._look().version != self._item.version:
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
        """A file without a record is replaced only if it was made from this very source.

        One that equals the source is not: it may be the source, by another mount.
        """
        assert record.output
        if not (there := self._target.item(record.output)):
            return
        if there.kind == ("folder" if record.is_folder else "file"):
            if record.is_folder and not any(self._target.entries(record.output)):
                return
            if self._target.digest(record.output, record.is_folder)[1] == record.output_sha256:
                return
            converter = Converter(found, self._files, self._job.settings.threads)
            if converter.has_made(self._target.location(record.output)):
                return
        raise ValueError(f"{record.output} is in the way, and is not the archive's, so it is kept")
