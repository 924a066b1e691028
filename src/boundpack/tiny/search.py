"""Finds the latents that show a photo best in so many bytes.

The sender graph has three tasks: a first guess at a rate, the gradient of its cost, and its exact
symbols. Descent gains far more than the guess gives, and steers the size to the limit on the way.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..progress import Progress
from .family import Floats
from .graphs import Arrays, Graph
from .tables import Ints

RATES, TASKS = 16, 3
# What each rate pays, in bits, for a unit of the mean squared error of colours from 0 to 1.
PRICES = np.geomspace(8e4, 4e7, RATES)

_GUESS, _DESCEND, _SETTLE = range(TASKS)
_STEPS, _LAST_STEPS = 64, 14  # the last ones are judged exactly
_PACE, _DECAYS, _FLOOR = 0.14, (0.5, 0.97), 1e-2  # Adam's
_SOFTNESS, _NOISE = (0.4, 0.1), (0.25, 0.08)  # at the start and the end
_HARD = 1e-3
_FIXED_BYTES = 6.5  # of the header and the coder's state
_SIZE_SLOPE = 0.65  # of the log of the size against the log of the price
_MOST_STEER = math.log(30)


class _Result(NamedTuple):
    blob: bytes
    error: float


class Search:
    def __init__(
        self,
        sender: Graph,
        image: Floats,
        write: Callable[[int, Ints, Ints, Ints], bytes],
        max_bytes: int,
    ) -> None:
        self._sender, self._image, self._write, self._most = sender, image, write, max_bytes
        self._wanted = max(max_bytes - _FIXED_BYTES, 1)
        self._best: _Result | None = None
        self._rate = 0

    def _run(self, task: int, **inputs: Any) -> Arrays:
        fixed = {"task": task, "rate": self._rate, "image": self._image}
        return self._sender.run(Progress(), fixed | inputs)

    def _guess(self) -> Arrays:
        found = self._run(_GUESS)
        return {"y": found["y_out"], "z": found["z_out"]}

    def _excess(self, size: float) -> float:
        """The log of the change of price that would bring a size to the limit, negated."""
        return math.log(max(size, 1) / self._wanted) / _SIZE_SLOPE

    def _estimated_excess(self, latents: Arrays) -> float:
        return self._excess(float(self._run(_DESCEND, **latents, softness=_HARD)["bits"]) / 8)

    def _settle(self, latents: Arrays, shrinking: float = 0) -> int:
        """Keeps the stream if it is the best that fits, and returns its size."""
        found = self._run(_SETTLE, **latents, softness=shrinking)
        whole = (found[it].astype(np.int32) for it in ("z_out", "y_out", "rows"))
        result = _Result(self._write(self._rate, *whole), float(found["error"]))
        if len(result.blob) <= self._most and (not self._best or result.error < self._best.error):
            self._best = result
        return len(result.blob)

    def run(self, progress: Progress) -> bytes:
        spacing, self._rate = math.log(PRICES[1] / PRICES[0]), RATES // 3
        for _ in range(2):
            wanted = self._rate - self._estimated_excess(self._guess()) / spacing
            self._rate = min(max(round(wanted), 0), RATES - 1)
        latents = self._descended((wanted - self._rate) * spacing, progress.between(0.05, 0.97))
        # Pulling the symbols towards zero always ends at the least that a rate can give.
        shrinking = 0.02
        while not self._best and shrinking < 1e4:
            size, shrinking = self._settle(latents, shrinking), shrinking * 1.5
            progress.report(1 - 0.03 / (1 + shrinking))
        if not self._best:
            raise ValueError(f"max_bytes={self._most} cannot be met: the least is {size}")
        return self._best.blob

    def _descended(self, steer: float, progress: Progress) -> Arrays:
        """`steer` is the log of the price over the rate's own."""
        latents, random = self._guess(), np.random.default_rng(0)
        means, squares = ({name: np.zeros_like(it) for name, it in latents.items()} for _ in "ms")
        for step in range(_STEPS):
            done, steer = step / (_STEPS - 1), min(max(steer, -_MOST_STEER), _MOST_STEER)
            softness, noise = (start + (end - start) * done for start, end in (_SOFTNESS, _NOISE))
            noises = {f"{n}_noise": random.normal(0, noise, it.shape) for n, it in latents.items()}
            price = PRICES[self._rate] * math.exp(steer)
            found = self._run(_DESCEND, **latents, **noises, softness=softness, price=price)
            pace = _PACE * (0.1 + 0.9 * (1 + math.cos(math.pi * done)) / 2)
            first, second = (1 - it ** (step + 1) for it in _DECAYS)
            for name, latent in latents.items():
                gradient = np.nan_to_num(found[f"{name}_out"])
                means[name] += (gradient - means[name]) * (1 - _DECAYS[0])
                squares[name] += (gradient**2 - squares[name]) * (1 - _DECAYS[1])
                latent -= means[name] * (pace / first) / (np.sqrt(squares[name] / second) + _FLOOR)
            if step >= _STEPS - _LAST_STEPS:
                if step % 2:
                    steer -= 1.5 * self._excess(self._settle(latents) - _FIXED_BYTES + 1)
            elif step % 6 == 5:
                steer -= 0.8 * self._estimated_excess(latents)
            progress.report(done)
        return latents
