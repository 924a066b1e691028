"""Whether a dataset still fits the data model of the netCDF file that it came from."""

from math import prod
from typing import Any

import numpy as np

from . import notes
from .dataset import Dataset
from .hdf5_comments import stand_in

_CLASSIC = {"S1", "i1", "i2", "i4", "f4", "f8"}
_TYPES = {
    **dict.fromkeys(("NETCDF3_CLASSIC", "NETCDF3_64BIT_OFFSET", "NETCDF4_CLASSIC"), _CLASSIC),
    "NETCDF3_64BIT_DATA": {*_CLASSIC, "u1", "u2", "u4", "i8", "u8"},
}
_ENTRY = 48  # the most bytes that a header spends on an entry's counts, type, offset and padding


def choose(dataset: Dataset) -> str:
    model = str(notes.get(dataset.groups[""], notes.NETCDF).get("model"))
    return model if model in _TYPES and _fits(dataset, model) else "NETCDF4"


def _fits(dataset: Dataset, model: str) -> bool:
    variables, types = dataset.variables.values(), _TYPES[model]
    growing = [path for path, it in dataset.dimensions.items() if it.unlimited or not it.length]
    owners = [dataset.groups[""], *(it.attrs for it in variables)]
    return (
        len(dataset.groups) == 1
        and len(growing) <= 1
        and all(it.dtype.str[1:] in types and not it.dtype.metadata for it in variables)
        and all(_holds(types, it) for attrs in owners for it in attrs.values())
        and not (
            model.startswith("NETCDF3") and any({*growing} & {*it.dims[1:]} for it in variables)
        )
        and _is_small_enough(dataset, model, growing)
    )


def _holds(types: set[str], value: Any) -> bool:
    value, changed = stand_in(value, netcdf=True)
    return not changed and (
        isinstance(value, str | bytes) or np.asarray(value).dtype.str[1:] in types
    )


def _is_small_enough(dataset: Dataset, model: str, growing: list[str]) -> bool:
    """The last variable may have any size. Of a record variable, one record counts."""
    if model not in ("NETCDF3_CLASSIC", "NETCDF3_64BIT_OFFSET"):
        return True
    fixed, records = list[int](), list[int]()
    for it in dataset.variables.values():
        if {*growing} & {*it.dims}:
            records.append(prod(it.shape[1:]) * it.dtype.itemsize + 3)
        else:
            fixed.append(it.nbytes + 3)
    sizes = [*fixed, *records][:-1]
    if any(it.length >= 1 << 31 for it in dataset.dimensions.values()):
        return False
    if model == "NETCDF3_CLASSIC":
        return 2 * header_size(dataset) + sum(sizes) < 1 << 31
    return max(sizes, default=0) < 1 << 32


def header_size(dataset: Dataset) -> int:
    """No less than a netCDF 3 header takes."""
    size = sum(_ENTRY + len(name.encode()) for name in dataset.dimensions)
    owners = [dataset.groups[""]]
    for name, it in dataset.variables.items():
        size += _ENTRY + len(name.encode()) + 8 * len(it.dims)
        owners.append(it.attrs)
    for attrs in owners:
        for name, value in notes.without(attrs).items():
            data = value.encode() if isinstance(value, str) else value
            size += _ENTRY + len(name.encode()) + np.asarray(data).nbytes
    return size
