"""Joins files: those with the same variables end to end, and the results side by side."""

import itertools
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from posixpath import basename, dirname
from posixpath import join as join_paths
from typing import Any

import numpy as np

from .._util.boxes import Box, Shape, as_key, shape_of
from .._util.dtypes import Array, DType
from . import provenance
from .agreement import check_group, check_meaning, same_axes, same_values
from .along import dimensions_to_join, order
from .formats import references
from .formats.dataset import NAMELESS, Dataset, Dimension, Piece, Variable
from .formats.files import Files
from .harmonise import Named, in_one_encoding, with_one_text_length
from .joined_attributes import RECORD, Spans, combined, record, with_external_variables
from .times import in_one_time_unit

_SMALL_FILE = 1 << 24  # bytes of one variable


def join(datasets: Named, concat_dim: str | None, files: Files) -> Dataset:
    """The result has the obstacles and companions of all."""
    if len(datasets) == 1:
        return next(iter(datasets.values()))
    families: dict[frozenset[str] | str, Named] = {}
    for file, dataset in with_one_text_length(datasets, concat_dim).items():
        families.setdefault(frozenset(dataset.variables) or file, {})[file] = dataset
    results, spans = dict[str, Dataset](), dict[str, Spans]()
    for family in families.values():
        results[next(iter(family))], its = _concatenate(family, concat_dim, files)
        spans |= its
    joined = _merge(in_one_time_unit(results), files)
    joined.groups[""] = with_external_variables(joined.groups[""], joined, datasets)
    joined.groups[""].pop(RECORD, None)  # that of an earlier join goes into the new one
    joined.groups[""] |= record(joined, datasets, spans)
    joined = provenance.joined(joined, [*datasets.values()])
    for dataset in datasets.values():
        joined.obstacles |= dataset.obstacles
        joined.companions += dataset.companions
    return joined


def _merge(datasets: Named, files: Files) -> Dataset:
    merged, parts = Dataset(), dict[str, dict[str, Variable]]()
    for file, dataset in datasets.items():
        paths = _add_dimensions(merged, dataset, file)
        for name, it in dataset.variables.items():
            parts.setdefault(name, {})[file] = replace(
                it, dims=tuple(map(paths.__getitem__, it.dims))
            )
    containers = {name for it in datasets.values() for name in references.Resolver(it).containers()}
    for name, its in parts.items():
        check_meaning(name, its, name in containers)
        if other := _differing(its, files):
            raise ValueError(
                f"cannot join {next(iter(its))} and {other}: they have other variables, and differ "
                f"in {name}"
            )
        merged.variables[name] = _described(name, [*its.values()])
    for path, groups in _groups(datasets).items():
        union = dict[str, Any]()
        for attrs in groups.values():
            union |= {k: v for k, v in attrs.items() if k not in union}
        merged.groups[path] = combined("the files", union, [union | it for it in groups.values()])
    return merged


def _add_dimensions(merged: Dataset, dataset: Dataset, file: str) -> dict[str, str]:
    """Returns their new paths. Only those without a name of their own may get another."""
    used, paths = {path for it in dataset.variables.values() for path in it.dims}, {}
    for path, dimension in dataset.dimensions.items():
        paths[path] = path
        if merged.dimensions.setdefault(path, dimension).length == dimension.length:
            continue
        if basename(path).startswith(NAMELESS):
            names = (join_paths(dirname(path), f"{NAMELESS}{n}") for n in itertools.count())
            taken = merged.dimensions.keys() | dataset.dimensions.keys()
            paths[path] = next(it for it in names if it not in taken)
            merged.dimensions[paths[path]] = dimension
        elif path in used:
            raise ValueError(
                f"cannot join {file}: it has other variables than the files before it, and "
                f"another length of {path}"
            )
    return paths


def _groups(datasets: Named) -> dict[str, dict[str, dict[str, Any]]]:
    """Their attributes, by path and then by file."""
    groups: dict[str, dict[str, dict[str, Any]]] = {}
    for file, dataset in datasets.items():
        for path, attrs in dataset.groups.items():
            groups.setdefault(path, {})[file] = attrs
    return groups


def _differing(parts: dict[str, Variable], files: Files) -> str | None:
    """A file in which a variable has other values than in the first."""
    (_, first), *others = parts.items()
    return next((file for file, it in others if not same_values(first, it, files)), None)


def _described(name: str, parts: list[Variable]) -> Variable:
    """The first, with attributes that are true of all."""
    return replace(parts[0], attrs=combined(name, parts[0].attrs, [it.attrs for it in parts]))


