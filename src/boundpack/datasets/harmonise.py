"""Makes a stored value mean the same in each of several files."""

from collections import defaultdict
from dataclasses import replace
from functools import partial
from math import inf
from posixpath import basename

import numpy as np

from .._util.boxes import Box, Shape, shape_of
from .._util.dtypes import Array
from ..meaning import LIMITS, Missing, stored_limits
from .agreement import agree, is_wide, same_encoding
from .formats import cf, references
from .formats.dataset import Attributes, Dataset, Dimension, Piece, Variable
from .formats.files import Files

Named = dict[str, Dataset]  # by the file's name

_CHAR = np.dtype("S1")


def in_one_encoding(name: str, parts: dict[str, Variable], files: Files) -> list[Variable]:
    """`parts` is one variable, by file. If they are packed differently, all are unpacked."""
    (first_file, first), variables = next(iter(parts.items())), list(parts.values())
    for file, it in parts.items():
        if not _alike(first, it):
            raise ValueError(
                f"{name} holds {first.dtype} in {first_file}, but {it.dtype} in {file}"
            )
    if first.numeric and not _share_encoding(variables):
        exact = not all(map(references.takes_general_bound, variables))
        variables = [replace(cf.unpacked(it), exact=exact) for it in variables]
        variables[0].attrs["_FillValue"] = variables[0].dtype.type("nan")
        variables[0] = replace(variables[0], fill=variables[0].attrs["_FillValue"])
    if any(it.dtype != variables[0].dtype for it in variables):
        dtype = np.result_type(*{it.dtype for it in variables})
        variables = [cf.converted(it, dtype) for it in variables]
    if variables[0].dtype.kind == "f" and any(map(is_wide, parts.values())):
        raise ValueError(f"the files store {name} differently, and no type holds all its values")
    first = variables[0]
    if first.numeric and not all(agree(variables, key) for key in LIMITS):
        first = _in_one_range(name, dict(zip(parts, variables)), files)
    if not agree(variables, cf.WIDENED):
        first = replace(first, attrs={k: v for k, v in first.attrs.items() if k != cf.WIDENED})
    return [first, *variables[1:]]


def _alike(first: Variable, second: Variable) -> bool:
    """Whether one type can hold the cells of both."""
    if first.numeric and second.numeric:
        return True
    ours, theirs = first.dtype, second.dtype
    if ours.kind != theirs.kind or ours.kind in "cmMSU":
        return ours.kind == theirs.kind
    cells = [dict(it.metadata or {}).get("vlen", str) for it in (ours, theirs)]
    return ours == theirs and cells[0] == cells[1]


def _share_encoding(variables: list[Variable]) -> bool:
    first = variables[0]
    if len({it.dtype for it in variables}) == 1:
        # Whether netCDF's default fill value counts depends only on the kind of file.
        variables = [replace(it, fill=None) for it in variables]
    elif first.dtype.kind != "f" and first.meaning != replace(first, fill=None).meaning:
        return False  # in a wider type, that value would no longer be the default
    if not all(agree(variables, key) for key in LIMITS):
        for it in variables:
            if stored_limits(it.dtype, it.attrs).keys() != it.attrs.keys() & LIMITS:
                return False
        if "_Unsigned" in first.attrs:
            return False
    return all(same_encoding(variables[0], it) for it in variables)


def _in_one_range(name: str, parts: dict[str, Variable], files: Files) -> Variable:
    """The first, with a valid range that covers those of all."""
    first = next(iter(parts.values()))
    ranges = [it.meaning.missing.limits or (-inf, inf) for it in parts.values()]
    ends = min(it[0] for it in ranges), max(it[1] for it in ranges)
    for (file, it), own in zip(parts.items(), ranges):
        before = it.meaning.missing
        after = Missing(before.marks, ends)
        for box in it.boxes() if own != ends else ():
            if (before.where(values := it.read(files, box)) != after.where(values)).any():
                raise ValueError(
                    f"the files differ in the valid range of {name}, and cells that are invalid "
                    f"in {file} would become valid: compress that file apart, or use exclude="
                )
    attrs = {k: v for k, v in first.attrs.items() if k not in LIMITS}
    return replace(first, attrs=attrs | as_limits(ends, first))


def as_limits(ends: tuple[float, float], like: Variable) -> Attributes:
    """As attributes of that variable's type. An infinite end is none."""
    if "valid_range" in like.attrs and all(abs(it) < inf for it in ends):
        return {"valid_range": np.array(ends, like.dtype)}
    named = zip(("valid_min", "valid_max"), ends)
    return {key: like.dtype.type(it) for key, it in named if abs(it) < inf}


def with_one_text_length(datasets: Named, kept: str | None) -> Named:
    """netCDF holds text as characters along a last axis, as long as a file's longest text needs.

    The dimension `kept` is no such axis.
    """
    lengths, others = defaultdict[str, int](int), set[str]()
    for dataset in datasets.values():
        others.update(path for path, it in dataset.dimensions.items() if it.unlimited)
        for it in dataset.variables.values():
            others.update(it.dims[: -1 if it.dtype == _CHAR else None])
            for path in it.dims[-1:] if it.dtype == _CHAR else ():
                lengths[path] = max(lengths[path], it.shape[-1])
    axes = {k: n for k, n in lengths.items() if k not in others and kept not in (k, basename(k))}
    longest: dict[str, str] = {}  # the axis that each variable is to have
    for dataset in datasets.values():
        for name, it in dataset.variables.items():
            if it.dims and (path := it.dims[-1]) in axes:
                longest[name] = max(longest.get(name, path), path, key=axes.__getitem__)
    changed = {}
    for file, dataset in datasets.items():
        changed[file] = ours = replace(
            dataset, variables=dict(dataset.variables), dimensions=dict(dataset.dimensions)
        )
        for name, it in dataset.variables.items():
            if it.dims and it.dims[-1] in axes:
                ours.dimensions |= {k: Dimension(axes[k]) for k in (it.dims[-1], longest[name])}
                ours.variables[name] = _lengthened(it, longest[name], axes[longest[name]])
    return changed


def _lengthened(variable: Variable, dimension: str, length: int) -> Variable:
    def piece(box: Box) -> Piece:
        held = variable.piece((*box[:-1], slice(0, variable.shape[-1])))
        return partial(_padded, held, box[-1], shape_of(box))

    dims, shape = (*variable.dims[:-1], dimension), (*variable.shape[:-1], length)
    if (dims, shape) == (variable.dims, variable.shape):
        return variable
    return replace(variable, dims=dims, shape=shape, piece=piece, grain=None)


def _padded(piece: Piece, letters: slice, shape: Shape, files: Files) -> Array:
    held, values = piece(files)[..., letters], np.zeros(shape, _CHAR)
    values[..., : held.shape[-1]] = held
    return values
