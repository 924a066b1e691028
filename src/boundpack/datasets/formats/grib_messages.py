"""Finds the messages of a GRIB file, and the sections that make up each of their fields."""

from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

Span = tuple[int, int]  # of bytes: start and stop

_START, _END = b"GRIB", b"7777"
_FRAMING = b"\0\x01\x03\r\n "  # padding, and the control characters around a WMO bulletin
_LONGEST_HEADING = 256
_BLOCK = 1 << 16
_REPEATED_BITMAP, _NO_BITMAP = 254, 255
_SUCCESSORS = {0: (1,), 1: (2, 3), 2: (3,), 3: (4,), 4: (5,), 5: (6,), 6: (7,), 7: (2, 3, 4)}


class Place(NamedTuple):
    """Of one field. A message of edition 2 may have several, which share some sections."""

    offset: int  # of the message
    edition: int
    spans: tuple[Span, ...]
    grid: Span  # the bytes that define its grid


class Heading(NamedTuple):
    """A few bytes between messages, such as a bulletin's header."""

    text: str


class Stray(NamedTuple):
    """Bytes that are no sound GRIB message."""

    kind: str  # "damaged_messages", "bufr_messages" or "other_bytes"
    offset: int
    cause: str


def scan(file: BinaryIO) -> Iterator[Place | Heading | Stray]:
    """Accounts for every byte but padding."""
    size, done, at = file.seek(0, 2), 0, 0
    damage: Stray | None = None  # which takes in all up to the next sound message
    while (at := _find(file, at)) >= 0:
        try:
            places, stop = _parse(file, at, size)
        except ValueError as error:
            if not damage:
                yield from _between(file, done, at)
                yield (damage := Stray("damaged_messages", at, str(error)))
            at += len(_START)
            continue
        if not damage:
            yield from _between(file, done, at)
        yield from places
        done, at, damage = stop, stop, None
    if not damage:
        yield from _between(file, done, size)


def message_of(file: BinaryIO, place: Place) -> bytes:
    """With that field alone."""
    data = b"".join(read_span(file, it) for it in place.spans)
    if place.edition == 1:
        return data
    return data[:8] + (len(data) + 8 + len(_END)).to_bytes(8) + data[8:] + _END


def read_span(file: BinaryIO, span: Span) -> bytes:
    file.seek(span[0])
    return file.read(span[1] - span[0])


def _number(file: BinaryIO, at: int, size: int) -> int:
    return int.from_bytes(read_span(file, (at, at + size)))


def _find(file: BinaryIO, at: int) -> int:
    size = 64
    while len(block := read_span(file, (at, at + size))) >= len(_START):
        if (found := block.find(_START)) >= 0:
            return at + found
        at, size = at + len(block) - len(_START) + 1, _BLOCK
    return -1


def _between(file: BinaryIO, start: int, stop: int) -> Iterator[Heading | Stray]:
    text, offset = b"", start
    for at in range(start, stop, _BLOCK):
        block = read_span(file, (at, min(at + _BLOCK, stop)))
        if not text:
            offset = at + len(block) - len(block := block.lstrip(_FRAMING))
        if len((text := text[: _LONGEST_HEADING + 1] + block).rstrip(_FRAMING)) > _LONGEST_HEADING:
            break
    if not (text := text.rstrip(_FRAMING)):
        return
    if b"BUFR" in text[:_LONGEST_HEADING]:
        yield Stray("bufr_messages", offset, "BUFR holds observations, not grids")
    elif text.endswith((_END, b"\nG", b"\nGR", b"\nGRI")) or _START.startswith(text):
        yield Stray("damaged_messages", offset, "it does not begin with GRIB")
    elif len(text) > _LONGEST_HEADING:
        yield Stray("other_bytes", offset, "these bytes belong to no message")
    else:
        yield Heading(text.decode("latin-1"))


def _parse(file: BinaryIO, at: int, size: int) -> tuple[list[Place], int]:
    """The message's fields, and its end."""
    if size - at < 16:
        raise ValueError("the file ends within it")
    if (edition := _number(file, at + 7, 1)) not in (1, 2):
        raise ValueError(f"it is of edition {edition}, not 1 or 2")
    places, stop = (_first_edition if edition == 1 else _second_edition)(file, at, size)
    if read_span(file, (stop - len(_END), stop)) != _END:
        raise ValueError("it does not end where it says")
    return places, stop


def _check_end(at: int, stop: int, size: int) -> None:
    if stop > size:
        raise ValueError(f"the file ends after {size - at:,} of its {stop - at:,} bytes")


def _first_edition(file: BinaryIO, at: int, size: int) -> tuple[list[Place], int]:
    length, flags = _number(file, at + 4, 3), _number(file, at + 15, 1)
    data = at + 8 + _number(file, at + 8, 3)
    grid = at + 14, at + 15  # the number of a predefined grid
    if flags & 0x80:
        grid = data, (data := data + _number(file, data, 3))
    if flags & 0x40:
        data += _number(file, data, 3)
    data_length = _number(file, data, 3)
    if length & 0x800000 and data_length < 120:
        # ECMWF counts long messages in units of 120 bytes, and puts the excess in this place.
        length = (length & 0x7FFFFF) * 120 - data_length + len(_END)
    _check_end(at, stop := at + length, size)
    if data + data_length + len(_END) > stop:
        raise ValueError("its sections do not fit in it")
    return [Place(at, 1, ((at, stop),), grid)], stop


def _second_edition(file: BinaryIO, at: int, size: int) -> tuple[list[Place], int]:
    _check_end(at, stop := at + _number(file, at + 8, 8), size)
    sections, places, bitmap = {0: (at, at + 8)}, [], None
    start, last = at + 16, 0
    while start < stop - len(_END):
        length, number = _number(file, start, 4), _number(file, start + 4, 1)
        if number not in _SUCCESSORS[last] or length < 5:
            break
        sections[number] = start, start + length
        if number == 6 and (indicator := _number(file, start + 5, 1)) != _NO_BITMAP:
            if not (bitmap := bitmap if indicator == _REPEATED_BITMAP else sections[6]):
                raise ValueError("it repeats a bitmap that it does not have")
            sections[6] = bitmap
        if number == 7:
            places.append(Place(at, 2, _joined(sections), sections[3]))
        start, last = start + length, number
    if start != stop - len(_END) or last != 7:
        raise ValueError("its sections do not fit in it")
    return places, stop


def _joined(sections: dict[int, Span]) -> tuple[Span, ...]:
    spans: list[Span] = []
    for _, (start, stop) in sorted(sections.items()):
        spans.append((spans.pop()[0] if spans and spans[-1][1] == start else start, stop))
    return tuple(spans)
