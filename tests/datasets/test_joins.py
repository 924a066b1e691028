"""Joined files, judged with netCDF4, cftime and xarray."""

import json
import os
from datetime import timedelta

import cftime
import netCDF4
import numpy as np
import pytest
import xarray as xr
from ocean import values

import boundpack as bp
import boundpack.hdf5


def write(path, unlimited="time", attrs=(), **variables):
    """Each variable is its dimensions, its stored values, and maybe its attributes."""
    with netCDF4.Dataset(path, "w") as file:
        file.setncatts(dict(attrs))
        for name, (dims, cells, *more) in variables.items():
            cells, its = np.asarray(cells), dict(*more)
            for dim, length in zip(dims.split(), cells.shape):
                if dim not in file.dimensions:
                    file.createDimension(dim, None if dim == unlimited else length)
            fill = its.pop("_FillValue", None)
            file.createVariable(name, cells.dtype, dims.split(), fill_value=fill)[...] = cells
            file[name].setncatts(its)


def dates(path, name):
    with netCDF4.Dataset(path) as file:
        counts, time = file[name][:], file["time"]
        units = getattr(file[name], "units", time.units)
        return [
            None if it is None else cftime.num2date(it, units, time.calendar)
            for it in counts.ravel().tolist()
        ]


def random_file(path, rng, year, calendar):
    steps = ["days", "hours", "seconds", *["months"] * (calendar == "360_day")]
    units = f"{rng.choice(steps)} since {year}-0{rng.integers(1, 4)}-01 0{rng.integers(3)}:00"
    count, dtype = rng.integers(1, 4), rng.choice(["i2", "i4", "i8", "f4", "f8"])
    times = (np.arange(count) + 1.25).astype(dtype)
    spans = np.stack([times - 1, times + 1], 1)
    attrs = {"units": units, "calendar": calendar, "bounds": "spans"}
    attrs |= {"actual_range": times[[0, -1]]}
    of_spans = {"units": units} if rng.random() < 0.5 else {}
    if rng.random() < 0.3:
        attrs["valid_range"] = np.array([0, times[-1]], dtype)
    if rng.random() < 0.3:
        attrs["scale_factor"] = 0.5
        del attrs["actual_range"]
    if rng.random() < 0.3:
        spans[0, 0] = of_spans["_FillValue"] = -1
    cells, of_cells = rng.integers(-3, 3, (count, 5)).astype(rng.choice(["i2", "i4", "f4"])), {}
    if rng.random() < 0.5:
        of_cells[rng.choice(["_FillValue", "missing_value"])] = cells[0, 0]
    elif cells.dtype == "i2":
        cells[0, 0] = netCDF4.default_fillvals["i2"]
    if rng.random() < 0.5:
        of_cells |= {"scale_factor": rng.choice([0.5, 0.25]), "add_offset": rng.choice([0.0, 8.0])}
    length = rng.integers(1, 4)
    write(
        path,
        time=("time", times, attrs),
        spans=("time ends", spans, of_spans),
        v=("time x", cells, of_cells),
        label=(f"time string{length}", np.full((count, length), b"a")),
    )


@pytest.mark.parametrize("seed", range(24))
def test_files_in_random_encodings(run, seed):
    rng = np.random.default_rng(seed)
    calendar = str(rng.choice(["standard", "360_day", "noleap", "julian"]))
    paths = ["b.nc", "c.nc", "a.nc"]
    for year, path in enumerate(paths, 1999):
        random_file(path, rng, year, calendar)
    run("compress a.nc b.nc c.nc out.nc")
    for name in ("time", "spans"):
        expected = [it for path in paths for it in dates(path, name)]
        for ours, theirs in zip(dates("out.nc", name), expected, strict=True):
            assert ours == theirs or abs(ours - theirs) <= timedelta(microseconds=1)
    joined, parts = values("out.nc"), list(map(values, paths))
    assert joined["v"].tolist() == [row for it in parts for row in it["v"].tolist()]
    texts = [list(netCDF4.chartostring(it["label"].filled(b""))) for it in (joined, *parts)]
    assert texts[0] == [text for it in texts[1:] for text in it]
    with netCDF4.Dataset("out.nc") as file:
        ends = joined["time"][[0, -1]].tolist()
        assert list(getattr(file["time"], "actual_range", ends)) == ends
    run("compare a.nc b.nc c.nc out.nc")


