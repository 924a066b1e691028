"""From a photo to a point-map model's input, and from the model's output to a response."""

from .camera import Camera, recover_camera
from .canvas import Placement, fit
from .client import decode
from .finishing import DepthMap, Statistics, finish
from .prediction import Prediction
from .responses import ENCODINGS, Response, encode, respond

__all__ = [
    "ENCODINGS",
    "Camera",
    "DepthMap",
    "Placement",
    "Prediction",
    "Response",
    "Statistics",
    "decode",
    "encode",
    "finish",
    "fit",
    "recover_camera",
    "respond",
]
