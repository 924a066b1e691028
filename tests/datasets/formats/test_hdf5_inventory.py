"""A netCDF-4 or HDF5 store is checked without its original."""

import os
import shutil
import subprocess
from pathlib import Path

import h5py
import netCDF4
import numpy as np
import pytest
import xarray as xr

import boundpack as bp
from boundpack import hdf5
from boundpack._util.progress import Progress
from boundpack.datasets.formats import catalogue, hdf5_inventory, hdf5_reader, netcdf_writer
from boundpack.datasets.formats.files import Files

FIELD = (280 + 20 * np.sin(np.linalg.norm(np.mgrid[:8, :32, :32], axis=0) / 9)).astype("f4")


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stores")
    axes = {"time": np.arange(8.0), "y": np.arange(32.0), "x": -np.arange(32.0)}
    variables = {"t": (tuple(axes), FIELD, {"units": "K"}), "name": ("time", [*"abcdefgh"])}
    dataset = xr.Dataset(variables | {"height": 2.5}, axes, {"title": "a title"})
    dataset.to_netcdf(folder / "in.nc", unlimited_dims=["time"])
    for name, bound in ("s.nc", 0.5), ("s.h5", 0.5), ("other.nc", 0.3):
        bp.compress_dataset(folder / "in.nc", folder / name, abs_error=bound, chunks={"time": 2})
    return folder


@pytest.fixture(params=["s.nc", "s.h5"])
def store(request, made, run):
    return shutil.copy(made / request.param, request.param)


def findings(path, *kinds):
    with Files() as files:
        found = [*hdf5_inventory.verify(str(path), files, Progress(), None)]
    return [f"{it.where}: {it.what}" for it in found if not kinds or it.kind in kinds]


def assert_refused(store, words):
    assert words in " ".join(findings(store, "damaged"))
    with Files() as files, pytest.raises(bp.CorruptStreamError, match=words):
        for variable in catalogue.read(store, files)[0].variables.values():
            variable.read(files)


def flip(path, place, bit=0):
    with open(path, "r+b") as file:
        file.seek(place)
        byte = file.read(1)[0]
        file.seek(place)
        file.write(bytes([byte ^ 1 << bit]))


def edit(path):
    with h5py.File(path, "r+") as file:
        file["t"].attrs["note"] = "edited"


def test_a_flipped_bit_is_found_anywhere(store):
    assert not findings(store)
    size = os.path.getsize(store)
    for place in {*range(64), *range(0, size, 61), *range(size - 120, size)}:
        flip(store, place, place % 8)
        assert findings(store, "damaged"), place
        flip(store, place, place % 8)


def test_a_user_block_is_covered(run):
    with h5py.File("in.h5", "w", userblock_size=512) as file:
        file["t"] = FIELD
    run("compress in.h5 s.h5 --abs-error 5")
    assert not findings("s.h5")
    for place in {*range(0, os.path.getsize("s.h5"), 37)}:
        flip("s.h5", place)
        assert findings("s.h5", "damaged"), place
        flip("s.h5", place)


