"""The second pass over a block: writes its symbols with interleaved rANS, the last first."""

from collections.abc import Callable
from functools import reduce
from operator import or_
from typing import NamedTuple

from ....ir import Value, maximum, minimum, select
from ....ir.build import Operand
from ....ir.kernel import WARP, Array, Kernel, KernelBuilder, Space
from ..kernels.constants import CONTEXTS, ESCAPE, SKEW, Layout
from ..kernels.order import Order
from ..kernels.rans import FLOOR
from ..kernels.tabled import raw_bits
from ..kernels.tables import SLOT_BITS
from .records import PLACE_BITS, SHIFT_BITS, SIZE_SHIFT, SYMBOL_STRIDE, Records, lanes_below

_AT_ONCE = 8  # steps, so that their loads overlap
_AHEAD = 2 * _AT_ONCE * WARP  # symbols
_IDLE = CONTEXTS * SYMBOL_STRIDE  # the place whose code leaves a state as it is


class _Steps(NamedTuple):
    """A lane meets a cell at those below `end` whose place in the period is in a row."""

    lanes: Value
    period: Value
    row_length: Value
    end: Value
    total: Value


def _steps_of(k: KernelBuilder, records: Records) -> _Steps:
    """One kernel takes all layouts."""
    found: list[Value] = []
    for layout in Layout:
        it = Order(k, layout, records.shape)
        own = [it.lanes, it.period, it.row_length, it.steps(k.lane), it.all_steps()]
        found = [select(records.band.layout == layout, *pair) for pair in zip(own, found or own)]
    return _Steps(*found)


class _Symbol(NamedTuple):
    code: Value  # its first slot times 2^16, plus its number of slots
    reciprocal: Value  # of that number, in 2^-32
    bits: Value
    length: Value  # of the bits


class _Writer:
    """Each lane holds a copy of the state that it uses, as in the decoder."""

    def __init__(
        self, k: KernelBuilder, count: Value, lanes: Value, words: Array, end: Value
    ) -> None:
        self._k, self._count, self._words = k, count, words
        self._slot, self.turns = k.lane & count - 1, (lanes + count - 1) // count
        self._all = k.constant(-1).unsigned >> WARP - count
        self._state, self.next = k.variable(k.constant(FLOOR).unsigned), k.variable(end)

    def write_code(self, symbol: _Symbol, turns: int | None) -> None:
        def put(code: Value, reciprocal: Value) -> None:
            start, slots = code >> 16, code & 0xFFFF
            state = self._spilled(self._state.value >> 32 - SLOT_BITS >= slots)
            quotient = state.multiply_high(reciprocal)  # or one less
            quotient += (state - quotient * slots >= slots).unsigned
            self._state.value = state + start + quotient * ((1 << SLOT_BITS) - slots)

        self._round([symbol.code, symbol.reciprocal], put, turns)

    def write_bits(self, bits: Value, count: Value, turns: int | None) -> None:
        """At most 16."""

        def put(request: Value) -> None:
            length = request >> 16
            state = self._spilled(self._state.value >> 16 >> 16 - length != 0)
            self._state.value = state << length | request & 0xFFFF

        self._round([count << 16 | bits & (1 << count) - 1], put, turns)

    def finish(self) -> None:
        self.next.value -= 2 * self._count
        with self._k.when(self._k.lane < self._count):
            place, state = self.next.value + 2 * self._slot, self._state.value
            self._words[place], self._words[place + 1] = state, state >> 16

    def _round(self, request: list[Value], put: Callable[..., None], turns: int | None) -> None:
        """With a known number of turns, there is no branch for a step to wait for."""
        k = self._k
        if turns == 1:  # and lanes beyond the states have nothing to write
            return put(*(it.unsigned for it in request))

        def of_turn(turn: Operand) -> list[Value]:
            return [k.share(it)(self._slot + turn * self._count).unsigned for it in request]

        if turns:
            for its in [of_turn(turn) for turn in reversed(range(turns))]:
                put(*its)
        else:
            with k.repeat(self.turns) as done:
                put(*of_turn(self.turns - 1 - done))

    def _spilled(self, is_full: Value) -> Value:
        k, state = self._k, self._state.value
        votes = k.ballot(is_full) & self._all
        self.next.value -= votes.bit_count()
        with k.when(is_full & (k.lane < self._count)):
            self._words[self.next.value + (votes & lanes_below(self._slot)).bit_count()] = state
        return select(is_full, state >> 16, state)


