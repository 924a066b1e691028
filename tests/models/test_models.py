"""Learned models: where they come from, what they gain, and that every back end agrees."""

import hashlib
import pickle
import zlib
from functools import cache

import numpy as np
import pytest
from rules import model_use
from support import (
    GOLDEN,
    ROOT,
    decoded,
    land,
    rain,
    random_key,
    round_trip,
    same_bits,
    series,
    smooth,
)

import boundpack as bp
from boundpack import _native, ir
from boundpack.array.learned import coder
from boundpack.array.learned.cell import INPUTS
from boundpack.array.learned.model import model_bytes, native_of, parameters_of, shipped
from boundpack.array.learned.network import network_program
from reference import array as reference


def _speckled(seed, shape=(120, 160)):
    """Spikes that upset a linear predictor, and that a network can learn to look past."""
    spikes = np.random.default_rng(seed).random(shape) < 0.03
    return smooth(shape, seed, noise=0.004) + spikes.astype("f4") * 0.5


@cache
def _trained(seed=0):
    return bp.train(map(_speckled, range(4)), abs_error=0.004, seed=seed)


def test_the_shipped_file_holds_the_network_s_program():
    assert shipped().program == network_program()
    assert shipped().fingerprint in (ROOT / "docs/model-format.md").read_text()
    expected = "47477a95a29aaff9307ecb1fe397a4a6aa6db10d702a8f4425ec305cabffca59"
    assert shipped().fingerprint == expected, "streams depend on every bit of this model"


def test_the_network_cannot_overflow_whatever_its_parameters():
    program = network_program()
    assert not ir.verify(program).wrapping
    assert {it[:2] for it in program.inputs[len(INPUTS) :]} == {(-2047, 2047)}


@pytest.mark.parametrize("spread", [0, 200, 2047])
def test_every_form_of_the_network_answers_alike(spread, build):
    rows, rng = parameters_of(shipped()), np.random.default_rng(spread)
    parameters = rng.integers(-spread, spread + 1, rows.shape[1]) if spread else rows[5]
    sizes = [rng.integers(it.low, it.high + 1, 3000) >> rng.integers(0, 32, 3000) for it in INPUTS]
    inputs = np.array([rng.integers(1, 2**15, 3000), *sizes[1:]], "i4")
    inputs[1:, :500] = [rng.choice(it[:2], 500) for it in INPUTS[1:]]
    expected = ir.interpret(shipped().program, *inputs, *parameters)
    assert np.all((expected[0] <= inputs[0]) & (inputs[0] < expected[1]))
    wide = inputs.astype("i8")
    assert np.array_equal(reference.network.network(parameters, wide[1:])(wide[0]), expected)
    # In other bytes the core does not know the network, and runs it as bytecode.
    known = native_of(shipped()).program_bytes
    for program in (known, zlib.compress(zlib.decompress(known, -15), 1, -15)):
        model = native_of(bp.Model(model_bytes(program, np.tile(parameters, (6, 1)))))
        assert model.is_network == (program == known)
        _native.run_lanes(model.load(0), inputs, outputs := np.empty((8, 3000), "i4"))
        assert np.array_equal(outputs, expected)


def test_each_source_of_model_gains_on_the_last():
    x = _speckled(9)
    plain, ready, own, tuned = (
        len(bp.compress(x, abs_error=0.004, **options))
        for options in ({}, {"model": shipped()}, {"model": _trained()}, {"effort": "best"})
    )
    assert max(own, tuned) < 0.9 * ready <= 0.9 * plain
    wet = rain((300, 400))
    assert len(bp.compress(wet, abs_error=0.01, model=shipped())) < 0.99 * len(
        bp.compress(wet, abs_error=0.01)
    )


def test_fitted_weights_travel_in_the_stream_only_where_they_pay():
    large, small = (
        bp.compress(x, abs_error=0.004, effort="best") for x in (_speckled(9), rain((30, 40)))
    )
    assert bp.info(large).models == {"shipped": 1}
    assert model_use(large).tuned
    assert not (use := model_use(small)) or not use.tuned


