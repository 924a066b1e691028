"""Memory of this process alone: our own, or another library's array."""

import copy
import weakref
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ..memory.base import Access, Bytes, Lease, Memory, bytes_at
from ..memory.layout import Layout

ALIGNMENT = 64
_lent: "weakref.WeakValueDictionary[int, HostMemory]" = weakref.WeakValueDictionary()


class HostMemory(Memory):
    """Bytes at a lasting address."""

    kind = "heap"
    findable = True  # by the address of an array that has come back from another library
    _original: object = None  # which owns what this one borrows

    def __init__(self, data: Bytes, identity: Any = None) -> None:
        super().__init__(len(data), identity)
        self._data, self.address = data, data.ctypes.data

    def for_reading(self) -> Self:
        twin = copy.copy(self)
        twin.cpu_access, twin._original = "r", self
        twin.findable = False
        return twin

    def begin(
        self, access: Access, span: range, cells: Layout | None, blocking: bool
    ) -> tuple[Bytes, Lease]:
        return self.pinned(span), Lease()

    def pinned(self, span: range) -> Bytes:
        if self.findable:
            _lent[id(self)] = self
        return self._data[span.start : span.stop]


def holding(address: int, size: int) -> HostMemory | None:
    """The memory of ours that those bytes lie in, if it has been lent out."""
    for reference in _lent.valuerefs():
        it = reference()
        if it and it.address is not None and 0 <= address - it.address <= it.size - size:
            return it
    return None


def allocate(size: int) -> HostMemory:
    data = np.empty(size + ALIGNMENT, np.uint8)
    return HostMemory(data[-data.ctypes.data % ALIGNMENT :][:size])


def around(array: NDArray[Any], span: range) -> HostMemory:
    """`span` counts bytes from the array's first cell."""
    root = array
    while isinstance(root.base, np.ndarray):
        root = root.base
    data = bytes_at(array.ctypes.data + span.start, len(span), array)
    memory = HostMemory(data, ("heap", root.ctypes.data) if root.size else None)
    memory.findable = False
    memory.cpu_access = "rw" if array.flags.writeable else "r"
    return memory
