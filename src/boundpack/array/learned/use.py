"""How a part uses a model: which one, on which bands, and with what changes to its parameters."""

from collections.abc import Callable, Sequence
from enum import IntEnum
from functools import cached_property
from math import prod
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from ... import _native
from ...binary import Reader, Writer
from ...errors import LimitError, UnsupportedStreamError, expect
from ..band import LANES, Band, Geometry
from ..dtypes import Array

if TYPE_CHECKING:
    from .model import Model
    from .rule import Rule

MOST_BATCHES = 8
MOST_SPAN = 2**31 - 1
BATCH_WEIGHT_BITS = 8  # sign included; they are in 64ths
_MOST_STEP, _CHANGE_BITS = 1 << 16, 32
_FINGERPRINT_BYTES = 32
# The operations that a band may cost: for each of its bytes, and for each of its cells.
_WORK_PER_BYTE, _WORK_PER_CELL, _WORK_PER_BAND = 1 << 24, 1 << 16, 1 << 26


class Origin(IntEnum):
    """A part's `model` field."""

    TABLES = 0
    SHIPPED = 1
    OUTSIDE = 2
    EMBEDDED = 3


class ModelName(NamedTuple):
    origin: Origin
    fingerprint: str = ""  # of an outside model

    def write(self, writer: Writer) -> None:
        writer.unsigned(self.origin)
        writer.data += bytes.fromhex(self.fingerprint)

    @classmethod
    def read(cls, reader: Reader) -> Self:
        if (origin := reader.unsigned()) >= len(Origin):
            raise UnsupportedStreamError(f"probability model {origin} needs a newer boundpack")
        fingerprint = reader.take(_FINGERPRINT_BYTES * (origin == Origin.OUTSIDE))
        return cls(Origin(origin), fingerprint.hex())


TABLES = ModelName(Origin.TABLES)
Finder = Callable[[ModelName], "Model"]


class Changes(NamedTuple):
    step: int
    amounts: Array

    def write(self, writer: Writer) -> None:
        writer.unsigned(self.step)
        if self.step:
            writer.unsigned(len(self.amounts))
            writer.signed_numbers(self.amounts)

    @classmethod
    def read(cls, reader: Reader) -> Self:
        step = reader.unsigned(_MOST_STEP)
        return cls(step, reader.signed_numbers(step and reader.unsigned(), _CHANGE_BITS))


NO_CHANGES = Changes(0, np.zeros(0, np.int64))


def kind_of(geometry: Geometry) -> int:
    """Which of a model's rows of parameters a band takes."""
    return 2 * geometry.layout + geometry.anchored


class ModelUse:
    def __init__(
        self,
        name: ModelName,
        find: Finder,
        batches: int,
        batch_weights: dict[int, tuple[int, int]],
        changes: dict[int, Changes],
    ) -> None:
        """`batch_weights` is by the number of each band that uses the model; `changes`, by kind."""
        self.name, self._find, self.batches = name, find, batches
        self.batch_weights, self.changes = batch_weights, changes

    def __contains__(self, band_number: int) -> bool:
        return band_number in self.batch_weights

    def applied(self, geometries: Sequence[Geometry]) -> list[Geometry]:
        return [
            it.with_batches(self.batches) if number in self else it
            for number, it in enumerate(geometries)
        ]

    def write(self, writer: Writer, bands: Sequence[Band]) -> None:
        writer.unsigned(self.batches)
        writer.numbers([number in self for number in range(len(bands))])
        if self.batches > 1:
            writer.signed_numbers(
                [w for n in sorted(self.batch_weights) for w in self.batch_weights[n]]
            )
        for kind in sorted({kind_of(bands[number].geometry) for number in self.batch_weights}):
            self.changes.get(kind, NO_CHANGES).write(writer)

    @classmethod
    def read(
        cls, reader: Reader, name: ModelName, find: Finder, geometries: Sequence[Geometry]
    ) -> Self:
        batches = reader.unsigned(MOST_BATCHES, least=1)
        numbers = reader.numbers(len(geometries), 1).nonzero()[0].tolist()
        weights = [0] * (2 * len(numbers))
        if batches > 1:
            weights = reader.signed_numbers(len(weights), BATCH_WEIGHT_BITS).tolist()
        kinds = sorted({kind_of(geometries[number]) for number in numbers})
        changes = {kind: Changes.read(reader) for kind in kinds}
        return cls(
            name, find, batches, dict(zip(numbers, zip(weights[::2], weights[1::2]))), changes
        )

    @cached_property
    def _contents(self) -> "tuple[Rule, Array]":
        # Streams that use no model need not wait for the IR to load.
        from .model import contents

        return contents(self._find(self.name))

    @property
    def rule(self) -> "Rule":
        return self._contents[0]

    def parameters(self, kind: int) -> Array:
        (rule, rows), (step, amounts) = self._contents, self.changes.get(kind, NO_CHANGES)
        expect(not step or len(amounts) == rows.shape[1], "a part's changes do not fit its model")
        changed: Array = (rows[kind] + (step * amounts if step else 0)).clip(
            rule.lowest, rule.highest
        )
        return changed

    def native(self, number: int, band: Band) -> Any:
        from .model import runnable

        parameters = self.parameters(kind_of(band.geometry))
        program = runnable(self.rule, parameters, self.name.origin is Origin.EMBEDDED)
        return program_band(band, program, self.batch_weights[number])

    def hold_to_work(self, band: Band, words: Array, states: Array) -> None:
        """Raises if the band's blocks could keep a decoder busy out of all proportion."""
        geometry, states = band.geometry, states[words > 0]
        lanes, steps = geometry.schedule
        turns = np.where(states < lanes, -(-lanes // states), 0)
        work = (
            LANES * steps * (self.rule.work * len(turns) + self.rule.late_work * int(turns.sum()))
        )
        by_cells = _WORK_PER_CELL * prod(geometry.shape) + _WORK_PER_BAND
        if work > (limit := min(_WORK_PER_BYTE * 2 * int(words.sum()), by_cells)):
            raise LimitError(
                f"the stream's program would take {work:,} operations on one band, "
                f"past the limit of {limit:,} for its bytes and cells"
            )


def program_band(band: Band, program: Any, batch_weights: tuple[int, int]) -> Any:
    return _native.ProgramBand(band.native(), program, batch_weights)
