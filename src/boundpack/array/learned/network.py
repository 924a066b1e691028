"""The shipped network: from a cell's surroundings to a mixture of two logistic distributions.

Features, activations and parameters are in 256ths. Streams depend on every step, so a change here
makes a new network, which needs a number of its own in the format.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from ...ir import Builder, Input, Program, Type, Value, clamp, minimum
from ...ir.build import Operand
from .cell import MAX_DIFFERENCE, MAX_ERROR, SLOTS, Cell, Symbol, outputs_of, trace_cells
from .mixture import Component, find_symbol, logarithm

WIDTHS = (32, 16, 16, 5)
WEIGHTS = sum((inputs + 1) * units for inputs, units in pairwise(WIDTHS))  # with the biases
GAINS = 2  # of the lanes' corrections; the parameters after the weights
MAX_PARAMETER = 2047
_MAX_FEATURE, _MAX_ACTIVATION = 1024, 2048
_LEAN_RATE, _SPREAD_RATE = 6, 6  # a lane remembers about 2^rate cells


class Surroundings(NamedTuple):
    features: list[Value]
    scale: Value  # the errors' usual size here, in eighths; the unit of the network's outputs
    log_scale: Value
    lane_scale: Value  # to remember


def surroundings(builder: Builder, cell: Cell) -> Surroundings:
    sizes = [abs(error) for error in cell.errors[:12]]
    near = ((sizes[0] + sizes[1] << 1) + sizes[2] + sizes[3] << 1) + sizes[2]
    scale = (sum(sizes[4:7], near) >> 4) + 2
    inverse = (builder.constant(1 << 31, Type.UINT) // scale).signed

    def relative(value: Value, shift: int = 8) -> Value:
        """Eighths, or with a shift of 11 whole units, over twice the scale."""
        return clamp((value << shift).multiply_high(inverse), -_MAX_FEATURE, _MAX_FEATURE)

    before = clamp(cell.memory[0], 0, 16 * MAX_ERROR)
    lane_scale = before + sizes[0] - (before >> 4)
    differences = [relative(it, 11) for it in cell.differences[:12]]
    west, north, third, fourth = cell.differences[:4]
    repeats = (west == north).signed + (north == third).signed + (west == fourth).signed
    log_scale, earlier = logarithm(scale), relative(cell.earlier[0])
    features = [
        *differences,
        *map(relative, cell.errors[:8]),
        (log_scale >> 1) - 512,
        relative(sum(sizes[8:], sizes[7]) >> 3),
        relative(before >> 4),
        relative(clamp(cell.prediction, -MAX_DIFFERENCE, MAX_DIFFERENCE), 11),
        relative(cell.fraction),
        relative(minimum(cell.above, MAX_DIFFERENCE), 11),
        (logarithm((minimum(cell.below, MAX_DIFFERENCE) << 3) + 1) >> 2) - 512,
        (logarithm(sum(map(abs, differences[:4]), builder.constant(64))) >> 1) - 1024,
        repeats << 8,
        builder.table([n.bit_count() << 8 for n in range(8)])(cell.absent & 7),
        earlier,
        abs(earlier),
    ]
    return Surroundings(features, scale, log_scale, lane_scale)


def _layers(values: list[Value], parameters: Sequence[Value]) -> list[Value]:
    given = iter(parameters)
    for depth, units in enumerate(WIDTHS[1:], 2):
        inputs, values = values, []
        for _ in range(units):
            bias, total = next(given), inputs[0] * next(given)
            for value in inputs[1:]:
                total += value * next(given)
            total = (total >> 8) + bias
            values.append(clamp(total, 0, _MAX_ACTIVATION) if depth < len(WIDTHS) else total)
    return values


def _rule(builder: Builder, cell: Cell, parameters: Sequence[Value]) -> list[Operand]:
    features, scale, log_scale, lane_scale = surroundings(builder, cell)
    *outputs, odds = _layers(features, parameters)

    # Under the right distribution a symbol's slots are uniform. A lane follows how far its own
    # have been to one side, and how far to the ends, and moves and widens the mixture to match.
    lean, spread = (clamp(it, -SLOTS << 4, SLOTS << 4) for it in cell.memory[1:3])
    moved, widened = (it * gain >> 19 for it, gain in zip((lean, spread), parameters[WEIGHTS:]))
    components = [
        Component(
            (clamp(mean + moved, -2047, 2047) << 19).multiply_high(scale << 8)
            + (cell.fraction << 3),
            log_scale - clamp(sharpness - widened, -2048, 2048),
        )
        for mean, sharpness in (outputs[:2], outputs[2:])
    ]
    start, end, base, bits = find_symbol(builder, cell.slot, components, odds)
    # The clamps change nothing, but the proof of range needs them.
    middle, size = (
        clamp(start + end - (SLOTS + 1), 1 - SLOTS, SLOTS - 1),
        clamp(end - start, 0, SLOTS - 1),
    )
    outlying = (middle * middle >> 11) + (size * size >> 11).multiply_fraction(10923) - 174763
    lean += (middle << 4) - lean >> _LEAN_RATE
    spread += outlying - spread >> _SPREAD_RATE
    return outputs_of(Symbol(start, end, base, bits, (lane_scale, lean, spread)))


def network_program() -> Program:
    return trace_cells(_rule, *[Input(-MAX_PARAMETER, MAX_PARAMETER)] * (WEIGHTS + GAINS))
