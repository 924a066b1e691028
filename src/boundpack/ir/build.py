"""Builds graphs from Python expressions."""

import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NoReturn, TypeAlias

from .graph import SIGNATURES, Input, Node, Op, Program, ProgramError, Table, Type
from .structure import check_structure

Operand: TypeAlias = "Value | int"


def _operator(op: Op, reflected: bool = False) -> Callable[["Value", Operand], "Value"]:
    def method(self: "Value", other: Operand) -> "Value":
        return _combine(op, other, self) if reflected else _combine(op, self, other)

    return method


class Value:
    """A node's value. Python's operators add nodes; an integer takes the other side's type."""

    def __init__(self, builder: "Builder", place: int, kind: Type) -> None:
        self.builder, self.place, self.type = builder, place, kind

    __add__, __radd__ = _operator(Op.ADD), _operator(Op.ADD, True)
    __sub__, __rsub__ = _operator(Op.SUBTRACT), _operator(Op.SUBTRACT, True)
    __mul__, __rmul__ = _operator(Op.MULTIPLY), _operator(Op.MULTIPLY, True)
    __and__, __rand__ = _operator(Op.AND), _operator(Op.AND, True)
    __or__, __ror__ = _operator(Op.OR), _operator(Op.OR, True)
    __xor__, __rxor__ = _operator(Op.XOR), _operator(Op.XOR, True)
    __lshift__, __rlshift__ = _operator(Op.SHIFT_LEFT), _operator(Op.SHIFT_LEFT, True)
    __rshift__, __rrshift__ = _operator(Op.SHIFT_RIGHT), _operator(Op.SHIFT_RIGHT, True)
    __lt__, __gt__ = _operator(Op.LESS), _operator(Op.LESS, True)

    def __le__(self, other: Operand) -> "Value":
        return ~(self > other)

    def __ge__(self, other: Operand) -> "Value":
        return ~(self < other)

    def __eq__(self, other: Operand) -> "Value":  # type: ignore[override]
        return _combine(Op.EQUAL, self, other)

    def __ne__(self, other: Operand) -> "Value":  # type: ignore[override]
        return ~(self == other)

    def __neg__(self) -> "Value":
        return 0 - self

    def __invert__(self) -> "Value":
        return self ^ self.type.low + self.type.high

    def __abs__(self) -> "Value":
        return _combine(Op.ABSOLUTE, self)

    def __floordiv__(self, other: Operand) -> "Value":
        """Of both as unsigned numbers. Dividing by 0 is dividing by 1."""
        divisor = other.unsigned if isinstance(other, Value) else other
        return _combine(Op.DIVIDE, self.unsigned, divisor).cast(self.type)

    def __divmod__(self, other: Operand) -> "tuple[Value, Value]":
        quotient = self // other
        return quotient, self - quotient * other

    def __mod__(self, other: Operand) -> "Value":
        return divmod(self, other)[1]

    def __bool__(self) -> NoReturn:
        raise TypeError("a program's value has no truth while it is built: use select")

    def cast(self, kind: Type) -> "Value":
        return self if kind is self.type else self.builder._value(Op.CAST, kind, self)

    @property
    def signed(self) -> "Value":
        return self.cast(Type.INT)

    @property
    def unsigned(self) -> "Value":
        return self.cast(Type.UINT)

    def multiply_high(self, other: Operand) -> "Value":
        """The upper half of the 64-bit product."""
        return _combine(Op.MULTIPLY_HIGH, self, other)

    def multiply_fraction(self, other: Operand) -> "Value":
        """Times the low 16 bits of `other`, over 2^15, with halves rounded up."""
        return _combine(Op.MULTIPLY_FRACTION, self, other)

    def bit_count(self) -> "Value":
        return _combine(Op.BIT_COUNT, self)


class Variable:
    """Carries a value from one trip of a loop to the next, and out of it."""

    def __init__(self, initial: Value) -> None:
        self._cell = initial.builder._value(Op.VARIABLE, initial.type, initial)

    @property
    def value(self) -> Value:
        return self._cell.builder._value(Op.READ, self._cell.type, self._cell)

    @value.setter
    def value(self, new: Operand) -> None:
        builder = self._cell.builder
        builder._statement(Op.WRITE, self._cell, builder._operand(new, self._cell.type))


