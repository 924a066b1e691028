"""A batch that is on its device, ready to run any number of times."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from ...gpu.device import Buffer, DeviceMemory, Launch, Queue
from ...ir.kernel import Kernel
from .kernels.codes import kernel_of

if TYPE_CHECKING:
    from .device_stream import DeviceStream


class _Call(NamedTuple):
    kernel: Kernel
    groups: int
    arguments: tuple[int, int]
    slack: int
    memory: int  # the number of the one that it writes to, or -1
    segment: int


class Schedule(NamedTuple):
    stream: Buffer
    jobs: Buffer
    scratch_size: int
    stages: list[list[_Call]]

    @classmethod
    def send(
        cls, batch: Any, origins: "Sequence[DeviceStream]", queue: Queue, threads: int
    ) -> Self:
        """`batch` is the planner's, and numbers its streams as `origins` does."""
        jobs = queue.upload(np.frombuffer(batch.jobs, np.uint8))
        if in_place := batch.in_place:
            stream = _segment(origins[in_place[0]], in_place[1])
        else:
            stream = _gathered(batch, origins, queue, threads)
        stages: list[list[_Call]] = []
        for turn, slack, code, program, groups, first, tasks, memory, segment in batch.launches:
            if turn == len(stages):
                stages.append([])
            kernel = kernel_of(code, program)
            stages[turn].append(_Call(kernel, groups, (first, tasks), slack, memory, segment))
        return cls(stream, jobs, batch.scratch_size, stages)

    def run(self, queue: Queue, status: Buffer, memories: Sequence[DeviceMemory]) -> None:
        shared = self.stream, self.jobs, queue.scratch(self.scratch_size), status

        def launch(call: _Call) -> Launch:
            kernel, groups, arguments, slack, memory, segment = call
            buffers = shared if memory < 0 else (*shared, memories[memory].segments[segment])
            return Launch(kernel, groups, buffers, arguments, slack)

        queue.run([list(map(launch, calls)) for calls in self.stages])


def _segment(origin: "DeviceStream", number: int) -> Buffer:
    assert origin.memory
    return origin.memory.segments[number]


def _gathered(batch: Any, origins: "Sequence[DeviceStream]", queue: Queue, threads: int) -> Buffer:
    buffer = queue.allocate(batch.stream_size)
    pieces = [(0, np.frombuffer(packed, np.uint8))] if (packed := batch.packed) else []
    for owner, ranges in batch.fetches:
        pieces += origins[owner].fetch(ranges)
    # In this order, since a write spoils what lies between its pieces.
    queue.write(buffer, pieces, threads)
    if len(copies := np.frombuffer(batch.copies, np.int64).reshape(-1, 5)):
        sources = [_segment(origins[owner], number) for owner, number in copies[:, :2].tolist()]
        queue.copy(buffer, sources, copies[:, 2:])
    return buffer
