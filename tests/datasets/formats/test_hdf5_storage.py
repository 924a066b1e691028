"""A plain HDF5 or netCDF-4 file has the original's chunks and lossless filters."""

import subprocess
import sys

import h5py
import hdf5plugin
import netCDF4
import numpy as np
import pytest
import xarray as xr

pytestmark = pytest.mark.filterwarnings("ignore:Consolidated metadata")

hdf5plugin.register()  # in place of any of netCDF4's, which h5py may have found first

FIELD = np.sin(np.linalg.norm(np.mgrid[:70, :70], axis=0) / 9).astype("f4")
NOISE = np.random.default_rng(0).integers(256, size=FIELD.shape, dtype="u1")


def storage(path):
    def filters(array):
        properties = array.id.get_create_plist()
        found = map(properties.get_filter, range(properties.get_nfilters()))
        return {number: words for number, _, words, _ in found}

    with h5py.File(path) as file:
        return {name: (it.chunks, filters(it)) for name, it in file.items()}


@pytest.mark.parametrize("store", ["m.h5", "m.nc", "m.zarr"])
def test_hdf5_filters_return(run, store):
    options = [
        {},
        {"chunks": (7, 70)},
        {"chunks": (9, 8), "compression": 7, "shuffle": True, "fletcher32": True},
        {"chunks": (99, 8), "maxshape": (None, 70), "compression": "lzf"},
        {"compression": "szip", "compression_opts": ("ec", 16)},
        {"shuffle": True, **hdf5plugin.Zstd(5)},
        hdf5plugin.BZip2(3),
        hdf5plugin.Blosc("zstd", 2, 2),
    ]
    with h5py.File("in.h5", "w") as file:
        for n, more in enumerate(options):
            file.create_dataset(f"v{n}", data=FIELD, **more)
        file.create_dataset("text", data=["a", "b"], compression=2)
    run(f"compress in.h5 {store} --abs-error 0.01")
    run(f"decompress {store} out.h5")
    assert storage("out.h5") == storage("in.h5")


@pytest.mark.parametrize("store", ["m.h5", "m.nc", "m.zarr"])
def test_netcdf_filters_return(run, store):
    with netCDF4.Dataset("in.nc", "w") as file:
        options = [{}, {"zlib": True, "complevel": 2, "shuffle": False, "fletcher32": True}]
        options += [{"compression": "zstd", "complevel": -3}] * file.has_zstd_filter()
        options += [{"compression": "bzip2"}] * file.has_bzip2_filter()
        options += [{"compression": "szip"}] * file.has_szip_filter()
        file.createDimension("time", None), file.createDimension("x", 70)
        file.createVariable("x", "f8", ("x",))[:] = np.arange(70)
        for n, more in enumerate(options):
            file.createVariable(f"v{n}", "f4", ("time", "x"), chunksizes=(8, 35), **more)[:] = FIELD
    run(f"compress in.nc {store}")
    run(f"decompress {store} out.nc")
    with netCDF4.Dataset("in.nc") as before, netCDF4.Dataset("out.nc") as after:
        for name, it in before.variables.items():
            assert (after[name].filters(), after[name].chunking()) == (it.filters(), it.chunking())
            assert after[name].ncattrs() == [] and np.array_equal(after[name][:], it[:])


def test_what_a_format_cannot_write_is_deflated_and_nothing_is_lossy_again(run):
    with h5py.File("in.h5", "w") as file:
        file.create_dataset("lzf", data=FIELD, compression="lzf")
        file.create_dataset("rounded", data=FIELD, scaleoffset=1)
        file.create_dataset("shuffled", data=FIELD, shuffle=True, **hdf5plugin.Zstd())
        file.create_dataset("noise", data=NOISE, **hdf5plugin.Blosc())
    run("compress in.h5 m.h5")
    run("decompress m.h5 out.h5")
    assert {*storage("out.h5")["rounded"][1]} == {1, 2}
    run("decompress m.h5 out.nc")
    with netCDF4.Dataset("out.nc") as file:
        assert file["lzf"].filters()["zlib"] and file["shuffled"].filters()["shuffle"]
        assert np.array_equal(file["shuffled"][:], FIELD)
        assert np.array_equal(file["noise"][:], NOISE)


def test_blosc_is_written_although_netcdf4_brings_a_plugin_of_its_own(run):
    with h5py.File("in.h5", "w") as file:
        file.create_dataset("t", data=FIELD, **hdf5plugin.Blosc())
    run("compress in.h5 m.h5")
    subprocess.run([sys.executable, "-m", "boundpack", "decompress", "m.h5", "out.h5"], check=True)
    assert storage("out.h5") == storage("in.h5")


def test_joined_files_may_be_stored_differently(run):
    for n in range(2):
        encoding = {"t": {"zlib": True, "complevel": n + 1, "chunksizes": (10 + n, 70)}}
        xr.Dataset({"t": (("y", "x"), FIELD + n)}).to_netcdf(f"{n}.nc", encoding=encoding)
    run("compress 0.nc 1.nc m.nc --concat-dim member")
    run("decompress m.nc out.nc")
    with netCDF4.Dataset("out.nc") as file:
        assert (file["t"].chunking(), file["t"].filters()["complevel"]) == ([1, 10, 70], 1)
        assert "boundpack_joined" not in file.ncattrs()


@pytest.mark.parametrize("note", ['"chunks":"x"', '"chunks":[0,999,5],"codec":["zlib",77]'])
def test_a_note_that_does_not_fit_does_no_harm(run, note):
    xr.Dataset({"t": (("y", "x"), FIELD, {"boundpack_storage": f"{{{note}}}"})}).to_netcdf("m.nc")
    for target in "out.nc", "out.h5":
        run(f"decompress m.nc {target}")
        with h5py.File(target) as file:
            assert np.array_equal(file["t"], FIELD)
