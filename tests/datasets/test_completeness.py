"""Nothing is left out or changed with exit status 0."""

import json
import os
import shutil
from pathlib import Path

import h5py
import netCDF4
import numpy as np
import pytest
import xarray as xr
import zarr
from support import smooth

import boundpack as bp


def write_year(path, year=0):
    os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
    with netCDF4.Dataset(path, "w") as file:
        for name, length in (("time", None), ("y", 40), ("x", 50), ("unused", 3)):
            file.createDimension(name, length)
        file.createVariable("time", "f8", ("time",))[:] = 4 * year + np.arange(4)
        file["time"].units = "days since 2000-01-01"
        file.createVariable("t", "f4", ("time", "y", "x"))[:] = smooth((4, 40, 50), year)
        file["t"].setncatts({"cell_methods": "time: mean", "valid_max": np.float32(9)})
        counts = file.createVariable("n", "i2", ("y", "x"))
        counts.missing_value, counts[:] = np.int16(7), np.arange(2000).reshape(40, 50) % 9
        file.createGroup("notes").author = "a model"
        file.title = "a run"


def test_a_folder_stands_for_its_subfolders_too(run):
    for year, path in enumerate(["run/a.nc", "run/2001/b.nc", "run/2001/late/.c.nc"]):
        write_year(path, year)
    os.symlink("..", "run/2001/up")
    Path("run/.DS_Store").touch()
    run("compress run out.zarr")
    assert zarr.open("out.zarr")["time"][...].tolist() == list(range(12))
    write_year("run/2002/d.nc", 3)
    assert "its shape is" in run("compare run out.zarr", fails=True)


@pytest.mark.parametrize("name", ["log.txt", "2001/log.txt", "run/2001/log.txt", "2001"])
def test_a_stray_file_stops_the_run_until_it_is_named(run, name):
    write_year("run/a.nc")
    os.mkdir("run/2001")
    Path("run/2001/log.txt").write_text("done")
    said = run("compress run out.zarr", fails=True)
    assert "run/2001/log.txt" in said and "--exclude" in said and not os.path.exists("out.zarr")
    run(f"compress run out.zarr --exclude {name}")
    assert "log.txt" in run("compare run out.zarr", fails=True)
    run(f"compare run out.zarr --exclude {name}")


def test_a_hidden_folder_with_arrays_must_be_named(run):
    write_year("run/a.nc")
    os.makedirs("run/.git/objects")
    Path("run/.git/HEAD").write_text("main")
    run("compress run first.zarr")
    write_year("run/.old/2001/b.nc", 1)
    assert "run/.old" in run("compress run out.zarr", fails=True)
    run("compress run out.zarr --exclude .old")


def test_a_file_of_attributes_alone_is_kept(run):
    write_year("run/a.nc")
    for name in ("licence", "source"):
        with netCDF4.Dataset(f"run/{name}.nc", "w") as file:
            file.setncattr(name, "ours")
    run("compress run out.zarr")
    assert {"licence", "source"} <= {*zarr.open("out.zarr").attrs}


def test_a_copy_inside_the_folder_is_no_original(run):
    write_year("run/a.nc")
    run("compress run run/out.zarr")
    run("compare run run/out.zarr")


@pytest.mark.parametrize("more", [None, "extra", "unit", "rows"])
@pytest.mark.parametrize("virtual", [False, True])
def test_a_source_with_more_than_is_read_from_it_stops_the_run(run, virtual, more):
    os.mkdir("run")
    with h5py.File("run/part.h5", "w") as file:
        file["data"] = np.ones((3 if more == "rows" else 2, 4))
        if more == "extra":
            file["extra"] = np.arange(3)
        if more == "unit":
            file.attrs["unit"] = "K"
        source, layout = h5py.VirtualSource(file["data"]), h5py.VirtualLayout((2, 4), "f8")
    source.path = "part.h5"
    layout[0], layout[1] = source[0], source[1]
    with h5py.File("run/master.h5", "w") as file:
        if virtual:
            file.create_virtual_dataset("all", layout)
        else:
            file["all"] = h5py.ExternalLink("part.h5", "data")
    if more and (virtual or more != "rows"):
        assert "run/part.h5 would be left out" in run("compress run out.zarr", fails=True)
        run("compress run out.zarr --exclude part.h5")
    else:
        run("compress run out.zarr")
    assert (zarr.open("out.zarr")["all"][...] == 1).all()


