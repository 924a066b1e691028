"""Loads the example server over loopback, and weighs the options of a response. It needs Linux.

    python benchmarks/depth_server.py [photo] [options] [hand_over] [load]

The model is a stand-in that gives Middlebury's motorcycle, so the times are those of all else.
"""

import argparse
import asyncio
import io
import multiprocessing
import re
import resource
import runpy
import socket
import sys
import time
from collections import Counter
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import httpx
import numpy as np
import psutil
import uvicorn
from PIL import Image
from starlette.responses import Response, StreamingResponse

from boundpack import depth

sys.path.insert(0, str(Path(__file__).parent.parent / "tests/support"))
import scenes

EXAMPLE = Path(__file__).parent.parent / "examples/depth_server.py"
CANVAS, PHOTO = (1080, 1920), (3024, 4032)
CLIENTS, SECONDS = 64, 20
MAX_MEMORY, CAP = 1 << 30, 3 << 29  # the server's budget, and the kernel's limit on its data


def jpeg(size):
    Image.fromarray(scenes.motorcycle()[0]).resize(size[::-1]).save(file := io.BytesIO(), "JPEG")
    return file.getvalue()


def example_app(outputs):
    create_app = runpy.run_path(str(EXAMPLE))["create_app"]

    def model(pixels):
        return {name: it.copy() for name, it in outputs.items()}

    return create_app(model, CANVAS, max_memory=MAX_MEMORY)


def _serve(make_app, listener):
    resource.setrlimit(resource.RLIMIT_DATA, (CAP, CAP))
    config = uvicorn.Config(make_app(), log_level="error", ws="none", lifespan="off")
    uvicorn.Server(config).run([listener])


@contextmanager
def serving(make_app):
    """Gives a client, and the server's process."""
    with socket.create_server(("127.0.0.1", 0), backlog=4 * CLIENTS) as listener:
        spawn = multiprocessing.get_context("spawn")
        (server := spawn.Process(target=_serve, args=(make_app, listener))).start()
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        try:
            with httpx.Client(base_url=url, timeout=120, trust_env=False) as client:
                client.get("/")
                yield client, psutil.Process(server.pid)
        finally:
            server.kill()
            server.join()


def megabytes(process, field):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(re.search(rf"{field}:\s*(\d+)", status)[1]) * 1024 / 1e6


def forget_peak(process):
    Path(f"/proc/{process.pid}/clear_refs").write_text("5")
    return megabytes(process, "VmRSS")


def download(client, path, **request):
    with client.stream("POST", path, **request) as answer:
        return sum(map(len, answer.raise_for_status().iter_raw()))


def motorcycle_server():
    return serving(partial(example_app, scenes.model_output(depth.Placement.of(PHOTO, CANVAS))))


def photo():
    """What one photo of 12 megapixels costs a fresh server."""
    file = jpeg(PHOTO)
    for query in ("", "size=photo", "fields=depth&relative_error=0.001", "encoding=boundpack"):
        with motorcycle_server() as (client, server):
            idle = forget_peak(server)
            size = download(client, f"/depth?{query}", content=file)
            grown = megabytes(server, "VmHWM") - idle
        print(f"{query or 'default'}: {size / 1e6:.2f} MB; the server grows by {grown:.0f} MB")


def options():
    """At 1080p on one thread: the least CPU time of some runs, taken in turn."""
    prediction = scenes.prediction(CANVAS, CANVAS)
    # Like a network's, these points lie a little off their rays.
    prediction.points[..., :2] *= np.linspace(0.99, 1.01, CANVAS[1], dtype="f4")[:, None]
    for encoding, choices in {
        "npz": [
            *({"level": it} for it in (0, 6)),
            *({"apply_mask": False}, {"force_projection": False}),
            *({"size": 960}, {"fields": ["depth"]}, {"relative_error": 0.001}),
        ],
        "png": [{"level": 6}, {"level": 9}],
        "boundpack": [{"relative_error": 0.001}, {"fields": ["depth"]}],
    }.items():
        choices = [{}, *choices]
        times, sizes = np.empty((5, len(choices))), {}
        for run, number in np.ndindex(times.shape):
            start = time.process_time()
            response = depth.respond_in_chunks(prediction, encoding, threads=1, **choices[number])
            times[run, number], sizes[number] = time.process_time() - start, response.length
        for number, took in enumerate(least := times.min(axis=0)):
            print(
                f"{encoding} {choices[number]}: {1e3 * took:.0f} ms, {least[0] / took:.2f}x; "
                f"{sizes[number] / 1e6:.2f} MB, size {sizes[number] / sizes[0]:.3f}"
            )
    usual, own = depth.finish(prediction), depth.finish(prediction, force_projection=False)
    known = np.isfinite(depth.finish(prediction, apply_mask=False).depth)
    moved = np.abs(usual.points[usual.mask] - own.points[usual.mask]).max()
    print(
        f"without apply_mask, {known.mean():.1%} of pixels have depth, not {usual.mask.mean():.1%}"
    )
    print(f"force_projection moves the model's points by up to {1e3 * moved:.0f} mm")


