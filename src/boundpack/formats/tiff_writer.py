"""Writes TIFF without compression: each image's cells in one run, and then the directories."""

import base64
import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from math import prod
from posixpath import basename
from typing import Any, BinaryIO, NamedTuple
from xml.etree import ElementTree

import numpy as np

from ..array.boxes import ceil_div
from ..array.dtypes import Array
from . import bits, cf, channels, references
from . import tiff_directory as ifd
from .dataset import Dataset, Variable
from .feed import Feed
from .flat import Flat
from .tiff_directory import Form, Place, Tag
from .tiff_note import ATTRIBUTE, Note, Page, Plane, note_of, parsed, plane_in, sense

# Tags of MetaMorph, Olympus, Zeiss and Hamamatsu whose values are places in the file.
POINTING = frozenset({*range(33628, 33632), 33471, 33560, 34412, 65420, 65426, 65432})

_BY_SAMPLE = (280, 281, 340, 341)  # the least and greatest values
_COLORS = (ifd.PHOTOMETRIC, ifd.COLORMAP, ifd.EXTRA_SAMPLES)
_ON_EVERY_PAGE = {
    *_COLORS,
    ifd.SUBFILE_TYPE,
    ifd.GDAL_NODATA,
    ifd.GDAL_METADATA,
    *ifd.GEOREFERENCING,
}
_SAMPLE_FORMATS = {"b": 1, "u": 1, "i": 2, "f": 3, "c": 6}
_COMPLEX_INTEGERS = 5
_EXTRA = "tiff_extra_samples"  # on a merged image: the kind of each channel, were it an extra one
_STRIP, _BAND = 1 << 18, 1 << 22  # bytes
_MOST_CLASSIC = (1 << 32) - (1 << 24)  # bytes, with room for the tags that the writer adds
_PAGE_BYTES = 512  # of those, on each page


class _Image(NamedTuple):
    variable: Variable  # with all its channels
    note: Note

    @property
    def bits(self) -> int:
        dtype = self.variable.dtype
        return self.note.bits or (1 if dtype.kind == "b" else 8 * dtype.itemsize)

    def plane(self, page: Page) -> Plane:
        length, width = page.reduced or self.note.plane[2:4]
        return self.note.plane._replace(length=length, width=width)

    def pitch(self, plane: Plane) -> int:
        return ceil_div(plane.width * plane.interleaved * self.bits, 8)

    def nbytes(self, plane: Plane) -> int:
        return prod(plane[:3]) * self.pitch(plane)


def _chosen(dataset: Dataset) -> list[str]:
    """Coordinates are left out, since a TIFF has no place for them."""
    described = references.Resolver(dataset).describing()
    chosen = set(references.choices(dataset))
    masks = {it for name in dataset.variables for it in channels.belonging(dataset, name)}
    return [
        name
        for name, it in dataset.variables.items()
        if name in chosen or name in masks or name not in described
    ]


def refusals(dataset: Dataset) -> dict[str, str]:
    reasons = {}
    for name in _chosen(dataset) or dataset.variables:
        dtype, shape = dataset.variables[name].dtype, dataset.variables[name].shape
        if dtype.kind not in _SAMPLE_FORMATS or dtype.itemsize > 8 << (dtype.kind == "c"):
            reasons[name] = "TIFF holds only numbers; netCDF or Zarr would hold it"
        elif len(shape) < 2 or 0 in shape:
            reasons[name] = (
                "TIFF holds only arrays with cells along two axes or more; "
                "netCDF or Zarr would hold it"
            )
        elif _has_transparent_colors(dataset.variables[name]):
            reasons[name] = "TIFF has no transparent colours; PNG, netCDF or Zarr would hold them"
    return reasons


def _has_transparent_colors(variable: Variable) -> bool:
    """A PNG's transparent grey is a fill value, which becomes nodata."""
    keyed = '"tRNS"' in str(variable.attrs.get("png_chunks"))
    return keyed and "_FillValue" not in variable.attrs


def _images(dataset: Dataset) -> list[_Image]:
    """With the pages that they were read from, if those still make up a file."""
    variables = {name: _typed(dataset.variables[name]) for name in _chosen(dataset)}
    if not variables:
        raise ValueError("there is no array to write as TIFF")
    groups = {name: channels.siblings(dataset, name) for name in variables}
    merged = {it for names in groups.values() for it in names[1:]}
    found = [
        _restated([variables[it] for it in names])
        for name, names in groups.items()
        if name not in merged
    ]
    form = next((note.form for _, note in found if note), Form())
    found += _mask_for_alpha([variables[it] for it in next(iter(groups.values()))], found, form)
    fresh = [_Image(it, note) for it, note in found if note and note.shape == it.shape]
    fresh = [it for it in fresh if it.note.form == form]
    places = [page.place for it in fresh for page in it.note.pages]
    whole = all(it.note.total == len(places) for it in fresh)
    rooted = (0,) in places and {it[:-1] for it in places} <= {(), *places}
    loose = not any(it.note.described or it.note.frame for it in fresh)
    if len(fresh) == len(found) and len({*places}) == len(places) and rooted and (whole or loose):
        return fresh
    images: list[_Image] = []
    shaped = any(
        not note or (not note.legacy and note.plane.shape != it.shape) for it, note in found
    )
    for variable, note in found:
        before = sum(len(it.note.pages) for it in images)
        images.append(_paged(variable, note, form, before, shaped))
    return images


