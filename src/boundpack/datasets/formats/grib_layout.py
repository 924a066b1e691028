"""Arranges the fields of one kind along dimensions, or in a row if they would leave many gaps."""

from collections.abc import Mapping, Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np

from ..._util.dtypes import Array
from .grib_cells import PACKING
from .grib_fields import HEADING, TRAILER, Field, Position

Axes = dict[str, list[Any]]  # by a field of Position, or by a key

_MAX_PLANES = 2  # for each field
# Where several keys would tell fields apart, these make the best axes.
_LIKELY = ("directionNumber", "frequencyNumber", "percentileValue", "hdate", "lengthOfTimeRange")


class Layout(NamedTuple):
    fields: Sequence[Field]
    planes: Array  # each one's field, or -1
    axes: Axes  # in the order of the planes'
    labels: Axes  # of a row: a value for each field
    scalars: dict[str, Any]  # what is the same for all


def values_of(fields: Sequence[Field], axis: str) -> list[Any]:
    if axis in Position._fields:
        return [getattr(it.position, axis) for it in fields]
    return [it.keys[axis] for it in fields]


def common_axes(kinds: Sequence[tuple[object, Sequence[Field]]]) -> dict[object, set[Any]]:
    """All the values along each axis that variables might share. Levels go by their type."""
    found: dict[object, set[Any]] = {}
    for level_type, fields in kinds:
        for axis in Position._fields:
            if len(values := {*values_of(fields, axis)}) > 1:
                found.setdefault(level_type if axis == "level" else axis, set()).update(values)
    return found


def arrange(fields: Sequence[Field], common: Mapping[object, set[Any]]) -> list[Layout]:
    """A second layout has the fields that differ from an earlier one in their values alone."""
    axes = [axis for axis in Position._fields if getattr(fields[0].position, axis) is not None]
    axes = [*_telling_keys(fields), *axes]
    firsts, repeats = dict[object, Field](), []
    for it in fields:
        if firsts.setdefault(tuple(values_of([it], axis)[0] for axis in axes), it) is not it:
            repeats.append(it)
    return [_layout(its, axes, common) for its in ([*firsts.values()], repeats) if its]


def _telling_keys(fields: Sequence[Field]) -> list[str]:
    """The fewest that tell apart the fields at one position, such as a wave's direction."""
    places: list[Any] = [it.position for it in fields]
    if len({*places}) == len(fields):
        return []
    columns = {
        name: [it.keys.get(name) for it in fields]
        for name in sorted(fields[0].keys, key=lambda name: name not in _LIKELY)
        if name not in (*PACKING, *Position._fields, HEADING, TRAILER)
    }
    columns = {k: it for k, it in columns.items() if {*map(type, it)} in ({int}, {float}, {str})}
    chosen: list[str] = []
    while True:
        counts = {name: len({*zip(places, it)}) for name, it in columns.items()}
        best = max(counts, key=counts.__getitem__, default=None)
        if best is None or counts[best] == len({*places}):
            return chosen
        chosen.append(best)
        places = [*zip(places, columns.pop(best))]


def _layout(fields: Sequence[Field], names: list[str], common: Mapping[object, set[Any]]) -> Layout:
    columns = {axis: values_of(fields, axis) for axis in names}
    scalars = {axis: it[0] for axis, it in columns.items() if len({*it}) == 1}
    columns = {axis: it for axis, it in columns.items() if axis not in scalars}
    axes = {axis: sorted({*it}) for axis, it in columns.items()}
    most = _MAX_PLANES * len(fields)
    repeated = len(fields) > 1 and len({*zip(*columns.values())}) < len(fields)
    if repeated or prod(map(len, axes.values())) > most:
        return Layout(fields, np.arange(len(fields)), {}, columns, scalars)
    for axis in [it for it in axes if common.get(it)]:
        if prod(map(len, axes.values())) // len(axes[axis]) * len(common[axis]) <= most:
            axes[axis] = sorted(common[axis])
    index = np.full([len(it) for it in axes.values()], -1)
    ranks = [{value: n for n, value in enumerate(it)} for it in axes.values()]
    for number in range(len(fields)):
        index[tuple(rank[it[number]] for rank, it in zip(ranks, columns.values()))] = number
    return Layout(fields, index, axes, {}, scalars)
