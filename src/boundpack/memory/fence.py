"""Counts a buffer's GPU writes, and waits for those that are not done."""

import threading
from typing import Any


def _is_done(event: Any) -> bool:
    return bool(event.query() if hasattr(event, "query") else event.done)


class Fence:
    """An event is CuPy's or PyTorch's: it has `synchronize()`, and `done` or `query()`."""

    def __init__(self) -> None:
        self.value = 0
        self._events: tuple[Any, ...] = ()  # writes on different streams end in any order
        self._lock = threading.Lock()

    def advance(self, event: Any = None, value: int | None = None) -> int:
        """Without an event, the write is over already."""
        with self._lock:
            self._events = tuple(it for it in self._events if not _is_done(it))
            self._events += () if event is None else (event,)
            self.value = self.value + 1 if value is None else max(self.value, value)
            return self.value

    @property
    def pending(self) -> bool:
        return not all(map(_is_done, self._events))

    def wait(self, blocking: bool = True) -> None:
        if not blocking and self.pending:
            raise BlockingIOError("a GPU is still writing to the tensor")
        for event in self._events if blocking else ():
            event.synchronize()


def is_event(candidate: Any) -> bool:
    asks = hasattr(candidate, "query") or hasattr(type(candidate), "done")
    stream = hasattr(candidate, "wait_event")
    return asks and hasattr(candidate, "synchronize") and not stream