@pytest.mark.parametrize("shape", [(), (3,), (40, 3), (900,), (30, 40), (5, 9, 30)], ids=str)
def test_a_model_never_makes_a_stream_larger(shape):
    noise = np.random.default_rng(0).normal(size=shape)
    for x, bound in ((smooth(shape or (1,)).reshape(shape), 1e-3), (noise, 0.5), (noise, 0)):
        plain = len(bp.compress(x, abs_error=bound))
        for options in (
            {"effort": "best"},
            {"model": _trained()},
            {"effort": "best", "model": _trained()},
        ):
            assert len(bp.compress(x, abs_error=bound, **options)) <= plain


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"psnr": 70},
        {"pointwise_error": 1e-3},
        {"abs_error": 0.01, "rewritable": True},
        {"max_bytes": 9000},
    ],
    ids=str,
)
def test_the_network_serves_every_kind_of_bound(options):
    blob, y = round_trip(_speckled(3, (90, 100)) + 3, effort="best", **options)
    assert bp.info(blob).models == {"shipped": 1}
    assert same_bits(reference.decode(blob), y)


def test_taps_reach_along_a_fourth_axis():
    """Noise that repeats along both outer axes. Whichever is z, its first planes need the taps."""
    shape = (8, 8, 48, 48)
    x = np.tile(smooth(shape[2:], noise=0.5), (8, 8, 1, 1))
    x[..., 0, 0] += np.arange(64).reshape(8, 8) / 64  # or only one plane would be coded
    blob, y = round_trip(x, abs_error=0.01, effort="best")
    apart = bp.compress(x, abs_error=0.01, effort="best", block_shape=(1, *shape[1:]))
    assert (use := model_use(blob)).batches == 8 and len(blob) < 0.5 * len(apart)
    assert all(abs(near + far - 64) < 4 for near, far in use.batch_weights)
    rng = np.random.default_rng(0)
    for key in (random_key(shape, rng) for _ in range(8)):
        assert same_bits(decoded(blob, "cpu", key), y[(*key, ...)])


def test_a_region_of_words_that_span_batches_and_words_that_do_not(device):
    x = smooth((3, 16, 32, 40), noise=0.01, dtype="f8")
    blob = bp.compress(x, effort="best")
    use = model_use(blob)
    assert use.batches > 1 and len(use.batch_weights) < use.bands
    assert same_bits(decoded(blob, device, np.s_[1, 3:5, 2:9, 7:9]), x[1, 3:5, 2:9, 7:9])


def test_a_region_reads_few_of_a_learned_stream_s_bytes():
    x = rain((64, 96, 128))
    blob = bp.compress(x, abs_error=0.01, model=shipped(), block_shape=(16, 32, 32))
    assert bp.info(blob).models == {"shipped": 1}
    with bp.open(blob) as array:
        assert same_bits(array[20:30, 40:60, 70:90], bp.decompress(blob)[20:30, 40:60, 70:90])
        assert array.bytes_read < len(blob) / 6


def test_training_is_seeded_and_the_same_on_every_build(build):
    again = bp.train(map(_speckled, range(4)), abs_error=0.004, threads=3)
    assert again == _trained() != _trained(seed=1)


def test_training_reports_progress_and_can_be_cancelled():
    seen = []
    bp.train([_speckled(0), series((9, 30, 40))], progress=seen.append)
    assert seen == sorted(seen) and seen[-1] == 1 and len(seen) > 10

    def cancel(fraction):
        if fraction > 0.6:
            raise InterruptedError

    with pytest.raises(InterruptedError):
        bp.train([_speckled(0)], progress=cancel)


@pytest.mark.parametrize(
    ("arrays", "options", "error", "message"),
    [
        (np.ones((9, 9)), {}, TypeError, r"pass \[x\]"),
        (["a.npy"], {}, TypeError, "item 0 is a str"),
        ([], {}, ValueError, "too little to train on"),
        ([np.ones((300, 300))], {}, ValueError, "too little to train on"),
        ([], {"seed": -1}, ValueError, "seed must be at least 0"),
        ([], {"max_bytes": 99}, ValueError, "not for max_bytes"),
        ([], {"embed_decoder": True}, TypeError, "option of compress"),
        ([], {"model": 3}, TypeError, "model must be a Model"),
    ],
)
def test_training_refuses(arrays, options, error, message):
    with pytest.raises(error, match=message):
        bp.train(arrays, **options)


