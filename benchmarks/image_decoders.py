"""Decodes each of several .bpi files once, as a viewer would, and then once more.

    python benchmarks/image_decoders.py FILE... [--device wgpu] [--baked]

The first file's first decode includes compiling the general kernels. With --baked, every file's
includes compiling its own. Turn the driver's cache of shaders off to see that in full.
"""

import argparse
import time
from functools import partial
from pathlib import Path

import numpy as np

import boundpack as bp


def timed(decode):
    start = time.perf_counter()
    pixels = np.asarray(decode())
    return time.perf_counter() - start, pixels


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("files", type=Path, nargs="+")
    parser.add_argument("--device", default="wgpu")
    parser.add_argument("--baked", action="store_true", help="Use prepare, not decode.")
    arguments = parser.parse_args()
    bp.Tensor.empty((1,), "u1", arguments.device)  # opens the device
    for path in arguments.files:
        blob, start = path.read_bytes(), time.perf_counter()
        if arguments.baked:
            decode = bp.image.prepare(blob, arguments.device).decode
        else:
            decode = partial(bp.image.decode, blob, device=arguments.device)
        first = time.perf_counter() - start + timed(decode)[0]
        again, pixels = min((timed(decode) for _ in range(3)), key=lambda it: it[0])
        cpu = min(timed(partial(bp.image.decode, blob, threads=1))[0] for _ in range(9))
        assert np.array_equal(pixels, bp.image.decode(blob))
        print(f"{path.name}: first {first:.3f} s, again {again:.3f} s; one CPU thread {cpu:.4f} s")
