"""The attribute in which an image carries all that its TIFF said of it."""

import base64
import json
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..._util.boxes import Shape
from ...meaning import default_fill
from . import tiff_directory as ifd
from .dataset import Attributes, Variable
from .tiff_directory import Form, Place, Tag

ATTRIBUTE = "tiff_tags"


class Plane(NamedTuple):
    """The shape of one page's cells. Samples lie either in separate planes or interleaved."""

    separate: int
    depth: int
    length: int
    width: int
    interleaved: int

    @property
    def samples(self) -> int:
        return self.separate * self.interleaved

    @property
    def shape(self) -> Shape:
        """As tifffile gives it."""
        return tuple(n for axis, n in enumerate(self) if n > 1 or axis in (2, 3))


class Page(NamedTuple):
    place: Place
    plane: int  # its number among the image's
    tags: tuple[Tag, ...]  # but for those that say how the cells are stored
    reduced: tuple[int, int] | None = None  # the length and width of an overview of that plane


class Frame(NamedTuple):
    """For a vendor's file whose tags point into it, and which must so keep its layout."""

    runs: list[tuple[int, int]]  # the offset and size of each run of the image's cells
    rest: list[tuple[int, str]]  # with the first image, all other bytes: offset and base64


class Note(NamedTuple):
    form: Form
    plane: Plane
    pages: list[Page]
    shape: Shape | None = None  # of the image that the pages are for; None if only the first is
    total: int = 0  # of pages in the file
    described: bool = False  # whether a description, such as OME's, arranges the pages
    bits: int = 0  # to a sample, if not those of its type
    senses: tuple[str, ...] = ()  # what the tags say that the image's variables mean
    frame: Frame | None = None
    predictor: int = 0  # of an image that was compressed, with 1 for none
    legacy: bool = False

    @property
    def dtype(self) -> str | None:
        """The name of the type that the image had."""
        return str(json.loads(self.senses[0])[0]) if self.senses else None

    def dumps(self) -> str:
        table: dict[Tag, int] = {}  # pages have most of their tags in common
        pages = [
            (place, plane, [table.setdefault(it, len(table)) for it in ifd.in_order(tags)], reduced)
            for place, plane, tags, reduced in self.pages
        ]
        fields = self._asdict() | {"pages": pages, "tags": list(map(_to_json, table))}
        del fields["legacy"]
        return json.dumps(fields, separators=(",", ":"))


def sense(variable: Variable) -> str:
    """Equal for variables whose stored values mean the same."""
    dtype, packing, (marks, limits), _ = replace(variable, fill=None).meaning
    given = [it for it in marks if dtype.kind != "f" or it != default_fill(dtype)]
    return json.dumps([dtype.name, packing and [*map(float, packing[:2])], given, limits])


def _to_json(tag: Tag) -> list[Any]:
    code, kind, value = tag
    if not isinstance(value, bytes):
        return [code, kind, list(map(_to_json, value))]
    return [code, kind, (value if kind == ifd.ASCII else base64.b64encode(value)).decode("latin-1")]


def _from_json(entry: list[Any]) -> Tag:
    code, kind, value = entry
    if isinstance(value, list):
        return Tag(code, kind, tuple(map(_from_json, value)))
    return Tag(
        code, kind, value.encode("latin-1") if kind == ifd.ASCII else base64.b64decode(value)
    )


def note_of(variable: Variable) -> Note | None:
    return parsed(variable.attrs, variable.shape)


def shared(owners: list[Attributes]) -> Attributes:
    """What is true of images that are joined: the tags that all their first pages have."""
    notes = [note for it in owners if (note := parsed(it, (1, 1, 1)))]
    if len(notes) < len(owners):
        return {}
    form = notes[0].form
    lists = [[it.form.converted(tag, form) for tag in it.pages[0].tags] for it in notes]
    for codes, what in (
        ({*ifd.GEOREFERENCING, ifd.RPC}, "georeferencing differs"),
        ({ifd.COLORMAP}, "palettes differ"),
    ):
        if len({frozenset(it for it in tags if it.code in codes) for tags in lists}) > 1:
            raise ValueError(f"their {what}")
    common, first = set(lists[0]).intersection(*lists), notes[0]
    page = Page((0,), 0, tuple(it for it in lists[0] if it in common))
    # With no senses, the writer takes nodata and scales from the variable.
    note = Note(form, first.plane, [page], described=first.described, predictor=first.predictor)
    return {} if first.legacy else {ATTRIBUTE: note.dumps()}


def parsed(attrs: Attributes, shape: Shape) -> Note | None:
    with suppress(LookupError, TypeError, ValueError, AttributeError):
        fields = json.loads(attrs[ATTRIBUTE])
        table = list(map(_from_json, fields.pop("tags")))
        if "options" in fields:
            return _legacy(Form(fields["order"]), fields["options"], table, shape)
        note = Note(**fields)
        return note._replace(
            form=Form(*note.form),
            plane=Plane(*note.plane),
            pages=[
                Page(tuple(place), plane, tuple(table[it] for it in tags), size and tuple(size))
                for place, plane, tags, size in fields["pages"]
            ],
            shape=note.shape and tuple(note.shape),
            senses=tuple(note.senses),
            frame=note.frame and Frame(*note.frame),
        )
    return None


def plane_in(shape: Shape, samples_axis: int | None) -> Plane:
    """The last axes of an array as a page. Its samples lie along the axis -1 or -3."""
    if samples_axis == -1:
        return Plane(1, 1, *shape[-3:])
    while not samples_axis and len(shape) > 2 and shape[-1] == 1:
        shape = shape[:-1]
    return Plane(shape[-3] if samples_axis else 1, 1, shape[-2], shape[-1], 1)


def _legacy(form: Form, options: dict[str, Any], tags: list[Tag], shape: Shape) -> Note:
    """The first release kept only the first page's tags, and some as options for tifffile."""
    photometric = ifd.RGB if options["photometric"] == "rgb" else options["photometric"]
    tags.append(form.tag(ifd.PHOTOMETRIC, [photometric]))
    across, down = options["resolution"] or (None, None)
    for code, kind, value in (
        (ifd.SUBFILE_TYPE, ifd.LONG, options["subfiletype"]),
        (ifd.EXTRA_SAMPLES, ifd.SHORT, options["extrasamples"]),
        (ifd.COLORMAP, ifd.SHORT, options["colormap"]),
        (282, ifd.RATIONAL, across),
        (283, ifd.RATIONAL, down),
        (296, ifd.SHORT, options["resolutionunit"]),
        (530, ifd.SHORT, photometric == ifd.YCBCR and (1, 1)),  # no subsampling
    ):
        if value:
            tags.append(form.tag(code, np.ravel(value).tolist(), kind))
    plane = plane_in(shape, {1: -1, 2: -3}.get(options["planarconfig"]))
    return Note(form, plane, [Page((0,), 0, tuple(tags))], legacy=True)
