"""Writes PNG in bands of rows, each filtered and deflated by one thread."""

import struct
import zlib
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .. import _native
from .._util.workers import Workers
from . import deflate, engines
from .photos import Picture, picture_of
from .pieces import Buffer, Pieces
from .pillow_images import refuse_narrowed

SIGNATURE = b"\x89PNG\r\n\x1a\n"
COLOR_TYPES = {1: 0, 2: 4, 3: 2, 4: 6}  # by channels
IHDR = struct.Struct(">2I5B")

_ZLIB_HEADER = b"\x78\x01"
_MAX_SIDE = 1 << 24  # which keeps a row within a chunk's length
_MODES = "L", "LA", "RGB", "RGBA", "I;16", "I;16B", "I;16L"  # of Pillow


class _Band(NamedTuple):
    chunk: list[Buffer]
    adler: int
    size: int


def png(
    image: ArrayLike,
    *,
    text: Mapping[str, str] | None = None,
    level: int = 1,
    threads: int | None = None,
) -> bytes:
    """A lossless PNG of uint8 or uint16: grey, or with a last axis of 1 to 4 channels.

    The colour space of a Pillow image or a tensor goes with it, as an ICC profile.
    `text` is stored beside the pixels, under its keywords. `level` is deflate's: 0 stores the
    pixels, 1 is fast, and 2 to 9 are zlib's own, which are smaller and far slower.
    """
    level = deflate.checked_level(level)
    pixels, profile = _checked(image)
    height, width, channels = pixels.shape
    header = IHDR.pack(width, height, 8 * pixels.itemsize, COLOR_TYPES[channels], 0, 0, 0)
    buffers = [SIGNATURE, *chunk(b"IHDR", header)]
    if profile:
        buffers += chunk(b"iCCP", b"ICC profile\0\0", zlib.compress(profile))
    for keyword, words in (text or {}).items():
        buffers += chunk(b"iTXt", _text_entry(keyword, words))
    rows, adler = max(deflate.PIECE // pixels[0].nbytes, 1), 1
    with Workers(threads) as workers:
        for band in workers.map(
            lambda top: _band(pixels, top, rows, level), range(0, height, rows)
        ):
            buffers += band.chunk
            adler = deflate.joined_adler(adler, band.adler, band.size)
        buffers += chunk(b"IDAT", deflate.END + adler.to_bytes(4)) + chunk(b"IEND")
        return Pieces(buffers).joined(workers)


def _checked(image: Any) -> Picture:
    if hasattr(image, "getbands"):
        if image.mode not in _MODES:
            raise ValueError(
                f"the image has the mode {image.mode}: convert it to RGB or RGBA first"
            )
        refuse_narrowed(image)
    pixels, profile = picture_of(image)
    if pixels.dtype.kind != "u" or pixels.itemsize > 2:
        raise TypeError(f"a PNG holds uint8 or uint16, not {pixels.dtype}")
    shaped = pixels[..., np.newaxis] if pixels.ndim == 2 else pixels
    if shaped.ndim != 3 or shaped.shape[2] > 4 or not shaped.size or max(shaped.shape) > _MAX_SIDE:
        raise ValueError(
            f"a PNG has the shape (height, width) or (height, width, 1 to 4), with sides from 1 "
            f"to {_MAX_SIDE:,}, not {pixels.shape}"
        )
    return Picture(shaped, profile)


def _text_entry(keyword: str, words: str) -> bytes:
    if not isinstance(keyword, str) or not isinstance(words, str):
        raise TypeError(f"text maps strings to strings, which {keyword!r} and its value are not")
    plain = keyword.isascii() and keyword.isprintable() and keyword == " ".join(keyword.split())
    if not plain or not 0 < len(keyword) < 80:
        raise ValueError(f"a PNG's keyword is 1 to 79 printable ASCII characters, not {keyword!r}")
    if "\0" in words:
        raise ValueError(f"the text under {keyword!r} has a null character, which PNG forbids")
    # Uncompressed, and with neither a language nor a translated keyword.
    return keyword.encode() + bytes(5) + words.encode()


def chunk(kind: bytes, *buffers: Buffer) -> list[Buffer]:
    crc = engines.zlib.crc32(kind)
    for buffer in buffers:
        crc = engines.zlib.crc32(buffer, crc)
    return [sum(map(len, buffers)).to_bytes(4) + kind, *buffers, crc.to_bytes(4)]


def _band(pixels: NDArray[Any], top: int, rows: int, level: int) -> _Band:
    window = pixels[max(top - 1, 0) : top + rows]
    lines = np.ascontiguousarray(window, pixels.dtype.newbyteorder(">"))
    lines = lines.reshape(len(lines), -1).view(np.uint8)
    filtered = np.empty((len(lines) - bool(top), lines.shape[1] + 1), np.uint8)
    _native.png_filter(lines, pixels[0, 0].nbytes, filtered)
    data = filtered.reshape(-1).data
    coded = chunk(b"IDAT", _ZLIB_HEADER * (not top), *deflate.deflated(data, level))
    return _Band(coded, engines.zlib.adler32(data), len(data))
