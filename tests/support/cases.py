"""Named inputs that between them reach every feature of the format."""

import numpy as np
from ml_dtypes import bfloat16
from rules import model_of, staircase
from support import land, rain, series, smooth, upsampled


def _with(x, where, value):
    x = x.copy()
    x[where] = value
    return x


def _noise(shape, dtype):
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    return np.random.default_rng(0).integers(0, 256, size, np.uint8).view(dtype).reshape(shape)


def _packed(shape, dtype, amplitude):
    """Unpacked 16-bit integers, as a netCDF reader gives them."""
    counts = np.rint(smooth(shape, noise=0.002) * amplitude)
    return counts.astype(dtype) * np.dtype(dtype).type(0.00173) + np.dtype(dtype).type(271.3)


_VOLUME, _SHEET = (20, 40, 70), (90, 140)

# name: (input, options, the kind of part, sections that must not be empty)
CASES = {
    "lattice_volume": (smooth(_VOLUME, noise=0.1), {"abs_error": 0.04}, "lattice", []),
    "lattice_sheet": (smooth(_SHEET, noise=0.1), {"abs_error": 0.001}, "lattice", []),
    "lattice_line": (smooth((9000,), noise=0.1, dtype="f8"), {"abs_error": 0.01}, "lattice", []),
    "lattice_rain": (rain(_VOLUME), {"abs_error": 0.5, "effort": "fast"}, "lattice", []),
    "lattice_wide": (smooth((30, 60), dtype="f8"), {"range_error": 1e-12}, "lattice", []),
    "wavelet_volume": (
        smooth(_VOLUME, noise=0.004),
        {"abs_error": 0.01},
        "wavelet",
        ["corrections"],
    ),
    "wavelet_line": (smooth((9001,), noise=0.003), {"abs_error": 0.01}, "wavelet", ["corrections"]),
    "wavelet_series": (series((60, 17, 33)), {"abs_error": 0.01}, "wavelet", []),
    "wavelet_half": (smooth(_SHEET, dtype="f2"), {"psnr": 50}, "wavelet", []),
    "wavelet_integers": ((smooth(_SHEET) * 900).astype(">i2"), {"abs_error": 9}, "wavelet", []),
    "wavelet_coast": (
        _with(smooth(_VOLUME), land(_VOLUME), np.nan),
        {"range_error": 0.01},
        "wavelet",
        ["classes"],
    ),
    "kept_zero": (
        _with(smooth(_SHEET, noise=0.1), land(_SHEET), 0),
        {"abs_error": 0.1, "keep": 0, "rewritable": True},
        "lattice",
        ["classes"],
    ),
    "masked": (
        np.ma.MaskedArray((smooth(_SHEET) * 50).astype("i1"), land(_SHEET), fill_value=-128),
        {},
        "lattice",
        ["classes"],
    ),
    "pointwise": (smooth(_SHEET) ** 9, {"pointwise_error": 0.01}, "lattice", []),
    "lossless_float32": (smooth((30, 60), noise=1e-4), {}, "lattice", []),
    "lossless_float64": (smooth((20, 40), dtype="f8", offset=3), {}, "lattice", []),
    "lossless_packed": (_packed((60, 90), "f8", 300), {}, "lattice", ["nudges"]),
    "patched": (
        smooth((60, 90), offset=256),
        {"abs_error": 5e-5, "rewritable": True},
        "lattice",
        ["patches"],
    ),
    "long_integers": (np.arange(3000, dtype="u8") ** 3 + 2**63, {"abs_error": 2}, "lattice", []),
    "ranks": (np.sqrt(np.rint(smooth(_SHEET, dtype="f8") * 9) + 20), {}, "lattice", ["nudges"]),
    "bools": (land(_SHEET).copy(), {}, "lattice", []),
    "parts": (
        smooth((3, 2, 30, 50, 2), noise=0.1),
        {"abs_error": 0.05, "part_size": 7000, "block_shape": (1, 1, 16, 20, 2)},
        "lattice",
        [],
    ),
    "network_wavelet": (smooth(_SHEET, noise=0.004), {"psnr": 58, "effort": "best"}, "wavelet", []),
    "network_batches": (
        _with(rain((3, 14, 24, 50)), land((3, 14, 24, 50)), np.nan),
        {"abs_error": 0.002, "effort": "best", "rewritable": True},
        "lattice",
        ["classes"],
    ),
    "embedded_rule": (
        smooth((16, 60), noise=0.1, dtype="f8"),
        {"abs_error": 0.01, "model": model_of(staircase), "embed_decoder": True},
        "lattice",
        ["decoder"],
    ),
    "stored": (_noise((7, 33), "u1"), {}, "stored", []),
}

