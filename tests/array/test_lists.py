"""Lists of indices and `read_many`: what they return, and what they decode and fetch."""

import io
from functools import cache

import crafting
import numpy as np
import pytest
from cases import CASES, NEWER, VARIANTS
from support import GOLDEN, land, on_host, random_key, same_bits, series, smooth

import boundpack as bp
from boundpack import remote
from boundpack.array import cpu, regions
from boundpack.gpu.catalogue import open_device

SHAPE = (96, 40, 70)
KINDS = ["lattice", "wavelet", "holes", "masked", "stored", "repeats", "overlays", "offsets"]
s_ = np.s_


@cache
def stream(kind):
    x, options = smooth(SHAPE, noise=0.1), {"abs_error": 0.01, "block_shape": (8, 16, 32)}
    if kind == "wavelet":
        x = series(SHAPE)
    elif kind in ("holes", "masked"):
        x[:50][land(SHAPE)[:50]] = np.nan
    elif kind == "repeats":
        x = np.tile(x[:32], (3, 1, 1))
    elif kind == "overlays":
        options["abs_error"] = np.where(land(SHAPE), 0.2, 0.001)
    elif kind == "offsets":
        x, options["abs_error"] = np.exp(np.round(x * 99) / 50), None
    if kind == "masked":
        x, options["part_size"] = np.ma.masked_invalid(x.astype(">f8")), 50_000
    blob = crafting.stored_stream(x) if kind == "stored" else bp.compress(x, **options)
    assert kind not in ("lattice", "wavelet") or kind in bp.info(blob).parts
    return blob, bp.decompress(blob)


def listed_key(shape, rng):
    key = list(random_key(shape, rng))
    count = rng.choice([1, 3, 20])
    for axis in rng.permutation(len(shape))[: rng.choice([1, 1, 2])]:
        key[axis] = rng.integers(-shape[axis], shape[axis], count)
    return tuple(key)


def crops(shape, size, count, seed=0):
    corners = np.random.default_rng(seed).integers(
        0, np.subtract(shape, size) + 1, (count, len(shape))
    )
    return [tuple(map(slice, corner, corner + size)) for corner in corners]


SMALL = np.arange(5 * 4 * 3 * 6, dtype="i2").reshape(5, 4, 3, 6)
KEYS = [
    [4, 1, 1, -5, -1],
    [],
    [2],
    range(3, 0, -1),
    np.array([3, 0], "u1"),
    np.array([[0, 1], [4, -2]]),
    np.zeros((2, 0), int),
    [True, False, False, True, True],
    np.zeros(5, bool),
    SMALL % 7 == 0,
    SMALL[..., 0, 0] % 5 == 0,
    np.ma.MaskedArray([1, 0]),
    s_[:, (3, 0)],
    s_[..., [5, 0, 5]],
    s_[::-2, [1, 0], 1:, ::-1],
    s_[1, [2, 0]],
    s_[1, :, [2, 0]],
    s_[:, 1, :, [2, 0]],
    s_[:, 1, [2, 0]],
    s_[:, 1, ..., [2, 0], :],
    s_[:, [1, 3], None, 2],
    s_[None, :, [1, 3], None],
    s_[[0, 4], [1, 3]],
    s_[:, [0, 3], :, [1]],
    s_[:, [[0], [3]], [1, 2, 0]],
    s_[[0, 1], 2:2],
    s_[np.array(2), [0, 1]],
    s_[:, SMALL[0, :, :, 0] % 4 == 0, [1]],
    s_[[1], [2], [0], [3]],
    np.ix_([4, 0], [True, False, True, True], [2, 2], [5, 1]),
]


@pytest.mark.parametrize("key", KEYS, ids=lambda it: repr(it)[:50])
def test_a_key_means_what_it_does_in_numpy(key):
    with bp.open(bp.compress(SMALL, part_size=100)) as array:
        expected = SMALL[key]
        assert same_bits(array[key], expected)
        out = np.zeros(expected.shape[::-1], SMALL.dtype).T
        assert array.read(key, out) is out and same_bits(out, expected)


def test_the_same_on_a_gpu(gpu):
    with bp.upload(bp.compress(SMALL, part_size=100), gpu) as array:
        for key in KEYS:
            assert same_bits(on_host(array[key]), SMALL[key]), key


def test_indices_may_be_pytorch_s():
    torch = pytest.importorskip("torch")
    with bp.open(bp.compress(SMALL)) as array:
        for key in [3, 1], [2], 2, [[0], [1]], [True, False, True, False, False]:
            assert same_bits(array[torch.tensor(key)], SMALL[key])
        assert same_bits(array[list(torch.tensor([3, 1]))], SMALL[[3, 1]])
        batch = torch.empty((2, *SMALL.shape[1:]), dtype=torch.int16)
        assert array.read_many(torch.tensor([4, 0]), batch) is batch
        assert same_bits(batch.numpy(), SMALL[[4, 0]])


