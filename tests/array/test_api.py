"""Arguments, `out=`, `save`, `info` and progress."""

import subprocess
import sys
import tracemalloc

import h5py
import numpy as np
import pytest
import zarr
from cases import CASES
from support import land, max_error, round_trip, same_bits, smooth

import boundpack as bp

X = smooth((40, 50, 60), noise=0.01)


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"abs_error": -1}, ValueError, "abs_error"),
        ({"abs_error": np.nan}, ValueError, "abs_error"),
        ({"rmse": np.inf}, ValueError, "rmse"),
        ({"abs_error": "0.1"}, TypeError, "abs_error"),
        ({"abs_error": 1, "psnr": 3}, ValueError, "at most one"),
        ({"psnr": 0}, ValueError, "psnr"),
        ({"pointwise_error": 1}, ValueError, "below 1"),
        ({"max_bytes": 10.5}, TypeError, "max_bytes"),
        ({"max_bytes": 0}, ValueError, "minimum"),
        *[
            ({name: 0.5, "rewritable": True}, ValueError, "rewritable")
            for name in ("range_error", "pointwise_error", "rmse", "psnr")
        ],
        ({"max_bytes": 999, "rewritable": True}, ValueError, "rewritable"),
        ({"rewritable": None}, TypeError, "rewritable must be True or False"),
        ({"embed_decoder": "no"}, TypeError, "embed_decoder must be True or False"),
        ({"effort": "slow"}, ValueError, "effort"),
        ({"keep": "0"}, TypeError, "keep"),
        ({"keep": range(65)}, ValueError, "at most 64"),
        ({"block_shape": (8, 8)}, ValueError, "3 axes"),
        ({"block_shape": (8, 0, 8)}, ValueError, "block_shape"),
        ({"block_shape": 8}, TypeError, "block_shape"),
        ({"part_size": 0}, ValueError, "part_size"),
        ({"threads": 0}, ValueError, "threads"),
        ({"progress": True}, TypeError, "progress"),
        ({"tolerance": 1}, TypeError, "tolerance"),
    ],
)
def test_a_wrong_option_is_named(options, error, words, tmp_path):
    with pytest.raises(error, match=words):
        bp.compress(X, **options)
    with pytest.raises(error, match=words):
        bp.save(tmp_path / "x.bpk", X, **options)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("dtype", ["U3", "O", "V2", "i4,i4"])
def test_an_unsupported_dtype_is_named(dtype):
    with pytest.raises(TypeError, match="dtype"):
        bp.compress(np.zeros(3, dtype))


def test_lists_and_scalars_are_arrays():
    assert bp.decompress(bp.compress([[1, 2], [3, 4]])).tolist() == [[1, 2], [3, 4]]
    assert same_bits(bp.decompress(bp.compress(np.float32(2.5))), np.array(2.5, "f4"))


@pytest.mark.parametrize("name", CASES)
def test_out_is_filled_whatever_its_strides(name):
    x, options, _, _ = CASES[name]
    blob = bp.compress(x, **options)
    expected = bp.decompress(blob)
    every_other = (slice(None, None, -2),) * x.ndim
    unaligned = np.zeros(x.nbytes + 1, np.uint8)[1:].view(x.dtype).reshape(x.shape)
    wide = np.zeros([2 * n for n in x.shape], x.dtype)
    for out in (np.zeros(x.shape, x.dtype, "F"), wide[every_other], unaligned):
        out = np.ma.MaskedArray(out) if np.ma.isMaskedArray(x) else out
        assert bp.decompress(blob, out=out) is out
        assert same_bits(out, expected)
    wide[every_other] = 0
    assert not wide.any()


def test_a_wrong_out_is_refused():
    blob = bp.compress(X)
    for out in (X[1:].copy(), X.astype("f8"), np.broadcast_to(X, X.shape)):
        with pytest.raises(ValueError, match="out"):
            bp.decompress(blob, out=out)
    with pytest.raises(TypeError, match="masked"):
        bp.decompress(bp.compress(np.ma.MaskedArray(X)), out=X.copy())


