"""What a back end provides: memory, and a queue of copies and kernels."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import numpy as np

from ..errors import DeviceError
from ..ir.kernel import Kernel
from ..sources import Bytes
from ..tensor.memory import Layout, Memory
from ..tensor.tensor import Tensor

MOST_BUFFER_BYTES = 1 << 31  # kernels count elements in 32 bits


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


class Copy(NamedTuple):
    """All three numbers are multiples of four."""

    source: Buffer
    start: int
    place: int  # in the target
    size: int


class Queue(ABC):
    """Work starts in the order given. A run waits for writes and copies, but not for other runs.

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
    def copy(self, target: Buffer, copies: Sequence[Copy]) -> None: ...

    @abstractmethod
    def run(self, stages: Sequence[Sequence[Launch]]) -> None:
        """The launches of one stage may run side by side."""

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
    overlaps = False  # whether several runs can be at work at once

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

    @abstractmethod
    def _queue(self) -> AbstractContextManager[Queue]: ...

    def allocate(self, queue: Queue, size: int, recurring: bool = False) -> "DeviceMemory":
        """Memory of any size. It is `recurring` if as much may be wanted again once it has gone."""
        most = self.limits.buffer
        starts = range(0, max(size, 1), most)
        return DeviceMemory(self, [queue.allocate(min(size - at, most)) for at in starts], most)

    def adopt(self, array: Any) -> Tensor:
        """A tensor over another library's array, once the work queued on that is done."""
        raise TypeError(f"out must be a Tensor on {self.name}, not {type(array).__name__}")

    def out_of_memory(self) -> OutOfMemoryError:
        return OutOfMemoryError(
            f"{self.name} ({self.description}) has too little free memory: "
            "free some, read a smaller region, or decode on 'cpu'"
        )


class DeviceMemory(Memory):
    """Cut into segments that a kernel can reach, all but the last of one size."""

    def __init__(self, device: Device, segments: list[Buffer], segment_size: int) -> None:
        self.device, self.segments, self.segment_size = device, segments, segment_size

    @property
    def device_name(self) -> str:
        return self.device.name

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

    def export(self, layout: Layout) -> Any:
        raise BufferError(f"a tensor on {self.device_name} cannot be shared: use numpy.asarray")


def padded(size: int) -> int:
    """Whole words, and at least one."""
    return max(size + 3 & ~3, 4)
