"""Threads that live for one call of the library."""

import operator
import os
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Self, TypeVar

from .progress import Progress

if TYPE_CHECKING:
    from concurrent.futures import ThreadPoolExecutor

Item = TypeVar("Item")
Result = TypeVar("Result")


def thread_count(threads: int | None) -> int:
    if threads is None:
        usable = getattr(os, "sched_getaffinity", None)
        return len(usable(0)) if usable else os.cpu_count() or 1
    try:
        count = operator.index(threads)
    except TypeError:
        raise TypeError(f"threads must be an integer, not {threads!r}") from None
    if count < 1:
        raise ValueError(f"threads must be at least 1, not {count}")
    return count


class Workers:
    """The calling thread works too, and is the only one that reports progress."""

    def __init__(self, threads: int | None = 1) -> None:
        self.count = thread_count(threads)
        self._pool: ThreadPoolExecutor | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._pool is not None:
            self._pool.shutdown()

    def map(
        self,
        job: Callable[[Item], Result],
        items: Sequence[Item],
        progress: Progress | None = None,
    ) -> list[Result]:
        """Runs `job` on every item. After an exception, no further item is started."""
        results: dict[int, Result] = {}
        waiting = list(reversed(range(len(items))))

        def work(progress: Progress | None) -> None:
            try:
                while True:
                    try:
                        number = waiting.pop()
                    except IndexError:
                        return
                    results[number] = job(items[number])
                    if progress is not None:
                        progress.report(len(results) / len(items))
            finally:
                waiting.clear()

        helpers = [
            self._started().submit(work, None) for _ in range(min(self.count, len(items)) - 1)
        ]
        work(progress)
        for helper in helpers:
            if not helper.cancel():
                helper.result()
        return [results[number] for number in range(len(items))]

    def run(self, jobs: Sequence[Callable[[], object]], progress: Progress | None = None) -> None:
        self.map(operator.call, jobs, progress)

    def _started(self) -> "ThreadPoolExecutor":
        if self._pool is None:
            # Imported late: it pulls in logging, which would slow `import boundpack`.
            from concurrent.futures import ThreadPoolExecutor

            self._pool = ThreadPoolExecutor(self.count - 1, "boundpack")
        return self._pool
