"""Lists the bit patterns of a grid's points, where there are far fewer of those than cells."""

from typing import NamedTuple

from ...._native import PATTERN_LANES
from ....ir import Value
from ....ir.kernel import Kernel
from .grid import GridKind, GridMap
from .tasks import TaskBuilder, read_record


class PatternsJob(NamedTuple):
    """The list has one word for each point, and then one for each class from 1 on."""

    grid: Value
    palette: Value
    last_point: Value
    length: Value
    target: Value


def patterns_kernel(kind: GridKind) -> Kernel:
    k = TaskBuilder("list_patterns", PATTERN_LANES)
    job, _ = read_record(PatternsJob, k.job)
    number = k.item * k.lanes + k.lane
    with k.when(number <= job.last_point):
        k.scratch[job.target + number] = GridMap(k, kind, job.grid).pattern([number]).low
    with k.otherwise(), k.when(number < job.length):
        k.scratch[job.target + number] = k.plan[job.palette + 2 * (number - job.last_point)]
    return k.kernel()
