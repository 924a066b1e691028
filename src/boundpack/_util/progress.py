"""Reports the fraction of a job that is done."""

from collections.abc import Callable

Callback = Callable[[float], object]


class Progress:
    """A stretch of a job. What the callback sees never goes down."""

    def __init__(self, callback: Callback | None = None) -> None:
        if callback is not None and not callable(callback):
            raise TypeError(f"progress must be callable, not {type(callback).__name__}")
        self._callback = callback
        self._reached = 0.0

    @property
    def listener(self) -> Callback | None:
        """For native code, which need not take the GIL to report if this is None."""
        return None if self._callback is None else self.report

    def report(self, fraction: float) -> None:
        if self._callback is not None and fraction > self._reached:
            self._reached = min(fraction, 1.0)
            self._callback(self._reached)

    def between(self, start: float, stop: float) -> "Progress":
        if self._callback is None:
            return self
        return Progress(lambda fraction: self.report(start + fraction * (stop - start)))
