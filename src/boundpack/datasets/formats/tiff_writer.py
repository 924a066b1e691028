"""Writes TIFF: the images' cells in strips, and then the directories."""

import base64
import zlib
from collections.abc import Iterator, Sequence
from math import prod
from typing import BinaryIO, NamedTuple

import imagecodecs
import numpy as np

from ..._util.dtypes import Array
from . import bits, tiff_loss
from . import tiff_directory as ifd
from .dataset import Dataset, native
from .loss import cover, recorded
from .raw import Flat
from .tiff_directory import Form, Place, Tag
from .tiff_images import Image, arranged
from .tiff_note import Page, Plane
from .write_source import Feed

_COMPLEX_INTEGERS, _DEFLATE = 5, 8
_PREDICTORS = {"i": 2, "u": 2, "f": 3}
_STRIP, _BAND = 1 << 18, 1 << 22  # bytes
_MAX_CLASSIC = (1 << 32) - (1 << 24)  # bytes, with room for the tags that the writer adds
_PAGE_BYTES = 512  # of those, on each page


class _Strips(NamedTuple):
    """Of one page. They follow one another in the file."""

    start: int
    sizes: list[int]


def write(path: str, dataset: Dataset, feed: Feed) -> None:
    images = arranged(dataset, feed.files)
    with open(path, "w+b") as file:
        if all(it.note.frame for it in images):
            _write_in_frame(file, images, feed)
            return
        form = images[0].note.form
        form = form._replace(big=form.big or sum(map(_size, images)) > _MAX_CLASSIC)
        file.write(form.header(0))
        pages: dict[Place, list[tuple[Place, tuple[Tag, ...]]]] = {}  # by their parent
        for image in images:
            for page, strips in zip(image.note.pages, _write_cells(file, image, feed)):
                tags = ifd.without(page.tags, ifd.POINTING) + _storage(image, page, strips, form)
                pages.setdefault(page.place[:-1], []).append((page.place, tags))

        def below(parent: Place) -> Iterator[tuple[Tag, ...]]:
            for place, tags in sorted(pages[parent], key=lambda it: it[0]):
                inner = form.chain(file, below(place)) if place in pages else None
                yield (*tags, form.offsets(ifd.SUB_IFDS, inner)) if inner else tags

        first = form.chain(file, below(()))[0]
        file.seek(0)
        file.write(form.header(first))


def _size(image: Image) -> int:
    size = image.variable.nbytes
    for page in image.note.pages:
        size += _PAGE_BYTES + sum(len(it.value) for it in page.tags)
        size += image.nbytes(image.plane(page)) if page.reduced else 0
    return size + size // 1000  # the offsets of the strips, and what deflate may add


def _spooled(image: Image, feed: Feed) -> Flat:
    variable = image.variable
    dtype = variable.dtype.newbyteorder(image.note.form.order)
    flat = Flat(feed.files.scratch(), 0, dtype, variable.shape)
    with open(flat.path, "wb") as file:
        flat.write(file, feed.values(variable))
    return flat


def _write_in_frame(file: BinaryIO, images: Sequence[Image], feed: Feed) -> None:
    for image in images:
        assert image.note.frame
        for start, data in tiff_loss.without_last_line(image.note.frame).rest:
            file.seek(start)
            file.write(base64.b64decode(data))
        with open(_spooled(image, feed).path, "rb") as cells:
            for start, size in image.note.frame.runs:
                file.seek(start)
                file.writelines(cells.read(min(_BAND, size - at)) for at in range(0, size, _BAND))
    file.seek(0, 2)
    file.write(tiff_loss.last_line(cover(recorded(it.variable.attrs) for it in images)))


