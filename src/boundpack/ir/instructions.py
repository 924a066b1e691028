"""Picks the CPU machine's instructions for a flat program's nodes."""

from collections import Counter
from enum import IntEnum, auto
from typing import NamedTuple

from .flat import Flat
from .graph import Op, Type

_FEWEST_TERMS = 4  # in a sum that is worth packing its factors for


class Code(IntEnum):
    """As in native/machine.hpp. A BOOL is a mask there: 0 or -1."""

    STOP = 0
    ADD = auto()
    SUBTRACT = auto()
    SUBTRACT_FROM = auto()
    MULTIPLY = auto()
    MULTIPLY_SHORT = auto()
    MULTIPLY_HIGH = auto()
    UNSIGNED_MULTIPLY_HIGH = auto()
    MULTIPLY_FRACTION = auto()
    DIVIDE = auto()
    AND = auto()
    OR = auto()
    XOR = auto()
    SHIFT_LEFT = auto()
    SHIFT_RIGHT = auto()
    UNSIGNED_SHIFT_RIGHT = auto()
    MINIMUM = auto()
    UNSIGNED_MINIMUM = auto()
    MAXIMUM = auto()
    UNSIGNED_MAXIMUM = auto()
    CLAMP = auto()
    ABSOLUTE = auto()
    NEGATE = auto()
    BIT_LENGTH = auto()
    BIT_COUNT = auto()
    EQUAL = auto()
    LESS = auto()
    UNSIGNED_LESS = auto()
    SELECT = auto()
    SHIFT_COUNT = auto()  # modulo 32, which the shifts themselves take for granted
    PAIR = auto()  # two numbers in a word, the upper half first; both clamped to 16-bit bounds
    LOOKUP = auto()
    LOOKUP_8 = auto()  # at an index that is known to be below 8
    LOOKUP_32 = auto()
    DOT = auto()  # of some pairs, and as many pairs of weights


class Instruction(NamedTuple):
    """Values are numbered as the nodes are, and then onwards."""

    code: Code
    value: int
    operands: tuple[int, ...]
    table: int = 0
    weights: tuple[int, ...] = ()
    bounds: tuple[int, int] = (-(2**15), 2**15 - 1)


class Selection(NamedTuple):
    stages: tuple[list[Instruction], list[Instruction]]  # before the late input is known, and after
    outputs: list[int]


class _Terms(NamedTuple):
    products: list[tuple[int, int]]  # a factor and its weight, both of 16 bits
    rest: list[int]


def select_instructions(flat: Flat, lane_inputs: int, late_input: int | None) -> Selection:
    """Inputs from number `lane_inputs` on are the same for all lanes."""
    return _Selector(flat, lane_inputs, late_input).select()


