"""Joins files: those with the same variables end to end, and the results side by side."""

import itertools
import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from posixpath import basename
from typing import Any

import numpy as np

from ..array.boxes import Box, Shape, as_key, shape_of
from ..array.dtypes import Array, DType
from ..formats import cf, references
from ..formats.dataset import NAMELESS, Dataset, Dimension, Piece, Variable
from ..formats.files import Files
from ..meaning import PACKING
from .harmonise import agree, in_one_encoding, in_one_time_unit

Named = dict[str, Dataset]  # by the file's name, for messages


def join(datasets: Named, concat_dim: str | None, files: Files) -> Dataset:
    families: dict[frozenset[str], Named] = {}
    for name, dataset in datasets.items():
        families.setdefault(frozenset(dataset.variables), {})[name] = dataset
    joined = {
        next(iter(family)): _concatenate(family, concat_dim, files) for family in families.values()
    }
    return _merge(joined, files)


def _same(first: Variable, second: Variable, files: Files) -> bool:
    meaning = (agree([first, second], key) for key in (*PACKING, "units"))
    if (first.dims, first.shape) != (second.dims, second.shape) or not all(meaning):
        return False
    return all(equal(first.read(files, box), second.read(files, box)) for box in first.boxes())


def equal(first: Array, second: Array) -> bool:
    if first.dtype.names and second.dtype.names:
        names = first.dtype.names
        return names == second.dtype.names and all(equal(first[k], second[k]) for k in names)
    if first.dtype.hasobject:
        return all(map(np.array_equal, first.flat, second.flat))
    return np.array_equal(first, second, equal_nan=first.dtype.kind in "fcmM")


def _merge(datasets: Named, files: Files) -> Dataset:
    merged, origins = Dataset(), dict[str, str]()
    for file, dataset in datasets.items():
        for path, attrs in dataset.groups.items():
            known = merged.groups.get(path, {})
            merged.groups[path] = known | {k: v for k, v in attrs.items() if k not in known}
        for path, dimension in dataset.dimensions.items():
            if merged.dimensions.setdefault(path, dimension).length != dimension.length:
                raise ValueError(
                    f"cannot join {file}: it has other variables than the files before it, and "
                    f"another length of {path}"
                )
        for path, variable in dataset.variables.items():
            first = merged.variables.setdefault(path, variable)
            if origins.setdefault(path, file) != file and not _same(first, variable, files):
                raise ValueError(
                    f"cannot join {origins[path]} and {file}: they have other variables, and "
                    f"differ in {path}"
                )
    return merged


def _concatenate(family: Named, asked: str | None, files: Files) -> Dataset:
    first = next(iter(family.values()))
    if len(family) == 1:
        return first
    family = in_one_time_unit(family)
    along = _dimensions_to_join(family, asked, files)
    family = _in_order(family, along[0], files)
    first = next(iter(family.values()))
    stacked = along[0] not in first.dimensions
    joined = Dataset(first.groups, dict(first.dimensions))
    for path in along:
        lengths = [1 if stacked else it.dimensions[path].length for it in family.values()]
        joined.dimensions[path] = Dimension(
            sum(lengths), stacked or first.dimensions[path].unlimited
        )
    data = references.data_variables(first)
    for name, variable in first.variables.items():
        parts = {file: dataset.variables[name] for file, dataset in family.items()}
        axes = [axis for axis, path in enumerate(variable.dims) if path in along]
        if not axes and not (stacked and name in (*data, along[0])):
            differing = (file for file, it in parts.items() if not _same(variable, it, files))
            if (file := next(differing, None)) is None:
                joined.variables[name] = variable
                continue
            if not stacked:
                raise ValueError(
                    f"cannot join along {along[0]}: {name} lacks that dimension, yet differs in "
                    f"{next(iter(parts))} and {file}; use exclude= or concat_dim="
                )
        if stacked:
            parts = {file: _with_axis(it, along[0]) for file, it in parts.items()}
        joined.variables[name] = _end_to_end(name, parts, 0 if stacked else axes[0])
    return joined


