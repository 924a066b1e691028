"""Codes single tiles in the core, for the encoder, which judges its work by the real decoder."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from .. import _native
from .._util.binary import Writer
from .model import Model, Pixels, Shorts, Size, Striping
from .stream import Tile, tile_corners, write_layer


def coded_entries(entries: Pixels, most: int, tile: Size, threads: int = 1) -> list[bytes]:
    """For each tile. `entries` has a number from 0 to `most` for each pixel of the picture."""

    def coded(corner: Size) -> bytes:
        own = entries[corner[0] :, corner[1] :, None][: tile[0], : tile[1]]
        return _native.image_entries(own.copy(), most) if own.any() else b""

    with ThreadPoolExecutor(threads) as pool:
        corners = tile_corners((entries.shape[0], entries.shape[1]), tile)
        return list(pool.map(coded, corners))


class TileCoder:
    def __init__(self, model: Model, size: Size, striping: Striping, threads: int = 1) -> None:
        writer = Writer()
        writer.unsigned(*size, *striping, *model.architecture)
        for name, layer in model.layers.items():
            write_layer(writer, name, layer)
        self._coder, self._threads = _native.ImageTileCoder(*size, bytes(writer.data)), threads

    def encode(self, grids: Sequence[Shorts]) -> Tile:
        coded, counts, words = self._coder.encode(grids, self._threads)
        return Tile(coded, np.frombuffer(counts, np.int32), np.frombuffer(words, np.uint16))

    def decode(self, tile: Tile, out: Pixels) -> None:
        """`out` may be smaller than the tile."""
        tile.write(writer := Writer())
        self._coder.decode(bytes(writer.data), out, self._threads)
