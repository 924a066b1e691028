"""`boundpack.encoding`, judged through xarray and netCDF4."""

import netCDF4
import numpy as np
import pytest
import xarray as xr
from ocean import DIMS, LAND, SHAPE, values, write_ocean
from support import max_error, smooth

import boundpack as bp

pytestmark = pytest.mark.filterwarnings("ignore:Consolidated metadata", "ignore:The data type")

X = smooth(SHAPE, noise=0.02) * 10 + 280


@pytest.fixture(params=["zarr", "zarr2", "netcdf"])
def trip(request, tmp_path):
    """Writes a dataset under some bounds, and reads it back."""

    def trip(dataset, **settings):
        entries = bp.encoding(dataset, format=request.param, **settings)
        if request.param == "netcdf":
            dataset.to_netcdf(path, engine="h5netcdf", encoding=entries)
        else:
            version = 2 if request.param == "zarr2" else 3
            dataset.to_zarr(path, mode="w", zarr_format=version, encoding=entries)
        opener = xr.open_datatree if isinstance(dataset, xr.DataTree) else xr.open_dataset
        with opener(path, engine="netcdf4" if request.param == "netcdf" else "zarr") as back:
            return back.load()

    path = trip.path = tmp_path / request.param
    trip.format = request.param
    return trip


@pytest.mark.parametrize(
    "how", [{}, {"chunks": {"time": 3}}, {"mask_and_scale": False}, {"decode_coords": "all"}]
)
def test_a_file_s_variables_get_their_bounds(trip, tmp_path, how):
    write_ocean(tmp_path / "in.nc")
    with xr.open_dataset(tmp_path / "in.nc", **how) as dataset:
        back = trip(dataset, abs_error={"*": 0.02, "wind": 0.1})
    original = xr.load_dataset(tmp_path / "in.nc")
    for name, bound in (("sst", 0.02), ("packed", 0.02), ("wind", 0.1)):
        assert np.array_equal(back[name].isnull(), LAND)
        assert bound / 2 < max_error(original[name].values, back[name].values) <= bound
    xr.testing.assert_identical(
        *(it.drop_vars(["sst", "packed", "wind"]) for it in (original, back))
    )


@pytest.mark.parametrize("key", ["_FillValue", "missing_value"])
def test_a_fill_value_among_the_values(trip, key):
    x = np.where(LAND, np.nan, np.clip(X, 0, 290.01))
    x[x > 290] = 290.01
    dataset = xr.Dataset({"v": (DIMS, x, {"valid_max": np.float32(290)})})
    dataset.v.encoding[key] = 280.03
    y = trip(dataset, abs_error=0.4).v.values
    assert np.array_equal(np.isnan(y), LAND) and np.array_equal(y > 290, x > 290)
    assert 0.2 < max_error(x, y) <= 0.4


@pytest.mark.parametrize("bound", [0.3, 0.001])
def test_a_valid_range_in_packed_units(trip, tmp_path, bound):
    x = np.clip(np.rint((X - 275) * 100), -10, 1010).astype("i2")
    with netCDF4.Dataset(tmp_path / "in.nc", "w") as file:
        dims = [file.createDimension(k, n) for k, n in zip(DIMS, SHAPE)]
        file.createVariable("v", "i2", dims, fill_value=500)[:] = x
        file["v"].scale_factor, file["v"].add_offset = np.float32([0.01, 275])
        file["v"].valid_range = np.int16([0, 1000])
    dataset = xr.load_dataset(tmp_path / "in.nc")
    y = trip(dataset, abs_error=bound).v.values
    assert np.array_equal(np.isnan(y), x == 500) and max_error(dataset.v.values, y) <= bound
    steps = np.rint((y - 275) * 100)
    assert np.array_equal((steps < 0) | (steps > 1000), (x < 0) | (x > 1000))
    if trip.format == "netcdf":
        assert np.array_equal(values(trip.path)["v"].mask, values(tmp_path / "in.nc")["v"].mask)
    dataset.v.values[0, 0, 0] = 280.004
    with pytest.raises(ValueError, match="cannot hold its values"):
        trip(dataset, abs_error=0.001)


def test_it_passes_by_what_the_converter_does(trip):
    dataset = xr.Dataset(
        {"v": (DIMS, X), "rain": (DIMS, X * 1e-9), "gw": ("y", X[0, :, 0]), "n": (DIMS, LAND * 9)}
    )
    for name in ("v", "rain"):  # which is stale
        dataset[name].encoding = {"dtype": "i1", "scale_factor": 0.5, "_FillValue": -1}
    tree = xr.DataTree.from_dict({"/": dataset, "/inner": dataset[["v"]] + 1})
    back = trip(tree, range_error={"inner/v": 0.01}, abs_error=0.1)
    assert 0.05 < max_error(X, back["v"].values) <= 0.1
    assert 0.005 < max_error(X + 1, back["inner/v"].values) / np.ptp(X) <= 0.01
    xr.testing.assert_identical(back.to_dataset().drop_vars("v"), dataset.drop_vars("v"))


@pytest.mark.parametrize("version", [2, 3])
def test_appended_values_hold_the_bound(tmp_path, version):
    write_ocean(tmp_path / "in.nc")
    first = xr.load_dataset(tmp_path / "in.nc")[["packed"]]
    entries = bp.encoding(
        first, abs_error=0.02, chunks={"time": 64}, format="zarr" if version == 3 else "zarr2"
    )
    first.to_zarr(tmp_path / "x.zarr", zarr_format=version, encoding=entries)
    (first + 100).to_zarr(tmp_path / "x.zarr", append_dim="time")
    y = xr.load_dataset(tmp_path / "x.zarr").packed.values
    assert 0.01 < max_error(np.concatenate([first.packed, first.packed + 100]), y) <= 0.02


def test_other_bounds(trip):
    dataset, told = xr.Dataset({"v": (DIMS, X)}), {}
    if trip.format != "zarr":
        with pytest.raises(ValueError, match="rewritable=False"):
            trip(dataset, rmse=0.1)
        told = {"rewritable": False}
    assert 0.05 < np.sqrt(np.mean((trip(dataset, rmse=0.1, **told).v - X) ** 2)) <= 0.1
    assert 5e-4 < abs(trip(dataset, pointwise_error=1e-3, **told).v / X - 1).max() <= 1.001e-3
    xr.testing.assert_identical(trip(dataset), dataset)


def test_mistakes():
    dataset = xr.Dataset({"v": (DIMS, X)})
    with pytest.raises(ValueError, match="no variable 'w'"):
        bp.encoding(dataset, abs_error={"w": 1})
    with pytest.raises(ValueError, match="'zarr2'"):
        bp.encoding(dataset, format="grib")
    with pytest.raises(TypeError, match="xarray Dataset"):
        bp.encoding("in.nc")


def test_overviews_go_to_the_codec_of_zarr_3_alone():
    dataset = xr.Dataset({"v": (("y", "x"), np.random.default_rng(0).normal(size=(40, 50)))})
    assert bp.encoding(dataset, abs_error=0.1, overviews=True)["v"]["serializer"].overviews
    with pytest.raises(ValueError, match="only Zarr 3"):
        bp.encoding(dataset, abs_error=0.1, overviews=True, format="netcdf")
