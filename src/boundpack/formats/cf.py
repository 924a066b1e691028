"""What the CF conventions say of a variable: its packing, its missing cells and its role."""

import re
from collections.abc import Iterator
from functools import partial
from math import inf
from posixpath import dirname
from typing import Any, NamedTuple, Self

import numpy as np

from ..array.dtypes import Array, DType, Number
from .dataset import Dataset, Variable

PACKING = ("scale_factor", "add_offset")
MARKS = ("_FillValue", "missing_value")
LIMITS = ("valid_min", "valid_max", "valid_range")

# What netCDF leaves in cells that were never written. Readers take any byte for a value.
_DEFAULT_FILLS = {
    **dict.fromkeys(("f4", "f8"), 9.969209968386869e36),
    **{f"i{size}": 1 + (size == 8) - (1 << 8 * size - 1) for size in (1, 2, 4, 8)},
    **{f"u{size}": (1 << 8 * size) - 1 - (size == 8) for size in (1, 2, 4, 8)},
}
_REFERENCES = ("coordinates", "bounds", "climatology", "grid_mapping", "cell_measures")
_COORDINATE_NAMES = ("latitude", "longitude", "time", "grid_latitude", "grid_longitude")
_DEGREES = re.compile(r"degrees?[_ ]?(north|n|east|e)", re.IGNORECASE)


def default_fill(dtype: DType) -> Any:
    fill = _DEFAULT_FILLS.get(f"{dtype.kind}{dtype.itemsize}")
    return None if fill is None else dtype.type(fill)


def netcdf_fill(variable: Variable) -> Any:
    """Integers that had no fill value get none, since the default may be among their values."""
    fills = [*as_cells(numbers(variable.attrs.get("_FillValue")), variable.dtype)]
    if variable.dtype.kind == "f" or variable.fill == default_fill(variable.dtype):
        fills.append(default_fill(variable.dtype))
    return (*fills, None)[0]


def numbers(value: Any) -> Array:
    """An attribute's numbers, even if it was written as text; none if it has none."""
    values = np.asarray(value if value is not None else ()).ravel()
    try:
        return values if values.dtype.kind in "fiu" else values.astype(float)
    except (TypeError, ValueError):
        return np.empty(0)


def as_cells(values: Array, dtype: DType) -> Array:
    """Those of the values that the type can hold."""
    with np.errstate(all="ignore"):
        cells = values.astype(dtype)
    fits: Array = cells[np.isfinite(cells) == np.isfinite(values)]
    return fits if dtype.kind == "f" else cells[cells == values]


class Packing(NamedTuple):
    scale: Any
    offset: Any
    dtype: DType  # of the unpacked values

    @classmethod
    def of(cls, variable: Variable) -> Self | None:
        scales, offsets = (numbers(variable.attrs.get(name))[:1] for name in PACKING)
        scale, offset = (*scales, 1)[0], (*offsets, 0)[0]
        if not variable.numeric or not (scales.size or offsets.size):
            return None
        if variable.dtype.kind == "f" and scale == 1 and offset == 0:
            return None
        dtype = np.result_type(variable.dtype, np.float32, *scales, *offsets)
        return cls(dtype.type(scale), dtype.type(offset), dtype)

    def unpack(self, values: Array) -> Array:
        with np.errstate(over="ignore", invalid="ignore"):
            return np.asarray(values.astype(self.dtype) * self.scale + self.offset)


def stored_limits(variable: Variable) -> dict[str, Any]:
    """Some archives give the range of packed integers as floats, in physical units."""
    packed = variable.dtype.kind != "f" and Packing.of(variable)
    found = {name: it for name, it in variable.attrs.items() if name in LIMITS}
    return {k: it for k, it in found.items() if not (packed and numbers(it).dtype.kind == "f")}


class Missing(NamedTuple):
    marks: tuple[Number, ...]
    lowest: Number | None
    highest: Number | None

    @classmethod
    def of(cls, variable: Variable) -> Self:
        attrs, dtype = variable.attrs, variable.dtype
        marks = [it for name in MARKS for it in as_cells(numbers(attrs.get(name)), dtype).tolist()]
        if (
            dtype.itemsize > 1
            and variable.fill is not None
            and variable.fill == default_fill(dtype)
        ):
            marks.append(variable.fill.item())
        # A range that the stored type cannot hold is in other units, and readers ignore it.
        limits = stored_limits(variable)
        ends = [as_cells(numbers(limits.get(name)), dtype).tolist() for name in LIMITS]
        lowest, highest = ends[2] if len(ends[2]) == 2 else [(*it, None)[0] for it in ends[:2]]
        return cls(tuple(dict.fromkeys(it for it in marks if it == it)), lowest, highest)

    @property
    def limited(self) -> bool:
        return self.lowest is not None or self.highest is not None

    @property
    def valid_range(self) -> tuple[float, float] | None:
        low, high = self.lowest, self.highest
        return (
            (-inf if low is None else low, inf if high is None else high) if self.limited else None
        )

    def outside(self, values: Array) -> Array:
        found = np.zeros(values.shape, bool)
        if self.lowest is not None:
            found |= values < self.lowest
        if self.highest is not None:
            found |= values > self.highest
        return found

    def where(self, values: Array) -> Array:
        found = self.outside(values)
        for mark in self.marks:
            found |= values == mark
        return found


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
        if (cells := as_cells(numbers(attrs[name]), variable.dtype).astype(dtype)).size:
            attrs[name] = cells if cells.size > 1 else cells[0]
    fill = None if variable.fill is None else dtype.type(variable.fill)
    return variable.mapped(partial(_cast, dtype), dtype, attrs=attrs, fill=fill)


def unpacked(variable: Variable, blank_invalid: bool = False) -> Variable:
    """As floats in physical units, with NaN for fill values. The valid range is unpacked too."""
    variable = unsigned(variable)
    packing, missing, dtype = Packing.of(variable), Missing.of(variable), variable.dtype
    if packing or dtype.kind != "f":
        dtype = packing.dtype if packing else np.result_type(dtype, np.float32)
    limits = stored_limits(variable)
    attrs = {k: v for k, v in variable.attrs.items() if k not in (*PACKING, *MARKS, *limits)}
    if missing.marks or (missing.limited and blank_invalid) or "_FillValue" in variable.attrs:
        attrs["_FillValue"] = dtype.type("nan")
    if not blank_invalid and (ends := missing.valid_range):
        low, high = np.sort(packing.unpack(np.array(ends))) if packing else np.array(ends, dtype)
        named = {"valid_range": np.array([low, high])} if "valid_range" in limits else {}
        ends_named = {"valid_min": low, "valid_max": high}
        attrs |= named or {name: it for name, it in ends_named.items() if np.isfinite(it)}
        missing = Missing(missing.marks, None, None)
    unpack = partial(_unpack, packing, missing, dtype)
    return variable.mapped(unpack, dtype, attrs=attrs, fill=attrs.get("_FillValue"))


def physical(variable: Variable) -> Variable:
    """Unpacked if it is packed."""
    return unpacked(variable) if Packing.of(variable) else variable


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
            if attribute != "formula_terms" or _is_profile(dataset.variables[path]):
                yield path


def _words(value: Any) -> list[str]:
    texts = value if isinstance(value, list) else [value]
    return [word for text in texts if isinstance(text, str) for word in text.split()]


def _is_profile(variable: Variable) -> bool:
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
    return not flags and (variable.dtype.kind == "f" or Packing.of(variable) is not None)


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
