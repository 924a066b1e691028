"""A tree of files on a disk or in an object store. Paths are relative, with slashes."""

import hashlib
import os
import shutil
import stat
from abc import ABC, abstractmethod
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from posixpath import dirname, join
from threading import Event
from typing import Literal

from .. import remote

_BLOCK = 1 << 20
_DIGESTS = 1 << 256


@dataclass(frozen=True)
class Item:
    """A "store" is a folder that counts as one file. Object stores have no modes or owners."""

    path: str
    kind: Literal["file", "store", "folder", "link", "special"]
    size: int = 0
    mtime_ns: int | None = None
    stamp: str | None = None  # changes whenever the content may have
    mode: int | None = None
    atime_ns: int | None = None
    uid: int | None = None
    gid: int | None = None
    link: str | None = None

    @property
    def version(self) -> tuple[object, ...]:
        return self.kind, self.size, self.mtime_ns, self.stamp


class Tree(ABC):
    root: str

    @abstractmethod
    def location(self, path: str) -> str: ...

    @abstractmethod
    def item(self, path: str) -> Item | None: ...

    @abstractmethod
    def entries(self, folder: str) -> Iterator[Item]: ...

    @abstractmethod
    def blocks(self, path: str) -> Iterator[bytes]: ...

    @abstractmethod
    def write(self, path: str, data: bytes) -> None:
        """Cheaply: after a power cut it may be torn."""

    @abstractmethod
    def place(self, draft: str, path: str) -> None:
        """A local file or folder replaces what is there. It may be used up."""

    @abstractmethod
    def remove(self, path: str) -> None:
        """With all that is below it, if it exists."""

    def files(self, folder: str) -> Iterator[Item]:
        """All below a folder, but for folders."""
        for it in self.entries(folder):
            yield from self.files(it.path) if it.kind == "folder" else [it]

    def digest(self, path: str, folder: bool = False, halt: Event | None = None) -> tuple[int, str]:
        """The size and SHA-256. A folder's is the sum of its files', each taken with its name."""
        size, running, total = 0, hashlib.sha256(), 0
        if not folder:
            for block in self.blocks(path):
                if halt and halt.is_set():
                    raise CancelledError
                running.update(block)
                size += len(block)
            return size, running.hexdigest()
        for it in self.files(path):
            more, own = self.digest(it.path, halt=halt)
            named = own.encode() + os.fsencode(it.path.removeprefix(f"{path}/"))
            size, total = size + more, total + int.from_bytes(hashlib.sha256(named).digest())
        return size, f"{total % _DIGESTS:064x}"

    def fetch(self, path: str, draft: str, folder: bool = False) -> None:
        """Copies to a local name, and to the disk itself. A folder's files keep their metadata."""
        for it in self.files(path) if folder else [Item(path, "file")]:
            target = draft + it.path.removeprefix(path)
            os.makedirs(os.path.dirname(target), exist_ok=True)
            with open(target, "xb") as file:
                file.writelines(self.blocks(it.path))
                file.flush()
                os.fsync(file.fileno())
            keep_metadata(target, it)


class LocalTree(Tree):
    def __init__(self, root: str) -> None:
        self.root = os.path.realpath(root)

    def location(self, path: str) -> str:
        return os.path.join(self.root, path) if path else self.root

    def item(self, path: str) -> Item | None:
        try:
            found = os.lstat(location := self.location(path))
        except (FileNotFoundError, NotADirectoryError):
            return None
        kept = stat.S_IMODE(found.st_mode), found.st_atime_ns, found.st_uid, found.st_gid
        if stat.S_ISREG(found.st_mode):
            # No program can set the time of change back.
            return Item(
                path, "file", found.st_size, found.st_mtime_ns, str(found.st_ctime_ns), *kept
            )
        if stat.S_ISLNK(found.st_mode):
            return Item(path, "link", 0, found.st_mtime_ns, None, *kept, os.readlink(location))
        is_folder = stat.S_ISDIR(found.st_mode)
        return Item(path, "folder" if is_folder else "special", 0, found.st_mtime_ns, None, *kept)

    def entries(self, folder: str) -> Iterator[Item]:
        with os.scandir(self.location(folder)) as listing:
            yield from filter(None, (self.item(join(folder, it.name)) for it in listing))

    def blocks(self, path: str) -> Iterator[bytes]:
        if os.path.exists(location := self.location(path)) and not os.path.isfile(location):
            raise ValueError(f"{location} is not a regular file")
        with open(location, "rb", buffering=0) as file:
            while block := file.read(_BLOCK):
                yield block

    def write(self, path: str, data: bytes) -> None:
        with open(self.location(path), "wb") as file:
            file.write(data)

    def place(self, draft: str, path: str) -> None:
        target = self._within(path)
        if os.path.lexists(target) and (os.path.isdir(draft) or os.path.isdir(target)):
            if os.path.isdir(target) and not os.path.islink(target):
                os.chmod(target, 0o700)  # a folder must be writable to be moved
            os.rename(target, f"{draft}.old")  # which goes with the draft's folder
        os.replace(draft, target)

    def remove(self, path: str) -> None:
        if (found := self.item(path)) and found.kind == "folder":
            remove_folder(self._within(path))
        elif found:
            os.unlink(self._within(path))

    def open_folder(self, item: Item) -> None:
        """Makes it, or lets its owner write in it. It is never more open to others than `item`."""
        if not (found := self.item(item.path)):
            os.makedirs(self._within(item.path), 0o777 if item.mode is None else item.mode | 0o700)
        elif found.kind != "folder":
            raise ValueError(f"{self.location(item.path)} is in the way of a folder")
        elif found.mode is not None and found.mode & 0o700 != 0o700:
            os.chmod(self._within(item.path), found.mode | 0o700)

    def close_folder(self, item: Item) -> None:
        """Gives it the item's mode and times, unless something else has taken its place."""
        if os.path.realpath(location := self.location(item.path)) == location:
            flush_folder(location)
            if os.path.isdir(location):
                with suppress(PermissionError):  # it is another user's
                    keep_metadata(location, item)

    def leads_out(self, location: str) -> bool:
        """Whether it exists, and lies elsewhere once links are followed."""
        inside = Path(os.path.realpath(location)).is_relative_to(self.root)
        return not inside and os.path.exists(location)

    def link(self, item: Item) -> None:
        assert item.link is not None
        self.remove(item.path)
        os.symlink(item.link, self._within(item.path))
        keep_metadata(self.location(item.path), item)

    def _within(self, path: str) -> str:
        """Nothing is written through a link."""
        if path and os.path.realpath(folder := self.location(dirname(path))) != folder:
            raise ValueError(f"{folder} is a link, where a folder should be")
        return self.location(path)


