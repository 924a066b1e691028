"""How far a fit has come, by the clock or by its steps."""

import time

from ...progress import Progress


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
        self._progress.report(min(share, 0.999))
        return share

    def stride(self, most: int) -> int:
        """Steps to take before looking again: at most a fiftieth of them all."""
        return max(1, min(most, int(self.taken / max(self.used, 1e-9) / 50)))
