"""PNG files: the header, the rows before they are deflated, and one more chunk."""

import struct
import zlib

import numpy as np

from boundpack import wire
from boundpack.wire.png_writing import SIGNATURE

from . import SEPARATOR, sections


def _chunk(kind, body):
    return struct.pack(f">I4s{len(body)}sI", len(body), kind, body, zlib.crc32(kind + body))


def seeds():
    for bits, color, channels in (8, 0, 1), (16, 0, 1), (8, 2, 3), (16, 4, 2), (8, 6, 4):
        rows = np.random.default_rng(0).integers(0, 256, (5, 1 + 9 * channels * bits // 8), "u1")
        rows[:, 0] = range(5)  # each filter
        header = struct.pack(">2I5B", 9, 5, bits, color, 0, 0, 0)
        for other in (
            b"tEXtkey\0value",
            b"cICP\x0c\x0d\0\1",
            b"gAMA\0\0\xb1\x8f",
            b"tRNS" + bytes(6),
        ):
            yield SEPARATOR.join([header, rows.tobytes(), other])


def check(data):
    header, rows, other = sections(data, 3)
    chunks = (b"IHDR", header), (other[:4].ljust(4), other[4:]), (b"IDAT", zlib.compress(rows))
    file = SIGNATURE + b"".join(_chunk(*it) for it in (*chunks, (b"IEND", b"")))
    assert wire.read_image(file, rgb=True, max_pixels=1 << 16).shape[2] == 3
    wire.read_image(file, max_pixels=1 << 16)
