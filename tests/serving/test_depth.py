"""From a photo to the canvas, and from a point map to a camera and a depth map."""

import itertools

import numpy as np
import pytest
import scenes
from PIL import Image
from scipy.ndimage import zoom
from scipy.optimize import least_squares

import boundpack as bp
from boundpack import depth
from boundpack.depth.finishing import statistics_of
from boundpack.depth.resizing import Resizing
from reference import depth as reference

RANDOM = np.random.default_rng(0)
CAMERA = depth.Camera(0.75, 1.1, 1.4, 0.49, 0.52)
NAMES = "points", "depth", "normal", "mask"


@pytest.mark.parametrize(
    ("photo", "mode", "region", "corner"),
    [
        ((400, 300), "pad", (108, 81), (0, 55)),
        ((10, 40), "pad", (48, 192), (30, 0)),
        ((1, 900), "pad", (1, 192), (53, 0)),
        ((400, 300), "stretch", (108, 192), (0, 0)),
    ],
)
def test_a_photo_is_fitted(photo, mode, region, corner):
    pixels = RANDOM.integers(0, 256, (*photo, 3), np.uint8)
    canvas, place = depth.fit(pixels, (108, 192), mode=mode, fill=114, dtype="uint8")
    assert place == depth.Placement(photo, (108, 192), region, corner)
    expected = Image.new("RGB", (192, 108), (114,) * 3)
    expected.paste(Image.fromarray(pixels).resize(region[::-1], Image.BILINEAR), corner[::-1])
    assert np.array_equal(canvas, np.array(expected)[None])
    planes, _ = depth.fit(Image.fromarray(pixels), (108, 192), mode=mode, fill=114)
    np.testing.assert_array_equal(planes, np.moveaxis(canvas, 3, 1) / np.float32(255), strict=True)
    assert planes.flags.c_contiguous


def test_a_photo_that_fits_is_not_copied():
    pixels = np.zeros((9, 16, 3), np.uint8)
    assert np.shares_memory(depth.fit(pixels, (9, 16), dtype="uint8")[0], pixels)


def focal_share(camera):
    return camera.fx * scenes.SIZE[1] / scenes.FOCAL


@pytest.mark.parametrize("canvas", [scenes.SIZE, (541, 300), (200, 1000)])
@pytest.mark.parametrize("shift", [-40, 0, 1.2, 2.5, 60])
@pytest.mark.parametrize("fov", [None, scenes.FOV])
def test_the_true_camera_is_recovered(canvas, shift, fov):
    camera = depth.recover_camera(scenes.prediction(canvas, shift=shift), fov=fov)
    assert camera.degenerate is None and camera.fov == pytest.approx(scenes.FOV, rel=1e-4)
    assert camera.shift == pytest.approx(shift, abs=1e-3)


