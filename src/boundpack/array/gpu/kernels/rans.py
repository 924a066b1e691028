"""A block's interleaved rANS states, and the words that refill them."""

from collections.abc import Callable
from contextlib import nullcontext
from enum import Enum

from ....ir import Value, bit_length, select
from ....ir.kernel import WARP
from .block import Block
from .tasks import Fault

FLOOR = 1 << 16
_HALF = 2 * WARP  # of the words at hand; enough for two rounds

_Take = Callable[[Value, Value], tuple[Value, Value]]  # (state, request) -> (state, answer)


class Sharing(Enum):
    """How many lanes take turns with a state."""

    NONE = 1
    PAIRS = 2
    FOURS = 4
    ALL = WARP


class _Words:
    """The block's next words, in workgroup memory, so that no step waits for the stream."""

    def __init__(self, block: Block, first: Value) -> None:
        self._k, self._block, k = block.k, block, block.k
        self._words = k.workgroup_array("words", 2 * _HALF)
        self._first, self.used = k.variable(first - _HALF), k.variable(_HALF)
        self._ahead = [k.variable(self._fetch(at + _HALF)) for at in (0, WARP)]
        for at in (0, WARP):
            self._words[k.lane + _HALF + at] = self._ahead[at // WARP].value
            self._ahead[at // WARP].value = self._fetch(at + 2 * _HALF)
        self.prepare()

    def _fetch(self, place: int) -> Value:
        return self._block.word(self._first.value + self._k.lane + place)

    @property
    def next(self) -> Value:
        return self._first.value + self.used.value

    @property
    def run_low(self) -> Value:
        return self.used.value >= _HALF

    def prepare(self) -> None:
        """Makes enough words ready for two rounds."""
        k = self._k
        with k.when(self.run_low):
            self._first.value += _HALF
            self.used.value -= _HALF
            k.barrier()
            for at, ahead in zip((0, WARP), self._ahead):
                self._words[k.lane + at] = self._words[k.lane + _HALF + at]
                self._words[k.lane + _HALF + at] = ahead.value
                ahead.value = self._fetch(at + 2 * _HALF)
            k.barrier()
            # A load that went all the way to memory would hold up those of the tables.
            self._block.prefetch(self._first.value + 5 * _HALF)

    def __getitem__(self, ahead: Value) -> Value:
        return self._words[self.used.value + ahead].unsigned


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

    def each_sharing(self, work: Callable[[Sharing], None]) -> None:
        """Does the work that suits a block with several states."""
        k, lanes = self._k, self._block.lanes
        with k.when(self._count >= lanes):
            work(Sharing.NONE)
        with k.otherwise():
            with k.when(2 * self._count >= lanes):
                work(Sharing.PAIRS)
            with k.otherwise():
                work(Sharing.FOURS)

    def check_end(self) -> None:
        spent = (self._state.value == FLOOR) & (self._words.next == self._block.record.words)
        self._k.report(~spent & (self._k.lane < self._count), Fault.BLOCK_END)

    def _turns(self, sharing: Sharing, request: Value) -> list[tuple[Value, Value]]:
        """The lanes that use this one's state, in order, each with its request."""
        lanes = [self._slot + turn * self._count for turn in range(sharing.value)]
        return list(zip(lanes, map(self._k.share(request), lanes)))

    def _take_bits(self, state: Value, count: Value) -> tuple[Value, Value]:
        return state >> count, state.signed & (1 << count) - 1

    def _round(self, sharing: Sharing, wanted: Value, request: Value, take: _Take) -> Value:
        """A lane that wants nothing must make a request that changes nothing and gives 0."""
        if sharing is Sharing.NONE:
            return self._turn(sharing, request, take)
        k, answer = self._k, self._k.variable(0)

        def turn(lane: Value, its_request: Value) -> None:
            taken = self._turn(sharing, its_request, take)
            answer.value = select(k.lane == lane, taken, answer.value)

        if sharing is Sharing.ALL:
            request_of, waiting = k.share(request), k.variable(k.ballot(wanted))
            with k.repeat(waiting.value.bit_count()):
                turn(lane := bit_length(waiting.value & -waiting.value) - 1, request_of(lane))
                waiting.value &= waiting.value - 1
        else:
            for lane, its_request in self._turns(sharing, request):
                turn(lane, its_request)
        return answer.value

    def _turn(self, sharing: Sharing, request: Value, take: _Take) -> Value:
        state, answer = take(self._state.value, request)
        self._refill(sharing, state)
        return answer

    def _refill(self, sharing: Sharing, state: Value) -> None:
        k, words, starved = self._k, self._words, state < FLOOR
        votes = starved.unsigned if sharing is Sharing.ALL else k.ballot(starved)
        self._state.value = state
        # Few states mean few words.
        with k.when(votes != 0) if sharing.value > 2 else nullcontext():
            word = words[(votes & self._earlier).bit_count()]
            self._state.value = select(starved, state * FLOOR + word, state)
            words.used.value += (
                votes if sharing is Sharing.NONE else votes & self._all
            ).bit_count()
