"""Runs one call's pieces in batches. The host plans each while the device works on the last."""

from collections.abc import Iterator, Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np

from ..._util.progress import Progress
from ...errors import CorruptStreamError, DeviceError, Error, naming_stream
from ...gpu.device import Device, DeviceMemory, Queue
from ...outputs.gpu import Outputs
from ...tensor.tensor import Tensor, form_of
from ..selection import Selection
from .batch import Batch, Read
from .device_stream import DeviceStream
from .kernels.tasks import Fault
from .output_copy import Target
from .pieces import Piece
from .schedule import Schedule
from .shares import shares

_EAGER_CELLS = 1 << 26  # worth starting on, while the host still parses the rest
_DAMAGE = {
    Fault.CHECKSUM: "the stream is damaged: a block's checksum does not match",
    Fault.BLOCK_SIZE: "a block has an impossible size",
    Fault.BLOCK_START: "a block does not start as it should",
    Fault.SYMBOL: "a program's symbol does not hold its slot",
    Fault.BLOCK_END: "a block does not end where it should",
    Fault.RANGE: "a block holds a value outside its band's range",
    Fault.SPARSE: "a sparse entry is out of place",
}


class Request(NamedTuple):
    origin: DeviceStream
    selection: Selection


class Decoder:
    def __init__(
        self, device: Device, queue: Queue, room: int, threads: int, progress: Progress
    ) -> None:
        """`room` is the most bytes of each kind of buffer that may be in use at once."""
        self._device, self._queue, self._room = device, queue, room
        self._threads, self._progress = threads, progress
        self._memories: dict[DeviceMemory, int] = {}

    def decode(self, requests: Sequence[Request], outputs: Sequence[Outputs]) -> None:
        self._faults = np.zeros(len(requests), np.uint32)
        self._status = self._queue.zeros(self._faults.nbytes)
        reads = [
            Read(origin, selection, self._target(values, selection), self._target(mask, selection))
            for (origin, selection), (values, mask) in zip(requests, outputs)
        ]
        if len(reads) > 1:
            self._run_batches(reads)
        else:
            self._run_single(*reads)

    def _target(self, tensor: Tensor[Any] | None, selection: Selection) -> Target | None:
        if tensor is None:
            return None
        memory, layout = form_of(tensor)[:2]
        assert isinstance(memory, DeviceMemory)
        number = self._memories.setdefault(memory, len(self._memories))
        return Target.of(number, memory.segment_size, layout, selection)

    def _run_single(self, read: Read) -> None:
        origin, key = read.origin, (read.selection.ranges, read.values, read.mask, self._room)
        if (last := origin.last_read) and last[0] == key:
            self._run(last[1])
            return self._check()
        if prod(read.selection.shape) == prod(origin.stream.header.shape):
            read = read._replace(origin=origin.sent_ahead(self._queue, self._room, self._threads))
        if (only := self._run_batches([read])) and origin.verified:
            origin.last_read = key, only

    def _run_batches(self, reads: Sequence[Read]) -> Schedule | None:
        """Returns the batch once it is done, if it took just one."""
        only, running, done = None, 0, 0.0
        for number, (batch, planned) in enumerate(self._batches(reads)):
            if running and running + max(batch.sizes) > self._room:
                self._check()
                self._progress.report(done)
                running = 0
            self._run(schedule := batch.send(self._queue, self._threads))
            only = None if number else schedule
            running, done = running + max(batch.sizes), planned
        self._check()
        return only

    def _batches(self, reads: Sequence[Read]) -> Iterator[tuple[Batch, float]]:
        """Each with the fraction of the work that is done once it is."""
        batch, done = Batch(), 0.0
        for owner, read in enumerate(reads):
            eager = self._device.overlaps and not read.origin.verified
            for piece, share in self._pieces(read, owner, len(reads)):
                if not batch.add(piece, read, owner, self._room):
                    yield batch, done
                    (batch := Batch()).add(piece, read, owner, self._room)
                done = (owner + share) / len(reads)
                if eager and batch.cells >= _EAGER_CELLS:
                    yield batch, done
                    batch = Batch()
        if batch:
            yield batch, done

    def _pieces(self, read: Read, owner: int, count: int) -> Iterator[tuple[Piece, float]]:
        header = read.origin.stream.header
        (total, tiles), each = shares(header, read.selection), header.parts_per_tile
        for done, (tile, sides) in enumerate(tiles):
            with naming_stream(owner, count):
                numbers = range(tile * each, (tile + 1) * each)
                pieces = [it for n in numbers for it in read.origin.pieces(n, sides, self._room)]
            for place, piece in enumerate(pieces, 1):
                yield piece, (done + place / len(pieces)) / total

    def _run(self, schedule: Schedule) -> None:
        # Another thread may drop a remembered schedule, whose buffers the queue does not hold.
        self._queue.hold(schedule)
        schedule.run(self._queue, self._status, list(self._memories))

    def _check(self) -> None:
        """Waits for the device, and raises what it has found."""
        faults = self._faults
        self._queue.read(self._status, 0, faults.view(np.uint8))
        for owner in faults.nonzero()[0].tolist():
            with naming_stream(owner, len(faults)):
                raise self._error(next(iter(Fault(int(faults[owner])))))

    def _error(self, cause: Fault) -> Error:
        if cause is not Fault.CUT_SHORT:
            return CorruptStreamError(_DAMAGE[cause])
        return DeviceError(
            f"the driver of {self._device.name} ({self._device.description}) stops a shader's "
            "loops before this stream's blocks end: decode on another device"
        )
