"""What a writer is handed: how each variable is to be stored, and then its cells."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from ..array.boxes import Box, Shape
from ..array.dtypes import Array
from ..plugins.chunks import Settings
from ..progress import Progress
from .dataset import Variable
from .files import Files


class Coding(NamedTuple):
    chunks: Shape
    fill: Any  # pads the chunks at the edges
    settings: Settings | None  # None leaves the variable to the format's own lossless codec


class Chunk(NamedTuple):
    variable: str
    corner: Shape
    stream: bytes


class Feed:
    """This one feeds plain values. A subclass adds chunks that are compressed already."""

    def __init__(self, files: Files, total_bytes: int, progress: Progress) -> None:
        self.files, self.codings = files, dict[str, Coding]()
        self._total, self._done, self._progress = max(total_bytes, 1), 0, progress

    def coded(self, name: str) -> bool:
        return name in self.codings and self.codings[name].settings is not None

    def values(self, variable: Variable, unit: Shape | None = None) -> Iterator[tuple[Box, Array]]:
        for box in variable.boxes(unit):
            yield box, (values := variable.read(self.files, box))
            self._advance(values.nbytes)

    def chunks(self) -> Iterator[Chunk]:
        """Of all the coded variables."""
        return iter(())

    def _advance(self, nbytes: int) -> None:
        self._done += nbytes
        self._progress.report(min(self._done / self._total, 0.999))
