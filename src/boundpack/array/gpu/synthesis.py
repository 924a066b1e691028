"""Plans the inverse wavelet for a box, from a tree of merges whose leaves are the bands."""

from functools import lru_cache
from math import prod
from typing import NamedTuple

import numpy as np

from ... import _native
from ..._util.dtypes import Array
from .kernels.merge import MergeJob, Runs, merge_kernel
from .plan import Plan, Stage, aligned, step_number


class Synthesis(NamedTuple):
    plan: Plan
    targets: list[int]  # where the bands go, in order
    result: int


def plan_synthesis(tree: Array) -> Synthesis:
    """A fresh plan that lacks only the bands' decoding."""
    plan, targets, result = _shared_synthesis(tree.tobytes())
    return Synthesis(plan.copy(), targets[:], result)


# The parts of an array, and the chunks of a store, mostly have the same tree.
@lru_cache(64)
def _shared_synthesis(tree: bytes) -> Synthesis:
    nodes = np.frombuffer(tree, _native.PLANNED_NODE)
    shapes = nodes["shape"].tolist()
    links = nodes[["band", "low", "high", "axis", "skipped", "linear"]].tolist()
    rooms: list[int] = []  # a merge has that of its halves, which is never less than it needs
    for shape, (band, low, high, *_) in zip(shapes, links):
        rooms.append(aligned(prod(shape)) if band >= 0 else rooms[low] + rooms[high])
    plan, targets = Plan(), dict[int, int]()
    # A merge and its halves have the same stretch, on opposite sides of the memory.
    sides = plan.reserve(rooms[-1]), plan.reserve(rooms[-1])

    def place(node: int, offset: int, depth: int) -> int:
        target: int = sides[depth % 2] + offset
        shape, (band, low, high, axis, skipped, linear) = shapes[node], links[node]
        if band >= 0:
            targets[band] = target
            return target
        job = MergeJob(
            low=place(low, offset, depth + 1),
            high=place(high, offset + rooms[low], depth + 1),
            target=target,
            outer=prod(shape[:axis]),
            inner=prod(shape[axis + 1 :]),
            length=shapes[low][axis] + shapes[high][axis],
            skipped=skipped,
            kept=shape[axis],
        )
        runs = Runs.fitting(job)
        step = step_number(Stage.LAST_MERGE - depth, merge_kernel(runs, bool(linear)))
        plan.add(step, runs.groups(job), plan.record(job))
        return target

    result = place(-1, 0, 0)
    return Synthesis(plan, [targets[band] for band in sorted(targets)], result)
