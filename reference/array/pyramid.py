"""Section "Pyramid"."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .blocks import Band
from .fields import Fields, Ints, wrap


class Level(NamedTuple):
    axes: list[int]
    block: tuple[int, int, int]
    step: int
    z_splits: int


class Leaf(NamedTuple):
    band: Band
    step: int
    bias: int


class Node(NamedTuple):
    axes: list[int]
    halves: list["Node | Leaf"]
    linear: bool


def read_pyramid(fields: Fields, shape: tuple[int, ...]) -> Node | Leaf:
    count, bias = fields.unsigned(), fields.unsigned()
    levels = []
    for _ in range(count):
        flags = fields.unsigned()
        axes = [axis for axis, flag in ((1, 4), (2, 2), (3, 1)) if flags & flag]
        levels.append(Level(axes, fields.block(), fields.unsigned(), fields.unsigned()))

    def grow(
        shape: tuple[int, ...], todo: list[Level], last: Level, lows: int, highs: int
    ) -> Node | Leaf:
        if not todo and bias == 256:
            return Leaf(Band(shape, last.block, highs == 0), last.step, 0)
        if not todo:
            step = max(last.step * 111**lows * 145**highs >> 7 * (lows + highs), 1)
            return Leaf(Band(shape, last.block, highs == 0), step, step * bias >> 8 if highs else 0)
        level, halves = todo[0], []
        for choice in itertools.product((0, 1), repeat=len(level.axes)):
            high = dict(zip(level.axes, choice))
            half = tuple((n + 1 - high[a]) // 2 if a in high else n for a, n in enumerate(shape))
            branch = (
                [] if high.get(1) else [Level([1], level.block, level.step, 0)] * level.z_splits
            )
            further = branch if any(choice) else todo[1:]
            halves.append(grow(half, further, level, lows + choice.count(0), highs + sum(choice)))
        return Node(level.axes, halves, bias == 256)

    return grow(shape, levels, levels[0], 0, 0)


def leaves(node: Node | Leaf) -> list[Leaf]:
    if isinstance(node, Leaf):
        return [node]
    return [leaf for half in [*node.halves[1:], node.halves[0]] for leaf in leaves(half)]


def invert(node: Node | Leaf, bands: Iterator[Ints]) -> Ints:
    if isinstance(node, Leaf):
        coded = next(bands)
        return wrap(coded * node.step + np.sign(coded) * node.bias)
    details = [invert(half, bands) for half in node.halves[1:]]
    halves = [invert(node.halves[0], bands), *details]
    for axis in node.axes:
        count = len(halves) // 2
        pairs = zip(halves[:count], halves[count:])
        halves = [_merge(low, high, axis, node.linear) for low, high in pairs]
    return halves[0]


def _merge(low: Ints, high: Ints, axis: int, linear: bool) -> Ints:
    low, high = np.moveaxis(low, axis, 0), np.moveaxis(high, axis, 0)
    samples = np.empty((len(low) + len(high), *low.shape[1:]), np.int64)
    samples[0::2], samples[1::2] = low, high
    lifts = (0, -1, 14533), (1, -1, 28926), (0, 1, 1737), (1, 1, 51971)
    for parity, sign, factor in [(1, 1, 16384)] if linear else lifts:
        mirrored = np.concatenate([samples[1:2], samples, samples[-2:-1]])
        sums = wrap(mirrored[:-2] + mirrored[2:])[parity::2]
        samples[parity::2] = wrap(samples[parity::2] + sign * (sums * factor + 2**14 >> 15))
    return np.moveaxis(samples, 0, axis)
