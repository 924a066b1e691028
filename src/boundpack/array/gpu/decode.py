"""Reads selections from streams on one device into tensors."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

from ..._util.boxes import Shape
from ..._util.progress import Progress
from ...errors import naming_stream
from ...gpu.device import Device, OutOfMemoryError, Queue
from ...outputs.gpu import Outputs, given_tensors, rows_of
from ...outputs.rules import require_flags
from ...tensor.tensor import form_of, label
from ..header import Header
from .decoder import Decoder, Request
from .device_stream import DeviceStream
from .outputs import check_fit, new_tensors

__all__ = ["DeviceStream", "Request", "read_many", "read_one"]

# Bytes for each buffer of a batch. The most takes 512^3 cells, whose blocks just fill a large GPU.
_MAX_ROOM, _MIN_ROOM = 5 << 28, 1 << 22


def read_one(request: Request, out: Any, threads: int, progress: Progress) -> Any:
    return read_many([request], None if out is None else [out], threads, progress)[0]


def read_many(requests: Sequence[Request], out: Any, threads: int, progress: Progress) -> Any:
    """`out` is a list with an output for each request, or one output with a row for each."""
    device = requests[0].origin.device
    room, outputs = min(_MAX_ROOM, device.limits.buffer), list[Outputs]()
    wanted = [(origin.stream.header, selection.shape) for origin, selection in requests]
    with ExitStack() as mappings:
        while True:
            try:
                with device.queue() as queue:
                    outputs = outputs or outputs_for(device, queue, wanted, out, mappings)
                    Decoder(device, queue, room, threads, progress).decode(requests, outputs)
                break
            except OutOfMemoryError:
                if (room := room // 4) < _MIN_ROOM:
                    raise
        for fence in {form_of(values).memory.fence for values, _ in outputs}:
            fence.advance()
        results = [values for values, _ in outputs] if out is None else out
        outputs.clear()  # a foreign buffer is unmapped only once nothing refers to it
    progress.report(1.0)
    return results


def outputs_for(
    device: Device,
    queue: Queue,
    wanted: Sequence[tuple[Header, Shape]],
    out: Any,
    mappings: ExitStack,
) -> list[Outputs]:
    if out is None:
        return [(tensor, tensor.mask) for tensor in new_tensors(device, queue, wanted)]
    if isinstance(out, list):
        outputs = []
        for number, its in enumerate(out):
            with naming_stream(number, len(out)):
                outputs.append(given_tensors(device, its, mappings))
        labelled = [values for values, _ in outputs]
    else:
        values, mask = given_tensors(device, out, mappings)
        require_flags(mask)
        masks = [None] * len(wanted) if mask is None else rows_of(mask, len(wanted))
        outputs, labelled = list(zip(rows_of(values, len(wanted)), masks)), [values] * len(wanted)
    for number, ((values, mask), (header, shape)) in enumerate(zip(outputs, wanted)):
        with naming_stream(number, len(wanted)):
            check_fit(values, mask, header, shape)
    for tensor, (header, _) in zip(labelled, wanted):
        label(tensor, header.dtype, header.fill_value)
    return outputs
