"""Coding rules that exist nowhere in the package."""

import zlib
from dataclasses import replace
from functools import cache
from typing import NamedTuple
from unittest import mock

import boundpack as bp
from boundpack import ir
from boundpack.array.learned.cell import inputs_of
from boundpack.ir import serial
from reference import array as reference


def staircase(builder, cell):
    """A median predictor, under steps that each have half the slots of the one nearer to it."""
    west, north, other = cell.differences[:3]
    median = ir.clamp(other, ir.minimum(west, north), ir.maximum(west, north))
    lower = cell.slot < 16384
    step = ir.bit_length(ir.select(lower, cell.slot, 32767 - cell.slot))  # 14 is the nearest
    near, far = 1 << step >> 1, 1 << step
    bits = ir.clamp(ir.bit_length(cell.memory[0] >> 4) - 1, 0, 24)
    return bp.Symbol(
        start=ir.select(lower, near, 32768 - far),
        end=ir.select(lower, far, 32768 - near),
        base=median + (ir.select(lower, step - 15, 14 - step) << bits),
        bits=bits,
        memory=[cell.memory[0] + abs(cell.errors[0]) // 4 - (cell.memory[0] >> 3)],
    )


def probe(builder, cell):
    """Its symbols move with a hash of every input, so that any wrong one derails a decoder."""
    mixed, noise = builder.variable(0), builder.table([n * n * 37 % 251 for n in range(100)])
    for number, value in enumerate(inputs_of(cell)[1:]):
        mixed.value = (mixed.value * 31 + (value & 0xFFF) + (value >> 12 + number % 9)) & 0x7FFF
    with builder.loop(3) as trip:
        mixed.value ^= noise((mixed.value >> trip) & 127)
    symbol = staircase(builder, cell)
    memory = [*symbol.memory, mixed.value, symbol.start << 15, cell.memory[1]]
    return symbol._replace(base=symbol.base + (mixed.value & 1), memory=memory)


@cache
def model_of(rule):
    return bp.Model.from_rule(rule)


def mutated(program, pick):
    """A program's bytes, after a change to a node or to the numbers that list it."""
    nodes = list(program.nodes)
    node = nodes[place := pick.randrange(44, len(nodes))]
    number = pick.choice([node.number + 1, node.number ^ 1 << pick.randrange(31), -1, 2**31 - 1])
    nodes[place] = pick.choice(
        [
            node._replace(number=number),
            node._replace(op=pick.choice(serial.OPS)),
            node._replace(type=pick.choice([*ir.Type])),
            node._replace(
                sources=tuple(
                    pick.choice([it, pick.randrange(-1, place + 2)]) for it in node.sources
                )
            ),
        ]
    )
    if pick.random() < 0.75:
        return serial.to_bytes(replace(program, nodes=nodes))
    plain = bytearray(zlib.decompress(serial.to_bytes(program), -15))
    at = pick.randrange(len(plain))
    plain[at : at + pick.choice([0, 1, 1, 2])] = pick.randbytes(pick.choice([0, 1, 1]))
    return zlib.compress(plain, wbits=-15)


class ModelUse(NamedTuple):
    bands: int  # in the layer
    batches: int
    batch_weights: list  # of each band that the model codes
    tuned: bool


class _FoundError(Exception):
    """Spares the slow decoding of the blocks."""


def model_use(blob):
    """How a stream's first part uses its model, as the reference decoder reads that; or None."""
    read_use = reference.models.Model.read_use

    def stop_at_use(model, fields, bands):
        codings = read_use(model, fields, bands).values()
        weights = [it.batch_weights for it in codings]
        tuned = any(it.rule.args[0].tolist() not in model._rows for it in codings)
        raise _FoundError(ModelUse(len(bands), max(it.batches for it in codings), weights, tuned))

    with mock.patch.object(reference.models.Model, "read_use", stop_at_use):
        try:
            reference.decode(blob)
        except _FoundError as found:
            return found.args[0]
    return None
