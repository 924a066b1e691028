"""A plain bound leaves exact what it would wipe out, and weights."""

import json

import netCDF4
import numpy as np
import pytest
import xarray as xr
from ocean import DIMS, values
from support import smooth

import boundpack as bp
import boundpack.hdf5
from boundpack.datasets import ranges

SHAPE = (8, 64, 72)
WARM = smooth(SHAPE, noise=0.05) * 20 + 280
RAIN = (np.random.default_rng(0).gamma(0.3, size=SHAPE) * 1e-7).astype("f4")


def model(**more):
    fields = {"warm": (DIMS, WARM), "rain": (DIMS, RAIN), **more}
    return xr.Dataset(fields, {"y": np.linspace(-80, 80, SHAPE[1])})


def changed(target="out.nc"):
    before, after = values("in.nc"), values(target)
    return {name for name, x in before.items() if not np.ma.allequal(x, after[name])}


@pytest.mark.parametrize(
    ("flags", "lossy"),
    [
        ("--abs-error 0.1", {"warm"}),
        ("--abs-error 0.1 --rewritable", {"warm"}),
        ("--rmse 0.1", {"warm"}),
        ("--pointwise-error 0.1", {"rain"}),
        ("--range-error 0.05", {"warm", "rain"}),
        ("--range-error 0.3", set()),
        ("--psnr 10", set()),
        ("--abs-error 0.1 --abs-error rain=0.1", {"warm", "rain"}),
        ("--range-error warm=0.3", {"warm"}),
    ],
)
def test_every_kind_of_bound(run, flags, lossy):
    model().to_netcdf("in.nc")
    said = run(f"compress in.nc out.nc {flags}")
    assert changed() == lossy
    for name in {"warm", "rain"} - lossy if "=" not in flags else ():
        assert f"exact: {name} (its range, " in said
    assert ("applies to nothing" in said) == (not lossy)
    run(f"compare in.nc out.nc {flags.removesuffix('--rewritable')}")


def test_compare_holds_a_file_to_the_same_rule(run):
    model().to_netcdf("in.nc")
    run("compress in.nc out.nc --abs-error 0.1 --abs-error rain=0.1")
    assert "should be exact (its range" in run("compare in.nc out.nc --abs-error 0.1", fails=True)
    run("compare in.nc out.nc --abs-error 0.1 -v rain", fails=True)


@pytest.mark.parametrize("fill", [-999.0, 1e20])
@pytest.mark.parametrize("declared", [False, True])
def test_a_fill_value_is_no_part_of_the_range(run, fill, declared):
    dataset = model(rain=(DIMS, np.where(WARM > 290, np.float32(fill), RAIN)))
    dataset.to_netcdf("in.nc", encoding={"rain": {"_FillValue": fill if declared else None}})
    run("compress in.nc out.nc --abs-error 0.1")
    assert changed() == {"warm"}


def test_the_range_is_physical_and_of_the_whole_variable(tmp_path, monkeypatch):
    monkeypatch.setattr(ranges, "_GLANCE_BYTES", 1 << 14)
    late = np.where(np.arange(8)[:, None, None] == 7, WARM - 280, RAIN)
    packing = {"dtype": "i2", "scale_factor": 1e-10, "_FillValue": -1}
    model(late=(DIMS, late)).to_netcdf(tmp_path / "in.nc", encoding={"rain": packing})
    summary = bp.compress_dataset(tmp_path / "in.nc", tmp_path / "out.zarr", abs_error=0.1)
    assert summary["late"].max_error > 0.05 and summary["late"].reason is None
    assert summary["rain"].mode == "lossless" and "range" in summary["rain"].reason


@pytest.mark.parametrize("flags", ["--abs-error 1e-4", "--range-error 0.01"])
def test_weights_and_small_helpers(run, flags):
    dataset = model(
        gw=("y", np.polynomial.legendre.leggauss(64)[1]),
        hyam=("level", np.linspace(0, 1, 30) ** 2),
        w=(DIMS[1:], WARM[0], {"long_name": "Area weights"}),
        surface=(DIMS[1:], WARM[1]),
    )
    dataset.to_netcdf("in.nc")
    assert "exact: gw, hyam, w (weights or" in run(f"compress in.nc out.nc {flags}")
    assert changed() - {"rain"} == {"warm", "surface"}
    advice = json.loads(run("advise in.nc --json"))["variables"]
    assert {name for name, it in advice.items() if it["passed_by"]} == {"gw", "hyam", "w"}
    assert "unless named: --abs-error gw=X" in run("advise in.nc -v gw")
    summary = bp.compress_dataset("in.nc", "new.nc", abs_error={"*": 0.1, "hyam": 0.1})
    assert "weights" in summary["gw"].reason and summary["hyam"].max_error > 0
    with netCDF4.Dataset("out.nc") as file:
        assert file["gw"].chunking() == "contiguous"


def test_a_small_dataset_is_no_helper(tmp_path):
    dataset = xr.Dataset({"a": ("x", WARM[0, 0]), "b": ("x", WARM[3, 9])})
    summary = bp.compress_dataset(dataset, tmp_path / "out.nc", abs_error=0.01)
    assert summary["a"].max_error and summary["b"].max_error


def test_a_scalar_is_called_one(run):
    field = np.arange(600.0).reshape(20, 30)
    xr.Dataset({"v": (("y", "x"), field), "height": 1.5}).to_netcdf("in.nc")
    assert "height (a scalar)" in run("compress in.nc out.zarr --abs-error 0.1")
