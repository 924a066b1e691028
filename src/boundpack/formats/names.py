"""Names that a format would change, merge or take for its own."""

import warnings
from collections.abc import Callable, Collection, Iterable
from posixpath import basename

from .dataset import Attributes


def refuse_names(format: str, paths: Iterable[str], unfit: Callable[[str], bool]) -> None:
    """Variables, groups and dimensions are never renamed, since others refer to them by name."""
    for path in paths:
        if path and unfit(basename(path)):
            raise ValueError(
                f"{format} cannot hold the name {path!a}: rename it, or use another format"
            )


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
            while new in taken:
                new += "_"
            taken.add(new)
            warnings.warn(
                f"{format} refuses the attribute {name!a} of /{owner}: it is now {new!a}",
                stacklevel=2,
            )
        renamed[new] = value
    return renamed
