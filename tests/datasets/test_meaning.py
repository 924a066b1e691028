"""What netCDF4 reads from a variable, the readers of every other format must read too."""

from pathlib import Path

import h5py
import netCDF4
import nibabel
import numpy as np
import pytest
import tifffile
import xarray as xr
from astropy.io import fits
from support import max_error

import boundpack as bp
from boundpack.meaning import Meaning

READERS = {
    "npy": np.load,
    "fits": lambda path: fits.getdata(path, memmap=False),
    "nii": lambda path: nibabel.load(path).get_fdata(),
}


def write(x, fill=None, **attrs):
    """Returns what netCDF4 reads."""
    with netCDF4.Dataset("in.nc", "w") as file:
        dims = [file.createDimension(*it) for it in zip("yx", x.shape)]
        file.createVariable("v", x.dtype, dims, fill_value=fill)[:] = x
        file["v"].setncatts(attrs)
    with netCDF4.Dataset("in.nc") as file:
        return file["v"][:].astype(float).filled(np.nan)


@pytest.mark.parametrize("seed", range(30))
def test_every_mark_and_packing_reaches_every_format(run, seed):
    rng = np.random.default_rng(seed)
    dtype = np.dtype(rng.choice(["i1", "u1", "i2", "u2", "i4", "f4", "f8"]))
    x, real = rng.integers(0, 100, (9, 11)).astype(dtype), (np.float32, np.float64)[seed % 2]
    x[0, :3] = 7, 8, 9
    choices = [
        {"scale_factor": real(0.37), "add_offset": real(1e3)},
        {"missing_value": np.array([8, 9], dtype)},
        {"valid_max": dtype.type(90)},
    ]
    attrs = {k: v for it in choices if rng.random() < 0.5 for k, v in it.items()}
    fill = 7 if rng.random() < 0.5 else None
    if dtype.kind == "i" and fill and rng.random() < 0.5:
        x[1], attrs["_Unsigned"] = -56, "true"
    elif dtype.itemsize > 1 and not fill:
        x[1] = netCDF4.default_fillvals[dtype.str[1:]]
    expected = write(x, fill, **attrs)
    run(f"compress in.nc {(target := ('out.nc', 'out.zarr', 'out.bpk')[seed % 3])}")
    for suffix, read in READERS.items():
        run(f"decompress {target} back.{suffix}")
        assert np.array_equal(read(f"back.{suffix}"), expected, equal_nan=True), suffix


@pytest.mark.parametrize("suffix", READERS)
def test_integers_stay_such_if_none_is_missing(run, suffix):
    write(x := np.arange(6, dtype="i2").reshape(2, 3), -1)
    run(f"decompress in.nc back.{suffix}")
    found = (
        nibabel.load("back.nii").dataobj[:]
        if suffix == "nii"
        else READERS[suffix](f"back.{suffix}")
    )
    assert found.dtype.kind == "i" and np.array_equal(found, x)


def test_integers_that_floats_would_round_are_refused(run):
    write(np.int64([[-1, 2**60 + 1]]), -1)
    assert "round" in run("decompress in.nc back.npy", fails=True)


@pytest.mark.parametrize("suffix", READERS)
def test_a_saturated_pixel_is_no_default_fill(run, suffix):
    x = np.uint16([[1, 65535], [2, 3]])
    np.save("in.npy", x)
    fits.PrimaryHDU(x).writeto("in.fits")
    nibabel.Nifti1Image(x, np.eye(4)).to_filename("in.nii")
    run(f"compress in.{suffix} out.nc")
    run(f"decompress out.nc back.{suffix}")
    assert Path(f"back.{suffix}").read_bytes() == Path(f"in.{suffix}").read_bytes()


@pytest.mark.parametrize("bound", [0, 3])
@pytest.mark.parametrize("source", ["in.npy", "in.h5", "in.fits", "in.tif"])
@pytest.mark.parametrize("dtype", ["u2", "i2", ">i2", "u4", "i4"])
def test_netcdf4_sees_integers_that_equal_its_default_fill(run, dtype, source, bound):
    ends = np.iinfo(dtype)
    x = np.array([np.arange(9) + ends.min, ends.max - np.arange(9)] * 4, dtype)
    np.save("in.npy", x)
    fits.PrimaryHDU(x).writeto("in.fits")
    tifffile.imwrite("in.tif", x, photometric="minisblack")
    with h5py.File("in.h5", "w") as file:
        file["data"] = x
    run(f"compress {source} out.nc" + f" --abs-error *={bound}" * bool(bound))
    run(f"compare {source} out.nc")
    run("decompress out.nc plain.nc")
    for path in ("out.nc", "plain.nc"):
        with netCDF4.Dataset(path) as file:
            seen = next(iter(file.variables.values()))[:]
        assert not np.ma.is_masked(seen) and abs(seen - x.astype(float)).max() <= bound
    run(f"decompress out.nc {(back := source.replace('in', 'back'))}")
    read = {"npy": np.load, "fits": fits.getdata, "tif": tifffile.imread}.get(
        source[3:], lambda path: h5py.File(path)["data"][:]
    )
    assert read(back).dtype.name == read(source).dtype.name
    assert abs(read(back) - x.astype(float)).max() <= bound


