"""A coding program that the core has verified, in the forms that Python needs of it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

from ... import _native
from ...ir import Builder, Node, Op, Program, Table, Value, serial
from .cell import INPUTS


class Unrolled(NamedTuple):
    """One straight line. Its inputs are not clamped: whoever runs it keeps them in their ranges."""

    nodes: list[Node]
    outputs: list[int]
    tables: tuple[Table, ...]

    def staged(
        self, builder: Builder, argument: Callable[[int], Value], late_input: int
    ) -> Callable[[Value], list[Value]]:
        """Puts in the nodes that do not need one input. The function returned puts in the rest."""
        late: list[bool] = []
        for op, _, sources, number in self.nodes:
            late.append((op, number) == (Op.INPUT, late_input) or any(late[it] for it in sources))
        first_table = len(builder.tables)
        builder.tables += self.tables
        values: dict[int, Value] = {}

        def put(stage: bool, argument: Callable[[int], Value]) -> list[Value]:
            for place, (op, kind, sources, number) in enumerate(self.nodes):
                if late[place] == stage and op is Op.INPUT:
                    values[place] = argument(number)
                elif late[place] == stage and kind:
                    taken = map(values.__getitem__, sources)
                    number += first_table * (op is Op.LOOKUP)
                    values[place] = builder._value(op, kind, *taken, number=number)
            return [values[place] for place in self.outputs if stage]

        put(False, argument)
        return lambda value: put(True, lambda _: value)


@dataclass(frozen=True)
class VerifiedProgram:
    data: bytes

    @cached_property
    def program(self) -> Program:
        return serial.from_bytes(self.data)

    @property
    def parameter_count(self) -> int:
        return len(self.program.inputs) - len(INPUTS)

    @cached_property
    def unrolled(self) -> Unrolled:
        listed, outputs = _native.unroll_program(self.data)
        nodes = [
            Node(serial.OPS[op], serial.TYPES[kind], tuple(sources), number)
            for op, kind, sources, number in listed
        ]
        return Unrolled(nodes, outputs, self.program.tables)


@lru_cache(32)
def verified_program(data: bytes) -> VerifiedProgram:
    """Of a model's program, which is then parsed and unrolled once."""
    return VerifiedProgram(data)
