"""A bundle's table file, and the coder on whatever tables are accepted."""

import numpy as np

from boundpack.tiny.coder import Decoder, Encoder, pack, unpack
from boundpack.tiny.tables import SKIPPED, Row, Tables

_SCALES = np.array([0, 1e-3, 0.1, 0.5, 1, 30, 1e30, np.inf, np.nan] * 2, np.float32)
_SYMBOLS = np.array([0, 1, -1, 2, 40, -32768, 32767, 0, 0] * 2, np.int32)


def seeds():
    rows = [Row(-1, [0, 900, 60_000, 65_535, 65_536]), Row(0, [0, 65_000, 65_536])]
    return [Tables(it, rows[:it], rows, -2, 1.5, 0.01).to_bytes() for it in (1, 2)]


def check(data):
    tables = Tables.parse(data)
    encoder, rows = Encoder(tables.streams), tables.rows_of(_SCALES)
    encoder.add(_SYMBOLS, rows, tables.latent)
    decoder = Decoder(unpack(pack(encoder.finish()), tables.streams))
    assert np.array_equal(decoder.take(rows, tables.latent), _SYMBOLS * (rows != SKIPPED))
    decoder.finish()
