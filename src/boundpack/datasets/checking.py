"""Checks a compressed file against its originals: every value, attribute and dimension."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from .._util.progress import Progress
from ..array import api
from .bounds import OTHERS, Bound, Decision, assign
from .compare import Comparison, Holds, compare
from .descriptions import dataset_faults
from .formats import catalogue, channels, references, stream, tiff_mask
from .formats.dataset import Dataset, Variable
from .formats.files import Files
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
    bounds: Mapping[str, Bound],
    models: Sequence[str],
    files: Files,
    run: Runner,
    progress: Progress,
    detailed: bool = False,
) -> Report:
    """Against `bounds`, or if there are none, against those that the copy declares.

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
    asked = assign(original, bounds) if bounds else None
    if bounds.keys() == {OTHERS} and len(pairs) == 1 and kind not in _DATASETS:
        numeric = all(it.numeric for it, _ in pairs.values())
        asked = dict.fromkeys(pairs, Decision(bounds[OTHERS] if numeric else Bound()))
    seen = planes(original) if detailed else {}
    axes = {name: it.axes for name, it in seen.items()}
    rows = list(compare(pairs, asked, rounding, holds, axes, files, run, progress))
    return Report(rows, faults, original, pairs, seen)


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
