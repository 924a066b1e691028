"""The core's own inflate, SHA-256 and verifier, judged by zlib, hashlib and `ir.verify`."""

import hashlib
import random
import zlib

import numpy as np
import pytest
from rules import model_of, mutated, probe, staircase

import boundpack as bp
from boundpack import ir
from boundpack.array.learned.model import LIMITS, model_bytes, native_of
from boundpack.ir import serial

_NO_PARAMETERS = np.zeros((6, 0), np.int64)


def _plain(model):
    return zlib.decompress(native_of(model).program_bytes, -15)


def _verdict(program):
    """The core's count of the program's work, or why it refuses the program."""
    try:
        return native_of(bp.Model(model_bytes(program, _NO_PARAMETERS))).work
    except bp.CorruptStreamError as error:
        return str(error).removeprefix("the model's program is refused: ")


def test_the_fingerprint_is_right_at_every_length_of_a_last_block():
    plain, lengths = _plain(model_of(staircase)), set()
    for empty_blocks in range(128):
        # Stored blocks: each has a type, a length and its complement.
        program = b"\0\0\0\xff\xff" * empty_blocks + zlib.compress(plain, wbits=-15)
        data = model_bytes(program, _NO_PARAMETERS)
        assert bp.Model(data).fingerprint == hashlib.sha256(data).hexdigest()
        lengths.add(len(data) % 64)
    assert len(lengths) == 32, "a frame has an even length"


@pytest.mark.parametrize("strategy", [zlib.Z_DEFAULT_STRATEGY, zlib.Z_FIXED, zlib.Z_RLE])
def test_programs_inflate_just_when_zlib_inflates_them(strategy):
    plain, pick = _plain(model_of(staircase)), random.Random(strategy)
    for damaged in [False] * 10 + [True] * 200:
        deflater = zlib.compressobj(pick.choice([0, 1, 9]), wbits=-15, strategy=strategy)
        cut = pick.randrange(len(plain))
        data = bytearray(deflater.compress(plain[:cut]) + deflater.flush(zlib.Z_BLOCK))
        data += deflater.compress(plain[cut:]) + deflater.flush()
        data[pick.randrange(pick.choice([40, len(data)]))] ^= damaged << pick.randrange(8)
        inflater = zlib.decompressobj(-15)
        try:
            again = inflater.decompress(data)
        except zlib.error:
            again = None
        verdict = _verdict(bytes(data))
        if again is None or not inflater.eof or inflater.unused_data:
            assert "does not inflate" in verdict or "does not end with its bytes" in verdict
        else:
            assert verdict == _verdict(zlib.compress(again, 0, -15))
            assert damaged or isinstance(verdict, int)


def test_the_core_and_python_verify_alike():
    pick, accepted = random.Random(1), 0
    for _ in range(150):
        program = mutated(model_of(pick.choice([staircase, probe])).program, pick)
        try:
            expected = ir.verify(serial.from_bytes(program), LIMITS, wrapping=False).work
        except ir.ProgramError as error:
            expected = str(error)
        # Only the core asks whether it is a coding program.
        if (verdict := _verdict(program)) != expected:
            assert "a cell's inputs" in verdict or "give a symbol" in verdict
        accepted += isinstance(verdict, int)
    assert 25 < accepted < 125
