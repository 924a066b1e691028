"""The plane in which a variable is best seen, and the coordinates that place its cells."""

import re
from posixpath import basename
from typing import NamedTuple

from .formats import references
from .formats.conventions import Role
from .formats.dataset import Dataset, Variable

_EASTWARD = re.compile(
    r"degrees?[_ ]?(east|e)|(.*_)?(c|t|u|v|x)?lon(g|gitude)?(_.*|cell)?|projection_x_.*|x",
    re.IGNORECASE,
)
_NORTHWARD = re.compile(
    r"degrees?[_ ]?(north|n)|(.*_)?(c|t|u|v|x)?lat(itude)?(_.*|cell)?|projection_y_.*|y",
    re.IGNORECASE,
)
_SHORT = 4  # an axis of no more cells holds components, such as colours


class Plane(NamedTuple):
    axes: tuple[int, ...]  # the one that runs upward, if there are two, and the one across
    across: str | None  # the paths of the coordinates to draw it on
    upward: str | None
    coordinates: list[str]  # all that the variable has, those of its dimensions first


def planes(dataset: Dataset) -> dict[str, Plane]:
    resolver = references.Resolver(dataset)
    return {
        name: _plane(dataset, it, _coordinates(dataset, resolver, name))
        for name, it in dataset.variables.items()
    }


def _coordinates(dataset: Dataset, resolver: references.Resolver, name: str) -> list[str]:
    dims, variables = dataset.variables[name].dims, dataset.variables
    links = (it for it in resolver.links(name) if it.attribute in (None, "coordinates"))
    paths = dict.fromkeys(it.path for it in links if it.role is Role.PLACE and it.path != name)
    return [
        path
        for path in paths
        if (it := variables.get(path)) and sorted(it.dims) == sorted({*it.dims} & {*dims})
    ]


def _plane(dataset: Dataset, variable: Variable, coordinates: list[str]) -> Plane:
    """A map if there is one, and otherwise along the last two long axes."""

    def axes_of(path: str) -> list[int]:
        axes = map(variable.dims.index, dataset.variables[path].dims)
        return [axis for axis in axes if variable.shape[axis] > 1]

    numeric = [it for it in coordinates if dataset.variables[it].numeric and axes_of(it)]
    # Bare indices, as some ocean models have beside their longitudes, come last.
    measured = sorted(numeric, key=lambda it: "units" not in dataset.variables[it].attrs)
    east, north = (
        [it for it in measured if _direction(it, dataset.variables[it]) is direction]
        for direction in (_EASTWARD, _NORTHWARD)
    )
    for across, upward in zip(east, north):
        axes = tuple(dict.fromkeys([*axes_of(upward), *axes_of(across)]))
        if len(axes) <= 2:
            return Plane(axes, across, upward, coordinates)
    long = [axis for axis, length in enumerate(variable.shape) if length > _SHORT]
    axes = tuple(long or [axis for axis, length in enumerate(variable.shape) if length > 1])[-2:]
    own = [next((it for it in numeric if axes_of(it) == [axis]), None) for axis in axes]
    *_, above, along = None, None, *own
    return Plane(axes, along, above, coordinates)


def _direction(path: str, variable: Variable) -> re.Pattern[str] | None:
    """Attributes count before the name."""
    texts = [*(variable.attrs.get(it) for it in ("units", "standard_name", "axis")), basename(path)]
    found = (it for text in texts for it in (_EASTWARD, _NORTHWARD) if it.fullmatch(str(text)))
    return next(found, None)
