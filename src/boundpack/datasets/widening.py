"""Gives integers a wider type, and back.

Packed ones need it so that appended values cannot wrap around: xarray and netCDF4 pack those with
the old scale_factor before any codec sees them. Others need it where netCDF would hide a value.
"""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._util.dtypes import Array, DType, Number
from ..meaning import (
    ATTRIBUTES,
    LIMITS,
    MARKS,
    PACKING,
    as_cells,
    default_fill,
    holds,
    may_be_stored,
    stored_limits,
)
from .formats import cf
from .formats.attributes import from_json, to_json
from .formats.dataset import Attributes, Variable
from .formats.files import Files

Moves = Sequence[tuple[Number, Number]]  # marks of missing cells: as they were, and as they are


class OutgrownError(ValueError):
    """Values have been written that the narrow type cannot hold."""


class _Record(NamedTuple):
    narrow: Variable  # without its cells
    moves: Moves


def widened(variable: Variable, rounded: bool, netcdf: bool) -> Variable:
    """With the same packing, and its marks of missing cells far from all values.

    It becomes floats, unless new values may be `rounded` to the packing's steps. In `netcdf`, the
    default fill value is a mark too.
    """
    variable = cf.unsigned(variable)
    narrow, packing, missing, _ = variable.meaning
    fixed = narrow.kind not in "iu" or narrow.itemsize == 8 or cf.WIDENED in variable.attrs
    if fixed or not packing or not packing.steady:
        return variable
    bits = max(8 * narrow.itemsize, 16)
    wide = np.dtype(f"i{bits // 4}") if rounded else packing.dtype
    declared = replace(variable, fill=None).meaning.missing.marks
    far = [-(64 + place) << bits + 8 for place in range(len(declared) + 1)]  # float32 holds these
    moves = dict(zip(declared, far))
    if netcdf:
        moves |= {it: far[0] for it in missing.marks if it not in declared}
    old = {name: it for name, it in variable.attrs.items() if name in ATTRIBUTES}
    attrs = {name: it for name, it in variable.attrs.items() if name not in (*MARKS, *LIMITS)}
    attrs |= {"_FillValue": wide.type(far[0]), **_limits(variable, wide)}
    for name in MARKS:
        if marks := [moves[it] for it in as_cells(old.get(name), narrow).tolist()]:
            attrs[name] = np.array(marks, wide).squeeze()[()]
    if bits == 32 and all(isinstance(old.get(it), np.float32) for it in PACKING):
        # With these, xarray unpacks 32-bit integers to float64, but all else to float32.
        attrs |= {name: np.float64(old[name]) for name in PACKING}
    fill = None if variable.fill is None else variable.fill.item()
    attrs[cf.WIDENED] = _recorded(variable, [*moves.items()])
    fill = attrs["_FillValue"] if fill is None else wide.type(moves.get(fill, fill))
    return variable.mapped(partial(_widen, [*moves.items()], wide), wide, attrs=attrs, fill=fill)


def meets_default_fill(variable: Variable, files: Files, lossy: bool = False) -> bool:
    """Whether netCDF's readers would take a valid cell for missing. It may read them all.

    They hide their default fill value in any variable that declares none, such as an image's.
    """
    dtype, attrs = variable.dtype, variable.attrs
    if dtype.kind not in "iu" or dtype.itemsize not in (2, 4) or dtype.metadata:
        return False
    fill = default_fill(dtype)
    if "_FillValue" in attrs or cf.unsigned(variable) is not variable:
        return False
    if variable.meaning.missing.where(np.array([fill])).any():
        return False
    # It is next to an end of the type, so an error reaches it only from a cell at that end.
    near = (fill, np.iinfo(dtype).min) if lossy and dtype.kind == "i" else (fill,)
    return any(np.isin(variable.read(files, box), near).any() for box in variable.boxes())


