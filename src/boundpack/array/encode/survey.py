"""A first look at a part: its special cells, its range and a sample of its values."""

import math
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from ... import kernels
from ...workers import Workers
from ..boxes import TASK_CELLS, X, split, whole
from ..dtypes import Array, DType, Number, from_pattern, patterns, to_pattern
from .arithmetic import spread_places

_SAMPLE_CELLS = 2048
_MOST_NON_FINITE = 16  # kinds; any further NaN payloads become patches
_MOST_FILLS = 32  # each takes a pass over the part


def kept_patterns(keep: Iterable[Number], dtype: DType) -> list[int]:
    """The cells that equal a value to keep. A float is first rounded to a float dtype."""
    found = []
    for value in keep:
        if dtype.kind == "f":
            with np.errstate(over="ignore", under="ignore"):
                rounded = float(dtype.type(value))
            twins = (0.0, -0.0) if rounded == 0 else (rounded,)
            found += [to_pattern(twin, dtype) for twin in twins if math.isfinite(twin)]
        elif value == int(value) and np.iinfo(dtype).min <= value <= np.iinfo(dtype).max:
            found.append(to_pattern(int(value), dtype))
    return list(dict.fromkeys(found))


def lies_apart(value: Number, low: Number, high: Number, times: int, floor: float = 0) -> bool:
    """Whether a value is so many times further from a range than that is wide, or `floor`."""
    return max(value - high, low - value) > times * max(high - low, floor) > 0


