"""A bundle's file of cumulative counts, in MeshCore's layout. docs/tiny-format.md specifies it."""

import struct
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ..errors import UnsupportedStreamError, expect

Ints = NDArray[np.int32]

PROBABILITY_BITS, DIGIT_BITS = 16, 2
SKIPPED = -1  # the row of a symbol that is zero, and is not written

_MAGIC, _VERSION, _END = b"AEICCDF\1", 1, b"END\0"
_MAPPING = struct.Struct("<4s2dI2f")
_MAX_STREAMS, _MAX_OFFSET = 16, 1 << 15


class Row(NamedTuple):
    """Slot 0 is the symbol `offset`. The last slot is the escape."""

    offset: int
    counts: list[int]  # cumulative, from 0 to 2^16


class Tables(NamedTuple):
    streams: int  # the coders that share each array
    hyper: list[Row]
    latent: list[Row]
    # From a scale to a row of `latent`.
    least_log: float
    log_step: float
    skip_below: float = 0.0
    floor: float = 1e-5

    def rows_of(self, scales: NDArray[np.float32]) -> Ints:
        """In float32, as AEIC does it."""
        scales = np.fmax(scales, np.float32(self.floor))
        places = (np.log(scales) - np.float32(self.least_log)) / np.float32(self.log_step)
        rows = np.clip(places, 0, len(self.latent) - 1).astype(np.int32)
        return np.where(scales < np.float32(self.skip_below), np.int32(SKIPPED), rows)

    def to_bytes(self) -> bytes:
        parts = [
            _MAGIC,
            struct.pack("<5I", _VERSION, PROBABILITY_BITS, DIGIT_BITS, self.streams, 2),
        ]
        for group in (self.hyper, self.latent):
            lengths = [len(it.counts) for it in group]
            numbers = [len(group), max(lengths), *lengths, *(it.offset for it in group)]
            for row in group:
                numbers += row.counts + [0] * (max(lengths) - len(row.counts))
            parts.append(np.array(numbers, "<i4").tobytes())
        count = len(self.latent)
        mapping = self.least_log, self.log_step, count, self.skip_below, self.floor
        scales = np.exp(self.least_log + self.log_step * np.arange(count)).astype("<f4")
        return b"".join([*parts, _MAPPING.pack(b"IDXP", *mapping), scales.tobytes(), _END])

    @classmethod
    def parse(cls, data: bytes) -> Self:
        expect(data.startswith(_MAGIC), "this is not a file of tables")
        at = len(_MAGIC)

        def numbers(count: int) -> Ints:
            nonlocal at
            expect(0 <= 4 * count <= len(data) - at, "the file of tables is cut short")
            at += 4 * count
            return np.frombuffer(data[at - 4 * count : at], "<i4")

        def group() -> list[Row]:
            count, width = numbers(2).tolist()
            expect(count > 0 and width > 2, "a group of tables is empty")
            lengths, offsets = numbers(count).tolist(), numbers(count).tolist()
            return list(map(_row, numbers(count * width).reshape(count, width), lengths, offsets))

        *kind, streams, groups = numbers(5).tolist()
        if [*kind, groups] != [_VERSION, PROBABILITY_BITS, DIGIT_BITS, 2]:
            raise UnsupportedStreamError("the tables are of a kind that needs a newer boundpack")
        expect(0 < streams <= _MAX_STREAMS, "the tables name an impossible number of streams")
        hyper, latent = group(), group()
        mark, least_log, log_step, count, skip_below, floor = _MAPPING.unpack(
            numbers(_MAPPING.size // 4).tobytes()
        )
        sound = abs(least_log) < 80 and 1e-6 < log_step < 80 and 0 <= skip_below < 1e30
        sound &= mark == b"IDXP" and count == len(latent) and 1e-30 < floor < 1e30
        expect(sound, "the tables' mapping of scales is damaged")
        expect(data[at + 4 * count :] == _END, "the file of tables does not end as it should")
        return cls(streams, hyper, latent, least_log, log_step, skip_below, floor)


def _row(padded: Ints, length: int, offset: int) -> Row:
    counts = padded[:length].astype(np.int64)
    sound = 2 < length <= len(padded) and abs(offset) <= _MAX_OFFSET and not padded[length:].any()
    rises = sound and (counts[0], counts[-1]) == (0, 1 << PROBABILITY_BITS)
    expect(rises and (np.diff(counts) > 0).all(), "a row of the tables does not rise to 65,536")
    return Row(offset, counts.tolist())
