"""The encodings of a depth map, and their options."""

import base64
import hashlib
import io
import json
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
import scenes
from PIL import Image
from support import GOLDEN

import boundpack as bp
from boundpack import depth, wire

FOLDER = GOLDEN / "depth"
CANVAS = 250, 400
NAMES = "points", "depth", "normal", "mask", "intrinsics"


@pytest.fixture(scope="module")
def scene():
    prediction = scenes.prediction()
    return prediction, depth.finish(prediction)


@pytest.mark.parametrize("encoding", ["npz", "json"])
@pytest.mark.parametrize("pipelined", [True, False])
def test_an_archive_needs_only_numpy(scene, encoding, pipelined):
    prediction, truth = scene
    response = depth.respond(prediction, encoding) if pipelined else depth.encode(truth, encoding)
    archive = response.body
    if encoding == "json":
        fields = json.loads(response.body)
        archive = base64.b64decode(fields["npz"], validate=True)
        assert fields["statistics"] == truth.statistics._asdict() and fields["width"] == 741
    arrays, decoded = np.load(io.BytesIO(archive)), depth.decode(response.body)
    assert [(name, it.dtype.name) for name, it in arrays.items()] == [
        *(("points", "float32"), ("depth", "float32"), ("normal", "float16"), ("mask", "uint8")),
        *(("intrinsics", "float32"), ("metric_scale", "float32")),
    ]
    assert arrays["metric_scale"].shape == () and decoded.metric_scale == truth.metric_scale
    assert decoded.statistics == truth.statistics
    for name in NAMES:
        assert np.array_equal(arrays[name], getattr(truth, name))
        np.testing.assert_array_equal(getattr(decoded, name), getattr(truth, name), strict=True)


def test_a_png_holds_millimetres(scene):
    prediction, truth = scene
    body, media_type, _ = depth.respond(prediction, "png")
    levels = np.where(truth.mask, np.rint(truth.depth.astype(float) * 1000), 0)
    assert media_type == "image/png" and np.mean(levels != Image.open(io.BytesIO(body))) < 1e-3
    decoded = depth.decode(depth.encode(truth, "png", depth_unit=0.01).body)
    assert np.array_equal(decoded.mask, truth.mask) and decoded.normal is None
    np.testing.assert_allclose(decoded.points, truth.points, atol=0.005001)
    assert np.array_equal(
        depth.decode(depth.encode(truth, "png", depth_unit=99).body).mask, truth.mask
    )


def test_ours_keeps_its_bounds_in_a_tenth_of_the_bytes(scene):
    prediction, truth = scene
    body, valid = depth.respond(prediction, "boundpack").body, truth.mask
    assert 10 * len(body) < len(depth.respond(prediction).body)
    decoded = depth.decode(body)
    assert np.array_equal(decoded.mask, valid) and not decoded.normal[~valid].any()
    assert np.abs(decoded.depth[valid].astype(float) - truth.depth[valid]).max() <= 0.001
    assert scenes.degrees_between(decoded.normal[valid], truth.normal[valid]).max() <= 1
    np.testing.assert_allclose(decoded.points, truth.points, atol=0.001)
    exact = depth.decode(depth.encode(truth, "boundpack", depth_error=0, normal_error=None).body)
    assert np.array_equal(exact.points, truth.points) and exact.normal is None


@pytest.mark.parametrize("degrees", [0.01, 0.2, 1, 10, 45])
def test_normals_keep_their_bound_all_over_the_sphere(scene, degrees):
    normal = np.random.default_rng(0).normal(size=(*scenes.SIZE, 3)).astype("f4")
    normal[:200, :, ::2] *= np.radians(degrees)  # around the poles
    normal[200:250, :, 0] *= 1e-3  # along the seam
    normal[0, :7] = [*np.eye(3), *-np.eye(3), (0, 0, 0)]
    truth = replace(scene[1], normal=normal, mask=np.ones(scenes.SIZE, bool), depth=normal[..., 0])
    found = depth.decode(depth.encode(truth, "boundpack", normal_error=degrees).body).normal
    assert 0.8 * degrees < scenes.degrees_between(found, normal).max() <= degrees
    lengths = np.linalg.norm(found, axis=2)
    np.testing.assert_allclose(lengths, normal.any(axis=2), atol=2e-6)


