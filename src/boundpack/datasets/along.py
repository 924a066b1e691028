"""Along which dimensions files with the same variables are joined, and in what order."""

import itertools
import warnings
from posixpath import basename, dirname

import numpy as np

from .agreement import same_values
from .formats import cf, references
from .formats.dataset import Dataset, Dimension
from .formats.files import Files
from .formats.references import Resolver
from .harmonise import Named

_COUNTS = ("node_count", "part_node_count")
_INDICES = ("instance_dimension", "compress", "node_dimensions", "face_dimensions")


def dimensions_to_join(family: Named, asked: str | None, files: Files) -> list[str]:
    """Several, if groups each have their own of one name, or if one counts the cells of another.

    It is new if no file has it.
    """
    first = next(iter(family.values()))
    used = {path for it in first.variables.values() for path in it.dims}
    paths, ties = [path for path in first.dimensions if path in used], _ties(first)
    if asked is None:
        found = _candidates(family, paths, files)
        names = {basename(path) for path in found}
        if len(names) != 1 and not (found and {*found} <= {*_tied(found[:1], ties)}):
            hint = (
                f"they differ along {' and '.join(sorted(names))}"
                if names
                else "it may be a new one"
            )
            raise ValueError(f"name the dimension to join the files along with concat_dim=: {hint}")
        asked = basename(found[0])
    along = _tied([path for path in paths if asked in (path, basename(path))], ties) or [asked]
    for file, dataset in family.items():
        if {*along} & dataset.dimensions.keys() != {*along} & first.dimensions.keys():
            raise ValueError(f"only some of the files have the dimension {asked}: see {file}")
    for path, name in _indexed(first).items():
        if path in along:
            raise ValueError(
                f"cannot join along {path}: {name} numbers the cells of that dimension, in each "
                "file from the start; name another with concat_dim=, or compress the files apart"
            )
    return along


def _candidates(family: Named, paths: list[str], files: Files) -> list[str]:
    """The dimensions that differ, else those that are unlimited, else the scalar times."""
    first, *others = family.values()

    def changes(name: str) -> bool:
        ours = first.variables.get(name)
        return any(ours and not same_values(ours, it.variables[name], files) for it in others)

    def differs(path: str) -> bool:
        lengths = {it.dimensions.get(path, Dimension(-1)).length for it in family.values()}
        return len(lengths) > 1 or changes(path)

    times = [k for k, it in first.variables.items() if not it.shape and references.is_time(it)]
    return (
        [*filter(differs, paths)]
        or [path for path in paths if first.dimensions[path].unlimited]
        or [*filter(changes, times)]
    )


def _ties(dataset: Dataset) -> list[set[str]]:
    """Dimensions that grow together: those of a contiguous ragged array, or of geometries."""
    resolver, variables, ties = Resolver(dataset), dataset.variables, []
    for name, it in variables.items():
        if samples := resolver.dimensions(name, "sample_dimension"):
            ties.append({*samples, *it.dims[:1]})
        if "node_count" in it.attrs:
            parts = resolver.named_by(name, *_COUNTS, "node_coordinates")
            ties.append({path for part in parts for path in variables[part].dims[-1:]})
    return ties


def _tied(paths: list[str], ties: list[set[str]]) -> list[str]:
    found = list(paths)
    for path in found:
        found += sorted({it for tie in ties if path in tie for it in tie} - {*found})
    return found


def _indexed(dataset: Dataset) -> dict[str, str]:
    """The dimensions into which a variable points by number, and that variable."""
    resolver, variables, found = Resolver(dataset), dataset.variables, dict[str, str]()
    for name, it in variables.items():
        paths = [path for key in _INDICES for path in resolver.dimensions(name, key)]
        if tables := [key for key in it.attrs if key.endswith("_connectivity")]:
            for part in resolver.named_by(name, *tables):
                paths += variables[part].dims
            for part in resolver.named_by(name, "node_coordinates"):
                paths += variables[part].dims[-1:]
        for part in resolver.named_by(name, "tie_point_mapping"):
            paths += variables[part].dims
        found |= dict.fromkeys(paths, name)
    return found


def order(family: Named, path: str, files: Files) -> list[str]:
    """By their coordinate, if it tells them apart; otherwise as they were given."""
    variables = next(iter(family.values())).variables
    scalars = [
        k for k, it in variables.items() if dirname(k) and basename(k) == path and not it.dims
    ]
    name = path if path in variables or not scalars else scalars[0]
    if name not in variables or not variables[name].numeric or len(variables[name].shape) > 1:
        return list(family)
    spans, falling = {}, False
    for file, dataset in family.items():
        coordinate = cf.physical(cf.unsigned(dataset.variables[name]))
        values = np.ravel(coordinate.read(files))
        values = values[np.isfinite(values) & ~coordinate.meaning.missing.where(values)]
        if values.size:
            spans[file] = values.min().item(), values.max().item()
            falling |= bool(values[-1] < values[0])
    rising = sorted(spans, key=spans.__getitem__)
    if all(spans[a][1] < spans[b][0] for a, b in itertools.pairwise(rising)):
        return [*rising[:: -1 if falling else 1], *(file for file in family if file not in spans)]
    warnings.warn(
        f"the files' values of {path} overlap or repeat, so they are joined in the order given; "
        "if they are members of an ensemble, name a new dimension with concat_dim=",
        stacklevel=2,
    )
    return list(family)
