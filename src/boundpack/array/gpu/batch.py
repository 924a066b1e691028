"""Gathers pieces, of any streams, so that one launch of each kernel serves them all."""

from itertools import accumulate, groupby
from math import prod
from operator import add, itemgetter
from typing import NamedTuple

import numpy as np

from ..._util.dtypes import Array
from ..._util.sources import Bytes
from ...gpu.device import Buffer, Copy, Queue
from ...ir.kernel import Kernel
from ..selection import Selection
from .device_stream import DeviceStream
from .kernels.finish import Walk, WalkJob, finish_kernel
from .kernels.tasks import Task
from .output_copy import Target, walks
from .pieces import Piece
from .plan import STEPS, Plan, Stage
from .schedule import Call, Schedule

_Finishes = dict[tuple[int, Kernel, tuple[int, int]], int]  # by stage, kernel and output


class Read(NamedTuple):
    """Where a piece comes from and goes to."""

    origin: DeviceStream
    selection: Selection
    values: Target | None
    mask: Target | None


class Batch:
    def __init__(self) -> None:
        self._entries: list[tuple[Piece, Read]] = []
        self._owners: list[int] = []
        self.sizes = [0, 0, 0]  # as a plan's
        self.cells = 0

    def __len__(self) -> int:
        return len(self._entries)

    def add(self, piece: Piece, read: Read, owner: int, room: int) -> bool:
        """Unless that would take one of its buffers past `room` bytes."""
        sizes = list(map(add, self.sizes, piece.cells.plan.sizes))
        if fits := max(sizes) <= room or not self._entries:
            self._entries.append((piece, read))
            self._owners.append(owner)
            self.sizes = sizes
            self.cells += prod([axis[1] for axis in piece.axes])
        return fits

    def send(self, queue: Queue, threads: int) -> Schedule:
        stream, stream_bases = self._in_place() or self._gather(queue, threads)
        finishes: _Finishes = {}
        plans = [_finished(piece, read, finishes) for piece, read in self._entries]
        *bases, records = accumulate([len(plan.records) // 4 for plan in plans], initial=0)
        *scratches, scratch = accumulate([plan.scratch for plan in plans], initial=0)
        homes = np.array([bases, scratches, [base // 2 for base in stream_bases], self._owners])
        table, launches = _task_table(plans, homes)

        calls, outputs = [], list(finishes)
        for step, first_task, tasks, groups in launches:
            stage, kernel, output = (
                (STEPS[step].stage, STEPS[step].kernel, None) if step >= 0 else outputs[~step]
            )
            arguments = records + first_task * len(Task._fields), tasks
            calls.append((stage, Call(kernel, groups, arguments, output)))
        calls.sort(key=itemgetter(0))
        stages = [[call for _, call in some] for _, some in groupby(calls, itemgetter(0))]
        words = np.frombuffer(b"".join([*[plan.records for plan in plans], table]), np.uint8)
        return Schedule(stream, queue.upload(words), 4 * scratch, stages)

    def _in_place(self) -> tuple[Buffer, list[int]] | None:
        """The one uploaded buffer that holds all that is needed, if there is one."""
        buffers, bases = set[Buffer](), []
        for piece, read in self._entries:
            ranges = piece.cells.plan.ranges
            if read.origin.memory is None or len(ranges) != 1:
                return None
            copies = list(read.origin.copies(ranges, 0))
            if len(copies) > 1:
                return None
            buffers.update(copy.source for copy in copies)
            bases.append(copies[0].start if copies else 0)
        return (buffers.pop(), bases) if len(buffers) == 1 else None

    def _gather(self, queue: Queue, threads: int) -> tuple[Buffer, list[int]]:
        buffer, bases, base = queue.allocate(self.sizes[2]), [], 0
        fetched: list[tuple[int, Bytes]] = []
        copies: list[Copy] = []
        for piece, read in self._entries:
            plan = piece.cells.plan
            if read.origin.memory is None:
                fetched += read.origin.fetch(plan.ranges, base)
            else:
                copies += read.origin.copies(plan.ranges, base)
            bases.append(base)
            base += plan.stream_size
        # In this order, since a write spoils what lies between its pieces.
        queue.write(buffer, fetched, threads)
        if copies:
            queue.copy(buffer, copies)
        return buffer, bases


def _finished(piece: Piece, read: Read, finishes: _Finishes) -> Plan:
    """The piece's plan with its walks. Their steps are the batch's own, and count down from -1."""
    cells, plan, part = piece.cells, piece.cells.plan.copy(), piece.part
    values, mask = read.values, None if part.component else read.mask
    if values and part.stream.header.components > 1:
        values = values.component(part.component)
    for kind, target in ((cells.values, values), (cells.mask, mask)):
        if target:
            for segment, first, route in walks(piece, target):
                walk = Walk(route.long_rows, piece.repeats is not None, part.transparent > 0)
                stage = Stage.FINISH + part.overlay
                key = stage, finish_kernel(kind, walk), (target.memory, segment)
                head = WalkJob(cells.source, len(route.axes), piece.repeats or 0, part.transparent)
                job = plan.record([*head, *first, *route.words])
                plan.add(finishes.setdefault(key, ~len(finishes)), route.groups, job)
    return plan


def _task_table(plans: list[Plan], homes: Array) -> tuple[bytes, list[list[int]]]:
    """All tasks, step by step; and each step with its first task, its tasks and its workgroups.

    `homes` has a column for each plan, with the last fields of a `Task`.
    """
    tasks = np.frombuffer(b"".join([plan.tasks for plan in plans]), "<i4").reshape(-1, 4)
    order = np.lexsort((-tasks[:, 3], tasks[:, 0]))
    steps, groups, jobs, lengths = tasks[order].T
    homes = homes.repeat([len(plan.tasks) // 16 for plan in plans], axis=1)[:, order]
    starts = np.concatenate([[True], steps[1:] != steps[:-1]]).nonzero()[0]
    counts = np.concatenate([starts[1:], [len(steps)]]) - starts
    # Each step is one launch, whose workgroups count from zero.
    before = groups.cumsum() - groups
    table = np.array([before - before[starts].repeat(counts), jobs + homes[0], *homes], "<i4")
    totals = np.add.reduceat(groups, starts)
    # A few slow workgroups must not wait for room behind a launch that fills the device.
    turns = np.lexsort((totals, -lengths[starts]))
    return table.T.tobytes(), np.array([steps[starts], starts, counts, totals]).T[turns].tolist()