@pytest.mark.parametrize("encoding", depth.ENCODINGS)
def test_an_empty_scene_without_normals_is_served_and_says_why(encoding):
    prediction = depth.Prediction(np.ones((3, 5, 3)), mask=np.zeros((3, 5)))
    response = depth.respond(prediction, encoding)
    decoded = depth.decode(response.body)
    assert not decoded.mask.any() and decoded.statistics is None and decoded.normal is None
    assert np.isposinf(decoded.points).all() and response.degenerate == "too few points are valid"
    assert decoded.degenerate == (None if encoding == "npz" else response.degenerate)
    with pytest.raises(bp.LimitError, match="15 pixels"):
        depth.decode(response.body, max_pixels=14)


@pytest.mark.parametrize("encoding", depth.ENCODINGS)
def test_a_body_does_not_depend_on_threads(scene, encoding):
    bodies = {depth.respond(scene[0], encoding, threads=it).body for it in (1, 3)}
    assert len(bodies) == 1


@pytest.mark.parametrize("encoding", depth.ENCODINGS)
def test_an_edited_depth_map_is_encoded_or_refused_by_name(scene, encoding):
    edited = replace(scene[1], mask=scene[1].mask.astype("u1"), metric_scale=np.float32(2))
    assert np.array_equal(depth.decode(depth.encode(edited, encoding).body).mask, edited.mask)
    with pytest.raises(TypeError, match="float32, not float64"):
        depth.encode(replace(edited, depth=edited.depth.astype(float)), encoding)
    with pytest.raises(ValueError, match="mask must have the shape"):
        depth.encode(replace(edited, mask=edited.mask.T), encoding)


def test_points_off_their_rays_are_not_dropped_silently(scene):
    with pytest.raises(ValueError, match="force_projection must stay on"):
        depth.encode(depth.finish(scene[0], force_projection=False), "boundpack")


def digest(decoded):
    return hashlib.sha256(b"".join(getattr(decoded, it).tobytes() for it in NAMES)).hexdigest()


def test_the_golden_stream_decodes_to_the_same_bits_and_any_damage_raises(build):
    body = (FOLDER / "motorcycle.bpd").read_bytes()
    assert digest(depth.decode(body)) == (FOLDER / "motorcycle.sha256").read_text()
    for at in range(len(body)):
        for data in body[:at], body[:at] + bytes([body[at] ^ 1 << at % 8]) + body[at + 1 :]:
            with pytest.raises(bp.Error):
                depth.decode(data, threads=1)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (b"Internal Server Error", "it begins b'Internal"),
        (b'{"detail": "no"}', "no proper 'npz'"),
        (b'{"npz": ', "JSON is damaged"),
        (wire.npz({"depth": np.ones((2, 2))}), "no proper 'intrinsics'"),
        (wire.png(np.ones((2, 2), "u2")), "does not describe its camera"),
    ],
    ids=lambda it: it if isinstance(it, str) else "",
)
def test_another_body_is_refused(body, message):
    with pytest.raises(bp.CorruptStreamError, match=message):
        depth.decode(body)


@pytest.mark.parametrize("projected", [True, False])
def test_a_decoded_archive_knows_whether_its_points_are_projected(projected):
    response = depth.respond(scenes.prediction(CANVAS), force_projection=projected)
    assert depth.decode(response.body).projected == projected


@pytest.mark.parametrize("encoding", depth.ENCODINGS)
def test_a_response_has_the_size_that_is_asked_for(encoding):
    prediction = scenes.prediction(CANVAS, (3024, 4032))
    wanted = depth.finish(scenes.prediction(CANVAS, (250, 333)))
    found = depth.decode(depth.respond(prediction, encoding, size="model").body)
    np.testing.assert_allclose(found.points, wanted.points, atol=0.00101)
    small = depth.decode(depth.respond(prediction, encoding, size=100).body)
    assert small.depth.shape == (75, 100) and np.array_equal(small.intrinsics, found.intrinsics)


@pytest.mark.parametrize("encoding", ["npz", "json"])
@pytest.mark.parametrize("fields", [["depth"], ["normal", "points"], ["mask", "depth"]])
def test_an_archive_holds_the_fields_that_are_asked_for(scene, encoding, fields):
    prediction, truth = scene
    for write, given in (depth.respond, prediction), (depth.encode, truth):
        body = write(given, encoding, fields=fields).body
        archive = body if encoding == "npz" else base64.b64decode(json.loads(body)["npz"])
        assert {*np.load(io.BytesIO(archive))} == {*fields, "intrinsics", "metric_scale"}
        decoded = depth.decode(body)
        assert (decoded.normal is not None) == ("normal" in fields) and decoded.projected
        for name in ("points", "depth", "mask"):
            assert np.array_equal(getattr(decoded, name), getattr(truth, name))


