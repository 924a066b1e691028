"""What an overview of level 3 costs, as shares of a whole read, with and without overviews=True.

    python benchmarks/overviews.py FOLDER [--fields NAME...] [--bounds SHARE...] [--each]

Times are the least of several runs in CPU time, on one thread, from opening the stream's bytes.
A plane is the middle one of a volume, and is set against an ordinary read of that plane.
"""

import argparse
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
from fields import LEVELS, load_fields, value_range

import boundpack as bp

LEVEL, TARGET = 3, 0.15
COLUMNS = ("size", "bytes", "time", "plane bytes", "plane time", "error")


def cost(blob, read):
    """The bytes and the seconds."""
    times = []
    for _ in range(7):
        start = time.process_time()
        read(array := bp.open(blob, threads=1))
        times.append(time.process_time() - start)
    return np.array([array.bytes_read, min(times)])


def block_means(x):
    real = np.isfinite(x)
    sums, counts = np.where(real, x, 0).astype("f8"), real.astype("f8")
    for axis, length in enumerate(x.shape):
        starts = np.arange(0, length, 2**LEVEL)
        sums, counts = (np.add.reduceat(it, starts, axis) for it in (sums, counts))
    return sums / np.where(counts, counts, np.nan)


def measure(x, blob, plain):
    """One figure for each of the columns. The error is an RMSE over the field's range."""
    shares = cost(blob, lambda it: it.overview(LEVEL)) / cost(plain, lambda it: it.read())
    of_plane = np.full(2, np.nan)
    if plane := tuple(n // 2 for n in x.shape[:-2]):
        of_plane = cost(blob, lambda it: it.overview(LEVEL, (-2, -1), region=plane))
        of_plane /= cost(plain, lambda it: it[plane])
    picture, means = bp.open(blob).overview(LEVEL), block_means(x)
    assert np.array_equal(np.isnan(picture), np.isnan(means))
    error = np.sqrt(np.nanmean((picture - means) ** 2)) / value_range(x)
    return [len(blob) / len(plain) - 1, *shares, *of_plane, error]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--fields", nargs="+")
    parser.add_argument("--bounds", nargs="+", type=float, default=LEVELS)
    parser.add_argument("--each", action="store_true", help="Print every stream's figures.")
    given = parser.parse_args()
    groups = defaultdict(list)
    for name, x in load_fields(given.folder):
        for bound in given.bounds if name in (given.fields or [name]) else ():
            plain = bp.compress(x, range_error=bound)
            kind = "wavelet" if bp.info(plain).parts.keys() == {"wavelet"} else "lattice"
            stored = bp.compress(x, range_error=bound, overviews=True)
            for way, blob in (kind, plain), (f"{kind}, overviews=True", stored):
                groups[way].append(row := measure(x, blob, plain))
                if given.each:
                    figures = " ".join(f"{it:7.2%}" for it in row)
                    print(f"{name:20} {bound:<6} {len(plain):8} {way:23} {figures}", flush=True)
    print("| Streams |", " | ".join(COLUMNS), "| bytes under 15% | time under 15% |")
    for way, rows in sorted(groups.items()):
        columns = [it[~np.isnan(it)] for it in np.transpose(rows)]
        spans = [f"{np.median(it):.2%} ({it.max():.2%})" if it.size else "" for it in columns]
        met = [str((it < TARGET).sum()) for it in columns[1:3]]
        print(f"| {len(rows)} {way} |", " | ".join(spans + met), "|")


if __name__ == "__main__":
    main()