def _dimensions_to_join(family: Named, asked: str | None, files: Files) -> list[str]:
    """Several, if groups each have their own of one name. It is new if no file has it."""
    first, *others = family.values()
    used = {path for it in first.variables.values() for path in it.dims}
    paths = [path for path in first.dimensions if path in used]
    if asked is None:

        def differs(path: str) -> bool:
            ours = first.variables.get(path)
            return any(
                it.dimensions.get(path, Dimension(-1)).length != first.dimensions[path].length
                or (ours and not _same(ours, it.variables[path], files))
                for it in others
            )

        unlimited = [path for path in paths if first.dimensions[path].unlimited]
        scalars = [
            k for k, it in first.variables.items() if not it.shape and references.is_time(it)
        ]
        changing = [
            k for k in scalars if not _same(first.variables[k], others[0].variables[k], files)
        ]
        names = {basename(path) for path in [*filter(differs, paths)] or unlimited or changing}
        if len(names) != 1:
            hint = (
                f"they differ along {' and '.join(sorted(names))}"
                if names
                else "it may be a new one"
            )
            raise ValueError(f"name the dimension to join the files along with concat_dim=: {hint}")
        asked = names.pop()
    along = [path for path in paths if asked in (path, basename(path))] or [asked]
    for file, dataset in family.items():
        if {*along} & dataset.dimensions.keys() != {*along} & first.dimensions.keys():
            raise ValueError(f"only some of the files have the dimension {asked}: see {file}")
    return along


def _in_order(family: Named, path: str, files: Files) -> Named:
    """By their coordinate, if it tells them apart; otherwise as they were given."""
    coordinate = next(iter(family.values())).variables.get(path)
    if coordinate is None or not coordinate.numeric or len(coordinate.shape) > 1:
        return family
    values = {k: cf.physical(it.variables[path]).read(files).ravel() for k, it in family.items()}
    falling = any(len(it) > 1 and it[-1] < it[0] for it in values.values())
    order = sorted(family, key=lambda k: values[k][:1].tolist(), reverse=falling)
    whole = np.concatenate([values[name] for name in order])[:: -1 if falling else 1]
    if (whole[1:] > whole[:-1]).all():
        return {name: family[name] for name in order}
    warnings.warn(
        f"the files' values of {path} overlap or repeat, so they are joined in the order given",
        stacklevel=2,
    )
    return family


def _with_axis(variable: Variable, dimension: str) -> Variable:
    return replace(
        variable,
        dims=(dimension, *variable.dims),
        shape=(1, *variable.shape),
        grain=variable.grain and (1, *variable.grain),
        piece=lambda box: partial(_lifted, variable.piece(box[1:])),
    )


def _lifted(piece: Piece, files: Files) -> Array:
    return piece(files)[np.newaxis]


def _end_to_end(name: str, parts: dict[str, Variable], axis: int) -> Variable:
    first_file, first = next(iter(parts.items()))
    for file, it in parts.items():
        if _without(it.shape, axis) != _without(first.shape, axis) or len(it.dims) != len(
            first.dims
        ):
            raise ValueError(
                f"{name} has shape {first.shape} in {first_file}, but {it.shape} in {file}"
            )
        if any(a != b and NAMELESS not in a for a, b in zip(it.dims, first.dims)):
            raise ValueError(f"{name} has other dimensions in {file} than in {first_file}")
    variables = in_one_encoding(name, parts)
    starts = [0, *itertools.accumulate(it.shape[axis] for it in variables)]
    first = variables[0]

    def piece(box: Box) -> Piece:
        pieces = []
        for start, it in zip(starts, variables):
            low, high = max(box[axis].start - start, 0), min(box[axis].stop - start, it.shape[axis])
            if low < high:
                pieces.append(it.piece((*box[:axis], slice(low, high), *box[axis + 1 :])))
        return partial(_gathered, pieces, axis, shape_of(box), first.dtype)

    shape = (*first.shape[:axis], starts[-1], *first.shape[axis + 1 :])
    stored = next((it.stored for it in variables if it.stored and it.stored.bound), None)
    return replace(first, shape=shape, piece=piece, stored=stored, stored_size=None)


def _without(shape: Shape, axis: int) -> Any:
    return shape[:axis], shape[axis + 1 :]


def _gathered(
    pieces: Sequence[Piece], axis: int, shape: Shape, dtype: DType, files: Files
) -> Array:
    if len(pieces) == 1:
        return pieces[0](files)
    values, at = np.empty(shape, dtype), 0
    for piece in pieces:
        part = piece(files)
        values[as_key([slice(None)] * axis + [slice(at, at := at + part.shape[axis])])] = part
    return values
