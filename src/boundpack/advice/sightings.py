"""Looks at the variables of some files: their units, their ranges, and how their values spread."""

import math
from dataclasses import dataclass, field
from posixpath import basename
from typing import NamedTuple

import numpy as np

from .._util.dtypes import Array, Number
from .._util.progress import Progress
from ..datasets.bounds import kept_values, passed_by, prepared
from ..datasets.formats import cf, references
from ..datasets.formats.bound import Bound
from ..datasets.formats.dataset import Dataset, Variable
from ..datasets.formats.files import Files
from ..datasets.inputs import Choice, check_excluded, check_names, select
from ..datasets.ranges import measure, physical_ends
from ..datasets.recipes import Recipe
from .census import Census, File
from .samples import flat_sample, is_of_the_file, load_file, open_file, sample_boxes

_ALL_FILES = 300  # so few are all looked at
_FAMILIES, _MORE_FILES = 200, 64
_CELLS = 1 << 27  # to read in all
_MIN_CELLS = 1 << 16  # of each variable in a file
CHUNKS = 4  # of each variable, if there are no other files to sample


class Sighting(NamedTuple):
    """One variable in one file. Values are physical, and those of a sample."""

    file: File
    name: str
    wanted: bool  # whether it is data that the user asks about
    passed: str | None  # why a plain bound leaves it exact, whatever its values
    units: str = ""
    description: str = ""  # its names, to tell what quantity it is
    cells: int = 0
    nbytes: int = 0
    step: float | None = None  # between the values that it can hold, if they are integers
    lowest: Number | None = None
    highest: Number | None = None
    spread: float = 0.0  # its large values over its small ones, of the prevailing sign
    contrary: float = 0.0  # how far those of the other sign reach, as a share of the large ones

    @property
    def width(self) -> float:
        return 0.0 if self.lowest is None or self.highest is None else self.highest - self.lowest

    @property
    def copies(self) -> float:
        """How many files it stands for."""
        return self.file.weight / self.file.size


@dataclass
class Survey:
    sightings: list[Sighting] = field(default_factory=list)
    complete: bool = False  # whether every file has been seen


@dataclass(frozen=True)
class Reader:
    """Opens the files whose variables are to be looked at."""

    census: Census
    choice: Choice
    recipe: Recipe  # it says only how to read them

    def dataset(self, file: File, files: Files) -> Dataset | None:
        """None if `archive` would copy the file. A lone one is for `compress` too."""
        if self.census.lone:
            return load_file(file, self.choice, files)
        found = open_file(file, self.choice, self.recipe, files)
        return None if found.reason else found.dataset


def survey(reader: Reader, keep: tuple[Number, ...], progress: Progress) -> Survey:
    census, chosen = reader.census, _files_to_see(reader.census)
    result = Survey(complete=census.complete and len(chosen) == len(census.pool))
    outlines: list[Dataset] = []
    for turn, file in enumerate(chosen):
        try:
            with Files() as files:
                if dataset := reader.dataset(file, files):
                    result.sightings += _look(dataset, file, reader, keep, len(chosen), turn, files)
                    outlines += [dataset] * bool(reader.choice.variables or census.idle)
        except Exception as error:
            if census.lone or not is_of_the_file(error):
                raise
            census.troubles[file.path] = str(error)
        progress.report((turn + 1) / len(chosen))
    if result.complete and outlines and not census.lone:
        check_names(outlines, reader.choice.variables)
        check_excluded(outlines, sorted(census.idle))
    return result


def _files_to_see(census: Census) -> list[File]:
    if len(census.pool) <= _ALL_FILES:
        return sorted(census.pool, key=lambda it: it.path)
    files, strata = census.strata(_FAMILIES, 0)
    for _ in range(_MORE_FILES):
        strata.split([max(strata.divisible, key=lambda it: it.weight)] if strata.divisible else [])
    return [files[it.drawn]._replace(weight=it.weight) for it in strata.strata]


def _look(
    dataset: Dataset,
    file: File,
    reader: Reader,
    keep: tuple[Number, ...],
    count: int,
    turn: int,
    files: Files,
) -> list[Sighting]:
    choice, passed = reader.choice, passed_by(dataset)
    named = [path for name in choice.variables for path in dataset.matching(name)]
    # Only a lone file is worth advice on what is no data.
    data = references.choices(dataset) if reader.census.lone else references.data_variables(dataset)
    allowed = select(dataset, Choice(exclude=choice.exclude)).variables
    wanted = {*(named if choice.variables else data)} & allowed.keys()
    cells, found = max(_CELLS // count // max(len(wanted), 1), _MIN_CELLS), []
    for name, it in dataset.variables.items():
        sighting = Sighting(file, name, name in wanted and it.numeric, passed.get(name))
        if sighting.wanted:
            boxes = sample_boxes(it, CHUNKS if count < CHUNKS else 1, cells, turn)
            sighting = _described(sighting, it, flat_sample(it, boxes, files), keep, files)
        found.append(sighting)
    return found


def _described(
    sighting: Sighting, variable: Variable, sample: Variable, keep: tuple[Number, ...], files: Files
) -> Sighting:
    stored, meaning = prepared(sample, Bound("abs_error", 1), False), variable.meaning
    ends: tuple[Number, ...] = ()
    if sample.nbytes:
        extent = measure(kept_values(stored, keep), stored.meaning.valid_range, stored.read(files))
        ends = physical_ends(stored, extent)
    names = (variable.attrs.get(it, "") for it in ("standard_name", "long_name"))
    lowest, highest = ends or (None, None)
    values = cf.unpacked(sample, blank_invalid=True).read(files)
    spread, contrary = _spread(values, *ends) if ends else (0.0, 0.0)
    return sighting._replace(
        units=str(variable.attrs.get("units", "")),
        description=" ".join(map(str, (basename(sighting.name), *names))),
        cells=math.prod(variable.shape),
        nbytes=variable.nbytes,
        step=None if variable.dtype.kind == "f" else meaning.scale,
        lowest=lowest,
        highest=highest,
        spread=spread,
        contrary=contrary,
    )


def _spread(values: Array, lowest: Number, highest: Number) -> tuple[float, float]:
    """Zeros do not count."""
    values = values[:: values.size // _MIN_CELLS | 1].astype(float)
    values = values[(lowest <= values) & (values <= highest)] * (1 if highest > -lowest else -1)
    if not (sizes := values[values > 0]).size:
        return 0.0, 0.0
    small, large = np.percentile(sizes, (10, 99.9)).tolist()
    return large / small, max(-float(values.min()), 0) / large