_SMALL, _BEST = (20, 30), {"effort": "best"}
_LEVELS = np.rint(smooth((40, 60), dtype="f8") * 4) + 9


def _with_extremes(x):
    return _with(x, np.s_[0, :2], [np.iinfo(x.dtype).min, np.iinfo(x.dtype).max])


# Rarer forms of those features, for the golden streams alone. name: (input, options)
VARIANTS = {
    "stored_masked": (np.ma.MaskedArray(_noise((5,), "i4"), [1, 0, 0, 1, 0]), {}),
    "stored_blocks": (_noise((16_500,), "u1"), {}),
    "stored_halves": (_noise((9,), "u2"), {}),
    "empty_blocks": (
        _with(rain((16, 32, 32)), np.s_[8:], 0),
        {"abs_error": 0.1, "block_shape": (8, 16, 16)},
    ),
    "wide_volume": ((smooth((8, 12, 16), noise=0.1) * 1e5).astype("i4"), {}),
    "half_patterns": (np.exp(3 * smooth((40, 60))).astype("f2"), {"pointwise_error": 0.1}),
    "integer_patterns": ((smooth((300,), dtype="f8") * 4e18).astype("i8"), {"rmse": 1e17}),
    "integers_in_two_words": (_with_extremes((smooth(_SMALL) * 1e6).astype("i4")), {}),
    "wavelet_kept": ((smooth(_SHEET) * 50).astype("i1"), {"abs_error": 4, "keep": 0}),
    "wavelet_slab": (smooth((20, 10, 76), noise=0.002, waves=9), {"psnr": 30}),
    "ranks_u1": (np.uint8([0, 3, 100, 255, 17, 201])[_LEVELS.astype(int) % 6], {}),
    **{f"ranks_{it}": (np.sqrt(_LEVELS).astype(it), {}) for it in ("f2", "f4")},
    "patched_f2": (
        smooth((40, 60), dtype="f2", offset=280),
        {"abs_error": 0.24, "rewritable": True},
    ),
    "patched_i8": (
        _with_extremes((smooth(_SMALL, dtype="f8") * 1e17).astype("i8")),
        {"abs_error": 1e16},
    ),
    "network_batches_small": (
        _with(rain((3, 4, 24, 20)), land((3, 4, 24, 20)), np.nan),
        CASES["network_batches"][1],
    ),
    "network_line": ((rain((6000,)) * 200).astype("i2"), _BEST),
    "network_wide_sheet": ((rain((60, 90)) * 1e4).astype("i4"), _BEST),
    "network_wide_volume": ((rain((10, 20, 30)) * 1e3).astype("i4"), _BEST),
    "network_coast": (
        _with(smooth(_VOLUME, noise=0.004), land(_VOLUME), np.nan),
        {"psnr": 55, **_BEST},
    ),
    "network_empty_blocks": (
        _with(rain((64, 96)), np.s_[32:], 0),
        {"abs_error": 0.01, "block_shape": (32, 96), **_BEST},
    ),
}


