"""Measures the packet codec beside WebP, on the centre squares of a folder's pictures.

    python benchmarks/tiny.py FOLDER [--names '*.png'] [--figure docs/tiny.webp]

WebP gets the downscale and quality that give the best PSNR within the bytes.
"""

import argparse
import io
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

import boundpack as bp

SIDE, SIZES, SHOWN = 512, (100, 157, 200, 400, 800, 1600), (157, 400, 1600)
MEMORY = """
import re, sys, numpy, boundpack
image = numpy.frombuffer(sys.stdin.buffer.read(), "u1").reshape(512, 512, 3)
boundpack.tiny.decode(boundpack.tiny.encode(image))
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


def square(path):
    image = Image.open(path).convert("RGB")
    image.info.clear()  # or ours alone would convert a profile's colours, and be marked down for it
    side = min(*image.size, SIDE)
    left, top = (image.width - side) // 2, (image.height - side) // 2
    return image.crop((left, top, left + side, top + side)).resize((SIDE, SIDE), Image.LANCZOS)


def psnr(x, y):
    return 10 * np.log10(255**2 / np.mean(np.square(np.asarray(x, float) - y)))


def best_webps(image):
    """For each size that it can reach."""
    tried = []
    for side in (8, 12, 16, 20, 24, 28, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160):
        small = image.resize((side, side), Image.LANCZOS)
        for quality in (0, 3, 6, 10, 15, 20, 30, 40, 50, 65, 80):
            small.save(file := io.BytesIO(), "WEBP", quality=quality, method=6)
            if (size := file.tell()) > SIZES[-1]:
                break
            back = Image.open(file).resize(image.size, Image.LANCZOS)
            tried.append((psnr(image, back), size, back))
    fitting = {most: [it for it in tried if it[1] <= most] for most in SIZES}
    return {most: max(its, key=lambda it: it[0])[2] for most, its in fitting.items() if its}


def timed(job, *arguments):
    start = time.perf_counter()
    return job(*arguments), time.perf_counter() - start


def draw(rows, path, cell=160, label=18):
    sheet = Image.new("RGB", (cell * len(rows[0]), (cell + label) * len(rows)), "white")
    for y, row in enumerate(rows):
        for x, (text, image) in enumerate(row):
            sheet.paste(
                image.resize((cell - 2,) * 2, Image.LANCZOS), (x * cell, y * (cell + label) + label)
            )
            ImageDraw.Draw(sheet).text(
                (x * cell + 2, y * (cell + label) + 3), text, "black", font_size=11
            )
    sheet.save(path, quality=92)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--names", default="*.png", help="A pattern for the pictures' names.")
    parser.add_argument("--figure", type=Path, help="Where to draw the results.")
    arguments = parser.parse_args()
    results, rows = {size: [] for size in SIZES}, []
    for path in sorted(arguments.folder.glob(arguments.names)):
        webps = best_webps(image := square(path))
        rows.append([("original", image)])
        for size in SIZES:
            blob, encoding = timed(bp.tiny.encode, image, size)
            decoded, decoding = timed(bp.tiny.decode, blob)
            ours, theirs = psnr(image, decoded), psnr(image, webps.get(size, np.nan))
            results[size].append((len(blob), ours, theirs, encoding, decoding))
            if size in SHOWN:
                rows[-1] += [
                    (f"boundpack {len(blob)} B, {ours:.1f} dB", Image.fromarray(decoded)),
                    (f"WebP, {theirs:.1f} dB", webps[size]),
                ]
    for size, found in results.items():
        (used, ours, theirs, *_), (*_, encoding, decoding) = np.mean(found, 0), np.max(found, 0)
        print(
            f"{size} bytes ({used:.0f} used): {ours:.2f} dB, WebP {theirs:.2f}; "
            f"at most {encoding:.2f} s to encode, {decoding:.2f} s to decode"
        )
    peak = subprocess.check_output([sys.executable, "-c", MEMORY], input=image.tobytes())
    print(f"a process that encodes and decodes peaks at {int(peak) * 1024 / 1e6:.0f} MB")
    if arguments.figure:
        draw(rows, arguments.figure)
