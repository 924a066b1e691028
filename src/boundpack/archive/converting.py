"""From a source to its output and back, and the check of the one against the other."""

import math
from dataclasses import dataclass, replace
from typing import Any

from .._util.progress import Progress
from ..datasets.asked import Asked
from ..datasets.checking import Report, check
from ..datasets.compressing import write_store
from ..datasets.decompressing import write_plain
from ..datasets.formats import catalogue
from ..datasets.formats.files import Files
from ..datasets.inputs import Choice, load
from ..datasets.outputs import is_compressed
from ..datasets.recipes import Recipe
from ..datasets.runners import open_runner
from ..datasets.single import save_variable
from .formats import Destination
from .records import Record
from .trees import LocalTree

_FIGURES = ("bound", "max_error", "rmse", "bias")


@dataclass(frozen=True)
class Converter:
    found: Destination
    files: Files
    threads: int
    device: str | None = None

    def write(self, draft: str, recipe: Recipe, file: str, progress: Progress) -> None:
        found, files, threads = self.found, self.files, self.threads
        assert found.dataset and found.container
        request = replace(recipe.request(dataset := found.dataset, file), device=self.device)
        if found.container != "bpk":
            write_store(dataset, draft, found.container, False, request, files, progress, threads)
            return
        if any(it.model and not it.embed_decoder for it in request.own.values()):
            raise ValueError("an archive must stand alone, so add embed_decoder = true")
        part_size = recipe.of_file(file).get("part_size")
        more = {"threads": threads, "part_size": part_size, "progress": progress.report}
        save_variable(dataset, found.kind, found.choice, draft, False, request, more, files)

    def check(
        self, output: str, recipe: Recipe, file: str, progress: Progress
    ) -> dict[str, dict[str, Any]]:
        """Gives the errors of the variables that are under a bound."""
        assert self.found.dataset
        asked = recipe.request(self.found.dataset, file)
        if not (report := self._compare(output, asked, progress)).held:
            faults = [f"{it.variable}: {it.fault}" for it in report.rows if it.fault]
            raise ValueError(f"its output has failed the check ({[*faults, *report.faults][0]})")
        return {
            it.variable: {"mode": it.mode}
            | {k: _finite(getattr(it, k)) for k in _FIGURES}
            | ({"detail": it.detail} if it.detail else {})
            for it in report.rows
            if it.bound
        }

    def has_made(self, output: str) -> bool:
        """Whether it was made from this very source, under whatever bound."""
        if not self.found.dataset:
            return False
        try:
            there, _ = catalogue.read(output, self.files)
            alike = there.variables.keys() == self.found.dataset.variables.keys()
            return (
                alike
                and is_compressed(output)
                and self._compare(output, Asked({}), Progress()).held
            )
        except (ValueError, OSError):
            return False

    def _compare(self, output: str, asked: Asked, progress: Progress) -> Report:
        """An output does not record a map of bounds, so that comes from what was asked."""
        found, files = self.found, self.files
        assert found.dataset
        with open_runner(files, self.threads) as run:
            how = found.choice, asked, (), files, run, progress
            return check(found.dataset, found.kind, output, *how, declared_too=True)


def decode(record: Record, output: str, scratch: LocalTree, progress: Progress) -> str:
    """Writes it in its original's format, and gives the name that it has in `scratch`."""
    assert record.format
    kind = "netcdf" if record.format == "grib" else record.format
    name = "plain" + ".gz" * record.gzipped
    with Files() as files:
        dataset, _ = load([output], files, Choice())
        write_plain(dataset, scratch.location(name), kind, False, files, progress)
    return name


def _finite(value: float | None) -> float | None:
    return value if value is not None and math.isfinite(value) else None
