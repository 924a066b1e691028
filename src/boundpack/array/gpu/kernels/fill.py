"""Sets a stretch of scratch memory to one value."""

from functools import cache
from typing import Generic, NamedTuple

from ....ir import minimum
from ....ir.kernel import Kernel
from .tasks import Field, TaskBuilder, read_record

FILL_CELLS = 1 << 13  # for each workgroup


class FillJob(NamedTuple, Generic[Field]):
    target: Field
    cells: Field
    value: Field


@cache
def fill_kernel() -> Kernel:
    k = TaskBuilder("fill", 256)
    job, _ = read_record(FillJob, k.job)
    first = k.item * FILL_CELLS
    with k.spread(minimum(job.cells - first, FILL_CELLS)) as cell:
        k.scratch[job.target + first + cell] = job.value
    return k.kernel()
