"""A stream with its kernels, on a GPU."""

import time
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np

from .._util.progress import Progress
from ..errors import DeviceError, expect
from ..gpu.device import Buffer, Device, DeviceMemory, Launch, Queue
from ..ir.cuda import Cuda
from ..ir.wgsl import Wgsl
from ..tensor.tensor import Tensor, form_of
from .kernels.common import Step
from .kernels.generator import Generator
from .model import Ints
from .stream import Stream
from .tables import tables

_MAX_SCRATCH = 1 << 30  # bytes


@cache
def _table_words() -> Ints:
    """Four words left free; four for each row, its start and its first ends in pairs; the rows."""
    rows = np.split(tables().ends, tables().starts[1:])
    entries, start = np.zeros((1 + len(rows), 4), np.uint32), 4 + 4 * len(rows)
    for entry, ends in zip(entries[1:], rows):
        entry[0], entry[1:3] = start, np.append(ends, [ends[-1]] * 2)[:4].astype("<u2").view("<u4")
        start += 2 + len(ends)
    whole = (np.append([len(it), 0], it) for it in rows)
    return np.concatenate([entries.ravel().view(np.int32), *whole], dtype=np.int32)


def _stream_words(stream: Stream) -> Ints:
    """A tile's record has its coded grids, and the bounds of its lanes' words."""
    head, records = (
        _table_words().copy(),
        np.empty((len(stream.tiles), len(stream.tiles[0].counts) + 2), np.int32),
    )
    head[0], start = len(head), len(head) + records.size
    for record, tile in zip(records, stream.tiles):
        record[:2], record[2:] = (tile.coded, start), start + tile.counts.cumsum()
        start += len(tile.words)
    return np.concatenate(
        [head, records.ravel(), *(it.words for it in stream.tiles), [0]], dtype=np.int32
    )


class OnDevice:
    def __init__(self, stream: Stream, device: Device) -> None:
        self._device, self._tiles = device, len(stream.tiles)
        generator = Generator(stream.model, stream.tile_size, stream.striping)
        # Some drivers end a kernel's loops early.
        trips = 4 + stream.striping.rows // stream.striping.lanes
        most_steps = max(min(device.most_trips // 2 // trips, 1 << 20), 1)
        self._steps = [
            *generator.latents(most_steps),
            *generator.upsampling(),
            *generator.synthesis(),
        ]
        self._pixels, self._tile_bytes = generator.pixels(stream.size), 4 * generator.scratch.size
        words = _stream_words(stream)
        if max(self._tile_bytes, words.nbytes) > device.limits.buffer:
            raise DeviceError(f"the image's tiles are too large for {device.name}: decode on 'cpu'")
        self._batch = min(
            self._tiles, max(min(_MAX_SCRATCH, device.limits.buffer) // self._tile_bytes, 1)
        )
        with device.queue() as queue:
            self._words = queue.upload(words)

    @property
    def sources(self) -> dict[str, str]:
        language = Cuda if self._device.name.startswith("cuda") else Wgsl
        kernels = dict.fromkeys(it.kernel for it in (*self._steps, self._pixels))
        return {it.name: language(it).source() for it in kernels}

    def run(self, out: Tensor[Any], progress: Progress, timed: bool = False) -> dict[str, float]:
        """Returns each kernel's seconds if `timed`, which waits for each in turn."""
        seconds, fault = defaultdict[str, float](float), np.zeros(4, np.uint8)
        with self._device.queue() as queue:
            status, work = queue.zeros(4), queue.scratch(self._batch * self._tile_bytes)
            for first in range(0, self._tiles, self._batch):
                launches = list(self._launches(first, work, status, out))
                for some in [[it] for it in launches] if timed else [launches]:
                    start = time.perf_counter()
                    _run_in_turn(queue, some, status, fault)
                    seconds[some[0].kernel.name] += time.perf_counter() - start
                expect(not fault.any(), "a lane does not end as it should")
                progress.report(first / self._tiles)
        form_of(out).memory.fence.advance()
        return dict(seconds)

    def _launches(
        self, first: int, work: Buffer, status: Buffer, out: Tensor[Any]
    ) -> Iterator[Launch]:
        count, (memory, layout) = min(self._batch, self._tiles - first), form_of(out)[:2]

        def launch(step: Step, target: Buffer, *more: int) -> Launch:
            arguments = tuple(it % 2**32 for it in (first, *step.arguments, *more))
            return Launch(step.kernel, count * step.groups, (self._words, work, target), arguments)

        yield from (launch(step, status) for step in self._steps)
        assert isinstance(memory, DeviceMemory)
        if len(layout.span) >= 1 << 31:
            raise ValueError("out is spread over more than 2 GiB")
        for segment, inside, place in memory.stretches(layout.span.start, layout.span.stop):
            offset = layout.offset - layout.span.start - place.start + inside
            yield launch(
                self._pixels, segment, layout.shape[2], offset, *layout.strides, segment.size
            )


def _run_in_turn(queue: Queue, launches: list[Launch], status: Buffer, fault: Any) -> None:
    queue.run([[it] for it in launches])
    queue.read(status, 0, fault)
