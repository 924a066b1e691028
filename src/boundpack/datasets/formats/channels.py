"""An image's channels as several variables, where they differ in meaning, and as one again.

Alpha must stay exact, and each band of a GeoTIFF may have a scale of its own.
"""

import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from posixpath import basename, dirname, join
from typing import Any, NamedTuple

import numpy as np

from ..._util.boxes import Box, Shape, shape_of
from ..._util.dtypes import Array, DType
from . import cf, loss, references
from .dataset import REFERS, Dataset, Piece, Variable
from .files import Files

CHANNELS = "boundpack_channels"  # an attribute: a `Share`, in JSON
PALETTE = "boundpack_palette"  # an attribute: red, green and blue of each index, in 16 bits
SAMPLES = "s"  # the name of the axis of channels

_Sides = tuple[Any, ...]  # something for each axis


class Share(NamedTuple):
    """Which of an image's channels a variable holds. With only one, it lacks their axis."""

    image: str  # the name of the variable with the first share
    axis: int  # from the end, since a join may add one in front
    total: int
    indices: list[int]
    alpha: bool = False


def share_of(variable: Variable) -> Share | None:
    with suppress(KeyError, TypeError, ValueError):
        return Share(**json.loads(variable.attrs[CHANNELS]))
    return None


def fits(share: Share, shape: Shape) -> bool:
    """Whether it can be one of an image of this shape."""
    with suppress(TypeError, IndexError):
        known = [it for it in range(shape[share.axis]) if it in share.indices]
        return share.axis < 0 and shape[share.axis] == share.total and known == share.indices != []
    return False


def _inserted(sides: _Sides, axis: int, side: object) -> _Sides:
    at = len(sides) + 1 + axis
    return (*sides[:at], side, *sides[at:])


def _without(sides: _Sides, axis: int) -> _Sides:
    return (*sides[:axis], *sides[len(sides) + axis + 1 :])


def taken(image: Variable, share: Share) -> Variable:
    """One share of a whole image."""
    axis, indices = share.axis, share.indices

    def cut(sides: _Sides, side: object) -> _Sides:
        rest = _without(sides, axis)
        return rest if len(indices) == 1 or not sides else _inserted(rest, axis, side)

    return replace(
        image,
        dims=image.dims if len(indices) > 1 else cut(image.dims, None),
        shape=cut(image.shape, len(indices)),
        piece=partial(_share_piece, image.piece, axis, indices),
        attrs=image.attrs | {CHANNELS: json.dumps(share._asdict())},
        grain=image.grain and cut(image.grain, min(image.grain[axis], len(indices))),
    )


def _share_piece(piece: Callable[[Box], Piece], axis: int, indices: list[int], box: Box) -> Piece:
    wanted = indices if len(indices) == 1 else np.array(indices)[box[axis]].tolist()
    rest = box if len(indices) == 1 else _without(box, axis)
    outer = _inserted(rest, axis, slice(min(wanted), max(wanted) + 1))
    picks = 0 if len(indices) == 1 else [it - min(wanted) for it in wanted]
    return partial(_take, piece(outer), picks, axis)


def _take(piece: Piece, picks: int | list[int], axis: int, files: Files) -> Array:
    return np.asarray(np.take(piece(files), picks, axis))


def belonging(dataset: Dataset, name: str) -> list[str]:
    """The masks and other variables that this one's reader has said are part of it."""
    paths = np.ravel(dataset.variables[name].attrs.get(REFERS, [])).tolist()
    return [path for it in paths if (path := str(it).removeprefix("/")) in dataset.variables]


