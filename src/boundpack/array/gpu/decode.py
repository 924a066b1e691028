"""Reads selections from streams on one device into tensors."""

from collections.abc import Sequence
from typing import Any

from ...gpu.device import Device, OutOfMemoryError, Queue
from ...progress import Progress
from .decoder import Decoder, Request
from .outputs import Outputs, check_fit, given_tensors, new_tensors, rows_of

__all__ = ["Request", "read_many", "read_one"]

# Bytes for each buffer of a batch. The most takes 512^3 cells, whose blocks just fill a large GPU.
_MOST_ROOM, _LEAST_ROOM = 5 << 28, 1 << 22


def read_one(request: Request, out: Any, threads: int, progress: Progress) -> Any:
    return read_many([request], None if out is None else [out], threads, progress)[0]


def read_many(requests: Sequence[Request], out: Any, threads: int, progress: Progress) -> Any:
    """`out` is a list with an output for each request, or one output with a row for each."""
    device = requests[0].origin.device
    room, outputs = min(_MOST_ROOM, device.limits.buffer), list[Outputs]()
    while True:
        try:
            with device.queue() as queue:
                outputs = outputs or _outputs(device, queue, requests, out)
                Decoder(device, queue, room, threads, progress).decode(requests, outputs)
            break
        except OutOfMemoryError:
            if (room := room // 4) < _LEAST_ROOM:
                raise
    progress.report(1.0)
    return [values for values, _ in outputs] if out is None else out


def _outputs(device: Device, queue: Queue, requests: Sequence[Request], out: Any) -> list[Outputs]:
    wanted = [(origin.stream.header, selection.shape) for origin, selection in requests]
    if out is None:
        return [(tensor, tensor.mask) for tensor in new_tensors(device, queue, wanted)]
    if isinstance(out, list):
        outputs = [given_tensors(device, its) for its in out]
    else:
        values, mask = given_tensors(device, out)
        masks = [None] * len(wanted) if mask is None else rows_of(mask, len(wanted))
        outputs = list(zip(rows_of(values, len(wanted)), masks))
    for (values, mask), (header, shape) in zip(outputs, wanted):
        check_fit(values, mask, header, shape)
    return outputs