@pytest.mark.parametrize(
    ("key", "message"),
    [
        ([0, 5], "index 5 is out of bounds for axis 0"),
        (s_[:, [-5]], "index -5 is out of bounds for axis 1"),
        (np.array([2**64 - 1], "u8"), "out of bounds"),
        ([2**70], "not an array of object"),
        ([0.0], "not an array of float64"),
        (np.array([]), "not an array of float64"),
        ([slice(2), 1], "not an array of object"),
        ([[0], [1, 2]], "must be an array of integers"),
        ({0, 1}, "not set"),
        (np.True_, "not bool"),
        ([True, False], r"must have shape \(5,\)"),
        (np.ones((1,) * 5, bool), "too many indices"),
        (s_[[0, 1], [0, 1, 2]], "np.ix_"),
        (np.ma.MaskedArray([0, 1], [True, False]), "masked"),
    ],
)
def test_a_wrong_list_is_refused(key, message):
    with bp.open(bp.compress(SMALL)) as array:
        with pytest.raises(IndexError, match=message):
            array[key]
        with pytest.raises(IndexError, match=f"^key 1: .*{message}"):
            array.read_many([0, key])


def check_random_reads(array, whole, trials):
    rng = np.random.default_rng(0)
    keys = [listed_key(whole.shape, rng) for _ in range(trials)]
    for key in keys:
        assert same_bits(on_host(array[key]), whole[key]), key
    keys += [(*random_key(whole.shape, rng), ...) for _ in range(4 * trials)]
    for key, found in zip(keys, array.read_many(keys), strict=True):
        assert same_bits(on_host(found), whole[key]), key


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("source", "threads"), [(bytes, 1), (io.BytesIO, 3)])
def test_random_reads_equal_the_whole(kind, source, threads):
    blob, whole = stream(kind)
    with bp.open(source(blob), threads=threads) as array:
        check_random_reads(array, whole, 12)


@pytest.mark.parametrize("kind", KINDS)
def test_random_reads_on_a_gpu(kind, gpu):
    blob, whole = stream(kind)
    with (bp.open if kind == "holes" else bp.upload)(io.BytesIO(blob), device=gpu) as array:
        check_random_reads(array, whole, 2)


@pytest.mark.parametrize("name", [*CASES, *NEWER, *VARIANTS])
def test_random_reads_of_the_golden_streams(name):
    with bp.open(GOLDEN / f"{name}.bpk") as array:
        if array.size and array.ndim:
            check_random_reads(array, array[...], 3)


@pytest.mark.parametrize("dtype", ["u1", "f2", "f4", "i8", "c16", "M8[s]"])
def test_every_size_of_cell_on_a_gpu(dtype, gpu):
    x = (np.arange(7 * 9 * 5).reshape(7, 9, 5) % 97).astype(dtype)
    with bp.upload(bp.compress(x), gpu) as array:
        assert same_bits(on_host(array[::-1, [8, 2, 3], 1:4]), x[::-1, [8, 2, 3], 1:4])


def test_an_output_in_several_buffers_of_a_gpu(gpu, monkeypatch):
    blob, whole = stream("lattice")
    device, rows = open_device(gpu), np.random.default_rng(0).integers(0, 96, 150)
    monkeypatch.setattr(device, "limits", device.limits._replace(buffer=1 << 19))
    with bp.upload(blob, gpu) as array:
        assert same_bits(on_host(array[rows]), whole[rows])


@pytest.mark.parametrize("kind", ["lattice", "masked"])
def test_a_batch_goes_into_out(kind, device):
    blob, whole = stream(kind)
    keys = [*crops(SHAPE, (2, 9, 11), 20), s_[7:5:-1, 8::-1, :22:2]]
    listed = [s_[[9, 3], :9, :11], *keys[1:]]
    with bp.open(blob, device=device) as array:
        for its in keys, listed:
            expected = (np.ma if kind == "masked" else np).stack([whole[key] for key in its])
            out = array[np.zeros((21, 2), int), :9, :11]
            assert array.read_many(iter(its), out) is out
            assert np.ma.allequal(on_host(out), expected)
            assert np.array_equal(*map(np.ma.getmaskarray, (on_host(out), expected)))
        outs = [array[:3, 0], array[:2, :2, :2]]
        assert array.read_many([s_[5, 4:7], s_[8:10, :2, -2:]], outs) is outs
        assert same_bits(on_host(outs[0]), whole[5, 4:7])
        assert same_bits(on_host(outs[1]), whole[8:10, :2, -2:])