def siblings(dataset: Dataset, name: str) -> list[str]:
    """The variables that make up the image which this one heads; only itself if some are gone."""
    head, found = share_of(dataset.variables[name]), {}
    if not head or join(dirname(name), head.image) != name:
        return [name]
    for path, it in dataset.variables.items():
        share = share_of(it)
        if share and dirname(path) == dirname(name) and share[:3] == head[:3]:
            shape = it.shape if len(share.indices) > 1 else _inserted(it.shape, share.axis, 1)
            if len(shape) >= -share.axis and shape[share.axis] == len(share.indices):
                found[path] = _without(shape, share.axis), share.indices
    indices = sorted(it for _, its in found.values() for it in its)
    if name not in found or indices != [*range(head.total)]:
        return [name]
    # A join adds no axis to an alpha that all its files have in common.
    whole = all(found[name][0][-len(it) :] == it for it, _ in found.values())
    return [name, *(it for it in found if it != name)] if whole else [name]


def only_image(dataset: Dataset) -> list[str]:
    """For an output that holds one array: its variable, or those that are its channels."""
    choices = references.choices(dataset)
    for name in choices:
        if (share := share_of(dataset.variables[name])) and share.image == basename(name):
            names = siblings(dataset, name)
            return names if {*choices} <= {*names} else [references.only_variable(dataset)]
    return [references.only_variable(dataset)]


def alike(parts: Sequence[Variable]) -> list[Variable]:
    """Unpacked, unless their stored values can be read side by side."""
    if len(parts) == 1 or not any(it.meaning.packing for it in parts):
        return list(parts)
    return [cf.unpacked(it, blank_invalid=True) for it in parts]


def reunited(dataset: Dataset) -> Dataset:
    """With each image as one variable again, for a format that knows no channels."""
    variables = dict(dataset.variables)
    for name in dataset.variables:
        if len(names := siblings(dataset, name)) > 1:
            variables[name] = merged(alike([variables[it] for it in names]))
            variables = {path: it for path, it in variables.items() if path not in names[1:]}
    return replace(dataset, variables=variables)


def merged(parts: Sequence[Variable]) -> Variable:
    """Of `siblings`. It has the first one's attributes, and a record of loss that covers all."""
    if len(parts) == 1:
        return parts[0]
    first, shares = parts[0], [share for it in parts if (share := share_of(it))]
    axis, total, alone = shares[0].axis, shares[0].total, len(shares[0].indices) == 1
    dtype = np.result_type(*(it.dtype for it in parts))

    def widened(sides: _Sides, side: object) -> _Sides:
        return _inserted(sides if alone else _without(sides, axis), axis, side)

    def piece(box: Box) -> Piece:
        side, rest = box[axis], _without(box, axis)
        pieces: list[tuple[int | list[int], Piece]] = []
        for part, share in zip(parts, shares):
            if found := [n for n, it in enumerate(share.indices) if side.start <= it < side.stop]:
                run = slice(found[0], found[-1] + 1)
                places = [it - side.start for it in share.indices[run]]
                if len(share.indices) == 1:
                    pieces.append((places[0], part.piece(rest[-len(part.shape) :])))
                else:
                    pieces.append(
                        (places, part.piece(_inserted(rest, axis, run)[-len(part.shape) :]))
                    )
        return partial(_merge, pieces, box, axis, dtype)

    return replace(
        first,
        dims=widened(first.dims, SAMPLES) if alone else first.dims,
        shape=widened(first.shape, total),
        dtype=dtype,
        piece=piece,
        attrs={name: it for name, it in first.attrs.items() if name != CHANNELS}
        | loss.record(loss.cover(loss.recorded(it.attrs) for it in parts), first.attrs),
        grain=first.grain and widened(first.grain, total),
    )


def _merge(
    pieces: Sequence[tuple[int | list[int], Piece]], box: Box, axis: int, dtype: DType, files: Files
) -> Array:
    values = np.empty(shape_of(box), dtype)
    for places, piece in pieces:
        values[(..., places, *[slice(None)] * (-1 - axis))] = piece(files)
    return values


def add(dataset: Dataset, name: str, variable: Variable, axes: Sequence[str | None] = ()) -> None:
    """For a share, given the names of the whole image's axes."""
    share = share_of(variable)
    alone = share and len(share.indices) == 1
    dataset.add(name, variable, _without(tuple(axes), share.axis) if share and alone else axes)
