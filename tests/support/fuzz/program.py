"""Embedded models: a program before it is deflated, its parameters, and a stream that runs it."""

import zlib

from crafting import with_header
from rules import model_of, probe, staircase
from support import smooth

import boundpack as bp
from boundpack import ir
from boundpack._util.binary import Reader, Writer
from boundpack.array.header import MODEL_MAGIC
from boundpack.array.learned.model import VERSION

from . import SEPARATOR, on_every_build, sections

_VALUES = smooth((12, 40), noise=0.1, dtype="f8")


def seeds():
    for model in map(model_of, (staircase, probe)):
        reader = Reader(bytes(model)[len(MODEL_MAGIC) :], 0, "model")
        reader.unsigned()
        plain = zlib.decompress(reader.take(reader.unsigned()), -15)
        blob = bp.compress(_VALUES, abs_error=0.01, model=model, embed_decoder=True)
        yield SEPARATOR.join([plain, b"", blob])


def check(data):
    (plain, parameters, blob), writer = sections(data, 3), Writer()
    writer.unsigned(VERSION, len(program := zlib.compress(plain, wbits=-15)))
    writer.data += program + parameters
    model = bp.Model(MODEL_MAGIC + writer.frame(seed=0))
    assert ir.render(model.program, "cuda") and ir.render(model.program, "wgsl")
    blob = with_header(blob, model=bytes(model))
    on_every_build(lambda: bp.decompress(blob, threads=1))
