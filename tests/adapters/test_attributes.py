"""Each codec finds a variable's attributes and filters, however the store is set up."""

import pickle

import netCDF4
import numcodecs
import numpy as np
import pytest
import xarray as xr
import zarr
from ocean import DIMS
from support import land, max_error, smooth
from zarr.codecs import TransposeCodec
from zarr.codecs.numcodecs import BitRound, Delta

import boundpack as bp
from boundpack import hdf5

pytestmark = pytest.mark.filterwarnings("ignore:Consolidated metadata", "ignore:Numcodecs codecs")

SHAPE = (4, 40, 50)
X = smooth(SHAPE, noise=0.02) * 10 + 280
HOLES = np.where(land(SHAPE), np.nan, X)
MARK = np.float32(280.03)
SHARDS = {"chunks": (4, 20, 25), "shards": SHAPE}
ZARR_3 = {"compressed": {}, "shards": SHARDS, "bare shards": SHARDS | {"compressors": None}}
STORES = [*ZARR_3, "zarr2", "h5netcdf"]


def codec_for(store, **settings):
    if store == "h5netcdf":
        return hdf5.options(**settings)
    if store == "zarr2":
        return {"compressors": bp.NumcodecsCodec(**settings)}
    return {"serializer": bp.ZarrCodec(**settings), **ZARR_3[store]}


def trip(path, store, dataset, encoding):
    if store == "h5netcdf":
        dataset.to_netcdf(path, engine=store, encoding=encoding)
        return xr.load_dataset(path, engine=store)
    first, rest = dataset.isel(time=[0, 1]), dataset.isel(time=[2, 3])
    first.to_zarr(path, zarr_format=2 if store == "zarr2" else 3, encoding=encoding)
    rest.to_zarr(path, append_dim="time")
    return xr.load_dataset(path, engine="zarr")


@pytest.mark.parametrize("store", STORES)
def test_marks_among_the_values_and_one_codec_for_all(tmp_path, store):
    x, codec = np.minimum(HOLES, 290.01), codec_for(store, abs_error=0.4)
    dataset = xr.Dataset({"a": (DIMS, x, {"valid_max": 285.0}), "b": (DIMS, x)})
    encoding = {"a": codec | {"_FillValue": MARK}}
    encoding["b"] = codec | {"_FillValue": None, "missing_value": MARK + 1}
    back = trip(tmp_path / "x", store, dataset, encoding)
    for y in (back.a.values, back.b.values):
        assert np.array_equal(np.isnan(y), np.isnan(x)) and max_error(x, y) <= 0.4
    assert np.array_equal(back.a > 285, x > 285)


@pytest.mark.parametrize("dtype", ["i2", "f4"])
@pytest.mark.parametrize("store", STORES)
def test_a_packing_does_not_multiply_the_error(tmp_path, store, dtype):
    x, packing = HOLES * 100, {"dtype": dtype, "scale_factor": 5.0, "_FillValue": -1}
    job = tmp_path / "x", store, xr.Dataset({"v": (DIMS, x)})
    encoding = {"v": codec_for(store, abs_error=20) | packing}
    if store == "zarr2":
        with pytest.raises(ValueError, match=r"boundpack\.encoding"):
            trip(*job, encoding)
    else:
        assert 10 < max_error(x, trip(*job, encoding).v.values) <= 20


@pytest.mark.parametrize("store", [*ZARR_3, "zarr2"])
def test_a_pickled_array_knows_its_attributes(tmp_path, store):
    how = codec_for(store, abs_error=0.4) | {"zarr_format": 2 if store == "zarr2" else 3}
    array = zarr.create_array(tmp_path, shape=SHAPE, dtype="f4", **how)
    array.attrs["missing_value"] = float(MARK)
    pickle.loads(pickle.dumps(array))[...] = x = np.nan_to_num(HOLES, nan=MARK)
    assert np.array_equal(zarr.open_array(tmp_path)[...] == MARK, x == MARK)


@pytest.mark.parametrize("store", [*ZARR_3, "zarr2"])
def test_a_filter_before_the_codec_is_refused(store):
    how = codec_for(store, abs_error=0.1) | {"zarr_format": 2 if store == "zarr2" else 3}
    filters = [numcodecs.Delta("f4"), numcodecs.Shuffle(4), numcodecs.CRC32()]
    for before in filters if store == "zarr2" else [Delta(dtype="f4"), BitRound(keepbits=5)]:
        with pytest.raises(ValueError, match="no filter before"):
            zarr.create_array({}, data=X, filters=[before], **how)
    if store != "zarr2":
        array = zarr.create_array({}, data=X, filters=[TransposeCodec(order=(2, 0, 1))], **how)
        assert max_error(X, array[...]) <= 0.1


def test_a_lossless_chunk_that_could_not_be_read_is_not_written():
    with pytest.raises(ValueError, match="shape"):
        zarr.create_array({}, data=X, filters=[Delta(dtype="f4")], serializer=bp.ZarrCodec())


def with_late_attributes(path, x, attrs, **settings):
    with netCDF4.Dataset(path, "w") as file:
        dims = [file.createDimension(k, n) for k, n in zip(DIMS, SHAPE)]
        variable = file.createGroup("g").createVariable("v", "f4", dims, chunksizes=SHAPE)
        hdf5.set_filter(variable, **settings)
        file.createVariable("time", "f4", dims[:1])[:] = range(4)
        variable.setncatts(attrs)
        variable[:] = x
    with netCDF4.Dataset(path) as file:
        return file["g/v"][:]


def test_marks_that_follow_a_write_to_the_file(tmp_path):
    x, attrs = np.nan_to_num(HOLES, nan=MARK), {"missing_value": MARK, "valid_max": np.float32(285)}
    y = with_late_attributes(tmp_path / "x.nc", x, attrs, abs_error=0.4)
    assert np.array_equal(y.mask, (x == MARK) | (x > 285)) and np.abs(y - x).max() <= 0.4


def test_a_packing_that_follows_a_write_to_the_file(tmp_path):
    y = with_late_attributes(tmp_path / "x.nc", X, {"scale_factor": 5.0}, abs_error=0.4)
    assert np.abs(y - X).max() <= 0.4


@pytest.mark.parametrize("before", ["zlib", "fletcher32"])
def test_set_filter_names_an_earlier_filter(tmp_path, before):
    with netCDF4.Dataset(tmp_path / "x.nc", "w") as file:
        variable = file.createVariable("v", "f4", file.createDimension("x", 9), **{before: True})
        with pytest.raises(ValueError, match=f"without {before}"):
            hdf5.set_filter(variable, abs_error=0.1)


@pytest.mark.parametrize("store", ZARR_3)
def test_attributes_set_after_a_resize(store):
    codec = codec_for(store, abs_error=0.4)
    array = zarr.create_array({}, shape=(0, *SHAPE[1:]), dtype="f4", **codec)
    other = zarr.create_array(
        {}, shape=SHAPE, dtype="f4", **codec | {"serializer": array.serializer}
    )
    for length in (2, 4):
        array.resize((length, *SHAPE[1:]))
    other.resize(SHAPE)
    array.attrs["missing_value"] = float(MARK)
    array[:] = x = np.where(land(SHAPE), MARK, X).astype("f4")
    assert np.array_equal(array[:] == MARK, x == MARK)
