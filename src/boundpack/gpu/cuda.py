"""CUDA, through CuPy. Work goes on CuPy's current stream, with memory from its pools."""

from collections.abc import Iterator, Sequence
from concurrent import futures
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import lru_cache
from itertools import pairwise
from typing import Any

import numpy as np

from ..errors import DeviceError
from ..ir.cuda import Cuda
from ..ir.kernel import Kernel
from ..sources import Bytes
from ..tensor.memory import Layout
from ..tensor.tensor import Tensor
from .device import (
    MOST_BUFFER_BYTES,
    Buffer,
    Copy,
    Device,
    DeviceMemory,
    Launch,
    Limits,
    Queue,
    padded,
)

try:
    import cupy
    from cupy.cuda import driver, nvrtc, runtime
except ImportError as error:
    raise DeviceError(
        "decoding on 'cuda' needs CuPy: install boundpack[cuda12] or boundpack[cuda13], "
        "whichever matches the CUDA version that nvidia-smi shows"
    ) from error

_FAILURES = (
    runtime.CUDARuntimeError,
    driver.CUDADriverError,
    nvrtc.NVRTCError,
    cupy.cuda.compiler.CompileException,
)
_DLPACK_CUDA = 2
_LIMITS = Limits(MOST_BUFFER_BYTES, workgroup=48 << 10, groups=2**31 - 1)
_SIDE_STREAMS = 24  # for one queue
_ABREAST = 6  # launches of one stage
_STAGED_BYTES = 1 << 27  # of pinned memory for one write
_THREAD_BYTES = 5 << 20  # that are worth one more thread to stage


def count() -> int:
    try:
        found: int = runtime.getDeviceCount()
    except _FAILURES as error:
        raise DeviceError(
            f"no CUDA device can be used ({error}): check that nvidia-smi lists one, "
            "or decode on 'wgpu' or 'cpu'"
        ) from error
    return found


def preferred() -> int:
    number: int = runtime.getDevice()
    return number


def create(number: int) -> Device:
    return _CudaDevice(number)


@lru_cache(512)
def _compiled(kernel: Kernel) -> Any:
    """CuPy also keeps the machine code on disk, under a hash of the source."""
    function = cupy.RawKernel(Cuda(kernel).source(), kernel.name)
    try:
        function.compile()
    except (RuntimeError, OSError, ImportError) as error:
        raise DeviceError(
            f"CuPy cannot compile kernels ({error}): install the CUDA toolkit's NVRTC"
        ) from error
    return function


def _address(buffer: Buffer) -> int:
    address: int = buffer.handle.ptr + buffer.offset
    return address


class _CudaMemory(DeviceMemory):
    def __init__(self, device: Device, pointer: Any, size: int) -> None:
        most = device.limits.buffer
        segments = [Buffer(pointer, at, min(size - at, most)) for at in range(0, size or 1, most)]
        super().__init__(device, segments, most)

    def export(self, layout: Layout) -> Any:
        pointer, size = self.segments[0].handle, layout.dtype.itemsize
        strides = tuple(stride * size for stride in layout.strides)
        return cupy.ndarray(layout.shape, layout.dtype, pointer + layout.offset * size, strides)


