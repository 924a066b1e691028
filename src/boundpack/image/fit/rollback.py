"""Undoes the rare stretch of a descent that blows up, from which it would not recover."""

from torch import Tensor

from .descent import Descent, Estimate

_BLOWN = 1.5  # times the best cost; a sound descent wavers by a few parts in a hundred


class Rollback:
    def __init__(self, descent: Descent) -> None:
        self._descent = descent
        self._best: tuple[Estimate, list[Tensor]] | None = None

    def check(self, rate_weight: float) -> Estimate:
        """The descent's estimate, after taking it back to its best state if need be."""

        def cost(estimate: Estimate) -> float:
            return estimate.mse + rate_weight * estimate.bits / self._descent.pixels

        now = self._descent.estimate()
        if self._best is None or cost(now) <= cost(self._best[0]):
            self._best = now, self._descent.snapshot()
        elif not cost(now) < _BLOWN * cost(self._best[0]):  # NaN too
            now, snapshot = self._best
            self._descent.retreat(snapshot)
        return now
