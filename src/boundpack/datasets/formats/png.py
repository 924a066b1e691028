"""Reads and writes PNG of every kind, a band of rows at a time. Its other chunks travel along."""

import base64
import json
import mmap
import os
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from math import prod
from typing import Any, NamedTuple

import numpy as np

from ... import _native
from ..._util.boxes import Box, ceil_div, cut, whole
from ..._util.dtypes import Array
from ...errors import expect
from ...wire import deflate
from ...wire.png_reading import Png
from ...wire.png_writing import COLOR_TYPES, IHDR, SIGNATURE, chunk
from . import bits, cf, channels
from .dataset import REFERS, Attributes, Dataset, Variable
from .files import Files
from .loss import ERROR, Loss, cover, record, recorded
from .raw import NAME, trailing
from .rechunk import for_boxes
from .scratch import spooled
from .tiff_directory import MINISBLACK, PALETTE, PHOTOMETRIC, RGB, TRANSPARENCY
from .tiff_note import note_of
from .write_source import Feed

_NOTE = "png_chunks"  # an attribute, in JSON
_RECORD = f"{ERROR}\0".encode()  # how the text chunk starts that states the loss
_CLAIMS = (b"sBIT", b"dSIG")  # significant bits, and a signature
_GREY, _RGB, _INDEXED = 0, 2, 3
_COUNTS = {_INDEXED: 1} | {color: count for count, color in COLOR_TYPES.items()}
_DEPTHS = {_GREY: (1, 2, 4, 8, 16), _INDEXED: (1, 2, 4, 8)}
# Of each interlaced pass: its first row and column, and the steps between them.
_ADAM7 = (
    *((0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4)),
    *((2, 0, 4, 2), (0, 1, 2, 2), (1, 0, 2, 1)),
)
_BAND = 1 << 22  # bytes
_FRAMING = 12  # bytes around a chunk's body
_MAX_RATIO = 1032  # of deflate
_MAX_SIDE = (1 << 31) - 1
_ELSEWHERE = "; TIFF, netCDF or Zarr would hold it"

_Chunks = list[tuple[bytes, bytes]]  # each one's kind and body


