"""Cells that lie in a file one after another: npy, raw binary, and the body of other formats."""

import itertools
import os
import warnings
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from math import prod
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from ..._util.boxes import Box, Shape, as_key, start_of
from ..._util.dtypes import Array, DType
from . import cf, references
from .dataset import TEXT, Dataset, Piece, Variable
from .files import Files, open_binary
from .write_source import Feed

NAME = "data"  # of a file's only array
_DTYPE = "npy_dtype"  # an attribute, for a type that some stores lack
_TIME_UNITS = {"days": "D", "hours": "h", "minutes": "m", "seconds": "s", "milliseconds": "ms"}
_TIME_UNITS |= {"microseconds": "us", "nanoseconds": "ns"}


class Flat(NamedTuple):
    path: str
    start: int
    dtype: DType  # as it lies in the file
    shape: Shape
    fortran: bool = False

    @property
    def end(self) -> int:
        return self.start + prod(self.shape) * self.dtype.itemsize

    def mapped(self) -> Array:
        if 0 in self.shape:
            return np.empty(self.shape, self.dtype)
        order: Any = "CF"[self.fortran]
        return np.memmap(self.path, self.dtype, "r", self.start, self.shape, order)

    def piece(self, box: Box) -> Piece:
        return partial(self._read, box)

    def _read(self, box: Box, files: Files) -> Array:
        # A mapping of its own, so that the pages do not pile up in this process's memory.
        return np.array(self.mapped()[as_key(box)], self.dtype.newbyteorder("="), order="C")

    def variable(self, **more: Any) -> Variable:
        if (size := os.path.getsize(self.path)) < self.end:
            raise ValueError(f"it is cut short: it has {size:,} of {self.end:,} bytes")
        return Variable((), self.shape, self.dtype.newbyteorder("="), self.piece, **more)

    def write(self, file: BinaryIO, pieces: Iterable[tuple[Box, Array]]) -> None:
        turn: Callable[[Any], Any] = (lambda it: it[::-1]) if self.fortran else (lambda it: it)
        shape = turn(self.shape)
        for box, values in pieces:
            cells = np.asarray(values.T if self.fortran else values, self.dtype, order="C")
            # A box's cells follow one another in the file only from its last cut axis on.
            cut = [axis for axis, n in enumerate(shape) if cells.shape[axis] < n]
            for inner in np.ndindex(cells.shape[: cut[-1] if cut else 0]):
                first = map(sum, itertools.zip_longest(turn(start_of(box)), inner, fillvalue=0))
                before = sum(at * prod(shape[axis + 1 :]) for axis, at in enumerate(first))
                file.seek(self.start + before * self.dtype.itemsize)
                file.write(cells[(*inner, ...)].reshape(-1).view(np.uint8).data)
        file.seek(self.end)


def locate_npy(path: str) -> Flat:
    try:
        array = np.load(path, mmap_mode="r")
    except ValueError as error:
        raise ValueError("it is cut short" if "mmap length" in str(error) else error) from error
    return Flat(path, array.offset, array.dtype, array.shape, not array.flags.c_contiguous)


def locate_raw(path: str, shown: str, shape: Shape, dtype: DType, kind: str | None) -> Flat:
    """Raw values may look like a signature by chance, so the size has the last word."""
    flat, actual = Flat(path, 0, dtype, shape), os.path.getsize(path)
    if kind == "folder" or (kind and flat.end != actual):
        raise ValueError(f"--shape and --dtype are for raw binary, but {shown} is {kind}")
    if flat.end != actual:
        raise ValueError(
            f"shape {shape} of {dtype} takes {flat.end:,} bytes, but {shown} has {actual:,}"
        )
    return flat


def trailing(path: str, end: int) -> dict[str, str]:
    """The obstacle, if a file goes on after its last array with more than padding."""
    with open_binary(path) as file:
        count = file.seek(0, os.SEEK_END) - end
        file.seek(end)
        if not any(it.strip(b"\0 \r\n") for it in iter(partial(file.read, 1 << 20), b"")):
            return {}
    return {"trailing_bytes": f"{count:,} bytes follow the last array that the file declares"}