def test_a_masked_array_keeps_its_fill_value_and_ignores_what_is_under_the_mask():
    x = np.ma.MaskedArray(X.copy(), land(X.shape).copy(), fill_value=-5)
    blob, y = round_trip(x, range_error=1e-3)
    assert y.fill_value == -5
    x.data[x.mask] = 1e30
    assert bp.compress(x, range_error=1e-3) == blob


@pytest.mark.parametrize("options", [{"range_error": 1e-3}, {"psnr": 60}, {"max_bytes": 20_000}])
def test_save_reads_any_sliceable_array(options, tmp_path):
    np.save(tmp_path / "x.npy", X)
    expected = round_trip(X, part_size=50_000, **options)[0]
    with h5py.File(tmp_path / "x.h5", "w") as file:
        arrays = [np.load(tmp_path / "x.npy", "r"), file.create_dataset("x", data=X), zarr.array(X)]
        for array in arrays:
            bp.save(tmp_path / "x.bpk", array, part_size=50_000, **options)
            assert (tmp_path / "x.bpk").read_bytes() == expected


def test_save_needs_memory_for_a_part_only(tmp_path):
    x = np.broadcast_to(X, (100, *X.shape))
    tracemalloc.start()
    bp.save(tmp_path / "x.bpk", x, range_error=1e-3, part_size=2 * X.size, effort="fast")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes / 10


@pytest.mark.parametrize("options", [{}, {"abs_error": 0.01}, {"psnr": 50}, {"max_bytes": 9000}])
@pytest.mark.parametrize("part_size", [None, 30_000])
def test_progress_rises_to_one(options, part_size):
    encoding, decoding = [], []
    blob = bp.compress(X, progress=encoding.append, part_size=part_size, **options)
    bp.decompress(blob, progress=decoding.append)
    region = []
    bp.open(blob, progress=region.append)[::9, 3]
    assert len(encoding) > 2
    for fractions in (encoding, decoding, region):
        assert fractions == sorted(fractions)
        assert fractions[0] >= 0 and fractions[-1] == 1


def test_an_exception_from_progress_cancels_and_leaves_the_old_file(tmp_path):
    def cancel(fraction):
        if fraction > 0.5:
            raise KeyboardInterrupt

    path = tmp_path / "x.bpk"
    path.write_bytes(b"old")
    with pytest.raises(KeyboardInterrupt):
        bp.save(path, X, part_size=30_000, progress=cancel)
    assert [(it.name, it.read_bytes()) for it in tmp_path.iterdir()] == [("x.bpk", b"old")]
    with pytest.raises(KeyboardInterrupt):
        bp.decompress(bp.compress(X), progress=cancel)


@pytest.mark.parametrize("options", [{"abs_error": 0.01}, {"pointwise_error": 0.01}, {"psnr": 50}])
def test_info_reports_the_error_reached(options):
    x = np.where(land(X.shape), np.nan, X)
    blob, y = round_trip(x, part_size=50_000, **options)
    info, rmse = bp.info(blob), np.sqrt(np.nanmean((x.astype("f8") - y) ** 2))
    assert (info.dtype, info.shape, {info.mode: info.bound}) == (x.dtype, x.shape, options)
    assert (info.max_error, info.rmse) == (max_error(x, y), pytest.approx(rmse))
    assert sum(info.sections.values()) == info.nbytes == len(blob)
    if "psnr" in options:
        assert info.psnr == pytest.approx(20 * np.log10((np.nanmax(x) - np.nanmin(x)) / rmse))
    if "pointwise_error" in options:
        assert info.max_pointwise_error == pytest.approx(np.nanmax(np.abs(y.astype("f8") / x - 1)))


def test_a_bound_on_the_mean_or_on_bytes_is_used_up():
    assert bp.info(bp.compress(X, rmse=0.004)).rmse > 0.99 * 0.004
    for budget in (3000, 20_000, 150_000):
        assert len(round_trip(X, max_bytes=budget)[0]) > 0.95 * budget
    assert same_bits(bp.decompress(bp.compress(X, max_bytes=X.nbytes)), X)


def test_the_library_loads_no_optional_package():
    optional = {"click", "netCDF4", "fsspec", "cupy", "wgpu"}
    code = f"import sys; from boundpack import *; print({optional} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.mark.parametrize("x", [X, np.ma.MaskedArray(X, X > 1, fill_value=-9)], ids=type)
