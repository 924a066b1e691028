"""Serves a depth model.

    pip install "boundpack[wire]" starlette python-multipart uvicorn onnxruntime
    python examples/depth_server.py model.onnx --canvas 1080 1920
    curl -F image=@photo.jpg -F fov=60 http://127.0.0.1:8000/depth -o depth.npz
    curl --data-binary @photo.jpg 'http://127.0.0.1:8000/depth?fields=depth&size=640' -o depth.npz

A request holds an image, a form with one file, or JSON with one in base64 under "image". Options
stand beside the image, or in the query.
"""

import argparse
import asyncio
import json
import math
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import numpy as np
import uvicorn
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.routing import Route

import boundpack as bp

GEOMETRIES = "points", "depth", "disparity"
OUTPUTS = *GEOMETRIES, "fov", "normal", "mask", "metric_scale"
# A larger photo is answered at the model's resolution, unless the request names a size.
FULL_SIZE_PIXELS = 1920 * 1080
# The most memory that each step was seen to take, with a margin.
BYTES_PER_UPLOADED_BYTE, BYTES_PER_PHOTO_PIXEL = 5, 36
BYTES_PER_CANVAS_PIXEL, BYTES_PER_RESULT_PIXEL = 64, 48
BYTES_PER_ROW_OR_COLUMN = 64  # which matters for a photo or a result that is long and thin
MAX_OPTION_LENGTH = 100


def size_of(text):
    if text in ("photo", "model"):
        return text
    first, *others = map(int, text.split(","))
    return (first, *others) if others else first


def number(text):
    return None if text == "null" else float(text)


def flag(text):
    return bool(["false", "true", "0", "1"].index(text.lower()) % 2)


OPTIONS = {
    "encoding": (str, "a name"),
    "fields": (lambda text: text.split(","), "names"),
    "size": (size_of, "photo, model, the longer side, or height,width"),
    "level": (int, "an integer"),
    "apply_mask": (flag, "true or false"),
    **dict.fromkeys(
        ("fov", "depth_error", "relative_error", "normal_error", "depth_unit"), (number, "a number")
    ),
}


def option(name, value):
    if name not in OPTIONS:
        raise ValueError(f"there is no option {name!r:.40}, only {', '.join(OPTIONS)}")
    parse, expected = OPTIONS[name]
    items = value if isinstance(value, list) else ["null" if value is None else value]
    # An error may quote the option, and goes out after the request has given up its claim.
    if len(text := ",".join(map(str, items))) > MAX_OPTION_LENGTH:
        raise ValueError(f"{name} is longer than {MAX_OPTION_LENGTH} characters")
    try:
        return parse(text)
    except ValueError:
        raise ValueError(f"{name} must be {expected}, not {value!r:.40}") from None


def onnx_model(path, **constants):
    """The graph's first input takes the canvas, and `constants` fill any others."""
    import onnxruntime

    session = onnxruntime.InferenceSession(path)
    image, names = session.get_inputs()[0].name, [it.name for it in session.get_outputs()]
    if not {*names} & {*GEOMETRIES} or {*names} - {*OUTPUTS}:
        raise ValueError(
            f"the graph's outputs must be named from {OUTPUTS}, with one of the first three, "
            f"not {names}"
        )
    feeds = {name: np.array(value) for name, value in constants.items()}
    return lambda pixels: dict(zip(names, session.run(None, {image: pixels, **feeds})))


def memory_for(size, bytes_per_pixel):
    return bytes_per_pixel * math.prod(size) + BYTES_PER_ROW_OR_COLUMN * sum(size)


def busy(cause):
    return HTTPException(503, f"the server is busy: {cause}", {"retry-after": "1"})


@contextmanager
def blaming_the_request(status):
    try:
        yield
    except (bp.Error, ValueError, TypeError) as error:
        status = 413 if isinstance(error, bp.LimitError) else status
        raise HTTPException(status, f"{type(error).__name__}: {error}") from None


