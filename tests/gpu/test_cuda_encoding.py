"""The encoder on CUDA writes the bytes that it does on the CPU."""

import threading

import numpy as np
import pytest
import xarray as xr
from cases import CASES
from encoder_inputs import INPUTS, OPTIONS, field, holed
from hypothesis import given, settings
from hypothesis import strategies as st
from ml_dtypes import bfloat16
from strategies import cases, lopsided_cases, structured_cases
from support import land, same_bits, series, smooth

import boundpack as bp
from boundpack.archive import workers
from boundpack.array.gpu.encoder import writing
from boundpack.gpu.catalogue import open_device

X = smooth((12, 30, 50), noise=0.1)


@pytest.fixture
def cuda(any_cuda, monkeypatch):
    """Even the smallest part stays on the device."""
    monkeypatch.setattr(writing, "MOST_ON_HOST", 0)
    return any_cuda


@pytest.fixture
def emulator(cuda):
    if (device := open_device(cuda)).description != "emulated":
        pytest.skip("only the emulator counts its launches and memory")
    return device.driver


def on_device(x, cuda):
    return bp.decompress(bp.compress(x), device=cuda)


def outcome(x, **options):
    try:
        return bp.compress(x, **options)
    except ValueError as error:  # such as a size that cannot be met
        return str(error)


def assert_same(x, cuda, **options):
    assert outcome(x, device=cuda, **options) == outcome(x, **options), options


def is_covered(options):
    return options.get("effort") != "best" and not {"model", "embed_decoder"} & set(options)


@pytest.mark.parametrize("name", INPUTS)
def test_every_kind_of_bound(name, cuda):
    for options in OPTIONS.values():
        assert_same(INPUTS[name], cuda, **options)


@pytest.mark.parametrize("name", [name for name, it in CASES.items() if is_covered(it[1])])
def test_every_feature_of_the_format(name, cuda):
    x, options = CASES[name][:2]
    assert_same(x, cuda, **options)


@pytest.mark.parametrize("dtype", ["f2", bfloat16, "f8", "c8", "i1", "u2", "i4", "u8", "M8[s]"])
def test_every_type(dtype, cuda):
    x = (X * 20 + 60).astype("i8" if dtype == "M8[s]" else dtype).astype(dtype)
    for options in ({}, {"abs_error": 2}, {"rmse": 1, "effort": "fast"}):
        assert_same(x, cuda, **options)


def is_quick(case):
    """Each part takes some dozens of launches, and a size many passes."""
    x, options = case
    passes = 10 if "max_bytes" in options else 1
    return is_covered(options) and passes * np.size(x) <= 10 * (options.get("part_size") or 10**9)


