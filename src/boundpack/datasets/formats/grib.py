"""Reads GRIB 1 and 2. Each field becomes a plane of some variable."""

import json
import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from math import prod
from typing import Any

import numpy as np

from ..._util.boxes import shape_of
from . import grib_cells, notes
from .dataset import Attributes, Dataset, Variable
from .files import Files, reading
from .grib_coordinates import Coordinates, Frame, ambiguous_axes
from .grib_fields import Keys, Kind, Stock, is_spectral
from .grib_grids import grid_frame, plane_of
from .grib_layout import Layout, arrange, common_axes
from .grib_messages import Stray
from .obstacles import listed

VARYING = "GRIB_varying_keys"  # in JSON: for each such key, its value in each plane

# Other keys go to the root if every message has the same.
_OWN_KEYS = ("paramId", "shortName", "typeOfLevel", "stepType", "gridType", "uuidOfHGrid")
_MAIN_LEVELS = ("isobaricInhPa", "hybrid")  # on which a parameter keeps its bare name
_CODED_UNITS = re.compile(r"code.?table|flag|categor|boolean|\d ?=", re.IGNORECASE)
_LABELS = re.compile(r"\b(types?|categor\w+|flags?|mask|class\w*|codes?|land.use)\b", re.IGNORECASE)
_NO_UNITS = ("~", "-", "", "1", "unknown", "numeric", "dimensionless", "(0 - 1)", "proportion")
_PARAMETER_CODES = {
    1: ("table2Version", "indicatorOfParameter"),
    2: ("discipline", "parameterCategory", "parameterNumber"),
}
_NO_NAMES = (None, "unknown", "~")
_FEW_BYTES = 1 << 12  # deflate would save less than an index of chunks takes
_CHUNK_BYTES = 1 << 20  # unless a single field has more


def read(paths: Mapping[str, str], files: Files) -> Dataset:
    """As if they were one file. `paths` are local, by the name that the user knows."""
    stock = Stock()
    for name, path in paths.items():
        with reading(name):
            stock.add_file(name, path, files.open(grib_cells.open_file, path))
    dataset = Dataset()
    dataset.obstacles = {kind: _reason(its, len(paths) > 1) for kind, its in stock.strays.items()}
    if not stock.kinds:
        raise ValueError(f"cannot read {listed([*paths])}: {'; '.join(dataset.obstacles.values())}")
    # The largest come first, and so get the coordinates whose names have no number.
    kinds = sorted(stock.kinds.values(), key=lambda it: -len(it.fields))
    common = common_axes([(_level_type(it), it.fields) for it in kinds])
    arranged = []
    for kind, stem in zip(kinds, _stems(kinds)):
        shared = common | {"level": common.get(_level_type(kind), set())}
        for layout, suffix in zip(arrange(kind.fields, shared), ("", "_repeated")):
            arranged.append((stem + suffix, kind, layout))
    coordinates, frames, made = Coordinates(dataset), dict[bytes, Frame](), []
    ambiguous = ambiguous_axes([(_level_type(kind)[0], layout) for _, kind, layout in arranged])
    for stem, kind, layout in arranged:
        grid, (level_type, units, _) = stock.grids[kind.grid], _level_type(kind)
        if kind.grid not in frames:
            frames[kind.grid] = grid_frame(grid, kind.grid, coordinates, files)
        outer = coordinates.frame(layout, level_type, units, ambiguous)
        made.append((stem, _variable(kind, layout, grid.keys, outer, frames[kind.grid])))
    variables = {coordinates.free_name(stem): it for stem, it in made}
    dataset.groups[""] = {"Conventions": "CF-1.11"} | _take_common([*variables.values()])
    dataset.variables = {k: _deflated(it) for k, it in (dataset.variables | variables).items()}
    return dataset


def _deflated(variable: Variable) -> Variable:
    """The original was packed, so a plain file is not to spend eight bytes on each value."""
    if variable.nbytes < _FEW_BYTES or not variable.numeric:
        return variable
    chunks = shape_of(variable.boxes(most=_CHUNK_BYTES)[0])
    attrs = notes.added(variable.attrs, notes.STORAGE, chunks=chunks, codec=("zlib", 4), shuffle=1)
    return replace(variable, attrs=attrs)


def _reason(strays: list[tuple[str, Stray]], several: bool) -> str:
    path, (_, offset, cause) = strays[0]
    more = f" (and in {len(strays) - 1:,} more places)" * (len(strays) > 1)
    return f"at byte {offset:,}{f' of {path}' * several}, {cause}{more}"


def _key(kind: Kind, name: str) -> Any:
    return kind.fields[0].keys.get(name)


def _level_type(kind: Kind) -> tuple[str, str | None, int]:
    """Its name and units, and how many numbers make one."""
    name = _key(kind, "typeOfLevel")
    if name in _NO_NAMES:
        code = _key(kind, "typeOfFirstFixedSurface") or _key(kind, "indicatorOfTypeOfLevel")
        name = f"level_type_{code}" if code else "level"
    return _legal(name), kind.about["level_units"], len(kind.fields[0].position.level or ())


def _legal(name: str) -> str:
    return re.sub(r"\W", "_", name, flags=re.ASCII)


