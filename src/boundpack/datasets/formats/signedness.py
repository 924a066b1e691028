"""Gives `_Unsigned` integers, which a bound makes truly unsigned, their signed type back."""

from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from ..._util.dtypes import Array, DType
from ...meaning import LIMITS, MARKS
from . import cf, notes
from .dataset import Dataset, Variable


def noted(variable: Variable) -> Variable:
    """With a note of what `cf.unsigned` would change."""
    if (plain := cf.unsigned(variable)) is variable:
        return variable
    names = (it for it in (*MARKS, *LIMITS) if plain.attrs.get(it) is not variable.attrs.get(it))
    said = {
        "dtype": plain.dtype.name,
        "text": str(variable.attrs["_Unsigned"]),
        "attributes": {it: np.asarray(variable.attrs[it]).dtype.name for it in names},
        "fill": None if variable.fill is None else int(variable.fill),
    }
    return replace(variable, attrs=notes.added(variable.attrs, notes.NETCDF, unsigned=said))


def restored(dataset: Dataset) -> Dataset:
    return replace(dataset, variables={k: _signed(it) for k, it in dataset.variables.items()})


def _signed(variable: Variable) -> Variable:
    if not (said := notes.get(variable.attrs, notes.NETCDF).get("unsigned")):
        return variable
    variable = replace(variable, attrs=notes.added(variable.attrs, notes.NETCDF, unsigned=None))
    with suppress(*notes.UNFIT):
        if variable.dtype != np.dtype(said["dtype"]) or "_Unsigned" in variable.attrs:
            return variable
        dtype = np.dtype(f"i{variable.dtype.itemsize}")
        attrs = variable.attrs | {"_Unsigned": said["text"]}
        for name, its_dtype in ({"_FillValue": dtype} | said["attributes"]).items():
            if (values := np.asarray(attrs.get(name))).dtype == variable.dtype:
                attrs[name] = values.astype(dtype).astype(its_dtype)[()]
        fill = attrs.get("_FillValue", said["fill"])
        fill = None if fill is None else dtype.type(fill)
        return variable.mapped(partial(_view, dtype), dtype, attrs=attrs, fill=fill)
    return variable


def _view(dtype: DType, values: Array) -> Array:
    return values.view(dtype)
