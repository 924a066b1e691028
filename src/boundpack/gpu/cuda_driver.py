"""Lends native code CuPy's compiler, streams and pools."""

import ctypes
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import cupy
from cupy.cuda import driver, runtime

from ..errors import DeviceError
from ..ir.cuda import Cuda
from ..ir.kernel import WARP, Kernel
from .cuda import CudaMemory, compiled
from .device import DeviceMemory, OutOfMemoryError
from .driver import Driver, Loaded, NativeStream

_LIBRARY = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"
_ROWS = 4  # warps in a thread block: one for each of a processor's schedulers
_OUT_OF_MEMORY = 2  # of CUresult


class _Stream:
    """CuPy's pool keeps memory by stream, so what one gets here no other is still using."""

    def __init__(self, number: int) -> None:
        self._number, self._stream = number, cupy.cuda.Stream(non_blocking=True)
        self.handle: int = self._stream.ptr
        self.held: list[Any] = []

    def allocate(self, size: int) -> int:
        with cupy.cuda.Device(self._number), self._stream:
            return self._hold(cupy.cuda.alloc(size))

    def pin(self, size: int) -> int:
        with cupy.cuda.Device(self._number):
            return self._hold(cupy.cuda.alloc_pinned_memory(size))

    def _hold(self, memory: Any) -> int:
        self.held.append(memory)
        return int(memory.ptr)


class CudaDriver(Driver):
    def __init__(self, number: int, shared_bytes: int) -> None:
        with cupy.cuda.Device(number):
            runtime.free(0)  # which makes the device's context the current one
            super().__init__(ctypes.CDLL(_LIBRARY), driver.ctxGetCurrent())
        self._number, self._shared_bytes = number, shared_bytes
        self._spare: list[_Stream] = []
        self._functions: list[Any] = []

    def load_source(self, source: str, name: str) -> Loaded:
        with cupy.cuda.Device(self._number):
            self._functions.append(it := compiled(source, name, ("--std=c++17", "--fmad=false")))
            return Loaded(it.kernel.ptr)

    def load_graph(self, kernel: Kernel) -> Loaded:
        size, rows = 4 * kernel.workgroup_words, 1
        if kernel.lanes == WARP:
            rows = min(max(self._shared_bytes // _ROWS // max(size, 1), 1), _ROWS)
        with cupy.cuda.Device(self._number):
            self._functions.append(it := compiled(Cuda(kernel).source(), kernel.name))
            it.max_dynamic_shared_size_bytes = rows * size
            return Loaded(it.kernel.ptr, rows, rows * size)

    @contextmanager
    def streams(self, count: int) -> Iterator[list[NativeStream]]:
        cupy.cuda.get_current_stream().synchronize()
        taken = [self._take() for _ in range(count)]
        try:
            yield [*taken]
        finally:
            for it in reversed(taken):
                it.held.clear()
                self._spare.append(it)

    def _take(self) -> _Stream:
        try:
            return self._spare.pop()
        except IndexError:
            return _Stream(self._number)

    def address_of(self, memory: DeviceMemory) -> int:
        assert isinstance(memory, CudaMemory) and memory.address is not None
        return memory.address

    def error(self, status: int) -> DeviceError:
        kind = OutOfMemoryError if status == _OUT_OF_MEMORY else DeviceError
        return kind(f"cuda:{self._number} failed: {driver.CUDADriverError(status)}")
