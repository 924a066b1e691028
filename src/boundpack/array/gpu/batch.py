"""Gathers pieces, of any streams, so that one launch of each kernel serves them all."""

from array import array
from collections import defaultdict
from itertools import groupby
from typing import NamedTuple

import numpy as np

from ...gpu.device import Buffer, Copy, Launch, Queue
from ...ir.kernel import Kernel
from ...sources import Bytes
from .kernels.finish import WalkJob, finish_kernel
from .kernels.tasks import Task
from .origin import Origin
from .pieces import Piece
from .plan import Plan, Stage
from .walks import Target, walks

_TASK_WORDS = len(Task._fields)


class Read(NamedTuple):
    """Where a piece comes from and goes to."""

    origin: Origin
    values: Target
    mask: Target | None
    owner: int


class _Entry(NamedTuple):
    piece: Piece
    read: Read


class _Tasks:
    """Those of one launch."""

    def __init__(self) -> None:
        self.words: list[int] = []
        self.groups = 0

    def add(self, groups: int, job: int, home: tuple[int, int, int, int]) -> None:
        self.words += (self.groups, job, *home)
        self.groups += groups


class Batch:
    def __init__(self, room: int) -> None:
        """`room` is the most bytes for each of its buffers."""
        self._room = room
        self._entries: list[_Entry] = []
        self._scratch = self._words = self._stream_size = 0

    def __len__(self) -> int:
        return len(self._entries)

    def has_room_for(self, plan: Plan) -> bool:
        # The tasks take no more words than the plans do.
        scratch, words = self._scratch + plan.scratch, self._words + len(plan.words)
        return max(4 * scratch, 8 * words, self._stream_size + plan.stream_size) <= self._room

    def add(self, piece: Piece, read: Read) -> None:
        plan = piece.cells.plan
        self._entries.append(_Entry(piece, read))
        self._scratch += plan.scratch
        self._words += len(plan.words)
        self._stream_size += plan.stream_size

    def submit(self, queue: Queue, status: Buffer, threads: int) -> tuple[Buffer, ...]:
        """Returns buffers that must be kept until the work is done."""
        scratch = queue.scratch(4 * self._scratch)
        stream, stream_bases = self._in_place() or self._gather(queue, threads)
        words, scratch_base = array("q"), 0
        launches: defaultdict[tuple[int, Kernel, tuple[Buffer, ...]], _Tasks] = defaultdict(_Tasks)
        for (piece, read), stream_base in zip(self._entries, stream_bases):
            cells, base = piece.cells, len(words)
            words += cells.plan.words
            home = base, scratch_base, stream_base // 2, read.owner
            scratch_base += cells.plan.scratch
            for (stage, kernel), jobs in cells.plan.tasks.items():
                tasks = launches[stage, kernel, ()]
                for groups, job in jobs:
                    tasks.add(groups, base + job, home)
            for kind, target in ((cells.values, read.values), (cells.mask, read.mask)):
                for walk in walks(piece, target) if target else ():
                    tasks = launches[Stage.FINISH, finish_kernel(kind), (walk.segment,)]
                    tasks.add(walk.groups, len(words), home)
                    words.extend([*WalkJob(cells.source, walk.axes), *walk.words])

        steps = []
        for (stage, kernel, outputs), tasks in launches.items():
            arguments = len(words), len(tasks.words) // _TASK_WORDS
            steps.append((stage, kernel, tasks.groups, outputs, arguments))
            words.extend(tasks.words)
        buffers = stream, queue.upload(np.frombuffer(words, np.int64).astype(np.uint32))
        buffers += scratch, status
        queue.run(
            [
                [
                    Launch(kernel, n, buffers + outputs, given)
                    for _, kernel, n, outputs, given in some
                ]
                for _, some in groupby(sorted(steps, key=lambda it: it[0]), lambda it: it[0])
            ]
        )
        return buffers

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
        buffer, bases, base = queue.allocate(self._stream_size), [], 0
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
