"""Writes a fitted image's bytes, which the core reads. docs/image-format.md specifies them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._util.binary import Writer
from .model import Ints, Layer, Model, Size, Striping, has_bias

MAGIC = b"\x89BPI"
VERSION = 1
MAX_PIXELS, MAX_SIDE = 1 << 26, (1 << 16) - 1
MIN_TILE, MAX_TILE, MAX_STRIP = 32, 2048, 256
MAX_PROFILE = 1 << 22  # bytes


class Tile(NamedTuple):
    coded: int  # a bit for each grid that is not all zeros
    counts: Ints  # of each lane's words
    words: NDArray[np.uint16]

    def write(self, writer: Writer) -> None:
        writer.unsigned(self.coded)
        writer.signed_numbers(np.diff(self.counts, prepend=0))
        writer.data += self.words.astype("<u2").tobytes()


def write_layer(writer: Writer, name: str, layer: Layer) -> None:
    writer.unsigned(layer.shift)
    writer.signed_numbers(layer.weights.ravel())
    if has_bias(name):
        writer.unsigned(layer.bias_shift)
        writer.signed_numbers(layer.biases)


class Stream(NamedTuple):
    size: Size
    tile_size: Size
    striping: Striping
    model: Model
    tiles: list[Tile]
    psnr: float = 0.0  # that the encoder measured, rounded down to hundredths
    profile: bytes = b""  # ICC, deflated

    def to_bytes(self) -> bytes:
        writer = Writer()
        writer.unsigned(
            VERSION, *self.size, *self.tile_size, *self.striping, *self.model.architecture
        )
        writer.fixed(int(min(100 * self.psnr, 0xFFFF)), 2)
        writer.unsigned(len(self.profile))
        writer.data += self.profile
        for name, layer in self.model.layers.items():
            write_layer(writer, name, layer)
        for tile in self.tiles:
            tile.write(writer)
        return MAGIC + writer.frame(seed=0)


def tile_corners(size: Size, tile: Size) -> list[Size]:
    return [(y, x) for y in range(0, size[0], tile[0]) for x in range(0, size[1], tile[1])]
