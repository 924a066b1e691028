"""Draws what compression has done to some variables, a row each."""

from collections.abc import Mapping
from typing import Any, BinaryIO

import numpy as np
from matplotlib.figure import Figure

from ..array.dtypes import Array
from ..formats import cf
from ..formats.dataset import Variable
from ..formats.files import Files

_MOST_SIDE = 2048  # of the plane that is drawn
_TRIED_PLANES = 5


def draw(
    pairs: Mapping[str, tuple[Variable, Variable]], files: Files, file: BinaryIO, format: str
) -> None:
    figure = Figure((21, 3.6 * len(pairs)), layout="constrained")
    rows: Any = figure.subplots(len(pairs), 5, squeeze=False)
    for (name, pair), axes in zip(pairs.items(), rows):
        original, decoded = (cf.unpacked(it, blank_invalid=True) for it in pair)
        box = _plane(original, files)
        x, y = (np.squeeze(it.read(files, box)).astype(float) for it in (original, decoded))
        x, y = (np.atleast_1d(np.where(np.isfinite(it), it, np.nan)) for it in (x, y))
        units = str(original.attrs.get("units", ""))
        place = ", ".join(
            f"{it.start}" if it.stop - it.start == 1 else f"{it.start}:{it.stop}" for it in box
        )
        # A name may hold dollar signs, which are not mathematics.
        axes[0].set_title(f"{name}[{place}]", parse_math=False)
        _draw_row(axes, x, y, units)
    figure.savefig(file, format=format, dpi=80)


def _plane(variable: Variable, files: Files) -> tuple[slice, ...]:
    """Along the last two long axes, near the middle, and with the most cells that hold a value."""
    shape = variable.shape
    long = [axis for axis, length in enumerate(shape) if length > 4]
    shown = (long or [axis for axis, length in enumerate(shape) if length > 1])[-2:]
    most = _MOST_SIDE if len(shown) > 1 else _MOST_SIDE**2 // 16

    def at(share: float) -> tuple[slice, ...]:
        sizes = [min(length, most) if axis in shown else 1 for axis, length in enumerate(shape)]
        starts = [round((length - size) * share) for length, size in zip(shape, sizes)]
        return tuple(slice(start, start + size) for start, size in zip(starts, sizes))

    shares = sorted(np.linspace(0, 1, _TRIED_PLANES), key=lambda share: abs(share - 0.5))
    return max(map(at, shares), key=lambda box: np.isfinite(variable.read(files, box)).sum())


def _draw_row(axes: Any, x: Array, y: Array, units: str) -> None:
    error = y - x
    finite, errors = x[np.isfinite(x)], error[np.isfinite(error)]
    low, high = np.percentile(finite, (0.5, 99.5)) if finite.size else (0, 1)
    reach = np.abs(errors).max(initial=0) or 1
    scales = [{"vmin": low, "vmax": high}] * 2 + [{"vmin": -reach, "vmax": reach, "cmap": "RdBu_r"}]
    for panel, values, scale in zip(axes, (x, y, error), scales):
        if x.ndim == 2:
            panel.set_facecolor("0.75")
            image = panel.imshow(
                values, origin="lower", aspect="auto", interpolation="nearest", **scale
            )
            panel.figure.colorbar(image).set_label(units, parse_math=False)
        else:
            panel.plot(values, linewidth=0.6)
    axes[3].hist(errors, bins=61, range=(-reach, reach))
    for values, label in ((x, "original"), (y, "decoded"), (error, "error")):
        frequencies, power = _spectrum(values)
        if (power > 0).any():
            axes[4].loglog(frequencies, power, label=label, linewidth=1)
    if axes[4].lines:
        axes[4].legend()
    axes[4].set_xlabel("cycles per cell")
    titles = ("decoded", "error", "error histogram", "power spectrum along rows")
    for panel, title in zip(axes[1:], titles):
        panel.set_title(title)


def _spectrum(values: Array) -> tuple[Array, Array]:
    """The mean over rows. Gaps are bridged by lines, whose edges would otherwise drown the rest."""
    length, powers = values.shape[-1], []
    for row in np.atleast_2d(values):
        if (known := np.flatnonzero(np.isfinite(row))).size > length // 4:
            row = np.interp(np.arange(length), known, row[known])
            powers.append(np.abs(np.fft.rfft((row - row.mean()) * np.hanning(length))[1:]) ** 2)
    frequencies = np.fft.rfftfreq(length)[1:]
    return frequencies, np.mean(powers, axis=0) / length if powers else frequencies * 0
