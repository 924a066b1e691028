"""Tells the stream that was opened from another that has since taken its place."""

from contextlib import suppress
from itertools import pairwise

import numpy as np

from .._util.binary import frame_layout
from .._util.sources import WORD, Landmarks, Source
from ..errors import CorruptStreamError
from .header import MAGIC, Header

_FRAME_HEAD = 6  # bytes, which give a frame's length


def find_landmarks(source: Source, header: Header) -> Landmarks:
    """The directory, and each frame's length and checksum, which covers those of its blocks.

    That takes four requests, however many parts there are.
    """
    ((_, header_end),) = frames = _frames(source, [len(MAGIC)])
    entries = range(header_end, header_end + 8 * max(header.all_parts - 1, 0), 8)
    directory = source.read([(entries.start, entries.stop)]).view("<u8").tolist()
    frames += _frames(source, [entries.stop, *directory] if header.parts else [])
    places = {*entries, *(at for start, stop in frames for at in (start, stop - WORD))}
    # What is damaged raises once it is read, and the other parts stay readable.
    kept = [
        a for a, b in pairwise([*sorted(places), source.size]) if a + WORD <= min(b, source.size)
    ]
    words = source.read([(at, at + WORD) for at in kept]).view("<u4")
    return Landmarks(source.size, np.array(kept, np.int64), words.copy())


def _frames(source: Source, starts: list[int]) -> list[tuple[int, int]]:
    starts = sorted(it for it in starts if it + _FRAME_HEAD <= source.size)
    heads, frames = source.read([(it, it + _FRAME_HEAD) for it in starts]), []
    for start, head in zip(starts, heads.reshape(-1, _FRAME_HEAD)):
        with suppress(CorruptStreamError):
            frames.append((start, start + frame_layout(head)[1]))
    return frames
