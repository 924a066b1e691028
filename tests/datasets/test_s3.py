"""Inputs and outputs on a real S3 server."""

import io
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import closing
from pathlib import Path

import h5py
import numpy as np
import pytest
import xarray as xr
from s3 import BUCKET, SECRET, connect, free_ports

import boundpack as bp
from boundpack import cli, remote
from boundpack.remote import retrying
from boundpack.remote import s3 as requests

URL = f"s3://{BUCKET}"
X = np.random.default_rng(0).normal(size=(12, 16, 16)).astype("f4")
ODD = "a b#c?d*[e]%41é+&"


def write_series(path, start=0):
    xr.Dataset({"t": (("time", "y", "x"), X)}, {"time": start + np.arange(12)}).to_netcdf(path)


def read(key):
    """With Zarr's own store."""
    with xr.open_zarr(f"{URL}/{key}", chunks=None) as dataset:
        return dataset.t.values


def intercept(monkeypatch, how):
    """`how` takes a request's name, and a function that sends it."""
    send = requests.S3Client._send
    monkeypatch.setattr(
        requests.S3Client,
        "_send",
        lambda self, method, **fields: how(method, lambda: send(self, method, **fields)),
    )


def test_listings_are_paged_and_fresh(s3):
    names = [f"{number:04}" for number in range(1010)]
    assert not list(remote.entries(f"{URL}/many"))
    s3.touch(f"many/{it}" for it in names)
    s3.touch(["many/z/last", "many-more"])
    assert sorted(it.name for it in remote.entries(f"{URL}/many")) == [*names, "z"]
    assert [it.name for it in remote.files_below(f"{URL}/many")] == [*names, "z/last"]
    remote.remove(f"{URL}/many")
    assert s3.keys("many") == ["-more"]


@pytest.mark.parametrize("fault", ["bucket", "credentials", "does not answer", "no keys in a URL"])
def test_a_wrong_address_or_key_fails_in_one_line(s3, run, monkeypatch, fault):
    monkeypatch.setattr(retrying, "FIRST_CONTACT_SECONDS", 0)
    monkeypatch.setattr(retrying, "_answering", set())
    url = {"bucket": "s3://absent", "no keys in a URL": f"s3://me:{SECRET}@{BUCKET}"}.get(
        fault, URL
    )
    if fault == "credentials":
        connect(monkeypatch, s3.port, secret="wrong")
    elif fault == "does not answer":
        connect(monkeypatch, *free_ports(1))
    np.save("x.npy", X)
    for line in (f"x.npy {url}/x.zarr", f"x.npy {url}/x.bpk", f"{url}/x.nc x.zarr"):
        said = run(f"compress {line}", fails=True)
        assert fault in said and said.count("\n") == 1 and SECRET not in said
    assert [it["Name"] for it in s3.client.list_buckets()["Buckets"]] == [BUCKET]


def test_odd_keys_and_folder_markers(s3, run):
    for number, name in enumerate((f"{ODD}.nc", f"{ODD}/::*.nc")):
        write_series("in.nc", 12 * number)
        s3.put(f"odd/in/{name}", Path("in.nc").read_bytes())
    for marker in ("odd/in/", f"odd/in/{ODD}/", f"odd/in/{ODD}_$folder$", "odd/out/*.zarr/"):
        s3.put(marker)
    s3.put("odd/out/other.zarr", b"kept")
    for name in ("*.zarr", "*.zarr", f"{ODD}.nc"):
        assert not cli.run(["compress", "-f", f"{URL}/odd/in", f"{URL}/odd/out/{name}"])
    names = {it.partition("/")[0] for it in s3.keys("odd/out/")}
    assert names == {"*.zarr", "other.zarr", f"{ODD}.nc"}
    assert not cli.run(["decompress", f"{URL}/odd/out/*.zarr", f"{URL}/odd/back.h5"])
    with h5py.File(io.BytesIO(s3.get("odd/back.h5"))) as file:
        assert (file["t"][...] == np.tile(X, (2, 1, 1))).all()


def test_a_job_outlasts_a_restart(s3, tmp_path):
    write_series(tmp_path / "in.nc")
    remote.upload(tmp_path / "in.nc", f"{URL}/restart/in.nc")
    remote.put(f"{URL}/restart/large", large := os.urandom(1 << 20) * 15)
    restarted = []

    def restart(fraction):
        if fraction > 0.2 and not restarted:
            s3.restart()
            restarted.append(fraction)

    with closing(remote.blocks(f"{URL}/restart/large")) as blocks:
        first = next(blocks)
        how = {"chunks": {"time": 1}, "threads": 1, "progress": restart}
        bp.compress_dataset(f"{URL}/restart/in.nc", f"{URL}/restart/out.zarr", **how)
        assert restarted and first + b"".join(blocks) == large
    assert (read("restart/out.zarr") == X).all()
    assert not [it for it in s3.keys("restart/") if ".boundpack-" in it]


