"""Array streams: a header, then each part's descriptor and payload."""

from itertools import accumulate, cycle
from math import prod

import numpy as np
from cases import GOLDEN

import boundpack as bp
from boundpack.array import stored
from boundpack.array.boxes import shape_of
from boundpack.array.header import MAGIC, Header, part_span
from boundpack.array.learned.library import Library
from boundpack.array.part import CODED, Part
from boundpack.array.payload import group_checksums
from boundpack.binary import Reader
from boundpack.errors import expect
from boundpack.sources import open_source

from . import SEPARATOR, framed, on_every_build, unframed

_MOST_BYTES, _MOST_PARTS = 1 << 20, 16


def opened(blob):
    source = open_source(blob)
    header, end = Header.read(source)
    spans = (part_span(source, header, end, it) for it in range(header.parts))
    parts = (it for start, stop in spans for it in unframed(blob[start:stop]))
    return SEPARATOR.join([unframed(blob[len(MAGIC) :])[0], *parts])


def _sealed_part(header, number, descriptor, payload):
    """The payload is cut or repeated to the size that the descriptor asks for."""
    reader, shape = Reader(framed(descriptor), 0, "descriptor"), shape_of(header.part_box(number))
    if reader.unsigned() != CODED:
        sizes = stored._block_sizes(prod(shape), stored._cell_type(header))
    else:
        sizes = Part.read(reader, header, shape, Library((), header.model).find).block_sizes()
    payload = np.resize(np.frombuffer(payload, "u1"), min(sizes.sum(), _MOST_BYTES))
    sums = group_checksums(payload, sizes) if len(payload) == sizes.sum() else []
    body = descriptor[: reader._position] + np.array(sums, "<u4").tobytes()
    return framed(body, number + 1) + payload.tobytes()


def sealed(data):
    first, *rest = data.split(SEPARATOR)
    start = MAGIC + framed(first)
    try:
        header, _ = Header.read(open_source(start + bytes(8 * _MOST_PARTS)))
    except bp.Error:
        return start
    expect(rest, "there is no part")
    pieces = cycle(rest)
    parts = [_sealed_part(header, it, next(pieces), next(pieces)) for it in range(header.parts)]
    starts = list(accumulate(map(len, parts), initial=len(start) + 8 * len(parts) - 8))[1:-1]
    return b"".join([start, np.array(starts, "<u8").tobytes(), *parts])


def seeds():
    return [opened(it.read_bytes()) for it in sorted(GOLDEN.glob("*.bpk"))]


def check(data):
    bp.info(blob := sealed(data))
    with bp.open(blob, max_output_bytes=_MOST_BYTES, threads=1) as array:
        corner = tuple(slice(n // 2, n // 2 + 9, 2) for n in array.shape)
        if prod(array.shape) * array.dtype.itemsize > _MOST_BYTES:
            return on_every_build(lambda: array[corner])
        on_every_build(array.read)
        assert array[corner].tobytes() == array.read()[corner].tobytes(), "a region differs"
