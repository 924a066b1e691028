"""Bounded depth maps: the body of the header, and the streams."""

import numpy as np
from support import smooth

from boundpack import depth
from boundpack.depth.bounded import MAGIC

from . import SEPARATOR, framed, sections, unframed


def seeds():
    y, x = np.mgrid[-1:1:12j, -1:1:16j].astype("f4")
    z = smooth(x.shape, offset=4)
    points, mask = np.dstack([x * z, y * z, z]), (z > 3.5).astype("f4")
    found = depth.finish(depth.Prediction(points=points, normal=points, mask=mask))
    for error in (None, 1):
        body = depth.encode(found, "boundpack", depth_error=0.01, normal_error=error).body
        yield SEPARATOR.join(unframed(bytes(body)[len(MAGIC) :]))


def check(data):
    header, streams = sections(data, 2)
    found = depth.decode(MAGIC + framed(header) + streams, max_pixels=1 << 16, threads=1)
    assert found.points.shape == (*found.depth.shape, 3)
