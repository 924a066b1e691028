"""Arranges a dataset's variables as the images and pages of a TIFF."""

import json
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from math import prod
from posixpath import basename
from typing import NamedTuple

import numpy as np

from ..._util.boxes import ceil_div
from . import cf, channels, references, tiff_loss
from . import tiff_directory as ifd
from .dataset import Dataset, Variable
from .files import Files
from .tiff_directory import Form, Tag
from .tiff_note import Note, Page, Plane, note_of, plane_in
from .tiff_tags import EXTRA, nodata_tags, restated

_COLORS = (ifd.PHOTOMETRIC, ifd.COLORMAP, ifd.EXTRA_SAMPLES)
_ON_EVERY_PAGE = {
    *_COLORS,
    ifd.SUBFILE_TYPE,
    ifd.GDAL_NODATA,
    ifd.GDAL_METADATA,
    *ifd.GEOREFERENCING,
}


class Image(NamedTuple):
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
    """A TIFF has no place for coordinates."""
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
        if dtype.kind not in ifd.SAMPLE_FORMATS or dtype.itemsize > 8 << (dtype.kind == "c"):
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


def arranged(dataset: Dataset, files: Files) -> list[Image]:
    """The first page of each states its loss."""
    if not (chosen := _chosen(dataset)):
        raise ValueError("there is no array to write as TIFF")
    groups = {name: channels.siblings(dataset, name) for name in chosen}
    merged = {it for names in groups.values() for it in names[1:]}
    heads = (names for name, names in groups.items() if name not in merged)
    parts = [_typed([dataset.variables[it] for it in names], files) for names in heads]
    images = _with_pages(parts)
    for (_, note), its in zip(images, parts):
        note.pages[0] = note.pages[0]._replace(tags=tiff_loss.stating(note.pages[0].tags, its))
    return images


def _with_pages(parts: Sequence[Sequence[Variable]]) -> list[Image]:
    """Those that they were read from, if they still make up a file."""
    found = list(map(restated, parts))
    form = next((note.form for _, note in found if note), Form())
    found += _mask_for_alpha(parts[0], found, form)
    fresh = [Image(it, note) for it, note in found if note and note.shape == it.shape]
    fresh = [it for it in fresh if it.note.form == form]
    places = [page.place for it in fresh for page in it.note.pages]
    whole = all(it.note.total == len(places) for it in fresh)
    rooted = (0,) in places and {it[:-1] for it in places} <= {(), *places}
    loose = not any(it.note.described or it.note.frame for it in fresh)
    if len(fresh) == len(found) and len({*places}) == len(places) and rooted and (whole or loose):
        return fresh
    images: list[Image] = []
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


def _typed(parts: list[Variable], files: Files) -> list[Variable]:
    """netCDF marks bytes as booleans, and has float32 for float16, which comes back if it fits."""
    note, narrow = note_of(parts[0]), ""
    if parts[0].dtype == np.int8 and str(parts[0].attrs.get("dtype")) == "bool":
        narrow = "bool"
    elif note and note.dtype == "float16" and all(_are_halves(it, files) for it in parts):
        narrow = "float16"
    return [
        cf.converted(replace(it, fill=None), np.dtype(narrow)) if narrow else it for it in parts
    ]


def _are_halves(variable: Variable, files: Files) -> bool:
    cells = (variable.read(files, box) for box in variable.boxes())
    with np.errstate(over="ignore"):
        return variable.dtype == np.float32 and all(
            np.array_equal(it.astype(np.float16), it, equal_nan=True) for it in cells
        )


def _paged(variable: Variable, note: Note | None, form: Form, before: int, shaped: bool) -> Image:
    """With a page for each plane. The tags of its first page are kept if its size has been."""
    shape, tags = variable.shape, tuple[Tag, ...]()
    if note and shape[-len(note.plane.shape) :] == note.plane.shape:
        plane, tags = note.plane, ifd.without(note.pages[0].tags, ifd.POINTING)
        tags = tuple(note.form.converted(it, form) for it in tags)
        if note.described:
            tags = ifd.without(tags, [ifd.DESCRIPTION])
    else:
        names = [basename(it) for it in variable.dims]
        interleaved = names[-1] == channels.SAMPLES and len(shape) > 2
        plane, tags = plane_in(shape, -1 if interleaved else None), nodata_tags(variable)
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
    return Image(variable, Note(form, plane, pages, predictor=note.predictor if note else 0))


def _colors(variable: Variable, plane: Plane, tags: Sequence[Tag], form: Form) -> tuple[Tag, ...]:
    """The tags that say what the samples are: the given ones, so far as they still fit."""
    dtype, samples = variable.dtype, plane.samples
    kinds = variable.attrs.get(EXTRA) or [0] * samples + form.numbers(tags, ifd.EXTRA_SAMPLES)
    share = channels.share_of(variable)
    if share and EXTRA not in variable.attrs:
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
