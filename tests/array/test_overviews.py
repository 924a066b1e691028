"""Overviews against block means in NumPy."""

import itertools

import ml_dtypes
import numpy as np
import pytest
from block_means import block_means, waves

import boundpack as bp


def overview(blob, level, axes=None, threads=None, **options):
    return bp.open(blob, threads=threads).overview(level, axes, **options)


@pytest.mark.parametrize("part_size", [None, 700, 50])
@pytest.mark.parametrize("axes", [None, (1, 2), 0, (0, -1), ()])
@pytest.mark.parametrize("level", [0, 1, 3, 62])
def test_a_lossless_stream_gives_the_block_means(level, axes, part_size):
    x = waves((5, 27, 43), "f8")
    got = overview(bp.compress(x, part_size=part_size), level, axes)
    np.testing.assert_allclose(got, block_means(x, level, axes), rtol=1e-13)


@pytest.mark.parametrize("shape", [(), (1,), (0, 9), (3000,), (2, 1, 3, 9, 11), (40, 50, 3)])
def test_any_rank(shape):
    x = waves(shape, "f8")
    np.testing.assert_allclose(overview(bp.compress(x), 2), block_means(x, 2), rtol=1e-13)


@pytest.mark.parametrize(
    ("dtype", "result"),
    [
        *((it, "f4") for it in ("f2", ">f4", ml_dtypes.bfloat16, "?", "i1", "u1", "i2", "u2")),
        *((it, "f8") for it in ("f8", "i4", "u4", "i8", "u8")),
        ("c8", "c8"),
        (">c16", "c16"),
    ],
)
def test_every_dtype(dtype, result):
    x = waves((30, 41), "c16" if "c" in result else "f8") - 60 * (np.dtype(dtype).kind == "i")
    x = x > 50 if dtype == "?" else x.astype(dtype)
    got = overview(bp.compress(x), 2)
    assert got.dtype == result
    np.testing.assert_allclose(got, block_means(x, 2), rtol=1e-6)


def test_times_stay_times():
    x = np.datetime64("2020-01-01", "s") + 60 * np.arange(12)
    x[1], x[4:8] = "NaT", "NaT"
    expected = np.array(["2020-01-01T00:01:40", "NaT", "2020-01-01T00:09:30"], "M8[s]")
    np.testing.assert_array_equal(overview(bp.compress(x), 2), expected, strict=True)


def island(shape):
    gone = np.zeros(shape, bool)
    gone[..., 5:70, 11:90] = gone[..., ::7, ::5] = True
    return gone


@pytest.mark.parametrize("bound", [{}, {"abs_error": 0.01}, {"pointwise_error": 1e-4}])
@pytest.mark.parametrize("part_size", [None, 900])
@pytest.mark.parametrize(
    ("fill", "kept"),
    [(np.nan, 0), (np.inf, 0), (-9999, 0), (1e20, 0), (-1, 1), (50, 1), (9.96921e36, 1)],
)
def test_a_fill_enters_no_mean_and_is_missing_once_named(fill, kept, part_size, bound):
    x = waves((100, 120))
    gone = island(x.shape)
    blob = bp.compress(np.where(gone, fill, x), keep=[fill] * kept, part_size=part_size, **bound)
    expected, tolerance = block_means(np.where(gone, np.nan, x), 3), 0.7 if bound else 1e-4
    empty, shown = np.isnan(expected), overview(blob, 3)
    assert empty.any()
    np.testing.assert_allclose(overview(blob, 3, missing=fill), expected, atol=tolerance)
    np.testing.assert_allclose(shown[~empty], expected[~empty], atol=tolerance)
    np.testing.assert_array_equal(shown[empty], np.float32(fill if np.isfinite(fill) else np.nan))


@pytest.mark.parametrize("overviews", [False, True])
@pytest.mark.parametrize("noise", [0.01, 2])
@pytest.mark.parametrize(("fill", "kept"), [(0, 0), (0, 1), (-1, 0), (50, 0), (50, 1)])
def test_any_value_may_be_named_missing(fill, kept, noise, overviews):
    x = waves((200, 240), noise=noise)
    x[island(x.shape)] = fill
    blob = bp.compress(x, abs_error=0.02, keep=[fill] * kept, overviews=overviews)
    decoded = bp.decompress(blob)
    expected = block_means(np.where(decoded == fill, np.nan, decoded), 3)
    np.testing.assert_allclose(overview(blob, 3, missing=[fill, 1e36]), expected, atol=1.2)


