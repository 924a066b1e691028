"""Streams with valid checksums that the encoder would not write."""

import random
from contextlib import suppress
from functools import cache
from unittest import mock

import numpy as np
from support import smooth

import boundpack as bp
from boundpack import binary
from boundpack.array.band import Geometry
from boundpack.array.dtypes import to_pattern
from boundpack.array.encode import layers
from boundpack.array.encode.layers import BandInput, code_layer
from boundpack.array.encode.options import EFFORTS
from boundpack.array.grid import EXACT_LIMIT, LEAST_EXPONENT, MOST_EXPONENT, Grid
from boundpack.array.header import Header, part_span
from boundpack.array.layer import WORDS
from boundpack.array.part import Errors, Part
from boundpack.array.payload import group_checksums
from boundpack.array.pyramid import Level, Pyramid
from boundpack.array.sparse import Sparse, list_geometries
from boundpack.array.stream import Stream
from boundpack.array.view import View
from boundpack.sources import open_source
from boundpack.workers import Workers

# Shows all 32 bits of a band's values, if the band is the low word.
_BITS = Grid(np.dtype("u4"), False, 0, 1, 0, 2**33 - 1, 0, 2**32 - 1, low_bits=1)
_PLAIN = Grid(np.dtype("i4"), False, 0, 1, 0, 2**31 - 1, 0, 2**31 - 1)


def _layer(geometries, bands, noise=False):
    inputs = [
        BandInput.of(geometry, np.asarray(band).astype("i4").reshape(geometry.shape))
        for geometry, band in zip(geometries, bands)
    ]
    inputs = [it._replace(noise=noise) for it in inputs]
    layer, payload = code_layer(inputs, EFFORTS["default"], Workers())
    return layer, bytearray(b"".join(payload))


def _stream(shape, grid, values, payload, pyramid=None, patches=None):
    header, writer = Header(grid.dtype, shape, shape), binary.Writer()
    part = Part(Errors(0), View(shape, (1, 2, 3)), grid, pyramid, values, None, None, patches)
    part.write(writer, header)
    writer.words(group_checksums(payload, part.block_sizes()))
    return header.to_bytes() + writer.frame(1) + payload


def _lattice(shape, block, words, noise=False):
    return _layer([Geometry((1, *shape), (1, *block), True)] * len(words), words, noise)