def test_a_cut_or_extended_file_is_found(store):
    data = Path(store).read_bytes()
    cuts = [data[:n] for n in (0, 9, 100, len(data) // 2, -23, -21, -1)]
    for other in (*cuts, data + b"\0", data + bytes(4096), data + data):
        Path(store).write_bytes(other)
        assert findings(store, "damaged"), len(other)


def test_a_damaged_chunk_is_named(run, store):
    with h5py.File(store) as file:
        flip(store, file["t"].id.get_chunk_info_by_coord((4, 0, 0)).byte_offset + 60)
    assert_refused(store, "the chunk of t")
    assert [it.split(":")[0] for it in findings(store)] == ["the chunk of t at (4, 0, 0)"]


def test_the_reader_refuses_damaged_metadata(run, store):
    flip(store, Path(store).read_bytes().index(b"a title"))
    assert_refused(store, "metadata")


def test_a_lost_chunk_is_found(run, store):
    with h5py.File(store, "r+") as file:
        file["t"].resize(6, 0)
        file["t"].resize(8, 0)
    assert_refused(store, "is lost")


def test_a_deleted_variable_is_left_out_only_by_name(run, store):
    with h5py.File(store, "r+") as file:
        del file["height"]
    assert "has lost it" in run(f"decompress {store} plain.nc", fails=True)
    run(f"decompress {store} plain.nc --exclude height")


def test_lost_records_and_variables_are_found(store):
    with h5py.File(store, "r+") as file:
        file["t"].resize(5, 0)
        del file["height"]
    assert findings(store, "damaged") == [
        "height: it has been deleted",
        "t: it has been cut from (8, 32, 32) to (5, 32, 32)",
    ]


@pytest.mark.parametrize(
    "first, second", [(("t", (0, 0, 0)), ("t", (2, 0, 0))), (("y", (0,)), ("x", (0,)))]
)
def test_swapped_chunks_are_found(run, store, first, second):
    with h5py.File(store, "r+") as file:
        chunks = [file[name].id.read_direct_chunk(at)[1] for name, at in (first, second)]
        for (name, at), chunk in zip((second, first), chunks):
            file[name].id.write_direct_chunk(at, chunk)
    assert_refused(store, "another place")


@pytest.mark.parametrize("corner", [(2, 0, 0), (8, 0, 0)])
def test_a_chunk_of_another_store_is_found(run, made, store, corner):
    with h5py.File(store, "r+") as file, h5py.File(made / "other.nc") as other:
        file["t"].resize(10, 0)
        file["t"].id.write_direct_chunk(corner, other["t"].id.read_direct_chunk((2, 0, 0))[1])
    assert_refused(store, "another place or store")


def test_opening_to_write_is_no_damage(store):
    (netCDF4.Dataset if store.endswith("nc") else h5py.File)(store, "r+").close()
    assert findings(store) == findings(store, "changed") == [": it has been opened for writing"]


def test_edits_are_no_damage(run, store):
    with h5py.File(store, "r+") as file:
        file["t"][2:4], file["x"][:], file["height"][()] = 7, file["y"][:], 3
        file["t"].attrs["units"] = "kelvin"
        file["more"] = [1, 2]
        file.move("t", "renamed")
    assert not findings(store, "damaged")
    assert {*findings(store, "changed")} == {
        "renamed: it has been renamed from t",
        "renamed: its attributes have been edited",
        "renamed: 1 of its chunks have been rewritten",
        "x: 1 of its chunks have been rewritten",
        "more: it has been added, or defined anew",
    }
    assert findings(store, "unknown")[1].startswith("height: its values have changed")
    run(f"decompress {store} plain.h5")
    with h5py.File("plain.h5") as file:
        assert (file["renamed"][2:4] == 7).all()


def test_appended_records_are_no_damage_and_are_read(run, made):
    store = shutil.copy(made / "s.nc", "s.nc")
    with netCDF4.Dataset(store, "a") as file:
        file["t"][8:11], file["time"][8:11], file["name"][8] = FIELD[:3], [8, 9, 10], "i"
    xr.Dataset({"u": ("y", np.arange(32))}).to_netcdf(store, mode="a")
    assert not findings(store, "damaged")
    assert len(findings(store, "unknown")) == 1
    assert "t: it has grown from (8, 32, 32) to (11, 32, 32)" in findings(store, "changed")
    run("decompress s.nc plain.nc")
    with h5py.File(store) as file:
        flip(store, file["t"].id.get_chunk_info_by_coord((10, 0, 0)).byte_offset + 30)
    assert [it.split(":")[0] for it in findings(store, "damaged")] == [
        "the chunk of t at (10, 0, 0)"
    ]


@pytest.mark.parametrize("name", ["t", "y"])
def test_chunks_are_still_checked_after_an_edit(store, name):
    edit(store)
    with h5py.File(store) as file:
        flip(store, file[name].id.get_chunk_info(0).byte_offset + 20)
    assert f"the chunk of {name}" in findings(store, "damaged")[0]


def test_a_file_without_inventory_is_read_whole(run):
    with h5py.File("own.h5", "w") as file:
        array = file.create_dataset("t", data=FIELD, **hdf5.options(abs_error=0.5))
        place = array.id.get_chunk_info(0).byte_offset + 30
    assert findings("own.h5") == findings("own.h5", "unknown") != []
    flip("own.h5", place)
    assert "the chunk of t" in findings("own.h5", "damaged")[0]


@pytest.mark.skipif(not shutil.which("h5repack"), reason="needs HDF5's tools")
def test_a_repacked_copy_has_no_inventory(run, made):
    subprocess.run(["h5repack", made / "s.h5", "copy.h5"], check=True)
    assert len(found := findings("copy.h5")) == 1 and "no inventory" in found[0]


def test_the_inventory_is_in_no_listing_and_no_other_output(run, store):
    with h5py.File(store) as file:
        assert {*file} == {"t", "name", "height", "time", "y", "x"}
        assert {*file.attrs} <= {"title", "_NCProperties"}
    for target in "plain.nc", "plain.h5", "plain.zarr":
        run(f"decompress {store} {target}")
        for path in [Path(target), *Path(target).rglob("*")]:
            assert path.is_dir() or b"boundpack inventory" not in path.read_bytes()


@pytest.mark.parametrize("target", ["s.nc", "s.h5"])
def test_a_draft_is_refused_at_every_stage(run, made, monkeypatch, target):
    """Each copy is what a writer would leave if it were killed then."""
    copies = []

    def copy(*_):
        for draft in Path().glob(".boundpack-*"):
            copies.append(shutil.copy(draft, f"copy{len(copies)}.nc"))

    def after(function):
        return lambda *given, **named: (function(*given, **named), copy())[0]

    monkeypatch.setattr(netcdf_writer, "open_to_write", after(netcdf_writer.open_to_write))
    monkeypatch.setattr(h5py.File, "close", after(h5py.File.close))
    bp.compress_dataset(made / "in.nc", target, abs_error=0.5)
    assert len(copies) == 1 + target.endswith("nc")
    for path in copies:
        assert_refused(path, "unfinished")


def test_streams_are_handed_out_as_stored(store):
    with Files() as files, h5py.File(store) as file:
        variables = catalogue.read(store, files)[0].variables
        streams = variables["t"].streams
        assert streams.read((2, 0, 0), files) == file["t"].id.read_direct_chunk((2, 0, 0))[1]
        assert streams.piece is variables["t"].piece and variables["y"].streams is None
        assert hdf5_reader.is_netcdf(store, files) == store.endswith("nc")
