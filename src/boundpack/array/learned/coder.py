"""Codes a part's values with a model, band by band, where that beats the tables."""

from collections.abc import Sequence
from enum import IntEnum
from typing import TYPE_CHECKING, NamedTuple, Self

from ..._util.progress import Progress
from ...errors import LimitError
from .bands import CodedBand, CodedLayer, ModelBand, PartBands
from .examples import Examples, fit_batch_weights, take_examples
from .fine_tune import NO_CHANGES, Changes, fine_tune
from .model import BAND_KINDS, Model, native_of, parameters_of, shipped

if TYPE_CHECKING:
    from ..options import Options

_MIN_GAIN = 0.005  # bits for each cell, to be worth the network's time
_MIN_TUNED_BYTES = 1500
_MAX_SPAN = 2**31 - 1
_MAX_STEPS = 12_000  # in a block
_MAX_EXAMPLES = 400_000
_PASSES_PER_CELL, _MIN_PASSES, _MAX_PASSES = 1, 2_500_000, 24_000_000
_TUNING_SHARE = 0.7  # of the progress


class _StateRule(NamedTuple):
    """See native/core/kernels/program.hpp. Some drivers end a shader's loops after 65,535 trips."""

    share: int = 100
    max_trips: int = 60_000


class ModelOrigin(IntEnum):
    """A part's `model` field."""

    SHIPPED = 1
    OUTSIDE = 2
    EMBEDDED = 3


class ModelCoder(NamedTuple):
    """A network is used where it pays, and any other program wherever it can be."""

    model: Model
    origin: ModelOrigin

    @classmethod
    def of(cls, options: "Options") -> Self:
        model = options.model or shipped()
        if options.embed_decoder:
            return cls(model, ModelOrigin.EMBEDDED)
        return cls(model, ModelOrigin.SHIPPED if model == shipped() else ModelOrigin.OUTSIDE)

    def __call__(self, part: PartBands) -> CodedLayer | None:
        model = native_of(self.model)
        optional = model.is_network
        if not (bands := candidates(part, optional)):
            return None
        tuned = self._tune(part, bands) if optional and part.thorough else {}
        changes = [tuned.get(kind, NO_CHANGES).listed() for kind in range(BAND_KINDS)]
        kept = []
        for band, coded in zip(
            bands, part.encode(bands, model, changes, _StateRule(), _TUNING_SHARE)
        ):
            if optional:
                gain = 8 * (band.tabled_size - coded.size) / band.cells
                if gain < _MIN_GAIN or self._excess_work(coded):
                    continue
            elif self._excess_work(coded):
                # With a state for each lane, the program runs just once a step.
                (coded,) = part.encode([band], model, changes, _StateRule(0), 1)
                if excess := self._excess_work(coded):
                    raise ValueError(
                        f"no reader would run this model on this array: {excess}; "
                        "use a shorter rule, larger blocks or no model"
                    )
            kept.append(coded)
        if not kept:
            return None
        mixed = part.beside_tables(kept, model, self.origin, changes)
        return None if optional and mixed.size >= part.tabled_size else mixed

    def _excess_work(self, coded: CodedBand) -> LimitError | None:
        try:
            coded.hold_to_work(native_of(self.model))
        except LimitError as error:
            return error
        return None

    def _tune(self, part: PartBands, bands: Sequence[ModelBand]) -> dict[int, Changes]:
        total, cells = sum(it.tabled_size for it in bands), sum(it.cells for it in bands)
        passes = min(max(_PASSES_PER_CELL * cells, _MIN_PASSES), _MAX_PASSES)
        changes, done, progress = {}, 0.0, Progress(part.report).between(0, _TUNING_SHARE)
        for kind in sorted({it.kind for it in bands}):
            alike = [it for it in bands if it.kind == kind]
            if (size := sum(it.tabled_size for it in alike)) < _MIN_TUNED_BYTES:
                continue
            examples = [
                take_examples(part, it, _MAX_EXAMPLES * it.tabled_size // size + 1, it.number)
                for it in alike
            ]
            changes[kind] = fine_tune(
                parameters_of(self.model)[kind],
                Examples.joined(examples),
                passes * (size + total // 8) // total,
                progress.between(done, done := done + size / total),
            )
        return changes


def candidates(part: PartBands, optional: bool) -> list[ModelBand]:
    """The bands that a model may code. At the best effort their blocks span batches."""

    def is_hopeless(band: ModelBand) -> bool:
        return optional and (band.noise or 8 * band.tabled_size < 4 * _MIN_GAIN * band.cells)

    bands = [
        it for it in part.bands() if it.tabled_size and it.span <= _MAX_SPAN and not is_hopeless(it)
    ]
    if not bands or not part.thorough:
        return bands
    length = bands[0].shape[0]
    most = min(part.max_batches, length, _MAX_STEPS // max(it.steps for it in bands))
    if most < 2:
        return bands
    batches = -(-length // -(-length // most))
    return [
        it.with_batches(batches, fit_batch_weights(part, it.with_batches(batches, (0, 0))))
        for it in bands
    ]
