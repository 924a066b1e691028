"""Reads TIFF and GeoTIFF. Each series of pages is a variable, which carries all their tags."""

import base64
import os
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ...meaning import PACKING
from . import channels, tiff_loss, tiff_pages, tiff_sidecars
from . import tiff_directory as ifd
from . import tiff_gdal as gdal
from .channels import Share
from .dataset import REFERS, Attributes, Dataset, Variable
from .files import Files, reading
from .loss import Loss, cover, record
from .raw import NAME
from .scratch import spooled
from .tiff_gdal import Band
from .tiff_images import refusals
from .tiff_note import ATTRIBUTE, Frame, Note, Page, Plane, sense, shared
from .tiff_pages import Pages, Stack
from .tiff_tags import gist
from .tiff_writer import write

__all__ = ["gist", "read", "refusals", "shared", "write"]

_MAX_MARKS = 16  # more than there are floats of 32 bits near one nodata value
_ALPHAS = (1, 2)  # kinds of extra sample


class _Image(NamedTuple):
    variable: Variable
    axes: str
    note: Note
    bands: list[Band]
    is_mask: bool


def read(path: str, files: Files) -> Dataset:
    dataset = Dataset()
    with tiff_pages.opened(path) as pages:
        stacks = pages.stacks()
        images = [_image(pages, stack, files) for stack in stacks]
        first = next(n for n, it in enumerate(images) if (0,) in (p.place for p in it.note.pages))
        images.insert(0, images.pop(first))
        stacks.insert(0, stacks.pop(first))
        if _points_into_itself(pages):
            _keep_layout(pages, stacks, images, dataset)
        frame = images[0].note.frame
        whole_file = tiff_loss.stated_last(frame) if frame else Loss()
        _take_in_sidecars(pages, images, dataset, files)
    total = sum(len(it.note.pages) for it in images)
    masks = _names("mask", sum(it.is_mask for it in images[1:]))
    unused = {True: iter(masks), False: iter(_names(NAME, len(images)))}
    for number, image in enumerate(images):
        is_mask = image.is_mask and number > 0
        image = image._replace(note=image.note._replace(total=total))
        _add(dataset, next(unused[is_mask]), image, [] if is_mask else masks, whole_file, files)
    return dataset


def _names(stem: str, count: int) -> list[str]:
    return [f"{stem}_{number}" if number else stem for number in range(count)]


def _image(pages: Pages, stack: Stack, files: Files) -> _Image:
    first = stack.pages[0]
    listed = [Page(it.directory.place, number, it.tags) for number, it in enumerate(stack.pages)]
    listed += [
        Page(it.directory.place, number, it.tags, (it.plane.length, it.plane.width))
        for number, it in stack.overviews
    ]
    bands = gdal.bands(first.tags, first.plane.samples, first.dtype)
    if first.plane.samples > 1 and stack.shape[_samples_axis(first.plane) :][0] != len(bands):
        stack = Stack.of(stack.pages)  # its description has reshaped the samples away
    note = Note(pages.form, first.plane, listed, stack.shape, 0, pages.described, first.bits)
    note = note._replace(predictor=first.predictor)
    variable = pages.variable(stack, bands[0].attrs.get("_FillValue", 0), files)
    return _Image(variable, stack.axes, note, bands, bool(first.flags & ifd.MASK))


def _samples_axis(plane: Plane) -> int:
    return -1 if plane.interleaved > 1 else -len(plane.shape)


def _points_into_itself(pages: Pages) -> bool:
    file, first = pages.file, next(iter(pages.entries.values()))
    headed = file.is_micromanager or (file.is_scanimage and file.is_bigtiff)
    return headed or any(it.code in ifd.POINTING for it in first.tags)


