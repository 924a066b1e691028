"""Memory of this process alone: our own, or another library's array."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .layout import Layout
from .memory import Access, Bytes, Lease, Memory, bytes_at

ALIGNMENT = 64


class HostMemory(Memory):
    """Bytes at a lasting address."""

    kind = "heap"

    def __init__(self, data: Bytes, identity: Any = None) -> None:
        super().__init__(len(data), identity)
        self._data, self.address = data, data.ctypes.data

    def begin(
        self, access: Access, span: range, cells: Layout | None, blocking: bool
    ) -> tuple[Bytes, Lease]:
        return self.pinned(span), Lease()

    def pinned(self, span: range) -> Bytes:
        return self._data[span.start : span.stop]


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
    memory.cpu_access = "rw" if array.flags.writeable else "r"
    return memory
