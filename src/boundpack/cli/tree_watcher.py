"""Shows a run over a tree: its progress, and each file that fails."""

from contextlib import ExitStack
from typing import Any, Self

from ..archive.trees import Item
from .messages import complain, one_line, progress_bar, warn

_MAX_KINDS = 100  # of warnings that are shown
_MAX_KEPT = 10_000  # failures for JSON; standard error has them all


class TreeWatcher:
    def __init__(self, label: str, quiet: bool) -> None:
        self._label, self._quiet, self._stack = label, quiet, ExitStack()
        self._bar: Any = None
        self._files = self._ended = 0
        self._counted: dict[str, float] = {}  # bytes, of the files in hand
        self._repeats: dict[str, int] = {}
        self.failed, self.failures, self.warnings = 0, list[dict[str, str]](), list[str]()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._stack.close()
        for text, count in self._repeats.items():
            if count:
                self.warn(f"so it is with {count:,} more: {text}")

    def begin(self, files: int, nbytes: int) -> None:
        self._files = files
        self._bar = self._stack.enter_context(progress_bar(self._label, self._quiet, nbytes))

    def start(self, path: str) -> None:
        self._counted[path] = 0
        self._show(path, 0)

    def advance(self, job: Any, fraction: float) -> None:
        path, done = job.item.path, fraction * job.item.size
        more, self._counted[path] = done - self._counted.get(path, 0), done
        self._show(path, more)

    def end(self, item: Item, action: str) -> None:
        self._ended += 1
        self._show(item.path, item.size - self._counted.pop(item.path, 0))

    def _show(self, path: str, more_bytes: float) -> None:
        text = f"{self._ended:,} of {self._files:,} files, {one_line(path)}"
        self._bar.set_postfix_str(text, refresh=False)
        self._bar.update(max(more_bytes, 0))

    def fail(self, path: str, why: str) -> None:
        self.failed += 1
        self.failures += [{"path": path, "fault": why}] * (self.failed <= _MAX_KEPT)
        complain(f"{path}: {why}")

    def warn(self, text: str) -> None:
        self.warnings.append(text)
        warn(text)

    def warn_of_file(self, path: str, text: str) -> None:
        if text in self._repeats:
            self._repeats[text] += 1
        elif len(self._repeats) < _MAX_KINDS:
            self._repeats[text] = 0
            self.warn(f"{path}: {text}")
        else:
            warn(f"{path}: {text}")

    def said(self) -> dict[str, Any]:
        return {"ok": not self.failed, "failures": self.failures, "warnings": self.warnings}
