"""Fitted images with made-up models, which reach what no fit does and need no PyTorch."""

import zlib

import numpy as np

import boundpack as bp
from boundpack.image.model import (
    GRIDS,
    LEAST,
    MOST,
    Architecture,
    Layer,
    Model,
    Striping,
    has_bias,
    size_at,
)
from boundpack.image.stream import Alpha, AlphaKind, PaletteLayer, Stream, tile_corners
from boundpack.image.tile_coder import TileCoder, coded_entries

# Size, tile size, striping, architecture, and about how large the latents are.
CASES = {
    "one_pixel": ((1, 1), (1, 1), (2, 1), LEAST, 3),
    "column": ((37, 1), (37, 1), (6, 4), Architecture(8, 2, 3, 1, 5, 1, 3), 2),
    "row": ((1, 70), (1, 70), (4, 3), Architecture(3, 1, 1, 1, 3, 2, 1), 2),
    "usual": ((70, 83), (70, 83), (64, 7), Architecture(12, 4, 3, 2, 24, 2, 3), 0.4),
    "tiles": ((65, 70), (33, 32), (16, 16), Architecture(5, 3, 2, 1, 6, 1, 3), 0.3),
    "widest": ((19, 34), (19, 34), (256, 2), MOST, 90),
}
# Of version 2: the case that each adds to, its kind of alpha, and the colours of its palette.
LAYERED = {"alpha": ("column", 1, 0), "palette": ("tiles", 0, 37), "both": ("row", 2, 2)}


def _layer(name, shape, rng):
    spread = 40 if name.startswith(("arm", "features")) else 90
    weights = rng.normal(0, spread, shape)
    if name in ("upsampling", "prefilter"):
        weights = weights / 5 + [200, 50, -20, -5]
    shift = {"hidden": 6, "color_bypass": 7}.get(name, 8)
    biases = rng.integers(-200, 900, shape[0]) * has_bias(name)
    return Layer(weights.astype("i4"), shift, biases.astype("i4"), shift * has_bias(name))


def made_up(size, tile, striping, architecture, spread, seed=0):
    """The stream, and each tile's grids."""
    rng = np.random.default_rng(seed)
    model = Model(architecture, {k: _layer(k, it, rng) for k, it in architecture.shapes().items()})
    latents = [
        [
            (
                rng.laplace(0, spread, size_at(tile, level)).round().clip(-255, 255)
                * (rng.random() < 0.85)
            ).astype("i2")
            for level, _ in GRIDS
        ]
        for _ in tile_corners(size, tile)
    ]
    tiles = [TileCoder(model, tile, Striping(*striping)).encode(it) for it in latents]
    return Stream(
        size, tile, Striping(*striping), model, tiles, 31.5, zlib.compress(b"profile")
    ), latents


def with_layers(stream, kind, colors, seed=0):
    """The stream, its alpha, and its entries: recurring glyphs, with a hole for the fit."""
    rng, (height, width) = np.random.default_rng(seed), stream.size
    alpha = rng.normal(128, 200, stream.size).clip(0, 255).astype("u1")
    glyphs = rng.integers(1, colors + 2, (4, 7, 6)).clip(max=colors).astype("u1")
    glyphs[0] = glyphs[:, 5:] = glyphs[..., 4:] = min(colors, 1)
    text = glyphs[rng.choice([0, 0, 0, 1, 2, 3], (height // 7 + 1, width // 6 + 1))]
    entries = text.swapaxes(1, 2).reshape(7 * len(text), -1)[:height, :width]
    entries[height // 3 :, : width // 2] = 0
    alpha[: height // 2 + 1, : width // 2] = 0
    tile = stream.tile_size
    pieces = [], [bp.compress(alpha)], coded_entries(alpha, 255, tile)
    stream = stream._replace(alpha=Alpha(AlphaKind(kind), pieces[kind]))
    if colors:
        palette = rng.integers(0, 256, (colors, stream.model.architecture.channels), "u1")
        stream = stream._replace(
            palette=PaletteLayer(palette, coded_entries(entries, colors, tile))
        )
    return stream, alpha, entries


def stream_of(name):
    base, *layers = LAYERED.get(name, (name, 0, 0))
    return with_layers(made_up(*CASES[base])[0], *layers)[0]
