"""Inverts the wavelet along one axis, merging a low and a high half."""

from functools import cache
from typing import Generic, NamedTuple

from ....ir import Value, minimum
from ....ir.kernel import Kernel
from .tasks import Field, TaskBuilder, below, read_record

# For the even samples and then the odd ones, in turn: the sign and size of the change.
_LIFTS = ((-1, 14533), (-1, 28926), (1, 1737), (1, 51971))
_LINEAR_LIFTS = ((1, 0), (1, 16384))
_LANES, _PAIRS = 256, 8  # and for each lane


class MergeJob(NamedTuple, Generic[Field]):
    """The halves and the target are dense, with shape (outer, their own length, inner)."""

    low: Field
    high: Field
    target: Field
    outer: Field
    inner: Field
    length: Field  # of the two halves together
    skipped: Field  # the merged places before the target's first
    kept: Field


class Runs(NamedTuple):
    """A lane works on runs of `pairs` pairs, each with the neighbours it depends on."""

    pairs: int
    rows: bool  # whether inner is 1; then long runs would scatter the lanes' loads and stores
    short: bool  # whether a neighbour may lie beyond both ends

    @classmethod
    def fitting(cls, job: MergeJob[int]) -> "Runs":
        rows, short = job.inner == 1, job.length < 5
        pairs = 2 if rows or short else 8
        return cls(pairs, rows and not short, short)

    @property
    def per_lane(self) -> int:
        return _PAIRS // self.pairs

    def groups(self, job: MergeJob[int]) -> int:
        per_line = -(-(job.skipped % 2 + job.kept) // (2 * self.pairs))
        return -(-job.outer * per_line * job.inner // (_LANES * self.per_lane))


def _mirrored(first: Value, offset: int, last: Value, short: bool) -> Value:
    """Where a place lies too far out to matter, any place in the line."""
    place = first + offset
    if short:
        for _ in range(3):
            place = minimum(abs(place), 2 * last - abs(place))
        return abs(place)
    return abs(place) if offset < 0 else minimum(place, abs(2 * last - place))


def _merge_run(
    k: TaskBuilder, job: MergeJob[Value], number: Value, runs: Runs, linear: bool
) -> None:
    pairs, inner = runs.pairs, k.constant(1) if runs.rows else job.inner
    per_line = ((job.skipped & 1) + job.kept + 2 * pairs - 1) // (2 * pairs)
    rest, column = divmod(number, inner)
    line, run = divmod(rest, per_line)
    with k.when(line < job.outer):
        first, places = (job.skipped & ~1) + run * (2 * pairs), range(-3, 2 * pairs + 4)
        lengths = (job.length + 1 >> 1, job.length >> 1)
        halves = [
            k.scratch.after(start + line * length * inner + column)
            for start, length in zip((job.low, job.high), lengths)
        ]
        samples = {}
        for place in places:
            row = _mirrored(first, place, job.length - 1, runs.short) >> 1
            row = minimum(row, lengths[place & 1] - 1) if runs.short or place > 4 else row
            samples[place] = halves[place & 1][row * inner]
        for done, (sign, factor) in enumerate(_LINEAR_LIFTS if linear else _LIFTS):
            for place in places[done + 1 : -done - 1 : 2]:
                change = (samples[place - 1] + samples[place + 1]).multiply_fraction(factor)
                samples[place] = samples[place] + change if sign > 0 else samples[place] - change
        target = k.scratch.after(job.target + line * job.kept * inner + column)
        for place in range(2 * pairs):
            with k.when(below(kept := first + place - job.skipped, job.kept)):
                target[kept * inner] = samples[place]


@cache
def merge_kernel(runs: Runs, linear: bool) -> Kernel:
    k = TaskBuilder("merge_rows" if runs.rows else "merge_halves", _LANES)
    job, _ = read_record(MergeJob, k.job)
    with k.repeat(runs.per_lane) as trip:
        _merge_run(k, job, (k.item * runs.per_lane + trip) * k.lanes + k.lane, runs, linear)
    return k.kernel()
