"""What effort="best" and each source of model save, and what they cost in time."""

import argparse
import time
from functools import partial
from pathlib import Path
from statistics import geometric_mean

import numpy as np
from fields import LEVELS, load_fields, value_range
from peers import PEERS, peers_for, without_holes

import boundpack as bp
from boundpack.array.learned.model import shipped

LARGE = 8_000_000  # bytes; speeds are taken on fields at least this large


def timed(work, runs=1):
    """The result, and the least time."""
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return result, min(times)


def size(x, bound, **options):
    blob = bp.compress(x, abs_error=bound, **options)
    if (
        not np.nanmax(np.abs(bp.decompress(blob, model=options.get("model")) - x.astype("f8")))
        <= bound
    ):
        raise SystemExit("the bound is broken")
    return len(blob)


def sizes(x, bound):
    """Over the default's."""
    filled, mask_bytes = without_holes(x)
    peer = min(len(it.encode(filled, bound)) for it in peers_for(x)) + mask_bytes
    default, best = size(x, bound), size(x, bound, effort="best")
    row = {"best/peer": best / peer, "best": best / default}
    row["pretrained"] = size(x, bound, model=shipped()) / default
    if x.ndim > 1 and len(x) >= 16:
        seen, unseen = np.array_split(x, 2)
        model = bp.train([seen], abs_error=bound)
        row["own"] = size(unseen, bound, model=model) / size(unseen, bound)
    return row


def speeds(x, bound):
    """In MB/s. Encoding has two threads, and decoding one."""
    encode = partial(bp.compress, x, abs_error=bound, effort="best", threads=2)
    (blob, encoding), embedded = timed(encode), encode(embed_decoder=True)
    sperr = next(peer for peer in PEERS if peer.name == "SPERR")
    works = {
        "decode": partial(bp.decompress, blob, threads=1),
        "embedded": partial(bp.decompress, embedded, threads=1),
        "SPERR": partial(sperr.decode, sperr.encode(without_holes(x)[0], bound), x),
    }
    seconds = {"encode": encoding} | {name: timed(work, 3)[1] for name, work in works.items()}
    return {name: x.nbytes / it / 1e6 for name, it in seconds.items()} | {
        "added bytes": len(embedded) - len(blob)
    }


def report(title, measure, fields):
    print(f"\n{title}")
    columns = {}
    for name, x in fields:
        for level in LEVELS:
            row = measure(x, level * value_range(x))
            print(
                f"{name:22}{level:7.0e} ",
                *(f"{key} {it:<7.4g}" for key, it in row.items()),
                flush=True,
            )
            for key, it in row.items():
                columns.setdefault(key, []).append(it)
    for key, column in columns.items():
        print(
            f"{key}: mean {geometric_mean(column):.4g}, from {min(column):.4g} to {max(column):.4g}"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="of .npy or .npz files")
    parser.add_argument("--only", choices=["sizes", "speeds"])
    arguments = parser.parse_args()
    fields = list(load_fields(arguments.folder))
    if arguments.only != "speeds":
        report("Sizes", sizes, fields)
    if arguments.only != "sizes":
        report("Speeds", speeds, [it for it in fields if it[1].nbytes >= LARGE and it[1].ndim > 1])


if __name__ == "__main__":
    main()
