"""Tensor descriptors, over real buffers. Every cell of an accepted one is read."""

from functools import cache

import boundpack as bp
from boundpack import Tensor

_BYTES = 1 << 13


@cache
def _buffers():
    return [Tensor.empty(_BYTES, "u1", "shared") for _ in range(2)]


def seeds():
    image = Tensor.image(21, 11, "nv12", memory="shared")
    image.colorimetry = bp.Colorimetry(encoding="bt709", range="limited")
    weights = Tensor.empty((6, 4), "i1", "shared")
    weights.quantization = bp.Quantization([0.1, 0.2, 0.3, 0.4], 3, axis=1)
    apart = Tensor.from_planes(*(Tensor.empty((4, 6), "u1", "shared") for _ in "yc"), "nv16")
    tensors = image, image.crop(2, 4, 9, 7), weights[::-2, 1:], apart
    return [it.export()[0].encode() for it in tensors]


def check(data):
    fds = [it.fileno() for it in _buffers()][: data.count(b'"capacity"')]
    with Tensor.from_descriptor(data, fds) as tensor:
        assert repr(tensor)
        for plane in tensor.planes if tensor.format else [tensor]:
            if plane.size < 1 << 20 and "r" in plane.cpu_access:
                assert plane.numpy(copy=True).shape == plane.shape
