"""Runs one call's reads in batches, which native/gpu_plans/ makes."""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from ... import _native
from ..._util.progress import Progress
from ...errors import CorruptStreamError, DeviceError, Error, naming_stream
from ...gpu.device import Device, DeviceMemory, Queue
from ..selection import Selection
from .device_stream import DeviceStream
from .kernels.tasks import Fault
from .outputs import Targets
from .schedule import Schedule

_DAMAGE = {
    Fault.CHECKSUM: "the stream is damaged: a block's checksum does not match",
    Fault.BLOCK_SIZE: "a block has an impossible size",
    Fault.BLOCK_START: "a block does not start as it should",
    Fault.SYMBOL: "a program's symbol does not hold its slot",
    Fault.BLOCK_END: "a block does not end where it should",
    Fault.RANGE: "a block holds a value outside its band's range",
    Fault.SPARSE: "a sparse entry is out of place",
}

Request = tuple[DeviceStream, Selection | None]  # None takes it all


class Decoder:
    def __init__(
        self, device: Device, queue: Queue, room: int, threads: int, progress: Progress
    ) -> None:
        """`room` is the most bytes of each kind of buffer that may be in use at once."""
        self._device, self._queue, self._room = device, queue, room
        self._threads, self._progress = threads, progress

    def start(self, requests: Sequence[Request], targets: Sequence[Targets]) -> None:
        """Returns while the device works on the last batch."""
        self._faults = np.zeros(len(requests), np.uint32)
        self._status = self._queue.zeros(self._faults.nbytes)
        (origin, selection), (values, mask) = requests[0], targets[0]
        if len(requests) > 1:
            self._run_batches(requests, targets)
        elif not origin.upload:
            if selection is None or prod(selection.shape) == prod(origin.stream.header.shape):
                origin = origin.sent_ahead(self._queue, self._room, self._threads)
            self._run_batches([(origin, selection)], targets)
        else:
            memories = list(dict.fromkeys([it[0] for it in (values, mask) if it]))
            places = [it and (it[0].segment_size, *it[1:]) for it in (values, mask)]
            key = selection, places, len(memories), self._room
            if (last := origin.last_read) and last[0] == key:
                self._run(last[1], memories)
            elif only := self._run_batches(requests, targets):
                origin.last_read = key, only

    def _run_batches(
        self, requests: Sequence[Request], targets: Sequence[Targets]
    ) -> Schedule | None:
        """Returns the batch, if it takes just one."""
        origins, limits = [origin for origin, _ in requests], self._device.limits
        reads = [
            (origin.stream.native, origin.segment_size, origin.upload, selection, values, mask)
            for (origin, selection), (values, mask) in zip(requests, targets)
        ]
        planner = _native.Planner(
            tuple(reads), limits.buffer, limits.workgroup, self._room, self._threads
        )
        schedule, done, count = None, 0.0, 0
        while batch := _next_batch(planner, origins):
            if count:  # two never fit the room together
                schedule = None
                self.check()
                self._progress.report(done)
            schedule = Schedule.send(batch, origins, self._queue, self._threads)
            self._run(schedule, planner.memories)
            done, count = planner.done, count + 1
        return schedule if count == 1 else None

    def _run(self, schedule: Schedule, memories: Sequence[DeviceMemory]) -> None:
        # Another thread may drop a remembered schedule, whose buffers the queue does not hold.
        self._queue.hold(schedule)
        schedule.run(self._queue, self._status, memories)

    def check(self) -> None:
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


def _next_batch(planner: Any, origins: Sequence[DeviceStream]) -> Any:
    try:
        return planner.next_batch(lambda owner, number: origins[owner].stream.part(number))
    except Exception:
        with naming_stream(planner.failed, len(origins)):
            raise
