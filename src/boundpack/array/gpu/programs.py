"""Plans what a band needs beyond the usual, if a program decodes it."""

from collections.abc import Sequence
from functools import lru_cache

from ...ir.kernel import WARP
from ..band import Geometry
from ..learned.use import ModelUse, kind_of
from .kernels.diagonals import STRETCH
from .kernels.history import HistoryShape
from .kernels.programmed import ProgramJob, ProgramKind, programmed_kernel
from .plan import Plan, Stage, Step


class Programs:
    def __init__(self, plan: Plan, use: ModelUse, window_batches: int) -> None:
        self._plan, self._use, self._window_batches = plan, use, window_batches
        self._parameters = {kind: plan.record((), use.parameters(kind)) for kind in use.changes}

    def job(self, number: int, geometry: Geometry, blocks: int) -> Sequence[int]:
        """Adds no record to the plan."""
        batches, steps = self._use.batches, geometry.with_batches(1).schedule.steps
        words = 2 * WARP * (steps + STRETCH) * (batches > 1)
        return ProgramJob(
            self._parameters[kind_of(geometry)],
            batches,
            geometry.shape[0],
            self._window_batches,
            *self._use.batch_weights[number],
            self._plan.reserve(blocks * words),
            words,
        )

    def step(self, history: HistoryShape, holes: bool) -> int:
        step = _step(ProgramKind(self._use.rule, history._replace(wide=True), holes))
        self._plan.steps += (step,)
        return step.number


@lru_cache(64)
def _step(kind: ProgramKind) -> Step:
    return Step(Stage.BLOCKS, programmed_kernel(kind))
