"""`overviews=True` in stores and on the command line."""

import numpy as np
import pytest
import xarray as xr
import zarr
from block_means import block_means, waves

import boundpack as bp
from boundpack.cli import run

X = waves((200, 300), noise=2)


def assert_cheap_picture(path, x, missing=()):
    with bp.open(path.read_bytes()) as chunk:
        np.testing.assert_allclose(chunk.overview(3, missing=missing), block_means(x, 3), atol=0.5)
        assert chunk.bytes_read < 0.06 * chunk.stream_size


def test_a_rewritten_chunk_gets_a_new_overview(tmp_path):
    codec = bp.ZarrCodec(abs_error=0.01, overviews=True)
    options = {"dtype": "f4", "fill_value": 55, "serializer": codec, "compressors": None}
    zarr.create_array(tmp_path, shape=X.shape, chunks=X.shape, **options)[:150] = X[:150]
    array, expected = zarr.open_array(tmp_path), X.copy()
    expected[150:] = np.nan
    assert_cheap_picture(tmp_path / "c/0/0", expected, 55)
    for rows in np.s_[150:], np.s_[10:30], np.s_[20:50]:
        array[rows] = expected[rows] = X[rows] + rows.start
        assert_cheap_picture(tmp_path / "c/0/0", expected, 55)
    assert abs(array[:] - expected).max() <= 0.01


def test_compress_dataset_stores_them_in_zarr_only(tmp_path):
    dataset = xr.Dataset({"t": (("y", "x"), X)})
    options = {"abs_error": 0.01, "overviews": True, "chunks": {"y": 200, "x": 300}}
    bp.compress_dataset(dataset, tmp_path / "a.zarr", **options)
    assert_cheap_picture(tmp_path / "a.zarr/t/c/0/0", X)
    with pytest.raises(ValueError, match="overviews=True has no use"):
        bp.compress_dataset(dataset, tmp_path / "a.nc", **options)


@pytest.mark.parametrize(("name", "stream"), [("x.bpk", "x.bpk"), ("x.zarr", "x.zarr/t/c/0/0")])
def test_the_command_line_stores_them(run, tmp_path, name, stream):
    xr.Dataset({"t": (("y", "x"), X)}).to_netcdf("x.nc")
    run(f"compress x.nc {name} --abs-error 0.01 --overviews")
    assert_cheap_picture(tmp_path / stream, X)


@pytest.mark.parametrize(
    "harm", [lambda it: it[:-20] + bytes([it[-20] ^ 1]) + it[-19:], lambda it: it[:-500]]
)
def test_verify_finds_damage_in_an_overview(harm, tmp_path):
    x = np.random.default_rng(0).normal(size=(256, 256)).cumsum(1)
    bp.save(stream := tmp_path / "x.bpk", x, abs_error=0.001, overviews=True)
    codec = {"serializer": bp.ZarrCodec(abs_error=0.001, overviews=True), "compressors": None}
    zarr.create_array(store := tmp_path / "x.zarr", data=x, chunks=x.shape, **codec)
    for target, file in (stream, stream), (store, store / "c/0/0"):
        assert run(["verify", str(target)]) == 0
        file.write_bytes(harm(file.read_bytes()))
        assert run(["verify", str(target)]) == 1