def past_default_fill(variable: Variable) -> Variable:
    """With the same values, in a type whose default fill value is none of them."""
    wide = cf.converted(variable, np.dtype(f"i{2 * variable.dtype.itemsize}"))
    return replace(wide, attrs=wide.attrs | {cf.WIDENED: _recorded(variable, [])})


def _recorded(narrow: Variable, moves: Moves) -> str:
    attrs = to_json({name: it for name, it in narrow.attrs.items() if name in ATTRIBUTES})
    fill = None if narrow.fill is None else narrow.fill.item()
    return json.dumps({"dtype": narrow.dtype.name, "fill": fill, "attrs": attrs, "moves": moves})


def _limits(variable: Variable, wide: DType) -> Attributes:
    """The valid range, so far as readers apply it to the wide type as they did to the narrow."""
    narrow, packing, *_ = variable.meaning
    assert packing
    kept, stored = {}, stored_limits(narrow, variable.attrs)
    for name, it in variable.attrs.items():
        if name not in LIMITS:
            continue
        if holds(narrow, it) and (name in stored or may_be_stored(it, narrow, packing)):
            kept[name] = as_cells(it, wide).squeeze()[()]
        elif wide.kind != "f" and holds(wide, it) == holds(narrow, it):
            kept[name] = it
    return kept


def _widen(moves: Moves, dtype: DType, values: Array) -> Array:
    cells = values.astype(dtype)
    for old, new in moves:
        cells[values == old] = new
    return cells


def _record(variable: Variable) -> _Record | None:
    """None too if another program has changed what the values mean since."""
    with suppress(KeyError, TypeError, ValueError, OverflowError, AttributeError):
        record: dict[str, Any] = json.loads(variable.attrs[cf.WIDENED])
        dtype, old = np.dtype(record["dtype"]), from_json(*record["attrs"])
        attrs = {k: it for k, it in variable.attrs.items() if k in old or k not in ATTRIBUTES} | old
        del attrs[cf.WIDENED]
        fill = None if record["fill"] is None else dtype.type(record["fill"])
        narrow = replace(variable, dtype=dtype, attrs=attrs, fill=fill)
        moves = [(int(was), int(now)) for was, now in record["moves"]]
        again = widened(narrow, variable.dtype.kind != "f", netcdf=False)
        if again is narrow or "_FillValue" not in variable.attrs:
            again = past_default_fill(narrow)
        if _sense(again) == _sense(variable):
            return _Record(narrow, moves)
    return None


def _sense(variable: Variable) -> tuple[Any, ...]:
    _, packing, missing, _ = replace(variable, fill=None).meaning
    return packing and [float(it) for it in packing[:2]], missing


def narrowed(variable: Variable) -> Variable:
    """As it was before, if it has been widened. Reading it may raise OutgrownError."""
    if not (record := _record(variable)):
        return variable
    narrow, moves = record
    return narrow.mapped(partial(_narrow, moves, narrow.dtype), narrow.dtype)


def _narrow(moves: Moves, dtype: DType, values: Array) -> Array:
    with np.errstate(invalid="ignore"):
        cells = values.astype(dtype)
    for old, new in reversed(moves):
        cells[values == new] = old
    if not np.array_equal(_widen(moves, values.dtype, cells), values):
        raise OutgrownError(f"the values no longer fit {dtype}")
    return cells


def widened_like(original: Variable, wide: Variable) -> Variable:
    """To compare their stored values, if `wide` was widened from such a variable."""
    record = _record(wide)
    if not record or (record.narrow.dtype, _sense(record.narrow)) != (
        original.dtype,
        _sense(original),
    ):
        return original
    attrs = {k: it for k, it in original.attrs.items() if k not in ATTRIBUTES}
    attrs |= {k: it for k, it in wide.attrs.items() if k in ATTRIBUTES}
    widen = partial(_widen, record.moves, wide.dtype)
    return original.mapped(widen, wide.dtype, attrs=attrs, fill=wide.fill)
