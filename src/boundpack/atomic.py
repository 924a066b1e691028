"""Files and folders that appear whole or not at all."""

import errno
import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO


@contextmanager
def atomic_path(path: str | os.PathLike[str], folder: bool = False) -> Iterator[str]:
    """An empty draft beside `path` that takes its place and permissions if the block succeeds."""
    target, shown = os.path.realpath(path), os.fspath(path)
    if os.path.exists(target):
        if os.path.isdir(target) != folder:
            number = errno.ENOTDIR if folder else errno.EISDIR
            raise OSError(number, os.strerror(number), shown)
        if not folder and not os.path.isfile(target):
            raise ValueError(f"{shown} is not a regular file")
    draft = os.path.join(os.path.dirname(target), f".boundpack-{os.urandom(6).hex()}.partial")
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
        _put_in_place(draft, target)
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
def atomic_file(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    with atomic_path(path) as draft, open(draft, "r+b") as file:
        yield file


def _flush(draft: str) -> None:
    inside = [os.path.join(folder, name) for folder, _, names in os.walk(draft) for name in names]
    for path in inside if os.path.isdir(draft) else [draft]:
        with open(path, "r+b") as file:
            os.fsync(file.fileno())


def _put_in_place(draft: str, target: str) -> None:
    if not os.path.isdir(target):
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
