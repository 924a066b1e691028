"""Fuzz targets. Each module has `seeds()`, and `check(data)`, which may raise only `bp.Error`.

An input holds only what checksums and lengths protect. Its target computes those afresh, so that
every mutation reaches the parser behind them.
"""

from importlib import import_module

from crafting import framed as framed

import boundpack as bp
from boundpack import _native
from boundpack._util.binary import frame_layout

TARGETS = (
    *("array", "program", "image", "photo", "tables"),
    *("packets", "descriptor", "depth", "png", "npz"),
)
SEPARATOR = b"\xfa<>\xfa"  # between the sections of an input


def target(name):
    return import_module(f".{name}", __name__)


def unframed(data):
    """The body of the first frame, and what follows that."""
    start, end = frame_layout(data)
    return data[start : end - 4], data[end:]


def sections(data, count):
    return [*data.split(SEPARATOR, count - 1), *[b""] * count][:count]


def on_every_build(decode):
    """Even a crafted stream gives the same bits on each, or is refused by each."""
    results, refusal = set(), None
    try:
        for build in _native.instruction_sets():
            _native.use_instruction_set(build)
            try:
                results.add(decode().tobytes())
            except bp.Error as error:
                results.add(type(refusal := error))
    finally:
        _native.use_instruction_set(_native.instruction_sets()[0])
    assert len(results) == 1, "the builds disagree"
    if refusal:
        raise refusal
    return results.pop()
