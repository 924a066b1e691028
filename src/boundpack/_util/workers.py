"""Threads that live for one call of the library."""

import _thread
import operator
import os
from collections.abc import Callable, Sequence
from queue import SimpleQueue
from typing import Generic, Self, TypeVar

from .arguments import whole_number
from .progress import Progress

Item = TypeVar("Item")
Result = TypeVar("Result")
Job = Callable[[], object]


def thread_count(threads: int | None) -> int:
    if threads is None:
        usable = getattr(os, "sched_getaffinity", None)
        return len(usable(0)) if usable else os.cpu_count() or 1
    return min(whole_number("threads", threads), 2**31 - 1)  # which the core takes as an int


class _Batch(Generic[Item, Result]):
    """Items that any thread may take. After an exception, no further one is started."""

    def __init__(self, job: Callable[[Item], Result], items: Sequence[Item]) -> None:
        self._job, self._items = job, items
        self._waiting = list(reversed(range(len(items))))
        self._helping: list[_thread.LockType] = []
        self._errors: list[BaseException] = []
        self._results: dict[int, Result] = {}

    def _work(self, progress: Progress | None) -> None:
        while True:
            try:
                number = self._waiting.pop()
            except IndexError:
                return
            self._results[number] = self._job(self._items[number])
            if progress is not None:
                progress.report(len(self._results) / len(self._items))

    def help(self) -> None:
        with (busy := _thread.allocate_lock()):
            self._helping.append(busy)
            try:
                self._work(None)
            except BaseException as error:
                self._waiting.clear()
                self._errors.append(error)

    def lead(self, progress: Progress | None) -> list[Result]:
        try:
            self._work(progress)
        finally:
            self._waiting.clear()
            for busy in self._helping:
                busy.acquire()
        if self._errors:
            raise self._errors[0]
        return [self._results[number] for number in range(len(self._items))]


class Workers:
    """The calling thread works too, and is the only one that reports progress.

    A decode can take a few milliseconds, so helpers are started and ended without waiting for
    them, which ThreadPoolExecutor cannot do.
    """

    def __init__(self, threads: int | None = 1) -> None:
        self.count = thread_count(threads)
        self._helpers = 0
        self._calls: SimpleQueue[Job | None] = SimpleQueue()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        for _ in range(self._helpers):
            self._calls.put(None)

    def map(
        self,
        job: Callable[[Item], Result],
        items: Sequence[Item],
        progress: Progress | None = None,
    ) -> list[Result]:
        if progress is None and (self.count == 1 or len(items) == 1):
            return list(map(job, items))
        batch = _Batch(job, items)
        for helper in range(min(self.count, len(items)) - 1):
            if helper == self._helpers:
                try:
                    _thread.start_new_thread(_serve, (self._calls,))
                except RuntimeError:  # at exit, or past the system's limit: fewer do the same work
                    break
                self._helpers += 1
            self._calls.put(batch.help)
        return batch.lead(progress)

    def run(self, jobs: Sequence[Job], progress: Progress | None = None) -> None:
        self.map(operator.call, jobs, progress)


def _serve(calls: "SimpleQueue[Job | None]") -> None:
    while call := calls.get():
        call()
        del call  # an idle helper must not keep a batch's arrays alive
