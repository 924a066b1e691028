"""CUDA, through CuPy. Work goes on CuPy's current stream, with memory from its pools."""

from collections.abc import Iterator, Sequence
from concurrent import futures
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cached_property, lru_cache, partial
from itertools import cycle
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _native
from .._util.sources import Bytes
from ..errors import DeviceError
from ..ir.cuda import Cuda, most_warps
from ..ir.kernel import WARP, Kernel
from ..memory.layout import Layout
from .device import (
    MAX_BUFFER_BYTES,
    Buffer,
    Device,
    DeviceMemory,
    Launch,
    Limits,
    Queue,
    padded,
)
from .driver import Driver

try:
    import cupy
    from cupy.cuda import driver, nvrtc, runtime
except ImportError as error:
    raise DeviceError(
        "'cuda' needs CuPy: install boundpack[cuda12] or boundpack[cuda13], "
        "whichever matches the CUDA version that nvidia-smi shows"
    ) from error

_FAILURES = (
    runtime.CUDARuntimeError,
    driver.CUDADriverError,
    nvrtc.NVRTCError,
    cupy.cuda.compiler.CompileException,
)
_LIMITS = Limits(MAX_BUFFER_BYTES, workgroup=48 << 10, groups=2**31 - 1)
_ABREAST = 12  # launches of one stage
_STAGED_BYTES = 1 << 27  # of pinned memory for one write
_THREAD_BYTES, _MAX_THREADS = 1 << 21, 8  # for staging
_SENT_BYTES = 1 << 22  # of what has been staged, at a time
# Kernels of warps share a processor only if they split its memory alike. The rest is its cache.
_SHARED_PERCENT = 71  # just enough for 16 usual blocks on Hopper

# A call for each of many short copies would take far longer than they do.
_SHORT_COPY = 1 << 18  # bytes
_COPY_EACH = """
extern "C" __global__ void copy_each(const size_t* copies) {
  const size_t* own = copies + 3 * blockIdx.x;
  for (size_t at = 4 * threadIdx.x; at < own[2]; at += 4 * blockDim.x)
    *(unsigned*)(own[1] + at) = *(const unsigned*)(own[0] + at);
}"""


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


