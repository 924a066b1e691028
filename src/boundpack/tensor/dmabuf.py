"""Linux's DMA-BUF: buffers that cameras, displays and GPUs share."""

import errno
import os
import select
import struct
from contextlib import suppress
from functools import partial

from ..errors import DeviceError
from ..memory.base import Access, Bytes, Lease
from ..memory.layout import Layout
from .mapped import MappedMemory, closing_on_failure, file_control

_HEAPS = "/dev/dma_heap"
_ALLOCATE, _SYNC = 0xC0184800, 0x40086200  # DMA_HEAP_IOCTL_ALLOC and DMA_BUF_IOCTL_SYNC
_REQUEST = struct.Struct("=QIIQ")  # length, the new descriptor, its flags, the heap's flags
_DIRECTIONS, _END = {"r": 1, "w": 2, "rw": 3}, 4


class DmaMemory(MappedMemory):
    def __init__(self, fd: int) -> None:
        super().__init__(fd, "dmabuf", os.lseek(fd, 0, os.SEEK_END))

    def begin(
        self, access: Access, span: range, cells: Layout | None, blocking: bool
    ) -> tuple[Bytes, Lease]:
        # The sync call makes caches agree, but is no lock: a reader waits for the devices that
        # write, and a writer for all.
        waiter = select.poll()
        waiter.register(self._fd, select.POLLIN if access == "r" else select.POLLOUT)
        if not waiter.poll(None if blocking else 0):
            raise BlockingIOError("a device is still using the tensor")
        self._sync(_DIRECTIONS[access])
        return self.pinned(span), Lease(partial(self._sync, _DIRECTIONS[access] | _END))

    def _sync(self, flags: int) -> None:
        while True:
            with suppress(InterruptedError, BlockingIOError):
                file_control().ioctl(self._fd, _SYNC, struct.pack("=Q", flags))
                return


def is_dmabuf(fd: int) -> bool:
    """The kernel names the exporter of a DMA-BUF, and of nothing else."""
    with suppress(OSError), open(f"/proc/self/fdinfo/{fd}", "rb") as facts:
        return any(line.startswith(b"exp_name:") for line in facts)
    try:  # without /proc: only a DMA-BUF knows the call well enough to refuse these flags
        file_control().ioctl(fd, _SYNC, bytes(8))
    except OSError as error:
        return error.errno == errno.EINVAL
    return False


def allocate(size: int, heap: str) -> DmaMemory:
    heaps = sorted(os.listdir(_HEAPS)) if os.path.isdir(_HEAPS) else []
    heap = heap or ("system" if "system" in heaps or not heaps else heaps[0])
    if heap not in heaps:
        others = f"it has {', '.join(heaps)}" if heaps else f"it has no {_HEAPS}"
        raise DeviceError(f"this kernel has no DMA-BUF heap {heap!r}: {others}")
    request = bytearray(_REQUEST.pack(max(size, 1), 0, os.O_RDWR | os.O_CLOEXEC, 0))
    try:
        with open(os.path.join(_HEAPS, heap), "rb", buffering=0) as device:
            file_control().ioctl(device, _ALLOCATE, request)
    except OSError as error:
        raise DeviceError(
            f"the DMA-BUF heap {heap!r} gives no {size:,} bytes: {error.strerror}"
        ) from error
    with closing_on_failure(_REQUEST.unpack(request)[1]) as fd:
        return DmaMemory(fd)
