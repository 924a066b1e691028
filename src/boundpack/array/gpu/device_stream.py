"""A stream as a device sees it: still on the host, or uploaded."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from ... import _native
from ..._util.sources import Bytes, Source
from ...gpu.device import Device, DeviceMemory, Queue
from ..stream import Stream

if TYPE_CHECKING:
    from .schedule import Schedule

_WORTH_SENDING_AHEAD = 1 << 20


def _upload_of(stream: Stream) -> Any:
    return _native.Upload([stream.part(it) for it in range(stream.header.parts)])


class DeviceSource(Source):
    def __init__(self, memory: DeviceMemory, size: int) -> None:
        super().__init__(size)
        self._memory: DeviceMemory | None = memory

    def _read(self, ranges: Sequence[tuple[int, int]]) -> Bytes:
        if (memory := self._memory) is None:
            raise ValueError("the array is closed")
        return np.concatenate([np.empty(0, np.uint8), *(memory.read(*it) for it in ranges)])

    def close(self) -> None:
        self._memory = None


class DeviceStream:
    memory: DeviceMemory | None = None
    segment_size = 0
    _is_resident = False
    last_read: "tuple[object, Schedule] | None" = None

    def __init__(self, stream: Stream, device: Device) -> None:
        self.stream, self.device = stream, device

    @classmethod
    def uploaded(cls, stream: Stream, device: Device, threads: int) -> Self:
        """For a stream in memory that has been verified."""
        with device.queue() as queue:
            self = cls(stream, device)._sent(queue, threads)
        self.upload = _upload_of(stream)
        return self

    @classmethod
    def resident(cls, stream: Stream, memory: DeviceMemory) -> Self:
        """For one that was encoded there."""
        self = cls(stream, memory.device)
        self.memory, self.segment_size, self._is_resident = memory, memory.segment_size, True
        return self

    @cached_property
    def upload(self) -> Any:
        """The planner's, which keeps an uploaded stream's parts and their plans."""
        return _upload_of(self.stream) if self._is_resident else None

    def sent_ahead(self, queue: Queue, room: int, threads: int) -> Self:
        """For a read of it all. The bytes then travel while the descriptors are parsed."""
        source = self.stream.source
        if self.memory or not source.in_memory or not _WORTH_SENDING_AHEAD <= source.size <= room:
            return self
        return self._sent(queue, threads)

    def _sent(self, queue: Queue, threads: int) -> Self:
        sent, source = type(self)(self.stream, self.device), self.stream.source
        data = source.read([(0, source.size)])
        sent.memory = memory = self.device.allocate(queue, len(data))
        sent.segment_size = memory.segment_size
        for segment, inside, share in memory.stretches(0, len(data)):
            queue.write(segment, [(inside, data[share])], threads)
        return sent

    def fetch(self, ranges: list[tuple[int, int, int]]) -> Iterator[tuple[int, Bytes]]:
        """From a start, a stop and a place for each range, to each one's place and bytes."""
        data = self.stream.source.read([(start, stop) for start, stop, _ in ranges])
        for start, stop, place in ranges:
            yield place, data[: stop - start]
            data = data[stop - start :]
