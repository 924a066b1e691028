"""Plans the inverse wavelet for a box, as a tree of merges whose leaves are the bands."""

import itertools
from collections.abc import Iterator
from functools import lru_cache
from math import prod
from typing import NamedTuple

from ..band import Geometry
from ..boxes import Box, Shape, shape_of, start_of
from ..pyramid import Pyramid, clipped
from .bands import Placement
from .kernels.merge import MergeJob, Runs, merge_kernel
from .plan import Plan, Stage, aligned, step_number


class Synthesis(NamedTuple):
    plan: Plan
    placements: list[Placement]  # of the bands, in order
    result: int


class _Band(NamedTuple):
    shape: Shape
    room: int
    number: int
    geometry: Geometry
    window: Box


class _Merge(NamedTuple):
    shape: Shape
    room: int  # that its halves have together, which is never less than it needs
    axis: int
    skipped: int
    low: "_Band | _Merge"
    high: "_Band | _Merge"


def plan_synthesis(pyramid: Pyramid, box: Box) -> Synthesis:
    """A fresh plan that lacks only the bands' decoding."""
    plan, placements, result = _shared_synthesis(pyramid.bare, start_of(box), shape_of(box))
    return Synthesis(plan.copy(), placements, result)


@lru_cache(64)
def _shared_synthesis(pyramid: Pyramid, corner: Shape, extents: Shape) -> Synthesis:
    box = tuple(slice(at, at + length) for at, length in zip(corner, extents))
    root, plan = _tree(pyramid, box, itertools.count()), Plan()
    # A merge and its halves have the same stretch, on opposite sides of the memory.
    sides = plan.reserve(root.room), plan.reserve(root.room)
    placements: dict[int, Placement] = {}

    def place(node: _Band | _Merge, offset: int, depth: int) -> int:
        target = sides[depth % 2] + offset
        if isinstance(node, _Band):
            placements[node.number] = Placement.of(plan, node.geometry, node.window, target)
            return target
        _, _, axis, skipped, low, high = node
        job = MergeJob(
            low=place(low, offset, depth + 1),
            high=place(high, offset + low.room, depth + 1),
            target=target,
            outer=prod(node.shape[:axis]),
            inner=prod(node.shape[axis + 1 :]),
            length=low.shape[axis] + high.shape[axis],
            skipped=skipped,
            kept=node.shape[axis],
        )
        runs = Runs.fitting(job)
        step = step_number(Stage.LAST_MERGE - depth, merge_kernel(runs))
        plan.add(step, runs.groups(job), plan.record(job))
        return target

    result = place(root, 0, 0)
    return Synthesis(plan, [placements[number] for number in sorted(placements)], result)


def _tree(pyramid: Pyramid, box: Box, numbers: Iterator[int]) -> _Band | _Merge:
    def band(geometry: Geometry, window: Box) -> _Band:
        shape = shape_of(window := clipped(window, geometry.shape))
        return _Band(shape, aligned(prod(shape)), next(numbers), geometry, window)

    windows = pyramid.windows(box)
    rows = [
        [
            _tree(detail, clipped(window, detail.shape), numbers)
            if isinstance(detail, Pyramid)
            else band(detail.geometry, window)
            for detail in row
        ]
        for row, window in zip(pyramid.details, windows[1:])
    ]
    nodes: list[_Band | _Merge] = [band(pyramid.geometries[-1], windows[-1])]
    for level, row, merged, halved in reversed([*zip(pyramid.levels, rows, windows, windows[1:])]):
        nodes += row
        for axis in level.axes:
            side, half = merged[axis], len(nodes) // 2
            nodes = [
                _Merge(
                    (*low.shape[:axis], side.stop - side.start, *low.shape[axis + 1 :]),
                    low.room + high.room,
                    axis,
                    side.start - 2 * halved[axis].start,
                    low,
                    high,
                )
                for low, high in zip(nodes[:half], nodes[half:])
            ]
    return nodes[0]