class _Reader:
    """Goes through a block's steps from the last."""

    def __init__(self, k: KernelBuilder, records: Records, symbols: Array, codes: Array) -> None:
        self._k, self._band, self._symbols, self._codes = k, records.band, symbols, codes
        self.steps = steps = _steps_of(k, records)
        self.cells = records.block.depth * records.block.height * records.block.width
        self._step, self._left = k.variable(steps.total), k.variable(self.cells)
        self._x = k.variable((steps.total + 2 * WARP * steps.period - SKEW * k.lane) % steps.period)

    def take(self, count: int) -> list[_Symbol]:
        ahead = maximum(self._left.value - _AHEAD - 8 * self._k.lane, 0)
        self._symbols.prefetch(ahead << self._band.wide)
        symbols = [self._coded(*it) for it in [self._load() for _ in range(count)]]
        self._k.barrier()
        return symbols

    def _load(self) -> tuple[Value, Value]:
        """A step's word, and its residual's size less one."""
        k, steps, wide = self._k, self.steps, self._band.wide
        self._step.value = step = self._step.value - 1
        self._x.value = x = select(self._x.value == 0, steps.period, self._x.value) - 1
        inside = (step >= SKEW * k.lane) & (step < steps.end) & (x < steps.row_length)
        votes = k.ballot(inside)
        self._left.value -= votes.bit_count()
        at = select(inside, self._left.value + (votes & lanes_below(k.lane)).bit_count(), 0) << wide
        word, second = self._symbols[at], self._symbols[at + wide]
        return select(inside, word, _IDLE), select(wide != 0, second, word >> SIZE_SHIFT)

    def _coded(self, word: Value, bits: Value) -> _Symbol:
        """The top bit of a code says that it is an escape's, since the table lacks the symbol."""
        place, shift = word & (1 << PLACE_BITS) - 1, word >> PLACE_BITS & (1 << SHIFT_BITS) - 1
        code, span = self._codes[2 * place], (self._band.high - self._band.low).unsigned
        size = select(code < 0, ESCAPE, (place & SYMBOL_STRIDE - 1) + 1 >> 1)
        length = select(size == 0, 0, raw_bits(size, shift, span))
        return _Symbol(code & 0x7FFFFFFF, self._codes[2 * place + 1], bits, length)


def _write_steps(k: KernelBuilder, reader: _Reader, writer: _Writer, turns: int | None) -> None:
    """Without a number of turns, it takes any block, but slowly."""
    at_once = _AT_ONCE if turns else 1
    with k.repeat((reader.steps.total + at_once - 1) // at_once):
        symbols = reader.take(at_once)
        lengths = reduce(or_, (it.length for it in symbols))
        with k.when(k.ballot(lengths != 0) == 0):
            for it in symbols:
                writer.write_code(it, turns)
        with k.otherwise():
            has_long = k.ballot(lengths >= 16) != 0
            for it in symbols:
                low = minimum(it.length, 16)
                with k.when(has_long):
                    writer.write_bits(it.bits >> 16, it.length - low, None if turns != 1 else 1)
                writer.write_bits(it.bits, low, turns)
                writer.write_code(it, turns)


def rans_kernel() -> Kernel:
    """The words take the place of symbols that have been read. Its arguments are a `StateRule`."""
    k = KernelBuilder("write_blocks", WARP)
    records = Records(k)
    block = records.block
    symbols = k.buffer("symbols", Space.WRITE).after(block.symbols)
    words, codes = k.buffer("words", Space.WRITE, 16), k.buffer("codes", Space.READ)
    sixteen_from, thirty_two_from, single_cells, single_until = (k.argument() for _ in range(4))
    with k.when(block.varies != 0):
        reader = _Reader(k, records, symbols, codes)
        lanes, cells = reader.steps.lanes, reader.cells
        states = select((lanes > 8) & (block.busy >= sixteen_from), 16, 8)
        states = select((lanes > 16) & (block.busy >= thirty_two_from), 32, states)
        states = select((cells <= single_cells) & (block.busy <= single_until), 1, states)
        end = 2 * (block.symbols + (cells << records.band.wide))
        writer = _Writer(k, states, lanes, words, end)
        unrolled = select(states == 1, 0, writer.turns + (writer.turns == 3).signed)
        for turns in (0, 1, 2, 4):
            with k.when(unrolled == turns):
                _write_steps(k, reader, writer, turns or None)
        writer.finish()
        records.report(words=end - writer.next.value, states=states)
    return k.kernel()
