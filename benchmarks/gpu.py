"""Checks the GPU decoders against the CPU on real fields, and times them on large cubes."""

import argparse
import statistics
import time
from functools import partial
from pathlib import Path

import numpy as np
from fields import LEVELS, load_fields, mirrored, value_range

import boundpack as bp


def median_seconds(work, runs):
    """Wall time, after one run that compiles and allocates. Every call here waits for the GPU."""
    work()
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def check(blob, devices):
    expected = bp.decompress(blob).tobytes()
    for device in devices:
        if np.asarray(bp.decompress(blob, device=device)).tobytes() != expected:
            raise SystemExit(f"{device} differs from the CPU")


def check_fields(fields, devices, effort):
    count = 0
    for _, x in fields:
        bounds = [{"range_error": level} for level in LEVELS]
        for bound in (*bounds, {}, {"psnr": 60}, {"pointwise_error": 1e-2}):
            check(bp.compress(x, effort=effort, **bound), devices)
            count += 1
    print(f"{count} streams of {len(fields)} fields: {' and '.join(devices)} match the CPU")


def pinned_upload(x):
    import cupy
    import cupyx

    pinned, target = cupyx.empty_like_pinned(x), cupy.empty(x.shape, x.dtype)
    pinned[...] = x
    return lambda: (target.set(pinned), cupy.cuda.get_current_stream().synchronize())


def time_cubes(fields, devices, side, runs, **options):
    print(f"\n{side}^3 float32, in GB/s of output")
    names = [f"{device} uploaded" for device in devices]
    names += ["from host", "raw pinned", "host/raw"] * ("cuda" in devices)
    print(f"{'field':20}{'error':>7}{'wavelet':>9}{'ratio':>7}", *(f"{n:>14}" for n in names))
    for name, field in fields:
        x = mirrored(field.astype("f4"), (side,) * 3)
        for level in LEVELS:
            blob = bp.compress(x, abs_error=level * value_range(x), **options)
            check(blob, devices)
            uploads = [bp.upload(blob, device) for device in devices]
            works = [partial(bp.decompress, array) for array in uploads]
            if "cuda" in devices:
                works += [partial(bp.decompress, blob, device="cuda"), pinned_upload(x)]
            speeds = [x.nbytes / median_seconds(work, runs) / 1e9 for work in works]
            speeds += [speeds[-2] / speeds[-1]] if "cuda" in devices else []
            parts = bp.info(blob).parts
            share = f"{parts.get('wavelet', 0)}/{sum(parts.values())}"
            row = f"{name:20}{level:7.0e}{share:>9}{x.nbytes / len(blob):7.1f}"
            print(row, *(f"{speed:14.4g}" for speed in speeds), flush=True)


def time_small_work(field, devices, runs):
    """What a training loop asks for: a crop of a large array, or a batch of small ones."""
    x = mirrored(field.astype("f4"), (256,) * 3)
    bound, rng = {"abs_error": 1e-3 * value_range(x)}, np.random.default_rng(0)
    blob, samples = bp.compress(x, **bound), [bp.compress(it, **bound) for it in x[:, :128, :128]]
    print()
    for device in devices:
        array, uploads = bp.upload(blob, device), [bp.upload(it, device) for it in samples]
        works = {
            "a random 64^3 crop of an upload": lambda array=array: array[
                tuple(slice(at, at + 64) for at in rng.integers(0, 192, 3))
            ],
            "256 uploads of 128^2 in a batch": partial(bp.decompress_many, uploads),
            "the same one by one": partial(lambda some: [it.read() for it in some], uploads),
            "the same batch from host bytes": partial(bp.decompress_many, samples, device=device),
        }
        for name, work in works.items():
            print(f"{device}: {name}: {1e3 * median_seconds(work, runs):.2f} ms")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="of .npy or .npz files")
    parser.add_argument("--devices", nargs="+", default=["cuda", "wgpu"], choices=["cuda", "wgpu"])
    parser.add_argument("--side", type=int, default=512, help="of the cubes")
    parser.add_argument("--part-size", type=int, help="for the cubes")
    parser.add_argument("--effort", default="default", choices=["default", "best"])
    parser.add_argument("--runs", type=int, default=15)
    arguments = parser.parse_args()
    for device in bp.devices():
        print(f"{device.name}: {device.description}")
    fields = list(load_fields(arguments.folder))
    check_fields(fields, arguments.devices, arguments.effort)
    if volumes := [(name, x) for name, x in fields if x.ndim == 3]:
        options = {"part_size": arguments.part_size, "effort": arguments.effort}
        time_cubes(volumes, arguments.devices, arguments.side, arguments.runs, **options)
        time_small_work(volumes[0][1], arguments.devices, arguments.runs)


if __name__ == "__main__":
    main()
