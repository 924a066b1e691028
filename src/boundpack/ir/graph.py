"""What a program is made of. docs/ir.md defines each operation."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple


class ProgramError(ValueError):
    """A program is malformed, or passes a limit."""


class Type(Enum):
    INT = (-(2**31), 2**31 - 1)
    UINT = (0, 2**32 - 1)
    BOOL = (0, 1)

    def __init__(self, low: int, high: int) -> None:
        self.low, self.high = low, high


class Op(Enum):
    CONSTANT = auto()
    INPUT = auto()
    LOOKUP = auto()
    VARIABLE = auto()
    READ = auto()
    WRITE = auto()
    LOOP = auto()
    END = auto()

    ADD = auto()
    SUBTRACT = auto()
    MULTIPLY = auto()
    MULTIPLY_HIGH = auto()
    MULTIPLY_FRACTION = auto()
    DIVIDE = auto()
    AND = auto()
    OR = auto()
    XOR = auto()
    SHIFT_LEFT = auto()
    SHIFT_RIGHT = auto()
    MINIMUM = auto()
    MAXIMUM = auto()
    ABSOLUTE = auto()
    BIT_LENGTH = auto()
    BIT_COUNT = auto()
    EQUAL = auto()
    LESS = auto()
    SELECT = auto()
    CAST = auto()

    # These reach memory or other lanes, or have no bound, so only kernels may use them.
    ARGUMENT = auto()
    GROUP = auto()
    LANE = auto()
    LOAD = auto()
    STORE = auto()
    STORE_UNCACHED = auto()
    ATOMIC_OR = auto()
    REPEAT = auto()
    IF = auto()
    ELSE = auto()
    BARRIER = auto()
    BALLOT = auto()
    SHARE = auto()
    FETCH = auto()
    LOAD_BYTE = auto()
    LOAD_UNCACHED = auto()
    PREFETCH = auto()
    POINT = auto()
    FLOAT_BITS = auto()  # arithmetic, but no part of the format of programs


_Signatures = dict[tuple[Type, ...], Type]
_INTEGERS = (Type.INT, Type.UINT)


def _each(signatures: _Signatures, *ops: Op) -> dict[Op, _Signatures]:
    return dict.fromkeys(ops, signatures)


# For each arithmetic operation but CAST, the type that it gives for the types that it takes.
SIGNATURES: dict[Op, _Signatures] = {
    **_each({(it, it): it for it in _INTEGERS}, Op.ADD, Op.SUBTRACT, Op.MINIMUM, Op.MAXIMUM),
    **_each({(it, it): it for it in _INTEGERS}, Op.MULTIPLY, Op.MULTIPLY_HIGH),
    **_each({(it, it): it for it in Type}, Op.AND, Op.OR, Op.XOR),
    **_each({(it, n): it for it in _INTEGERS for n in _INTEGERS}, Op.SHIFT_LEFT, Op.SHIFT_RIGHT),
    **_each({(it,): Type.INT for it in _INTEGERS}, Op.BIT_LENGTH, Op.BIT_COUNT),
    **_each({(it, it): Type.BOOL for it in _INTEGERS}, Op.EQUAL, Op.LESS),
    Op.MULTIPLY_FRACTION: {(Type.INT, Type.INT): Type.INT},
    Op.DIVIDE: {(Type.UINT, Type.UINT): Type.UINT},
    Op.ABSOLUTE: {(Type.INT,): Type.INT},
    Op.SELECT: {(Type.BOOL, it, it): it for it in Type},
}
ARITHMETIC = frozenset({*SIGNATURES, Op.CAST})


class Node(NamedTuple):
    op: Op
    type: Type | None  # of its value, if it has one
    sources: tuple[int, ...] = ()  # earlier nodes, by their place
    number: int = 0  # a constant, a count of trips, or which input, table or array


class Input(NamedTuple):
    """What comes in is clamped to this range, so a proof that rests on the range always holds."""

    low: int = Type.INT.low
    high: int = Type.INT.high
    type: Type = Type.INT


class Table(NamedTuple):
    values: tuple[int, ...]
    type: Type = Type.INT


@dataclass(frozen=True)
class Program:
    """A function of integers, applied to each lane by itself. Nodes run in order."""

    inputs: tuple[Input, ...]
    nodes: tuple[Node, ...]
    outputs: tuple[int, ...]
    tables: tuple[Table, ...] = ()

    def __post_init__(self) -> None:
        """Makes every sequence a tuple, so that what has been verified cannot change."""
        try:
            fields: dict[str, Iterable[object]] = {
                "inputs": [Input(*it) for it in self.inputs],
                "nodes": [Node(op, kind, tuple(taken), n) for op, kind, taken, n in self.nodes],
                "outputs": self.outputs,
                "tables": [Table(tuple(values), kind) for values, kind in self.tables],
            }
            for name, items in fields.items():
                object.__setattr__(self, name, tuple(items))
        except (TypeError, ValueError) as error:
            raise ProgramError(f"the program is not made of nodes and tables: {error}") from None
