"""Folders and outputs behind URLs, on fsspec's file system in memory."""

import io
import os
from itertools import count
from pathlib import Path

import fsspec
import h5py
import numpy as np
import pytest
import rasterio
import zarr

import boundpack as bp
from boundpack import cli, remote
from boundpack.datasets.folders import size_on_disk
from boundpack.remote.client import Client

MEMORY = fsspec.filesystem("memory")
X = np.arange(24.0).reshape(4, 6)
OLD = {"zarr.json": b"old root", "a/c/0": b"old 0", "a/c/1": b"old 1"}
NEW = {"zarr.json": b"new root", "a/c/0": b"new 0", "b/c/0": b"new 1"}
STORE = "memory://b/out.zarr"


@pytest.fixture(autouse=True)
def _empty_memory(monkeypatch):
    monkeypatch.setattr(MEMORY.__class__, "store", {})
    monkeypatch.setattr(MEMORY.__class__, "pseudo_dirs", [""])


def held(folder="/b/"):
    keys = (it for it in MEMORY.store if it.startswith(folder))
    return {it.removeprefix(folder): MEMORY.cat_file(it) for it in keys}


def store_h5(path, name):
    with h5py.File(buffer := io.BytesIO(), "w") as file:
        file[name] = X
    MEMORY.pipe_file(path, buffer.getvalue())


def write(files, overwrite=False, midway=lambda: None):
    with remote.writing_folder(STORE, overwrite) as put:
        for key, data in files.items():
            put(key, data)
        midway()


def test_a_folder_is_joined_by_the_rules_of_a_local_one(run):
    for path, name in (
        ("a [1]*.h5", "a"),
        ("deep/b #?%41é.h5", "b"),
        (".boundpack-1.partial", "c"),
    ):
        store_h5(f"/b/in/{path}", name)
    MEMORY.pipe_file("/b/in/.DS_Store", b"junk")
    MEMORY.pipe_file("/b/in/deep/notes.txt", b"text")
    store_h5("/b/in/.trash/d.h5", "d")
    line = "compress memory://b/in/ out.h5"
    assert ".trash" in run(line, fails=True)
    assert "notes.txt" in run(f"{line} --exclude .trash", fails=True)
    run(f"{line} --exclude .trash --exclude deep/notes.txt")
    with h5py.File("out.h5") as file:
        assert {"a", "b", "c", "d"} & {*file} == {"a", "b"} and (file["b"][...] == X).all()
    everything = sum(map(len, held().values()))
    assert size_on_disk(["memory://b/in", "memory://b/in/deep/notes.txt"]) == everything


def test_sidecars_are_read_with_their_image(run):
    pixels = np.arange(12, dtype="u1").reshape(1, 3, 4)
    place = rasterio.Affine(2, 0, 10, 0, -2, 50)
    shape = {"width": 4, "height": 3, "count": 1, "dtype": "uint8", "transform": place}
    os.mkdir("in")
    with rasterio.open("in/a.tif", "w", "GTiff", profile="BASELINE", tfw=True, **shape) as file:
        file.write(pixels)
    for path in Path("in").iterdir():
        MEMORY.pipe_file(f"/b/in/{path.name}", path.read_bytes())
    assert "input itself" in run("compress memory://b/in/a.tif memory://b/in/a.tfw -f", fails=True)
    run("compress memory://b/in out.h5")
    run("decompress out.h5 back.tif")
    with rasterio.open("back.tif") as file:
        assert file.transform == place and (file.read() == pixels).all()


@pytest.mark.parametrize("name", ["out.bpk", "out.nc", "out.zarr"])
def test_an_output_is_replaced_only_by_force(run, name):
    np.save("x.npy", X), np.save("y.npy", -X)
    run(f"compress x.npy memory://b/{name}")
    assert "exists" in run(f"compress y.npy memory://b/{name}", fails=True)
    assert "input itself" in run(f"compress memory:///b/{name}/ memory://b/{name} -f", fails=True)
    run(f"compress y.npy memory://b/{name} -f")
    run(f"decompress memory://b/{name} memory://back.npy")
    assert (np.load(io.BytesIO(MEMORY.cat_file("/back.npy"))) == -X).all()
    assert all(it.startswith(name) and ".boundpack-" not in it for it in held())


def test_what_no_force_replaces(run):
    np.save("x.npy", X)
    zarr.create_array("memory://b/in.zarr", name="v", data=X)
    MEMORY.pipe_file("/b/papers.zarr/thesis", b"years")
    MEMORY.pipe_file("/b/file.zarr", b"one")
    store_h5("/b/last.h5", "v")
    before = held()
    for line, cause in {
        "x.npy memory://b/papers.zarr": "other than a Zarr store",
        "x.npy memory://b/file.zarr": "Not a directory",
        "x.npy memory://b/in.zarr --format bpk": "Is a directory",
        "memory://b/in.zarr memory://b/in.zarr/v/x.nc": "inside the input",
        "memory://b/in.zarr/v memory://b/in.zarr": "holds the input",
        "x.npy memory://b/in.zarr memory://b/last.h5": "not boundpack's work",
        "x.npy zip://x.nc::memory://b/all.zip --format bpk": "can only be read",
    }.items():
        assert cause in run(f"compress {line} -f", fails=True)
    assert held() == before