def _mask_for_alpha(
    parts: Sequence[Variable], found: Sequence[tuple[Variable, Note | None]], form: Form
) -> list[tuple[Variable, Note]]:
    """GDAL takes alpha for a mask only in integers, and a bound may have unpacked the image."""
    alphas = [it for it in parts if (share := channels.share_of(it)) and share.alpha]
    image, note = found[0]
    if len(found) > 1 or not alphas or alphas[0].dtype == image.dtype or len(alphas[0].shape) > 2:
        return []
    mask = alphas[0].mapped(partial(np.not_equal, 0), np.dtype(bool), attrs={}, fill=None)
    tags = (
        form.tag(ifd.SUBFILE_TYPE, [ifd.MASK], ifd.LONG),
        form.tag(ifd.PHOTOMETRIC, [ifd.TRANSPARENCY]),
    )
    page = Page((note.total if note else 1,), 0, tags)
    return [(mask, Note(form, plane_in(mask.shape, None), [page], mask.shape))]


def _typed(variable: Variable) -> Variable:
    """netCDF has no booleans, so it marks bytes as such."""
    marked = variable.dtype == np.int8 and str(variable.attrs.get("dtype")) == "bool"
    return cf.converted(replace(variable, fill=None), np.dtype(bool)) if marked else variable


def _restated(parts: Sequence[Variable]) -> tuple[Variable, Note | None]:
    """One image, with tags that say what its values mean now."""
    note = note_of(parts[0])
    if note and note.senses == tuple(map(sense, parts)):
        return channels.merged(parts), note
    if note and note.legacy and not parts[0].meaning.packing:
        return parts[0], note
    packed = any(it.meaning.packing for it in parts) or len({it.dtype for it in parts}) > 1
    variable = channels.merged(
        [
            cf.unpacked(cf.for_export(it), blank_invalid=True) if packed else cf.with_one_mark(it)
            for it in parts
        ]
    )
    share = channels.share_of(parts[0])
    if share and len(parts) > 1:
        shares = filter(None, map(channels.share_of, parts))
        alphas = {index for it in shares if it.alpha for index in it.indices}
        extra = [2 * (it in alphas) for it in range(share.total)]
        variable = replace(variable, attrs=variable.attrs | {_EXTRA: extra})
    if not note:
        return variable, None
    alone = share.indices if share and len(parts) == 1 else None
    nodata = _nodata(variable)
    pages = [it._replace(tags=_lasting_tags(it.tags, alone) + nodata) for it in note.pages]
    if alone:
        count, plane = len(alone), note.plane
        plane = plane._replace(**{"separate" if plane.separate > 1 else "interleaved": count})
        note = note._replace(plane=plane, shape=None)
    return variable, note._replace(pages=pages, bits=0, frame=None)


def _nodata(variable: Variable) -> tuple[Tag, ...]:
    marks = np.ravel(variable.attrs.get("_FillValue", ())).tolist()
    numeric = marks and variable.dtype.kind in "fiu"
    return (ifd.text(ifd.GDAL_NODATA, repr(marks[0])),) if numeric else ()


def _lasting_tags(tags: tuple[Tag, ...], bands: list[int] | None) -> tuple[Tag, ...]:
    """Those that still hold once values are unpacked, and only the given bands are left."""
    stale = {ifd.GDAL_METADATA, ifd.GDAL_NODATA, *_BY_SAMPLE, *POINTING}
    kept = ifd.without(tags, stale)
    if metadata := ifd.bytes_of(tags, ifd.GDAL_METADATA).rstrip(b"\0"):
        root = ElementTree.fromstring(metadata.decode(errors="replace"))
        root[:] = [it for it in root if it.get("role", "").lower() not in ("scale", "offset")]
        if bands:
            numbers = {str(old): str(new) for new, old in enumerate(bands)}
            root[:] = [it for it in root if it.get("sample") in (None, *numbers)]
            for item in root.findall("*[@sample]"):
                item.set("sample", numbers[item.attrib["sample"]])
        kept += (ifd.text(ifd.GDAL_METADATA, ElementTree.tostring(root, "unicode")),)
    return kept


