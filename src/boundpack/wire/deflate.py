"""Deflate in pieces that threads make apart, and inflate in pieces that bound its output."""

import zlib
from collections.abc import Iterable, Iterator
from functools import lru_cache

from .._util.arguments import whole_number
from ..errors import CorruptStreamError, expect
from . import engines
from .pieces import Buffer

PIECE = 1 << 19  # bytes; each piece starts without history, which costs little at this size
END = b"\x03\x00"  # an empty final block
RAW, WITH_ADLER = -15, 15  # zlib's names for the two framings

FASTEST = 1  # of the levels that compress

_ENGINE_LEVEL = 2  # ISA-L's best trade, and near zlib's fastest
_FEED = 1 << 16
_POLYNOMIAL, _ONE = 0xEDB88320, 1 << 31
_ADLER_PRIME = 65521


def checked_level(level: int) -> int:
    return whole_number("level", level, 0, 9)


def deflated(data: Buffer, level: int) -> list[bytes]:
    """Whole blocks that end on a byte, so that any others, or END, may follow."""
    engine, level = (engines.zlib, _ENGINE_LEVEL) if level == FASTEST else (zlib, level)
    compressor = engine.compressobj(level, engine.DEFLATED, RAW)
    return [compressor.compress(data), compressor.flush(engine.Z_SYNC_FLUSH)]


class Inflater:
    """Reads like a file, and never inflates more than is asked for."""

    def __init__(self, buffers: Iterable[memoryview], framing: int, name: str) -> None:
        self._stream, self._name = engines.zlib.decompressobj(framing), name
        # In small slices, since each call copies the input that it leaves.
        self._input: Iterator[memoryview] = (
            it[at : at + _FEED] for it in buffers for at in range(0, len(it), _FEED)
        )

    def _some(self, most: int) -> bytes:
        stream = self._stream
        while not stream.eof:
            fed = stream.unconsumed_tail or next(self._input, b"")
            try:
                data: bytes = stream.decompress(fed, most)
            except engines.zlib.error as error:
                raise CorruptStreamError(f"{self._name} is damaged: {error}") from None
            if data:
                return data
            expect(fed or stream.eof, f"{self._name} is cut short")
        return b""

    def read(self, size: int) -> bytes:
        """Fewer bytes only at the end."""
        found = []
        while size and (data := self._some(size)):
            found.append(data)
            size -= len(data)
        return b"".join(found)


def joined_crc(first: int, second: int, second_size: int) -> int:
    return _product(first, _shift(second_size)) ^ second


def joined_adler(first: int, second: int, second_size: int) -> int:
    carried = (first & 0xFFFF) - 1
    high = (first >> 16) + (second >> 16) + second_size * carried
    return high % _ADLER_PRIME << 16 | (carried + (second & 0xFFFF)) % _ADLER_PRIME


def _product(a: int, b: int) -> int:
    """Of polynomials modulo CRC-32's, with the constant term in the top bit."""
    product = 0
    while a:
        product ^= b * (a >> 31)
        a, b = a << 1 & 0xFFFFFFFF, b >> 1 ^ _POLYNOMIAL * (b & 1)
    return product


@lru_cache(256)
def _shift(size: int) -> int:
    """What appending that many zero bytes multiplies by."""
    if size < 2:
        return _ONE >> 8 * size
    half = _shift(size // 2)
    return _product(_product(half, half), _ONE >> 8 * (size % 2))