class Survey:
    """Cells of class c > 0 are holes, which hold palette[c - 1]; the rest are ordinary."""

    def __init__(
        self,
        values: Array,
        mask: Array | None,
        fill: int | None,
        kept: Sequence[int],
        workers: Workers,
    ) -> None:
        self.values, self.dtype, self.kept = values, values.dtype, kept
        self.palette: list[int] = []
        self.classes: Array | None = None
        self._workers = workers
        self._pieces = split(whole(values.shape), cells=2 * TASK_CELLS)
        self._uncounted: Array | None = None  # holes, and non-finite cells beyond the palette
        self.counted = values.size  # the cells that errors are averaged over
        self.first_is_mask = mask is not None and bool(mask.any())
        if self.first_is_mask:
            assert mask is not None and fill is not None
            self.palette, self.classes = [fill], np.ascontiguousarray(mask != 0).view(np.uint8)
            self.counted -= int(np.count_nonzero(self.classes))
        for pattern in kept:
            self.counted -= self._set_apart(pattern)
        self._measure()
        self._set_apart_non_finite()

    @property
    def empty(self) -> bool:
        """Whether no ordinary cell is left."""
        return self._extremes is None

    @property
    def lowest(self) -> Number:
        return from_pattern(self.extremes[0], self.dtype)

    @property
    def highest(self) -> Number:
        return from_pattern(self.extremes[1], self.dtype)

    @property
    def extremes(self) -> tuple[int, int]:
        """As bit patterns."""
        assert self._extremes is not None
        return self._extremes

    @cached_property
    def pairs(self) -> Array:
        """Some ordinary cells and their neighbours along x, as two rows."""
        shape = self.values.shape
        *outer, x = np.unravel_index(spread_places(_SAMPLE_CELLS, self.values.size), shape)
        places = (*outer, np.stack([x, np.minimum(x + 1, shape[X] - 1)]))
        pairs: Array = self.values[places]
        if (holes := self._holes()) is not None:
            hidden = holes[places]
            pairs = np.where(hidden[1], pairs[0], pairs)[:, hidden[0] == 0]
        return pairs

    @cached_property
    def sample(self) -> Array:
        """Sorted, never empty, and without minus zero."""
        values = self.pairs[0] if self.pairs.size else np.array([self.lowest], self.dtype)
        return np.sort(values + self.dtype.type(0))

    def set_apart_fills(self, bound: float) -> None:
        """Makes holes of undeclared fill values, which would stretch the grid."""
        for _ in range(_MOST_FILLS if bound else 2):
            ends = () if self.empty or self.lowest == self.highest else self.extremes[::-1]
            fill = next((end for end in ends if self._is_fill(end, 2 * bound)), None)
            if fill is None:
                return
            self._set_apart(fill)
            self._measure()

    def _is_fill(self, pattern: int, floor: float) -> bool:
        value, sample = from_pattern(pattern, self.dtype), self.sample
        others = sample[sample != value]
        # The other end may be a fill too, and there may be further strays.
        inner = others[(others != others[:1]) & (others != others[-1:])]
        if len(inner) > 1:
            frequent = 200 * (len(sample) - len(others)) >= len(sample)
            trim = 0 if frequent else len(inner) // 200
            low, high = inner[[trim, -1 - trim]].tolist()
            if lies_apart(value, low, high, 8 if frequent else 1 << 20, floor):
                return True
            if frequent or not lies_apart(value, low, high, 32, floor):
                return False
        # The sample cannot tell a fill from the end of a long tail; the other cells can.
        ends = [
            from_pattern(end, self.dtype)
            for it in self._scan(pattern)
            for end in (it.lowest, it.highest)
        ]
        return bool(ends) and lies_apart(value, min(ends), max(ends), 8, floor)

    def set_apart_zeros(self) -> None:
        """Makes holes of zeros, whose bit patterns are far from all others."""
        if self.empty or not self.lowest <= 0 <= self.highest:
            return
        if sum(self._set_apart(zero) for zero in kept_patterns([0], self.dtype)):
            self._measure()

    def _holes(self) -> Array | None:
        return self.classes if self._uncounted is None else self._uncounted

    def _set_apart(self, pattern: int) -> int:
        """Makes a class of the ordinary cells with this pattern; returns how many there are."""
        if pattern in self.palette[self.first_is_mask :]:
            return 0
        classes = np.zeros(self.values.shape, np.uint8) if self.classes is None else self.classes
        number = np.uint8(len(self.palette) + 1)

        def classify(piece: Any) -> int:
            found = patterns(self.values[piece]) == pattern
            if self.first_is_mask:
                found &= classes[piece] == 0
            if count := np.count_nonzero(found):
                classes[piece] |= found.view(np.uint8) * number
            return int(count)

        if count := sum(self._workers.map(classify, self._pieces)):
            self.palette.append(pattern)
            self.classes = classes
            if self._uncounted is not None:
                self._uncounted |= classes
        return count

    def _set_apart_non_finite(self) -> None:
        for _ in range(_MOST_NON_FINITE):
            ends = () if self.empty else dict.fromkeys(self.extremes)
            strange = [p for p in ends if not math.isfinite(from_pattern(p, self.dtype))]
            if not strange:
                return
            self.counted -= sum(map(self._set_apart, strange))
            self._measure()
        assert self.classes is not None
        self._uncounted = self.classes | ~np.isfinite(self.values)
        self.counted = self.values.size - int(np.count_nonzero(self._uncounted))
        self._measure()

    def _scan(self, ignored: int | None = None) -> list[Any]:
        """The extremes of each piece that has ordinary cells, other than of one pattern."""
        holes, kind = self._holes(), self.dtype.kind

        def scan(piece: Any) -> Any:
            hidden = None if holes is None else holes[piece]
            if ignored is not None:
                found = (patterns(self.values[piece]) == ignored).view(np.uint8)
                hidden = np.ascontiguousarray(found if hidden is None else found | hidden)
            return kernels.native.find_extremes(kind, self.values[piece], hidden)

        return [piece for piece in self._workers.map(scan, self._pieces) if piece]

    def _measure(self) -> None:
        found = self._scan()
        self._extremes = None
        self.smallest, self.all_bits = 0, 0  # the least magnitude; all patterns or-ed
        if found:
            self._extremes = (
                min((piece.lowest for piece in found), key=self._order),
                max((piece.highest for piece in found), key=self._order),
            )
            self.smallest = min(piece.smallest for piece in found)
        for piece in found:
            self.all_bits |= piece.bits
        for cached in ("pairs", "sample"):
            vars(self).pop(cached, None)

    def _order(self, pattern: int) -> int:
        sign = 1 << 8 * self.dtype.itemsize - 1
        if pattern < sign or self.dtype.kind == "u":
            return pattern
        return sign - 1 - pattern if self.dtype.kind == "f" else pattern - 2 * sign