class RemoteTree(Tree):
    def __init__(self, root: str) -> None:
        self.root = root

    def __setstate__(self, state: dict[str, str]) -> None:
        """A worker may begin while the server restarts."""
        vars(self).update(state)
        remote.rely_on(self.root)

    def location(self, path: str) -> str:
        return remote.child(self.root, path) if path else self.root

    def item(self, path: str) -> Item | None:
        return _from_entry(path, found) if (found := remote.stat(self.location(path))) else None

    def entries(self, folder: str) -> Iterator[Item]:
        for it in remote.entries(self.location(folder)):
            yield _from_entry(join(folder, it.name), it)

    def blocks(self, path: str) -> Iterator[bytes]:
        return remote.blocks(self.location(path))

    def files(self, folder: str) -> Iterator[Item]:
        for it in remote.files_below(self.location(folder)):
            yield _from_entry(join(folder, it.name), it)

    def write(self, path: str, data: bytes) -> None:
        remote.put(self.location(path), data)

    def place(self, draft: str, path: str) -> None:
        if not os.path.isdir(draft):
            remote.upload(draft, self.location(path))
            return
        source = LocalTree(draft)
        with remote.writing_folder(self.location(path), overwrite=True) as put:
            for it in source.files(""):
                put(it.path, b"".join(source.blocks(it.path)))

    def remove(self, path: str) -> None:
        remote.remove(self.location(path))


def _from_entry(path: str, entry: remote.Entry) -> Item:
    if entry.is_folder:
        return Item(path, "folder")
    return Item(path, "file", entry.size, entry.mtime_ns, entry.tag)


def open_tree(root: str) -> Tree:
    return RemoteTree(root) if remote.is_url(root := remote.as_path(root)) else LocalTree(root)


def refuse_nesting(source: Tree, target: Tree) -> None:
    first, second = (
        remote.canonical(it.root).replace(os.sep, "/").rstrip("/") + "/" for it in (source, target)
    )
    mounted = _is_mounted_in(source, target) or _is_mounted_in(target, source)
    if mounted or first.startswith(second) or second.startswith(first):
        raise ValueError(f"one of {source.root} and {target.root} is within the other")


def _is_mounted_in(inner: Tree, outer: Tree) -> bool:
    """A folder may have two names, by a second mount or on a disk that ignores case."""
    if not (isinstance(inner, LocalTree) and isinstance(outer, LocalTree) and outer.item("")):
        return False
    around = Path(inner.root), *Path(inner.root).parents
    return any(it.exists() and it.samefile(outer.root) for it in around)


def keep_metadata(location: str, item: Item) -> None:
    """Gives a local file the item's owner where that is allowed, and its mode and times."""
    is_link, mode = item.kind == "link", item.mode
    if item.uid is not None and item.gid is not None and hasattr(os, "chown"):
        for uid, gid, privilege in ((item.uid, -1, stat.S_ISUID), (-1, item.gid, stat.S_ISGID)):
            try:
                os.chown(location, uid, gid, follow_symlinks=False)
            except OSError:
                mode = mode and mode & ~privilege  # which would be another user's
    if mode is not None and not is_link:
        os.chmod(location, mode)
    if item.mtime_ns is not None and (not is_link or os.utime in os.supports_follow_symlinks):
        times = item.mtime_ns if item.atime_ns is None else item.atime_ns, item.mtime_ns
        os.utime(location, ns=times, follow_symlinks=not is_link)


def flush_folder(location: str) -> None:
    """So that its files keep their names after a power cut. Windows and some mounts cannot."""
    with suppress(OSError):
        descriptor = os.open(location, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def remove_folder(location: str) -> None:
    """Even one that has been made read-only."""
    os.chmod(location, 0o700)
    for folder, names, _ in os.walk(location):
        for inner in (os.path.join(folder, it) for it in names):
            if not os.path.islink(inner):
                os.chmod(inner, 0o700)
    shutil.rmtree(location)
