"""The bytes behind a tensor. Each fact about a buffer lives here, and all its views share it."""

import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from .fence import Fence
from .layout import Layout

Bytes = NDArray[np.uint8]
Access = Literal["r", "w", "rw"]


_fences = weakref.WeakValueDictionary[Hashable, Fence]()  # a buffer has one, however it is opened


def checked_access(access: Any) -> Access:
    if access not in ("r", "w", "rw"):
        raise ValueError(f"access must be 'r', 'w' or 'rw', not {access!r}")
    found: Access = access
    return found


class Lease:
    """Access to some memory. It ends when told to, or else when nothing refers to it."""

    def __init__(self, end: Callable[[], object] | None = None) -> None:
        self._finalizer = weakref.finalize(self, end) if end else None
        if self._finalizer:
            self._finalizer.atexit = False  # the owner's context may be gone by then

    def end(self) -> None:
        if self._finalizer:
            self._finalizer()


class Memory(ABC):
    kind: str
    device_name = "cpu"
    name: Any = None
    address: int | None = None  # on its device, if that never changes
    cpu_access = "rw"
    in_place = True  # whether `begin` gives the memory itself rather than a copy
    vanishes = False  # whether those bytes are gone once the lease ends

    def __init__(self, size: int, identity: Hashable = None) -> None:
        self.size, self.fence = size, Fence()
        self.identity = object() if identity is None else identity
        if identity is not None:
            self.fence = _fences.setdefault(identity, self.fence)

    @abstractmethod
    def begin(
        self, access: Access, span: range, cells: Layout | None, blocking: bool
    ) -> tuple[Bytes, Lease]:
        """Bytes that the CPU can use. If `cells` is given, only those belong to the caller."""

    def store(self, layout: Layout, values: NDArray[Any]) -> bool:
        """Overwrites cells in a way that is quicker than mapping them, if there is one."""
        return False

    def overlaps(self, other: "Memory") -> bool:
        if self.identity == other.identity:
            return True
        if self.address is None or other.address is None or self.device_name != other.device_name:
            return False
        return max(self.address, other.address) < min(
            self.address + self.size, other.address + other.size
        )

    def pinned(self, span: range) -> Bytes:
        raise BufferError(f"{self.kind} memory has no lasting address on the host: use map")

    def fileno(self) -> int:
        raise BufferError(f"{self.kind} memory has no file descriptor: use copy('shared')")

    def export(self, layout: Layout) -> Any:
        """A CuPy array over a GPU's memory, of the layout's `plain` type."""
        raise BufferError(f"a tensor on {self.device_name} cannot be shared: use numpy.asarray")

    def begin_cuda(self, access: Access) -> tuple[int, int, Lease]:
        """The address and size of a CUDA mapping that the owner supplies."""
        raise BufferError(f"this {self.kind} memory has no CUDA mapping")

    def webgpu(self) -> tuple[Any, Any]:
        raise BufferError(f"{self.kind} memory is no wgpu buffer")


class Anchor:
    """The base of every array over a tensor's memory, which it keeps alive with its lease."""

    lender: Any = None

    def __init__(
        self, memory: Memory, data: Bytes, start: int, lease: Lease, writable: bool
    ) -> None:
        self.memory, self.start, self._held = memory, start, (data, lease)
        self.address: int = data.ctypes.data
        self.__array_interface__ = data.__array_interface__ | {"data": (self.address, not writable)}


def bytes_at(address: int, size: int, owner: object = None) -> Bytes:
    return np.asarray(_Raw(address, size, owner)) if size else np.empty(0, np.uint8)


class _Raw:
    def __init__(self, address: int, size: int, owner: object) -> None:
        self._owner = owner
        self.__array_interface__ = {
            "shape": (size,),
            "typestr": "|u1",
            "data": (address, False),
            "version": 3,
        }