@pytest.mark.parametrize("lengths", [(3, 3), (1, 3), (1, 1)])
def test_nanoseconds(run, lengths):
    times = np.datetime64("2020-01-01", "ns") + np.arange(6) * np.timedelta64(10**16 + 1, "ns")
    parts = times[: lengths[0]], times[3 : 3 + lengths[1]]
    for n, part in enumerate(parts):
        seen = np.where(np.arange(len(part)) == 1, np.datetime64("NaT", "ns"), part)
        xr.Dataset({"seen": ("time", seen)}, {"time": part}).to_netcdf(f"{n}.nc")
    run("compress 1.nc 0.nc out.zarr")
    expected = xr.concat([xr.load_dataset(f"{n}.nc") for n in (0, 1)], "time")
    xr.testing.assert_equal(xr.open_zarr("out.zarr"), expected)


def test_whole_times_stay_whole(run):
    for n, start in enumerate(["2020-01-01 00", "2020-01-01 07"]):
        write(f"{n}.nc", time=("time", [0], {"units": f"days since {start}"}))
    run("compress 0.nc 1.nc out.nc")
    assert list(xr.load_dataset("out.nc").time.dt.hour) == [0, 7]
    assert values("out.nc")["time"].dtype == "i8"


def days(n, **changes):
    return {
        "time": ("time", [n], {"units": "days since 2020-01-01"}),
        "x": ("x", [1.0, 2.0]),
        "crs": ("", 0, {"grid_mapping_name": "mercator", "false_easting": 1.0, "comment": str(n)}),
        "v": ("time x", [[n, 2.0]], {"grid_mapping": "crs", "cell_methods": "time: mean"}),
    } | changes


@pytest.mark.parametrize("flags", ["", "--concat-dim member"])
@pytest.mark.parametrize(
    ("changes", "words"),
    [
        (
            {"crs": ("", 0, {"grid_mapping_name": "mercator", "false_easting": 2.0})},
            "false_easting",
        ),
        ({"v": ("time x", [[1, 2.0]], {"cell_methods": "time: sum"})}, "cell_methods of v"),
        ({"x": ("x", [1.0, 2.0], {"units": "km"})}, "cannot join"),
        ({"x": ("x", [1.0, 2.0], {"scale_factor": 2.0})}, "cannot join"),
    ],
)
def test_files_that_mean_other_things_are_refused(run, flags, changes, words):
    write("a.nc", **days(0))
    write("b.nc", **days(int(not flags), **changes))
    assert words in run(f"compress a.nc b.nc out.nc {flags or '--concat-dim time'}", fails=True)


def test_no_attribute_is_lost_or_left_stale(run):
    for n in (0, 1):
        os.makedirs(f"in/{n}")
        attrs = {"id": f"run {n}", "title": "same", "time_coverage_end": f"2020-01-0{n + 1}"}
        write(f"in/{n}/day.nc", attrs=attrs, **days(n))
    run("compress in out.nc")
    with netCDF4.Dataset("out.nc") as file:
        assert (file.id, file.time_coverage_end) == ("run 0", "2020-01-02")
        assert json.loads(file.boundpack_joined)[1] == {
            "file": "1/day.nc",
            "cells": {"time": [1, 2]},
            "attributes": {"/": {"id": "run 1"}, "/crs": {"comment": "1"}},
        }


def test_a_measure_that_another_file_brings_is_no_longer_external(run):
    write("a.nc", attrs={"external_variables": "area volume"}, **days(0))
    write("b.nc", area=("x", [3.0, 4.0]))
    run("compress a.nc b.nc out.nc")
    with netCDF4.Dataset("out.nc") as file:
        assert file.external_variables == "volume"


def test_contiguous_ragged_arrays_grow_with_their_counts(run):
    for n in (0, 1):
        counts = ("station", [1, 2], {"sample_dimension": "obs"})
        write(f"{n}.nc", "obs", size=counts, v=("obs", np.arange(3.0) + n))
    run("compress 0.nc 1.nc out.nc")
    assert values("out.nc")["size"].tolist() == [1, 2, 1, 2]


