"""The HDF5 filter, through h5py, h5netcdf and netCDF4."""

import subprocess
import sys

import h5netcdf
import h5py
import netCDF4
import numpy as np
import pytest
import xarray as xr
from support import FLOATS, INTEGERS, land, max_error, same_bits, smooth

import boundpack as bp
from boundpack import hdf5

X = smooth((20, 50, 70), noise=0.01, offset=280)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "data.h5"


def test_a_chunk_is_a_plain_rewritable_stream(path):
    with h5py.File(path, "w") as file:
        file.create_dataset("x", data=X, chunks=X.shape, **hdf5.options(abs_error=0.05))
    with h5py.File(path) as file:
        skipped, blob = file["x"].id.read_direct_chunk((0, 0, 0))
        assert not skipped and blob == bp.compress(X, abs_error=0.05, rewritable=True, keep=0)
        assert same_bits(file["x"][...], bp.decompress(blob))


@pytest.mark.parametrize("dtype", [*FLOATS, *INTEGERS, ">f8", ">i2"])
def test_every_dtype_and_tiny_chunks(dtype, path):
    x = np.random.default_rng(0).uniform(0, 100, (5, 7)).astype(dtype)
    with h5py.File(path, "w") as file:
        file.create_dataset("x", data=x, chunks=(2, 3), **hdf5.options())
    with h5py.File(path) as file:
        assert same_bits(file["x"][...], x) and not file["x"].id.read_direct_chunk((0, 0))[0]


def test_a_hundred_partial_writes_stay_within_the_bound(path):
    x = np.where(land((100, 60)), -9999, smooth((100, 60), noise=0.02)).astype("f4")
    with h5py.File(path, "w") as file:
        file.create_dataset(
            "x",
            x.shape,
            "f4",
            chunks=(100, 64),
            maxshape=(None, None),
            fillvalue=-9999,
            **hdf5.options(abs_error=0.3),
        )
    for row in range(100):
        with h5py.File(path, "r+") as file:
            file["x"][row] = x[row]
    with h5py.File(path) as file:
        assert 0.2 < max_error(x, y := file["x"][...]) <= 0.3
    assert np.array_equal(y == -9999, land(x.shape))


def test_the_netcdf_libraries_read_and_extend_each_other_s_files(path):
    x = np.ma.MaskedArray(X, land(X.shape))
    with netCDF4.Dataset(path, "w") as file:
        for name, length in zip("tyx", (None, *X.shape[1:])):
            file.createDimension(name, length)
        variable = file.createVariable(
            "sst", "f4", tuple("tyx"), fill_value=280.01, chunksizes=X.shape
        )
        hdf5.set_filter(variable, abs_error=0.05)
        variable[:7] = x[:7]
        with pytest.raises(ValueError, match="must be a new variable"):
            hdf5.set_filter(variable, abs_error=0.05)
    with h5netcdf.File(path, "r+") as file:
        file.resize_dimension("t", 12)
        file["sst"][7:12] = x[7:12].filled(280.01)
    with netCDF4.Dataset(path, "r+") as file:
        file["sst"][12:] = x[12:]
    with netCDF4.Dataset(path) as file:
        y = file["sst"][...]
    assert np.array_equal(y.mask, x.mask | (np.float32(280.01) == X))
    assert 0.01 < np.abs(y - x).max() <= 0.05 and path.stat().st_size < X.nbytes / 4


def test_through_xarray(path):
    data = xr.Dataset({"sst": (tuple("tyx"), np.where(land(X.shape), np.nan, X))})
    data.to_netcdf(path, engine="h5netcdf", encoding={"sst": hdf5.options(abs_error=0.05)})
    for engine in ("h5netcdf", "netcdf4"):
        y = xr.load_dataset(path, engine=engine).sst.values
        assert np.array_equal(np.isnan(y), land(X.shape)) and 0 < max_error(X, y) <= 0.05


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ({"shuffle": True}, "must be the first filter"),
        ({"dtype": "c8"}, "only standard floats and integers"),
        ({"compression_opts": (1, 0)}, "damaged or cut short"),
        ({"compression_opts": (7, 0)}, "need a newer boundpack"),
    ],
)
def test_a_dataset_that_would_go_wrong_is_refused(more, message, path):
    with h5py.File(path, "w") as file, pytest.raises((ValueError, OSError), match=message):
        file.create_dataset("x", (9, 9), **{"dtype": "f4"} | hdf5.options(abs_error=0.1) | more)


def test_damage_raises_and_says_so(path, caplog):
    with h5py.File(path, "w") as file:
        made = file.create_dataset("x", X.shape, "f4", chunks=X.shape, **hdf5.options())
        made.id.write_direct_chunk((0, 0, 0), bp.compress(X)[:-2] + b"??")
    with h5py.File(path) as file, pytest.raises(OSError):
        file["x"][...]
    assert "checksum" in caplog.text


@pytest.mark.parametrize("library", ["h5py", "netCDF4"])
def test_a_file_that_is_left_open_at_exit_is_whole(library, path):
    with h5netcdf.File(path, "w") as file:
        file.dimensions = {"x": 100}
        file.create_variable("v", ("x",), "f4", **hdf5.options(abs_error=0.01))
    opener = {"h5py": "File", "netCDF4": "Dataset"}[library]
    script = f"import sys, {library}, boundpack.hdf5; f = {library}.{opener}(sys.argv[1], 'r+')\n"
    script += "v = f['v']; v[:] = 7"
    subprocess.run([sys.executable, "-c", script, path], check=True)
    with h5py.File(path) as file:
        assert np.abs(file["v"][...] - 7).max() <= 0.01


def test_thresholds_and_a_floor_go_through_the_filter(tmp_path):
    x = smooth((40, 90), noise=0.01)
    options = {"abs_error": 0.01, "pointwise_error": 0.05, "thresholds": (0.25, 0.3)}
    with h5py.File(tmp_path / "x.h5", "w") as file:
        file.create_dataset(
            "x", data=x, chunks=x.shape, **hdf5.options(**options, rewritable=False)
        )
    with h5py.File(tmp_path / "x.h5") as file:
        y = file["x"][:]
    assert 0.9 < (abs(y - x) / np.maximum(0.01, 0.05 * abs(x))).max() <= 1
    assert np.array_equal(y > 0.25, x > 0.25) and np.array_equal(y > 0.3, x > 0.3)
