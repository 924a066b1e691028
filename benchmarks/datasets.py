"""Measures the dataset converter and the stores' codecs, on the fields of a folder.

    python benchmarks/datasets.py FOLDER [--checks memory zarr box hdf5] [--masked NAME ...]

The memory check reads Linux's accounts, and writes 5 GB to the temporary folder.
"""

import argparse
import itertools
import os
import re
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from functools import partial
from pathlib import Path
from statistics import geometric_mean

import h5py
import hdf5plugin
import netCDF4
import numpy as np
import zarr
from fields import LEVELS, load_fields, mirrored, value_range
from scaling import seconds

import boundpack as bp
from boundpack import hdf5

_CHUNKS = [(64, 128, 128), (64, 256, 256)]  # 4 and 16 MB of float32
_MEASURED = """from boundpack import cli
assert cli.run() == 0
print(open("/proc/self/status").read())
"""


def _volumes(fields):
    return {name: x for name, x in fields.items() if x.ndim == 3 and x.nbytes > 2e6}


def _write_large(path, field):
    """Two variables of 250 steps on a quarter-degree grid, deflated a step at a time."""
    steps = mirrored(field, (len(field), 721, 1440))
    with netCDF4.Dataset(path, "w") as file:
        dims = [file.createDimension(k, n) for k, n in zip("tyx", (None, 721, 1440))]
        for name in "ab":
            how = {"compression": "zlib", "complevel": 1, "chunksizes": (1, 721, 1440)}
            variable = file.createVariable(name, "f4", dims, **how)
            for step in range(250):
                variable[step] = steps[step % len(steps)]
    return 2 * 250 * steps[0].size * 4


def memory(fields, folder, masked):
    size = _write_large(folder / "in.nc", fields[masked[0]])
    for line in (
        "compress in.nc out.zarr --range-error 1e-3 -q",
        "compress in.nc out.nc --abs-error 0.03 -q",
        "compare in.nc out.zarr --json",
        "decompress out.zarr back.nc -q",
    ):
        start, command = time.perf_counter(), [sys.executable, "-c", _MEASURED, *line.split()]
        printed = subprocess.check_output(command, cwd=folder, text=True)
        speed = size / (time.perf_counter() - start) / 1e6
        peak = int(re.search(r"VmHWM:\s*(\d+)", printed)[1]) * 1024 / 1e6
        print(f"{size / 1e9:.2f} GB, {line}: peak {peak:.0f} MB, {speed:.0f} MB/s")


def _chunk_by_chunk(work, items):
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(partial(work, threads=1), items))


def _assemble(like, blobs):
    out = np.empty_like(like)
    _chunk_by_chunk(lambda it, threads: bp.decompress(it[0], out[it[1]], threads=threads), blobs)


def _in_memory(x, chunks, codec):
    return zarr.create_array({}, data=x, chunks=chunks, fill_value=np.nan, **codec)


def through_zarr(fields, folder, masked):
    """In memory and on all cores, against direct calls: on the same chunks, and on the whole."""
    shares = defaultdict(list)
    for (name, field), chunks in itertools.product(_volumes(fields).items(), _CHUNKS):
        x = mirrored(field.astype("f4"), (128, 256, 512))
        bound = 1e-3 * value_range(x)
        codec = {"serializer": bp.ZarrCodec(abs_error=bound), "compressors": None}
        create = partial(_in_memory, x, chunks, codec)
        array, compress = create(), partial(bp.compress, abs_error=bound)
        corners = itertools.product(*map(range, (0, 0, 0), x.shape, chunks))
        boxes = [tuple(map(slice, it, np.add(it, chunks))) for it in corners]
        pieces, blob = [x[box] for box in boxes], compress(x)
        blobs = list(zip(_chunk_by_chunk(compress, pieces), boxes))

        writes = partial(_chunk_by_chunk, compress, pieces), partial(compress, x)
        jobs = {
            "write": [create, *writes],
            "read": [
                partial(array.__getitem__, ...),
                partial(_assemble, x, blobs),
                partial(bp.decompress, blob),
            ],
            "overwrite": [partial(array.__setitem__, ..., x), *writes],
        }
        for what, three in jobs.items():
            stored, *direct = np.min([[seconds(job, 1) for job in three] for _ in range(5)], axis=0)
            shares[what, pieces[0].nbytes >> 20].append(np.array(direct) / stored)
            print(f"{name:20}{chunks} {what:10}{x.nbytes / stored / 1e6:6.0f} MB/s")
    for (what, size), found in shares.items():
        for against, column in zip(("the same chunks", "the whole array"), np.transpose(found)):
            mean, least = geometric_mean(column), column.min()
            print(
                f"{what}, {size} MB chunks, against {against}: mean {mean:.2f}, least {least:.2f}"
            )


