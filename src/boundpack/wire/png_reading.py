"""Reads the common kinds of PNG: 8 or 16 bits, without a palette, not interlaced."""

import re
import struct
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _native
from ..errors import expect
from . import color_tags, deflate, engines
from .limits import within
from .png_writing import COLOR_TYPES, IHDR, SIGNATURE

_CHANNELS = {color: channels for channels, color in COLOR_TYPES.items()}
_INDEXED = 3
_CHUNK_START = struct.Struct(">I4s")
_BAND = 1 << 17  # bytes that are inflated and unfiltered together, in the cache
_MAX_CHUNKS, _MAX_PROFILE = 1 << 17, 1 << 22
# These can change the pixels that are meant, so Pillow reads a file that has one.
_UNUSUAL = {b"tRNS", b"eXIf", b"acTL"}
_ORIENTING = re.compile(
    rb"(Raw profile type )?exif\0|XML:com.adobe.xmp\0(\x01|.*Orientation)", re.S
)
_CRITICAL = {b"IHDR", b"PLTE", b"IDAT", b"IEND"}


class Png:
    """Checks every chunk, and the number of pixels."""

    def __init__(self, data: memoryview, max_pixels: int, max_chunks: int = _MAX_CHUNKS) -> None:
        self.chunks: list[tuple[bytes, memoryview]] = []  # in their order
        self._chunks: dict[bytes, list[memoryview]] = {}
        at, count = len(SIGNATURE), 0
        while b"IEND" not in self._chunks:
            expect(at + 12 <= len(data), "the PNG is cut short")
            size, kind = _CHUNK_START.unpack_from(data, at)
            start, at, count = at + 8, at + size + 12, count + 1
            expect(at <= len(data), "the PNG is cut short")
            intact = engines.zlib.crc32(data[start - 4 : at - 4]) == int.from_bytes(
                data[at - 4 : at]
            )
            expect(intact, "the PNG is damaged: a checksum does not match")
            within(count, max_chunks, "the most", "the PNG has {} chunks or more")
            self.chunks.append((kind, body := data[start : at - 4]))
            self._chunks.setdefault(kind, []).append(body)
        headers = self._chunks.get(b"IHDR", [])
        expect([len(it) for it in headers] == [IHDR.size], "the PNG has no proper header")
        self._width, self._height, self._bits, self._color, *self._methods = IHDR.unpack(headers[0])
        known = all(it in _CRITICAL or it[:1].islower() for it in self._chunks)
        expect(known, "the PNG has an unknown chunk that it cannot do without")
        expect(self._color != _INDEXED or b"PLTE" in self._chunks, "the PNG lacks its palette")
        expect(self._width and self._height, "the PNG has no pixels")
        self.pixel_count: int = self._width * self._height
        within(self.pixel_count, max_pixels, "max_pixels", "the image has {} pixels")

    def _texts(self, *kinds: bytes) -> list[bytes]:
        return [it.tobytes() for kind in kinds for it in self._chunks.get(kind, [])]

    def text(self, keyword: str) -> bytes | None:
        """As `png` stores it."""
        start = keyword.encode() + bytes(5)
        return next((it[len(start) :] for it in self._texts(b"iTXt") if it.startswith(start)), None)

    def profile(self) -> bytes | None:
        """The colour space, whichever chunks name it."""
        names = b"cICP", b"iCCP", b"sRGB", b"gAMA", b"cHRM"
        points, packed, srgb, gamma, primaries = (b"".join(self._texts(it)[:1]) for it in names)
        info: dict[str, Any] = {"srgb": srgb} if srgb else {}
        if packed:
            stream = memoryview(packed.partition(b"\0")[2][1:])
            inflater = deflate.Inflater([stream], deflate.WITH_ADLER, "the PNG's colour profile")
            info["icc_profile"] = profile = inflater.read(_MAX_PROFILE + 1)
            within(len(profile), _MAX_PROFILE, "the most", "the profile has {} bytes or more")
        if len(gamma) == 4:
            info["gamma"] = int.from_bytes(gamma) / 100_000
        if len(primaries) == 32:
            info["chromaticity"] = np.frombuffer(primaries, ">u4") / 100_000
        grey = _CHANNELS.get(self._color, 3) < 3
        return color_tags.from_png(info, color_tags.CodePoints.of_cicp(points), grey)

    @property
    def is_plain(self) -> bool:
        return self._bits in (8, 16) and self._color in _CHANNELS and not any(self._methods)

    @property
    def has_remarks(self) -> bool:
        """Whether it may have transparency, an orientation or frames that `pixels` ignores."""
        texts = self._texts(b"iTXt", b"tEXt", b"zTXt")
        return bool(_UNUSUAL & self._chunks.keys()) or any(map(_ORIENTING.match, texts))

    def pixels(self) -> NDArray[Any]:
        """Of shape (height, width, channels)."""
        step = _CHANNELS[self._color] * self._bits // 8
        lines = np.empty((self._height, self._width * step), np.uint8)
        source = deflate.Inflater(self._chunks.get(b"IDAT", []), deflate.WITH_ADLER, "the PNG")
        pitch = lines.shape[1] + 1
        rows = max(_BAND // pitch, 1)
        for top in range(0, self._height, rows):
            size = min(rows, self._height - top) * pitch
            expect(len(filtered := source.read(size)) == size, "the PNG has too few rows")
            _native.png_unfilter(filtered, step, lines, top)
        # This also takes the inflater to its checksum.
        expect(not source.read(1), "the PNG has more rows than its header gives")
        samples = lines.view(">u2").astype(np.uint16) if self._bits == 16 else lines
        return samples.reshape(self._height, self._width, -1)
