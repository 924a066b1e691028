"""Offers variables to the page: chunks as they are stored, and otherwise values."""

import math
import threading
from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np

from .._util.boxes import Box, Shape, tile_counts
from ..datasets.formats import cf
from ..datasets.formats.dataset import Variable
from ..datasets.formats.files import Files
from ..datasets.labels import label_of

Json = dict[str, Any]

_MOST_CELLS = 4 << 26  # of one request: the largest picture
_KEPT_CHUNKS = 32  # the page reads each in a few ranges


class Arrays:
    """Those of one loading of the page. They are known by number, so no request names any other."""

    def __init__(self, url: str) -> None:
        """Their own URLs start with that."""
        self.url, self.files, self._lock = url, Files(), threading.Lock()
        self._variables: list[Variable] = []
        self.chunk = lru_cache(_KEPT_CHUNKS)(self._chunk)

    def close(self) -> None:
        with self._lock:
            self.files.__exit__()

    def offer(self, variable: Variable) -> int:
        self._variables.append(variable)
        return len(self._variables) - 1

    def grid(self, variable: Variable, coded: bool = True) -> Json:
        """A `Grid` of js/viewer/model.ts. Unless `coded`, the server reads it in any case."""
        plain, streams = cf.unsigned(variable), variable.streams
        meaning, number = plain.meaning, self.offer(variable)
        store: Json = {"kind": "values", "url": f"{self.url}values/{number}"}
        chunks = variable.shape
        if coded and streams and streams.piece is variable.piece and variable.grain:
            fill = _finite(streams.fill) if variable.numeric else None
            store = {
                "kind": "chunks",
                "url": f"{self.url}chunks/{number}/",
                "separator": ".",
                "fill": fill,
            }
            chunks = variable.grain
        packing, missing = meaning.packing, meaning.missing
        return {
            "id": str(number),
            "shape": list(map(int, variable.shape)),
            "chunks": list(map(int, chunks)),
            "store": store,
            "meaning": {
                "scale": _finite(packing.scale) if packing else 1,
                "offset": _finite(packing.offset) if packing else 0,
                "marks": [it for it in map(_finite, missing.marks) if it is not None],
                "limits": list(map(_finite, missing.limits or (None, None))),
                "wrap": 0 if plain is variable else 1 << 8 * variable.dtype.itemsize,
            },
        }

    def values(self, number: int, ends: Sequence[int]) -> bytes:
        """The stored ones, as doubles. `ends` has a start and a stop for each axis."""
        variable = self._variables[number]
        box = _box(ends, variable.shape)
        with self._lock:
            cells = np.asarray(variable.read(self.files, box))
        if cells.dtype.kind in "mM":
            cells = np.where(np.isnat(cells), np.nan, cells.view(np.int64))
        with np.errstate(all="ignore"):
            return np.asarray(abs(cells) if variable.is_complex else cells, "<f8").tobytes()

    def label(self, number: int, ends: Sequence[int]) -> str:
        variable = self._variables[number]
        with self._lock:
            return label_of(variable, _box(ends, variable.shape), self.files)

    def _chunk(self, number: int, place: Shape) -> bytes | None:
        """None if it was never written."""
        variable = self._variables[number]
        if not (variable.streams and variable.grain):
            raise LookupError("the variable has no streams")
        _box(
            [end for it in place for end in (it, it + 1)],
            tile_counts(variable.shape, variable.grain),
        )
        read = partial(variable.streams.read, tuple(a * b for a, b in zip(place, variable.grain)))
        with self._lock:
            return read(self.files)


def _finite(value: Any) -> float | None:
    """JSON has no others."""
    return float(value) if value is not None and math.isfinite(value) else None


def _box(ends: Sequence[int], shape: Shape) -> Box:
    box = tuple(map(slice, ends[::2], ends[1::2]))
    inside = (0 <= side.start < side.stop <= length for side, length in zip(box, shape))
    if len(ends) != 2 * len(shape) or not all(inside):
        raise ValueError("those cells are outside the array")
    if math.prod(side.stop - side.start for side in box) > _MOST_CELLS:
        raise ValueError("those are too many cells for one request")
    return box
