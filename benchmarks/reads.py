"""Times the random reads that training makes, beside Zarr with zstd. All are from local files.

    python benchmarks/reads.py FOLDER [--checks rows crops blocks files] [--fields NAME...]

Times are the least of several runs, in CPU time. Zarr's chunks have the shape of a read or twice
its sides, whichever is faster.
"""

import argparse
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import zarr
from fields import LEVELS, load_fields, mirrored

import boundpack as bp

BATCH = 128


def seconds(job, repeat=5):
    times = []
    for _ in range(repeat):
        start = time.process_time()
        job()
        times.append(time.process_time() - start)
    return min(times)


def random_boxes(shape, size, count):
    corners = np.random.default_rng(0).integers(0, np.subtract(shape, size) + 1, (count, len(size)))
    return [tuple(map(slice, it.tolist(), (it + size).tolist())) for it in corners]


def each_in_turn(array, keys):
    """The time for one."""
    return seconds(lambda: [array[key] for key in keys], 3) / len(keys)


def opened(x, scratch, **options):
    bp.save(path := scratch / "x.bpk", x, **options)
    return bp.open(path, threads=1), path.stat().st_size


def in_zarr(x, chunks, scratch):
    chunks, codec = np.minimum(chunks, x.shape).tolist(), zarr.codecs.ZstdCodec(level=3)
    path = scratch / "x.zarr"
    return zarr.create_array(path, data=x, chunks=chunks, compressors=codec, overwrite=True)


def rows(fields, scratch):
    """Shuffled rows of a (2048, 32, 32) array."""
    print("field | stream | bytes | whole | one by one | list | read_many | Zarr's list; in ms")
    picked = np.random.default_rng(0).permutation(2048)[:BATCH]
    for name, field in fields:
        if field.ndim != 3 or field.size < 2048 * 32 * 32 or min(field.shape[1:]) < 32:
            continue
        depth, height, width = field.shape[0], *(length // 32 for length in field.shape[1:])
        tiles = field[:, : 32 * height, : 32 * width].reshape(depth, height, 32, width, 32)
        x = mirrored(tiles.transpose(1, 3, 0, 2, 4).reshape(-1, 32, 32), (2048, 32, 32))
        peer, out = in_zarr(x, (1, 32, 32), scratch), np.empty((BATCH, 32, 32), x.dtype)
        for label, options in ("default", {}), ("read_shape", {"read_shape": (1, 32, 32)}):
            array, size = opened(x, scratch, range_error=1e-3, **options)
            times = [
                seconds(array.read),
                each_in_turn(array, picked) * BATCH,
                seconds(partial(array.read, picked)),
                seconds(partial(array.read_many, picked, out)),
                seconds(partial(peer.get_orthogonal_selection, picked)),
            ]
            print(name, label, size, *(f"{1e3 * it:.1f}" for it in times), sep=" | ")


def read_shapes(shape):
    if len(shape) == 1:
        return [(1000,)]
    if len(shape) == 2:
        return [(128, 128)]
    ones = (1,) * (len(shape) - 3)
    return [(*ones, 1, 64, 64), (*ones, 32, 32, 32), (*ones, shape[-3], 1, 1)]


def crops(fields, scratch):
    """Boxes of one shape, at any place."""
    print("field | read | bound | size | fetched | default | read_shape | batched | Zarr; in ms")
    for name, x in fields:
        for size in (tuple(np.minimum(it, x.shape).tolist()) for it in read_shapes(x.shape)):
            keys = random_boxes(x.shape, size, BATCH)
            # A file for each of a million time series would be no one's choice.
            least = np.where(np.less(size, 8) & (np.prod(size) < 1000), 8, size)
            peer = min(each_in_turn(in_zarr(x, it * least, scratch), keys[:16]) for it in (1, 2))
            for level in LEVELS:
                array, usual = opened(x, scratch, range_error=level)
                before = each_in_turn(array, keys[:16])
                array, nbytes = opened(x, scratch, range_error=level, read_shape=size)
                after, start = each_in_turn(array, keys[:16]), array.bytes_read
                for key in keys:
                    array[key]
                fetched = (array.bytes_read - start) / nbytes / BATCH
                batched = seconds(partial(array.read_many, keys)) / BATCH
                times = (f"{1e3 * it:.2f}" for it in (before, after, batched, peer))
                shares = f"{nbytes / usual:.2f}", f"{fetched:.1%}"
                print(name, "x".join(map(str, size)), level, *shares, *times, sep=" | ", flush=True)


def blocks(fields, scratch):
    """What smaller blocks do to wavelets."""
    print("field | block | size | cubes of 8, 16 and 64 cells a side; all over the default's")
    for name, x in fields:
        if x.ndim != 3 or min(x.shape) < 64:
            continue
        found = []
        for block in None, (32, 32, 32), (16, 16, 16), (8, 8, 8):
            array, size = opened(x, scratch, range_error=1e-3, block_shape=block)
            if not found and "wavelet" not in bp.info(scratch / "x.bpk").parts:
                break
            boxes = [random_boxes(x.shape, (side,) * 3, 16) for side in (8, 16, 64)]
            found.append(np.array([size, *(each_in_turn(array, keys) for keys in boxes)]))
            if block:
                print(name, block[0], *(f"{it:.2f}" for it in found[-1] / found[0]), sep=" | ")


def files(_, scratch, count=10_000):
    """Many small streams, all open at once."""
    blob = bp.compress(np.random.default_rng(0).normal(size=(64, 64)), abs_error=0.01)
    for path in (paths := [scratch / f"{number}.bpk" for number in range(count)]):
        path.write_bytes(blob)
    arrays = []
    opening = seconds(lambda: arrays.extend(map(bp.open, paths)), 1) / count
    reading = seconds(lambda: [it[5] for it in arrays[-1000:]]) / 1000
    print(f"{count:,} files: {1e6 * opening:.0f} us to open one, {1e6 * reading:.0f} us for a row")


CHECKS = {it.__name__: it for it in (rows, crops, blocks, files)}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--checks", nargs="+", choices=CHECKS, default=[*CHECKS])
    parser.add_argument("--fields", nargs="+", help="only those with these names")
    asked = parser.parse_args()
    fields = [it for it in load_fields(asked.folder) if not asked.fields or it[0] in asked.fields]
    for name in asked.checks:
        with tempfile.TemporaryDirectory() as scratch:
            CHECKS[name](fields, Path(scratch))


if __name__ == "__main__":
    main()
