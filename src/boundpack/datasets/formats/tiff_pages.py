"""Sorts a TIFF's pages into images and their overviews, and decodes them."""

import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain
from math import prod
from typing import Any, NamedTuple

import numpy as np
import tifffile

from ..._util.boxes import Box, Shape, ceil_div, cut, whole
from ..._util.dtypes import Array, DType
from . import tiff_directory as ifd
from . import tiff_gdal as gdal
from .dataset import Variable
from .files import Files
from .raw import Flat
from .scratch import spooled
from .tiff_directory import Directory, Form, Tag
from .tiff_note import Plane

# These say how the cells are stored, which the writer decides anew.
_STORAGE = frozenset(
    {
        *(256, 257, 258, 259, 266, 273, 277, 278, 279, 284, 288, 289, 292, 293, 317),
        *(322, 323, 324, 325, ifd.SUB_IFDS, 339, 347, *range(512, 522), 32997, 32998, 50674),
    }
)
_GDAL_TAGS = {*ifd.GEOREFERENCING, ifd.GDAL_METADATA, ifd.GDAL_NODATA, ifd.RPC}
_PACKING = re.compile(rb"""<Item [^<>]*role=["'](?:scale|offset)[^<]*""", re.IGNORECASE)
_JPEG, _LERC = (6, 7, 33007, 34892), 34887
# Fax, LZW, JPEG, deflate, PackBits, LERC, LZMA, Zstandard and WebP: those in rasterio's wheels.
_GDAL_CODECS = {1, 2, 3, 4, 5, 7, 8, 32946, 32773, _LERC, 34925, 50000, 50001}
_UNARRANGED = ("generic", "uniform")  # kinds of series that rest on no description
_BUFFER = 1 << 24  # bytes


class Entry(NamedTuple):
    """What is needed of one page. tifffile's own objects are too large to keep for thousands."""

    directory: Directory
    plane: Plane
    dtype: DType
    bits: int  # to a sample, if they can be written so and are not those of the type
    flags: int
    start: int | None  # of its cells, if they lie in the file as they do in memory
    by_gdal: bool
    predictor: int  # 0 unless it is compressed

    @property
    def offset(self) -> int:
        return self.directory.offset

    @property
    def tags(self) -> tuple[Tag, ...]:
        return self.directory.tags

    @property
    def nodata(self) -> bytes:
        return ifd.bytes_of(self.tags, ifd.GDAL_NODATA)

    @property
    def likeness(self) -> tuple[Any, ...]:
        """What the pages of one variable have in common, besides nodata."""
        packing = _PACKING.findall(ifd.bytes_of(self.tags, ifd.GDAL_METADATA))
        return self.plane, self.dtype, self.bits, self.flags & ifd.MASK, *packing


@dataclass
class Stack:
    """The pages of one image."""

    pages: list[Entry]
    shape: Shape
    axes: str
    overviews: list[tuple[int, Entry]] = field(default_factory=list)  # with their plane's number

    @classmethod
    def of(cls, pages: list[Entry]) -> "Stack":
        sides = zip((len(pages), *pages[0].plane), "ISZYXS")
        shape, axes = zip(*((n, axis) for n, axis in sides if n > 1 or axis in "YX"))
        return cls(pages, shape, "".join(axes))


@contextmanager
def opened(path: str) -> Iterator["Pages"]:
    """tifffile only logs that pages are missing, and goes on without them."""
    errors: list[str] = []

    def note(record: logging.LogRecord) -> bool:
        if record.levelno >= logging.ERROR:
            errors.append(record.getMessage())
        return False

    logging.getLogger("tifffile").addFilter(note)
    try:
        # Each file of a set that OME or Micro-Manager describes as one stands for itself.
        with tifffile.TiffFile(path, _multifile=False, is_mmstack=False, is_ndtiff=False) as file:
            yield Pages(path, file)
    finally:
        logging.getLogger("tifffile").removeFilter(note)
    if errors:
        raise ValueError(f"it is cut short or damaged: {errors[0]}")


