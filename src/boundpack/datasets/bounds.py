"""Which bound each variable gets, and what that means for its stored values."""

import re
from collections.abc import Mapping
from math import prod
from posixpath import basename
from typing import Any, NamedTuple

from .._util.dtypes import Number
from ..array.options import Options
from .formats import cf, references
from .formats.dataset import Dataset, Variable
from .inputs import check_names

MODES = ("abs_error", "range_error", "pointwise_error", "rmse", "psnr")
OTHERS = "*"  # as a name: every variable that is not named, and need not stay exact
FEW_CELLS = 4096  # variables with fewer cost little if they are exact
_WEIGHT = re.compile(r"\b(weight|wgt)\b")
_WEIGHTS = re.compile(
    r"\b(weights|wgts|cell area|(area|cell|gauss\w*|quadrature|lat\w*) (weight|wgt))\b"
    r"|^(gw|weight|wgt|[tu]?area|areacell.?)$"
)
_HEAVINESS = re.compile(r"\b(dry|wet|fresh|body|molecular|atomic|by) weight")
_MASS = re.compile(r"([kmuµ]?g|(kilo)?grams?|tonnes?|lbs?)\b")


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


class Decision(NamedTuple):
    """What one variable gets."""

    bound: Bound = Bound()  # in physical units
    plain: bool = False  # whether it is the bound for all the others, which may yet pass it by
    reason: str | None = None  # why it stays exact, although there is a bound
    promised: bool = False  # whether the bound covers it, and so what is appended to it


def assign(
    dataset: Dataset, bounds: Mapping[str, Bound], plain: Mapping[str, Bound] | None = None
) -> dict[str, Decision]:
    """For every variable, before its values are seen. A path counts before a bare name.

    `plain` gives some paths another bound for all the others.
    """
    assigned = dict.fromkeys(dataset.variables, Decision())
    general = dict.fromkeys(assigned, bounds.get(OTHERS, Bound())) | dict(plain or {})
    if lossy := {path: it for path, it in general.items() if it.value}:
        passed = passed_by(dataset)
        for path, bound in lossy.items():
            taking = Decision(bound, plain=True, promised=True)
            assigned[path] = Decision(reason=passed[path]) if path in passed else taking
    names = sorted(bounds.keys() - {OTHERS}, key=lambda name: "/" in name)
    check_names([dataset], names)
    for name in names:
        for path in dataset.matching(name):
            if bounds[name].value and not dataset.variables[path].numeric:
                raise ValueError(f"{path} does not hold plain numbers, so it can have no bound")
            assigned[path] = Decision(bounds[name], promised=bool(bounds[name].value))
    return assigned


def passed_by(dataset: Dataset) -> dict[str, str]:
    """The variables that a plain bound leaves exact whatever their values, and why."""
    data = {name: dataset.variables[name] for name in references.data_variables(dataset)}
    largest = max(data.values(), key=lambda it: prod(it.shape), default=None)
    reasons = {}
    for name, it in dataset.variables.items():
        if not it.numeric or not it.shape:
            reasons[name] = "a scalar" if it.numeric else "not an array of numbers"
        elif name not in data:
            reasons[name] = "a coordinate"
        elif not references.takes_general_bound(it):
            spectral = references.is_spectral(it.attrs.get("GRIB_gridType"))
            reasons[name] = "spherical harmonics" if spectral else "integers or flags"
        elif it.exact is None and largest and _is_helper(name, it, largest):
            reasons[name] = "weights or a small helper"
    return reasons


def _is_helper(name: str, variable: Variable, largest: Variable) -> bool:
    """Sums and formulas over whole fields rest on these, and rounding them would save little."""
    cells, most = prod(variable.shape), prod(largest.shape)
    if _is_weights(name, variable, full_size=cells == most):
        return True
    rank, highest = (sum(length > 1 for length in it.shape) for it in (variable, largest))
    if rank < highest and (cells < FEW_CELLS or references.is_profile(variable)):
        return 8 * cells <= most
    return cells < FEW_CELLS and 100 * cells <= most


def _is_weights(name: str, variable: Variable, full_size: bool) -> bool:
    """A weight may also be a measurement: how heavy something is."""
    names = [basename(name), *(variable.attrs.get(it) for it in ("standard_name", "long_name"))]
    texts = [it.replace("_", " ").lower() for it in names if isinstance(it, str)]
    if _MASS.match(str(variable.attrs.get("units"))) or any(map(_HEAVINESS.search, texts)):
        return False
    return any(_WEIGHTS.search(it) or (not full_size and _WEIGHT.search(it)) for it in texts)


def prepared(variable: Variable, bound: Bound, rewritable: bool) -> Variable:
    """With stored values whose differences are in proportion to the physical ones.

    Rewritable ones are unpacked, since a writer's rounding would add to the codec's error.
    """
    if bound.value:
        variable = cf.unsigned(variable)
    if not (packing := variable.meaning.packing):
        return variable
    steady = variable.dtype.kind != "f" and packing.steady
    if rewritable or (bound.value and (bound.mode == "pointwise_error" or not steady)):
        return cf.unpacked(variable)
    return variable


def kept_values(variable: Variable, keep: Any) -> tuple[Number, ...]:
    """In stored units. The user's are physical, so they mean the integer that unpacks to them."""
    meaning, fills = variable.meaning, [] if variable.fill is None else [variable.fill.item()]
    named = meaning.stored_values(Options.parse(keep=keep).keep)
    return Options.parse(keep=[*named, *meaning.missing.marks, *fills]).keep


def in_stored_units(variable: Variable, bound: Bound) -> Bound:
    """Of a prepared variable, under a bound that does not depend on its range."""
    value = variable.meaning.stored_bound(*bound)
    return Bound(bound.mode, value) if value else Bound()
