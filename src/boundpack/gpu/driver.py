"""What native code needs to launch CUDA kernels by itself, from several threads."""

import ctypes
from abc import ABC, abstractmethod
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol

from .. import _native
from ..errors import DeviceError
from ..ir.kernel import Kernel
from .device import DeviceMemory

# As in native/gpu_encoder/queue.hpp.
_FUNCTIONS = (
    "cuCtxSetCurrent",
    "cuLaunchKernel",
    "cuMemcpyAsync",
    "cuMemsetD8Async",
    "cuStreamSynchronize",
)


class Loaded(NamedTuple):
    function: int
    rows: int = 1  # workgroups in a thread block
    shared_bytes: int = 0  # for all of them


class NativeStream(Protocol):
    """Any thread may ask it for memory, which it keeps until its block ends."""

    handle: int

    def allocate(self, size: int) -> int: ...

    def pin(self, size: int) -> int:
        """Of the host, which kernels reach by the same address."""


class Driver(ABC):
    def __init__(self, library: ctypes.CDLL, context: int) -> None:
        addresses = [ctypes.cast(library[name], ctypes.c_void_p).value for name in _FUNCTIONS]
        self.native: Any = _native.Driver(addresses, context)

    @abstractmethod
    def load_source(self, source: str, name: str) -> Loaded:
        """Its floats are not fused. Like a graph, it stays loaded."""

    @abstractmethod
    def load_graph(self, kernel: Kernel) -> Loaded: ...

    @abstractmethod
    def streams(self, count: int) -> AbstractContextManager[list[NativeStream]]:
        """Within a queue's block. They start once the caller's current stream is idle."""

    @abstractmethod
    def address_of(self, memory: DeviceMemory) -> int: ...

    @abstractmethod
    def error(self, status: int) -> DeviceError: ...