class Pages:
    def __init__(self, path: str, file: Any) -> None:
        self.path, self.file, self.form = path, file, Form(file.byteorder, file.is_bigtiff)
        with open(path, "rb") as raw:
            directories = self.form.walk(raw)
        # tifffile mends what some vendors get wrong about their strips.
        self._strips = {
            page.offset: (page.dataoffsets, page.databytecounts)
            for page in (file.pages if file.is_lsm else ())
        }
        self._geographic = any(tag.code in _GDAL_TAGS for it in directories for tag in it.tags)
        if not directories:
            raise ValueError("it holds no image")
        self.described = file.is_ome or any(it.kind not in _UNARRANGED for it in file.series)
        self.entries = {it.offset: self._entry(it) for it in directories}

    def _page(self, directory: Directory) -> Any:
        self.file.filehandle.seek(directory.offset)
        page = tifffile.TiffPage(self.file, directory.place)
        if directory.offset in self._strips:
            page.dataoffsets, page.databytecounts = self._strips[directory.offset]
        return page

    def _entry(self, directory: Directory) -> Entry:
        page, tags = self._page(directory), ifd.without(directory.tags, _STORAGE)
        if page.dtype is None or not page.size:
            raise ValueError(f"its page {directory.place[0]} has no cells of a known type")
        photometric, dtype = int(page.photometric), np.dtype(page.dtype)
        if photometric == ifd.YCBCR and page.compression in _JPEG and page.planarconfig == 1:
            tags = ifd.without(tags, (ifd.PHOTOMETRIC, *range(529, 533)))  # it is decoded to RGB
            tags += (self.form.tag(ifd.PHOTOMETRIC, [photometric := ifd.RGB]),)
        bits = page.bitspersample
        narrow = dtype.kind == "u" and isinstance(bits, int) and bits % 8 and bits < 32
        # GDAL would turn other colour spaces into RGB, and rasterio rounds complex integers.
        plain = photometric <= ifd.PALETTE and dtype.kind != "c" and isinstance(bits, int)
        # The two libraries decode JPEG a little differently, and only GDAL knows LERC's masks.
        lossy = page.compression == _LERC or (page.compression in _JPEG and not self.described)
        wanted = (self._geographic or lossy) and page.compression in _GDAL_CODECS
        return Entry(
            directory._replace(tags=tags),
            Plane(*page.shaped),
            dtype,
            bits if narrow or page.sampleformat == tifffile.SAMPLEFORMAT.COMPLEXINT else 0,
            int(page.subfiletype),
            page.dataoffsets[0] if _lies_plain(page) else None,
            wanted and plain and page.imagedepth == 1,
            0 if page.compression == 1 else int(page.predictor),
        )

    def stacks(self) -> list[Stack]:
        """tifffile's series, where they are made of this file's pages; then all other pages."""
        left, stacks = dict(self.entries), list[Stack]()
        lone = self._lone_overviews()
        for small in chain(*lone.values()):
            del left[small.offset]
        for series in self.file.series:
            base: Stack | None = None
            for level in series.levels:
                if not (stack := self._stack(level, left)):
                    continue
                for it in stack.pages:
                    del left[it.offset]
                if base and _is_level(stack, base):
                    base.overviews += enumerate(stack.pages)
                else:
                    stacks.append(stack)
                    base = stack if level is series else base
        others: dict[tuple[Any, ...], list[Entry]] = {}
        for it in left.values():
            others.setdefault((it.likeness, it.nodata), []).append(it)
        stacks += map(Stack.of, others.values())
        for stack in stacks:
            stack.overviews += [(0, it) for it in lone.get(stack.pages[0].offset, ())]
        return stacks

    def _lone_overviews(self) -> dict[int, list[Entry]]:
        """Those of a file's only image and only mask, which may be reduced by any factors."""
        found = {}
        for mask in (0, ifd.MASK) if not self.described else ():
            pages = [it for it in self.entries.values() if it.flags & ifd.MASK == mask]
            if len(full := [it for it in pages if not it.flags & ifd.REDUCED]) == 1:
                found[full[0].offset] = [it for it in pages if _is_overview(it, full[0])]
        return found

    def _stack(self, series: Any, left: dict[int, Entry]) -> Stack | None:
        # Of a truncated series, only the first plane has a directory.
        listed = [series.keyframe] if series.is_truncated else list(series)
        offsets = [None if it is None else it.offset for it in listed]
        if any(it is not None and it not in self.entries for it in offsets):
            raise ValueError("some of its pages have no directory that can be found")
        pages = [left[it] for it in dict.fromkeys(offsets) if it in left]
        if len(pages) < len(listed) or len({it.likeness for it in pages}) != 1:
            return None
        if any(it.nodata not in (b"", pages[0].nodata) for it in pages):
            return None
        stack = Stack(pages, tuple(series.shape), series.axes)
        if series.is_truncated and pages[0].start is None:
            raise ValueError("it has fewer pages than its description gives")
        fits = series.is_truncated or prod(stack.shape) == len(pages) * prod(pages[0].plane)
        return stack if fits and len(stack.shape) > 1 else None

    def runs(self, stack: Stack) -> list[tuple[int, int]] | None:
        """The offsets and sizes of the image's cells, unless any are coded."""
        size = prod(stack.shape) * stack.pages[0].dtype.itemsize // len(stack.pages)
        runs: list[tuple[int, int]] = []
        for it in stack.pages:
            if it.start is None:
                return None
            start, before = runs.pop() if runs and sum(runs[-1]) == it.start else (it.start, 0)
            runs.append((start, before + size))
        return runs

    def variable(self, stack: Stack, nodata: Any, files: Files) -> Variable:
        """Absent tiles hold `nodata`."""
        first = stack.pages[0]
        if (runs := self.runs(stack)) and len(runs) == 1:
            dtype = first.dtype.newbyteorder(self.form.order)
            return Flat(self.path, runs[0][0], dtype, stack.shape).variable()
        pieces = (
            ((number, *box), values)
            for number, entry in enumerate(stack.pages)
            for box, values in self._decoded(entry, nodata if entry.nodata else 0, files)
        )
        return spooled(pieces, (len(stack.pages), *first.plane), first.dtype, files, stack.shape)

    def _decoded(self, entry: Entry, nodata: Any, files: Files) -> Iterator[tuple[Box, Any]]:
        plane = entry.plane
        if entry.start is not None:
            dtype = entry.dtype.newbyteorder(self.form.order)
            cells = Flat(self.path, entry.start, dtype, plane).variable()
            yield from ((box, cells.read(files, box)) for box in cells.boxes())
        elif entry.by_gdal:
            with gdal.page(self.path, entry.offset) as source:
                yield from by_gdal(source, plane, entry.dtype)
        else:
            page = self._page(entry.directory)
            for values, corner, shape in page.segments(buffersize=_BUFFER, maxworkers=1):
                sides = zip(corner, (1, *shape), plane)
                box = tuple(slice(at, min(at + n, most)) for at, n, most in sides)
                inside = tuple(slice(it.stop - it.start) for it in box[1:])
                yield box, nodata if values is None else values[inside]


