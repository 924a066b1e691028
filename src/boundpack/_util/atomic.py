"""Files and folders that appear whole or not at all."""

import errno
import os
import shutil
import stat
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from .. import remote

_APPEARED = "it has appeared meanwhile, so it is kept"
_NO_HARD_LINKS = (errno.EPERM, errno.ENOTSUP, errno.EOPNOTSUPP, errno.ENOSYS, errno.EINVAL)


def is_draft(name: str) -> bool:
    """Whether a file's name is one that an unfinished output has."""
    return name.startswith(remote.DRAFT_PREFIX)


def atomic_path(
    path: str | os.PathLike[str], folder: bool = False, *, overwrite: bool = True
) -> AbstractContextManager[str]:
    """An empty draft that takes the place and permissions of `path` if the block succeeds.

    It lies beside a local `path`, and for a URL in the temporary folder. Without `overwrite`,
    anything but an empty folder that is at `path` when the block ends is kept, and FileExistsError
    is raised.
    """
    location = remote.as_path(os.fsdecode(path))
    if not remote.is_url(location):
        return _local_draft(location, folder, overwrite)
    return (_folder_to_upload if folder else _file_to_upload)(location, overwrite)


@contextmanager
def _file_to_upload(url: str, overwrite: bool) -> Iterator[str]:
    def check() -> None:
        if (state := remote.state_of(url)) not in ("absent", "file") or url.endswith("/"):
            raise OSError(errno.EISDIR, os.strerror(errno.EISDIR), remote.shown(url))
        if state == "file" and not overwrite:
            raise FileExistsError(errno.EEXIST, _APPEARED, remote.shown(url))

    remote.require_writable(url)
    check()  # a wrong address or key must not wait for the end of the work
    with tempfile.TemporaryDirectory(prefix="boundpack-") as folder:
        open(draft := os.path.join(folder, remote.draft_name()), "xb").close()
        yield draft
        check()  # some stores ignore the condition of a write
        remote.upload(draft, url, overwrite=overwrite)


@contextmanager
def _folder_to_upload(url: str, overwrite: bool) -> Iterator[str]:
    with tempfile.TemporaryDirectory(prefix="boundpack-") as draft:
        yield draft
        with remote.writing_folder(url, overwrite) as put:
            for path in filter(Path.is_file, Path(draft).rglob("*")):
                put(path.relative_to(draft).as_posix(), path.read_bytes())


@contextmanager
def _local_draft(shown: str, folder: bool, overwrite: bool) -> Iterator[str]:
    _check_kind(target := os.path.realpath(shown), shown, folder)
    draft = os.path.join(os.path.dirname(target), remote.draft_name())
    try:
        if folder:
            os.mkdir(draft)
        else:
            open(draft, "xb").close()
        with suppress(FileNotFoundError):  # what replaces a private file is private from the start
            os.chmod(draft, stat.S_IMODE(os.stat(target).st_mode) | stat.S_IRWXU)
        yield draft
        _flush(draft)
        with suppress(FileNotFoundError):
            os.chmod(draft, stat.S_IMODE(os.stat(target).st_mode))
        _check_kind(target, shown, folder)
        if overwrite:
            _replace(draft, target)
        elif not (_add_folder if folder else _add_file)(draft, target):
            raise FileExistsError(errno.EEXIST, _APPEARED, shown)
    except OSError as error:
        nameless = error.filename is None and error.errno in (errno.ENOSPC, errno.EFBIG)
        if nameless or str(error.filename).startswith(draft):
            raise OSError(error.errno, error.strerror, shown) from None
        raise
    finally:
        if folder:
            shutil.rmtree(draft, ignore_errors=True)
        else:
            with suppress(OSError):
                os.unlink(draft)


@contextmanager
def atomic_file(path: str | os.PathLike[str], *, overwrite: bool = True) -> Iterator[BinaryIO]:
    with atomic_path(path, overwrite=overwrite) as draft, open(draft, "r+b") as file:
        yield file


def _check_kind(target: str, shown: str, folder: bool) -> None:
    if os.path.exists(target):
        if os.path.isdir(target) != folder:
            number = errno.ENOTDIR if folder else errno.EISDIR
            raise OSError(number, os.strerror(number), shown)
        if not folder and not os.path.isfile(target):
            raise ValueError(f"{shown} is not a regular file")


def _flush(draft: str) -> None:
    inside = [os.path.join(folder, name) for folder, _, names in os.walk(draft) for name in names]
    for path in inside if os.path.isdir(draft) else [draft]:
        with open(path, "r+b") as file:
            os.fsync(file.fileno())


def _add_file(draft: str, target: str) -> bool:
    """Whether the name was free. The system tests and takes it in one step, so one job wins."""
    try:
        try:
            os.link(draft, target)
        except OSError as error:
            if error.errno not in _NO_HARD_LINKS:
                raise
            # On FAT and many network mounts, an empty file holds the name for a moment.
            open(target, "xb").close()
            os.replace(draft, target)
    except FileExistsError:
        return False
    return True


def _add_folder(draft: str, target: str) -> bool:
    """Whether the name was free. Neither call touches a folder that holds anything."""
    try:
        with suppress(FileNotFoundError):
            os.rmdir(target)
        os.rename(draft, target)
    except OSError as error:
        if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
            raise
        return False
    return True


def _replace(draft: str, target: str) -> None:
    if not (os.path.isdir(draft) and os.path.isdir(target)):
        os.replace(draft, target)
        return
    # No portable call swaps two folders, so the old one steps aside first.
    old = draft.removesuffix(".partial") + ".old"
    try:
        os.rename(target, old)
        os.rename(draft, target)
    finally:
        if os.path.exists(target):
            shutil.rmtree(old, ignore_errors=True)
        else:
            os.rename(old, target)
