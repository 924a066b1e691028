"""Codes a part's values with a model, band by band, where that beats the tables."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from ... import _native
from ...binary import Writer
from ...errors import CorruptStreamError, LimitError
from ...progress import Progress
from ...workers import Workers
from ..band import Band
from ..boxes import BATCH, Shape, ceil_div, cut, shape_of, start_of, whole
from ..dtypes import Array
from ..layer import STATES, WORDS, Layer
from ..learned.model import Model, contents, is_network, shipped
from ..learned.use import MOST_BATCHES, MOST_SPAN, Changes, ModelName, ModelUse, Origin, kind_of
from .examples import Examples, fit_batch_weights, take_examples
from .layers import BandInput, CodedLayer, code_layer
from .options import Effort, Options
from .tuning import fine_tune

_LEAST_GAIN = 0.005  # bits for each cell, to be worth the network's time
_FEWEST_TUNED_BYTES = 1500
_MOST_STEPS = 12_000  # in a block
_MOST_EXAMPLES = 400_000
_PASSES_PER_CELL, _FEWEST_PASSES, _MOST_PASSES = 1, 2_500_000, 24_000_000


class _StateRule(NamedTuple):
    """See native/program_blocks.hpp. Some drivers end a shader's loops after 65,535 trips."""

    share: int = 100
    most_trips: int = 60_000


class _Coded(NamedTuple):
    band: Band
    records: Array  # its rows of the index
    payload: bytes


