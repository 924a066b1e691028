"""Writes the ZIP container around arrays that come in pieces."""

import itertools
import struct
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple, Self

from . import deflate, engines
from .npy import Header
from .pieces import Buffer

# Sizes and offsets from here on take ZIP64's fields. Deflate cannot double a member, so its
# raw size decides before its packed size is known.
_WIDE_SIZE, _WIDE_COUNT = 1 << 31, 0xFFFF
_ELSEWHERE = 0xFFFFFFFF
_SIZES_FOLLOW, _UTF8 = 1 << 3, 1 << 11
_DATE = 1 << 5 | 1  # the first of January 1980, so that equal arrays give equal bytes
_MADE_ON_UNIX, _PERMISSIONS = 3 << 8, 0o600 << 16


class Piece(NamedTuple):
    buffers: list[Buffer]
    crc: int
    size: int

    @classmethod
    def of(cls, data: Buffer, level: int) -> Self:
        """Level 0 stores it, and such a piece still refers to `data`."""
        buffers: list[Buffer] = [*deflate.deflated(data, level)] if level else [data]
        return cls(buffers, engines.zlib.crc32(data), len(data))


@dataclass
class _Entry:
    name: bytes
    size: int
    offset: int
    crc: int = 0
    packed: int = 0

    def include(self, piece: Piece) -> None:
        self.crc = deflate.joined_crc(self.crc, piece.crc, piece.size)
        self.packed += sum(map(len, piece.buffers))


def _zip64(*values: int) -> bytes:
    return struct.pack(f"<HH{len(values)}Q", 1, 8 * len(values), *values) if values else b""


class Archive:
    """If `streamed`, each piece is written as it comes, and a member's sizes follow it."""

    def __init__(self, write: Callable[[Buffer], object], compress: bool, streamed: bool) -> None:
        self._write, self._compress, self._streamed = write, compress, streamed
        self._entries: list[_Entry] = []
        self._at = 0

    def _put(self, *buffers: Buffer) -> None:
        for buffer in buffers:
            self._write(buffer)
            self._at += len(buffer)

    def _shared_fields(self, entry: _Entry, wide: bool, extra: bytes) -> bytes:
        """The run of fields that a local header and the directory have in common."""
        sizes = (_ELSEWHERE, _ELSEWHERE) if wide else (entry.packed, entry.size)
        how = 45 if extra else 20, _UTF8 | _SIZES_FOLLOW * self._streamed, 8 * self._compress
        return struct.pack(
            "<5H3I2H", *how, 0, _DATE, entry.crc, *sizes, len(entry.name), len(extra)
        )

    def _put_header(self, entry: _Entry, wide: bool) -> None:
        extra = _zip64(entry.size, entry.packed) if wide else b""
        self._put(b"PK\3\4" + self._shared_fields(entry, wide, extra) + entry.name + extra)

    def add(self, key: str, header: Header, cells: Iterable[Piece]) -> None:
        name, first = (
            f"{key}.npy".encode(),
            Piece.of(header.to_bytes(), deflate.FASTEST * self._compress),
        )
        size, pieces = first.size + header.nbytes, itertools.chain([first], cells)
        end, wide = deflate.END * self._compress, size >= _WIDE_SIZE
        self._entries.append(entry := _Entry(name, size, self._at, packed=len(end)))
        if self._streamed:
            self._put_header(_Entry(name, 0, 0), wide)
            for piece in pieces:
                entry.include(piece)
                self._put(*piece.buffers)
            layout = "<IQQ" if wide else "<III"
            self._put(end + b"PK\7\x08" + struct.pack(layout, entry.crc, entry.packed, size))
        else:
            for piece in (made := list(pieces)):
                entry.include(piece)
            self._put_header(entry, wide)
            self._put(*(it for piece in made for it in piece.buffers), end)

    def close(self) -> None:
        start, count = self._at, len(self._entries)
        for entry in self._entries:
            wide, far = entry.size >= _WIDE_SIZE, entry.offset >= _WIDE_SIZE
            extra = _zip64(*(entry.size, entry.packed) * wide, *(entry.offset,) * far)
            self._put(
                struct.pack("<4sH", b"PK\1\2", _MADE_ON_UNIX | 45)
                + self._shared_fields(entry, wide, extra)
                + struct.pack("<3H2I", 0, 0, 0, _PERMISSIONS, _ELSEWHERE if far else entry.offset)
                + entry.name
                + extra
            )
        totals = count, count, self._at - start, start
        if count >= _WIDE_COUNT or self._at >= _WIDE_SIZE:
            self._put(
                struct.pack("<4sQ2H2I4Q", b"PK\6\6", 44, 45, 45, 0, 0, *totals)
                + struct.pack("<4sIQI", b"PK\6\7", 0, self._at, 1)
            )
        narrow = map(min, totals, (0xFFFF, 0xFFFF, _ELSEWHERE, _ELSEWHERE))
        self._put(struct.pack("<4s4H2IH", b"PK\5\6", 0, 0, *narrow, 0))
