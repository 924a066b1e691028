"""Fitted images: the body of the frame."""

import numpy as np
from support import GOLDEN

import boundpack as bp
from boundpack.image.stream import MAGIC

from . import framed, on_every_build, unframed


def seeds():
    return [unframed(it.read_bytes()[len(MAGIC) :])[0] for it in sorted(GOLDEN.glob("*/*.bpi"))]


def check(data):
    found = bp.image.info(blob := MAGIC + framed(data))
    whole = on_every_build(lambda: bp.image.decode(blob, threads=1, max_output_bytes=1 << 20))
    x, y = found.width // 2, found.height * 7 // 8
    crop = bp.image.decode(blob, crop=(x, y, found.width - x, found.height - y), threads=1)
    assert (np.frombuffer(whole, "u1").reshape(found.height, found.width, -1)[y:, x:] == crop).all()
