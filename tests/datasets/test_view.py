"""The server of `boundpack view`. js/test/ has the tests of its page."""

import http.client
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import xarray as xr
from support import smooth

import boundpack as bp
from boundpack.cli import run

X = smooth((6, 40, 50))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("view")
    dataset = xr.Dataset({"t": (("z", "y", "x"), X)}, {"z": list("abcdef")})
    dataset.to_netcdf(folder / "x.nc")
    bp.compress_dataset(dataset, folder / "x.zarr", abs_error=0.01, chunks={"z": 2})
    (folder / "secret").write_text("secret")
    return folder


@pytest.fixture(scope="module")
def port(folder):
    words = ["view", "x.zarr", "--original", "x.nc", "--no-browser"]
    command = [sys.executable, "-m", "boundpack", *words]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as server:
        yield int(re.search(r"http://127\.0\.0\.1:(\d+)/", server.stdout.readline())[1])
        server.terminate()


def get(port, path, **headers):
    connection = http.client.HTTPConnection("127.0.0.1", port)
    try:
        connection.request(
            "GET", path, headers={k.replace("_", "-"): v for k, v in headers.items()}
        )
        response = connection.getresponse()
        return response.status, response.read()
    finally:
        connection.close()


@pytest.fixture(scope="module")
def variable(port):
    return json.loads(get(port, "/catalogue.json")[1])["variables"][0]


def test_chunks_go_as_they_are_stored_and_the_original_as_values(port, folder, variable):
    chunks, original = (variable[it]["store"]["url"] for it in ("grid", "original"))
    stored = (folder / "x.zarr/t/c/1/0/0").read_bytes()
    assert get(port, f"/{chunks}1.0.0") == (200, stored)
    assert get(port, f"/{chunks}1.0.0", Range="bytes=5-9") == (206, stored[5:10])
    assert get(port, f"/{chunks}1.0.0", Range=f"bytes={len(stored)}-")[0] == 416
    assert get(port, f"/{original}?box=2,3,0,40,7,9")[1] == X[2, :, 7:9].astype("<f8").tobytes()
    assert get(port, f"/{variable['coordinates'][0]['labels']}?box=2,3") == (200, b"c")


@pytest.mark.parametrize(
    "path",
    [
        *("/secret", "/../secret", "/%2e%2e/secret", "/x.nc", "/file", "/x.zarr/zarr.json"),
        *(
            "/../lib/libboundpack.so",
            "/types",
            "/models/0",
            "/0/chunks/99/0.0.0",
            "/0/chunks/0/9.0.0",
        ),
        *(
            "/0/values/0?box=0,7,0,1,0,1",
            "/0/values/0?box=-1,1,0,1,0,1",
            "/0/values/0?box=x",
            "/0/values/0",
        ),
    ],
)
def test_nothing_else_is_served(port, path):
    status, content = get(port, path)
    assert status in (404, 422) and content != b"secret" and len(content) < 100


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "example.org"},
        {"Host": "localhost.example.org"},
        {"Origin": "http://example.org"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec_Fetch_Site": "cross-site"},
        {"Sec_Fetch_Site": "same-site", "Sec_Fetch_Dest": "document"},
    ],
)
def test_other_hosts_and_origins_are_refused(port, headers):
    assert get(port, "/catalogue.json", **headers)[0] == 403


def test_a_tunnel_and_a_link_to_the_page_are_not(port):
    assert get(port, "/catalogue.json", Host="localhost:9", Origin="http://localhost:9")[0] == 200
    assert get(port, "/", Sec_Fetch_Site="cross-site", Sec_Fetch_Dest="document")[0] == 200


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux lists its sockets")
def test_it_listens_on_loopback_alone(port):
    rows = [it.split() for it in Path("/proc/net/tcp").read_text().splitlines()]
    assert [it[1] for it in rows if it[1].endswith(f":{port:04X}") and it[3] == "0A"] == [
        f"0100007F:{port:04X}"
    ]


@pytest.mark.skipif(sys.platform != "linux" or os.getuid(), reason="it takes root on Linux")
@pytest.mark.parametrize("host", ["127.0.0.1", "::ffff:127.0.0.1"])
def test_another_user_of_the_machine_is_refused(port, host):
    if ":" in host and not Path("/proc/net/tcp6").exists():
        pytest.skip("the system has no IPv6")
    request = "printf 'GET / HTTP/1.0\\nHost: localhost\\n\\n'"
    ask = ["bash", "-c", f"exec 3<>/dev/tcp/{host}/{port}; {request} >&3; cat <&3"]
    assert subprocess.check_output(ask).startswith(b"HTTP/1.1 200")
    assert subprocess.check_output(ask, user=65534, cwd="/").endswith(b"the user who started it")


def test_a_reload_shows_the_file_as_it_is_now(port, folder, variable):
    old, new = folder / "x.zarr", folder / "new.zarr"
    bp.compress_dataset(folder / "x.nc", new, abs_error=0.05)
    old.rename(folder / "old.zarr"), new.rename(old)
    try:
        now = json.loads(get(port, "/catalogue.json")[1])["variables"][0]
        assert (variable["bound"], now["bound"]) == ("abs_error 0.01", "abs_error 0.05")
        chunk = get(port, f"/{now['grid']['store']['url']}0.0.0")[1]
        assert chunk == (old / "t/c/0/0/0").read_bytes()
    finally:
        old.rename(new), (folder / "old.zarr").rename(old)


def test_a_missing_file_and_a_taken_port_end_the_command(port, folder, capsys):
    assert run(["view", str(folder / "none.bpk"), "--no-browser"]) == 1
    assert "none.bpk" in capsys.readouterr().err
    assert run(["view", str(folder / "x.zarr"), "--no-browser", "--port", str(port)]) == 1
    assert "is taken" in capsys.readouterr().err


def test_config_names_the_module(capsys):
    assert run(["config", "--js"]) == 0
    module = Path(capsys.readouterr().out.strip())
    assert "decompress" in module.read_text() and module.with_suffix(".wasm").exists()
