"""The attributes and layouts by which conventions name what belongs to a variable.

CF, UGRID, SGRID, NeXus, HDF-EOS and MINC. `references` resolves the names.
"""

import re
from collections.abc import Iterator
from enum import Enum, auto
from typing import Any, NamedTuple

from .dataset import Attributes


class Role(Enum):
    PLACE = auto()  # it places or labels cells
    CONTAINER = auto()  # likewise, but by its attributes, as a grid mapping does
    FIELD = auto()  # it belongs to them, but holds measurements of its own
    DIMENSION = auto()  # the name is a dimension's


class Mention(NamedTuple):
    name: str
    role: Role
    attribute: str


_ROLES = {
    **dict.fromkeys(("coordinates", "bounds", "climatology", "edges", "cell_measures"), Role.PLACE),
    **dict.fromkeys(("formula_terms", "aggregated_data", "nodes", "interior_ring"), Role.PLACE),
    **dict.fromkeys(("node_count", "part_node_count", "volume_shape_type"), Role.PLACE),
    **dict.fromkeys(("tie_point_mapping", "bounds_tie_points"), Role.PLACE),
    **dict.fromkeys(("interpolation_parameters", "location_index_set"), Role.PLACE),
    **dict.fromkeys(("grid_mapping", "coordinate_interpolation"), Role.CONTAINER),
    **dict.fromkeys(("geometry", "mesh", "grid", "quantization"), Role.CONTAINER),
    **dict.fromkeys(("compress", "dimensions", "instance_dimension"), Role.DIMENSION),
    "sample_dimension": Role.DIMENSION,
    **dict.fromkeys(("ancillary_variables", "quality_flag"), Role.FIELD),
}
_MESH = re.compile(r"(node|edge\d?|face\d?|volume)_coordinates|\w+_connectivity")
_MESH_DIMENSIONS = re.compile(r"(node|edge\d?|face\d?|volume|vertical)_dimensions?")
_WORD = re.compile(r"([^\s,]+?)(:|(?=[\s,]|$))")
_CHANGING_TERMS = ("ps", "eta")  # of a formula: the surface's pressure and the sea's height

_NEXUS_FIELDS = ("uncertainties", "resolutions")
_NEXUS_GEOMETRY = re.compile(
    r"NX(\w*geometry|transformations|translation|orientation|shape|quadric)"
)
_EOS = re.compile(r"(.*)/(?:Data|Profile)[ _]Fields")


def texts(value: Any) -> list[str]:
    values = value if isinstance(value, list | tuple) else [value]
    return [it for it in values if isinstance(it, str)]


def role_of(attribute: str) -> Role | None:
    if _MESH.fullmatch(attribute):
        return Role.PLACE
    return Role.DIMENSION if _MESH_DIMENSIONS.fullmatch(attribute) else _ROLES.get(attribute)


def cf_mentions(attrs: Attributes) -> Iterator[Mention]:
    """With UGRID's and SGRID's. A value is a list of names, or of the form "key: name name"."""
    for attribute, value in attrs.items():
        if not (role := role_of(str(attribute))):
            continue
        key = None
        for word, colon in _WORD.findall(" ".join(texts(value))):
            if colon:
                key = word
                if attribute == "coordinate_interpolation":  # "lat: lon: method"
                    yield Mention(word, Role.PLACE, attribute)
                elif role in (Role.CONTAINER, Role.DIMENSION):  # "crs: x y"
                    yield Mention(word, role, attribute)
            elif key and attribute == "grid_mapping":
                yield Mention(word, Role.PLACE, attribute)
            elif key in _CHANGING_TERMS and attribute == "formula_terms":
                yield Mention(word, Role.FIELD, attribute)
            else:
                yield Mention(word, role, attribute)


def nexus_axes(attrs: Attributes) -> Iterator[str]:
    """That a group or a field names. Old files part the names with colons or commas."""
    for attribute, value in attrs.items():
        if attribute == "axes" or str(attribute).endswith("_axes"):
            yield from (it for text in texts(value) for it in re.findall(r"[^\s,:\[\]]+", text))
        elif str(attribute).endswith("_indices"):
            yield attribute.removesuffix("_indices")


def nexus_fields(name: str, attrs: Attributes) -> list[str]:
    """The names that a field's uncertainties may have."""
    return [f"{name}_errors", *(it for key in _NEXUS_FIELDS for it in texts(attrs.get(key)))]


def corrections(name: str) -> list[str]:
    """The names of what NeXus and MINC keep beside an array, to mask or to scale its cells."""
    return [name + it for it in ("_mask", "_scaling_factor", "_offset", "-min", "-max")]


def holds_no_data(group: Attributes) -> bool:
    """Whether a group is a piece of NeXus's geometry, or the index of a table of PyTables."""
    return str(group.get("CLASS")) == "INDEX" or bool(
        _NEXUS_GEOMETRY.fullmatch(str(group.get("NX_class")))
    )


def geolocation(group: str) -> list[str]:
    """The groups that place the fields of an HDF-EOS swath or grid, and describe them."""
    if not (match := _EOS.fullmatch(group)):
        return []
    return [
        it.replace(" ", blank)
        for it in (f"{match[1]}/Geolocation Fields", "HDFEOS INFORMATION")
        for blank in " _"
    ]
