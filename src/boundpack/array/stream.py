"""An open stream: its header, and its parts, which are read when first needed."""

import itertools
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from math import prod
from typing import TYPE_CHECKING

import numpy as np

from ..errors import UnsupportedStreamError
from ..progress import Progress
from ..sources import Source
from ..workers import Workers
from .boxes import Shape, shape_of
from .decode import BoxDecoder
from .dtypes import Array
from .header import Header, part_span, read_frame
from .learned.library import Library
from .part import CODED, STORED, Part
from .payload import Payload
from .selection import Selection, Share, plan_runs, shares
from .stored import StoredPart

if TYPE_CHECKING:
    from .learned.model import Model

_PARTS_REMEMBERED = 64


class CodedPart:
    def __init__(self, part: Part, payload: Payload) -> None:
        self.part, self.payload, self.view = part, payload, part.view

    @cached_property
    def reach(self) -> Shape:
        """About how many more cells than its own a box costs, along each axis."""
        reach = self.part.values.block
        if self.part.pyramid:
            # Blocks of coarser levels span more of the part.
            axes = self.part.pyramid.levels[0].axes
            reach = tuple(3 * size if axis in axes else size for axis, size in enumerate(reach))
        return tuple(map(min, reach, self.view.shape))

    def verify(self) -> None:
        """Raises unless the part is intact, and its model is at hand."""
        self.payload.fetch()
        _ = self.part.values.runnable_use

    def read(
        self,
        selection: list[range],
        out: Array,
        mask: Array | None,
        workers: Workers,
        progress: Progress,
    ) -> None:
        view = self.part.view
        targets = [out] if mask is None else [out, mask]
        aliases = [view.alias(target) for target in targets]
        arranged = [
            np.empty(view.merged(out.shape), target.dtype) if alias is None else alias
            for target, alias in zip(targets, aliases)
        ]
        plan = plan_runs(view.indices(selection), self.reach)
        count = prod(map(len, plan))
        for done, runs in enumerate(itertools.product(*plan)):
            box = tuple(run.span for run in runs)
            placed = [cells[tuple(run.placed for run in runs)] for cells in arranged]
            dense = placed[0].shape == shape_of(box)
            decoded = placed if dense else [np.empty(shape_of(box), it.dtype) for it in placed]
            BoxDecoder(self.part, self.payload, box, workers).decode(
                decoded[0],
                None if mask is None else decoded[1],
                progress.between(done / count, (done + 1) / count),
            )
            if not dense:
                for target, cells in zip(placed, decoded):
                    for axis, run in enumerate(runs):
                        cells = cells[(slice(None),) * axis + (run.taken,)]
                    target[...] = cells
        for target, alias, cells in zip(targets, aliases, arranged):
            if alias is None:
                view.assign(target, cells)


class Stream:
    def __init__(
        self,
        source: Source,
        models: "Sequence[Model]" = (),
        remembered: int | None = _PARTS_REMEMBERED,
    ) -> None:
        self.source = source
        self.header, header_end = Header.read(source)
        header, library = self.header, Library(models, self.header.model)

        @lru_cache(remembered)
        def part(number: int) -> CodedPart | StoredPart:
            start, stop = part_span(source, header, header_end, number)
            reader, start = read_frame(source, start, stop, number + 1, "descriptor")
            shape, kind = shape_of(header.part_box(number)), reader.unsigned()
            if kind == STORED:
                return StoredPart(reader, header, shape, source, start, stop)
            if kind != CODED:
                raise UnsupportedStreamError(f"a part of kind {kind} needs a newer boundpack")
            coded = Part.read(reader, header, shape, library.find)
            return CodedPart(coded, Payload(reader, coded.block_sizes(), source, start, stop))

        self.part = part

    def shares(self, selection: Selection) -> tuple[int, Iterator[tuple[int, tuple[Share, ...]]]]:
        """How many parts a selection touches; then each one's number and shares."""
        if not all(selection.ranges):  # the other axes may still have any number of parts
            return 0, iter(())
        per_axis = list(map(shares, selection.ranges, self.header.part_shape))
        counts = self.header.part_counts

        def numbered(sides: tuple[Share, ...]) -> tuple[int, tuple[Share, ...]]:
            number = 0
            for side, count in zip(sides, counts):
                number = number * count + side.part
            return number, sides

        return prod(map(len, per_axis)), map(numbered, itertools.product(*per_axis))
