"""The limits of docs/limits.md, but for those that are tested with their readers."""

import numpy as np
import pytest
from crafting import header_bytes

import boundpack as bp
from boundpack.array.header import MODEL_MAGIC, Header

BYTE = np.dtype("u1")


def zeros(*shape):
    return np.broadcast_to(BYTE.type(0), shape)


def header(shape, part_shape):
    return header_bytes(Header(BYTE, shape, part_shape))


@pytest.mark.parametrize(
    ("error", "cause", "job"),
    [
        (bp.CorruptStreamError, "range", lambda: bp.info(header((1,) * 65, (1,) * 65))),
        (bp.CorruptStreamError, "large", lambda: bp.info(header((2**32, 2**31), (1, 1)))),
        (bp.CorruptStreamError, "parts", lambda: bp.info(header((2**27 + 1,), (2**27 + 1,)))),
        (ValueError, "part_size", lambda: bp.compress(zeros(2**50), part_size=2**27 + 1)),
        (ValueError, "64", lambda: bp.compress(zeros(2**50), keep=range(65))),
        (ValueError, "63", lambda: bp.ZarrCodec(keep=range(64))),
        (bp.CorruptStreamError, "large", lambda: bp.Model(MODEL_MAGIC + bytes(2**21))),
        (ValueError, "pixels", lambda: bp.image.encode(zeros(8193, 8192, 3))),
        (ValueError, "side", lambda: bp.image.encode(zeros(1, 65_536, 3))),
        (ValueError, "2048", lambda: bp.image.encode(zeros(9, 9, 3), tile_size=2049)),
        (ValueError, "profile", lambda: bp.image.encode(zeros(9, 9), icc_profile=bytes(2**22))),
        (bp.LimitError, "too many", lambda: bp.tiny.decode(bytes(2**20 + 1))),
        (ValueError, "2,370", lambda: bp.tiny.to_packets(bytes(15 * 158 + 1))),
        (ValueError, "32", lambda: bp.Tensor.empty((1,) * 33)),
    ],
)
def test_what_passes_a_limit_is_refused(error, cause, job):
    with pytest.raises(error, match=cause):
        job()


@pytest.mark.slow
def test_values_past_the_2_to_the_31st_come_back():
    """benchmarks/scaling.py checks all the values of such an array."""
    x = np.zeros(2**31 + 5000, BYTE)  # which takes memory only where it is written
    x[-10_000:] = np.arange(10_000) % 251
    with bp.open(bp.compress(x, effort="fast", part_size=2**27)) as array:
        assert array.size == x.size and np.array_equal(array[-20_000:], x[-20_000:])
