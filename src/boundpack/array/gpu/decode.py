"""Reads selections from streams on one device into tensors."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

from ..._util.progress import Progress
from ...gpu.device import OutOfMemoryError
from .decoder import Decoder, Request
from .device_stream import DeviceSource, DeviceStream
from .outputs import Targets, Wanted, given_targets, new_targets, new_tensors

__all__ = ["DeviceSource", "DeviceStream", "read_into", "read_many", "read_one"]

# Bytes for each buffer of a batch. The most takes 512^3 cells, whose blocks just fill a large GPU.
_MAX_ROOM, _MIN_ROOM = 5 << 28, 1 << 22


def read_one(request: Request, out: Any, threads: int, progress: Progress) -> Any:
    return read_many([request], None if out is None else [out], threads, progress)[0]


def read_many(requests: Sequence[Request], out: Any, threads: int, progress: Progress) -> Any:
    """`out` is a list with an output for each request, or one output with a row for each."""
    wanted = [(it := origin.stream.header, (taken or it).shape) for origin, taken in requests]
    if out is None:
        out = _decode(requests, [], wanted, threads, progress)
    else:
        # A foreign buffer is unmapped only once nothing refers to it, so no name holds the targets.
        with ExitStack() as mappings:
            device = requests[0][0].device
            read_into(requests, given_targets(device, wanted, out, mappings), threads, progress)
    progress.report(1.0)
    return out


def read_into(
    requests: Sequence[Request], targets: Sequence[Targets], threads: int, progress: Progress
) -> None:
    _decode(requests, targets, [], threads, progress)


def _decode(
    requests: Sequence[Request],
    targets: Sequence[Targets],
    new: Wanted,
    threads: int,
    progress: Progress,
) -> list[Any]:
    """Into the targets, or else into new tensors, which it returns."""
    device = requests[0][0].device
    room = min(_MAX_ROOM, device.limits.buffer)
    while True:
        try:
            with device.queue() as queue:
                targets = targets or new_targets(device, queue, new)
                decoder = Decoder(device, queue, room, threads, progress)
                decoder.start(requests, targets)
                tensors = new_tensors(targets, new)  # while the device works
                fences = {values[0].fence for values, _ in targets}
                decoder.check()
            break
        except OutOfMemoryError:
            if (room := room // 4) < _MIN_ROOM:
                raise
    for fence in fences:
        fence.advance()
    return tensors
