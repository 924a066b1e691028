"""WebGPU, through wgpu: Vulkan, Metal or D3D12."""

import logging
import threading
import weakref
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._util.sources import Bytes
from ..errors import DeviceError
from ..ir.kernel import Kernel, Space
from ..ir.language import table_words
from ..ir.wgsl import Wgsl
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

try:
    import wgpu
except ImportError as error:
    raise DeviceError("decoding on 'wgpu' needs wgpu: install boundpack[wgpu]") from error

_KINDS = ("DiscreteGPU", "IntegratedGPU", "VirtualGPU", "Unknown", "CPU")  # the best first
_BACK_ENDS = ("Vulkan", "Metal", "D3D12")
_RAISED_LIMITS = (
    "max-buffer-size",
    "max-storage-buffer-binding-size",
    "max-compute-workgroup-storage-size",
    "max-compute-workgroups-per-dimension",
)
_BINDINGS = {Space.READ: "read-only-storage", Space.WRITE: "storage", Space.UNIFORM: "uniform"}
_UNIFORM_WORDS = 64  # the alignment that every adapter accepts
_SUBMITTED = 12  # dispatches at a time, so that the GPU works while later ones are encoded
_MOVED_BYTES = 1 << 26  # to or from the host at a time


@cache
def _adapters() -> list[Any]:
    found = [
        adapter
        for adapter in wgpu.gpu.enumerate_adapters_sync()
        if adapter.info["backend_type"] in _BACK_ENDS
    ]
    kinds = {kind: rank for rank, kind in enumerate(_KINDS)}
    return sorted(found, key=lambda it: kinds.get(it.info["adapter_type"], kinds["Unknown"]))


def count() -> int:
    if not _adapters():
        raise DeviceError(
            "wgpu finds no Vulkan, Metal or D3D12 adapter: install the GPU's driver "
            "(on Linux, with the Vulkan loader), or decode on 'cpu'"
        )
    return len(_adapters())


@cache
def preferred() -> int:
    if (info := _adapters()[0].info)["adapter_type"] == "CPU":
        logging.getLogger("boundpack").warning(
            "wgpu finds no GPU, only %s, which runs shaders slowly on the CPU", info["device"]
        )
    return 0


def create(number: int) -> Device:
    return _WgpuDevice(number)


class _Pipeline(NamedTuple):
    handle: Any
    layout: Any
    tables: tuple[Buffer, ...]


