"""Named inputs that between them reach every feature of the format."""

import numpy as np
from rules import model_of, staircase
from support import land, rain, series, smooth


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
        smooth((60, 90), offset=280),
        {"abs_error": 3e-5, "rewritable": True},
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


def sized_for(device, name):
    """A golden stream's name. wgpu may run on the CPU, where the network takes seconds a block."""
    return "network_batches_small" if (device, name) == ("wgpu", "network_batches") else name
