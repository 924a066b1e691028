"""Names that a format would change, merge or take for its own."""

import warnings
from collections.abc import Callable, Collection, Container
from posixpath import basename

from .dataset import Attributes, Dataset


def free_name(name: str, taken: Container[str], suffix: str = "_") -> str:
    while name in taken:
        name += suffix
    return name


def without_zeros(name: str) -> str:
    """A C library would end the name at the first."""
    return name.replace("\0", "_")


def unfit_names(
    format: str, dataset: Dataset, unfit: Callable[[str], bool], other: str
) -> dict[str, str]:
    """Variables, groups and dimensions are never renamed, since others refer to them by name."""
    return {
        path: f"{format} cannot hold the name {basename(path)!a}: rename it, or write a {other}"
        for path in (*dataset.groups, *dataset.variables, *dataset.dimensions)
        if path and unfit(basename(path))
    }


def rename_attributes(
    format: str,
    attrs: Attributes,
    owner: str,
    reserved: Collection[str],
    spell: Callable[[str], str] = str,
) -> Attributes:
    """Each value stays, under the nearest free name. `spell` gives a name as the format has it."""
    renamed, taken = {}, {*reserved, *attrs}
    for name, value in attrs.items():
        if (new := spell(str(name))) != name or name in reserved:
            taken.add(new := free_name(new, taken))
            warnings.warn(
                f"{format} refuses the attribute {name!a} of /{owner}: it is now {new!a}",
                stacklevel=2,
            )
        renamed[new] = value
    return renamed
