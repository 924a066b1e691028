"""Fitted images: the body of the frame."""

from support import GOLDEN

import boundpack as bp
from boundpack.image.stream import MAGIC

from . import framed, on_every_build, unframed


def seeds():
    return [unframed(it.read_bytes()[len(MAGIC) :])[0] for it in sorted(GOLDEN.glob("*/*.bpi"))]


def check(data):
    bp.image.info(blob := MAGIC + framed(data))
    on_every_build(lambda: bp.image.decode(blob, threads=1, max_output_bytes=1 << 20))
