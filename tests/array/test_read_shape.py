"""What `read_shape` and `block_shape` do to the cost of regions, and what they leave as it is."""

import io

import numpy as np
import pytest
from support import land, round_trip, same_bits, series, smooth

import boundpack as bp
from reference import array as reference

SHAPE = (48, 64, 128)


def share_fetched(blob, key):
    """By a second read, which has the descriptors."""
    with bp.open(io.BytesIO(blob)) as array:
        array[key]
        before = array.bytes_read
        array[key]
        return (array.bytes_read - before) / len(blob)


@pytest.mark.parametrize("x", [series(SHAPE), smooth(SHAPE, noise=0.1)], ids=["series", "rough"])
@pytest.mark.parametrize("key", [np.s_[20:21, :, 30:94], np.s_[:, 9:10, 70:71], np.s_[:, 5:6, :]])
@pytest.mark.parametrize("effort", ["fast", "default"])
def test_such_a_read_takes_little_of_the_stream(x, key, effort):
    usual = bp.compress(x, abs_error=0.003, effort=effort)
    blob, _ = round_trip(x, abs_error=0.003, effort=effort, read_shape=x[key].shape)
    assert share_fetched(blob, key) < 0.1 < 0.2 < share_fetched(usual, key)
    assert len(blob) < 4 * len(usual)


def test_large_reads_keep_the_wavelet():
    x = smooth((96, 128, 128), noise=0.001)
    usual = bp.compress(x, abs_error=0.01)
    blob, _ = round_trip(x, abs_error=0.01, read_shape=(64, 64, 64))
    assert "wavelet" in bp.info(blob).parts and len(blob) < 1.3 * len(usual)


@pytest.mark.parametrize("read_shape", [SHAPE, (10**30,) * 3])
def test_reads_of_everything_change_nothing(read_shape):
    x = series(SHAPE)
    assert bp.compress(x, abs_error=0.01, read_shape=read_shape) == bp.compress(x, abs_error=0.01)


SMALL = series((12, 40, 50))
HOLED = np.where(land(SMALL.shape), np.nan, SMALL)


@pytest.mark.parametrize(
    ("x", "options"),
    [
        (SMALL, {}),
        (SMALL, {"rmse": 0.01}),
        (SMALL, {"max_bytes": 5000}),
        (SMALL + 9, {"pointwise_error": 1e-3}),
        (SMALL, {"abs_error": 0.01, "rewritable": True}),
        (SMALL, {"abs_error": 0.01, "block_shape": (2, 5, 9)}),
        pytest.param(SMALL[:3], {"abs_error": 0.01, "effort": "best"}, marks=pytest.mark.slow),
        (HOLED, {"range_error": 1e-3, "part_size": 9000}),
        (np.ma.masked_invalid(HOLED), {"abs_error": 0.01}),
        (np.tile(SMALL[:3], (4, 1, 1)), {"abs_error": 0.01}),
        ((SMALL * 99).astype("i2"), {}),
        (np.zeros((3, 4, 5)), {}),
        (SMALL[:0], {}),
    ],
)
@pytest.mark.parametrize("read_shape", [(1, 16, 16), (12, 1, 1)])
def test_every_promise_still_holds(x, options, read_shape):
    blob, decoded = round_trip(x, read_shape=read_shape, threads=1, **options)
    assert same_bits(reference.decode(blob), decoded)
    assert blob == bp.compress(x, read_shape=read_shape, threads=3, **options)


def test_the_bytes_are_the_same_on_every_instruction_set():
    blobs = set()
    for name in bp._native.instruction_sets():
        bp._native.use_instruction_set(name)
        blobs.add(bp.compress(series((24, 64, 64)), abs_error=0.02, read_shape=(8, 32, 32)))
    assert len(blobs) == 1


def test_the_axis_that_reads_run_along_is_coded_together():
    x = smooth((60, 8, 8, 40, 3), noise=0.1)
    blob, _ = round_trip(x, abs_error=0.01, read_shape=(60, 1, 1, 40, 1))
    assert share_fetched(blob, np.s_[:, 3, 4, :, 1]) < 0.03


@pytest.mark.parametrize(
    ("read_shape", "error", "message"),
    [
        ((8, 8), ValueError, "read_shape has 2 lengths, but the array has 3 axes"),
        ((8, 0, 8), ValueError, "read_shape"),
        ((8, -1, 8), ValueError, "read_shape"),
        ((8, 1.5, 8), TypeError, "read_shape"),
        (8, TypeError, "read_shape must have a length for each axis"),
    ],
)
def test_a_wrong_read_shape_is_refused(read_shape, error, message):
    with pytest.raises(error, match=message):
        bp.compress(SMALL, read_shape=read_shape)


def test_the_command_and_the_stores_take_it(run):
    zarr = pytest.importorskip("zarr")
    np.save("x.npy", x := series(SHAPE))
    blob = bp.compress(x, abs_error=0.01, read_shape=(1, 64, 64))
    run("compress x.npy x.bpk --abs-error 0.01 --read-shape 1,64,64")
    assert same_bits(bp.decompress("x.bpk"), bp.decompress(blob))
    assert "--read-shape has 2" in run("compress x.npy y.bpk --read-shape 1,64", fails=True)
    assert "whole chunks" in run("compress x.npy x.h5 --read-shape 1,64,64", fails=True)
    run("compress x.npy x.zarr --abs-error 0.01 --read-shape 1,64,64")
    (stored,) = zarr.open_group("x.zarr").array_values()
    assert stored.serializer.read_shape == (1, 64, 64)

    chunks, codec = {}, bp.ZarrCodec(abs_error=0.01, read_shape=(1, 64, 64))
    zarr.create_array(chunks, data=x, chunks=SHAPE, serializer=codec, compressors=None)
    assert share_fetched(chunks["c/0/0/0"].to_bytes(), 5) < 0.1
    with pytest.raises(ValueError, match="read_shape must have a length for each of 2 axes"):
        zarr.create_array({}, data=x[0], serializer=codec)


def test_thin_blocks_keep_their_slices_apart():
    x = smooth((96, 128, 128), noise=0.004, waves=12)
    assert share_fetched(bp.compress(x, abs_error=0.01), 20) > 0.4
    assert share_fetched(bp.compress(x, abs_error=0.01, block_shape=(1, 64, 128)), 20) < 0.15


def test_a_wavelet_s_small_blocks_make_a_region_cheaper():
    x, key = smooth((96, 128, 128), noise=0.004, waves=12), np.s_[40:48, 40:48, 40:48]
    blobs = [bp.compress(x, abs_error=0.01, block_shape=it) for it in (None, (16,) * 3, (8,) * 3)]
    assert all("wavelet" in bp.info(it).parts for it in blobs)
    usual, small, tiny = (share_fetched(it, key) for it in blobs)
    assert tiny < small < usual
    # Blocks of the very lengths would be far more, each with idle lanes.
    counts = []
    for array in map(bp.open, blobs[:2]):
        array[20:84, 30:94, 30:94]
        counts.append(array._stream.native.blocks_decoded)
    assert counts[1] < 5 * counts[0]
