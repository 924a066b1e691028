"""What a bound alone would not protect: totals, dry cells, lone extremes and undeclared fills.

`round_trip` holds every stream to the guarantees on them; these tests add that they come cheap.
"""

import numpy as np
import pytest
from support import front_end, land, max_error, round_trip, smooth

import boundpack as bp

CUBE = (16, 64, 96)
WAYS = [{}, {"effort": "fast"}, {"effort": "best"}, {"rewritable": True}]


def drizzle(shape=CUBE, dtype="f4"):
    """Millimetres a day: mostly far below one, with dry regions and a few storms."""
    field = smooth(shape, noise=0.1, dtype="f8", waves=9)
    return np.where(field < -0.9, 0, np.exp(4 * field - 2)).astype(dtype)


def total_change(x, y):
    return y.sum(dtype="f8") / x.sum(dtype="f8") - 1


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("options", [*WAYS, {"keep": 0}])
def test_rain_keeps_its_total_and_its_dry_cells(options, sign):
    x = sign * drizzle((8, 64, 96))
    blob, y = round_trip(x, abs_error=1, **options)
    assert abs(total_change(x, y)) <= 0.01
    assert np.abs(y[np.abs(x) < 0.003]).max() < 1e-30
    assert len(blob) < 1.05 * len(bp.compress(x, abs_error=1 / 3, **options))


@pytest.mark.parametrize("options", [{"abs_error": 0.01}, {"rmse": 0.01}])
def test_a_wavelet_spreads_no_drizzle_around_a_plume(options):
    radius = np.linalg.norm(np.mgrid[-16:16, -48:48, -64:64], axis=0)
    x = np.exp(-((radius / 14) ** 2)).astype("f4")
    x[0, 0, 0] = -1e-20
    blob, y = round_trip(x, **options)
    assert front_end(blob) == "wavelet"
    assert not y[x < 1e-5].any()


@pytest.mark.parametrize("options", WAYS)
def test_a_narrow_background_stays_where_it_is(options):
    rng = np.random.default_rng(0)
    stars = np.where(rng.random((200, 300)) < 0.01, np.float32(50), np.float32(0))
    blob, _ = round_trip(stars + rng.normal(100.37, 0.02, stars.shape), abs_error=1, **options)
    assert len(blob) < 1.3 * len(bp.compress(stars + rng.normal(0, 0.02, stars.shape), abs_error=1))


@pytest.mark.parametrize("options", [{"abs_error": 0.01}, {"psnr": 50}])
@pytest.mark.parametrize("offset", [0, 3], ids=["among the values", "below them"])
def test_land_at_zero_costs_no_more_than_land_at_nan(options, offset):
    x = smooth(CUBE, offset=offset)
    zeros, nans = (np.where(land(CUBE), np.float32(it), x) for it in (0, np.nan))
    assert len(round_trip(zeros, **options)[0]) < 1.05 * len(bp.compress(nans, **options))


@pytest.mark.parametrize("options", [*WAYS, {"abs_error": None, "rmse": 0.05}])
@pytest.mark.parametrize("cells", [1, 20, 5000])
@pytest.mark.parametrize("side", [1, -1])
def test_a_fill_just_beyond_the_values_survives(side, cells, options):
    x = smooth((90, 110), noise=0.002, offset=5)
    fill = (side * x).max() * side + np.float32(side * 0.06)
    x.ravel()[np.random.default_rng(0).choice(x.size, cells, replace=False)] = fill
    y = round_trip(x, **{"abs_error": 0.05} | options)[1]
    assert np.array_equal(y == fill, x == fill)


def test_such_a_fill_survives_rewrites_although_its_neighbours_are_rounded_towards_it():
    x = np.random.default_rng(0).uniform(-20, 1.1, 5000).astype("f4")
    x[::7] = 2.2
    stored = x
    for _ in range(3):
        stored = round_trip(stored, abs_error=1, rewritable=True)[1]
        assert np.array_equal(stored == x[0], x == x[0])


@pytest.mark.parametrize("mode", [{"range_error": 1e-3}, {"psnr": 60}])
@pytest.mark.parametrize("share", [1e-4, 0.3])
@pytest.mark.parametrize(
    ("fills", "scale"),
    [([-999], 10), ([-999], 100), ([-99.9], 10), ([1e20], 1), ([-9999, -999], 5)],
)
def test_a_fill_does_not_count_in_the_range(fills, scale, share, mode):
    x = smooth(CUBE, noise=0.02) * scale
    filled = np.random.default_rng(0).random(CUBE) < share
    x[filled] = np.resize(fills, filled.sum())
    errors = (round_trip(x, **mode)[1] - x.astype("f8"))[~filled]
    reached = np.abs(errors).max() if "range_error" in mode else np.sqrt(np.mean(errors**2))
    assert 0.8e-3 < reached / np.ptp(x[~filled]) <= 1e-3


