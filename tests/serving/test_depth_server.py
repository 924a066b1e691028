"""The example server, over loopback."""

import runpy
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx
import numpy as np
import onnx
import pytest
import scenes
import uvicorn
from support import ROOT

from boundpack import depth, wire

SERVER = runpy.run_path(str(ROOT / "examples/depth_server.py"))
CANVAS = 250, 400


@contextmanager
def serving(model, **options):
    limits = {"max_bytes": 2_000_000, "max_pixels": 1_000_000}
    app = SERVER["create_app"](model, CANVAS, **limits | options)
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
        (photo(), "size=1.5", 400, "size must be photo, model"),
        (photo(), "apply_mask=maybe", 400, "apply_mask must be true or false"),
        ('{"image": "\U0001f4f7"}'.encode(), "", 400, "plain ASCII"),
        (photo(), "size=1,2,3", 422, "two integers"),
        (photo(), "size=8000,8000", 413, "bytes of memory"),
        (photo(), "size=1,20000000", 413, "bytes of memory"),
        (wire.json_body({"image": photo(), "encoding": "x" * 999_999}), "", 400, "longer than 100"),
        (photo(), "fields=colour", 422, "fields must be some of"),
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


def test_a_form_carries_the_photo_and_the_options(client):
    form = {"fields": "depth,mask", "size": "100", "apply_mask": "false", "level": "0"}
    answer = client.post("/depth", files={"image": photo()}, data=form).raise_for_status()
    arrays = wire.read_npz(answer.content)
    assert [*arrays] == ["depth", "mask", "intrinsics", "metric_scale"]
    assert np.isfinite(arrays["depth"]).all() and not arrays["mask"].all()
    assert arrays["depth"].shape == (67, 100) and len(answer.content) > 5 * 6700
    options = {"fields": ["depth", "mask"], "size": [67, 100], "apply_mask": False, "level": 0}
    body = wire.json_body({"image": photo(), **options})
    assert client.post("/depth", content=body).content == answer.content


@pytest.mark.parametrize(
    ("request_", "status", "cause"),
    [
        ({"files": {"image": (None, "photo.png")}}, 400, "needs a file"),
        ({"files": {"image": photo(), "other": photo()}}, 400, "Too many files"),
        ({"files": {"image": bytes(2_000_000)}}, 413, "larger than 2,000,000 bytes"),
        ({"content": b"x", "headers": {"content-type": "multipart/form-data"}}, 400, "boundary"),
        (
            {"content": b"xyz", "headers": {"content-type": "multipart/form-data; boundary=b"}},
            400,
            "",
        ),
    ],
)
def test_a_bad_form_is_told_why(client, request_, status, cause):
    answer = client.post("/depth", **request_)
    assert answer.status_code == status and cause in answer.text


def test_a_large_photo_is_answered_at_the_model_s_resolution(outputs):
    large = wire.png(np.zeros((1500, 2223), "u1"))
    with serving(lambda _: outputs | {"depth": 0}, max_pixels=4_000_000) as client:
        for query, shape in ("", (250, 370)), ("&size=photo", (1500, 2223)):
            answer = client.post(f"/depth?encoding=png{query}", content=large)
            assert depth.decode(answer.content).depth.shape == shape


def test_a_thin_photo_claims_more_memory_than_a_square_one(outputs):
    with serving(lambda _: outputs, max_memory=60e6) as client:
        for shape, status in ((1000, 1000), 200), ((1, 1_000_000), 413):
            answer = client.post("/depth?size=9", content=wire.png(np.zeros(shape, "u1")))
            assert answer.status_code == status


def test_a_model_of_disparity_gets_its_normalised_input_and_the_request_s_fov():
    with serving(lambda pixels: {"disparity": pixels[:, 0]}, mean=-1, std=4) as client:
        found = depth.decode(client.post("/depth?fov=90", content=photo(255)).content)
        assert (found.depth == 2).all() and found.intrinsics[0, 0] == 0.5
        answer = client.post("/depth", content=photo())
        assert answer.status_code == 422 and "needs fov" in answer.text


@pytest.mark.parametrize(
    ("limit", "cause"), [({"max_requests": 2}, "2 requests"), ({"max_memory": 55e6}, "memory")]
)
def test_beyond_its_limits_it_answers_503_and_then_recovers(outputs, limit, cause):
    inside, may_end = threading.Semaphore(0), threading.Event()

    def model(_):
        inside.release()
        may_end.wait(60)
        return outputs

    with serving(model, workers=3, **limit) as client, ThreadPoolExecutor(2) as pool:
        first = [pool.submit(client.post, "/depth", content=photo()) for _ in range(2)]
        assert inside.acquire(timeout=60) and inside.acquire(timeout=60)
        refused = client.post("/depth", content=photo())
        may_end.set()
        assert refused.status_code == 503 and cause in refused.text
        assert refused.headers["retry-after"] == "1"
        assert [it.result().status_code for it in first] == [200, 200]
        assert client.post("/depth", content=photo()).status_code == 200


def test_no_more_requests_are_worked_on_than_there_are_workers(outputs):
    threads = set()

    def model(_):
        threads.add(threading.get_ident())
        return outputs

    with serving(model, workers=2) as client, ThreadPoolExecutor(8) as pool:
        answers = pool.map(lambda _: client.post("/depth?size=9", content=photo()), range(8))
        assert {it.status_code for it in answers} == {200} and len(threads) <= 2


@pytest.mark.parametrize("stalls_in", ["upload", "download"])
def test_a_client_that_stalls_loses_its_place(outputs, stalls_in):
    body = photo()
    head = f"POST /depth?size=1000,1500 HTTP/1.1\r\nhost: a\r\ncontent-length: {len(body)}\r\n\r\n"
    with (
        serving(lambda _: outputs, max_requests=1, timeout=0.3) as client,
        socket.create_connection(("127.0.0.1", client.base_url.port), 60) as stalled,
    ):
        stalled.sendall(head.encode() + body[: -1 if stalls_in == "upload" else None])
        assert stalled.recv(12)[9:] == (b"408" if stalls_in == "upload" else b"200")
        for _ in range(200):
            if (status := client.post("/depth?size=9", content=body).status_code) != 503:
                break
            time.sleep(0.05)
        assert status == 200
