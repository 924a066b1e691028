"""Inverts the wavelet along one axis, merging a low and a high half."""

from functools import cache
from typing import Generic, NamedTuple

from ....ir import Value, minimum
from ....ir.kernel import Kernel
from .tasks import Field, TaskBuilder, below, read_record

# For the even samples and then the odd ones, in turn: the sign and size of the change.
_LIFTS = ((-1, 14533), (-1, 28926), (1, 1737), (1, 51971))
_LANES = 256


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
    """A lane works on `count` runs of `pairs` pairs, each with the neighbours it depends on."""

    pairs: int
    count: int

    @classmethod
    def fitting(cls, inner: int) -> "Runs":
        """Along rows, neighbouring lanes must read neighbouring cells, so runs are single pairs."""
        return cls(1, 8) if inner == 1 else cls(8, 1)

    def groups(self, job: MergeJob[int]) -> int:
        per_line = -(-(job.skipped % 2 + job.kept) // (2 * self.pairs))
        return -(-job.outer * per_line * job.inner // (_LANES * self.count))


def _rounded_product(total: Value, factor: int) -> Value:
    return (total >> 15) * factor + ((total & 32767) * factor + (1 << 14) >> 15)


def _mirrored(place: Value, last: Value) -> Value:
    # Three rounds bring back what lies four beyond a line of two; the clamp is for unused places.
    for _ in range(3):
        place = minimum(abs(place), 2 * last - abs(place))
    return minimum(abs(place), last)


def _merge_run(k: TaskBuilder, job: MergeJob[Value], number: Value, pairs: int) -> None:
    per_line = ((job.skipped & 1) + job.kept + 2 * pairs - 1) // (2 * pairs)
    inner = job.inner if pairs > 1 else k.constant(1)
    rest, column = divmod(number, inner)
    line, run = divmod(rest, per_line)
    with k.when(line < job.outer):
        first = (job.skipped & ~1) + run * (2 * pairs)
        places = range(-3, 2 * pairs + 4)
        rows = [k.variable((first >> 1) + (place >> 1)) for place in places]
        with k.when((first < 3) | (first + places.stop > job.length)):
            for row, place in zip(rows, places):
                row.value = _mirrored(first + place, job.length - 1) >> 1
        lengths = (job.length + 1 >> 1, job.length >> 1)
        halves = [
            k.scratch.after(start + line * length * inner + column)
            for start, length in zip((job.low, job.high), lengths)
        ]
        samples = {
            place: halves[place & 1][minimum(row.value, lengths[place & 1] - 1) * inner]
            for place, row in zip(places, rows)
        }
        for done, (sign, factor) in enumerate(_LIFTS):
            for place in places[done + 1 : -done - 1 : 2]:
                change = _rounded_product(samples[place - 1] + samples[place + 1], factor)
                samples[place] = samples[place] + change if sign > 0 else samples[place] - change
        target = k.scratch.after(job.target + line * job.kept * inner + column)
        for place in range(2 * pairs):
            with k.when(below(kept := first + place - job.skipped, job.kept)):
                target[kept * inner] = samples[place]


@cache
def merge_kernel(runs: Runs) -> Kernel:
    k = TaskBuilder("merge_halves" if runs.pairs > 1 else "merge_rows", _LANES)
    job, _ = read_record(MergeJob, k.job)
    with k.repeat(runs.count) as trip:
        _merge_run(k, job, (k.item * runs.count + trip) * k.lanes + k.lane, runs.pairs)
    return k.kernel()
