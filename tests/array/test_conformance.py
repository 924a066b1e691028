"""Every back end against the reference decoder, and against frozen streams."""

import hashlib
import json
from functools import cache

import crafting
import numpy as np
import pytest
from cases import CASES, NEWER, VARIANTS, sized_for
from support import (
    FLOATS,
    GOLDEN,
    INTEGERS,
    decoded,
    front_end,
    random_key,
    round_trip,
    same_bits,
    series,
    smooth,
)

import boundpack as bp
from boundpack import _native
from reference import array as reference


def digest(array):
    parts = f"{array.dtype.str}{array.shape}".encode(), np.asarray(array).tobytes()
    return hashlib.sha256(b"".join([*parts, np.ma.getmaskarray(array).tobytes()])).hexdigest()


@cache
def judged(blob):
    return reference.decode(blob)


def assert_decodes_as_judged(blob, device, regions=3):
    """Whole, and in a few regions."""
    expected, rng = judged(blob), np.random.default_rng(0)
    assert same_bits(decoded(blob, device), expected)
    for key in (random_key(expected.shape, rng) for _ in range(regions)):
        assert same_bits(decoded(blob, device, key), expected[(*key, ...)]), key


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_a_case_decodes_as_the_reference_does(name, build):
    x, options, kind, sections = CASES[name]
    blob, _ = round_trip(x, **options)
    assert front_end(blob) == kind
    assert all(bp.info(blob).sections.get(section) for section in sections)
    assert_decodes_as_judged(blob, "cpu")


@pytest.mark.parametrize("name", CASES)
def test_golden_streams_decode_to_their_recorded_values(name, back_end):
    name = sized_for(back_end, name)
    blob = (GOLDEN / f"{name}.bpk").read_bytes()
    assert digest(judged(blob)) == json.loads((GOLDEN / "digests.json").read_text())[name]
    is_slow = back_end == "wgpu" and name.startswith("network")
    assert_decodes_as_judged(blob, back_end, regions=1 if is_slow else 3)


@pytest.mark.parametrize(
    "name", [name for name, (_, options, _, _) in CASES.items() if options.get("rewritable")]
)
def test_a_golden_rewritable_stream_does_not_drift(name):
    stored, options = bp.decompress(GOLDEN / f"{name}.bpk"), CASES[name][1]
    assert same_bits(bp.decompress(bp.compress(stored, **options)), stored)


@pytest.mark.parametrize("name", NEWER)
def test_golden_streams_of_version_2_decode_to_their_recorded_values(name, back_end):
    assert bp.info(GOLDEN / f"{name}.bpk").version == 2
    test_golden_streams_decode_to_their_recorded_values(name, back_end)


@pytest.mark.parametrize("name", [*CASES, *VARIANTS])
def test_version_1_is_written_where_it_will_do(name):
    x, options = (CASES | VARIANTS)[name][:2]
    assert bp.info(bp.compress(x, **options | {"effort": "fast"})).version == 1


@pytest.mark.parametrize("name", VARIANTS)
def test_golden_variants_decode_to_their_recorded_values(name, build):
    test_golden_streams_decode_to_their_recorded_values(name, "cpu")


@pytest.mark.slow
@pytest.mark.parametrize("states", [32, 16, 8, 1])
@pytest.mark.parametrize("name", ["lattice_rain", "wavelet_coast", "lossless_float32"])
def test_every_count_of_states_decodes_alike(name, states, back_end):
    blob, usual = crafting.states_stream(name, states), judged(crafting.states_stream(name, 32))
    assert same_bits(decoded(blob, back_end), usual)
    assert same_bits(judged(blob), usual)


