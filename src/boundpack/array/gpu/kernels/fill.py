"""Sets a stretch of scratch memory to one value."""

from typing import NamedTuple

from ...._native import FILL_CELLS
from ....ir import Value, minimum
from ....ir.kernel import Kernel
from .tasks import TaskBuilder, read_record


class FillJob(NamedTuple):
    target: Value
    cells: Value
    value: Value


def fill_kernel() -> Kernel:
    k = TaskBuilder("fill", 256)
    job, _ = read_record(FillJob, k.job)
    first = k.item * FILL_CELLS
    with k.spread(minimum(job.cells - first, FILL_CELLS)) as cell:
        k.scratch[job.target + first + cell] = job.value
    return k.kernel()