@cache
def blocks_stream(shape, block, span):
    """Values that fill `span`, with both smooth stretches and leaps."""
    rng, low = np.random.default_rng(0), -(2**31) if span > 2**31 else 70_000
    heights = (smooth(shape, noise=2e-5 * 20 ** (span < 2**31), dtype="f8") / 4.2 + 0.5) * span
    leaps = rng.random(shape) < 0.01
    heights[leaps] = rng.choice([0, span, span // 3], leaps.sum())
    heights.flat[:2] = 0, span
    return _stream(shape, _BITS, *_lattice(shape, block, [np.zeros(shape), heights + low]))


def single_state_stream(shape):
    """One block whose lanes all take turns."""
    with mock.patch.object(layers, "_StateRule", lambda: (0, 0, 2**40, 2**40)):
        cells = smooth(shape, noise=0.02) * 20 + 50
        return _stream(shape, _PLAIN, *_lattice(shape, shape, [cells]))


@cache
def grid_stream(dtype, seed):
    """Ties, subnormals, overflows and wrapping products, on points in and beyond the grid."""
    pick, dtype, shape = random.Random(seed), np.dtype(dtype), (1, 1, 200)
    bits, linear, floating = 8 * dtype.itemsize, seed % 4 > 0, dtype.kind == "f"
    low_bits = pick.choice([0, 0, pick.randint(1, 32)])

    def sized(most_bits):
        size = pick.randint(1, max(most_bits, 1))
        return pick.choice([1 << size - 1, pick.getrandbits(size) | 1 << size - 1])

    last = sized(min(32 + low_bits, 50 if linear else 64) if low_bits else 31)
    step = sized(52 - last.bit_length() if linear else 64)
    origin = pick.choice([0, -(last // 2) * step, -sized(51), sized(51)]) if linear else sized(64)
    exponent = 0
    limits = np.finfo(dtype) if floating else np.iinfo(dtype)
    ends = [limits.min, limits.max]
    if linear:
        finest, largest = (limits.minexp - limits.nmant, limits.maxexp) if floating else (0, bits)
        length = max(abs(origin), abs(origin + last * step)).bit_length()
        near = pick.choice([finest + 2, finest + bits // 2, 3, largest]) + pick.randint(-2, 2)
        exponent = pick.choice([near - length] * 8 + [LEAST_EXPONENT, MOST_EXPONENT])
        exponent = min(max(exponent, LEAST_EXPONENT), MOST_EXPONENT)
        ends = ends if floating else np.clip(ends, 1 - EXACT_LIMIT, EXACT_LIMIT - 1).tolist()
    ends = pick.choice([ends, ends, ends, [3, 100]])
    lowest, highest = (to_pattern(end, dtype) for end in ends)
    swaps = ((highest, 1), (0, lowest), (1, 2 ** (bits - 1))) * (seed % 8 == 1)
    grid = Grid(dtype, linear, origin, step, exponent, last, lowest, highest, low_bits, swaps)

    points = [pick.choice([pick.randint(0, last), last // 2 + n - 100, n]) for n in range(196)]
    points = np.array([point % 2**64 for point in (*points, 0, last, last + 1, -1)], "u8")
    words = [points >> low_bits, *[points & (1 << low_bits) - 1] * (low_bits > 0)]
    words += [np.arange(200) // 3 - 5] * grid.has_signs
    return _stream(shape, grid, *_lattice(shape, shape, words, noise=True))


@cache
def pyramid_stream(seed):
    """Lines as short as two, branches, constant bands, and coefficients whose sums wrap."""
    rng = np.random.default_rng(seed)
    shape = tuple(rng.choice([2, 3, 5, 12, 21, 37], 3).tolist())
    levels, low = [], (1, *shape)
    while len(levels) < 4 and (long := [axis for axis in (1, 2, 3) if low[axis] > 1]):
        axes = tuple(axis for axis in long if rng.random() < 0.7) or (long[0],)
        low = tuple((n + 1) // 2 if axis in axes else n for axis, n in enumerate(low))
        splits = int(rng.integers(0, min((low[1] - 1).bit_length(), 2) + 1))
        levels.append(Level(axes, (1, 4, 8, 8), int(rng.integers(1, 300)), splits))
    pyramid = Pyramid((1, *shape), tuple(levels), int(rng.integers(256)))
    geometries = pyramid.geometries
    size = 2**30 if seed % 3 == 0 else 40
    bands = [rng.integers(-size, size, it.shape) for it in geometries]
    bands = [band if rng.random() < 0.8 else np.full_like(band, band.flat[0]) for band in bands]
    bands[-1] = np.abs(bands[-1]) + 500
    return _stream(shape, _PLAIN, *_layer(geometries, bands), pyramid)


FAULTS = [
    "impossible size",
    "does not start as it should",
    "does not end where it should",
    "outside its band's range",
    "sparse entry is out of place",
]


def faulty_stream(fault):
    shape = (1, 40, 50)
    cells = (smooth(shape, noise=0.02) * 20 + 50).clip(0, 100).astype("i4")
    cells.flat[:2] = 0, 100
    values, payload = _lattice(shape, shape, [cells], noise=fault in (FAULTS[0], FAULTS[3]))
    patches = None
    if fault in (FAULTS[0], FAULTS[2]):
        values.index[0, WORDS] += 1
        payload += bytes(2)
    elif fault == FAULTS[1]:
        payload[2:4] = bytes(2)
    elif fault == FAULTS[3]:
        payload[-9:] = b"\xff" * 9
    else:
        layer, more = _layer(list_geometries(3), [[5, -(2**31), 2**31 - 1], [0] * 3, [0] * 3])
        patches, payload = Sparse((1, *shape), (1, *shape), np.array([0, 3]), layer), payload + more
    return _stream(shape, _PLAIN, values, payload, patches=patches)


def mutant(blob, rng):
    """A few bytes of the last part changed, and its checksums made good; None if that fails."""
    source = open_source(blob)
    header, header_end = Header.read(source)
    start, stop = part_span(source, header, header_end, header.parts - 1)
    body, end = (start + at for at in binary.frame_layout(blob[start:stop]))
    changed = bytearray(blob)
    for place in rng.integers(body, rng.choice([end, end, stop]), rng.integers(1, 3)):
        changed[place] = rng.choice([changed[place] ^ 1 << rng.integers(8), rng.integers(256), 0])

    def seal_descriptor():
        (checksum,) = binary.checksums(changed, [start, end - 4], header.parts)
        changed[end - 4 : end] = checksum.to_bytes(4, "little")

    seal_descriptor()
    with suppress(bp.Error):
        sizes = Stream(open_source(bytes(changed))).part(header.parts - 1).payload.sizes
        sums = np.array(group_checksums(changed[end:], sizes), "<u4").tobytes()
        # The body may end in a byte of padding, so there are two places to try.
        before = bytes(changed)
        for padding in (1, 0):
            changed[:] = before
            changed[end - 4 - padding - len(sums) : end - 4] = sums + bytes(padding)
            seal_descriptor()
            with suppress(bp.Error):
                bp.upload(changed, "cpu")
                return bytes(changed)
    return None
