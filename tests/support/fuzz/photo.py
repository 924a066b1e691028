"""Packet photos of both families. Their only check is the coder's last step, so none is redone."""

import tempfile
from functools import cache
from pathlib import Path

import aeic_stand_in
import numpy as np
from support import GOLDEN

from boundpack import tiny
from boundpack.tiny.family import OURS

_FOLDER = tempfile.TemporaryDirectory()


@cache
def _bundle(is_ours):
    return tiny.Bundle(None if is_ours else aeic_stand_in.write(Path(_FOLDER.name)), threads=1)


def seeds():
    theirs = _bundle(False).encode(np.full((9, 9), 99, "u1"), 9999)
    return [theirs, *(it.read_bytes() for it in sorted(GOLDEN.glob("tiny/*.bpt")))]


def check(data):
    _bundle(bool(data and data[0] & OURS)).receive(data)
