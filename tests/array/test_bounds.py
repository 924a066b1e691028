"""Bounds that differ among the cells, floors, and thresholds."""

import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from strategies import arrays, errors, finite_values, layouts, lopsided_arrays, structured_arrays
from support import assert_guarantees, land, rain, round_trip, same_bits, smooth

import boundpack as bp

SHAPE = (12, 64, 96)
FIELD = smooth(SHAPE, noise=0.01)
HUMIDITY = (np.exp(FIELD) * np.geomspace(1e-2, 1e-6, 12)[:, None, None]).astype("f4")
any_arrays = st.one_of(arrays(), lopsided_arrays(), structured_arrays()).filter(np.size)


def size(x, **options):
    return len(bp.compress(x, **options))


def cells(x, y, keep=(), **_):
    """Those that count, as exact numbers, and where they are."""
    values = np.asarray(x)
    with np.errstate(all="ignore"):
        kept = np.isin(values, np.array(keep, np.longdouble).astype(values.dtype))
    counts = np.isfinite(values) & ~np.ma.getmaskarray(x) & ~kept
    return *(np.asarray(it)[counts].astype(np.longdouble) for it in (x, y)), counts


def assert_within(x, y, bounds, **options):
    """With what holds under any bound: special values, the range, zeros, and no bias."""
    assert_guarantees(x, y, keep=options.get("keep", ()), max_bytes=1)
    before, after, counts = cells(x, y, **options)
    bounds = np.broadcast_to(bounds, x.shape)[counts].astype(np.longdouble)
    assert (abs(after - before) <= bounds).all() and not after[before == 0].any()
    if not options.get("part_size"):  # each of up to 9 levels, or each slice, has its own chance
        allowed = 0.01 * bounds.sum() + options.get("chance", 6) * np.sqrt((bounds**2).sum())
        assert abs((after - before).sum()) <= allowed


@st.composite
def maps(draw, x):
    shape = [n if draw(st.booleans()) else 1 for n in x.shape[draw(st.integers(0, x.ndim)) :]]
    field = smooth(shape, draw(st.integers(0, 9)), draw(st.sampled_from([0, 1])), "f8")
    factors = draw(st.sampled_from([100**field, field > 0, np.where(field > 0, 1, 1e-3)]))
    return factors * min(draw(errors(x)), 1e290)


@pytest.mark.slow
@given(any_arrays, st.data())
def test_each_cell_keeps_to_its_own_bound(x, data):
    bounds, options = data.draw(maps(x)), data.draw(layouts(x))
    blob = bp.compress(x, abs_error=bounds, **options)
    y = bp.decompress(blob)
    assert_within(x, y, bounds, **options, chance=2 * np.sqrt(9 + np.size(bounds)))
    key = (*data.draw(st.tuples(*map(st.slices, x.shape))), ...)
    assert same_bits(bp.open(blob)[key], y[key])


@pytest.mark.slow
@given(any_arrays, st.sampled_from([1e-6, 1e-3, 0.02, 0.5]), st.data())
def test_the_larger_of_a_share_and_a_floor_holds(x, share, data):
    floor, options = data.draw(errors(x)), data.draw(layouts(x))
    y = bp.decompress(bp.compress(x, abs_error=floor, pointwise_error=share, **options))
    with np.errstate(invalid="ignore"):
        bounds = np.maximum(floor, share * abs(np.asarray(x).astype(np.longdouble)))
    assert_within(x, y, bounds, **options)


