"""Sections "Stream" and "Parts"."""

from math import prod
from typing import Any, NamedTuple

import numpy as np

from boundpack.errors import UnsupportedStreamError, expect

from .blocks import Band
from .fields import Fields, Ints, checksum, wrap
from .grid import Grid
from .layers import Layer, SparseList, tiles
from .models import Model
from .pyramid import invert, leaves, read_pyramid

_DTYPES = ("f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "b1")
_LOSSLESS, _RANGE_ERROR, _POINTWISE_ERROR, _PSNR = 0, 2, 3, 5


class _Header(NamedTuple):
    dtype: np.dtype[Any]
    mode: int
    masked: bool
    embedded: bytes
    models: tuple[bytes, ...]


def decode(blob: bytes, *models: bytes) -> Ints:
    stream = Fields(bytes(blob))
    expect(stream.take(4) == b"\x89BPK", "this is not a boundpack array stream")
    fields = stream.frame(0)
    if fields.unsigned() != 1:
        raise UnsupportedStreamError("the stream has a newer format")
    name, flags = _DTYPES[fields.unsigned()], fields.unsigned()
    shape = tuple(fields.unsigned() for _ in range(fields.unsigned()))
    part_shape = tuple(fields.unsigned() if flags & 8 and n > 1 else max(n, 1) for n in shape)
    dtype, mode = np.dtype(name.replace("b", "u")), fields.unsigned()
    fields.take(8 * (mode != _LOSSLESS) + 8 * (mode in (_RANGE_ERROR, _PSNR)))
    fill = fields.take(dtype.itemsize if flags & 2 else 0)
    embedded = fields.take(fields.unsigned() if flags & 16 else 0)
    fields.take(fields.unsigned() if flags & 32 else 0)
    header = _Header(dtype, mode, flags & 2 > 0, embedded, models)

    size, boxes = header.dtype.itemsize, tiles(shape, part_shape)
    patterns, mask = np.zeros(shape, f"u{size}"), np.zeros(shape, bool)
    starts = [stream.fixed(8) for _ in boxes[1:]]
    for number, box in enumerate(boxes):
        expect(number == 0 or stream.position == starts[number - 1], "a part is out of place")
        fields_of_part, extents = stream.frame(number + 1), patterns[box].shape
        read = _coded_part if fields_of_part.unsigned() else _stored_part
        patterns[box], mask[box] = read(fields_of_part, stream, header, extents)
    expect(stream.position == len(blob), "the stream has bytes past its end")

    values = patterns.view(name).astype(f"{'>' if flags & 1 else '<'}{name}")
    if not header.masked:
        return values
    return np.ma.MaskedArray(values, mask, fill_value=np.frombuffer(fill, name)[0])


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
) -> tuple[Ints, Ints]:
    cells, size = prod(shape), header.dtype.itemsize
    stride = size + header.masked
    sizes = [(min(cells - at, 16384) * stride + 1) // 2 * 2 for at in range(0, cells, 16384)]
    data = np.frombuffer(_payload(fields, stream, sizes).take(cells * stride), np.uint8)
    rows = data.reshape(cells, stride)
    values = rows[:, :size].copy().view(f"<u{size}")
    return values.reshape(shape), rows[:, size:].sum(axis=1).reshape(shape) > 0


def _coded_part(
    fields: Fields, stream: Fields, header: _Header, extents: tuple[int, ...]
) -> tuple[Ints, Ints]:
    kind = fields.unsigned()
    model = Model(fields, kind, header.embedded, header.models) if kind else None
    flags = fields.unsigned()
    if header.mode != _LOSSLESS:
        fields.unsigned()
        fields.take(24 if header.mode == _POINTWISE_ERROR else 16)
    roles = [fields.unsigned() if n > 1 else 0 for n in extents]
    shape = tuple(prod(n for n, its in zip(extents, roles) if its == role) for role in range(4))
    grid = Grid(fields, header.dtype)
    if pyramid := read_pyramid(fields, shape) if flags & 1 else None:
        values = Layer(fields, [leaf.band for leaf in leaves(pyramid)], model)
    else:
        block = fields.block()
        values = Layer(fields, [Band(shape, block, True) for _ in range(grid.words)], model)

    class_flags, palette, class_layer = 0, [0], Layer(fields, [])
    if flags & 2:
        class_flags, block = fields.unsigned(), fields.block()
        palette += [fields.fixed(header.dtype.itemsize) for _ in range(fields.unsigned())]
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
    patterns = np.where(classes > 0, np.array(palette, np.uint64)[classes], grid.patterns(words))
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
    return patterns.reshape(sorted_extents).transpose(back), mask.reshape(sorted_extents).transpose(
        back
    )