class Budget:
    """The requests in hand, and the memory that each has claimed."""

    def __init__(self, max_requests, max_memory):
        self.max_requests, self.max_memory = max_requests, max_memory
        self.claims, self.lock = {}, threading.Lock()

    @contextmanager
    def admit(self):
        """Gives a function that sets the request's claim, in bytes."""

        def claim(size):
            if size > self.max_memory:
                raise HTTPException(
                    413, f"this takes {size:,} bytes of memory, and there are {self.max_memory:,}"
                )
            with self.lock:
                if claim not in self.claims:  # it was cancelled, and only its thread is left
                    raise busy("it is shutting down")
                if sum(self.claims.values()) - self.claims[claim] + size > self.max_memory:
                    raise busy("its memory is taken")
                self.claims[claim] = size

        with self.lock:
            if len(self.claims) >= self.max_requests:
                raise busy(f"it has {len(self.claims)} requests in hand")
            self.claims[claim] = 0
        try:
            yield claim
        finally:
            with self.lock:
                del self.claims[claim]


class Endpoint:
    """Holds a request's claim from its first byte to the last of its response."""

    def __init__(self, answer, budget, workers, max_bytes, timeout):
        self.answer, self.budget, self.workers = answer, budget, ThreadPoolExecutor(workers)
        self.max_bytes, self.timeout = max_bytes, timeout

    async def __call__(self, scope, receive, send):
        with self.budget.admit() as claim, suppress(ClientDisconnect):
            request = Request(scope, self.metered(receive, claim))
            try:
                upload = [await asyncio.wait_for(self.read(request), self.timeout)]
            except TimeoutError:
                raise HTTPException(408, f"the upload took over {self.timeout} s") from None
            # Only the worker holds the upload, so that it is freed before the response goes out.
            job = self.workers.submit(lambda: self.answer(*upload.pop(), claim))
            response = await asyncio.wrap_future(job)
            with suppress(TimeoutError):  # the server then closes the connection
                await asyncio.wait_for(self.write(response, send), self.timeout)

    def metered(self, receive, claim):
        size = 0

        async def receive_within_limits():
            nonlocal size
            message = await receive()
            if (size := size + len(message.get("body", b""))) > self.max_bytes:
                raise HTTPException(413, f"the request is larger than {self.max_bytes:,} bytes")
            claim(BYTES_PER_UPLOADED_BYTE * size)
            return message

        return receive_within_limits

    async def read(self, request):
        fields, kind = dict(request.query_params), request.headers.get("content-type", "")
        if not kind.lower().startswith("multipart/form-data"):
            return b"".join([it async for it in request.stream()]), fields
        with blaming_the_request(400):
            async with request.form(max_files=1, max_fields=len(OPTIONS)) as form:
                files = [it for _, it in form.multi_items() if not isinstance(it, str)]
                if not files:
                    raise ValueError("the form needs a file")
                texts = {name: it for name, it in form.items() if isinstance(it, str)}
                return await files[0].read(), fields | texts

    async def write(self, response, send):
        headers = {"content-type": response.media_type, "content-length": response.length}
        headers |= {"x-degenerate": response.degenerate} if response.degenerate else {}
        pairs = [(name.encode(), str(it).encode()) for name, it in headers.items()]
        await send({"type": "http.response.start", "status": 200, "headers": pairs})
        for chunk in response.chunks:
            await send({"type": "http.response.body", "body": chunk, "more_body": True})
        await send({"type": "http.response.body"})


def parsed(body, fields, max_bytes):
    """The image's file, and the options."""
    if re.match(rb"\s*{", body):
        if body.count(b"[") + body.count(b"{") + body.count(b",") > 99:
            raise bp.LimitError("the JSON has too many values")
        # With one wide character, Python would hold all the text in four bytes a character.
        if not body.isascii() or re.search(rb"\\u(?!00)", body):
            raise ValueError("the JSON must be plain ASCII")
        fields = fields | json.loads(body)
        if not isinstance(text := fields.pop("image", None), str):
            raise ValueError('the JSON needs "image", a string of base64')
        body = bp.wire.read_base64(text, max_bytes=max_bytes)
    return body, {name: option(name, it) for name, it in fields.items()}


