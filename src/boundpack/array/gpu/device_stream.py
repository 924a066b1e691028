"""A stream as a device sees it: still on the host, or uploaded."""

from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import Self

from ..._util.sources import Bytes
from ...gpu.device import Copy, Device, DeviceMemory, Queue
from ..stream import Stream
from .parts import Part, Setting
from .pieces import Piece, pieces
from .plan import ByteRange
from .schedule import Schedule
from .shares import Side

_WORTH_SENDING_AHEAD = 1 << 20
_PLANS_REMEMBERED = 256


class DeviceStream:
    def __init__(
        self,
        stream: Stream,
        device: Device,
        memory: DeviceMemory | None = None,
        verified: bool = False,
    ) -> None:
        """A verified stream is there to be read many times, so its plans are kept."""
        self.stream, self.device, self.memory, self.verified = stream, device, memory, verified
        self.last_read: tuple[object, Schedule] | None = None

        def plan(number: int, sides: tuple[Side, ...], room: int) -> Iterator[Piece]:
            if part := Part.of(stream, number):
                yield from pieces(part, list(sides), Setting(device.limits, room, verified))

        self.pieces: Callable[[int, tuple[Side, ...], int], Iterable[Piece]] = plan
        if verified:
            self.pieces = lru_cache(_PLANS_REMEMBERED)(lambda *key: tuple(plan(*key)))

    @classmethod
    def uploaded(cls, stream: Stream, device: Device, threads: int) -> Self:
        """For a stream in memory that has been verified."""
        data = stream.source.read([(0, stream.source.size)])
        with device.queue() as queue:
            memory = device.allocate(queue, len(data))
            for segment, inside, share in memory.stretches(0, len(data)):
                queue.write(segment, [(inside, data[share])], threads)
        return cls(stream, device, memory, verified=True)

    def sent_ahead(self, queue: Queue, room: int, threads: int) -> "DeviceStream":
        """For a read of it all. The bytes then travel while the descriptors are parsed."""
        source = self.stream.source
        if self.memory or not source.in_memory or not _WORTH_SENDING_AHEAD <= source.size <= room:
            return self
        memory = self.device.allocate(queue, source.size)
        queue.write(memory.segments[0], [(0, source.read([(0, source.size)]))], threads)
        return DeviceStream(self.stream, self.device, memory)

    def fetch(self, ranges: list[ByteRange], base: int) -> Iterator[tuple[int, Bytes]]:
        """The ranges' bytes from the host, each with its place after `base`."""
        data = self.stream.source.read([(start, stop) for start, stop, _ in ranges])
        for start, stop, place in ranges:
            yield base + place, data[: stop - start]
            data = data[stop - start :]

    def copies(self, ranges: list[ByteRange], base: int) -> Iterator[Copy]:
        """The same from the device, widened to whole words."""
        assert self.memory
        for start, stop, place in ranges:
            for segment, inside, share in self.memory.stretches(start & ~3, stop + 3 & ~3):
                size = share.stop - share.start
                yield Copy(segment, inside, base + (place & ~3) + share.start, size)
