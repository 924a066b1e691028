"""What netCDF and HDF5 say and Zarr cannot, kept in an attribute of each group.

xarray replaces a group's attributes when it appends. So a file has a spare copy, in the folder of
an array, where it disturbs no listing.
"""

from collections import defaultdict
from posixpath import basename, dirname, join
from typing import Any

from . import zarr_cells, zarr_marks
from .attributes import strict, to_json
from .dataset import Dataset, Variable, scopes
from .dtypes import describe

NOTES = "_nc_boundpack"  # xarray hides a group's attributes whose names begin with _nc

Notes = dict[str, Any]


def spare_key(group: str, array: str) -> str:
    """The name says how many groups further out the notes belong."""
    return join(array, f"boundpack-{[*scopes(dirname(array))].index(group)}.json")


def spare_keys(dataset: Dataset) -> dict[str, str]:
    """By group. Each is in the nearest array, and among those in the first by name."""
    keys: dict[str, str] = {}
    for array in sorted(dataset.variables, key=lambda it: (it.count("/"), it)):
        for group in scopes(dirname(array)):
            keys.setdefault(group, spare_key(group, array))
    return keys


def by_group(dataset: Dataset) -> dict[str, Notes]:
    notes = defaultdict[str, Notes](lambda: {"dimensions": {}, "variables": {}, "groups": []})
    for path, dimension in dataset.dimensions.items():
        notes[dirname(path)]["dimensions"][basename(path)] = list(dimension)
    for path, variable in dataset.variables.items():
        notes[dirname(path)]["variables"][basename(path)] = _of_variable(dataset, path, variable)
    for path in filter(None, dataset.groups):
        notes[dirname(path)]["groups"].append(basename(path))
    return notes


def _of_variable(dataset: Dataset, path: str, variable: Variable) -> Notes:
    dtype, (_, types, marks) = variable.dtype, zarr_marks.stored(variable)
    cells = describe(dtype)
    enumeration = dict(dtype.metadata or {}).get("enum")
    evident = isinstance(cells, str) or enumeration or zarr_cells.holds_bytes(dtype)
    nearest = [_nearest(dataset, dirname(path), basename(it)) for it in variable.dims]
    other_fill = variable.fill is not None and not variable.numeric
    notes = {
        "types": types or None,
        "marks": marks,
        "exact": variable.exact,
        "cells": None if evident else cells,
        "enumeration": enumeration and cells["marks"]["enum"],
        "type": variable.type_name,
        "file_dtype": variable.file_dtype and variable.file_dtype.str,
        "has_fill": False if variable.numeric and variable.fill is None else None,
        "fill": strict(to_json({"": variable.fill})) if other_fill else None,
        "dimensions": list(variable.dims) if tuple(nearest) != variable.dims else None,
    }
    return {name: it for name, it in notes.items() if it is not None}


def _nearest(dataset: Dataset, group: str, name: str) -> str | None:
    paths = (join(scope, name) for scope in scopes(group))
    return next((it for it in paths if it in dataset.dimensions), None)
