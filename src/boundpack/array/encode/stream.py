"""Encodes a whole array: resolves its bound, and writes the header, the directory and the parts."""

from collections.abc import Iterator
from dataclasses import replace
from fractions import Fraction
from math import prod
from typing import Any, BinaryIO

import numpy as np

from ...progress import Progress
from ...workers import Workers
from ..header import RANGE_MODES, Header, directory_size
from .arithmetic import floor_log2
from .assembly import EncodedPart
from .extent import Extent
from .inputs import Input
from .layers import ValueCoder
from .layout import PART_CELLS, choose_part_shape, choose_view
from .options import Options
from .part import encode_part, store_part, survey_part
from .search import OCTAVE, largest_within, size_of
from .strategy import Goal

_LOSSLESS = Goal("abs_error", 0.0)


def write_stream(x: Any, options: Options, file: BinaryIO, coder: ValueCoder | None = None) -> None:
    """`file` must be empty and seekable. `coder` stands in for the options' model."""
    with Workers(options.threads) as workers, np.errstate(under="ignore"):
        embedded = None
        if not coder and (options.model or options.embed_decoder or options.effort.thorough):
            # The other efforts need not wait for the IR to load.
            from .learned import ModelCoder

            coder = chosen = ModelCoder.of(options)
            embedded = bytes(chosen.model) if options.embed_decoder else None
        _StreamEncoder(Input(x), options, coder, embedded, workers).write(file)
    options.progress.report(1.0)


class _StreamEncoder:
    def __init__(
        self,
        source: Input,
        options: Options,
        coder: ValueCoder | None,
        embedded: bytes | None,
        workers: Workers,
    ) -> None:
        if options.block_shape is not None and len(options.block_shape) != len(source.shape):
            raise ValueError(
                f"block_shape has {len(options.block_shape)} lengths, "
                f"but the array has {len(source.shape)} axes"
            )
        self._source, self._options, self._coder, self._workers = source, options, coder, workers
        self._header = Header(
            dtype=source.dtype,
            shape=source.shape,
            part_shape=choose_part_shape(source.shape, source.dtype.itemsize, options.part_size),
            mode=options.mode,
            bound=options.bound,
            rewritable=options.rewritable,
            fill=source.fill,
            model=embedded,
            note=options.note,
        )

    def write(self, file: BinaryIO) -> None:
        mode, bound, progress = self._options.mode, self._options.bound, self._options.progress
        if mode == "max_bytes":
            goal = self._fit(int(bound), progress.between(0, 0.9))
            progress = progress.between(0.9, 1)
        elif mode in RANGE_MODES:
            resolved = self._extent(progress.between(0, 0.1)).resolve(mode, bound)
            self._header = replace(self._header, resolved=resolved)
            goal = Goal(RANGE_MODES[mode], resolved)
            progress = progress.between(0.1, 1)
        else:
            goal = _LOSSLESS if mode == "lossless" else Goal(mode, bound)
        modelled = self._write(file, goal, progress)
        if self._header.model and (not modelled or file.tell() > self._most_bytes()):
            # Any reader can decode tables, so the stream is better off without its decoder.
            self._header, self._coder = replace(self._header, model=None), None
            self._write(file, goal, progress)
        # Only very small parts cost this much, in their descriptors. The best effort must not
        # stay just within the limit where the default would pass it and get the smaller stream.
        thorough = self._options.effort.thorough
        if file.tell() > (self._raw_bytes() if thorough else self._most_bytes()):
            shape, size = self._header.shape, self._header.dtype.itemsize
            self._header = replace(
                self._header, part_shape=choose_part_shape(shape, size, PART_CELLS)
            )
            if not thorough or self._size(None, Progress()) < file.tell():
                self._write(file, None, progress)

    def _raw_bytes(self) -> int:
        header = self._header
        return prod(header.shape) * (header.dtype.itemsize + (header.fill is not None))

    def _most_bytes(self) -> int:
        return self._raw_bytes() + 128 + self._raw_bytes() // 1000 + len(self._header.note)

    def _size(self, goal: Goal | None, progress: Progress) -> int:
        overhead = len(self._header.to_bytes()) + directory_size(self._header)
        return overhead + sum(part.size for part in self._parts(goal, progress))

    def _parts(self, goal: Goal | None, progress: Progress) -> Iterator[EncodedPart]:
        """With no goal, the parts are stored."""
        header = self._header
        for number in range(header.parts):
            stretch = progress.between(number / header.parts, (number + 1) / header.parts)
            values, mask = self._source.read(header.part_box(number))
            if goal is None:
                yield store_part(header, number, values, mask)
            else:
                yield encode_part(
                    header,
                    number,
                    values,
                    mask,
                    goal,
                    self._options,
                    self._coder,
                    self._workers,
                    stretch,
                )
            stretch.report(1.0)

    def _write(self, file: BinaryIO, goal: Goal | None, progress: Progress) -> bool:
        """Over whatever was written before. Returns whether any part uses a model."""
        file.seek(0)
        file.truncate()
        file.write(self._header.to_bytes())
        directory, starts, modelled = file.tell(), [], False
        file.write(bytes(directory_size(self._header)))
        for part in self._parts(goal, progress):
            starts.append(file.tell())
            file.write(part.frame)
            file.write(part.payload)
            modelled |= part.modelled
        end = file.tell()
        file.seek(directory)
        file.write(np.array(starts[1:], "<u8").tobytes())
        file.seek(end)
        return modelled

    def _extent(self, progress: Progress) -> Extent:
        header, extent = self._header, Extent()
        for number in range(header.parts):
            values, mask = self._source.read(header.part_box(number))
            view = choose_view(values.shape)
            survey = survey_part(header, self._options, values, mask, self._workers, view)
            extent |= Extent.of(survey)
            progress.report((number + 1) / header.parts)
        return extent

    def _fit(self, budget: int, progress: Progress) -> Goal:
        """The goal with the least error whose stream fits the budget."""
        sizes: list[int] = []

        def load(goal: Goal) -> float:
            stretch = progress.between(1 - 0.8 ** len(sizes), 1 - 0.8 ** (len(sizes) + 1))
            sizes.append(self._size(goal, stretch))
            return min(sizes[-1], self._most_bytes()) / budget if budget else sizes[-1]

        def goal_at(fineness: int) -> Goal:
            return Goal("rmse", size_of(-fineness), pinned=False)

        if load(_LOSSLESS) <= 1:
            return _LOSSLESS
        extent = self._extent(Progress())
        if extent.width:
            # The coarsest goal may round the fills away too.
            values = [Fraction(it) for it in extent.ends + extent.doubtful]
            coarsest = -(floor_log2(max(values) - min(values)) + 2) * OCTAVE
            bits = 8 * budget / prod(self._header.shape)
            fineness = largest_within(
                lambda fineness: load(goal_at(fineness)),
                start=int((7 + bits - floor_log2(extent.width)) * OCTAVE),
                limits=(coarsest, 1074 * OCTAVE),
                enough=0.99,
                trials=10,
                slope=1 / (0.7 * bits + 1),
            )
            if fineness is not None:
                return goal_at(fineness)
        minimum = min(sizes[0], sizes[-1])  # lossless, and the coarsest
        raise ValueError(
            f"max_bytes={budget} cannot be met: the minimum for this array is {minimum} bytes"
            + (
                f", of which the embedded decoder takes {len(model)}"
                if (model := self._header.model)
                else ""
            )
        )