def _alone(flat: Flat) -> Dataset:
    dataset = Dataset(obstacles=trailing(flat.path, flat.end))
    swapped = None if flat.dtype.isnative else flat.dtype
    variable = flat.variable(exact=False, file_dtype=swapped)
    if flat.dtype.kind in "SUmM" or variable.dtype in (bool, np.float16):
        variable.attrs[_DTYPE] = flat.dtype.str
    if flat.dtype.kind == "U":
        variable = variable.mapped(partial(_cast, TEXT), TEXT)
    dataset.add(NAME, variable)
    return dataset


def read(path: str, files: Files) -> Dataset:
    return _alone(locate_npy(path))


def read_raw(path: str, shown: str, shape: Shape, dtype: DType, kind: str | None) -> Dataset:
    return _alone(locate_raw(path, shown, shape, dtype, kind))


def as_floats_if_missing(variable: Variable, files: Files) -> Variable:
    """For a format that can mark a missing cell only as NaN."""
    plain = cf.without_marks(variable, files)
    if plain.dtype.kind == "f" and variable.dtype.kind != "f" and not variable.meaning.packing:
        message = f"this format has no mask, so the integers are written as {plain.dtype}"
        warnings.warn(f"{message}, with NaN for missing cells", stacklevel=2)
    return plain


def _restored(variable: Variable, files: Files) -> Variable:
    """In the type of the file that it came from, if a store has changed that and the cells fit."""
    try:
        dtype = np.dtype(variable.attrs[_DTYPE])
    except (KeyError, TypeError):
        return variable
    plain = dtype.newbyteorder("=")
    if variable.dtype != plain:
        if plain.kind in "mM" and variable.dtype.kind == "i":
            word = str(variable.attrs.get("units")).removesuffix(" since 1970-01-01")
            if word not in _TIME_UNITS:
                return variable
            unit = np.dtype(f"{plain.kind}8[{_TIME_UNITS[word]}]")
            variable = variable.mapped(partial(_cast, unit), unit, attrs={}, fill=None)
        elif (plain.kind in "SU") == variable.numeric or variable.meaning.packing:
            return variable
        cells = (variable.read(files, box) for box in variable.boxes())
        if not all(_fit(plain, it) for it in cells):
            return variable
        variable = variable.mapped(partial(_cast, plain), plain, attrs={}, fill=None)
    return replace(variable, file_dtype=dtype)


def _cast(dtype: DType, values: Array) -> Array:
    if dtype.kind == "S" and values.dtype.kind != "S":
        values = np.strings.encode(values.astype(str), "utf-8")
    with np.errstate(all="ignore"):
        return values.astype(dtype)


def _fit(dtype: DType, values: Array) -> bool:
    if dtype.kind in "SU":
        return _cast(np.dtype(dtype.kind), values).itemsize <= dtype.itemsize
    return np.array_equal(_cast(dtype, values).astype(values.dtype), values, equal_nan=True)


def refusals(dataset: Dataset) -> dict[str, str]:
    dtype = dataset.variables[name := references.only_variable(dataset)].dtype
    text = dtype == TEXT and dict(dtype.metadata or {}).get("vlen", str) is str
    reason = "its cells vary in length, so write a .nc or .h5"
    return {name: reason} if dtype.hasobject and not text else {}


def write(path: str, dataset: Dataset, feed: Feed, header: bool = True) -> None:
    """Neither npy nor raw binary can say how values are packed, so they are unpacked."""
    variable = _restored(dataset.variables[references.only_variable(dataset)], feed.files)
    if variable.meaning.packing:
        variable = cf.unpacked(cf.for_export(variable), blank_invalid=True)
    swapped, variable = variable.file_dtype, as_floats_if_missing(variable, feed.files)
    dtype = swapped if swapped and swapped.newbyteorder("=") == variable.dtype else variable.dtype
    if dtype == TEXT:
        widths = (variable.read(feed.files, it).astype(str).dtype for it in variable.boxes())
        dtype = max(widths, key=lambda it: it.itemsize, default=np.dtype("U1"))
    start = 0
    if header:
        bare = np.lib.format.drop_metadata(dtype)
        start = np.lib.format.open_memmap(path, "w+", bare, variable.shape).offset
    with open(path, "r+b" if header else "wb") as file:
        Flat(path, start, dtype, variable.shape).write(file, feed.values(variable))


write_raw = partial(write, header=False)
