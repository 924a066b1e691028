"""The encoder writes the same bytes on every machine.

After a change that is meant to alter them, run this file as a script to record them again.
"""

import hashlib
import json

import pytest
from encoder_inputs import INPUTS, OPTIONS, RECORD

import boundpack as bp

BEST = {"sheet": {"psnr": 50}, "five_axes": {"abs_error": 0.05}}


def digests(name):
    cases = OPTIONS | ({"best": BEST[name] | {"effort": "best"}} if name in BEST else {})
    streams = {case: bp.compress(INPUTS[name], **options) for case, options in cases.items()}
    return {
        case: f"{len(it)} {hashlib.sha256(it).hexdigest()[:16]}" for case, it in streams.items()
    }


@pytest.mark.parametrize("name", INPUTS)
def test_the_encoder_writes_the_recorded_streams(name, build):
    assert digests(name) == json.loads(RECORD.read_text())[name]


if __name__ == "__main__":
    RECORD.write_text(json.dumps({name: digests(name) for name in INPUTS}, indent=1) + "\n")
