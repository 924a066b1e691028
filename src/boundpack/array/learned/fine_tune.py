"""Fine-tunes a network for one part, whose descriptor pays for the changes."""

from typing import NamedTuple

import numpy as np

from ..._util.binary import Writer
from ..._util.dtypes import Array
from ..._util.progress import Progress
from .descent import UNIT, Descent
from .examples import GROUP, Examples
from .network import GAINS, WEIGHTS, WIDTHS

_BATCH, _RATE, _MAX_EPOCHS = 4, 0.015, 60
_PULL = 16  # about the bits that it costs to change a weight by one
_STEPS = (2, 4, 8, 16, 32, 64)
_JUDGING_GROUPS = 2048
_FIRST_LAYER, _LAST_LAYER = (WIDTHS[0] + 1) * WIDTHS[1], (WIDTHS[-2] + 1) * WIDTHS[-1]
# The weights are rounded in these shares, and each time those that are left make up for the error.
_SHARES = (
    slice(0, _FIRST_LAYER, 2),
    slice(-_LAST_LAYER, None),
    slice(_FIRST_LAYER),
    slice(_FIRST_LAYER, None, 2),
)


class Changes(NamedTuple):
    """Each parameter has `step` times its amount added."""

    step: int
    amounts: Array

    def listed(self) -> tuple[int, list[int]]:
        return self.step, self.amounts.tolist()

    def size(self) -> int:
        """In a descriptor."""
        writer = Writer()
        writer.unsigned(self.step)
        if self.step:
            writer.unsigned(len(self.amounts))
            writer.signed_numbers(self.amounts)
        return len(writer.data)


NO_CHANGES = Changes(0, np.zeros(0, np.int64))


def fine_tune(parameters: Array, examples: Examples, passes: int, progress: Progress) -> Changes:
    """`passes` is how many examples there is time for."""
    descent, home = Descent(examples, seed=0), (parameters[:WEIGHTS] / UNIT).astype(np.float32)
    steps = min(passes, _MAX_EPOCHS * descent.count) // (_BATCH * GROUP) + 1
    tuned = descent.run(home, steps, _BATCH, _RATE, progress.between(0, 0.8), home, _PULL)

    def rounded(step: int) -> Changes:
        amounts = np.rint((tuned - home) * (UNIT / step)).astype(np.int64)
        return Changes(step, np.pad(amounts, (0, GAINS)))

    def weights(changes: Changes) -> Array:
        moved: Array = home + (
            changes.step * changes.amounts[:WEIGHTS] / UNIT if changes.step else 0
        )
        return moved

    def bits(changes: Changes) -> float:
        return descent.bits(weights(changes), _JUDGING_GROUPS) + 8 * changes.size()

    best = min([NO_CHANGES, *map(rounded, _STEPS)], key=bits)
    if not best.step:
        return best
    # That allows a step twice as coarse.
    step, free = 2 * best.step, np.ones(WEIGHTS, bool)
    for done, share in enumerate(_SHARES):
        free[share] = False
        tuned, rates = np.where(free, tuned, weights(rounded(step))), _RATE / 4 * free
        stretch = progress.between(0.8 + done / 20, 0.85 + done / 20)
        tuned = descent.run(tuned, steps // 48 + 1, 4 * _BATCH, rates, stretch, home, _PULL)
    return min(best, rounded(step), key=bits)
