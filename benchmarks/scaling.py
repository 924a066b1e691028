"""Measures how memory and time grow with an array, mirrored from the 3-D fields of a folder.

    python benchmarks/scaling.py FOLDER [--checks memory memmap huge linear small startup]

The memory checks read Linux's /proc, and the memmap check writes 4 GB to the temporary folder.
"""

import argparse
import multiprocessing
import re
import subprocess
import sys
import tempfile
import timeit
from functools import partial
from pathlib import Path
from statistics import geometric_mean, median

import numpy as np
from fields import LEVELS, load_fields, mirrored, value_range

import boundpack as bp


def seconds(job, repeat=3):
    return min(timeit.repeat(job, number=1, repeat=repeat))


def _resident(field):
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def _growth(action, path, options):
    """Peak resident memory beyond the input and the output."""
    source = (
        path.read_bytes()
        if action == "decompress"
        else np.load(path, "r" if action == "save" else None)
    )
    Path("/proc/self/clear_refs").write_text("5")
    before = _resident("VmRSS")
    if action == "save":
        bp.save(path.with_suffix(".bpk"), source, **options)
        return _resident("VmHWM") - before
    result = getattr(bp, action)(source, **options)
    return _resident("VmHWM") - before - memoryview(result).nbytes


def growth(action, path, **options):
    with multiprocessing.get_context("spawn").Pool(1) as fresh:
        return fresh.apply(_growth, (action, path, options))


def memory(fields, scratch):
    """The worst case is an array of one whole part."""
    for name, field in fields:
        x, path = mirrored(field, (256, 256, 256)), scratch / "x.npy"
        np.save(path, x)
        shares = []
        for options in ({"range_error": 1e-2}, {"range_error": 1e-4}, {"psnr": 60}, {}):
            (scratch / "x.bpk").write_bytes(bp.compress(x, **options))
            peaks = growth("compress", path, **options), growth("decompress", scratch / "x.bpk")
            shares.append([peak / x.nbytes for peak in peaks])
        encode, decode = np.max(shares, axis=0)
        print(f"memory, {name}: encode {encode:.2f}x the array, decode {decode:.2f}x")


def memmap(fields, scratch):
    slab, path = mirrored(fields[0][1], (64, 1024, 1024)), scratch / "large.npy"
    large = np.lib.format.open_memmap(path, "w+", "f4", (1024, 1024, 1024))
    for number in range(16):
        large[64 * number : 64 * (number + 1)] = slab[:: -1 if number % 2 else 1]
    del large
    for part_size in (1 << 24, 1 << 22):
        peak = growth("save", path, range_error=1e-3, part_size=part_size)
        print(f"save of a 4 GiB memmap in parts of {part_size >> 18} MiB: peak {peak >> 20} MiB")


def huge(fields, scratch):
    """One axis of more than 2^31 values, and then three. It takes 6 GB of memory."""
    field = fields[0][1]
    levels = np.nan_to_num((field - np.nanmin(field)) / value_range(field) * 255).astype("u1")
    x = mirrored(levels, (2100, 1024, 1024))
    for array, bound in (x.reshape(-1), 0), (x, 2):
        decoded = bp.decompress(blob := bp.compress(array, abs_error=bound)).reshape(x.shape)
        error = max(np.abs(a.astype("i2") - b).max() for a, b in zip(x, decoded))
        assert error <= bound
        print(f"{array.shape}: {x.size:,} values in {len(blob):,} bytes, largest error {error}")
        del decoded


def _rates(x, bound, repeat):
    """Encode and decode, in MB/s on one thread."""
    encode = partial(bp.compress, x, abs_error=bound, threads=1)
    decode = partial(bp.decompress, encode(), threads=1)
    return np.array([x.nbytes / 1e6 / seconds(job, repeat) for job in (encode, decode)])


def linear(fields, scratch):
    for name, field in fields[:3]:
        bound = 1e-3 * value_range(field)
        small, large = (_rates(mirrored(field, (n, 350, 360)), bound, 2) for n in (100, 1000))
        encode, decode = large / small
        print(f"500 MB over 50 MB, {name}: encode {encode:.2f}x the speed, decode {decode:.2f}x")


def small(fields, scratch):
    shares = []
    for name, field in fields:
        middle = field[tuple(slice(max(n // 2 - 32, 0), None) for n in field.shape)]
        x = mirrored(middle, (64, 64, 64))
        for level in LEVELS:
            bound = level * value_range(field)
            shares.append(_rates(x, bound, 9) / _rates(mirrored(x, (192, 256, 256)), bound, 2))
        encode, decode = np.transpose(shares[-len(LEVELS) :]).round(2)
        print(f"1 MB over 50 MB, {name}: encode {encode} of the speed, decode {decode}")
    encode, decode = map(geometric_mean, np.transpose(shares))
    print(f"1 MB over 50 MB, mean: encode {encode:.2f}x the speed, decode {decode:.2f}x")


def startup(fields, scratch):
    for statement in ("import boundpack", "from boundpack import decompress"):
        code = f"import numpy, timeit; print(timeit.timeit({statement!r}, number=1))"
        runs = [float(subprocess.check_output([sys.executable, "-c", code])) for _ in range(15)]
        print(f"after NumPy, {statement}: {1000 * median(runs):.0f} ms")


def main():
    checks = {check.__name__: check for check in (memory, memmap, huge, linear, small, startup)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="of .npy or .npz files")
    parser.add_argument("--checks", nargs="+", choices=checks, default=list(checks))
    arguments = parser.parse_args()
    fields = [(name, x.astype("f4")) for name, x in load_fields(arguments.folder) if x.ndim == 3]
    if not fields:
        raise SystemExit(f"{arguments.folder} has no 3-D field")
    with tempfile.TemporaryDirectory() as scratch:
        for name in arguments.checks:
            checks[name](fields, Path(scratch))


if __name__ == "__main__":
    main()