class ModelCoder(NamedTuple):
    """A network is used where it pays, and any other program wherever it can be."""

    model: Model
    name: ModelName

    @classmethod
    def of(cls, options: Options) -> Self:
        model = options.model or shipped()
        if options.embed_decoder:
            return cls(model, ModelName(Origin.EMBEDDED))
        if model == shipped():
            return cls(model, ModelName(Origin.SHIPPED))
        return cls(model, ModelName(Origin.OUTSIDE, model.fingerprint))

    def __call__(
        self,
        inputs: Sequence[BandInput],
        tabled: CodedLayer,
        block_limit: Shape | None,
        effort: Effort,
        workers: Workers,
        progress: Progress,
    ) -> CodedLayer:
        optional, sizes = (
            is_network(contents(self.model)[0]),
            [len(it.payload) for it in _bands_of(tabled)],
        )
        if not (chosen := candidates(inputs, tabled, optional)):
            return tabled
        batches, weights = arrange_batches(chosen, block_limit, effort, workers)
        changes = {}
        if optional and effort.thorough:
            changes = self._tune(chosen, weights, sizes, workers, progress.between(0, 0.7))
        use = ModelUse(self.name, lambda _: self.model, batches, weights, changes)
        coded = _encode(chosen, use, _StateRule(), workers, progress.between(0.7, 1))
        for number, it in list(coded.items()):
            gain = 8 * (sizes[number] - len(it.payload)) / inputs[number].values.size
            if optional and (gain < _LEAST_GAIN or _too_much_work(use, it)):
                del coded[number], weights[number]
            elif not optional and _too_much_work(use, it):
                # With a state for each lane, the program runs just once a step.
                coded |= _encode({number: chosen[number]}, use, _StateRule(0), workers, Progress())
                if excess := _too_much_work(use, coded[number]):
                    raise ValueError(
                        f"no reader would run this model on this array: {excess}; "
                        "use a shorter rule, larger blocks or no model"
                    )
        if not coded:
            return tabled
        mixed = _beside_tables(inputs, coded, use, effort, workers)
        return min(tabled, mixed, key=_size) if optional else mixed

    def _tune(
        self,
        chosen: dict[int, BandInput],
        weights: dict[int, tuple[int, int]],
        sizes: list[int],
        workers: Workers,
        progress: Progress,
    ) -> dict[int, Changes]:
        total, cells = sum(sizes[n] for n in chosen), sum(it.values.size for it in chosen.values())
        passes = min(max(_PASSES_PER_CELL * cells, _FEWEST_PASSES), _MOST_PASSES)
        changes, done = {}, 0.0
        for kind in sorted({kind_of(it.band.geometry) for it in chosen.values()}):
            alike = {n: it for n, it in chosen.items() if kind_of(it.band.geometry) == kind}
            if (size := sum(sizes[number] for number in alike)) < _FEWEST_TUNED_BYTES:
                continue
            examples = [
                take_examples(it, weights[n], _MOST_EXAMPLES * sizes[n] // size + 1, n, workers)
                for n, it in alike.items()
            ]
            stretch = progress.between(done, done := done + size / total)
            parameters, its_passes = (
                contents(self.model)[1][kind],
                passes * (size + total // 8) // total,
            )
            changes[kind] = fine_tune(parameters, Examples.joined(examples), its_passes, stretch)
        return changes


def candidates(
    inputs: Sequence[BandInput], tabled: CodedLayer, optional: bool
) -> dict[int, BandInput]:
    """The bands that a model may code, by number, each with its predictor."""
    layer, chosen = tabled.layer, {}
    for number, (it, band, rows) in enumerate(zip(inputs, layer.bands, layer.rows)):
        bits = 16 * int(layer.index[rows, WORDS].sum())
        hopeless = optional and (it.noise or bits < 4 * _LEAST_GAIN * it.values.size)
        if bits and band.high - band.low <= MOST_SPAN and not hopeless:
            chosen[number] = it._replace(band=band)
    return chosen


def arrange_batches(
    chosen: dict[int, BandInput], block_limit: Shape | None, effort: Effort, workers: Workers
) -> tuple[int, dict[int, tuple[int, int]]]:
    """Lets the bands' blocks span batches. Returns how many, and each band's taps along them."""
    geometries = [it.band.geometry for it in chosen.values()]
    length, steps = geometries[0].shape[BATCH], max(it.schedule.steps for it in geometries)
    most = min(MOST_BATCHES, _MOST_STEPS // steps, (block_limit or (length,))[BATCH])
    if min(most, length) < 2 or not effort.thorough:
        return 1, dict.fromkeys(chosen, (0, 0))
    batches = ceil_div(length, ceil_div(length, most))
    for number, it in chosen.items():
        band = it.band._replace(geometry=it.band.geometry.with_batches(batches))
        chosen[number] = it._replace(band=band)
    return batches, {number: fit_batch_weights(it, workers) for number, it in chosen.items()}


def _encode(
    chosen: dict[int, BandInput],
    use: ModelUse,
    rule: _StateRule,
    workers: Workers,
    progress: Progress,
) -> dict[int, _Coded]:
    indexes = {number: np.zeros((it.band.blocks, 4), np.int64) for number, it in chosen.items()}
    natives = {number: use.native(number, it.band) for number, it in chosen.items()}

    def encode(job: tuple[int, int, tuple[slice, ...]]) -> bytes:
        (number, block, box), (_, values, holes, _) = job, chosen[job[0]]
        native, index = natives[number], indexes[number]
        words: bytes = _native.encode_program_blocks(
            native, rule, values, holes, block, block + 1, index
        )
        # Only decoding shows that a program gives one answer for all the slots of a symbol.
        decoded, hidden = np.empty(shape_of(box), np.int32), None if holes is None else holes[box]
        try:
            _native.decode_program_blocks(
                native, np.frombuffer(words, np.uint8), index, start_of(box), decoded, 1, 0, hidden
            )
            wrong = (decoded != values[box]) & (True if hidden is None else hidden == 0)
        except CorruptStreamError:
            wrong = np.True_
        if wrong.any():
            raise ValueError(
                "the model's program does not decode what it encodes: "
                "all the slots from a symbol's start to its end must give that same symbol"
            )
        return words

    jobs = [
        (number, block, box)
        for number, it in chosen.items()
        for block, box in enumerate(cut(whole(it.values.shape), it.band.geometry.block))
    ]
    payloads: dict[int, list[bytes]] = {number: [] for number in chosen}
    for (number, _, _), words in zip(jobs, workers.map(encode, jobs, progress)):
        payloads[number].append(words)
    return {n: _Coded(it.band, indexes[n], b"".join(payloads[n])) for n, it in chosen.items()}


def _too_much_work(use: ModelUse, coded: _Coded) -> LimitError | None:
    try:
        use.hold_to_work(coded.band, coded.records[:, WORDS], coded.records[:, STATES])
    except LimitError as error:
        return error
    return None


def _bands_of(coded: CodedLayer) -> list[_Coded]:
    (layer, payload), bands, end = coded, [], 0
    data = b"".join(payload)
    for band, rows in zip(layer.bands, layer.rows):
        start, end = end, end + 2 * int(layer.index[rows, WORDS].sum())
        bands.append(_Coded(band, layer.index[rows], data[start:end]))
    return bands


def _beside_tables(
    inputs: Sequence[BandInput],
    coded: dict[int, _Coded],
    use: ModelUse,
    effort: Effort,
    workers: Workers,
) -> CodedLayer:
    """With tables that are fitted to the other bands alone."""
    others = [
        it._replace(band=Band(it.band.geometry, 0, 0)) if number in coded else it
        for number, it in enumerate(inputs)
    ]
    rest = code_layer(others, effort, workers)
    bands, indexes, payloads = zip(*(coded.get(n, it) for n, it in enumerate(_bands_of(rest))))
    return CodedLayer(
        Layer(bands, rest.layer.tables, np.concatenate(indexes), use=use), [*payloads]
    )


def _size(coded: CodedLayer) -> int:
    coded.layer.model_name.write(writer := Writer())
    coded.layer.write(writer)
    return len(writer.data) + coded.layer.payload_size
