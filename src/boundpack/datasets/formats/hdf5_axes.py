"""Dimension scales and labels, from which HDF5 and netCDF-4 get their dimensions."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from posixpath import basename, dirname, join
from typing import Any, NamedTuple

import numpy as np
from h5py import h5ds

from . import notes
from .dataset import NAMELESS, Attributes, Dataset, Dimension, scopes
from .hdf5_bookkeeping import texts
from .hdf5_references import Paths

BARE_DIMENSION = "This is a netCDF dimension but not a netCDF variable"
_BYTES = "latin-1"


class Axes(NamedTuple):
    """Of one dataset. Its names and labels are bytes, read as Latin-1."""

    is_scale: bool
    name: str | None  # as a scale
    labels: list[str]
    scales: list[list[str]]  # paths, for each axis

    @property
    def bare(self) -> bool:
        return self.is_scale and (self.name or "").startswith(BARE_DIMENSION)


def read(array: Any, rank: int, paths: Paths | None, bookkeeping: Collection[str]) -> Axes:
    """The `rank` counts the axes of an array type too."""
    name, labels = (
        texts(array, it) if it in bookkeeping else [] for it in ("NAME", "DIMENSION_LABELS")
    )
    scales: list[list[str]] = [[] for _ in range(rank)]
    if paths and "DIMENSION_LIST" in bookkeeping:
        for found, references in zip(scales, np.ravel(array.attrs["DIMENSION_LIST"])):
            for reference in np.ravel(references):
                with suppress(LookupError):  # the scale may have been deleted since
                    found += filter(None, [paths.text(reference)[1:]])
    return Axes("CLASS" in bookkeeping, (*name, None)[0], [*labels, *[""] * rank][:rank], scales)


def _spelled(path: str) -> str:
    return basename(path).encode().decode(_BYTES)


def default(dataset: Dataset, name: str) -> Axes:
    """netCDF's readers need a scale on each of a variable's axes, or on none."""
    variables, dims = dataset.variables, dataset.variables[name].dims
    if dims == (name,):
        return Axes(True, _spelled(name), [""], [[]])
    others = [it for it in dims if it not in variables or variables[it].dims != (it,)]
    taken = any(it in variables or it in dataset.groups for it in others)
    if len(others) < len(dims) and not taken:
        return Axes(False, None, [""] * len(dims), [[it] for it in dims])
    labels = ["" if basename(it).startswith(NAMELESS) else _spelled(it) for it in dims]
    return Axes(False, None, labels, [[] for _ in dims])


def wanted(dataset: Dataset, name: str) -> Axes:
    variable = dataset.variables[name]
    with suppress(*notes.UNFIT):
        axes = Axes(*notes.get(variable.attrs, notes.HDF5)["axes"])
        if len(axes.labels) == len(axes.scales) == len(variable.dims):
            return axes
    return default(dataset, name)


def write(file: Any, dataset: Dataset, wanted: Mapping[str, Axes]) -> None:
    for name, axes in wanted.items():
        if axes.is_scale:
            h5ds.set_scale(file[name].id, (axes.name or "").encode(_BYTES))
            if axes.name is None:
                file[name].attrs.pop("NAME", None)
    for name, axes in wanted.items():
        array = file[name]
        for axis, label, paths in zip(range(array.ndim), axes.labels, axes.scales):
            if label:
                h5ds.set_label(array.id, axis, label.encode(_BYTES))
            for path in paths:
                if path in dataset.dimensions and path not in file:
                    length, unlimited = dataset.dimensions[path]
                    limit = (None,) if unlimited else None
                    bare = file.create_dataset(path, (length,), ">f4", maxshape=limit)
                    bare.make_scale(f"{BARE_DIMENSION}.{length:10}")
                if getattr(scale := file.get(path), "is_scale", False) and not axes.is_scale:
                    h5ds.attach_scale(array.id, scale.id, axis)


class Dimensions:
    """Finds a dataset's dimensions, and adds them to it."""

    def __init__(self, dataset: Dataset, scales: Mapping[str, Any], netcdf: bool) -> None:
        """Each scale comes with the names of its bookkeeping."""
        self._dataset, self._netcdf = dataset, netcdf
        self._scales = {
            path: it
            for path, (it, kept) in scales.items()
            if it.ndim == 1 or "_Netcdf4Coordinates" in kept
        }
        numbers, free = {}, 0
        for path, it in self._scales.items():
            numbered = "_Netcdf4Dimid" in scales[path][1]
            numbers[path] = int(np.ravel(it.attrs["_Netcdf4Dimid"])[0]) if numbered else free
            free = max(free, numbers[path] + 1)
        self._numbered = {number: path for path, number in numbers.items()}
        for path, it in sorted(self._scales.items(), key=lambda item: numbers[item[0]]):
            dataset.dimensions[path] = Dimension(it.shape[0], it.maxshape[0] is None)

    def of(self, path: str, array: Any, axes: Axes, sizes: list[Dimension], said: Any) -> Any:
        """`said` are the paths that the dataset had when boundpack wrote it, if it did."""
        if not (isinstance(said, list) and len(said) == len(sizes)):
            said = [self._scale(path, array, axes, axis) for axis in range(len(sizes))]
        known = [self._fitting(str(it), path, size.length) for it, size in zip(said, sizes)]
        rest = [axis for axis, it in enumerate(known) if it is None]
        labels = [_unspelled(axes.labels[axis]) for axis in rest]
        others = iter(self._dataset.name_axes(dirname(path), labels, [sizes[n] for n in rest]))
        return tuple(it or next(others) for it in known)

    def _scale(self, path: str, array: Any, axes: Axes, axis: int) -> str | None:
        if path in self._scales and axis == 0:
            return path
        if path in self._scales and axis < array.ndim:
            return self._numbered.get(int(array.attrs["_Netcdf4Coordinates"][axis]))
        return next((it for it in axes.scales[axis] if it in self._scales), None)

    def _fitting(self, found: str, path: str, length: int) -> str | None:
        known = self._dataset.dimensions.get(found)
        if known is None or dirname(found) not in scopes(dirname(path)):
            return None
        if known.unlimited and self._netcdf:  # it is as long as its longest variable
            self._dataset.dimensions[found] = Dimension(max(known.length, length), True)
            return found
        return found if known.length == length else None

    def restore(self, comments: Mapping[str, Attributes], lengths: Mapping[str, int]) -> None:
        """Those that groups' comments list, in their order. `lengths` are as datasets have them."""
        known, listed = self._dataset.dimensions, {}
        for group, said in comments.items():
            for name, it in notes.part(said, "dimensions").items():
                with suppress(*notes.UNFIT):
                    path = join(group, basename(name))
                    length = known[path].length if path in known else lengths.get(path, it[0])
                    listed[path] = Dimension(int(length), bool(it[1]))
        self._dataset.dimensions = listed | {k: it for k, it in known.items() if k not in listed}


def _unspelled(label: str) -> str:
    with suppress(UnicodeDecodeError):
        return label.encode(_BYTES).decode()
    return label
