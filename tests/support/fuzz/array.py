"""Array streams: a header, then each part's descriptor and payload."""

from itertools import accumulate, cycle, pairwise
from math import prod

import numpy as np
from crafting import group_checksums, opened_head, part_numbers, part_starts
from support import GOLDEN

import boundpack as bp
from boundpack.array.header import MAGIC, Header
from boundpack.errors import expect

from . import SEPARATOR, framed, on_every_build, unframed

_MAX_BYTES, _MAX_PARTS = 1 << 20, 16


def opened(blob):
    spans = pairwise([*part_starts(blob), len(blob)])
    parts = (it for start, stop in spans for it in unframed(blob[start:stop]))
    return SEPARATOR.join([unframed(blob[len(MAGIC) :])[0], *parts])


def _sealed_part(native, number, descriptor, payload):
    """The payload is cut or repeated to the size that the descriptor asks for."""
    place, bounds = native.checksum_layout(number, descriptor + bytes(len(descriptor) % 2))
    payload = np.resize(np.frombuffer(payload, "u1"), min(bounds[-1], _MAX_BYTES))
    sums = group_checksums(payload, bounds) if len(payload) == bounds[-1] else b""
    return framed(descriptor[:place] + sums, number + 1) + payload.tobytes()


def sealed(data):
    first, *rest = data.split(SEPARATOR)
    start = MAGIC + framed(first)
    try:
        native, _ = opened_head(start)
    except bp.Error:
        return start
    if not 0 < (header := Header.of(native)).all_parts <= _MAX_PARTS + 1:
        return start
    expect(rest, "there is no part")
    pieces = cycle(rest)
    parts = [_sealed_part(native, it, next(pieces), next(pieces)) for it in part_numbers(header)]
    starts = list(accumulate(map(len, parts), initial=len(start) + 8 * len(parts) - 8))[1:-1]
    return b"".join([start, np.array(starts, "<u8").tobytes(), *parts])


def seeds():
    return [opened(it.read_bytes()) for it in sorted(GOLDEN.glob("*.bpk"))]


def check(data):
    bp.info(blob := sealed(data))
    with bp.open(blob, max_output_bytes=_MAX_BYTES, threads=1) as array:
        corner = tuple(slice(n // 2, n // 2 + 9, 2) for n in array.shape)
        if prod(array.shape) * array.dtype.itemsize > _MAX_BYTES:
            return on_every_build(lambda: array[corner])
        on_every_build(array.read)
        assert array[corner].tobytes() == array.read()[corner].tobytes(), "a region differs"
