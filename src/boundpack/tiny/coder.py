"""AEIC's rANS coder, with its escapes and its container. docs/tiny-format.md specifies them."""

import itertools
from bisect import bisect_right
from collections.abc import Sequence

import numpy as np

from ..errors import expect
from .tables import DIGIT_BITS, PROBABILITY_BITS, SKIPPED, Ints, Row

_LOW, _SLOTS = 1 << 23, 1 << PROBABILITY_BITS
_BASE = 1 << DIGIT_BITS
_MAX_DIGITS, _MIN_SYMBOL, _MAX_SYMBOL = 9, -(1 << 15), (1 << 15) - 1
_DERAILED = (
    "the photo is damaged, or was made with another bundle or on a device that rounds otherwise"
)


def _shares(count: int, streams: int) -> list[slice]:
    starts = [count // streams * it for it in range(streams)]
    return list(map(slice, starts, [*starts[1:], count]))


class Encoder:
    def __init__(self, streams: int) -> None:
        # Each step is a start, a count, and the bits of their total.
        self._steps: list[list[tuple[int, int, int]]] = [[] for _ in range(streams)]

    def add(self, symbols: Ints, rows: Ints, table: Sequence[Row]) -> None:
        if symbols.min() < _MIN_SYMBOL or symbols.max() > _MAX_SYMBOL:
            raise ValueError("the sender graph gave a symbol beyond 16 bits: check the bundle")
        for steps, share in zip(self._steps, _shares(len(symbols), len(self._steps))):
            coded = rows[share] != SKIPPED
            for symbol, row in zip(symbols[share][coded].tolist(), rows[share][coded].tolist()):
                offset, counts = table[row]
                value, escape = symbol - offset, len(counts) - 2
                slot = value if 0 <= value < escape else escape
                steps.append((counts[slot], counts[slot + 1] - counts[slot], PROBABILITY_BITS))
                if slot == escape:
                    number = -2 * value - 1 if value < 0 else 2 * (value - escape)
                    steps += [(it, 1, DIGIT_BITS) for it in _digits(number)]

    def finish(self, check: int = 0) -> list[bytes]:
        """A decoder's state ends `check` above its least value, which costs no bytes."""
        streams = []
        for steps in self._steps:
            state, out = _LOW + check, bytearray()
            for start, count, bits in reversed(steps):
                while state >= count << 31 - bits:
                    out.append(state & 255)
                    state >>= 8
                state = (state // count << bits) + state % count + start
            streams.append(state.to_bytes(4, "little") + out[::-1])
        return streams


def _digits(number: int) -> list[int]:
    count = -(-number.bit_length() // DIGIT_BITS)
    full, rest = divmod(count, _BASE - 1)
    return (
        [_BASE - 1] * full + [rest] + [(number >> DIGIT_BITS * it) % _BASE for it in range(count)]
    )


class _Stream:
    def __init__(self, data: bytes) -> None:
        self.state, self.rest = int.from_bytes(data[:4], "little"), iter(data[4:])
        expect(len(data) >= 4 and _LOW <= self.state < _LOW << 8, _DERAILED)

    def _refill(self, state: int) -> None:
        while state < _LOW:
            expect((byte := next(self.rest, -1)) >= 0, _DERAILED)
            state = state << 8 | byte
        self.state = state

    def _digit(self) -> int:
        state, digit = divmod(self.state, _BASE)
        self._refill(state)
        return digit

    def symbol(self, row: Row) -> int:
        (offset, counts), (turns, place) = row, divmod(self.state, _SLOTS)
        slot = bisect_right(counts, place) - 1
        self._refill((counts[slot + 1] - counts[slot]) * turns + place - counts[slot])
        if slot < len(counts) - 2:
            return slot + offset
        count = digit = self._digit()
        while digit == _BASE - 1 and count <= _MAX_DIGITS:
            count += (digit := self._digit())
        expect(count <= _MAX_DIGITS, _DERAILED)
        number = sum(self._digit() << DIGIT_BITS * it for it in range(count))
        symbol = offset + (-(number + 1) // 2 if number % 2 else slot + number // 2)
        expect(_MIN_SYMBOL <= symbol <= _MAX_SYMBOL, _DERAILED)
        return symbol


class Decoder:
    def __init__(self, streams: Sequence[bytes]) -> None:
        self._streams = list(map(_Stream, streams))

    def take(self, rows: Ints, table: Sequence[Row]) -> Ints:
        symbols = np.zeros(len(rows), np.int32)
        for stream, share in zip(self._streams, _shares(len(rows), len(self._streams))):
            coded = rows[share] != SKIPPED
            symbols[share][coded] = [stream.symbol(table[it]) for it in rows[share][coded].tolist()]
        return symbols

    def finish(self, check: int = 0) -> None:
        for stream in self._streams:
            expect(stream.state == _LOW + check and next(stream.rest, None) is None, _DERAILED)


def pack(streams: Sequence[bytes]) -> bytes:
    is_short = all(len(it) <= 0xFFFF for it in streams[:-1])
    sizes = (len(it).to_bytes(2 if is_short else 4, "little") for it in streams[:-1])
    return b"".join([bytes([len(streams) - 1 << 4 | is_short]), *sizes, *streams])


def unpack(payload: bytes, count: int) -> list[bytes]:
    expect(payload and payload[0] >> 4 == count - 1, f"the payload does not hold {count} streams")
    width = 2 if payload[0] & 15 == 1 else 4
    first = 1 + width * (count - 1)
    sizes = (int.from_bytes(payload[at : at + width], "little") for at in range(1, first, width))
    starts = list(itertools.accumulate(sizes, initial=first))
    expect(starts[-1] <= len(payload), "the payload is cut short")
    return [payload[start:stop] for start, stop in itertools.pairwise([*starts, len(payload)])]
