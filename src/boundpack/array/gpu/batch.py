"""Gathers pieces, of any streams, so that one launch of each kernel serves them all."""

from itertools import accumulate, groupby, pairwise
from operator import add, itemgetter
from typing import NamedTuple

import numpy as np

from ...gpu.device import Buffer, Copy, Queue
from ...ir.kernel import Kernel
from ...sources import Bytes
from .kernels.finish import WalkJob, finish_kernel
from .kernels.tasks import Task
from .origin import Origin
from .pieces import Piece
from .plan import STEPS, Plan, Stage
from .schedule import Call, Schedule
from .walks import Target, walks

_Finishes = dict[tuple[Kernel, tuple[int, int]], int]


class Read(NamedTuple):
    """Where a piece comes from and goes to."""

    origin: Origin
    values: Target
    mask: Target | None
    owner: int


class Batch:
    def __init__(self) -> None:
        self._entries: list[tuple[Piece, Read]] = []
        self.sizes = [0, 0, 0]  # as a plan's

    def __len__(self) -> int:
        return len(self._entries)

    def add(self, piece: Piece, read: Read, room: int) -> bool:
        """Unless that would take one of its buffers past `room` bytes."""
        sizes = list(map(add, self.sizes, piece.cells.plan.sizes))
        if fits := max(sizes) <= room or not self._entries:
            self._entries.append((piece, read))
            self.sizes = sizes
        return fits

    def send(self, queue: Queue, threads: int) -> Schedule:
        stream, stream_bases = self._in_place() or self._gather(queue, threads)
        finishes: _Finishes = {}
        plans = [_finished(piece, read, finishes) for piece, read in self._entries]
        bases = [0, *accumulate([len(plan.records) // 4 for plan in plans])]
        scratches = [0, *accumulate([plan.scratch for plan in plans])]
        owners = [read.owner for _, read in self._entries]

        tasks = np.frombuffer(b"".join([plan.tasks for plan in plans]), "<i4").reshape(-1, 4)
        order = np.lexsort((-tasks[:, 3], tasks[:, 0]))
        steps, groups, jobs, _ = tasks[order].T
        homes = np.array([bases[:-1], scratches[:-1], [it // 2 for it in stream_bases], owners])
        homes = homes.repeat([len(plan.tasks) // 16 for plan in plans], axis=1)[:, order]
        # Each step's tasks are one launch, whose workgroups count from zero.
        edges = np.array([0, *(steps[1:] != steps[:-1]).nonzero()[0] + 1, len(steps)])
        firsts = np.concatenate([[0], groups.cumsum()])
        counted = firsts[:-1] - firsts[edges[:-1]].repeat(edges[1:] - edges[:-1])
        table = np.array(Task(counted, jobs + homes[0], *homes), "<i4").T

        calls, finish_steps = [], list(finishes)
        for step, (start, stop), (first, end) in zip(
            steps[edges[:-1]].tolist(), pairwise(edges.tolist()), pairwise(firsts[edges].tolist())
        ):
            arguments = bases[-1] + start * len(Task._fields), stop - start
            stage, kernel = STEPS[step] if step >= 0 else (Stage.FINISH, finish_steps[~step][0])
            output = None if step >= 0 else finish_steps[~step][1]
            calls.append((stage, Call(kernel, end - first, arguments, output)))
        calls.sort(key=itemgetter(0))
        stages = [[call for _, call in some] for _, some in groupby(calls, itemgetter(0))]
        words = b"".join([*[plan.records for plan in plans], table.tobytes()])
        return Schedule(stream, queue.upload(np.frombuffer(words, "u1")), 4 * scratches[-1], stages)

    def _in_place(self) -> tuple[Buffer, list[int]] | None:
        """The one uploaded buffer that holds all that is needed, if there is one."""
        buffers, bases = set[Buffer](), []
        for piece, read in self._entries:
            stretches = piece.cells.plan.stretches
            if read.origin.memory is None or len(stretches) != 1:
                return None
            copies = list(read.origin.copies(stretches, 0))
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
                fetched += read.origin.fetch(plan.stretches, base)
            else:
                copies += read.origin.copies(plan.stretches, base)
            bases.append(base)
            base += plan.stream_size
        # In this order, since a write spoils what lies between its pieces.
        queue.write(buffer, fetched, threads)
        if copies:
            queue.copy(buffer, copies)
        return buffer, bases


def _finished(piece: Piece, read: Read, finishes: _Finishes) -> Plan:
    """The piece's plan with its walks. Their steps are the batch's own, and count down from -1."""
    cells, plan = piece.cells, piece.cells.plan.copy()
    for kind, target in ((cells.values, read.values), (cells.mask, read.mask)):
        if target:
            for segment, first, route in walks(piece, target):
                key = finish_kernel(kind, route.long_rows), (target.memory, segment)
                job = plan.record([*WalkJob(cells.source, len(route.axes)), *first, *route.words])
                plan.add(finishes.setdefault(key, ~len(finishes)), route.groups, job)
    return plan