def test_a_mask_in_out_is_cleared(device):
    blob, whole = stream("lattice")
    ones = np.ma.MaskedArray(np.zeros((3, 40, 70), "f4"), True)
    out = bp.decompress(bp.compress(ones), device=device)
    with bp.open(blob, device=device) as array:
        array.read_many([4, 5, 90], out)
    assert same_bits(on_host(out), np.ma.MaskedArray(whole[[4, 5, 90]], False))


def test_read_many_gives_what_each_key_would():
    with bp.open(bp.compress(SMALL)) as array:
        cell, box, nothing = array.read_many([(1, 2, 0, 3), (1, 2, 0, 3, ...), s_[:0]])
        assert cell == box == SMALL[1, 2, 0, 3] and (type(cell), type(box)) == (
            np.int16,
            np.ndarray,
        )
        assert nothing.shape == (0, 4, 3, 6) and array.read_many([]) == []
        assert same_bits(array.read_many([(0, 0, 0, 1)] * 2, np.empty(2, "i2")), np.ones(2, "i2"))
    with bp.open(bp.compress(np.float32(3))) as array:
        assert array.read_many([(), ...]) == [3, 3]
        assert array.read_many([(), ()], np.empty(2, "f4")).tolist() == [3, 3]


@pytest.mark.parametrize(
    ("keys", "out", "error", "message"),
    [
        (3, None, TypeError, "list of keys"),
        (s_[:2], None, TypeError, "list of keys"),
        ([0, s_[::0]], None, ValueError, "^key 1: slice step"),
        (
            [0, s_[0, 1:]],
            np.empty((2, 4, 3, 6), "i2"),
            ValueError,
            r"key 1 takes shape \(3, 3, 6\)",
        ),
        ([0, 1], np.empty((3, 4, 3, 6), "i2"), ValueError, "a row for each of 2 keys"),
        ([0, 1], np.empty((2, 4, 3, 6), "i4"), ValueError, "dtype int16"),
        ([0, 1], np.empty((2, 4, 18), "i2"), ValueError, r"shape \(2, 4, 3, 6\)"),
        ([0, 1], np.broadcast_to(SMALL[0], (2, 4, 3, 6)), ValueError, "broadcast"),
        ([0, 1], [SMALL[0].copy()], ValueError, "must list 2 outputs"),
        ([0, 1], [SMALL[0].copy()] * 2, ValueError, "share their memory"),
        ([0, 1], [SMALL[0].copy(), None], TypeError, "for each key"),
        ([0, 1], [SMALL[0].copy(), SMALL.copy()], ValueError, "^key 1: out must have shape"),
        ([0, 1], [SMALL[0].copy(), "a"], TypeError, "^key 1: out must be"),
        ([...] * 9, None, bp.LimitError, "max_output_bytes"),
    ],
)
def test_a_wrong_batch_is_refused(keys, out, error, message):
    array = bp.open(bp.compress(SMALL), max_output_bytes=5000)
    with pytest.raises(error, match=message):
        array.read_many(keys, out)


def test_errors_on_a_gpu_name_keys_and_no_streams(gpu):
    blob = stream("lattice")[0]
    with bp.open(io.BytesIO(blob[:-9] + bytes(9)), device=gpu) as array:
        with pytest.raises(ValueError, match=r"^key 1: out must have shape"):
            array.read_many([0, 1], [array[0], array[:2]])
        with pytest.raises(bp.CorruptStreamError, match=r"^the stream is damaged"):
            array[[0, 95]]


@pytest.mark.parametrize("kind", [it for it in KINDS if it != "stored"])
@pytest.mark.parametrize("threads", [1, 3])
def test_a_shared_block_is_decoded_and_fetched_once(kind, threads):
    def cost(read):
        with bp.open(io.BytesIO(blob), threads=threads) as array:
            read(array)
            return np.array([array._stream.native.blocks_decoded, array.bytes_read])

    blob, rng = stream(kind)[0], np.random.default_rng(0)
    of_all = cost(lambda it: it[...])
    for keys in rng.permutation(96)[:30], crops(SHAPE, (3, 9, 9), 60), crops(SHAPE, (1, 1, 1), 900):
        assert (cost(lambda it: it.read_many(keys)) <= of_all).all()  # noqa: B023
    assert (cost(lambda it: it[..., [3, 60, 9, 30]]) <= of_all).all()
    assert (cost(lambda it: it[[9, 9, 9], :5]) == cost(lambda it: it[9, :5])).all()
    if kind == "lattice":
        assert (cost(lambda it: it[[90, 1]]) < 0.2 * of_all).all()


