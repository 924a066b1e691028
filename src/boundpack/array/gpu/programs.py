"""Plans what a band needs beyond the usual, if a program decodes it."""

from functools import lru_cache
from typing import Any

from ...ir.kernel import WARP
from ..learned.verified_program import VerifiedProgram
from .kernels.constants import Layout
from .kernels.diagonals import STRETCH
from .kernels.history import HistoryShape
from .kernels.programmed import ProgramKind, programmed_kernel
from .plan import Plan, Stage, Step


def plan_program(plan: Plan, rule: VerifiedProgram, band: Any, row: Any, holes: bool) -> int:
    """Gives the band's row its scratch memory, and returns its step. It adds no record."""
    history = HistoryShape.fitting(Layout(band["layout"]), band["block_width"])._replace(wide=True)
    blocks, has_batches = int(band["blocks"]), int(row["block_batches"]) > 1
    words = 2 * WARP * (int(band["block_steps"]) + STRETCH) * has_batches
    row["earlier"], row["earlier_words"] = plan.reserve(blocks * words), words
    row["spill"] = plan.reserve(blocks * history.words)
    step = _step(ProgramKind(rule, history, holes))
    plan.steps += (step,)
    return step.number


@lru_cache(64)
def _step(kind: ProgramKind) -> Step:
    return Step(Stage.BLOCKS, programmed_kernel(kind))
