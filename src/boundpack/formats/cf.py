"""By the CF conventions: a variable in other encodings of the same meaning, and its role."""

import re
from collections.abc import Iterator
from functools import partial
from posixpath import dirname
from typing import Any

import numpy as np

from ..array.dtypes import Array, DType
from ..meaning import (
    LIMITS,
    MARKS,
    PACKING,
    Missing,
    Packing,
    as_cells,
    default_fill,
    stored_limits,
)
from .dataset import Attributes, Dataset, Variable

WIDENED = "boundpack_packing"  # the attribute that says how widened integers were stored

_REFERENCES = ("coordinates", "bounds", "climatology", "grid_mapping", "cell_measures")
_COORDINATE_NAMES = ("latitude", "longitude", "time", "grid_latitude", "grid_longitude")
_DEGREES = re.compile(r"degrees?[_ ]?(north|n|east|e)", re.IGNORECASE)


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


def physical(variable: Variable) -> Variable:
    """Unpacked if it is packed."""
    return unpacked(variable) if variable.meaning.packing else variable


def _unpack(packing: Packing | None, missing: Missing, dtype: DType, values: Array) -> Array:
    cells = packing.unpack(values) if packing else values.astype(dtype, copy=False)
    absent = missing.where(values)
    return np.where(absent, dtype.type("nan"), cells) if absent.any() else cells


def referred_to(dataset: Dataset, name: str) -> Iterator[str]:
    """The variables that say where the cells of this one lie."""
    variable, group = dataset.variables[name], dirname(name)
    yield from (path for path in variable.dims if path in dataset.variables)
    for attribute in (*_REFERENCES, "formula_terms"):
        for word in _words(variable.attrs.get(attribute)):
            if (path := dataset.find(word.removesuffix(":"), group)) is None:
                continue
            # A formula's other terms are fields, such as the surface pressure.
            if attribute != "formula_terms" or is_profile(dataset.variables[path]):
                yield path


def _words(value: Any) -> list[str]:
    texts = value if isinstance(value, list) else [value]
    return [word for text in texts if isinstance(text, str) for word in text.split()]


def is_profile(variable: Variable) -> bool:
    return sum(length > 2 for length in variable.shape) <= 1


def is_time(variable: Variable) -> bool:
    return " since " in str(variable.attrs.get("units", "")).lower()


def _is_coordinate(variable: Variable) -> bool:
    attrs = variable.attrs
    return (
        is_time(variable)
        or str(attrs.get("axis")).upper() in tuple("XYZT")
        or str(attrs.get("standard_name")) in _COORDINATE_NAMES
        or bool(_DEGREES.fullmatch(str(attrs.get("units")).strip()))
    )


def data_variables(dataset: Dataset) -> list[str]:
    """Those that hold measurements rather than describe them."""
    described = {path for name in dataset.variables for path in referred_to(dataset, name)}
    for group, attrs in dataset.groups.items():
        described |= {dataset.find(word, group) or "" for word in _words(attrs.get("coordinates"))}
    return [
        name
        for name, it in dataset.variables.items()
        if it.numeric and it.shape and name not in described and not _is_coordinate(it)
    ]


def takes_general_bound(variable: Variable) -> bool:
    """Of a data variable."""
    if variable.exact is not None:
        return not variable.exact
    flags = {"flag_values", "flag_masks"} & variable.attrs.keys()
    return not flags and (variable.dtype.kind == "f" or variable.meaning.packing is not None)


def choices(dataset: Dataset) -> list[str]:
    """What a user may mean by "the array" of a file."""
    return data_variables(dataset) or [name for name, it in dataset.variables.items() if it.numeric]


def only_variable(dataset: Dataset) -> str:
    """For an output that holds one array."""
    names = list(dataset.variables) if len(dataset.variables) == 1 else choices(dataset)
    if not names:
        raise ValueError("the input has no variable that holds numbers")
    if len(names) > 1:
        raise ValueError(
            f"this output holds one array: choose one of {', '.join(names)} with --variable, "
            "or end OUT in .zarr or .nc to keep them all"
        )
    return names[0]
