"""What netCDF and HDF5 say and Zarr cannot, kept in an attribute of each group.

xarray replaces a group's attributes when it appends. So a file has a spare copy, in the folder of
an array, where it disturbs no listing.
"""

from collections import defaultdict
from dataclasses import replace
from posixpath import basename, dirname, join
from typing import Any

from . import zarr_cells, zarr_marks
from .attributes import strict, to_json
from .dataset import Attributes, Dataset, Variable, scopes
from .dtypes import describe
from .names import rename_attributes
from .notes import NAMES

NOTES = "_nc_boundpack"  # xarray hides a group's attributes whose names begin with _nc
INVENTORY = "inventory"  # among the root's notes: the keys of its copies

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


def _hidden(attrs: Attributes) -> Attributes:
    """The notes of other formats go among ours, so that xarray shows a file's own attributes."""
    return {name: it for name, it in attrs.items() if name in NAMES and isinstance(it, str)}


def _visible(attrs: Attributes) -> Attributes:
    hidden = _hidden(attrs)
    return {name: it for name, it in attrs.items() if name not in hidden}


def split(dataset: Dataset) -> tuple[Dataset, dict[str, Notes]]:
    """The dataset with the attributes that are to be seen, and the notes of each group."""
    notes = defaultdict[str, Notes](lambda: {"dimensions": {}, "variables": {}, "groups": []})
    seen = replace(dataset, groups={}, variables={})
    for path, attrs in dataset.groups.items():
        seen.groups[path] = rename_attributes("Zarr", _visible(attrs), path, [NOTES])
        notes[path]["types"] = to_json(seen.groups[path])[1]
        if hidden := _hidden(attrs):
            notes[path]["hidden"] = hidden
    for path, dimension in dataset.dimensions.items():
        notes[dirname(path)]["dimensions"][basename(path)] = list(dimension)
    for path, variable in dataset.variables.items():
        seen.variables[path] = replace(variable, attrs=_visible(variable.attrs))
        noted = _of_variable(dataset, path, seen.variables[path])
        if hidden := _hidden(variable.attrs):
            noted["hidden"] = hidden
        notes[dirname(path)]["variables"][basename(path)] = noted
    for path in filter(None, dataset.groups):
        notes[dirname(path)]["groups"].append(basename(path))
    return seen, notes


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
        "file_dtype": None if variable.file_dtype is None else describe(variable.file_dtype),
        "has_fill": False if variable.numeric and variable.fill is None else None,
        "fill": strict(to_json({"": variable.fill})) if other_fill else None,
        "dimensions": list(variable.dims) if tuple(nearest) != variable.dims else None,
    }
    return {name: it for name, it in notes.items() if it is not None}


def _nearest(dataset: Dataset, group: str, name: str) -> str | None:
    paths = (join(scope, name) for scope in scopes(group))
    return next((it for it in paths if it in dataset.dimensions), None)
