"""An image's fields, into the structures that the encoder writes. It checks no limits."""

import numpy as np

from boundpack.errors import expect
from boundpack.image.model import Architecture, Layer, Model, Striping, has_bias
from boundpack.image.stream import (
    NO_PALETTE,
    OPAQUE,
    Alpha,
    AlphaKind,
    PaletteLayer,
    Stream,
    Tile,
    tile_corners,
)

from ..array.fields import Fields


def parse(blob: bytes) -> Stream:
    expect(blob[:4] == b"\x89BPI", "this is not a boundpack image")
    fields = Fields(blob, 4).frame(seed=0)
    expect((version := fields.unsigned()) in (1, 2), "the version is unknown")
    size = fields.unsigned(), fields.unsigned()
    tile_size = fields.unsigned(), fields.unsigned()
    striping = Striping(fields.unsigned(), fields.unsigned())
    architecture = Architecture(*(fields.unsigned() for _ in Architecture._fields))
    hundredths, profile = fields.fixed(2), fields.take(fields.unsigned())
    alpha, palette, corners = OPAQUE, NO_PALETTE, tile_corners(size, tile_size)
    if version == 2:
        kind = AlphaKind(fields.unsigned())
        alpha = Alpha(kind, _pieces(fields, (0, 1, len(corners))[kind]))
        if count := fields.unsigned():
            colors = np.frombuffer(fields.take(count * architecture.channels), np.uint8)
            palette = PaletteLayer(colors.reshape(count, -1), _pieces(fields, len(corners)))
    layers = {name: _layer(fields, name, it) for name, it in architecture.shapes().items()}
    lanes = striping.lanes * striping.strips(tile_size[0])
    tiles = [_tile(fields, lanes) for _ in corners]
    psnr = hundredths / 100 if hundredths < 65535 else float("inf")
    model = Model(architecture, layers)
    return Stream(size, tile_size, striping, model, tiles, psnr, profile, alpha, palette)


def _pieces(fields: Fields, count: int) -> list[bytes]:
    return [fields.take(fields.unsigned()) for _ in range(count)]


def _layer(fields: Fields, name: str, shape: tuple[int, int]) -> Layer:
    shift, weights = fields.unsigned(), fields.signed_numbers(shape[0] * shape[1])
    bias_shift, biases = 0, [0] * shape[0]
    if has_bias(name):
        bias_shift, biases = fields.unsigned(), fields.signed_numbers(shape[0])
    matrix = np.array(weights, np.int32).reshape(shape)
    return Layer(matrix, shift, np.array(biases, np.int32), bias_shift)


def _tile(fields: Fields, lanes: int) -> Tile:
    coded, counts = fields.unsigned(), np.cumsum(fields.signed_numbers(lanes), dtype=np.int32)
    return Tile(coded, counts, np.frombuffer(fields.take(2 * int(counts.sum())), "<u2"))
