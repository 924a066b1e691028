"""Conventions and encodings that would change a value without a word."""

from pathlib import Path

import h5netcdf
import netCDF4
import numpy as np
import pandas
import pytest
import xarray as xr
import zarr
from ocean import values, write_ocean
from support import max_error, smooth

import boundpack as bp
import boundpack.hdf5

X = smooth((4, 40, 50), noise=0.05)


def write(path, x, dtype=None, fill=None, **attrs):
    with netCDF4.Dataset(path, "w") as file:
        dims = [file.createDimension(k, n) for k, n in zip("tyx", (None, *x.shape[1:]))]
        kind = file.createEnumType("u1", "kind", dtype) if isinstance(dtype, dict) else x.dtype
        file.createVariable("v", kind, dims, fill_value=fill)[:] = x
        file["v"].setncatts(attrs)


def through_xarray(path):
    with xr.open_dataset(path) as dataset:
        return dataset.v.values


@pytest.mark.parametrize("flags", ["", "--rewritable"])
def test_a_valid_range_in_physical_units(run, flags):
    packing = {"scale_factor": np.float32(0.01), "add_offset": np.float32(302.66)}
    write("in.nc", (X * 1000 - 25000).astype("i2"), valid_range=np.float32([-25, 125]), **packing)
    run(f"compress in.nc out.nc --abs-error 0.5 {flags}")
    assert 0.25 < np.abs(through_xarray("in.nc") - through_xarray("out.nc")).max() <= 0.5


def test_unpacking_keeps_what_lies_outside_the_valid_range(run):
    write("in.nc", (X * 1000).astype("i2"), valid_range=np.int16([-900, 800]), scale_factor=-0.5)
    run("compress in.nc out.nc --rewritable")
    assert np.array_equal(through_xarray("in.nc"), through_xarray("out.nc"))
    assert np.array_equal(values("in.nc")["v"].mask, values("out.nc")["v"].mask)
    run("compare in.nc out.nc")
    run("compress in.nc out.bpk --abs-error 3")
    assert np.array_equal(np.isnan(bp.decompress("out.bpk")), values("in.nc")["v"].mask)
    run("compare in.nc out.bpk")


@pytest.mark.parametrize("target", ["out.nc", "out.zarr"])
def test_a_later_write_moves_no_cell_across_the_valid_range(run, target):
    x = np.clip(X * 60 + 70, 0, 100)
    x[:, 3] = 120
    write("in.nc", x, valid_max=np.float32(100))
    run(f"compress in.nc {target} --abs-error 0.1 --rewritable")
    if target == "out.zarr":
        (array := zarr.open_group(target)["v"])[0, 0, 0] = x[0, 0, 0]
        assert np.array_equal(array[...] > 100, x > 100)
    else:
        with netCDF4.Dataset(target, "a") as file:
            file["v"][0, 0, 0] = x[0, 0, 0]
        assert np.array_equal(values(target)["v"].mask, x > 100)


def test_joining_changes_no_value_and_no_meaning(run):
    write("a.nc", X, valid_min=np.float32(0))
    write("b.nc", X, valid_min=np.float32(-1))
    assert "would become valid" in run("compress a.nc b.nc out.nc", fails=True)
    write("a.nc", np.abs(X), valid_min=np.float32(0))
    run("compress a.nc b.nc out.nc")
    assert np.array_equal(through_xarray("out.nc"), np.concatenate([np.abs(X), X]))
    assert np.array_equal(values("out.nc")["v"].mask, np.concatenate([np.abs(X), X]) < -1)
    codes, large = (X > 0).astype("u1"), np.arange(X.size).reshape(X.shape) + 2**60
    for x, first, second, words in [
        (large, {"fill": -1}, {}, "no type holds"),
        (codes, {"flag_meanings": "clear cloud"}, {"flag_meanings": "cloud clear"}, "mean other"),
        (codes, {"dtype": {"a": 0, "b": 1}}, {"dtype": {"a": 1, "b": 0}}, "mean other"),
        (X, {"units": "K"}, {"units": "degC"}, "degC in b.nc"),
        (X, {"units": "months since 2000-1-1"}, {"units": "months since 2001-1-1"}, "v in b.nc"),
    ]:
        write("a.nc", x, **first)
        write("b.nc", x, **second)
        assert words in run("compress a.nc b.nc new.nc", fails=True)


def test_an_input_is_never_overwritten(run):
    write_ocean("a.nc")
    write_ocean("b.nc", year=1)
    assert "input itself" in run(f"compress {Path('a.nc').resolve().as_uri()} a.nc -f", fails=True)
    how = {"data_vars": "minimal", "coords": "minimal", "compat": "override"}
    with (
        xr.open_mfdataset(["a.nc", "b.nc"], **how) as both,
        pytest.raises(ValueError, match="kept"),
    ):
        bp.compress_dataset(both, "b.nc", overwrite=True)


def test_netcdf_s_readers_open_plain_hdf5(run):
    write_ocean("in.nc")
    run("compress in.nc out.h5")
    run("decompress out.h5 plain.h5")
    with netCDF4.Dataset("plain.h5") as file, h5netcdf.File("plain.h5") as other:
        assert file["sst"].dimensions == other["sst"].dimensions == ("time", "y", "x")
        assert np.ma.allequal(file["sst"][...], values("in.nc")["sst"])


def test_xarray_s_encodings(tmp_path):
    times = np.datetime64("2020-01-01", "ns") + np.arange(4) * np.timedelta64(1, "h")
    names = np.array(["a", None, np.nan, "d"], object)
    dataset = xr.Dataset({"v": (tuple("tyx"), X), "names": ("t", names)}, {"t": times, "crs": 0})
    dataset.t.encoding = {"dtype": "f4", "units": "days since 1900-01-01"}
    dataset.v.encoding = {"grid_mapping": "crs"}
    bp.compress_dataset(dataset, tmp_path / "out.nc", abs_error=0.1)
    with xr.open_dataset(tmp_path / "out.nc") as back:
        assert np.array_equal(back.t, times) and max_error(X, back.v.values) <= 0.1
        assert back.v.attrs["grid_mapping"] == "crs" and list(back.names.fillna("?")) == [*"a??d"]

    dataset.v.encoding = {"_FillValue": X[0, 0, 0]}
    with pytest.raises(ValueError, match="v holds the fill value"):
        bp.compress_dataset(dataset, tmp_path / "new.nc")
    with pytest.raises(TypeError, match="kinds, of type category"):
        bp.compress_dataset(
            dataset.assign(kinds=("t", pandas.Categorical(list("abab")))), tmp_path / "new.nc"
        )
