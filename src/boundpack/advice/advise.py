"""From sources to advice: a census, a look at some files, trials, and then real conversions."""

import warnings
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any

from .._util.dtypes import Number
from .._util.progress import Progress
from ..array.options import Options
from ..datasets.formats.obstacles import listed
from ..datasets.inputs import Choice
from ..datasets.recipes import Recipe
from .census import Census, take_census
from .estimates import Estimate, Estimator
from .quantities import Quantity, quantities
from .quota import LEAST, Fit, QuotaError, Search, roughly
from .rules import Plan, reading_rules
from .sightings import Reader, survey
from .trials import Trials, try_bounds

_MAX_RULES = 500  # smaller variables share the last one


@dataclass(frozen=True)
class Advice:
    census: Census
    quantities: list[Quantity]
    trials: list[Trials]
    plan: Plan
    quota: int | None
    estimate: Estimate | None  # of the plan; None if nothing is installed to write it with
    lossless: Estimate | None


def advise(
    locations: Sequence[str],
    choice: Choice,
    keep: tuple[Number, ...],
    effort: str,
    quota: int | None,
    for_recipe: bool,
    threads: int | None,
    progress: Progress,
) -> Advice:
    """Links to files outside a tree are followed, unless the advice is for `archive`."""
    keep, for_recipe = Options.parse(keep=keep).keep, for_recipe or quota is not None
    census = take_census(locations, choice, follow_links=not for_recipe)
    with ExitStack() as stack:
        stack.callback(_warn_of_troubles, census)  # they may be why a quota cannot be met
        reader = Reader(census, choice, Recipe(reading_rules(choice)))
        seen = survey(reader, keep, progress.between(0, 0.15))
        found = quantities(seen)
        if not found and (census.lone or not for_recipe):
            raise ValueError("the input has no variable that holds numbers")
        ruled = [it for it in found if it.width and not it.passed]
        largest = set(map(id, sorted(ruled, key=lambda it: -it.nbytes)[:_MAX_RULES]))
        if not census.lone and len(found) > _MAX_RULES:
            found = [it for it in found if id(it) in largest]
        trials = try_bounds(found, reader, keep, effort, threads, progress.between(0.15, 0.5))
        options: dict[str, Any] = {"keep": list(keep)} if keep else {}
        plan = Plan(
            [it for it in found if id(it) in largest],
            [its for it, its in zip(found, trials) if id(it) in largest],
            replace(choice, exclude=sorted(census.idle)),
            options | ({} if effort == "default" else {"effort": effort}),
            open_ended=not seen.complete or len(ruled) > _MAX_RULES,
        )
        estimator = Estimator(census, choice, threads)
        if quota is not None:
            plan, estimate = _fit(plan, estimator, quota, progress.between(0.5, 1))
            return Advice(census, found, trials, plan, quota, estimate, None)
        try:
            estimate, lossless = (
                roughly(it, estimator)[1] for it in (plan.cautious(), plan.lossless())
            )
        except ImportError as error:
            if for_recipe:
                raise
            warnings.warn(f"there are no totals, since {error}", stacklevel=2)
            return Advice(census, found, trials, plan.cautious(), None, None, None)
        return Advice(census, found, trials, plan.cautious(), None, estimate, lossless)


def _warn_of_troubles(census: Census) -> None:
    if census.troubles:
        names, first = listed([*census.troubles]), next(iter(census.troubles.values()))
        warnings.warn(
            f"what cannot be converted counts at its size: {names} ({first})", stacklevel=2
        )


def _fit(plan: Plan, estimator: Estimator, quota: int, progress: Progress) -> Fit:
    """`compress` does not copy what would grow, so a lone file is to fit without that too."""
    lone = estimator.census.lone
    try:
        fit = Search(quota, replace(estimator, copying=not lone), progress).fit(plan)
    except QuotaError:
        if not lone or (fit := roughly(plan.lossless(), estimator)).estimate.nbytes > quota:
            raise
        warnings.warn("only `archive` meets the quota, by copying the file", stacklevel=2)
    if any(it.value for it in fit.plan.bounds) and fit.estimate.nbytes < LEAST * quota:
        cause = "sizes go by steps, as those of integers do"
        if fit.estimate.deviation > 0.01 * quota:
            cause = "the files differ so much that a sample leaves this much doubt"
        share = fit.estimate.nbytes / quota
        warnings.warn(f"the bounds use only about {share:.0%} of the quota: {cause}", stacklevel=2)
    return fit
