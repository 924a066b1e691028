"""Draws what compression has done to some variables, a row each."""

import textwrap
import warnings
from collections.abc import Mapping
from dataclasses import replace
from posixpath import basename
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from matplotlib.figure import Figure

from .._util.boxes import Box, Shape
from .._util.dtypes import Array
from .formats import cf
from .formats.dataset import Dataset, Variable
from .formats.files import Files
from .labels import dimension_of, label_of, units_of
from .planes import Plane

_MAX_SIDE = 2048  # of the plane that is drawn
_MAX_POINTS = 1 << 18  # of a line, or of cells that are drawn one by one
_PICTURES = ("tiff_", "png_")  # how the attributes start where the first row is the top
_PRESSURES = ("pa", "hpa", "mb", "mbar", "millibar", "millibars", "dbar")
# Names may hold dollar signs, which are not mathematics.
_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}


class Subject(NamedTuple):
    original: Variable
    decoded: Variable
    plane: Plane
    cell: Shape  # the plane goes through it
    relative: bool  # whether errors are shown as shares of the values


class _Axis(NamedTuple):
    values: Array  # for each cell of the plane, or for each row or column of it
    label: str
    downward: bool = False


def draw(
    subjects: Mapping[str, Subject], dataset: Dataset, files: Files, file: BinaryIO, format: str
) -> None:
    figure = Figure((22, 4 * len(subjects)), layout="constrained")
    rows: Any = figure.subfigures(len(subjects), squeeze=False)
    for (name, subject), row in zip(subjects.items(), rows.flat):
        box = _window(subject)
        title = f"{name}{_place(subject, box, dataset, files)}"
        row.suptitle(_shown(title, 200), x=0.005, ha="left", fontweight="bold", **_TEXT)
        _draw_row(row.subplots(1, 5), subject, box, dataset, files)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")  # a box is drawn for it
        figure.savefig(file, format=format, dpi=80)


def _shown(text: str, most: int = 40) -> str:
    return textwrap.fill("".join(c if c.isprintable() else " " for c in text), most, max_lines=2)


