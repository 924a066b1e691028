"""Real geometry: Middlebury's motorcycle (Scharstein et al., 2014), as scikit-image ships it."""

from functools import cache

import numpy as np
from PIL import Image
from scipy import ndimage
from skimage.data import stereo_motorcycle

from boundpack import depth

# Its calibration: the focal length and the offset of the disparities in pixels, the baseline in m.
FOCAL, OFFSET, BASELINE = 994.978, 31.086, 0.193001
SIZE = 500, 741
FOV = np.degrees(2 * np.arctan(SIZE[1] / 2 / FOCAL))


@cache
def motorcycle():
    """The photo, its depth with the holes filled from their edges, and where that is known."""
    photo, _, disparity = stereo_motorcycle()
    known = np.isfinite(disparity)
    nearest = ndimage.distance_transform_edt(~known, return_distances=False, return_indices=True)
    return photo, FOCAL * BASELINE / (disparity[tuple(nearest)] + OFFSET), known


def model_output(place, shift=1.5, scale=1.7):
    """What a perfect model would give for the photo, placed so. The bars hold rubbish."""
    _, metres, known = motorcycle()
    z = np.array(Image.fromarray(metres).resize(place.region[::-1], Image.Resampling.BILINEAR))
    valid = Image.fromarray(known).resize(place.region[::-1], Image.Resampling.NEAREST)
    rows, columns = np.mgrid[place.window] + 0.5
    focal = FOCAL * place.region[1] / SIZE[1]
    x, y = (columns - place.canvas[1] / 2) / focal, (rows - place.canvas[0] / 2) / focal
    seen = np.dstack([x * z, y * z, z])
    normal = np.cross(np.gradient(seen, axis=0), np.gradient(seen, axis=1))

    points, normals = np.random.default_rng(0).normal(0, 9, (2, *place.canvas, 3)).astype("f4")
    mask = np.ones(place.canvas, "f4")
    points[place.window] = seen / scale - (0, 0, shift)
    normals[place.window] = normal / np.linalg.norm(normal, axis=2, keepdims=True)
    mask[place.window] = np.where(valid, 0.98, 0.03)
    return {"points": points, "normal": normals, "mask": mask, "metric_scale": np.float32(scale)}


def prediction(canvas=SIZE, photo=SIZE, mode="pad", **options):
    place = depth.Placement.of(photo, canvas, mode)
    return depth.Prediction(**model_output(place, **options), placement=place)


def degrees_between(a, b):
    a, b = np.asarray(a, float), np.asarray(b, float)
    return np.degrees(np.arctan2(np.linalg.norm(np.cross(a, b), axis=-1), (a * b).sum(axis=-1)))
