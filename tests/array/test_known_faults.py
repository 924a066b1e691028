"""Kinds of fault known from error-bounded compressors. `round_trip` checks the guarantees."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import (
    FLOATS,
    INTEGERS,
    front_end,
    land,
    max_error,
    rain,
    round_trip,
    same_bits,
    smooth,
)

import boundpack as bp

CUBE = (32, 48, 64)
BOTH_FRONT_ENDS = pytest.mark.parametrize("noise", [0.001, 0.1], ids=["wavelet", "lattice"])


def temperature(noise=0.02, dtype="f4"):
    return smooth(CUBE, noise=noise, dtype=dtype, offset=280)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("ulps", [1e-3, 0.3, 0.5, 0.7, 1, 1.5, 3.3, 40])
@pytest.mark.parametrize("rewritable", [False, True])
def test_bounds_near_the_spacing_hold_after_rounding(dtype, ulps, rewritable):
    x = smooth((40, 90), noise=0.01, dtype=dtype, offset=128)
    round_trip(x, abs_error=ulps * float(np.spacing(x.max())), rewritable=rewritable)


@pytest.mark.parametrize(("dtype", "share"), [("f4", 1e-7), ("f8", 1e-7), ("f8", 1e-12)])
def test_tight_bounds_hold_and_still_compress(dtype, share):
    x = smooth(CUBE, dtype=dtype)
    blob, _ = round_trip(x, range_error=share)
    assert len(blob) < 0.6 * x.nbytes


@pytest.mark.parametrize("dtype", ["f4", "f8", "i4"])
@pytest.mark.parametrize("bound", [1e-5, 0.01, 7])
def test_a_ramp_holds_its_bound_and_costs_little(dtype, bound):
    blob, _ = round_trip(np.arange(1, 100_001).astype(dtype), abs_error=bound)
    assert len(blob) < 20_000


@pytest.mark.parametrize(
    "shape",
    [
        *[(), (0,), (5, 0, 3), (1,), (1, 1, 1), (16, 17), (17, 17), (2, 3, 5), (1000,), (900, 1)],
        *[(1, 40, 50), (40, 1, 50), (3, 1, 1000), (5000, 3), (33, 33, 65), (3, 257, 259), (65537,)],
        *[(6, 7, 8, 9), (3, 4, 5, 6, 7), (2,) * 14, (1,) * 62 + (9, 9)],
    ],
    ids=lambda shape: "x".join(map(str, shape[-14:])),
)
def test_any_shape_round_trips(shape):
    cells = int(np.prod(shape))
    x = (np.sin(np.arange(cells) / 50) + np.random.default_rng(0).normal(0, 0.01, cells)).reshape(
        shape
    )
    round_trip(x.astype("f4"), abs_error=0.01)
    round_trip(x)


def test_the_bound_does_not_depend_on_the_shape():
    x = np.random.default_rng(0).normal(size=CUBE).astype("f4")
    for shaped in (x, x.ravel(), x.reshape(-1, 64), x.reshape(4, 8, 48, 64)):
        round_trip(shaped, abs_error=0.01)


def test_the_shape_reaches_the_codec():
    x = temperature(noise=0)
    assert len(bp.compress(x, abs_error=0.01)) < len(bp.compress(x.ravel(), abs_error=0.01)) / 2


def test_threads_share_no_state():
    x, bounds = temperature(), [10.0**-n for n in range(8)]
    serial = [bp.compress(x, abs_error=bound) for bound in bounds]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda bound: bp.compress(x, abs_error=bound), bounds)) == serial
        decoded = list(pool.map(bp.decompress, serial))
    assert all(same_bits(y, bp.decompress(blob)) for y, blob in zip(decoded, serial))


@pytest.mark.parametrize("name", ["abs_error", "range_error", "pointwise_error", "rmse"])
def test_an_error_of_zero_is_lossless(name):
    x = smooth((30, 40))
    x[0, :3] = -0.0, 0.0, 1e-42
    assert bp.compress(x, **{name: 0}) == bp.compress(x)
    assert same_bits(bp.decompress(bp.compress(x)), x)


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("dtype", FLOATS + INTEGERS)
def test_the_stream_carries_dtype_and_byte_order(dtype, order):
    x = (smooth((40, 50), noise=0.02) * 25 + 60).astype(order + dtype)
    blob, y = round_trip(x, abs_error=2)
    assert len(blob) < x.size / 2
    assert np.array_equal(y, bp.decompress(bp.compress(x.astype(dtype), abs_error=2)))


@pytest.mark.parametrize("dtype", FLOATS + INTEGERS)
@pytest.mark.parametrize("cells", [1, 13, 5000, 300_000])
def test_noise_grows_by_no_more_than_the_allowance(dtype, cells):
    bits = np.random.default_rng(0).integers(0, 256, cells * int(dtype[1]), np.uint8)
    for options in ({}, {"part_size": max(cells // 40, 1)}, {"abs_error": 1e-30}):
        round_trip(bits.view(dtype), **options)


@pytest.mark.parametrize("seed", range(12))
def test_spiky_fluxes_hold_their_bound(seed):
    rng = np.random.default_rng(seed)
    x = rain((9, 70, 110), seed) * np.exp(rng.normal(0, seed / 2, (9, 70, 110)))
    round_trip(x.astype("f4"), abs_error=10.0 ** rng.integers(-6, 2))


@pytest.mark.parametrize("value", [0, -0.0, 3.7, np.nan, -np.inf, 3e38])
def test_a_constant_makes_a_tiny_exact_stream(value):
    x = np.full((100, 100, 100), value, "f4")
    blob, y = round_trip(x, abs_error=0.1)
    assert len(blob) < 128
    assert np.array_equal(x, y, equal_nan=True)


def test_the_two_noises_take_the_two_front_ends():
    noises = BOTH_FRONT_ENDS.args[1]
    assert {front_end(bp.compress(temperature(it), abs_error=0.01)) for it in noises} == {
        "lattice",
        "wavelet",
    }


@BOTH_FRONT_ENDS
@pytest.mark.parametrize("fill", [np.nan, np.inf, -9999, 1e20, 9.97e36, -1e34])
def test_a_mask_is_exact_and_does_not_spoil_its_neighbours(fill, noise):
    x = temperature(noise)
    plain = bp.compress(x, abs_error=0.01)
    x[land(CUBE)] = fill
    for keep in ((), (fill,)):
        blob, y = round_trip(x, abs_error=0.01, keep=keep)
        assert np.array_equal(x[land(CUBE)], y[land(CUBE)], equal_nan=True)
        assert len(blob) < 1.1 * len(plain) + 1500


@BOTH_FRONT_ENDS
@pytest.mark.parametrize(
    "strays", [[np.nan], [np.inf], [1e20], [1e20, -3e30], 10.0 ** np.arange(15, 35)]
)
def test_a_few_stray_cells_cost_little(strays, noise):
    x = temperature(noise)
    plain = len(bp.compress(x, abs_error=0.01, effort="fast"))
    x.ravel()[1000 : 1000 + 777 * len(strays) : 777] = strays
    assert len(round_trip(x, abs_error=0.01)[0]) < 1.1 * plain + 500


def test_nan_keeps_its_sign_and_payload():
    x = smooth((50, 60))
    x.view("u4").ravel()[::7] = 0x7F800001 + np.arange(429, dtype="u4") * 0x80001111 % 2**31 % 2**22
    x.view("u4").ravel()[::14] |= 0x80000000
    round_trip(x, abs_error=0.01)
    round_trip(np.array([1.5, np.nan, 2.5, 3.5], "f4"), abs_error=0.1)


@pytest.mark.parametrize("options", [{"range_error": 1e-3}, {"psnr": 60}])
def test_special_cells_do_not_count_in_the_range(options):
    x = temperature()
    x[land(CUBE)] = 250
    x[0, 0, :2] = np.nan, np.inf
    x[0, 1, :2] = 260, 270
    _, y = round_trip(x, keep=(250, 260, 270), **options)
    assert max_error(x[1:], y[1:]) < 0.03


@BOTH_FRONT_ENDS
@pytest.mark.parametrize("options", [{"abs_error": 0.05}, {"psnr": 40}, {"pointwise_error": 0.1}])
def test_no_rain_is_negative_and_dry_cells_can_be_kept(options, noise):
    x = np.maximum(smooth(CUBE, noise=noise), 0) ** 3
    assert round_trip(x, **options)[1].min() >= 0
    assert np.array_equal(round_trip(x, keep=0, **options)[1] == 0, x == 0)


def test_a_lattice_leaves_a_common_value_alone():
    x = rain(CUBE)
    assert not round_trip(x, abs_error=0.05, effort="fast")[1][x == 0].any()


@pytest.mark.parametrize("rewritable", [False, True])
def test_avoiding_a_kept_value_is_cheap(rewritable):
    x = smooth(CUBE, noise=0.05) ** 5
    free, _ = round_trip(x, abs_error=0.05, rewritable=rewritable)
    assert len(round_trip(x, abs_error=0.05, keep=0, rewritable=rewritable)[0]) < len(free) + 50


@pytest.mark.parametrize("scale", [1e-45, 1e-40, 1e-30, 1e38])
def test_the_ends_of_the_float_range(scale):
    x = (smooth((60, 70), dtype="f8", noise=0.01) * scale).astype("f4")
    round_trip(x, abs_error=scale / 100)
    round_trip(np.abs(x), abs_error=scale)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("share", [1e-6, 1e-2, 0.5])
def test_the_pointwise_bound_holds_at_every_magnitude(dtype, share):
    rng, limits = np.random.default_rng(0), np.finfo(dtype)
    exponents = rng.integers(limits.minexp - limits.nmant - 2, limits.maxexp - 1, 3000)
    x = np.ldexp(rng.uniform(-1, 1, 3000), exponents).astype(dtype)
    _, y = round_trip(x, pointwise_error=share)
    assert np.array_equal(np.signbit(x), np.signbit(y))


def test_tiny_values_beside_large_ones_are_not_swamped():
    x = np.exp(smooth(CUBE, dtype="f8"))
    x[:16] *= 1e-15
    assert len(round_trip(x, pointwise_error=1e-3)[0]) < x.nbytes / 12
    round_trip(x, abs_error=1e-18)


@pytest.mark.parametrize("effort", ["fast", "default"])
def test_the_error_has_no_bias_and_no_period(effort):
    x = smooth((1 << 18,), noise=0.003, waves=3000)
    error = round_trip(x, abs_error=0.01, effort=effort)[1].astype("f8") - x
    assert abs(error.mean()) < 1e-4
    sky = np.where(x > 1, x, 0.004 + x / 1000).astype(
        "f4"
    )  # a background far narrower than the bound
    assert (
        abs((round_trip(sky, abs_error=0.01, effort=effort)[1].astype("f8") - sky).mean()) <= 1e-4
    )
    power = np.abs(np.fft.rfft(error)) ** 2
    for period in (2, 4, 8, 32, 64, 2048, 65536):
        line = len(x) // period
        assert power[line] < 20 * power[max(line - 200, 1) : line + 200].mean()


@BOTH_FRONT_ENDS
def test_blocks_leave_no_seams(noise):
    x = smooth((256, 256), noise=noise)
    error = round_trip(x, abs_error=0.01, block_shape=(32, 32))[1] - x
    jumps = np.abs(np.diff(error, axis=1))
    assert jumps[:, 63::64].mean() < 1.2 * jumps.mean()


@pytest.mark.parametrize(
    "view",
    [
        np.asfortranarray,
        lambda x: x[::2, ::-1, 1::3],
        lambda x: x.T,
        lambda x: np.broadcast_to(x[..., :1], CUBE),
    ],
)
def test_strides_do_not_matter(view):
    x = view(temperature())
    assert round_trip(x, abs_error=0.01)[0] == bp.compress(x.copy("C"), abs_error=0.01)


@pytest.mark.slow
def test_sizes_are_64_bit():
    x = np.broadcast_to(np.float64(2.5), (5, 2**26))
    with bp.open(bp.compress(x)) as array:
        assert array.size * 8 > 2**31
        assert array[-1, -3:].tolist() == [2.5] * 3
    assert bp.decompress(bp.compress(np.empty((0, 2**40), "f4"))).shape == (0, 2**40)


@pytest.mark.parametrize(("dtype", "bound"), [("f4", 0.05), ("f4", 3e-5), ("f2", 0.3), ("i2", 2)])
def test_filling_a_chunk_step_by_step_does_not_add_error(dtype, bound):
    x = (smooth((32, 20, 30), noise=0.05) * 9 + 280).astype(dtype)
    stored = np.zeros_like(x)
    for step in range(len(x)):
        stored[step] = x[step]
        stored = bp.decompress(bp.compress(stored, abs_error=bound, rewritable=True, keep=0))
        assert not stored[step + 1 :].any()
    assert max_error(x, stored) <= bound


def test_recompressing_at_shifted_places_does_not_add_error():
    x = stored = temperature()
    for _ in range(10):
        x, stored = (np.roll(a, 1, (0, 1, 2))[:, 1:] for a in (x, stored))
        stored = bp.decompress(bp.compress(stored, abs_error=0.05, rewritable=True))
    assert max_error(x, stored) <= 0.05


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers_saturate_instead_of_wrapping(dtype):
    limits = np.iinfo(dtype)
    x = np.array([limits.min + n for n in range(9)] + [limits.max - n for n in range(9)], dtype)
    for options in ({"abs_error": 3.9}, {"abs_error": 5, "rewritable": True}, {"abs_error": 1e30}):
        round_trip(np.repeat(x, 50), **options)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (10, 5), (0.1, 0), (0.00173, 271.3)])
def test_data_on_a_coarser_grid_cost_what_their_integers_do(dtype, scale, offset):
    counts = np.rint(smooth((200, 300), noise=0.002, dtype="f8") * 9000)
    x, size = (counts * scale + offset).astype(dtype), len(bp.compress(counts.astype("i2")))
    assert len(round_trip(x, abs_error=scale / 8)[0]) < 1.02 * size + 100
    # Without loss, each of the 36,000 points also has its last bits listed.
    assert len(round_trip(x)[0]) < size + 18_000


@pytest.mark.parametrize("fill", [1e20, -9999])
@pytest.mark.parametrize("share", [1e-5, 0.003, 0.3, 0.9997])
def test_an_undeclared_fill_is_found_however_common(fill, share):
    x = smooth((500, 600))
    filled = np.random.default_rng(0).random(x.shape) < share
    x[filled] = fill
    assert np.array_equal(round_trip(x, abs_error=0.1)[1] == x[filled][0], filled)
    y = round_trip(x, range_error=1e-3, part_size=100_000)[1]
    assert max_error(x, y) <= 1e-3 * float(np.ptp(x[~filled]))


@pytest.mark.parametrize("dtype", ["f4", "f8", "i2", "u8"])
@pytest.mark.parametrize("options", [{}, {"abs_error": 1e-6}])
def test_few_distinct_values_cost_what_their_ranks_do(dtype, options):
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 30_000, 8).astype(dtype)[rng.integers(0, 8, (200, 300))]
    assert len(round_trip(x, **options)[0]) < x.size * 3 / 8 * 1.02


@pytest.mark.parametrize("effort", ["default", "best"])
def test_a_bound_so_loose_that_a_wavelet_takes_no_bits(effort):
    x = np.random.default_rng(15).choice(np.array([-128, 2], "i1"), 64)
    round_trip(x, abs_error=125, effort=effort)
