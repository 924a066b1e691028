"""Decodes a block whose residuals are coded with tables."""

from functools import partial
from typing import NamedTuple

from ....ir import Value, bit_length, clamp, maximum, minimum, select
from ....ir.kernel import KernelBuilder
from .block import Block
from .constants import DIRECT, ESCAPE, SCALE_WEIGHTS, SHIFTED_LEVEL
from .history import HistoryShape
from .rans import FLOOR, RansReader, Sharing
from .tables import IDLE_ROW, SLOT_BITS, Entry, Slots, Tables, row_of
from .wavefront import DecodingWavefront, Filter, Place


class BlockKind(NamedTuple):
    history: HistoryShape
    holes: bool
    spilled: bool  # whether the history is in scratch memory
    single: bool  # blocks with one state take loops that the rest are better off without
    details: bool
    direct: bool


def rounded(place: Place) -> tuple[Value, Value]:
    """-1 where the prediction is the floor plus one, and else 0; and the fraction."""
    flip = place.eighths << 29 >> 31
    return flip, (place.eighths ^ flip) & 3


def magnitude_of(place: Place, scale: Value, capped: Value, fraction: Value) -> Value:
    return select(place.hole, scale >> 4, abs(8 * capped - fraction))


def level_of(k: KernelBuilder, scale: Value) -> Value:
    """Two for each octave, without a limit."""
    return k.logarithm(scale + 2, 1) - 2


def shift_at(level: Value) -> Value:
    """How many of a residual's low bits bypass the tables."""
    return maximum((level - SHIFTED_LEVEL >> 1) + 1, 0)


def raw_bits(size: Value, shift: Value, span: Value) -> Value:
    """How many follow a token of a size that is not zero."""
    own = select(size > DIRECT, (size - 1 >> 1) - 5, 0)
    return select(size == ESCAPE, minimum(bit_length(span - 1), 31), own + shift)


def decode_with_tables(block: Block, kind: BlockKind) -> None:
    k, front = (
        block.k,
        DecodingWavefront(block, kind.history, kind.spilled, kind.holes, kind.details),
    )
    reader, scales = _TableReader(block, kind.history.wide), Filter(k, SCALE_WEIGHTS[block.layout])

    def code(sharing: Sharing, place: Place) -> tuple[Value, Value]:
        """A cell's note is its magnitude."""
        scale = scales.step(place.notes)
        flip, fraction = rounded(place)
        residual, capped = reader.residual(sharing, place.coded, scale, fraction)
        magnitude = magnitude_of(place, scale, capped, fraction)
        return place.floor - flip + residual * (flip | 1), magnitude

    def run_stretch(sharing: Sharing) -> None:
        front.run_stretch(first, partial(code, sharing))

    with front.stretches() as first:
        if kind.single:
            run_stretch(Sharing.ALL)
        else:
            reader.each_sharing(run_stretch)
    reader.check_end()


class _TableReader(RansReader):
    """A step's last token leaves the state only in the next step, beside that one's prediction."""

    def __init__(self, block: Block, wide: bool) -> None:
        super().__init__(block)
        self._wide, self._tables = wide, Tables(block.k, block.job.tables)
        self._owed = block.k.variable(0)  # that token's `Slots`

    def check_end(self) -> None:
        self._settle(Sharing.PAIRS)
        super().check_end()

    def residual(
        self, sharing: Sharing, coded: Value, scale: Value, fraction: Value
    ) -> tuple[Value, Value]:
        """A cell's residual, and the same within the cap."""
        k, level = self._k, level_of(self._k, scale)
        entry = self._entry(sharing, coded, select(coded, row_of(level, fraction), IDLE_ROW))
        residual, capped = k.variable(entry.token), k.variable(entry.token)
        votes = k.ballot(entry.has_bits)
        with k.when((votes != 0) | self._words.run_low):
            self._words.prepare()
            with k.when(votes != 0):
                if sharing.value <= 2:
                    self._settle(sharing)
                residual.value = self._with_bits(sharing, entry, shift_at(level))
                capped.value = clamp(residual.value, -self._block.job.cap, self._block.job.cap)
                self._words.prepare()
        return residual.value, capped.value

    def _settle(self, sharing: Sharing) -> None:
        self._refill(sharing, Slots(self._owed.value).taken_from(self._state.value))
        self._owed.value = 0

    def _entry(self, sharing: Sharing, coded: Value, row: Value) -> Entry:
        def turn(its_row: Value) -> Value:
            self._settle(sharing)
            entry = self._tables.entry(its_row, self._state.value)
            self._owed.value = self._tables.slots(its_row, entry).word
            return entry.byte

        if sharing is Sharing.NONE:
            return Entry(turn(row))
        if sharing is Sharing.PAIRS:
            first, second = (turn(its) for _, its in self._turns(sharing, row))
            return Entry(select(self._k.lane < self._count, first, second))
        if sharing is Sharing.ALL:
            return Entry(self._round(sharing, coded, row, self._take_token))
        return self._mostly_commonest(sharing, row)

    def _mostly_commonest(self, sharing: Sharing, row: Value) -> Entry:
        """A block has few states because nearly all its tokens are their table's commonest.

        That symbol has the last slots, so a turn that finds only those needs no look-up.
        """
        k, (commonest, first_slot) = self._k, self._tables.commonest(row)
        answer, turns = k.variable(commonest.byte), self._turns(sharing, row << 16 | first_slot)

        def guess(state: Value, request: Value) -> tuple[Value, Value]:
            """The state after the commonest token, and whether there is more to do."""
            others = request.unsigned & 0xFFFF
            after = state - others - others * (state >> SLOT_BITS)
            return after, (state & (1 << SLOT_BITS) - 1 < others) | (after < FLOOR)

        after, wrong = guess(self._state.value, turns[0][1])
        for _, request in turns[1:]:
            after, also = guess(after, request)
            wrong |= also
        with k.when(k.ballot(wrong) == 0):
            self._state.value = after
        with k.otherwise():
            for lane, request in turns:
                after, wrong = guess(self._state.value, request)
                with k.when(k.ballot(wrong) == 0):
                    self._state.value = after
                with k.otherwise():
                    taken = self._turn(sharing, request >> 16, self._take_token)
                    answer.value = select(k.lane == lane, taken, answer.value)
        return Entry(answer.value)

    def _with_bits(self, sharing: Sharing, entry: Entry, shift: Value) -> Value:
        k, size = self._k, abs(entry.token)
        count = select(entry.has_bits, raw_bits(size, shift, self._block.span), 0)
        lead = select(size > DIRECT, select(size == ESCAPE, 0, 3 - (size & 1)), size - 1)
        # A narrow band's counts are below 16.
        some = minimum(count, 16) if self._wide else count
        bits = k.variable(self._round(sharing, entry.has_bits, some, self._take_bits))
        if self._wide:
            with k.when(k.ballot(count > 16) != 0):
                self._words.prepare()
                bits.value += self._round(sharing, count > 16, count - some, self._take_bits) << 16
        return ((lead << count) + bits.value + 1) * clamp(entry.token, -1, 1)

    def _take_token(self, state: Value, row: Value) -> tuple[Value, Value]:
        entry = self._tables.entry(row, state)
        return self._tables.slots(row, entry).taken_from(state), entry.byte
