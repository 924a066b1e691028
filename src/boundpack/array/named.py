"""Options that speak in an array's own terms: its dimensions' names, and its times."""

import datetime
from typing import Any

import numpy as np

from .._util.dtypes import DType
from .options import listed

_TIMES = (np.datetime64, np.timedelta64, datetime.date, datetime.timedelta)


def has_own_terms(x: Any) -> bool:
    return hasattr(x, "dims") or getattr(getattr(x, "dtype", None), "kind", "") in ("m", "M")


def in_numbers(keywords: dict[str, Any], x: Any) -> dict[str, Any]:
    """With axes for names, and counts of the array's unit for times."""
    changed, dims, dtype = dict(keywords), getattr(x, "dims", ()), getattr(x, "dtype", None)
    bound: Any = keywords.get("abs_error")
    if dims and hasattr(bound, "dims"):
        if unknown := [name for name in bound.dims if name not in dims]:
            raise ValueError(f"abs_error has the dimension {unknown[0]!r}, which the array lacks")
        for name in bound.indexes.keys() & x.indexes.keys():
            if not bound.indexes[name].equals(x.indexes[name]):
                raise ValueError(f"abs_error has other coordinates along {name!r} than the array")
        bound = bound.expand_dims([it for it in dims if it not in bound.dims]).transpose(*dims)
        changed["abs_error"] = bound = bound.values
    if (per := keywords.get("per")) is not None:
        changed["per"] = [_axis(it, dims) if isinstance(it, str) else it for it in listed(per)]
    if isinstance(dtype, np.dtype) and dtype.kind in "mM":
        if isinstance(bound, _TIMES) or np.asarray(bound).dtype.kind == "m":
            changed["abs_error"] = _as_numpy(bound) / _unit(dtype)
        for name in ("keep", "thresholds"):
            values = [it for it in listed(keywords.get(name)) if it == it]  # NaT is kept anyway
            changed[name] = [_count(it, dtype) if isinstance(it, _TIMES) else it for it in values]
    return changed


def _axis(name: str, dims: tuple[str, ...]) -> int:
    if name not in dims:
        raise ValueError(f"per names {name!r}, but the array has no such dimension: give an axis")
    return dims.index(name)


def _as_numpy(time: Any) -> Any:
    if isinstance(time, datetime.timedelta):
        return getattr(time, "asm8", np.timedelta64(time))  # pandas' has nanoseconds
    if isinstance(time, datetime.date):
        return getattr(time, "asm8", np.datetime64(time))
    return np.asarray(time)


def _unit(dtype: DType) -> Any:
    return np.array(1).astype(dtype.str.replace("M8", "m8"))


def _count(time: Any, dtype: DType) -> float:
    """A time between two counts lies halfway, where no cell can be."""
    below = _as_numpy(time).astype(dtype, casting="same_kind")
    count = int(below.astype(np.int64))
    return count if below == _as_numpy(time) else count + 0.5