def _keep_layout(pages: Pages, stacks: list[Stack], images: list[_Image], dataset: Dataset) -> None:
    """Notes every byte that is no cell, so that each can go back to where it was."""
    runs = [its for stack in stacks if (its := pages.runs(stack))]
    if len(runs) < len(stacks):
        dataset.obstacles["vendor_metadata"] = (
            "it points to places in the file, which will not be the same once it is uncompressed"
        )
        for it in images:
            it.note.pages[:] = [
                p._replace(tags=ifd.without(p.tags, ifd.POINTING)) for p in it.note.pages
            ]
        return
    rest, at = [], 0
    with open(pages.path, "rb") as file:
        for start, size in [*sorted(it for its in runs for it in its), (file.seek(0, 2), 0)]:
            if start > at:
                file.seek(at)
                rest.append((at, base64.b64encode(file.read(start - at)).decode()))
            at = max(at, start + size)
    for number, (image, its) in enumerate(zip(images, runs)):
        frame = Frame(its, [] if number else rest)
        images[number] = image._replace(note=image.note._replace(frame=frame))


def _take_in_sidecars(pages: Pages, images: list[_Image], dataset: Dataset, files: Files) -> None:
    """What they say goes into tags and pages, so that the output is one file."""
    found, image, form = tiff_sidecars.sidecars(pages.path), images[0], pages.form
    listed, plane = image.note.pages, image.note.plane
    dataset.companions += [*found.certain, *found.overviews, *found.foreign]
    for it in found.foreign:
        dataset.obstacles[os.path.basename(it)] = (
            "it is a sidecar in Erdas's format, which gdal_translate can merge into the image"
        )
    if found.texts:
        at = next(n for n, it in enumerate(listed) if it.place == (0,))
        added = tiff_sidecars.addition(
            pages.path, found.texts, form, listed[at].tags, image.variable.dtype
        )
        dataset.companions += [it for it in added.used if it in found.possible]
        if added.tags != listed[at].tags:
            listed[at] = listed[at]._replace(tags=added.tags)
            bands = (added.bands + image.bands)[: plane.samples]
            images[0] = image._replace(bands=bands, note=image.note._replace(frame=None))
        if not added.whole and added.used:
            dataset.obstacles[os.path.basename(added.used[0])] = (
                "it has more than a TIFF can hold, such as an attribute table, names of classes or "
                "a nodata value for each band; keep it, and put it beside the decompressed file"
            )

    def add_page(to: list[Page], flags: int, size: tuple[int, int] | None, *like: ifd.Tag) -> None:
        place = (max((p.place[0] for it in images for p in it.note.pages), default=0) + 1,)
        to.append(Page(place, 0, (*like, form.tag(ifd.SUBFILE_TYPE, [flags], ifd.LONG)), size))

    if found.overviews[:1] and not any(it.reduced for it in listed):
        kept = (ifd.PHOTOMETRIC, ifd.COLORMAP, ifd.EXTRA_SAMPLES, ifd.GDAL_NODATA)
        with reading(found.overviews[0]):
            sizes = tiff_sidecars.overview_sizes(found.overviews[0])
        for size in sizes:
            add_page(listed, ifd.REDUCED, size, *(it for it in listed[0].tags if it.code in kept))
    if found.mask:
        dataset.companions.append(found.mask)
        if not any(it.is_mask for it in images):
            with reading(found.mask):
                images.append(_outer_mask(found.mask, form, plane, files))
    for mask in [it for it in images[1:] if it.is_mask][:1]:
        known = {it.reduced for it in mask.note.pages}
        for level in dict.fromkeys(it.reduced for it in listed if it.reduced not in known):
            kind = form.tag(ifd.PHOTOMETRIC, [ifd.TRANSPARENCY])
            add_page(mask.note.pages, ifd.MASK | ifd.REDUCED * bool(level), level, kind)


def _outer_mask(path: str, form: ifd.Form, plane: Plane, files: Files) -> _Image:
    """From a .msk file, with one band or one for each of the image's."""
    with tiff_pages.opened(path) as other:
        offset = next(iter(other.entries))
    with gdal.page(path, offset) as source:
        if source.shape != (plane.length, plane.width) or source.count not in (1, plane.samples):
            raise ValueError("it is not of the image's size")
        shape, dtype = Plane(source.count, 1, plane.length, plane.width, 1), np.dtype(np.uint8)
        pieces = tiff_pages.by_gdal(source, shape, dtype)
        variable = spooled(pieces, shape, dtype, files, shape.shape)
    axes, bands = "SYX"[-len(shape.shape) :], [Band({})] * shape.samples
    return _Image(variable, axes, Note(form, shape, [], shape.shape), bands, is_mask=True)


