"""Finds the finest bounds with which an archive fits a quota."""

import math
from dataclasses import replace
from typing import NamedTuple

from .._util.progress import Progress
from .estimates import Estimate, Estimator
from .rules import CAUTIOUS, COARSEST, FINEST, Plan

# As shares of the quota:
LEAST, _AIM = 0.95, 0.975
_DEVIATION = 0.006  # the standard error that is good enough
_SLACK = 0.015  # from the aim, for an exact estimate

_SURELY = 3  # standard errors
_MANIFEST_DOUBT = 0.04
_MIN_WORK = 1 << 28  # so that small trees are converted whole, and rare files are met
_MAX_WORK = (3 << 30, 16 << 30)  # for one estimate: a thousandth of the tree, within these
_ROUNDS = 14
_STEP = 0.02  # of the level's logarithm, within which a size can only jump


class Fit(NamedTuple):
    plan: Plan
    estimate: Estimate


class _Point(NamedTuple):
    place: float  # the level's logarithm
    fit: Fit

    @property
    def nbytes(self) -> float:
        return self.fit.estimate.nbytes


class QuotaError(ValueError):
    def __init__(self, quota: int, least: Estimate) -> None:
        super().__init__(
            f"{quota:,} bytes cannot be met: the coarsest bounds, {COARSEST:.0%} of each range, "
            f"still take about {least.nbytes:,.0f}, of which {sum(least.by_rule.values()):,} are "
            "values under a bound, and the rest copied files, exact variables and metadata"
        )


def roughly(plan: Plan, estimator: Estimator) -> Fit:
    """To a few per cent."""

    def enough(it: Estimate) -> bool:
        precise = it.deviation < 0.02 * it.nbytes and it.work > _MIN_WORK / 4
        return precise or it.work > _MIN_WORK

    return Fit(plan, estimator.estimate(plan.recipe, enough))