def test_compare_checks_the_attributes_of_every_joined_file(run):
    for year in range(3):
        write_year(f"run/{year}.nc", year)
        with netCDF4.Dataset(f"run/{year}.nc", "a") as file:
            file.tracking_id = f"id {year}"
    run("compress run out.nc")
    os.rename("run/1.nc", "run/renamed.nc")
    run("compare run out.nc")
    with netCDF4.Dataset("run/2.nc", "a") as file:
        file["t"].comment = "corrected"
    assert "comment of t as it is in 2.nc" in run("compare run out.nc", fails=True)
    with netCDF4.Dataset("out.nc", "a") as file:
        file.delncattr("boundpack_joined")
    assert "tracking_id" in run("compare run out.nc", fails=True)


EDITS = {
    "its attribute cell_methods has changed": lambda it: it["t"].setncattr("cell_methods", "max"),
    "its attribute valid_max is absent": lambda it: it["t"].delncattr("valid_max"),
    "it has gained the attribute units": lambda it: it["t"].setncattr("units", "K"),
    "missing or special cells have changed": lambda it: it["n"].setncattr("valid_max", np.int16(3)),
    "its attribute missing_value is absent": lambda it: it["n"].delncattr("missing_value"),
    "the file's attribute title is absent": lambda it: it.delncattr("title"),
    "the group notes's attribute author has": lambda it: it["notes"].setncattr("author", "x"),
    "the group notes is absent": lambda it: it.renameGroup("notes", "other"),
    "the dimension unused is absent": lambda it: it.renameDimension("unused", "other"),
    "its dimensions are (row, x), not (y, x)": lambda it: it.renameDimension("y", "row"),
}


@pytest.mark.parametrize("fault", EDITS)
def test_compare_finds_any_change_of_description(run, fault):
    write_year("in.nc")
    shutil.copy("in.nc", "copy.nc")
    run("compare in.nc copy.nc")
    with netCDF4.Dataset("copy.nc", "a") as file:
        EDITS[fault](file)
    assert fault in run("compare in.nc copy.nc", fails=True)
    assert not json.loads(run("compare in.nc copy.nc --json", fails=True))["held"]


def test_compare_checks_a_stream_s_attributes_and_says_what_it_lacks(run):
    write_year("in.nc")
    run("compress in.nc t.bpk -v t --abs-error 0.01")
    assert "not compared: n" in run("compare in.nc t.bpk")
    with netCDF4.Dataset("in.nc", "a") as file:
        file["t"].cell_methods = "time: maximum"
    assert "cell_methods has changed" in run("compare in.nc t.bpk", fails=True)


def test_compare_passes_what_xarray_has_encoded_again(run):
    dates = np.datetime64("2000-01-01", "ns") + np.arange(4) * np.timedelta64(1, "D")
    dataset = xr.Dataset({"wet": ("time", np.arange(4) > 1)}, {"time": dates})
    dataset.to_netcdf("part.nc", encoding={"time": {"units": "hours since 1999-12-31"}})
    bp.compress_dataset(dataset, "out.zarr")
    run("compare part.nc out.zarr")
    with netCDF4.Dataset("part.nc", "a") as file:
        file["time"].units = "hours since 2000-01-01"
    assert "values have changed" in run("compare part.nc out.zarr", fails=True)


@pytest.mark.parametrize("image", ["t.tif", "t.fits"])
def test_an_image_is_compared_with_the_variable_that_it_came_from(run, image):
    write_year("in.nc")
    run("compress in.nc t.bpk -v t --abs-error 0.01")
    run(f"decompress t.bpk {image}")
    run(f"compare in.nc {image} -v t --abs-error 0.01")
    assert "past the bound" in run(f"compare in.nc {image} -v t --abs-error 0.001", fails=True)


def test_an_array_that_zarr_cannot_open_is_named_and_can_be_left_out(run):
    root = zarr.open_group("in.zarr", zarr_format=2)
    for name in ("good", "odd"):
        root.create_array(name, data=np.arange(5))
    metadata = json.loads((path := Path("in.zarr/odd/.zarray")).read_text())
    path.write_text(json.dumps(metadata | {"dtype": "|O", "filters": [{"id": "json2"}]}))
    assert "odd of in.zarr cannot be copied" in run("compress in.zarr out.h5", fails=True)
    run("compress in.zarr out.h5 --exclude odd")
    assert "odd cannot be read" in run("info in.zarr")


@pytest.mark.parametrize("changed", [np.arange(6), np.arange(6).reshape(3, 2)])
def test_compare_finds_an_attribute_of_another_shape(run, changed):
    for name, matrix in (("in.h5", np.arange(6).reshape(2, 3)), ("copy.h5", changed)):
        with h5py.File(name, "w") as file:
            file["x"], file.attrs["matrix"] = np.arange(4), matrix
    assert "matrix has changed" in run("compare in.h5 copy.h5", fails=True)
