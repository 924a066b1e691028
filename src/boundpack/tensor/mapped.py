"""Memory behind a file descriptor, which other processes can map: shared memory and files."""

import ctypes
import errno
import mmap
import os
import stat
import sys
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib import import_module
from types import ModuleType

import numpy as np

from ..errors import DeviceError
from ..memory.base import Bytes
from .heap import HostMemory

# Linux's numbers. A Python that was built against an old C library, as conda's is, lacks them.
_ADD_SEALS, _GET_SEALS = 1033, 1034
_NO_SHRINKING, _NO_WRITING, _NO_NEW_WRITERS = 2, 8, 16
_MEMFD_FLAGS = 3  # close on exec, and allow sealing
_HAS_MEMFD = sys.platform == "linux"


def file_control() -> ModuleType:
    """`fcntl`. Each way to such memory asks for it first, so that Windows gets this error."""
    try:
        import fcntl
    except ImportError:
        raise DeviceError(
            "shared memory, mapped files and DMA-BUF need a POSIX system, such as Linux or macOS: "
            "use memory='heap', or Tensor.from_array on a numpy.memmap"
        ) from None
    return fcntl


@contextmanager
def closing_on_failure(fd: int) -> Iterator[int]:
    try:
        yield fd
    except BaseException:
        os.close(fd)
        raise


def _seals(fd: int) -> int | None:
    """None unless the file lives in memory."""
    with suppress(OSError):
        return file_control().fcntl(fd, _GET_SEALS) if sys.platform == "linux" else None
    return None


class MappedMemory(HostMemory):
    """Takes the descriptor once it has been made, and closes it when nothing needs it."""

    def __init__(self, fd: int, kind: str, size: int | None = None) -> None:
        fcntl = file_control()
        facts, mode = os.fstat(fd), fcntl.fcntl(fd, fcntl.F_GETFL) & os.O_ACCMODE
        if mode == os.O_WRONLY:
            raise ValueError("a descriptor that is open only for writing cannot be mapped")
        seals, size = _seals(fd) or 0, facts.st_size if size is None else size
        writable = mode == os.O_RDWR and not seals & (_NO_WRITING | _NO_NEW_WRITERS)
        super().__init__(_map(fd, size, writable, seals), (facts.st_dev, facts.st_ino))
        self.kind, self.cpu_access, self._fd = kind, "rw" if writable else "r", fd
        self.sealed = kind == "dmabuf" or bool(seals & _NO_SHRINKING)
        weakref.finalize(self, os.close, fd).atexit = False

    def pinned(self, span: range) -> Bytes:
        # Touching what has been cut from a mapped file would end the process.
        if not self.sealed and (size := os.fstat(self._fd).st_size) < span.stop:
            raise BufferError(f"the tensor's file has shrunk from {self.size:,} to {size:,} bytes")
        return super().pinned(span)

    def fileno(self) -> int:
        return self._fd


def _map(fd: int, size: int, writable: bool, seals: int) -> Bytes:
    if not size:
        return np.empty(0, np.uint8)
    # Older kernels refuse any shared map of a file that is sealed against writing.
    flags = mmap.MAP_PRIVATE if seals & _NO_WRITING else mmap.MAP_SHARED
    return np.frombuffer(
        mmap.mmap(fd, size, flags, mmap.PROT_READ | mmap.PROT_WRITE * writable), np.uint8
    )


def _reserve(fd: int, size: int) -> None:
    """A full disk must show now, not as a fault in the map."""
    os.ftruncate(fd, size)
    if size and hasattr(os, "posix_fallocate"):
        os.posix_fallocate(fd, 0, size)


@cache
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None, use_errno=True)


def allocate_shared(size: int, name: str | None) -> MappedMemory:
    fcntl = file_control()
    if size > os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"):
        raise MemoryError(f"{size:,} bytes are more than this machine's memory")
    if _HAS_MEMFD:
        label = (name or "boundpack").encode(errors="replace").replace(b"\0", b"")[:200]
        if (fd := _libc().memfd_create(label, _MEMFD_FLAGS)) < 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        with closing_on_failure(fd):
            os.ftruncate(fd, size)
            fcntl.fcntl(fd, _ADD_SEALS, _NO_SHRINKING)
            return MappedMemory(fd, "shared")
    posix, path = import_module("_posixshmem"), f"/boundpack-{os.urandom(8).hex()}"
    with closing_on_failure(posix.shm_open(path, os.O_CREAT | os.O_EXCL | os.O_RDWR, 0o600)) as fd:
        posix.shm_unlink(path)
        _reserve(fd, size)
        return MappedMemory(fd, "shared")


def allocate_file(size: int, path: str | os.PathLike[str] | None) -> MappedMemory:
    """A new file; without a path, a nameless one in the temporary folder."""
    file_control()
    with tempfile.TemporaryFile() if path is None else open(path, "x+b") as file:
        try:
            with closing_on_failure(os.dup(file.fileno())) as fd:
                _reserve(fd, size)
                return MappedMemory(fd, "file")
        except BaseException:
            if path is not None:
                os.unlink(path)
            raise


def open_file(path: str | os.PathLike[str], writable: bool) -> MappedMemory:
    file_control()
    # Opening a pipe would wait for its other end.
    with closing_on_failure(
        os.open(path, os.O_NONBLOCK | (os.O_RDWR if writable else os.O_RDONLY))
    ) as fd:
        if not stat.S_ISREG(os.fstat(fd).st_mode):
            raise ValueError(f"{os.fspath(path)} is not a regular file")
        return MappedMemory(fd, "file")


def adopt(fd: int) -> MappedMemory:
    """Of shared memory or a file."""
    facts = os.fstat(fd)
    if stat.S_IFMT(facts.st_mode) not in (0, stat.S_IFREG):
        raise OSError(errno.EINVAL, "the descriptor is not shared memory, a DMA-BUF or a file")
    return MappedMemory(fd, "shared" if _seals(fd) is not None and not facts.st_nlink else "file")
