"""Carries out a plan for a part, and writes its descriptor and payload."""

import math
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from ...binary import Writer
from ...progress import Progress
from ...workers import Workers
from ..band import Geometry
from ..dtypes import Array
from ..grid import Grid
from ..header import Header
from ..part import Errors, Part
from ..payload import group_checksums
from ..pyramid import Pyramid
from ..view import View
from .arithmetic import float_below
from .bias import unbiased
from .extras import code_classes, code_fixes
from .front_end import Cells, Findings, Plan, Quantised, Tolerance
from .grids import constant_grid
from .layers import BandInput, CodedLayer, ValueCoder, code_layer
from .layout import choose_block
from .nudges import code_nudges
from .options import Effort
from .survey import Survey


class EncodedPart(NamedTuple):
    frame: bytes
    payload: bytes
    patched: int = 0  # cells
    modelled: bool = False

    @property
    def size(self) -> int:
        return len(self.frame) + len(self.payload)


@dataclass(frozen=True)
class Assembler:
    header: Header
    number: int
    view: View
    survey: Survey
    effort: Effort
    coder: ValueCoder | None
    workers: Workers
    progress: Progress

    def run(self, plan: Plan, cells: Cells, tolerance: Tolerance) -> EncodedPart | None:
        """None if the plan cannot be rid of its bias."""
        quantised = Quantised(plan, cells, self.workers)
        # The check uses up a pyramid's bands, but it may change a lattice's.
        values = self._code_values(quantised.bands, cells) if quantised.pyramid else None
        # Either count is the stricter one, whether or not a reader counts undeclared fills.
        count = self.survey.counted if tolerance.relative else self.survey.ordinary
        if (result := unbiased(quantised, tolerance, count)) is None:
            return None
        quantised, found = result
        values = values or self._code_values(quantised.bands, cells)
        grid, nudges = quantised.grid, None
        if not tolerance.limit and 4 * len(found.patches) > grid.last + 256:
            points = quantised.bands[0].values
            nudges = code_nudges(grid, points, self.survey, self.effort, self.workers)
        if nudges:
            found = found._replace(patches=found.patches[:0])
        return self._assemble(quantised.cells, grid, quantised.pyramid, values, found, nudges)

    def run_ranks(self, points: Array, cells: Cells) -> EncodedPart:
        """`points` are the cells' places among their distinct values."""
        geometry = Geometry(points.shape, choose_block(points.shape, cells.block_limit), True)
        band = BandInput.of(geometry, points, cells.holes)
        grid = replace(constant_grid(self.survey, 0), last=band.band.high)
        nudges = code_nudges(grid, points, self.survey, self.effort, self.workers)
        assert nudges
        values = self._code_values([band], cells)
        return self._assemble(cells, grid, None, values, Findings(), nudges)

    def _code_values(self, bands: list[BandInput], cells: Cells) -> CodedLayer:
        effort, workers, progress = self.effort, self.workers, self.progress
        if self.coder is None:
            progress.report(0.25)
            return code_layer(bands, effort, workers, progress.between(0.5, 0.85))
        tabled = code_layer(bands, effort, workers, progress.between(0.05, 0.1))
        stretch = progress.between(0.1, 0.95)
        return self.coder(bands, tabled, cells.block_limit, effort, workers, stretch)

    def _assemble(
        self,
        cells: Cells,
        grid: Grid,
        pyramid: Pyramid | None,
        values: CodedLayer,
        found: Findings,
        nudges: CodedLayer | None,
    ) -> EncodedPart:
        survey, effort, workers = self.survey, self.effort, self.workers
        classes, class_blocks = code_classes(cells, survey.first_is_mask, effort, workers)
        corrections, patches, fix_blocks = code_fixes(found, self.view.shape, effort, workers)
        rms = float_below(found.root_squares / Fraction(math.sqrt(survey.counted or 1)))
        largest = min(found.largest, float(np.finfo(float).max))
        errors = Errors(int(survey.counted), largest, min(rms, largest), found.largest_share)
        part = Part(
            errors,
            self.view,
            grid,
            pyramid,
            values.layer,
            classes,
            corrections,
            patches,
            nudges.layer if nudges else None,
        )
        payload = b"".join(
            values.payload + class_blocks + fix_blocks + (nudges.payload if nudges else [])
        )
        writer = Writer()
        part.write(writer, self.header)
        writer.words(group_checksums(payload, part.block_sizes()))
        return EncodedPart(
            writer.frame(self.number + 1), payload, len(found.patches), bool(values.layer.use)
        )
