"""Seeded random programs that use every operation."""

import random

import numpy as np

from boundpack import ir
from boundpack.ir import Input, Op, Type
from boundpack.ir.graph import SIGNATURES


def _number(pick, kind):
    edges = [kind.low, kind.high, 0, 1, 31, 32, -1, 2**31, 2**16]
    small, anything = pick.randint(-40, 40), pick.randint(kind.low, kind.high)
    return min(max(pick.choice([pick.choice(edges), small, small, anything]), kind.low), kind.high)


def random_program(seed, size=150):
    pick = random.Random(seed)
    inputs = [Input(kind.low, kind.high, kind) for kind in Type]
    inputs += [Input(*sorted(_number(pick, kind) for _ in "ab"), kind) for kind in [*Type] * 2]

    def build(builder, *arguments):
        tables = [
            builder.table([_number(pick, kind) for _ in range(pick.randint(0, 40))], kind)
            for kind in (Type.INT, Type.UINT)
        ]

        def any_of(kind, values):
            if pick.random() < 0.15:
                return builder.constant(_number(pick, kind), kind)
            fitting = [value for value in values if value.type is kind]
            return pick.choice(pick.choice([fitting, fitting[-3:]]))

        def grow(values, count, depth):
            for _ in range(count):
                chance = pick.random()
                if chance < 0.04 and depth < 2:
                    variables = [builder.variable(any_of(kind, values)) for kind in Type]
                    with builder.loop(pick.randint(1, 5)) as trip:
                        inner = grow([*values, trip, *(it.value for it in variables)], 8, depth + 1)
                        for variable, kind in zip(variables, Type):
                            variable.value = any_of(kind, inner)
                    values += [variable.value for variable in variables]
                elif chance < 0.1:
                    index = any_of(pick.choice([Type.INT, Type.UINT]), values)
                    values.append(pick.choice(tables)(pick.choice([index, index & 31])))
                elif chance < 0.2:
                    source = any_of(pick.choice([*Type]), values)
                    values.append(builder._value(Op.CAST, pick.choice([*Type][:2]), source))
                else:
                    op = pick.choice([*SIGNATURES])
                    taken, kind = pick.choice([*SIGNATURES[op].items()])
                    values.append(builder._value(op, kind, *(any_of(it, values) for it in taken)))
            return values

        return grow([*arguments], size, 0)

    return ir.trace(build, *inputs)


def random_inputs(program, seed, lanes=300):
    """They fit their types, but not always their declared ranges."""
    pick = random.Random(seed)
    return [np.array([_number(pick, it.type) for _ in range(lanes)]) for it in program.inputs]
