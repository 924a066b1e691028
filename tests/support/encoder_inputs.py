"""Arrays that are the same on any machine, and the options that their digests are taken under."""

import math

import numpy as np
from support import GOLDEN

RECORD = GOLDEN / "encoder.json"


def noise(shape, seed):
    """Integers from -128 to 127. NumPy's generators and libm may differ between machines."""
    words = np.arange(math.prod(shape), dtype="u8") + np.uint64(seed << 32)
    for _ in range(3):
        words = (words ^ words >> np.uint64(29)) * np.uint64(0x9E3779B97F4A7C15)
    return (words >> np.uint64(56)).astype("i8").reshape(shape) - 128


def field(shape, seed=1, roughness=4):
    """Integers within about a million of zero, which vary smoothly along each axis."""
    values = noise(shape, seed)
    for axis in [*range(len(shape))] * 2:
        values = values.cumsum(axis)
        values -= values.sum(axis, keepdims=True) // shape[axis]
        values = (values << 20) // np.abs(values).max()
    return values + noise(shape, seed + 100) * roughness


def holed(x, value):
    return np.where(field(x.shape, 7) > 200_000, value, x).astype(x.dtype)


VOLUME, SHEET, LINE = field((18, 30, 50)), field((90, 130), 2), field((6000,), 3, 1)
INPUTS = {
    "volume": (VOLUME / 7e4 + 280).astype("f4"),
    "sheet": (SHEET / 3e5).astype("f4"),
    "line": LINE / 1e9,
    "rough": (field((60, 70), 4, 900) / 1e3).astype("f4"),
    "five_axes": (field((3, 4, 12, 20, 2), 5) / 1e4).astype(">f4"),
    "half": (SHEET / 1e5).astype("f2"),
    "rain": (np.maximum(VOLUME, 0) ** 2 / 1e11).astype("f4"),
    "coast": holed((VOLUME / 7e4).astype("f4"), np.nan),
    "filled": holed((SHEET / 3e4).astype("f4"), -9999),
    "packed": (SHEET >> 10).astype("f4") * np.float32(0.00173) + np.float32(271.3),
    "levels": np.sqrt((SHEET >> 17) + 20),
    "subnormal": np.ldexp(SHEET.astype("f8"), -1070),
    "shorts": (VOLUME >> 6).astype("i2"),
    "longs": (SHEET << 42) + noise(SHEET.shape, 8),
    "masked": np.ma.MaskedArray((SHEET >> 14).astype("i1"), SHEET % 5 == 0, fill_value=-128),
    "bools": SHEET > 0,
    "noise": noise((2000,), 9).astype("i1"),
}
OPTIONS = {
    "lossless": {},
    "loose": {"range_error": 1e-2},
    "tight": {"range_error": 1e-4},
    "fast": {"range_error": 1e-3, "effort": "fast", "part_size": 5000},
    "rewritable": {"abs_error": 0.02, "rewritable": True, "keep": 0},
    "pointwise": {"pointwise_error": 0.01},
    "psnr": {"psnr": 55},
    "sized": {"max_bytes": 2500},
}
