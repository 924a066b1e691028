"""Leads from a cell of a part with repeats to the coded cell that it is a copy of."""

from collections.abc import Sequence
from typing import Generic, NamedTuple

from ....ir import Value
from .tasks import Field, TaskBuilder, read_record


class Repeat(NamedTuple):
    """Along one axis."""

    length: int
    run: int
    phase: int
    period: int
    table: list[int]

    def sources(self, taken: range) -> range:
        """Coded slices among which are all that stand at these indices."""
        first, last = ((it + self.phase) // self.run for it in (taken[0], taken[-1]))
        places = range(first % self.period, last % self.period + 1)
        if first // self.period != last // self.period:
            places = range(self.period)
        found = self.table[places.start : places.stop]
        return range(min(found), max(found) + 1) if found else places


class _Axis(NamedTuple, Generic[Field]):
    length: Field
    run: Field
    phase: Field
    period: Field
    table: Field  # where it starts, counted from the record's start; 0 if there is none
    first: Field  # the first coded slice that is decoded
    source: Field  # strides, as in `Places`
    classes: Field


def repeat_words(
    repeats: Sequence[Repeat],
    origin: Sequence[int],
    places: tuple[int, int],
    strides: Sequence[tuple[int, int]],
) -> list[int]:
    """The two places of the coded cell at `origin`, the axes from the last on, and their tables."""
    axes = [it for it in zip(repeats, origin, strides) if it[0].length > 1][::-1]
    words, tables = [*places, len(axes)], list[int]()
    for (*numbers, table), first, steps in axes:
        address = 3 + len(axes) * len(_Axis._fields) + len(tables)
        words += (*numbers, address if table else 0, first, *steps)
        tables += table
    return words + tables


def coded_places(k: TaskBuilder, address: Value, cell: Value) -> tuple[Value, Value]:
    """In the words and in the classes, for a cell's number in the part."""
    record = k.plan.after(address)
    source, classes, rest = map(k.variable, (record[0], record[1], cell))
    with k.repeat(record[2]) as number:
        axis: _Axis[Value] = read_record(_Axis, record.after(3 + number * len(_Axis._fields)))[0]
        rest.value, index = divmod(rest.value, axis.length)
        place = k.variable((index + axis.phase) // axis.run % axis.period)
        with k.when(axis.table != 0):
            place.value = record[axis.table + place.value]
        source.value += (place.value - axis.first) * axis.source
        classes.value += (place.value - axis.first) * axis.classes
    return source.value, classes.value
