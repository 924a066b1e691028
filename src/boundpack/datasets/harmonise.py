"""Makes a stored value mean the same in each of several files."""

import warnings
from dataclasses import replace
from functools import partial
from posixpath import dirname

import numpy as np

from ..array.dtypes import Array, DType
from ..extras import needing
from ..formats import cf, references
from ..formats.dataset import Dataset, Variable
from ..formats.files import reading
from ..meaning import LIMITS, MARKS, PACKING, Missing

_MEANING = (*PACKING, *MARKS, "_Unsigned")
_CODES = ("flag_values", "flag_masks", "flag_meanings")
_CALENDARS = {"gregorian": "standard", "noleap": "365_day", "all_leap": "366_day"}


def agree(variables: list[Variable], attribute: str) -> bool:
    return len({str(np.asarray(it.attrs.get(attribute)).tolist()) for it in variables}) == 1


def in_one_encoding(name: str, parts: dict[str, Variable]) -> list[Variable]:
    """`parts` is one variable, by file. If they are packed differently, all are unpacked."""
    (first_file, first), variables = next(iter(parts.items())), list(parts.values())
    for file, it in parts.items():
        if not agree([first, it], "units") or (
            it.dtype.kind != first.dtype.kind and not (it.numeric and first.numeric)
        ):
            ours, theirs = (v.attrs.get("units", v.dtype) for v in (first, it))
            raise ValueError(f"{name} is in {ours} in {first_file}, but in {theirs} in {file}")
        codes = [dict(v.dtype.metadata or {}).get("enum") for v in (first, it)]
        if codes[0] != codes[1] or not all(agree([first, it], key) for key in _CODES):
            raise ValueError(
                f"the codes of {name} mean other things in {file} than in {first_file}"
            )
    wide = any(it.dtype.kind in "iu" and it.dtype.itemsize == 8 for it in variables)
    if first.numeric and not all(agree(variables, key) for key in _MEANING):
        exact = not all(map(references.takes_general_bound, variables))
        variables = [replace(cf.unpacked(it), exact=exact) for it in variables]
        variables[0].attrs["_FillValue"] = variables[0].dtype.type("nan")
    if len({it.dtype for it in variables}) > 1:
        dtype = np.result_type(*(it.dtype for it in variables))
        variables = [cf.converted(it, dtype) for it in variables]
    if wide and variables[0].dtype.kind == "f" and not references.is_time(first):
        raise ValueError(f"the files store {name} differently, and no type holds all its values")
    if not all(agree(variables, key) for key in LIMITS):
        warnings.warn(
            f"the files differ in the valid range of {name}, so it has none", stacklevel=2
        )
        attrs = {k: v for k, v in variables[0].attrs.items() if k not in LIMITS}
        variables[0] = replace(variables[0], attrs=attrs)
    if not agree(variables, "actual_range"):
        attrs = {k: v for k, v in variables[0].attrs.items() if k != "actual_range"}
        variables[0] = replace(variables[0], attrs=attrs)
    return variables


def _calendar(variable: Variable) -> str:
    name = str(variable.attrs.get("calendar", "standard")).lower()
    return _CALENDARS.get(name, name)


def in_one_time_unit(family: dict[str, Dataset]) -> dict[str, Dataset]:
    """Files often count time from their own start. All then count as the first does."""
    (first_file, first), changed = next(iter(family.items())), {}
    for file, dataset in family.items():
        variables = dict(dataset.variables)
        for name, variable in dataset.variables.items():
            model = first.variables[name]
            if not (
                variable.numeric and references.is_time(variable) and references.is_time(model)
            ):
                continue
            if _calendar(variable) != _calendar(model):
                raise ValueError(f"{name} has another calendar in {file} than in {first_file}")
            if (units := variable.attrs["units"]) == (wanted := model.attrs["units"]):
                continue
            words = [variable.attrs.get(key) for key in ("bounds", "climatology")]
            bounds = [dataset.find(it, dirname(name)) for it in words if isinstance(it, str)]
            for path in filter(None, [name, *bounds]):
                if path == name or "units" not in dataset.variables[path].attrs:
                    with reading(f"the times of {path} in {file}"):
                        old, calendar = dataset.variables[path], _calendar(model)
                        variables[path] = _recounted(old, units, wanted, calendar)
        changed[file] = replace(dataset, variables=variables)
    return changed


def _recounted(variable: Variable, units: str, wanted: str, calendar: str) -> Variable:
    with needing("netcdf", "joining times in different units"):
        import cftime

    (start, step), (new_start, new_step) = (
        (cftime.num2date(0, it, calendar), np.diff(cftime.num2date([0, 1], it, calendar))[0])
        for it in (units, wanted)
    )
    scale, offset = step / new_step, (start - new_start) / new_step
    attrs = variable.attrs | ({"units": wanted} if "units" in variable.attrs else {})
    missing = variable.meaning.missing
    dtype: DType = np.dtype(np.float64)
    if variable.dtype.kind != "f" and not (step % new_step or (start - new_start) % new_step):
        scale, offset, dtype = step // new_step, (start - new_start) // new_step, np.dtype(np.int64)
    wide = cf.converted(replace(variable, attrs=attrs), dtype)
    return wide.mapped(partial(_shifted, scale, offset, missing), dtype)


def _shifted(scale: float, offset: float, missing: Missing, values: Array) -> Array:
    return np.where(missing.where(values), values, values * scale + offset)