@pytest.mark.parametrize(
    "more",
    [
        {"index": ("obs", [0, 1], {"instance_dimension": "x"})},
        {"land": ("land", [0, 1], {"compress": "x"})},
        {
            "mesh": ("", 0, {"node_coordinates": "v", "edge_node_connectivity": "edges"}),
            "edges": ("edge two", [[0, 1]]),
        },
        {"matrix": ("x x", np.eye(2))},
    ],
)
def test_a_dimension_whose_cells_are_numbered_cannot_grow(run, more):
    for n in (0, 1):
        write(f"{n}.nc", v=("x", [n, 2.0]), **more)
    assert "cannot join along" in run("compress 0.nc 1.nc out.nc --concat-dim x", fails=True)


def test_bounds_are_stacked_with_their_coordinate(tmp_path):
    for n in (0, 1):
        height = ("", n + 1.0, {"bounds": "layer"})
        field = ("x", [1.0, 2.0], {"coordinates": "height"})
        write(tmp_path / f"{n}.nc", height=height, layer=("ends", [0.0, 9.0]), v=field)
    bp.compress_dataset(sorted(tmp_path.iterdir()), tmp_path / "out.nc", concat_dim="member")
    assert values(tmp_path / "out.nc")["layer"].shape == (2, 2)


def write_days(count, attrs=lambda n: {}, of_v=lambda n: {}, start=0):
    for n in range(start, start + count):
        time = "time", [float(n)], {"units": "days since 2000-01-01"}
        write(f"{n}.nc", attrs=attrs(n), time=time, v=("time", [1.0], of_v(n)))
    return " ".join(f"{n}.nc" for n in range(start, start + count))


def test_attributes_that_only_look_like_references_may_differ(run):
    def attrs(n):
        return {"location": f"/data/{n}.nc", "grid": f"native, run {n}", "nodes": n}

    def of_v(n):
        return {"location": f"pier {n}", "quality_flag": n, "cell_methods": f"time:{' ' * n}mean"}

    run(f"compress {write_days(2, attrs, of_v)} out.nc")
    assert values("out.nc")["time"].tolist() == [0, 1]


def test_later_files_must_agree_on_what_the_first_does_not_say(run):
    names = write_days(3, of_v=lambda n: {"positive": ["up", "down"][n - 1]} if n else {})
    assert "up in 1.nc, but down in 2.nc" in run(f"compress {names} out.nc", fails=True)
    names = write_days(3, lambda n: {"crs": f"EPSG:{n}"} if n else {})
    assert "attribute crs" in run(f"compress {names} out.nc", fails=True)


def test_a_second_join_keeps_the_record_of_the_first(run):
    for start in (0, 2):
        run(f"compress {write_days(2, lambda n: {'id': f'run-{n}'}, start=start)} half{start}.nc")
    run("compress half0.nc half2.nc out.nc")
    with netCDF4.Dataset("out.nc") as file:
        assert all(f"run-{n}" in str(file.__dict__) for n in range(4))


@pytest.mark.parametrize("hour", ["  06:00:00", "_06"])
def test_the_hour_of_a_start_counts_however_it_is_set_off(run, hour):
    for name, start in (("a", "2000-01-01"), ("b", f"2000-01-02{hour}")):
        write(f"{name}.nc", time=("time", [0.0], {"units": f"hours since {start}"}))
    run("compress a.nc b.nc out.nc")
    assert values("out.nc")["time"].tolist() == [0, 30]


def test_compare_allows_for_the_rounding_of_recounted_times(run):
    times = np.float32([0.1, 0.7]).astype(float)
    write("a.nc", time=("time", times, {"units": "days since 2000-01-01"}))
    write("b.nc", time=("time", times, {"units": "days since 2000-01-02"}))
    for late in (0, 1e-3 / 86_400):
        counts = np.r_[times, times + 1 + late]
        write("copy.nc", time=("time", counts, {"units": "days since 2000-01-01"}))
        run("compare a.nc b.nc copy.nc", fails=bool(late))
