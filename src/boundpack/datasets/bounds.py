"""Which bound each variable gets, and what that means for its stored values."""

import re
from collections.abc import Iterable
from dataclasses import replace
from math import prod
from posixpath import basename
from typing import Any, NamedTuple

import numpy as np

from .._util.dtypes import Number
from ..array.header import RANGE_MODES
from ..array.options import Options
from ..meaning import ATTRIBUTES, as_cells
from . import maps
from .asked import OTHERS, Asked, axes_of, by_path
from .formats import cf, references
from .formats.bound import Bound
from .formats.dataset import Dataset, Variable

FEW_CELLS = 4096  # variables with fewer cost little if they are exact
_WEIGHT = re.compile(r"\b(weight|wgt)\b")
_WEIGHTS = re.compile(
    r"\b(weights|wgts|cell area|(area|cell|gauss\w*|quadrature|lat\w*) (weight|wgt))\b"
    r"|^(gw|weight|wgt|[tu]?area|areacell.?)$"
)
_HEAVINESS = re.compile(r"\b(dry|wet|fresh|body|molecular|atomic|by) weight")
_MASS = re.compile(r"([kmuµ]?g|(kilo)?grams?|tonnes?|lbs?)\b")


class Decision(NamedTuple):
    """What one variable gets."""

    bound: Bound = Bound()  # in physical units
    plain: bool = False  # whether it is the bound for all the others, which may yet pass it by
    reason: str | None = None  # why it stays exact, although there is a bound
    promised: bool = False  # whether the bound covers it, and so what is appended to it


def assign(dataset: Dataset, asked: Asked, complex_too: bool = False) -> dict[str, Decision]:
    """For every variable, before its values are seen. A path counts before a bare name.

    `complex_too` says that the output can hold complex numbers under a bound.
    """
    assigned, bounds = dict.fromkeys(dataset.variables, Decision()), asked.bounds
    general = dict.fromkeys(assigned, bounds.get(OTHERS, Bound())) | dict(asked.plain)
    if lossy := {path: it for path, it in general.items() if it.value}:
        passed = passed_by(dataset, complex_too)
        for path, bound in lossy.items():
            taking = Decision(bound, plain=True, promised=True)
            assigned[path] = Decision(reason=passed[path]) if path in passed else taking
    for path, bound in by_path(dataset, bounds).items():
        if bound.value and not (it := dataset.variables[path]).numeric:
            if not it.is_complex:
                raise ValueError(f"{path} does not hold plain numbers, so it can have no bound")
            if not complex_too:
                raise ValueError(f"{path} is complex, and can have a bound only in a .zarr or .bpk")
        assigned[path] = Decision(bound, promised=bool(bound.value))
    return fitted(dataset, assigned, asked)


def fitted(dataset: Dataset, assigned: dict[str, Decision], asked: Asked) -> dict[str, Decision]:
    """With thresholds, and with maps and slices along each variable's own axes."""
    asked.check_per(dataset, {path: it.bound for path, it in assigned.items()})
    thresholds, per, result = asked.thresholds_in(dataset), by_path(dataset, asked.per), {}
    for path, decision in assigned.items():
        bound, variable, result[path] = decision.bound, dataset.variables[path], decision
        if not bound.value:
            continue
        bound = with_thresholds(bound, thresholds[path], variable)
        if bound.mode in RANGE_MODES:
            dims = per.get(path) or bound.per or asked.per.get(OTHERS, ())
            axes = {axis for it in dims for axis in axes_of(variable, it)}
            bound = bound._replace(per=tuple(sorted(axes)))
        try:
            bound = bound.with_map(maps.fitted(bound.map, dataset, path)) if bound.map else bound
        except maps.MisfitError as error:
            if not decision.plain:
                raise ValueError(f"{path} cannot have its bound: {error}") from None
            result[path] = Decision(reason=str(error))
        else:
            result[path] = decision._replace(bound=bound)
    general = asked.bounds.get(OTHERS, Bound()).map
    offered = [path for path, it in assigned.items() if general and it.bound.map is general]
    if offered and all(result[it].reason for it in offered):
        raise ValueError(f"{offered[0]} cannot have the bound: {result[offered[0]].reason}")
    return result


def with_thresholds(bound: Bound, more: Iterable[Number], variable: Variable) -> Bound:
    """Only real numbers have sides. A store may widen float16, so its own are rounded here."""
    thresholds = {*bound.thresholds, *more} if not variable.is_complex else set()
    if variable.dtype == np.float16:
        thresholds = {*as_cells([*thresholds], variable.dtype).tolist()}
    return bound._replace(thresholds=tuple(sorted(thresholds)))


def passed_by(dataset: Dataset, complex_too: bool = False) -> dict[str, str]:
    """The variables that a plain bound leaves exact whatever their values, and why."""
    if complex_too and any(it.is_complex for it in dataset.variables.values()):
        reals = {k: components(it)[0] for k, it in dataset.variables.items() if it.is_complex}
        dataset = replace(dataset, variables=dataset.variables | reals)
    data = {name: dataset.variables[name] for name in references.data_variables(dataset)}
    largest = max(data.values(), key=lambda it: prod(it.shape), default=None)
    reasons = {}
    for name, it in dataset.variables.items():
        if it.is_complex:
            reasons[name] = "complex, which takes a bound only in a .zarr or .bpk"
        elif not it.numeric or not it.shape:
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


def components(variable: Variable) -> list[Variable]:
    """As real numbers: both parts of complex ones, and times as counts of their unit."""
    if variable.is_complex:
        real = np.finfo(variable.dtype).dtype
        attrs = {k: it for k, it in variable.attrs.items() if k not in ATTRIBUTES}
        fills = [None if variable.fill is None else it(variable.fill) for it in (np.real, np.imag)]
        parts = zip((np.real, np.imag), fills)
        return [variable.mapped(it, real, attrs=attrs, fill=fill) for it, fill in parts]
    if variable.dtype.kind not in "mM":
        return [variable]
    counts = cf.converted(replace(variable, attrs={}, fill=None), np.dtype(np.int64))
    return [replace(counts, attrs={"_FillValue": np.int64(np.iinfo(np.int64).min)})]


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
    marked = variable.numeric and variable.fill is not None
    meaning, fills = variable.meaning, [variable.fill.item()] if marked else []
    named = meaning.stored_values(Options.parse(keep=keep).keep)
    return Options.parse(keep=[*named, *meaning.missing.marks, *fills]).keep


def in_stored_units(variable: Variable, bound: Bound) -> Bound:
    """Of a prepared variable, under a bound that does not depend on its range."""
    if not bound.value or not (meaning := variable.meaning).packing:
        return bound if bound.value else Bound()
    thresholds = meaning.stored_thresholds(bound.thresholds)
    return bound._replace(thresholds=thresholds).through(meaning.stored_bound)


def left_if_unpacked(original: Variable, bound: Bound) -> Bound:
    """A reader may unpack the original less precisely."""
    return bound.through(original.meaning.unpacked_bound) if original.meaning.packing else bound
