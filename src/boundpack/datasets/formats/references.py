"""What refers to what in a dataset, and so which variables hold the data."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from math import prod
from posixpath import basename, dirname, join, normpath
from typing import NamedTuple

from . import conventions
from .conventions import Role, texts
from .dataset import REFERS, Dataset, Variable, scopes

_HORIZONTAL = re.compile(
    r"(grid_)?(latitude|longitude)|projection_[xy]_(angular_)?coordinate|(nav_)?(lat|lon)",
    re.IGNORECASE,
)
_DEGREES = re.compile(r"degrees?[_ ]?(north|n|east|e)", re.IGNORECASE)
_ANGLE = re.compile(r"(.*_)?(lat|lon|latitude|longitude)(_\w*)? (degree|radian)s?", re.IGNORECASE)
_LABELS = re.compile(r"(.*[ _])?(flag|binary_mask|number_of_observations)|area_type|region")
# A variable with one of these is part of a structure, whether or not another names it.
_STRUCTURAL = {"cf_role", "sample_dimension", "instance_dimension", "transformation_type"}
_CONTAINERS = {"grid_mapping_name", "topology_dimension", "geometry_type"}


class Link(NamedTuple):
    path: str  # of a variable, or of an obstacle that would be one
    role: Role = Role.PLACE
    attribute: str | None = None  # that of CF which states it


class Resolver:
    """Follows the references of one dataset."""

    def __init__(self, dataset: Dataset) -> None:
        self._dataset, self._paths = dataset, {*dataset.variables, *dataset.obstacles}
        self._external = {*" ".join(texts(dataset.groups[""].get("external_variables"))).split()}
        self._called = defaultdict[str, list[str]](list)  # variables, by their last name
        self._axes = defaultdict[str, list[str]](list)  # coordinate variables, by dimension
        self._along = defaultdict[str, list[str]](list)  # counts, indices and ids, by dimension
        self._members = defaultdict[str, list[str]](list)  # by group
        self._unnamed = defaultdict[str, list[str]](list)  # coordinates at large, by group
        for path, it in dataset.variables.items():
            self._index(path, it)
        for group, attrs in dataset.groups.items():
            for word in " ".join(texts(attrs.get("coordinates"))).split():  # as xarray writes
                self._unnamed[group] += filter(None, [self._find(word, group)])

    def _index(self, path: str, variable: Variable) -> None:
        group, name, attrs = dirname(path), basename(path), variable.attrs
        self._called[name].append(path)
        self._members[group].append(path)
        if variable.dims and basename(variable.dims[0]) == name:
            self._axes[variable.dims[0]].append(path)
        elif _is_horizontal(name, variable) or self._is_stray_time(variable):
            self._unnamed[group].append(path)
        if "instance_dimension" in attrs or str(attrs.get("cf_role")).endswith("_id"):
            for dimension in variable.dims[:1]:
                self._along[dimension].append(path)
        for dimension in self.dimensions(path, "sample_dimension"):
            self._along[dimension].append(path)

    def _is_stray_time(self, variable: Variable) -> bool:
        """Whether it dates a dimension that has no coordinate variable."""
        dims = variable.dims
        return is_time(variable) and len(dims) == 1 and dims[0] not in self._paths

    def dimensions(self, path: str, attribute: str) -> list[str]:
        """Those that an attribute of a variable names."""
        value = self._dataset.variables[path].attrs.get(attribute)
        names = [it.name for it in conventions.cf_mentions({attribute: value})]
        return [it for name in names if (it := self._dimension(name, dirname(path)))]

    def named_by(self, path: str, *attributes: str) -> list[str]:
        """The variables that these attributes of a variable name."""
        variables = self._dataset.variables
        links = self._by_attributes(path, variables[path])
        return [it.path for it in links if it.attribute in attributes and it.path in variables]

    def bounds(self, path: str) -> list[str]:
        """They have its units and its calendar, whether or not they say so."""
        return self.named_by(path, "bounds", "climatology", "edges", "bounds_tie_points")

    def containers(self) -> set[str]:
        """The variables that hold their meaning in attributes, as a grid mapping does."""
        variables = self._dataset.variables
        links = (it for path in variables for it in self._by_attributes(path, variables[path]))
        named = {it.path for it in links if it.role is Role.CONTAINER}
        small = {path: it for path, it in variables.items() if prod(it.shape) <= 1}
        return named | {path for path, it in small.items() if _CONTAINERS & it.attrs.keys()}

    def _dimension(self, name: str, group: str) -> str | None:
        return next((it for it in _candidates(name, group) if it in self._dataset.dimensions), None)

    def _find(self, name: str, group: str) -> str | None:
        return next((it for it in _candidates(name, group) if it in self._paths), None)

    def links(self, path: str) -> Iterator[Link]:
        """All that a variable needs at first hand, to be read."""
        variable = self._dataset.variables[path]
        for it in texts(variable.attrs.get(REFERS)):
            if it.removeprefix("/") in self._paths:
                yield Link(it.removeprefix("/"))
        for dimension in variable.dims:
            yield from self._of_dimension(dimension, dirname(path))
        yield from self._by_attributes(path, variable)
        yield from self._by_layout(path, variable)

    def _of_dimension(self, dimension: str, group: str) -> Iterator[Link]:
        """CF takes the nearest coordinate variable above, and else looks in other groups."""
        above = (join(scope, basename(dimension)) for scope in scopes(group))
        nearest = [it for it in above if it == dimension or self._is_axis(it, dimension)]
        found = [it for it in nearest if it in self._paths] or self._axes[dimension]
        yield from map(Link, [*found[:1], *self._along[dimension]])

    def _is_axis(self, path: str, dimension: str) -> bool:
        return (it := self._dataset.variables.get(path)) is not None and it.dims[:1] == (dimension,)

    def _by_attributes(self, path: str, variable: Variable) -> Iterator[Link]:
        group, variables = dirname(path), self._dataset.variables
        for name, role, attribute in conventions.cf_mentions(variable.attrs):
            if role is Role.DIMENSION:
                if dimension := self._dimension(name, group):
                    yield from self._of_dimension(dimension, group)
            elif found := self._find(name, group) or self._lateral(name, variable):
                target = variables.get(found)
                if role is Role.CONTAINER and target and not _may_be_container(target):
                    if attribute == "grid":  # models use it for "T" and "U" too
                        continue
                    role = Role.PLACE
                elif attribute == "formula_terms" and target and is_profile(target):
                    role = Role.PLACE
                yield Link(found, role, attribute)

    def _lateral(self, name: str, variable: Variable) -> str | None:
        """Some archives keep coordinates in a group of their own, and yet give no path."""
        if name in self._external:
            return None
        return next((it for it in self._called[name] if self._spans(variable, it)), None)

    def _spans(self, variable: Variable, path: str) -> bool:
        other = self._dataset.variables.get(path)
        return other is not None and {*other.dims} <= {*variable.dims}

    def _by_layout(self, path: str, variable: Variable) -> Iterator[Link]:
        group, name, attrs = dirname(path), basename(path), variable.attrs
        around = self._dataset.groups.get(group, {})
        places, fields = [*conventions.nexus_axes(attrs)], []
        if "NX_class" in around:
            places += [*texts(attrs.get("depends_on")), *conventions.corrections(name)]
            fields += conventions.nexus_fields(name, attrs)
        elif "dimorder" in attrs:
            places += conventions.corrections(name)
        signals = [it for key in ("signal", "auxiliary_signals") for it in texts(around.get(key))]
        if name in signals or "signal" in attrs:
            places += [*conventions.nexus_axes(around), *texts(around.get("mask"))]
            places += (f"/{it}" for it in self._members[group] if self._is_numbered_axis(it))
            fields.append("errors")
        for role, names in ((Role.PLACE, places), (Role.FIELD, fields)):
            paths = (normpath(join("/", group, it))[1:] for it in names)
            yield from (Link(it, role) for it in paths if it in self._paths)
        for other in conventions.geolocation(group):
            yield from map(Link, self._members[other])
        for scope in scopes(group):
            yield from (Link(it) for it in self._unnamed[scope] if self._spans(variable, it))

    def _is_numbered_axis(self, path: str) -> bool:
        return str(self._dataset.variables[path].attrs.get("axis")).isdigit()

    def describing(self) -> set[str]:
        """The variables that place or label cells."""
        variables, groups = self._dataset.variables, self._dataset.groups
        found = {
            link.path
            for path in variables
            for link in self.links(path)
            if link.role is not Role.FIELD
        }
        found.update(*self._axes.values(), *self._unnamed.values())
        found |= {path for path, it in variables.items() if _is_coordinate(it)}
        for group, attrs in groups.items():
            found |= {join(group, name) for name in conventions.nexus_axes(attrs)}
            found.update(self._members[group] if conventions.holds_no_data(attrs) else ())
        # NeXus keeps an array under two names, and notes the first as the target of both.
        targets = {path: texts(it.attrs.get("target"))[:1] for path, it in variables.items()}
        shared = {it for path in found for it in targets.get(path, ())}
        found |= {path for path, its in targets.items() if shared & {f"/{path}", *its}}
        return found & variables.keys()


def _candidates(name: str, group: str) -> list[str]:
    """The paths that an attribute in `group` may mean by `name`, the likeliest first."""
    if "/" in name:
        return [normpath(join("/", it, name)).lstrip("/") for it in scopes(group)]
    return [join(scope, name) for scope in scopes(group)]


def needed(dataset: Dataset, paths: Iterable[str]) -> set[str]:
    """These, and all the variables and obstacles without which they cannot be read."""
    resolver, found = Resolver(dataset), set(paths)
    waiting = list(found)
    while waiting:
        if (path := waiting.pop()) in dataset.variables:
            waiting += (new := {it.path for it in resolver.links(path)} - found)
            found |= new
    return found


def referred_to(dataset: Dataset, name: str) -> set[str]:
    return needed(dataset, [name])


def is_profile(variable: Variable) -> bool:
    return sum(length > 2 for length in variable.shape) <= 1


def is_time(variable: Variable) -> bool:
    return " since " in str(variable.attrs.get("units", "")).lower()


def _may_be_container(variable: Variable) -> bool:
    return all(n == 1 for n in variable.shape) or not _CONTAINERS.isdisjoint(variable.attrs)


def _is_horizontal(name: str, variable: Variable) -> bool:
    names = name, str(variable.attrs.get("standard_name"))
    units = str(variable.attrs.get("units")).strip()
    named = any(map(_HORIZONTAL.fullmatch, names)) or _ANGLE.fullmatch(f"{name} {units}")
    return bool(named or _DEGREES.fullmatch(units))


def _is_coordinate(variable: Variable) -> bool:
    attrs = variable.attrs
    return (
        is_time(variable)
        or str(attrs.get("axis")).upper() in tuple("XYZT")
        or str(attrs.get("standard_name")) == "time"
        or str(attrs.get("CLASS")) == "PALETTE"
        or not _STRUCTURAL.isdisjoint(attrs)
    )


def data_variables(dataset: Dataset) -> list[str]:
    """Those that hold measurements rather than describe them."""
    described = Resolver(dataset).describing()
    return [
        name
        for name, it in dataset.variables.items()
        if it.numeric and it.shape and name not in described
    ]


def is_spectral(grid_type: object) -> bool:
    """By GRIB's key `gridType`."""
    return str(grid_type) == "sh" or str(grid_type).endswith(("_sh", "_bf"))


def takes_general_bound(variable: Variable) -> bool:
    """Of a data variable."""
    if variable.exact is not None:
        return not variable.exact
    attrs = variable.attrs
    labels = (
        {"flag_values", "flag_masks", "flag_meanings"} & attrs.keys()
        or _LABELS.fullmatch(str(attrs.get("standard_name")))
        or str(attrs.get("IMAGE_SUBCLASS")) == "IMAGE_INDEXED"
    )
    return not labels and (variable.dtype.kind == "f" or variable.meaning.packing is not None)


def choices(dataset: Dataset) -> list[str]:
    """What a user may mean by "the array" of a file."""
    return data_variables(dataset) or [name for name, it in dataset.variables.items() if it.numeric]


def only_variable(dataset: Dataset) -> str:
    """For an output that holds one array."""
    names = list(dataset.variables) if len(dataset.variables) == 1 else choices(dataset)
    if not names:
        raise ValueError("the input has no variable that holds numbers")
    if len(names) > 1:
        raise ValueError(
            f"this output holds one array: choose one of {', '.join(names)} with --variable, "
            "or end OUT in .zarr or .nc to keep them all"
        )
    return names[0]