def hand_over_app(prediction):
    reused = np.empty(23 * CANVAS[0] * CANVAS[1], np.uint8)  # which takes no memory until used

    async def one_by_one(chunks):
        for chunk in chunks:
            yield chunk

    async def app(scope, receive, send):
        if scope["path"] == "/":
            response = Response()
        elif scope["path"] == "/bytes":
            response = Response(depth.respond(prediction, threads=1).body)
        else:
            chunks, length, _, _ = depth.respond_in_chunks(prediction, threads=1)
            if scope["path"] == "/reused":
                view, at = memoryview(reused), 0
                for chunk in chunks:
                    view[at : (at := at + len(chunk))] = chunk
                chunks = (view[it : min(it + 2**19, length)] for it in range(0, length, 2**19))
            response = StreamingResponse(one_by_one(chunks), 200, {"content-length": str(length)})
        await response(scope, receive, send)

    return app


def hand_over():
    """A 1080p npz as one `bytes`, as its chunks, and as slices of one buffer that is reused."""
    make_app = partial(hand_over_app, scenes.prediction(CANVAS, CANVAS))
    paths, times, repeats = ("/bytes", "/chunks", "/reused"), np.empty((6, 3)), 5
    with ExitStack() as stack:
        servers = [stack.enter_context(serving(make_app)) for _ in paths]
        idle = [forget_peak(server) for _, server in servers]
        for run, number in np.ndindex(times.shape):
            client, server = servers[number]
            start = sum(server.cpu_times()[:2])
            for _ in range(repeats):
                download(client, paths[number])
            times[run, number] = (sum(server.cpu_times()[:2]) - start) / repeats
        peaks = [megabytes(server, "VmHWM") for _, server in servers]
    for path, took, grown in zip(paths, least := times.min(axis=0), np.subtract(peaks, idle)):
        print(
            f"{path[1:]}: {1e3 * took:.0f} ms of the server's CPU, {least[0] / took:.2f}x; "
            f"it grows by {grown:.0f} MB"
        )


async def _crowd(url, files):
    answers, end = Counter(), time.monotonic() + SECONDS
    limits = httpx.Limits(max_connections=CLIENTS, max_keepalive_connections=CLIENTS)

    async def keep_asking(client, number):
        # One client in eight asks for all 12 megapixels, and three send a smaller photo.
        form = {"size": "photo"} if number % 8 == 0 else {}
        file = {"image": files[number % 8 > 4]}
        while time.monotonic() < end:
            async with client.stream("POST", "/depth", data=form, files=file) as answer:
                size = sum([len(it) async for it in answer.aiter_raw()])
            assert size == int(answer.headers["content-length"])
            answers[answer.status_code] += 1
            await asyncio.sleep(int(answer.headers.get("retry-after", 0)))

    async with httpx.AsyncClient(base_url=url, timeout=120, limits=limits, trust_env=False) as it:
        await asyncio.gather(*(keep_asking(it, number) for number in range(CLIENTS)))
    return answers


def load():
    """Any failed connection or cut response ends this, and any other status than 200 and 503."""
    files = jpeg(PHOTO), jpeg((1080, 1440))
    with motorcycle_server() as (client, server):
        idle, start = forget_peak(server), time.monotonic()
        answers = asyncio.run(_crowd(client.base_url, files))
        took, peak = time.monotonic() - start, megabytes(server, "VmHWM")
        download(client, "/depth", content=files[0])
    print(
        f"{CLIENTS} clients for {took:.0f} s under a cap of {CAP / 1e6:.0f} MB: {dict(answers)}; "
        f"the server grew from {idle:.0f} to {peak:.0f} MB, with a budget of {MAX_MEMORY / 1e6:.0f}"
    )
    assert answers.keys() == {200, 503} and peak - idle < MAX_MEMORY / 1e6


if __name__ == "__main__":
    parts = {it.__name__: it for it in (photo, options, hand_over, load)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", default=parts, help=f"Some of {', '.join(parts)}.")
    for name in parser.parse_args().parts:
        parts[name]()
