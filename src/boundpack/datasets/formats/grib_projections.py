"""GRIB's conformal projections as CF grid mappings, and where a grid's first point lies in them."""

from math import asinh, atanh, copysign, cos, exp, isfinite, log, radians, sin, sqrt, tan
from typing import NamedTuple

from .dataset import Attributes
from .grib_fields import Keys

_SOUTH_POLE = 0x80


class Projection(NamedTuple):
    mapping: Attributes
    x: float  # of the first point, in metres
    y: float
    dx: float
    dy: float


class _Earth(NamedTuple):
    radius: float  # of the equator
    eccentricity: float

    def parallel(self, degrees: float) -> float:
        """Its radius."""
        angle = radians(degrees)
        return self.radius * cos(angle) / sqrt(1 - (self.eccentricity * sin(angle)) ** 2)

    def isometric(self, degrees: float) -> float:
        """The latitude that Mercator's map shows."""
        angle, e = radians(degrees), self.eccentricity
        return asinh(tan(angle)) - e * atanh(e * sin(angle))


def figure(keys: Keys) -> Attributes:
    """Of the earth."""
    if keys.get("earthIsOblate") and "earthMajorAxisInMetres" in keys:
        axes = (float(keys.get(f"earth{it}AxisInMetres", 0)) for it in ("Major", "Minor"))
        return dict(zip(("semi_major_axis", "semi_minor_axis"), axes))
    return {"earth_radius": float(keys["radius"])} if "radius" in keys else {}


def projection(keys: Keys) -> Projection | None:
    """None for other grids, and for keys that make no map."""
    if not (make := _PROJECTIONS.get(str(keys.get("gridType")))):
        return None
    try:
        axes = [*figure(keys).values()]
        major, minor = axes[0], axes[-1]
        first = (keys[f"{it}OfFirstGridPointInDegrees"] for it in ("latitude", "longitude"))
        found = make(keys, _Earth(major, sqrt(1 - (minor / major) ** 2)), *first)
    except (LookupError, ArithmeticError, ValueError):
        return None
    usable = all(map(isfinite, found[1:])) and found.dx and found.dy
    return found._replace(mapping=found.mapping | figure(keys)) if usable else None


def _east_of(meridian: float, longitude: float) -> float:
    return radians((longitude - meridian + 180) % 360 - 180)


def _cone(earth: _Earth, constant: float, parallel: float, latitude: float) -> float:
    """The distance from the apex, on a cone whose scale is true at `parallel`."""
    rise = earth.isometric(latitude) - earth.isometric(parallel)
    return earth.parallel(parallel) / constant * exp(-constant * rise)


def _lambert(keys: Keys, earth: _Earth, latitude: float, longitude: float) -> Projection:
    first, second, meridian = (float(keys[f"{it}InDegrees"]) for it in ("Latin1", "Latin2", "LoV"))
    constant = sin(radians(first))
    if first != second:
        constant = log(earth.parallel(first) / earth.parallel(second))
        constant /= earth.isometric(second) - earth.isometric(first)
    origin = float(keys.get("LaDInDegrees", first))
    distance, top = (_cone(earth, constant, first, it) for it in (latitude, origin))
    angle = constant * _east_of(meridian, longitude)
    mapping = {
        "grid_mapping_name": "lambert_conformal_conic",
        "standard_parallel": first if first == second else (first, second),
        "longitude_of_central_meridian": meridian,
        "latitude_of_projection_origin": origin,
    }
    x, y = distance * sin(angle), top - distance * cos(angle)
    return Projection(mapping, x, y, keys["DxInMetres"], keys["DyInMetres"])


def _polar(keys: Keys, earth: _Earth, latitude: float, longitude: float) -> Projection:
    sign = -1.0 if keys["projectionCentreFlag"] & _SOUTH_POLE else 1.0
    parallel, meridian = abs(keys["LaDInDegrees"]), float(keys["orientationOfTheGridInDegrees"])
    distance, angle = _cone(earth, 1, parallel, sign * latitude), _east_of(meridian, longitude)
    mapping = {
        "grid_mapping_name": "polar_stereographic",
        "standard_parallel": copysign(parallel, sign),
        "straight_vertical_longitude_from_pole": meridian,
        "latitude_of_projection_origin": 90 * sign,
    }
    x, y = distance * sin(angle), -sign * distance * cos(angle)
    return Projection(mapping, x, y, keys["DxInMetres"], keys["DyInMetres"])


def _mercator(keys: Keys, earth: _Earth, latitude: float, longitude: float) -> Projection:
    if keys.get("orientationOfTheGridInDegrees"):
        raise ValueError("the rows do not run east")
    parallel = float(keys["LaDInDegrees"])
    radius, sign = earth.parallel(parallel), -1 if keys.get("iScansNegatively") else 1
    # With the meridian in the middle, no row crosses the map's edge.
    half = sign * (keys["Ni"] - 1) * keys["DiInMetres"] / 2 / radius
    meridian = float(round(longitude + half / radians(1)))
    mapping = {
        "grid_mapping_name": "mercator",
        "standard_parallel": parallel,
        "longitude_of_projection_origin": meridian,
    }
    x, y = radius * radians(longitude - meridian), radius * earth.isometric(latitude)
    return Projection(mapping, x, y, keys["DiInMetres"], keys["DjInMetres"])


_PROJECTIONS = {"lambert": _lambert, "polar_stereographic": _polar, "mercator": _mercator}
