"""A plan: the jobs that decode one box of one part into scratch memory."""

from array import array
from collections import defaultdict
from collections.abc import Iterable
from enum import IntEnum
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...ir.kernel import Kernel
from ..dtypes import Array
from ..payload import Extract
from .kernels.checksum import checksum_kernel
from .kernels.fill import FILL_CELLS, FillJob, fill_kernel

_ALIGNMENT = 32  # words; a warp's loads then take whole cache lines


class Stage(IntEnum):
    """A stage may use what the earlier ones made. Merges count down from theirs, by depth."""

    PREPARE = 0
    BLOCKS = 1
    BLOCKS_WITH_HOLES = 2
    LAST_MERGE = 100
    SCATTER = 101
    FINISH = 102


class Stretch(NamedTuple):
    """Bytes of the stream, and their place in the plan's share of the stream buffer."""

    start: int
    stop: int
    place: int


class Plan:
    """Addresses count from the plan's own start in each buffer."""

    def __init__(self) -> None:
        self.words = array("q")
        self.scratch = 0  # words
        # For each stage and kernel: a count of workgroups and a job's address, task by task.
        self.tasks: defaultdict[tuple[int, Kernel], list[tuple[int, int]]] = defaultdict(list)
        self.stretches: list[Stretch] = []
        self.stream_size = 0

    def copy(self) -> "Plan":
        """Of one that has not taken any of the stream."""
        plan = Plan()
        plan.words, plan.scratch = self.words[:], self.scratch
        plan.tasks.update({step: tasks[:] for step, tasks in self.tasks.items()})
        return plan

    def reserve(self, words: int) -> int:
        address = self.scratch
        self.scratch += aligned(words)
        return address

    def record(self, numbers: Iterable[int], *arrays: Array) -> int:
        address = len(self.words)
        self.words.extend(numbers)
        for more in arrays:
            self.words.frombytes(more.astype(np.int64, copy=False).tobytes())
        return address

    def add(self, stage: int, kernel: Kernel, groups: int, job: int) -> None:
        self.tasks[stage, kernel].append((groups, job))

    def fill(self, target: int, cells: int, value: int) -> None:
        job = self.record(FillJob(target, cells, value))
        self.add(Stage.PREPARE, fill_kernel(), -(-cells // FILL_CELLS), job)

    def take(self, extract: Extract, verify: bool) -> NDArray[np.int64]:
        """Asks for an extract's bytes, and returns each block's start there in 16-bit words."""
        # Devices copy whole words, so a stretch keeps its place within a word.
        for start, stop in extract.ranges:
            self.stretches.append(Stretch(start, stop, self.stream_size + start % 4))
            self.stream_size += (stop + 3 & ~3) - (start & ~3)
        joined = [0, *accumulate(stop - start for start, stop in extract.ranges)]
        shifts = [stretch.place - at for stretch, at in zip(self.stretches, joined)]

        def placed(places: Array) -> Array:
            if len(shifts) <= 1:
                return places + sum(shifts) >> 1
            return places + np.take(shifts, np.searchsorted(joined[1:-1], places, "right")) >> 1

        if verify and len(extract.checksums):
            bounds = np.array(extract.bounds)
            checks = np.empty((len(bounds) - 1, 3), np.int64)
            checks[:, 0], checks[:, 1] = placed(bounds[:-1]), bounds[1:] - bounds[:-1] >> 1
            checks[:, 2] = extract.checksums
            self.add(Stage.PREPARE, checksum_kernel(), len(checks), self.record((), checks))
        return np.where(extract.starts < 0, -1, placed(extract.starts))


def aligned(words: int) -> int:
    return words + _ALIGNMENT - 1 & -_ALIGNMENT
