"""Counts the times of several files from one start, by decoding them to dates and back.

cftime does so in every calendar, to the microsecond. xarray does where there are nanoseconds.
"""

import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from functools import partial
from math import inf
from typing import Any, NamedTuple

import numpy as np

from .._util.dtypes import Array, DType
from .._util.extras import needing
from ..meaning import LIMITS, MARKS, Missing, as_cells, calendar, default_fill
from .agreement import agree, is_wide, same_encoding
from .formats import cf, references
from .formats.dataset import Dataset, Variable
from .formats.files import reading
from .harmonise import Named, as_limits
from .joined_attributes import recorded

_STEPS = ("days", "hours", "minutes", "seconds", "milliseconds", "microseconds")
_NANOSECONDS = re.compile(r"^\s*(nanoseconds?|ns) |:\d+\.\d{6}0*[1-9]", re.IGNORECASE)
_LONE_HOUR = re.compile(r"(\d-\d+[ T_]\d\d?)(?=$|\s|Z)")  # which cftime would skip
_NAT = np.iinfo(np.int64).min  # as xarray writes a missing time
_SECONDS = {"d": 86_400, "h": 3_600, "min": 60, "s": 1}  # by how a step is spelled
_ROUNDING = 2e-6  # seconds: cftime takes a microsecond beside a whole second for that second
_BATCH = 1 << 16  # cells, each of which becomes a Python object


class _Count(NamedTuple):
    """A time, or its bounds, in one file."""

    file: str
    variable: Variable
    units: str


class _Recount(NamedTuple):
    """From one unit to another."""

    old: str
    new: str
    calendar: str
    dtype: DType
    what: str  # for messages

    def __call__(self, values: Array) -> Array:
        if self.old == self.new and np.can_cast(values.dtype, self.dtype, "same_kind"):
            return values.astype(self.dtype)
        fine = any(map(_NANOSECONDS.search, (self.old, self.new)))
        convert = _by_xarray if fine else _by_cftime
        distinct, places = np.unique(values, return_inverse=True)
        counts = np.empty(distinct.shape, self.dtype)
        with reading(self.what), needing("join", "joining times in different units"):
            for at in range(0, distinct.size, _BATCH):
                counts[at : at + _BATCH] = convert(distinct[at : at + _BATCH], *self[:3])
        return counts[places]


def _by_cftime(values: Array, old: str, new: str, calendar: str) -> Array:
    import cftime

    # After two blanks, cftime would skip the time of day.
    old, new = (_LONE_HOUR.sub(r"\1:00", " ".join(it.split())) for it in (old, new))
    return np.asarray(cftime.date2num(cftime.num2date(values, old, calendar), new, calendar))


def _by_xarray(values: Array, old: str, new: str, calendar: str) -> Array:
    import xarray

    coder = xarray.coders.CFDatetimeCoder(use_cftime=False, time_unit="ns")
    dates = coder.decode(xarray.Variable("cell", values, {"units": old, "calendar": calendar}))
    dates.encoding = {"units": new, "calendar": calendar, "dtype": np.dtype(np.int64)}
    return np.asarray(coder.encode(dates.load()).values)


def in_one_time_unit(datasets: Named) -> Named:
    """Files often count time from their own start. All then count from that of the first."""
    # By a time's name, and then by that of the time itself or of its bounds.
    clocks = defaultdict[str, dict[str, list[_Count]]](lambda: defaultdict(list))
    for file, dataset in datasets.items():
        resolver, variables = references.Resolver(dataset), dataset.variables
        times = [name for name, it in variables.items() if it.numeric and references.is_time(it)]
        parents = {path: name for name in times for path in resolver.bounds(name)}
        for path in dict.fromkeys([*times, *parents]):
            if (it := variables[path]).numeric:
                name = parents.get(path, path)
                units = (it if references.is_time(it) else variables[name]).attrs["units"]
                clocks[name][path].append(_Count(file, it, str(units)))
    changed = {file: replace(it, variables=dict(it.variables)) for file, it in datasets.items()}
    for name, clock in clocks.items():
        if not clock[name]:  # it is itself the bounds of another
            continue
        shared = _calendar(name, clock[name])
        if all(map(_counted_alike, clock.values())):
            continue
        if "month_lengths" in clock[name][0].variable.attrs:
            raise ValueError(f"{name} has a calendar of its own, so its units must agree")
        units = _units(name, clock, shared)
        for path, counts in clock.items():
            whole = _is_whole(counts) or _NANOSECONDS.search(units)
            dtype = np.dtype(np.int64 if whole else np.float64)
            marked = any(_declares_missing(it.variable) for it in counts)
            for file, it, old in counts:
                recount = _Recount(old, units, shared, dtype, f"the times of {path} in {file}")
                changed[file].variables[path] = _recounted(it, recount, counts[0].variable, marked)
    return changed


