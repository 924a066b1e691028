"""From what the user names to one dataset."""

import os
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ..array.boxes import Shape
from ..array.dtypes import DType
from ..formats import catalogue, cf
from ..formats.dataset import Dataset
from ..formats.files import Files
from ..formats.signatures import identify
from .join import join


@dataclass(frozen=True)
class Choice:
    """What to take of the inputs, and how to read them."""

    variables: Sequence[str] = ()
    exclude: Sequence[str] = ()
    concat_dim: str | None = None
    shape: Shape | None = None
    dtype: DType | None = None


def expand(locations: Sequence[str], raw: bool = False) -> list[str]:
    """A folder stands for the files in it."""
    found = []
    for location in locations:
        if not os.path.isdir(location) or identify(location) != "folder":
            found.append(location)
            continue
        names = sorted(name for name in os.listdir(location) if not name.startswith("."))
        kinds = {(path := os.path.join(location, name)): identify(path) for name in names}
        taken = [
            k for k, it in kinds.items() if (it != "folder" if raw else catalogue.readable(it))
        ]
        if not taken:
            raise ValueError(f"{location} is a directory with no file in a known format")
        if others := [os.path.basename(path) for path in kinds if path not in taken]:
            warnings.warn(f"left out of {location}: {listed(others)}", stacklevel=2)
        found += taken
    return found


def listed(names: Sequence[str], most: int = 12) -> str:
    return ", ".join(names[:most]) + f" and {len(names) - most} more" * (len(names) > most)


def load(locations: Sequence[str], files: Files, choice: Choice) -> tuple[Dataset, str]:
    """The joined dataset, and the first file's format."""
    paths = expand(locations, raw=choice.dtype is not None)
    if not paths:
        raise ValueError("there is no input")
    if len({os.path.realpath(path) for path in paths}) < len(paths):
        raise ValueError("an input is named twice")
    found = [catalogue.read(path, files, choice.shape, choice.dtype) for path in paths]
    datasets = [dataset for dataset, _ in found]
    check_names(datasets, [*choice.variables, *choice.exclude])
    chosen = {path: select(dataset, choice) for path, dataset in zip(paths, datasets)}
    return join(
        {k: v for k, v in chosen.items() if v.variables} or chosen, choice.concat_dim, files
    ), found[0][1]


def check_names(datasets: Sequence[Dataset], names: Sequence[str]) -> None:
    for name in names:
        if not any(dataset.matching(name) for dataset in datasets):
            known = dict.fromkeys(it for dataset in datasets for it in cf.choices(dataset))
            raise ValueError(f"the input has no variable {name!r}: it has {listed([*known])}")


def select(dataset: Dataset, choice: Choice) -> Dataset:
    """The chosen variables come with their coordinates."""
    wanted = [path for name in choice.variables for path in dataset.matching(name)]
    for name in wanted:
        wanted += {*cf.referred_to(dataset, name)} - {*wanted}
    dropped = {path for name in choice.exclude for path in dataset.matching(name)}
    variables = {
        name: variable
        for name, variable in dataset.variables.items()
        if (name in wanted or not choice.variables) and name not in dropped
    }
    return replace(dataset, variables=variables)


def only_variable(dataset: Dataset, names: Sequence[str]) -> str:
    """For an output that holds one array. A name is first taken as a whole path."""
    if len(names) > 1:
        raise ValueError("this output holds one array: for several, end OUT in .zarr or .nc")
    if not names:
        return cf.only_variable(dataset)
    paths = dataset.matching(f"/{names[0]}") or dataset.matching(names[0])
    if len(paths) != 1:
        raise ValueError(f"--variable must name one variable, such as {listed(paths)}")
    return paths[0]
