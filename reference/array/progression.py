"""Section "Progressions"."""

import struct

import numpy as np

from .fields import Fields, Ints, wrap
from .grid import Grid


class Progression:
    def __init__(self, fields: Fields) -> None:
        self._flags, self._numbers = fields.unsigned(), fields.take(16)
        self._first, *self._slopes = (fields.signed() for _ in range(5))

    def patterns(self, grid: Grid, words: Ints) -> Ints:
        places = np.tensordot(self._slopes, np.indices(words.shape), 1)
        terms = wrap(np.clip(words, 0, grid.last) + self._first + places)
        if not grid.is_float:
            whole_start, whole_step = np.frombuffer(self._numbers, "<u8")
            return np.asarray(whole_start + terms.astype(np.uint64) * whole_step)
        start, step = struct.unpack("<2d", self._numbers)
        parts = terms / step if self._flags & 1 else terms * step
        values = parts.astype("f4" if self._flags & 2 else "f8").astype("f8") + start
        return np.array([*map(grid.nearest, values.ravel().tolist())], np.uint64).reshape(
            words.shape
        )
