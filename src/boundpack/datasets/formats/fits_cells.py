"""Between a variable and a FITS image's cells, with the cards that say what they mean."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..._util.dtypes import Array, DType
from ...meaning import as_cells
from . import cf
from .dataset import Attributes, Variable
from .files import Files
from .fits_header import Header

TYPES = {8: "u1", 16: "i2", 32: "i4", 64: "i8", -32: "f4", -64: "f8"}  # by BITPIX


def _shift(dtype: DType) -> int:
    """The BZERO by which FITS stores the integers of the other signedness."""
    return -128 if dtype.itemsize == 1 else 1 << 8 * dtype.itemsize - 1


def _other_sign(dtype: DType) -> DType:
    return np.dtype(f"{'i' if dtype.kind == 'u' else 'u'}{dtype.itemsize}")


def _flip_sign(values: Array) -> Array:
    bits = values.view(f"u{values.dtype.itemsize}")
    return np.asarray(bits ^ (1 << 8 * bits.itemsize - 1)).view(_other_sign(values.dtype))


def described(variable: Variable, header: Header) -> Variable:
    """From the cells as they lie in the file."""
    scale, zero, dtype = header.get("BSCALE", 1), header.get("BZERO", 0), variable.dtype
    blank = header.get("BLANK")
    if dtype.kind == "f" or not isinstance(blank, int):
        blank = None
    attrs: Attributes = {"units": unit} if (unit := str(header.get("BUNIT", "")).strip()) else {}
    if dtype.kind != "f" and scale == 1 and zero == _shift(dtype):
        variable = variable.mapped(_flip_sign, _other_sign(dtype))
        blank = None if blank is None else blank + _shift(dtype)
    elif (scale, zero) != (1, 0):
        attrs |= {"scale_factor": float(scale), "add_offset": float(zero)}
    fill = (*as_cells(blank, variable.dtype), None)[0]
    return replace(
        variable, attrs=attrs | ({} if fill is None else {"_FillValue": fill}), fill=fill
    )


def _sense(variable: Variable) -> tuple[Any, ...]:
    dtype, packing, missing, _ = variable.meaning
    return dtype, packing and packing[:2], missing


def stored(variable: Variable, header: Header, files: Files) -> Variable:
    """The cells as FITS stores them. The header is changed to say what they mean."""
    variable = cf.in_common_type(cf.for_export(variable))
    stated = described(replace(variable, dtype=np.dtype(TYPES[header.get("BITPIX")])), header)
    if _sense(stated) != _sense(variable):
        variable = _expressible(variable, files)
        _state(variable, header)
    units = variable.attrs.get("units")
    plain = isinstance(units, str) and units.isascii() and units.isprintable()
    if plain and units != stated.attrs.get("units") and len(str(units).replace("'", "''")) <= 68:
        header.set("BUNIT", units)
    if header.shape != (variable.shape or (1,)):
        header.reshape(variable.shape or (1,))
    if variable.dtype.str[1:] in TYPES.values():
        return variable
    return variable.mapped(_flip_sign, _other_sign(variable.dtype))


def _expressible(variable: Variable, files: Files) -> Variable:
    """With at most one mark, and packed only if astropy will unpack it to the same values."""
    dtype, packing, *_ = variable.meaning
    precision = np.float32 if dtype.itemsize <= 2 else np.float64
    whole = dtype.kind != "f" and dtype.str[1:] in TYPES.values()
    if packing and not (whole and packing.steady and packing.dtype == precision):
        return cf.unpacked(variable, blank_invalid=True)
    # With BLANK, readers give floats, so it is stated only where it is needed.
    if dtype.kind == "f" or not cf.has_missing(variable, files):
        return cf.without_marks(variable, files)
    variable = cf.with_one_mark(variable)
    # astropy cannot read signed bytes that have a BLANK.
    return cf.converted(variable, np.dtype(np.int16)) if dtype == np.int8 else variable


def _state(variable: Variable, header: Header) -> None:
    dtype, packing, missing, _ = variable.meaning
    scale, zero = (packing.scale.item(), packing.offset.item()) if packing else (1, 0)
    blank = missing.marks[0] if missing.marks else None
    if dtype.str[1:] not in TYPES.values():
        dtype, zero = _other_sign(dtype), _shift(dtype)
        blank = None if blank is None else blank - zero
    header.set("BITPIX", next(bits for bits, name in TYPES.items() if name == dtype.str[1:]))
    header.remove("BSCALE|BZERO|BLANK")
    if (scale, zero) != (1, 0):
        header.set("BSCALE", scale)
        header.set("BZERO", zero)
    if blank is not None:
        header.set("BLANK", blank)
