"""A plan: the jobs that decode one box of one part into scratch memory."""

import itertools
import struct
from collections.abc import Sequence
from enum import IntEnum
from functools import cache
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from ..._util.dtypes import Array
from ...ir.kernel import Kernel
from .kernels.checksum import ChecksumJob, checksum_kernel
from .kernels.fill import FILL_CELLS, FillJob, fill_kernel

BoxPlan = Any  # the core's, which native/core/decode/plan.hpp describes
# A start and a stop in the stream, and their place in the plan's share of the stream buffer.
ByteRange = tuple[int, int, int]

_ALIGNMENT = 32  # words; a warp's loads then take whole cache lines


class Stage(IntEnum):
    """A stage may use what the earlier ones made. Merges count down from theirs by depth, and
    overlays count up from the last."""

    PREPARE = 0
    HOLES = 1
    BLOCKS = 2
    LAST_MERGE = 100
    SCATTER = 101
    FINISH = 102


class TooLargeError(Exception):
    """A plan outgrows its 32-bit addresses, so its box must be cut up."""


class Step:
    """Tasks name their stage and kernel by a number, so that a batch can sort them as an array."""

    _numbers = itertools.count()

    def __init__(self, stage: int, kernel: Kernel) -> None:
        self.stage, self.kernel, self.number = stage, kernel, next(self._numbers)
        STEPS[self.number] = self


STEPS: WeakValueDictionary[int, Step] = WeakValueDictionary()
_lasting: dict[tuple[int, Kernel], Step] = {}


@cache
def step_number(stage: int, kernel: Kernel) -> int:
    """For the package's own kernels, which are kept for good."""
    return _lasting.setdefault((stage, kernel), Step(stage, kernel)).number


def packed(numbers: Sequence[int]) -> bytes:
    return struct.pack(f"<{len(numbers)}i", *numbers)


class Plan:
    """Addresses count 32-bit words from the plan's own start in each buffer."""

    def __init__(self) -> None:
        self.records = bytearray()
        # For each task: its step, its count of workgroups, its job's address, and how long one of
        # those workgroups takes. The slowest should start first.
        self.tasks = bytearray()
        self.steps: tuple[Step, ...] = ()  # those that run a stream's program, which must stay
        self.scratch = 0
        self.ranges: list[ByteRange] = []
        self.stream_size = 0

    def copy(self) -> "Plan":
        """Without the ranges of the stream."""
        plan = Plan()
        plan.records, plan.tasks, plan.scratch = self.records[:], self.tasks[:], self.scratch
        plan.steps = self.steps
        return plan

    @property
    def sizes(self) -> tuple[int, int, int]:
        """At most the bytes that it takes of each buffer."""
        return 4 * self.scratch, 2 * (len(self.records) + len(self.tasks)), self.stream_size

    def reserve(self, words: int) -> int:
        address = self.scratch
        self.scratch += aligned(words)
        if self.scratch >= 2**31:
            raise TooLargeError
        return address

    def record(self, numbers: Sequence[int], *arrays: Array) -> int:
        address = len(self.records) // 4
        if numbers:
            self.records += packed(numbers)
        for more in arrays:
            self.records += more.astype("<i4").tobytes()
        return address

    def add(self, step: int, groups: int, job: int, length: int = 0) -> None:
        self.tasks += struct.pack("<4i", step, groups, job, length)

    def fill(self, target: int, cells: int, value: int) -> None:
        job = self.record(FillJob(target, cells, (value + 2**31) % 2**32 - 2**31))
        self.add(step_number(Stage.PREPARE, fill_kernel()), -(-cells // FILL_CELLS), job)

    def take(self, source: BoxPlan, verify: bool) -> None:
        """Asks for the bytes that hold a box's blocks."""
        self.ranges, self.stream_size = source.ranges, source.buffer_size
        if verify and (count := len(groups := source.groups)):
            step = step_number(Stage.PREPARE, checksum_kernel())
            self.add(step, count, self.record(ChecksumJob(count), table_of(groups).T))


def table_of(records: Array) -> Array:
    """The core's records, with a column for each of their numbers."""
    return np.ndarray((len(records), records.itemsize // 8), np.int64, records)


def aligned(words: int) -> int:
    return words + _ALIGNMENT - 1 & -_ALIGNMENT
