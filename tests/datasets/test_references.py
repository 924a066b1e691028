"""What places cells stays exact, comes along with a variable, and is read without boundpack."""

import h5py
import netCDF4
import numpy as np
import pytest
import xarray as xr
import zarr
from ocean import values

import boundpack as bp
import boundpack.hdf5

# Each gives the attributes of v, the other variables, and those among them that are measurements.
CONVENTIONS = {
    "bounds": (
        {"coordinates": "a, b"},
        {"a": ("yx", {"bounds": "c"}), "b": ("y", {"climatology": "d"}), "c": "yxn", "d": "yn"},
        "",
    ),
    "mappings": (
        {"grid_mapping": "a: b c d:e"},
        {"a": "", "d": ""} | dict.fromkeys("bce", "yx"),
        "",
    ),
    "measures": ({"cell_measures": "other: a volume: absent"}, {"a": "yx"}, ""),
    "formula": (
        {"coordinates": "a"},
        {"a": ("y", {"formula_terms": "s: a eta: b depth: c other: d"})}
        | {"b": "yx", "c": "yx", "d": "x"},
        "b",
    ),
    "ancillary": (
        {"ancillary_variables": "a b"},
        {"a": "yx", "b": ("yx", {"standard_name": "air_temperature status_flag"})},
        "a",
    ),
    "ragged": (
        {},
        {"a": ("m", {"sample_dimension": "y"}), "b": ("m", {"instance_dimension": "n"})}
        | {"c": ("n", {"cf_role": "timeseries_id"})},
        "",
    ),
    "gathering": ({}, {"y": ("y", {"compress": "m n"}), "m": "m", "n": "n"}, ""),
    "geometry": (
        {"geometry": "a"},
        {"a": ("", {"node_coordinates": "b", "node_count": "c", "interior_ring": "d"})}
        | {"b": "mn", "c": "y", "d": "n"},
        "",
    ),
    "interpolation": (
        {"coordinate_interpolation": "a: b"},
        {"a": ("mn", {"bounds_tie_points": "e"}), "c": "m", "d": "mn", "e": "mn"}
        | {"b": ("", {"tie_point_mapping": "y: c m", "interpolation_parameters": "w: d"})},
        "",
    ),
    "quantization": ({"quantization": "a"}, {"a": ""}, ""),
    "ugrid": (
        {"location_index_set": "a"},
        {"a": ("y", {"mesh": "b"}), "c": "mn", "d": "mn"}
        | {"b": ("", {"face_coordinates": "c", "face_node_connectivity": "d"})},
        "",
    ),
    "sgrid": (
        {"grid": "a"},
        {"a": ("", {"edge1_coordinates": "b", "vertical_dimensions": "m: n (padding: none)"})}
        | {"b": "yx", "m": "m", "n": "n"},
        "",
    ),
    "stray time": ({}, {"a": ("y", {"units": "days since 2000-01-01"})}, ""),
    "no grid": ({"grid": "other"}, {}, ""),
    "unnamed": ({}, {"Latitude": "yx", "cell_lon": ("yx", {"units": "radians"})}, ""),
    "paths": (
        {"coordinates": "/g/a ./g/../g/b g/h/c d"},
        dict.fromkeys(["g/a", "g/b", "g/h/c", "g/d"], "yx"),
        "",
    ),
    "images": ({"boundpack_refers": ["g/a", "b"]}, {"g/a": "mn", "b": "mn"}, ""),
}


def noise(shape):
    return np.random.default_rng(0).uniform(0, 100, shape)


@pytest.mark.parametrize("convention", CONVENTIONS)
def test_the_references_of_netcdf(run, convention):
    attrs, others, measured = CONVENTIONS[convention]
    with netCDF4.Dataset("in.nc", "w") as file:
        for name in "yxmn":
            file.createDimension(name, 12)
        for name, it in {"v": ("yx", attrs), "other": "yx", **others}.items():
            dims, its = (it, {}) if isinstance(it, str) else it
            file.createVariable(name, "f8", tuple(dims))[...] = noise([12] * len(dims))
            file[name].setncatts(its)
    run("compress in.nc one.nc -v v")
    assert values("one.nc").keys() == {"v", *others}
    run("compress in.nc all.nc --abs-error 0.5")
    before, after = values("in.nc"), values("all.nc")
    assert {k for k in before if (before[k] != after[k]).any()} == {"v", "other", *measured}


