"""Which bound each variable gets, and what that means for its stored values."""

import math
import warnings
from collections.abc import Mapping
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from ..array.encode.arithmetic import float_below
from ..array.encode.options import Options
from ..formats import cf
from ..formats.dataset import Dataset, Variable
from .inputs import check_names

MODES = ("abs_error", "range_error", "pointwise_error", "rmse", "psnr")
OTHERS = "*"  # as a name: every variable that is not named, and need not stay exact


class Bound(NamedTuple):
    mode: str = "lossless"
    value: float = 0.0

    def as_keywords(self) -> dict[str, Any]:
        return {self.mode: self.value} if self.value else {}


def parse(keywords: Mapping[str, Any]) -> dict[str, Bound]:
    """Each keyword is a number, or a mapping from names to numbers."""
    bounds: dict[str, Bound] = {}
    for mode in MODES:
        if (given := keywords.get(mode)) is None:
            continue
        for name, value in (given if isinstance(given, Mapping) else {OTHERS: given}).items():
            if not isinstance(name, str):
                raise TypeError(f"{mode} must map names to numbers, not {name!r}")
            if name in bounds:
                whose = "" if name == OTHERS else f" for {name}"
                other = next(it for it in MODES if keywords.get(it) is not None)
                raise ValueError(f"name at most one bound{whose}, not {other} and {mode}")
            options = Options.parse(**{mode: value})
            bounds[name] = Bound(options.mode, options.bound)
    return bounds


def assign(dataset: Dataset, bounds: Mapping[str, Bound]) -> dict[str, Bound]:
    """For every variable. A path counts before a bare name."""
    assigned = dict.fromkeys(dataset.variables, Bound())
    if general := bounds.get(OTHERS):
        data = cf.data_variables(dataset)
        taking = [name for name in data if cf.takes_general_bound(dataset.variables[name])]
        assigned |= dict.fromkeys(taking, general)
        if general.value and not taking and len(bounds) == 1:
            warnings.warn(
                "the bound applies to nothing: coordinates and integers stay exact unless named",
                stacklevel=2,
            )
    names = sorted(bounds.keys() - {OTHERS}, key=lambda name: "/" in name)
    check_names([dataset], names)
    for name in names:
        for path in dataset.matching(name):
            if bounds[name].value and not dataset.variables[path].numeric:
                raise ValueError(f"{path} does not hold plain numbers, so it can have no bound")
            assigned[path] = bounds[name]
    return assigned


def prepared(variable: Variable, bound: Bound, rewritable: bool) -> Variable:
    """With stored values whose differences are in proportion to the physical ones.

    What is appended to packed integers may not fit their packing, so rewritable ones are unpacked.
    """
    if bound.value:
        variable = cf.unsigned(variable)
    if not (packing := cf.Packing.of(variable)):
        return variable
    steady = variable.dtype.kind != "f" and 0 < abs(packing.scale) < math.inf
    if rewritable or (bound.value and (bound.mode == "pointwise_error" or not steady)):
        return cf.unpacked(variable)
    return variable


def scale_of(variable: Variable) -> float:
    """The physical size of one stored unit."""
    return abs(float(packing.scale)) if (packing := cf.Packing.of(variable)) else 1.0


def in_stored_units(variable: Variable, bound: Bound) -> Bound:
    """Of a prepared variable, under abs_error or rmse."""
    if not bound.value or not (packing := cf.Packing.of(variable)):
        return bound
    # A reader rounds twice as it unpacks, both the original and what we store.
    scale, limits = scale_of(variable), np.iinfo(variable.dtype)
    largest = 2 * max(limits.max, -limits.min) * scale + abs(float(packing.offset))
    margin = Fraction(2 * largest * float(np.finfo(packing.dtype).eps))
    plain, safe = (
        float_below(max(Fraction(bound.value) - less, Fraction(0)) / Fraction(scale))
        for less in (0, margin)
    )
    # Integers change by whole steps, so the margin seldom matters.
    value = plain if bound.mode == "abs_error" and int(plain) == int(safe) else safe
    return Bound(bound.mode, value) if value else Bound()


def in_physical_units(variable: Variable, bound: Bound) -> Bound:
    scaled = bound.mode in ("abs_error", "rmse")
    return Bound(bound.mode, bound.value * scale_of(variable)) if scaled else bound