def _concatenate(
    family: Named, asked: str | None, files: Files
) -> tuple[Dataset, dict[str, Spans]]:
    """Also says where each file's cells lie."""
    if len(family) == 1:
        return next(iter(family.values())), {file: {} for file in family}
    comparable = in_one_time_unit(family)
    along = dimensions_to_join(comparable, asked, files)
    family = in_one_time_unit({file: family[file] for file in order(comparable, along[0], files)})
    first = next(iter(family.values()))
    new = None if any(along[0] in it.dims for it in first.variables.values()) else along[0]
    joined, spans = _frame(family, along, stacked=bool(new))
    resolver = references.Resolver(first)
    containers = resolver.containers()
    variables = {
        name: {file: it.variables[name] for file, it in family.items()} for name in first.variables
    }
    for name, parts in variables.items():
        check_meaning(name, parts, name in containers)
    changing = _changing(variables, first, along, new, files)
    if new:  # bounds have the axes of their coordinate
        for name in variables:
            if changing & (pair := {name, *resolver.bounds(name)}):
                changing |= pair
    for name, parts in variables.items():
        if name not in changing:
            joined.variables[name] = _described(name, [*parts.values()])
            continue
        if new:
            parts = {file: _with_axis(it, new) for file, it in parts.items()}
        joined.variables[name] = _end_to_end(name, parts, along, files)
    return joined, spans


def _frame(family: Named, along: list[str], stacked: bool) -> tuple[Dataset, dict[str, Spans]]:
    """The groups and dimensions of the joined files, and where each file's cells lie."""
    joined, spans = Dataset(), {file: dict[str, tuple[int, int]]() for file in family}
    for path, groups in _groups(family).items():
        check_group(path, groups)
        first = next(iter(groups.values()))
        joined.groups[path] = combined("the files", first, [*groups.values()])
    for dataset in family.values():
        for path, dimension in dataset.dimensions.items():
            joined.dimensions.setdefault(path, dimension)
    for path in along:
        end = 0
        for file, dataset in family.items():
            spans[file][path] = (
                end,
                (end := end + (1 if stacked else dataset.dimensions[path].length)),
            )
        joined.dimensions[path] = Dimension(end, stacked or joined.dimensions[path].unlimited)
    return joined, dict(spans)


def _changing(
    variables: dict[str, dict[str, Variable]],
    first: Dataset,
    along: list[str],
    new: str | None,
    files: Files,
) -> set[str]:
    """The variables to which each file adds cells. `new` is the dimension, if they are stacked."""
    changing, data = set(), set(references.data_variables(first))
    for name, parts in variables.items():
        it = first.variables[name]
        table = "fits_hdu" in it.attrs and it.exact and it.dtype == np.uint8 and len(it.dims) == 1
        table = table or ("fits_hdu" in it.attrs and name.startswith(("WCSDVARR", "D2IMARR")))
        if new == name and it.dims:
            raise ValueError(f"{new} is a variable, so name another dimension with concat_dim=")
        if not table and ({*it.dims} & {*along} or (new and (name in data or name == new))):
            changing.add(name)
        elif file := _differing(parts, files):
            where = f"{next(iter(parts))} and {file}"
            if table:
                raise ValueError(f"cannot join {where}: their table {name} differs; use exclude=")
            if not new or name in it.dims:
                raise ValueError(
                    f"cannot join along {along[0]}: {name} lacks that dimension, yet differs in "
                    f"{where}; use exclude= or concat_dim="
                )
            changing.add(name)
    return changing


def _with_axis(variable: Variable, dimension: str) -> Variable:
    return replace(
        variable,
        dims=(dimension, *variable.dims),
        shape=(1, *variable.shape),
        grain=variable.grain and (1, *variable.grain),
        exact_chunks=variable.exact_chunks and (1, *variable.exact_chunks),
        piece=lambda box: partial(_lifted, variable.piece(box[1:])),
    )


def _lifted(piece: Piece, files: Files) -> Array:
    return piece(files)[np.newaxis]


def _end_to_end(name: str, parts: dict[str, Variable], along: list[str], files: Files) -> Variable:
    first_file, first = next(iter(parts.items()))
    axis, *more = (axis for axis, path in enumerate(first.dims) if path in along)
    if more:
        raise ValueError(
            f"cannot join along {first.dims[axis]}: {name} would grow along two of its axes; use "
            "exclude= or concat_dim="
        )
    for file, it in parts.items():
        if _without(it.shape, axis) != _without(first.shape, axis):
            raise ValueError(
                f"{name} has shape {first.shape} in {first_file}, but {it.shape} in {file}"
            )
        if not same_axes(it, first):
            raise ValueError(f"{name} has other dimensions in {file} than in {first_file}")
    variables = in_one_encoding(name, parts, files)
    starts = [0, *itertools.accumulate(it.shape[axis] for it in variables)]
    first = _described(name, variables)

    def piece(box: Box) -> Piece:
        pieces = []
        for n in range(
            bisect_right(starts, box[axis].start) - 1, bisect_left(starts, box[axis].stop)
        ):
            start, it = starts[n], variables[n]
            low, high = max(box[axis].start - start, 0), min(box[axis].stop - start, it.shape[axis])
            if low < high:
                pieces.append(it.piece((*box[:axis], slice(low, high), *box[axis + 1 :])))
        return partial(_gathered, pieces, axis, shape_of(box), first.dtype)

    shape = (*first.shape[:axis], starts[-1], *first.shape[axis + 1 :])
    # To open a small file costs as much as to read it whole, so it counts as a chunk.
    small = first.shape and 0 < first.nbytes <= _SMALL_FILE and not first.dtype.hasobject
    grain = first.grain or (first.shape if small else None)
    return replace(first, shape=shape, piece=piece, grain=grain, stored=None, stored_size=None)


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