def compiled(source: str, name: str, options: tuple[str, ...] = ()) -> Any:
    """CuPy keeps the machine code on disk."""
    function = cupy.RawKernel(source, name, options)
    try:
        function.compile()
    except (RuntimeError, OSError, ImportError) as error:
        raise DeviceError(f"CuPy cannot compile kernels ({error}): install NVRTC") from error
    return function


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
        """With the most workgroups for a thread block, which may take a whole processor."""
        function = compiled(Cuda(kernel).source(), kernel.name)
        size, rows = 4 * kernel.workgroup_words, 1
        if kernel.lanes == WARP:
            function.preferred_shared_memory_carveout = _SHARED_PERCENT
            fitting = self._shared_bytes * _SHARED_PERCENT // 100 // max(size, 1)
            rows = min(max(fitting, 1), most_warps(kernel))
        function.max_dynamic_shared_size_bytes = rows * size
        return function.kernel, rows

    @cached_property
    def copy_each(self) -> Any:
        return compiled(_COPY_EACH, "copy_each").kernel

    @cached_property
    def driver(self) -> Driver:
        from .cuda_driver import CudaDriver

        return CudaDriver(self.number, self._shared_bytes)

    def launch(self, launch: Launch, stream: Any) -> None:
        kernel, groups, buffers, arguments, _ = launch
        function, most = self._compiled(kernel)
        rows = min(-(-groups // self._processors), most)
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
        self._sides: list[Any] = []  # streams; the first takes the long writes
        self._stagers: list[Future[None]] = []  # that the main stream has yet to wait for
        self._held: list[Any] = []  # memory that work may still be using
        self._pinned: list[Any] = []  # that of the last long write

    def wait(self) -> None:
        try:
            self._follow_writes()
        finally:
            # Even after an interruption, no helper may be left with this queue's memory.
            if self._stagers:
                futures.wait(self._stagers)
            for stream in (*self._sides, self._stream):
                stream.synchronize()
            self._spare += self._sides
            self._sides, self._held, self._pinned = [], [], []

    def _side_stream(self, number: int) -> Any:
        while len(self._sides) <= number:
            try:
                self._sides.append(self._spare.pop())
            except IndexError:
                self._sides.append(cupy.cuda.Stream(non_blocking=True))
        return self._sides[number]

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
        if not any(len(data) for _, data in pieces):
            return
        start, stop = pieces[0][0], pieces[-1][0] + len(pieces[-1][1])
        if stop - start < _THREAD_BYTES:
            return self.hold(_send(target, pieces, range(start, stop), 1, self._stream))
        _follow(stream := self._side_stream(0), self._stream)

        def stage() -> None:
            runtime.setDevice(self._device.number)
            for first in range(start, stop, _STAGED_BYTES):
                if self._pinned:
                    stream.synchronize()
                    self._pinned.clear()
                span = range(first, min(first + _STAGED_BYTES, stop))
                self._pinned.append(_send(target, pieces, span, threads, stream))

        try:
            self._stagers.append(self._device.stager.submit(stage))
        except RuntimeError:  # at exit, or past the system's limit on threads
            self._device.stager.shutdown(wait=False)  # so that it never runs what it has queued
            self._follow_writes()
            stage()
            _follow(self._stream, stream)

    def _follow_writes(self) -> None:
        if self._stagers:
            for stager in self._stagers:
                stager.result()
            self._stagers = []
            _follow(self._stream, self._sides[0])

    def copy(self, target: Buffer, sources: Sequence[Buffer], spans: NDArray[np.int64]) -> None:
        self._follow_writes()
        copies = spans.copy()
        copies[:, 0] += [handle.ptr + offset for handle, offset, _ in sources]
        copies[:, 1] += _address(target)
        is_short = copies[:, 2] < _SHORT_COPY
        for source, place, size in copies[~is_short].tolist():
            runtime.memcpyAsync(place, source, size, runtime.memcpyDeviceToDevice, self._stream.ptr)
        if len(short := copies[is_short]):
            listed = _address(self.upload(short))
            self._device.copy_each((len(short),), (1024,), (listed,), stream=self._stream)

    def run(self, stages: Sequence[Sequence[Launch]]) -> None:
        self._follow_writes()
        main, launch, turns = self._stream, self._device.launch, cycle(range(_ABREAST))
        ends: dict[int, list[Any]] = {}  # for each stage, events that the next must wait for
        for number, launches in enumerate(stages):
            start = _mark(main) if len(launches) > 1 else None
            # The last with the least slack takes the main stream, and the others one each.
            leader = min(reversed(launches), key=attrgetter("slack"))
            for it in launches:
                if it is leader:
                    launch(it, main)
                    continue
                (stream := self._side_stream(next(turns))).wait_event(start)
                launch(it, stream)
                ends.setdefault(number + it.slack, []).append(_mark(stream))
            for end in ends.pop(number, ()):
                main.wait_event(end)

    def read(self, source: Buffer, start: int, out: Bytes) -> None:
        self._follow_writes()
        address, kind = _address(source) + start, runtime.memcpyDeviceToHost
        runtime.memcpyAsync(out.ctypes.data, address, len(out), kind, self._stream.ptr)
        self.wait()


def _send(
    target: Buffer, pieces: Sequence[tuple[int, Bytes]], span: range, threads: int, stream: Any
) -> Any:
    """Returns the pinned memory that it uses. Pageable memory would upload several times slower."""
    pinned, sent = cupy.cuda.alloc_pinned_memory(len(span)), 0
    staged, address = np.frombuffer(pinned, np.uint8), _address(target) + span.start

    def send_until(start: int, count: int) -> None:
        nonlocal sent
        size, upward = start + count - sent, runtime.memcpyHostToDevice
        if size:
            runtime.memcpyAsync(address + sent, pinned.ptr + sent, size, upward, stream.ptr)
        sent += size

    for place, data in pieces:
        if (low := max(place, span.start)) < (high := min(place + len(data), span.stop)):
            count, at = (
                min((high - low) // _THREAD_BYTES + 1, threads, _MAX_THREADS),
                low - span.start,
            )
            share, ready = data[low - place : high - place], partial(send_until, at)
            _native.stage_bytes(share, staged[at:], count, _SENT_BYTES, ready)
    send_until(0, len(span))
    return pinned


def _mark(stream: Any) -> Any:
    return stream.record(cupy.cuda.Event(disable_timing=True))


def _follow(stream: Any, leader: Any) -> None:
    stream.wait_event(_mark(leader))
