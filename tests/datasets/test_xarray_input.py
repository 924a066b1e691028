"""What xarray has decoded, or keeps in an encoding, still means the same in the output."""

import netCDF4
import numpy as np
import pytest
import xarray as xr

import boundpack as bp


def trip(folder, dtype, cells, fill=None, edit=lambda it: it, **attrs):
    """A file's variable as netCDF4 reads it, before and after it has passed through xarray."""
    with netCDF4.Dataset(folder / "in.nc", "w") as file:
        file.createDimension("x", len(cells))
        if isinstance(dtype, dict):
            dtype = file.createEnumType("u1", "sky", dtype)
        v = file.createVariable("v", dtype, "x", fill_value=fill)
        v[:] = cells
        v.setncatts(attrs)
    bp.compress_dataset(edit(xr.load_dataset(folder / "in.nc")), folder / "out.nc")
    with netCDF4.Dataset(folder / "in.nc") as file, netCDF4.Dataset(folder / "out.nc") as back:
        return file["v"][:].tolist(), back["v"][:].tolist()


def test_the_range_of_scaled_floats(tmp_path):
    attrs = {"scale_factor": np.float32(100), "valid_range": np.float32([0.1, 0.7])}
    before, after = trip(tmp_path, "f4", [0.05, 0.1, 0.7, 0.8], **attrs)
    assert after == before and before.count(None) == 2


@pytest.mark.parametrize("fill", [None, -1])
def test_the_range_of_unsigned_bytes(tmp_path, fill):
    attrs = {"_Unsigned": "true", "valid_range": np.int8([1, -3])}
    assert trip(tmp_path, "i1", [0, 1, -3, -2], fill, **attrs)[1] == [None, 1, 253, None]


@pytest.mark.parametrize("fill", [None, 9])
def test_an_enumeration_keeps_its_labels(tmp_path, fill):
    labels = {"clear": 0, "cloudy": 1, "unknown": 9}
    before, after = trip(tmp_path, labels, np.uint8([0, 1, 9]), fill)
    with netCDF4.Dataset(tmp_path / "out.nc") as back:
        assert after == before and back.enumtypes["sky"].enum_dict == labels


def test_a_range_of_times_stays_only_with_their_units(tmp_path_factory):
    def later(dataset):
        return dataset.copy(data={"v": dataset.v.values + np.timedelta64(1, "h")})

    attrs = {"units": "days since 2000-1-1 0:0:0", "valid_max": np.int32(5)}
    assert trip(tmp_path_factory.mktemp("a"), "i4", [1, 9], **attrs)[1] == [1, None]
    assert trip(tmp_path_factory.mktemp("b"), "i4", [1, 2], edit=later, **attrs)[1] == [25, 49]


@pytest.mark.parametrize("name", ["out.nc", "out.zarr"])
@pytest.mark.parametrize("other", ["", "b"])
def test_a_missing_string_stays_missing(tmp_path, name, other):
    dataset = xr.Dataset({"v": ("x", np.array(["a", None, other], object))})
    bp.compress_dataset(dataset, tmp_path / name)
    back = xr.load_dataset(tmp_path / name)
    assert back.v.fillna("?").values.tolist() == ["a", "?", other] and not dataset.v.attrs


def test_a_branch_keeps_the_coordinates_that_it_inherits(tmp_path):
    leaf = xr.Dataset({"v": ("x", [1.0, 2.0])})
    tree = xr.DataTree.from_dict({"/": xr.Dataset(coords={"x": [5, 6]}), "a": leaf, "a/b": leaf})
    bp.compress_dataset(tree["a"], tmp_path / "out.nc")
    with xr.open_datatree(tmp_path / "out.nc") as back:
        assert back["b"].x.values.tolist() == [5, 6]
