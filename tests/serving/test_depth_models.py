"""Models that give depth or disparity, take normalised input, or take batches."""

import io

import numpy as np
import pytest
import scenes
from PIL import Image

import boundpack as bp
from boundpack import depth, wire

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
PHOTOS = [np.random.default_rng(0).integers(0, 256, (*it, 3), "u1") for it in ((9, 30), (40, 20))]


@pytest.mark.parametrize("kind", ["depth", "disparity"])
@pytest.mark.parametrize(("canvas", "mode"), [((500, 900), "pad"), ((1000, 741), "stretch")])
def test_depth_or_disparity_gives_the_true_points(kind, canvas, mode):
    _, metres, known = scenes.motorcycle()
    place, z = depth.Placement.of(scenes.SIZE, canvas, mode), np.full(canvas, -1, "f4")
    z[place.window] = np.where(known, metres, 0).repeat(canvas[0] // 500, axis=0)
    baseline = scenes.FOCAL * scenes.BASELINE
    with np.errstate(divide="ignore"):
        outputs = (
            {"depth": z} if kind == "depth" else {kind: baseline / z, "metric_scale": baseline}
        )
    prediction = depth.Prediction(**outputs, fov=np.float32([scenes.FOV]), placement=place)
    result = depth.finish(prediction)
    y, x = (np.mgrid[:500, :741] + 0.5 - [[[250]], [[370.5]]]) / scenes.FOCAL * metres
    wanted = np.dstack([x, y, metres])[known]
    assert np.array_equal(result.mask, known) and result.degenerate is None
    np.testing.assert_allclose(result.points[known], wanted, atol=1e-5)
    if mode == "pad":
        own = prediction.points[place.window] * prediction.metric_scale
        np.testing.assert_allclose(own[known], wanted, atol=1e-5)


def test_a_later_fov_counts_and_holes_make_no_false_depths():
    prediction = depth.Prediction(depth=[[[[2, 0], [2, 2]]]], fov=30)
    result = depth.finish(prediction, fov=90, size=(8, 8), force_projection=False)
    assert result.mask.sum() >= 16 and (result.depth[result.mask] == 2).all()
    assert result.points[-1, -1].tolist() == [1.75, 1.75, 2]


def test_a_point_map_s_fov_is_taken_as_known():
    points = scenes.prediction((50, 74), (50, 74)).points
    assert depth.recover_camera(depth.Prediction(points, fov=33)).fov == pytest.approx(33)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_the_input_is_normalised_with_its_fill(dtype):
    levels, _ = depth.fit(PHOTOS[0], (20, 30), fill=114, dtype="u1")
    found, _ = depth.fit(PHOTOS[0], (20, 30), fill=114, dtype=dtype, mean=MEAN, std=STD)
    wanted = np.moveaxis((levels / 255 - MEAN) / STD, 3, 1).astype(dtype)
    np.testing.assert_allclose(found, wanted, 0, 4 * np.finfo(dtype).eps, strict=True)


def test_a_batch_is_its_photos_one_by_one():
    pixels, placements = depth.fit_batch(PHOTOS, (20, 30), mean=-1)
    outputs = {"depth": pixels[:, :1], "mask": pixels[:, 1] > 1.2, "fov": [40, 70]}
    predictions = depth.Prediction.batch(**outputs, metric_scale=3, placements=placements)
    for photo, prediction, fov in zip(PHOTOS, predictions, outputs["fov"], strict=True):
        (alone,), place = depth.fit(photo, (20, 30), mean=-1)
        wanted = depth.Prediction(
            None, None, alone[1] > 1.2, 3, depth=alone[0], fov=fov, placement=place
        )
        assert depth.respond(prediction) == depth.respond(wanted)
    points = np.ones((3, 4, 5, 3), "f4")
    assert np.shares_memory(depth.Prediction.batch(points=points)[2].points, points[2])


@pytest.mark.parametrize(
    ("photo", "mode", "size", "wanted"),
    [
        ((3024, 4032), "pad", "model", (300, 400)),
        ((3024, 4032), "stretch", "model", (375, 500)),
        ((30, 40), "pad", "model", (30, 40)),
        ((4032, 3024), "pad", 1000, (1000, 750)),
        ((30, 40), "pad", 1000, (30, 40)),
        ((1, 4000), "pad", 10, (1, 10)),
        ((30, 40), "pad", (70, 7), (70, 7)),
    ],
)
def test_a_result_keeps_the_photo_s_proportions_unless_both_sides_are_named(
    photo, mode, size, wanted
):
    assert depth.Placement.of(photo, (300, 500), mode).result_size(size) == wanted


@pytest.mark.parametrize("format", ["PNG", "JPEG", "TIFF"])
def test_pixels_are_counted_from_the_header(format):
    Image.fromarray(PHOTOS[0]).save(file := io.BytesIO(), format)
    assert wire.count_pixels(file.getvalue()) == 270
    with pytest.raises(bp.LimitError, match="270 pixels"):
        wire.count_pixels(file.getvalue(), max_pixels=269)
    with pytest.raises(bp.CorruptStreamError):
        wire.count_pixels(file.getvalue()[:5])


def test_what_is_unclear_is_refused():
    plane, place = np.ones((4, 5)), depth.Placement.of((4, 5), (4, 5))
    for call, cause in [
        (lambda: depth.Prediction(), "not none"),
        (lambda: depth.Prediction(depth=plane, disparity=plane), "not depth and disparity"),
        (lambda: depth.Prediction(depth=plane), "give fov"),
        (lambda: depth.Prediction(depth=plane, fov=180), "fov must be"),
        (lambda: depth.Prediction(depth=[plane] * 2, fov=50), "Prediction.batch takes"),
        (lambda: depth.Prediction(np.ones((2, 4, 5, 3))), "Prediction.batch takes"),
        (lambda: depth.Prediction.batch(depth=[plane] * 2, placements=[place]), "one batch axis"),
        (lambda: depth.fit(PHOTOS, (4, 5)), "fit_batch"),
        (lambda: depth.fit_batch(PHOTOS[0], (4, 5)), "pass one to fit"),
        (lambda: depth.fit_batch([], (4, 5)), "at least one photo"),
        (lambda: depth.fit(PHOTOS[0], (4, 5), mean=MEAN, dtype="u1"), "float dtype"),
        (lambda: depth.fit(PHOTOS[0], (4, 5), mean=(1, 2)), "mean must be"),
        (lambda: depth.fit(PHOTOS[0], (4, 5), std=0), "std must be positive"),
    ]:
        with pytest.raises(ValueError, match=cause):
            call()