@pytest.mark.slow
@given(any_arrays.filter(lambda x: len(finite_values(x))), st.data())
def test_no_cell_changes_its_side_of_a_threshold(x, data):
    values = np.sort(finite_values(x)).astype("f8")
    picks = st.sampled_from(values[:: len(values) // 9 + 1].tolist())
    thresholds = data.draw(
        st.lists(picks | picks.map(lambda it: it * 0.93) | st.just(0), max_size=3)
    )
    bounds = [{"abs_error": data.draw(errors(x)), "rewritable": it} for it in (False, True)]
    bounds += [{"range_error": 0.02}, {"pointwise_error": 0.1}, {"psnr": 30}]
    options = data.draw(st.sampled_from(bounds)) | data.draw(layouts(x))
    y = bp.decompress(bp.compress(x, thresholds=thresholds, **options))
    assert_guarantees(x, y, **options)
    before, after, _ = cells(x, y)
    for threshold in thresholds:
        rounded = x.dtype.type(threshold) if x.dtype.kind == "f" else threshold
        for it in np.array([threshold, rounded], np.longdouble):
            assert np.array_equal(np.sign(before - it), np.sign(after - it))


@pytest.mark.parametrize("effort", ["fast", "default"])
@pytest.mark.parametrize(
    ("x", "thresholds"),
    [(rain(SHAPE) * 9, (0.1, 1)), (FIELD * 9 + 272, 273.15)],
    ids=["wet", "frost"],
)
def test_thresholds_keep_counts_and_cost_little(x, thresholds, effort):
    blob, y = round_trip(x, abs_error=0.3, thresholds=thresholds, effort=effort)
    assert all(((x < it) == (y < it)).all() for it in np.atleast_1d(thresholds).tolist())
    assert bp.info(blob).version == 1
    assert len(blob) < 0.8 * size(x, abs_error=0.03, effort=effort)


@pytest.mark.parametrize("axes", [0, -1, (0, 1)])
@pytest.mark.parametrize("mode", ["range_error", "psnr"])
def test_a_bound_holds_per_slice(mode, axes):
    x = np.where(land(SHAPE), np.nan, HUMIDITY)
    y = bp.decompress(bp.compress(x, per=axes, **{mode: 1e-3 if mode == "range_error" else 60}))
    others = tuple({0, 1, 2} - {*(np.atleast_1d(axes) % 3)})
    x, misses = np.ma.masked_invalid(x.astype("f8")), np.ma.masked_invalid(y - x.astype("f8"))
    reached = (
        abs(misses).max(others) if mode == "range_error" else np.sqrt((misses**2).mean(others))
    )
    shares = reached / x.ptp(others)
    assert 3e-4 < shares.max() <= 1e-3


@pytest.mark.parametrize("axis", [0, 2])
def test_levels_together_take_no_more_than_one_by_one(axis):
    apart = sum(size(level, range_error=1e-3) for level in HUMIDITY)
    assert size(np.moveaxis(HUMIDITY, 0, axis), range_error=1e-3, per=axis) <= apart


def test_levels_with_like_ranges_are_still_predicted_from_each_other():
    x = smooth(SHAPE[1:], noise=1) + FIELD / 9
    assert size(x, range_error=1e-3, per=0) < 1.15 * size(x, range_error=1e-3)


def test_a_blocky_or_smooth_map_costs_next_to_nothing():
    x, bounds = smooth((12, 128, 192), noise=0.3), np.full((128, 192), 0.1)
    bounds[:, 100:], bounds[:30, :40] = 1e-3, 0
    pieces = np.s_[:, :, 100:], np.s_[:, :30, :40], np.s_[:, 30:, :40], np.s_[:, :, 40:100]
    apart = sum(size(x[it], abs_error=bounds[it[1:]].min()) for it in pieces)
    assert size(x, abs_error=bounds) < 1.02 * apart

    bounds = 0.01 * 4 ** smooth((128, 192), dtype="f8")
    typical = np.exp(np.log(bounds).mean())
    # Cells lie below their own bounds by up to a level, which takes under a bit.
    assert size(x, abs_error=bounds) < size(x, abs_error=typical) + x.size / 8


def test_a_map_of_one_value_is_that_bound():
    assert bp.compress(FIELD, abs_error=np.full(SHAPE, 0.01)) == bp.compress(FIELD, abs_error=0.01)
    assert bp.compress(FIELD, abs_error=np.zeros(96)) == bp.compress(FIELD)


def test_a_floor_makes_a_relative_bound_cheaper():
    x = smooth(SHAPE, noise=0.01) ** 5
    blob = bp.compress(x, pointwise_error=0.01, abs_error=1e-4)
    assert len(blob) < 0.8 * min(size(x, pointwise_error=0.01), size(x, abs_error=1e-4))
    assert (bp.info(blob).bound, bp.info(blob).floor) == (0.01, 1e-4)


def test_a_floor_may_differ_among_the_cells():
    floors = np.geomspace(1e-5, 1e-9, 12)[:, None, None]
    y = bp.decompress(bp.compress(HUMIDITY, pointwise_error=1e-4, abs_error=floors))
    assert_within(HUMIDITY, y, np.maximum(floors, 1e-4 * HUMIDITY.astype("f8")))
    assert abs(y - HUMIDITY)[0].max() > 5e-6


def test_dimensions_go_by_name():
    x = xr.DataArray(HUMIDITY, dims=("level", "y", "x"))
    bounds = xr.DataArray(np.geomspace(1e-5, 1e-9, 12), dims="level")
    assert bp.compress(x, abs_error=bounds) == bp.compress(
        x, abs_error=bounds.values[:, None, None]
    )
    assert bp.compress(x, psnr=50, per="level") == bp.compress(x, psnr=50, per=0)


def test_a_map_holds_when_the_array_is_read_in_parts(tmp_path):
    options = {"abs_error": np.where(land(SHAPE), 0.1, 1e-3), "part_size": 9000}
    bp.save(tmp_path / "x.bpk", FIELD, **options)
    assert (tmp_path / "x.bpk").read_bytes() == bp.compress(FIELD, **options, threads=1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"abs_error": np.ones(12)}, r"shape \(12,\), which does not broadcast"),
        ({"abs_error": np.ones((2, *SHAPE))}, "does not broadcast"),
        ({"abs_error": [np.nan] * 96}, "finite"),
        ({"abs_error": -np.ones(96)}, "negative"),
        ({"abs_error": np.ones(96), "rewritable": True}, "one abs_error"),
        ({"abs_error": 1, "rmse": 1}, "at most one"),
        ({"abs_error": 1, "per": 0}, "range_error or psnr"),
        ({"psnr": 40, "per": 3}, "axis 3"),
        ({"psnr": 40, "per": "level"}, "no such dimension"),
        ({"abs_error": 1, "thresholds": np.nan}, "finite"),
        ({"abs_error": 1, "thresholds": range(17)}, "at most 16"),
    ],
)
def test_a_wrong_bound_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        bp.compress(FIELD, **options)


def test_psnr_holds_in_each_of_slices_with_one_range():
    x = np.stack([smooth((128, 128), seed) for seed in range(4)]).clip(-0.5, 0.5)
    x[0] = np.random.default_rng(0).uniform(-0.5, 0.5, x[0].shape)
    x[:, 0, :2] = -0.5, 0.5
    errors = bp.decompress(bp.compress(x, psnr=40, per=0)) - x.astype("f8")
    assert np.sqrt((errors**2).mean((1, 2))).max() <= 0.01


def test_a_share_of_a_subnormal_is_not_rounded_up():
    steps = np.random.default_rng(0).integers(2000, 6_000_000, 20_000)
    blob = bp.compress(steps.view("f8"), pointwise_error=0.25, abs_error=np.int64(4000).view("f8"))
    assert (abs(bp.decompress(blob).view("i8") - steps) <= np.maximum(4000, steps // 4)).all()
