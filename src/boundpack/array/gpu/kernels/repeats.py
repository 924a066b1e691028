"""Leads from a cell of a part with repeats to the coded cell that it is a copy of."""

from typing import NamedTuple

from ....ir import Value
from .tasks import TaskBuilder, read_record


class _Axis(NamedTuple):
    length: Value
    run: Value
    phase: Value
    period: Value
    table: Value  # where it starts, counted from the record's start; 0 if there is none
    first: Value  # the first coded slice that is decoded
    source: Value  # strides, as in `Places`
    classes: Value


def coded_places(k: TaskBuilder, address: Value, cell: Value) -> tuple[Value, Value]:
    """In the words and in the classes, for a cell's number in the part.

    The record has the two places of the box's first cell, a count of axes, those from the last on,
    and their tables.
    """
    record = k.plan.after(address)
    source, classes, rest = map(k.variable, (record[0], record[1], cell))
    with k.repeat(record[2]) as number:
        axis = read_record(_Axis, record.after(3 + number * len(_Axis._fields)))[0]
        rest.value, index = divmod(rest.value, axis.length)
        place = k.variable((index + axis.phase) // axis.run % axis.period)
        with k.when(axis.table != 0):
            place.value = record[axis.table + place.value]
        source.value += (place.value - axis.first) * axis.source
        classes.value += (place.value - axis.first) * axis.classes
    return source.value, classes.value
