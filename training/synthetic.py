"""Seeded fields with the traits of real ones: fronts, filaments, rain, stars, coasts and noise.

They use single IEEE operations in a fixed order, so every machine makes the same bits.
"""

import math

import numpy as np
from numpy.typing import NDArray

Field = NDArray[np.float64]
Shape = tuple[int, ...]

SHAPES = [(60_000,), (320, 400), (24, 64, 96), (400, 300), (48, 48, 64), (6, 10, 48, 64)]


class Maker:
    def __init__(self, seed: int, shape: Shape) -> None:
        self._bits, self._shape = np.random.PCG64(seed), shape
        # Levels and time steps are often much further apart than columns.
        self._stretch = [
            self.pick(0.1, 0.3, 1, 1, 2) if n < 32 else self.pick(1, 1, 1, 2) for n in shape
        ]

    def uniform(self, shape: Shape = ()) -> Field:
        return (self._bits.random_raw(shape) >> np.uint64(11)) / 2**53

    def pick(self, *choices: float) -> float:
        return choices[int(self.uniform() * len(choices))]

    def white(self, shape: Shape | None = None) -> Field:
        """Nearly normal."""
        return (sum(self.uniform(shape or self._shape) for _ in range(6)) - 3) * math.sqrt(2)

    def blobs(self, size: float, warp: Field | None = None) -> Field:
        """Noise on a coarser grid, under cubic splines. `warp` moves it along the last axis."""
        sizes = [max(size * stretch, 1) for stretch in self._stretch]
        field = self.white(tuple(int(n / its) + 4 for n, its in zip(self._shape, sizes)))
        for axis, (n, its) in enumerate(zip(self._shape, sizes)):
            places = (np.arange(n) / its).reshape(-1, *[1] * (field.ndim - 1 - axis))
            if warp is not None and axis == field.ndim - 1:
                places = places + warp / its
            field = _spline(
                field, places.reshape(*[1] * (field.ndim - places.ndim), *places.shape), axis
            )
        return field

    def rough(self) -> Field:
        """Octaves of blobs, of about unit size."""
        fade, finest = self.pick(0.25, 0.35, 0.5, 0.6, 0.7), self.pick(1, 1, 1.5, 3)
        warp = self.blobs(self.pick(8, 20)) * self.pick(0, 10, 30)
        field, size, amplitude = np.zeros(self._shape), self.pick(24, 48, 96), 2.0
        while size >= finest:
            field += amplitude * self.blobs(size, warp)
            size, amplitude = size / 2, amplitude * fade
        return field

    def patchy(self) -> Field:
        """Calm in some places, and stormy in others."""
        envelope = _growing(self.blobs(self.pick(10, 30)) * self.pick(2, 4))
        return self.rough() + envelope * self.blobs(self.pick(1, 1.5, 3)) * self.pick(0.01, 0.1)

    def peaked(self) -> Field:
        return _growing(self.rough() * self.pick(1, 2, 3))

    def rain(self) -> Field:
        wet = np.maximum(
            self.rough() + self.blobs(2) * self.pick(0, 0.5) - self.pick(-0.3, 0.3, 0.8), 0
        )
        return wet * wet * _growing(self.blobs(self.pick(1, 3)) * self.pick(0, 2))

    def fronts(self) -> Field:
        """From soft steps to sharp edges."""
        field = self.rough() * self.pick(0.05, 0.3)
        for _ in range(3):
            level, width = self.rough() - self.pick(0, 0.5), self.pick(1e-6, 0.02, 0.1)
            field += level / np.sqrt(level * level + width * width) * (1 + self.blobs(30))
        return field

    def waves(self) -> Field:
        phase = (self.blobs(60) * self.pick(10, 30) + self.blobs(12) * self.pick(0, 1)) % 2 - 1
        swing = 4 * phase * (1 - np.abs(phase))
        return swing * (0.775 + 0.225 * np.abs(swing)) * _growing(self.blobs(25) * 4)

    def stars(self) -> Field:
        sky = self._spikes(self.pick(0.002, 0.02))
        for _ in range(int(self.pick(1, 2))):
            for axis in range(sky.ndim):
                sky = 2 * sky + np.roll(sky, 1, axis) + np.roll(sky, -1, axis)
        sky = sky / sky.max()
        grain = self.white() * np.sqrt(sky + 0.002) * self.pick(0.003, 0.02)
        return sky + grain + self._spikes(self.pick(0, 0.003)) / 2

    def _spikes(self, share: float) -> Field:
        return (self.uniform(self._shape) < share) / (1 + 300 * self.uniform(self._shape))

    def field(self, trait: int) -> NDArray[np.float32]:
        traits = (
            self.rough,
            self.patchy,
            self.peaked,
            self.rain,
            self.fronts,
            self.waves,
            self.stars,
        )
        field = traits[trait % len(traits)]()
        if field.ndim > 2 and self.pick(0, 0, 1):  # a pattern that stays, such as the ground
            field = field + self.patchy()[0] * self.pick(0.3, 2)
        if self.pick(0, 0, 0, 1):
            field = field + self.white() * np.ptp(field) * self.pick(1e-3, 1e-2)
        if field.ndim > 1 and self.pick(0, 0, 0, 0, 1):
            coast = self.rough().reshape(-1, *field.shape[-2:])[0] > 0.3
            field = np.where(coast, np.nan, field)
        return field.astype(np.float32)


def _growing(x: Field) -> Field:
    """Much like exp(x / 2)."""
    root = x / 4 + np.sqrt(1 + x * x / 16)
    return root * root


def _spline(knots: Field, places: Field, axis: int) -> Field:
    first = np.floor(places)
    t, total = places - first, np.zeros(())
    s = 1 - t
    weights = s * s * s, 4 - t * t * (6 - 3 * t), 4 - s * s * (6 - 3 * s), t * t * t
    for offset, weight in enumerate(weights):
        indices = (first.astype(np.int64) + offset) % knots.shape[axis]
        total = total + weight * np.take_along_axis(knots, indices, axis)
    return total / 6 * 1.4


def synthetic_field(seed: int) -> NDArray[np.float32]:
    """Any 42 seeds in a row give each trait in each shape."""
    return Maker(seed, SHAPES[seed % len(SHAPES)]).field(seed)
