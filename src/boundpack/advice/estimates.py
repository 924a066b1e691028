"""Estimates the size of an archive, by really converting a sample of files and of their chunks."""

import math
import warnings
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from .._util.boxes import Box, Shape, shape_of, start_of
from .._util.progress import Progress
from ..datasets.bounds import assign
from ..datasets.convert import convert
from ..datasets.folders import size_on_disk
from ..datasets.formats.dataset import Dataset
from ..datasets.formats.files import Files
from ..datasets.formats.write_source import Chunk
from ..datasets.inputs import Choice
from ..datasets.plan import Request
from ..datasets.ranges import settled
from ..datasets.recipes import Recipe
from ..datasets.runners import Runner, open_runner
from .census import Census, File
from .samples import flat_sample, is_of_the_file, open_file, sample_boxes
from .sightings import CHUNKS
from .strata import Strata, most_uncertain

# Work is counted in bytes of values. Opening and writing take as long as these would.
_FILE_WORK, _VARIABLE_WORK, _COPY_WORK = 2 << 20, 1 << 19, 1 << 17
_FAMILIES, _MIN_SHARE = 50, 0.01  # of those that are sampled apart
_LARGE = 1 << 26  # bytes of a variable whose range is taken from a sample
_INDEX_BYTES = 60  # for each chunk, in the container
_OF_A_CONVERSION, _OF_A_VARIABLE = 15, 138  # bytes in the manifest


class Estimate(NamedTuple):
    nbytes: float  # with the manifest
    deviation: float  # its standard error
    manifest: float
    by_rule: Counter[int]  # the bytes of the variables that each rule has taken
    files: int  # that were tried
    work: float
    exhausted: bool  # whether a larger sample can tell no more


@dataclass
class _Chunks:
    """The sample of one variable's chunks."""

    boxes: list[Box]
    cells: list[int]
    strata: Strata
    sizes: dict[Shape, int] = field(default_factory=dict)  # by corner

    @property
    def ratios(self) -> dict[int, float]:
        drawn = (it.drawn for it in self.strata.strata)
        return {at: self.sizes[start_of(self.boxes[at])] / self.cells[at] for at in drawn}

    @property
    def nbytes(self) -> float:
        ratios = self.ratios
        return sum(it.weight * ratios[it.drawn] for it in self.strata.strata)


class _Conversion:
    """Of one file. Each pass writes its container, with the chunks that are new to the sample."""

    def __init__(self, file: File, choice: Choice, recipe: Recipe, threads: int | None) -> None:
        self._file, self._choice, self._recipe, self._threads = file, choice, recipe, threads
        self._variables: dict[str, _Chunks] = {}
        self._dataset, self._written, self._skipped = Dataset(), 0, 0
        self.nbytes, self.variance, self.manifest = float(file.size), 0.0, 0
        self.by_rule, self.work, self.converted = Counter[int](), _COPY_WORK, False
        self.trouble: str | None = None
        self._pass()

    def choose(self, name: str, boxes: list[Box]) -> list[Box]:
        if name not in self._variables:
            cells = [math.prod(shape_of(it)) for it in boxes]
            self._variables[name] = _Chunks(boxes, cells, Strata(cells, [name] * len(boxes)))
        chunks = self._variables[name]
        drawn = (boxes[it.drawn] for it in chunks.strata.strata)
        new = [it for it in drawn if start_of(it) not in chunks.sizes]
        self._skipped += len(boxes) - len(new)
        cell = self._dataset.variables[name].dtype.itemsize
        self.work += sum(math.prod(shape_of(it)) for it in new) * cell
        return new

    def note(self, chunk: Chunk) -> None:
        self._variables[chunk.variable].sizes[chunk.corner] = len(chunk.stream)
        self._written += len(chunk.stream)

    def refine(self) -> None:
        """Samples more chunks, where they tell most."""
        for _ in range(2):
            strata = [(its, it) for its in self._variables.values() for it in its.strata.divisible]
            # By their mean size, which is known before the new chunks are.
            means = {id(it): sum(it.sizes.values()) / len(it.sizes) for it, _ in strata}
            worth = [(it.weight / its.cells[0] * means[id(its)]) ** 2 for its, it in strata]
            chosen = {strata[at][1] for at in most_uncertain(worth)} if strata else set()
            for its in self._variables.values():
                its.strata.split(chosen.intersection(its.strata.strata))
        self._pass()

    def _pass(self) -> None:
        self._written = self._skipped = 0
        try:
            with Files() as files, warnings.catch_warnings():
                warnings.simplefilter("ignore", UserWarning)  # `archive` will give them
                self._convert(files)
        except Exception as error:
            if not is_of_the_file(error):
                raise
            self.nbytes, self.variance, self.converted = self._file.size, 0, False
            self.trouble = str(error)
        self._dataset = Dataset()

    def _convert(self, files: Files) -> None:
        found = open_file(self._file, self._choice, self._recipe, files)
        if not (found.dataset and found.container):
            return
        self._dataset = dataset = found.dataset
        self.work += _FILE_WORK + _VARIABLE_WORK * len(dataset.variables)
        request = self._recipe.request(dataset, self._file.path)
        target = f"{files.scratch()}.{found.container}"
        with open_runner(files, self._threads) as run:
            request = _settled_by_sample(dataset, request, files, run)
            how = found.container, False, request, files, run, Progress()
            summaries = convert(dataset, target, *how, sampler=self).summaries
        sizes = {name: it.nbytes for name, it in self._variables.items()}
        container = size_on_disk([target]) - self._written
        container += self._skipped * _INDEX_BYTES * (found.container != "zarr")
        self.nbytes, self.converted = container + sum(sizes.values()), True
        self.variance = sum(
            sum(it.strata.variances(it.ratios, it.cells)) for it in self._variables.values()
        )
        bounded = (name for name, it in summaries.items() if it.bound)
        self.manifest = _OF_A_CONVERSION + sum(_OF_A_VARIABLE + len(it) for it in bounded)
        self.by_rule = Counter()
        for name, number in self._recipe.winners(dataset, self._file.path).items():
            self.by_rule[number] += round(sizes.get(name, 0))


