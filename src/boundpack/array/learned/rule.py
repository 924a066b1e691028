"""A coding program that has been verified, and what is compiled from it."""

import hashlib
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

import numpy as np

from ...ir import Limits, ProgramError, Type, serial, verify
from ...ir.bytecode import Bytecode
from ...ir.flat import Flat, flatten
from ...ir.verify import work_after
from .cell import INPUTS, OUTPUTS, SLOT_INPUT

LIMITS = Limits(nodes=1 << 14, table_entries=1 << 16, work=1 << 14, lookups=1 << 12, tables=64)
MOST_PARAMETERS = 1 << 11  # so that they fit in any GPU's workgroup memory


@dataclass(frozen=True)
class _Source:
    digest: bytes
    data: bytes = field(compare=False)


class Rule:
    def __init__(self, source: _Source) -> None:
        """Raises `ProgramError` unless the program is safe to run on any cell."""
        self._digest, self.data = source.digest, source.data
        self.program = serial.from_bytes(source.data)
        inputs, nodes, outputs = self.program.inputs, self.program.nodes, self.program.outputs
        parameters = inputs[len(INPUTS) :]
        if inputs[: len(INPUTS)] != INPUTS or any(it.type is not Type.INT for it in parameters):
            raise ProgramError("the program does not take a cell's inputs")
        if len(parameters) > MOST_PARAMETERS:
            raise ProgramError(f"the program has more than {MOST_PARAMETERS:,} parameters")
        self._proof = verify(self.program, LIMITS, wrapping=False)
        if [nodes[place].type for place in outputs] != [Type.INT] * OUTPUTS:
            raise ProgramError("the program does not give a symbol")
        self.work, self.late_work = self._proof.work, work_after(self.program, SLOT_INPUT)
        self.lowest = np.array([it.low for it in parameters], np.int64)
        self.highest = np.array([it.high for it in parameters], np.int64)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Rule) and self._digest == other._digest

    def __hash__(self) -> int:
        return hash(self._digest)

    @cached_property
    def flat(self) -> Flat:
        return flatten(self.program, self._proof)

    @cached_property
    def bytecode(self) -> Bytecode:
        return Bytecode(self.flat, len(INPUTS), SLOT_INPUT)


def rule_of(data: bytes) -> Rule:
    """Programs with one SHA-256 are verified and compiled once."""
    return _remembered(_Source(hashlib.sha256(data).digest(), data))


_remembered = lru_cache(32)(Rule)
