"""NumPy's basic indexing, turned into rising ranges."""

import operator
from typing import Any, NamedTuple

import numpy as np

from .._util.boxes import Shape, as_key
from .._util.dtypes import Array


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
