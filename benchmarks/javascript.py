"""The JavaScript decoder beside the native one, and the time to the viewer's first picture.

    python benchmarks/javascript.py FOLDER [--checks decoder viewer]

It needs Node, Chromium, and `npm ci` in js/. The viewer's stores are 4 GB before compression.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import timeit
from functools import partial
from pathlib import Path

import dask.array
import numpy as np
import xarray as xr
from fields import LEVELS, load_fields, mirrored, value_range

import boundpack as bp

NODE = ["node", Path(__file__).parents[1] / "js" / "benchmark.mjs"]


def in_node(*words):
    return json.loads(subprocess.check_output([*NODE, *words]))


def decoder(fields, scratch):
    shares = []
    for name, x in fields:
        for level in LEVELS:
            blob = bp.compress(x, abs_error=level * value_range(x))
            (path := scratch / "x.bpk").write_bytes(blob)
            native = min(timeit.repeat(partial(bp.decompress, blob, threads=1), number=1, repeat=7))
            shares.append(native / (seconds := in_node("decode", path)))
            print(f"{name:22}{level:<8}{x.nbytes / seconds / 1e6:6.0f} MB/s {shares[-1]:5.2f}")
    mean = np.exp(np.log(shares).mean())
    print(f"share of the native speed: {mean:.2f}, from {min(shares):.2f} to {max(shares):.2f}")


def viewer(fields, scratch):
    sheet = max((x for _, x in fields if x.ndim == 2), key=np.size).astype("f4")
    bound = 1e-3 * value_range(sheet)
    for dims, shape, piece, options in [
        ("tyx", (1024, 720, 1440), (16, 720, 1440), {}),
        ("yx", (32768, 32768), (4096, 4096), {}),
        ("yx", (32768, 32768), (4096, 4096), {"overviews": True}),
    ]:
        plane = mirrored(sheet, piece[-2:])
        steps = dask.array.arange(shape[0], chunks=piece[0], dtype="f4") * np.float32(0.37 * bound)
        tiled = dask.array.tile(plane, [a // b for a, b in zip(shape[-2:], piece[-2:])])
        values = tiled + steps.reshape(-1, *[1] * (len(shape) - 1))
        dataset, store = xr.Dataset({"v": (list(dims), values)}), scratch / "x.zarr"
        bp.compress_dataset(dataset, store, abs_error=bound, overwrite=True, **options)
        size = sum(it.stat().st_size for it in store.rglob("*"))
        runs = [in_node("view", sys.executable, store) for _ in range(3)]
        start, first, whole, fetched = np.median(runs, axis=0)
        print(
            f"{shape} {options}: the server starts in {start:.2f} s; first picture {first:.2f} s, "
            f"all of it {whole:.2f} s, from {fetched / size:.2%} of {size / 1e6:.0f} MB"
        )


def main():
    checks = {"decoder": decoder, "viewer": viewer}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--checks", nargs="+", choices=checks, default=checks)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for name in arguments.checks:
            checks[name](load_fields(arguments.folder), Path(scratch))


if __name__ == "__main__":
    main()
