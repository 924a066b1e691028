"""A coding program that the core has verified, in the forms that Python needs of it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np

from ... import _native
from ...ir import Builder, Node, Op, Program, Table, Value, serial, verify
from ...ir.verify import work_after
from ..dtypes import Array
from .cell import INPUTS, SLOT_INPUT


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
class Rule:
    data: bytes

    @cached_property
    def program(self) -> Program:
        return serial.from_bytes(self.data)

    @cached_property
    def lowest(self) -> Array:
        return np.array([it.low for it in self.program.inputs[len(INPUTS) :]], np.int64)

    @cached_property
    def highest(self) -> Array:
        return np.array([it.high for it in self.program.inputs[len(INPUTS) :]], np.int64)

    @cached_property
    def work(self) -> int:
        return verify(self.program).work

    @cached_property
    def late_work(self) -> int:
        return work_after(self.program, SLOT_INPUT)

    @cached_property
    def bytecode(self) -> Any:
        return _native.CompiledProgram(self.data, len(INPUTS), SLOT_INPUT)

    @cached_property
    def flat(self) -> Unrolled:
        listed, outputs = _native.unroll_program(self.data)
        nodes = [
            Node(serial.OPS[op], serial.TYPES[kind], tuple(sources), number)
            for op, kind, sources, number in listed
        ]
        return Unrolled(nodes, outputs, self.program.tables)


@lru_cache(32)
def rule_of(data: bytes) -> Rule:
    """Of a model's program, which is then parsed and unrolled once."""
    return Rule(data)