@pytest.mark.parametrize("cells", [1, 30, 3000])
@pytest.mark.parametrize(
    ("codes", "dtype"),
    [
        ([-999.9, -999], "f4"),
        ([-9999, -8888, -7777, 1e20], "f8"),
        ([-9999, -999, 9999, 1e20, -1e30], "f4"),
        ([-32768, -32767, 32766, 32767], "i4"),
        ([65533, 65534, 65535], "u2"),
    ],
)
def test_several_codes_for_missing_stay_and_do_not_count_in_the_range(codes, dtype, cells):
    x = (smooth((200, 300), noise=0.02, offset=3) * 15).astype(dtype)
    places = np.random.default_rng(0).choice(x.size, cells * len(codes), replace=False)
    x.ravel()[places] = np.resize(codes, len(places))
    y = round_trip(x, range_error=0.05)[1]
    assert np.array_equal(y.ravel()[places], x.ravel()[places])
    assert 0.03 < max_error(x, y) / np.ptp(np.delete(x, places)) <= 0.05


def test_the_range_does_not_depend_on_what_each_part_sees():
    x = smooth((4, 200, 300), noise=0.02) * 4 + 280
    x[0], x[1, :50] = -999, 200  # all fill; data that would pass for a fill, but for the next
    x[2] -= 75
    x[3] = 310
    _, y = round_trip(x, range_error=1e-3, part_size=60_000)
    assert 0.9e-3 < max_error(x, y) / np.ptp(x[1:]) <= 1e-3


@pytest.mark.parametrize("dtype", ["f4", "f8", "i4"])
def test_a_chunk_filled_plane_by_plane_keeps_its_total_and_then_stays(dtype):
    x, options = (drizzle(dtype="f8") * 100).astype(dtype), {"abs_error": 400, "rewritable": True}
    stored = np.zeros_like(x)
    for plane in range(len(x)):
        stored[plane] = x[plane]
        stored = round_trip(stored, **options)[1]
    assert max_error(x, stored) <= 400
    assert abs(total_change(x, stored)) < 0.02
    assert np.array_equal(round_trip(stored, **options)[1], stored)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_values_on_the_coarsest_lattice_stay_when_new_ones_need_a_finer_one(dtype):
    step = 255 / 128  # of version 1's rewritable lattice, for a bound of 1
    x = drizzle(dtype=dtype)
    x[:4] = np.rint(x[:4] / step) * step
    y = round_trip(x, abs_error=1, rewritable=True)[1]
    assert np.array_equal(x[:4], y[:4])
    assert (y[4:] % step).any()


@pytest.mark.parametrize("share", [0.02, 0.3])
def test_a_pointwise_bound_keeps_the_total_of_a_narrow_band(share):
    x = (1 + np.random.default_rng(0).gamma(2, share / 8, (200, 300))).astype("f4")
    blob, y = round_trip(x, pointwise_error=share)
    assert abs(total_change(x, y)) <= share / 100
    assert len(blob) < x.size / 4


def test_a_size_bound_leaves_no_bias_either():
    x = drizzle()
    error = round_trip(x, max_bytes=2000)[1].astype("f8") - x
    assert abs(error.mean()) < 0.011 * np.sqrt(np.mean(error**2))


@pytest.mark.parametrize(
    ("step", "options"),
    [
        (1, {"abs_error": 1, "rewritable": True}),
        (0.1, {"abs_error": 0.03, "rewritable": True}),
        (1, {"pointwise_error": 0.25}),
    ],
)
def test_counts_in_floats_cost_no_more_than_without_loss(step, options):
    x = (np.random.default_rng(0).poisson(3, CUBE) * step).astype("f4")
    assert len(round_trip(x, **options)[0]) < 1.05 * len(bp.compress(x))


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_the_rmse_is_reported_for_a_part_that_becomes_zero(scale):
    x = np.array([-3, -1, 0, 1, 3] * 20, "f8")
    blob, y = round_trip(x * scale, abs_error=10 * scale)
    assert not y.any()
    assert bp.info(blob).rmse / scale == pytest.approx(2)


def test_dry_cells_stay_dry_among_huge_values():
    x = (np.maximum(np.sin(np.arange(50_000) / 3000), 0) ** 3 * 1e30).astype("f4")
    y = round_trip(x, rmse=5e28)[1]
    assert not y[x < 1e26].any()


def test_a_bound_as_wide_as_64_bit_integers_is_not_lossless():
    x = ((np.sin(np.arange(20_000) / 300) + 1) * 9e18).astype("u8")
    assert len(round_trip(x, range_error=0.9)[0]) < x.size / 4
