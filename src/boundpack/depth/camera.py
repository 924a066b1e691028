"""Recovers the focal length, and the shift along z, that make a point map project onto its pixels.

Places on the view plane, and the focal length, are in half-diagonals of the canvas from its centre.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from .canvas import Placement
from .prediction import Floats, Prediction, checked_fov, focal_lengths

Doubles = NDArray[np.float64]

_SAMPLES = 64  # along each axis
_ASSUMED_FOCAL = 1.0
# How far the camera may be from the nearest point, as logs of a share of the scene's width.
_DISTANCES = np.linspace(-16, 7, 47)
_BISECTIONS = 24
_SUSPECTS = 0.01  # the share of the nearest, and of the widest, that may be wild
_WILD = 0.25  # of the photo's half-diagonal: a sample that lands further off is no evidence
_MIN_SPREAD = 0.02  # of the inverse depths; a network's smooth errors can make up less relief
_MAX_DOUBT = 0.05  # the standard error of the focal length, as a share of it


@dataclass(frozen=True)
class Camera:
    """`degenerate` says why the scene could not settle it, and is None if it did."""

    shift: float  # to add to z, before the metric scale
    # Of the photo, which spans 0 to 1 on both axes.
    fx: float
    fy: float
    cx: float = 0.5
    cy: float = 0.5
    degenerate: str | None = None

    def __post_init__(self) -> None:
        numbers = self.shift, self.fx, self.fy, self.cx, self.cy
        if not all(map(math.isfinite, numbers)) or min(self.fx, self.fy) <= 0:
            raise ValueError(f"a camera has finite numbers and positive focal lengths: {self}")

    @property
    def intrinsics(self) -> Floats:
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1]], np.float32)

    @property
    def fov(self) -> float:
        """The photo's horizontal field of view, in degrees."""
        return math.degrees(2 * math.atan(0.5 / self.fx))


class _Solution(NamedTuple):
    focal: float
    shift: float
    degenerate: str | None = None


