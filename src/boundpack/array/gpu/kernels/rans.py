"""Reads residuals from a block's interleaved rANS states."""

from collections.abc import Callable
from enum import Enum, auto

from ....ir import Value, bit_length, clamp, maximum, minimum, select
from ....ir.kernel import WARP
from ...tables import DIRECT, ENTRIES, ESCAPE, FRACTION_LEVELS, SHIFTED_LEVEL
from .block import Block
from .tables import IDLE_CONTEXT, SLOT_BITS, Entry, entry_of
from .tasks import Fault

_FLOOR = 1 << 16
_RING = 4 * WARP
_LAST_OCTAVE = SHIFTED_LEVEL // 2  # of scale; its levels serve all higher ones too

_Take = Callable[[Value, Value], tuple[Value, Value]]  # (state, request) -> (state, answer)


class Sharing(Enum):
    NONE = auto()  # each lane has a state of its own
    SOME = auto()  # 8 or 16 states
    ALL = auto()  # one state


class _Words:
    """The block's next words, in workgroup memory, so that no step waits for the stream."""

    def __init__(self, block: Block, first: Value) -> None:
        self._k, self._block, k = block.k, block, block.k
        self._ring = k.workgroup_array("words", _RING)
        self.next, self._ready = k.variable(first), k.variable(first)
        self._ahead = [k.variable(block.word(place)) for place in self._places()]

    def _places(self) -> list[Value]:
        return [self._ready.value + self._k.lane + at for at in range(0, _RING // 2, WARP)]

    def prepare(self) -> None:
        """Makes enough words ready for two rounds."""
        k = self._k
        with k.when(self._ready.value - _RING // 2 < self.next.value):
            k.barrier()
            for place, ahead in zip(self._places(), self._ahead):
                self._ring[place & _RING - 1] = ahead.value
                ahead.value = self._block.word(place + _RING // 2)
            k.barrier()
            self._ready.value += _RING // 2

    def __getitem__(self, ahead: Value) -> Value:
        return self._ring[self.next.value + ahead & _RING - 1].unsigned


class RansReader:
    """Each lane holds a copy of the state that it uses, so states never move between lanes.

    Lanes that share a state take turns, and every copy follows every turn.
    """

    def __init__(self, block: Block, wide: bool) -> None:
        self._k, self._block, self._wide = block.k, block, wide
        k, count = block.k, block.record.states
        self._count, self._slot = count, k.lane & count - 1
        first = (block.word(2 * self._slot) | block.word(2 * self._slot + 1) << 16).unsigned
        k.report(first < _FLOOR, Fault.BLOCK_START)
        self._state, self._words = k.variable(first), _Words(block, 2 * count)
        # Of a ballot, the bits of one copy of each state, and of the states before this lane's.
        self._all = k.constant(-1).unsigned >> WARP - count
        self._earlier = ((1 << self._slot) - 1).unsigned
        self._entries = k.scratch.after(block.job.entries)

    def begin_step(self) -> None:
        self._words.prepare()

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

    def check_end(self) -> None:
        spent = (self._state.value == _FLOOR) & (self._words.next.value == self._block.record.words)
        self._k.report(~spent & (self._k.lane < self._count), Fault.BLOCK_END)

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
            with k.when(k.ballot((state & (1 << SLOT_BITS) - 1 < others) | (after < _FLOOR)) == 0):
                self._state.value = after
            with k.otherwise():
                taken = self._turn(Sharing.SOME, request >> 16, self._take_token)
                answer.value = select(k.lane == lane, taken, answer.value)

        self._in_turns(turn)
        return Entry(answer.value)

    def _in_turns(self, turn: Callable[[Value], None]) -> None:
        # Unrolled, since some drivers allow a shader only so many trips of all its loops.
        turn(self._slot)
        turn(self._slot + self._count)
        with self._k.when(2 * self._count < self._block.lanes):
            turn(self._slot + 2 * self._count)
            turn(self._slot + 3 * self._count)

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

    def _take_bits(self, state: Value, count: Value) -> tuple[Value, Value]:
        return state >> count, state.signed & (1 << count) - 1

    def _round(self, sharing: Sharing, wanted: Value, request: Value, take: _Take) -> Value:
        """A lane that wants nothing must make a request that changes nothing and gives 0."""
        if sharing is Sharing.NONE:
            return self._turn(sharing, request, take)
        k, answer, request_of = self._k, self._k.variable(0), self._k.share(request)

        def turn(lane: Value) -> None:
            taken = self._turn(sharing, request_of(lane), take)
            answer.value = select(k.lane == lane, taken, answer.value)

        if sharing is Sharing.ALL:
            waiting = k.variable(k.ballot(wanted))
            with k.repeat(waiting.value.bit_count()):
                turn(bit_length(waiting.value & -waiting.value) - 1)
                waiting.value &= waiting.value - 1
        else:
            self._in_turns(turn)
        return answer.value

    def _turn(self, sharing: Sharing, request: Value, take: _Take) -> Value:
        k, words = self._k, self._words
        self._state.value, answer = take(self._state.value, request)
        state = self._state.value
        starved = state < _FLOOR
        votes = starved.unsigned if sharing is Sharing.ALL else k.ballot(starved)

        def refill(taken: Value) -> None:
            word = words[(votes & self._earlier).bit_count()]
            self._state.value = select(starved, state * _FLOOR + word, state)
            words.next.value += taken.bit_count()

        if sharing is Sharing.NONE:
            refill(votes)
        else:
            # Few states mean few words.
            with k.when(votes != 0):
                refill(votes & self._all)
        return answer
