"""What a picture's file says, and Pillow does not pass on."""

import io
import os
import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any, NamedTuple

import numpy as np

from .color_tags import CodePoints

_TIFF_BITS, _HEAD_BYTES, _MAX_PROFILE = 258, 1 << 20, 1 << 24
_GAP = rb"(?:\s|#[^\r\n]*+)++"
# What a file's header has if its samples are deep.
_DEEP_HEADS = {
    name: re.compile(pattern, re.DOTALL)
    for name, pattern in {
        "PNG": rb"\A.{24}\x10",
        "SGI": rb"\A.{3}\x02",
        "PPM": rb"\AP[36](?:%b\d++){2}%b0*+(?:25[6-9]|2[6-9]\d|[3-9]\d\d|\d{4})" % (_GAP, _GAP),
        "AVIF": rb"\A(?:(?!mdat).)*?av1C\x81.[\x40-\x7f\xc0-\xff]",
        "JPEG2000": rb"\A(?>.*?\xff\x4f\xff\x51).{38}[\x08-\x7f\x88-\xff]",
    }.items()
}
_NCLX = re.compile(rb"\A(?:(?!mdat).)*?colrnclx(..)(..)", re.DOTALL)
_JP2_PROFILE = re.compile(rb"\A(?:(?!jp2c).)*?(....)colr[\x02\x03]..", re.DOTALL)
# Of BMP's fifth header: its size, the kind of colour space, and the profile's place and size.
_BMP_HEADER, _BMP_START = struct.Struct("<14xI52x4s52x2I"), 14


class Header(NamedTuple):
    is_deep: bool = False  # whether samples have more than 8 bits
    png_bits: int = 8
    code_points: CodePoints | None = None
    profile: bytes | None = None


def header_of(image: Any) -> Header | None:
    """None if the image came from a file that is out of reach now."""
    if image.format == "TIFF":
        bits = getattr(image, "tag_v2", {}).get(_TIFF_BITS, ())
        return Header(max(np.ravel(bits), default=8) > 8)
    if image.format not in (*_DEEP_HEADS, "BMP"):
        return Header()
    with _file_of(image) as file:
        return None if file is None else _read(file, image.format)


@contextmanager
def _file_of(image: Any) -> Iterator[IO[bytes] | None]:
    # Once it is loaded, only a PNG still holds its file, for the sake of later frames.
    held = image.fp if getattr(image, "tile", None) else getattr(image, "_fp", None)
    if hasattr(type(held), "seek") and not getattr(held, "closed", False):
        assert held is not None
        place = held.tell()
        try:
            held.seek(0)
            yield held
        finally:
            held.seek(place)
    elif isinstance(name := _name_of(image, held), str | bytes) and os.path.isfile(name):
        with open(name, "rb") as file:
            yield file
    else:
        yield None


def _name_of(image: Any, held: Any) -> object:
    """Pillow notes no name for a file that its caller has opened."""
    return getattr(image, "filename", "") or (
        isinstance(held, io.IOBase) and getattr(held, "name", "")
    )


def _read(file: IO[bytes], format: str) -> Header:
    head = file.read(_HEAD_BYTES)
    header = Header(format in _DEEP_HEADS and bool(_DEEP_HEADS[format].match(head)))
    if format == "PNG":
        return header._replace(png_bits=int.from_bytes(head[24:25]), code_points=_cicp(file))
    if format == "AVIF" and (found := _NCLX.match(head)):
        # Its range is that of luma and chroma, which Pillow has expanded.
        primaries, transfer = map(int.from_bytes, found.groups())
        return header._replace(code_points=CodePoints(primaries, transfer))
    if format == "JPEG2000" and (found := _JP2_PROFILE.match(head)):
        return header._replace(
            profile=head[found.end() : found.start(1) + int.from_bytes(found[1])]
        )
    if format == "BMP" and len(head) >= _BMP_HEADER.size:
        length, kind, at, size = _BMP_HEADER.unpack_from(head)
        if length >= _BMP_HEADER.size - _BMP_START and kind == b"DEBM":
            file.seek(_BMP_START + at)
            return header._replace(profile=file.read(min(size, _MAX_PROFILE)))
    return header


def _cicp(file: IO[bytes]) -> CodePoints | None:
    file.seek(8)  # past the signature
    while len(start := file.read(8)) == 8 and start[4:] != b"IDAT":
        if start == b"\0\0\0\4cICP":
            return CodePoints.of_cicp(file.read(4))
        file.seek(file.tell() + int.from_bytes(start[:4]) + 4)
    return None
