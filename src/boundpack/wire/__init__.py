"""Standard npz, PNG and base64 in JSON, written and read quickly. Readers need no boundpack."""

from .engines import libraries
from .npz_reading import read_npz
from .npz_writing import npz, save_npz
from .pictures import count_pixels, read_image
from .png_writing import png
from .text import json_body, read_base64

__all__ = [
    "count_pixels",
    "json_body",
    "libraries",
    "npz",
    "png",
    "read_base64",
    "read_image",
    "read_npz",
    "save_npz",
]