@pytest.mark.parametrize("known", [False, True])
def test_under_noise_the_camera_is_the_least_squares_one(known):
    clean = scenes.prediction(shift=0.5)
    noisy = depth.Prediction(clean.points * RANDOM.normal(1, 0.02, clean.points.shape))
    camera = depth.recover_camera(noisy, fov=50 if known else None)
    rows, columns = np.meshgrid(*(np.arange(64) * n // 64 for n in scenes.SIZE))
    points = noisy.points[rows, columns].astype(float)
    places = np.dstack([columns + 0.5 - 741 / 2, rows + 0.5 - 500 / 2]) / 741

    def misses(it):
        focal = camera.fx if known else it[1]
        return (focal * points[..., :2] / (points[..., 2:] + it[0]) - places).ravel()

    shift, focal = least_squares(misses, [0, 1], ftol=1e-14).x
    assert camera.shift == pytest.approx(shift, abs=1e-5)
    if known:
        assert camera.fov == pytest.approx(50)
    else:
        assert camera.fx == pytest.approx(focal, rel=1e-5) and abs(focal_share(camera) - 1) < 0.01


@pytest.mark.parametrize("wild", [(0, 0, -50), (1e9, 0, 1), (np.nan, 0, 0), (1, 1, np.inf)])
def test_wild_samples_do_not_move_the_camera(wild):
    prediction = scenes.prediction()
    prediction.points[250, :200], prediction.mask[250] = wild, 1
    assert focal_share(depth.recover_camera(prediction)) == pytest.approx(1, abs=1e-3)


def wall(slope=0.0, noise=0.0):
    y, x = (np.mgrid[:120, :160] + 0.5 - [[[60]], [[80]]]) / 200
    points = np.dstack([x, y, np.ones_like(x)]) * (3 / (1 + slope * y))[..., None]
    return points + RANDOM.normal(0, noise, points.shape)


@pytest.mark.parametrize(
    ("arrays", "why"),
    [
        ([wall()], "flat|perspective"),
        ([wall(noise=0.003)], "flat|perspective"),
        ([wall() + wall(1) * (0, 0, 1)], "perspective"),
        ([wall(1), None, np.zeros((120, 160))], "too few"),
        ([np.full((9, 9, 3), np.nan)], "too few"),
        ([np.zeros((9, 9, 3))], "too few"),
        ([wall(1) * (-1, -1, 1)], "pinhole"),
        ([RANDOM.normal(size=(99, 99, 3))], "pinhole|perspective"),
    ],
)
def test_a_degenerate_scene_is_reported(arrays, why):
    result = depth.finish(depth.Prediction(*arrays))
    assert any(it in result.degenerate for it in why.split("|"))
    assert np.isfinite(result.points[result.mask]).all()


def test_smooth_errors_on_a_wall_are_not_taken_for_relief():
    for _ in range(20):
        errors = zoom(RANDOM.normal(size=(4, 5, 3)), (30, 32, 1)) * (0.01, 0.01, 0.03)
        assert depth.recover_camera(depth.Prediction(wall() + errors)).degenerate


@pytest.mark.parametrize("wild", [(0, 0, -50), (1e4, 0, 3)])
def test_a_wild_sample_does_not_move_a_degenerate_scene(wild):
    (points := wall())[60, 80] = wild
    result = depth.finish(depth.Prediction(points))
    assert result.degenerate and result.statistics.median == pytest.approx(1.5, rel=1e-3)


@pytest.mark.parametrize(("side", "nearer"), [(8, 5), (50, 50_000)])
def test_a_small_or_very_near_subject_settles_the_camera(side, nearer):
    (points := wall())[20 : 20 + side, 30 : 30 + side] /= nearer
    camera = depth.recover_camera(depth.Prediction(points))
    assert camera.degenerate is None and camera.fx == pytest.approx(200 / 160, rel=1e-3)


def test_a_wall_is_sound_if_it_is_tilted_or_the_field_of_view_is_known():
    tilted = depth.recover_camera(depth.Prediction(wall(0.2)))
    assert tilted.degenerate is None and tilted.fx == pytest.approx(200 / 160, rel=1e-3)
    facing = depth.recover_camera(depth.Prediction(wall() - (0, 0, 1)), fov=tilted.fov)
    assert facing.degenerate is None and facing.shift == pytest.approx(1, abs=1e-2)


def test_the_scene_comes_back_in_metres_through_a_padded_canvas():
    _, metres, known = scenes.motorcycle()
    result = depth.finish(scenes.prediction((500, 900)), normal_dtype="f4")
    assert np.array_equal(result.mask, known) and result.metric_scale == pytest.approx(1.7)
    np.testing.assert_allclose(result.depth[known], metres[known], rtol=1e-5)
    # The odd margin puts the axis half a pixel to the right.
    assert result.intrinsics[0, 2] * 741 == pytest.approx(371)
    x = (np.arange(741) + 0.5 - 371) / scenes.FOCAL * metres
    np.testing.assert_allclose(result.points[known][:, 0], x[known], atol=1e-5)
    assert result.statistics.median == pytest.approx(np.median(metres[known]), rel=1e-5)


def rough_prediction(place, normal=True, mask=True):
    """With depths behind the camera, values that are not finite, and tiny normals."""
    points, normals = RANDOM.normal(1, 1, (2, *place.canvas, 3))
    normals *= RANDOM.choice([1, 1, 1, 1e-5, 1e-7, 1e-20, 0], normals.shape)
    for array, odd in itertools.product((points, normals), (np.nan, np.inf, -np.inf)):
        array[RANDOM.random(array.shape) < 0.003] = odd
    chances = RANDOM.choice([0, 0.5, 0.51, 1, 1, np.nan], place.canvas)
    return depth.Prediction(
        points, normals if normal else None, chances if mask else None, 2.3, placement=place
    )


@pytest.mark.parametrize(
    "place",
    [
        depth.Placement.of((40, 61), (40, 61)),
        depth.Placement.of((40, 21), (40, 61)),
        depth.Placement.of((300, 451), (40, 37)),
        depth.Placement.of((13, 5), (40, 61)),
        depth.Placement.of((40, 90), (40, 61), "stretch"),
        depth.Placement.of((17, 61), (40, 61), "stretch"),
        depth.Placement.of((1, 1), (3, 2)),
        depth.Placement.of((9, 9), (1, 1)),
    ],
    ids=str,
)
@pytest.mark.parametrize("present", list(itertools.product([True, False], repeat=2)))
def test_every_combination_of_flags_gives_the_reference_s_bits(build, place, present):
    prediction = rough_prediction(place, *present)
    choices = {
        "normal_dtype": ["f2", "f4"],
        "force_projection": [True, False],
        "apply_mask": [True, False],
        "resize": ["bilinear", "nearest"],
    }
    for values in itertools.product(*choices.values()):
        flags = dict(zip(choices, values))
        expected = reference.finish(prediction, CAMERA, **flags)
        result = depth.finish(prediction, camera=CAMERA, threads=3, **flags)
        for name in NAMES:
            np.testing.assert_array_equal(getattr(result, name), expected.get(name), strict=True)
        assert result.statistics == plain_statistics(expected["depth"][expected["mask"]])


def plain_statistics(valid):
    return (len(valid), valid.min(), valid.max(), np.median(valid)) if len(valid) else None


@pytest.mark.parametrize("kind", ["smooth", "constant", "misleading", "sparse"])
def test_the_statistics_of_a_large_map_are_exact(build, kind):
    depths = np.exp(RANDOM.normal(size=200_000) * (kind != "constant")).astype("f4")
    if kind == "misleading":
        depths[::13] += 100  # all that the sample sees
    mask = RANDOM.random(len(depths)) < (0.001 if kind == "sparse" else 0.9)
    assert statistics_of(depths, mask) == plain_statistics(depths[mask])


def test_the_resize_rules_are_pytorch_s():
    torch = pytest.importorskip("torch")
    interpolate = torch.nn.functional.interpolate
    pairs = [
        (1080, 52),
        (1080, 4032),
        (7, 14),
        (9, 9),
        *RANDOM.integers(1, 2000, (300, 2)).tolist(),
    ]
    for sources, size in pairs:
        places = torch.arange(sources, dtype=torch.float32).view(1, 1, -1, 1)
        nearest = interpolate(places, (size, 1), mode="nearest").flatten()
        assert np.array_equal(Resizing.of(sources, size).nearest, nearest.numpy())
    for region, photo in [((30, 41), (97, 50)), ((108, 192), (52, 403)), ((1, 5), (4, 1))]:
        points = torch.rand(1, *region, 3, requires_grad=True) + 1
        prediction = depth.Prediction(points, placement=depth.Placement(photo, region, region))
        result = depth.finish(prediction, camera=depth.Camera(0, 1, 1), force_projection=False)
        expected = interpolate(points.detach().permute(0, 3, 1, 2), photo, mode="bilinear")
        np.testing.assert_allclose(result.points, expected[0].permute(1, 2, 0), atol=3e-5)


def test_results_go_into_given_buffers():
    prediction, timings = scenes.prediction((100, 200)), {}
    first, expected = depth.finish(scenes.prediction((50, 50))), depth.finish(prediction)
    again = depth.finish(prediction, out=first, timings=timings)
    for name in NAMES:
        assert getattr(again, name) is getattr(first, name)
        assert np.array_equal(getattr(first, name), getattr(expected, name))
    assert list(timings) == ["camera", "finish", "statistics", "total"]
    assert 0 < timings["camera"] < timings["total"]
    with bp.Tensor.empty(scenes.SIZE, "float32", memory="shared") as tensor:
        mask = np.empty(scenes.SIZE, np.uint8)
        depth.finish(prediction, out={"depth": tensor, "mask": mask}, statistics=False)
        assert np.array_equal(tensor, expected.depth) and np.array_equal(mask, expected.mask)


FLAT = depth.Prediction(np.ones((4, 6, 3)), mask=np.ones((4, 6)))
PHOTO = np.zeros((4, 6, 3), np.uint8)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: depth.fit(PHOTO / 255, (4, 4)), "uint8, not float64"),
        (lambda: depth.fit(PHOTO[None], (4, 4)), r"not \(1, 4, 6, 3\)"),
        (lambda: depth.fit(PHOTO, 4), "canvas must be two integers"),
        (lambda: depth.fit(PHOTO, (0, 4)), "at least 1"),
        (lambda: depth.fit(PHOTO, (4, 4), mode="crop"), "'pad' or 'stretch'"),
        (lambda: depth.fit(PHOTO, (4, 4), fill=0.5), "fill must be"),
        (lambda: depth.Placement((4, 4), (4, 4), (4, 4), (0, 1)), "leaves the canvas"),
        (lambda: depth.Prediction(np.ones((3, 4, 6))), r"not \(3, 4, 6\)"),
        (lambda: depth.Prediction(np.ones((2, 4, 6, 3))), r"not \(2, 4, 6, 3\)"),
        (lambda: depth.Prediction(FLAT.points, mask=np.ones((6, 4))), "mask must have the shape"),
        (lambda: depth.Prediction(FLAT.points, metric_scale=np.nan), "one positive number"),
        (lambda: depth.recover_camera(FLAT, fov=180), "fov must be"),
        (lambda: depth.finish(FLAT.points), "must be a Prediction"),
        (lambda: depth.finish(FLAT, fov=50, camera=CAMERA), "not both"),
        (lambda: depth.finish(FLAT, normal_dtype="f8"), "float16 or float32"),
        (lambda: depth.finish(FLAT, out={"depth": np.empty((4, 6))}), "must be float32 of shape"),
        (lambda: depth.finish(FLAT, out={"depth": np.empty((6, 4), "f4").T}), "C-contiguous"),
        (lambda: depth.finish(FLAT, out={"normal": PHOTO}), "makes points, depth, mask"),
        (lambda: depth.finish(FLAT, out={"points": FLAT.points}), "overlap"),
        (lambda: depth.respond(FLAT, "exr"), "one of npz, json, png, boundpack"),
        (lambda: depth.respond(FLAT, out={}), "no option 'out'"),
        (lambda: depth.respond(FLAT, "png", apply_mask=False), "apply_mask must stay on"),
        (lambda: depth.respond(FLAT, "png", depth_unit=1e-6), "does not fit 16 bits"),
        (lambda: depth.respond(FLAT, "boundpack", depth_error=-1), "depth_error must be"),
        (lambda: depth.respond(FLAT, "boundpack", normal_error=0), "normal_error must be"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
