"""A first look at a part: its special cells, its range and a sample of its values."""

import math
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ... import _native
from ...workers import Workers
from ..boxes import TASK_CELLS, Box, split, whole
from ..dtypes import Array, DType, Number, from_pattern, patterns, to_pattern
from .fills import fill_codes, fill_distance, is_customary, lies_apart

_SAMPLE_CELLS, _SEVERAL = 2048, 4
_MOST_NON_FINITE = 16  # kinds; any further NaN payloads become patches
_MOST_FILLS, _MOST_FILLS_WITHOUT_BOUND = 32, 8  # each takes a pass over the part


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


class _Interior(NamedTuple):
    """The values next to the ends of the range, and how many cells lie at those ends."""

    lowest: Number
    highest: Number
    at_lowest: int
    at_highest: int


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
        self._fill_cells = 0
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
    def ordinary(self) -> int:
        """The cells that count, less those of undeclared fills."""
        return self.counted - self._fill_cells

    @property
    def may_have_zeros(self) -> bool:
        """An integer with only its top bit set passes for one."""
        return not self.empty and not self.smallest and self.lowest <= 0 <= self.highest

    @cached_property
    def lowest(self) -> Number:
        return from_pattern(self.extremes[0], self.dtype)

    @cached_property
    def highest(self) -> Number:
        return from_pattern(self.extremes[1], self.dtype)

    @property
    def extremes(self) -> tuple[int, int]:
        """As bit patterns."""
        assert self._extremes is not None
        return self._extremes

    @cached_property
    def pairs(self) -> Array:
        return self.draw_pairs(_SAMPLE_CELLS)

    def draw_pairs(self, count: int) -> Array:
        """Some ordinary cells and their neighbours along x, as two rows."""
        pairs = np.empty((2, count), self.dtype)
        found = _native.draw_pairs(self.values, self._holes(), pairs.view(np.uint8))
        return np.ascontiguousarray(pairs[:, :found])

    @cached_property
    def sample(self) -> Array:
        """Sorted, never empty, and without minus zero."""
        values = self.pairs[0] if self.pairs.size else np.array([self.lowest], self.dtype)
        return np.sort(values + self.dtype.type(0))

    @cached_property
    def _interior(self) -> _Interior:
        """Only the pieces that reach an end of the range need another look."""
        holes, lowest, highest = self._holes(), self.lowest, self.highest
        # Both zeros are one value.
        outer = to_pattern(lowest or 0, self.dtype), to_pattern(highest or -0.0, self.dtype)

        def scan(piece: Box) -> Any:
            hidden = None if holes is None else holes[piece]
            return _native.find_interior(self.dtype.kind, self.values[piece], hidden, *outer)

        ends, reaching = [], []
        for piece, extremes in self._scanned:
            low, high = (from_pattern(it, self.dtype) for it in (extremes.lowest, extremes.highest))
            if low == lowest or high == highest:
                reaching.append(piece)
            else:
                ends += [low, high]
        found = self._workers.map(scan, reaching)
        ends += [from_pattern(end, self.dtype) for it in found for end in it.ends or ()]
        return _Interior(
            min(ends, default=highest),
            max(ends, default=lowest),
            sum(it.below for it in found),
            sum(it.above for it in found),
        )

    @property
    def has_three_values(self) -> bool:
        middle = self.sample[len(self.sample) // 2].item()
        return self.lowest < middle < self.highest or self._interior.lowest < self.highest

    def nearest_other(self, end: Number) -> Number:
        """The value next to the lowest or the highest one, which must differ."""
        return self._interior.lowest if end == self.lowest else self._interior.highest

    def count(self, value: Number) -> int:
        """The ordinary cells that are zero, or equal an end of the range.

        Where the sample has several, it gives an estimate.
        """
        first, stop = (np.searchsorted(self.sample, value, side) for side in ("left", "right"))
        if stop - first >= _SEVERAL:
            return int(stop - first) * self.ordinary // len(self.sample)
        if value in (self.lowest, self.highest):
            return self._interior.at_lowest if value == self.lowest else self._interior.at_highest
        return self._zeros

    @cached_property
    def _zeros(self) -> int:
        holes = self._holes()

        def count(piece: Box) -> int:
            found = self.values[piece] == 0
            return int(np.count_nonzero(found if holes is None else found & (holes[piece] == 0)))

        return sum(self._workers.map(count, [it[0] for it in self._scanned if not it[1].smallest]))

    def set_apart_fills(self, bound: float) -> list[Number]:
        """Makes holes of undeclared fill values, which would stretch the grid, and returns them."""
        fills: list[Number] = []
        while len(fills) < (_MOST_FILLS if bound else _MOST_FILLS_WITHOUT_BOUND):
            ends = () if self.empty or self.lowest == self.highest else (self.highest, self.lowest)
            found = next(filter(None, (self._fills_at(end, 2 * bound) for end in ends)), None)
            if found is None:
                break
            for fill in found:
                self.set_apart_fill(fill)
            fills += found
        return fills

    def set_apart_fill(self, value: Number) -> None:
        self._fill_cells += sum(map(self._set_apart, kept_patterns([value], self.dtype)))
        self._measure()

    def _fills_at(self, end: Number, floor: float) -> list[Number]:
        if self._is_fill(end, floor):
            return [end]
        if not is_customary(end):
            return []
        distinct, holes = np.unique(self.sample), self._holes()
        centre = distinct[len(distinct) // 2].item()
        # The sample spares most parts the look at every cell.
        if not fill_codes([distinct], end, centre, floor):
            return []
        pieces = (self.values[it][... if holes is None else holes[it] == 0] for it in self._pieces)
        return fill_codes(pieces, end, centre, floor)

    def _is_fill(self, value: Number, floor: float) -> bool:
        sample, times = self.sample, fill_distance(value)
        others = sample[sample != value]
        # The other end may be a fill too, and there may be further strays.
        inner = others[(others != others[:1]) & (others != others[-1:])]
        if len(inner) > 1:
            frequent = 200 * (len(sample) - len(others)) >= len(sample)
            trim = 0 if frequent else len(inner) // 200
            low, high = inner[[trim, -1 - trim]].tolist()
            if lies_apart(value, low, high, 8 if frequent else 1 << 20, floor):
                return True
            if not lies_apart(value, low, high, times, floor):
                return False
        # The sample cannot tell a fill from the end of a long tail; the other cells can.
        ends = self.nearest_other(value), self.lowest if value == self.highest else self.highest
        return lies_apart(value, min(ends), max(ends), times, floor)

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

    def _measure(self) -> None:
        holes, kind = self._holes(), self.dtype.kind

        def scan(piece: Box) -> Any:
            hidden = None if holes is None else holes[piece]
            return _native.find_extremes(kind, self.values[piece], hidden)

        scanned = zip(self._pieces, self._workers.map(scan, self._pieces))
        self._scanned = [(piece, extremes) for piece, extremes in scanned if extremes]
        found = [extremes for _, extremes in self._scanned]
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
        for cached in ("lowest", "highest", "pairs", "sample", "_interior", "_zeros"):
            vars(self).pop(cached, None)

    def _order(self, pattern: int) -> int:
        sign = 1 << 8 * self.dtype.itemsize - 1
        if pattern < sign or self.dtype.kind == "u":
            return pattern
        return sign - 1 - pattern if self.dtype.kind == "f" else pattern - 2 * sign
