"""Checks the CUDA encoder against the CPU on real fields, and times it on large cubes."""

import argparse
from collections import defaultdict
from functools import partial
from pathlib import Path
from statistics import geometric_mean

import cupy
import cupyx
from fields import LEVELS, load_fields, mirrored, value_range
from gpu import BOUNDS, median_seconds

import boundpack as bp

EFFORTS = ("fast", "default")


def checked(x, array, **options):
    if (blob := bp.compress(array, **options)) != bp.compress(x, **options):
        raise SystemExit(f"CUDA's bytes differ from the CPU's under {options}")
    return blob


def check_fields(fields):
    for _, x in fields:
        array = cupy.asarray(x)
        for effort in EFFORTS:
            for bound in BOUNDS:
                checked(x, array, effort=effort, **bound)
    print(
        f"{len(fields) * len(EFFORTS) * len(BOUNDS)} streams of {len(fields)} fields match the CPU"
    )


def working_bytes(work):
    pool = cupy.get_default_memory_pool()
    pool.free_all_blocks()
    before = pool.total_bytes()
    work()
    return pool.total_bytes() - before


def time_cubes(fields, side, runs):
    print(f"\n{side}^3 float32: GB/s into device memory, and the speed to host bytes over raw")
    print(
        "field | error | effort | wavelets | ratio | GB/s | to host | on the CPU | parts of memory"
    )
    speeds = defaultdict(list)
    for name, field in fields:
        x = mirrored(field.astype("f4"), (side,) * 3)
        array, pinned, extent = cupy.asarray(x), cupyx.empty_like_pinned(x), value_range(x)
        raw = median_seconds(partial(array.get, out=pinned), 3)
        for level in LEVELS:
            for effort in EFFORTS:
                options = {"abs_error": level * extent, "effort": effort}
                blob = checked(x, array, **options)
                works = (
                    partial(it, array, **options) for it in (bp.compress_to_device, bp.compress)
                )
                resident, to_host = (median_seconds(it, runs) for it in works)
                cpu = median_seconds(partial(bp.compress, x, **options), 1)
                memory = working_bytes(partial(bp.compress, array, threads=1, **options)) - len(
                    blob
                )
                parts = bp.info(blob).parts
                speeds[effort].append(x.nbytes / resident / 1e9)
                if effort == "fast" and x.nbytes >= 8 * len(blob):
                    speeds["fast to the host, over raw"].append(raw / to_host)
                figures = (
                    x.nbytes / len(blob),
                    speeds[effort][-1],
                    raw / to_host,
                    x.nbytes / cpu / 1e9,
                    memory * sum(parts.values()) / x.nbytes,
                )
                print(
                    name,
                    level,
                    effort,
                    parts.get("wavelet", 0),
                    *(f"{it:.3g}" for it in figures),
                    sep=" | ",
                    flush=True,
                )
    for name, its in speeds.items():
        print(f"{name}: mean {geometric_mean(its):.3g}, {min(its):.3g} to {max(its):.3g}")


def time_batches(fields, runs):
    print("\n256 arrays of 128^2, in ms: field | effort | as rows | as a list | one by one")
    for name, field in fields:
        x = mirrored(field.astype("f4"), (256, 128, 128))
        stack = cupy.asarray(x)
        for effort in EFFORTS:
            options = {"abs_error": 1e-3 * value_range(field), "effort": effort}
            if bp.compress_many(stack, **options) != [bp.compress(it, **options) for it in x]:
                raise SystemExit("a batch's bytes differ from the CPU's")
            times = [
                median_seconds(partial(bp.compress_many, it, **options), runs)
                for it in (stack, list(stack))
            ]
            times.append(256 * median_seconds(partial(bp.compress, stack[100], **options), runs))
            print(name, effort, *(f"{1e3 * it:.1f}" for it in times), sep=" | ", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="of .npy or .npz files")
    parser.add_argument("--side", type=int, default=512, help="of the cubes")
    parser.add_argument("--runs", type=int, default=7)
    arguments = parser.parse_args()
    fields = list(load_fields(arguments.folder))
    check_fields(fields)
    if volumes := [(name, x) for name, x in fields if x.ndim == 3]:
        time_cubes(volumes, arguments.side, arguments.runs)
        time_batches(volumes, arguments.runs)


if __name__ == "__main__":
    main()
