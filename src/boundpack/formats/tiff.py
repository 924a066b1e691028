"""Reads and writes TIFF and GeoTIFF. Each series of pages is a variable, with its first's tags."""

import base64
import json
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import tifffile

from ..array.boxes import Box
from ..meaning import as_cells
from . import cf, references
from .dataset import Attributes, Dataset, Piece, Variable, given
from .feed import Feed
from .files import Files
from .flat import NAME, Flat

_TAGS = "tiff_tags"  # an attribute, in JSON
_NODATA, _DESCRIPTION = 42113, 270
_RESOLUTION = (282, 283, 296)
# These say how the cells are stored, which the writer decides anew.
_STORAGE = {
    *(254, 255, 256, 257, 258, 259, 262, 266, 273, 277, 278, 279, 284, 288, 289, 292, 293),
    *(317, 320, 322, 323, 324, 325, 330, 338, 339, 347, 32997, 32998, 50674),
    *range(512, 522),
    *range(529, 533),
}
_POINTERS = {400, 34412, 34665, 34853, 40965}  # to other places in the file
_IFD_TYPES, _ASCII = (13, 18), 2
_BIG = (1 << 32) - (1 << 27)  # bytes of cells that need BigTIFF, with room for the tags


@contextmanager
def _strictly() -> Iterator[None]:
    """tifffile only logs that pages are missing, and goes on without them."""
    errors: list[str] = []

    def note(record: logging.LogRecord) -> bool:
        if record.levelno >= logging.ERROR:
            errors.append(record.getMessage())
        return False

    logging.getLogger("tifffile").addFilter(note)
    try:
        yield
    finally:
        logging.getLogger("tifffile").removeFilter(note)
    if errors:
        raise ValueError(f"it is cut short or damaged: {errors[0]}")


def read(path: str, files: Files) -> Dataset:
    dataset = Dataset()
    with _strictly(), tifffile.TiffFile(path) as file:
        if not file.series:
            raise ValueError("it holds no image")
        for number, series in enumerate(file.series):
            page = series.keyframe
            if number and page.is_reduced:
                warnings.warn("left out a preview, which can be made again", stacklevel=2)
                continue
            if len(series.levels) > 1:
                warnings.warn("left out the overviews, which can be made again", stacklevel=2)
            attrs = _attributes(file, page)
            more = {"attrs": attrs, "exact": page.colormap is not None or page.dtype == bool}
            more["fill"] = attrs.get("_FillValue")
            if series.dataoffset is not None:
                dtype = series.dtype.newbyteorder(file.byteorder)
                variable = Flat(path, series.dataoffset, dtype, series.shape).variable(**more)
            else:
                variable = _decoded(series, files, more)
            axes = [name.lower() for name in series.axes]
            unique = axes if len(set(axes)) == len(axes) else ()
            dataset.add(f"{NAME}_{number}" if number else NAME, variable, unique)
    return dataset


def _decoded(series: Any, files: Files, more: dict[str, Any]) -> Variable:
    """Strips and tiles go to a scratch file once, since boxes would cut across them."""
    flat = Flat(files.scratch(), 0, series.dtype, series.shape)
    with open(flat.path, "wb") as file:
        for start in range(0, flat.end, 1 << 24):  # a full disk must not show as a fault in a map
            file.write(bytes(min(1 << 24, flat.end - start)))
    series.asarray(out=np.memmap(flat.path, flat.dtype, "r+", shape=flat.shape))

    def piece(box: Box) -> Piece:
        return given(flat.piece(box)(files))

    return Variable((), flat.shape, flat.dtype, piece, **more)


def _attributes(file: Any, page: Any) -> Attributes:
    tags = []
    for tag in page.tags:
        if tag.code in _POINTERS or (tag.dtype in _IFD_TYPES and tag.code not in _STORAGE):
            warnings.warn(f"left out the tag {tag.name}, which points into the file", stacklevel=2)
        elif tag.code not in _STORAGE and tag.code not in _RESOLUTION:
            file.filehandle.seek(tag.valueoffset)
            data = file.filehandle.read(tag.valuebytecount)
            text = (
                data.decode("latin-1") if tag.dtype == _ASCII else base64.b64encode(data).decode()
            )
            tags.append([tag.code, int(tag.dtype), text])
    # JPEG's luma and chroma are decoded to RGB.
    ycbcr = page.photometric == tifffile.PHOTOMETRIC.YCBCR and page.compression in (6, 7)
    resolution = [page.tags.valueof(code) for code in _RESOLUTION]
    options = {
        "photometric": "rgb" if ycbcr else int(page.photometric),
        "planarconfig": int(page.planarconfig) if page.samplesperpixel > 1 else None,
        "extrasamples": list(map(int, page.extrasamples)) or None,
        "subfiletype": int(page.subfiletype) or None,
        "colormap": None if page.colormap is None else page.colormap.tolist(),
        "resolution": resolution[:2] if all(it and all(it) for it in resolution[:2]) else None,
        "resolutionunit": int(page.resolutionunit) if all(resolution[:2]) else None,
    }
    attrs: Attributes = {
        _TAGS: json.dumps({"order": file.byteorder, "options": options, "tags": tags})
    }
    nodata = as_cells(page.tags.valueof(_NODATA), page.dtype)
    return attrs | ({"_FillValue": nodata[0]} if nodata.size else {})


def write(path: str, dataset: Dataset, feed: Feed) -> None:
    names = [name for name, it in dataset.variables.items() if _TAGS in it.attrs]
    variables = [dataset.variables[name] for name in names or references.choices(dataset)]
    variables = list(map(cf.physical, variables))
    if not variables or any(len(it.shape) < 2 or 0 in it.shape for it in variables):
        raise ValueError("TIFF holds only arrays with cells along two axes or more")
    notes = [json.loads(it.attrs.get(_TAGS, "{}")) for it in variables]
    order, flats = notes[0].get("order", "<"), []
    big = sum(it.nbytes for it in variables) > _BIG
    with tifffile.TiffWriter(
        path, byteorder=order, bigtiff=big, ome=False, shaped=not names
    ) as file:
        for variable, note in zip(variables, notes):
            options = _options(variable, note)
            if variable.dtype == bool:  # eight cells to a byte
                file.write(variable.read(feed.files), **options)
                continue
            place = file.write(
                shape=variable.shape, dtype=variable.dtype, returnoffset=True, **options
            )
            assert place
            flats.append(
                (Flat(path, place[0], variable.dtype.newbyteorder(order), variable.shape), variable)
            )
    with open(path, "r+b") as raw:
        for flat, variable in flats:
            flat.write(raw, feed.values(variable))


def _options(variable: Variable, note: dict[str, Any]) -> dict[str, Any]:
    if not note:
        marks = variable.meaning.missing.marks
        nodata = [(_NODATA, _ASCII, 0, repr(mark), False) for mark in marks[:1]]
        return {"photometric": "minisblack", "extratags": nodata}
    options: dict[str, Any] = note["options"] | {
        "metadata": None,
        "software": False,
        "extratags": [],
    }
    if options["colormap"]:
        options["colormap"] = np.array(options["colormap"], "u2")
    if options["resolution"]:
        options["resolution"] = tuple(map(tuple, options["resolution"]))
    for code, kind, text in note["tags"]:
        data = text.encode("latin-1") if kind == _ASCII else base64.b64decode(text)
        if code == _DESCRIPTION and "description" not in options:
            options["description"] = data.rstrip(b"\0")
        else:
            options["extratags"].append((code, kind, None, data, code != _NODATA))
    return options
