"""Undoes the rare stretch of a descent that blows up, from which it would not recover."""

import math

from .descent import Descent, Estimate

_BLOWN = 1.5  # times the best cost; a sound descent wavers by a few parts in a hundred


class Rollback:
    def __init__(self, descent: Descent) -> None:
        self._descent = descent
        self._best = Estimate(math.inf, 0), descent.snapshot()

    def check(self, rate_weight: float, settled: bool) -> Estimate:
        """The descent's estimate, after taking it back to its best state if need be.

        Until it has `settled`, its cost may swing by any finite amount.
        """

        def cost(estimate: Estimate) -> float:
            return estimate.mse + rate_weight * estimate.bits / self._descent.pixels

        now = self._descent.estimate()
        if cost(now) < cost(self._best[0]):
            self._best = now, self._descent.snapshot()
        elif not cost(now) < (_BLOWN * cost(self._best[0]) if settled else math.inf):  # NaN too
            self._descent.retreat(self._best[1])
            now = self._descent.estimate()
        return now