def test_a_sharded_store_is_verified_by_url(run):
    np.save("x.npy", X)
    run(f"compress x.npy {STORE} --abs-error 0.1 --chunks phony_dim_0=1 --shards phony_dim_0=2")
    run(f"verify {STORE}")
    assert np.abs(zarr.open_array(f"{STORE}/data")[...] - X).max() <= 0.1
    MEMORY.rm_file("/b/out.zarr/data/c/1/0")
    assert "lost" in run(f"verify {STORE}", fails=True)


def test_other_writers_take_urls(tmp_path):
    bp.save("memory://b/x.bpk", X)
    bp.save((tmp_path / "x.bpk").as_uri(), X)
    assert held() == {"x.bpk": bp.compress(X)} == {"x.bpk": (tmp_path / "x.bpk").read_bytes()}


class Killed(BaseException):
    pass


def fail_from(monkeypatch, first, last, error):
    """Those of the requests that change anything, by their numbers."""
    numbers, failed = count(), []

    def failing(method):
        def call(self, *arguments, **keywords):
            if first <= next(numbers) <= last:
                failed.append(method)
                raise error
            return method(self, *arguments, **keywords)

        return call

    for name in ("write", "copy_from", "delete", "remove"):
        monkeypatch.setattr(Client, name, failing(getattr(Client, name)))
    return failed


@pytest.mark.parametrize("before", [{}, OLD])
@pytest.mark.parametrize("is_killed", [False, True])
def test_a_failure_at_any_step_costs_no_store(before, is_killed):
    for step in count():
        MEMORY.store.clear()
        for key, data in before.items():
            MEMORY.pipe_file(f"/b/out.zarr/{key}", data)
        with pytest.MonkeyPatch.context() as patch:
            error = Killed() if is_killed else OSError("full")
            failed = fail_from(patch, step, np.inf if is_killed else step, error)
            try:
                write(NEW, overwrite=True)
            except (Killed, OSError):
                assert failed
        if not failed:
            break
        left = held("/b/out.zarr/")
        if "zarr.json" in left or not is_killed:
            left.pop(remote.UNFINISHED, None)
            assert left in (before, NEW)
            assert is_killed or left == NEW or len(held()) == len(before)
        else:
            assert not left or remote.state_of(STORE) == "unfinished"
        with pytest.raises(ZeroDivisionError):  # the next job puts things right, even if it fails
            write({"junk": b""}, overwrite=True, midway=lambda: 1 / 0)
        left = held("/b/out.zarr/")
        assert left in (before, NEW) and len(held()) == len(left)
    assert held("/b/out.zarr/") == NEW and len(held()) == len(NEW) and step > 6


def test_of_two_jobs_the_later_one_wins():
    with pytest.raises(OSError, match="another job"):
        write({"zarr.json": b"old root"}, midway=lambda: write(NEW))
    assert held("/b/out.zarr/") == NEW and len(held()) == len(NEW)


def test_unfinished_outputs_are_no_inputs(run):
    store_h5("/b/in/a.h5", "a")
    MEMORY.pipe_file(f"/b/in/out.zarr/{remote.UNFINISHED}", b"")
    MEMORY.pipe_file("/b/in/out.zarr/a/c/7", b"stale")
    zarr.create_array(".boundpack-0123.partial", data=X)
    for source in (".boundpack-0123.partial/", "memory://b/in/out.zarr"):
        assert "unfinished" in run(f"decompress {source} x.nc", fails=True)
        assert "unfinished" in run(f"compress {source} x.nc", fails=True)
    run("compress memory://b/in memory://b/in/out.zarr")
    assert (zarr.open_array("memory://b/in/out.zarr/a")[...] == X).all()
    assert not {"a/c/7", remote.UNFINISHED} & {*held("/b/in/out.zarr/")}


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("https://me:pass@host:8/a b.nc?key=1&sig=2", "https://host:8/a b.nc"),
        ("https://token@host/a.nc", "https://host/a.nc"),
        ("sftp://me:p/a@ss@host/a.nc", "sftp://host/a.nc"),
        ("zip://a.nc::https://me:pass@host/all.zip?sig=2", "zip://a.nc::https://host/all.zip"),
        *[(it, it) for it in ("s3://b/a:b@c?d#e", "http://host:80/a@b", "abfs://box@account/a")],
    ],
)
def test_credentials_are_not_shown(url, shown):
    assert remote.shown(url) == shown
    text = "of {}: more".format
    assert remote.without_credentials(text(url.replace(" ", ""))) == text(shown.replace(" ", ""))


def test_a_store_of_ours_is_known_without_a_coded_variable(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "ab":
        with h5py.File(f"{name}.h5", "w") as file:
            file[name] = [b"text"]
    for target in ("m.nc", "m.h5", "m.zarr"):
        assert not any(cli.run(["compress", "a.h5", "b.h5", target, "-f"]) for _ in range(2))
        assert not cli.run(["decompress", target, f"plain{target}"])
        assert cli.run(["compress", "a.h5", "b.h5", f"plain{target}", "-f"])
