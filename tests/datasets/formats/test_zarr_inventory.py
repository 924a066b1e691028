"""With no original, damage to a Zarr store is found. Other programs' work is no damage."""

import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
import zarr
from support import GOLDEN, smooth

import boundpack as bp
from boundpack import cli
from boundpack._util.progress import Progress
from boundpack.adapters.chunks import Settings
from boundpack.datasets.formats import catalogue, zarr_inventory, zarr_records, zarr_shards
from boundpack.datasets.formats.files import Files
from boundpack.datasets.formats.write_source import Chunk, Coding, Feed

pytestmark = pytest.mark.filterwarnings("ignore:Consolidated metadata")

DIMS = ("time", "y", "x")
STORE = Path("s.zarr")


def weather(start=0, steps=6, seed=0):
    t = smooth((steps, 8, 8), seed + start, noise=0.1)
    variables = {"t": (DIMS, t, {"units": "K", "step": 1e-5}), "u": (DIMS, -t), "crs": 0}
    coordinates = {"time": np.arange(start, start + steps), "y": np.arange(8.0) + seed}
    return xr.Dataset(variables, coordinates | {"x": -np.arange(8.0)}, {"title": f"from {start}"})


@pytest.fixture(scope="module")
def stores(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stores")
    for name, seed, more in (("plain", 0, ""), ("other", 1, ""), ("sharded", 0, "--shards time=8")):
        inner = xr.Dataset({"depth": ("z", [1.5, 2.5])})
        xr.DataTree.from_dict({"/": weather(seed=seed), "g": inner}).to_netcdf(folder / "in.nc")
        options = f"--abs-error t=0.01 --abs-error u=0.01 --chunks time=4 {more}".split()
        assert not cli.run(
            ["compress", str(folder / "in.nc"), str(folder / name), "--format", "zarr", *options]
        )
    return folder


@pytest.fixture(params=["plain", "sharded"])
def store(request, stores, run):
    return shutil.copytree(stores / request.param, STORE)


@pytest.fixture
def plain(stores, run):
    return shutil.copytree(stores / "plain", STORE)


def findings(kind="damaged", location=STORE):
    with Files() as files:
        found = zarr_inventory.verify(str(location), files, Progress(), 1)
        return [f"{it.where}: {it.what}" for it in found if it.kind == kind]


def files_of(folder):
    return sorted(it for it in folder.rglob("*") if it.is_file())


def append(**more):
    weather(6, 3).to_zarr(STORE, append_dim="time", **more)


def test_a_whole_store_has_no_findings_and_shows_nothing(store):
    assert not findings() + findings("changed") + findings("unknown")
    assert sorted(zarr.open_group(store, use_consolidated=False)) == sorted(
        [*weather().variables, "g"]
    )
    back = xr.load_dataset(store, engine="zarr")
    assert back.attrs == weather().attrs and abs(back.t - weather().t).max() <= 0.01
    assert sum(it.stat().st_size for it in store.rglob("*.inventory")) < 2000


def test_any_file_flipped_cut_or_lost(store):
    rng = np.random.default_rng(0)
    sharded = zarr.open_array(store / "t").shards
    for file in files_of(store / "t/c" if sharded else store):
        data = file.read_bytes()
        flipped = bytearray(data)
        flipped[rng.integers(len(data))] ^= 1 << rng.integers(8)
        for damaged in (flipped, data[:-1] if rng.integers(2) else None):
            file.unlink() if damaged is None else file.write_bytes(damaged)
            assert findings(), file
        file.write_bytes(data)


@pytest.mark.parametrize(
    ("old", "new", "readable"),
    [(b"1e-05", b"1E-05", True), (b'"K"', b'"J"', True), (b"  6,", b"  7,", False)],
)
def test_flips_that_leave_valid_metadata(plain, run, old, new, readable):
    file = plain / "t/zarr.json"
    file.write_bytes(file.read_bytes().replace(old, new))
    assert len(findings()) == 1
    run("decompress s.zarr out.nc", fails=not readable)


@pytest.mark.parametrize(
    ("source", "target"),
    [
        ("plain/t/c/0/0/0", "t/c/1/0/0"),
        ("plain/u/c/0/0/0", "t/c/0/0/0"),
        ("other/t/c/0/0/0", "t/c/0/0/0"),
        ("plain/x/c/0", "y/c/0"),
        ("other/y/c/0", "y/c/0"),
        (None, "t/c/1/0/0"),
        (None, "y/c/0"),
    ],
)
def test_a_misplaced_or_lost_chunk(plain, stores, run, source, target):
    shutil.copy(stores / source, plain / target) if source else (plain / target).unlink()
    (finding,) = findings()
    assert finding.startswith(target) and ("another place" if source else "lost") in finding
    for location in ("s.zarr", plain.absolute().as_uri(), f"s.zarr/{target[0]}"):
        assert "c/" in run(f"decompress {location} out.nc", fails=True)
    assert target in run("compress s.zarr out.h5", fails=True)


@pytest.mark.parametrize(
    ("name", "appended"), [("crs", True), ("u", False), ("g", True), ("g/depth", False)]
)
def test_a_lost_array_or_group(plain, run, name, appended):
    shutil.rmtree(plain / name)
    if appended:
        weather(6, 3)[["t"]].to_zarr(STORE, append_dim="time", consolidated=False)
    assert f"{name}: it is lost" in findings()
    assert "has lost it" in run("decompress s.zarr out.nc", fails=True)
    run(f"decompress s.zarr out.h5 --exclude {name}" + " --exclude u" * appended)


@pytest.mark.parametrize("name", ["README", "t/c/2/0/0", "t/c/0/old", "g/.zattrs", "crs/c"])
def test_a_surplus_file(plain, name):
    (plain / ".DS_Store").touch()
    (plain / name).parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(plain / "t/c/0/0/0", plain / name)
    (finding,) = findings()
    assert finding.startswith(name)


def test_without_its_inventory_a_store_is_read_with_a_warning(plain, run):
    for file in plain.rglob("*.inventory"):
        file.unlink()
    assert len(findings()) == 2
    with pytest.warns(UserWarning, match="lost its inventory"), Files() as files:
        catalogue.read("s.zarr", files)
    (plain / "t/c/1/0/0").unlink()
    assert len(findings()) == 3


def test_other_programs_may_write(store, run):
    append()
    append(consolidated=False)
    empty = (weather().t[:4] * np.nan).to_dataset().drop_vars(DIMS)
    empty.to_zarr(store, region={"time": slice(0, 4)}, consolidated=False)
    root = zarr.open_group(store, use_consolidated=False)
    root["u"][0, 0], root["y"][0] = 5, 7
    root.create_array("new", data=np.ones(8), dimension_names=["x"])
    assert not findings() and "t: another program has written 3 of its chunks" in findings(
        "changed"
    )
    zarr.consolidate_metadata(store)
    assert not findings() + findings("unknown")
    run("decompress s.zarr out.nc")
    xr.testing.assert_equal(xr.load_dataset("out.nc"), xr.load_dataset(store, engine="zarr"))
    for name, old, new in [("t", b'"K"', b'"J"'), ("", b'"K"', b'"J"'), ("", b"inline", b"inlime")]:
        data = (file := store / name / "zarr.json").read_bytes()
        file.write_bytes(data.replace(old, new))
        assert findings()
        file.write_bytes(data)
    (store / "t/c/0/0/0").unlink()
    assert findings() == ["t/c/0/0/0: a chunk is lost"]


def test_an_edited_attribute_is_named_but_read(plain, run):
    zarr.open_array(plain / "t").attrs["units"] = "degC"
    assert findings() == ["t/zarr.json: the attribute units is not as it was written"]
    run("decompress s.zarr out.nc")
    assert xr.load_dataset("out.nc").t.units == "degC"


def test_a_store_inside_another(stores, run):
    zarr.open_group(STORE)
    shutil.copytree(stores / "plain", STORE / "inner")
    assert not findings() + findings(location=STORE / "inner/g")
    (STORE / "inner/g/depth/c/0").unlink()
    for location in (STORE, STORE / "inner/g"):
        assert len(findings(location=location)) == 1
        run(f"decompress {location} out.h5", fails=True)


def test_a_store_of_the_first_release(run):
    with zipfile.ZipFile(GOLDEN / "released/ocean.zarr.zip") as file:
        file.extractall(STORE)
    assert not findings() and len(findings("unknown")) == 1
    files_of(STORE / "sst/c")[0].unlink()
    assert "lost" in findings()[0] and "lost" in run("decompress s.zarr out.nc", fails=True)


@pytest.mark.parametrize(
    "how",
    [
        {"serializer": bp.ZarrCodec(abs_error=0.01), "compressors": None},
        {"serializer": bp.ZarrCodec(abs_error=0.01), "shards": (8, 8)},
        {"compressors": bp.NumcodecsCodec(abs_error=0.01), "zarr_format": 2, "order": "F"},
    ],
)
def test_a_store_without_an_inventory(run, how):
    array = zarr.create_array(STORE, shape=(7, 12), dtype="f4", chunks=(4, 4), **how)
    array[:, :8] = smooth((7, 8), noise=0.1)
    assert not findings() and len(findings("unknown")) == 1
    with Files() as files:
        streams = catalogue.read("s.zarr", files)[0].variables["data"].streams
        assert np.array_equal(bp.decompress(streams.read((4, 4), files))[:3], array[4:, 4:8])
        assert streams.read((0, 8), files) is None and streams.settings.abs_error == 0.01
    chunk = next(it for it in files_of(STORE) if it.name[0].isdigit())
    chunk.write_bytes(bytes([*(data := chunk.read_bytes())[:40], data[40] ^ 1, *data[41:]]))
    assert findings()
    with Files() as files, pytest.raises((bp.Error, ValueError)):
        catalogue.read("s.zarr", files)[0].variables["data"].streams.read((0, 0), files)


class Shuffled(Feed):
    compressing = True

    def chunks(self):
        for row in np.random.default_rng(0).permutation(299).tolist():  # the last is never written
            yield Chunk("data", (row, 0), bp.compress(np.full((1, 2), row, "i4")))


def test_many_chunks_in_any_order(run, monkeypatch):
    monkeypatch.setattr(zarr_shards, "_IN_MEMORY", 1000)
    np.save("in.npy", np.zeros((300, 2), "i4"))
    with Files() as files:
        feed = Shuffled(files, 1, Progress())
        feed.codings["data"] = Coding((1, 2), -1, Settings(), (128, 2))
        catalogue.write("zarr", "s.zarr", catalogue.read("in.npy", files)[0], feed, False)
    assert zarr.open(STORE)["data"][::23, 1].tolist() == [*range(0, 299, 23), -1]
    assert len(files_of(STORE / "data/c")) == 3 and not findings() + findings("unknown")
    (STORE / "data/c/2/0").write_bytes((STORE / "data/c/1/0").read_bytes())
    assert findings() == ["data/c/2/0: it belongs in another place or store"]
    (STORE / "data" / zarr_records.page_name(0)).write_bytes(bytes(2400))
    assert "inventory" in findings()[0]


def test_the_root_s_metadata_comes_last(run, monkeypatch):
    weather().to_netcdf("in.nc")
    writer, keys = catalogue._writer("zarr"), {}
    with Files() as files:
        writer.write(
            keys.__setitem__, catalogue.read("in.nc", files)[0], Feed(files, 1, Progress())
        )
    assert [*keys][-1] == "zarr.json" and not any("inventory" in it for it in keys)
    assert "inventory" not in json.loads(keys["zarr.json"])["attributes"]["_nc_boundpack"]
    run("compress in.nc s.zarr --abs-error 0.1")
    (STORE / "zarr.json").unlink()
    assert "unfinished" in findings()[0]
    run("decompress s.zarr out.nc", fails=True)
