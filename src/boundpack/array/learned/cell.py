"""What a coding program is told about a cell, and what it answers."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from ...ir import Builder, Input, Program, Value, trace
from ...ir.build import Operand

SLOTS = 1 << 15
MEMORIES, MAX_MEMORY = 4, 1 << 28
MAX_DIFFERENCE = (1 << 20) - 1
MAX_ERROR = 8 * MAX_DIFFERENCE + 4

INPUTS = (
    Input(1, SLOTS - 1),
    Input(),
    Input(-4, 3),
    *[Input(low=0)] * 2,
    Input(0, 15),
    *[Input(-MAX_ERROR - 3, MAX_ERROR + 3)] * 2,
    *[Input(-MAX_MEMORY, MAX_MEMORY)] * MEMORIES,
    *[Input(-MAX_DIFFERENCE, MAX_DIFFERENCE)] * 16,
    *[Input(-MAX_ERROR, MAX_ERROR)] * 16,
)
SLOT_INPUT = 0
OUTPUTS = 4 + MEMORIES


class Cell(NamedTuple):
    """A coding rule's inputs. Errors are in eighths, and a neighbour that is absent gives zeros."""

    slot: Value  # from 1 to 32767; the rule says which symbol it belongs to
    prediction: Value  # the linear predictor's, rounded
    fraction: Value  # the eighths that were rounded off, from -4 to 3
    below: Value  # from the prediction down to the band's least value
    above: Value  # and up to its greatest
    absent: Value  # a bit for each of the first four neighbours that is a hole or out of the block
    earlier: Sequence[Value]  # this cell's errors one and two steps back along a fourth axis
    memory: Sequence[Value]  # four numbers that the lane's last symbol left; zeros at first
    differences: Sequence[Value]  # 16 neighbours' values, less the prediction
    errors: Sequence[Value]  # their own predictions' errors


class Symbol(NamedTuple):
    """A coding rule's answer. The value is the prediction, plus `base`, plus `bits` raw bits."""

    start: Operand  # the symbol's first slot
    end: Operand  # the slot after its last
    base: Operand
    bits: Operand = 0
    memory: Sequence[Operand] = ()  # up to four numbers, for the lane's next cell


def _cell_of(values: Sequence[Value]) -> Cell:
    slot, prediction, fraction, below, above, absent = values[:6]
    lists = values[6:8], values[8:12], values[12:28], values[28:44]
    return Cell(slot, prediction, fraction, below, above, absent, *lists)


def inputs_of(cell: Cell) -> list[Value]:
    return [value for it in cell for value in (it if isinstance(it, Sequence) else [it])]


def trace_cells(
    function: Callable[[Builder, Cell, Sequence[Value]], Sequence[Operand]], *more: Input
) -> Program:
    """`function` also gets the values of the further inputs."""

    def outputs(builder: Builder, *values: Value) -> list[Value]:
        results = function(builder, _cell_of(values), values[len(INPUTS) :])
        return [it.signed if isinstance(it, Value) else builder.constant(it) for it in results]

    return trace(outputs, *INPUTS, *more)


def outputs_of(symbol: Symbol) -> list[Operand]:
    if not isinstance(symbol, Symbol):
        raise TypeError(f"a rule must return a boundpack.Symbol, not {type(symbol).__name__}")
    if not isinstance(symbol.memory, Sequence) or len(symbol.memory) > MEMORIES:
        raise ValueError(f"a symbol's memory must be a list of at most {MEMORIES} numbers")
    return [*symbol[:4], *symbol.memory, *[0] * (MEMORIES - len(symbol.memory))]