@pytest.mark.parametrize("overviews", [False, True])
@pytest.mark.parametrize("value", [-9999, -500, -1, 255, 1e20])
@pytest.mark.parametrize("kept", [False, True])
def test_no_value_is_missing_unless_it_is_named(value, kept, overviews):
    x = waves((200, 240), noise=2)
    x[16:64, 16:64] = value
    blob = bp.compress(x, abs_error=0.01, keep=[value] * kept, overviews=overviews)
    for level in 3, 4:
        np.testing.assert_allclose(overview(blob, level), block_means(x, level), atol=16, rtol=1e-6)


@pytest.mark.parametrize("options", [{}, {"overviews": True}, {"part_size": 999}])
def test_of_several_values_a_block_shows_one_that_is_not_missing(options):
    x = waves((200, 240), noise=2)
    x[:32, :32], x[:32, :32:3] = -1, 100
    blob = bp.compress(x, abs_error=0.01, keep=[-1, 100], **options)
    for missing, shown in ((), -1), (-1, 100), (100, -1), ((-1, 100), np.nan):
        for level in 3, 5:
            np.testing.assert_array_equal(overview(blob, level, missing=missing)[0, 0], shown)


def test_fills_beside_a_table_of_values_or_one_value_or_in_a_part_that_did_not_compress():
    table = np.random.default_rng(0).choice([3.7, 11.13, 40.9, 41.01], (100, 120))
    for x, options in (table, {"keep": -9999}), (0 * table, {"abs_error": 0.1}):
        blob = bp.compress(np.where(gone := island(x.shape), -9999, x), **options)
        expected = np.nan_to_num(block_means(np.where(gone, np.nan, x), 3), nan=-9999)
        np.testing.assert_allclose(overview(blob, 3), expected)
    assert overview(bp.compress(np.array([1, 2, 3, -9999.0])), 2) == 2


@pytest.mark.parametrize("overviews", [False, True])
def test_a_map_of_ones_beside_kept_zeros_is_averaged(overviews):
    ones = np.random.default_rng(0).random((400, 500)) < waves((400, 500)) / 100
    blob = bp.compress(ones.astype("u1"), keep=0, overviews=overviews)
    assert bp.open(blob).overview(9) == pytest.approx(ones.mean(), abs=0.01)
    assert overview(bp.compress(-9999 * ones, keep=0, overviews=overviews), 9) == 0


def test_a_zero_far_from_the_other_values_is_set_apart():
    x = waves((100, 120)) + 1000
    gone = island(x.shape)
    expected = np.nan_to_num(block_means(np.where(gone, np.nan, x), 3))
    np.testing.assert_allclose(overview(bp.compress(np.where(gone, 0, x)), 3), expected, rtol=1e-6)


@pytest.mark.parametrize("overviews", [False, True])
def test_spikes_and_the_cells_that_equal_their_stand_in_are_averaged(overviews):
    rng = np.random.default_rng(0)
    x = rng.integers(100, 105, (400, 400))
    x.flat[rng.choice(x.size, 20, replace=False)] = rng.integers(10**4, 10**5, 20)
    blob = bp.compress(x, overviews=overviews)
    assert bp.info(blob).sections["patches"]
    np.testing.assert_allclose(overview(blob, 3), block_means(x, 3), atol=0.1 * overviews)


@pytest.mark.parametrize("dtype", ["f2", "i1", "u2", "i4", "u8", "i8", "m8[s]"])
def test_missing_values_of_any_dtype(dtype):
    x = np.array([7, 7, 7, 1, 2, 4]).astype(dtype)
    never = [] if dtype == "m8[s]" else [2.5, -1e30, np.nan]
    got = overview(bp.compress(x), 1, missing=[x[0], *never])
    assert np.isnan(got[0]) and got[1:].astype(int).tolist() == [1, 3]


def test_a_masked_array_gives_a_masked_one():
    x = np.ma.MaskedArray(waves((100, 120), "i2"), island((100, 120)), fill_value=50)
    got, expected = overview(bp.compress(x), 3), block_means(x, 3)
    np.testing.assert_array_equal(got.mask, np.isnan(expected))
    np.testing.assert_allclose(got.data, expected, rtol=1e-6)


def test_a_complex_number_is_missing_as_a_whole():
    x = waves((100, 120), "c16")
    x[island(x.shape)] = np.nan
    np.testing.assert_allclose(overview(bp.compress(x), 3), block_means(x, 3))
    with pytest.raises(ValueError, match="complex number is missing only if"):
        overview(bp.compress(x), 3, missing=0)


