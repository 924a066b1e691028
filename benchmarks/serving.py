"""Times boundpack.wire and boundpack.depth beside the stock calls, on a 1080p frame.

    python benchmarks/serving.py [--runs 5] [--photos FOLDER]

The scene is Middlebury's motorcycle, enlarged. Each ratio is of median wall times, taken in turn.
"""

import argparse
import base64
import io
import json
import sys
import time
from pathlib import Path
from statistics import median

import numpy as np
import torch
from PIL import Image
from torch.nn import functional

from boundpack import depth, wire

sys.path.insert(0, str(Path(__file__).parent.parent / "tests/support"))
import scenes

FRAME = 1080, 1920


def compare(name, stock, ours):
    """Returns both results."""
    results, times = [stock(), ours()], [[], []]
    for _ in range(arguments.runs):
        for job, took in zip((stock, ours), times):
            start = time.perf_counter()
            job()
            took.append(1e3 * (time.perf_counter() - start))
    slow, fast = map(median, times)
    line = f"{name}: {slow / fast:.1f}x ({fast:.1f} against {slow:.0f} ms)"
    if isinstance(results[1], bytes):
        line += f", size {len(results[1]) / len(results[0]):.3f} ({len(results[1]) / 1e6:.2f} MB)"
    print(line, flush=True)
    return results


def stock_npz(arrays):
    np.savez_compressed(file := io.BytesIO(), **arrays)
    return file.getvalue()


def stock_png(pixels):
    Image.fromarray(pixels).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


@torch.inference_mode()
def stock_finish(prediction, camera):
    place = prediction.placement
    points, normal, chances = (
        torch.from_numpy(it)[place.window]
        for it in (prediction.points, prediction.normal, prediction.mask)
    )

    def resized(planes, mode="bilinear"):
        if place.region == place.photo:
            return planes
        wide = functional.interpolate(planes.permute(2, 0, 1)[None], place.photo, mode=mode)
        return wide[0].permute(1, 2, 0)

    z = points[..., 2:] + camera.shift
    mask = resized(((chances[..., None] > 0.5) & (z > 0)).to(torch.uint8), "nearest").bool()
    z = resized(z * prediction.metric_scale)
    normal = functional.normalize(resized(normal), dim=-1)
    v, u = ((torch.arange(n) + 0.5) / n for n in place.photo)
    x, y = (u - camera.cx) / camera.fx, (v - camera.cy) / camera.fy
    points = torch.where(mask, torch.cat([z * x[:, None], z * y[:, None, None], z], -1), torch.inf)
    valid = z[mask]
    arrays = {
        "points": points.numpy(),
        "depth": points[..., 2].contiguous().numpy(),
        "normal": torch.where(mask, normal, 0).half().numpy(),
        "mask": mask[..., 0].to(torch.uint8).numpy(),
        "intrinsics": camera.intrinsics,
        "metric_scale": np.float32(prediction.metric_scale),
    }
    return arrays, [len(valid), float(valid.min()), float(valid.max()), float(valid.median())]


def stock_json(prediction, camera):
    arrays, statistics = stock_finish(prediction, camera)
    text = base64.b64encode(stock_npz(arrays)).decode()
    return json.dumps({"statistics": statistics, "npz": text}).encode()


def pngs(name, pixels):
    stock, ours = compare(f"PNG, {name}", lambda: stock_png(pixels), lambda: wire.png(pixels))
    assert np.array_equal(Image.open(io.BytesIO(ours)), pixels)
    decoded = compare(
        f"PNG decode, {name}",
        lambda: np.asarray(Image.open(io.BytesIO(stock))),
        lambda: wire.read_image(stock, rgb=False),
    )
    assert np.array_equal(*decoded)


def finishing(name, prediction):
    camera = depth.recover_camera(prediction)
    (stock, _), ours = compare(
        f"finish, {name}",
        lambda: stock_finish(prediction, camera),
        lambda: depth.finish(prediction, camera=camera),
    )
    np.testing.assert_allclose(ours.depth, stock["depth"], rtol=1e-3)
    return stock


def bounded(name, prediction):
    truth, timings = depth.finish(prediction), {}
    body = depth.respond(prediction, "boundpack", timings=timings).body
    start, decoded = time.perf_counter(), depth.decode(body)
    took, valid = time.perf_counter() - start, truth.mask
    focal = truth.intrinsics[0, 0] * scenes.SIZE[1] / scenes.FOCAL
    print(
        f"boundpack, {name}: {len(depth.respond(prediction).body) / len(body):.1f}x smaller "
        f"({len(body) / 1e6:.2f} MB), in {1e3 * timings['total']:.0f} ms and back in "
        f"{1e3 * took:.0f}; depth within "
        f"{1e3 * np.abs(decoded.depth[valid] - truth.depth[valid]).max():.4f} mm, normals within "
        f"{scenes.degrees_between(decoded.normal[valid], truth.normal[valid]).max():.3f} degrees; "
        f"focal length {focal:.6f} of the truth"
    )


def noisy_focal_lengths(prediction):
    random, place = np.random.default_rng(0), prediction.placement
    for noise in (0.01, 0.05):
        shares = []
        for _ in range(10):
            # Each coordinate gets its own, so that the points leave their rays.
            points = prediction.points * random.normal(1, noise, prediction.points.shape)
            noisy = depth.Prediction(points, mask=prediction.mask, placement=place)
            shares.append(depth.recover_camera(noisy).fx * scenes.SIZE[1] / scenes.FOCAL)
        print(f"focal length, noise of {noise:.0%}: {min(shares):.4f} to {max(shares):.4f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--photos", type=Path, help="A folder of PNG photos to tile a frame with.")
    arguments = parser.parse_args()
    print(wire.libraries())
    frame = scenes.prediction(FRAME, FRAME)
    arrays = finishing("1080p", frame)
    finishing("720p to 1080p", scenes.prediction((720, 1280), FRAME))
    archive, _ = compare("npz", lambda: stock_npz(arrays), lambda: wire.npz(arrays))
    compare(
        "npz decode", lambda: dict(np.load(io.BytesIO(archive))), lambda: wire.read_npz(archive)
    )
    camera = depth.recover_camera(frame)
    # Only our side pays for recovering the camera.
    compare(
        "JSON body", lambda: stock_json(frame, camera), lambda: depth.respond(frame, "json").body
    )
    depth.respond(frame, "json", timings=(timings := {}))
    print("  " + ", ".join(f"{name} {1e3 * took:.1f}" for name, took in timings.items()))
    pngs("enlarged photo", np.array(Image.fromarray(scenes.motorcycle()[0]).resize(FRAME[::-1])))
    if arguments.photos:
        photos = [Image.open(it).convert("RGB") for it in sorted(arguments.photos.glob("*.png"))]
        tiles = [np.array(photos[n % len(photos)].crop((0, 0, 480, 360))) for n in range(12)]
        pngs("tiled photos", np.vstack([np.hstack(tiles[n : n + 4]) for n in (0, 4, 8)]))
    pngs("16-bit depth", wire.read_image(depth.respond(frame, "png").body, rgb=False))
    bounded("1080p", frame)
    bounded("native size", native := scenes.prediction())
    noisy_focal_lengths(native)
