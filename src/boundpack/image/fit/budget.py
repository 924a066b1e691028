"""How far a fit has come, by the clock or by its steps."""

import time

from ..._util.progress import Progress


class Budget:
    def __init__(self, seconds: float | None, steps: int | None, progress: Progress) -> None:
        self._seconds, self._steps, self._progress = seconds, steps, progress
        self._start, self.taken = time.monotonic(), 0.0

    @property
    def used(self) -> float:
        """The share. Asking for it reports progress, and so may cancel the fit."""
        if self._steps is not None:
            share = self.taken / self._steps
        else:
            assert self._seconds is not None
            share = (time.monotonic() - self._start) / max(self._seconds, 1e-9)
        # What is reported goes on rising in overtime, or the callback would not be called.
        self._progress.report(share if share < 0.9 else 1 - 0.01 / (share - 0.8))
        return share

    def report(self) -> None:
        """For work that takes no steps."""
        self.taken += 0.01
        _ = self.used

    def stride(self, most: int) -> int:
        """Steps to take before looking again: at most a fiftieth of them all."""
        return max(1, min(most, int(self.taken / max(self.used, 1e-9) / 50)))
