"""Fits the PNG pictures of a folder, and measures size and decoding beside AVIF, WebP and JPEG.

    python benchmarks/images.py FOLDER [--seconds 60] [--device cuda] [--rates 0.15 0.4 0.8 1.5]

Each fit gets a limit in bits per pixel. Its size is then set against each peer's at the same PSNR,
and a picture's fits together give its BD-rate against AVIF.
"""

import argparse
import csv
import io
import time
import timeit
from collections import defaultdict
from functools import partial
from pathlib import Path
from statistics import geometric_mean

import numpy as np
from PIL import AvifImagePlugin, Image
from scipy.interpolate import PchipInterpolator

import boundpack as bp

PEERS = {
    "AVIF": {"subsampling": "4:4:4", "speed": 6, "advanced": {"tune": "psnr"}},
    "WEBP": {"method": 6},
    "JPEG": {"optimize": True},
}


def psnr(x, y):
    return 10 * np.log10(255**2 / np.mean(np.square(np.asarray(x, float) - y)))


def load(blob):
    return np.asarray(Image.open(io.BytesIO(blob)))


def curve(image, peer):
    """Rising PSNRs, and the files that reach them."""
    points = {}
    for quality in (1, 5, 10, 18, 28, 40, 52, 64, 76, 86, 93):
        image.save(file := io.BytesIO(), peer, quality=quality, **PEERS[peer])
        points[psnr(image, load(file.getvalue()))] = file.getvalue()
    return dict(sorted(points.items()))


def published_curve(path, name, area):
    """Bytes by PSNR, from a table with the columns codec, image, bpp and psnr_rgb."""
    with open(path, newline="") as file:
        rows = [it for it in csv.DictReader(file) if (it["codec"], it["image"]) == ("avif", name)]
    return {float(it["psnr_rgb"]): float(it["bpp"]) * area / 8 for it in rows}


def bd_rate(ours, theirs):
    """The mean change of size, over the PSNRs that two curves of bytes by PSNR share."""
    low, high = max(min(ours), min(theirs)), min(max(ours), max(theirs))
    first, second = (
        PchipInterpolator(sorted(it), [np.log(it[key]) for key in sorted(it)]).integrate(low, high)
        for it in (ours, theirs)
    )
    return np.expm1((first - second) / (high - low))


def milliseconds(job):
    return 1e3 * min(timeit.repeat(job, number=1, repeat=9))


def measure(image, curves, rate, arguments):
    start, most = time.perf_counter(), int(rate * image.width * image.height / 8)
    blob = bp.image.encode(
        image, max_bytes=most, seconds=arguments.seconds, device=arguments.device
    )
    took, reached = time.perf_counter() - start, psnr(image, pixels := bp.image.decode(blob))
    shares = {}
    for peer, points in curves.items():
        sizes = np.log([len(it) for it in points.values()])
        if min(points) <= reached <= max(points):
            shares[peer] = len(blob) / np.exp(np.interp(reached, list(points), sizes))
    nearest = curves["AVIF"][min(curves["AVIF"], key=lambda it: abs(it - reached))]
    ours = milliseconds(partial(bp.image.decode, blob, threads=1))
    shares["time of AVIF"] = ours / milliseconds(partial(load, nearest))
    line = f"{len(blob):,} B, {reached:.2f} dB, {took:.0f} s; decode {ours:.1f} ms"
    for device in arguments.decoders:
        start, prepared = time.perf_counter(), bp.image.prepare(blob, device)
        out = prepared.decode()
        compiling = time.perf_counter() - start
        assert np.array_equal(out, pixels)
        line += (
            f", {device} {milliseconds(partial(prepared.decode, out)):.1f} after {compiling:.1f} s"
        )
    print(
        line + "; " + ", ".join(f"{share:.3f} {name}" for name, share in shares.items()), flush=True
    )
    return shares, {reached: len(blob)}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--names", default="*", help="A pattern for the pictures' names.")
    parser.add_argument("--crop", type=int, help="Take a centred square of this side.")
    parser.add_argument("--rates", type=float, nargs="+", default=[0.15, 0.4, 0.8, 1.5])
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--decoders", nargs="*", default=[], help="GPUs to decode on as well.")
    parser.add_argument("--curves", help="A CSV file of AVIF's curves, to use for the BD-rate.")
    arguments, found, changes = parser.parse_args(), defaultdict(list), []
    AvifImagePlugin.DEFAULT_MAX_THREADS = 1
    for path in sorted(arguments.folder.glob(f"{arguments.names}.png")):
        image = Image.open(path).convert("RGB")
        if side := arguments.crop:
            left, top = (image.width - side) // 2, (image.height - side) // 2
            image = image.crop((left, top, left + side, top + side))
        curves = {peer: curve(image, peer) for peer in PEERS}
        ours, avif = {}, {key: len(it) for key, it in curves["AVIF"].items()}
        if arguments.curves:
            avif = published_curve(arguments.curves, path.stem, image.width * image.height)
        for rate in arguments.rates:
            print(f"{path.stem} {rate}: ", end="")
            shares, point = measure(image, curves, rate, arguments)
            ours |= point
            for name, share in shares.items():
                found[name].append(share)
        if len(ours) > 1:
            changes.append(bd_rate(ours, avif))
            print(f"{path.stem}: BD-rate {changes[-1]:+.1%}")
    if changes:
        print(f"BD-rate against AVIF: mean {np.mean(changes):+.1%}, worst {max(changes):+.1%}")
    for name, shares in found.items():
        print(
            f"{name}: mean {geometric_mean(shares):.3f}, most {max(shares):.3f}, of {len(shares)}"
        )
