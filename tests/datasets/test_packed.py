"""Packed integers and attributes, through the converter and through each codec."""

import h5py
import netCDF4
import numcodecs
import numpy as np
import pytest
import xarray as xr
import zarr
from ocean import DIMS, structure, values
from support import land, max_error, smooth

import boundpack as bp
from boundpack import hdf5

pytestmark = pytest.mark.filterwarnings("ignore:Consolidated metadata")

SHAPE = (4, 40, 50)
X = smooth(SHAPE, noise=0.02) * 10 + 280
HOLES = np.where(land(SHAPE), np.nan, X)
FLAGS = ("rewritable", "sealed", "physical")


def dataset(x, start=0, **attrs):
    return xr.Dataset({"v": (DIMS, x, attrs)}, {"time": np.arange(start, start + len(x))})


def tight(dtype, real=np.float64):
    """A packing that has no room beyond the values."""
    ends = np.iinfo(dtype)
    scale = (X.max() - X.min()) / (min(ends.max - ends.min, 1 << 22) - 8)
    offset = X.max() - scale * min(ends.max - 4, 1 << 21)
    return {"dtype": dtype, "scale_factor": real(scale), "add_offset": real(offset)} | {
        "_FillValue": ends.min
    }


def read(path):
    return xr.load_dataset(path, engine="zarr" if ".zarr" in str(path) else "netcdf4").v.values


@pytest.mark.parametrize("target", ["out.zarr", "out.nc"])
@pytest.mark.parametrize(
    ("packing", "bound"),
    [
        (tight("i2"), 0.1),
        (tight("i2", np.float32), 0.1),
        (tight("u1"), 0.3),
        (tight("i4", np.float32), 0.01),
        (tight("u1", np.float32), 0.01),  # finer than its steps
        (tight("i2"), 20),  # which passes it by
    ],
)
@pytest.mark.filterwarnings("ignore:the bound applies to nothing")
def test_appending_to_a_converted_variable(run, target, packing, bound):
    dataset(HOLES).to_netcdf("in.nc", encoding={"v": packing}, unlimited_dims=["time"])
    run(f"compress in.nc {target} --abs-error {bound}")
    run(f"compare in.nc {target}")
    run(f"decompress {target} back.nc")
    assert structure("back.nc", lossy=True) == structure("in.nc")
    assert max_error(read("in.nc"), read("back.nc")) <= bound

    new = HOLES[:2] + np.float32([-25, 25])[:, None, None]
    new[0, -1, -1] = packing["_FillValue"] * packing["scale_factor"] + packing["add_offset"]
    if target == "out.zarr":
        dataset(new, 4).to_zarr(target, append_dim="time")
    else:
        with netCDF4.Dataset(target, "a") as file:
            file["v"][4:] = np.ma.MaskedArray(np.nan_to_num(new), np.isnan(new))
    run(f"decompress {target} grown.nc")
    expected = np.concatenate([read("in.nc"), new])
    for found in (read(target), read("grown.nc"), values("grown.nc")["v"].filled(np.nan)):
        assert np.array_equal(np.isnan(found), np.isnan(expected))
        assert max_error(expected, found) <= min(bound, 0.3)


def write_raw(path, x, fill=None, **attrs):
    with netCDF4.Dataset(path, "w") as file:
        dims = [file.createDimension(k, n) for k, n in zip(DIMS, (None, *x.shape[1:]))]
        file.createVariable("v", x.dtype, dims, fill_value=fill)[:] = x
        file["v"].setncatts(attrs)


@pytest.mark.filterwarnings("ignore:WARNING. valid_range not used", "ignore:variable 'v' has mul")
@pytest.mark.parametrize("target", ["out.nc", "out.zarr", "out.bpk"])
@pytest.mark.parametrize("scale", [0.01, -0.01])
@pytest.mark.parametrize(
    ("limits", "low", "high"),
    [(np.float32([-0.505, 10.505]), -0.505, 10.505), (np.int16([-50, 1050]), None, None)],
)
def test_no_packed_cell_crosses_the_valid_range(run, target, scale, limits, low, high):
    x = np.clip(np.rint((X - 275) * 100), -60, 1060).astype("i2")
    x[0, 0, :3] = -9999, -32767, -99
    x *= -1 if low and scale < 0 else 1
    write_raw("in.nc", x, -9999, scale_factor=scale, valid_range=limits, missing_value=x[0, 0, 2])
    run(f"compress in.nc {target} --abs-error 0.3")
    run(f"compare in.nc {target}")
    run(f"decompress {target} back.nc")
    before, after = read("in.nc"), read("back.nc")
    assert 0.1 < max_error(before, after) <= 0.3
    if low:
        assert np.array_equal(*((it >= low) & (it <= high) for it in (before, after)))
    for path in () if low else {"back.nc", target} - {"out.zarr", "out.bpk"}:
        assert np.array_equal(values(path)["v"].mask, values("in.nc")["v"].mask)


