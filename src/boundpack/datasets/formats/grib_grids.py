"""The shape and the coordinates of a GRIB grid."""

import warnings
from contextlib import suppress
from math import prod

import numpy as np

from ..._util.dtypes import Array
from .files import Files
from .grib_cells import Plane, open_file
from .grib_coordinates import Coordinates, Frame
from .grib_fields import Grid, Keys, is_spectral, read_again, sides
from .grib_process import Undecodable, call
from .grib_projections import Projection, figure, projection

_ON_EARTH = {
    "latitude": {"standard_name": "latitude", "units": "degrees_north"},
    "longitude": {"standard_name": "longitude", "units": "degrees_east"},
}
_ON_ROTATED_SPHERE = {
    "rlat": {"standard_name": "grid_latitude", "units": "degrees"},
    "rlon": {"standard_name": "grid_longitude", "units": "degrees"},
}
_REGULAR = ("regular_ll", "regular_gg", "rotated_ll", "rotated_gg")
# Their points' coordinates deflate to almost nothing.
_IN_RINGS = ("reduced_gg", "reduced_rotated_gg", "reduced_ll", "healpix")
_MAX_PARALLELS = 16000  # of a Gaussian grid, whose latitudes take time by their square
_STAGGERED = 0x0F  # the bits of a scanning mode that shift rows by half a cell
_BYTES_PER_POINT = 200  # of data, beside which each point's two doubles hardly count
_NORTHWARDS = 64  # the scanning mode in which ecCodes gives a projected grid's points


def plane_of(keys: Keys) -> Plane:
    if not (shape := sides(keys)):
        return Plane((keys["numberOfPoints"],), False)
    by_columns = keys.get("jPointsAreConsecutive")
    return Plane(shape[::-1] if by_columns else shape, bool(keys.get("alternativeRowScanning")))


def grid_frame(grid: Grid, identity: bytes, coordinates: Coordinates, files: Files) -> Frame:
    """A grid that cannot be placed has dimensions and its keys, but no coordinates."""
    keys, shape = grid.keys, plane_of(grid.keys).shape
    kind, order = keys.get("gridType"), -1 if keys.get("jPointsAreConsecutive") else 1
    # For an unstructured grid, ecCodes would fetch the coordinates from the network.
    placeless = kind == "unstructured_grid" or is_spectral(keys)
    if not placeless and not keys.get("scanningMode", 0) & _STAGGERED:
        if len(shape) == 2 and (found := projection(keys)):
            frame = _projected(keys, found, shape[::order], coordinates)
            return frame._replace(dims=frame.dims[::order])
        if _worth_locating(grid) and (points := _points(grid, files)):
            return _located(keys, points, coordinates)
    if not placeless:
        warnings.warn(
            f"the {kind} grid in {grid.sample.name} gets no coordinates: its GRIB keys define it",
            stacklevel=2,
        )
    return Frame(_bare_dimensions(keys, identity, coordinates))


def _bare_dimensions(keys: Keys, identity: bytes, coordinates: Coordinates) -> tuple[str, ...]:
    shape, order = plane_of(keys).shape, -1 if keys.get("jPointsAreConsecutive") else 1
    stems = ("values",) if len(shape) == 1 else ("y", "x")[::order]
    return tuple(coordinates.dimension(stem, n, identity) for stem, n in zip(stems, shape))


def _worth_locating(grid: Grid) -> bool:
    keys, shape = grid.keys, plane_of(grid.keys).shape
    if keys.get("angleOfRotationInDegrees"):  # on whose sense the producers disagree
        return False
    if keys.get("N", 0) > _MAX_PARALLELS:
        return False
    if keys.get("gridType") in (*_REGULAR, *_IN_RINGS):
        return True
    in_order = keys.get("scanningMode") == _NORTHWARDS
    return in_order and grid.nbytes >= _BYTES_PER_POINT * prod(shape)


def _points(grid: Grid, files: Files) -> list[Array]:
    """Latitudes and longitudes, if ecCodes can give them."""
    shape = plane_of(grid.keys).shape
    message = read_again(grid.sample, files.open(open_file, grid.sample.path))
    with suppress(Undecodable):
        if (found := call("locate", message))[0].size == prod(shape):
            return [it.reshape(shape) for it in found]
    return []


def _located(keys: Keys, points: list[Array], coordinates: Coordinates) -> Frame:
    rotated = "rotated" in keys["gridType"]
    names = _ON_ROTATED_SPHERE if rotated else _ON_EARTH
    mapping = _mapping(_rotation(keys), coordinates) if rotated else None
    if keys["gridType"] in _REGULAR and points[0].ndim == 2:
        order = -1 if keys.get("jPointsAreConsecutive") else 1
        latitudes, longitudes = (it if order > 0 else it.T for it in points)
        axes = zip(names, (latitudes[:, 0].copy(), longitudes[0].copy()), names.values())
        return Frame(tuple(coordinates.add(*it) for it in axes)[::order], mapping=mapping)
    # The two editions spell one grid in different bytes.
    dims = _bare_dimensions(keys, b"".join(it.tobytes() for it in points), coordinates)
    added = (coordinates.add(*it, dims) for it in zip(names, points, names.values()))
    return Frame(dims, tuple(added), mapping)


def _rotation(keys: Keys) -> Keys:
    return figure(keys) | {
        "grid_mapping_name": "rotated_latitude_longitude",
        "grid_north_pole_latitude": -float(keys["latitudeOfSouthernPoleInDegrees"]),
        "grid_north_pole_longitude": float(keys["longitudeOfSouthernPoleInDegrees"]) % 360 - 180,
    }


def _projected(
    keys: Keys, found: Projection, shape: tuple[int, ...], coordinates: Coordinates
) -> Frame:
    y = found.y + np.arange(shape[0]) * found.dy * (1 if keys.get("jScansPositively") else -1)
    x = found.x + np.arange(shape[1]) * found.dx * (-1 if keys.get("iScansNegatively") else 1)
    dims = (
        coordinates.add(it, values, {"standard_name": f"projection_{it}_coordinate", "units": "m"})
        for it, values in (("y", y), ("x", x))
    )
    return Frame(tuple(dims), mapping=_mapping(found.mapping, coordinates))


def _mapping(attrs: Keys, coordinates: Coordinates) -> str:
    attrs = {name: np.array(it) if isinstance(it, tuple) else it for name, it in attrs.items()}
    return coordinates.add("crs", np.zeros((), np.int32), attrs)
