"""A part's bands, as the core's encoder lends them to a model. See native/python/learned.cpp."""

from collections.abc import Sequence
from typing import Any, Protocol, Self


class ModelBand(Protocol):
    """With the predictor that the tables' encoder fitted."""

    number: int
    kind: int  # which of a model's rows of parameters it takes
    shape: Sequence[int]  # batch, z, y, x
    cells: int
    blocks: int
    steps: int  # in its longest block
    span: int  # from its least value to its greatest
    noise: bool  # whether its blocks are just packed
    tabled_size: int  # the bytes of its blocks, with tables

    def with_batches(self, batches: int, weights: tuple[int, int]) -> Self:
        """With blocks that span so many batches, and the taps along them."""


class CodedBand(Protocol):
    size: int  # the bytes of its blocks

    def hold_to_work(self, model: Any) -> None:
        """Raises `LimitError` if a reader would."""


class CodedLayer(Protocol):
    size: int  # with its share of the descriptor


# For each kind of band: a step, and how many of those each parameter moves.
AllChanges = Sequence[tuple[int, Sequence[int]]]


class PartBands(Protocol):
    """It is of use only during the coder's call. A `model` here is the core's."""

    thorough: bool  # whether the effort is the best
    tabled_size: int  # of the layer, with tables alone
    max_batches: int  # in a block

    def report(self, fraction: float) -> None: ...

    def bands(self) -> list[ModelBand]: ...

    def observe(self, band: ModelBand, observer: Any, blocks: int, seed: int) -> bytes:
        """A program's outputs for the cells of up to so many blocks, where the first is not 0."""

    def encode(
        self,
        bands: Sequence[ModelBand],
        model: Any,
        changes: AllChanges,
        state_rule: tuple[int, int],
        progress_from: float,
    ) -> list[CodedBand]:
        """Raises `ValueError` unless the model's program decodes what it encodes."""

    def beside_tables(
        self, coded: Sequence[CodedBand], model: Any, origin: int, changes: AllChanges
    ) -> CodedLayer:
        """The whole layer, with tables that are fitted to the other bands alone."""


class ValueCoder(Protocol):
    def __call__(self, part: PartBands) -> CodedLayer | None:
        """Improves on the tables, or returns None to keep them."""
