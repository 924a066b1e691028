"""Runs a program in NumPy. What it computes is what the program means."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..operands import unmasked
from .arithmetic import Lanes, apply
from .graph import Op, Program, Type
from .structure import check_structure

DTYPES: dict[Type | None, Any] = {Type.INT: np.int32, Type.UINT: np.uint32, Type.BOOL: np.bool_}


def execution(program: Program) -> Iterator[tuple[int, int]]:
    """Each node's place as it runs, with the trip that the loop around it is on."""
    loops, place = [[-1, 0]], 0
    while place < len(program.nodes):
        op = program.nodes[place].op
        if op is Op.END:
            start, trip = loops[-1]
            if trip + 1 < program.nodes[start].number:
                place, loops[-1][1] = start, trip + 1
                continue
            loops.pop()
        else:
            if op is Op.LOOP and loops[-1][0] != place:
                loops.append([place, 0])
            yield place, loops[-1][1]
        place += 1


def input_lanes(program: Program, inputs: Sequence[ArrayLike]) -> tuple[Lanes, tuple[int, ...]]:
    """A row for each input, and the shape that they broadcast to."""
    if len(inputs) != len(program.inputs):
        raise TypeError(f"the program takes {len(program.inputs)} inputs, not {len(inputs)}")
    advice = "a program sees no mask: pass its filled()"
    arrays = np.broadcast_arrays(
        *(unmasked(it, f"input {n}", advice) for n, it in enumerate(inputs))
    )
    shape = arrays[0].shape if arrays else ()
    rows = np.empty((len(arrays), int(np.prod(shape))), np.int64)
    for number, (array, declared) in enumerate(zip(arrays, program.inputs)):
        kind = declared.type
        if array.dtype.kind not in "iub":
            raise TypeError(f"input {number} must hold integers, not {array.dtype}")
        if array.size and not kind.low <= int(array.min()) <= int(array.max()) <= kind.high:
            raise ValueError(f"input {number} holds values that do not fit {kind.name}")
        rows[number] = array.ravel()
    return rows, shape


def interpret(program: Program, *inputs: ArrayLike) -> list[NDArray[Any]]:
    """One array for each output, in the shape that the inputs broadcast to."""
    check_structure(program)
    rows, shape = input_lanes(program, inputs)
    tables = [np.array([*table.values, 0], np.int64) for table in program.tables]
    values: dict[int, Lanes] = {}
    for place, trip in execution(program):
        op, kind, sources, number = program.nodes[place]
        taken = [values[source] for source in sources]
        if op in (Op.CONSTANT, Op.LOOP):
            values[place] = np.array([trip if op is Op.LOOP else number], np.int64)
        elif op is Op.INPUT:
            values[place] = rows[number].clip(*program.inputs[number][:2])
        elif op is Op.LOOKUP:
            values[place] = tables[number][taken[0].clip(-1, len(tables[number]) - 1)]
        elif op in (Op.VARIABLE, Op.READ):
            values[place] = taken[0]
        elif op is Op.WRITE:
            values[sources[0]] = taken[1]
        else:
            assert kind
            values[place] = apply(op, kind, taken)
    return [
        np.broadcast_to(values[place], rows.shape[1:])
        .astype(DTYPES[program.nodes[place].type])
        .reshape(shape)
        for place in program.outputs
    ]
