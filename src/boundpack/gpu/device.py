"""What a back end provides: memory, and a queue of copies and kernels."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._util.sources import Bytes
from ..errors import DeviceError
from ..ir.kernel import Kernel
from ..memory.base import Access, Lease, Memory
from ..memory.layout import Layout

if TYPE_CHECKING:
    from .driver import Driver

MAX_BUFFER_BYTES = 1 << 31  # kernels count elements in 32 bits


class OutOfMemoryError(DeviceError):
    """Less at a time may still work."""


class Limits(NamedTuple):
    buffer: int  # bytes that a kernel can reach through one buffer; a multiple of 256
    workgroup: int  # bytes of workgroup memory
    groups: int  # workgroups in one dispatch; a longer launch takes several


class Buffer(NamedTuple):
    handle: Any  # the back end's own, which keeps the memory alive
    offset: int
    size: int


class Launch(NamedTuple):
    kernel: Kernel
    groups: int
    buffers: tuple[Buffer, ...]
    arguments: tuple[int, ...]
    slack: int = 0  # how many of the following stages need not wait for it


class Queue(ABC):
    """Work is done in the order given, but for writes in a row, which must not overlap.

    A read waits for everything, and so does leaving the queue's block. Until then it keeps the
    buffers that it has allocated, and what it was given to write must not change.
    """

    @abstractmethod
    def allocate(self, size: int) -> Buffer:
        """The content is undefined."""

    def hold(self, owner: object) -> None:  # noqa: B027
        """Keeps the owner of some buffers until the work is done, where the back end would not."""

    def scratch(self, size: int) -> Buffer:
        """Memory that serves for one run."""
        return self.allocate(size)

    @abstractmethod
    def write(self, target: Buffer, pieces: Sequence[tuple[int, Bytes]], threads: int = 1) -> None:
        """Puts bytes at rising places. What lies between and just around them is undefined."""

    @abstractmethod
    def copy(self, target: Buffer, sources: Sequence[Buffer], spans: NDArray[np.int64]) -> None:
        """For each source: a start there, a place in the target and a size, all multiples of 4."""

    @abstractmethod
    def run(self, stages: Sequence[Sequence[Launch]]) -> None:
        """The launches of one stage may run side by side. No slack reaches past the last stage."""

    @abstractmethod
    def read(self, source: Buffer, start: int, out: Bytes) -> None:
        pass

    def zeros(self, size: int) -> Buffer:
        return self.upload(np.zeros(size, np.uint8))

    def upload(self, data: np.ndarray[Any, Any]) -> Buffer:
        buffer = self.allocate(data.nbytes)
        self.write(buffer, [(0, data.reshape(-1).view(np.uint8))])
        return buffer


class Device(ABC):
    most_trips = 2**63  # of all of a kernel's loops together, before the driver ends them
    write_unit = 1  # bytes
    handle: Any = None  # the back end's own

    def __init__(self, name: str, description: str, limits: Limits, capacity: int = 0) -> None:
        """`capacity` is the device's memory in bytes, where that is known."""
        self.name, self.description = name, description
        self.limits, self.capacity = limits, capacity
        self._process = os.getpid()

    def check_process(self) -> None:
        if os.getpid() != self._process:
            raise DeviceError(
                f"{self.name} was opened before this process was forked, and cannot be used in it: "
                "start processes with the 'spawn' method, or decode there on 'cpu'"
            )

    def queue(self) -> AbstractContextManager[Queue]:
        """Within the block, the back end's failures become `DeviceError`."""
        self.check_process()
        return self._queue()

    def turn(self, blocking: bool) -> AbstractContextManager[object]:
        """Where queues take turns, this waits for one, or raises `BlockingIOError`."""
        return nullcontext()

    @abstractmethod
    def _queue(self) -> AbstractContextManager[Queue]: ...

    def allocate(self, queue: Queue, size: int, recurring: bool = False) -> "DeviceMemory":
        """Memory of any size. It is `recurring` if as much may be wanted again once it has gone."""
        most = self.limits.buffer
        starts = range(0, max(size, 1), most)
        return DeviceMemory(self, [queue.allocate(min(size - at, most)) for at in starts], most)

    @property
    def driver(self) -> "Driver":
        raise DeviceError(f"{self.name} can only decode: encode on 'cuda' or 'cpu'")

    def out_of_memory(self) -> OutOfMemoryError:
        return OutOfMemoryError(
            f"{self.name} ({self.description}) has too little free memory: "
            "free some, take a smaller region or part_size, or use 'cpu'"
        )


class DeviceMemory(Memory):
    """Cut into segments that a kernel can reach, all but the last of one size.

    The CPU maps a copy, which is written back as the mapping ends.
    """

    in_place, read_only = False, False

    def __init__(self, device: Device, segments: list[Buffer], segment_size: int) -> None:
        super().__init__(sum(it.size for it in segments))
        self.device, self.segments, self.segment_size = device, segments, segment_size
        self.device_name, self.kind = device.name, device.name.partition(":")[0]

    def stretches(self, start: int, stop: int) -> Iterator[tuple[Buffer, int, slice]]:
        """A range's share of each segment: where it starts there, and its place in the range."""
        at = start
        while at < stop:
            number, inside = divmod(at, self.segment_size)
            end = min(stop, at - inside + self.segment_size)
            yield self.segments[number], inside, slice(at - start, end - start)
            at = end

    def read(self, start: int, stop: int) -> Bytes:
        data = np.empty(stop - start, np.uint8)
        with self.device.queue() as queue:
            for segment, inside, place in self.stretches(start, stop):
                queue.read(segment, inside, data[place])
        return data

    def begin(
        self, access: Access, span: range, cells: Layout | None, blocking: bool
    ) -> tuple[Bytes, Lease]:
        with self.device.turn(blocking):
            data = self.read(span.start, span.stop)
        return data, Lease(partial(self._write, data, span.start, cells) if "w" in access else None)

    def store(self, layout: Layout, values: np.ndarray[Any, Any]) -> bool:
        if dense := layout.is_dense():
            data = np.ascontiguousarray(values, layout.dtype).reshape(-1).view(np.uint8)
            self._write(data, layout.byte_span.start, None)
        return dense

    def _write(self, data: Bytes, start: int, cells: Layout | None) -> None:
        """Other views may have changed what lies among `cells`, or in the same word."""
        unit, stop = self.device.write_unit, start + len(data)
        low, high = start // unit * unit, -(-stop // unit) * unit
        # A back end that needs this merge runs one queue at a time.
        with self.device.queue() as queue:
            if cells or (low, high) != (start, stop):
                merged = self.read(low, high)
                if cells:
                    cells.over(merged, low)[...] = cells.over(data, start)
                else:
                    merged[start - low : stop - low] = data
                data = merged
            for segment, inside, place in self.stretches(low, high):
                queue.write(segment, [(inside, data[place])])

    def webgpu(self) -> tuple[Any, Any]:
        if self.kind != "wgpu":
            return super().webgpu()
        if len(self.segments) > 1:
            raise BufferError(
                f"the tensor is larger than a buffer, and lies in {len(self.segments)}"
            )
        return self.device.handle, self.segments[0].handle


def padded(size: int) -> int:
    """Whole words, and at least one."""
    return max(size + 3 & ~3, 4)
