"""Cells that lie in a file one after another: npy, raw binary, and the body of other formats."""

import itertools
import os
from collections.abc import Callable, Iterable
from functools import partial
from math import prod
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from ..array.boxes import Box, Shape, as_key, start_of
from ..array.dtypes import Array, DType
from . import cf, references
from .dataset import Dataset, Piece, Variable
from .feed import Feed
from .files import Files

NAME = "data"  # of a file's only array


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


def _alone(flat: Flat) -> Dataset:
    dataset = Dataset()
    swapped = None if flat.dtype.isnative else flat.dtype
    dataset.add(NAME, flat.variable(exact=False, file_dtype=swapped))
    return dataset


def read(path: str, files: Files) -> Dataset:
    return _alone(locate_npy(path))


def read_raw(path: str, shown: str, shape: Shape, dtype: DType, kind: str | None) -> Dataset:
    return _alone(locate_raw(path, shown, shape, dtype, kind))


def write(path: str, dataset: Dataset, feed: Feed, header: bool = True) -> None:
    """Neither npy nor raw binary can say how values are packed, so they are unpacked."""
    variable = cf.physical(dataset.variables[references.only_variable(dataset)])
    dtype = variable.file_dtype or variable.dtype
    if dtype.hasobject:
        raise ValueError("strings of any length cannot be written as npy or raw binary")
    with open(path, "wb") as file:
        if header:
            described = {"descr": np.lib.format.dtype_to_descr(dtype), "fortran_order": False}
            np.lib.format.write_array_header_1_0(file, described | {"shape": variable.shape})
        Flat(path, file.tell(), dtype, variable.shape).write(file, feed.values(variable))


write_raw = partial(write, header=False)
