"""A TIFF's tree of directories, with the bytes of each tag as they are.

tifffile and GDAL write only the tags that they know, and each lays out the pages in its own way.
"""

import struct
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import BinaryIO, Literal, NamedTuple

import numpy as np

Place = tuple[int, ...]  # a page's number, and for a SubIFD its parent's place before that

ASCII, SHORT, LONG, RATIONAL, LONG8 = 2, 3, 4, 5, 16
SUBFILE_TYPE, PHOTOMETRIC, DESCRIPTION = 254, 262, 270
COLORMAP, SUB_IFDS, EXTRA_SAMPLES = 320, 330, 338
GDAL_METADATA, GDAL_NODATA, RPC = 42112, 42113, 50844
GEOREFERENCING = frozenset({33550, 33922, 34264, 34735, 34736, 34737})
REDUCED, MASK = 1, 4  # flags of the subfile type
MINISBLACK, RGB, PALETTE, TRANSPARENCY, YCBCR = 1, 2, 3, 4, 6
SAMPLE_FORMATS = {"b": 1, "u": 1, "i": 2, "f": 3, "c": 6}  # by NumPy's kind
# Tags of MetaMorph, Olympus, Zeiss and Hamamatsu whose values are places in the file.
POINTING = frozenset({*range(33628, 33632), 33471, 33560, 34412, 65420, 65426, 65432})

_SIZES = dict(zip((*range(1, 14), 16, 17, 18), (1, 1, 2, 4, 8, 1, 1, 2, 4, 8, 4, 8, 4, 8, 8, 8)))
_IFD_TYPES, _SIGNED_RATIONAL = (13, 18), 10
_NESTING = (400, 34665, 34853, 40965)  # global parameters, EXIF, GPS and interoperability
_MAX_DEPTH = 8


class Tag(NamedTuple):
    code: int
    kind: int
    value: "bytes | tuple[Tag, ...]"  # in the file's byte order, or a nested directory


class Directory(NamedTuple):
    place: Place
    offset: int
    tags: tuple[Tag, ...]


def without(tags: Iterable[Tag], codes: Iterable[int]) -> tuple[Tag, ...]:
    unwanted = frozenset(codes)
    return tuple(it for it in tags if it.code not in unwanted)


def in_order(tags: Iterable[Tag]) -> list[Tag]:
    return sorted(tags, key=lambda it: it.code)


def bytes_of(tags: Iterable[Tag], code: int) -> bytes:
    """Empty if there is no such tag."""
    return next((it.value for it in tags if it.code == code and isinstance(it.value, bytes)), b"")


def text(code: int, words: str) -> Tag:
    return Tag(code, ASCII, words.encode() + b"\0")