def test_compare_sees_a_cell_cross(run):
    x = np.rint((X - 275) * 100).astype("i2")
    attrs = {"scale_factor": 0.01, "valid_max": 10.005}
    write_raw("in.nc", x, **attrs)
    write_raw("moved.nc", np.where(x > 990, x + 20, x), **attrs)
    assert "special cells" in run("compare in.nc moved.nc --abs-error 0.3", fails=True)


def test_a_range_of_floats_that_only_fits_as_stored(run):
    x = np.clip(np.rint((X - 275) * 100), -10, 1010).astype("i2")
    write_raw("in.nc", x, scale_factor=0.01, valid_range=np.float32([0, 1000]))
    run("compress in.nc out.nc --abs-error 0.3")
    assert np.array_equal(values("out.nc")["v"].mask, (x < 0) | (x > 1000))


def test_cells_that_were_never_written_stay_missing(run):
    x = np.where(land(SHAPE), -32767, np.rint((X - 275) * 100)).astype("i2")
    write_raw("in.nc", x, scale_factor=0.01)
    for target in ("out.nc", "out.zarr"):
        run(f"compress in.nc {target} --abs-error 0.3")
        run(f"compare in.nc {target}")
        run(f"decompress {target} back.nc -f")
        for path in ("out.nc", "back.nc"):
            assert np.array_equal(values(path)["v"].mask, land(SHAPE))


def test_xarray_s_valid_range_is_unpacked_with_its_values(run):
    x = np.clip(np.rint((X - 275) * 100), -10, 1010).astype("i2")
    packing = {"scale_factor": np.float32(0.01), "add_offset": np.float32(275)}
    write_raw("in.nc", x, valid_range=np.int16([0, 1000]), **packing)
    bp.compress_dataset(xr.load_dataset("in.nc"), "out.nc", abs_error=0.3)
    assert np.array_equal(values("out.nc")["v"].mask, (x < 0) | (x > 1000))


def through_netcdf(path, x, dtype, attrs, early, fill=None, **settings):
    with netCDF4.Dataset(path, "w") as file:
        dims = [file.createDimension(k, n) for k, n in zip(DIMS, SHAPE)]
        variable = file.createVariable("v", dtype, dims, chunksizes=SHAPE, fill_value=fill)
        variable.setncatts(attrs if early else {})
        hdf5.set_filter(variable, **settings)
        variable.setncatts(attrs)
        variable[:2] = x[:2]
    with netCDF4.Dataset(path, "a") as file:
        file["v"][2:] = x[2:]
    return values(path)["v"]


@pytest.mark.parametrize("early", [False, True])
@pytest.mark.parametrize(("dtype", "scale"), [("i2", 5.0), ("i4", 0.01), ("f4", 5.0)])
def test_set_filter_takes_physical_units(tmp_path, early, dtype, scale):
    attrs = {"scale_factor": scale, "add_offset": 28_000.0}
    y = through_netcdf(tmp_path / "x.nc", X * 100, dtype, attrs, early, abs_error=20)
    assert 10 < np.abs(y - X * 100).max() <= 20


@pytest.mark.parametrize("early", [False, True])
def test_set_filter_reads_marks_and_ranges(tmp_path, early):
    x, marks = np.clip(X, 269.5, 290.2), np.float32([280.03, 281.07])
    x[:, :2], x[:, 2:4] = marks
    x[x < 270], x[x > 290] = 269.99, 290.01
    attrs = {"missing_value": marks, "valid_min": np.float32(270), "valid_max": np.float32(290)}
    y = through_netcdf(tmp_path / "x.nc", x, "f4", attrs, early, abs_error=0.4)
    assert np.array_equal(y.mask, np.isin(x, marks) | (x < 270) | (x > 290))
    assert 0.2 < np.abs(y - x).max() <= 0.4


def test_set_filter_with_bytes_marked_unsigned(tmp_path):
    x = np.clip((X - 280) * 30 + 128, 0, 255).astype("u1")
    y = through_netcdf(tmp_path / "x.nc", x, "i1", {"_Unsigned": "true"}, True, False, abs_error=4)
    assert max_error(x, y.data) <= 4


def test_a_share_of_each_value_cannot_hold_beside_an_offset(tmp_path):
    settings = {"pointwise_error": 0.01, "rewritable": False}
    with pytest.raises(ValueError, match="add_offset"):
        through_netcdf(tmp_path / "x.nc", X, "i2", {"add_offset": -900.0}, True, **settings)


