"""Streams that carry their own decoder, and programs that try to harm a reader."""

import gc
import random
import zlib
from functools import cache
from unittest import mock

import numpy as np
import pytest
from crafting import with_header
from rules import model_of, model_use, mutated, probe, staircase
from support import decoded, land, rain, random_key, round_trip, same_bits, series, smooth

import boundpack as bp
from boundpack import ir
from boundpack.array.gpu.kernels import codes
from boundpack.array.learned import coder
from boundpack.array.learned.cell import outputs_of, trace_cells
from boundpack.array.learned.model import model_bytes
from boundpack.array.learned.verified_program import verified_program
from boundpack.ir import serial
from reference import array as reference


def _holed(x):
    return np.where(land(x.shape) | (smooth(x.shape, 5) > 0.9), np.nan, x).astype(x.dtype)


_RANDOM = np.random.default_rng(0).integers(0, 2**31, (32, 48))
_LEAPS = _RANDOM >> np.where(_RANDOM % 9, np.arange(48) // 3 + 9, 0)
_PROBED = {
    "volume": (rain((5, 37, 30)), {"abs_error": 0.01}),
    "thin": (
        smooth((5, 8, 16), noise=0.1, dtype="f8"),
        {"abs_error": 0.01, "block_shape": (4, 5, 1)},
    ),
    "sheet": (smooth((70, 50), noise=0.1), {"abs_error": 1e-4}),
    "line": (smooth((700,), noise=0.1), {"abs_error": 0.01, "block_shape": (600,)}),
    "wavelet": (smooth((40, 60), noise=0.002), {"psnr": 40}),
    "leaps": (_LEAPS, {}),
    "batches": (
        _holed(series((5, 3, 10, 24))),
        {"abs_error": 0.05, "effort": "best", "block_shape": (3, 3, 10, 24)},
    ),
}


@cache
def _probed(name, share=100):
    x, options = _PROBED[name]
    with mock.patch.object(coder, "_StateRule", lambda: (share, 60_000)):
        blob, y = round_trip(x, model=model_of(probe), embed_decoder=True, **options)
    assert bp.info(blob).models == {"embedded": 1}
    assert model_use(blob).batches == (3 if name == "batches" else 1)
    return blob, y


def _with_program(blob, program):
    """The same stream, carrying a program's bytes that nothing has checked."""
    return with_header(blob, model=model_bytes(program, np.zeros((6, 0))))


def _unchecked(function):
    return serial.to_bytes(
        trace_cells(lambda builder, cell, _: outputs_of(function(builder, cell)))
    )


def test_a_rule_that_the_package_lacks_decodes_everywhere(back_end):
    x = smooth((20, 50), noise=0.05, dtype="f8")
    blob, y = round_trip(x, abs_error=1e-3, model=model_of(staircase), embed_decoder=True)
    assert bp.info(blob).models == {"embedded": 1} and len(blob) < x.nbytes / 3
    assert same_bits(decoded(blob, back_end), y) and same_bits(reference.decode(blob), y)


@pytest.mark.parametrize("name", _PROBED)
def test_every_input_is_the_same_on_every_back_end(name, back_end):
    (blob, y), rng = _probed(name), np.random.default_rng(0)
    assert same_bits(decoded(blob, back_end), y)
    for key in (random_key(y.shape, rng) for _ in range(4)):
        assert same_bits(decoded(blob, back_end, key), y[(*key, ...)]), key


@pytest.mark.slow
@pytest.mark.parametrize("name", _PROBED)
def test_and_in_the_reference_decoder(name):
    blob, y = _probed(name, share=100 if name == "thin" else 0)
    assert same_bits(reference.decode(blob), y)


@pytest.mark.parametrize("share", [0, 20, 45, 10**9])
@pytest.mark.parametrize("name", ["volume", "leaps"])
def test_any_count_of_states(name, share, back_end):
    blob, y = _probed(name, share)
    assert same_bits(decoded(blob, back_end), y)


@pytest.mark.parametrize("effort", ["default", "best"])
def test_the_embedded_network_adds_little_and_needs_nothing_else(effort):
    x = rain((20, 60, 70))
    options = {"abs_error": 0.01, "effort": effort, "part_size": 30_000}
    blob, y = round_trip(x, embed_decoder=True, **options)
    assert set(bp.info(blob).models) == {"embedded"}
    assert len(blob) <= len(bp.compress(x, **options)) + 16_000
    assert same_bits(bp.decompress(blob), y)


@pytest.mark.parametrize("x", [smooth((50, 40)), np.ones((300, 300))], ids=["small", "constant"])
def test_a_decoder_that_is_unused_or_larger_than_the_array_is_left_out(x):
    assert bp.compress(x, abs_error=1e-3, embed_decoder=True) == bp.compress(x, abs_error=1e-3)


def test_a_budget_names_the_decoder_that_breaks_it():
    with pytest.raises(ValueError, match="embedded decoder takes"):
        bp.compress(rain((300, 300)), max_bytes=5000, embed_decoder=True)


def test_a_long_rule_gets_more_states_to_stay_within_the_work():
    def slow(builder, cell):
        with builder.loop(450):
            builder.variable(cell.slot + 1)
        return bp.Symbol(1, 32768, 0)

    x = np.zeros((256, 512), "f4")
    x[100:108, 100:120] = np.arange(20)
    blob, _ = round_trip(
        x, abs_error=0.1, effort="fast", model=bp.Model.from_rule(slow), embed_decoder=True
    )
    assert bp.info(blob).models == {"embedded": 1}


def test_kernels_of_programs_do_not_pile_up(wgpu):
    blob, y = _probed("sheet")
    with bp.upload(blob, wgpu) as array:
        array.read()
        own = codes._own_kernel.cache_info().currsize
        codes._programmed_kernel.cache_clear()
        verified_program.cache_clear()
        gc.collect()
        assert same_bits(array.read().numpy(), y)
    assert same_bits(decoded(blob, wgpu), y)
    assert codes._programmed_kernel.cache_info().currsize == 1
    assert codes._own_kernel.cache_info().currsize <= own + 1  # for the checksums


def _looping(*trips):
    def function(builder, cell, depth=0):
        if depth == len(trips):
            builder.table([1, 2])(cell.slot)
        else:
            with builder.loop(trips[depth]):
                function(builder, cell, depth + 1)
        return bp.Symbol(1, 32768, 0)

    return function


_REFUSED = {
    "operations for each lane": _looping(2**31 - 1, 2**31 - 1),
    "table reads for each lane": _looping(5000),
    "levels of loops": _looping(1, 1, 1, 1, 1),
    "nodes": lambda builder, cell: bp.Symbol(1, 32768, sum([cell.fraction] * 17_000)),
    "table entries": lambda builder, cell: bp.Symbol(
        1, 32768, builder.table(range(70_000))(cell.slot)
    ),
    "65 tables": lambda builder, cell: bp.Symbol(1, 2, len([*map(builder.table, [()] * 65)])),
    "take unsigned numbers": lambda builder, cell: bp.Symbol(1, 32768, cell.errors[0] // 16),
    "may overflow": lambda builder, cell: bp.Symbol(1, 32768, cell.prediction + 1),
}


@pytest.mark.parametrize("cause", _REFUSED)
def test_a_program_past_a_limit_is_refused_by_writer_and_reader(cause):
    with pytest.raises(ir.ProgramError, match=cause):
        bp.Model.from_rule(_REFUSED[cause])
    with pytest.raises(bp.CorruptStreamError, match=cause):
        bp.decompress(_with_program(_probed("sheet")[0], _unchecked(_REFUSED[cause])))


def test_other_bytes_are_refused():
    bomb, plain = zlib.compress(bytes(10**8), wbits=-15), ir.trace(lambda _, x: x, ir.Input())
    for program, cause in (
        (bomb, "inflates to more"),
        (serial.to_bytes(plain), "a cell's inputs"),
        (b"\xff", "inflate"),
    ):
        with pytest.raises(bp.CorruptStreamError, match=cause):
            bp.decompress(_with_program(_probed("sheet")[0], program))


def test_a_few_bytes_cannot_ask_for_much_work(device):
    """Each value's work is within its limit, but the stream's is not."""

    def idle(builder, cell):
        with builder.loop(3000):
            builder.variable(cell.slot + 1)
        return bp.Symbol(1, 32768, 0)

    x = np.zeros((1024, 1024), "f4")
    x[::300, ::300] = x[::300, 1::300] = 1
    x[100:108, 100:120] = np.arange(20)
    options = {
        "abs_error": 0.1,
        "effort": "fast",
        "model": bp.Model.from_rule(idle),
        "embed_decoder": True,
    }
    with pytest.raises(ValueError, match="no reader would run"):
        bp.compress(smooth((40, 500)), block_shape=(1, 500), **options)
    with mock.patch.object(coder.ModelCoder, "_excess_work", return_value=None):
        blob = bp.compress(x, **options)
    with pytest.raises(bp.LimitError, match="operations on one band"):
        bp.decompress(blob, device=device)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda _, cell: bp.Symbol(5, 9, 0), "does not hold its slot"),
        (lambda _, cell: bp.Symbol(0, 32768, 0), "does not hold its slot"),
        (lambda _, cell: bp.Symbol(1, 32768, (cell.slot & 3) - 128, 8), "does not decode what"),
    ],
)
def test_an_inconsistent_rule_never_makes_a_stream(function, message):
    with pytest.raises(ValueError, match=message):
        bp.compress(
            smooth((64, 200), noise=0.1), abs_error=0.01, model=bp.Model.from_rule(function)
        )


