"""Reads residuals from a block's interleaved rANS states."""

from collections.abc import Callable

from ....ir import Value, bit_length, maximum, minimum, select
from ....ir.kernel import WARP
from ...tables import ENTRIES
from .block import Block
from .tables import IDLE_CONTEXT, SLOT_BITS, entry_of, first_slot
from .tasks import Fault

_FLOOR = 1 << 16
_DIRECT, _ESCAPE = 16, 31
_FEWEST_STATES = 8  # but for a single one

Take = Callable[[Value, Value], tuple[Value, Value]]  # (state, request) -> (state, answer)


class RansReader:
    """Each lane holds a copy of the state that it uses, so states never move between lanes.

    Lanes that share a state take turns, and every copy follows every turn.
    """

    def __init__(self, block: Block, single: bool) -> None:
        self._k, self._block, self._single = block.k, block, single
        k, self._count = block.k, block.record.states
        self._slot = k.lane & self._count - 1
        first = block.word(2 * self._slot) | block.word(2 * self._slot + 1) << 16
        self._state, self._next = k.variable(first.unsigned), k.variable(2 * self._count)
        k.report(first.unsigned < _FLOOR, Fault.BLOCK_START)
        self._entries = k.scratch.after(block.job.entries)

    def residual(self, coded: Value, context: Value, shift: Value, wide: bool) -> Value:
        k = self._k
        tables = select(coded, context, IDLE_CONTEXT) * ENTRIES
        token = self._round(coded, tables, self._take_token)
        size, residual = abs(token), k.variable(token)
        has_bits = size > select(shift > 0, 0, _DIRECT)
        with k.when(k.ballot(has_bits) != 0):
            escape_bits = minimum(bit_length(self._block.span - 1), 31)
            own = select(size > _DIRECT, (size - 1 >> 1) - 5, 0)
            count = select(size == _ESCAPE, escape_bits, select(has_bits, own + shift, 0))
            lead = select(size > _DIRECT, select(size == _ESCAPE, 0, 3 - (size & 1)), size - 1)
            bits = self._round(has_bits, minimum(count, 16), self._take_bits)
            if wide:
                high = k.variable(0)
                with k.when(k.ballot(count > 16) != 0):
                    high.value = self._round(count > 16, maximum(count - 16, 0), self._take_bits)
                bits += high.value << 16
            whole = (lead << count) + bits + 1
            residual.value = select(token < 0, -whole, whole)
        return residual.value

    def check_end(self) -> None:
        spent = (self._state.value == _FLOOR) & (self._next.value == self._block.record.words)
        self._k.report(~spent & (self._k.lane < self._count), Fault.BLOCK_END)

    def _take_token(self, state: Value, table: Value) -> tuple[Value, Value]:
        slots = (1 << SLOT_BITS) - 1
        entry = self._entries[table + entry_of(state.signed & slots)]
        others = (entry & slots).unsigned * (state >> SLOT_BITS)
        return state - others - first_slot(entry >> SLOT_BITS & 511).unsigned, entry >> 26

    def _take_bits(self, state: Value, count: Value) -> tuple[Value, Value]:
        return state >> count, state.signed & (1 << count) - 1

    def _round(self, wanted: Value, request: Value, take: Take) -> Value:
        """A lane that wants nothing must make a request that changes nothing and gives 0."""
        k, count, answer = self._k, self._count, self._k.variable(0)
        if self._single:
            waiting, request_of = k.variable(k.ballot(wanted)), k.share(request)
            with k.repeat(waiting.value.bit_count()):
                lane = bit_length(waiting.value & -waiting.value) - 1
                waiting.value &= waiting.value - 1
                answer.value = select(
                    k.lane == lane, self._turn(request_of(lane), take), answer.value
                )
            return answer.value
        with k.when(count >= self._block.lanes):
            answer.value = self._turn(request, take)
        with k.otherwise():
            request_of = k.share(request)
            # Unrolled, since some drivers allow a shader only so many trips of all its loops.
            for turn in range(WARP // _FEWEST_STATES):
                lane = self._slot + turn * count
                with k.when(turn * count < self._block.lanes):
                    taken = self._turn(request_of(lane), take)
                    answer.value = select(k.lane == lane, taken, answer.value)
        return answer.value

    def _turn(self, request: Value, take: Take) -> Value:
        state, answer = take(self._state.value, request)
        starved, place = state < _FLOOR, self._next.value
        if self._single:
            self._next.value += starved.signed
        else:
            votes = self._k.ballot(starved) << WARP - self._count
            self._next.value += votes.bit_count()
            place += (votes << self._count - self._slot - 1 << 1).bit_count()
        self._state.value = select(starved, state << 16 | self._block.word(place).unsigned, state)
        return answer
