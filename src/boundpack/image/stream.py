"""Writes a fitted image's bytes, which the core reads. docs/image-format.md specifies them."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._util.binary import Writer
from .model import Ints, Layer, Model, Pixels, Size, Striping, has_bias

MAGIC = b"\x89BPI"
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


class AlphaKind(IntEnum):
    OPAQUE, ARRAY, ENTRIES = range(3)


class Alpha(NamedTuple):
    kind: AlphaKind
    pieces: list[bytes]  # one array stream, or each tile's coded entries

    def write(self, writer: Writer) -> None:
        writer.unsigned(self.kind)
        _write_each(writer, self.pieces)


class PaletteLayer(NamedTuple):
    colors: Pixels  # a row for each
    tiles: list[bytes]  # each one's coded entries

    def write(self, writer: Writer) -> None:
        writer.unsigned(len(self.colors))
        writer.data += self.colors.tobytes()
        _write_each(writer, self.tiles)


OPAQUE = Alpha(AlphaKind.OPAQUE, [])
NO_PALETTE = PaletteLayer(np.zeros((0, 0), np.uint8), [])


def _write_each(writer: Writer, pieces: list[bytes]) -> None:
    for piece in pieces:
        writer.unsigned(len(piece))
        writer.data += piece


def size_of(part: Tile | Alpha | PaletteLayer) -> int:
    part.write(writer := Writer())
    return len(writer.data)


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
    alpha: Alpha = OPAQUE
    palette: PaletteLayer = NO_PALETTE

    def to_bytes(self) -> bytes:
        writer, version = Writer(), 2 if self.alpha.pieces or self.palette.tiles else 1
        writer.unsigned(
            version, *self.size, *self.tile_size, *self.striping, *self.model.architecture
        )
        writer.fixed(int(min(100 * self.psnr, 0xFFFF)), 2)
        writer.unsigned(len(self.profile))
        writer.data += self.profile
        if version > 1:
            self.alpha.write(writer)
            self.palette.write(writer)
        for name, layer in self.model.layers.items():
            write_layer(writer, name, layer)
        for tile in self.tiles:
            tile.write(writer)
        return MAGIC + writer.frame(seed=0)


def tile_corners(size: Size, tile: Size) -> list[Size]:
    return [(y, x) for y in range(0, size[0], tile[0]) for x in range(0, size[1], tile[1])]
