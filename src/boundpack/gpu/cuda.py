"""CUDA, through CuPy. Work goes on CuPy's current stream, with memory from its pools."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import numpy as np

from ..errors import DeviceError
from ..ir.cuda import Cuda
from ..ir.kernel import Kernel
from ..sources import Bytes
from ..tensor.memory import Layout
from ..tensor.tensor import Tensor
from ..workers import Workers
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
_SIDE_STREAMS = 3
_STAGED_BYTES = 1 << 27  # of pinned memory for one write
_CHUNK_BYTES = 1 << 21  # that one thread stages at a time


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
    def __init__(self, number: int) -> None:
        facts = runtime.getDeviceProperties(number)
        super().__init__(f"cuda:{number}", facts["name"].decode(), _LIMITS, facts["totalGlobalMem"])
        self.number = number
        # A set for each queue at work, so that threads do not wait for each other.
        self._idle_streams: list[list[Any]] = []

    @contextmanager
    def _queue(self) -> Iterator[Queue]:
        try:
            with cupy.cuda.Device(self.number):
                try:
                    sides = self._idle_streams.pop()
                except IndexError:
                    sides = [cupy.cuda.Stream(non_blocking=True) for _ in range(_SIDE_STREAMS)]
                queue = _CudaQueue(self.number, sides)
                try:
                    yield queue
                finally:
                    queue.wait()
                    self._idle_streams.append(sides)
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
    def __init__(self, number: int, sides: list[Any]) -> None:
        self._number, self._sides = number, sides
        self._stream = cupy.cuda.get_current_stream()
        self._staging: list[Any] = []  # pinned memory that copies may still be reading

    def wait(self) -> None:
        # An exception can leave a side stream with work that this one does not wait for.
        for stream in (self._stream, *self._sides):
            stream.synchronize()
        self._staging.clear()

    def allocate(self, size: int) -> Buffer:
        return Buffer(cupy.cuda.alloc(padded(size)), 0, padded(size))

    def write(self, target: Buffer, pieces: Sequence[tuple[int, Bytes]], threads: int = 1) -> None:
        chunks = _chunks(pieces)
        at_once = _STAGED_BYTES // _CHUNK_BYTES
        for first in range(0, len(chunks), at_once):
            if first:
                self.wait()
            self._stage(_address(target), chunks[first : first + at_once], threads)

    def _stage(self, address: int, chunks: list[list[tuple[int, Bytes]]], threads: int) -> None:
        """Pageable memory uploads several times slower than threads can copy it to pinned."""
        start, (last, tail) = chunks[0][0][0], chunks[-1][-1]
        pinned = cupy.cuda.alloc_pinned_memory(last + len(tail) - start)
        self._staging.append(pinned)
        staged = np.frombuffer(pinned, np.uint8)
        # Other threads may have another default stream, so they get a named one.
        stream = self._stream if len(chunks) == 1 else self._sides[0]

        def send(chunk: list[tuple[int, Bytes]]) -> None:
            first, end = chunk[0][0], chunk[-1][0] + len(chunk[-1][1])
            for place, data in chunk:
                staged[place - start : place - start + len(data)] = data
            runtime.setDevice(self._number)
            source, upward = pinned.ptr + first - start, runtime.memcpyHostToDevice
            runtime.memcpyAsync(address + first, source, end - first, upward, stream.ptr)

        if len(chunks) == 1:
            return send(chunks[0])
        _follow(stream, self._stream)
        with Workers(min(threads, 8)) as workers:
            workers.map(send, chunks)
        _follow(self._stream, stream)

    def copy(self, target: Buffer, copies: Sequence[Copy]) -> None:
        address, kind, stream = _address(target), runtime.memcpyDeviceToDevice, self._stream.ptr
        for source, start, place, size in copies:
            runtime.memcpyAsync(address + place, _address(source) + start, size, kind, stream)

    def run(self, stages: Sequence[Sequence[Launch]]) -> None:
        for launches in stages:
            streams = [self._stream, *self._sides][: len(launches)]
            for side in streams[1:]:
                _follow(side, self._stream)
            for turn, (kernel, groups, buffers, arguments) in enumerate(launches):
                values = (*map(_address, buffers), *map(np.uint32, arguments))
                stream = streams[turn % len(streams)]
                _compiled(kernel)((groups,), (kernel.lanes,), values, stream=stream)
            for side in streams[1:]:
                _follow(self._stream, side)

    def read(self, source: Buffer, start: int, out: Bytes) -> None:
        address, kind = _address(source) + start, runtime.memcpyDeviceToHost
        runtime.memcpyAsync(out.ctypes.data, address, len(out), kind, self._stream.ptr)
        self._stream.synchronize()
        self._staging.clear()


def _follow(stream: Any, leader: Any) -> None:
    stream.wait_event(leader.record(cupy.cuda.Event(disable_timing=True)))


def _chunks(pieces: Sequence[tuple[int, Bytes]]) -> list[list[tuple[int, Bytes]]]:
    """The pieces, cut and gathered by the stretch of the target that they fall in."""
    chunks: dict[int, list[tuple[int, Bytes]]] = {}
    for place, data in pieces:
        while len(data):
            number, inside = divmod(place, _CHUNK_BYTES)
            size = _CHUNK_BYTES - inside
            chunks.setdefault(number, []).append((place, data[:size]))
            place, data = place + size, data[size:]
    return list(chunks.values())
