"""A buffer that someone else owns, such as OpenGL's, and that is reached through callbacks."""

import ctypes
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from ..memory.base import Access, Bytes, Lease, Memory, bytes_at
from ..memory.layout import Layout

MapCallback = Callable[[str], Any]
UnmapCallback = Callable[[], object]


class ForeignMemory(Memory):
    """The owner maps it once, for the CPU or for CUDA, however many leases there are."""

    kind, vanishes = "foreign", True

    def __init__(self, size: int, sides: dict[str, tuple[MapCallback, UnmapCallback]]) -> None:
        super().__init__(size)
        for callback in (it for pair in sides.values() for it in pair):
            if not callable(callback):
                raise TypeError(f"map and unmap must be callable, not {callback!r}")
        self._sides = sides
        self._lock = threading.RLock()  # the collector may end a lease inside a callback
        self.leases, self._side, self._access = 0, "", ""
        self._mapped: Any = None

    def begin(
        self, access: Access, span: range, cells: Layout | None, blocking: bool
    ) -> tuple[Bytes, Lease]:
        data, lease = self._enter("the CPU", access, blocking, self._as_bytes)
        # Only this object refers to the owner's buffer, so that it can be let go before `unmap`.
        address = data.ctypes.data
        return bytes_at(address + span.start, len(span)), lease

    def begin_cuda(self, access: Access) -> tuple[int, int, Lease]:
        if "CUDA" not in self._sides:
            return super().begin_cuda(access)
        address, lease = self._enter("CUDA", access, True, self._as_address)
        return address, self.size, lease

    def _enter(
        self, side: str, access: Access, blocking: bool, check: Callable[[Any, Access], Any]
    ) -> tuple[Any, Lease]:
        if not self._lock.acquire(blocking):
            raise BlockingIOError("another thread is mapping the buffer")
        try:
            if not self.leases:
                mapped = self._sides[side][0](access)
                if mapped is None:
                    raise BufferError(f"the buffer's owner could not map it for {side}")
                try:
                    self._mapped, self._side, self._access = check(mapped, access), side, access
                except BaseException:
                    self._sides[side][1]()
                    raise
            elif side != self._side or self._access not in (access, "rw"):
                raise (BufferError if blocking else BlockingIOError)(
                    f"the buffer is mapped for {self._side} with access {self._access!r}: end that "
                    "mapping, and drop the arrays that came from it"
                )
            self.leases += 1
            return self._mapped, Lease(self._leave)
        finally:
            self._lock.release()

    def _leave(self) -> None:
        with self._lock:
            self.leases -= 1
            if not self.leases:
                self._mapped = None
                self._sides[self._side][1]()

    def _as_bytes(self, mapped: Any, access: Access) -> Bytes:
        if isinstance(mapped, int | tuple | ctypes.c_void_p):
            return bytes_at(self._as_address(mapped, access), self.size)
        data = np.frombuffer(mapped, np.uint8)
        self._check_size(len(data))
        if "w" in access and not data.flags.writeable:
            raise BufferError("the buffer's owner has mapped it read-only")
        return data

    def _as_address(self, mapped: Any, access: Access) -> int:
        address, size = mapped if isinstance(mapped, tuple) else (mapped, self.size)
        address = address.value if isinstance(address, ctypes.c_void_p) else address
        if not isinstance(address, int) or address <= 0:
            raise BufferError(f"the buffer's owner has given {address!r} for an address")
        self._check_size(size)
        return address

    def _check_size(self, size: int) -> None:
        if size < self.size:
            raise BufferError(f"the buffer's owner has mapped {size:,} of its {self.size:,} bytes")