def by_gdal(source: Any, plane: Plane, dtype: DType) -> Iterator[tuple[Box, Array]]:
    """In boxes of a page's five axes."""
    (height, width), samples = source.block_shapes[0], plane.interleaved
    blocks = max(_BUFFER // (height * width * samples * dtype.itemsize), 1)  # to read at a time
    across = min(blocks, ceil_div(plane.width, width))
    for box in cut(whole(plane), (1, 1, height * (blocks // across), width * across, samples)):
        if plane.separate > 1:
            yield box, gdal.cells(source, (box[0], *box[2:4]))[:, np.newaxis, ..., np.newaxis]
        else:
            yield box, np.moveaxis(gdal.cells(source, (box[4], *box[2:4])), 0, -1)


def _lies_plain(page: Any) -> bool:
    direct = page.sampleformat != tifffile.SAMPLEFORMAT.COMPLEXINT
    exact = direct and page.bitspersample == 8 * page.dtype.itemsize
    return bool(exact and page.is_final and all(page.dataoffsets) and all(page.databytecounts))


def _is_level(small: Stack, full: Stack) -> bool:
    planes = prod(full.shape) // prod(full.pages[0].plane)
    alike = len(small.pages) == len(full.pages) == planes
    return alike and all(map(_is_overview, small.pages, full.pages))


def _is_overview(small: Entry, full: Entry) -> bool:
    a, b = small.plane, full.plane
    same = (a.samples, a.depth, small.dtype) == (b.samples, b.depth, full.dtype)
    similar = abs(a.width * b.length - a.length * b.width) <= b.length + b.width
    parent: Sequence[int] = small.directory.place[:-1]
    related = parent in ((), full.directory.place) and not (small.flags ^ full.flags) & ifd.MASK
    return bool(small.flags & ifd.REDUCED) and same and similar and related and prod(a) < prod(b)
