"""The coordinates of GRIB variables, each stored once however many have it."""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..._util.boxes import Box, as_key
from ..._util.dtypes import Array
from .dataset import TEXT, Attributes, Dataset, Dimension, Piece, Variable, given
from .grib_layout import Layout

_CALENDAR = {"units": "seconds since 1970-01-01", "calendar": "proleptic_gregorian"}
_TIME = {"standard_name": "forecast_reference_time", **_CALENDAR}
_VALID_TIME = {"standard_name": "time", **_CALENDAR}
_NUMBER = {"standard_name": "realization", "long_name": "ensemble member"}
_STEP_UNITS = {"hours": 3600, "minutes": 60, "seconds": 1}
_PRESSURE = {"standard_name": "air_pressure", "positive": "down"}
_LEVELS = {
    "isobaricInhPa": _PRESSURE,
    "isobaricInPa": _PRESSURE,
    "depthBelowLand": {"positive": "down"},
    "depthBelowLandLayer": {"positive": "down"},
    "depthBelowSea": {"standard_name": "depth", "positive": "down"},
    "heightAboveGround": {"standard_name": "height", "positive": "up"},
    "heightAboveSea": {"standard_name": "altitude", "positive": "up"},
    "hybrid": {"standard_name": "model_level_number", "positive": "down"},
}


class Frame(NamedTuple):
    """What some axes of a variable are."""

    dims: tuple[str, ...]
    coordinates: tuple[str, ...] = ()  # that are not among them
    mapping: str | None = None


class Coordinates:
    def __init__(self, dataset: Dataset) -> None:
        self._dataset, self._known = dataset, dict[object, str]()
        self._names, self._taken = dict[str, Iterator[str]](), set[str]()

    def free_name(self, stem: str) -> str:
        numbered = (f"{stem}_{n}" if n > 1 else stem for n in itertools.count(1))
        name = next(it for it in self._names.setdefault(stem, numbered) if it not in self._taken)
        self._taken.add(name)
        return name

    def dimension(self, stem: str, length: int, identity: object = None) -> str:
        """One without a coordinate of its name."""
        if (key := (stem, length, identity)) not in self._known:
            self._known[key] = name = self.free_name(stem)
            self._dataset.dimensions[name] = Dimension(length)
        return self._known[key]

    def add(
        self,
        stem: str,
        values: Array,
        attrs: Attributes,
        dims: tuple[str, ...] | None = None,
        bounds: Array | None = None,
    ) -> str:
        """Without `dims`, it is a scalar or the coordinate of a dimension of its own."""
        cells = tuple(values.flat) if values.dtype.hasobject else values.tobytes()
        ends = None if bounds is None else bounds.tobytes()
        if (key := (stem, dims, values.shape, cells, ends, repr(attrs))) in self._known:
            return self._known[key]
        self._known[key] = name = self.free_name(stem)
        if dims is None:
            dims = (name,) * values.ndim
            if dims:
                self._dataset.dimensions[name] = Dimension(len(values))
        if bounds is not None:
            sides = *dims, self.dimension("bounds", 2)
            attrs = attrs | {"bounds": self.add(f"{name}_bounds", bounds, {}, sides)}
        piece = partial(_piece, values)
        self._dataset.variables[name] = Variable(dims, values.shape, values.dtype, piece, {**attrs})
        return name

    def frame(
        self, layout: Layout, level_type: str, level_units: str | None, ambiguous: set[str]
    ) -> Frame:
        """Of the axes that come before the grid's."""
        row: tuple[str, ...] = ()
        if layout.planes.ndim and not layout.axes:
            row = (self.dimension("field", len(layout.fields), repr(layout.labels)),)
        names, values = {}, layout.axes | layout.labels | layout.scalars
        if not level_units and layout.scalars.get("level") == (0,):
            del values["level"]  # of a surface that has no number
        for axis, its in values.items():
            stem, bounds = level_type if axis == "level" else axis, None
            cells, attrs = _described(axis, its)
            if axis == "level":
                attrs = _LEVELS.get(level_type, {}) | (
                    {"units": level_units} if level_units else {}
                )
                cells, bounds = cells[..., 0], cells if cells.shape[-1] == 2 else None
            stem = _with_value(stem, cells, attrs) if stem in ambiguous else stem
            names[axis] = self.add(
                stem, cells, attrs, row if axis in layout.labels else None, bounds
            )
        if "time" in names and "step" in names:
            both = (self._dataset.variables[names[it]].dims for it in ("time", "step"))
            dims = tuple(dict.fromkeys(itertools.chain(*both)))
            add = np.add.outer if len(dims) == 2 else np.add
            valid, stem = np.asarray(add(values["time"], values["step"])), "valid_time"
            stem = _with_value(stem, valid, _VALID_TIME) if ambiguous & {"time", "step"} else stem
            names["valid_time"] = self.add(stem, valid, _VALID_TIME, dims)
        dims = row or tuple(names[axis] for axis in layout.axes)
        return Frame(dims, tuple(it for it in names.values() if it not in dims))


def ambiguous_axes(layouts: Iterable[tuple[str, Layout]]) -> set[str]:
    """Those whose values differ among the variables. Each layout comes with its type of level."""
    seen = defaultdict[str, set[str]](set)
    for level_type, layout in layouts:
        for axis, values in (layout.axes | layout.labels | layout.scalars).items():
            seen[level_type if axis == "level" else axis].add(repr(values))
    return {name for name, its in seen.items() if len(its) > 1}


def _with_value(stem: str, values: Array, attrs: Attributes) -> str:
    """xarray shows a scalar with every variable, so it must not pass for another's coordinate."""
    if values.ndim:
        return stem
    value = values.item()
    if "calendar" in attrs:
        value = re.sub(r"\W", "", str(np.datetime64(value, "s").astype("M8[m]")))
    text = f"{value:g}" if isinstance(value, float) else str(value)
    return f"{stem}_at_" + re.sub(r"\W", "_", text, flags=re.ASCII)


def _described(axis: str, given: Any) -> tuple[Array, Attributes]:
    values = np.array(given)
    if axis == "step":
        units = next(it for it, size in _STEP_UNITS.items() if not (values % size).any())
        # xarray makes time spans only of what has this `dtype`.
        attrs = {"standard_name": "forecast_period", "units": units, "dtype": "timedelta64[ns]"}
        return np.asarray(values // _STEP_UNITS[units]), attrs
    named = {"time": _TIME, "number": _NUMBER}.get(axis, {"long_name": f"GRIB key {axis}"})
    return values.astype(TEXT) if values.dtype.kind == "U" else values, named


def _piece(values: Array, box: Box) -> Piece:
    return given(np.array(values[as_key(box)], values.dtype))
