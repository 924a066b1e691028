"""By the CF conventions: a variable in other encodings of the same meaning."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..._util.dtypes import Array, DType
from ...meaning import (
    LIMITS,
    MARKS,
    PACKING,
    Missing,
    Packing,
    as_cells,
    default_fill,
    stored_limits,
)
from .dataset import NAMELESS, Attributes, Variable
from .files import Files

WIDENED = "boundpack_packing"  # the attribute that says how widened integers were stored


def netcdf_fill(variable: Variable) -> Any:
    """Integers that had no fill value get none, since the default may be among their values."""
    fills = [*as_cells(variable.attrs.get("_FillValue"), variable.dtype)]
    if variable.dtype.kind == "f" or variable.fill == default_fill(variable.dtype):
        fills.append(default_fill(variable.dtype))
    return (*fills, None)[0]


def unsigned(variable: Variable) -> Variable:
    """netCDF 3 has no unsigned types, so it marks signed ones as such."""
    if variable.dtype.kind != "i" or str(variable.attrs.get("_Unsigned")).lower() != "true":
        return variable
    dtype, attrs = np.dtype(f"u{variable.dtype.itemsize}"), dict(variable.attrs)
    del attrs["_Unsigned"]
    for name in {*MARKS, *LIMITS} & attrs.keys():
        if (values := np.asarray(attrs[name])).dtype.kind == "i" and values.min(initial=0) < 0:
            attrs[name] = values.astype(dtype)[()]
    fill = np.asarray(variable.fill).astype(dtype)[()] if "_FillValue" in attrs else None
    return variable.mapped(partial(_cast, dtype), dtype, attrs=attrs, fill=fill)


def _cast(dtype: DType, values: Array) -> Array:
    return values.astype(dtype, copy=False)


def converted(variable: Variable, dtype: DType) -> Variable:
    """To a type that holds all its values."""
    if variable.dtype == dtype:
        return variable
    attrs = dict(variable.attrs)
    for name in {*MARKS, *LIMITS} & attrs.keys():
        if (cells := as_cells(attrs[name], variable.dtype).astype(dtype)).size:
            attrs[name] = cells if cells.size > 1 else cells[0]
    fill = None if variable.fill is None else dtype.type(variable.fill)
    return variable.mapped(partial(_cast, dtype), dtype, attrs=attrs, fill=fill)


def unpacked(variable: Variable, blank_invalid: bool = False) -> Variable:
    """As floats in physical units, with NaN for fill values. The valid range is unpacked too."""
    variable = unsigned(variable)
    dtype, packing, missing, _ = variable.meaning
    if packing or dtype.kind != "f":
        dtype = packing.dtype if packing else np.result_type(dtype, np.float32)
    limits = stored_limits(variable.dtype, variable.attrs)
    spent = (*PACKING, *MARKS, *limits, WIDENED)
    attrs = {k: v for k, v in variable.attrs.items() if k not in spent}
    if missing.marks or (missing.limits and blank_invalid) or "_FillValue" in variable.attrs:
        attrs["_FillValue"] = dtype.type("nan")
    if not blank_invalid and (ends := missing.limits):
        attrs |= named_limits(
            packing.unpack(np.array(ends)) if packing else np.array(ends, dtype), limits
        )
        missing = Missing(missing.marks, None)
    unpack = partial(_unpack, packing, missing, dtype)
    return variable.mapped(unpack, dtype, attrs=attrs, fill=attrs.get("_FillValue"))


def named_limits(ends: Array, like: Attributes) -> Attributes:
    """The ends of a valid range as attributes: as one, if the others have it so."""
    low, high = ends = np.sort(ends)
    if "valid_range" in like:
        return {"valid_range": ends}
    return {name: it for name, it in (("valid_min", low), ("valid_max", high)) if np.isfinite(it)}


def for_export(variable: Variable) -> Variable:
    """For a format that knows neither `_Unsigned` nor netCDF's default fill value.

    An array with nameless axes did not start as netCDF, so that value is one like any other.
    """
    variable = unsigned(variable)
    plain = any(NAMELESS in it for it in variable.dims) and "_FillValue" not in variable.attrs
    return replace(variable, fill=None) if plain else variable


def with_one_mark(variable: Variable) -> Variable:
    """For a format that knows one mark of missing cells, and no valid range or `_Unsigned`.

    All missing cells get that mark, which is then the `_FillValue`. Packing stays.
    """
    variable = for_export(variable)
    marks, limits = missing = variable.meaning.missing
    if not (marks or limits):
        return variable
    if variable.dtype.kind == "f":
        mark: Any = (*marks, np.nan)[0]
    else:
        ends = np.iinfo(variable.dtype)
        beyond = [it for it in (ends.min, ends.max) if limits and not limits[0] <= it <= limits[1]]
        if (mark := (*marks, *beyond, None)[0]) is None:  # the range holds every integer
            return variable
    fill = variable.dtype.type(mark)
    attrs = {k: v for k, v in variable.attrs.items() if k not in (*MARKS, *LIMITS)}
    marked = partial(_mark, missing, fill)
    return variable.mapped(marked, variable.dtype, attrs=attrs | {"_FillValue": fill}, fill=fill)


def _mark(missing: Missing, mark: Any, values: Array) -> Array:
    return np.where(missing.where(values), mark, values)


def has_missing(variable: Variable, files: Files) -> bool:
    """Whether any cell is marked as missing, or invalid. It may read them all."""
    missing = variable.meaning.missing
    boxes = variable.boxes() if missing.marks or missing.limits else []
    return any(missing.where(variable.read(files, box)).any() for box in boxes)


def without_marks(variable: Variable, files: Files) -> Variable:
    """For a format that knows no missing cell but NaN. Integers stay such if none is missing."""
    variable = for_export(variable)
    missing = variable.meaning.missing
    if not (missing.marks or missing.limits):
        return variable
    if variable.dtype.kind != "f":
        if not has_missing(variable, files):
            attrs = {k: v for k, v in variable.attrs.items() if k not in (*MARKS, *LIMITS)}
            return replace(variable, attrs=attrs, fill=None)
        if variable.dtype.itemsize == 8 and not variable.meaning.packing:
            variable = variable.mapped(partial(_fitting_floats, missing), variable.dtype)
    return unpacked(variable, blank_invalid=True)


def _fitting_floats(missing: Missing, values: Array) -> Array:
    valid = values[~missing.where(values)]
    with np.errstate(invalid="ignore"):
        if (valid.astype(float).astype(valid.dtype) != valid).any():
            raise ValueError(
                "this format can mark missing cells only as NaN, and float64 would round the "
                "other integers: write a .nc or .zarr"
            )
    return values


def in_common_type(variable: Variable) -> Variable:
    """For a format that lacks bool and float16."""
    wider = {"b1": np.uint8, "f2": np.float32}.get(variable.dtype.str[1:])
    return converted(variable, np.dtype(wider)) if wider else variable


def physical(variable: Variable) -> Variable:
    """Unpacked if it is packed."""
    return unpacked(variable) if variable.meaning.packing else variable


def _unpack(packing: Packing | None, missing: Missing, dtype: DType, values: Array) -> Array:
    cells = packing.unpack(values) if packing else values.astype(dtype, copy=False)
    absent = missing.where(values)
    return np.where(absent, dtype.type("nan"), cells) if absent.any() else cells
