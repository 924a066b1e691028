"""Turns a variable's `max_bytes` into the smallest error at which its chunks fit."""

import math
import os
import tempfile
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from .._util.progress import Progress
from .bounds import assign
from .convert import VariableSummary, convert
from .formats.bound import Bound
from .formats.dataset import Dataset
from .formats.files import Files
from .inputs import Choice, select
from .plan import Request
from .ranges import MIN_BOUNDS
from .runners import Runner

_NEAR = 0.97  # of the size, at which the search ends
_MAX_TRIALS = 12
_FINEST = 2.0**-60  # of the range

Trial = Callable[[Bound], VariableSummary | None]  # None if it is left to the format's own codec


def within_sizes(
    dataset: Dataset, request: Request, kind: str, files: Files, run: Runner
) -> Request:
    """Each trial encodes the whole variable, so that the size is certain."""
    if not any(it.mode == "max_bytes" for it in request.everything):
        return request
    named = {k: it for k, it in request.bounds.items() if it.mode != "max_bytes"}
    for name, decision in assign(dataset, request, kind == "zarr").items():
        if decision.bound.mode == "max_bytes":
            own = replace(request.for_variable(name), thresholds={"*": decision.bound.thresholds})
            trial = partial(_trial, dataset, name, own, kind, files, run)
            loosest = 1 / MIN_BOUNDS if decision.plain else 1.0
            most = int(decision.bound.value)
            if (bound := _search(trial, most, dataset.variables[name].nbytes, loosest)) is None:
                raise ValueError(f"{name} does not fit in {most:,} bytes and keep its meaning")
            named[f"/{name}"] = bound._replace(thresholds=decision.bound.thresholds)
    return replace(request, bounds=named)


def _trial(
    dataset: Dataset, name: str, own: Request, kind: str, files: Files, run: Runner, bound: Bound
) -> VariableSummary | None:
    alone, asked = select(dataset, Choice([f"/{name}"])), {f"/{name}": bound}
    request = Request(asked, own={name: own}, thresholds=own.thresholds)
    with tempfile.TemporaryDirectory(prefix="boundpack-") as folder, warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # the final pass gives them
        scratch, target = files.scratch_folder, os.path.join(folder, "trial")
        outcome = convert(alone, target, kind, False, request, files, run, Progress())
        files.scratch_folder = scratch
    return outcome.summaries.get(name)


def _search(trial: Trial, most: int, raw_nbytes: int, loosest: float) -> Bound | None:
    """`loosest` is a share of the range. Size falls about in line with the error's logarithm."""
    over = exact.nbytes if (exact := trial(Bound())) else raw_nbytes
    if over <= most:
        return Bound()
    if not (fitting := trial(Bound("range_error", loosest))) or fitting.nbytes > most:
        return None
    best, low, high = Bound("range_error", loosest), math.log(_FINEST), math.log(loosest)
    under = fitting.nbytes
    for count in range(_MAX_TRIALS):
        if under >= _NEAR * most:
            break
        # The first steps halve, since the size is flat beyond the values' own precision.
        share = 0.5 if count < 3 else (over - (1 + _NEAR) / 2 * most) / (over - under)
        middle = low + (high - low) * min(max(share, 0.1), 0.9)
        found = trial(bound := Bound("range_error", float(f"{math.exp(middle):.4g}")))
        if found and found.nbytes <= most:
            best, high, under = bound, middle, found.nbytes
        else:
            low, over = middle, found.nbytes if found else over
    return best
