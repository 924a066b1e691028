"""An open stream: its header, and its parts, which are read when first needed."""

import itertools
from functools import lru_cache
from math import prod

import numpy as np

from ..errors import UnsupportedStreamError
from ..progress import Progress
from ..sources import Source
from ..workers import Workers
from .boxes import shape_of
from .decode import BoxDecoder
from .dtypes import Array
from .header import Header, part_span, read_frame
from .part import CODED, STORED, Part
from .payload import Payload
from .selection import plan_runs
from .stored import StoredPart

_PARTS_REMEMBERED = 64


class CodedPart:
    def __init__(self, part: Part, payload: Payload) -> None:
        self.part, self.payload = part, payload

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
        reach = self.part.values.bands[0].geometry.block
        if self.part.pyramid:
            # Blocks of coarser levels span more of the part.
            axes = self.part.pyramid.levels[0].axes
            reach = tuple(3 * size if axis in axes else size for axis, size in enumerate(reach))
        plan = plan_runs(view.indices(selection), tuple(map(min, reach, view.shape)))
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
    def __init__(self, source: Source) -> None:
        self.source = source
        self.header, header_end = Header.read(source)
        header = self.header

        @lru_cache(_PARTS_REMEMBERED)
        def part(number: int) -> CodedPart | StoredPart:
            start, stop = part_span(source, header, header_end, number)
            reader, start = read_frame(source, start, stop, number + 1, "descriptor")
            shape, kind = shape_of(header.part_box(number)), reader.unsigned()
            if kind == STORED:
                return StoredPart(reader, header, shape, source, start, stop)
            if kind != CODED:
                raise UnsupportedStreamError(f"a part of kind {kind} needs a newer boundpack")
            coded = Part.read(reader, header, shape)
            return CodedPart(coded, Payload(reader, coded.block_sizes(), source, start, stop))

        self.part = part
