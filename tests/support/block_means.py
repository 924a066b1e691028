"""What an overview should show, and a field to show."""

import numpy as np


def waves(shape, dtype="f4", noise=0.01):
    """From about 10 to 90."""
    axes = np.indices(shape, sparse=True)
    phase = sum((axis / (17 + 6 * n) for n, axis in enumerate(axes)), np.zeros(shape))
    swell = np.cos(axes[-1] / 29) if shape else 0
    x = 50 + 25 * np.sin(phase) + 15 * swell + np.random.default_rng(1).normal(0, noise, shape)
    return np.asarray(x + 1j * (100 - x) if np.dtype(dtype).kind == "c" else x).astype(dtype)


def block_means(x, level, axes=None):
    """Of the cells that are finite and not masked; NaN where there are none."""
    values = np.ma.getdata(x).astype("c16" if x.dtype.kind == "c" else "f8")
    real = np.isfinite(values) & ~np.ma.getmaskarray(x)
    sums, counts = np.where(real, values, 0), real.astype("f8")
    for axis in range(x.ndim) if axes is None else np.array(axes, int, ndmin=1):
        starts = np.array(range(0, x.shape[axis], 2**level), int)
        sums, counts = (np.add.reduceat(it, starts, axis) for it in (sums, counts))
    with np.errstate(invalid="ignore"):
        return sums / counts
