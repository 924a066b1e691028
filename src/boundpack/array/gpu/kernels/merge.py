"""Inverts the wavelet: merges two halves along an axis, or four quarters along y and x."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from ...._native import MERGE_PAIRS, PLANE_TILE_HEIGHT, PLANE_TILE_WIDTH
from ....ir import Value, maximum, minimum, select
from ....ir.kernel import WARP, Kernel
from .tasks import TaskBuilder, below, read_record, unravel

# For the even samples and then the odd ones, in turn: the sign and size of the change.
_LIFTS = ((-1, 14533), (-1, 28926), (1, 1737), (1, 51971))
_LINEAR_LIFTS = ((1, 0), (1, 16384))
_BEFORE, _AFTER = 3, 4  # samples beside a run that it depends on
_STRIP = 16  # rows


class HalvesJob(NamedTuple):
    """A `Line` follows. The arrays are dense, with shape (outer, their own length, inner)."""

    low: Value
    high: Value
    target: Value
    outer: Value
    inner: Value


class QuartersJob(NamedTuple):
    """A `Line` for y and one for x follow. The arrays are dense, and have the same planes."""

    low: Value
    high_in_x: Value
    high_in_y: Value
    high: Value
    target: Value


class Line(NamedTuple):
    length: Value  # of the two halves together
    skipped: Value  # the merged places before the target's first
    kept: Value

    def runs(self, size: int) -> Value:
        return ((self.skipped & 1) + self.kept + size - 1) // size

    def start(self, run: Value, size: int) -> Value:
        return (self.skipped & ~1) + run * size

    def half_length(self, parity: Value | int) -> Value:
        return self.length + 1 - parity >> 1

    def mirrored(self, place: Value) -> Value:
        """It keeps its parity. Where it lies too far out to matter, it is 0 or 1."""
        return maximum(minimum(abs(place), 2 * (self.length - 1) - abs(place)), place & 1)

    def row(self, first: Value, offset: int, short: bool = False) -> Value:
        """Of a place, in its half. Where it lies too far out to matter, any row."""
        place, last = first + offset, self.length - 1
        if short:
            for _ in range(3):
                place = minimum(abs(place), 2 * last - abs(place))
            place = abs(place)
        else:
            place = abs(place) if offset < 0 else minimum(place, abs(2 * last - place))
        most = self.half_length(offset & 1) - 1
        return minimum(place >> 1, most) if short or offset > _AFTER else place >> 1


class Runs(NamedTuple):
    """A lane works on runs of `pairs` pairs, each with the neighbours it depends on."""

    pairs: int
    rows: bool  # whether inner is 1
    short: bool  # whether a neighbour may lie beyond both ends


def lifted(
    sample: Callable[[int], Value], count: int, linear: bool, forward: bool = False
) -> list[Value]:
    """A run that starts with a low sample."""
    lifts: Sequence[tuple[int, int]] = _LINEAR_LIFTS if linear else _LIFTS
    if forward:
        lifts = [(-sign, factor) for sign, factor in reversed(lifts)]
    places = range(-_BEFORE - forward, count + _AFTER - forward)
    samples = {place: sample(place) for place in places}
    for done, (sign, factor) in enumerate(lifts):
        for place in places[done + 1 : -done - 1 : 2]:
            change = (samples[place - 1] + samples[place + 1]).multiply_fraction(factor)
            samples[place] = samples[place] + change if sign > 0 else samples[place] - change
    return [samples[place] for place in range(count)]


def halves_kernel(runs: Runs, linear: bool) -> Kernel:
    k = TaskBuilder("merge_rows" if runs.rows else "merge_halves", 256)
    job, rest = read_record(HalvesJob, k.job)
    line, size = read_record(Line, rest)[0], 2 * runs.pairs
    inner, trips = k.constant(1) if runs.rows else job.inner, MERGE_PAIRS // (k.lanes * runs.pairs)
    with k.repeat(trips) as trip:
        number = (k.item * trips + trip) * k.lanes + k.lane
        outer, run, column = unravel(number, [line.runs(size), inner])
        with k.when(outer < job.outer):
            first = line.start(run, size)
            halves = [
                k.scratch.after(start + outer * line.half_length(parity) * inner + column)
                for parity, start in enumerate((job.low, job.high))
            ]
            merged = lifted(
                lambda at: halves[at & 1][line.row(first, at, runs.short) * inner], size, linear
            )
            target = k.scratch.after(job.target + outer * line.kept * inner + column)
            for place, sample in enumerate(merged):
                with k.when(below(kept := first + place - line.skipped, line.kept)):
                    target[kept * inner] = sample
    return k.kernel()


def quarters_kernel(linear: bool) -> Kernel:
    """A workgroup makes a tile of one plane, a strip at a time, which stays in its own memory."""
    height, width = PLANE_TILE_HEIGHT, PLANE_TILE_WIDTH
    k = TaskBuilder("merge_quarters", width + WARP)
    job, rest = read_record(QuartersJob, k.job)
    down, rest = read_record(Line, rest)
    across = read_record(Line, rest)[0]
    plane, y_run, x_run = unravel(k.item, [down.runs(height), across.runs(width)])
    top, left = down.start(y_run, height), across.start(x_run, width)
    pitch = _BEFORE + width + _AFTER  # odd, so that a column's rows fall in different banks
    strip, rows = k.workgroup_array("strip", _STRIP * pitch), k.workgroup_array("rows", k.lanes)
    rows[k.lane] = down.mirrored(top + k.lane - _BEFORE) >> 1

    # At first a lane has a column of either half.
    column = across.mirrored(left + k.lane - _BEFORE)
    columns, is_high = across.half_length(column & 1), column & 1 != 0
    starts = select(is_high, job.high_in_x, job.low), select(is_high, job.high, job.high_in_y)
    halves = [
        k.scratch.after(start + plane * down.half_length(parity) * columns + (column >> 1))
        for parity, start in enumerate(starts)
    ]
    # Then it has a run of a row, and at last a column of the target.
    run, y = divmod(k.lane, _STRIP)
    cells, x = strip.after(y * pitch + run * _STRIP + _BEFORE), left + k.lane - across.skipped
    target = k.scratch.after(job.target + plane * down.kept * across.kept + x)

    with k.repeat((minimum(down.skipped + down.kept - top, height) - 1) // _STRIP + 1) as trip:
        first = trip * _STRIP
        k.barrier()
        with k.when(k.lane < pitch):
            own = rows.after(first + _BEFORE)
            merged = lifted(lambda at: halves[at & 1][own[at] * columns], _STRIP, linear)
            for place, sample in enumerate(merged):
                strip[k.lane + place * pitch] = sample
        k.barrier()
        results = [k.variable(0) for _ in range(_STRIP)]
        with k.when(k.lane < width):
            for result, sample in zip(results, lifted(cells.__getitem__, _STRIP, linear)):
                result.value = sample
        k.barrier()
        with k.when(k.lane < width):
            for place, result in enumerate(results):
                cells[place] = result.value
        k.barrier()
        with k.when((k.lane < width) & below(x, across.kept)):
            merged = [strip[k.lane + place * pitch + _BEFORE] for place in range(_STRIP)]
            for place, sample in enumerate(merged):
                with k.when(below(kept := top + first - down.skipped + place, down.kept)):
                    target[kept * across.kept] = sample
    return k.kernel()