class _WgpuDevice(Device):
    write_unit = 4

    def __init__(self, number: int) -> None:
        adapter = _adapters()[number]
        info, granted = adapter.info, {name: adapter.limits[name] for name in _RAISED_LIMITS}
        whole, bound, workgroup, groups = granted.values()
        limits = Limits(min(whole, bound, MAX_BUFFER_BYTES) // 256 * 256, workgroup, groups)
        software = ", in software" * (info["adapter_type"] == "CPU")
        description = f"{info['device']} on {info['backend_type']}{software}"
        super().__init__(f"wgpu:{number}", description, limits)
        if info["device"].startswith("llvmpipe"):
            self.most_trips = 2**16 - 1
        try:
            self.handle = adapter.request_device_sync(required_limits=granted)
        except (wgpu.GPUError, RuntimeError) as error:
            raise DeviceError(f"{description} cannot be opened: {error}") from error
        # A large new buffer takes longer than decoding into it. So the largest scratch so far is
        # kept, and so is the memory of the last tensor to go.
        self.scratch: Buffer | None = None
        self.spare: deque[Buffer] = deque(maxlen=1)
        self.pipeline = lru_cache(512)(self._compile)
        self._layout = cache(self._create_layout)
        self._lock = threading.RLock()

    @contextmanager
    def turn(self, blocking: bool) -> Iterator[None]:
        if not self._lock.acquire(blocking):
            raise BlockingIOError(f"another thread is using {self.name}")
        try:
            yield
        finally:
            self._lock.release()

    @contextmanager
    def _queue(self) -> Iterator[Queue]:
        with self._lock:
            try:
                yield (queue := _WgpuQueue(self))
                queue.flush()
            except wgpu.GPUError as error:
                self.scratch = None
                self.spare.clear()
                if isinstance(error, MemoryError) or "not enough memory" in str(error).lower():
                    raise self.out_of_memory() from error
                raise DeviceError(f"{self.name} failed: {error}") from error

    def allocate(self, queue: Queue, size: int, recurring: bool = False) -> DeviceMemory:
        memory = super().allocate(queue, size)
        if recurring:
            weakref.finalize(memory, self.spare.extend, memory.segments[:1])
        return memory

    def _compile(self, kernel: Kernel) -> _Pipeline:
        words = np.array(table_words(kernel), np.uint32)
        tables = (_WgpuQueue(self).upload(words),) if kernel.tables else ()
        spaces = (*(array.space for array in kernel.buffers), *[Space.READ] * len(tables))
        layout = self._layout(spaces)
        module = self.handle.create_shader_module(code=Wgsl(kernel).source())
        handle = self.handle.create_compute_pipeline(
            layout=self.handle.create_pipeline_layout(bind_group_layouts=[layout]),
            compute={"module": module, "entry_point": "main"},
        )
        return _Pipeline(handle, layout, tables)

    def _create_layout(self, spaces: tuple[Space, ...]) -> Any:
        kinds = [
            {"type": "uniform", "has_dynamic_offset": True},
            *({"type": _BINDINGS[it]} for it in spaces),
        ]
        entries = [
            {"binding": binding, "visibility": wgpu.ShaderStage.COMPUTE, "buffer": kind}
            for binding, kind in enumerate(kinds)
        ]
        return self.handle.create_bind_group_layout(entries=entries)


class _WgpuQueue(Queue):
    def __init__(self, device: _WgpuDevice) -> None:
        self._device, self._handle = device, device.handle
        self._written: Buffer | None = None

    def flush(self) -> None:
        """Until the queue has caught up, wgpu keeps a second copy of all that was written."""
        if self._written:
            self.read(self._written, 0, np.empty(4, np.uint8))

    def allocate(self, size: int) -> Buffer:
        spare, size = self._device.spare, padded(size)
        if spare:
            if (buffer := spare.pop()).size == size:
                return buffer
            spare.append(buffer)
        usage = wgpu.BufferUsage.STORAGE | wgpu.BufferUsage.UNIFORM
        usage |= wgpu.BufferUsage.COPY_SRC | wgpu.BufferUsage.COPY_DST
        return Buffer(self._handle.create_buffer(size=size, usage=usage), 0, size)

    def scratch(self, size: int) -> Buffer:
        device = self._device
        if device.scratch is None or device.scratch.size < size:
            device.scratch = None  # to make room
            device.scratch = self.allocate(size)
        return device.scratch

    def write(self, target: Buffer, pieces: Sequence[tuple[int, Bytes]], threads: int = 1) -> None:
        if not (pieces := [(place, data) for place, data in pieces if len(data)]):
            return
        # Only whole words can be written.
        start, data = pieces[0][0] & ~3, pieces[0][1]
        size = padded(pieces[-1][0] + len(pieces[-1][1])) - start
        if size != len(data) or not data.flags.c_contiguous:
            data = np.zeros(size, np.uint8)
            for place, piece in pieces:
                data[place - start : place - start + len(piece)] = piece
        for at in range(0, size, _MOVED_BYTES):
            if at:
                self.flush()
            self._handle.queue.write_buffer(target.handle, start + at, data[at : at + _MOVED_BYTES])
            self._written = target

    def copy(self, target: Buffer, sources: Sequence[Buffer], spans: NDArray[np.int64]) -> None:
        encoder = self._handle.create_command_encoder()
        for source, (start, place, size) in zip(sources, spans.tolist()):
            encoder.copy_buffer_to_buffer(source.handle, start, target.handle, place, size)
        self._handle.queue.submit([encoder.finish()])

    def run(self, stages: Sequence[Sequence[Launch]]) -> None:
        most = self._device.limits.groups
        dispatches = [
            (launch, first)
            for launches in stages
            for launch in launches
            for first in range(0, launch.groups, most)
        ]
        words = np.zeros((len(dispatches), _UNIFORM_WORDS), np.uint32)
        for row, (launch, first) in zip(words, dispatches):
            row[: 1 + len(launch.arguments)] = first, *launch.arguments
        usage = wgpu.BufferUsage.UNIFORM | wgpu.BufferUsage.COPY_DST
        uniforms = Buffer(self._handle.create_buffer(size=words.nbytes, usage=usage), 0, 256)
        self._handle.queue.write_buffer(uniforms.handle, 0, words)

        bind = cache(self._bind)
        for start in range(0, len(dispatches), _SUBMITTED):
            encoder = self._handle.create_command_encoder()
            commands = encoder.begin_compute_pass()
            for number, (launch, first) in enumerate(dispatches[start : start + _SUBMITTED], start):
                pipeline = self._device.pipeline(launch.kernel)
                group = bind(pipeline.layout, (uniforms, *launch.buffers, *pipeline.tables))
                commands.set_pipeline(pipeline.handle)
                commands.set_bind_group(0, group, [number * uniforms.size])
                commands.dispatch_workgroups(min(launch.groups - first, most))
            commands.end()
            self._handle.queue.submit([encoder.finish()])

    def _bind(self, layout: Any, buffers: tuple[Buffer, ...]) -> Any:
        entries = [
            {"binding": binding, "resource": {"buffer": handle, "offset": offset, "size": size}}
            for binding, (handle, offset, size) in enumerate(buffers)
        ]
        return self._handle.create_bind_group(layout=layout, entries=entries)

    def read(self, source: Buffer, start: int, out: Bytes) -> None:
        self._written = None
        for at in range(0, len(out), _MOVED_BYTES):
            piece, skipped = out[at : at + _MOVED_BYTES], start % 4
            size = padded(skipped + len(piece))
            data = self._handle.queue.read_buffer(source.handle, start + at - skipped, size)
            piece[:] = np.frombuffer(data, np.uint8, len(piece), skipped)
