"""The planner's batches, and the ways through the kernels that it chooses among."""

import io
from types import SimpleNamespace

import numpy as np
import pytest
from support import GOLDEN, decoded, random_key, same_bits, series, smooth, upsampled

import boundpack as bp
from boundpack import _native
from boundpack._util.sources import open_source
from boundpack.array.gpu.kernels.codes import kernel_of
from boundpack.array.selection import Selection, select
from boundpack.array.stream import Stream
from boundpack.memory.layout import Layout

MEMORY = SimpleNamespace(segment_size=1 << 31)


def planner_of(streams, selection=None, threads=1):
    reads = []
    for stream in streams:
        layout = Layout.dense(stream.header.dtype, (selection or stream.header).shape)
        reads.append((stream.native, 0, None, selection, (MEMORY, *layout[1:]), None))
    return _native.Planner(tuple(reads), 1 << 31, 48 << 10, 1 << 30, threads)


def batch_of(blob, key=...):
    stream = Stream(open_source(io.BytesIO(blob)))
    planner = planner_of([stream], select(key, stream.header.shape))
    return planner.next_batch(lambda _, number: stream.part(number))


def kernels_of(blob, key=...):
    return {kernel_of(*launch[2:4]).name for launch in batch_of(blob, key).launches}


@pytest.mark.parametrize("effort", ["fast", "default"])
def test_a_batch_lists_the_bytes_that_the_cpu_reads(effort):
    blob = bp.compress(
        series((40, 90, 130)), abs_error=0.01, block_shape=(8, 16, 32), effort=effort
    )
    batch = batch_of(blob, key := np.s_[30:32, 3:8, 100:108])
    ((_, ranges),) = batch.fetches
    with bp.open(io.BytesIO(blob)) as array:
        array[0, 0, 0]
        before = array.bytes_read
        array[key]
        assert array.bytes_read - before == sum(stop - start for start, stop, _ in ranges)
    assert all(place % 4 == start % 4 for start, _, place in ranges)
    assert 0 < batch.stream_size < len(blob)


@pytest.mark.parametrize("taken", [range(-1, 5), range(10**6), range(5, 0, -1), range(2**62)])
def test_a_range_outside_its_axis_is_refused(taken):
    stream = Stream(open_source(bp.compress(np.arange(99))))
    with pytest.raises(ValueError, match="not within its axis"):
        planner_of([stream], Selection([taken], [False], (len(taken),), False))


def test_threads_change_neither_a_batch_nor_the_stream_that_is_blamed():
    blobs = [bytearray((GOLDEN / "wavelet_coast.bpk").read_bytes()) for _ in range(200)]

    def planners():
        return [planner_of([Stream(open_source(it)) for it in blobs], None, n) for n in (1, 4)]

    alone, shared = (it.next_batch(print) for it in planners())
    assert (alone.jobs, alone.packed, alone.launches) == (
        shared.jobs,
        shared.packed,
        shared.launches,
    )
    for blob in blobs[77::10]:
        blob[60] ^= 1
    for planner in planners():
        with pytest.raises(bp.CorruptStreamError):
            planner.next_batch(print)
        assert planner.failed == 77


@pytest.mark.parametrize("dtype", ["f4", "i4"])
def test_a_lattice_s_blocks_write_dense_rows_themselves(dtype, gpu):
    x, options = smooth((3, 20, 40, 70), noise=0.1), {"abs_error": 1}
    if dtype == "f4":  # so near the floats' own spacing that it needs patches
        x, options = x / 200 + 256, {"abs_error": 5e-5, "rewritable": True}
    else:
        x = (x * 20).astype(dtype)
    x[1, :8, :16, :32] = x[0, 0, 0, 0]  # a block with no words
    blob = bp.compress(x, block_shape=(1, 8, 16, 32), effort="fast", **options)
    whole = bp.decompress(blob)
    assert ("scatter" in kernels_of(blob)) == (dtype == "f4")
    for key, is_direct in [
        (np.s_[:,], True),
        (np.s_[1, ::-1, 35:2:-1, 5:], True),
        (np.s_[:, :, :, ::-1], False),
        (np.s_[:, :, ::2], False),
    ]:
        assert ("finish" not in kernels_of(blob, key)) == is_direct, key
        assert same_bits(decoded(blob, gpu, key), whole[key]), key
    around = bp.decompress(bp.compress(expected := np.ones((4, 21, 41, 75), dtype)), device=gpu)
    bp.decompress(blob, around[1:, 1:, 1:, 3:-2], device=gpu)
    expected[1:, 1:, 1:, 3:-2] = whole
    assert same_bits(around.numpy(), expected)


@pytest.mark.parametrize(
    "make",
    [
        lambda: smooth((3, 139, 263), noise=0.002),
        lambda: upsampled(smooth((36, 67), noise=1), (4, 4)),
    ],
    ids=["wavelet", "linear"],
)
def test_planes_of_several_tiles_are_merged_at_once(make, gpu):
    blob, rng = bp.compress(make(), abs_error=0.003), np.random.default_rng(0)
    whole = bp.decompress(blob)
    assert "merge_quarters" in kernels_of(blob)
    edges = [np.s_[..., 1:, 1:], np.s_[..., 63:130, 127:-1], np.s_[..., -9:, -65:]]
    with bp.open(blob, device=gpu) as array:
        for key in [..., *edges, *((*random_key(whole.shape, rng), ...) for _ in range(3))]:
            assert same_bits(array[key].numpy(), whole[key]), key
