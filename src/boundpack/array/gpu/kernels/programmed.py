"""Decodes blocks whose cells are coded by a program, a workgroup of 32 lanes for each."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from ....ir import Value, bit_length, clamp, minimum, select
from ....ir.kernel import WARP, Array, Kernel
from ...learned.cell import (
    INPUTS,
    MAX_DIFFERENCE,
    MAX_MEMORY,
    MEMORIES,
    SLOT_INPUT,
    SLOTS,
    Cell,
    inputs_of,
)
from ...learned.verified_program import VerifiedProgram
from .block import Block
from .blocks import check_loops_still_run, unpack
from .constants import NEIGHBOURS, STENCILS, Offset
from .history import HistoryShape, front
from .rans import RansReader, Sharing
from .tasks import Fault, TaskBuilder, below, read_record
from .wavefront import DecodingWavefront, Place, Row

_Ask = Callable[[Value], list[Value]]  # from a slot to the program's outputs


class ProgramJob(NamedTuple):
    """It follows the band's weights."""

    parameters: Value
    block_batches: Value
    band_batches: Value
    window_batches: Value
    near_weight: Value
    far_weight: Value
    earlier: Value  # room for each block's errors in the last two batches
    earlier_words: Value


class ProgramKind(NamedTuple):
    rule: VerifiedProgram
    history: HistoryShape  # always wide, and in scratch memory: a step is long enough to hide that
    holes: bool


