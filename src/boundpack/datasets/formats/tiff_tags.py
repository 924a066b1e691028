"""Brings an image's tags in line with what its values mean now."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any
from xml.etree import ElementTree

import numpy as np

from . import cf, channels, tiff_loss
from . import tiff_directory as ifd
from .dataset import Variable
from .loss import recorded
from .tiff_directory import Tag
from .tiff_note import ATTRIBUTE, Note, note_of, parsed, sense

_BY_SAMPLE = (280, 281, 340, 341)  # the least and greatest values
EXTRA = "tiff_extra_samples"  # on a merged image: the kind of each channel, were it an extra one


def restated(parts: Sequence[Variable]) -> tuple[Variable, Note | None]:
    """One image, with tags that say what its values mean now."""
    note = note_of(parts[0])
    if note and parts[0].is_complex and recorded(parts[0].attrs):  # no longer of integers
        note = note._replace(bits=0, frame=None)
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
        variable = replace(variable, attrs=variable.attrs | {EXTRA: extra})
    if not note:
        return variable, None
    alone = share.indices if share and len(parts) == 1 else None
    nodata = nodata_tags(variable)
    pages = [it._replace(tags=_lasting_tags(it.tags, alone) + nodata) for it in note.pages]
    if alone:
        count, plane = len(alone), note.plane
        plane = plane._replace(**{"separate" if plane.separate > 1 else "interleaved": count})
        note = note._replace(plane=plane, shape=None)
    return variable, note._replace(pages=pages, bits=0, frame=None)


def nodata_tags(variable: Variable) -> tuple[Tag, ...]:
    marks = np.ravel(variable.attrs.get("_FillValue", ())).tolist()
    numeric = marks and variable.dtype.kind in "fiu"
    return (ifd.text(ifd.GDAL_NODATA, repr(marks[0])),) if numeric else ()


def _lasting_tags(tags: tuple[Tag, ...], bands: list[int] | None) -> tuple[Tag, ...]:
    """Those that still hold once values are unpacked, and only the given bands are left."""
    stale = {ifd.GDAL_METADATA, ifd.GDAL_NODATA, *_BY_SAMPLE, *ifd.POINTING}
    kept = ifd.without(tags, stale)
    if len(root := _items(tags)):
        root[:] = [it for it in root if it.get("role", "").lower() not in ("scale", "offset")]
        if bands:
            numbers = {str(old): str(new) for new, old in enumerate(bands)}
            root[:] = [it for it in root if it.get("sample") in (None, *numbers)]
            for item in root.findall("*[@sample]"):
                item.set("sample", numbers[item.attrib["sample"]])
        kept += (ifd.text(ifd.GDAL_METADATA, ElementTree.tostring(root, "unicode")),)
    return kept


def _items(tags: tuple[Tag, ...]) -> ElementTree.Element:
    metadata = ifd.bytes_of(tags, ifd.GDAL_METADATA).rstrip(b"\0") or b"<GDALMetadata/>"
    return ElementTree.fromstring(metadata.decode(errors="replace"))


def gist(text: str) -> Any:
    """What a faithful copy keeps of an image's tags. Its cells may be unpacked, and lossy.

    None for a note of the first release, which kept too few tags to tell.
    """
    if not (note := parsed({ATTRIBUTE: text}, (1, 1, 1))):
        return text
    if note.legacy:
        return None
    pages = []
    for page in sorted(note.pages, key=lambda it: it.place):
        tags = _lasting_tags(tiff_loss.lasting(page.tags), None)
        items = [(it.attrib, it.text, [*map(ElementTree.tostring, it)]) for it in _items(tags)]
        pages.append(
            (page._replace(tags=(*ifd.in_order(ifd.without(tags, [ifd.GDAL_METADATA])),)), items)
        )
    return note.plane, note.shape, note.frame and tiff_loss.without_last_line(note.frame), pages
