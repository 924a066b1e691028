"""NumPy's basic indexing, turned into rising ranges and then into boxes to decode."""

import itertools
import operator
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from .boxes import Box, Shape, as_key
from .dtypes import Array
from .view import as_array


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


def _runs(indices: range | Array, block: int) -> list[Run]:
    """Breaks the indices at gaps that could skip a block; sparse ones also every few blocks."""
    first, count = int(indices[0]), len(indices)
    if indices[-1] - first + 1 == count:
        return [Run(slice(first, first + count), slice(None), slice(0, count))]
    places = as_array(indices)
    breaks = (np.diff(places) > block) | (np.diff(places // (4 * block)) > 0)
    bounds = [0, *(np.flatnonzero(breaks) + 1).tolist(), count]
    runs = []
    for start, stop in itertools.pairwise(bounds):
        span = slice(int(places[start]), int(places[stop - 1]) + 1)
        regular = isinstance(indices, range)
        step = int(places[1] - places[0])
        taken = slice(None, None, step) if regular else places[start:stop] - span.start
        runs.append(Run(span, taken, slice(start, stop)))
    return runs


def boxes(indices: Sequence[range | Array], block: Shape) -> Iterator[tuple[Box, list[Run]]]:
    """Dense boxes that between them hold the selected cells of the four axes."""
    for runs in itertools.product(*map(_runs, indices, block)):
        yield tuple(run.span for run in runs), list(runs)