def test_generated_arrays(cuda):
    @settings(max_examples=settings().max_examples // 5)
    @given(st.one_of(cases(), lopsided_cases(), structured_cases()).filter(is_quick))
    def check(case):
        assert_same(case[0], cuda, **case[1])

    check()


def _spiky():
    x = smooth((20, 90, 100), noise=0.002)
    x.reshape(-1)[::9001] += np.linspace(0.5, 1, 20, dtype="f4")
    return x


def _few_values(others=0):
    table = np.r_[0.0, -0.0, np.nan, np.sort(np.random.default_rng(0).normal(size=3000)) ** 3]
    x = table[field((600, 700)) % len(table)]
    x.reshape(-1)[: 6 * others : 6] = np.random.default_rng(1).random(others)
    return x


# Beyond the size at which trials take a sample, and the sums go by several pieces.
LARGE = {
    "lattice": lambda: (smooth((20, 70, 130), noise=0.1), {"abs_error": 0.01}),
    "rerounded": lambda: (smooth((24, 70, 150), noise=0.001), {"range_error": 0.003}),
    "series": lambda: (series((60, 50, 70)), {"abs_error": 0.01}),
    "coast": lambda: (np.where(land((8, 150, 140)), np.nan, smooth((8, 150, 140))), {"psnr": 60}),
    "spikes": lambda: (_spiky(), {"abs_error": 0.01}),
    "sheet": lambda: (
        holed((field((300, 700)) / 3e4).astype("f4"), 1e20),
        {"pointwise_error": 0.01},
    ),
    "line": lambda: (smooth((200_000,), noise=0.001, dtype="f8"), {"abs_error": 0.01}),
    "dictionary": lambda: (_few_values(), {"abs_error": 1e-7}),
    "too many values": lambda: (_few_values(others=70_000), {}),
    "packed": lambda: ((field((500, 400)) >> 10).astype("f4") * np.float32(0.00173) + 271, {}),
}


@pytest.mark.parametrize("name", LARGE)
def test_large_parts(name, any_cuda):
    x, options = LARGE[name]()
    assert x.size > writing.MOST_ON_HOST
    assert_same(x, any_cuda, **options)
    kernels = {"rerounded": "reround", "spikes": "set_cells", "coast": "relax"}
    if needed := (kernels | {"dictionary": "look_up", "packed": "check_table"}).get(name):
        assert needed in getattr(open_device(any_cuda).driver, "loaded", [needed])


def test_the_loops_over_cells_run_on_the_device(emulator, cuda):
    bp.compress(np.where(land(X.shape), np.nan, smooth(X.shape)), range_error=0.01, device=cuda)
    steps = {"find_extremes", "quantise", "relax", "split", "merge", "check", "analyse_blocks"}
    assert steps | {"write_blocks", "sum_groups"} <= emulator.loaded


@pytest.mark.parametrize("key", [..., np.s_[::-1, 3:, ::2], np.s_[4], np.s_[2, 3, 4], np.s_[:0]])
def test_a_tensor_is_encoded_where_it_lies(key, cuda, tmp_path):
    for x in (X.astype(">f4"), np.ma.MaskedArray(X, land(X.shape), fill_value=-7)):
        tensor = on_device(x, cuda)[key]
        expected = bp.compress(tensor.numpy(), range_error=0.01, part_size=7000)
        assert bp.compress(tensor, range_error=0.01, part_size=7000) == expected
        assert bp.compress(tensor, range_error=0.01, part_size=7000, device="cpu") == expected
        bp.save(tmp_path / "x.bpk", tensor, range_error=0.01, part_size=7000)
        assert (tmp_path / "x.bpk").read_bytes() == expected


def test_bounds_that_differ_among_the_cells(cuda):
    tensor, levels = on_device(X, cuda), np.geomspace(0.001, 0.1, 12)[:, None, None]
    for options in (
        {"range_error": 0.01, "per": 0},
        {"abs_error": levels},
        {"abs_error": np.where(land(X.shape), 0, 0.05)},
        {"abs_error": 0.01, "pointwise_error": 0.05},
        {"abs_error": 0.05, "thresholds": (0, 0.5)},
        {"abs_error": 0.05, "read_shape": (1, 16, 16)},
    ):
        assert bp.compress(tensor, **options) == bp.compress(X, **options), options


def test_a_file_is_read_and_sent_part_by_part(cuda, tmp_path):
    np.save(tmp_path / "x.npy", X)
    mapped, options = np.load(tmp_path / "x.npy", "r"), {"range_error": 0.01, "part_size": 5000}
    bp.save(tmp_path / "x.bpk", mapped, device=cuda, **options)
    assert (tmp_path / "x.bpk").read_bytes() == bp.compress(X, **options)
    assert bp.compress(mapped, device=cuda, **options) == bp.compress(X, **options)

    class Lazy:
        shape, dtype = X.shape, X.dtype

        def __getitem__(self, key):
            assert X[key].size <= 5000
            return X[key]

    with bp.compress_to_device(Lazy(), **options) as array:
        assert array.stream_bytes() == bp.compress(X, **options)


def test_a_stream_can_stay_on_the_device(cuda):
    options = {"abs_error": 0.01, "part_size": 5000}
    blob = bp.compress(X, **options)
    for x in (X, on_device(X, cuda)):
        with bp.compress_to_device(x, **options) as array:
            assert (array.device, array.shape, array.stream_size) == ("cuda:0", X.shape, len(blob))
            assert same_bits(array[3:9, 5].numpy(), bp.decompress(blob)[3:9, 5])
            assert same_bits(bp.decompress_many([array, array])[1].numpy(), bp.decompress(blob))
            assert array.stream_bytes() == blob == bp.upload(blob, cuda).stream_bytes()
        with pytest.raises(ValueError, match="closed"):
            array.stream_bytes()
    with pytest.raises(ValueError, match="needs a CUDA device"):
        bp.compress_to_device(X, device="cpu")


@pytest.mark.parametrize("most_on_host", [0, 1000, 1 << 17])
def test_a_batch_gives_each_array_s_stream(most_on_host, cuda, monkeypatch):
    monkeypatch.setattr(writing, "MOST_ON_HOST", most_on_host)
    stack = on_device(X, cuda)
    assert bp.compress_many(stack[:3], psnr=50) == [bp.compress(it, psnr=50) for it in X[:3]]
    others = [X[0] + 1j * X[1], np.ma.masked_less(X[1], 0), (X[2] * 9).astype(">i2")]
    arrays = [
        stack[0],
        stack[1, ::-2],
        stack[2, 0, 0],
        X[5],
        *(on_device(it, cuda) for it in others),
    ]
    expected = [bp.compress(it, psnr=50, device="cpu") for it in arrays]
    assert bp.compress_many(arrays, psnr=50) == expected
    with pytest.raises(ValueError, match="array 1: per names axis 1"):
        bp.compress_many([stack[0], stack[0, 0]], psnr=50, per=1)
    with pytest.raises(ValueError, match="array 0: max_bytes=20 cannot be met"):
        bp.compress_many(stack[:2], max_bytes=20)


def test_what_is_not_covered_raises_only_if_the_device_is_named(cuda):
    x = X[0, :, :20]
    for options in ({"effort": "best"}, {"embed_decoder": True}):
        with pytest.raises(bp.DeviceError, match="use device='cpu'"):
            bp.compress(x, abs_error=0.1, device=cuda, **options)
        assert bp.compress(on_device(x, cuda), abs_error=0.1, **options) == bp.compress(
            x, abs_error=0.1, **options
        )


def test_wgpu_does_not_encode(wgpu):
    with pytest.raises(bp.DeviceError, match="can only decode"):
        bp.compress(X, device=wgpu)
    assert bp.compress(on_device(X, wgpu)) == bp.compress(X)


def test_fewer_parts_are_in_hand_when_memory_is_short(emulator, cuda, monkeypatch):
    x, part = smooth((64, 64, 64), noise=0.1), 1 << 16
    options = {"abs_error": 0.01, "effort": "fast", "part_size": part, "device": cuda}
    tensor, expected = on_device(x, cuda), bp.compress(x, **options | {"device": None})
    monkeypatch.setattr(emulator, "capacity", 9 * part + (1 << 20))
    assert bp.compress(tensor, threads=4, **options) == expected
    monkeypatch.setattr(emulator, "capacity", 4 * part)
    with pytest.raises(bp.DeviceError):
        bp.compress(tensor, **options)
    assert emulator.used == 0


@pytest.mark.parametrize(
    ("shape", "most_on_host"), [((400, 64, 64), 1 << 17), ((4, 16, 64, 64), 0)]
)
def test_a_batch_needs_no_more_memory_than_one_array(
    shape, most_on_host, emulator, cuda, monkeypatch
):
    monkeypatch.setattr(writing, "MOST_ON_HOST", most_on_host)
    x, options = smooth(shape, noise=0.1), {"abs_error": 0.01, "effort": "fast", "threads": 4}
    tensor = on_device(x, cuda)
    monkeypatch.setattr(emulator, "capacity", 2 << 20)
    assert bp.compress_many(tensor, **options) == bp.compress_many(x, **options)


def test_without_a_compiler_the_host_encodes_unless_the_device_is_named(
    emulator, cuda, monkeypatch
):
    def refuse(*_):
        raise bp.DeviceError("install NVRTC")

    tensor = on_device(X, cuda)
    writing.require_compiler.cache_clear()
    monkeypatch.setattr(emulator, "load_source", refuse)
    assert bp.compress(tensor, abs_error=0.01) == bp.compress(X, abs_error=0.01)
    with pytest.raises(bp.DeviceError, match="NVRTC"):
        bp.compress(tensor, abs_error=0.01, device=cuda)


@pytest.mark.parametrize("error", [BufferError, TypeError, ValueError])
def test_an_array_on_a_device_that_dlpack_cannot_name(error):
    class Elsewhere:
        def __array__(self, dtype=None, copy=None):
            return X

        def __dlpack_device__(self):
            raise error

    assert bp.compress(Elsewhere()) == bp.compress(X)


def test_progress_rises_and_can_cancel(cuda):
    tensor, fractions = on_device(X, cuda), []
    bp.compress(tensor, range_error=0.01, part_size=3000, progress=fractions.append)
    assert len(fractions) > 2 and fractions == sorted(fractions) and fractions[-1] == 1

    def cancel(fraction):
        if fraction > 0.3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        bp.compress(tensor, range_error=0.01, part_size=3000, progress=cancel)
    assert bp.compress(tensor) == bp.compress(X)


def test_threads_share_a_device(cuda):
    tensor, found = on_device(X, cuda), {}

    def work(number):
        found[number] = bp.compress(tensor[number:], abs_error=0.01, part_size=5000)

    threads = [threading.Thread(target=work, args=(number,)) for number in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert found == {n: bp.compress(X[n:], abs_error=0.01, part_size=5000) for n in range(4)}


@pytest.mark.parametrize("target", ["out.bpk", "out.nc"])
def test_the_command_takes_a_device(target, emulator, cuda, run):
    xr.Dataset({"t": (("z", "y", "x"), X)}).to_netcdf("in.nc")
    run(f"compress in.nc {target} --abs-error 0.01 --device {cuda}")
    assert "write_blocks" in emulator.loaded
    run(f"compare in.nc {target}")
    assert "there is no device" in run(f"compress in.nc {target} -f --device tpu", fails=True)


def test_an_archive_takes_a_device(emulator, cuda, run, tmp_path, monkeypatch):
    monkeypatch.setattr(workers, "_Processes", lambda _, __, report: workers._Here(report))
    (tmp_path / "in").mkdir()
    xr.Dataset({"t": (("z", "y", "x"), X.round(1))}).to_netcdf("in/a.nc")
    run(f"archive in out --device {cuda}")
    assert "write_blocks" in emulator.loaded
    run("compare in/a.nc out/a.nc")
