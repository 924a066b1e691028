"""What refers to what in a dataset, and so which variables hold the data."""

import re
from collections.abc import Iterator
from posixpath import dirname
from typing import Any

from .dataset import REFERS, Dataset, Variable

_REFERENCES = ("coordinates", "bounds", "climatology", "grid_mapping", "cell_measures")
_COORDINATE_NAMES = ("latitude", "longitude", "time", "grid_latitude", "grid_longitude")
_DEGREES = re.compile(r"degrees?[_ ]?(north|n|east|e)", re.IGNORECASE)


def referred_to(dataset: Dataset, name: str) -> Iterator[str]:
    """The variables that say where the cells of this one lie."""
    variable, group = dataset.variables[name], dirname(name)
    yield from (path for path in variable.dims if path in dataset.variables)
    listed = variable.attrs.get(REFERS, [])  # netCDF gives a list of one as text
    for path in [listed] if isinstance(listed, str) else listed:
        if (path := str(path).removeprefix("/")) in dataset.variables:
            yield path
    for attribute in (*_REFERENCES, "formula_terms"):
        for word in _words(variable.attrs.get(attribute)):
            if (path := dataset.find(word.removesuffix(":"), group)) is None:
                continue
            # A formula's other terms are fields, such as the surface pressure.
            if attribute != "formula_terms" or is_profile(dataset.variables[path]):
                yield path


def _words(value: Any) -> list[str]:
    texts = value if isinstance(value, list) else [value]
    return [word for text in texts if isinstance(text, str) for word in text.split()]


def is_profile(variable: Variable) -> bool:
    return sum(length > 2 for length in variable.shape) <= 1


def is_time(variable: Variable) -> bool:
    return " since " in str(variable.attrs.get("units", "")).lower()


def _is_coordinate(variable: Variable) -> bool:
    attrs = variable.attrs
    return (
        is_time(variable)
        or str(attrs.get("axis")).upper() in tuple("XYZT")
        or str(attrs.get("standard_name")) in _COORDINATE_NAMES
        or bool(_DEGREES.fullmatch(str(attrs.get("units")).strip()))
    )


def data_variables(dataset: Dataset) -> list[str]:
    """Those that hold measurements rather than describe them."""
    described = {path for name in dataset.variables for path in referred_to(dataset, name)}
    for group, attrs in dataset.groups.items():
        described |= {dataset.find(word, group) or "" for word in _words(attrs.get("coordinates"))}
    return [
        name
        for name, it in dataset.variables.items()
        if it.numeric and it.shape and name not in described and not _is_coordinate(it)
    ]


def takes_general_bound(variable: Variable) -> bool:
    """Of a data variable."""
    if variable.exact is not None:
        return not variable.exact
    flags = {"flag_values", "flag_masks"} & variable.attrs.keys()
    return not flags and (variable.dtype.kind == "f" or variable.meaning.packing is not None)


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