@pytest.mark.parametrize("keys", [("default", "/"), ("default", "."), ("v2", "."), ("v2", "/")])
@pytest.mark.parametrize("scale", [5.0, 0.1])
def test_the_zarr_codec_takes_physical_units(run, scale, keys):
    entry = {"serializer": bp.ZarrCodec(abs_error=20), "compressors": None, "chunks": (9, 40, 50)}
    entry |= {"dtype": "i2", "scale_factor": scale, "add_offset": 28e3, "_FillValue": 7}
    entry["chunk_key_encoding"] = {"name": keys[0], "configuration": {"separator": keys[1]}}
    x = HOLES * 100
    x[np.rint((x - 28e3) / scale) == 7] = 28e3
    dataset(x[:2]).to_zarr("x.zarr", encoding={"v": entry})
    dataset(x[2:], 2).to_zarr("x.zarr", append_dim="time")
    y = read("x.zarr")
    assert np.array_equal(np.isnan(y), np.isnan(x)) and 10 < max_error(x, y) <= 20
    assert "abs_error 20 " in run("info x.zarr")


def test_the_zarr_codec_reads_marks_and_ranges(tmp_path):
    x, codec = np.minimum(HOLES, 290.01), bp.ZarrCodec(abs_error=0.4)
    x[x > 290] = 290.01
    entry = {"serializer": codec, "compressors": None, "_FillValue": 280.03}
    dataset(x, valid_max=290).to_zarr(tmp_path / "x.zarr", encoding={"v": entry})
    y = read(tmp_path / "x.zarr")
    assert np.array_equal(np.isnan(y), np.isnan(x)) and np.array_equal(y > 290, x > 290)
    assert 0.2 < max_error(x, y) <= 0.4


@pytest.mark.parametrize("dtype", ["i2", "f4"])
@pytest.mark.parametrize("scale", [0.01, 5])
def test_a_store_that_names_no_units_keeps_its_lattice(dtype, scale):
    codec = bp.ZarrCodec.from_dict({"name": "boundpack", "configuration": {"abs_error": 10}})
    x = ((X - 280) * 100).astype(dtype)
    array = zarr.create_array({}, data=x, chunks=SHAPE, serializer=codec, compressors=None)
    before, array.attrs["scale_factor"] = array[...], scale
    array[0] = x[0]
    assert np.array_equal(array[1:], before[1:]) and max_error(x, array[...]) <= 10


@pytest.mark.parametrize("bound", ["abs_error", "rmse", "pointwise_error"])
def test_partial_writes_hold_without_rewritable(bound):
    x, value = smooth((24, 40, 50), noise=0.02, offset=9), 0.01
    codec = bp.ZarrCodec(**{bound: value}, rewritable=False)
    how = {"shape": x.shape, "dtype": "f4", "chunks": (32, 40, 50), "compressors": None}
    array = zarr.create_array({}, serializer=codec, **how)
    for plane in range(24):
        array[plane] = x[plane]
    error = np.abs(array[...] - x) / (x if bound == "pointwise_error" else 1)
    assert (np.sqrt(np.mean(error**2)) if bound == "rmse" else error.max()) <= value
    array[...] = x
    assert array.nbytes_stored() < x.nbytes / 4


def test_a_shuffle_in_an_existing_store_costs_no_accuracy():
    codec = bp.NumcodecsCodec.from_config({"abs_error": 2})
    how = {"filters": [numcodecs.Shuffle(4)], "compressors": codec}
    assert np.array_equal(zarr.create_array({}, data=X, zarr_format=2, **how)[...], X)


@pytest.mark.parametrize("store", ["C", "F", "hdf5"])
def test_padding_does_not_count_in_the_rmse(tmp_path, store):
    x = np.random.default_rng(0).normal(5, size=(70, 70)).astype("f4")
    settings = {"rmse": 0.1, "rewritable": False}
    if store == "hdf5":
        how = {"fillvalue": 9, "fill_time": "never", **hdf5.options(**settings)}
        with h5py.File(tmp_path / "x.h5", "w") as file:
            file.create_dataset("x", data=x, chunks=(64, 64), **how)
        with h5py.File(tmp_path / "x.h5") as file:
            y = file["x"][...]
    else:
        how = {"fill_value": 5.5, "order": store, "compressors": bp.NumcodecsCodec(**settings)}
        y = zarr.create_array({}, data=x, chunks=(64, 64), zarr_format=2, **how)[...]
    for box in (np.s_[:, :], np.s_[64:, :64]):
        assert 0.05 < np.sqrt(np.mean((y - x)[box] ** 2)) <= 0.1


@pytest.mark.parametrize("wrong", [None, "no", 0])
def test_a_flag_must_be_a_bool(tmp_path, wrong):
    calls = [
        *((it, k) for it in (bp.ZarrCodec, bp.NumcodecsCodec, hdf5.options) for k in FLAGS),
        (lambda **it: bp.encoding(dataset(X), **it), "rewritable"),
        *(
            (lambda **it: bp.compress_dataset(dataset(X), tmp_path / "x.nc", **it), name)
            for name in ("rewritable", "overwrite", "embed_decoder")
        ),
    ]
    for call, name in calls:
        with pytest.raises(TypeError, match=f"{name} must be True or False"):
            call(abs_error=0.1, **{name: wrong})
