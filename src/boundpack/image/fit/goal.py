"""What a fit must reach, and the steering of its rate-distortion weight towards that."""

import math
from dataclasses import dataclass

_LEAST_WEIGHT, _MOST_WEIGHT = 1e-8, 1.0
USUAL_SLOPE = 1.25  # how fast the log of the MSE falls with the log of the size
_SIZE_SLOPE = 0.6  # of the log of the size, and of the MSE, against the log of the weight


def weight_of_quality(quality: float) -> float:
    """Of bits per pixel, against the MSE of colours from 0 to 1."""
    return float(10 ** (-1.5 - 0.03 * quality))


@dataclass
class Goal:
    """For some tiles. With neither limit, the weight stays as it is."""

    weight: float
    most_mse: float | None = None
    most_bytes: int | None = None

    def excess(self, mse: float, size: float) -> float:
        """The log of how far a result is past the limit; at most zero if it holds."""
        if self.most_mse is not None:
            return math.log(max(mse, 1e-30) / max(self.most_mse, 1e-30))
        return 0 if self.most_bytes is None else math.log(max(size, 1) / max(self.most_bytes, 0.5))

    def steer(self, excess: float, share: float, rate: float) -> None:
        """Takes that share of the step that would remove the excess. `rate` is bits per pixel."""
        step = max(-1.0, min(share * excess / _SIZE_SLOPE, 1.0))
        weight = self.weight * math.exp(-step if self.most_mse is not None else step)
        # Past this, the latents would all collapse to save a few bits, and not come back.
        most = _MOST_WEIGHT if self.most_mse is None else 2 * USUAL_SLOPE * self.most_mse / rate
        self.weight = max(min(weight, most), _LEAST_WEIGHT)

    def rank(self, mse: float, size: int, pixels: float) -> float:
        """Among results that hold: lower is better."""
        if self.most_mse is not None:
            return size
        return mse if self.most_bytes is not None else mse + self.weight * 8 * size / pixels
