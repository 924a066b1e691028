"""Streams with valid checksums that the encoder would not write.

Those in golden/crafted and golden/refused were put together field by field, and are frozen.
"""

import zipfile
from contextlib import suppress
from functools import cache
from itertools import pairwise

import numpy as np
from support import GOLDEN

import boundpack as bp
from boundpack import _native
from boundpack._util import binary
from boundpack._util.dtypes import type_code
from boundpack.array.header import MAGIC, MODEL_MAGIC, MODES, RANGE_MODES, Header

FAULTS = {
    "impossible size": "block_size",
    "does not start as it should": "block_start",
    "does not end where it should": "block_end",
    "outside its band's range": "block_range",
    "sparse entry is out of place": "block_sparse_entry",
}


def _frozen(name):
    return (GOLDEN / f"{name}.bpk").read_bytes()


def _named(shape):
    return "x".join(map(str, shape))


def blocks_stream(shape, block, span):
    """Values that fill `span`, with both smooth stretches and leaps."""
    return _frozen(f"crafted/blocks_{_named(shape)}_in_{_named(block)}_span_{span}")


def single_state_stream(shape):
    """One block whose lanes all take turns."""
    return _frozen(f"crafted/single_state_{_named(shape)}")


def states_stream(name, states):
    """A case in which every block has so many states, if it has the lanes for them."""
    return _frozen(f"crafted/states_{states}_{name}")


@cache
def _grids():
    with zipfile.ZipFile(GOLDEN / "crafted/grids.zip") as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def grid_stream(dtype, seed):
    """Ties, subnormals, overflows and wrapping products, on points in and beyond the grid."""
    return _grids()[f"{dtype}_{seed}.bpk"]


def pyramid_stream(seed):
    """Lines as short as two, branches, constant bands, and coefficients whose sums wrap."""
    return _frozen(f"crafted/pyramid_{seed}")


def faulty_stream(fault):
    return _frozen(f"refused/{FAULTS[fault]}")


def framed(body, seed=0):
    writer = binary.Writer()
    writer.data += body
    return writer.frame(seed)


def header_bytes(header):
    """With the magic. Nothing holds its fields to the format's limits."""
    masked, parted, embedded = header.fill is not None, header.parts > 1, header.model is not None
    flags = header.dtype.str[0] == ">", masked, header.rewritable, parted, embedded, header.note
    writer = binary.Writer()
    writer.unsigned(1, type_code(header.dtype), sum(1 << n for n, it in enumerate(flags) if it))
    writer.unsigned(len(header.shape), *header.shape)
    writer.unsigned(*(size for size, n in zip(header.part_shape, header.shape) if parted and n > 1))
    writer.unsigned(MODES.index(header.mode))
    if header.mode != "lossless":
        writer.real(header.bound)
    if header.mode in RANGE_MODES:
        writer.real(header.resolved)
    if masked:
        writer.fixed(header.fill, header.dtype.itemsize)
    for field in [header.model] * embedded + [header.note] * bool(header.note):
        writer.unsigned(len(field))
        writer.data += field
    return MAGIC + writer.frame(0)


def opened_head(blob):
    """The core's stream, which knows no more of `blob` than its header, and where that ends."""
    end = len(MAGIC) + binary.frame_layout(blob[len(MAGIC) :])[1]
    if isinstance(native := _native.open_stream(bytes(blob[:end]), None, 1 << 30), int):
        raise bp.CorruptStreamError("the header is cut short")
    return native, end


def with_header(blob, **changes):
    """Of a stream of one part."""
    native, end = opened_head(blob)
    return header_bytes(Header.of(native)._replace(**changes)) + blob[end:]


def part_starts(blob):
    native, end = opened_head(blob)
    parts = Header.of(native).all_parts
    first = end + 8 * parts - 8
    if first > len(blob):
        raise bp.CorruptStreamError("the directory is cut short")
    return [first, *np.frombuffer(blob[end:first], "<u8").tolist()] if parts else []


def part_numbers(header):
    """In the order of the stream, where a tile's overviews follow its other parts."""
    each, own = header.parts_per_tile, header.components * bool(header.overview_parts)
    return [
        number
        for tile in range(header.parts // each)
        for first, count in ((tile * each, each), (header.parts + tile * own, own))
        for number in range(first, first + count)
    ]


def group_checksums(payload, bounds):
    return np.array(binary.checksums(payload, bounds), "<u4").tobytes()


def stored_stream(x):
    """All of `x` in one stored part."""
    head, payload = header_bytes(Header(x.dtype, x.shape, x.shape)), x.tobytes()
    payload += bytes(len(payload) % 2)
    _, bounds = opened_head(head)[0].checksum_layout(0, b"\0")
    return head + framed(b"\0" + group_checksums(payload, bounds), 1) + payload


def mended(blob):
    """With every checksum made good, as far as the stream can be followed. No length changes."""
    blob = bytearray(blob)

    def seal(start, seed):
        with suppress(bp.Error):
            if (end := start + binary.frame_layout(blob[start : start + 6])[1]) <= len(blob):
                (checksum,) = binary.checksums(blob, [start, end - 4], seed)
                blob[end - 4 : end] = checksum.to_bytes(4, "little")

    if (model := blob.find(MODEL_MAGIC, 0, 1024)) > 0:
        seal(model + len(MODEL_MAGIC), 0)
    seal(len(MAGIC), 0)
    try:
        native, starts = opened_head(blob)[0], part_starts(blob)
    except bp.Error:
        return bytes(blob)
    for number, (start, stop) in zip(
        part_numbers(Header.of(native)), pairwise([*starts, len(blob)])
    ):
        with suppress(bp.Error):
            body, end = (start + at for at in binary.frame_layout(blob[start:stop]))
            if end > stop:
                continue
            with suppress(bp.Error):
                place, bounds = native.checksum_layout(number, bytes(blob[body : end - 4]))
                sums, place = group_checksums(blob[end:], bounds), body + place
                if place + len(sums) <= end - 4:
                    blob[place : place + len(sums)] = sums
            seal(start, number + 1)
    return bytes(blob)


def mutant(blob, rng):
    """A few bytes of the last part changed, and its checksums made good; None if that fails."""
    start = part_starts(blob)[-1]
    body, end = (start + at for at in binary.frame_layout(blob[start:]))
    changed = bytearray(blob)
    for place in rng.integers(body, rng.choice([end, end, len(blob)]), rng.integers(1, 3)):
        changed[place] = rng.choice([changed[place] ^ 1 << rng.integers(8), rng.integers(256), 0])
    with suppress(bp.Error):
        bp.upload(changed := mended(changed), "cpu")
        return changed
    return None
