"""Decodes a block whose residuals are coded with tables."""

from functools import partial
from typing import NamedTuple

from ....ir import Value, bit_length, clamp, maximum, minimum, select
from .block import Block
from .constants import DIRECT, ENTRIES, ESCAPE, FRACTION_LEVELS, SCALE_WEIGHTS, SHIFTED_LEVEL
from .history import HistoryShape
from .rans import FLOOR, RansReader, Sharing
from .tables import IDLE_CONTEXT, SLOT_BITS, Entry, entry_of
from .wavefront import Filter, Place, Wavefront

_LAST_OCTAVE = SHIFTED_LEVEL // 2  # of scale; its levels serve all higher ones too


class BlockKind(NamedTuple):
    history: HistoryShape
    spilled: bool  # whether the history is in scratch memory
    holes: bool
    # Blocks with one state take loops that the rest are better off without. So they have a kernel
    # of their own, and each of the two skips the other's blocks.
    single: bool


def decode_with_tables(block: Block, kind: BlockKind) -> None:
    k, front = block.k, Wavefront(block, kind.history, kind.spilled, kind.holes)
    reader, scales = _TableReader(block, kind.history.wide), Filter(k, SCALE_WEIGHTS[block.layout])

    def code(sharing: Sharing, place: Place) -> tuple[Value, Value]:
        """A cell's note is its magnitude."""
        scale = scales.step(place.notes)
        flip = place.eighths << 29 >> 31  # -1 where the prediction is the floor plus one
        fraction = (place.eighths ^ flip) & 3
        residual, capped = reader.residual(sharing, place.coded, scale, fraction)
        magnitude = select(place.hole, scale >> 4, abs(8 * capped - fraction))
        return place.floor + (residual ^ flip) - 2 * flip, magnitude

    with front.stretches() as first:
        if kind.single:
            front.run_stretch(first, reader, partial(code, Sharing.ALL))
        else:
            with k.when(block.record.states >= block.lanes):
                front.run_stretch(first, reader, partial(code, Sharing.NONE))
            with k.otherwise():
                front.run_stretch(first, reader, partial(code, Sharing.SOME))
    reader.check_end()


class _TableReader(RansReader):
    def __init__(self, block: Block, wide: bool) -> None:
        super().__init__(block)
        self._wide, self._entries = wide, block.k.scratch.after(block.job.entries)

    def residual(
        self, sharing: Sharing, coded: Value, scale: Value, fraction: Value
    ) -> tuple[Value, Value]:
        """A cell's residual, and the same within the cap."""
        k, octave = self._k, bit_length(scale + 2) - 2
        level = 2 * minimum(octave, _LAST_OCTAVE) + (scale + 2 >> octave) - 2
        context = 4 * level + select(level < FRACTION_LEVELS, fraction, 0)
        request = select(coded, context, IDLE_CONTEXT) * ENTRIES
        if sharing is Sharing.SOME:
            entry = self._mostly_commonest(request)
        else:
            entry = Entry(self._round(sharing, coded, request, self._take_token))
        residual, capped = k.variable(entry.token), k.variable(entry.token)
        with k.when(k.ballot(entry.has_bits) != 0):
            residual.value = self._with_bits(sharing, entry, maximum(octave - _LAST_OCTAVE + 1, 0))
            capped.value = clamp(residual.value, -self._block.job.cap, self._block.job.cap)
        return residual.value, capped.value

    def _mostly_commonest(self, table: Value) -> Entry:
        """A block has few states because nearly all its tokens are their table's commonest.

        That symbol has the last slots, so a turn that finds only those needs no look-up.
        """
        k, commonest = self._k, Entry(self._entries[table + ENTRIES - 1])
        answer, request_of = (
            k.variable(commonest.word),
            k.share(table << 16 | commonest.other_slots),
        )

        def turn(lane: Value) -> None:
            request, state = request_of(lane), self._state.value
            others = request.unsigned & 0xFFFF
            after = state - others - others * (state >> SLOT_BITS)
            with k.when(k.ballot((state & (1 << SLOT_BITS) - 1 < others) | (after < FLOOR)) == 0):
                self._state.value = after
            with k.otherwise():
                taken = self._turn(Sharing.SOME, request >> 16, self._take_token)
                answer.value = select(k.lane == lane, taken, answer.value)

        self._in_turns(turn)
        return Entry(answer.value)

    def _with_bits(self, sharing: Sharing, entry: Entry, shift: Value) -> Value:
        k, size = self._k, abs(entry.token)
        escape_bits = minimum(bit_length(self._block.span - 1), 31)
        own = select(size > DIRECT, (size - 1 >> 1) - 5, 0)
        count = select(size == ESCAPE, escape_bits, select(entry.has_bits, own + shift, 0))
        lead = select(size > DIRECT, select(size == ESCAPE, 0, 3 - (size & 1)), size - 1)
        # A narrow band's counts are below 16.
        some = minimum(count, 16) if self._wide else count
        bits = k.variable(self._round(sharing, entry.has_bits, some, self._take_bits))
        if self._wide:
            with k.when(k.ballot(count > 16) != 0):
                self._words.prepare()
                bits.value += self._round(sharing, count > 16, count - some, self._take_bits) << 16
        whole = (lead << count) + bits.value + 1
        return select(entry.token < 0, -whole, whole)

    def _take_token(self, state: Value, table: Value) -> tuple[Value, Value]:
        entry = Entry(self._entries[table + entry_of(state.signed & (1 << SLOT_BITS) - 1)])
        taken = state.signed + entry.other_slots * -(state >> SLOT_BITS).signed - entry.first_slot
        return taken.unsigned, entry.word