def test_an_outside_model_is_named_by_its_sha256(tmp_path):
    x, path = _speckled(9), tmp_path / "own.bpm"
    _trained().save(path)
    fingerprint = hashlib.sha256(path.read_bytes()).hexdigest()
    blob = bp.compress(x, abs_error=0.004, model=path)
    assert bp.info(blob).models == {fingerprint: 1}
    for read in (bp.decompress, lambda blob: bp.upload(blob, "cpu")):
        with pytest.raises(
            bp.UnsupportedStreamError, match=f"needs the model.*{fingerprint}: pass"
        ):
            read(blob)
    with pytest.raises(bp.UnsupportedStreamError, match=f"not {_trained(1).fingerprint}"):
        bp.decompress(blob, model=_trained(1))
    y = bp.decompress(blob, model=_trained())
    assert np.abs(y - x).max() <= 0.004
    for model in (
        str(path),
        path.read_bytes(),
        [_trained(1), path],
        pickle.loads(pickle.dumps(_trained())),
    ):
        assert same_bits(bp.decompress_many([blob, blob], model=model)[1], y)
    with bp.open(blob) as array, pytest.raises(ValueError, match="when opening"):
        bp.decompress(array, model=path)


def test_a_gpu_needs_the_outside_model_too(gpu):
    x = _speckled(9)
    blob = bp.compress(x, abs_error=0.004, model=_trained())
    with pytest.raises(bp.UnsupportedStreamError, match=_trained().fingerprint):
        bp.decompress(blob, device=gpu)
    with bp.upload(blob, gpu, model=_trained()) as array:
        assert same_bits(array[7:90, 3:].numpy(), bp.decompress(blob, model=_trained())[7:90, 3:])


@pytest.mark.slow
def test_an_outside_model_s_golden_stream():
    model, blob = ((GOLDEN / "outside" / name).read_bytes() for name in ("model.bpm", "stream.bpk"))
    y = bp.decompress(blob, model=model)
    assert bp.info(blob).models == {bp.Model(model).fingerprint: 1}
    assert same_bits(y, np.load(GOLDEN / "outside/values.npy"))
    assert same_bits(y, reference.decode(blob, model))


def test_a_damaged_model_file_is_refused(tmp_path):
    data = bytes(_trained())
    for place in range(0, len(data), 97):
        for damaged in (data[:place], data[:place] + bytes([data[place] ^ 4]) + data[place + 1 :]):
            with pytest.raises(bp.CorruptStreamError):
                bp.Model(damaged)
    (path := tmp_path / "notes.txt").write_text("no model")
    with pytest.raises(bp.CorruptStreamError, match=r"notes\.txt: this is not a boundpack model"):
        bp.compress([1.0], model=path)


@pytest.mark.parametrize("share", [0, 10**9])
def test_the_network_with_the_most_and_the_fewest_states(share, back_end, monkeypatch):
    monkeypatch.setattr(coder, "_StateRule", lambda: (share, 60_000))
    x = rain((70, 200))
    x[land(x.shape)] = 0
    blob, y = round_trip(x, abs_error=1e-4, effort="fast", model=shipped())
    assert bp.info(blob).models == {"shipped": 1}
    assert same_bits(decoded(blob, back_end), y)


if __name__ == "__main__" and not (folder := GOLDEN / "outside").exists():
    # With a state for each lane, the reference decoder runs the program only once a step.
    coder._StateRule = lambda: (0, 60_000)
    folder.mkdir()
    _trained().save(folder / "model.bpm")
    x = _speckled(9)[:32, :96]
    bp.save(folder / "stream.bpk", x, abs_error=0.004, model=_trained())
    np.save(folder / "values.npy", bp.decompress(folder / "stream.bpk", model=_trained()))
