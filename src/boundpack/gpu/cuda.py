"""CUDA, through CuPy. Work goes on CuPy's current stream, with memory from its pools."""

from collections.abc import Iterator, Sequence
from concurrent import futures
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import numpy as np

from .. import _native
from .._util.sources import Bytes
from ..errors import DeviceError
from ..ir.cuda import MAX_WARPS, Cuda
from ..ir.kernel import WARP, Kernel
from ..memory.layout import Layout
from .device import (
    MAX_BUFFER_BYTES,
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
_LIMITS = Limits(MAX_BUFFER_BYTES, workgroup=48 << 10, groups=2**31 - 1)
_SIDE_STREAMS = 24  # for one queue
_ABREAST = 6  # launches of one stage
_STAGED_BYTES = 1 << 27  # of pinned memory for one write
_THREAD_BYTES, _MAX_THREADS = 1 << 21, 8  # for staging


@contextmanager
def _starting() -> Iterator[None]:
    try:
        yield
    except _FAILURES as error:
        raise DeviceError(
            f"no CUDA device can be used ({error}): check that nvidia-smi lists one and that this "
            "process was not forked from one that uses it, or decode on 'wgpu' or 'cpu'"
        ) from error


@_starting()
def count() -> int:
    return int(runtime.getDeviceCount())


@_starting()
def preferred() -> int:
    return int(runtime.getDevice())


@_starting()
def create(number: int) -> Device:
    return _CudaDevice(number)


def _address(buffer: Buffer) -> int:
    address: int = buffer.handle.ptr + buffer.offset
    return address


class CudaMemory(DeviceMemory):
    def __init__(self, device: Device, pointer: Any, size: int) -> None:
        most = device.limits.buffer
        segments = [Buffer(pointer, at, min(size - at, most)) for at in range(0, size or 1, most)]
        super().__init__(device, segments, most)
        self.address = pointer.ptr

    def _write(self, data: Bytes, start: int, cells: Layout | None) -> None:
        """Kernels may be writing what lies among the cells, so that is never touched."""
        if cells is None:
            return super()._write(data, start, None)
        with self.device.queue():
            values = np.ascontiguousarray(cells.plain.over(data, start))
            self.export(cells)[...] = cupy.asarray(values)

    def export(self, layout: Layout) -> Any:
        pointer, size = self.segments[0].handle, layout.dtype.itemsize
        return cupy.ndarray(
            layout.shape, layout.plain.dtype, pointer + layout.offset * size, layout.byte_strides
        )


class _CudaDevice(Device):
    overlaps = True

    def __init__(self, number: int) -> None:
        facts = runtime.getDeviceProperties(number)
        super().__init__(f"cuda:{number}", facts["name"].decode(), _LIMITS, facts["totalGlobalMem"])
        self.number = number
        self.spare_streams: list[Any] = []
        self.stager = ThreadPoolExecutor(1)  # kept, since a thread can take 0.5 ms to start
        self._processors = facts["multiProcessorCount"]
        self._shared_bytes = facts["sharedMemPerBlockOptin"]
        self._compiled = lru_cache(512)(self._compile)

    def _compile(self, kernel: Kernel) -> tuple[Any, int]:
        """With the most workgroups for a thread block. CuPy keeps the machine code on disk."""
        function = cupy.RawKernel(Cuda(kernel).source(), kernel.name)
        size = 4 * kernel.workgroup_words
        try:
            function.compile()
        except (RuntimeError, OSError, ImportError) as error:
            raise DeviceError(f"CuPy cannot compile kernels ({error}): install NVRTC") from error
        # Two thread blocks should fit a processor.
        most = MAX_WARPS if kernel.lanes == WARP else 1
        rows = min(max((self._shared_bytes - 1024) // max(2 * size, 1), 1), most)
        function.max_dynamic_shared_size_bytes = rows * size
        return function.kernel, rows

    def launch(self, launch: Launch, stream: Any) -> None:
        kernel, groups, buffers, arguments = launch
        function, most = self._compiled(kernel)
        rows = min(-(-groups // (2 * self._processors)), most)
        function(
            (-(-groups // rows),),
            (kernel.lanes, rows),
            (*[handle.ptr + offset for handle, offset, _ in buffers], *arguments, groups),
            stream=stream,
            shared_mem=4 * kernel.workgroup_words * rows,
        )

    @contextmanager
    def _queue(self) -> Iterator[Queue]:
        try:
            with cupy.cuda.Device(self.number):
                queue = _CudaQueue(self)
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

    def allocate(self, queue: Queue, size: int, recurring: bool = False) -> DeviceMemory:
        return CudaMemory(self, queue.allocate(size).handle, padded(size))


class _CudaQueue(Queue):
    def __init__(self, device: _CudaDevice) -> None:
        self._device, self._spare = device, device.spare_streams
        self._stream = cupy.cuda.get_current_stream()
        self._busy: list[Any] = []  # side streams that this one has yet to wait for
        self._writers: list[tuple[Any, Future[None]]] = []  # writes on a stream and thread apart
        self._held: list[Any] = []  # device memory that work may still be using
        self._pinned: list[Any] = []  # and host memory

    def wait(self) -> None:
        try:
            self._await_writes()
        finally:
            # Even after an interruption, no helper may be left with this queue's memory.
            futures.wait([writer for _, writer in self._writers])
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

    def hold(self, owner: object) -> None:
        # The pool knows nothing of the side streams, so nothing may go back to it early.
        self._held.append(owner)

    def allocate(self, size: int) -> Buffer:
        self.hold(pointer := cupy.cuda.alloc(padded(size)))
        return Buffer(pointer, 0, padded(size))

    def zeros(self, size: int) -> Buffer:
        buffer = self.allocate(size)
        runtime.memsetAsync(_address(buffer), 0, size, self._stream.ptr)
        return buffer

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

        def send(stream: Any) -> None:
            for place, data in pieces:
                if (low := max(place, start)) < (high := min(place + len(data), stop)):
                    count = min((high - low) // _THREAD_BYTES + 1, threads, _MAX_THREADS)
                    _native.copy_bytes(
                        data[low - place : high - place], staged[low - start :], count
                    )
            runtime.setDevice(self._device.number)
            upward = runtime.memcpyHostToDevice
            runtime.memcpyAsync(address + start, pinned.ptr, stop - start, upward, stream.ptr)

        self._pinned.append(pinned)
        if stop - start < _THREAD_BYTES or len(pieces) > 1:
            return send(self._stream)
        stream = self._side_stream()
        try:
            self._writers.append((stream, self._device.stager.submit(send, stream)))
        except RuntimeError:  # at exit, or past the system's limit on threads
            self._device.stager.shutdown(wait=False)  # so that it never runs what it has queued
            send(self._stream)

    def _await_writes(self) -> None:
        while self._writers:
            stream, writer = self._writers[-1]
            writer.exception()  # which waits for it
            self._writers.pop()
            writer.result()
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
            for turn, launch in enumerate(launches):
                self._device.launch(launch, streams[turn % len(streams)])
            for other in others:
                _follow(streams[0], other)

    def read(self, source: Buffer, start: int, out: Bytes) -> None:
        self._await_writes()
        for stream in self._busy:
            _follow(self._stream, stream)
        address, kind = _address(source) + start, runtime.memcpyDeviceToHost
        runtime.memcpyAsync(out.ctypes.data, address, len(out), kind, self._stream.ptr)
        self.wait()


def _follow(stream: Any, leader: Any) -> None:
    stream.wait_event(leader.record(cupy.cuda.Event(disable_timing=True)))
