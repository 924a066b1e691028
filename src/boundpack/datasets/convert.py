"""Compresses a dataset into a Zarr store, or a netCDF-4 or HDF5 file."""

import math
import warnings
from dataclasses import dataclass, replace
from typing import NamedTuple

from .._util.progress import Progress
from ..array.header import RANGE_MODES
from . import copying, plan, provenance
from .bounds import Decision, in_stored_units, left_if_unpacked, prepared
from .encoder import Encoder, Sampler
from .formats import catalogue, references
from .formats.bound import Bound
from .formats.dataset import Dataset, Variable
from .formats.files import Files
from .formats.loss import ERROR, declared, loss_of
from .formats.obstacles import listed
from .formats.write_source import Coding
from .runners import Runner
from .widening import meets_default_fill, past_default_fill, widened


@dataclass(frozen=True)
class VariableSummary:
    """Of one variable of a compressed dataset. The bound and the errors are in physical units.

    The bound counts any earlier loss too, and `max_error` is that of the streams alone.
    """

    raw_nbytes: int
    nbytes: int  # for a small variable that is left to the format's own codec, the raw size
    mode: str  # "lossless", "abs_error", "pointwise_error" or "rmse", after any other terms
    bound: float
    max_error: float
    reason: str | None = None  # why it stayed exact, although a bound was given
    detail: str | None = None  # in words: the bound's floor, thresholds, slices or map

    @property
    def ratio(self) -> float:
        return self.raw_nbytes / self.nbytes if self.nbytes else math.nan


class Outcome(NamedTuple):
    summaries: dict[str, VariableSummary]  # of what was coded, and of the data that was passed by
    reasons: dict[str, str]  # for every variable that stayed exact in spite of a bound


def convert(
    dataset: Dataset,
    target: str,
    kind: str,
    overwrite: bool,
    request: plan.Request,
    files: Files,
    run: Runner,
    progress: Progress,
    sampler: Sampler | None = None,
) -> Outcome:
    """With a `sampler` the output lacks chunks, and is good only for its size."""
    catalogue.check(kind, dataset)
    modes = {it.mode for it in request.everything}
    surveying = 0.25 if modes & {*RANGE_MODES} else 0.02
    decided = plan.decide(dataset, request, run, progress.between(0, surveying), kind == "zarr")
    for name, it in dataset.variables.items():
        bound, own = decided[name].bound, request.for_variable(name)
        if copying.is_met(it, bound, own) or (loss_of(it) and not bound.value):
            decided[name] = Decision()  # it gets no new error, yet must not be called exact
    warn_of_second_loss(dataset, {name: it.bound for name, it in decided.items()})
    data = set(references.data_variables(dataset))
    hidden = {
        name
        for name, it in dataset.variables.items()
        if kind == "netcdf" and meets_default_fill(it, files, bool(decided[name].bound.value))
    }
    copies = _copies(dataset, decided, data, request, kind)
    copies = {name: it for name, it in copies.items() if name not in hidden}
    dataset = provenance.carried(dataset, copies)
    stored, codings, reasons = replace(dataset, variables={}), dict(copies), dict[str, str]()
    for name, (asked, _, reason, promised) in decided.items():
        if name in copies:
            stored.variables[name] = dataset.variables[name]
            reasons |= {name: reason} if reason else {}
            continue
        rewritable = request.for_variable(name).rewritable and name in data
        variable = prepared(dataset.variables[name], asked, rewritable)
        variable = catalogue.storable(kind, variable)
        left = asked
        if not variable.meaning.packing:
            left = left_if_unpacked(dataset.variables[name], asked)
        bound, valid_range = in_stored_units(variable, left), variable.meaning.valid_range
        if reason or (asked.value and not bound.value):
            reasons[name] = reason or "its packing is coarser than the bound"
        growing = kind == "zarr" or any(dataset.dimensions[it].unlimited for it in variable.dims)
        if promised and growing and variable.shape and variable.meaning.packing:
            variable = widened(variable, rounded=bool(bound.value), netcdf=kind != "zarr")
        if name in hidden and variable.dtype == dataset.variables[name].dtype:
            variable = past_default_fill(variable)
        stored.variables[name] = provenance.under(variable, bound)
        if coding := plan.coding(stored, name, bound, valid_range, request, kind, name in data):
            codings[name] = coding
    feed = Encoder(stored, request, kind, copies, files, run, progress.between(surveying, 1))
    feed.codings |= codings
    feed.sampler = sampler
    catalogue.write(kind, target, stored, feed, overwrite)
    progress.report(1.0)
    summaries = {
        name: VariableSummary(
            dataset.variables[name].nbytes,
            feed.sizes[name] if feed.coded(name) else dataset.variables[name].nbytes,
            declared(it).mode,
            declared(it).value,
            feed.errors[name] and feed.errors[name] * it.meaning.scale,
            reasons.get(name),
            _detail(it, decided[name].bound),
        )
        for name, it in stored.variables.items()
        if feed.coded(name) or loss_of(it) or (name in reasons and (name in data or it.is_complex))
    }
    return Outcome(summaries, reasons)


def _detail(variable: Variable, asked: Bound) -> str | None:
    """After an earlier loss, the new bound's details do not hold against the first original."""
    holds = variable.stored and variable.stored.value and ERROR not in variable.attrs
    return (asked if holds and asked.value else declared(variable)).detail(variable.dims)


def _copies(
    dataset: Dataset, decided: dict[str, Decision], data: set[str], request: plan.Request, kind: str
) -> dict[str, Coding]:
    """Of the variables whose streams can be taken over as they are."""
    copies = {}
    for name, it in dataset.variables.items():
        bound, _, _, promised = decided[name]
        repacked = it.meaning.packing and (promised or request.for_variable(name).rewritable)
        if not (bound.value or repacked) and catalogue.storable(kind, it).piece is it.piece:
            copies[name] = copying.coding(dataset, name, request, kind, name in data)
    return {name: it for name, it in copies.items() if it}


def warn_of_second_loss(dataset: Dataset, bounds: dict[str, Bound]) -> None:
    if again := [k for k, it in bounds.items() if it.value and loss_of(dataset.variables[k])]:
        warnings.warn(
            f"the new error adds to that of an earlier compression, in {listed(again)}",
            stacklevel=2,
        )
