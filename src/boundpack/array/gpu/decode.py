"""Decodes selections from streams on one device, in as few batches as fit it."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...errors import CorruptStreamError, DeviceError, Error, naming_stream
from ...gpu.device import Buffer, Device, DeviceMemory, OutOfMemoryError, Queue
from ...progress import Progress
from ...tensor.tensor import Tensor, parts_of
from ..payload import DAMAGED_BLOCK
from ..selection import Selection
from .batch import Batch, Read
from .kernels.tasks import Fault
from .origin import Origin
from .outputs import check_fit, given_tensors, new_tensors, rows_of
from .pieces import Side
from .walks import Target

# Bytes for each buffer of a batch. The most takes 512^3 cells, whose blocks just fill a large GPU.
_MOST_ROOM, _LEAST_ROOM = 5 << 28, 1 << 22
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
                _decode(
                    device, queue, _batches(requests, outputs, room), len(outs), threads, progress
                )
        except OutOfMemoryError:
            if (room := room // 4) < _LEAST_ROOM:
                raise
        else:
            progress.report(1.0)
            return outs


def _target(tensor: Tensor, selection: Selection) -> Target:
    memory, layout = parts_of(tensor)
    assert isinstance(memory, DeviceMemory)
    return Target.of(memory, layout, selection)


def _batches(
    requests: Sequence[Request], outputs: Sequence[_Outputs], room: int
) -> Iterator[tuple[Batch, float]]:
    """Each with the fraction of the work that is done once it is."""
    batch = Batch(room)
    for owner, ((origin, selection), (values, mask)) in enumerate(zip(requests, outputs)):
        mask_target = None if mask is None else _target(mask, selection)
        read = Read(origin, _target(values, selection), mask_target, owner)
        total, parts = origin.stream.shares(selection)
        for done, (number, shares) in enumerate(parts):
            sides = tuple([Side(share.taken, share.placed.start) for share in shares])
            with naming_stream(owner, len(requests)):
                pieces = list(origin.pieces(number, sides, room))
            for place, piece in enumerate(pieces):
                if batch and not batch.has_room_for(piece.cells.plan):
                    yield batch, (owner + (done + place / len(pieces)) / total) / len(requests)
                    batch = Batch(room)
                batch.add(piece, read)
    if batch:
        yield batch, 1.0


def _decode(
    device: Device,
    queue: Queue,
    batches: Iterator[tuple[Batch, float]],
    count: int,
    threads: int,
    progress: Progress,
) -> None:
    faults = np.zeros(count, np.uint32)
    status = queue.upload(faults)
    running: tuple[tuple[Buffer, ...], float] | None = None

    def finish() -> None:
        nonlocal running
        if running:
            queue.read(status, 0, faults.view(np.uint8))
            for owner in faults.nonzero()[0].tolist():
                with naming_stream(owner, count):
                    raise _error(device, Fault(int(faults[owner])))
            done, running = running[1], None
            progress.report(done)

    # The next batch is planned while the device works on this one.
    for batch, done in batches:
        finish()
        running = batch.submit(queue, status, threads), done
    finish()


def _error(device: Device, faults: Fault) -> Error:
    if (cause := next(iter(faults))) is Fault.CUT_SHORT:
        return DeviceError(
            f"the driver of {device.name} ({device.description}) stops a shader's loops before "
            "this stream's blocks end: decode on another device"
        )
    return CorruptStreamError(_DAMAGE[cause])
