"""Unit normals as two planes of angles, in which an error is the same angle all over the sphere.

One is the latitude, towards y. The other is the arc along that latitude's circle, from the side
that faces the camera. docs/serving.md specifies the way back, which uses no library's sine, so
that it gives the same bits everywhere.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .prediction import Floats

_SLACK = 2e-5  # radians, for rounding in float32
_MIN_RADIUS = np.float32(1e-6)
_SINE_TERMS = [np.float32((-1) ** n / math.factorial(2 * n + 1)) for n in range(6)]
_QUARTER = np.float32(math.pi / 2)


def _sine(angles: Floats) -> Floats:
    """Within a quarter turn of zero, by Horner's rule in float32."""
    squares, sums = angles * angles, np.full_like(angles, _SINE_TERMS[-1])
    for term in _SINE_TERMS[-2::-1]:
        sums *= squares
        sums += term
    return sums * angles


def radii(latitudes: Floats) -> Floats:
    return np.maximum(_sine(_QUARTER - np.abs(latitudes)), _MIN_RADIUS)


def step_error(degrees: float) -> float:
    """That each plane may have, in radians, for the normal to stay within `degrees`.

    hav(angle) = hav(latitude's error) + r r' hav(longitude's error), where the radii differ by at
    most the first error. Near a pole that makes r r' larger than the arc allows for, so the arc
    is measured on a circle of the radius r' + error.
    """
    return (math.radians(degrees) - _SLACK) / math.sqrt(2)


def angles_of(normal: NDArray[Any]) -> tuple[Floats, Floats]:
    """The latitude and the longitude; NaN for a normal of zero."""
    x, y, z = (normal[..., it].astype(np.float32) for it in range(3))
    level = np.sqrt(x * x + z * z)
    latitudes = np.arctan2(y, level)
    latitudes[~((level + np.abs(y) > 0) & np.isfinite(level + y))] = np.nan
    return latitudes, np.arctan2(x, -z)


def normals_of(latitudes: Floats, arcs: Floats, error: float, out: Floats) -> None:
    radius = radii(latitudes)
    # Half of the longitude, which keeps it within the sine's reach.
    halves = np.clip(arcs / (radius + np.float32(error)) * np.float32(0.5), -_QUARTER, _QUARTER)
    sine, cosine = _sine(halves), _sine(_QUARTER - np.abs(halves))
    out[..., 0] = radius * (2 * sine * cosine)
    out[..., 1] = _sine(latitudes)
    out[..., 2] = radius * (2 * sine * sine - 1)
