"""Fits the network's weights to examples.

Each step is a single IEEE operation in a fixed order, so a seed gives the same weights anywhere.
"""

import numpy as np

from ... import _native
from ..._util.dtypes import Array
from ..._util.progress import Progress
from .examples import GROUP, Examples
from .network import MAX_PARAMETER, WIDTHS

UNIT = 256  # a weight of one, as a parameter
_WARM_UP = 20  # steps
_MOMENTUM, _MEMORY = 0.1, 0.01  # how fast Adam's two means follow


def random_words(seed: int, count: int) -> Array:
    """Of 64 bits. NumPy promises this stream for all its versions, unlike its distributions."""
    return np.random.PCG64(seed).random_raw(count)


class Descent:
    def __init__(self, examples: Examples, seed: int) -> None:
        self._seed = seed
        self.count = count = len(examples.targets)
        self.groups = -(-count // GROUP)
        # One key for each example, so that the order does not depend on the sort.
        keys = random_words(seed, count) << np.uint64(32) | np.arange(count, dtype=np.uint64)
        order = np.resize(np.sort(keys).astype(np.uint32), self.groups * GROUP)
        features, targets = examples.features[order], examples.targets[order]
        targets[count:, 2] = 0
        self._features, self._targets = (
            np.ascontiguousarray(rows.reshape(self.groups, GROUP, -1).transpose(0, 2, 1))
            for rows in (features, targets)
        )

    def bits(self, weights: Array, max_groups: int = 1 << 30) -> float:
        """For all the cells that the examples stand for."""
        groups = np.arange(min(self.groups, max_groups))
        return self._bits(weights.astype(np.float32), groups, None) * self.groups / len(groups)

    def _bits(self, weights: Array, groups: Array, gradient: Array | None) -> float:
        bits: float = _native.network_bits(
            WIDTHS, weights, self._features, self._targets, groups, gradient
        )
        return bits

    def run(
        self,
        start: Array,
        steps: int,
        batch: int,
        rate: float | Array,
        progress: Progress,
        home: Array | None = None,
        pull: float = 0.0,
    ) -> Array:
        """Adam, on `batch` groups a step. A weight costs `pull` bits for each unit from `home`."""
        weights = start.astype(np.float32)
        gradient, mean, square = np.zeros((3, len(weights)), np.float32)
        self._seed += 1
        draws = random_words(self._seed, steps * batch) % np.uint64(self.groups)
        groups = draws.astype(np.int64).reshape(steps, batch)
        most, rates = MAX_PARAMETER / UNIT, np.asarray(rate, np.float32)
        for step in range(steps):
            self._bits(weights, groups[step], gradient)
            gradient *= self.groups / batch
            mean += _MOMENTUM * (gradient - mean)
            square += max(_MEMORY, 1 / (step + 1)) * (gradient * gradient - square)
            pace = min((step + 1) / _WARM_UP, 1) * (1 - step / steps)
            stride = rates * pace / (np.sqrt(square) + 1e-3)
            weights -= stride * mean
            if home is not None:
                reach = stride * pull
                weights -= np.minimum(np.maximum(weights - home, -reach), reach)
            np.minimum(np.maximum(weights, -most), most, out=weights)
            if not step % 64:
                progress.report(step / steps)
        return weights