class _Selector:
    def __init__(self, flat: Flat, lane_inputs: int, late_input: int | None) -> None:
        self._flat, self._nodes, self._late = flat, flat.nodes, flat.depending_on(late_input)
        self._uniform = [
            op is Op.CONSTANT or (op is Op.INPUT and number >= lane_inputs)
            for op, _, _, number in flat.nodes
        ]
        self._uses = Counter([*flat.outputs, *(it for node in flat.nodes for it in node.sources)])
        self._summed: set[int] = set()  # within a sum that has been looked at
        self._absorbed: set[int] = set()  # by a later node's instruction
        self._pairs: dict[tuple[int, ...], tuple[int, ...]] = {}
        self._stages: tuple[list[Instruction], list[Instruction]] = ([], [])
        self._values = len(flat.nodes)

    def select(self) -> Selection:
        nodes = self._nodes
        # Backwards, so that the last addition of a sum claims the others.
        fused: dict[int, _Terms] = {}
        for place in reversed(range(len(nodes))):
            if nodes[place].op is Op.ADD and place not in self._summed:
                fused |= self._sum(place)
            elif nodes[place].op is Op.MINIMUM and self._is_clamp(place):
                self._absorbed.add(nodes[place].sources[0])
        same = list(range(len(nodes)))
        for place, (op, _, sources, _) in enumerate(nodes):
            if op is Op.CAST and nodes[sources[0]].type is not Type.BOOL:
                same[place] = same[sources[0]]
            elif place in fused:
                self._dot(place, fused[place], same)
            elif sources and place not in self._absorbed:
                code, operands = self._plain(place)
                taken, stage = [same[it] for it in operands], self._stages[self._late[place]]
                if op in (Op.SHIFT_LEFT, Op.SHIFT_RIGHT) and not self._below(operands[1], 32):
                    stage.append(Instruction(Code.SHIFT_COUNT, self._new_value(), (taken[1],)))
                    taken[1] = stage[-1].value
                stage.append(Instruction(code, place, tuple(taken), nodes[place].number))
        outputs, (early, late) = [same[it] for it in self._flat.outputs], self._stages
        reads = Counter([*outputs, *(value for it in early + late for value in it.operands)])
        return Selection(
            (self._with_early_pairs(early, reads), self._with_early_pairs(late, reads)), outputs
        )

    def _with_early_pairs(self, stage: list[Instruction], reads: Counter[int]) -> list[Instruction]:
        """Each pair comes as soon as its halves are there, and takes over their clamps."""
        makers = {it.value: at for at, it in enumerate(stage)}
        placed = [[it] for it in stage]

        def own_clamp(value: int) -> tuple[int, ...]:
            """Its constant bounds, if a pair alone reads it."""
            if (
                value not in makers
                or reads[value] > 1
                or stage[makers[value]].code is not Code.CLAMP
            ):
                return ()
            ends = stage[makers[value]].operands[1:]
            fixed = all(self._nodes[it].op is Op.CONSTANT and self._short(it) for it in ends)
            return tuple([self._nodes[it].number for it in ends]) if fixed else ()

        for at, it in enumerate(stage):
            if it.code is Code.PAIR and (made := [makers[v] for v in it.operands if v in makers]):
                if (ends := own_clamp(it.operands[0])) and ends == own_clamp(it.operands[1]):
                    unclamped = tuple([placed[maker].pop(0).operands[0] for maker in made])
                    it = it._replace(operands=unclamped, bounds=(ends[0], ends[1]))
                placed[at].pop(0)
                placed[max(made)].append(it)
        return [it for some in placed for it in some]

    def _own(self, place: int, user: int, op: Op) -> bool:
        """Whether a node is this operation, and only there for its user's sake."""
        alone = self._uses[place] == 1 and self._late[place] == self._late[user]
        return alone and self._nodes[place].op is op

    def _is_clamp(self, place: int) -> bool:
        _, kind, sources, _ = self._nodes[place]
        return kind is Type.INT and self._own(sources[0], place, Op.MAXIMUM)

    def _short(self, place: int) -> bool:
        low, high = self._flat.ranges[place]
        return low >= -(2**15) and high < 2**15

    def _below(self, place: int, limit: int) -> bool:
        low, high = self._flat.ranges[place]
        return low >= 0 and high < limit

    def _sum(self, root: int) -> dict[int, _Terms]:
        """Its terms, if the sum that ends at `root` is worth an instruction of its own."""
        products, rest, inner = list[tuple[int, int]](), list[int](), list[int]()
        waiting = list(self._nodes[root].sources[::-1])
        while waiting:
            sources = self._nodes[place := waiting.pop()].sources
            if self._own(place, root, Op.ADD):
                waiting += sources[::-1]
            elif (
                self._own(place, root, Op.MULTIPLY)
                and any(self._uniform[it] for it in sources)
                and all(map(self._short, sources))
            ):
                factor, weight = sources if self._uniform[sources[1]] else sources[::-1]
                products.append((factor, weight))
            else:
                rest.append(place)
                continue
            inner.append(place)
        self._summed.update(inner)
        if len(products) < _FEWEST_TERMS:
            return {}
        self._absorbed.update(inner)
        return {root: _Terms(products, rest)}

    def _dot(self, place: int, terms: _Terms, same: list[int]) -> None:
        stage, (products, rest) = self._stages[self._late[place]], terms
        factors = tuple([same[factor] for factor, _ in products])
        if factors not in self._pairs:
            pairs = [(factors * 2)[at : at + 2][::-1] for at in range(0, len(factors), 2)]
            values = self._pairs[factors] = tuple(self._new_value() for _ in pairs)
            stage += [Instruction(Code.PAIR, *its) for its in zip(values, pairs)]
        totals = [*(self._new_value() for _ in rest), place]
        weights = tuple([weight for _, weight in products])
        stage.append(Instruction(Code.DOT, totals[0], self._pairs[factors], weights=weights))
        for before, term, after in zip(totals, rest, totals[1:]):
            stage.append(Instruction(Code.ADD, after, (before, same[term])))

    def _new_value(self) -> int:
        self._values += 1
        return self._values - 1

    def _plain(self, place: int) -> tuple[Code, tuple[int, ...]]:
        op, _, sources, _ = self._nodes[place]
        first = self._nodes[sources[0]]
        if op is Op.CAST:
            return Code.NEGATE, sources
        if op is Op.LOOKUP and self._below(sources[0], 32):
            return Code.LOOKUP_8 if self._below(sources[0], 8) else Code.LOOKUP_32, sources
        if op is Op.MINIMUM and sources[0] in self._absorbed:
            return Code.CLAMP, (*first.sources, sources[1])
        if op is Op.MULTIPLY and all(map(self._short, sources)):
            # The upper halves' product is zero if either number is not negative.
            some_positive = any(self._flat.ranges[it].low >= 0 for it in sources)
            return Code.MULTIPLY_SHORT if some_positive else Code.MULTIPLY, sources
        unsigned = Code.__members__.get(f"UNSIGNED_{op.name}") if first.type is Type.UINT else None
        return unsigned or Code[op.name], sources