SWATH = "HDFEOS/SWATHS/s"
LAYOUTS = {
    "nexus": {
        "e": {"NX_class": "NXdata", "signal": "v", "axes": ["a", "."], "b_indices": 1},
        "e/v": {"depends_on": "../t/c"},
        **{name: {} for name in ("e/a", "e/b", "t/c", "e/v_errors")},
    },
    "old nexus": {"e/v": {"signal": 1, "axes": "a:b"}, "e/a": {}, "e/b": {}, "e/c": {"axis": 1}},
    "hdf-eos": {f"{SWATH}/Data Fields/v": {}, f"{SWATH}/Geolocation Fields/Pressure": {}},
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_layouts_of_hdf5(run, layout):
    arrays = {name for name in LAYOUTS[layout] if "/" in name}
    with h5py.File("in.h5", "w") as file:
        for name in (*arrays, "e/other"):
            file[name] = noise((12, 12))
        for name, attrs in LAYOUTS[layout].items():
            file[name].attrs.update(attrs)
    run("compress in.h5 one.h5 -v v")
    run("compress in.h5 all.h5 --abs-error 0.5")
    with h5py.File("in.h5") as file, h5py.File("one.h5") as one, h5py.File("all.h5") as lossy:
        assert all(name in one for name in arrays) and "e/other" not in one
        for name in arrays:
            measured = name.endswith(("/v", "_errors"))
            assert np.array_equal(file[name], lossy[name]) != measured


@pytest.mark.parametrize(
    ("attrs", "exact"),
    [
        ({"long_name": "dry weight"}, False),
        ({"long_name": "weight of the catch"}, False),
        ({"long_name": "weight", "units": "kg m-2"}, False),
        ({"long_name": "area weight"}, True),
        ({"long_name": "visibility weights"}, True),
    ],
)
def test_a_weight_may_be_a_measurement(tmp_path, attrs, exact):
    x = noise((70, 70))
    dataset = xr.Dataset({"v": (("y", "x"), x, attrs), "u": (("y", "x"), x)})
    summary = bp.compress_dataset(dataset, tmp_path / "out.nc", abs_error=0.1)
    assert (summary["v"].max_error == 0) == exact


def curvilinear():
    times = ("t", np.datetime64("2020-01-01", "ns") + np.arange(2) * np.timedelta64(1, "D"))
    places = {"a": (("y", "x"), noise((70, 70))), "x": np.arange(70.0), "t": times}
    dataset = xr.Dataset({"v": (("t", "y", "x"), noise((2, 70, 70)))}, places)
    dataset.t.encoding["units"] = "hours since 2000-01-01"
    return dataset


@pytest.mark.filterwarnings("ignore:Consolidated metadata")
def test_encoding_gives_coordinates_a_checksum(tmp_path):
    dataset = curvilinear()
    entries = bp.encoding(dataset, abs_error=0.1, format="netcdf")
    dataset.to_netcdf(tmp_path / "out.nc", engine="h5netcdf", encoding=entries)
    with h5py.File(tmp_path / "out.nc") as file:
        assert all(file[it].fletcher32 and file[it].compression == "gzip" for it in "axt")
        assert file["t"].attrs["units"].startswith("hours since 2000-01-01")
    for version, format in enumerate(("zarr2", "zarr"), 2):
        entries = bp.encoding(dataset, format=format)
        dataset.to_zarr(tmp_path / format, zarr_format=version, encoding=entries)
        assert all(zarr.open_group(tmp_path / format)[it].compressors[0].checksum for it in "axt")


def test_compress_stores_coordinates_without_the_filter(tmp_path):
    bp.compress_dataset(curvilinear(), tmp_path / "out.nc", abs_error=0.1)
    with h5py.File(tmp_path / "out.nc") as file:
        assert all(file[it].compression == "gzip" for it in "axt")