def _window(subject: Subject) -> Box:
    """As much of the plane as can be drawn, around its worst cell."""
    axes, box = subject.plane.axes, []
    most = _MAX_SIDE if len(axes) == 2 else _MAX_POINTS
    for axis, (length, at) in enumerate(zip(subject.original.shape, subject.cell)):
        size = min(length, most) if axis in axes else 1
        start = min(max(at - size // 2, 0), length - size)
        box.append(slice(start, start + size))
    return tuple(box)


def _read(variable: Variable, subject: Subject, box: Box, files: Files) -> Array:
    """A variable or one of its coordinates, along the plane's axes. Missing cells are NaN."""
    dims, shown = subject.original.dims, subject.plane.axes
    own = range(len(dims)) if variable.dims == dims else [dims.index(it) for it in variable.dims]
    values = cf.unpacked(variable, blank_invalid=True).read(files, tuple(box[it] for it in own))
    order = [own.index(it) for it in (*shown, *sorted({*own} - {*shown})) if it in own]
    lengths = [box[it].stop - box[it].start if it in own else 1 for it in shown]
    values = np.transpose(values, order).reshape(lengths or 1).astype(float)
    return np.where(np.isfinite(values), values, np.nan)


def _place(subject: Subject, box: Box, dataset: Dataset, files: Files) -> str:
    """Names the plane by its coordinates, and by its index where it has none."""
    variable, plane, parts = subject.original, subject.plane, []
    coordinates = {it: dataset.variables[it] for it in plane.coordinates}
    for axis, side in enumerate(box):
        name, length = dimension_of(variable, axis), variable.shape[axis]
        own = [k for k, it in coordinates.items() if it.dims == (variable.dims[axis],)]
        if axis in plane.axes:
            parts += [f"{name}[{side.start}:{side.stop}]"] * (side.stop - side.start < length)
        elif own:
            value = label_of(coordinates[own[0]], (side,), files)
            parts.append(f"{basename(own[0])} = {value}" + f" [{side.start}]" * (length > 1))
        elif length > 1:
            parts.append(f"{name}[{side.start}]")
    scalars = {k: it for k, it in coordinates.items() if not it.dims}
    parts += (f"{basename(k)} = {label_of(it, (), files)}" for k, it in scalars.items())
    return f" at {', '.join(parts)}" if parts else ""


def _axes(subject: Subject, box: Box, dataset: Dataset, files: Files) -> list[_Axis]:
    """Across, and then upward unless the plane is a line. Indices stand in for coordinates."""
    plane, found = subject.plane, list[_Axis]()
    from_top = any(it.startswith(_PICTURES) for it in subject.original.attrs)
    for path, axis in zip((plane.across, plane.upward), (*plane.axes[::-1], None)):
        values = _read(dataset.variables[path], subject, box, files) if path else np.array(np.nan)
        if path and np.isfinite(values).any() and np.nanmin(values) < np.nanmax(values):
            units = units_of(it := dataset.variables[path])
            if not found and plane.upward and units.lower().startswith("degree"):
                values = _in_one_piece(values)
            sinking = str(it.attrs.get("positive")).lower() == "down" or units.lower() in _PRESSURES
            found.append(_Axis(values, basename(path) + f" ({units})" * bool(units), sinking))
        elif axis is not None:
            lengths = [-1 if it == axis else 1 for it in plane.axes]
            values = np.arange(box[axis].start, box[axis].stop, dtype=float).reshape(lengths)
            found.append(_Axis(values, f"{dimension_of(subject.original, axis)} (index)", from_top))
    return found or [_Axis(np.zeros(1), "")]


def _in_one_piece(longitudes: Array) -> Array:
    """For a region that lies across the meridian at which they start anew."""
    for turned in (longitudes % 360, (longitudes + 180) % 360 - 180):
        if np.nanmax(turned) - np.nanmin(turned) < 0.8 * (
            np.nanmax(longitudes) - np.nanmin(longitudes)
        ):
            return np.asarray(turned)
    return longitudes


def _draw_row(panels: Any, subject: Subject, box: Box, dataset: Dataset, files: Files) -> None:
    pair = subject.original, replace(subject.decoded, dims=subject.original.dims)
    x, y = (_read(it, subject, box, files) for it in pair)
    units = _shown(units_of(subject.original))
    error, error_units = y - x, units
    if subject.relative:
        error, error_units = error / np.where(x == 0, 1, np.abs(x)), "share of the value"
    finite, errors = x[np.isfinite(x)], error[np.isfinite(error)]
    low, high = np.percentile(finite, (0.5, 99.5)) if finite.size else (0, 1)
    if low == high and finite.size:  # as in a field of rain
        low, high = finite.min(), finite.max()
    reach = np.abs(errors).max(initial=0) or 1
    scales = [{"vmin": low, "vmax": high}] * 2 + [{"vmin": -reach, "vmax": reach, "cmap": "RdBu_r"}]
    axes = _axes(subject, box, dataset, files)
    for panel, values, scale, label in zip(
        panels, (x, y, error), scales, [units] * 2 + [error_units]
    ):
        panel.set_xlabel(_shown(axes[0].label), **_TEXT)
        if len(axes) == 1:
            order = np.argsort(axes[0].values, kind="stable")
            panel.plot(axes[0].values[order], values[order], ".-"[x.size > 1], linewidth=0.6)
            panel.set_ylabel(label, **_TEXT)
            continue
        panel.set_facecolor("0.75")
        image = _draw_field(panel, axes[0].values, axes[1].values, values, scale)
        panel.figure.colorbar(image, ax=panel).set_label(label, **_TEXT)
        panel.set_ylabel(_shown(axes[1].label), **_TEXT)
        panel.yaxis.set_inverted(axes[1].downward)
    panels[3].hist(errors, bins=61, range=(-reach, reach))
    panels[3].set_xlabel(error_units, **_TEXT)
    panels[3].locator_params("x", nbins=5)
    _draw_spectra(panels[4], {"original": x, "decoded": y, "error": y - x})
    along = (
        dimension_of(subject.original, subject.plane.axes[-1]) if subject.plane.axes else "cells"
    )
    titles = ("original", "decoded", "error", "error histogram", f"power spectrum along {along}")
    for panel, title in zip(panels, titles):
        panel.set_title(_shown(title, 32), **_TEXT)


def _draw_field(panel: Any, across: Array, upward: Array, values: Array, scale: Any) -> Any:
    """As a mesh if its coordinates make one, and otherwise cell by cell."""
    if values.ndim == 2 and _is_mesh(*(mesh := np.broadcast_arrays(across, upward))):
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The input coordinates to pcolormesh")
            return panel.pcolormesh(*mesh, values, shading="nearest", rasterized=True, **scale)
    step = -(-values.size // _MAX_POINTS)
    points = [it.ravel()[::step] for it in np.broadcast_arrays(across, upward, values)]
    area = min(max(8e4 / points[0].size, 0.5), 40)  # in square points, so as to fill the panel
    panel.margins(0.01)
    return panel.scatter(*points[:2], area, points[2], linewidths=0, rasterized=True, **scale)


def _is_mesh(across: Array, upward: Array) -> bool:
    """Not if cells lack a place, or neighbours lie far apart, as across the date line."""
    for values in (across, upward):
        if not np.isfinite(values).all():
            return False
        for axis in (axis for axis in (0, 1) if values.shape[axis] > 2):
            steps = np.diff(values, axis=axis)
            if steps.min() < 0 < steps.max() and np.abs(steps).max() > np.ptp(values) / 4:
                return False
    return True


def _draw_spectra(panel: Any, fields: Mapping[str, Array]) -> None:
    for label, values in fields.items():
        frequencies, power = _spectrum(values)
        if (power > 0).any():
            panel.loglog(frequencies, power, label=label, linewidth=1)
    if panel.lines:
        panel.legend()
    panel.set_xlabel("cycles per cell")
    panel.tick_params(which="minor", labelbottom=False, labelleft=False)


def _spectrum(values: Array) -> tuple[Array, Array]:
    """The mean over rows. Gaps are bridged by lines, whose edges would otherwise drown the rest."""
    length, powers = values.shape[-1], []
    for row in np.atleast_2d(values):
        if (known := np.flatnonzero(np.isfinite(row))).size > length // 4:
            row = np.interp(np.arange(length), known, row[known])
            powers.append(np.abs(np.fft.rfft((row - row.mean()) * np.hanning(length))[1:]) ** 2)
    frequencies = np.fft.rfftfreq(length)[1:]
    return frequencies, np.mean(powers, axis=0) / length if powers else frequencies * 0