class Form(NamedTuple):
    """How a file writes its numbers."""

    order: Literal["<", ">"] = "<"
    big: bool = False

    @property
    def _word(self) -> int:
        return 8 if self.big else 4

    @property
    def _count(self) -> struct.Struct:
        return struct.Struct(self.order + "HQ"[self.big])

    @property
    def _offset(self) -> struct.Struct:
        return struct.Struct(self.order + "IQ"[self.big])

    @property
    def _entry(self) -> struct.Struct:
        return struct.Struct(f"{self.order}HH{'IQ'[self.big]}{self._word}s")

    def _dtype(self, kind: int) -> str:
        return f"{self.order}u{4 if kind in (RATIONAL, _SIGNED_RATIONAL) else _SIZES[kind]}"

    def tag(self, code: int, values: Sequence[int], kind: int = SHORT) -> Tag:
        return Tag(code, kind, np.asarray(values, self._dtype(kind)).tobytes())

    def offsets(self, code: int, values: Sequence[int]) -> Tag:
        return self.tag(code, values, LONG8 if self.big else LONG)

    def numbers(self, tags: Sequence[Tag], code: int) -> list[int]:
        kind = next((it.kind for it in tags if it.code == code), SHORT)
        return list(np.frombuffer(bytes_of(tags, code), self._dtype(kind)).tolist())

    def converted(self, tag: Tag, to: "Form") -> Tag:
        """For a file in another byte order."""
        if self.order == to.order:
            return tag
        if not isinstance(tag.value, bytes):
            return tag._replace(value=tuple(self.converted(it, to) for it in tag.value))
        return tag._replace(
            value=np.frombuffer(tag.value, self._dtype(tag.kind)).byteswap().tobytes()
        )

    def header(self, first: int) -> bytes:
        version = struct.pack(f"{self.order}3H", 43, 8, 0) if self.big else self._count.pack(42)
        return (b"II" if self.order == "<" else b"MM") + version + self._offset.pack(first)

    def walk(self, file: BinaryIO) -> list[Directory]:
        """Every page of the file, each followed by its SubIFDs."""
        seen, end = set[int](), file.seek(0, 2)

        def read(offset: int, size: int) -> bytes:
            if offset + size > end:
                raise ValueError("it is cut short or damaged: a tag lies beyond its end")
            file.seek(offset)
            return file.read(size)

        def directory(offset: int, depth: int) -> tuple[tuple[Tag, ...], int]:
            if depth > _MAX_DEPTH:
                raise ValueError("it is damaged: its directories nest without end")
            seen.add(offset)
            (count,) = self._count.unpack(read(offset, self._count.size))
            entries = read(offset + self._count.size, count * self._entry.size)
            following = file.read(self._word).ljust(self._word, b"\0")
            tags = []
            for code, kind, length, field in self._entry.iter_unpack(entries):
                if kind not in _SIZES:  # the standard has readers skip these
                    continue
                size, (at,) = length * _SIZES[kind], self._offset.unpack(field)
                tag = Tag(code, kind, field[:size] if size <= self._word else read(at, size))
                if code != SUB_IFDS and (code in _NESTING or kind in _IFD_TYPES):
                    at = (*self.numbers([tag], code), 0)[0]
                    nested = directory(at, depth + 1)[0] if at and at not in seen else ()
                    tag = tag._replace(value=nested)
                tags.append(tag)
            return tuple(tags), self._offset.unpack(following)[0]

        def chains(starts: Iterable[int], parent: Place) -> Iterator[Directory]:
            number = 0
            for offset in starts:
                while offset and offset not in seen:
                    tags, following = directory(offset, len(parent))
                    yield Directory(place := (*parent, number), offset, tags)
                    yield from chains(self.numbers(tags, SUB_IFDS), place)
                    number, offset = number + 1, following

        return list(chains(self._offset.unpack(read(self._word, self._word)), ()))

    def append(self, file: BinaryIO, tags: Iterable[Tag]) -> tuple[int, int]:
        """Writes a directory at the end. Returns its offset, and that of its link to the next."""

        def at_end(data: bytes) -> int:
            padding = file.write(bytes((end := file.seek(0, 2)) % 2))
            file.write(data)
            return end + padding

        entries = []
        for code, kind, value in in_order(tags):
            if not isinstance(value, bytes):
                kind = _IFD_TYPES[self.big] if kind in _IFD_TYPES else LONG8 if self.big else LONG
                value = self._offset.pack(self.append(file, value)[0])
            field = value if len(value) <= self._word else self._offset.pack(at_end(value))
            entries.append(self._entry.pack(code, kind, len(value) // _SIZES[kind], field))
        table = self._count.pack(len(entries)) + b"".join(entries)
        return (offset := at_end(table + bytes(self._word))), offset + len(table)

    def chain(self, file: BinaryIO, directories: Iterable[Iterable[Tag]]) -> list[int]:
        """Appends them, each linked to the next, and returns their offsets."""
        written = [self.append(file, tags) for tags in directories]
        for (_, link), (offset, _) in pairwise(written):
            file.seek(link)
            file.write(self._offset.pack(offset))
        return [offset for offset, _ in written]
