"""Every build of the kernels against the reference decoder, and against frozen streams."""

import hashlib
import json
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from cases import CASES
from support import front_end, round_trip, same_bits, series, smooth

import boundpack as bp
from boundpack import kernels
from boundpack.array import reference
from boundpack.array.encode import layers

GOLDEN = Path(__file__).parent / "golden"


def digest(array):
    parts = f"{array.dtype.str}{array.shape}".encode(), np.asarray(array).tobytes()
    return hashlib.sha256(b"".join([*parts, np.ma.getmaskarray(array).tobytes()])).hexdigest()


@cache
def judged(blob):
    return reference.decode(blob)


@pytest.mark.parametrize("name", CASES)
def test_a_case_decodes_as_the_reference_does(name, build):
    x, options, kind, sections = CASES[name]
    blob, y = round_trip(x, **options)
    assert front_end(blob) == kind
    assert all(bp.info(blob).sections.get(section) for section in sections)
    assert same_bits(y, judged(blob))


@pytest.mark.parametrize("name", CASES)
def test_golden_streams_decode_to_their_recorded_values(name, build):
    blob = (GOLDEN / f"{name}.bpk").read_bytes()
    expected = json.loads((GOLDEN / "digests.json").read_text())[name]
    assert digest(bp.decompress(blob)) == digest(judged(blob)) == expected


@pytest.mark.parametrize(
    "rule", [(0, 0, 0, 0), (0, 2**40, 0, 0), (2**40, 2**40, 0, 0), (0, 0, 2**40, 2**40)]
)
@pytest.mark.parametrize("name", ["lattice_rain", "wavelet_coast", "lossless_float32"])
def test_every_count_of_states_decodes_alike(name, rule, build, monkeypatch):
    x, options, _, _ = CASES[name]
    usual = bp.decompress(bp.compress(x, **options))
    monkeypatch.setattr(layers, "_StateRule", lambda: rule)
    blob = bp.compress(x, **options)
    assert same_bits(bp.decompress(blob), usual)
    assert same_bits(judged(blob), usual)


LARGE = {
    "lattice": (lambda: smooth((70, 90, 130), noise=0.05), {"abs_error": 1e-3}),
    "wavelet": (lambda: smooth((70, 91, 131), noise=0.002), {"abs_error": 1e-2}),
    "series": (lambda: series((200, 45, 70)), {"abs_error": 1e-2}),
    "sheet": (lambda: smooth((900, 1001), noise=0.002, dtype="f8"), {"psnr": 58}),
    "line": (lambda: smooth((900_001,), noise=0.002, waves=900), {"abs_error": 1e-2}),
    "lossless": (lambda: smooth((700, 900), dtype="f8"), {}),
    "budget": (lambda: smooth((600, 700), noise=0.01), {"max_bytes": 30_000}),
}


@pytest.mark.parametrize("name", LARGE)
def test_bytes_depend_on_neither_threads_nor_build(name, monkeypatch):
    make, options = LARGE[name]
    x = make()
    x[..., 5:9] = np.nan
    blob, y = round_trip(x, threads=1, **options)
    for build, threads in zip(kernels.builds() * 2, (2, 3, 16)):
        monkeypatch.setattr(kernels, "native", kernels.load(build))
        assert bp.compress(x, threads=threads, **options) == blob
        assert same_bits(bp.decompress(blob, threads=threads), y)


if __name__ == "__main__":
    # Adds the golden streams that are missing. One that a release has written must never change.
    GOLDEN.mkdir(exist_ok=True)
    for name, (x, options, _, _) in CASES.items():
        if not (path := GOLDEN / f"{name}.bpk").exists():
            path.write_bytes(bp.compress(x, **options))
    digests = {
        path.stem: digest(judged(path.read_bytes())) for path in sorted(GOLDEN.glob("*.bpk"))
    }
    (GOLDEN / "digests.json").write_text(json.dumps(digests, indent=1) + "\n")
