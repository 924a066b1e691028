"""A stream's header, and the directory that says where its parts lie."""

from dataclasses import dataclass, replace
from math import isfinite, prod
from typing import Self

import numpy as np

from ..binary import Reader, Writer, frame_layout
from ..errors import UnsupportedStreamError, expect
from ..sources import FIRST_READ, Source, open_source
from .boxes import Box, Shape, tile_counts
from .dtypes import TYPES, DType, Number, from_pattern, type_code, working_type

MAGIC, MODEL_MAGIC = b"\x89BPK", b"\x89BPM"
VERSION = 1
MOST_AXES = 64
MOST_PART_CELLS = 1 << 27

# A mode's place in this list is its code in a stream.
MODES = ("lossless", "abs_error", "range_error", "pointwise_error", "rmse", "psnr", "max_bytes")
RANGE_MODES = {"range_error": "abs_error", "psnr": "rmse"}  # and what each comes to

_BIG_ENDIAN, _MASKED, _REWRITABLE, _PARTED, _EMBEDDED, _NOTED = 1, 2, 4, 8, 16, 32


def read_frame(source: Source, start: int, stop: int, seed: int, name: str) -> tuple[Reader, int]:
    """The frame at `start`, which must end by `stop`, and where it does end."""
    data = source.read([(start, min(stop, start + FIRST_READ))]).tobytes()
    return _finish_frame(source, data, start, stop, seed, name)


def _finish_frame(
    source: Source, data: bytes, start: int, stop: int, seed: int, name: str
) -> tuple[Reader, int]:
    size = frame_layout(data)[1]
    expect(start + size <= stop, f"the {name} is damaged or cut short")
    if size > len(data):
        data += source.read([(start + len(data), start + size)]).tobytes()
    return Reader(data[:size], seed, name), start + size


@dataclass(frozen=True)
class Header:
    dtype: DType
    shape: Shape
    part_shape: Shape
    mode: str = "lossless"
    bound: float = 0.0  # as the user named it
    resolved: float = 0.0  # in the array's units, for the modes that depend on its range
    rewritable: bool = False
    fill: int | None = None  # the fill value's bit pattern, if this is a masked array
    model: bytes | None = None  # if one is embedded
    note: bytes = b""  # about the file that the array came from; decoding ignores it

    @property
    def part_counts(self) -> Shape:
        return tile_counts(self.shape, self.part_shape)

    @property
    def parts(self) -> int:
        return prod(self.part_counts)

    @property
    def fill_value(self) -> Number | None:
        return None if self.fill is None else from_pattern(self.fill, working_type(self.dtype))

    def part_box(self, number: int) -> Box:
        sides = []
        for length, size, count in reversed([*zip(self.shape, self.part_shape, self.part_counts)]):
            number, place = divmod(number, count)
            sides.append(slice(place * size, min(place * size + size, length)))
        return tuple(reversed(sides))

    def to_bytes(self) -> bytes:
        flags = (
            _BIG_ENDIAN * (self.dtype.str[0] == ">")
            + _MASKED * (self.fill is not None)
            + _REWRITABLE * self.rewritable
            + _PARTED * (self.parts > 1)
            + _EMBEDDED * (self.model is not None)
            + _NOTED * bool(self.note)
        )
        writer = Writer()
        writer.unsigned(VERSION, type_code(self.dtype), flags, len(self.shape), *self.shape)
        if self.parts > 1:
            writer.unsigned(*(size for size, n in zip(self.part_shape, self.shape) if n > 1))
        writer.unsigned(MODES.index(self.mode))
        if self.mode != "lossless":
            writer.real(self.bound)
        if self.mode in RANGE_MODES:
            writer.real(self.resolved)
        if self.fill is not None:
            writer.fixed(self.fill, self.dtype.itemsize)
        if self.model is not None:
            writer.unsigned(len(self.model))
            writer.data += self.model
        if self.note:
            writer.unsigned(len(self.note))
            writer.data += self.note
        return MAGIC + writer.frame(seed=0)

    @classmethod
    def read(cls, source: Source) -> tuple[Self, int]:
        """The header, and where it ends."""
        data = source.read([(0, min(source.size, FIRST_READ))]).tobytes()
        expect(data.startswith(MAGIC), "this is not a boundpack array stream")
        reader, end = _finish_frame(
            source, data[len(MAGIC) :], len(MAGIC), source.size, 0, "header"
        )
        if (version := reader.unsigned()) != VERSION:
            raise UnsupportedStreamError(
                f"the stream has format version {version}, and this boundpack reads {VERSION}: "
                "upgrade boundpack"
            )
        name, flags = TYPES[reader.unsigned(len(TYPES) - 1)], reader.unsigned(63)
        dtype = np.dtype(f"{'>' if flags & _BIG_ENDIAN else '<'}{name}")
        shape = tuple(reader.unsigned() for _ in range(reader.unsigned(MOST_AXES)))
        expect(prod(filter(None, shape)) * dtype.itemsize < 2**63, "the shape is impossibly large")
        part_shape = tuple(
            reader.unsigned(length, least=1) if flags & _PARTED and length > 1 else max(length, 1)
            for length in shape
        )
        expect(0 in shape or prod(part_shape) <= MOST_PART_CELLS, "the parts are too large")
        mode = MODES[reader.unsigned(len(MODES) - 1)]
        bound = reader.real() if mode != "lossless" else 0.0
        resolved = reader.real() if mode in RANGE_MODES else 0.0
        expect(all(isfinite(n) and n >= 0 for n in (bound, resolved)), "the bound is no number")
        fill = reader.fixed(dtype.itemsize) if flags & _MASKED else None
        model = reader.take(reader.unsigned()) if flags & _EMBEDDED else None
        note = reader.take(reader.unsigned()) if flags & _NOTED else b""
        reader.finish()
        rewritable = flags & _REWRITABLE > 0
        header = cls(dtype, shape, part_shape, mode, bound, resolved, rewritable, fill, model, note)
        expect(end + directory_size(header) <= source.size, "the stream is cut short")
        expect(header.parts or end == source.size, "the stream has bytes past its end")
        return header, end


def directory_size(header: Header) -> int:
    """The directory holds the start of every part but the first."""
    return 8 * max(header.parts - 1, 0)


def with_note(stream: bytes, note: bytes) -> bytes:
    """Unless it has one. No part depends on the header's bytes, so the parts only move."""
    header, end = Header.read(open_source(stream))
    if header.note:
        return stream
    head, stop = replace(header, note=note).to_bytes(), end + directory_size(header)
    starts = np.frombuffer(stream[end:stop], "<i8") + (len(head) - end)
    return b"".join([head, starts.astype("<u8").tobytes(), stream[stop:]])


def part_span(source: Source, header: Header, header_end: int, number: int) -> tuple[int, int]:
    """Where a part starts and stops. The part's own checksum and size vouch for the answer."""
    first, last = number == 0, number == header.parts - 1
    entries = (header_end + 8 * max(number - 1, 0), header_end + 8 * (number + (not last)))
    bounds: list[int] = source.read([entries]).view("<u8").tolist() if header.parts > 1 else []
    parts_start = header_end + directory_size(header)
    start, stop = [parts_start] * first + bounds + [source.size] * last
    expect(parts_start <= start <= stop <= source.size, "the stream is damaged or cut short")
    return start, stop