@pytest.mark.parametrize("span", [100, 2**13 - 1, 2**32 - 1])
@pytest.mark.parametrize(
    ("shape", "block"),
    [
        ((3, 35, 130), (2, 32, 128)),
        ((9, 3, 3), (8, 2, 1)),
        ((1, 70, 300), (1, 67, 290)),
        ((1, 131, 5), (1, 130, 4)),
        ((1, 1, 9500), (1, 1, 9000)),
        ((2, 2, 300), (1, 1, 257)),
    ],
    ids=str,
)
def test_blocks_of_every_layout_and_width(shape, block, span, back_end):
    assert_decodes_as_judged(crafting.blocks_stream(shape, block, span), back_end)


@pytest.mark.parametrize("dtype", FLOATS + INTEGERS)
def test_grids_at_the_ends_of_their_limits(dtype, back_end):
    for seed in range(40 if dtype in FLOATS else 12):
        blob = crafting.grid_stream(dtype, seed)
        assert same_bits(decoded(blob, back_end), judged(blob)), seed


@pytest.mark.parametrize("seed", range(12))
def test_pyramids_of_any_form(seed, back_end):
    assert_decodes_as_judged(crafting.pyramid_stream(seed), back_end)


@pytest.mark.parametrize("shape", [(9, 33, 32), (17, 32, 33)], ids=str)
def test_holes_in_a_block_that_is_one_cell_thick(shape, back_end):
    x = smooth(shape, noise=0.002)
    x[np.random.default_rng(0).random(shape) < 0.3] = np.nan
    blob = bp.compress(x, abs_error=1e-3, block_shape=(16, 32, 1), effort="fast")
    for key in (np.s_[-1:,], np.s_[:, -1:], np.s_[:, :, -1:]):
        assert same_bits(decoded(blob, back_end, key), judged(blob)[key]), key


@pytest.mark.slow
@pytest.mark.parametrize("shape", [(256, 8, 128), (600, 500)], ids=str)
def test_the_best_effort_s_large_blocks(shape, device):
    x = smooth(shape, noise=0.004, waves=9)
    blob, expected = round_trip(x, abs_error=0.01, effort="best")
    assert len(blob) < len(bp.compress(x, abs_error=0.01))
    assert same_bits(decoded(blob, device), expected)


LARGE = {
    "lattice": (lambda: smooth((70, 90, 130), noise=0.05), {"abs_error": 1e-3}),
    "wavelet": (lambda: smooth((70, 91, 131), noise=0.002), {"abs_error": 1e-2}),
    "series": (lambda: series((200, 45, 70)), {"abs_error": 1e-2}),
    "sheet": (lambda: smooth((900, 1001), noise=0.002, dtype="f8"), {"psnr": 58}),
    "line": (lambda: smooth((900_001,), noise=0.002, waves=900), {"abs_error": 1e-2}),
    "lossless": (lambda: smooth((700, 900), dtype="f8"), {}),
    "best": (lambda: series((40, 45, 70)), {"abs_error": 1e-2, "effort": "best"}),
    "budget": (lambda: smooth((600, 700), noise=0.01), {"max_bytes": 30_000}),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", LARGE)
def test_bytes_depend_on_neither_threads_nor_build(name, monkeypatch):
    make, options = LARGE[name]
    x = make()
    x[..., 5:9] = np.nan
    blob, y = round_trip(x, threads=1, **options)
    for build, threads in zip(_native.instruction_sets() * 2, (2, 3, 16)):
        _native.use_instruction_set(build)
        assert bp.compress(x, threads=threads, **options) == blob
        assert same_bits(bp.decompress(blob, threads=threads), y)


if __name__ == "__main__":
    # Adds the golden streams that are missing. One that a release has written must never change.
    digests = json.loads((record := GOLDEN / "digests.json").read_text())
    for name, (x, options, *_) in (CASES | VARIANTS | NEWER).items():
        if name not in digests:
            (GOLDEN / f"{name}.bpk").write_bytes(blob := bp.compress(x, **options))
            digests[name] = digest(judged(blob))
    record.write_text(json.dumps(digests, indent=1, sort_keys=True) + "\n")
