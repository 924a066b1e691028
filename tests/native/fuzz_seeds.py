"""Writes the first inputs of fuzz.cpp into a folder. It needs only NumPy, and not boundpack."""

import sys
import zlib
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parents[2]
TYPES = ("f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8")
CODES = {**dict(enumerate(TYPES)), 12: "f2", 13: "c8", 14: "c16", 15: "i8"}  # f2 for bfloat16
LARGEST = 40_000  # bytes; larger seeds slow the search


def program_of(model):
    """Inflated, and with the parameters that follow it."""
    at = 5 + next(n for n in (2, 4, 6) if model[3 + n] < 128)
    size = shift = 0
    while True:
        size, shift, at = size | (model[at] & 127) << shift, shift + 7, at + 1
        if model[at - 1] < 128:
            return (
                b"PROG"
                + zlib.decompress(model[at : at + size], -15)
                + b"||||"
                + model[at + size : -4]
            )


def seeds():
    for path in sorted((*ROOT.glob("tests/**/*.bp[ikm]"), *ROOT.glob("src/**/*.bpm"))):
        data = path.read_bytes()
        yield data
        if "refused" not in path.parts and (at := data.find(b"\x89BPM", 0, 200)) >= 0:
            yield program_of(data[at:])
    waves = 50 + 40 * np.sin(np.arange(16)[:, None] / 5) * np.cos(np.arange(48) / 7)
    for code, dtype in CODES.items():
        for mode in range(7):
            options = [code, 1, 15, 48, 0, 0, 0, 0, mode, 2, 60, 0, 0, 0, 0, 0]
            yield bytes(options) + waves.astype(dtype).tobytes()
            # With a threshold, and a floor, a map, slices or later writes.
            options[5], options[13:] = 4 * (mode == 1 and code % 2), [15, 101, 33]
            yield bytes(options) + waves.astype(dtype).tobytes()
        noise = np.random.default_rng(0).uniform(0, 100, 5000).astype(dtype)
        yield (
            bytes([code, 4, 23, 79, 0, 32 + 16 * (code % 2), *[0] * 6, 255, 0, 0, 0])
            + (
                noise.tobytes()[:20_000]  # large enough to store an overview
            )
        )
        yield bytes([*options[:8], 1, *options[9:]]) + np.arange(768).astype(dtype).tobytes()


(folder := Path(sys.argv[1])).mkdir(parents=True, exist_ok=True)
for number, seed in enumerate(it for it in seeds() if len(it) <= LARGEST):
    (folder / f"seed{number}").write_bytes(seed)
