"""Sparse wavelet streams, whose coefficients the encoder rounds a second time."""

import numpy as np
import pytest
from encoder_inputs import field, holed

import boundpack as bp
from boundpack import _native

# Large enough to be shared among threads, and odd, so that ripples meet every kind of edge.
VOLUME = (field((45, 77, 91), roughness=4) / 1e4).astype("f4")
SHEET = (field((501, 603), roughness=4) / 1e4).astype("f4")
CASES = {"volume": VOLUME, "sheet": SHEET, "coast": holed(VOLUME, np.nan)}


@pytest.mark.parametrize("name", CASES)
def test_threads_and_instruction_sets_give_one_stream(name, build):
    x = CASES[name]
    blob = bp.compress(x, abs_error=0.5, threads=3)
    assert bp.info(blob).parts == {"wavelet": 1}
    assert np.nanmax(abs(bp.decompress(blob) - x.astype("f8"))) <= 0.5
    _native.use_instruction_set(_native.instruction_sets()[0])
    assert bp.compress(x, abs_error=0.5, threads=1) == blob


@pytest.mark.parametrize(("name", "most"), [("volume", 5800), ("coast", 10_100)])
def test_rerounding_saves_bytes(name, most):
    assert len(bp.compress(CASES[name], abs_error=0.5)) <= most
