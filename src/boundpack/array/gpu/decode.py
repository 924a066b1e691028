"""Decodes selections from streams on one device, in as few batches as fit it."""

from collections.abc import Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np

from ...errors import CorruptStreamError, DeviceError, Error, naming_stream
from ...gpu.device import Device, DeviceMemory, OutOfMemoryError, Queue
from ...progress import Progress
from ...tensor.tensor import Tensor, parts_of
from ..payload import DAMAGED_BLOCK
from ..selection import Selection
from .batch import Batch, Read
from .kernels.tasks import Fault
from .origin import Origin
from .outputs import check_fit, given_tensors, new_tensors, rows_of
from .pieces import Side
from .schedule import Schedule
from .walks import Target

# Bytes for each buffer of a batch. The most takes 512^3 cells, whose blocks just fill a large GPU.
_MOST_ROOM, _LEAST_ROOM = 5 << 28, 1 << 22
_EAGER_CELLS = 3 << 24  # worth starting on, while the host still parses the rest
_DAMAGE = {
    Fault.CHECKSUM: DAMAGED_BLOCK,
    Fault.BLOCK_SIZE: "a block has an impossible size",
    Fault.BLOCK_START: "a block does not start as it should",
    Fault.BLOCK_END: "a block does not end where it should",
    Fault.RANGE: "a block holds a value outside its band's range",
    Fault.SPARSE: "a sparse entry is out of place",
}

_Outputs = tuple[Tensor, Tensor | None]


class Request(NamedTuple):
    origin: Origin
    selection: Selection


def read_one(request: Request, out: Any, threads: int, progress: Progress) -> Any:
    return _read([request], None if out is None else [out], threads, progress)[0]


def read_many(requests: Sequence[Request], out: Any, threads: int, progress: Progress) -> Any:
    """`out` is a list with an output for each request, or one output with a row for each."""
    if out is None or isinstance(out, list):
        return _read(requests, out, threads, progress)
    device, count = requests[0].origin.device, len(requests)
    with device.queue():
        values, mask = given_tensors(device, out)
    rows = rows_of(values, count)
    _read(requests, rows if mask is None else [*zip(rows, rows_of(mask, count))], threads, progress)
    return out


def _read(
    requests: Sequence[Request], outs: list[Any] | None, threads: int, progress: Progress
) -> list[Any]:
    device = requests[0].origin.device
    wanted = [(origin.stream.header, selection.shape) for origin, selection in requests]
    with device.queue() as queue:
        if outs is None:
            outs = new_tensors(device, queue, wanted)
            outputs = [(tensor, tensor.mask) for tensor in outs]
        else:
            outputs = [given_tensors(device, out) for out in outs]
            for (values, mask), (header, shape) in zip(outputs, wanted):
                check_fit(values, mask, header, shape)

    room = min(_MOST_ROOM, device.limits.buffer)
    while True:
        try:
            with device.queue() as queue:
                _Decoder(device, queue, room, threads, progress).decode(requests, outputs)
        except OutOfMemoryError:
            if (room := room // 4) < _LEAST_ROOM:
                raise
        else:
            progress.report(1.0)
            return outs


class _Decoder:
    """The host plans the next batch while the device works on those before it."""

    def __init__(
        self, device: Device, queue: Queue, room: int, threads: int, progress: Progress
    ) -> None:
        self._device, self._queue, self._room = device, queue, room
        self._threads, self._progress = threads, progress
        self._memories: dict[DeviceMemory, int] = {}
        self._running_size = 0
        self._planned = self._done = 0.0  # fractions of the work

    def decode(self, requests: Sequence[Request], outputs: Sequence[_Outputs]) -> None:
        self._faults = np.zeros(len(requests), np.uint32)
        self._status = self._queue.upload(self._faults)
        targets = [
            (
                self._target(values, selection),
                mask if mask is None else self._target(mask, selection),
            )
            for (_, selection), (values, mask) in zip(requests, outputs)
        ]
        origin, selection = requests[0]
        # A stream that is read the same way again needs no planning.
        key = (selection.ranges, targets, self._room) if len(requests) == 1 else None
        if (last := origin.last_read) and last[0] == key:
            self._run(last[1])
        else:
            if key and prod(selection.shape) == prod(origin.stream.header.shape):
                sent = origin.sent_ahead(self._queue, self._room, self._threads)
                requests = [Request(sent, selection)]
            only = self._decode_in_batches(requests, targets)
            if key and only and origin.verified:
                origin.last_read = key, only
        self._wait()

    def _target(self, tensor: Tensor, selection: Selection) -> Target:
        memory, layout = parts_of(tensor)
        assert isinstance(memory, DeviceMemory)
        number = self._memories.setdefault(memory, len(self._memories))
        return Target.of(number, memory.segment_size, layout, selection)

    def _decode_in_batches(
        self, requests: Sequence[Request], targets: Sequence[tuple[Target, Target | None]]
    ) -> Schedule | None:
        """Returns the batch, if it took just one."""
        batch, cells, alone = Batch(), 0, True
        for owner, ((origin, selection), (values, mask)) in enumerate(zip(requests, targets)):
            read, (total, parts) = (
                Read(origin, values, mask, owner),
                origin.stream.shares(selection),
            )
            eager = self._device.overlaps and not origin.verified
            for done, (number, shares) in enumerate(parts):
                sides = tuple([Side(share.taken, share.placed.start) for share in shares])
                with naming_stream(owner, len(requests)):
                    pieces = list(origin.pieces(number, sides, self._room))
                for place, piece in enumerate(pieces):
                    if not batch.add(piece, read, self._room):
                        self._submit(batch)
                        batch, cells, alone = Batch(), 0, False
                        batch.add(piece, read, self._room)
                    self._planned = (owner + (done + (place + 1) / len(pieces)) / total) / len(
                        requests
                    )
                cells += prod([len(side.taken) for side in sides])
                if eager and cells >= _EAGER_CELLS:
                    self._submit(batch)
                    batch, cells = Batch(), 0
        last = self._submit(batch) if batch else None
        return last if alone else None

    def _submit(self, batch: Batch) -> Schedule:
        if self._running_size and self._running_size + max(batch.sizes) > self._room:
            self._wait()
        self._run(schedule := batch.send(self._queue, self._threads))
        self._running_size += max(batch.sizes)
        self._done = self._planned
        return schedule

    def _run(self, schedule: Schedule) -> None:
        schedule.run(self._queue, self._status, list(self._memories))

    def _wait(self) -> None:
        faults = self._faults
        self._queue.read(self._status, 0, faults.view(np.uint8))
        for owner in faults.nonzero()[0].tolist():
            with naming_stream(owner, len(faults)):
                raise _error(self._device, Fault(int(faults[owner])))
        self._running_size = 0
        self._progress.report(self._done)


def _error(device: Device, faults: Fault) -> Error:
    if (cause := next(iter(faults))) is Fault.CUT_SHORT:
        return DeviceError(
            f"the driver of {device.name} ({device.description}) stops a shader's loops before "
            "this stream's blocks end: decode on another device"
        )
    return CorruptStreamError(_DAMAGE[cause])
