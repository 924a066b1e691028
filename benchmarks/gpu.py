"""Checks the GPU decoders against the CPU on real fields, and times them on large cubes."""

import argparse
import statistics
import time
from functools import partial
from pathlib import Path

import numpy as np
from fields import LEVELS, load_fields, mirrored, value_range

import boundpack as bp

BOUNDS = [
    *({"range_error": level} for level in LEVELS),
    {},
    {"psnr": 60},
    {"pointwise_error": 1e-2},
]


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
    expected = bp.decompress(blob)
    for device in devices:
        found = np.asarray(bp.decompress(blob, device=device))
        if not np.array_equal(found.view("u4"), expected.view("u4")):
            raise SystemExit(f"{device} differs from the CPU")


def check_fields(fields, devices, effort):
    count = 0
    for _, x in fields:
        for bound in BOUNDS:
            check(bp.compress(x, effort=effort, **bound), devices)
            count += 1
    print(f"{count} streams of {len(fields)} fields: {' and '.join(devices)} match the CPU")


def ordinary(x, **options):
    """A stream that codes every cell. One of repeated slices would flatter the decoder."""
    blob = bp.compress(x, **options)
    if bp.info(blob).version != 1:
        raise SystemExit("the encoder has found repeats or the like in a test array")
    return blob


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
        extent = value_range(x)
        raw = pinned_upload(x) if "cuda" in devices else None
        for level in LEVELS:
            blob = ordinary(x, abs_error=level * extent, **options)
            check(blob, devices)
            uploads = [bp.upload(blob, device) for device in devices]
            works = [partial(bp.decompress, array) for array in uploads]
            if "cuda" in devices:
                works += [partial(bp.decompress, blob, device="cuda"), raw]
            speeds = [x.nbytes / median_seconds(work, runs) / 1e9 for work in works]
            speeds += [speeds[-2] / speeds[-1]] if "cuda" in devices else []
            parts = bp.info(blob).parts
            share = f"{parts.get('wavelet', 0)}/{sum(parts.values())}"
            row = f"{name:20}{level:7.0e}{share:>9}{x.nbytes / len(blob):7.1f}"
            print(row, *(f"{speed:14.4g}" for speed in speeds), flush=True)


def small_work(field, device):
    """What a training loop asks for: crops of a large array, or a batch of small ones."""
    x = mirrored(field.astype("f4"), (256,) * 3)
    bound, rng = {"abs_error": 1e-3 * value_range(x)}, np.random.default_rng(0)
    # A slight slope, so that the mirror images are no repeats.
    x += (sum(np.ogrid[:256, :256, :256]) * bound["abs_error"] / 77).astype("f4")
    array = bp.upload(ordinary(x, **bound), device)
    halved = bp.upload(ordinary(x, block_shape=(32, 32, 64), **bound), device)
    samples = [bp.compress(it, **bound) for it in x[:, :128, :128]]
    uploads = [bp.upload(it, device) for it in samples]
    stack, crops = (
        bp.Tensor.empty(shape, memory=device) for shape in ((256, 128, 128), (32, 64, 64, 64))
    )

    def key():
        return tuple(slice(at, at + 64) for at in rng.integers(0, 192, 3).tolist())

    return {
        "crop": lambda: array[key()],
        "small blocks": lambda: halved[key()],
        "32 crops": lambda: array.read_many([key() for _ in range(32)], crops),
        "uploads": partial(bp.decompress_many, uploads),
        "into one": partial(bp.decompress_many, uploads, stack),
        "from bytes": partial(bp.decompress_many, samples, device=device),
    }


def time_small_work(fields, device, runs):
    print(f"\n{device}, in ms: 64^3 crops of an uploaded 256^3, and batches of 256 times 128^2")
    for number, (name, field) in enumerate(fields):
        works = small_work(field, device)
        if not number:
            print(f"{'field':20}", *(f"{it:>13}" for it in works))
        times = [1e3 * median_seconds(work, runs) for work in works.values()]
        print(f"{name:20}", *(f"{it:13.2f}" for it in times), flush=True)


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
        time_small_work(volumes, arguments.devices[0], arguments.runs)


if __name__ == "__main__":
    main()
