"""Sees a part of any rank as four axes: batch, z, y and x."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .boxes import Shape
from .dtypes import Array


@dataclass(frozen=True)
class View:
    """Each axis of the part has one of the four roles. Axes that share one are merged."""

    part_shape: Shape
    roles: tuple[int, ...]

    @cached_property
    def order(self) -> list[int]:
        return sorted(range(len(self.roles)), key=self.roles.__getitem__)

    def merged(self, shape: Shape) -> Shape:
        lengths = [1] * 4
        for length, role in zip(shape, self.roles):
            lengths[role] *= length
        return tuple(lengths)

    @cached_property
    def shape(self) -> Shape:
        return self.merged(self.part_shape)

    def arrange(self, array: Array) -> Array:
        """A part, or a selection from one, on the four axes; a copy if it has to be."""
        return array.transpose(self.order).reshape(self.merged(array.shape))

    def alias(self, array: Array) -> Array | None:
        """The same, if it can share the array's memory."""
        try:
            return np.reshape(array.transpose(self.order), self.merged(array.shape), copy=False)
        except ValueError:
            return None

    def assign(self, array: Array, arranged: Array) -> None:
        ordered = array.transpose(self.order)
        ordered[...] = arranged.reshape(ordered.shape)

    def indices(self, selection: list[range]) -> list[range | Array]:
        """The rising indices that a selection takes on each of the four axes."""
        merged: list[range | Array] = [range(1)] * 4
        lengths = [1] * 4
        for taken, length, role in zip(selection, self.part_shape, self.roles):
            outer = merged[role]
            if lengths[role] == 1:
                merged[role] = taken
            elif isinstance(outer, range) and outer.step == 1 and len(taken) == length:
                merged[role] = range(outer.start * length, outer.stop * length)
            else:
                merged[role] = np.add.outer(as_array(outer) * length, as_array(taken)).ravel()
            lengths[role] *= length
        return merged


def as_array(indices: range | Array) -> Array:
    if isinstance(indices, range):
        return np.arange(indices.start, indices.stop, indices.step)
    return indices
