"""Complex numbers, bfloat16 and times."""

import datetime

import numpy as np
import pytest
from ml_dtypes import bfloat16
from support import land, same_bits, smooth

import boundpack as bp

SHAPE = (40, 90)
WAVES = smooth(SHAPE, noise=0.02, dtype="f8")
PHASES = WAVES + 100 + 3j * smooth(SHAPE, 1, noise=0.02)
TIMES = np.datetime64("2030-01-01", "s") + (WAVES * 1e5).astype("i8")
BOUNDS = [
    {"abs_error": 0.03},
    {"abs_error": 0.03, "rewritable": True},
    {"abs_error": np.linspace(0, 0.1, 90)},
    {"range_error": 0.01},
    {"range_error": 0.01, "per": 0},
    {"pointwise_error": 0.02},
    {"pointwise_error": 0.02, "abs_error": 0.01},
    {"rmse": 0.03},
    {"psnr": 40},
]


def trip(x, **options):
    y = bp.decompress(bp.compress(x, **options))
    assert (y.shape, y.dtype) == (x.shape, x.dtype)
    return y


@pytest.mark.parametrize("dtype", ["c8", ">c8", "c16", bfloat16, "M8[ns]", ">m8[7D]", "m8"])
@pytest.mark.parametrize("shape", [(), (0, 3), (50, 70)])
def test_any_bits_come_back(dtype, shape):
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    x = np.random.default_rng(0).integers(0, 256, size, "u1").view(dtype).reshape(shape)
    assert same_bits(trip(x), x)
    assert len(bp.compress(x)) <= x.nbytes + 128 + x.nbytes // 1000


@pytest.mark.parametrize("options", BOUNDS, ids=lambda it: "-".join(it))
@pytest.mark.parametrize("dtype", ["c8", "c16", bfloat16])
def test_bounds_hold_as_moduli(dtype, options):
    x = (WAVES if dtype is bfloat16 else PHASES).astype(dtype)
    before = x.astype("c16")
    errors = abs(trip(x, **options).astype("c16") - before)
    axis = 1 if "per" in options else None
    extent = np.maximum(*(np.ptp(it, axis, keepdims=True) for it in (before.real, before.imag)))
    allowed = np.maximum(
        options.get("abs_error", 0), options.get("pointwise_error", 0) * abs(before)
    )
    allowed = (
        allowed
        + options.get("rmse", 0)
        + extent * 0.01 * ({"range_error", "psnr"} & {*options} > set())
    )
    reached = np.sqrt(np.mean(errors**2)) if {"rmse", "psnr"} & {*options} else errors
    assert (reached <= allowed).all() and (reached > 0.3 * allowed).any()


def test_info_gives_the_moduli_of_complex_errors():
    blob = bp.compress(PHASES, abs_error=0.1)
    errors, info = abs(bp.decompress(blob) - PHASES), bp.info(blob)
    assert errors.max() <= info.max_error <= 0.1
    assert info.rmse == pytest.approx(np.sqrt(np.mean(errors**2)))


def test_special_complex_cells_stay():
    x = np.ma.array(PHASES.astype("c8"), mask=land(SHAPE).copy(), fill_value=1e20 - 5j)
    x.data[0, :4], x.mask[0, :4] = (complex(np.nan, 2), 0, 100.5 + 0.25j, complex(0, np.inf)), False
    blob = bp.compress(x, abs_error=0.5, keep=100.5 + 0.25j)
    y = bp.decompress(blob)
    assert np.array_equal(y.mask, x.mask) and y.fill_value == x.fill_value
    assert y.data[0, 1:4].tobytes() == x.data[0, 1:4].tobytes() and np.isnan(y.data[0, 0].real)
    assert same_bits(bp.open(blob)[::-3, 5:70:2], y[::-3, 5:70:2])
    with pytest.raises(ValueError, match="complex"):
        bp.compress(x, abs_error=1, thresholds=0)


def test_a_masked_bfloat16_array_keeps_its_mask():
    x = np.ma.array(WAVES.astype(bfloat16), mask=land(SHAPE))
    assert np.array_equal(trip(x, abs_error=0.1).mask, x.mask)


@pytest.mark.parametrize("bound", [60, np.timedelta64(1, "m"), datetime.timedelta(minutes=1)])
def test_times_keep_to_a_bound_and_nat_stays(bound):
    x = np.where(land(SHAPE), np.datetime64("NaT", "s"), TIMES)
    y = trip(x, abs_error=bound)
    assert np.array_equal(np.isnat(x), np.isnat(y))
    assert abs(y - x)[~np.isnat(x)].max() == np.timedelta64(60, "s")


def test_nat_does_not_count_in_the_range():
    x = np.where(land(SHAPE), np.datetime64("NaT", "s"), TIMES)
    assert bp.info(bp.compress(x, range_error=0.01)).abs_error < 0.01 * 4e5


def test_thresholds_and_kept_values_may_be_times():
    midnight, kept = np.datetime64("2030-01-01"), TIMES[3, 4]
    y = trip(TIMES, abs_error=np.timedelta64(2, "h"), thresholds=midnight, keep=kept)
    assert np.array_equal(y < midnight, midnight > TIMES) and y[3, 4] == kept


def test_a_threshold_may_be_a_time_that_no_double_holds():
    times = np.datetime64("2030-01-01", "ns") + (WAVES * 1000).astype("i8").astype("m8[ns]")
    y = trip(times, abs_error=np.timedelta64(50, "ns"), thresholds=times[3, 4])
    assert np.array_equal(np.sign(y - times[3, 4]), np.sign(times - times[3, 4]))
    assert (y != times).any()


def test_a_duration_is_no_bound_for_numbers():
    with pytest.raises(TypeError, match="own unit"):
        bp.compress(WAVES, abs_error=np.timedelta64(5, "ns"))