class _Counting(zarr.storage.MemoryStore):
    fetched = 0

    async def get(self, key, prototype=None, byte_range=None):
        found = await super().get(key, prototype, byte_range)
        type(self).fetched += len(found) if found and key.startswith("c/") else 0
        return found


def box(fields, folder, masked):
    """Twenty boxes of 16^3 cells, from one chunk of 256^3."""
    rng = np.random.default_rng(0)
    for name, field in _volumes(fields).items():
        x = np.ascontiguousarray(mirrored(field, (256,) * 3), "f4")
        for more in ({}, {"rewritable": False}, {"rewritable": False, "block_shape": (8, 16, 16)}):
            codec = bp.ZarrCodec(abs_error=1e-3 * value_range(x), **more)
            array = zarr.create_array(
                _Counting(), data=x, chunks=x.shape, serializer=codec, compressors=None
            )
            size, shares = array.nbytes_stored(), []
            for corner in rng.integers(0, 240, (20, 3)):
                _Counting.fetched = 0
                array[tuple(slice(at, at + 16) for at in corner)]
                shares.append(_Counting.fetched / size)
            print(
                f"{name:20} mean {np.mean(shares):.1%}, most {max(shares):.1%} of {size:,} {more}"
            )


def _filters(bound):
    """By name: the options, and what stands in the missing cells."""
    digits = max(int(np.ceil(-np.log10(2 * bound))), 0)
    shuffled = {"shuffle": True}
    found = {
        "boundpack": hdf5.options(abs_error=bound),
        "boundpack, written once": hdf5.options(abs_error=bound, rewritable=False),
        "SZ3": hdf5plugin.SZ3(absolute=bound),
        "SZ": hdf5plugin.SZ(absolute=bound),
        "ZFP": hdf5plugin.Zfp(accuracy=bound),
        "Zstd": {**hdf5plugin.Zstd(19), **shuffled},
        "scale-offset and Zstd": {**hdf5plugin.Zstd(19), "scaleoffset": digits},
    }
    cases = {(name, fill): dict(it) for name, it in found.items() for fill in (np.nan, 9.96921e36)}
    for mode, fill in ((1, np.nan), (2, 9.96921e36)):
        # SPERR passes its tolerance by rounding alone, which a user can allow for.
        cases["SPERR", fill] = dict(
            hdf5plugin.Sperr(absolute=0.995 * bound, missing_value_mode=mode)
        )
    return cases


def _file_size(path, x, fill, options, bound):
    """None unless the bound holds and the missing cells come back."""
    missing = np.isnan(x)
    filled = np.where(missing, x.dtype.type(fill), x)
    with h5py.File(path, "w") as file:
        file.create_dataset("x", data=filled, chunks=x.shape, fillvalue=fill, **options)
    with h5py.File(path) as file:
        y = file["x"][...]
    kept = np.array_equal(y[missing], filled[missing], equal_nan=True)
    return (
        path.stat().st_size
        if kept and (np.abs(y - x.astype("f8"))[~missing] <= bound).all()
        else None
    )


def through_hdf5(fields, folder, masked):
    """One chunk for each field. Each peer runs in a process of its own, since some crash."""
    for name in masked:
        for level in LEVELS:
            x, sizes = fields[name], {}
            bound = level * value_range(x)
            for (codec, fill), options in _filters(bound).items():
                with ProcessPoolExecutor(1) as pool, suppress(BrokenProcessPool, OSError):
                    if size := pool.submit(
                        _file_size, folder / "x.h5", x, fill, options, bound
                    ).result():
                        sizes[codec] = min(size, sizes.get(codec, size))
            ours, once = sizes.pop("boundpack"), sizes.pop("boundpack, written once")
            best = min(sizes, key=sizes.get)
            print(
                f"{name:14} {level:g}: {ours / sizes[best]:.3f} of {best}; "
                f"written once {once / sizes[best]:.3f}; peers that held: {', '.join(sizes)}"
            )


CHECKS = {"memory": memory, "zarr": through_zarr, "box": box, "hdf5": through_hdf5}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--checks", nargs="+", choices=CHECKS, default=list(CHECKS))
    parser.add_argument("--masked", nargs="+", default=["pop_sst", "nemo_sst_2d"])
    arguments = parser.parse_args()
    for check in arguments.checks:
        with tempfile.TemporaryDirectory() as scratch:
            CHECKS[check](dict(load_fields(arguments.folder)), Path(scratch), arguments.masked)
