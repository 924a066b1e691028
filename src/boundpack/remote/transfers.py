"""Requests that run beside the caller, in bounded memory."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from threading import Event
from typing import Self

_THREADS = 8
_MAX_WAITING = 64
_MAX_BYTES = 64 << 20


class Transfers:
    """None is under way once the block has ended, so nothing arrives after a clean-up.

    After an error or a signal it sets `halt`, which ends the retries of those that have begun.
    """

    def __init__(self, halt: Event, parallel: bool = True) -> None:
        self._halt, self._pool = halt, ThreadPoolExecutor(_THREADS if parallel else 1)
        self._pending: deque[tuple[Future[object], int]] = deque()
        self._bytes = 0

    def start(self, request: Callable[[], object], nbytes: int = 0) -> None:
        """`nbytes` is the memory that it holds. This may raise an earlier one's error."""
        while self._pending and (
            self._pending[0][0].done()
            or len(self._pending) >= _MAX_WAITING
            or self._bytes + nbytes > _MAX_BYTES
        ):
            self._finish_oldest()
        self._pending.append((self._pool.submit(request), nbytes))
        self._bytes += nbytes

    def _finish_oldest(self) -> None:
        future, nbytes = self._pending.popleft()
        self._bytes -= nbytes
        future.result()

    def finish(self) -> None:
        while self._pending:
            self._finish_oldest()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *exception: object) -> None:
        finished = False
        try:
            if kind is None:
                self.finish()
                finished = True
        finally:
            if not finished:
                self._halt.set()
            self._pool.shutdown(cancel_futures=True)


def uninterrupted(job: Callable[[], object]) -> None:
    """A signal takes effect only when the job is done, unless a second one follows."""
    with ThreadPoolExecutor(1) as pool:
        pool.submit(job).result()
