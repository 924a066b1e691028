"""What a file holds, whatever its format. Cells are read on demand, a box at a time."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from math import prod
from posixpath import basename, dirname, join
from typing import Any, NamedTuple, Self

import numpy as np

from ..._util.boxes import Box, Shape, ceil_div, cut, whole
from ..._util.dtypes import Array, DType
from ...adapters.chunks import Settings
from ...meaning import Meaning, is_number
from .bound import NAMELESS as NAMELESS
from .bound import Bound
from .files import Files

Attributes = dict[str, Any]
Piece = Callable[[Files], Array]  # reads one box; it can be pickled, to be read elsewhere

TEXT = np.dtype(object)  # strings of any length
# An attribute with which a format names the variables that belong to one, as a list of paths.
REFERS = "boundpack_refers"
_PLAIN_BYTES = 1 << 25  # to read at a time


class Streams(NamedTuple):
    """The chunks of a variable that boundpack has coded, to be copied as they are."""

    settings: Settings  # in stored units
    fill: Any  # of the padding, and of chunks that were never written
    # From a chunk's first cell, or None if it was never written. It checks the store's inventory.
    read: Callable[[Shape, Files], bytes | None]
    piece: object  # the variable's, which is no longer this once its values are mapped or joined


class Dimension(NamedTuple):
    length: int
    unlimited: bool = False


@dataclass(frozen=True)
class Variable:
    """The values are the stored ones, in native byte order: packed, and with their fill values."""

    dims: tuple[str, ...]  # paths
    shape: Shape
    dtype: DType
    piece: Callable[[Box], Piece]
    attrs: Attributes = field(default_factory=dict)
    grain: Shape | None = None  # the chunks that the source decodes whole
    fill: Any = None  # what the source gives for cells that were never written
    exact: bool | None = None  # whether a general bound passes it by, if the format knows
    type_name: str | None = None  # of an enumeration or another user-defined type
    file_dtype: DType | None = None  # of npy or raw binary, if its byte order is not native
    stored: Bound | None = None  # how boundpack has coded it, in the units of the stored values
    mend: Callable[[Array], Array] | None = None  # the values, if the file is known to be a store
    stored_size: Callable[[Files], int] | None = None
    streams: Streams | None = None
    # Lengths of its leading axes that keep cells of one precision together, for lossless chunks.
    exact_chunks: Shape = ()

    @property
    def nbytes(self) -> int:
        return prod(self.shape) * self.dtype.itemsize

    @property
    def numeric(self) -> bool:
        return is_number(self.dtype)

    @property
    def is_complex(self) -> bool:
        return self.dtype.char in "FD"

    @property
    def codable(self) -> bool:
        """Whether a stream can hold it."""
        return self.numeric or self.is_complex or self.dtype.kind in "mM"

    @property
    def meaning(self) -> Meaning:
        return Meaning.of(self.dtype, self.attrs, self.fill)

    def read(self, files: Files, box: Box | None = None) -> Array:
        return self.piece(whole(self.shape) if box is None else box)(files)

    def mapped(self, function: Callable[[Array], Array], dtype: DType, **changes: Any) -> Self:
        """With each value passed through a function that can be pickled."""

        def piece(box: Box) -> Piece:
            return partial(_apply, function, self.piece(box))

        return replace(self, piece=piece, dtype=dtype, file_dtype=None, **changes)

    def boxes(
        self, unit: Shape | None = None, wanted: Shape | None = None, most: int = _PLAIN_BYTES
    ) -> list[Box]:
        """Boxes of whole units, as near to the wanted shape as `most` bytes allow."""
        if 0 in self.shape:
            return []
        tile = list(map(min, unit or self.grain or [1] * len(self.shape), self.shape))
        cell = 256 if self.dtype.hasobject else self.dtype.itemsize
        for axis in reversed(range(len(tile))):
            needed = ceil_div(min((wanted or self.shape)[axis], self.shape[axis]), tile[axis])
            fitting = max(most // max(prod(tile) * cell, 1), 1)
            tile[axis] *= ceil_div(needed, ceil_div(needed, fitting))
        return cut(whole(self.shape), tile)


def _apply(function: Callable[[Array], Array], piece: Piece, files: Files) -> Array:
    return np.asarray(function(piece(files)))


def _given(values: Array, files: Files) -> Array:
    return values


def given(values: Array) -> Piece:
    return partial(_given, values)


def _taken(values: Array, box: Box) -> Piece:
    return given(values[box])


def in_memory(variable: Variable, files: Files) -> Variable:
    """It no longer needs its file, and can be pickled."""
    values = variable.read(files)
    piece, attrs = partial(_taken, values), variable.attrs
    return Variable(variable.dims, values.shape, values.dtype, piece, attrs, fill=variable.fill)


def native(values: Any) -> Array:
    array = np.asarray(values)
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def scopes(group: str) -> Iterator[str]:
    """A group and those around it, from the inside out."""
    yield group
    if group:
        yield from scopes(dirname(group))


@dataclass
class Dataset:
    """Everything is named by its path, such as "ocean/sst". The root group's is empty."""

    groups: dict[str, Attributes] = field(default_factory=lambda: {"": {}})
    dimensions: dict[str, Dimension] = field(default_factory=dict)
    variables: dict[str, Variable] = field(default_factory=dict)
    # What the file has and cannot be copied, with the reason. The user must exclude it by name.
    obstacles: dict[str, str] = field(default_factory=dict)
    companions: list[str] = field(default_factory=list)  # other files that it is read from

    def name_axes(
        self, group: str, names: Sequence[str | None], axes: Sequence[Dimension]
    ) -> tuple[str, ...]:
        """Finds or adds dimensions for a source that gives only names, or not even those."""
        paths: list[str] = []
        for name, axis in zip(names, axes):
            if name:
                name = name.replace("/", "_")
                stems: Iterator[str] = (f"{name}_{n}" if n else name for n in itertools.count())
            else:
                stems = (f"{NAMELESS}{n}" for n in itertools.count())
            for stem in stems:
                around = (join(scope, stem) for scope in scopes(group))
                path = next((it for it in around if it in self.dimensions), None)
                known = self.dimensions.get(path or "")
                if known and (known.length == axis.length if name else known == axis):
                    if name or path not in paths:
                        break
                elif (path := join(group, stem)) not in self.dimensions and (name or not known):
                    self.dimensions[path] = axis
                    break
            assert path
            paths.append(path)
        return tuple(paths)

    def add(self, name: str, variable: Variable, axes: Sequence[str | None] = ()) -> None:
        """For a variable whose dimensions are still to be named."""
        names = axes or [None] * len(variable.shape)
        dims = self.name_axes(dirname(name), names, list(map(Dimension, variable.shape)))
        self.variables[name] = replace(variable, dims=dims)

    def matching(self, name: str) -> list[str]:
        """A path names one variable. A bare name means those so called in any group."""
        if "/" in name:
            return [path for path in [name.removeprefix("/")] if path in self.variables]
        return [path for path in self.variables if basename(path) == name]