_SMALL = (6, 30, 40)
_WAVES = smooth(_SMALL, noise=0.01)
_ROUGH = smooth((5, 7, 33), noise=1)
_STEPS = np.arange(3000)
_GAPS = np.cumsum(1 + (_STEPS % 701 == 0) * 40)
_REGIONS = np.where(land(_SMALL)[0], 0.3, _with(np.full(_SMALL[1:], 1e-4), np.s_[3:9, 5:8], 0))
_PHASES = _WAVES + 1j * smooth(_SMALL, 1, noise=0.01)

# Those that need version 2 of the format.
NEWER = {
    "bfloat16_lossless": (_with(_WAVES * 1e-38, land(_SMALL), np.nan).astype(bfloat16), {}),
    "bfloat16_lattice": ((_WAVES * 1e20).astype(bfloat16), {"abs_error": 3e18, "effort": "fast"}),
    "bfloat16_wavelet": (smooth(_SHEET).astype(bfloat16), {"abs_error": 0.05}),
    "complex_parts": (_PHASES.astype(">c8"), {"abs_error": 0.01, "part_size": 4000}),
    "complex_masked": (np.ma.array(_PHASES[0].astype("c16"), mask=land(_SMALL)[0]), {}),
    "complex_stored": (np.ma.array(_noise((9, 11), "c8"), mask=np.eye(9, 11), fill_value=1j), {}),
    "times": (_with(np.datetime64("2030", "ns") + _GAPS * 10**9, np.s_[::97], "NaT"), {}),
    "durations": ((_WAVES * 999).astype("i8").astype("m8[15m]"), {"abs_error": 2}),
    "floored": (_WAVES**3, {"abs_error": 1e-3, "pointwise_error": 0.02}),
    "overlays": (_WAVES, {"abs_error": _REGIONS}),
    "overlays_masked": (
        np.ma.array(_WAVES.astype("f2"), mask=land(_SMALL, 5)),
        {"abs_error": _with(np.full(_SMALL, 0.1), np.s_[4:, 3:9], 0), "part_size": 2400},
    ),
    "overlays_repeated": (np.tile(_WAVES[0] + 1j, (5, 1, 1)), {"abs_error": _REGIONS}),
    "repeats_periodic": (np.tile(_ROUGH, (3, 2, 4))[:, :, :-5], {"abs_error": 1e-3}),
    "repeats_runs": (_ROUGH.repeat(3, 1).repeat(4, 2)[:, 1:, 3:].astype("f8"), {}),
    "repeats_table": (
        np.ma.masked_less((_ROUGH * 40).astype("i1"), -30)[[2, 0, 2, 4, 4, 0, 1, 2, 2, 0, 1, 1]],
        {},
    ),
    "repeats_wavelet": (np.broadcast_to(smooth(_SHEET), (2, *_SHEET)), {"abs_error": 0.01}),
    "progression": (np.linspace(-1, 1.7, 3000).reshape(3, 20, 50), {}),
    "progression_gaps": (_with(1.7e9 + _GAPS * 0.1, 77, np.nan), {}),
    "progression_falling": (np.linspace(5, -1e-3, 3000, dtype="f4"), {"abs_error": 1e-6}),
    "progression_single": (_STEPS.astype("f4") * np.float32(0.37) + np.float32(-99.1), {}),
    "progression_divided": ((_STEPS - 1000) / 44100, {}),
    "linear_pyramid": (upsampled(_ROUGH[:4, :5, :9], (2, 4, 8))[:, :, :-3], {"abs_error": 1e-3}),
    "overviews": (
        _with(smooth(_SHEET, noise=0.1), land(_SHEET), -5),
        {"abs_error": 0.002, "keep": -5, "part_size": 7000, "overviews": True},
    ),
    "overviews_complex": (_PHASES.astype("c8"), {"abs_error": 1e-4, "overviews": True}),
}


def sized_for(device, name):
    """A golden stream's name. wgpu may run on the CPU, where the network takes seconds a block."""
    return "network_batches_small" if (device, name) == ("wgpu", "network_batches") else name
