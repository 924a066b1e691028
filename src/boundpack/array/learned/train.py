"""Trains a model of one's own on a sample of an archive."""

import io
import math
import operator
import os
from collections.abc import Iterable
from typing import Any, BinaryIO, Unpack, cast

import numpy as np

from ..._util.arguments import whole_number
from ..._util.dtypes import Array
from ..._util.progress import Progress
from ..header import MODES
from ..options import Keywords, Options
from ..writer import write_stream
from .bands import PartBands
from .coder import candidates
from .descent import UNIT, Descent, random_words
from .examples import GROUP, Examples, ordered_sum, take_examples
from .model import Model, model_bytes, native_of, parameters_of, shipped
from .network import WEIGHTS

SPREAD = (1e-2, 1e-3, 1e-4)  # of range errors, for a model that is trained with no bound
_EXAMPLES_PER_PART, _MAX_EXAMPLES = 300_000, 2_000_000  # the latter for each kind of band
_MIN_EXAMPLES = 2000
_SMALL_PART = 4000  # bytes; parts count equally, except those about this small
_BATCH, _EPOCHS, _MAX_STEPS, _RATE = 16, 40, 30_000, 0.006
# Bits for each cell, to move a weight by one. It keeps a few parts from being learnt by heart.
_PULL = 4e-4


def train(arrays: Iterable[Any], *, seed: int = 0, **options: Unpack[Keywords]) -> Model:
    """Adapts the shipped network to arrays like those that it is to compress.

    Args:
        arrays: Anything that `save` takes. They are read one at a time.
        seed: The same seed, arrays and options give the same model on any machine.
        **options: As the arrays will be compressed; `model` is one to go on from. With no bound
            named, the model is trained for range errors from 1e-2 to 1e-4.
    """
    parsed = Options.parse(**options)
    if parsed.embed_decoder:
        raise TypeError("embed_decoder is an option of compress, not of train")
    if parsed.mode == "max_bytes":
        raise ValueError("a model is trained for a bound on the error, not for max_bytes")
    seed = whole_number("seed", seed, least=0)
    if hasattr(arrays, "dtype") or isinstance(arrays, str | bytes | os.PathLike | dict):
        raise TypeError("train takes a list of arrays; for one array, pass [x]")
    start = parsed.model or shipped()
    if not native_of(start).is_network:
        raise ValueError("only a model that came from train can be trained further")
    named = any(options.get(mode) is not None for mode in MODES)
    bounds: list[dict[str, float]] = [{}] if named else [{"range_error": it} for it in SPREAD]
    collector, count = Collector(seed), operator.length_hint(arrays)
    for number, x in enumerate(arrays):
        if not hasattr(x, "dtype"):
            raise TypeError(
                f"train takes a list of arrays, and item {number} is a {type(x).__name__}"
            )
        # An iterator may not say how long it is.
        ends = [
            n / (2 * count) if number < count else n / (2 * n + 8) for n in (number, number + 1)
        ]
        for turn, bound in enumerate(bounds):
            stretch = parsed.progress.between(*ends).between(
                turn / len(bounds), (turn + 1) / len(bounds)
            )
            collector.add(x, Options.parse(**{**options, **bound, "progress": stretch.report}))
    parameters = collector.fit(parameters_of(start), parsed.progress.between(0.5, 1))
    parsed.progress.report(1.0)
    return Model(model_bytes(native_of(start).program_bytes, parameters))


class _Discarded(io.RawIOBase):
    """A file that keeps only its place."""

    _place = 0

    def write(self, data: Any) -> int:
        self._place += len(data)
        return len(data)

    def seek(self, offset: int, whence: int = 0) -> int:
        self._place = offset if whence == 0 else self._place + offset
        return self._place

    def truncate(self, size: int | None = None) -> int:
        return self._place


class Collector:
    """Stands in for a model while arrays are encoded, and keeps examples of their bands."""

    def __init__(self, seed: int, max_examples: int = _MAX_EXAMPLES) -> None:
        self._seed, self._max_examples, self._parts = seed, max_examples, 0
        self._examples: dict[int, list[Examples]] = {}
        self._shares: dict[int, float] = {}  # of the examples that are still kept

    def add(self, x: Any, options: Options) -> None:
        write_stream(x, options, cast(BinaryIO, _Discarded()), self)

    def __call__(self, part: PartBands) -> None:
        self._parts += 1
        total = sum(it.tabled_size for it in part.bands())
        for band in candidates(part, optional=True):
            share = self._shares.setdefault(band.kind, 1.0)
            wanted = min(_EXAMPLES_PER_PART * band.tabled_size / total, band.cells) * share
            seed = self._seed + 1000 * self._parts + band.number
            examples = take_examples(part, band, int(wanted) + 1, seed)
            self._keep(band.kind, examples.weighted(1e5 / (total + _SMALL_PART)))

    def _keep(self, kind: int, examples: Examples) -> None:
        (kept := self._examples.setdefault(kind, [])).append(examples)
        if sum(len(it.targets) for it in kept) > self._max_examples:
            features, targets = Examples.joined(kept)
            half = random_words(self._seed + self._parts, len(targets)) < 2**63
            kept[:] = [Examples(features[half], targets[half]).weighted(2)]
            self._shares[kind] /= 2

    def fit(
        self,
        start: Array,
        progress: Progress,
        max_steps: int = _MAX_STEPS,
        rate: float = _RATE,
        pull: float = _PULL,
    ) -> Array:
        """A kind of band that has hardly been seen keeps its row of `start`."""
        counts = {
            kind: sum(len(it.targets) for it in kept) for kind, kept in self._examples.items()
        }
        kinds = sorted((it for it in counts if counts[it] >= _MIN_EXAMPLES), key=counts.__getitem__)
        if not kinds:
            raise ValueError(
                "there is too little to train on: the arrays are few, small or constant"
            )
        parameters = start.copy()
        for done, kind in enumerate(kinds):
            examples = Examples.joined(self._examples.pop(kind))
            descent, home = (
                Descent(examples, self._seed),
                (start[kind, :WEIGHTS] / UNIT).astype(np.float32),
            )
            its_pull = (
                pull * ordered_sum(examples.targets[:, 2].astype(float)) / math.sqrt(self._parts)
            )
            del examples
            steps = min(_EPOCHS * counts[kind] // (_BATCH * GROUP), max_steps)
            stretch = progress.between(done / len(kinds), (done + 1) / len(kinds))
            weights = descent.run(
                home, steps, _BATCH, rate, stretch, home if pull else None, its_pull
            )
            parameters[kind, :WEIGHTS] = np.rint(weights * UNIT)
        return parameters
