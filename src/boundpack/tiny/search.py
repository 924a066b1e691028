"""Finds the latents that show a photo best in so many bytes.

The sender graph has three tasks: a first guess at a rate, the gradient of its cost, and its exact
symbols. Descent improves on the guess, and steers the size to the limit on the way.
"""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from .._util.progress import Progress
from .family import Floats
from .graphs import Arrays, Graph
from .tables import Ints

RATES, TASKS = 16, 3
# What each rate pays, in bits, for a unit of the mean squared error of colours from 0 to 1.
PRICES = np.geomspace(8e4, 4e7, RATES)

_GUESS, _DESCEND, _SETTLE = range(TASKS)
_STEPS, _LAST_STEPS = 16, 6  # the last ones are judged exactly
_PACE, _DECAYS, _FLOOR = 0.11, (0.2, 0.97), 1  # Adam's
_SOFTNESS, _NOISE = (0.26, 0.1), (0.12, 0.02)  # at the start and the end
_HARD = 1e-3
_FIXED_BYTES = 6.5  # of the header and the coder's state
_SIZE_SLOPE = 0.65  # of the log of the size against the log of the price
_GAIN, _MAX_STEER = 2, math.log(100)  # the latents lag behind the price, so it is overdone
_GUESSES, _ROUNDS = 4, (0.05, 0.85, 0.89, 0.93, 0.97)  # the rounds' shares of the progress
_KEPT_SHARE = 0.93
_NEAR = 0.15  # an excess that shrinking removes with little harm


class _Result(NamedTuple):
    blob: bytes
    error: float  # infinite if it would tint a grey photo


class Search:
    def __init__(
        self,
        sender: Graph,
        image: Floats,
        write: Callable[[int, Ints, Ints, Ints], bytes],
        max_bytes: int,
        progress: Progress,
    ) -> None:
        self._sender, self._image, self._write, self._most = sender, image, write, max_bytes
        self._wanted = max(max_bytes - _FIXED_BYTES, 1)
        self._best: _Result | None = None
        self._rate = 0
        self._progress = progress
        self._begin(0, _ROUNDS[0])
        self._steer = 0.0  # the log of the price over the rate's own

    def _run(self, task: int, **inputs: Any) -> Arrays:
        fixed = {"task": task, "rate": self._rate, "image": self._image}
        # Each run takes a share of what is left of its stage, so there is always news to cancel on.
        self._runs += 1
        ends = (1 - _KEPT_SHARE**it for it in (self._runs - 1, self._runs))
        return self._sender.run(self._stage.between(*ends), fixed | inputs)

    def _begin(self, start: float, end: float) -> None:
        self._stage, self._runs = self._progress.between(start, end), 0

    def _guess(self) -> Arrays:
        found = self._run(_GUESS)
        return {"y": found["y_out"], "z": found["z_out"]}

    def _excess(self, size: float) -> float:
        """The log of the change of price that would bring a size to the limit, negated."""
        return math.log(max(size, 1) / self._wanted) / _SIZE_SLOPE

    def _estimated_excess(self, latents: Arrays) -> float:
        return self._excess(float(self._run(_DESCEND, **latents, softness=_HARD)["bits"]) / 8)

    def _settle(self, latents: Arrays, shrinking: float = 0) -> _Result:
        """Keeps the stream if it is the best that fits."""
        found = self._run(_SETTLE, **latents, softness=shrinking)
        whole = (found[it].astype(np.int32) for it in ("z_out", "y_out", "rows"))
        result = _Result(self._write(self._rate, *whole), float(found["error"]))
        least_error = self._best.error if self._best else math.inf
        if len(result.blob) <= self._most and result.error < least_error:
            self._best = result
        return result

    def _choose_rate(self) -> tuple[Arrays, float]:
        """The guess at the rate that comes nearest to the limit, and its excess."""
        tried, fall = dict[int, tuple[Arrays, float]](), math.log(PRICES[1] / PRICES[0])
        rate = RATES // 3
        while rate not in tried and len(tried) < _GUESSES:
            last, self._rate = self._rate, rate
            tried[rate] = (guess := self._guess()), (excess := self._estimated_excess(guess))
            if len(tried) > 1:
                fall = max((excess - tried[last][1]) / (rate - last), fall / 2)
            rate = min(max(round(rate - excess / fall), 0), RATES - 1)
        self._rate = min(tried, key=lambda it: abs(tried[it][1]))
        return tried[self._rate]

    def run(self) -> bytes:
        if self._most > _FIXED_BYTES:
            latents, excess = self._choose_rate()
            self._correct(excess)
            # A picture far from all photographs may need more rounds than one.
            for start, end in pairwise(_ROUNDS):
                self._begin(start, end)
                size = self._descend(latents)
                if self._best or self._excess(size - _FIXED_BYTES) < _NEAR:
                    break
            self._begin(_ROUNDS[-1], 1)
            self._shrink(latents)
        if not self._best:
            self._rate = 0  # from here on nothing depends on the limit, so the least can be had
            least = self._shrink(self._guess())
            if least == math.inf:
                raise ValueError("this bundle cannot keep a grey photo grey: train it for longer")
            if not self._best:
                raise ValueError(f"max_bytes={self._most} cannot be met: allow {least}")
        return self._best.blob

    def _shrink(self, latents: Arrays) -> float:
        """Pulls the symbols towards zero until they fit, and returns the least size on the way."""
        shrinking, least = 0.02, math.inf
        while not self._best and shrinking < 1e4:
            if (result := self._settle(latents, shrinking)).error < math.inf:
                least = min(least, len(result.blob))
            shrinking *= 1.5
        return least

    def _correct(self, excess: float) -> None:
        self._steer = min(max(self._steer - _GAIN * excess, -_MAX_STEER), _MAX_STEER)

    def _descend(self, latents: Arrays) -> int:
        """Moves the latents, and returns their last size."""
        random = np.random.default_rng(0)
        means, squares = ({name: np.zeros_like(it) for name, it in latents.items()} for _ in "ms")
        for step in range(_STEPS):
            done = step / (_STEPS - 1)
            softness, noise = (start + (end - start) * done for start, end in (_SOFTNESS, _NOISE))
            noises = {f"{n}_noise": random.normal(0, noise, it.shape) for n, it in latents.items()}
            price = PRICES[self._rate] * math.exp(self._steer)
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
                    size = len(self._settle(latents).blob)
                    self._correct(2 * self._excess(size - _FIXED_BYTES + 1))
            elif step % 5 == 4:
                self._correct(self._estimated_excess(latents))
        return size