def comparable(original: Dataset, copy: Dataset) -> tuple[Dataset, Dataset, dict[str, float]]:
    """With their times in the same units, and how far recounting may have moved those of floats."""
    resolver, ours, theirs = references.Resolver(original), original.variables, copy.variables
    original, copy = replace(original, variables=dict(ours)), replace(copy, variables=dict(theirs))
    recounted = {path for _, path, name, _ in recorded(original) if name == "units"}
    rounding = dict[str, float]()
    for path, time in ours.items():
        if not (references.is_time(time) and path in theirs and references.is_time(theirs[path])):
            continue
        names = [it for it in (path, *resolver.bounds(path)) if it in theirs]
        if not agree([time, theirs[path]], "units"):
            sides = {"the copy": theirs, "the original": ours}
            pair = {k: Dataset(variables={it: its[it] for it in names}) for k, its in sides.items()}
            try:
                pair = in_one_time_unit(pair)
            except (ValueError, ImportError):  # the units are then reported as changed
                continue
            copy.variables |= pair["the copy"].variables
            original.variables |= pair["the original"].variables
        elif path not in recounted:
            continue
        step = str(original.variables[path].attrs["units"]).lstrip().lower()
        seconds = next((n for start, n in _SECONDS.items() if step.startswith(start)), inf)
        floats = (it for it in names if original.variables[it].dtype.kind == "f")
        rounding |= dict.fromkeys(floats, _ROUNDING / seconds)
    return original, copy, rounding


def _calendar(name: str, counts: list[_Count]) -> str:
    first = calendar(counts[0].variable.attrs)
    for file, it, _ in counts:
        if calendar(it.attrs) != first:
            raise ValueError(f"{name} has another calendar in {file} than in {counts[0].file}")
    return first


def _counted_alike(counts: list[_Count]) -> bool:
    """Where floats can hold them all, other differences are left to the join."""
    first, wide = counts[0], any(is_wide(it.variable) for it in counts)
    return all(
        units == first.units
        and ("units" in it.attrs) == ("units" in first.variable.attrs)
        and (not wide or (it.dtype == first.variable.dtype and same_encoding(first.variable, it)))
        for _, it, units in counts
    )


def _is_whole(counts: list[_Count]) -> bool:
    return all(it.dtype.kind != "f" and not it.meaning.packing for _, it, _ in counts)


def _declares_missing(variable: Variable) -> bool:
    return not variable.attrs.keys().isdisjoint((*MARKS, *LIMITS))


def _units(name: str, clock: dict[str, list[_Count]], calendar: str) -> str:
    """The first file's, with a shorter step if whole numbers would otherwise become fractions."""
    first = clock[name][0].units
    start = re.split(" since ", first, maxsplit=1, flags=re.IGNORECASE)[1]
    if any(_NANOSECONDS.search(it.units) for counts in clock.values() for it in counts):
        return f"nanoseconds since {start}"
    whole = {it.units: it.file for counts in clock.values() if _is_whole(counts) for it in counts}

    def holds(old: str, new: str) -> bool:
        what = f"the times of {name} in {whole[old]}"
        with reading(what), needing("join", "joining times in different units"):
            return old == new or _by_cftime(np.arange(2), old, new, calendar).dtype.kind == "i"

    choices = [first, *(f"{step} since {start}" for step in _STEPS)]
    return next(new for new in choices if all(holds(old, new) for old in whole))


def _recounted(variable: Variable, recount: _Recount, first: Variable, marked: bool) -> Variable:
    """`first` is it in the first file. If `marked`, it gets a fill value that no time can be."""
    variable, dtype = cf.physical(cf.unsigned(variable)), recount.dtype
    missing = variable.meaning.missing
    attrs = {k: v for k, v in variable.attrs.items() if k not in (*MARKS, *LIMITS, "actual_range")}
    fill = default_fill(dtype)
    if marked:
        fill = attrs["_FillValue"] = dtype.type("nan" if dtype.kind == "f" else _NAT)
    attrs.pop("units", None)
    if "units" in first.attrs:  # which bounds need not repeat
        attrs["units"] = recount.new if references.is_time(first) else first.attrs["units"]
    if missing.limits:
        low, high = (_end(recount, it) for it in missing.limits)
        ends = -inf if low is None else low, inf if high is None else high
        attrs |= as_limits(ends, replace(variable, dtype=dtype))
    actual = [
        _end(recount, it) for it in as_cells(variable.attrs.get("actual_range"), variable.dtype)
    ]
    if len(actual) == 2 and None not in actual:
        attrs["actual_range"] = np.array(actual, dtype)
    step = partial(_counts, recount, missing, fill)
    return variable.mapped(step, dtype, attrs=attrs, fill=fill)


def _end(recount: _Recount, end: Any) -> Any:
    """Of a range. None if it is open, or beyond any date."""
    with suppress(ValueError):
        if abs(end) < 1 << 63:
            return recount(np.array([end])).item()
    return None


def _counts(recount: _Recount, missing: Missing, fill: Any, values: Array) -> Array:
    counts = np.full(values.shape, fill, recount.dtype)
    marked = missing.where(values)
    undated = ~np.isfinite(values) if values.dtype.kind == "f" else values == _NAT
    counts[undated & ~marked] = np.nan if recount.dtype.kind == "f" else _NAT
    counts[~(marked | undated)] = recount(values[~(marked | undated)])
    return counts
