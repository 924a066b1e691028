"""A message as a list of buffers, which threads copy into one `bytes`."""

import io
import itertools
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from .. import _native
from .._util.workers import Workers

Buffer = bytes | bytearray | memoryview
# Some bytes of a message: how many, and what makes them.
Stretch = tuple[int, Callable[[], Iterable[Buffer]]]

_WINDOW = 3 << 17  # a multiple of 3, for base64, that stays in the cache
_MIN_CHUNK, _MAX_CHUNK = 1 << 15, 1 << 20  # bytes


def view_of(data: Any, name: str) -> memoryview:
    try:
        view = memoryview(data)
    except TypeError:
        raise TypeError(f"{name} must be bytes, not {type(data).__name__}") from None
    return view.cast("B") if view.c_contiguous and view.nbytes else memoryview(view.tobytes())


class Pieces:
    def __init__(self, buffers: Iterable[Buffer]) -> None:
        self._views = [memoryview(it) for it in buffers]
        self._starts = [0, *itertools.accumulate(map(len, self._views))]

    def __len__(self) -> int:
        return self._starts[-1]

    def stretches(self) -> Iterator[Stretch]:
        for start in range(0, len(self), _WINDOW):
            stop = min(start + _WINDOW, len(self))
            yield stop - start, self._window(start, stop).__iter__

    def _window(self, start: int, stop: int) -> list[memoryview]:
        views, number = [], bisect_right(self._starts, start) - 1
        while (first := self._starts[number]) < stop:
            views.append(self._views[number][max(start - first, 0) : stop - first])
            number += 1
        return views

    def joined(self, workers: Workers) -> bytes:
        return assemble(list(self.stretches()), workers)


def stretches_of(buffers: Iterable[Buffer]) -> list[Stretch]:
    """One for each buffer, as it is, unless that is too long to go out at once."""
    stretches: list[Stretch] = []
    for buffer in buffers:
        is_long = len(buffer) > _MAX_CHUNK
        stretches += Pieces([buffer]).stretches() if is_long else [(len(buffer), [buffer].__iter__)]
    return stretches


def chunks_of(stretches: list[Stretch]) -> Iterator[bytes]:
    """Empties the list as it goes. Short buffers are joined, and other bytes are not copied."""
    stretches.reverse()
    short: list[Buffer] = []
    while stretches:
        for buffer in stretches.pop()[1]():
            if short and sum(map(len, short)) + len(buffer) >= _MIN_CHUNK:
                yield b"".join(short)
                short.clear()
            if len(buffer) < _MIN_CHUNK:
                short += [buffer] * bool(buffer)
            else:
                yield bytes(buffer)
    if short:
        yield b"".join(short)


def assemble(stretches: Sequence[Stretch], workers: Workers) -> bytes:
    starts = [0, *itertools.accumulate(size for size, _ in stretches)]
    # BytesIO adopts these untouched pages, and hands them back uncopied once no view is left.
    message = io.BytesIO(bytes(starts[-1]))
    target = np.frombuffer(message.getbuffer(), np.uint8)
    _native.prefer_huge_pages(target)

    def fill(number: int) -> None:
        at = starts[number]
        for buffer in stretches[number][1]():
            target[at : at + len(buffer)] = np.frombuffer(buffer, np.uint8)
            at += len(buffer)

    workers.map(fill, range(len(stretches)))
    target = np.empty(0, np.uint8)
    return message.getvalue()
