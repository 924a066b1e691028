"""Serves a point-map model. It needs boundpack[wire], starlette and uvicorn, and onnxruntime.

    python examples/depth_server.py model.onnx --canvas 1080 1920
    curl --data-binary @photo.jpg 'http://127.0.0.1:8000/depth?encoding=npz&fov=60' -o depth.npz

A request holds an image, or JSON with one in base64 under "image", and the options beside it.
"""

import argparse
import json

import numpy as np
import uvicorn
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.responses import Response
from starlette.routing import Route

import boundpack as bp

OPTIONS = {"encoding": str} | dict.fromkeys(
    ("fov", "depth_error", "normal_error", "depth_unit"), float
)
OUTPUTS = "points", "normal", "mask", "metric_scale"


def onnx_model(path, **constants):
    """The graph's first input takes the canvas, and `constants` fill any others."""
    import onnxruntime

    session = onnxruntime.InferenceSession(path)
    image, names = session.get_inputs()[0].name, [it.name for it in session.get_outputs()]
    if "points" not in names or set(names) - set(OUTPUTS):
        raise ValueError(f"the graph's outputs must be named from {OUTPUTS}, not {names}")
    feeds = {name: np.array(value) for name, value in constants.items()}
    return lambda pixels: dict(zip(names, session.run(None, {image: pixels, **feeds})))


def option(name, value):
    if name not in OPTIONS:
        raise ValueError(f"there is no option {name!r}, only {', '.join(OPTIONS)}")
    try:
        return None if value in (None, "null") else OPTIONS[name](str(value))
    except ValueError:
        raise ValueError(f"{name} must be a number, not {value!r:.40}") from None


def create_app(model, canvas, max_bytes=32 << 20, max_pixels=25_000_000):
    """`model` is an ONNX file, or maps float32 of shape (1, 3, *canvas) to a dict of OUTPUTS."""
    model = model if callable(model) else onnx_model(model)

    def answer(body, fields):
        try:
            if body.lstrip().startswith(b"{"):
                if body.count(b"[") + body.count(b"{") + body.count(b",") > 99:
                    raise bp.LimitError("the JSON has too many values")
                fields |= json.loads(body)
                if not isinstance(text := fields.pop("image", None), str):
                    raise ValueError('the JSON needs "image", a string of base64')
                body = bp.wire.read_base64(text, max_bytes=max_bytes)
            options = {name: option(name, it) for name, it in fields.items()}
            photo = bp.wire.read_image(body, max_bytes=max_bytes, max_pixels=max_pixels)
        except (bp.Error, ValueError) as error:
            status = 413 if isinstance(error, bp.LimitError) else 400
            raise HTTPException(status, f"{type(error).__name__}: {error}") from None
        # A fault from here to the prediction is the model's, and so a 500.
        pixels, placement = bp.depth.fit(photo, canvas)
        outputs = model(pixels)
        prediction = bp.depth.Prediction(*map(outputs.get, OUTPUTS), placement=placement)
        try:
            body, media_type, degenerate = bp.depth.respond(prediction, **options)
        except ValueError as error:
            raise HTTPException(422, str(error)) from None
        return Response(body, 200, degenerate and {"x-degenerate": degenerate}, media_type)

    async def serve(request):
        body = bytearray()
        async for chunk in request.stream():
            body += chunk
            if len(body) > max_bytes:
                raise HTTPException(413, f"the request is larger than {max_bytes:,} bytes")
        return await run_in_threadpool(answer, body, dict(request.query_params))

    return Starlette(routes=[Route("/depth", serve, methods=["POST"])])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Serves a point-map model on this machine.")
    parser.add_argument("model", help="An ONNX file.")
    parser.add_argument("--canvas", type=int, nargs=2, default=(1080, 1920), help="Height, width.")
    parser.add_argument("--constants", type=json.loads, default={}, help="Other inputs, as JSON.")
    parser.add_argument("--port", type=int, default=8000)
    arguments = parser.parse_args()
    app = create_app(onnx_model(arguments.model, **arguments.constants), arguments.canvas)
    uvicorn.run(app, port=arguments.port)
