"""What a writer is handed: how each variable is to be stored, and then its cells."""

from collections.abc import Iterator
from dataclasses import replace
from math import prod
from typing import Any, NamedTuple

from ..._util.boxes import Box, Shape, shape_of
from ..._util.dtypes import Array
from ..._util.progress import Progress
from ...adapters.chunks import Settings
from .bound import Bound
from .dataset import Variable
from .files import Files
from .rechunk import for_boxes

_SHORTEST_RUN = 1 << 16  # bytes


class Coding(NamedTuple):
    chunks: Shape
    fill: Any  # pads the chunks at the edges
    settings: Settings | None  # None leaves the variable to the format's own lossless codec
    shards: Shape | None = None  # in Zarr: whole chunks that share a file
    bound: Bound = Bound()  # in stored units; the settings have only the largest of a map


class Chunk(NamedTuple):
    variable: str
    corner: Shape
    stream: bytes


def _in_runs(variable: Variable, fortran: bool) -> list[Box]:
    """The source's own chunks will do, unless they would be scattered all over the file."""
    order = slice(None, None, -1 if fortran else 1)
    grain = variable.grain and variable.grain[order]
    turned = replace(variable, shape=variable.shape[order], grain=grain)
    if len(boxes := turned.boxes()) > 1:
        extents = shape_of(boxes[0])
        last_cut = max(axis for axis, n in enumerate(turned.shape) if extents[axis] < n)
        if prod(extents[last_cut:]) * variable.dtype.itemsize < _SHORTEST_RUN:
            boxes = replace(turned, grain=None).boxes()
    return [box[order] for box in boxes]


class Feed:
    """This one feeds plain values. A subclass adds chunks that are compressed already."""

    compressing = False

    def __init__(self, files: Files, total_bytes: int, progress: Progress) -> None:
        self.files, self.codings = files, dict[str, Coding]()
        self._total, self._done, self._progress = max(total_bytes, 1), 0, progress

    def coded(self, name: str) -> bool:
        return name in self.codings and self.codings[name].settings is not None

    def values(
        self, variable: Variable, unit: Shape | None = None, fortran: bool = False
    ) -> Iterator[tuple[Box, Array]]:
        """In boxes of whole units. With none, in long runs of a file in C or Fortran order."""
        boxes = variable.boxes(unit) if unit else _in_runs(variable, fortran)
        variable = for_boxes(variable, boxes, self.files)
        for box in boxes:
            yield box, (values := variable.read(self.files, box))
            self._advance(values.nbytes)

    def chunks(self) -> Iterator[Chunk]:
        """Of all the coded variables."""
        return iter(())

    def _advance(self, nbytes: int) -> None:
        self._done += nbytes
        self._progress.report(min(self._done / self._total, 0.999))