@pytest.mark.parametrize("target", ["npy", "f32", "nii", "tif", "png"])
@pytest.mark.parametrize("store", ["c.nc", "c.bpk"])
def test_coordinates_are_left_out_only_on_request(run, store, target):
    xr.Dataset({"v": (("y", "x"), np.ones((2, 3), "u1"))}, {"x": [4, 5, 6]}).to_netcdf("in.nc")
    run(f"compress in.nc {store}")
    assert "x would be left out" in run(f"decompress {store} out.{target}", fails=True)
    assert not Path(f"out.{target}").exists()
    run(f"decompress {store} out.{target} -v v")
    run(f"decompress {store} again.{target} --exclude x")


@pytest.mark.parametrize("dtype", ["u1", "i8", "f4", "?"])
def test_a_valid_cell_may_equal_a_masked_array_s_fill_value(run, dtype):
    x = np.ma.MaskedArray(np.array([1, 1, 0], dtype), [False, True, False], fill_value=1)
    bp.save("x.bpk", x)
    run("decompress x.bpk back.npy")
    assert np.array_equal(np.load("back.npy"), [1, np.nan, 0], equal_nan=True)


def test_no_valid_cell_of_a_stream_takes_the_mark(run):
    x = np.random.default_rng(0).integers(-40, 40, (40, 50), "i2")
    expected = write(x, 0)
    run("compress in.nc out.bpk --abs-error 3")
    run("decompress out.bpk back.nc")
    assert np.array_equal(np.isnan(xr.load_dataset("back.nc").v), np.isnan(expected))


@pytest.mark.parametrize("target", ["out.bpk", "out.nc"])
@pytest.mark.parametrize("flags", ["", "--rewritable"])
def test_the_bound_holds_in_xarray_s_float32(run, target, flags):
    x = np.random.default_rng(0).integers(9_000_000, 10_000_000, (80, 80), "i4")
    write(x, scale_factor=np.float32(0.001), valid_range=np.int32([0, 10_000_000]))
    run(f"compress in.nc {target} --abs-error 0.0102 {flags}")
    run(f"decompress {target} back.nc")
    assert (
        0.002 < max_error(*(xr.load_dataset(it).v.values for it in ("in.nc", "back.nc"))) <= 0.0102
    )


def test_a_stream_leaves_out_nothing_unasked(run):
    dataset = xr.Dataset({"v": ("x", np.arange(9.0)), "gain": 2.5}, {"x": np.arange(9)})
    dataset.to_netcdf("in.nc")
    assert "gain would be left out" in run("compress in.nc out.bpk", fails=True)
    run("compress in.nc out.bpk --exclude gain")
    run("compress in.nc named.bpk -v v")


@pytest.mark.parametrize("target", ["out.zarr", "out.nc", "out.h5"])
@pytest.mark.parametrize("dtype", ["?", ">f2", "c8", "S4", "U5", "M8[M]", "m8[ms]", "i2,>f8"])
def test_npy_of_any_type_comes_back(run, target, dtype):
    np.save("in.npy", x := np.arange(12).reshape(3, 4).astype(dtype))
    run(f"compress in.npy {target}")
    run(f"decompress {target} back.npy")
    y = np.load("back.npy")
    assert np.array_equal(x, y) and (x.dtype.names or y.dtype == x.dtype)


def test_a_second_array_in_an_npy_is_not_dropped(run):
    with open("in.npy", "wb") as file:
        np.save(file, [1, 2])
        np.save(file, [3, 4])
    assert "trailing_bytes" in run("compress in.npy out.bpk", fails=True)


def test_a_meaning_follows_attributes_that_change_in_place():
    dtype, attrs = np.dtype("i2"), {"scale_factor": 0.5, "valid_range": np.int16([0, 9])}
    assert Meaning.of(dtype, attrs).packing.coarsest == np.float64
    attrs["scale_factor"], attrs["valid_range"][1] = np.float32(0.5), 5
    meaning = Meaning.of(dtype, attrs)
    assert meaning.packing.coarsest == np.float32 and meaning.valid_range == (0, 5)
