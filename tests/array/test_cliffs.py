"""Arrays with a plain structure cost about what that structure does."""

import numpy as np
import pytest
from support import round_trip, smooth, upsampled

import boundpack as bp

RANDOM = np.random.default_rng(0)
FIELD = smooth((16, 64, 128), offset=280)
NOISE = RANDOM.normal(size=(4, 24, 40)).astype("f4")
COUNTS = np.arange(1 << 16)


def size(x, **options):
    return len(round_trip(x, **options)[0])


@pytest.mark.parametrize("options", [{"abs_error": 0.01}, {"rmse": 0.003}])
@pytest.mark.parametrize("heights", [(281.9, 282), (1e3, 1e5), (-1e30, 1e30)])
def test_a_spike_costs_a_few_bytes(heights, options):
    x = FIELD.copy()
    x.flat[RANDOM.integers(0, x.size, 40)] = RANDOM.uniform(*heights, 40)
    assert size(x, **options) < size(FIELD, **options) + 40 * 50


@pytest.mark.parametrize(
    "options", [{}, {"abs_error": 1e-3}, {"pointwise_error": 0.01}, {"psnr": 60}]
)
@pytest.mark.parametrize(
    "x",
    [
        np.tile(NOISE, (5, 1, 1, 1)),
        np.tile(NOISE, (2, 3, 2))[:, :-5, :-9],
        np.resize(NOISE, 20_000),
        NOISE.repeat(3, 1).repeat(2, 2)[:, 1:],
        NOISE[RANDOM.integers(0, 4, 30)],
        np.pad(NOISE, [(0, 0), (0, 24), (40, 0)], "symmetric"),
    ],
    ids=["fourth_axis", "tiles", "period", "runs", "any_order", "mirrored"],
)
def test_repeats_are_coded_once(x, options):
    assert size(x, **options) < 1.1 * size(NOISE, **options) + 100


@pytest.mark.parametrize(
    "x",
    [
        1.7e9 + COUNTS * 0.1,
        COUNTS / 48_000,
        np.arange(3, 700, 0.01),
        np.arange(-3, 700, 0.01, "f4"),
        np.linspace(1, -1, 50_000).reshape(200, 250),
        np.linspace(0.1, 7, 50_000, dtype="f4"),
        COUNTS * 60 + 2**60,
        np.stack(np.meshgrid(np.linspace(0, 1, 200), np.linspace(-3, 3, 150)), -1),
    ],
)
def test_even_spacing_takes_a_few_bytes(x):
    assert size(x) < 250 and size(x, abs_error=1e-6) < 250


@pytest.mark.parametrize("axis", [0, 1])
def test_unlike_components_cost_what_they_do_apart(axis):
    columns = [smooth((9000,), n, 1e-4 * 30**n, offset=900 * n) for n in range(3)]
    for options in {}, {"abs_error": 1e-3}:
        assert size(np.stack(columns, axis), **options) < 1.05 * sum(
            size(it, **options) for it in columns
        )


@pytest.mark.parametrize("rmse", [5, 34])
def test_flat_margins_cost_no_more_than_noisy_ones(rmse):
    rng, (y, x) = np.random.default_rng(0), np.mgrid[:256, :384]
    field = (128 + 60 * np.sin(x / 9) * np.cos(y / 13) + rng.normal(0, 5, x.shape)).astype("f4")
    field[150:], field[:, 300:] = 133, 115
    noisy = field + rng.uniform(-0.01, 0.01, x.shape).astype("f4")
    assert len(round_trip(field, rmse=rmse)[0]) < 1.5 * len(bp.compress(noisy, rmse=rmse)) + 100


def test_values_far_below_the_bound_cost_nothing_in_a_huge_range():
    x = 10 ** (15 * smooth((200, 300), noise=0.01))
    assert size(x, abs_error=1e-3) < 1.05 * size(np.where(x < 1e-3, 0, x))


@pytest.mark.parametrize("factors", [(1, 1, 8), (2, 4, 4)])
def test_linear_upsampling_costs_what_its_knots_do(factors):
    assert size(upsampled(NOISE, factors), abs_error=1e-3) < 1.1 * size(NOISE, abs_error=1e-3)


def test_an_interpolated_line_costs_little_more_than_its_second_differences():
    knots = np.random.default_rng(1).normal(size=8000)
    line = np.interp(COUNTS / 10, COUNTS[:8000], knots).astype("f4")
    assert 8 * size(line) < 21 * line.size  # they take 17 bits


def test_scattered_values_gain_from_a_bound():
    x = RANDOM.lognormal(5, size=(300, 300)).astype("f4") * (RANDOM.random((300, 300)) < 0.05)
    assert size(x, abs_error=0.01) < 0.85 * len(bp.compress(x))


def test_a_change_of_units_leaves_even_spacing_cheap():
    assert size(np.deg2rad(COUNTS * 0.01)) < 0.2 * COUNTS.size


def test_short_rows_from_a_small_set_are_coded_once():
    assert size(NOISE[0, :20, :12][RANDOM.integers(0, 20, 4000)]) < 5000


BLOCKS = np.kron(NOISE[0], np.ones((4, 4), "f4"))


@pytest.mark.parametrize(
    ("x", "options"),
    [
        (BLOCKS, {"abs_error": np.where(RANDOM.random(BLOCKS.shape) < 0.01, 0, 0.01)}),
        (BLOCKS, {"abs_error": np.where(np.hypot(*np.mgrid[:96, :160]) < 80, 1e-4, 1e-2)}),
        ((FIELD[0] * 9).astype("u1"), {"pointwise_error": 0.01, "thresholds": range(0, 256, 16)}),
        (np.r_[COUNTS * 0.1, 7000 + COUNTS * 0.37], {"abs_error": 1e-9}),
    ],
    ids=["stations", "disc", "thresholds", "two_rates"],
)
def test_a_detailed_bound_costs_no_more_than_none(x, options):
    assert len(bp.compress(x, **options)) <= 1.02 * size(x) + 50
