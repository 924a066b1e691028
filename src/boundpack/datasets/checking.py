"""Checks a compressed file against its originals: every value, attribute and dimension."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from .._util.progress import Progress
from ..array import api
from .asked import OTHERS, Asked
from .bounds import Decision, assign, components, fitted, with_thresholds
from .compare import Comparison, Holds, compare
from .descriptions import dataset_faults
from .formats import catalogue, channels, references, stream, tiff_mask
from .formats.bound import Bound
from .formats.dataset import Dataset, Variable
from .formats.files import Files
from .formats.loss import loss_of
from .formats.signatures import identify
from .inputs import Choice, only_variable
from .planes import Plane, planes
from .runners import Runner
from .times import comparable

_DATASETS = ("Zarr", "HDF5", "netCDF 3")  # in any other file, a lone array takes any bound
_ONE_ARRAY = ("boundpack", "npy", "raw", "NIfTI", "PNG")

Pairs = dict[str, tuple[Variable, Variable | None]]


@dataclass(frozen=True)
class Report:
    rows: list[Comparison]
    faults: list[str]  # of the dataset as a whole; each row has its own
    original: Dataset  # it can be read, like the pairs, while the check's files are open
    pairs: Pairs
    planes: dict[str, Plane]  # if the check was detailed

    @property
    def held(self) -> bool:
        return not self.faults and all(row.held for row in self.rows)

    @property
    def not_compared(self) -> list[str]:
        """The other data variables, if the copy holds one array."""
        return [it for it in references.data_variables(self.original) if it not in self.pairs]


def check(
    original: Dataset,
    original_kind: str,
    compressed: str,
    choice: Choice,
    asked: Asked,
    models: Sequence[str],
    files: Files,
    run: Runner,
    progress: Progress,
    detailed: bool = False,
    declared_too: bool = False,
) -> Report:
    """Against the bounds that are `asked`, or if there are none, those that the copy declares.

    If `declared_too`, only the maps, slices and thresholds of the former count, beside the latter.

    The original and its kind are as `load` gives them. If `detailed`, each row has its `details`,
    which about double the time.
    """
    copy, kind = _read_copy(compressed, choice, models, files)
    if not any(map(channels.share_of, copy.variables.values())):
        original = channels.reunited(original)
    if kind in ("npy", "raw", "NIfTI"):
        original = tiff_mask.applied(original, files)
    if kind == "NIfTI":
        from .formats import nifti

        original = nifti.as_written(original)
    noted = stream.original_name(compressed, files) if kind == "boundpack" else None
    original, copy, rounding = comparable(original, copy)
    lone = kind in _ONE_ARRAY or (kind in catalogue.IMAGES and kind != original_kind)
    pairs = _pairs(original, copy, lone, choice.variables, noted)
    holds, faults = _what_it_holds(kind, original_kind), []
    if holds >= Holds.ATTRIBUTES:
        faults = list(dataset_faults(original, copy, holds is Holds.ALL))
    binding = bool(asked.everything) and not declared_too
    decided = _decided(original, pairs, asked, kind, binding)
    seen = planes(original) if detailed else {}
    axes = {name: it.axes for name, it in seen.items()}
    rows = list(compare(pairs, decided, binding, rounding, holds, axes, files, run, progress))
    return Report(rows, faults, original, pairs, seen)


def _decided(
    original: Dataset, pairs: Pairs, asked: Asked, kind: str, binding: bool
) -> dict[str, Decision]:
    alone = len(pairs) == 1 and kind not in _DATASETS
    if alone:  # a stream takes a bound on the counts of times
        times = {k: components(it)[0] for k, (it, _) in pairs.items() if it.dtype.kind in "mM"}
        original = replace(original, variables=original.variables | times)
    if alone and asked.bounds.keys() == {OTHERS}:
        bound = asked.bounds[OTHERS]
        taking = {k: Decision(bound if it.codable else Bound()) for k, (it, _) in pairs.items()}
        decided = fitted(original, taking, asked)
    else:
        coded = any(it and it.is_complex and loss_of(it) for _, it in pairs.values())
        decided = assign(original, asked, complex_too=alone or coded or kind == "Zarr")
    if binding:
        return decided
    thresholds = asked.thresholds_in(original)
    for name, (ours, _) in pairs.items():
        varies = decided[name].bound.map or decided[name].bound.per
        detailed = decided[name] if varies else Decision()
        bound = with_thresholds(detailed.bound, thresholds[name], ours)
        decided[name] = detailed._replace(bound=bound)
    return decided


def _read_copy(
    location: str, choice: Choice, models: Sequence[str], files: Files
) -> tuple[Dataset, str]:
    if (kind := identify(location)) == "boundpack":
        return stream.read(location, files, partial(api.open, model=tuple(models) or None)), kind
    return catalogue.read(location, files, *((choice.shape, choice.dtype) if kind is None else ()))


def _what_it_holds(kind: str, original_kind: str) -> Holds:
    if kind in _DATASETS:
        return Holds.ALL
    if kind in ("npy", "raw"):
        return Holds.VALUES
    return Holds.ATTRIBUTES if kind in ("boundpack", original_kind) else Holds.MISSING_CELLS


def _pairs(
    original: Dataset, copy: Dataset, lone: bool, names: Sequence[str], noted: str | None
) -> Pairs:
    """A file of one array stands for the variable that it was made from, if it may be `lone`."""
    if not lone or len(copy.variables) != 1:
        return {k: (it, copy.variables.get(k)) for k, it in original.variables.items()}
    name = only_variable(original, names or [f"/{noted}"] * (noted in original.variables))
    return {name: (original.variables[name], next(iter(copy.variables.values())))}
