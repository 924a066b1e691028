"""Where a TIFF states its loss: in GDAL's metadata, for the whole image or for each band.

A vendor's file whose every byte must stay in its place gets a last line instead.
"""

import base64
import re
from collections.abc import Sequence
from xml.sax.saxutils import escape

from . import channels
from . import tiff_directory as ifd
from .channels import Share
from .dataset import Variable
from .loss import ERROR, Loss, cover, recorded
from .tiff_directory import Tag
from .tiff_note import Frame

_NAME = ERROR.upper()
_ITEM = re.compile(rf' *<Item name="{_NAME}"(?: sample="(\d+)")?>([^<]*)</Item>\n?'.encode())
_CLAIM = re.compile(
    rb' *<Item name="(COMPRESSION_REVERSIBILITY|MAX_Z_ERROR\w*)"[^<>]*>[^<]*</Item>\n?'
)
_DIGESTS = (50972, 51111)  # of a DNG's cells
_START, _END = b"<GDALMetadata>", b"</GDALMetadata>"
_LAST_LINE = re.compile(rf"\n{ERROR}: ([^\n]*)\n\Z".encode())


def stated(tags: Sequence[Tag], share: Share | None) -> Loss:
    """Of some channels, or else of all. What is said of a whole image is not of its alpha."""
    items = _ITEM.findall(ifd.bytes_of(tags, ifd.GDAL_METADATA))
    return cover(
        recorded({ERROR: text})
        for band, text in items
        if not share or (int(band) in share.indices if band else not share.alpha)
    )


def stating(tags: tuple[Tag, ...], parts: Sequence[Variable]) -> tuple[Tag, ...]:
    """The loss of the variables that make up an image, unless its tags say it already."""
    shares = [channels.share_of(it) if len(parts) > 1 else None for it in parts]
    pairs = [
        (it, share)
        for it, share in zip(parts, shares)
        if ERROR in it.attrs or not (share and share.alpha)
    ]
    if all(recorded(it.attrs) == stated(tags, share) for it, share in pairs):
        return tags
    texts = {
        f' sample="{band}"' if share else "": str(it.attrs[ERROR])
        for it, share in pairs
        for band in (share.indices if share else [0])
        if ERROR in it.attrs
    }
    if len(pairs) == 1 and texts:  # it is of all but the alpha
        texts = {"": next(iter(texts.values()))}
    # GDAL unescapes an item's text once more than XML does.
    items = "".join(
        f'  <Item name="{_NAME}"{band}>{escape(escape(_printable(it)))}</Item>\n'
        for band, it in texts.items()
    )
    tags = lasting(tags)
    before, end, _ = ifd.bytes_of(tags, ifd.GDAL_METADATA).rpartition(_END)
    metadata = (before if end else _START + b"\n") + items.encode() + _END + b"\0"
    return (*ifd.without(tags, [ifd.GDAL_METADATA]), Tag(ifd.GDAL_METADATA, ifd.ASCII, metadata))


def _printable(text: str) -> str:
    return "".join(it if it.isprintable() else " " for it in text)


def lasting(tags: tuple[Tag, ...]) -> tuple[Tag, ...]:
    """Without the record, and the claims that loss makes stale."""
    return tuple(
        it._replace(value=_CLAIM.sub(b"", _ITEM.sub(b"", it.value)))
        if it.code == ifd.GDAL_METADATA and isinstance(it.value, bytes)
        else it
        for it in ifd.without(tags, _DIGESTS)
    )


def stated_last(frame: Frame) -> Loss:
    found = frame.rest and _LAST_LINE.search(base64.b64decode(frame.rest[-1][1]))
    return recorded({ERROR: found[1]} if found else {})


def last_line(loss: Loss) -> bytes:
    return f"\n{ERROR}: {loss.sentence()}\n".encode() if loss else b""


def without_last_line(frame: Frame) -> Frame:
    if not stated_last(frame):
        return frame
    *rest, (start, text) = frame.rest
    data = _LAST_LINE.sub(b"", base64.b64decode(text))
    return frame._replace(rest=rest + [(start, base64.b64encode(data).decode())] * bool(data))
