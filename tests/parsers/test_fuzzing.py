"""A quick, seeded round of each fuzz target. `fuzz`, beside this file, is the long, guided one."""

import random

import fuzz
import pytest
from support import GOLDEN

import boundpack as bp


def mutated(data, pick):
    data = bytearray(data)
    for _ in range(pick.choice([1, 1, 2, 4])):
        at = int(len(data) * pick.random() ** 3)  # most of the structure comes first
        flipped = bytes(it ^ 1 << pick.randrange(8) for it in data[at : at + 1])
        data[at : at + 1] = pick.choice([flipped, flipped, b"", b"\0", b"\xff", pick.randbytes(2)])
    return bytes(data)


@pytest.mark.parametrize("name", fuzz.TARGETS)
def test_a_mutant_decodes_or_raises_our_own_error(name):
    target, pick, refusals, accepted = fuzz.target(name), random.Random(0), 0, 0
    for seed in (seeds := list(target.seeds())):
        target.check(seed)
    for _ in range(40 if name == "photo" else 500):
        try:
            target.check(mutant := mutated(pick.choice(seeds), pick))
            accepted += mutant not in seeds
        except bp.Error:
            refusals += 1
    # In these two, a change derails the entropy coder, whose last state is checked.
    assert refusals and (accepted or name in ("program", "photo"))


def test_sealing_restores_a_stream():
    array = fuzz.target("array")
    for blob in (it.read_bytes() for it in GOLDEN.glob("*.bpk")):
        assert array.sealed(array.opened(blob)) == blob
