"""What a fit must reach, and the steering of its rate-distortion weight towards that."""

import math
from dataclasses import dataclass

MIN_WEIGHT, _MAX_WEIGHT = 1e-8, 1.0
USUAL_SLOPE = 1.25  # how fast the log of the MSE falls with the log of the size
_SIZE_SLOPE = 0.6  # of the log of the size, and of the MSE, against the log of the weight
_LEEWAY = 4  # times the weight; tiles fitted at weights far apart waste bytes, and look uneven


def weight_of_quality(quality: float) -> float:
    """Of bits per pixel, against the MSE of colours from 0 to 1."""
    return float(10 ** (-1.5 - 0.03 * quality))


@dataclass
class Goal:
    """For some tiles. With neither limit, the weight stays as it is."""

    weight: float
    most_mse: float | None = None
    most_bytes: int | None = None
    spare: float = 0  # the excess that later tiles can make up for

    def __post_init__(self) -> None:
        self._first_weight = self.weight

    def excess(self, mse: float, size: float) -> float:
        """The log of how far a result is past the limit; at most zero if it holds."""
        if self.most_mse is not None:
            return math.log(max(mse, 1e-30) / max(self.most_mse, 1e-30))
        return 0 if self.most_bytes is None else math.log(max(size, 1) / max(self.most_bytes, 0.5))

    def steer(self, excess: float, share: float, rate: float) -> None:
        """Takes that share of the step that would remove the excess. `rate` is bits per pixel."""
        step = max(-1.0, min(share * excess / _SIZE_SLOPE, 1.0))
        weight = self.weight * math.exp(-step if self.most_mse is not None else step)
        if self.spare and excess < self.spare:
            low, high = self._first_weight / _LEEWAY, self._first_weight * _LEEWAY
            weight = min(max(weight, min(low, self.weight)), max(high, self.weight))
        # Past this, the latents would all collapse to save a few bits, and not come back.
        most = _MAX_WEIGHT if self.most_mse is None else 2 * USUAL_SLOPE * self.most_mse / rate
        self.weight = max(min(weight, most), MIN_WEIGHT)

    def rank(self, mse: float, size: int, pixels: float) -> float:
        """Among results that hold: lower is better."""
        if self.spare or (self.most_mse is None and self.most_bytes is None):
            return mse + self._first_weight * 8 * size / pixels
        return size if self.most_mse is not None else mse