def _settled_by_sample(dataset: Dataset, request: Request, files: Files, run: Runner) -> Request:
    """`convert` may read all of a variable to find its range."""
    named, plain = dict(request.bounds), dict(request.plain)
    if not (large := {k: it for k, it in dataset.variables.items() if it.nbytes > _LARGE}):
        return request
    for name, decision in assign(dataset, request).items():
        if decision.bound.map or decision.bound.per:  # a sample has lost its places
            continue
        if name in large and (decision.plain or decision.bound.mode == "range_error"):
            boxes = sample_boxes(large[name], CHUNKS, _LARGE // 16)
            sample, keep = flat_sample(large[name], boxes, files), request.for_variable(name).keep
            found = settled({name: sample}, {name: decision}, keep, False, run, Progress())
            named[f"/{name}"] = found[name].bound
            plain.pop(name, None)
    return replace(request, bounds=named, plain=plain)


@dataclass(frozen=True)
class Estimator:
    census: Census
    choice: Choice
    threads: int | None
    copying: bool = True  # whether a file that would not shrink counts at its size

    def estimate(self, recipe: Recipe, enough: Callable[[Estimate], bool]) -> Estimate:
        """The sample grows until the estimate is good enough, or holds everything."""
        files, strata = self.census.strata(_FAMILIES, _MIN_SHARE)
        sizes, tried = [it.size for it in files], dict[int, _Conversion]()
        while True:
            for at in (it.drawn for it in strata.strata if it.drawn not in tried):
                tried[at] = _Conversion(files[at], self.choice, recipe, self.threads)
            self.census.troubles |= {
                files[k].path: it.trouble for k, it in tried.items() if it.trouble
            }
            kept = {at for at, it in tried.items() if self._is_kept(it, sizes[at])}
            ratios = {at: it.nbytes / sizes[at] if at in kept else 1 for at, it in tried.items()}
            between = strata.variances(ratios, sizes)
            within, nbytes, manifest, by_rule = [], 0.0, float(self.census.manifest), Counter[int]()
            for _, _, _, weight, at in strata.strata:
                copies = weight / sizes[at]
                within.append(tried[at].variance * copies**2)
                nbytes += weight * ratios[at]
                if at in kept:
                    manifest += tried[at].manifest * copies
                    by_rule.update({k: round(it * copies) for k, it in tried[at].by_rule.items()})
            divisible = [it.stop - it.start > 1 for it in strata.strata]
            chosen = most_uncertain([*(it * ok for it, ok in zip(between, divisible)), *within])
            deviation, work = (
                math.sqrt(sum(between + within)),
                sum(it.work for it in tried.values()),
            )
            found = Estimate(
                nbytes + manifest, deviation, manifest, by_rule, len(tried), work, not chosen
            )
            if found.exhausted or enough(found):
                return found
            for at in (it - len(between) for it in chosen if it >= len(between)):
                tried[strata.strata[at].drawn].refine()
            strata.split([strata.strata[it] for it in chosen if it < len(between)])

    def _is_kept(self, conversion: _Conversion, size: int) -> bool:
        return conversion.converted and (conversion.nbytes < size or not self.copying)
