"""Reads an npz archive from a sender who is not trusted."""

import io
import math
import struct
import zipfile
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._util.workers import Workers
from ..errors import CorruptStreamError, LimitError, UnsupportedStreamError, expect
from . import deflate, engines
from .limits import MAX_ARRAY_BYTES, MAX_ARRAYS, within
from .npy import Header
from .pieces import Buffer, view_of

_LOCAL_HEADER = struct.Struct("<4s22x2H")
_END_BYTES, _MAX_EMPTY_CELLS = 22, 1 << 16
_ENTRY_BYTES, _TAIL_BYTES = 512, 1 << 17  # ample, for a directory's entry and for its comment


def read_npz(
    data: Buffer,
    *,
    max_bytes: int = MAX_ARRAY_BYTES,
    max_arrays: int = MAX_ARRAYS,
    threads: int | None = None,
) -> dict[str, NDArray[Any]]:
    """All of an archive's arrays, which share no memory with `data`.

    `max_bytes` limits their size together. Both limits are checked before anything is inflated.
    """
    view = view_of(data, "an npz archive")
    within(0, max_arrays, "max_arrays", "an archive has at least {} arrays")
    try:
        with zipfile.ZipFile(
            _Directory(data if isinstance(data, bytes) else view, max_arrays)
        ) as archive:
            listed = archive.infolist()
    except (zipfile.BadZipFile, ValueError, OverflowError, NotImplementedError) as error:
        raise CorruptStreamError(f"this is not an npz archive, or is cut short: {error}") from None
    expect(_stated_count(view) in (len(listed) & 0xFFFF, 0xFFFF), "the directory is damaged")
    entries = [it for it in listed if it.file_size or not it.filename.endswith("/")]
    within(len(entries), max_arrays, "max_arrays", "the archive has {} arrays")
    within(sum(it.file_size for it in entries), max_bytes, "max_bytes", "the arrays take {} bytes")
    expect(sum(it.compress_size for it in entries) <= len(view), "the archive's members overlap")
    names = [it.filename.removesuffix(".npy") for it in entries]
    expect(len(set(names)) == len(names), "the archive has two arrays of one name")
    with Workers(threads) as workers:
        return dict(zip(names, workers.map(lambda it: _Member(view, it).array(), entries)))


def _stated_count(archive: memoryview) -> int:
    """zipfile ignores it, and so would lose the entries that a damaged length skips."""
    tail = archive[-_TAIL_BYTES:].tobytes()
    at = tail.rfind(b"PK\5\6", 0, len(tail) - _END_BYTES + 4)
    return int.from_bytes(tail[at + 10 : at + 12], "little")


class _Directory(io.BytesIO):
    """zipfile reads the directory whole, so this refuses a huge one before it is parsed."""

    def __init__(self, data: Buffer, max_arrays: int) -> None:
        super().__init__(data)
        self._max_arrays = max_arrays

    def read(self, size: int | None = -1) -> bytes:
        if (size or 0) > _TAIL_BYTES + _ENTRY_BYTES * self._max_arrays:
            raise LimitError(
                f"the archive's directory takes {size:,} bytes, "
                f"too many when max_arrays is {self._max_arrays:,}"
            )
        return super().read(size)


class _Member:
    def __init__(self, archive: memoryview, entry: zipfile.ZipInfo) -> None:
        self._entry, self._name = entry, f"the member {entry.filename[:80]!r}"
        if entry.flag_bits & 1 or entry.compress_type not in (0, zipfile.ZIP_DEFLATED):
            raise UnsupportedStreamError(f"{self._name} is encrypted, or packed without deflate")
        at, misplaced = entry.header_offset, f"{self._name} is not where the directory says"
        expect(0 <= at <= len(archive) - _LOCAL_HEADER.size, misplaced)
        magic, name_size, extra_size = _LOCAL_HEADER.unpack_from(archive, at)
        name = archive[at + _LOCAL_HEADER.size :][:name_size].tobytes()
        encoding = "utf-8" if entry.flag_bits & 1 << 11 else "cp437"
        expect(magic == b"PK\3\4" and name == entry.orig_filename.encode(encoding), misplaced)
        packed = archive[at + _LOCAL_HEADER.size + name_size + extra_size :][: entry.compress_size]
        self._source = (
            deflate.Inflater([packed], deflate.RAW, self._name)
            if entry.compress_type
            else _Stored(packed)
        )
        self._left, self._crc = entry.file_size, 0

    def _take(self, size: int) -> bytes | memoryview:
        data = self._source.read(min(size, self._left))
        expect(len(data) == size, f"{self._name} is cut short")
        self._left, self._crc = self._left - size, engines.zlib.crc32(data, self._crc)
        return data

    def array(self) -> NDArray[Any]:
        header = Header.read(self._take, self._name)
        (dtype, shape, turned), size = header, header.nbytes
        expect(size == self._left, f"{self._name} does not have the size that its header gives")
        if not size and math.prod(shape) > _MAX_EMPTY_CELLS:
            raise LimitError(f"{self._name} has {math.prod(shape):,} cells that hold nothing")
        cells = np.empty(size, np.uint8)
        for at in range(0, size, deflate.PIECE):
            piece = cells[at : at + deflate.PIECE]
            piece[:] = np.frombuffer(self._take(len(piece)), np.uint8)
        intact = not self._source.read(1) and self._crc == self._entry.CRC
        expect(intact, f"{self._name} is damaged: its checksum does not match")
        try:
            return np.ndarray(shape, dtype, cells, order="F" if turned else "C")
        except (ValueError, OverflowError):
            raise CorruptStreamError(f"{self._name} has an impossible shape") from None


class _Stored:
    def __init__(self, data: memoryview) -> None:
        self._rest = data

    def read(self, size: int) -> memoryview:
        data, self._rest = self._rest[:size], self._rest[size:]
        return data