def test_a_read_goes_on_only_with_the_same_version(s3, monkeypatch):
    s3.put("version", b"a" * 30)
    monkeypatch.setattr(requests, "BLOCK_BYTES", 10)
    body = requests.S3Client._body

    def breaking(*arguments):
        with closing(body(*arguments)) as replies:
            yield next(replies)
        raise ConnectionResetError

    monkeypatch.setattr(requests.S3Client, "_body", breaking)
    blocks, version = remote.blocks(f"{URL}/version"), remote.stat(f"{URL}/version")
    assert next(blocks) == next(blocks) == b"a" * 10
    s3.put("version", b"b" * 30)
    with pytest.raises(OSError, match="replaced"):
        next(blocks)
    monkeypatch.setattr(requests.S3Client, "_body", body)
    with pytest.raises(OSError, match="replaced"):
        remote.read_ranges(f"{URL}/version", [(3, 5)], version)


@pytest.mark.parametrize("size", [10, 6 << 20])
def test_a_conditional_write_knows_its_own_work(s3, monkeypatch, size):
    monkeypatch.setattr(requests, "PART_BYTES", 5 << 20)
    lost = []

    def lose_a_reply(method, send):
        reply = send()
        if method in ("put_object", "complete_multipart_upload") and not lost:
            lost.append(method)
            raise ConnectionResetError
        return reply

    intercept(monkeypatch, lose_a_reply)
    remote.put(f"{URL}/once/{size}", b"a" * size, overwrite=False)
    with pytest.raises(FileExistsError):
        remote.put(f"{URL}/once/{size}", b"b" * size, overwrite=False)
    assert lost and s3.get(f"once/{size}") == b"a" * size and not s3.uploads()


@pytest.mark.parametrize("step", ["create_multipart_upload", "upload_part"])
def test_an_interrupted_upload_leaves_no_parts(s3, monkeypatch, step):
    monkeypatch.setattr(requests, "PART_BYTES", 5 << 20)
    once = threading.Lock()

    def interrupt(method, send):
        if method == step and once.acquire(blocking=False):
            time.sleep(0.05)
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        return send()

    intercept(monkeypatch, interrupt)
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)  # background jobs ignore it
    with pytest.raises(KeyboardInterrupt):
        remote.put(f"{URL}/parts/x", bytes(6 << 20))
    signal.signal(signal.SIGINT, usual)
    assert not s3.uploads() and not s3.keys("parts/")


def test_killed_and_failed_jobs(s3, run):
    write_series("in.nc")
    program = (
        "import os, sys, time\n"
        "from boundpack import remote\n"
        "with remote.writing_folder(sys.argv[1], False) as put:\n"
        "    put('zarr.json', b'{}'), put('t/c/1/0/0', b'stale')\n"
        "    while not remote.is_file(sys.argv[1] + '/t/c/1/0/0'): time.sleep(0.01)\n"
        "    os.kill(os.getpid(), 9)"
    )
    assert subprocess.run([sys.executable, "-c", program, f"{URL}/kill/o.zarr"]).returncode == -9
    assert "t/c/1/0/0" in (keys := s3.keys("kill/o.zarr/")) and "zarr.json" not in keys
    assert "unfinished" in run(f"decompress {URL}/kill/o.zarr x.nc", fails=True)
    run(f"compress in.nc {URL}/kill/o.zarr")
    keys = s3.keys("kill/")
    assert not [it for it in keys if ".boundpack-" in it or "t/c/1" in it]

    def interrupt(fraction):
        if fraction > 0.5:
            raise KeyboardInterrupt

    for name in ("o.zarr", "new.zarr", "new.nc"):
        with pytest.raises(KeyboardInterrupt):
            how = {
                "abs_error": 0.1,
                "chunks": {"time": 1},
                "overwrite": True,
                "progress": interrupt,
            }
            bp.compress_dataset("in.nc", f"{URL}/kill/{name}", **how)
    assert s3.keys("kill/") == keys and (read("kill/o.zarr") == X).all()


def test_a_tree_is_archived_through_a_restart(s3, run, monkeypatch):
    write_series("in.nc")
    s3.put(f"tree/{ODD}/a.nc", Path("in.nc").read_bytes())
    s3.put("tree/notes", b"text")
    Path("recipe.toml").write_text('[[rule]]\nmatch = "*"\nabs_error = 0.1\n')
    restarted = []

    def restart(method, send):
        reply = send()
        if method == "put_object" and not restarted:
            s3.restart()
            restarted.append(method)
        return reply

    intercept(monkeypatch, restart)
    run(f"archive {URL}/tree {URL}/archive --recipe recipe.toml --jobs 1")
    run(f"verify {URL}/archive")
    run(f"restore {URL}/archive {URL}/plain --jobs 1")
    assert restarted and s3.keys("plain/") == s3.keys("tree/") and s3.get("plain/notes") == b"text"
    with h5py.File(io.BytesIO(s3.get(f"plain/{ODD}/a.nc"))) as file:
        assert np.abs(file["t"][...] - X).max() <= 0.1
    s3.put("archive/notes", b"test")
    assert "notes" in run(f"verify {URL}/archive", fails=True)
