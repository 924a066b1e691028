"""NumPy's basic indexing, turned into rising ranges and then into boxes to decode."""

import itertools
import operator
from collections.abc import Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np

from .boxes import Shape, as_key
from .dtypes import Array
from .view import as_array

_GAPPY_CELLS = 1 << 21  # the most in a box that is not all selected
_BOX_CELLS = 1 << 16  # that could be decoded in the time it takes to set a box up


class Selection(NamedTuple):
    ranges: list[range]  # per axis of the array, rising
    flipped: list[bool]  # per axis of the array
    shape: Shape  # of the result
    scalar: bool  # whether NumPy would give a scalar

    def align(self, result: Array) -> Array:
        """`result` with one axis for each range, running the same way."""
        aligned = np.reshape(result, [len(taken) for taken in self.ranges], copy=False)
        turned: Array = aligned[as_key(slice(None, None, -1 if f else 1) for f in self.flipped)]
        return turned


def select(key: Any, shape: Shape) -> Selection:
    entries = list(key) if isinstance(key, tuple) else [key]
    ellipses = [place for place, entry in enumerate(entries) if entry is ...]
    if len(ellipses) > 1:
        raise IndexError("an index can only have a single ellipsis ('...')")
    given = sum(entry is not None and entry is not ... for entry in entries)
    if given > len(shape):
        raise IndexError(
            f"too many indices: the array has {len(shape)} axes, and {given} were given"
        )
    rest = ellipses[0] if ellipses else len(entries)
    entries[rest : rest + 1] = [slice(None)] * (len(shape) - given)

    ranges: list[range] = []
    result = []
    for entry in entries:
        if entry is None:
            result.append(1)
        elif isinstance(entry, slice):
            ranges.append(range(shape[len(ranges)])[entry])
            result.append(len(ranges[-1]))
        else:
            place = _position(entry, len(ranges), shape[len(ranges)])
            ranges.append(range(place, place + 1))
    flipped = [taken.step < 0 for taken in ranges]
    rising = [_plain(taken[::-1] if taken.step < 0 else taken) for taken in ranges]
    return Selection(rising, flipped, tuple(result), scalar=not result and not ellipses)


def _position(entry: Any, axis: int, length: int) -> int:
    try:
        if isinstance(entry, bool | np.bool_):
            raise TypeError
        place = operator.index(entry)
    except TypeError:
        raise IndexError(
            f"only integers, slices, '...' and None can index a stream, not {type(entry).__name__}"
        ) from None
    if not -length <= place < length:
        raise IndexError(f"index {place} is out of bounds for axis {axis} with size {length}")
    return place % length


def _plain(taken: range) -> range:
    """The same indices, with the least stop and step that give them."""
    if not taken:
        return range(0)
    return range(taken.start, taken[-1] + 1, taken.step if len(taken) > 1 else 1)


class Share(NamedTuple):
    """What a selection takes from one part along one axis."""

    part: int
    taken: range  # counted from the part's start
    placed: slice  # in the result


def shares(taken: range, part_length: int) -> list[Share]:
    found, done = [], 0
    while done < len(taken):
        part, start = divmod(taken[done], part_length)
        inside = range(start, part_length, taken.step)[: len(taken) - done]
        found.append(Share(part, _plain(inside), slice(done, done + len(inside))))
        done += len(inside)
    return found


class Run(NamedTuple):
    """Selected indices along one axis that lie close enough to be decoded together."""

    span: slice
    taken: slice | Array  # counted from the span's start
    placed: slice  # in the result


def _runs(indices: range | Array, longest: int, widest_gap: int) -> list[Run]:
    first, count = int(indices[0]), len(indices)
    if indices[-1] - first + 1 == count:
        return [Run(slice(first, first + count), slice(None), slice(0, count))]
    places = as_array(indices)
    breaks = (np.diff(places) > widest_gap) | (np.diff(places // longest) > 0)
    runs = []
    for start, stop in itertools.pairwise([0, *(np.flatnonzero(breaks) + 1).tolist(), count]):
        span = slice(int(places[start]), int(places[stop - 1]) + 1)
        taken = (
            slice(None, None, indices.step)
            if isinstance(indices, range)
            else places[start:stop] - span.start
        )
        runs.append(Run(span, taken, slice(start, stop)))
    return runs


def plan_runs(indices: Sequence[range | Array], reach: Shape) -> Sequence[list[Run]]:
    """Runs along each of the four axes, whose products are the dense boxes to decode.

    A box costs about `reach` more cells along each axis, and some time of its own, so a gap may
    be worth decoding through. Boxes with gaps are kept small, since they need memory.
    """
    if all(taken[-1] - taken[0] + 1 == len(taken) for taken in indices):
        return [_runs(taken, 1, 1) for taken in indices]
    longest = [int(taken[-1] - taken[0]) + 1 for taken in indices]
    while prod(longest) > _GAPPY_CELLS:
        axis = max(range(4), key=lambda axis: (longest[axis] > 1, longest[axis] / reach[axis]))
        longest[axis] = 1 << (longest[axis] - 1).bit_length() - 1
    choices = [
        [_runs(taken, length, gap) for gap in (length, extra)]
        for taken, length, extra in zip(indices, longest, reach)
    ]

    def cost(plan: Sequence[list[Run]]) -> int:
        covered = (
            sum(run.span.stop - run.span.start + extra - 1 for run in runs)
            for runs, extra in zip(plan, reach)
        )
        return prod(map(int, covered)) + _BOX_CELLS * prod(map(len, plan))

    return min(itertools.product(*choices), key=cost)