def gist(text: str) -> Any:
    """What a faithful copy keeps of an image's tags. Its cells may be unpacked."""
    if not (note := parsed({ATTRIBUTE: text}, (1, 1, 1))):
        return text
    pages = [it._replace(tags=(*ifd.in_order(_lasting_tags(it.tags, None)),)) for it in note.pages]
    return note.plane, note.shape, note.frame, sorted(pages, key=lambda it: it.place)


def _paged(variable: Variable, note: Note | None, form: Form, before: int, shaped: bool) -> _Image:
    """With a page for each plane. The tags of its first page are kept if its size has been."""
    shape, tags = variable.shape, tuple[Tag, ...]()
    if note and shape[-len(note.plane.shape) :] == note.plane.shape:
        plane, tags = note.plane, ifd.without(note.pages[0].tags, POINTING)
        tags = tuple(note.form.converted(it, form) for it in tags)
        if note.described:
            tags = ifd.without(tags, [ifd.DESCRIPTION])
    else:
        names = [basename(it) for it in variable.dims]
        interleaved = names[-1] == channels.SAMPLES and len(shape) > 2
        plane, tags = plane_in(shape, -1 if interleaved else None), _nodata(variable)
    if not before and note and note.pages[0].place != (0,):  # a mask or a preview, now alone
        tags = ifd.without(tags, [ifd.SUBFILE_TYPE])
    tags = ifd.without(tags, _COLORS) + _colors(variable, plane, tags, form)
    later = tuple(it for it in tags if it.code in _ON_EVERY_PAGE)
    if shaped or (note and note.described):  # as tifffile says it
        axes = "".join(basename(it) for it in variable.dims).upper()
        named = {"axes": axes} if note and len(axes) == len(shape) and axes.isascii() else {}
        tags = (ifd.text(ifd.DESCRIPTION, json.dumps({"shape": shape} | named)), *tags)
    count = prod(shape) // prod(plane)
    pages = [Page((before + it,), it, later if it else tags) for it in range(count)]
    return _Image(variable, Note(form, plane, pages))


def _colors(variable: Variable, plane: Plane, tags: Sequence[Tag], form: Form) -> tuple[Tag, ...]:
    """The tags that say what the samples are: the given ones, so far as they still fit."""
    dtype, samples = variable.dtype, plane.samples
    kinds = variable.attrs.get(_EXTRA) or [0] * samples + form.numbers(tags, ifd.EXTRA_SAMPLES)
    share = channels.share_of(variable)
    if share and _EXTRA not in variable.attrs:
        kinds = [0] * samples
    colored = samples - sum(map(bool, kinds[-samples:])) == 3
    photometric = (*form.numbers(tags, ifd.PHOTOMETRIC), ifd.RGB if colored else ifd.MINISBLACK)[0]
    table = np.array(form.numbers(tags, ifd.COLORMAP)).reshape(3, -1)
    if not table.size and channels.PALETTE in variable.attrs:
        photometric, table = ifd.PALETTE, np.reshape(variable.attrs[channels.PALETTE], (-1, 3)).T
    found: list[Tag] = []
    indexed = table.size and dtype.kind in "bu" and dtype.itemsize <= 2
    if indexed:
        length = 2 if dtype.kind == "b" else 1 << 8 * dtype.itemsize
        table = np.pad(table[:, :length], [(0, 0), (0, max(length - table.shape[1], 0))])
        found.append(form.tag(ifd.COLORMAP, table.ravel().tolist()))
    basic = {ifd.RGB: 3, 5: 4, ifd.YCBCR: 3, 8: 3, 9: 3, 10: 3}.get(photometric, 1)
    masks = form.numbers(tags, ifd.SUBFILE_TYPE)[:1]
    lost = {ifd.PALETTE: not indexed, ifd.TRANSPARENCY: not masks}.get(photometric)
    if basic > samples or lost:
        photometric, basic = ifd.MINISBLACK, 1
    if samples > basic:
        found.append(form.tag(ifd.EXTRA_SAMPLES, kinds[basic - samples :]))
    return form.tag(ifd.PHOTOMETRIC, [photometric]), *found


