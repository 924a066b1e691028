"""The encodings of a depth map, and the example server over loopback."""

import base64
import hashlib
import io
import json
import runpy
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace

import httpx
import numpy as np
import onnx
import pytest
import scenes
import uvicorn
from PIL import Image
from support import GOLDEN, ROOT

import boundpack as bp
from boundpack import depth, wire

SERVER = runpy.run_path(str(ROOT / "examples/depth_server.py"))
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


@contextmanager
def serving(model):
    app = SERVER["create_app"](model, CANVAS, max_bytes=2_000_000, max_pixels=1_000_000)
    server = uvicorn.Server(uvicorn.Config(app, log_level="critical", ws="none"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        (thread := threading.Thread(target=server.run, args=([listener],))).start()
        try:
            with httpx.Client(base_url=url, timeout=60, trust_env=False) as client:
                yield client
        finally:
            server.should_exit = True
            thread.join()


@pytest.fixture(scope="module")
def outputs():
    return scenes.model_output(depth.Placement.of(scenes.SIZE, CANVAS))


@pytest.fixture(scope="module")
def client(outputs):
    """Its model reads the metric scale from the photo, so that each answer shows its request."""
    with serving(lambda pixels: outputs | {"metric_scale": 255 * pixels[0, 0, 99, 99]}) as client:
        yield client


def photo(level=1):
    return wire.png(np.full((*scenes.SIZE, 3), level, np.uint8))


def test_concurrent_requests_get_their_own_answers(client):
    def ask(level):
        encoding = depth.ENCODINGS[level % 4]
        if level % 3:
            return client.post("/depth", content=photo(level), params={"encoding": encoding})
        body = wire.json_body({"image": photo(level), "encoding": encoding, "fov": scenes.FOV})
        return client.post("/depth", content=body)

    with ThreadPoolExecutor(6) as pool:
        answers = list(pool.map(ask, levels := range(1, 13)))
    _, metres, known = scenes.motorcycle()
    for level, answer in zip(levels, answers):
        found = depth.decode(answer.raise_for_status().content)
        assert found.intrinsics[0, 0] * scenes.SIZE[1] == pytest.approx(scenes.FOCAL, rel=0.01)
        misses = found.depth[known] / (metres[known] * level / 1.7) - 1
        assert np.median(np.abs(misses)) < 1e-3 and "x-degenerate" not in answer.headers


@pytest.mark.parametrize(
    ("body", "query", "status", "cause"),
    [
        (b"", "", 400, "not an image"),
        (photo()[:-20], "", 400, "cut short"),
        (b'{"image": 3}', "", 400, 'needs "image"'),
        (b'{"image": "!"}', "", 400, "not base64"),
        (b'{"image', "", 400, "JSONDecodeError"),
        (b'{"a":' * 99_999, "", 413, "too many values"),
        (b'{"image": "", "fov": true}', "", 400, "fov must be a number"),
        (photo(), "fov=wide", 400, "fov must be a number"),
        (photo(), "threads=999", 400, "no option 'threads'"),
        (photo(), "fov=200", 422, "from 0.01 to 179.99"),
        (photo(), "encoding=exr", 422, "encoding must be one of"),
        (photo(200), "encoding=png", 422, "does not fit 16 bits"),
        (wire.png(np.zeros((2000, 2000), "u1")), "", 413, "4,000,000 pixels"),
        (bytes(2_000_001), "", 413, "larger than 2,000,000 bytes"),
    ],
    ids=lambda it: it if isinstance(it, str) else "",
)
def test_a_bad_request_is_told_why(client, body, query, status, cause):
    answer = client.post(f"/depth?{query}", content=body)
    assert answer.status_code == status and cause in answer.text


def test_a_request_can_leave_the_normals_out(client):
    answer = client.post("/depth?encoding=boundpack&normal_error=null", content=photo())
    assert depth.decode(answer.content).normal is None


def test_a_model_s_fault_is_not_blamed_on_the_request(client):
    assert client.post("/depth", content=photo(0)).status_code == 500


def test_an_onnx_file_is_served(outputs, tmp_path):
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["": 17]>
        scene (float[1, 3, 250, 400] image) => (float[250, 400, 3] points, float metric_scale) {
            points = Identity(known)
            metric_scale = ReduceMax<keepdims = 0>(image)
        }""")
    model.graph.initializer.append(onnx.numpy_helper.from_array(outputs["points"], "known"))
    onnx.save(model, path := tmp_path / "model.onnx")
    with serving(path) as client:
        found = depth.decode(client.post("/depth", content=photo(51)).content)
    assert found.metric_scale == pytest.approx(0.2) and found.normal is None
    assert found.intrinsics[0, 0] * scenes.SIZE[1] == pytest.approx(scenes.FOCAL, rel=0.01)


@pytest.mark.parametrize("projected", [True, False])
def test_a_decoded_archive_knows_whether_its_points_are_projected(projected):
    response = depth.respond(scenes.prediction(CANVAS), force_projection=projected)
    assert depth.decode(response.body).projected == projected


if __name__ == "__main__":
    FOLDER.mkdir()
    body = depth.respond(scenes.prediction((12, 18), (12, 18)), "boundpack").body
    (FOLDER / "motorcycle.bpd").write_bytes(body)
    (FOLDER / "motorcycle.sha256").write_text(digest(depth.decode(body)))
