"""The many boxes that lists of indices and lists of keys take, as the core wants them."""

from collections.abc import Iterator, Sequence
from math import prod
from typing import NamedTuple, Self

import numpy as np

from .._util.boxes import Shape
from .._util.dtypes import Array
from .selection import Selection

MOST_AT_ONCE = 1 << 18  # boxes, each of which takes some hundred bytes while it is read
START, COUNT, STEP = range(3)


class Regions(NamedTuple):
    """The boxes that make up one result."""

    shape: Shape  # of the result
    listed: tuple[int, ...]  # its axes that run through the boxes, in C order
    sides: Array  # a start, count and step for each axis of the array: of each box, or of all
    starts: dict[int, Array]  # by axis of the array, where they differ from those

    @classmethod
    def of(cls, selection: Selection) -> Self:
        sides = _sides([selection])
        if selection.lists is None:
            return cls(selection.shape, (), sides, {})
        starts, listed = selection.lists
        if not all(selection.shape):  # the lists may still broadcast to any size
            return cls(selection.shape, listed, sides, {})
        shape = [selection.shape[axis] for axis in listed]
        flat = {axis: np.broadcast_to(it, shape).ravel() for axis, it in starts.items()}
        return cls(selection.shape, listed, sides, flat)

    @classmethod
    def stacked(cls, selections: Sequence[Selection]) -> Self:
        """Of one shape, and with no lists."""
        return cls((len(selections), *selections[0].shape), (0,), _sides(selections), {})

    @property
    def listed_shape(self) -> Shape:
        return tuple([self.shape[axis] for axis in self.listed])

    @property
    def boxes(self) -> int:
        return prod(self.listed_shape) if all(self.shape) else 0

    def slices(self, numbers: Array | slice = slice(None)) -> Array:
        """As `sides`, for each of these boxes."""
        if not self.starts:
            return self.sides[numbers]
        starts = [(axis, it[numbers]) for axis, it in self.starts.items()]
        slices = self.sides.repeat(len(starts[0][1]), axis=0)
        for axis, its in starts:
            slices[:, axis, START] = its
        return slices

    def around(self) -> Array:
        """The sides of the one box that holds what all the lists take."""
        sides = self.sides.copy()
        for axis, starts in self.starts.items():
            sides[0, axis] = starts.min(), np.ptp(starts) + 1, 1
        return sides

    def portions(self) -> Iterator[Array]:
        """The boxes' numbers, few enough at a time. Each portion's lie close together."""
        if (count := self.boxes) <= MOST_AT_ONCE:
            yield np.arange(count)
            return
        places = [*self.starts.values()] or [*self.sides[:, :, START].T] or [np.arange(count)]
        order = np.argsort(max(places, key=np.ptp))
        for first in range(0, count, MOST_AT_ONCE):
            yield order[first : first + MOST_AT_ONCE]


def _sides(selections: Sequence[Selection]) -> Array:
    words: list[int] = []
    for selection in selections:
        for taken, flipped in zip(selection.ranges, selection.flipped):
            if flipped and taken:
                taken = taken[::-1]
            words += taken.start, len(taken), taken.step
    return np.array(words, np.int64).reshape(len(selections), -1, 3)