def test_a_slice_for_out_writes_through_to_its_parent_s_mask(x):
    out, blob = np.ma.masked_all((4, *X.shape), X.dtype), bp.compress(x)
    bp.decompress(blob, out=out[0])
    bp.decompress_many([blob], [out[1]])
    with bp.open(blob) as array:
        array.read(out=out[2])
    assert (out.mask[:3] == np.ma.getmaskarray(x)).all() and out.mask[3].all()
    assert (out.data[:3] == np.ma.filled(x)).all()


def test_only_out_itself_takes_on_the_fill_value():
    parent = np.ma.masked_all((2, *X.shape), X.dtype)
    parent.fill_value = 123
    blobs = [bp.compress(np.ma.MaskedArray(X, X > 1, fill_value=it)) for it in (-9, -7)]
    rows = bp.decompress_many(blobs, list(parent))
    assert [it.fill_value for it in (*rows, parent)] == [-9, -7, 123]
    assert bp.decompress_many(blobs, parent.copy()).fill_value == -9 and parent.fill_value == 123


@pytest.mark.parametrize("step", [1, -1])
def test_outputs_with_one_mask_between_them_are_refused(step):
    mask = X > 1
    outs = [np.ma.array(np.empty_like(X), mask=it) for it in (mask, mask[::step])]
    with pytest.raises(ValueError, match="share one mask"):
        bp.decompress_many([bp.compress(X)] * 2, outs)
    assert np.array_equal(mask, X > 1)


@pytest.mark.parametrize(
    "mask",
    [np.ma.nomask, land(X.shape), np.broadcast_arrays(X[0] > 1, X)[0]],
    ids=["absent", "read-only", "broadcast"],
)
def test_out_gets_a_mask_that_can_be_written(mask):
    out = np.ma.array(np.empty_like(X), mask=mask)
    bp.decompress(bp.compress(np.ma.MaskedArray(X, X > 1, fill_value=-9)), out=out)
    assert np.array_equal(out.mask, X > 1) and out.fill_value == -9


def test_no_shown_cell_decodes_to_the_fill_value():
    x = np.ma.masked_equal((X * 30).astype("i2"), 0)
    assert np.array_equal(round_trip(x, abs_error=3)[1].filled() == 0, x.mask)


def test_a_list_of_masked_arrays_keeps_its_masks():
    x = np.ma.MaskedArray(X, land(X.shape))
    assert np.array_equal(bp.decompress(bp.compress(list(x))).mask, x.mask)


@pytest.mark.slow
def test_the_best_effort_finds_the_axis_that_predicts():
    """The default takes the last three axes for a volume, and here only the first is smooth."""
    rng, fractions = np.random.default_rng(0), []
    x = rng.normal(size=(9, 32, 32)) + 0.01 * rng.normal(size=(16, 9, 32, 32))
    blob = bp.compress(x, abs_error=0.01, effort="best", progress=fractions.append)
    assert max_error(x, bp.decompress(blob)) <= 0.01
    assert len(blob) < 0.6 * len(bp.compress(x, abs_error=0.01))
    assert len(fractions) > 4
    assert fractions == sorted(fractions)


@pytest.mark.slow
def test_the_best_effort_spends_a_budget_better():
    x = smooth((200, 300), noise=0.004, waves=9)
    errors = [
        np.square(round_trip(x, max_bytes=2000, effort=effort)[1] - x).mean()
        for effort in ("default", "best")
    ]
    assert errors[1] < errors[0]


def test_recycled_memory_carries_nothing_from_one_call_to_the_next():
    first, second = smooth((40, 64, 96), 1, 0.01), smooth((36, 70, 90), 2, 0.001)
    second[land(second.shape)] = np.nan
    blob = bp.compress(second, abs_error=0.02)
    expected = bp.decompress(blob)
    for options in {}, {"abs_error": 0.1}, {"pointwise_error": 1e-3}:
        bp.decompress(bp.compress(first * 1e6, **options))
        assert bp.compress(second, abs_error=0.02) == blob
        assert same_bits(bp.decompress(blob), expected)
