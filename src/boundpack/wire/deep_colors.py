"""Gets all 16 bits of colour from Pillow, whose images hold 8, by decoding once for each byte."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .samples import UnsupportedPictureError, upright, with_key

# A raw mode names the order of a sample's bytes, and Pillow keeps the one that it takes for high.
_OTHER_ORDER = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}


def deep_samples(opened: Callable[[], Any]) -> NDArray[np.uint16]:
    """`opened` gives the same PNG, TIFF or PPM anew. The result is as `samples_of` gives it."""
    with opened() as image:
        codec, arguments = image.tile[0].codec_name, image.tile[0].args
        key, rawmode = image.info.get("transparency"), _split(arguments)[0]
    if codec == "ppm":
        levels = _joined(opened, "RGB;16B", "raw") * np.float32(65535 / arguments[1])
        return np.array(np.rint(levels).clip(0, 65535), np.uint16)
    if rawmode == "LA;16B":  # whose four bytes fit one image
        return _decoded(opened, "RGBA", codec).view(">u2").astype(np.uint16)
    if rawmode[:-1] not in ("RGB;16", "RGBA;16"):
        raise UnsupportedPictureError(
            "the image's colours have more than 8 bits, and those cannot be read if they are "
            "written as text, or multiplied by alpha"
        )
    return with_key(_joined(opened, rawmode, codec), key)


def _split(arguments: Any) -> tuple[Any, ...]:
    return (arguments,) if isinstance(arguments, str) else tuple(arguments)


def _joined(opened: Callable[[], Any], rawmode: str, codec: str) -> NDArray[np.uint16]:
    samples = _decoded(opened, rawmode, codec).astype(np.uint16)
    samples <<= 8
    samples |= _decoded(opened, rawmode[:-1] + _OTHER_ORDER[rawmode[-1]], codec)
    return samples


def _decoded(opened: Callable[[], Any], rawmode: str, codec: str) -> NDArray[np.uint8]:
    with opened() as image:
        image.tile = [
            it._replace(args=(rawmode, *_split(it.args)[1:]))
            if it.codec_name == codec
            else it._replace(codec_name=codec, args=rawmode)
            for it in image.tile
        ]
        return np.array(upright(image))
