"""Region reads: what they return and what they cost."""

import io
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import fsspec
import numpy as np
import pytest
from crafting import stored_stream
from support import land, same_bits, series, smooth

import boundpack as bp

SHAPE = (130, 270, 390)


@pytest.fixture(scope="module", params=["lattice", "wavelet", "series", "parts"])
def stream(request):
    noise = 0.1 if request.param == "lattice" else 0.004
    x = series(SHAPE) if request.param == "series" else smooth(SHAPE, noise=noise, waves=12)
    x[:40][land(SHAPE)[:40]] = np.nan
    part_size = 400_000 if request.param == "parts" else None
    blob = bp.compress(x, abs_error=0.01, block_shape=(16, 16, 32), part_size=part_size)
    assert ("wavelet" in bp.info(blob).parts) == (request.param != "lattice")
    return blob, bp.decompress(blob)


def test_random_regions_equal_the_whole(stream):
    blob, whole = stream
    rng = np.random.default_rng(0)
    with bp.open(blob) as array:
        for _ in range(15):
            key = tuple(
                slice(*rng.integers(-n, n + 5, 2), rng.choice([1, 1, 1, 2, 45, -1, -3]))
                if rng.random() < 0.8
                else rng.integers(-n, n)
                for n in SHAPE
            )
            assert same_bits(array[key], whole[key])


def test_a_small_region_costs_little_in_bytes_and_memory(stream, monkeypatch):
    blob, whole = stream
    # tracemalloc does not see what the core takes, but its budget does.
    monkeypatch.setattr("boundpack.array.stream.work_limit", lambda _: whole.nbytes // 10)
    tracemalloc.start()
    with bp.open(io.BytesIO(blob)) as array:
        assert same_bits(array[70:78, 70:78, 100:108], whole[70:78, 70:78, 100:108])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert array.bytes_read < 0.2 * len(blob)
    assert peak < whole.nbytes / 10


def test_a_long_step_skips_the_blocks_between(stream):
    blob, whole = stream
    with bp.open(blob) as array:
        assert same_bits(array[::129, ::269, ::389], whole[::129, ::269, ::389])
        assert array.bytes_read < 0.6 * len(blob)


def test_the_cost_does_not_grow_with_the_array():
    tile = smooth((1, 64, 64), noise=0.1)
    costs = []
    for parts in (8, 300):
        x = np.broadcast_to(tile, (parts, 64, 64))
        with bp.open(bp.compress(x, abs_error=0.01, part_size=4096, effort="fast")) as array:
            array[5, :4, :4]
            costs.append(array.bytes_read)
    assert costs[1] < costs[0] + 16


def test_threads_can_share_an_open_file(stream):
    blob, whole = stream
    with bp.open(io.BytesIO(blob)) as array, ThreadPoolExecutor(4) as pool:
        planes = list(pool.map(lambda z: array[z, :40, :40], range(0, 130, 8)))
    assert same_bits(np.stack(planes), whole[::8, :40, :40])


def test_every_kind_of_source(tmp_path):
    x = smooth((100, 300), noise=0.1)
    blob, path = bp.compress(x, block_shape=(32, 64)), tmp_path / "a b.bpk"
    path.write_bytes(blob)
    fsspec.filesystem("memory").pipe("/a.bpk", blob)
    buffers = [bytearray(blob), memoryview(blob), np.frombuffer(blob, np.uint8)]
    with path.open("rb") as file:
        for source in [*buffers, path, str(path), file, "memory://a.bpk", f"file://{path}"]:
            with bp.open(source) as array:
                assert same_bits(array[40:50, ::100], x[40:50, ::100])
                assert array.bytes_read < len(blob) / 2
        assert not file.closed
    with pytest.raises(ValueError, match="closed"):
        array[0]


@pytest.mark.parametrize("key", [5, (0, 0, 0), -6, True, 1.0, (..., ...), "a"], ids=repr)
def test_a_wrong_index_raises(key):
    with bp.open(bp.compress(np.zeros((5, 4)))) as array, pytest.raises(IndexError):
        array[key]


def test_it_acts_as_an_array():
    x = smooth((5, 4))
    with bp.open(bp.compress(x)) as array:
        assert (len(array), array.ndim, array.size, array.dtype) == (5, 2, 20, x.dtype)
        assert same_bits(np.asarray(array), x)
        out = np.empty((2, 4), "f4")
        assert array.read(np.s_[3:0:-2], out=out) is out
        assert same_bits(out, x[3:0:-2])


@pytest.mark.parametrize("block", [1, 8, 16])
def test_a_stepped_read_costs_no_more_than_the_whole(block):
    x = smooth((300, 300), noise=0.1)
    blob = bp.compress(x, abs_error=0.01, block_shape=(block, block))
    with bp.open(blob) as array:
        assert same_bits(
            array[:: block + 1, :: block + 2], bp.decompress(blob)[:: block + 1, :: block + 2]
        )
        assert array.bytes_read < len(blob) + 1024


def test_a_large_region_of_stored_cells_takes_memory_in_proportion(monkeypatch):
    x = np.random.default_rng(0).integers(0, 256, (3, 2000, 2000), "u1")
    monkeypatch.setattr("boundpack.array.stream.work_limit", lambda _: x.size // 10)
    with bp.open(stored_stream(x)) as array:
        tracemalloc.start()
        region = array[:, 1:, ::-1]
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert np.array_equal(region, x[:, 1:, ::-1]) and peak < 2 * x.size
