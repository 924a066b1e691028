"""One variable of a file, as the array that `save` and `train` take."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from ..array.boxes import Box
from ..array.encode.options import MOST_KEPT, Options
from ..array.encode.stream import write_stream
from ..atomic import atomic_file
from ..formats import catalogue, cf
from ..formats.dataset import Dataset, Variable
from ..formats.files import Files
from ..formats.stream import note_of
from ..meaning import LIMITS, MARKS, Missing, Range
from ..plugins.chunks import strays
from ..progress import Progress
from .bounds import OTHERS, Bound, Decision, assign, in_stored_units, kept_values, prepared
from .convert import warn_of_second_loss
from .inputs import Choice, load, only_variable
from .ranges import settled
from .runners import open_runner


class _Cells:
    """Missing integers are masked, if `missing` is given."""

    def __init__(self, variable: Variable, files: Files, missing: Missing | None = None) -> None:
        self.shape, self.dtype = variable.shape, variable.file_dtype or variable.dtype
        self._variable, self._files, self._missing = variable, files, missing

    def __getitem__(self, key: Box | slice) -> Any:
        box = key if isinstance(key, tuple) else (key,)
        if any(side.start == side.stop for side in box):
            values = np.empty([side.stop - side.start for side in box], self.dtype)
        else:
            values = self._variable.read(self._files, box).astype(self.dtype, copy=False)
        if not self._missing:
            return values
        fill = (*self._missing.marks, None)[0]
        return np.ma.MaskedArray(values, self._missing.where(values), fill_value=fill, shrink=False)


def _chosen(dataset: Dataset, choice: Choice) -> str:
    name = only_variable(dataset, choice.variables)
    if not dataset.variables[name].numeric:
        raise ValueError(f"{name} holds {dataset.variables[name].dtype}, not plain numbers")
    return name


def _in_physical_units(variable: Variable, files: Files) -> tuple[Variable, _Cells]:
    """Missing cells are NaN, or masked if the values are integers."""
    variable = cf.unsigned(variable)
    if variable.dtype.kind == "f" or variable.meaning.packing:
        physical = replace(
            cf.unpacked(variable, blank_invalid=True),
            file_dtype=None if variable.meaning.packing else variable.file_dtype,
        )
        return physical, _Cells(physical, files)
    declared = {*MARKS, *LIMITS} & variable.attrs.keys()
    return variable, _Cells(variable, files, variable.meaning.missing if declared else None)


def _within_range(
    variable: Variable, valid_range: Range, bound: Bound, keywords: dict[str, Any], files: Files
) -> tuple[Bound, dict[str, Any]]:
    """For a range in physical units, which readers do not mask, and which no cell may cross."""
    keep = {*Options.parse(keep=keywords.get("keep")).keep}
    for box in variable.boxes():
        keep |= strays(variable.read(files, box), valid_range)
        if len(keep) > MOST_KEPT:
            return Bound(), keywords
    return bound, keywords | {"keep": keep}


@contextmanager
def open_array(location: str, choice: Choice) -> Iterator[Any]:
    with Files() as files:
        dataset, _ = load([location], files, choice)
        yield _in_physical_units(dataset.variables[_chosen(dataset, choice)], files)[1]


def save_variable(
    dataset: Dataset,
    kind: str,
    choice: Choice,
    target: str,
    overwrite: bool,
    bounds: dict[str, Bound],
    keywords: dict[str, Any],
    files: Files,
) -> tuple[str, Variable]:
    """Returns the variable's name, and what was stored of it."""
    name = _chosen(dataset, choice)
    variable, named = dataset.variables[name], {k: v for k, v in bounds.items() if k != OTHERS}
    for_all = {f"/{name}": bounds[OTHERS]} if OTHERS in bounds else {}
    bound = assign(
        dataset, named if any(name in dataset.matching(k) for k in named) else named | for_all
    )[name].bound
    warn_of_second_loss(dataset, {name: bound})
    if kind in catalogue.IMAGES:  # these go back to their own format, so their cells stay as stored
        variable = prepared(variable, bound, bool(keywords.get("rewritable")))
        keywords = keywords | {"keep": kept_values(variable, keywords.get("keep"))}
        if variable.meaning.packing:
            with open_runner(files, 1) as run:
                asked = {name: variable}, {name: Decision(bound)}, (), False, run, Progress()
                bound = in_stored_units(variable, settled(*asked)[name].bound)
        cells = _Cells(variable, files)
        if not choice.variables and (rest := dataset.variables.keys() - {name}):
            warnings.warn(
                f"left out {', '.join(sorted(rest))}: to keep it, end OUT in .zarr", stacklevel=2
            )
    else:
        variable, cells = _in_physical_units(variable, files)
        if variable.dtype.kind == "f" and (valid_range := variable.meaning.valid_range):
            bound, keywords = _within_range(variable, valid_range, bound, keywords, files)
    options = Options.parse(**keywords, **bound.as_keywords())
    if kind not in ("npy", "raw"):
        options = replace(options, note=note_of(replace(dataset, variables={name: variable}), name))
    with atomic_file(target, overwrite=overwrite) as file:
        write_stream(cells, options, file)
    return name, variable
