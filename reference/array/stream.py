"""Sections "Stream" and "Parts"."""

from math import prod
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

from boundpack.errors import UnsupportedStreamError, expect

from .blocks import Band
from .fields import Fields, Ints, checksum, wrap
from .grid import Grid
from .layers import Layer, SparseList, tiles
from .models import Model
from .progression import Progression
from .pyramid import invert, leaves, read_pyramid

_DTYPES = ("f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "b1")
_DTYPES_2 = (*_DTYPES, "bfloat16", "c8", "c16", "M8", "m8")
_TIME_BASES = ("", "Y", "M", "W", "D", "h", "m", "s", "ms", "us", "ns", "ps", "fs", "as")
_LOSSLESS, _RANGE_ERROR, _POINTWISE_ERROR, _PSNR = 0, 2, 3, 5


class _Header(NamedTuple):
    dtype: np.dtype[Any]  # of a component
    mode: int
    masked: bool
    embedded: bytes
    models: tuple[bytes, ...]


Overviews = list[Ints | None]


def decode(blob: bytes, *models: bytes) -> Ints:
    return _read(blob, models)[0]


def stored_overviews(blob: bytes, *models: bytes) -> Overviews:
    """For each tile and component in turn; None for one that is empty."""
    return _read(blob, models)[1]


def _read(blob: bytes, models: tuple[bytes, ...]) -> tuple[Ints, Overviews]:
    stream = Fields(bytes(blob))
    expect(stream.take(4) == b"\x89BPK", "this is not a boundpack array stream")
    fields = stream.frame(0)
    if fields.unsigned() not in (1, 2):
        raise UnsupportedStreamError("the stream has a newer format")
    result, dtype = _dtypes(fields)
    flags = fields.unsigned()
    shape = tuple(fields.unsigned() for _ in range(fields.unsigned()))
    part_shape = tuple(fields.unsigned() if flags & 8 and n > 1 else max(n, 1) for n in shape)
    overlays, mode = fields.unsigned() if flags & 64 else 0, fields.unsigned()
    fields.take(8 * ((mode != _LOSSLESS) + (mode in (_RANGE_ERROR, _PSNR)) + (flags & 128 > 0)))
    fill = fields.take(result.itemsize if flags & 2 else 0)
    overview_axes = fields.unsigned() if flags & 256 else 0
    embedded = fields.take(fields.unsigned() if flags & 16 else 0)
    fields.take(fields.unsigned() if flags & 32 else 0)
    header = _Header(dtype, mode, flags & 2 > 0, embedded, models)

    components = result.itemsize // dtype.itemsize
    patterns, mask = np.zeros((*shape, components), f"u{dtype.itemsize}"), np.zeros(shape, bool)
    boxes: list[Any] = list(tiles(shape, part_shape))
    each = components * (1 + overlays)
    overviews_each = components if overview_axes else 0
    directory = [stream.fixed(8) for _ in range(len(boxes) * (each + overviews_each) - 1)]
    starts = iter([stream.position, *directory])

    def descriptor(number: int) -> Fields:
        expect(stream.position == next(starts), "a part is out of place")
        return stream.frame(number + 1)

    overviews: Overviews = []
    for tile, box in enumerate(boxes):
        for place in range(each):
            fields_of_part, component = descriptor(tile * each + place), place // (1 + overlays)
            if (kind := fields_of_part.unsigned()) == 2:
                continue
            read = _coded_part if kind else _stored_part
            own, masked, transparent = read(fields_of_part, stream, header, mask[box].shape)
            cells = patterns[(*box, ..., component)]
            cells[...] = np.where(transparent, cells, own)
            if not component:
                mask[box] = np.where(transparent, mask[box], masked)
        for _ in range(overviews_each):
            fields_of_part = descriptor(len(boxes) * each + len(overviews))
            spans = [range(length)[it] for length, it in zip(shape, box)]
            overviews.append(_overview(fields_of_part, stream, dtype, spans, overview_axes))
    expect(stream.position == len(blob), "the stream has bytes past its end")

    values = patterns.view(result)[..., 0]
    if flags & 1 and result.kind != "V":
        values = values.byteswap().view(result.newbyteorder(">"))
    if not header.masked:
        return values, overviews
    return np.ma.MaskedArray(values, mask, fill_value=np.frombuffer(fill, result)[0]), overviews


def _overview(
    fields: Fields, stream: Fields, dtype: np.dtype[Any], spans: list[range], axes: int
) -> Ints | None:
    """Section "Overviews". `spans` are the tile's."""
    if fields.unsigned() == 2:
        return None
    sides = [8 if axes >> axis & 1 else 1 for axis in range(len(spans))]
    extents = tuple(it[-1] // side - it[0] // side + 1 for it, side in zip(spans, sides))
    own = np.dtype("f4" if dtype.itemsize <= (4 if dtype.kind == "f" else 2) else "f8")
    patterns = _coded_part(fields, stream, _Header(own, _LOSSLESS, False, b"", ()), extents, True)[
        0
    ]
    return patterns.astype(f"u{own.itemsize}").view(own)


def _dtypes(fields: Fields) -> tuple[np.dtype[Any], np.dtype[Any]]:
    """Of the result, and of the cells of its parts."""
    name = _DTYPES_2[fields.unsigned()]
    if name in ("M8", "m8"):
        base, count = _TIME_BASES[fields.unsigned()], fields.unsigned()
        return np.dtype(f"{name}[{count}{base}]" if base else name), np.dtype("i8")
    if name == "bfloat16":
        return np.dtype(ml_dtypes.bfloat16), np.dtype(ml_dtypes.bfloat16)
    return np.dtype(name), np.dtype({"b1": "u1", "c8": "f4", "c16": "f8"}.get(name, name))


def _repeats(fields: Fields, length: int) -> tuple[int, Ints]:
    """Along one axis: how many slices are coded, and which of them stands at each index."""
    if length == 1:
        return 1, np.zeros(1, np.int64)
    run, phase, period, distinct = (fields.unsigned() for _ in range(4))
    jumps = fields.signed_numbers(period) if distinct < period else np.zeros(period, np.int64)
    table = np.cumsum(np.asarray(jumps) + 1) - 1
    return distinct, table[(np.arange(length) + phase) // run % period]


def _payload(fields: Fields, stream: Fields, sizes: list[int]) -> Fields:
    data, start, end = stream.take(sum(sizes)), 0, 0
    for size in filter(None, sizes):
        end += size
        if end // 1024 > start // 1024 or end == len(data):
            expect(checksum(data[start:end], 0) == fields.fixed(4), "a checksum does not match")
            start = end
    return Fields(data)


def _stored_part(
    fields: Fields, stream: Fields, header: _Header, shape: tuple[int, ...]
) -> list[Ints]:
    """The patterns, the mask, and which cells are transparent."""
    cells, size = prod(shape), header.dtype.itemsize
    stride = size + header.masked
    sizes = [(min(cells - at, 16384) * stride + 1) // 2 * 2 for at in range(0, cells, 16384)]
    data = np.frombuffer(_payload(fields, stream, sizes).take(cells * stride), np.uint8)
    rows = data.reshape(cells, stride)
    values = rows[:, :size].copy().view(f"<u{size}")
    masked = rows[:, size:].sum(axis=1).reshape(shape) > 0
    return [values.reshape(shape), masked, np.zeros(shape, bool)]


def _coded_part(
    fields: Fields,
    stream: Fields,
    header: _Header,
    extents: tuple[int, ...],
    overview: bool = False,
) -> list[Ints]:
    kind = fields.unsigned()
    model = Model(fields, kind, header.embedded, header.models) if kind else None
    flags = fields.unsigned()
    if header.mode != _LOSSLESS:
        fields.unsigned()
        fields.take(24 if header.mode == _POINTWISE_ERROR else 16)
    repeats = [_repeats(fields, n) for n in extents] if flags & 32 else []
    extents = tuple(distinct for distinct, _ in repeats) or extents
    roles = [fields.unsigned() if n > 1 else 0 for n in extents]
    shape = tuple(prod(n for n, its in zip(extents, roles) if its == role) for role in range(4))
    grid = Grid(fields, header.dtype)
    progression = Progression(fields) if flags & 64 else None
    if pyramid := read_pyramid(fields, shape) if flags & 1 else None:
        values = Layer(fields, [leaf.band for leaf in leaves(pyramid)], model)
    else:
        block = fields.block()
        values = Layer(fields, [Band(shape, block, True) for _ in range(grid.words)], model)

    class_flags, palette, class_layer, transparent = 0, [0], Layer(fields, []), -1
    if flags & 2:
        class_flags, block = fields.unsigned(), fields.block()
        palette += [fields.fixed(header.dtype.itemsize) for _ in range(fields.unsigned())]
        transparent = fields.unsigned() if class_flags & 8 else -1
        shared = (
            1 if class_flags & 1 else shape[0],
            1 if class_flags & 2 else shape[1],
            *shape[2:],
        )
        class_layer = Layer(fields, [Band(shared, block, True)])
    corrections = SparseList(fields, shape) if flags & 4 else None
    patches = SparseList(fields, shape) if flags & 8 else None
    line = (1, 1, 1, grid.last + 1)
    nudges = Layer(fields, [Band(line, (1, 1, 8192), True) for _ in range(2 if flags & 16 else 0)])
    if overview:
        fields.take(2 * header.dtype.itemsize)
        fields.take(fields.unsigned() * header.dtype.itemsize)
    layers = [values, class_layer, *(it.layer for it in (corrections, patches) if it), nudges]
    payload = _payload(fields, stream, [size for layer in layers for size in layer.sizes])

    value_blocks = Fields(payload.take(sum(values.sizes)))
    classes = np.broadcast_to(class_layer.decode(payload)[0] if flags & 2 else 0, shape)
    if pyramid:
        words = [invert(pyramid, iter(values.decode(value_blocks)))]
    else:
        words = values.decode(value_blocks, classes > 0)
    if corrections:
        amounts = corrections.decode(payload).astype(np.int8).astype(np.int64)
        words = [wrap(words[0] + amounts * grid.correction)]
    patterns = progression.patterns(grid, words[0]) if progression else grid.patterns(words)
    patterns = np.where(classes > 0, np.array(palette, np.uint64)[classes], patterns)
    if patches:
        patterns += patches.decode(payload).astype(np.uint64)
    if flags & 16:
        low, high = (
            band.ravel()[np.clip(words[0], 0, grid.last)] for band in nudges.decode(payload)
        )
        patterns += np.where(classes > 0, 0, (high << 32) + low).astype(np.uint64)

    order = sorted(range(len(roles)), key=roles.__getitem__)
    sorted_extents, back = [extents[axis] for axis in order], np.argsort(order)
    mask = (classes == 1) & (class_flags & 4 > 0)
    planes = [patterns, mask, classes == transparent]
    planes = [it.reshape(sorted_extents).transpose(back) for it in planes]
    return (
        [it[np.ix_(*(sources for _, sources in repeats))] for it in planes] if repeats else planes
    )
