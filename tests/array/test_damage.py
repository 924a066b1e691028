"""Damaged, crafted and newer streams."""

import json
import tracemalloc

import crafting
import numpy as np
import pytest
from cases import CASES, sized_for
from support import GOLDEN, on_host, same_bits, smooth

import boundpack as bp

REFUSED = json.loads((GOLDEN / "refused/errors.json").read_text())


def small_streams():
    x = smooth((12, 40), noise=0.003)
    x[3, 4:9] = np.nan
    yield bp.compress(x, abs_error=0.02)
    yield bp.compress(np.tile(x, (3, 1)), psnr=40, part_size=500)
    yield bp.compress(CASES["stored"][0][:2])
    yield bp.compress(np.empty((0, 3)))


@pytest.mark.parametrize("blob", list(small_streams()), ids=len)
def test_every_cut_and_every_flipped_bit_is_caught(blob):
    damaged = [blob[:size] for size in range(len(blob))] + [blob + b"\0", blob + blob]
    for bit in range(8 * len(blob)):
        flipped = bytearray(blob)
        flipped[bit // 8] ^= 1 << bit % 8
        damaged.append(flipped)
    for stream in damaged:
        with pytest.raises(bp.CorruptStreamError):
            bp.decompress(stream)


def test_a_region_verifies_what_it_reads_and_no_more():
    x = smooth((64, 64, 256), noise=0.1)
    blob = bytearray(bp.compress(x, abs_error=0.01))
    whole = bp.decompress(blob)
    blob[-100] ^= 1
    with bp.open(blob) as array:
        assert same_bits(array[:8, :8, :8], whole[:8, :8, :8])
        with pytest.raises(bp.CorruptStreamError, match="checksum"):
            array[-1, -1, -1]


@pytest.mark.parametrize("name", ["lattice_volume", "wavelet_coast", "stored"])
def test_a_device_verifies_the_payload(name, gpu):
    blob = (GOLDEN / f"{name}.bpk").read_bytes()
    first = bp.info(blob).sections["headers"]
    for place in [first, len(blob) - 1, *np.random.default_rng(0).integers(first, len(blob), 4)]:
        damaged = bytearray(blob)
        damaged[place] ^= 1 << place % 8
        for read in (bp.decompress, bp.upload):
            with pytest.raises(bp.CorruptStreamError, match="checksum"):
                read(damaged, device=gpu)


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_a_crafted_stream_fares_the_same_on_a_device(name, real_gpu):
    blob = (GOLDEN / f"{sized_for(real_gpu, name)}.bpk").read_bytes()
    rng = np.random.default_rng(0)

    def outcome(stream, device):
        try:
            return on_host(bp.decompress(stream, device=device))
        except bp.Error as error:
            return type(error)

    mutants = list(filter(None, (crafting.mutant(blob, rng) for _ in range(40))))
    assert mutants
    for mutant in mutants:
        expected, found = outcome(mutant, "cpu"), outcome(mutant, real_gpu)
        assert found is expected if isinstance(expected, type) else same_bits(found, expected)


@pytest.mark.parametrize("fault", crafting.FAULTS)
def test_each_fault_in_a_block_is_named(fault, back_end):
    with pytest.raises(bp.CorruptStreamError, match=fault):
        bp.decompress(crafting.faulty_stream(fault), device=back_end)


def test_swapped_parts_are_caught():
    x = np.repeat([1.0, 2.0], 4096)
    blob = bp.compress(x, part_size=4096)
    start, middle = crafting.part_starts(blob)
    assert middle - start == len(blob) - middle
    with pytest.raises(bp.CorruptStreamError):
        bp.decompress(blob[:start] + blob[middle:] + blob[start:middle])


@pytest.mark.parametrize("name", REFUSED)
def test_a_stream_that_must_be_refused_is(name):
    """All but the faults in a block are found without decoding."""
    error, message = REFUSED[name]
    for read in [bp.decompress] + [bp.info] * (not name.startswith("block")):
        with pytest.raises(getattr(bp, error)) as raised:
            read(GOLDEN / f"refused/{name}.bpk")
        assert str(raised.value) == message


def test_a_size_past_the_limit_raises_before_allocating():
    blob = bp.compress(np.broadcast_to(np.float32(1), (1000, 10_000)))
    tracemalloc.start()
    with pytest.raises(bp.LimitError, match="40,000,000"):
        bp.decompress(blob, max_output_bytes=39_999_999)
    assert tracemalloc.get_traced_memory()[1] < 100_000
    tracemalloc.stop()
    with bp.open(blob, max_output_bytes=400) as array:
        assert array[0, :100].sum() == 100
        with pytest.raises(bp.LimitError):
            array[0, :101]


@pytest.mark.parametrize("name", CASES)
def test_mutations_that_get_past_the_checksums_raise_or_decode(name, build):
    x, options, _, _ = CASES[name]
    blob, rng = bp.compress(x, **options), np.random.default_rng(0)
    descriptors = bp.info(blob).sections["headers"]
    refusals = []
    for _ in range(150):
        mutant = bytearray(blob)
        for place in rng.integers(4, rng.choice([descriptors, len(blob)]), rng.integers(1, 4)):
            mutant[place] = rng.choice(
                [mutant[place] ^ 1 << rng.integers(8), rng.integers(256), 255]
            )
        mutant = crafting.mended(mutant)
        try:
            with bp.open(mutant, max_output_bytes=1 << 24) as array:
                assert array.read().shape == array.shape
                array[(slice(1, None, 2),) * array.ndim]
            bp.info(mutant)
        except bp.Error as error:
            refusals.append(str(error))
    assert 0 < len(refusals) < 150
    assert not any("checksum" in refusal for refusal in refusals)
