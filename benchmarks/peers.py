"""The codecs that are compared, each on one thread."""

import zlib
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import imagecodecs
import numpy as np
import pysz
import scipy.ndimage
import zfpy

import boundpack as bp


class Codec(NamedTuple):
    name: str
    encode: Callable  # of an array and an absolute bound
    decode: Callable  # of a stream and the array it came from


def sz3(x, bound, algorithm=None):
    config = pysz.szConfig()
    config.errorBoundMode = pysz.szErrorBoundMode.ABS
    config.absErrorBound = bound
    if algorithm is not None:
        config.cmprAlgo = algorithm
    return pysz.sz.compress(x, config)[0]


def _sz3_decode(stream, x):
    return pysz.sz.decompress(stream, x.dtype.type, x.shape)[0]


def _sperr(x, bound):
    volume = x.reshape(-1, *x.shape[-2:]) if x.ndim > 3 else x
    return imagecodecs.sperr_encode(volume, bound, "pwe", numthreads=1)


def _ours(name, effort):
    return Codec(
        name,
        lambda x, bound: bp.compress(x, abs_error=bound, effort=effort, threads=1),
        lambda stream, _: bp.decompress(stream, threads=1),
    )


OURS = [_ours("boundpack", "default"), _ours("boundpack fast", "fast")]
PEERS = [
    Codec("SZ3", sz3, _sz3_decode),
    Codec("SZ3 Lorenzo", partial(sz3, algorithm=pysz.szAlgorithm.LORENZO_REG), _sz3_decode),
    Codec("SPERR", _sperr, lambda stream, _: imagecodecs.sperr_decode(stream, numthreads=1)),
    Codec(
        "ZFP",
        lambda x, bound: zfpy.compress_numpy(x, tolerance=bound),
        lambda stream, _: zfpy.decompress_numpy(stream),
    ),
]


def peers_for(x):
    """Those that can take this rank."""
    return [peer for peer in PEERS if (x.ndim > 1 if peer.name == "SPERR" else x.ndim <= 4)]


def without_holes(x):
    """The peers mishandle NaN, so they get the nearest value instead, and pay for a mask."""
    holes = np.isnan(x)
    if not holes.any():
        return x, 0
    _, nearest = scipy.ndimage.distance_transform_edt(holes, return_indices=True)
    return x[tuple(nearest)], len(zlib.compress(np.packbits(holes), 9))
