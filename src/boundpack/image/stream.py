"""A fitted image's bytes, and what they say. docs/image-format.md specifies them."""

import zlib
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from .._util.binary import Reader, Writer, frame_layout
from ..errors import CorruptStreamError, UnsupportedStreamError, expect
from .model import GRIDS, LEAST, MOST, Architecture, Ints, Layer, Model, Size, Striping, has_bias

MAGIC = b"\x89BPI"
VERSION = 1
MAX_PIXELS, MAX_SIDE = 1 << 26, (1 << 16) - 1
MIN_TILE, MAX_TILE, MAX_STRIP = 32, 2048, 256
MAX_PROFILE = 1 << 22  # bytes
_WEIGHT_BITS, MAX_SHIFT = 16, 24


class Tile(NamedTuple):
    coded: int  # a bit for each grid that is not all zeros
    counts: Ints  # of each lane's words
    words: NDArray[np.uint16]

    def write(self, writer: Writer) -> None:
        writer.unsigned(self.coded)
        writer.signed_numbers(np.diff(self.counts, prepend=0))
        writer.data += self.words.astype("<u2").tobytes()

    @classmethod
    def read(cls, reader: Reader, lanes: int) -> Self:
        coded = reader.unsigned((1 << len(GRIDS)) - 1)
        counts = reader.signed_numbers(lanes, 26).cumsum()
        expect((counts >= 0).all() and counts.sum() < 1 << 26, "a lane has an impossible length")
        words = np.frombuffer(reader.take(2 * int(counts.sum())), "<u2")
        return cls(coded, counts.astype(np.int32), words)


def write_layer(writer: Writer, name: str, layer: Layer) -> None:
    writer.unsigned(layer.shift)
    writer.signed_numbers(layer.weights.ravel())
    if has_bias(name):
        writer.unsigned(layer.bias_shift)
        writer.signed_numbers(layer.biases)


def _read_layer(reader: Reader, name: str, shape: tuple[int, int]) -> Layer:
    shift = reader.unsigned(MAX_SHIFT)
    weights = reader.signed_numbers(shape[0] * shape[1], _WEIGHT_BITS).reshape(shape)
    bias_shift, biases = 0, np.zeros(shape[0], np.int64)
    if has_bias(name):
        bias_shift, biases = reader.unsigned(MAX_SHIFT), reader.signed_numbers(shape[0], 30)
    layer = Layer(weights.astype(np.int32), shift, biases.astype(np.int32), bias_shift)
    expect(layer.fits(name), f"the sums of the layer {name} could overflow")
    return layer


class Stream(NamedTuple):
    size: Size
    tile_size: Size
    striping: Striping
    model: Model
    tiles: list[Tile]
    psnr: float = 0.0  # that the encoder measured, rounded down to hundredths
    profile: bytes = b""  # ICC, deflated

    @property
    def corners(self) -> list[Size]:
        return tile_corners(self.size, self.tile_size)

    @property
    def icc_profile(self) -> bytes | None:
        try:
            data = (inflater := zlib.decompressobj()).decompress(self.profile, MAX_PROFILE)
        except zlib.error:
            raise CorruptStreamError("the colour profile is damaged") from None
        expect(inflater.eof or not self.profile, "the colour profile is cut short or too large")
        return data or None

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

    @classmethod
    def parse(cls, data: bytes) -> Self:
        expect(data.startswith(MAGIC), "this is not a boundpack image")
        frame = data[len(MAGIC) :]
        expect(frame_layout(frame)[1] == len(frame), "the image is cut short or damaged")
        reader = Reader(frame, 0, "image")
        if (version := reader.unsigned()) != VERSION:
            raise UnsupportedStreamError(
                f"an image of format version {version} needs a newer boundpack"
            )
        height, width = (reader.unsigned(MAX_SIDE, least=1) for _ in range(2))
        expect(height * width <= MAX_PIXELS, "the image has too many pixels")
        down, across = (
            reader.unsigned(min(n, MAX_TILE), min(n, MIN_TILE)) for n in (height, width)
        )
        rows = reader.unsigned(MAX_STRIP, least=2)
        expect(rows % 2 == 0, "a strip has an odd number of rows")
        striping = Striping(rows, reader.unsigned(rows, least=1))
        lanes = striping.lanes * striping.strips(down)
        architecture = Architecture(*map(reader.unsigned, MOST, LEAST))
        expect(architecture.channels != 2, "an image has one channel or three")
        psnr, profile = reader.fixed(2), reader.take(reader.unsigned())
        layers = {name: _read_layer(reader, name, it) for name, it in architecture.shapes().items()}
        tiles = [Tile.read(reader, lanes) for _ in tile_corners((height, width), (down, across))]
        reader.finish()
        reached = psnr / 100 if psnr < 0xFFFF else float("inf")
        return cls(
            (height, width),
            (down, across),
            striping,
            Model(architecture, layers),
            tiles,
            reached,
            profile,
        )


def tile_corners(size: Size, tile: Size) -> list[Size]:
    return [(y, x) for y in range(0, size[0], tile[0]) for x in range(0, size[1], tile[1])]