def predicted(outputs, placement, fov):
    """Of points, depth and disparity, the first that the model gives counts."""
    given = {name: it for name in OUTPUTS if (it := outputs.get(name)) is not None}
    for name in [it for it in GEOMETRIES if it in given][1:]:
        del given[name]
    if "fov" not in given and given.keys() & {"depth", "disparity"}:
        if fov is None or not 0.01 <= fov <= 179.99:
            raise HTTPException(422, "this model needs fov, in degrees from 0.01 to 179.99")
        given["fov"] = fov
    return bp.depth.Prediction(**given, placement=placement)


def create_app(
    model,
    canvas,
    max_bytes=32 << 20,
    max_pixels=25_000_000,
    *,
    max_memory=1 << 30,
    max_requests=16,
    workers=2,
    timeout=60,
    **fitting,
):
    """`model` is an ONNX file, or maps float32 of shape (1, 3, *canvas) to a dict of OUTPUTS.

    Args:
        max_memory: The bytes that all requests may claim, beside what the model itself takes.
        max_requests: That may be arriving, waiting, worked on or leaving at a time.
        workers: The requests that are worked on at a time.
        timeout: The seconds that an upload, or a download, may take.
        fitting: For `depth.fit`, such as `mean` and `std`.
    """
    model = model if callable(model) else onnx_model(model)
    bp.depth.fit(np.zeros((1, 1, 3), np.uint8), canvas, **fitting)  # which checks those

    def answer(body, fields, claim):
        held = BYTES_PER_UPLOADED_BYTE * len(body) + BYTES_PER_CANVAS_PIXEL * math.prod(canvas)
        with blaming_the_request(400):
            body, options = parsed(body, fields, max_bytes)
            claim(held + BYTES_PER_PHOTO_PIXEL * bp.wire.count_pixels(body, max_pixels=max_pixels))
            photo = bp.wire.read_image(body, max_bytes=max_bytes, max_pixels=max_pixels)
        claim(held + memory_for(photo.shape[:2], BYTES_PER_PHOTO_PIXEL))
        pixels, placement = bp.depth.fit(photo, canvas, **fitting)
        del photo
        with blaming_the_request(422):
            is_large = math.prod(placement.photo) > FULL_SIZE_PIXELS
            size = placement.result_size(options.pop("size", "model" if is_large else "photo"))
        claim(held + memory_for(size, BYTES_PER_RESULT_PIXEL))
        # A fault from here to the prediction is the model's, and so a 500.
        prediction = predicted(model(pixels), placement, options.get("fov"))
        with blaming_the_request(422):
            response = bp.depth.respond_in_chunks(prediction, size=size, **options)
        claim(response.length)
        return response

    endpoint = Endpoint(answer, Budget(max_requests, max_memory), workers, max_bytes, timeout)
    return Starlette(routes=[Route("/depth", endpoint, methods=["POST"])])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Serves a depth model on this machine.")
    parser.add_argument("model", help="An ONNX file.")
    parser.add_argument("--canvas", type=int, nargs=2, default=(1080, 1920), help="Height, width.")
    parser.add_argument("--constants", type=json.loads, default={}, help="Other inputs, as JSON.")
    parser.add_argument("--mean", type=float, nargs=3, help="To take off levels from 0 to 1.")
    parser.add_argument("--std", type=float, nargs=3, help="To divide what is left by.")
    parser.add_argument("--max-memory", type=int, default=1 << 30, help="Bytes, for all requests.")
    parser.add_argument("--max-requests", type=int, default=16, help="In hand at a time.")
    parser.add_argument("--workers", type=int, default=2, help="Requests worked on at a time.")
    parser.add_argument("--port", type=int, default=8000)
    arguments = vars(parser.parse_args())
    model = onnx_model(arguments.pop("model"), **arguments.pop("constants"))
    port = arguments.pop("port")
    uvicorn.run(create_app(model, **arguments), port=port)
