"""What a run over a tree tells while it works."""

from typing import Any, Protocol

from .trees import Item


class Watcher(Protocol):
    def begin(self, files: int, nbytes: int) -> None: ...

    def start(self, path: str) -> None: ...

    def advance(self, job: Any, fraction: float) -> None:
        """The job's `item` is the file."""

    def end(self, item: Item, action: str) -> None: ...

    def fail(self, path: str, why: str) -> None: ...

    def warn(self, text: str) -> None: ...

    def warn_of_file(self, path: str, text: str) -> None: ...