class _Samples(NamedTuple):
    sideways: Doubles  # x and y, in two rows
    z: Doubles
    places: Doubles  # on the view plane, in two rows

    @classmethod
    def of(cls, prediction: Prediction) -> Self:
        """A grid over the photo's region, so that the bars cost no samples."""
        place = prediction.placement
        rows, columns = np.meshgrid(
            *(
                at + np.unique(np.arange(_SAMPLES) * size // _SAMPLES)
                for at, size in zip(place.corner, place.region)
            ),
            indexing="ij",
        )
        points, (height, width) = prediction.points[rows, columns], place.canvas
        valid = np.isfinite(points).all(axis=2)
        if prediction.mask is not None:
            valid &= prediction.mask[rows, columns] > 0.5
        places = np.stack([2 * columns[valid] + 1 - width, 2 * rows[valid] + 1 - height])
        planes = np.ascontiguousarray(points[valid].T, np.float64)
        return cls(planes[:2], planes[2], places / math.hypot(height, width))

    def only(self, chosen: NDArray[np.bool_]) -> "_Samples":
        return _Samples(*(it.compress(chosen, axis=-1) for it in self))

    def misses(self, solution: _Solution) -> Doubles:
        """How far each lands from its pixel."""
        depths = self.z + solution.shift
        landings = solution.focal * self.sideways / np.where(depths > 0, depths, np.nan)
        misses: Doubles = np.sqrt(np.square(landings - self.places).sum(axis=0))
        return misses

    def solve(self, known: float | None) -> _Solution:
        """Least squares, searched over the log of the nearest depth, which crosses no pole."""
        along, square = (self.sideways * self.places).sum(axis=0), (self.sideways**2).sum(axis=0)
        if len(self.z) < 2 or not square.any():
            return _Solution(known or _ASSUMED_FOCAL, 0.0, "too few points are valid")
        nearest, unit = self.z.min(), math.sqrt(np.median(square[square > 0]))
        behind = self.z - nearest

        def judged(distance: float) -> tuple[float, float, float]:
            """The error but for a constant, a multiple of its slope, and the focal length."""
            inverse = 1 / (behind + unit * math.exp(distance))
            first, second = along * inverse, square * inverse * inverse
            a, b = first.sum(), second.sum()
            focal = known or a / b
            slope = focal * (first @ inverse - focal * (second @ inverse))
            return focal * (focal * b - 2 * a), slope, focal

        best = int(np.argmin([judged(it)[0] for it in _DISTANCES]))
        last = len(_DISTANCES) - 1
        low, high = _DISTANCES[max(best - 1, 0)], _DISTANCES[min(best + 1, last)]
        for _ in range(_BISECTIONS):
            middle = (low + high) / 2
            low, high = (low, middle) if judged(middle)[1] > 0 else (middle, high)
        why = "the points show no perspective" if best in (0, last) else None
        return _Solution(float(judged(low)[2]), float(unit * math.exp(low) - nearest), why)

    def is_flat(self, solution: _Solution) -> bool:
        """Whether a longer lens from further away would do nearly as well."""
        inverse = 1 / (self.z + solution.shift)
        weights = (self.sideways**2).sum(axis=0) * (solution.focal * inverse) ** 2
        mean = np.average(inverse, weights=weights)
        spread = math.sqrt(np.average((inverse / mean - 1) ** 2, weights=weights))
        noise = math.sqrt(np.square(self.misses(solution)).mean() / 2)
        return spread < _MIN_SPREAD or noise > _MAX_DOUBT * spread * math.sqrt(weights.sum())


def recover_camera(prediction: Prediction, *, fov: float | None = None) -> Camera:
    """`fov` is the photo's horizontal field of view in degrees, by default the prediction's own.

    A degenerate scene gets a camera that says so. Without `fov`, it sees 90 degrees across the
    canvas's diagonal.
    """
    if not isinstance(prediction, Prediction):
        raise TypeError(f"prediction must be a Prediction, not {type(prediction).__name__}")
    fov = prediction.fov if fov is None else checked_fov(fov)
    if fov is not None and not prediction.is_point_map:
        fy, fx = focal_lengths(fov, prediction.placement.photo)
        return Camera(0.0, fx, fy)
    place, samples = prediction.placement, _Samples.of(prediction)
    diagonal = math.hypot(*place.canvas)
    known = None if fov is None else place.region[1] / diagonal / math.tan(math.radians(fov) / 2)
    wild = _WILD * math.hypot(*place.region) / diagonal
    solution = _robust_solution(samples, known, wild)
    if (why := solution.degenerate) and known is None:
        solution = _robust_solution(samples, _ASSUMED_FOCAL, wild)
    return _camera(solution._replace(degenerate=why), place)


def _robust_solution(samples: _Samples, known: float | None, wild: float) -> _Solution:
    """One wild sample would bound the search or outweigh the rest, so it is also tried without."""
    solutions = [samples.solve(known)]
    if suspects := int(_SUSPECTS * len(samples.z)):
        reach = np.abs(samples.sideways).max(axis=0)
        near, far = np.sort(samples.z)[suspects], np.sort(reach)[-1 - suspects]
        solutions.append(samples.only((samples.z >= near) & (reach <= far)).solve(known))
    solution = min(solutions, key=lambda it: np.square(np.fmin(samples.misses(it), wild)).sum())
    if solution.degenerate:
        return solution
    trusted = samples.only(samples.misses(solution) < wild)
    if 2 * len(trusted.z) < len(samples.z) or solution.focal <= 0:
        return solution._replace(degenerate="no pinhole camera projects the points to their pixels")
    if len(trusted.z) < len(samples.z) or solution is not solutions[0]:
        solution = trusted.solve(known)
    if known is None and not solution.degenerate and trusted.is_flat(solution):
        return solution._replace(degenerate="the scene is too flat to show its field of view")
    return solution


def _camera(solution: _Solution, place: Placement) -> Camera:
    fy, fx = (solution.focal * math.hypot(*place.canvas) / 2 / it for it in place.region)
    cy, cx = ((n / 2 - at) / size for n, at, size in zip(place.canvas, place.corner, place.region))
    return Camera(solution.shift, fx, fy, cx, cy, solution.degenerate)