class _CudaDevice(Device):
    overlaps = True

    def __init__(self, number: int) -> None:
        facts = runtime.getDeviceProperties(number)
        super().__init__(f"cuda:{number}", facts["name"].decode(), _LIMITS, facts["totalGlobalMem"])
        self.number = number
        self._spare_streams: list[Any] = []

    @contextmanager
    def _queue(self) -> Iterator[Queue]:
        try:
            with cupy.cuda.Device(self.number):
                queue = _CudaQueue(self.number, self._spare_streams)
                try:
                    yield queue
                finally:
                    queue.wait()
        except cupy.cuda.memory.OutOfMemoryError as error:
            raise self.out_of_memory() from error
        except _FAILURES as error:
            if "out of memory" in str(error):
                raise self.out_of_memory() from error
            raise DeviceError(f"{self.name} failed: {error}") from error

    def allocate(self, queue: Queue, size: int) -> DeviceMemory:
        return _CudaMemory(self, queue.allocate(size).handle, padded(size))

    def adopt(self, array: Any) -> Tensor:
        if not hasattr(array, "__dlpack_device__"):
            raise TypeError(f"out must be an array on {self.name}, not {type(array).__name__}")
        if tuple(array.__dlpack_device__()) != (_DLPACK_CUDA, self.number):
            raise ValueError(f"out must be on {self.name}, not {getattr(array, 'device', 'that')}")
        try:
            # DLPack makes the current stream wait for the array's own.
            view = array if isinstance(array, cupy.ndarray) else cupy.from_dlpack(array)
        except (BufferError, TypeError) as error:
            raise ValueError(f"out cannot be written to: {error}") from error
        size = view.dtype.itemsize
        if any(number % size for number in (view.data.ptr, *view.strides)):
            raise ValueError("out is not aligned to its dtype")
        layout = Layout(view.dtype, view.shape, tuple(stride // size for stride in view.strides))
        span = layout.span
        memory = _CudaMemory(self, view.data + span.start * size, len(span) * size)
        return Tensor(memory, layout._replace(offset=-span.start))


class _CudaQueue(Queue):
    def __init__(self, number: int, spare: list[Any]) -> None:
        self._number, self._spare = number, spare
        self._stream = cupy.cuda.get_current_stream()
        self._busy: list[Any] = []  # side streams that this one has yet to wait for
        self._writers: list[tuple[Any, list[Future[None]]]] = []  # each write's stream and threads
        self._held: list[Any] = []  # device memory that work may still be using
        self._pinned: list[Any] = []  # and host memory

    def wait(self) -> None:
        try:
            self._await_writes()
        finally:
            for stream in (*self._busy, self._stream):
                stream.synchronize()
            self._spare += self._busy
            self._busy, self._held, self._pinned = [], [], []

    def _side_stream(self) -> Any:
        """One that follows all that the main stream has so far."""
        if len(self._busy) >= _SIDE_STREAMS:
            stream = self._busy.pop(0)
        else:
            try:
                stream = self._spare.pop()
            except IndexError:
                stream = cupy.cuda.Stream(non_blocking=True)
        self._busy.append(stream)
        _follow(stream, self._stream)
        return stream

    def allocate(self, size: int) -> Buffer:
        # The pool knows nothing of the side streams, so nothing may go back to it early.
        self._held.append(pointer := cupy.cuda.alloc(padded(size)))
        return Buffer(pointer, 0, padded(size))

    def write(self, target: Buffer, pieces: Sequence[tuple[int, Bytes]], threads: int = 1) -> None:
        if not pieces:
            return
        start, stop = pieces[0][0], pieces[-1][0] + len(pieces[-1][1])
        for first in range(start, stop, _STAGED_BYTES):
            if first > start:
                self._await_writes()
                self._stream.synchronize()
                self._pinned.clear()
            self._stage(_address(target), pieces, first, min(first + _STAGED_BYTES, stop), threads)

    def _stage(
        self, address: int, pieces: Sequence[tuple[int, Bytes]], start: int, stop: int, threads: int
    ) -> None:
        """Pageable memory uploads several times slower than threads can copy it to pinned."""
        pinned = cupy.cuda.alloc_pinned_memory(stop - start)
        staged = np.frombuffer(pinned, np.uint8)

        def send(first: int, end: int, stream: Any) -> None:
            for place, data in pieces:
                if (low := max(place, first)) < (high := min(place + len(data), end)):
                    staged[low - start : high - start] = data[low - place : high - place]
            runtime.setDevice(self._number)
            source, upward = pinned.ptr + first - start, runtime.memcpyHostToDevice
            runtime.memcpyAsync(address + first, source, end - first, upward, stream.ptr)

        self._pinned.append(pinned)
        if stop - start < _THREAD_BYTES // 2:
            return send(start, stop, self._stream)
        count, stream = min(-(-(stop - start) // _THREAD_BYTES), threads, 8), self._side_stream()
        edges = [start + (stop - start) * number // count for number in range(count + 1)]
        pool = ThreadPoolExecutor(count)
        self._writers.append((stream, [pool.submit(send, *it, stream) for it in pairwise(edges)]))
        pool.shutdown(wait=False)

    def _await_writes(self) -> None:
        writers, self._writers = self._writers, []
        futures.wait([share for _, shares in writers for share in shares])
        for stream, shares in writers:
            for share in shares:
                share.result()
            _follow(self._stream, stream)

    def copy(self, target: Buffer, copies: Sequence[Copy]) -> None:
        self._await_writes()
        address, kind, stream = _address(target), runtime.memcpyDeviceToDevice, self._stream.ptr
        for source, start, place, size in copies:
            runtime.memcpyAsync(address + place, _address(source) + start, size, kind, stream)

    def run(self, stages: Sequence[Sequence[Launch]]) -> None:
        self._await_writes()
        streams = [self._side_stream() for _ in range(min(max(map(len, stages)), _ABREAST))]
        for launches in stages:
            others = streams[1 : len(launches)]
            for other in others:
                _follow(other, streams[0])
            for turn, (kernel, groups, buffers, arguments) in enumerate(launches):
                values = (*map(_address, buffers), *map(np.uint32, arguments))
                stream = streams[turn % len(streams)]
                _compiled(kernel)((groups,), (kernel.lanes,), values, stream=stream)
            for other in others:
                _follow(streams[0], other)

    def read(self, source: Buffer, start: int, out: Bytes) -> None:
        self.wait()
        address, kind = _address(source) + start, runtime.memcpyDeviceToHost
        runtime.memcpyAsync(out.ctypes.data, address, len(out), kind, self._stream.ptr)
        self._stream.synchronize()


def _follow(stream: Any, leader: Any) -> None:
    stream.wait_event(leader.record(cupy.cuda.Event(disable_timing=True)))