class Builder:
    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.tables: list[Table] = []

    def _value(self, op: Op, kind: Type, *sources: Value, number: int = 0) -> Value:
        return Value(self, self._append(op, kind, sources, number), kind)

    def _statement(self, op: Op, *sources: Value, number: int = 0) -> None:
        self._append(op, None, sources, number)

    def _append(self, op: Op, kind: Type | None, sources: Sequence[Value], number: int) -> int:
        if any(source.builder is not self for source in sources):
            raise ProgramError("a value belongs to another program")
        self.nodes.append(Node(op, kind, tuple(source.place for source in sources), number))
        return len(self.nodes) - 1

    def constant(self, number: int, kind: Type = Type.INT) -> Value:
        if not kind.low <= (number := operator.index(number)) <= kind.high:
            raise ProgramError(f"{number} does not fit {kind.name}")
        return self._value(Op.CONSTANT, kind, number=int(number))

    def _operand(self, operand: Operand, kind: Type) -> Value:
        if not isinstance(operand, Value):
            return self.constant(operand, kind)
        if operand.type is not kind:
            raise ProgramError(f"expected {kind.name}, not {operand.type.name}")
        return operand

    def variable(self, initial: Operand) -> Variable:
        return Variable(initial if isinstance(initial, Value) else self.constant(initial))

    def table(self, values: Iterable[int], kind: Type = Type.INT) -> Callable[[Value], Value]:
        """A function from an index to its entry, which is 0 outside the table."""
        number = len(self.tables)
        self.tables.append(Table(tuple(int(operator.index(value)) for value in values), kind))
        return lambda index: self._value(Op.LOOKUP, kind, index, number=number)

    @contextmanager
    def loop(self, trips: int) -> Iterator[Value]:
        """Yields the trip's number, from 0."""
        yield self._value(Op.LOOP, Type.INT, number=operator.index(trips))
        self._statement(Op.END)

    def call(self, program: Program, *arguments: Value) -> list[Value]:
        """Puts in another program's nodes, and returns its outputs."""
        check_structure(program)
        if len(arguments) != len(program.inputs):
            raise TypeError(f"the program takes {len(program.inputs)} inputs, not {len(arguments)}")
        first_table, values = len(self.tables), dict[int, Value]()
        self.tables += program.tables
        for place, (op, kind, sources, number) in enumerate(program.nodes):
            taken = [values[source] for source in sources]
            if kind is None:
                self._statement(op, *taken)
            elif op is Op.INPUT:
                given, (low, high, _) = (
                    self._operand(arguments[number], kind),
                    program.inputs[number],
                )
                bounded = given & high | low if kind is Type.BOOL else clamp(given, low, high)
                values[place] = bounded
            else:
                number += first_table * (op is Op.LOOKUP)
                values[place] = self._value(op, kind, *taken, number=number)
        return [values[place] for place in program.outputs]


def _combine(op: Op, *operands: Operand) -> Value:
    values = [operand for operand in operands if isinstance(operand, Value)]
    if not values:
        raise TypeError(f"{op.name} needs one of a program's values")
    builder, typed = values[0].builder, values[op is Op.SELECT :]
    plain = typed[0].type if typed else Type.INT
    sources = [it if isinstance(it, Value) else builder.constant(it, plain) for it in operands]
    if (kind := SIGNATURES[op].get(tuple(source.type for source in sources))) is None:
        raise ProgramError(f"{op.name} cannot take {', '.join(it.type.name for it in sources)}")
    return builder._value(op, kind, *sources)


def select(condition: Value, chosen: Operand, other: Operand) -> Value:
    return _combine(Op.SELECT, condition, chosen, other)


def minimum(a: Operand, b: Operand) -> Value:
    return _combine(Op.MINIMUM, a, b)


def maximum(a: Operand, b: Operand) -> Value:
    return _combine(Op.MAXIMUM, a, b)


def clamp(value: Value, low: Operand, high: Operand) -> Value:
    return minimum(maximum(value, low), high)


def bit_length(value: Value) -> Value:
    """Of the value as an unsigned number."""
    return _combine(Op.BIT_LENGTH, value)


def trace(function: Callable[..., Value | Sequence[Value]], *inputs: Input) -> Program:
    """Calls `function` with a builder and a value for each input, and records what it returns."""
    builder = Builder()
    arguments = [builder._value(Op.INPUT, it.type, number=n) for n, it in enumerate(inputs)]
    results = function(builder, *arguments)
    outputs = list(results) if isinstance(results, Sequence) else [results]
    if not all(isinstance(it, Value) and it.builder is builder for it in outputs):
        raise ProgramError("the function must return values of its own program")
    places = tuple(output.place for output in outputs)
    program = Program(inputs, tuple(builder.nodes), places, tuple(builder.tables))
    check_structure(program)
    return program
