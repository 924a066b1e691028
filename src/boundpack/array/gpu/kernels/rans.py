"""A block's interleaved rANS states, and the words that refill them."""

from collections.abc import Callable
from enum import Enum, auto

from ....ir import Value, bit_length, select
from ....ir.kernel import WARP
from .block import Block
from .tasks import Fault

FLOOR = 1 << 16
_RING = 4 * WARP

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

    def __init__(self, block: Block) -> None:
        self._k, self._block = block.k, block
        k, count = block.k, block.record.states
        self._count, self._slot = count, k.lane & count - 1
        first = (block.word(2 * self._slot) | block.word(2 * self._slot + 1) << 16).unsigned
        k.report(first < FLOOR, Fault.BLOCK_START)
        self._state, self._words = k.variable(first), _Words(block, 2 * count)
        # Of a ballot, the bits of one copy of each state, and of the states before this lane's.
        self._all = k.constant(-1).unsigned >> WARP - count
        self._earlier = ((1 << self._slot) - 1).unsigned

    def begin_step(self) -> None:
        self._words.prepare()

    def check_end(self) -> None:
        spent = (self._state.value == FLOOR) & (self._words.next.value == self._block.record.words)
        self._k.report(~spent & (self._k.lane < self._count), Fault.BLOCK_END)

    def _in_turns(self, turn: Callable[[Value], None]) -> None:
        # Unrolled, since some drivers allow a shader only so many trips of all its loops.
        turn(self._slot)
        turn(self._slot + self._count)
        with self._k.when(2 * self._count < self._block.lanes):
            turn(self._slot + 2 * self._count)
            turn(self._slot + 3 * self._count)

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
        starved = state < FLOOR
        votes = starved.unsigned if sharing is Sharing.ALL else k.ballot(starved)

        def refill(taken: Value) -> None:
            word = words[(votes & self._earlier).bit_count()]
            self._state.value = select(starved, state * FLOOR + word, state)
            words.next.value += taken.bit_count()

        if sharing is Sharing.NONE:
            refill(votes)
        else:
            # Few states mean few words.
            with k.when(votes != 0):
                refill(votes & self._all)
        return answer
