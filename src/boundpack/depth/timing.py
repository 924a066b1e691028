"""Time for each stage of a call."""

import time
from collections.abc import Iterator, MutableMapping
from contextlib import contextmanager

Timings = MutableMapping[str, float]


class Stopwatch:
    """Sets seconds by stage, and "total", in `timings`. A stage's threads' times are added up."""

    def __init__(self, timings: Timings | None) -> None:
        if timings is not None and not isinstance(timings, MutableMapping):
            raise TypeError(f"timings must be a dict to fill, not {type(timings).__name__}")
        self._timings, self._start = timings, time.perf_counter()
        self._laps: list[tuple[str, float]] = []

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self._laps.append((name, time.perf_counter() - start))

    def report(self) -> None:
        if self._timings is not None:
            for name in dict(self._laps):
                self._timings[name] = sum(took for stage, took in self._laps if stage == name)
            self._timings["total"] = time.perf_counter() - self._start