def _write_cells(file: BinaryIO, image: Image, feed: Feed) -> list[_Strips]:
    """Returns those of each page."""
    variable, plane = image.variable, image.note.plane
    file.write(bytes(-file.seek(0, 2) % 16))
    start, dtype = file.tell(), variable.dtype.newbyteorder(image.note.form.order)
    direct = image.bits == 8 * dtype.itemsize and not image.note.predictor
    cells = Flat(file.name, start, dtype, variable.shape) if direct else _spooled(image, feed)
    if direct:
        cells.write(file, feed.values(variable))
        file.flush()
    layers = prod(plane[:2])  # of rows and columns, in each plane
    cells = cells._replace(shape=(prod(variable.shape) // prod(plane[2:]), *plane[2:]))

    def resampled(number: int, to: Plane) -> _Strips:
        """By the nearest cell, which is right for labels, masks and missing cells too."""
        rows = (np.arange(to.length) * plane.length + to.length // 2) // to.length
        columns = (np.arange(to.width) * plane.width + to.width // 2) // to.width
        strips, step = _Strips(file.tell(), []), _rows_in_strip(image, to)
        for layer in range(number * layers, (number + 1) * layers):
            for top in range(0, to.length, step):
                chosen = cells.mapped()[layer][np.ix_(rows[top : top + step], columns)]
                strips.sizes.append(file.write(_strip(image, chosen)))
        return strips

    if direct:
        step, pitch = _rows_in_strip(image, plane), image.pitch(plane)
        sizes = [min(step, plane.length - top) * pitch for top in range(0, plane.length, step)]
        numbers = {it.plane for it in image.note.pages}
        full = {it: _Strips(start + it * image.nbytes(plane), sizes * layers) for it in numbers}
    else:
        full = {it: resampled(it, plane) for it in range(cells.shape[0] // layers)}
    pages = image.note.pages
    return [resampled(it.plane, image.plane(it)) if it.reduced else full[it.plane] for it in pages]


def _rows_in_strip(image: Image, plane: Plane) -> int:
    return min(max(_STRIP // image.pitch(plane), 1), plane.length)


def _predictor(image: Image) -> int:
    """An image that had one gets the one for its present type."""
    kind, whole = image.variable.dtype.kind, image.bits == 8 * image.variable.dtype.itemsize
    return _PREDICTORS.get(kind, 1) if image.note.predictor > 1 and whole else 1


def _strip(image: Image, rows: Array) -> bytes:
    if _predictor(image) == _PREDICTORS["f"]:  # whose bytes are in one order, whatever the file's
        rows = imagecodecs.floatpred_encode(native(rows), axis=-2)
    elif _predictor(image) > 1:
        rows = np.diff(rows, axis=-2, prepend=rows.dtype.type(0)).astype(rows.dtype)
    return zlib.compress(_encoded(image, rows)) if image.note.predictor else _encoded(image, rows)


def _encoded(image: Image, rows: Array) -> bytes:
    if image.bits == 8 * rows.itemsize and not image.note.bits:
        return rows.tobytes()
    if rows.dtype.kind != "c":
        return bits.packed(rows, image.bits).tobytes()
    parts = np.stack([rows.real, rows.imag], -1)
    with np.errstate(invalid="ignore"):
        integers = parts.astype(f"{image.note.form.order}i{image.bits // 16}")
    if not np.array_equal(integers, parts):
        raise ValueError("the image was of complex integers, which cannot hold its values now")
    return integers.tobytes()


def _storage(image: Image, page: Page, strips: _Strips, form: Form) -> tuple[Tag, ...]:
    plane, kind = image.plane(page), image.variable.dtype.kind
    start, sizes = strips
    sample = _COMPLEX_INTEGERS if kind == "c" and image.note.bits else ifd.SAMPLE_FORMATS[kind]
    return (
        form.tag(256, [plane.width], ifd.LONG),
        form.tag(257, [plane.length], ifd.LONG),
        form.tag(258, [image.bits] * plane.samples),
        form.tag(259, [_DEFLATE if image.note.predictor else 1]),
        form.offsets(273, np.cumsum([start, *sizes[:-1]]).tolist()),
        form.tag(277, [plane.samples]),
        form.tag(278, [_rows_in_strip(image, plane)], ifd.LONG),
        form.offsets(279, sizes),
        form.tag(284, [1 + (plane.separate > 1)]),
        *[form.tag(317, [_predictor(image)])] * (_predictor(image) > 1),
        form.tag(339, [sample] * plane.samples),
        *[form.tag(32997, [plane.depth], ifd.LONG)] * (plane.depth > 1),
    )