def test_fields_leave_out_normals_or_depth(scene):
    assert depth.decode(depth.respond(scene[0], "boundpack", fields="depth").body).normal is None
    body = depth.respond(scene[0], fields=["normal"]).body
    assert np.array_equal(wire.read_npz(body)["normal"], scene[1].normal)
    with pytest.raises(bp.UnsupportedStreamError, match="neither depth nor points"):
        depth.decode(body)


@pytest.mark.parametrize("encoding", ["npz", "json", "boundpack"])
@pytest.mark.parametrize("error", [1e-9, 1e-4, 2**-7, 0.5])
def test_a_relative_error_holds_near_and_far(encoding, error):
    depths = np.geomspace(1e-3, 1e4, 6000, dtype="f4").reshape(60, 100)
    depths[0, :5] = 1e-42, 3e-39, np.finfo("f4").max, np.nan, 0
    prediction = depth.Prediction(depth=depths, fov=60)
    truth = depth.finish(prediction)
    for write, given in (depth.respond, prediction), (depth.encode, truth):
        found = depth.decode(body := write(given, encoding, relative_error=error).body)
        assert np.array_equal(found.mask, truth.mask) and truth.mask.sum() == 5998
        np.testing.assert_allclose(found.depth.astype(float), truth.depth, rtol=error)
        if encoding != "boundpack":
            np.testing.assert_allclose(found.points.astype(float), truth.points, rtol=error)
        assert error < 1e-3 or len(body) < 0.7 * len(write(given, encoding, depth_error=0).body)


def test_with_both_errors_the_larger_holds():
    depths = np.random.default_rng(0).uniform(0.1, 10, (60, 100)).astype("f4")
    prediction = depth.Prediction(depth=depths, fov=60)
    body = depth.respond(prediction, "boundpack", depth_error=0.02, relative_error=0.01).body
    misses = np.abs(depth.decode(body).depth - depths.astype(float))
    assert (misses <= np.maximum(0.02, 0.01 * depths)).all() and misses.max() > 0.05


@pytest.mark.parametrize("encoding", ["npz", "json", "png"])
def test_a_level_changes_only_the_size(encoding):
    prediction = scenes.prediction((90, 120), (90, 120))
    truth = depth.finish(prediction)
    for write, given in (depth.respond, prediction), (depth.encode, truth):
        bodies = [write(given, encoding, level=it).body for it in (0, 1, 9)]
        assert len(bodies[0]) > len(bodies[1]) > len(bodies[2])
        assert len({depth.decode(it).points.tobytes() for it in bodies}) == 1
    if encoding == "npz":
        assert np.array_equal(np.load(io.BytesIO(bodies[0]))["points"], truth.points)
    elif encoding == "png":
        assert np.array_equal(*(Image.open(io.BytesIO(it)) for it in bodies[::2]))


@pytest.mark.parametrize("encoding", depth.ENCODINGS)
@pytest.mark.parametrize("level", [0, 1])
def test_chunks_make_up_the_same_body(scene, encoding, level):
    whole = depth.respond(scene[0], encoding, level=level)
    chunks, length, *rest = depth.respond_in_chunks(scene[0], encoding, level=level)
    chunks = list(chunks)
    assert all(type(it) is bytes and 0 < len(it) <= 1 << 20 for it in chunks)
    assert (b"".join(chunks), *rest) == whole and length == len(whole.body)


def test_chunks_are_neither_copied_nor_kept(scene):
    tracemalloc.start()
    try:
        response = depth.respond_in_chunks(scene[0], size=(1000, 1500), threads=1)
        for _ in response.chunks:
            left = tracemalloc.get_traced_memory()[0]
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert response.length < peak < 1.3 * response.length and left < 0.1 * response.length


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fields": []}, "fields must be some of"),
        ({"fields": ["colour"]}, "fields must be some of"),
        ({"fields": ["normal"]}, "which the model did not give"),
        ({"fields": ["normal"], "encoding": "png"}, "'png' cannot hold"),
        ({"relative_error": 0.01, "encoding": "png"}, "no relative_error"),
        ({"relative_error": float("nan")}, "from 0 to 0.5"),
        ({"level": 10}, "level must be at most 9"),
        ({"size": "large"}, "size must be 'photo'"),
        ({"size": 0}, "size must be at least 1"),
        ({"size": (9000, 9000)}, r"at most 2\^26 pixels"),
    ],
)
def test_a_bad_option_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        depth.respond(depth.Prediction(np.ones((3, 5, 3))), **options)


if __name__ == "__main__":
    FOLDER.mkdir()
    body = depth.respond(scenes.prediction((12, 18), (12, 18)), "boundpack").body
    (FOLDER / "motorcycle.bpd").write_bytes(body)
    (FOLDER / "motorcycle.sha256").write_text(digest(depth.decode(body)))
