"""Fetches and verifies the blocks that follow a part's descriptor."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..binary import Buffer, Reader, checksums
from ..errors import expect
from ..sources import NO_END, Bytes, Source

# Blocks that start within the same 2^10 bytes share a checksum, which spares small ones its cost.
_GROUP_BITS = 10
DAMAGED_BLOCK = "the stream is damaged: a block's checksum does not match"


def group_bounds(sizes: NDArray[np.int64]) -> NDArray[np.int64]:
    """Where each checksummed group of blocks starts, and where the last one ends."""
    edges = np.zeros(len(sizes) + 1, np.int64)
    sizes.cumsum(out=edges[1:])
    windows, kept = edges >> _GROUP_BITS, np.ones(len(edges), bool)
    np.greater(windows[1:], windows[:-1], out=kept[1:])
    bounds = edges[kept]
    return bounds if bounds[-1] == edges[-1] else np.concatenate([bounds, edges[-1:]])


def group_checksums(payload: Buffer, sizes: NDArray[np.int64]) -> list[int]:
    return checksums(payload, group_bounds(sizes).tolist())


class Extract(NamedTuple):
    """The stretches of a stream that hold some blocks. Places count in those stretches, joined."""

    ranges: list[tuple[int, int]]
    starts: NDArray[np.int64]  # of each block; -1 for one that is not wanted
    bounds: NDArray[np.int64]  # of the checksummed groups
    checksums: NDArray[np.uint32]


class Payload:
    def __init__(
        self, reader: Reader, sizes: NDArray[np.int64], source: Source, start: int, stop: int
    ) -> None:
        """Reads the checksums, which end the descriptor."""
        self._source, self._start, self.sizes = source, start, sizes
        self._bounds = group_bounds(sizes)
        self._checksums = reader.words(len(self._bounds) - 1)
        reader.finish()
        self.size = int(self._bounds[-1])
        expect(self.size <= stop - start, "the stream is cut short")
        expect(stop in (start + self.size, NO_END), "the stream has bytes past the end of a part")

    def locate(self, wanted: NDArray[np.bool_] | None = None) -> Extract:
        """For the wanted blocks; all, by default."""
        starts = self.sizes.cumsum() - self.sizes
        if wanted is None:
            ranges = [(self._start, self._start + self.size)]
            return Extract(ranges, starts, self._bounds, self._checksums)
        filled, edges = wanted & (self.sizes > 0), self._bounds
        owners = np.searchsorted(edges, starts[filled], "right") - 1
        groups = np.unique(owners)
        first, last = edges[groups] + self._start, edges[groups + 1] + self._start
        packed = np.concatenate([[0], (last - first).cumsum()])
        starts[filled] += packed[np.searchsorted(groups, owners)] - edges[owners]
        starts[~filled] = wanted[~filled] - 1
        return Extract(_joined(first, last), starts, packed, self._checksums[groups])

    def fetch(self, wanted: NDArray[np.bool_] | None = None) -> tuple[Bytes, NDArray[np.int64]]:
        """Verified bytes that hold the wanted blocks, and each block's start in them."""
        ranges, starts, bounds, expected = self.locate(wanted)
        data = self._source.read(ranges)
        expect(checksums(data, bounds.tolist()) == expected.tolist(), DAMAGED_BLOCK)
        return data, starts


def _joined(starts: NDArray[np.int64], stops: NDArray[np.int64]) -> list[tuple[int, int]]:
    apart = np.ones(len(starts) + 1, bool)
    apart[1:-1] = starts[1:] != stops[:-1]
    return list(zip(starts[apart[:-1]].tolist(), stops[apart[1:]].tolist()))
