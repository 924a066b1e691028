"""The search of effort="best", which encodes a whole part again for each tuning that it tries."""

from collections.abc import Callable
from math import inf, prod
from typing import NamedTuple

from ..boxes import Shape, X, Y, Z
from ..pyramid import MOST_LEVELS

_MOST_TRIALS = 36
_HOPELESS = 1.12  # a wavelet that starts this much larger than the lattice is not tuned
_SHALLOW = 32  # planes; so few may be better off apart
_COARSE_BITS = 2.5  # per cell; beyond that, it hardly matters where a lattice's points lie
THRIFT, TILT = 0.06, 2  # good on most fields


class Tuning(NamedTuple):
    """With no axes to transform, a lattice. The other fields are as in a plan."""

    axes: tuple[int, ...] = ()
    depth: int = 0
    persistent: bool = False
    step: float = 0.0  # in bounds
    thrift: float = THRIFT
    tilt: int = TILT
    shift: int = 0  # of a lattice, in sixteenths of its step
    flat: bool = False
    large: bool = True


def _step(tuning: Tuning, way: int) -> Tuning:
    return tuning._replace(step=tuning.step * (1.125 if way > 0 else 0.875))


# Each moves one setting of a wavelet up (1) or down (-1). The step matters most, so it comes twice.
_MOVES: list[Callable[[Tuning, int], Tuning]] = [
    _step,
    lambda it, way: it._replace(depth=min(max(it.depth + way, 1), MOST_LEVELS)),
    lambda it, way: it._replace(persistent=way > 0 and it.axes == (Z, Y, X)),
    lambda it, way: it._replace(tilt=max(it.tilt + 2 * way, -8)),
    lambda it, way: it._replace(thrift=it.thrift * (1.5 if way > 0 else 0.625)),
    lambda it, way: it._replace(large=way > 0),
    _step,
]


class Search:
    """Changes one setting at a time, for as long as the part shrinks."""

    def __init__(self, size_of: Callable[[Tuning], float], shape: Shape) -> None:
        """`size_of` is infinite for a tuning that cannot be used."""
        self._size_of, self._shape = size_of, shape
        self._sizes: dict[Tuning, float] = {}

    def run(self, wavelet: Tuning) -> None:
        """`wavelet` is where to start among those, whatever its axes."""
        lattice = self._size(self._lattice())
        best = self._least(*self._wavelets(wavelet))
        best = self._least(best, best._replace(depth=1))
        if self._size(best) > _HOPELESS * lattice:
            return
        for move in _MOVES:
            before = best
            for way in (1, -1):
                while self._size(moved := move(best, way)) < self._size(best):
                    best = moved
                if best != before:
                    break

    def _size(self, tuning: Tuning) -> float:
        if tuning not in self._sizes and len(self._sizes) < _MOST_TRIALS:
            self._sizes[tuning] = self._size_of(tuning)
        return self._sizes.get(tuning, inf)

    def _least(self, *tunings: Tuning) -> Tuning:
        return min(tunings, key=self._size)

    def _lattice(self) -> Tuning:
        best = self._least(Tuning(), Tuning(flat=1 < self._shape[Z] <= _SHALLOW))
        best = self._least(best, best._replace(large=False))
        if 8 * self._size(best) < _COARSE_BITS * prod(self._shape):
            for moves in ((-4, 4, 8), (-2, 2)):
                best = self._least(best, *(best._replace(shift=best.shift + by) for by in moves))
        return best

    def _wavelets(self, start: Tuning) -> list[Tuning]:
        planes = start._replace(axes=(Y, X) if self._shape[Y] >= 8 else (X,), persistent=False)
        if self._shape[Z] < 8:
            return [planes]
        return [start._replace(axes=(Z, *planes.axes)), planes, planes._replace(axes=(Z,))]
