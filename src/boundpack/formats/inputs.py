"""Opens one array of a file without reading it all."""

from collections.abc import Iterator
from contextlib import contextmanager
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..array.header import MAGIC, MODEL_MAGIC
from . import netcdf

_HDF5 = b"\x89HDF\r\n\x1a\n"
_SIGNATURES = {
    b"\x93NUMPY": "npy",
    **dict.fromkeys((b"CDF\x01", b"CDF\x02", b"CDF\x05", _HDF5), "netCDF"),
    MAGIC: "boundpack",
    MODEL_MAGIC: "boundpack model",
    b"PK\x03\x04": "zip or npz",
    b"\x1f\x8b\x08": "gzip",
}


class InputArray(NamedTuple):
    array: Any  # anything that `boundpack.save` takes
    name: str  # for messages


def identify(path: Path) -> str | None:
    with path.open("rb") as file:
        start = file.read(8)
        for magic, name in _SIGNATURES.items():
            if start.startswith(magic):
                return name
        # HDF5 may follow a user block of 512, 1024, ... bytes.
        for place in range(9, path.stat().st_size.bit_length()):
            file.seek(1 << place)
            if file.read(8) == _HDF5:
                return "netCDF"
    return None


@contextmanager
def open_array(
    path: Path,
    variable: str | None = None,
    shape: tuple[int, ...] | None = None,
    dtype: np.dtype[Any] | None = None,
) -> Iterator[InputArray]:
    """A file is raw binary if `dtype` is given."""
    kind = identify(path)
    if variable is not None and kind != "netCDF":
        raise ValueError(f"--variable is for netCDF files, and {path} is not one")
    if shape is not None or dtype is not None:
        if kind in ("npy", "netCDF"):
            raise ValueError(f"--shape and --dtype are for raw binary, but {path} is {kind}")
        if shape is None or dtype is None:
            raise ValueError("raw binary needs both --shape and --dtype")
        yield InputArray(_open_raw(path, shape, dtype), path.name)
    elif kind == "npy":
        yield InputArray(_open_npy(path), path.name)
    elif kind == "netCDF":
        with netcdf.open_variable(path, variable) as found:
            yield InputArray(found, found.name)
    elif kind == "boundpack":
        raise ValueError(f"{path} is compressed already")
    elif kind == "boundpack model":
        raise ValueError(f"{path} is a model, not an array")
    elif kind:
        raise ValueError(f"{path} is a {kind} file: unpack it first")
    else:
        raise ValueError(
            f"{path} is neither npy nor netCDF; for raw binary, give --shape and --dtype"
        )


def _open_npy(path: Path) -> Any:
    try:
        return np.load(path, mmap_mode="r")
    except Exception as error:  # a damaged header can raise almost anything
        reason = "it is cut short" if "mmap length" in str(error) else error
        raise ValueError(f"cannot read {path} as npy: {reason}") from error


def _open_raw(path: Path, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Any:
    expected, actual = prod(shape) * dtype.itemsize, path.stat().st_size
    if expected != actual:
        raise ValueError(
            f"shape {shape} of {dtype} takes {expected:,} bytes, but {path} has {actual:,}"
        )
    return np.memmap(path, dtype, "r", shape=shape) if expected else np.empty(shape, dtype)
