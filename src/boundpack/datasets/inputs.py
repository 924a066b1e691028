"""From what the user names to one dataset."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from posixpath import basename, dirname

from .. import remote
from .._util.boxes import Shape
from .._util.dtypes import DType
from .folders import list_inputs, partly_taken
from .formats import catalogue, references
from .formats.dataset import Dataset, scopes
from .formats.files import Files
from .formats.obstacles import listed, refuse
from .join import join


@dataclass(frozen=True)
class Choice:
    """What to take of the inputs, and how to read them."""

    variables: Sequence[str] = ()
    exclude: Sequence[str] = ()
    concat_dim: str | None = None
    shape: Shape | None = None
    dtype: DType | None = None


@remote.hiding_credentials()
def load(
    locations: Sequence[str], files: Files, choice: Choice, copy: str | None = None
) -> tuple[Dataset, str]:
    """The joined dataset, and the first file's format.

    A folder stands for the files in it, but for the `copy` that was made of them.
    """
    contents = list_inputs(locations, choice.exclude, raw=choice.dtype is not None)
    named, own = {*map(remote.as_path, locations)}, copy and remote.canonical(copy)
    paths = [it for it in contents.files if it in named or remote.canonical(it) != own]
    if not paths:
        raise ValueError("there is no input")
    seen: dict[str, str] = {}
    for path in paths:
        if (real := remote.canonical(path)) in seen:
            raise ValueError(f"an input is named twice, as {seen[real]} and {path}")
        seen[real] = path
    refuse(dict.fromkeys(contents.hidden, "it is hidden, yet holds arrays"), "would be left out")
    if choice.concat_dim is None:
        found = catalogue.read_all(paths, files, choice.shape, choice.dtype)
    else:
        found = {path: catalogue.read(path, files, choice.shape, choice.dtype) for path in paths}
    companions = [it for dataset, _ in found.values() for it in dataset.companions]
    # What another file has taken in, such as a mask or a virtual dataset's source, is no input.
    taken = set(map(remote.canonical, companions))
    datasets = {
        path: dataset
        for path, (dataset, _) in found.items()
        if path in named or remote.canonical(path) not in taken
    } or {path: dataset for path, (dataset, _) in found.items()}
    others = [it for it in contents.others if remote.canonical(it) not in taken]
    refuse(dict.fromkeys(others, "it is in no format of arrays"), "would be left out")
    everything = [dataset for dataset, _ in found.values()]
    check_names([*datasets.values()], choice.variables)
    check_excluded(everything, [it for it in choice.exclude if it not in contents.excluded])
    chosen = {path: select(dataset, choice) for path, dataset in datasets.items()}
    if len(chosen) < len(found) and not choice.variables:
        hdf5 = {k: select(it, choice) for k, (it, kind) in found.items() if kind == "HDF5"}
        refuse(partly_taken(hdf5, chosen), "would be left out")
    for path, dataset in chosen.items():
        pooled = found[path][1] == "GRIB" and len(found) < len(paths)  # its reasons name the file
        refuse(dataset.obstacles, f"of {'the inputs' if pooled else path} cannot be copied")
    # A file with nothing but attributes stays, unless the user has chosen what to take.
    bare = {k for k, it in datasets.items() if not (it.variables or choice.variables)}
    kept = {k: it for k, it in chosen.items() if it.variables or k in bare}
    joined = join(kept or chosen, choice.concat_dim, files)
    return replace(joined, companions=companions), found[next(iter(datasets))][1]


def check_names(datasets: Sequence[Dataset], names: Sequence[str]) -> None:
    for name in names:
        if not any(_meant(name, [*it.variables, *it.obstacles]) for it in datasets):
            known = dict.fromkeys(it for dataset in datasets for it in references.choices(dataset))
            raise ValueError(f"the input has no variable {name!r}: it has {listed([*known])}")


def check_excluded(datasets: Sequence[Dataset], names: Sequence[str]) -> None:
    """These may be groups too."""
    groups = [path for it in datasets for path in _containers(it)]
    check_names(datasets, [name for name in names if not _meant(name, groups)])


def _containers(dataset: Dataset) -> set[str]:
    """Its groups, and the folders that hold what cannot be read."""
    folders = (it for path in dataset.obstacles for it in scopes(dirname(path.strip("/"))))
    return {*dataset.groups, *folders} - {""}


def _meant(name: str, paths: Iterable[str]) -> list[str]:
    """A path means one of them, and a bare name those so called in any group."""
    if "/" in name:
        return [path for path in paths if path == name.removeprefix("/")]
    return [path for path in paths if basename(path) == name]


def select(dataset: Dataset, choice: Choice) -> Dataset:
    """The chosen variables come with all that they refer to. A group is excluded whole."""
    paths = [*dataset.variables, *dataset.obstacles]
    wanted = [path for name in choice.variables for path in _meant(name, paths)]
    everything = [*filter(None, (*paths, *_containers(dataset)))]
    named = {path for name in choice.exclude for path in _meant(name, everything)}
    dropped = {path for path in everything if named.intersection(scopes(path))}
    kept = (references.needed(dataset, wanted) if choice.variables else set(paths)) - dropped
    return replace(
        dataset,
        groups={path: it for path, it in dataset.groups.items() if path not in dropped},
        dimensions={k: it for k, it in dataset.dimensions.items() if dirname(k) not in dropped},
        variables={name: it for name, it in dataset.variables.items() if name in kept},
        obstacles={name: it for name, it in dataset.obstacles.items() if name in kept},
    )


def only_variable(dataset: Dataset, names: Sequence[str]) -> str:
    """For an output that holds one array. A name is first taken as a whole path."""
    if len(names) > 1:
        raise ValueError("this output holds one array: for several, end OUT in .zarr or .nc")
    if not names:
        return references.only_variable(dataset)
    paths = dataset.matching(f"/{names[0]}") or dataset.matching(names[0])
    if len(paths) != 1:
        raise ValueError(f"--variable must name one variable, such as {listed(paths)}")
    return paths[0]
