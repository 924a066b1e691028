"""NumPy's indexing, turned into rising ranges and lists of indices."""

import operator
from typing import Any, NamedTuple

import numpy as np

from .._util.boxes import Shape, as_key
from .._util.dtypes import Array
from ..operands import array_of

_ALL = slice(None)


class Lists(NamedTuple):
    """What a key's lists of indices take: a box for each entry."""

    starts: dict[int, Array]  # by axis of the array; they broadcast to one shape
    axes: tuple[int, ...]  # of the result, that have that shape


class Selection(NamedTuple):
    ranges: list[range]  # per axis of the array, rising; range(1) along one that has a list
    flipped: list[bool]  # per axis of the array
    shape: Shape  # of the result
    scalar: bool  # whether NumPy would give a scalar
    lists: Lists | None = None

    def align(self, result: Array) -> Array:
        """`result` with one axis for each range, running the same way."""
        aligned = np.reshape(result, [len(taken) for taken in self.ranges], copy=False)
        turned: Array = aligned[as_key(slice(None, None, -1 if f else 1) for f in self.flipped)]
        return turned


def select(key: Any, shape: Shape) -> Selection:
    entries = list(map(_entry, key)) if isinstance(key, tuple) else [_entry(key)]
    given, rest = 0, None
    for place, entry in enumerate(entries):
        if entry is ...:
            if rest is not None:
                raise IndexError("an index can only have a single ellipsis ('...')")
            rest = place
        elif entry is not None:
            given += entry.ndim if type(entry) is np.ndarray and entry.dtype == bool else 1
    if given > len(shape):
        raise IndexError(
            f"too many indices: the array has {len(shape)} axes, and {given} were given"
        )
    at = len(entries) if rest is None else rest + 1
    entries[at:at] = [_ALL] * (len(shape) - given)

    ranges: list[range] = []
    flipped, result = [False] * len(shape), []
    starts: dict[int, Array] = {}
    picked = []  # for each integer and list, its place in the key and in the result
    for place, entry in enumerate(entries):
        axis = len(ranges)
        if type(entry) is slice:
            taken = range(shape[axis])[entry]
            if taken.step != 1 or not taken:
                flipped[axis] = taken.step < 0
                taken = _plain(taken[::-1] if taken.step < 0 else taken)
            ranges.append(taken)
            result.append(len(taken))
        elif type(entry) is int:
            picked.append((place, len(result)))
            ranges.append(range(index := _position(entry, axis, shape[axis]), index + 1))
        elif entry is None:
            result.append(1)
        elif entry is not ...:
            picked.append((place, len(result)))
            starts.update(enumerate(_positions(entry, axis, shape), axis))
            ranges += [range(1)] * (max(starts) + 1 - axis)
    if not starts:
        return Selection(ranges, flipped, tuple(result), not result and rest is None)
    # As in NumPy, the lists' axes come first unless all integers and lists stand side by side.
    first = picked[0][1] if picked[-1][0] - picked[0][0] < len(picked) else 0
    result[first:first] = listed = _common_shape([it.shape for it in starts.values()])
    lists = Lists(starts, tuple(range(first, first + len(listed))))
    return Selection(ranges, flipped, tuple(result), False, lists)


def _entry(entry: Any) -> Any:
    """An int, a slice, None, `...`, or a plain array of integers or bools with an axis or more."""
    if type(entry) is slice or type(entry) is int or entry is None or entry is ...:
        return entry
    is_list = isinstance(entry, list | tuple | range)
    if not (is_list or hasattr(entry, "shape")) or isinstance(entry, np.integer):
        if hasattr(entry, "__index__") and not isinstance(entry, bool):
            return int(operator.index(entry))
        raise _not_an_index(type(entry).__name__)
    try:
        array = array_of(entry, "an index")
    except (TypeError, ValueError) as error:
        raise IndexError(f"an index must be an array of integers or bools: {error}") from None
    if np.ma.is_masked(array):
        raise IndexError("an index has masked entries: fill them in, or leave them out")
    if is_list and not array.size:
        return np.empty(array.shape, np.int64)
    if array.dtype.kind not in ("iub" if array.ndim else "iu"):
        raise _not_an_index(f"an array of {array.dtype}" if array.ndim else str(array.dtype))
    return np.asarray(array) if array.ndim else int(array)


def _not_an_index(what: str) -> IndexError:
    return IndexError(
        "only integers, slices, '...', None and lists or arrays of integers or bools can index a "
        f"stream, not {what}"
    )


def _position(place: int, axis: int, length: int) -> int:
    if not -length <= place < length:
        raise IndexError(f"index {place} is out of bounds for axis {axis} with size {length}")
    return place % length


def _positions(entry: Array, axis: int, shape: Shape) -> tuple[Array, ...]:
    """For each of the axes, from `axis` on, that the entry indexes."""
    if entry.dtype == bool:
        if entry.shape != (lengths := shape[axis : axis + entry.ndim]):
            raise IndexError(
                f"a boolean index at axis {axis} must have shape {lengths}, not {entry.shape}"
            )
        return entry.nonzero()
    for end in (entry.min(), entry.max()) if entry.size else ():
        _position(int(end), axis, shape[axis])
    places = entry.astype(np.int64)
    places[places < 0] += shape[axis]
    return (places,)


def _common_shape(shapes: list[Shape]) -> Shape:
    try:
        return shapes[0] if len(shapes) == 1 else np.broadcast_shapes(*shapes)
    except ValueError:
        raise IndexError(
            f"lists of indices with shapes {', '.join(map(str, shapes))} cannot be paired, as "
            "NumPy pairs them: for every combination, index with np.ix_"
        ) from None


def _plain(taken: range) -> range:
    """The same indices, with the least stop and step that give them."""
    if not taken:
        return range(0)
    return range(taken.start, taken[-1] + 1, taken.step if len(taken) > 1 else 1)
