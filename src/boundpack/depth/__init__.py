"""From a photo to a depth model's input, and from the model's output to a response."""

from .camera import Camera, recover_camera
from .canvas import Placement, fit, fit_batch
from .client import decode
from .finishing import DepthMap, Statistics, finish
from .prediction import Prediction
from .responses import ENCODINGS, ChunkedResponse, Response, encode, respond, respond_in_chunks

__all__ = [
    "ENCODINGS",
    "Camera",
    "ChunkedResponse",
    "DepthMap",
    "Placement",
    "Prediction",
    "Response",
    "Statistics",
    "decode",
    "encode",
    "finish",
    "fit",
    "fit_batch",
    "recover_camera",
    "respond",
    "respond_in_chunks",
]
