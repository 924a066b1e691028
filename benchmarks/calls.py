"""Speed as programs really call the codec: on chunks, on all cores, and with narrower vectors.

    python benchmarks/calls.py FOLDER [--checks chunks cores sets]

It takes the folder's fields of 8 MB or more. The cores check forks, so it does not run on Windows.
"""

import argparse
import itertools
import multiprocessing
import os
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import geometric_mean

import numpy as np
from fields import LEVELS, load_fields, mirrored, value_range

import boundpack as bp
from boundpack import _native


def least_seconds(*jobs, rounds=4):
    """They take turns, so that a busy moment hits all alike."""
    least = [np.inf] * len(jobs)
    for _, (number, job) in itertools.product(range(rounds), enumerate(jobs)):
        start = time.perf_counter()
        job()
        least[number] = min(least[number], time.perf_counter() - start)
    return least


def each(function, items, **options):
    return lambda: [function(it, **options) for it in items]


def chunks_of(x, count=8, most_bytes=1_400_000):
    """Some of the chunks that halving the longest axis gives."""
    shape = list(x.shape)
    while np.prod(shape) * x.itemsize > most_bytes:
        shape[np.argmax(shape)] //= 2
    corners = list(itertools.product(*(range(0, n - c + 1, c) for n, c in zip(x.shape, shape))))
    taken = corners[:: max(len(corners) // count, 1)]
    return [x[tuple(map(slice, it, np.add(it, shape)))].copy() for it in taken]


def report(title, found):
    for name, ratios in found.items():
        print(f"{title}, {name}: mean {geometric_mean(ratios):.2f}", end=", ")
        print(f"{min(ratios):.2f} to {max(ratios):.2f}", flush=True)


def chunks(fields):
    from peers import PEERS, without_holes

    sz3, found = PEERS[0], defaultdict(list)
    for (_, x), level in itertools.product(fields, LEVELS):
        pieces, bound = chunks_of(without_holes(x)[0]), level * value_range(x)
        ours = each(bp.compress, pieces, abs_error=bound, threads=1)
        theirs = each(sz3.encode, pieces, bound=bound)
        our_streams, their_streams = ours(), theirs()
        found["size"].append(sum(map(len, our_streams)) / sum(map(len, their_streams)))
        found["encoding speed"].append(np.divide(*least_seconds(theirs, ours)))
        decoders = (
            each(sz3.decode, their_streams, x=pieces[0]),
            each(bp.decompress, our_streams, threads=1),
        )
        found["decoding speed"].append(np.divide(*least_seconds(*decoders)))
    report("chunks of 1 MB over SZ3", found)


def _between_barriers(job, barrier, rounds):
    for _ in range(rounds):
        barrier.wait()
        job()
        barrier.wait()


def seconds_in_processes(job, count, rounds=3):
    """For each of so many processes to run the job once."""
    fork = multiprocessing.get_context("fork")
    barrier, times = fork.Barrier(count + 1), []
    for _ in range(count):
        fork.Process(target=_between_barriers, args=(job, barrier, rounds)).start()
    for _ in range(rounds):
        barrier.wait()
        times += least_seconds(barrier.wait, rounds=1)
    for process in fork.active_children():
        process.join()
    return min(times)


def _on_threads(job, count):
    with ThreadPoolExecutor(count) as pool:
        return least_seconds(
            lambda: [it.result() for it in [pool.submit(job) for _ in range(count)]]
        )[0]


def cores(fields, sizes=(4 << 20, 64 << 20)):
    count, found = len(os.sched_getaffinity(0)), defaultdict(list)
    for _, field in fields:
        encode = partial(bp.compress, abs_error=1e-3 * value_range(field))
        for cells in sizes:
            volume = field.reshape(-1, *field.shape[-2:]) if field.ndim > 2 else field
            x = mirrored(volume, (cells * len(volume) // volume.size, *volume.shape[1:]))
            calls = {"encode": partial(encode, x), "decode": partial(bp.decompress, encode(x))}
            for name, call in calls.items():
                apart = seconds_in_processes(partial(call, threads=1), count, 2) / count
                (together,) = least_seconds(partial(call, threads=count))
                found[f"one {name} of {cells >> 20} M cells"].append(apart / together)
        pieces = chunks_of(field)
        loops = {"encodes": each(encode, pieces, threads=1)}
        loops["decodes"] = each(bp.decompress, loops["encodes"](), threads=1)
        for name, loop in loops.items():
            ratio = seconds_in_processes(loop, count) / _on_threads(loop, count)
            found[f"{name} of 1 MB in a pool"].append(ratio)
    report(f"speed on {count} threads over as many processes", found)


def _with_set(name, job):
    _native.use_instruction_set(name)
    job()


def sets(fields):
    """A lattice's decoding is little but the block decoder."""
    names, found = _native.instruction_sets(), defaultdict(list)
    for (_, x), level in itertools.product(fields, LEVELS):
        encode = partial(bp.compress, x, abs_error=level * value_range(x), threads=1)
        decode = partial(bp.decompress, out=np.empty_like(x), threads=1)
        jobs = {
            "encode": encode,
            "decode": partial(decode, encode()),
            "decode a lattice": partial(decode, encode(effort="fast")),
        }
        for what, job in jobs.items():
            best, *others = least_seconds(*(partial(_with_set, it, job) for it in names), rounds=2)
            for name, seconds in zip(names[1:], others):
                found[f"{name}, {what}"].append(seconds / best)
        _native.use_instruction_set(names[0])
    report(f"time over that of {names[0]}", found)


def main():
    checks = {it.__name__: it for it in (chunks, cores, sets)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="of .npy or .npz files")
    parser.add_argument("--checks", nargs="+", choices=checks, default=list(checks))
    arguments = parser.parse_args()
    fields = [(name, x) for name, x in load_fields(arguments.folder) if x.nbytes >= 8_000_000]
    if not fields:
        raise SystemExit(f"{arguments.folder} has no field of 8 MB or more")
    for name in arguments.checks:
        checks[name](fields)


if __name__ == "__main__":
    main()