class _Header(NamedTuple):
    width: int
    height: int
    depth: int
    color: int
    compression: int = 0
    filtering: int = 0
    interlacing: int = 0

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.height, self.width, _COUNTS[self.color]

    @property
    def step(self) -> int:
        """The bytes from a sample to its like in the next pixel, as the filters count them."""
        return max(_COUNTS[self.color] * self.depth // 8, 1)

    def pitch(self, columns: int) -> int:
        return ceil_div(columns * _COUNTS[self.color] * self.depth, 8)


def read(path: str, files: Files) -> Dataset:
    with open(path, "rb") as file:
        data = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    found = Png(data, max_pixels=_MAX_SIDE**2, max_chunks=len(data)).chunks
    header = _Header(*IHDR.unpack(next(it for kind, it in found if kind == b"IHDR")))
    known = header.color in _COUNTS and header.depth in _DEPTHS.get(header.color, (8, 16))
    expect(known and header[4:] in ((0, 0, 0), (0, 0, 1)), "the PNG's header is of no known kind")
    least = header.height * header.pitch(header.width) // _MAX_RATIO
    expect(len(data) >= least, "the PNG has too few rows")
    count, dtype = header.shape[2], np.dtype("u2" if header.depth == 16 else "u1")
    bands = _decoded(header, [it for kind, it in found if kind == b"IDAT"])
    pixels = spooled(bands, header.shape, dtype, files, header.shape[: 2 + (count > 1)])

    kept: list[tuple[str, str]] = []  # an empty IDAT stands for the pixels
    for kind, body in found:
        if kind == b"IDAT":
            kept += [("IDAT", "")] * (("IDAT", "") not in kept[-1:])
        elif kind not in (b"IHDR", b"IEND", b"iDOT"):  # the last points into the pixels
            kept.append((kind.decode("latin-1"), base64.b64encode(body).decode()))
    bodies = dict(found)
    # Later frames are kept as they were coded, so only they need the same order of rows.
    noted = header if b"acTL" in bodies else header._replace(interlacing=0)
    attrs: Attributes = {_NOTE: json.dumps({"header": noted, "chunks": kept})}
    attrs |= record(_stated([(kind, bytes(it)) for kind, it in found if kind == b"tEXt"]), {})
    if header.color == _INDEXED:
        attrs[channels.PALETTE] = np.frombuffer(bodies[b"PLTE"], "u1").astype("u2") * 257
    key = bodies.get(b"tRNS")
    if key and header.color == _GREY and (mark := int.from_bytes(key)) < 1 << header.depth:
        attrs["_FillValue"] = pixels.dtype.type(mark)
    labels = header.color == _INDEXED or header.depth == 1
    # Under a bound, pixels would enter and leave a transparent colour, and frames would not match.
    exact = labels or b"acTL" in bodies or bool(key and header.color == _RGB)
    image = replace(pixels, attrs=attrs, fill=attrs.get("_FillValue"), exact=exact)
    end = len(SIGNATURE) + sum(_FRAMING + len(body) for _, body in found)
    dataset = Dataset(obstacles=trailing(path, end), companions=_sidecars(path))
    for it in map(os.path.basename, dataset.companions):
        dataset.obstacles[it] = "a PNG cannot hold it; keep it beside the decompressed file"
    axes = ("y", "x", channels.SAMPLES)[: len(image.shape)]
    if count in (2, 4):
        colors = channels.Share(NAME, -1, count, [*range(count - 1)])
        opacity = channels.Share(NAME, -1, count, [count - 1], alpha=True)
        alpha = channels.taken(replace(image, attrs={}, exact=True), opacity)
        image = channels.taken(replace(image, attrs=attrs | {REFERS: ["alpha"]}), colors)
        channels.add(dataset, NAME, image, axes)
        channels.add(dataset, "alpha", alpha, axes)
    else:
        dataset.add(NAME, image, axes)
    return dataset


def _sidecars(path: str) -> list[str]:
    """The files from which GDAL takes a PNG's georeferencing, scales and mask."""
    stem = os.path.splitext(path)[0]
    ends = [(stem, it) for it in (".pgw", ".pngw", ".wld")] + [(path, ".aux.xml"), (path, ".msk")]
    names = (start + it for start, end in ends for it in (end, end.upper()))
    return list(filter(os.path.isfile, names))


def shared(owners: list[Attributes]) -> Attributes:
    """What is true of images that are joined: the chunks that all of them have."""
    if not all(_NOTE in it for it in owners):
        return {}
    notes = [json.loads(it[_NOTE]) for it in owners]
    lists = [list(map(tuple, it["chunks"])) for it in notes]
    if len({tuple(it for it in its if it[0] in ("PLTE", "tRNS")) for its in lists}) > 1:
        raise ValueError("their palettes or transparent colours differ")
    if len({tuple(it["header"][2:4]) for it in notes}) > 1:
        raise ValueError("their bit depths or kinds of colour differ")
    common = set(lists[0]).intersection(*lists)
    return {_NOTE: json.dumps(notes[0] | {"chunks": [it for it in lists[0] if it in common]})}


def gist(text: str) -> Any:
    """What a faithful copy keeps of the chunks. It may state a loss, and so drop its claims."""
    with suppress(KeyError, TypeError, ValueError):
        return (note := json.loads(text))["header"], _lasting(_chunks(note))
    return text


def _chunks(note: dict[str, Any]) -> _Chunks:
    return [(kind.encode("latin-1"), base64.b64decode(body)) for kind, body in note["chunks"]]


def _is_record(kind: bytes, body: bytes) -> bool:
    return kind == b"tEXt" and body.startswith(_RECORD)


def _lasting(chunks: _Chunks) -> _Chunks:
    return [it for it in chunks if it[0] not in _CLAIMS and not _is_record(*it)]


def _stated(chunks: _Chunks) -> Loss:
    return cover(recorded({ERROR: body}) for kind, body in chunks if _is_record(kind, body))


def _passes(header: _Header) -> Iterator[tuple[range, range]]:
    for top, left, down, across in _ADAM7 if header.interlacing else [(0, 0, 1, 1)]:
        rows, columns = range(top, header.height, down), range(left, header.width, across)
        if rows and columns:
            yield rows, columns


def _decoded(header: _Header, stream: list[memoryview]) -> Iterator[tuple[Box, Array]]:
    source = deflate.Inflater(stream, deflate.WITH_ADLER, "the PNG")
    for rows, columns in _passes(header):
        pitch = header.pitch(len(columns))
        height = min(max(_BAND // pitch, 1), len(rows))
        lines = np.zeros((1 + height, pitch), np.uint8)  # the first is the row above the band
        for top in range(0, len(rows), height):
            band = rows[top : top + height]
            filtered = source.read(size := len(band) * (pitch + 1))
            expect(len(filtered) == size, "the PNG has too few rows")
            _native.png_unfilter(filtered, header.step, lines, 1)
            shape = len(band), len(columns), header.shape[2]
            samples = bits.unpacked(lines[1 : 1 + len(band)], header.depth, prod(shape[1:]))
            key = tuple(slice(it.start, it.stop, it.step) for it in (band, columns))
            yield key, samples.reshape(shape)
            lines[0] = lines[len(band)]
    expect(not source.read(1), "the PNG has more rows than its header gives")


def _image(dataset: Dataset) -> tuple[list[str], Variable]:
    """The one array, and the names of the variables that it is made of."""
    names = channels.only_image(dataset)
    return names, cf.with_one_mark(channels.merged([dataset.variables[it] for it in names]))


def refusals(dataset: Dataset) -> dict[str, str]:
    names, image = _image(dataset)
    shape, attrs = image.shape, dataset.variables[names[0]].attrs
    masks = [it for it in channels.belonging(dataset, names[0]) if it not in names]
    reasons = dict.fromkeys(masks, "a PNG holds one array" + _ELSEWHERE)
    if image.dtype.name not in ("bool", "uint8", "uint16"):
        reason = f"a PNG holds uint8 or uint16, not {image.dtype}"
    elif any(dataset.variables[it].meaning.packing for it in names):
        reason = "a PNG has no scale or offset"
    elif len(shape) not in (2, 3) or 0 in shape or prod(shape[2:]) > 4 or max(shape) > _MAX_SIDE:
        reason = f"a PNG has the shape (height, width) or (height, width, 1 to 4), not {shape}"
    elif "_FillValue" in image.attrs and prod(shape[2:]) > 1:
        reason = "only a PNG of one channel can mark missing cells"
    elif channels.PALETTE in attrs and (image.dtype.itemsize > 1 or prod(shape[2:]) > 1):
        reason = "a PNG's palette is for one channel of 8 bits"
    elif not _in_plain_colors(image):
        reason = "a PNG's colours are RGB, a palette, or greys that start at black"
    else:
        return reasons
    return reasons | {names[0]: reason + _ELSEWHERE}


def _in_plain_colors(image: Variable) -> bool:
    """A TIFF's samples may be inks, or greys that start at white."""
    note = note_of(image)
    kinds = note.form.numbers(note.pages[0].tags, PHOTOMETRIC) if note else []
    return {*kinds} <= {MINISBLACK, RGB, PALETTE, TRANSPARENCY}


def _form(image: Variable) -> tuple[_Header, _Chunks]:
    """The header and the other chunks: the original's, if they still describe the image."""
    height, width, count = (*image.shape, 1)[:3]
    with suppress(KeyError, TypeError, ValueError):
        note: dict[str, Any] = json.loads(image.attrs[_NOTE])
        header = _Header(*note["header"])
        alike = header.shape[2] == count and image.dtype.itemsize == 1 + header.depth // 16
        resized = header.shape[:2] != (height, width)
        if alike and not (resized and "acTL" in dict(note["chunks"])):
            return header._replace(width=width, height=height), _chunks(note)
    depth = 1 if image.dtype.kind == "b" else 8 * image.dtype.itemsize
    header = _Header(width, height, depth if count == 1 else max(depth, 8), COLOR_TYPES[count])
    found, mark = [], image.attrs.get("_FillValue")
    if (palette := image.attrs.get(channels.PALETTE)) is not None:
        header = header._replace(color=_INDEXED, depth=8)
        found.append((b"PLTE", (np.asarray(palette)[:768] >> 8).astype("u1").tobytes()))
        found += [] if mark is None else [(b"tRNS", b"\xff" * int(mark) + b"\0")]
    elif mark is not None:
        found.append((b"tRNS", int(mark).to_bytes(2)))
    return header, [*found, (b"IDAT", b"")]


def write(path: str, dataset: Dataset, feed: Feed) -> None:
    header, others = _form(image := _image(dataset)[1])
    if (loss := recorded(image.attrs)) and loss != _stated(others):
        text = str(image.attrs[ERROR]).encode("latin-1", "replace").replace(b"\0", b"")
        others = [(b"tEXt", _RECORD + text), *_lasting(others)]
    with open(path, "wb") as file:
        file.writelines([SIGNATURE, *chunk(b"IHDR", IHDR.pack(*header))])
        for kind, body in others:
            for it in _deflated(header, image, feed) if kind == b"IDAT" else [body]:
                file.writelines(chunk(kind, it))
        file.writelines(chunk(b"IEND"))


def _deflated(header: _Header, image: Variable, feed: Feed) -> Iterator[bytes]:
    unit = (max(_BAND // header.pitch(header.width), 1), *image.shape[1:])
    image = replace(for_boxes(image, cut(whole(image.shape), unit), feed.files), grain=None)
    compressor = zlib.compressobj()
    for rows, columns in _passes(header):
        above = np.empty((0, header.pitch(len(columns))), np.uint8)
        for box, values in feed.values(image, unit):
            if len(band := _within(rows, box, values)[:, columns.start :: columns.step]):
                lines = np.concatenate([above, bits.packed(band, header.depth)])
                filtered = np.empty((len(band), lines.shape[1] + 1), np.uint8)
                _native.png_filter(lines, header.step, filtered)
                above = lines[-1:]
                if data := compressor.compress(filtered.data):
                    yield data
    yield compressor.flush()


def _within(rows: range, box: Box, values: Array) -> Array:
    return values[(rows.start - box[0].start) % rows.step :: rows.step]
