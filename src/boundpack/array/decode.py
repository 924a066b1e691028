"""Decodes one box of a coded part on the CPU."""

from functools import partial

import numpy as np

from .. import _native
from ..progress import Progress
from ..workers import Job, Workers
from .boxes import TASK_CELLS, Box, shape_of, split, whole, within
from .dtypes import Array, patterns
from .footprint import Footprint
from .layer import START, LoadedLayer
from .part import Part
from .payload import Payload
from .pyramid import Pyramid
from .wavelet import Merge, empty_bands, merged


class BoxDecoder:
    def __init__(self, part: Part, payload: Payload, box: Box, workers: Workers) -> None:
        """Fetches and verifies the blocks that `box` needs."""
        self._part, self._box, self._workers = part, box, workers
        self._grid = part.grid.native()
        # Threads that share a small box wait less for the last piece if the pieces are small.
        self._task_cells = TASK_CELLS // (1 + (workers.count > 1))
        self._block = part.values.block
        self._footprint = footprint = Footprint(part, box)
        self._window = footprint.window
        self._classes: Array | None = None
        self._corrections: Array | None = None
        self._nudges: Array | None = None

        data, starts = payload.fetch(footprint.blocks())
        self._layers = {}
        for name, layer in part.layers.items():
            index = layer.index.copy()
            index[:, START], starts = starts[: len(index)], starts[len(index) :]
            self._layers[name] = LoadedLayer(layer, data, index)

    def decode(self, out: Array, mask: Array | None, progress: Progress) -> None:
        """`out` and `mask` hold the box, with any strides."""
        part, box, out = self._part, self._box, patterns(out)
        if part.pyramid:
            self._decode_pyramid(part.pyramid, out, progress)
        else:
            self._workers.run(self._side_jobs())
            pieces = split(self._window, self._block, self._task_cells)
            self._workers.map(partial(self._decode_lattice, out), pieces, progress)
        if part.patches:
            add = partial(part.patches.add, self._layers["patches"])
            pieces_and_entries = part.patches.pieces(box)
            self._workers.run(
                [partial(add, p, e, out[within(p, box)]) for p, e in pieces_and_entries]
            )
        if mask is not None and part.classes and part.classes.first_is_mask:
            np.equal(self._crop(self._classes, box), 1, out=mask)
        elif mask is not None:
            mask[...] = False

    def _side_jobs(self) -> list[Job]:
        """Jobs that fill in the classes, the corrections and the nudges."""
        part = self._part
        jobs: list[Job] = []
        if part.classes:
            window = self._footprint.class_window(part.classes)
            classes = np.empty(shape_of(window), np.uint8)
            self._classes = np.broadcast_to(classes, shape_of(self._window))
            for piece in split(window, part.classes.geometry.block):
                jobs.append(partial(self._decode_classes, piece, classes[within(piece, window)]))
        if part.corrections:
            amounts = self._corrections = np.zeros(shape_of(self._box), np.int8)
            add = partial(part.corrections.add, self._layers["corrections"])
            for piece, entries in part.corrections.pieces(self._box):
                jobs.append(partial(add, piece, entries, amounts[within(piece, self._box)]))
        return [*jobs, self._decode_nudges] if part.nudges else jobs

    def _decode_nudges(self) -> None:
        shape = (1, 1, 1, self._part.grid.last + 1)
        low, high = words = np.empty((2, *shape), np.int32)
        for number, word in enumerate(words):
            self._layers["nudges"].decode(number, whole(shape), word)
        self._nudges = ((high.astype(np.int64) << 32) + low).ravel()

    def _decode_classes(self, piece: Box, out: Array) -> None:
        words = np.empty(out.shape, np.int32)
        self._layers["classes"].decode(0, piece, words)
        out[...] = words

    def _decode_lattice(self, out: Array, blocks: Box) -> None:
        holes = None if self._classes is None else self._crop(self._classes, blocks)
        words = np.empty((self._part.grid.words, *shape_of(blocks)), np.int32)
        for number, word in enumerate(words):
            self._layers["values"].decode(number, blocks, word, holes=holes)
        piece = tuple(
            slice(max(a.start, b.start), min(a.stop, b.stop)) for a, b in zip(blocks, self._box)
        )
        self._finish(piece, [word[within(piece, blocks)] for word in words], out)

    def _decode_pyramid(self, pyramid: Pyramid, out: Array, progress: Progress) -> None:
        merge = self._synthesise(pyramid, self._box, 0, self._workers, progress.between(0, 0.7))
        self._workers.map(
            lambda piece: self._finish(piece, [merge(piece)], out),
            split(self._box, (1, 2, 2, 2)),
            progress.between(0.8, 1),
        )

    def _synthesise(
        self, pyramid: Pyramid, box: Box, first: int, workers: Workers, progress: Progress
    ) -> Merge:
        """Decodes the bands from number `first` on, which are this pyramid's."""
        finest, coarser = pyramid.peeled
        windows = finest.band_windows(box)
        bands = empty_bands([shape_of(window) for window in windows])
        decode = self._layers["values"].decode
        jobs: list[Job] = []
        leaves = finest.leaves[: -1 if coarser else None]
        for number, (leaf, window, band) in enumerate(zip(leaves, windows, bands), first):
            block = self._part.values.bands[number].geometry.block
            jobs += [
                partial(decode, number, piece, band[within(piece, window)], *leaf.quantiser)
                for piece in split(window, block, self._task_cells)
            ]
        # Where the lowest band is coded, it comes last, and has the most bits per cell.
        jobs.reverse()
        # A helper can start only once this thread is in a long kernel, so jobs that begin with
        # much Python come second. With few threads, those are not split any further.
        few = workers.count <= len(leaves)
        if not first:
            jobs[1:1] = [lambda: Workers().run(self._side_jobs())] if few else self._side_jobs()
        if coarser:

            def fill_low_band(workers: Workers) -> None:
                merge = self._synthesise(
                    coarser, windows[-1], first + len(leaves), workers, Progress()
                )
                merged(merge, windows[-1], workers, bands[-1])

            if few:
                jobs.insert(1, partial(fill_low_band, Workers()))
            else:
                fill_low_band(workers)
        workers.run(jobs, progress)
        return finest.synthesise(bands, box, workers)

    def _finish(self, piece: Box, words: list[Array], out: Array) -> None:
        corrections, classes = self._corrections, self._classes
        _native.reconstruct(
            self._grid,
            words,
            None if corrections is None else self._crop(corrections, piece),
            None if classes is None else self._crop(classes, piece),
            self._part.classes.palette if self._part.classes else (),
            target := out[within(piece, self._box)],
        )
        if self._nudges is not None:
            amounts = self._nudges.take(words[0], mode="clip").astype(target.dtype)
            target += amounts if classes is None else amounts * (self._crop(classes, piece) == 0)

    def _crop(self, cells: Array | None, piece: Box) -> Array:
        assert cells is not None
        return cells[within(piece, self._window)]
