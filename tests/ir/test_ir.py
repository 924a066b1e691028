"""Integer programs: their meaning, the verifier, and the renderers."""

import random
from dataclasses import replace

import numpy as np
import pytest
from programs import random_inputs, random_program
from support import cuts_loops_short

import boundpack as bp
from boundpack import _native, ir
from boundpack.gpu.catalogue import open_device
from boundpack.ir import Input, Node, Op, Type, serial
from boundpack.ir.graph import ARITHMETIC
from boundpack.ir.long import Long

INT, UINT = Input(), Input(0, 2**32 - 1, Type.UINT)
LEAST = -(2**31)


def run_lanes(code, inputs, parameters=()):
    outputs = np.empty((code.outputs, inputs.shape[1]), np.int32)
    _native.run_lanes(code.load(parameters), np.ascontiguousarray(inputs), outputs)
    return outputs


@pytest.mark.parametrize(
    ("function", "kind", "a", "b", "expected"),
    [
        (lambda a, b: a + b, INT, 2**31 - 1, 1, LEAST),
        (lambda a, b: a - b, UINT, 0, 1, 2**32 - 1),
        (lambda a, b: a * b, INT, 65537, 65537, 131073),
        (lambda a, b: a.multiply_high(b), UINT, 2**32 - 1, 2**32 - 1, 2**32 - 2),
        (lambda a, b: a.multiply_high(b), INT, -1, 1, -1),
        (lambda a, b: a.multiply_fraction(b), INT, -3, 2**16 + 2**14, -1),
        (lambda a, b: a // b, UINT, 7, 0, 7),
        (lambda a, b: a % b, UINT, 7, 4, 3),
        (lambda a, b: a << b, INT, 1, 63, LEAST),
        (lambda a, b: a >> b, INT, -5, 1, -3),
        (lambda a, b: a >> b, UINT, 2**31, 33, 2**30),
        (lambda a, b: abs(a) | ~b, INT, LEAST, -1, LEAST),
        (lambda a, b: ir.bit_length(a) + b.bit_count(), INT, -1, 5, 34),
        (lambda a, b: ir.bit_length(a), UINT, 0, 0, 0),
        (lambda a, b: a < b, UINT, 2**31, 1, False),
        (lambda a, b: (a <= b) & (a >= b) & ~(a != b), INT, -3, -3, True),
        (lambda a, b: ir.select(a > b, 1, -b), INT, LEAST, 2, -2),
        (lambda a, b: ir.clamp(a.unsigned, 2, 9), INT, -1, 0, 9),
    ],
)
def test_the_meaning_of_each_operation(function, kind, a, b, expected):
    program = ir.trace(lambda _, a, b: function(a, b), kind, kind)
    assert ir.interpret(program, a, b)[0].item() == expected


def dot_product(builder, x):
    weights, total = builder.table([3, -2, 5]), builder.variable(0)
    with builder.loop(4) as tap:
        total.value += weights(tap) * x
    return total.value


def test_loops_tables_and_input_ranges():
    program = ir.trace(dot_product, Input(-10, 100))
    assert ir.interpret(program, [[1, -50], [7, 500]])[0].tolist() == [[6, -60], [42, 600]]
    proof = ir.verify(program, wrapping=False)
    assert proof.ranges[program.outputs[0]] == (-280, 820)
    assert (proof.lookups, proof.wrapping) == (4, set())
    with pytest.raises(ir.ProgramError, match=r"MULTIPLY.*overflow"):
        ir.verify(ir.trace(dot_product, Input(0, 2**30)), wrapping=False)


@pytest.mark.parametrize("seed", range(60))
def test_every_value_lies_in_its_proven_range(seed):
    program = random_program(seed)
    proof = ir.verify(program)
    for place, values in zip(program.outputs, ir.interpret(program, *random_inputs(program, seed))):
        assert proof.ranges[place].low <= values.min() <= values.max() <= proof.ranges[place].high


def test_random_programs_use_every_operation():
    used = {node.op for seed in range(8) for node in random_program(seed).nodes}
    assert used >= ARITHMETIC | {Op.LOOP, Op.LOOKUP, Op.WRITE}


@pytest.mark.parametrize("seed", range(10))
def test_random_programs_run_the_same_on_a_device(seed, gpu):
    program = random_program(seed)
    inputs = random_inputs(program, seed)
    found = bp.gpu.run_program(program, *inputs, device=gpu)
    for place, actual, expected in zip(program.outputs, found, ir.interpret(program, *inputs)):
        assert actual.dtype == expected.dtype
        assert np.array_equal(actual, expected), program.nodes[place]


def test_more_lanes_than_a_device_takes_at_once(gpu, monkeypatch):
    device = open_device(gpu)
    monkeypatch.setattr(device, "limits", device.limits._replace(buffer=1024, groups=3))
    program, x = ir.trace(dot_product, INT), np.arange(1000)
    assert np.array_equal(bp.gpu.run_program(program, x, device=gpu)[0], 6 * x)
    assert bp.gpu.run_program(program, x[:0], device=gpu)[0].shape == (0,)


@pytest.mark.parametrize("limit", ir.Limits._fields)
def test_each_limit_holds(limit):
    with pytest.raises(ir.ProgramError, match="past the limit of 0"):
        ir.verify(ir.trace(dot_product, INT), ir.Limits(**{limit: 0}))


def test_runaway_work_is_refused_without_running_it():
    def runaway(builder, x):
        with builder.loop(2**31 - 1), builder.loop(2**31 - 1):
            pass
        return x

    with pytest.raises(ir.ProgramError, match="operations for each lane"):
        ir.verify(ir.trace(runaway, INT))


@pytest.mark.parametrize(
    "node",
    [
        Node(Op.LOAD, Type.INT, (0,)),
        Node(Op.REPEAT, Type.INT, (0,)),
        Node(Op.CONSTANT, Type.INT, (), "0u; while (true) {}"),
        Node(Op.CONSTANT, Type.INT, (), 2**31),
        Node(Op.ADD, Type.INT, (0, 1)),
        Node(Op.ADD, Type.UINT, (0, 0)),
        Node(Op.ADD, Type.INT, (0, -1)),
        Node(Op.READ, Type.INT, (0,)),
        Node(Op.LOOKUP, Type.INT, (0,), 0),
        Node(Op.LOOP, Type.INT, (), 3),
        Node(Op.END, None),
    ],
    ids=lambda node: node.op.name,
)
def test_a_malformed_program_is_neither_run_nor_rendered(node):
    program = ir.Program((INT,), (Node(Op.INPUT, Type.INT), node), (0,))
    for use in (ir.verify, lambda it: ir.interpret(it, 1), lambda it: ir.render(it, "cuda")):
        with pytest.raises(ir.ProgramError):
            use(program)


def test_mutated_programs_are_refused_or_keep_to_their_proof():
    pick, refused = random.Random(0), 0
    for seed in range(300):
        program = random_program(seed % 5, size=30)
        nodes, place = list(program.nodes), pick.randrange(len(program.nodes))
        changes = {
            "op": pick.choice([*Op]),
            "type": pick.choice([*Type, None]),
            "sources": tuple(pick.randint(-1, place) for _ in nodes[place].sources),
            "number": pick.choice([0, 1, 7, -1, 2**20, 2**32]),
        }
        nodes[place] = nodes[place]._replace(**dict([pick.choice([*changes.items()])]))
        try:
            ranges = ir.verify(program := replace(program, nodes=tuple(nodes))).ranges
        except ir.ProgramError:
            refused += 1
            continue
        results = ir.interpret(program, *random_inputs(program, seed, 20))
        for place, values in zip(program.outputs, results):
            assert ranges[place].low <= values.min() <= values.max() <= ranges[place].high
    assert 100 < refused < 290


def test_mistakes_in_building_are_named():
    def leaks(builder, x):
        with builder.loop(2) as trip:
            inner = x + trip
        return inner + 1

    with pytest.raises(ir.ProgramError, match="no value there"):
        ir.trace(leaks, INT)
    with pytest.raises(ir.ProgramError, match="ADD cannot take INT, UINT"):
        ir.trace(lambda _, a, b: a + b, INT, UINT)
    with pytest.raises(TypeError, match="use select"):
        ir.trace(lambda _, a: a if a > 0 else -a, INT)
    with pytest.raises(ValueError, match="do not fit UINT"):
        ir.interpret(ir.trace(lambda _, a: a, UINT), -1)


def test_long_arithmetic():
    def everything(_, *words):
        a, b, count = Long(*words[:2]), Long(*words[2:4]), words[2].signed & 63
        results = [a + b, a - b, a * b, a << count, a >> count, a.at_most(b), -a]
        return [word for it in [*results, Long.of(a.bit_length())] for word in (it.low, it.high)]

    rng = np.random.default_rng(0)
    a, b = rng.integers(0, 2**64, (2, 500), "u8") >> rng.integers(0, 64, (2, 500), "u8")
    halves = [half for it in (a, b) for half in (it & 2**32 - 1, it >> 32)]
    words = np.array(ir.interpret(ir.trace(everything, *[UINT] * 4), *halves), "u8")
    lengths = np.array([number.bit_length() for number in a.tolist()], "u8")
    expected = [a + b, a - b, a * b, a << (b & 63), a >> (b & 63), np.minimum(a, b), -a, lengths]
    assert np.array_equal(words[::2] | words[1::2] << 32, expected)


def test_a_long_loop_runs_to_its_end_or_is_refused(device):
    def last_trip(builder, x):
        last = builder.variable(x)
        with builder.loop(66_000) as trip:
            last.value = trip
        return last.value

    program = ir.trace(last_trip, INT)
    if cuts_loops_short(device):
        with pytest.raises(bp.DeviceError, match="llvmpipe"):
            bp.gpu.run_program(program, 0, device=device)
    else:
        assert bp.gpu.run_program(program, 0, device=device)[0] == 65_999


def test_a_program_may_be_built_from_lists_but_not_from_anything(device):
    program = ir.Program([INT], [Node(Op.INPUT, Type.INT), Node(Op.ADD, Type.INT, [0, 0])], [1])
    assert bp.gpu.run_program(program, [2, 3], device=device)[0].tolist() == [4, 6]
    with pytest.raises(ir.ProgramError):
        ir.Program([INT], [Node(Op.INPUT, Type.INT, None)], [0])


@pytest.mark.parametrize("seed", range(40))
def test_bytecode_gives_what_the_interpreter_does(seed, build):
    program = random_program(seed)
    inputs = [x.clip(*it[:2]) for x, it in zip(random_inputs(program, seed), program.inputs)]

    def words(rows, types):
        return np.array(
            [
                -row.astype("i8") if it is Type.BOOL else row.astype("i8")
                for row, it in zip(rows, types)
            ]
        ).astype("i4")

    code = _native.CompiledProgram(serial.to_bytes(program), len(inputs), late_input=seed % 9)
    found = run_lanes(code, words(inputs, [it.type for it in program.inputs]))
    types = [program.nodes[place].type for place in program.outputs]
    assert np.array_equal(found, words(ir.interpret(program, *inputs), types))


@pytest.mark.parametrize("seed", range(60))
def test_sums_of_products_in_bytecode(seed, build):
    """Shared, repeated, clamped and late factors, with weights that are constants or parameters."""
    pick, short = random.Random(seed), Input(-(2**15), 2**15 - 1)

    def layers(builder, *given):
        values, parameters, sums = [*given[:4]], given[4:], []
        for _ in range(3):
            ends = [(-(2**15), 2**15 - 1), (0, 99), (-70_000, 5)][: pick.randint(1, 3)]
            pool = [
                ir.clamp(it + n >> pick.randint(0, 9), *pick.choice(ends))
                for n, it in enumerate(values * 2)
            ]
            factors, values = pick.choices(pool, k=pick.randint(3, 9)), []
            for _ in range(3):
                weights = [
                    pick.choice([*parameters, 0, -(2**15), 7, 40_000][: 6 + (pick.random() < 0.1)])
                    for _ in factors
                ]
                values.append(
                    sum((x * w for x, w in zip(factors, weights)), pick.choice([3, *pool]))
                )
            sums += pick.sample(values + pool, 1)
        return [*sums, *values]

    program, rng = ir.trace(layers, *[short] * 3, INT, *[short] * 3), np.random.default_rng(seed)
    inputs, parameters = rng.integers(-(2**15), 2**15, (4, 70), "i4"), [-(2**15), 2**15 - 1, seed]
    code = _native.CompiledProgram(serial.to_bytes(program), 4, late_input=pick.choice([0, -1]))
    assert np.array_equal(
        run_lanes(code, inputs, parameters), ir.interpret(program, *inputs, *parameters)
    )


@pytest.mark.parametrize("seed", range(5))
def test_a_program_survives_as_bytes(seed):
    data = serial.to_bytes(program := random_program(seed))
    assert serial.from_bytes(data) == program
    for wrong in (data[:-1], data + b"\0", data[: len(data) // 2]):
        with pytest.raises(ir.ProgramError):
            serial.from_bytes(wrong)
