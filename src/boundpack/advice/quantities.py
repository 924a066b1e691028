"""Gathers the sightings of a variable that can share a rule, and says which bound suits them."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from posixpath import basename
from statistics import median_low

from .._util.dtypes import Number
from .patterns import separating
from .sightings import Sighting, Survey

_AMOUNT = re.compile(
    r"precip|rain|snowfall|humidity|mixing.ratio|mass.fraction|mole.fraction|concentration|runoff"
    r"|^(pr|prec\w*|tp|q|hus|huss)\b",
    re.IGNORECASE,
)
# Large values over small ones, from which errors are better in proportion to them.
_WIDE, _WIDE_AMOUNT = 50, 8
_CONTRARY, _CONTRARY_AMOUNT = 0.005, 0.2  # models leave some slightly negative amounts
_CLEARLY = 8  # times: a gap between ranges, or a spread's distance from the limit
_MAX_SPAN = 30  # of the ranges that can share an absolute bound


@dataclass
class Quantity:
    """A variable, in all files or in some."""

    sightings: list[Sighting]
    files: list[str] = field(default_factory=list)  # patterns, unless it is so in all
    mixed: bool = False  # whether it differs between files that no patterns tell apart
    everywhere: bool = False  # whether these are all that a rule for it could match
    shares_name: bool = False  # with a variable in another group

    @property
    def name(self) -> str:
        return self.sightings[0].name

    @property
    def units(self) -> str:
        return " or ".join(dict.fromkeys(it.units for it in self.sightings if it.units))

    @property
    def passed(self) -> str | None:
        return self.sightings[0].passed

    @cached_property
    def nbytes(self) -> int:
        return round(sum(it.nbytes * it.copies for it in self.sightings))

    @cached_property
    def cells(self) -> float:
        return sum(it.cells * it.copies for it in self.sightings)

    @cached_property
    def ends(self) -> tuple[Number, Number] | None:
        found = [end for it in self.sightings for end in (it.lowest, it.highest) if end is not None]
        return (min(found), max(found)) if found else None

    @cached_property
    def widths(self) -> list[float]:
        return sorted(it.width for it in self.sightings if 0 < it.width < math.inf)

    @property
    def width(self) -> float:
        """That of its range in a typical file."""
        return median_low(self.widths or [0.0])

    @cached_property
    def mode(self) -> str:
        if _is_relative(self.sightings) and not self.mixed:
            return "pointwise_error"
        return self.absolute_mode

    @property
    def absolute_mode(self) -> str:
        unlike = self.mixed or (self.widths and self.widths[-1] > _MAX_SPAN * self.widths[0])
        return "range_error" if unlike else "abs_error"

    @property
    def why(self) -> str:
        """Its mode suits it."""
        spread = _typical_spread(self.sightings)
        if self.mode == "pointwise_error":
            orders = max(round(math.log10(min(spread, 1e300))), 1)
            span = f"{orders} orders of magnitude" if orders > 1 else "an order of magnitude"
            return f"its values span {span}, and an absolute bound would drown the small ones"
        if self.mode == "range_error":
            return "its scale differs from file to file"
        if self.sightings[0].step:
            return f"it is stored in even steps of {self.sightings[0].step:.3g}"
        if self.ends and self.ends[0] < 0 < self.ends[1]:
            return "its values pass through zero"
        return "most of its values are of like size"


def _excess(sighting: Sighting) -> float:
    """Over 1 if a relative bound suits it. Integers have lost their small values already."""
    amount = _AMOUNT.search(sighting.description)
    wide, contrary = (_WIDE_AMOUNT, _CONTRARY_AMOUNT) if amount else (_WIDE, _CONTRARY)
    return 0 if sighting.step or sighting.contrary > contrary else sighting.spread / wide


def _typical_spread(sightings: Sequence[Sighting]) -> float:
    return median_low([it.spread for it in sightings if it.width] or [0])


def _is_relative(sightings: Sequence[Sighting]) -> bool:
    return median_low([_excess(it) for it in sightings if it.width] or [0]) >= 1


def quantities(survey: Survey) -> list[Quantity]:
    """In the order in which they were first seen, and of one name the largest first."""
    by_name = defaultdict[str, list[Sighting]](list)
    for it in survey.sightings:
        by_name[it.name].append(it)
    called = Counter(map(basename, by_name))
    found = [it for its in by_name.values() for it in _of_one_name(its, survey.complete)]
    for quantity in found:
        quantity.shares_name = called[basename(quantity.name)] > 1
    return found


def _of_one_name(sightings: list[Sighting], complete: bool) -> list[Quantity]:
    passed, by_units = (defaultdict[str, list[Sighting]](list) for _ in range(2))
    for it in (it for it in sightings if it.wanted):
        (passed[it.passed] if it.passed else by_units[it.units]).append(it)
    groups = [group for its in by_units.values() for group in _alike(its)]

    def patterns(own: list[Sighting]) -> list[str] | None:
        inside = set(map(id, own))
        others = tuple(it.file.path for it in sightings if id(it) not in inside)
        return separating(tuple(it.file.path for it in own), others, complete) if others else []

    named = [*map(patterns, groups)]
    if None not in named:
        found = [Quantity(its, own or [], everywhere=complete) for its, own in zip(groups, named)]
    else:
        merged = [it for group in groups for it in group]
        mixed = len(groups) > 1 and not all(map(_is_relative, groups))
        own = patterns(merged)
        found = [Quantity(merged, own or [], mixed, complete and own is not None)]
    return [*sorted(found, key=lambda it: -it.nbytes), *map(Quantity, passed.values())]


def _alike(sightings: list[Sighting]) -> list[list[Sighting]]:
    """Of one unit. A file's values set it apart only if they differ clearly."""
    usually = _is_relative(sightings)
    relative, absolute = list[Sighting](), list[Sighting]()
    for it in (it for it in sightings if it.width):
        wide = _excess(it) > (1 / _CLEARLY if usually else _CLEARLY)
        (relative if wide else absolute).append(it)
    groups, last = [relative] * bool(relative), 0.0
    for it in sorted(absolute, key=lambda it: it.width):
        if it.width > _CLEARLY * last:
            groups.append([])
        groups[-1].append(it)
        last = it.width
    groups = sorted(groups, key=len) or [[]]
    groups[-1] += (it for it in sightings if not it.width)
    return groups