def programmed_kernel(kind: ProgramKind) -> Kernel:
    """Parameters are read from memory, so one kernel serves every part that uses the program."""
    k = TaskBuilder(f"run_program_on_{kind.history.layout.name.lower()}s", WARP)
    block, count = Block(k, kind.history.layout), kind.rule.parameter_count
    job = read_record(ProgramJob, block.weights.after(len(STENCILS[block.layout])))[0]
    parameters = k.workgroup_array("parameters", max(count, 1))
    words, states, window = block.record.words, block.record.states, block.window
    first = (window.batch // job.block_batches + block.origin[0] - window.batch) * job.block_batches
    batches = minimum(job.block_batches, job.band_batches - first)

    def in_batch(number: Value) -> Block:
        return block.in_batch(
            first + number, below(first + number - window.batch, job.window_batches)
        )

    with k.when(states > 0):
        k.report(words < 2 * states, Fault.BLOCK_SIZE)
        with k.spread(k.constant(count)) as place:
            parameters[place] = k.plan[job.parameters + place]
        coder = _Coder(block, job, kind.rule, parameters)
        with k.repeat(batches) as batch:
            coder.decode(in_batch(batch), batch, kind)
            k.barrier(buffers=True)
        coder.reader.check_end()
    with k.otherwise(), k.repeat(batches) as batch:
        unpack(in_batch(batch))
    check_loops_still_run(block)
    return k.kernel(large=True)


class _Delays:
    """Keeps the cells that have passed the front of each row, while they are neighbours."""

    def __init__(self, k: TaskBuilder, offsets: list[Offset]) -> None:
        self._ages = [((dz, dy), front(dz, dy) - dx) for dz, dy, dx in offsets]
        # Sorted, so that each row ends up with its oldest.
        self._lines = {
            row: [k.variable(0) for _ in range(age)]
            for row, age in dict(sorted(self._ages)).items()
        }

    def step(self, fronts: Mapping[Row, Value]) -> list[Value]:
        cells = {
            row: [fronts[row], *(it.value for it in line)] for row, line in self._lines.items()
        }
        for row, line in self._lines.items():
            for variable, cell in zip(line, cells[row]):
                variable.value = cell
        return [cells[row][age] for row, age in self._ages]


def _within(value: Value, most: int = MAX_DIFFERENCE) -> Value:
    return clamp(value, -most, most)


class _Coder:
    def __init__(
        self, block: Block, job: ProgramJob, rule: VerifiedProgram, parameters: Array
    ) -> None:
        self._block, self._job, self._rule, self._parameters = block, job, rule, parameters
        self.reader, self._k = _SymbolReader(block), block.k
        self._memory = [block.k.variable(0) for _ in range(MEMORIES)]

    def decode(self, block: Block, batch: Value, kind: ProgramKind) -> None:
        wavefront = DecodingWavefront(block, kind.history, True, kind.holes)
        self._heights, self._notes = (_Delays(self._k, NEIGHBOURS[block.layout]) for _ in range(2))
        with wavefront.stretches() as first:
            wavefront.run_stretch(first, lambda place: self._code(place, batch))

    def _code(self, place: Place, batch: Value) -> tuple[Value, Value]:
        """A cell's note is twice its error, plus one. So it is zero just where none was coded."""
        k, job, band = self._k, self._job, self._block.job
        kept = k.scratch.after(
            job.earlier
            + self._block.record.number * job.earlier_words
            + 2 * WARP * place.step
            + k.lane
        )
        near, far = k.variable(0), k.variable(0)
        with k.when(batch > 0):
            near.value, far.value = kept[0], kept[WARP]
        rest, earlier = place.eighths & 7, (near.value, far.value)
        eighths = rest + 4 + (earlier[0] * job.near_weight + earlier[1] * job.far_weight >> 6)
        prediction = clamp(place.floor + band.low + (eighths >> 3), band.low, band.high)
        cell = self._cell(place, prediction, (eighths & 7) - 4, earlier)

        inputs = inputs_of(cell)
        ask = self._rule.unrolled.staged(
            k,
            lambda n: inputs[n] if n < len(INPUTS) else self._parameters[n - len(INPUTS)],
            SLOT_INPUT,
        )
        slot, (base, bits, *memory) = self.reader.symbol(place.coded, ask)
        asked = place.coded & (slot != 0)
        for variable, new in zip(self._memory, memory):
            variable.value = select(asked, _within(new, MAX_MEMORY), variable.value)
        count = select(asked, bits & 31, select(place.coded, bit_length(self._block.span), 0))
        height = select(asked, cell.below + base, 0) + self.reader.raw_bits(count)

        with k.when(job.block_batches > 1):
            error = select(place.coded, _within(height - place.floor) * 8 - rest, 0)
            kept[0], kept[WARP] = error, select(batch > 0, earlier[0], error)
        note = (_within(height - cell.below) * 8 - cell.fraction) * 2 + 1
        return height, select(place.coded, note, 0)

    def _cell(
        self, place: Place, prediction: Value, fraction: Value, earlier: tuple[Value, Value]
    ) -> Cell:
        band, zero = self._block.job, self._k.constant(0)
        heights, notes = self._heights.step(place.heights), self._notes.step(place.notes)
        level = prediction - band.low
        return Cell(
            slot=zero,
            prediction=prediction,
            fraction=fraction,
            below=level,
            above=band.high - prediction,
            absent=sum((select(note == 0, 1 << i, 0) for i, note in enumerate(notes[:4])), zero),
            earlier=earlier,
            memory=[it.value for it in self._memory],
            differences=[select(n == 0, 0, _within(h - level)) for h, n in zip(heights, notes)],
            errors=[note >> 1 for note in notes],
        )


class _SymbolReader(RansReader):
    def __init__(self, block: Block) -> None:
        super().__init__(block)
        self._direct = self._count >= block.lanes

    def symbol(self, coded: Value, ask: _Ask) -> tuple[Value, list[Value]]:
        """The cell's slot, and the program's outputs after the start and end."""
        k = self._k
        self._words.prepare()
        slot = k.variable(self._own_slot())
        outputs = [k.variable(it) for it in ask(select(self._direct, slot.value, SLOTS // 2))]
        start, end = outputs[:2]

        def missed() -> Value:
            return (
                coded & (slot.value != 0) & ((slot.value < start.value) | (slot.value >= end.value))
            )

        def request() -> Value:
            symbol = select(slot.value == 0, 1, (start.value << 16) + end.value - start.value)
            return select(coded, symbol, SLOTS)

        def turn(lane: Value) -> None:
            slot.value = select(k.lane == lane, self._own_slot(), slot.value)
            with k.when(k.ballot(again := (k.lane == lane) & missed()) != 0):
                for output, new in zip(outputs, ask(slot.value)):
                    output.value = select(again, new, output.value)
            self._turn(Sharing.FOURS, k.share(request())(lane), self._take_symbol)

        with k.when(self._direct):
            self._turn(Sharing.NONE, request(), self._take_symbol)
        # Two turns a trip, since some drivers allow a shader only so many trips of all its loops.
        with k.otherwise(), k.repeat((self._block.lanes - 1) // (2 * self._count) + 1) as trip:
            turn(2 * trip * self._count + self._slot)
            turn((2 * trip + 1) * self._count + self._slot)
        outside = coded & (slot.value != 0) & ((start.value < 1) | (end.value > SLOTS))
        k.report(missed() | outside, Fault.SYMBOL)
        return slot.value, [it.value for it in outputs[2:]]

    def raw_bits(self, count: Value) -> Value:
        k, bits, some = self._k, self._k.variable(0), minimum(count, 16)
        with k.when(k.ballot(count > 0) != 0):
            bits.value = self._bits(some)
            with k.when(k.ballot(count > 16) != 0):
                self._words.prepare()
                bits.value += self._bits(count - some) << 16
        return bits.value

    def _bits(self, count: Value) -> Value:
        k, bits = self._k, self._k.variable(0)

        def take(sharing: Sharing) -> None:
            bits.value = self._round(sharing, count > 0, count, self._take_bits)

        with k.when(self._count > 1):
            self.each_sharing(take)
        with k.otherwise():
            take(Sharing.ALL)
        return bits.value

    def _own_slot(self) -> Value:
        return self._state.value.signed & SLOTS - 1

    def _take_symbol(self, state: Value, request: Value) -> tuple[Value, Value]:
        """A request is a symbol's start, over 16 bits of its size."""
        size, start = request.unsigned & 0xFFFF, request.unsigned >> 16
        return size * (state >> 15) + (state & SLOTS - 1) - start, request
