"""Compiles a flat program for the CPU's machine, which runs 32 lanes at a time.

The machine has rows of lanes in memory, and one more in registers. An instruction may load that
accumulator, then combines it with up to two rows, and may store it. Input n is row n.
"""

from collections import Counter
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import _native
from .flat import Flat
from .graph import Op, Type
from .instructions import Code, Instruction, select_instructions

_LOADS, _STORES = 2, 1  # flags below an instruction's code
_SYMMETRIC = "ADD MULTIPLY MULTIPLY_SHORT MULTIPLY_HIGH AND OR XOR MINIMUM MAXIMUM CLAMP EQUAL"
# What does the same with its first two operands swapped.
_SWAPPED = {Code[name]: Code[name] for name in _SYMMETRIC.split()}
_SWAPPED[Code.SUBTRACT] = Code.SUBTRACT_FROM


class Bytecode:
    def __init__(self, flat: Flat, lane_inputs: int, late_input: int | None = None) -> None:
        """Inputs from `lane_inputs` on are parameters. Work that needs `late_input` comes last."""
        self._nodes, self._lane_inputs = flat.nodes, lane_inputs
        stages, outputs = select_instructions(flat, lane_inputs, late_input)
        self._row_of = {
            place: number
            for place, (op, _, _, number) in enumerate(flat.nodes)
            if op is Op.INPUT and number < lane_inputs
        }
        self._used = sorted(self._row_of.values())
        # Places in `numbers`: a zero, the constants, and then the parameters.
        constants = [place for place, node in enumerate(flat.nodes) if node.op is Op.CONSTANT]
        self._numbers = [0, *(self._word(place) for place in constants)]
        self._number_of = {place: at for at, place in enumerate(constants, 1)}
        self._rows = [0] * lane_inputs  # the number that each starts with
        self._weights: list[int] = []
        tables = [[*it.values, *[0] * max(32 - len(it.values), 1)] for it in flat.tables]
        self._tables = np.array([entry for it in tables for entry in it], np.int64).astype(np.int32)
        self._lengths = [len(table.values) for table in flat.tables]
        self._table_starts = [0, *accumulate(map(len, tables))]

        # The late stage can run again and again, so what it reads of the first must stay.
        made_late = {it.value for it in stages[1]}
        read_late = {value for it in stages[1] for value in it.operands}
        self._kept = {*outputs, *(read_late - made_late)}
        self._code: list[tuple[int, ...]] = []
        self._assemble(stages[0])
        self._late_start = len(self._code)
        self._assemble(stages[1])
        self._outputs = [self._row(value) for value in outputs]
        self._words = np.array(self._code, np.int32)

    @property
    def outputs(self) -> int:
        return len(self._outputs)

    def bind(self, parameters: ArrayLike = ()) -> Any:
        """The native machine. The parameters must lie within their ranges."""
        numbers = np.concatenate([self._numbers, np.asarray(parameters, np.int64)])
        return _native.load_bytecode(
            self._words,
            self._late_start,
            numbers[self._rows].astype(np.int32),
            numbers[self._weights].astype(np.int16),
            self._tables,
            self._used,
            self._outputs,
        )

    def _word(self, place: int) -> int:
        _, kind, _, number = self._nodes[place]
        return -number if kind is Type.BOOL else number

    def _number(self, place: int) -> int:
        if place in self._number_of:
            return self._number_of[place]
        return len(self._numbers) + self._nodes[place].number - self._lane_inputs

    def _row(self, value: int) -> int:
        """Constants and parameters get theirs when first needed."""
        if value not in self._row_of:
            self._row_of[value] = self._new_row(self._number(value))
        return self._row_of[value]

    def _new_row(self, number: int = 0) -> int:
        self._rows.append(number)
        return len(self._rows) - 1

    def _assemble(self, stage: Sequence[Instruction]) -> None:
        stage = _chained(stage)
        reads = Counter(value for it in stage for value in it.operands)
        # A dot product's pairs lie in a run of rows of their own.
        pairs = dict.fromkeys(value for it in stage if it.code is Code.DOT for value in it.operands)
        self._row_of |= {value: self._new_row() for value in pairs if value not in self._row_of}
        free, own = list[int](), set[int]()
        for at, (code, value, operands, table, weights, (least, most)) in enumerate(stage):
            chained = at > 0 and code is not Code.DOT and operands[0] == stage[at - 1].value
            if code is Code.DOT:
                fields = [self._row_of[operands[0]], len(self._weights) // 2, len(operands)]
                self._weights += [*map(self._number, weights), *[0] * (len(weights) % 2)]
            else:
                fields = [0 if chained else self._row(operands[0]), *map(self._row, operands[1:])]
            if code in (Code.LOOKUP, Code.LOOKUP_8, Code.LOOKUP_32):
                fields += [self._table_starts[table], self._lengths[table]]
            if code is Code.PAIR:
                fields.append(least & 0xFFFF | most << 16)
            reads.subtract(operands)
            free += [self._row_of[it] for it in sorted(own.intersection(operands)) if not reads[it]]

            following = stage[at + 1] if at + 1 < len(stage) else None
            passed_on = bool(following and following.operands[0] == value)
            stores = value in pairs or value in self._kept or reads[value] > passed_on
            if stores and value not in pairs:
                lasting = value in self._kept
                self._row_of[value] = free.pop() if free and not lasting else self._new_row()
                own.update([] if lasting else [value])
            flags = _LOADS * (not chained and code is not Code.DOT) + _STORES * stores
            target = self._row_of.get(value, 0)
            self._code.append((4 * code + flags, target, *[*fields, 0, 0][:3]))
        self._code.append((Code.STOP, 0, 0, 0, 0))


def _chained(stage: Sequence[Instruction]) -> list[Instruction]:
    """Where it can, each instruction takes the last one's value as its first operand."""
    result = list(stage)
    for at in range(1, len(result)):
        it = result[at]
        if it.code in _SWAPPED and it.operands[1] == result[at - 1].value:
            second, first, *others = it.operands
            result[at] = it._replace(code=_SWAPPED[it.code], operands=(first, second, *others))
    return result
