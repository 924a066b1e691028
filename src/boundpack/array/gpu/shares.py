"""What a selection takes from each tile of a stream."""

from collections.abc import Iterator
from itertools import product
from math import prod
from typing import NamedTuple

from ..._util.boxes import tile_counts
from ..header import Header
from ..selection import Selection


class Side(NamedTuple):
    taken: range  # from the part, along one of its axes
    placed: int  # where the first of those goes in the result


_Share = tuple[int, tuple[Side, ...]]


def shares(header: Header, selection: Selection) -> tuple[int, Iterator[_Share]]:
    """How many tiles a selection touches; then each one's number and sides."""
    if not all(selection.ranges):  # the other axes may still have any number of parts
        return 0, iter(())
    per_axis = list(map(_sides, selection.ranges, header.part_shape))
    counts = tile_counts(header.shape, header.part_shape)

    def numbered(chosen: tuple[tuple[int, Side], ...]) -> _Share:
        number = 0
        for (place, _), count in zip(chosen, counts):
            number = number * count + place
        return number, tuple([side for _, side in chosen])

    return prod(map(len, per_axis)), map(numbered, product(*per_axis))


def _sides(taken: range, part_length: int) -> list[tuple[int, Side]]:
    """Along one axis, each with its part's place there."""
    found, done = [], 0
    while done < len(taken):
        place, start = divmod(taken[done], part_length)
        inside = range(start, part_length, taken.step)[: len(taken) - done]
        found.append((place, Side(inside, done)))
        done += len(inside)
    return found