@pytest.mark.parametrize(
    ("make", "options"),
    [
        (lambda x: np.maximum(x - 50, 0), {"pointwise_error": 1e-3}),
        (lambda x: np.maximum(x - 50, 0), {"abs_error": 0.01, "keep": [0]}),
        (lambda x: np.where(x < 50, 0, x), {"abs_error": 0.01, "keep": [0]}),
        (lambda x: np.where(x < 50, 0, x), {}),
        (lambda x: np.where(x < 70, x, 100), {"abs_error": 0.01}),
        (lambda x: 255.0 * (x > 50), {}),
    ],
)
def test_zeros_and_the_ends_of_the_range_are_averaged(make, options):
    x = make(waves((100, 120)))
    np.testing.assert_allclose(overview(bp.compress(x, **options), 3), block_means(x, 3), atol=1)


@pytest.mark.parametrize("overviews", [False, True])
def test_the_kept_ends_of_a_range_and_a_far_label_are_real(overviews):
    rng = np.random.default_rng(0)
    cover = np.clip(rng.normal(size=(256, 256)).cumsum(1) * 5 + 90, 0, 100)
    cover[:128, :128] = 100
    options = {"keep": [0, 100], "part_size": 1 << 14, "overviews": overviews}
    blob = bp.compress(cover, abs_error=0.01, **options)
    expected = np.nan_to_num(block_means(np.where(cover == 100, np.nan, cover), 3), nan=100)
    np.testing.assert_allclose(overview(blob, 3), expected, atol=3.2)
    labels = np.kron(rng.choice([1, 2, 3, 10, 50], (16, 16)), np.ones((16, 16))).astype("u1")
    np.testing.assert_array_equal(overview(bp.compress(labels, overviews=overviews), 0), labels)


def test_a_region_that_is_one_cell_thick_has_the_same_bits():
    with bp.open(bp.compress(np.random.default_rng(0).normal(size=(16, 16, 3)))) as array:
        last = array.overview(1, region=np.s_[..., -1])
        np.testing.assert_array_equal(last, array.overview(1)[..., -1])


def test_huge_values_do_not_overflow():
    x = waves((32, 32), "f8") * 1e306
    np.testing.assert_allclose(overview(bp.compress(x), 4) / 1e306, block_means(x / 1e306, 4))


def test_overlays_and_repeats():
    x = waves((100, 120))
    x[island(x.shape)] = np.nan
    bounds = np.where(np.arange(120) < 50, 0, 0.05) * np.ones((100, 1))
    overlaid = bp.compress(x, abs_error=bounds)
    assert sum(bp.info(overlaid).parts.values()) > 1
    repeated = bp.compress(np.tile(x, (3, 2, 2)))
    assert bp.info(repeated).version == 2
    for blob in (overlaid, repeated):
        np.testing.assert_allclose(overview(blob, 2), block_means(bp.decompress(blob), 2), atol=0.3)


def test_regions_and_threads_change_no_bit():
    x = waves((9, 300, 410))
    x[:, 100:140, 200:] = np.nan
    blob = bp.compress(x, abs_error=0.05, part_size=200_000)
    for level, axes in itertools.product((1, 3), (None, (1, 2))):
        whole = overview(blob, level, axes, threads=1)
        assert overview(blob, level, axes, threads=3).tobytes() == whole.tobytes()
        for region in (1, np.s_[:, 7:30, 20:], np.s_[-1, ::-1, 3], np.s_[0, 0, 0], np.s_[:0]):
            got = overview(blob, level, axes, region=region)
            np.testing.assert_array_equal(got, whole[region], strict=True)


def test_a_region_reads_only_what_it_needs(tmp_path):
    bp.save(path := tmp_path / "x.bpk", waves((64, 128, 128)), block_shape=(1, 128, 128))
    with bp.open(path) as array:
        array.overview(2, (1, 2), region=40)
        assert array.bytes_read < array.stream_size / 8


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"level": -1}, ValueError, "from 0 to 62, not -1"),
        ({"level": 1.0}, TypeError, "level must be an integer"),
        ({"level": 1, "axes": 2}, ValueError, "names axis 2"),
        ({"level": 1, "axes": (1, -1)}, ValueError, "twice"),
        ({"level": 1, "region": np.s_[::2]}, IndexError, "step"),
        ({"level": 1, "region": [0, 1]}, IndexError, "integers"),
        ({"level": 1, "region": 10}, IndexError, "10"),
        ({"level": 1, "missing": "a"}, TypeError, "missing must be a number"),
        ({"level": 1, "missing": range(65)}, ValueError, "at most 64"),
    ],
)
def test_wrong_arguments(arguments, error, message):
    with pytest.raises(error, match=message):
        bp.open(bp.compress(waves((20, 20)))).overview(**arguments)


def test_the_output_limit_holds_for_the_overview():
    array = bp.open(bp.compress(waves((64, 64))), max_output_bytes=1000)
    assert array.overview(3).shape == (8, 8)
    with pytest.raises(bp.Error, match="max_output_bytes"):
        array.overview(1)