def write(path: str, dataset: Dataset, feed: Feed) -> None:
    images = _images(dataset)
    with open(path, "w+b") as file:
        if all(it.note.frame for it in images):
            _write_in_frame(file, images, feed)
            return
        form = images[0].note.form
        form = form._replace(big=form.big or sum(map(_size, images)) > _MOST_CLASSIC)
        file.write(form.header(0))
        pages: dict[Place, list[tuple[Place, tuple[Tag, ...]]]] = {}  # by their parent
        for image in images:
            for page, start in zip(image.note.pages, _write_cells(file, image, feed)):
                tags = ifd.without(page.tags, POINTING) + _storage(image, page, start, form)
                pages.setdefault(page.place[:-1], []).append((page.place, tags))

        def below(parent: Place) -> Iterator[tuple[Tag, ...]]:
            for place, tags in sorted(pages[parent], key=lambda it: it[0]):
                inner = form.chain(file, below(place)) if place in pages else None
                yield (*tags, form.offsets(ifd.SUB_IFDS, inner)) if inner else tags

        first = form.chain(file, below(()))[0]
        file.seek(0)
        file.write(form.header(first))


def _size(image: _Image) -> int:
    size = image.variable.nbytes
    for page in image.note.pages:
        size += _PAGE_BYTES + sum(len(it.value) for it in page.tags)
        size += image.nbytes(image.plane(page)) if page.reduced else 0
    return size + size // 1000  # the offsets of the strips


def _spooled(image: _Image, feed: Feed) -> Flat:
    variable = image.variable
    dtype = variable.dtype.newbyteorder(image.note.form.order)
    flat = Flat(feed.files.scratch(), 0, dtype, variable.shape)
    with open(flat.path, "wb") as file:
        flat.write(file, feed.values(variable))
    return flat


def _write_in_frame(file: BinaryIO, images: Sequence[_Image], feed: Feed) -> None:
    for image in images:
        assert image.note.frame
        for start, data in image.note.frame.rest:
            file.seek(start)
            file.write(base64.b64decode(data))
        with open(_spooled(image, feed).path, "rb") as cells:
            for start, size in image.note.frame.runs:
                file.seek(start)
                file.writelines(cells.read(min(_BAND, size - at)) for at in range(0, size, _BAND))


def _write_cells(file: BinaryIO, image: _Image, feed: Feed) -> list[int]:
    """Returns where the cells of each page start."""
    variable, plane = image.variable, image.note.plane
    file.write(bytes(-file.seek(0, 2) % 16))
    start, dtype = file.tell(), variable.dtype.newbyteorder(image.note.form.order)
    direct = image.bits == 8 * dtype.itemsize
    cells = Flat(file.name, start, dtype, variable.shape) if direct else _spooled(image, feed)
    if direct:
        cells.write(file, feed.values(variable))
        file.flush()
    layers = prod(plane[:2])  # of rows and columns, in each plane
    cells = cells._replace(shape=(prod(variable.shape) // prod(plane[2:]), *plane[2:]))

    def resample(numbers: range, to: Plane) -> None:
        """By the nearest cell, which is right for labels, masks and missing cells too."""
        rows = (np.arange(to.length) * plane.length + to.length // 2) // to.length
        columns = (np.arange(to.width) * plane.width + to.width // 2) // to.width
        step = max(_BAND // (prod(plane[3:]) * dtype.itemsize), 1)
        for layer in numbers:
            for top in range(0, to.length, step):
                file.write(
                    _encoded(image, cells.mapped()[layer, rows[top : top + step]][:, columns])
                )

    if not direct:
        resample(range(cells.shape[0]), plane)
    starts = []
    for page in image.note.pages:
        starts.append(file.tell() if page.reduced else start + page.plane * image.nbytes(plane))
        if page.reduced:
            resample(range(page.plane * layers, (page.plane + 1) * layers), image.plane(page))
    return starts


def _encoded(image: _Image, rows: Array) -> bytes:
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


def _storage(image: _Image, page: Page, start: int, form: Form) -> tuple[Tag, ...]:
    plane, kind = image.plane(page), image.variable.dtype.kind
    pitch = image.pitch(plane)
    rows = min(max(_STRIP // pitch, 1), plane.length)
    sizes = [min(rows, plane.length - top) * pitch for top in range(0, plane.length, rows)]
    sizes *= plane.separate * plane.depth
    sample = _COMPLEX_INTEGERS if kind == "c" and image.note.bits else _SAMPLE_FORMATS[kind]
    return (
        form.tag(256, [plane.width], ifd.LONG),
        form.tag(257, [plane.length], ifd.LONG),
        form.tag(258, [image.bits] * plane.samples),
        form.tag(259, [1]),  # no compression
        form.offsets(273, np.cumsum([start, *sizes[:-1]]).tolist()),
        form.tag(277, [plane.samples]),
        form.tag(278, [rows], ifd.LONG),
        form.offsets(279, sizes),
        form.tag(284, [1 + (plane.separate > 1)]),
        form.tag(339, [sample] * plane.samples),
        *[form.tag(32997, [plane.depth], ifd.LONG)] * (plane.depth > 1),
    )