def test_a_small_budget_holds_fewer_blocks(monkeypatch):
    x = smooth((64, 256, 256), noise=0.1)
    blob, keys = (
        bp.compress(x, abs_error=0.01, block_shape=(16, 32, 64)),
        crops(x.shape, (64, 3, 3), 99),
    )
    whole = bp.decompress(blob)
    monkeypatch.setattr("boundpack.array.stream.work_limit", lambda _: x.nbytes // 4)
    with bp.open(blob, threads=2) as array:
        assert all(same_bits(it, whole[key]) for key, it in zip(keys, array.read_many(keys)))
        with pytest.raises(bp.LimitError, match="working memory"):
            array[([0, -1] * 50_000,) * 3]


def test_boxes_that_span_a_large_part_are_cut():
    x = smooth((40, 300, 200), noise=0.002)
    for options in {}, {"effort": "fast"}:
        with bp.open(bp.compress(x, abs_error=0.01, **options)) as array:
            for key in s_[..., [5, 199, 7, 100]], s_[::-3, range(0, 300, 7), 1::2]:
                assert same_bits(array[key], array[...][key])


def test_long_lists_go_a_portion_at_a_time(device, monkeypatch):
    for module in regions, cpu:
        monkeypatch.setattr(module, "MOST_AT_ONCE", 7)
    blob, whole = stream("masked")
    rows, fractions = np.random.default_rng(0).integers(0, 40, (4, 5)), []
    with bp.open(blob, device=device, progress=fractions.append) as array:
        assert same_bits(on_host(array[:3, rows, ::-9]), whole[:3, rows, ::-9])
        assert fractions == sorted(set(fractions)) and fractions[-1] == 1
        out = array[:20, 0, 0]
        array.read_many([(row, 3, 4) for row in rows.flat], out)
        assert same_bits(on_host(out), whole[rows.ravel(), 3, 4])


@pytest.mark.parametrize("kind", ["wavelet", "masked"])
def test_lists_that_take_much_of_a_box(kind):
    blob, whole = stream(kind)
    rng = np.random.default_rng(0)
    with bp.open(blob) as array:
        for key in (
            rng.random(SHAPE) < 0.3,
            s_[rng.integers(9, 50, (90, 1)), 7:1:-2, rng.integers(3, 70, 80)],
            s_[5, None, :2, rng.integers(0, 70, 5000)],
        ):
            assert same_bits(array[key], whole[key])


def test_a_url_takes_few_requests(tmp_path, monkeypatch):
    blob, whole = stream("lattice")
    (path := tmp_path / "x.bpk").write_bytes(blob)
    requests, read = [], remote.read_ranges
    monkeypatch.setattr(remote, "read_ranges", lambda *it: requests.extend(it[1]) or read(*it))
    with bp.open(path.as_uri()) as array:
        assert same_bits(array[..., [69, 65]], whole[..., [69, 65]])
        assert len(requests) <= 13
        assert array.bytes_read == sum(stop - start for start, stop in requests) < len(blob)


def test_damage_is_found_only_where_a_list_reads():
    blob, whole = stream("lattice")
    with bp.open(blob[:-9] + bytes(9)) as array:
        assert same_bits(array[[3, 0]], whole[[3, 0]])
        with pytest.raises(bp.CorruptStreamError, match="damaged"):
            array[[3, 95]]


def test_xarray_reads_only_what_a_list_takes(tmp_path, monkeypatch):
    xr = pytest.importorskip("xarray")
    blob, whole = stream("holes")
    (path := tmp_path / "x.bpk").write_bytes(blob)
    shapes, read = [], bp.CompressedArray.read
    monkeypatch.setattr(
        bp.CompressedArray, "read", lambda *it: shapes.append((got := read(*it)).shape) or got
    )
    found = xr.open_dataarray(path, cache=False)
    plain, points = xr.DataArray(whole, dims=found.dims), xr.DataArray([3, 0, 9], dims="point")
    assert same_bits(found[[90, 1, 1]].values, whole[[90, 1, 1]]) and shapes[-1][0] <= 3
    for key in (
        s_[4, ::-3, [5, -1]],
        s_[[7, 2], -1, [5, 60, 3]],
        s_[:9:2, points, points],
        s_[:, :0],
    ):
        assert same_bits(found[key].values, plain[key].values)


def test_a_masked_key_is_refused():
    with pytest.raises(IndexError, match="key 1: an index has masked entries"):
        bp.open(stream("lattice")[0]).read_many(np.ma.array([1, 2], mask=[0, 1]))


def test_an_empty_result_takes_no_memory_for_its_lists(device):
    rows = np.zeros(10**6, int)
    array = bp.open(stream("lattice")[0], device=device)
    assert array[rows[:, None], rows, :0].shape == (10**6, 10**6, 0)
