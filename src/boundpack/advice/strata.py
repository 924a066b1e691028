"""Stratified sampling that can be refined: what was drawn stays in the sample."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np

# Until draws show otherwise, neighbours are taken to differ by this share. It counts as one draw.
_PRIOR_SPREAD = 0.2


class Stratum(NamedTuple):
    start: int
    stop: int
    group: Hashable
    weight: float
    drawn: int  # one of its items, by a chance in proportion to their weights


class Strata:
    """Of items in a row, in which those of a group are together, and neighbours are alike."""

    def __init__(self, weights: Sequence[float], groups: Iterable[Hashable]) -> None:
        self._weights = np.array(weights, float)
        self._before = np.r_[0, np.cumsum(self._weights)]
        # A race: the winner of a stratum also wins that half of it in which it lies.
        self._times = np.random.default_rng(len(weights)).exponential(1 / self._weights)
        self.strata: list[Stratum] = []
        for group, members in groupby(groups):
            start = self.strata[-1].stop if self.strata else 0
            self.strata.append(self._stratum(start, start + len([*members]), group))

    def _stratum(self, start: int, stop: int, group: Hashable) -> Stratum:
        drawn = start + int(self._times[start:stop].argmin())
        return Stratum(start, stop, group, float(self._weights[start:stop].sum()), drawn)

    @property
    def divisible(self) -> list[Stratum]:
        return [it for it in self.strata if it.stop - it.start > 1]

    def split(self, chosen: Iterable[Stratum]) -> None:
        """Each into halves of about equal weight."""
        halves = {}
        for start, stop, group, weight, _ in chosen:
            inner = self._before[start + 1 : stop] - self._before[start]
            middle = start + 1 + int(np.abs(inner - weight / 2).argmin())
            halves[start] = [self._stratum(*it, group) for it in pairwise((start, middle, stop))]
        self.strata = [half for it in self.strata for half in halves.get(it.start, [it])]

    def variances(self, ratios: Mapping[int, float], sizes: Sequence[float]) -> list[float]:
        """Of each stratum's weight times its drawn item's ratio. `sizes` are the items' own.

        A group's strata share one spread. If each had its own, a high draw would be refined away
        sooner than a low one, and the total would come out low.
        """
        unseen = [max(1 - sizes[it.drawn] / it.weight, 0) for it in self.strata]
        drawn = defaultdict[Hashable, list[float]](list)
        for it, share in zip(self.strata, unseen):
            drawn[it.group] += [ratios[it.drawn]] * (share > 1e-9)
        spreads = {
            group: ((_PRIOR_SPREAD * np.mean(its)) ** 2 + np.square(np.diff(its)).sum() / 2)
            / len(its)
            for group, its in drawn.items()
            if its
        }
        return [
            float(spreads.get(it.group, 0)) * it.weight**2 * share
            for it, share in zip(self.strata, unseen)
        ]


def most_uncertain(variances: Sequence[float]) -> list[int]:
    """The places of the fewest that make up half of the total."""
    order = np.argsort(variances, kind="stable")[::-1]
    running = np.cumsum(np.take(variances, order))
    count = np.searchsorted(running, sum(variances) / 2) + 1
    return [at for at in order[:count].tolist() if variances[at]]