class Search:
    def __init__(self, quota: int, estimator: Estimator, progress: Progress) -> None:
        self._quota, self._estimator, self._progress = quota, estimator, progress
        self._most_work = min(max(estimator.census.nbytes / 1000, _MAX_WORK[0]), _MAX_WORK[1])
        self._known: dict[str, Estimate] = {}

    def fit(self, plan: Plan) -> Fit:
        """Relative bounds keep every order of magnitude, so absolute ones can go further."""
        if self._fits((exact := self._measure(plan.lossless(), lossless=True)).estimate):
            return exact
        found = self._search(plan, exact)
        if not self._fits(found.estimate) and any(
            it.mode == "pointwise_error" for it in plan.quantities
        ):
            found = self._search(replace(plan, absolute=True), exact)
        if not self._fits(found.estimate):
            raise QuotaError(self._quota, found.estimate)
        return found

    def _margin(self, estimate: Estimate) -> float:
        return math.hypot(_SURELY * estimate.deviation, _MANIFEST_DOUBT * estimate.manifest)

    def _fits(self, estimate: Estimate) -> bool:
        return estimate.nbytes + self._margin(estimate) <= self._quota

    def _aim(self, estimate: Estimate) -> float:
        """Lower if the sample leaves much doubt. A lone file is also to fit without a manifest."""
        aim = _AIM * self._quota + self._estimator.census.lone * estimate.manifest / 2
        share = self._margin(estimate) / estimate.nbytes
        return min(aim, 0.99 * self._quota, self._quota / (1 + share) - _DEVIATION * self._quota)

    def _hits(self, estimate: Estimate) -> bool:
        doubt = 1.5 * estimate.deviation + self._estimator.census.lone * estimate.manifest / 2
        slack = max(_SLACK * self._quota - doubt, _DEVIATION * self._quota)
        return abs(estimate.nbytes - self._aim(estimate)) <= slack and self._fits(estimate)

    def _measure(self, plan: Plan, lossless: bool = False) -> Fit:
        def enough(it: Estimate) -> bool:
            far = it.nbytes - self._quota if lossless else abs(it.nbytes - _AIM * self._quota)
            settled = it.deviation < 0.05 * it.nbytes
            if settled and far > (_SURELY + 1) * it.deviation + 0.02 * self._quota:
                return True
            precise = it.deviation <= _DEVIATION * self._quota or (lossless and self._fits(it))
            return (precise and it.work >= _MIN_WORK) or it.work >= self._most_work

        if (key := (recipe := plan.recipe).fingerprint) not in self._known:
            self._known[key] = self._estimator.estimate(recipe, enough)
            self._progress.report(1 - 0.7 ** len(self._known))
        return Fit(plan, self._known[key])

    def _search(self, plan: Plan, exact: Fit) -> Fit:
        """The trials give the shape of size against level, and conversions its height."""
        finest, coarsest = math.log(FINEST), math.log(COARSEST)
        over: _Point | None = None
        under: _Point | None = None
        points: list[_Point] = []
        share = _AIM * self._quota / exact.estimate.nbytes
        place = _place_of(plan, share * exact.plan.expected, finest, coarsest, math.log(CAUTIOUS))
        for count in range(_ROUNDS):
            points.append(point := _Point(place, self._measure(plan.at(math.exp(place)))))
            if self._hits(estimate := point.fit.estimate):
                return point.fit
            if point.nbytes > self._aim(estimate):
                over = point
            else:
                under = point
            low, high = over.place if over else finest, under.place if under else coarsest
            if high - low < _STEP:
                break
            wanted = point.fit.plan.expected + (self._aim(estimate) - point.nbytes) / _gain(points)
            place = _place_of(plan, wanted, low, high, (low + high) / 2)
            if over and under:
                if count >= 4 and (mixed := self._mixed(over.fit, under.fit)):
                    return mixed
                edge = (high - low) * (0.5 if count >= 4 else 0.05)
                place = min(max(place, low + edge), high - edge)
            elif count >= 4:
                place = high if over else low
        if over and under and (mixed := self._mixed(over.fit, under.fit)):
            return mixed
        fitting = [it for it in points if self._fits(it.fit.estimate)]
        nearest = max(fitting, key=lambda it: it.nbytes, default=None)
        return (nearest or min(points, key=lambda it: it.nbytes)).fit

    def _mixed(self, over: Fit, under: Fit) -> Fit | None:
        """The sizes of integers go by steps, so some take the finer bound and some the coarser."""
        bounds, room = [*under.plan.bounds], self._aim(under.estimate) - under.estimate.nbytes
        costs = {
            it: over.estimate.by_rule[it] - under.estimate.by_rule[it]
            for it in range(len(under.plan.quantities))
        }
        for number in sorted(costs, key=costs.__getitem__, reverse=True):
            if 0 < costs[number] <= room + _DEVIATION * self._quota:
                bounds[number], room = over.plan.bounds[number], room - costs[number]
        if room > (_AIM - LEAST) * self._quota:
            return None
        found = self._measure(replace(under.plan, bounds=tuple(bounds)))
        enough = found.estimate.nbytes - found.estimate.deviation >= LEAST * self._quota
        return found if enough and self._fits(found.estimate) else None


def _gain(points: list[_Point]) -> float:
    """How much the real size changes for each byte that the trials expect."""
    if len(points) < 2:
        return 1.0
    expected = points[-1].fit.plan.expected - points[-2].fit.plan.expected
    real = points[-1].nbytes - points[-2].nbytes
    noise = sum(it.fit.estimate.deviation for it in points[-2:])
    return min(max(real / expected, 0.05), 20) if expected and abs(real) >= 2 * noise else 1.0


def _place_of(plan: Plan, nbytes: float, low: float, high: float, otherwise: float) -> float:
    """That at which the trials expect a size, if they expect it to change at all."""
    if plan.at(math.exp(low)).expected == plan.at(math.exp(high)).expected:
        return otherwise
    while high - low > _STEP / 10:
        middle = (low + high) / 2
        low, high = (middle, high) if plan.at(math.exp(middle)).expected > nbytes else (low, middle)
    return high
