"""Maps of bounds: reading them, and fitting them to a variable by its dimensions' names."""

import os
from dataclasses import replace
from posixpath import basename
from typing import Any

import numpy as np

from .._util.dtypes import Array
from .._util.sources import is_url
from ..operands import array_of
from .formats import cf
from .formats.bound import NAMELESS, BoundMap
from .formats.dataset import Dataset, Variable, in_memory
from .formats.files import Files
from .inputs import Choice, load, only_variable
from .times import comparable

_SAME_PLACE = 1e-6  # as a share: one of two coordinates may have been rounded to float32


class MisfitError(ValueError):
    """The variable lacks the map's axes."""


def map_of(value: Any) -> BoundMap:
    """Of an xarray DataArray, or any array."""
    if isinstance(value, BoundMap):
        return value
    if not (hasattr(value, "dims") and hasattr(value, "coords")):
        return BoundMap(_checked(value), tuple(getattr(value, "dims", ())))
    from .formats import xarray

    with Files() as files:
        coordinates = _coordinates(xarray.read(value.coords.to_dataset()), value.dims, files)
    return BoundMap(_checked(value.values), tuple(value.dims), coordinates)


def split_location(text: str) -> tuple[str, list[str]]:
    """Of FILE or FILE:VARIABLE. A drive's colon and a port's are the file's."""
    start = text.find("/", text.find("://") + 3) if is_url(text) else 2
    if os.path.exists(text) or (colon := text.rfind(":", start)) < 0:
        return text, []
    return text[:colon], [text[colon + 1 :]]


def names_a_file(text: str) -> bool:
    return is_url(text) or os.path.exists(split_location(text)[0])


def read_map(text: str) -> BoundMap:
    location, names = split_location(text)
    with Files() as files:
        dataset, _ = load([location], files, Choice(names))
        try:
            variable = dataset.variables[only_variable(dataset, names)]
        except ValueError:
            raise ValueError(f"say which variable has the bounds, as in {location}:NAME") from None
        if variable.numeric:
            variable = cf.unpacked(variable, blank_invalid=True)
        values, named = _checked(variable.read(files)), variable.dims
        if any(NAMELESS in it for it in named):
            return BoundMap(values, source=location)
        coordinates = _coordinates(dataset, named, files)
        return BoundMap(values, tuple(map(basename, named)), coordinates, location)


def _checked(value: Any) -> Array:
    array = array_of(value, "abs_error")
    if not np.can_cast(array.dtype, np.longdouble) or array.dtype == bool:
        raise TypeError(f"a map of bounds must hold numbers, not {array.dtype}")
    values: Array = np.ma.filled(array.astype(float), np.nan) + 0.0
    if not (np.isfinite(values) & (values >= 0)).all():
        raise ValueError(
            "a map of bounds must be finite and not negative: put 0 where values must be exact, "
            "and where they are missing"
        )
    return np.asarray(values)


def _coordinates(dataset: Dataset, dims: Any, files: Files) -> dict[str, Variable]:
    found = {it: dataset.variables.get(it) for it in dims}
    return {basename(k): in_memory(it, files) for k, it in found.items() if it and it.dims == (k,)}


def fitted(bounds: BoundMap, dataset: Dataset, name: str) -> Array:
    """With an axis for each of the variable's."""
    variable, values = dataset.variables[name], bounds.values
    if not bounds.dims:
        shape = (1,) * (len(variable.shape) - values.ndim) + values.shape
        pairs = zip(shape, variable.shape)
        if values.ndim > len(variable.shape) or any(n not in (1, its) for n, its in pairs):
            raise MisfitError(f"its shape does not take a map of bounds of shape {values.shape}")
        return values.reshape(shape)
    names = list(map(basename, variable.dims))
    for at, dim in enumerate(bounds.dims):
        if names.count(dim) != 1:
            raise MisfitError(f"it lacks the dimension {dim} of the map of bounds")
        path, length = variable.dims[axis := names.index(dim)], variable.shape[axis]
        if (
            dim in bounds.coordinates
            and (own := dataset.variables.get(path))
            and len(own.dims) == 1
        ):
            values = values.take(_places(dim, bounds.coordinates[dim], own), at)
        elif values.shape[at] != length:
            raise ValueError(
                f"the map of bounds has {values.shape[at]} cells along {dim}, and {name} {length}"
            )
    values = values.transpose([bounds.dims.index(it) for it in names if it in bounds.dims])
    return values.reshape([n if it in bounds.dims else 1 for it, n in zip(names, variable.shape)])


def _places(dim: str, theirs: Variable, ours: Variable) -> Array:
    """Where the map has each of a coordinate's values. It may run the other way, or have more."""
    pair = (Dataset(variables={dim: replace(it, dims=(dim,))}) for it in (ours, theirs))
    with Files() as files:
        wanted, known = (cf.physical(it.variables[dim]).read(files) for it in comparable(*pair)[:2])
    if np.array_equal(wanted, known):
        return np.arange(len(wanted))
    order, places = np.argsort(known), np.zeros(len(wanted), int)
    found = np.zeros(len(wanted), bool)
    if len(known) and ours.numeric == theirs.numeric:
        places = order[np.searchsorted(known, wanted, sorter=order).clip(0, len(known) - 1)]
        found = known[places] == wanted
        if wanted.dtype != known.dtype and wanted.dtype.kind == known.dtype.kind == "f":
            below = order[(np.searchsorted(known, wanted, sorter=order) - 1).clip(0)]
            places = np.where(
                abs(known[below] - wanted) < abs(known[places] - wanted), below, places
            )
            found = np.isclose(known[places], wanted, _SAME_PLACE, 0)
    if not found.all():
        raise ValueError(f"the map of bounds has none for {dim} = {wanted[~found][0]}")
    return places
