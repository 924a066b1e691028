"""The bounds of all quantities at one level of coarseness, and the rules that give them."""

import math
from dataclasses import dataclass, replace
from decimal import ROUND_FLOOR, Context, Decimal
from typing import Any

from ..datasets.formats.bound import Bound
from ..datasets.inputs import Choice
from ..datasets.ranges import MIN_BOUNDS
from ..datasets.recipe_file import Rule
from ..datasets.recipes import Recipe
from .patterns import as_glob, literal
from .quantities import Quantity
from .trials import Trials, expected_size, round_errors

# A level is an absolute bound as a share of the range. Relative bounds are ten times the level.
CAUTIOUS, FINEST, COARSEST = 1e-4, 1e-17, 1 / MIN_BOUNDS
RELATIVE = 10
_MAX_RELATIVE = 0.3
_THREE_DIGITS = Context(3, ROUND_FLOOR)


def reading_rules(choice: Choice) -> list[Rule]:
    if choice.dtype is None and not choice.shape:
        return []
    if choice.dtype is None or not choice.shape:
        raise ValueError("raw binary needs both --shape and --dtype")
    return [{"files": ["*"], "shape": choice.shape, "dtype": choice.dtype}]


@dataclass(frozen=True)
class Plan:
    """`bounds` has one for each quantity, and a last for the variables that were not seen."""

    quantities: list[Quantity]  # those that can take a bound
    trials: list[Trials]
    choice: Choice
    options: dict[str, Any]  # for each rule
    open_ended: bool  # whether there may be other variables that can take one
    bounds: tuple[Bound, ...] = ()
    absolute: bool = False  # whether relative bounds have been given up, to save room

    def lossless(self) -> "Plan":
        return replace(self, bounds=(Bound(),) * (len(self.quantities) + 1))

    def cautious(self) -> "Plan":
        """With round numbers."""
        bounds = [*self.at(CAUTIOUS).bounds]
        for number, it in enumerate(self.quantities):
            if bounds[number].mode == "abs_error":
                below = [error for error in round_errors(it.width) if error <= bounds[number].value]
                bounds[number] = _useful(it, Bound("abs_error", max(below, default=0)))
        return replace(self, bounds=tuple(bounds))

    def at(self, level: float) -> "Plan":
        bounds = [_useful(it, self._bound(it, level)) for it in self.quantities]
        rest = Bound("range_error", _rounded(level)) if self.open_ended else Bound()
        return replace(self, bounds=(*bounds, rest))

    def _bound(self, quantity: Quantity, level: float) -> Bound:
        mode = quantity.absolute_mode if self.absolute else quantity.mode
        if mode == "abs_error":  # no wider than the files of narrow range can take
            level = min(level * quantity.width, COARSEST * quantity.widths[0])
        elif mode == "pointwise_error":
            level = min(level * RELATIVE, _MAX_RELATIVE)
        return Bound(mode, _rounded(level))

    @property
    def expected(self) -> float:
        """By the trials alone, and of the quantities alone."""
        return sum(map(expected_size, self.quantities, self.trials, self.bounds))

    @property
    def recipe(self) -> Recipe:
        return Recipe(self.rules)

    @property
    def rules(self) -> list[Rule]:
        """Those of the quantities come first, in their order."""
        *own, rest = self.bounds
        rules = [self._rule(*it) for it in zip(self.quantities, own)]
        if rest.value and (names := self.choice.exclude):
            rules.append({"match": [*map(literal, names), *(f"*{literal(it)}/*" for it in names)]})
        if rest.value:
            names = [*map(as_glob, self.choice.variables)] or ["*"]
            rules.append({"match": names, **rest.as_keywords(), **self.options})
        elif self.options:
            rules.append({"match": ["*"], **self.options})
        return rules + reading_rules(self.choice)

    def _rule(self, quantity: Quantity, bound: Bound) -> Rule:
        """A name is spelled plainly only where it is known to make no difference."""
        name = f"/{quantity.name}" if quantity.shares_name else quantity.name
        safe = not bound.value or (quantity.everywhere and _spares(quantity, bound))
        files = {"files": quantity.files} if quantity.files else {}
        match = [literal(name) if safe else as_glob(name)]
        return {"match": match, **files, **bound.as_keywords(), **self.options}


def _rounded(value: float) -> float:
    return float(_THREE_DIGITS.plus(Decimal(f"{value:.12g}")))


def _useful(quantity: Quantity, bound: Bound) -> Bound:
    """Integers change by whole steps."""
    step = min(it.step or 0 for it in quantity.sightings)
    idle = not bound.value or (bound.mode == "abs_error" and bound.value < step)
    return Bound() if idle else bound


def _spares(quantity: Quantity, bound: Bound) -> bool:
    """Whether it would wipe the quantity out in none of its files."""
    for it in quantity.sightings:
        nearest_zero = max(it.lowest or 0, -(it.highest or 0), 0)
        unit = {"abs_error": 1, "range_error": it.width, "pointwise_error": nearest_zero}
        if not 0 < it.width < math.inf or it.width < MIN_BOUNDS * bound.value * unit[bound.mode]:
            return False
    return True
