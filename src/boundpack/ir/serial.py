"""A program as bytes. docs/ir.md gives the layout."""

import zlib
from collections import defaultdict
from collections.abc import Iterator
from itertools import accumulate, islice
from operator import sub

from .._util.binary import Writer
from .graph import Input, Node, Op, Program, ProgramError, Table, Type

MAX_BYTES = 1 << 20  # once inflated
MAX_ITEMS = 1 << 16

# A code is a place in one of these lists.
TYPES = (Type.INT, Type.UINT, Type.BOOL, None)
OPS = [
    *[Op.CONSTANT, Op.INPUT, Op.LOOKUP, Op.VARIABLE, Op.READ, Op.WRITE, Op.LOOP, Op.END],
    *[Op.ADD, Op.SUBTRACT, Op.MULTIPLY, Op.MULTIPLY_HIGH, Op.MULTIPLY_FRACTION, Op.DIVIDE],
    *[Op.AND, Op.OR, Op.XOR, Op.SHIFT_LEFT, Op.SHIFT_RIGHT, Op.MINIMUM, Op.MAXIMUM, Op.ABSOLUTE],
    *[Op.BIT_LENGTH, Op.BIT_COUNT, Op.EQUAL, Op.LESS, Op.SELECT, Op.CAST],
]


def to_bytes(program: Program) -> bytes:
    """Of a program that is well formed."""
    writer = Writer()
    writer.signed(*map(len, (program.inputs, program.tables, program.nodes, program.outputs)))
    for low, high, kind in program.inputs:
        writer.signed(TYPES.index(kind), low, high)
    for values, kind in program.tables:
        writer.signed(TYPES.index(kind), len(values), *map(sub, values, (0, *values)))
    # Differences from the last node of the same form repeat, in a network, and so deflate well.
    last: dict[int, tuple[int, ...]] = defaultdict(lambda: (0,) * 4)
    for op, its_kind, sources, number in program.nodes:
        form = 16 * OPS.index(op) + 4 * TYPES.index(its_kind) + len(sources)
        writer.signed(form, *map(sub, (number, *sources), last[form]))
        last[form] = (number, *sources)
    writer.signed(*program.outputs)
    return zlib.compress(writer.data, 9, wbits=-15)


def from_bytes(data: bytes) -> Program:
    """Raises `ProgramError` unless the bytes list a program. That has yet to be verified."""
    numbers = _numbers(_inflated(data))

    def take(count: int) -> list[int]:
        if not 0 <= count <= MAX_BYTES or len(taken := list(islice(numbers, count))) < count:
            raise ProgramError("the program is cut short")
        return taken

    def value_type() -> Type:
        if (code := take(1)[0]) not in range(len(TYPES)) or (kind := TYPES[code]) is None:
            raise ProgramError("the program names an unknown type")
        return kind

    inputs, tables, nodes = list[Input](), list[Table](), list[Node]()
    input_count, table_count, node_count, output_count = counts = take(4)
    if not 0 <= min(counts) <= max(counts) <= MAX_ITEMS:
        raise ProgramError(
            f"the program has more than {MAX_ITEMS:,} nodes, tables, inputs or outputs"
        )
    for _ in range(input_count):
        kind, (low, high) = value_type(), take(2)
        inputs.append(Input(low, high, kind))
    for _ in range(table_count):
        kind = value_type()
        tables.append(Table(tuple(accumulate(take(*take(1)))), kind))
    last: dict[int, list[int]] = defaultdict(lambda: [0] * 4)
    for _ in range(node_count):
        if not 0 <= (form := take(1)[0]) < 16 * len(OPS):
            raise ProgramError("the program names an unknown operation")
        number, *sources = last[form] = [a + b for a, b in zip(take(1 + form % 4), last[form])]
        nodes.append(Node(OPS[form // 16], TYPES[form // 4 % 4], tuple(sources), number))
    outputs = take(output_count)
    if next(numbers, None) is not None:
        raise ProgramError("the program has bytes past its end")
    return Program(tuple(inputs), tuple(nodes), tuple(outputs), tuple(tables))


def _inflated(data: bytes) -> bytes:
    inflater = zlib.decompressobj(wbits=-15)
    try:
        plain = inflater.decompress(data, MAX_BYTES + 1)
    except zlib.error as error:
        raise ProgramError(f"the program does not inflate: {error}") from None
    if len(plain) > MAX_BYTES:
        raise ProgramError(f"the program inflates to more than {MAX_BYTES:,} bytes")
    if not inflater.eof or inflater.unused_data:
        raise ProgramError("the program does not end with its bytes")
    return plain


def _numbers(data: bytes) -> Iterator[int]:
    value = shift = 0
    for byte in data:
        value |= (byte & 127) << shift
        if byte < 128:
            yield value >> 1 ^ -(value & 1)
            value = shift = 0
        elif (shift := shift + 7) > 28:
            break
    if shift:
        raise ProgramError("the program holds a number that does not end")
