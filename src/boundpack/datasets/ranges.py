"""Settles each variable's bound by the range of its values."""

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from .._util.dtypes import Array, Number, working_type
from .._util.progress import Progress
from ..array.extent import Extent
from ..array.header import RANGE_MODES
from ..meaning import Range, outside
from . import slices
from .bounds import Decision, components, kept_values, prepared
from .formats.bound import Bound
from .formats.dataset import Variable
from .runners import Runner, Task

MIN_BOUNDS = 20  # that a range must span; a plain bound would wipe out a narrower variable
_SLACK = 0.999  # so that rounding does not decide for a range of just that many
_GLANCE_BYTES = 1 << 22  # to read at a time, where the first values mostly settle the matter

_Part = tuple[str, int]  # a variable, and which of its components


def measure(keep: Sequence[Number], valid: Range | None, values: Array) -> Extent:
    cells = values.view(working_type(values.dtype))
    return Extent.of(cells, outside(valid, cells) if valid else None, keep)


def physical_ends(variable: Variable, extent: Extent) -> tuple[Number, ...]:
    """The lowest and the highest value, if it has any. An undeclared fill value is none."""
    ends = extent.ends
    if ends and (packing := variable.meaning.packing):
        return tuple(sorted(packing.unpack(np.array(ends)).tolist()))
    return ends


def settled(
    variables: Mapping[str, Variable],
    decisions: Mapping[str, Decision],
    keep: Any,
    unpack: bool,
    run: Runner,
    progress: Progress,
) -> dict[str, Decision]:
    """With range_error and psnr worked out, and no plain bound on what it would wipe out.

    `unpack` says that packed variables are to be coded as floats.
    """
    waiting = {
        name: prepared(variables[name], it.bound, unpack)
        for name, it in decisions.items()
        if it.plain or it.bound.mode in RANGE_MODES
    }
    reals = {name: components(it) for name, it in waiting.items()}
    parts = {(name, n): it for name, its in reals.items() for n, it in enumerate(its)}
    extents = _extents(parts, {it: decisions[it[0]] for it in parts}, keep, run, progress)
    result = dict(decisions)
    for name, its in reals.items():
        decision, measured = decisions[name], [(it, extents[name, n]) for n, it in enumerate(its)]
        bound, (widest, extent) = decision.bound, max(measured, key=lambda it: _width(it[1]))
        if reason := decision.plain and _wiped_out(widest, bound, extent):
            result[name] = Decision(reason=reason, promised=True)
            continue
        if bound.per and bound.mode in RANGE_MODES:
            bound = _for_slices(measured, bound, keep, run)
        result[name] = decision._replace(bound=_resolved(widest, bound, extent), plain=False)
    return result


def _width(extent: Extent) -> Number:
    return ends[1] - ends[0] if (ends := extent.ends) else -1


def _for_slices(
    measured: Sequence[tuple[Variable, Extent]], bound: Bound, keep: Any, run: Runner
) -> Bound:
    ranges = [
        slices.slice_ranges(it, bound.per, extent, kept_values(it, keep), run)
        for it, extent in measured
    ]
    values = slices.resolved(bound.mode, bound.value, np.max(ranges, axis=0))
    return bound._replace(mode=RANGE_MODES[bound.mode], share=bound.value).with_map(values)


def _extents(
    variables: Mapping[_Part, Variable],
    decisions: Mapping[_Part, Decision],
    keep: Any,
    run: Runner,
    progress: Progress,
) -> dict[_Part, Extent]:
    """Of only as much of each variable as its bound depends on."""
    extents, sent = dict.fromkeys(variables, Extent()), deque[tuple[_Part, float]]()
    total = max(sum(it.nbytes for it in variables.values()), 1)

    def is_settled(name: _Part) -> bool:
        bound, extent = decisions[name].bound, extents[name]
        if bound.mode in RANGE_MODES or not extent.bulk:  # what has been seen may be fills
            return False
        return not _wiped_out(variables[name], bound, extent)

    def tasks() -> Iterator[Task]:
        done = 0
        for name, it in variables.items():
            step = partial(measure, kept_values(it, keep), it.meaning.valid_range)
            whole = decisions[name].bound.mode in RANGE_MODES
            boxes = it.boxes() if whole else it.boxes(most=_GLANCE_BYTES)
            for count, box in enumerate(boxes, 1):
                if is_settled(name):
                    break
                sent.append((name, (done + it.nbytes * count / len(boxes)) / total))
                yield Task(it.piece(box), [step])
            done += it.nbytes

    for extent in run(tasks()):
        name, share = sent.popleft()
        # How many more boxes were under way depends on the runner, so they must not count.
        if not is_settled(name):
            extents[name] |= extent
        progress.report(min(share, 1))
    return extents


def _resolved(variable: Variable, bound: Bound, extent: Extent) -> Bound:
    if bound.mode not in RANGE_MODES:
        return bound
    value = extent.resolve(bound.mode, bound.value) * variable.meaning.scale
    return bound._replace(mode=RANGE_MODES[bound.mode], value=value) if value else Bound()


def _wiped_out(variable: Variable, bound: Bound, extent: Extent) -> str | None:
    """Says so, if the bound would leave little of the variable."""
    if not (ends := physical_ends(variable, extent)):
        return "it has no values to judge the bound by"
    (low, high), error = ends, _resolved(variable, bound, extent).value
    if bound.mode == "pointwise_error":
        error = max(error * max(low, -high, 0), bound.floor)  # that of the value nearest zero
    if low < high and high - low >= _SLACK * MIN_BOUNDS * error:
        return None
    return f"its range, {high - low:.3g}, is under {MIN_BOUNDS} times the bound"