def _parameter(kind: Kind) -> str:
    for name in (kind.about.get("cfVarName"), kind.about.get("shortName")):
        if name not in _NO_NAMES:
            return _legal(name)
    codes = _PARAMETER_CODES[_key(kind, "edition")]
    return "_".join(["param", *(str(_key(kind, it)) for it in codes)])


def _stems(kinds: list[Kind]) -> list[str]:
    """The parameter's name, and then as much as it takes to tell its kinds apart."""
    stems = [*map(_parameter, kinds)]
    for details, unsaid in (
        ([_level_type(it)[0] for it in kinds], _MAIN_LEVELS),
        ([_key(it, "stepType") for it in kinds], ("instant", None)),
    ):
        seen = defaultdict[str, set[Any]](set)
        for stem, detail in zip(stems, details):
            seen[stem].add(detail)
        bare = {k: next((it for it in unsaid if it in its), None) for k, its in seen.items()}
        stems = [
            stem if len(seen[stem]) == 1 or detail == bare[stem] else _legal(f"{stem}_{detail}")
            for stem, detail in zip(stems, details)
        ]
    return stems


def _variable(kind: Kind, layout: Layout, grid: Keys, outer: Frame, inner: Frame) -> Variable:
    fields, index, plane = layout.fields, layout.planes, plane_of(grid)
    factor, described = grib_cells.common_factor(fields), _description(kind)
    attrs = described | {"_FillValue": np.float64("nan")}
    attrs |= {"scale_factor": factor} if factor else {}
    if coordinates := " ".join(outer.coordinates + inner.coordinates):
        attrs["coordinates"] = coordinates
    attrs |= {"grid_mapping": inner.mapping} if inner.mapping else {}
    return Variable(
        outer.dims + inner.dims,
        index.shape + plane.shape,
        np.dtype(float),
        partial(grib_cells.piece, fields, index, plane, factor),
        attrs | _key_attributes(layout, grid),
        grain=(1,) * index.ndim + plane.shape,
        fill=np.float64("nan"),
        # An error in each coefficient says little about the error at any place.
        exact=is_spectral(grid) or _holds_codes(kind, described),
        exact_chunks=grib_cells.exact_chunks(fields, index, prod(plane.shape), factor),
    )


def _description(kind: Kind) -> Attributes:
    about, known = kind.about, _key(kind, "paramId")
    attrs = {
        "long_name": about.get("name" if known else "parameterName"),
        "units": about.get("units" if known else "parameterUnits"),
        "standard_name": about.get("cfName"),
        "GRIB_shortName": about.get("shortName"),
    }
    # For a number that its tables lack, ecCodes gives that number.
    said = {k: it for k, it in attrs.items() if it and (known or not it.isdigit())}
    return {name: it for name, it in said.items() if it != "unknown"}


def _holds_codes(kind: Kind, attrs: Attributes) -> bool:
    units, name = attrs.get("units", ""), attrs.get("long_name", "")
    of_integers = kind.about.get("typeOfOriginalFieldValues") == 1
    if of_integers or _CODED_UNITS.search(units + kind.about.get("parameterUnits", "")):
        return True
    if units.lower() in _NO_UNITS and _LABELS.search(name):
        return True
    # Whole numbers of an unknown parameter may be codes too.
    return not _key(kind, "paramId") and not units and all(map(grib_cells.is_whole, kind.fields))


def _key_attributes(layout: Layout, grid: Keys) -> Attributes:
    fields, order = layout.fields, layout.planes.ravel().tolist()
    shared = {id(it.keys.maps[-1]): it.keys.maps[-1] for it in fields}.values()
    first, attrs, varying = dict(fields[0].keys), {}, {}
    changing = {name for it in fields for name in it.keys.maps[0]}
    for name in dict.fromkeys([*(name for it in shared for name in it), *sorted(changing)]):
        if name in layout.axes or name in layout.labels:
            continue
        sources = (it.keys for it in fields) if name in changing else shared
        if all(it.get(name) == first.get(name) for it in sources):
            attrs[name] = first[name]
        else:
            varying[name] = [fields[n].keys.get(name) if n >= 0 else None for n in order]
    found = {f"GRIB_{name}": _attribute(it) for name, it in (grid | attrs).items()}
    return found | ({VARYING: json.dumps(varying, separators=(",", ":"))} if varying else {})


def _attribute(value: Any) -> Any:
    if isinstance(value, str):  # not every format can hold a NUL
        return value.encode("unicode_escape").decode()
    if isinstance(value, tuple):
        return list(value) if isinstance(value[0], str) else np.array(value)
    return value


def _take_common(variables: list[Variable]) -> Attributes:
    """Each attribute costs netCDF about a hundred bytes, and a small field has only thousands."""
    own = {VARYING, *(f"GRIB_{it}" for it in _OWN_KEYS)}
    common = {
        name: value
        for name, value in variables[0].attrs.items()
        if name.startswith("GRIB_") and name not in own
        if all(name in it.attrs and np.array_equal(it.attrs[name], value) for it in variables)
    }
    for it in variables:
        for name in common:
            del it.attrs[name]
    return common
