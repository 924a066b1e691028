"""Fetches and verifies the blocks that follow a part's descriptor."""

from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from ..binary import Buffer, Reader, checksums
from ..errors import expect
from ..sources import Bytes, Source

# Blocks that start within the same 2^10 bytes share a checksum, which spares small ones its cost.
_GROUP_BITS = 10


def group_bounds(sizes: NDArray[np.int64]) -> list[int]:
    """Where each checksummed group of blocks starts, and where the last one ends."""
    bounds = [0]
    end = 0
    for end in accumulate(sizes.tolist()):
        if end >> _GROUP_BITS > bounds[-1] >> _GROUP_BITS:
            bounds.append(end)
    return bounds if bounds[-1] == end else [*bounds, end]


def group_checksums(payload: Buffer, sizes: NDArray[np.int64]) -> list[int]:
    return checksums(payload, group_bounds(sizes))


class Payload:
    def __init__(
        self, reader: Reader, sizes: NDArray[np.int64], source: Source, start: int, stop: int
    ) -> None:
        """Reads the checksums, which end the descriptor."""
        self._source, self._start, self.sizes = source, start, sizes
        self._bounds = group_bounds(sizes)
        self._checksums = reader.words(len(self._bounds) - 1)
        reader.finish()
        expect(self._bounds[-1] <= stop - start, "the stream is cut short")
        expect(self._bounds[-1] == stop - start, "the stream has bytes past the end of a part")

    def fetch(self, wanted: NDArray[np.bool_] | None = None) -> tuple[Bytes, NDArray[np.int64]]:
        """Bytes that hold the wanted blocks (all, by default), and each block's start in them."""
        starts = self.sizes.cumsum() - self.sizes
        bounds, expected = self._bounds, self._checksums
        if wanted is None:
            ranges = [(self._start, self._start + bounds[-1])]
        else:
            wanted = wanted & (self.sizes > 0)
            edges = np.array(bounds)
            owners = np.searchsorted(edges, starts[wanted], "right") - 1
            groups = np.unique(owners)
            first, last = edges[groups] + self._start, edges[groups + 1] + self._start
            ranges = _joined(first, last)
            packed = np.concatenate([[0], (last - first).cumsum()])
            starts[wanted] += packed[np.searchsorted(groups, owners)] - edges[owners]
            starts[~wanted] = -1
            bounds, expected = packed.tolist(), expected[groups]
        data = self._source.read(ranges)
        expect(
            checksums(data, bounds) == expected.tolist(),
            "the stream is damaged: a block's checksum does not match",
        )
        return data, starts


def _joined(starts: NDArray[np.int64], stops: NDArray[np.int64]) -> list[tuple[int, int]]:
    apart = np.ones(len(starts) + 1, bool)
    apart[1:-1] = starts[1:] != stops[:-1]
    return list(zip(starts[apart[:-1]].tolist(), stops[apart[1:]].tolist()))