def _add(
    dataset: Dataset, name: str, image: _Image, masks: list[str], whole_file: Loss, files: Files
) -> None:
    whole, note = image.variable, image.note
    tags, attrs = note.pages[0].tags, dict[str, Any]()
    if colors := note.form.numbers(tags, ifd.COLORMAP):
        attrs[channels.PALETTE] = np.array(colors, "u2").reshape(3, -1).T.ravel()
    # Cells that are missing only where all bands have some values would not stay so under a bound.
    keyed = b'"NODATA_VALUES"' in ifd.bytes_of(tags, ifd.GDAL_METADATA)
    marks = _other_marks(whole, image.bands[0].attrs.get("_FillValue"), files)
    exact = bool(colors) or keyed or image.is_mask or whole.dtype == bool or marks.size > _MAX_MARKS
    if 0 < marks.size <= _MAX_MARKS:
        attrs["missing_value"] = marks if marks.size > 1 else marks[0]

    shares = dict(_shares(name, image))
    alphas = [path for path, it in shares.items() if it.alpha]
    parts = {}
    for path, share in shares.items():
        its: Attributes = {}
        if not share.alpha:
            bands = [image.bands[it].attrs for it in share.indices]
            its = attrs | bands[0] | ({REFERS: alphas + masks} if alphas or masks else {})
            if len({it.get("units") for it in bands}) > 1:
                its.pop("units", None)
        its |= record(cover([tiff_loss.stated(tags, share), whole_file]), its)
        part = replace(whole, attrs=its, fill=its.get("_FillValue"), exact=exact or share.alpha)
        parts[path] = channels.taken(part, share) if len(shares) > 1 else part
    note = note._replace(senses=tuple(map(sense, parts.values())))
    # Enough for a band that is written alone.
    first = note.pages[0]._replace(tags=ifd.without(tags, [ifd.GDAL_METADATA]))
    brief = Note(note.form, note.plane, [first], described=note.described, predictor=note.predictor)
    axes = [it.lower() for it in image.axes]
    for number, (path, part) in enumerate(parts.items()):
        if not shares[path].alpha:
            part.attrs[ATTRIBUTE] = (brief if number else note).dumps()
        channels.add(dataset, path, part, axes if len({*axes}) == len(axes) else [None] * len(axes))


def _other_marks(variable: Variable, nodata: Any, files: Files) -> Any:
    marks = np.empty(0, variable.dtype)
    if variable.dtype.kind == "f" and nodata and np.isfinite(nodata):
        for box in variable.boxes():
            near = gdal.near_nodata(variable.read(files, box), float(nodata))
            marks = np.union1d(marks, near)[: _MAX_MARKS + 1]
    return marks


def _shares(name: str, image: _Image) -> Iterator[tuple[str, Share]]:
    """Alpha is a variable of its own, and so is each band if they differ in their scales."""
    note, bands = image.note, image.bands
    extra = note.form.numbers(note.pages[0].tags, ifd.EXTRA_SAMPLES)
    kinds = ([0] * len(bands) + extra)[-len(bands) :]
    alphas = [n for n, it in enumerate(bands) if n and (it.alpha or kinds[n] in _ALPHAS)]
    others = [n for n in range(len(bands)) if n not in alphas]
    packings = {tuple(map(bands[n].attrs.get, PACKING)) for n in others}
    prefix = "" if name == NAME else f"{name}_"
    groups = {f"{prefix}band_{n + 1}": [n] for n in others} if len(packings) > 1 else {name: others}
    share = Share(next(iter(groups)), _samples_axis(note.plane), len(bands), [])
    yield from ((path, share._replace(indices=its)) for path, its in groups.items())
    if alphas:
        yield f"{prefix}alpha", share._replace(indices=alphas, alpha=True)