def test_a_wrong_symbol_is_damage(back_end):
    program = _unchecked(lambda _, cell: bp.Symbol(cell.slot + 1, 40_000, 0))
    for share in (0, 10**9):
        with pytest.raises(bp.CorruptStreamError, match="does not hold its slot"):
            decoded(_with_program(_probed("leaps", share)[0], program), back_end)


def _outcome(decode, *arguments):
    try:
        return decode(*arguments).tobytes()
    except bp.Error:
        return None


@cache
def _mutants(count):
    """Streams with a changed program; and where that still codes, streams that it has written."""
    x, pick, streams = smooth((8, 40), noise=0.1, dtype="f8"), random.Random(0), []
    options = {"abs_error": 0.01, "embed_decoder": True}
    blob = bp.compress(x, model=model_of(staircase), **options)
    for _ in range(count):
        program = mutated(model_of(pick.choice([staircase, staircase, probe])).program, pick)
        try:
            model = bp.Model(model_bytes(program, np.zeros((6, 0))))
        except bp.CorruptStreamError:
            assert _outcome(bp.decompress, _with_program(blob, program)) is None
            continue
        streams.append(_with_program(blob, program))
        try:
            streams.append(round_trip(x, model=model, **options)[0])
        except ValueError as error:
            assert "the model's program" in str(error)
    return [(it, _outcome(bp.decompress, it)) for it in streams]


def test_mutated_programs_raise_or_decode_alike(build):
    mutants = _mutants(400)
    failed = sum(outcome is None for _, outcome in mutants)
    assert failed > 30 and len(mutants) - failed > 30
    assert all(_outcome(bp.decompress, blob) == outcome for blob, outcome in mutants)


@pytest.mark.slow
def test_mutated_programs_in_the_reference_decoder():
    for blob, outcome in _mutants(400)[:10]:
        assert _outcome(reference.decode, blob) == outcome


def test_mutated_programs_on_a_gpu(gpu):
    for blob, outcome in _mutants(400)[:8]:
        assert _outcome(decoded, blob, gpu) == outcome
