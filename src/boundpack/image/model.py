"""The integer model that a stream holds: its grids, its networks, and the proof that they fit."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int32]
Shorts = NDArray[np.int16]
Pixels = NDArray[np.uint8]
Mask = NDArray[np.bool_]
Size = tuple[int, int]  # height and width
Crop = tuple[int, int, int, int]  # x, y, width and height

LEVELS = 7  # of the pyramid, from full resolution to 1/64
MAX_LATENT = 255
MAX_COLORS = 255  # of a palette
LATENT_BITS, COLOR_BITS = 7, 12  # of fraction: in latents and the ARM; in the synthesis
PEAK = (1 << 15) - 1  # every activation saturates here, which bounds every sum
SCALES, FRACTIONS = 64, 17  # of the tables: ln b from -5 in eighths, and the mean's lean in 32nds
STRIP_ROWS = 64  # as the encoder chooses
SLOPE = 2  # cells that each row of the wavefront trails the one above
# Causal neighbours as (rows up, columns right), the nearest first.
NEIGHBOURS = (
    *((0, -1), (1, 0), (1, -1), (1, 1), (0, -2), (2, 0), (1, -2), (2, 1)),
    *((2, -1), (2, 2), (0, -3), (3, 0), (2, -2), (1, -3), (3, 1), (3, -1)),
)


class Grid(NamedTuple):
    level: int
    hyper: bool  # whether it serves only as context


# In the order of decoding.
GRIDS = tuple(
    Grid(level, hyper)
    for level in reversed(range(LEVELS))
    for hyper in ((True, False) if level >= 4 else (False,))
)
MAIN = {grid.level: number for number, grid in enumerate(GRIDS) if not grid.hyper}


def size_at(size: Size, level: int) -> Size:
    return -(-size[0] >> level), -(-size[1] >> level)


class Striping(NamedTuple):
    """Each grid is coded in strips that do not see each other, and that have their own lanes."""

    rows: int  # even
    lanes: int  # rANS states for each strip; a row belongs to one, in turn

    def strips(self, height: int) -> int:
        return -(-height // self.rows)


class Architecture(NamedTuple):
    contexts: int  # neighbours that the autoregressive network (ARM) sees
    features: int  # its further inputs, made from the coarser grids
    featured_levels: int  # the finest ones, which alone have those
    arm_depth: int  # residual layers
    hidden: int  # the synthesis's width
    refinements: int  # its residual 3x3 layers
    channels: int

    def shapes(self) -> dict[str, tuple[int, int]]:
        """Each layer's outputs and inputs, in the stream's order."""
        width, channels = self.contexts + self.features, self.channels
        featured = range(self.featured_levels if self.features else 0)
        return {
            **{f"features{level}": (self.features, MAIN[level]) for level in featured},
            **{f"arm{number}": (width, width) for number in range(self.arm_depth)},
            "arm_out": (2, width),
            "arm_bypass": (2, width),
            "upsampling": (LEVELS - 1, 4),
            "prefilter": (LEVELS - 1, 4),
            "hidden": (self.hidden, LEVELS),
            "color": (channels, self.hidden),
            "color_bypass": (channels, LEVELS),
            **{f"refine{number}": (channels, 9 * channels) for number in range(self.refinements)},
        }


LEAST = Architecture(1, 0, 0, 0, 1, 0, 1)
MOST = Architecture(len(NEIGHBOURS), 8, 4, 3, 48, 2, 3)


def has_bias(name: str) -> bool:
    return name not in ("arm_bypass", "color_bypass", "upsampling", "prefilter")


class Layer(NamedTuple):
    """Gives (weights @ inputs + offsets) >> shift."""

    weights: Ints
    shift: int
    biases: Ints
    bias_shift: int

    @property
    def offsets(self) -> NDArray[np.int64]:
        """With the half that rounds."""
        return (self.biases.astype(np.int64) << self.bias_shift) + (1 << self.shift >> 1)

    def fits(self, name: str) -> bool:
        """Whether every sum stays below 2^30, whatever the inputs, so that two can be added."""
        uses = np.array([1, 2, 2, 2]) if name == "prefilter" else 1
        reach = (np.abs(self.weights.astype(np.int64)) * uses).sum(axis=1) * PEAK
        return bool((reach + np.abs(self.offsets) < 1 << 30).all())


class Model(NamedTuple):
    architecture: Architecture
    layers: dict[str, Layer]
