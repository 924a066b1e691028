"""One variable of a netCDF file, in physical units."""

from collections.abc import Iterator
from contextlib import contextmanager
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from ..array.encode.inputs import declared_fill


class Variable:
    """Packed values are unpacked. Missing cells are NaN, or masked if the values are integers."""

    def __init__(self, name: str, variable: Any) -> None:
        self.name, self._variable = name, variable
        self.shape: tuple[int, ...] = variable.shape
        corner = self._read(tuple(slice(0, 1) for _ in self.shape))
        self.dtype: np.dtype[Any] = corner.dtype
        declared = {"_FillValue", "missing_value", "valid_min", "valid_max", "valid_range"}
        self._masked = bool(declared.intersection(variable.ncattrs()))

    def _read(self, key: Any) -> Any:
        try:
            values = self._variable[key if self.shape else ...]
        except RuntimeError as error:
            raise ValueError(f"cannot read variable {self.name}: {error}") from error
        if values is np.ma.masked:
            return np.ma.MaskedArray(np.zeros((), self._variable.dtype), True)
        return np.ma.asarray(values)

    def __getitem__(self, key: Any) -> Any:
        values = self._read(key)
        if self.dtype.kind == "f":
            return values.astype(self.dtype, copy=False).filled(np.nan)
        if not self._masked:
            return values.data
        if (fill := declared_fill(self._variable)) is not None:
            values.fill_value = fill.astype(self.dtype)
        return values


@contextmanager
def open_variable(path: Path, name: str | None) -> Iterator[Variable]:
    """With no name, the file's only data variable."""
    try:
        import netCDF4
    except ImportError as error:
        raise ImportError("reading netCDF needs netCDF4: install boundpack[netcdf]") from error
    try:
        # An absolute path, so that no file name is taken for a URL.
        dataset = netCDF4.Dataset(path.resolve())
    except OSError as error:
        raise ValueError(f"cannot read {path} as netCDF: {error.strerror}") from error
    with dataset:
        variables = dict(_walk(dataset, ""))
        if dataset.data_model.startswith("NETCDF3"):
            # The library would read the missing end of such a file as zeros.
            needed, size = _least_classic_size(dataset), path.stat().st_size
            if size < needed:
                raise ValueError(f"{path} is cut short: it has {size:,} of {needed:,} bytes")
        name = _choose(path, variables, name)
        yield Variable(name, variables[name])


def _least_classic_size(dataset: Any) -> int:
    """What a netCDF 3 file's header and data take, without the padding that it may have."""
    count = 8 if dataset.data_model.endswith("64BIT_DATA") else 4
    offset = 4 if dataset.data_model.endswith("CLASSIC") else 8

    def field(value: Any) -> int:
        size = len(value) if isinstance(value, str | bytes) else np.asarray(value).nbytes
        return count + -(-size // 4) * 4

    def attributes(owner: Any) -> int:
        return 4 + count + sum(field(k) + 4 + field(owner.getncattr(k)) for k in owner.ncattrs())

    size = 12 + 3 * count + sum(field(name) + count for name in dataset.dimensions)
    for name, variable in dataset.variables.items():
        size += field(name) + (2 + variable.ndim) * count + attributes(variable) + 4 + offset
        size += prod(variable.shape) * variable.dtype.itemsize
    return size + attributes(dataset)


def _walk(group: Any, prefix: str) -> Iterator[tuple[str, Any]]:
    for name, variable in group.variables.items():
        yield prefix + name, variable
    for name, child in group.groups.items():
        yield from _walk(child, f"{prefix}{name}/")


def _is_numeric(variable: Any) -> bool:
    return isinstance(variable.datatype, np.dtype) and variable.dtype.kind in "fiu"


def _choose(path: Path, variables: dict[str, Any], name: str | None) -> str:
    described = {
        word
        for variable in variables.values()
        for attribute in ("coordinates", "bounds", "climatology", "grid_mapping")
        for word in str(getattr(variable, attribute, "")).split()
    }
    numeric = [key for key, variable in variables.items() if _is_numeric(variable)]
    data = [
        key
        for key in numeric
        if (it := variables[key]).ndim and it.name not in described and it.dimensions != (it.name,)
    ] or numeric
    if name is None and len(data) == 1:
        return data[0]
    choices = f"choose one of {', '.join(data)}" if data else "it has none that holds numbers"
    if name is None:
        raise ValueError(f"{path} needs --variable: {choices}")
    if (name := name.removeprefix("/")) not in variables:
        raise ValueError(f"{path} has no variable {name!r}: {choices}")
    if name not in numeric:
        raise ValueError(f"variable {name!r} does not hold plain numbers")
    return name
