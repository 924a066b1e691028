"""How a workgroup finds its work, and reports a fault.

One launch serves many tasks, from any number of streams. A task is a job and some workgroups. A
job is a record of integers, which native/gpu_plans/ writes in the order of its fields here.
"""

from enum import IntFlag, auto
from typing import Any, NamedTuple, TypeVar

from ....ir import Value, bit_length, minimum, select
from ....ir.kernel import Array, KernelBuilder, Space

Record = TypeVar("Record", bound=tuple[Any, ...])


class Task(NamedTuple):
    """A plan's addresses count from its own start in each buffer, so plans can be reused."""

    first_group: Value
    job: Value
    plan: Value
    scratch: Value
    stream: Value
    owner: Value  # which status word takes its faults


class Fault(IntFlag):
    """The first that is set names the cause; the later ones may be its effects."""

    CHECKSUM = auto()
    CUT_SHORT = auto()  # by the driver, so the stream may well be intact
    BLOCK_SIZE = auto()
    BLOCK_START = auto()
    SYMBOL = auto()
    BLOCK_END = auto()
    RANGE = auto()
    SPARSE = auto()


def read_record(kind: type[Record], words: Array) -> tuple[Record, Array]:
    """A record, and the words that follow it."""
    count = len(kind.__annotations__)
    fields: list[Any] = [words[place] for place in range(count)]
    return kind(*fields), words.after(count)


class TaskBuilder(KernelBuilder):
    """Its arguments are the address of the launch's tasks and their count."""

    def __init__(self, name: str, lanes: int) -> None:
        super().__init__(name, lanes)
        stream, plans = self.buffer("stream", Space.READ, 16), self.buffer("plans", Space.READ)
        scratch = self.buffer("scratch", Space.WRITE)
        self._status = self.buffer("status", Space.WRITE)
        self._task = task = self._find_task(plans.after(self.argument()), self.argument())
        self.stream, self.scratch = stream.after(task.stream), scratch.after(task.scratch)
        self.plan = plans.after(task.plan)
        self.job = plans.after(task.job)
        self.item = self.group - task.first_group  # this workgroup's number within its task

    def _find_task(self, tasks: Array, count: Value) -> Task:
        size, found, bits = len(Task._fields), self.variable(0), bit_length(count - 1)
        with self.repeat(bits) as trip:
            probe = minimum(found.value + (1 << bits - 1 - trip), count - 1)
            found.value = select(tasks[probe * size] <= self.group, probe, found.value)
        return read_record(Task, tasks.after(found.value * size))[0]

    def report(self, condition: Value, fault: Fault) -> None:
        with self.when(condition):
            self._status.atomic_or(self._task.owner, fault)


def below(index: Value, count: Value | int) -> Value:
    """Whether 0 <= index < count."""
    return index.unsigned < (count.unsigned if isinstance(count, Value) else count)


def unravel(number: Value, inner_counts: list[Value]) -> list[Value]:
    """The place of `number` in C order; the outermost axis needs no count."""
    places = []
    for count in reversed(inner_counts):
        number, place = divmod(number, count)
        places.append(place)
    return [number, *reversed(places)]
