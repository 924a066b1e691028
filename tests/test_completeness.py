"""Nothing is left out or changed with exit status 0."""

import json
import os
import shutil
from pathlib import Path

import netCDF4
import numpy as np
import pytest
import zarr
from support import smooth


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
