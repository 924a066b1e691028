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
    [(np.nan, 0), (np.inf, 0), (-9999, 0), (1e20, 0), (-1, 1), (-7.5, 1), (9.96921e36, 1)],
)
def test_fill_values_count_for_nothing(fill, kept, part_size, bound):
    x = waves((100, 120))
    gone = island(x.shape)
    blob = bp.compress(np.where(gone, fill, x), keep=[fill] * kept, part_size=part_size, **bound)
    expected = block_means(np.where(gone, np.nan, x), 3)
    assert np.isnan(expected).any()
    np.testing.assert_allclose(overview(blob, 3), expected, atol=0.7 if bound else 1e-4)


def test_a_fill_beside_a_table_of_values():
    x = np.random.default_rng(0).choice([3.7, 11.13, 40.9, 41.01], (100, 120))
    gone = island(x.shape)
    got = overview(bp.compress(np.where(gone, -5, x), keep=[-5]), 3)
    np.testing.assert_allclose(got, block_means(np.where(gone, np.nan, x), 3))


def test_a_masked_array_gives_a_masked_one():
    x = np.ma.MaskedArray(waves((100, 120), "i2"), island((100, 120)), fill_value=50)
    got, expected = overview(bp.compress(x), 3), block_means(x, 3)
    np.testing.assert_array_equal(got.mask, np.isnan(expected))
    np.testing.assert_allclose(got.data, expected, rtol=1e-6)


def test_a_complex_number_is_missing_as_a_whole():
    x = waves((100, 120), "c16")
    x[island(x.shape)] = np.nan
    np.testing.assert_allclose(overview(bp.compress(x), 3), block_means(x, 3))


@pytest.mark.parametrize(
    ("make", "options"),
    [
        (lambda x: np.maximum(x - 50, 0), {"pointwise_error": 1e-3}),
        (lambda x: np.maximum(x - 50, 0), {"abs_error": 0.01, "keep": [0]}),
        (lambda x: np.minimum(x, 60), {"abs_error": 0.01, "thresholds": [60]}),
        (np.round, {"abs_error": 0.01, "thresholds": [50]}),
        (lambda x: 255.0 * (x > 50), {"abs_error": 0.01}),
    ],
)
def test_other_special_cells_are_real(make, options):
    x = make(waves((100, 120)))
    np.testing.assert_allclose(overview(bp.compress(x, **options), 3), block_means(x, 3), atol=1)


@pytest.mark.parametrize("overviews", [False, True])
def test_the_kept_ends_of_a_range_and_a_far_label_are_real(overviews):
    rng = np.random.default_rng(0)
    cover = np.clip(rng.normal(size=(256, 256)).cumsum(1) * 5 + 90, 0, 100)
    cover[:128, :128] = 100
    options = {"keep": [0, 100], "part_size": 1 << 14, "overviews": overviews}
    blob = bp.compress(cover, abs_error=0.01, **options)
    np.testing.assert_allclose(overview(blob, 3), block_means(cover, 3), atol=3.2)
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
