"""A batch that is on its device, ready to run any number of times."""

from collections.abc import Sequence
from typing import NamedTuple

from ...gpu.device import Buffer, DeviceMemory, Launch, Queue
from ...ir.kernel import Kernel


class Call(NamedTuple):
    kernel: Kernel
    groups: int
    arguments: tuple[int, int]
    output: tuple[int, int] | None  # the numbers of a memory and of its segment


class Schedule(NamedTuple):
    stream: Buffer
    plans: Buffer
    scratch_size: int
    stages: list[list[Call]]

    def run(self, queue: Queue, status: Buffer, memories: Sequence[DeviceMemory]) -> None:
        buffers = self.stream, self.plans, queue.scratch(self.scratch_size), status

        def launch(call: Call) -> Launch:
            outputs = [memories[call.output[0]].segments[call.output[1]]] if call.output else []
            return Launch(call.kernel, call.groups, (*buffers, *outputs), call.arguments)

        queue.run([list(map(launch, calls)) for calls in self.stages])
