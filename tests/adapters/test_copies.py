"""Values that were decoded from a store get no further error in another under the same bound."""

import h5py
import numpy as np
import pytest
import xarray as xr
import zarr
from support import land, rain, smooth

import boundpack as bp
from boundpack import hdf5

SHAPE = (16, 48, 64)
WAVES = smooth(SHAPE, dtype="f8")
FIELDS = {
    "wavelet": (WAVES + 280, 0.02),
    "float32": ((WAVES * 20 + 280).astype("f4"), 0.1),
    "tight": ((WAVES + 280).astype("f4"), 3e-4),
    "rain": (rain(SHAPE), 0.05),
    "land": (np.where(land(SHAPE), np.nan, WAVES).astype("f4"), 1e-3),
    "saturated": (np.clip(WAVES * 100, -30, 70).astype("f4"), 0.7),
    "rough": (smooth(SHAPE, noise=0.3), 0.01),
    "float16": (WAVES.astype("f2"), 0.05),
    "bytes": ((WAVES * 60 + 128).astype("u1"), 3),
    "counts": ((WAVES * 1e6).astype("i4"), 5000),
    "complex": ((WAVES + 1j * WAVES[::-1]).astype("c8"), 0.01),
}


def stored(x, bound, chunks=SHAPE, **more):
    codec = {"serializer": bp.ZarrCodec(abs_error=bound), "compressors": None}
    return zarr.create_array({}, data=x, chunks=chunks, **codec | more)


def payload(array):
    return array.nbytes_stored() - len(array.store._store_dict["zarr.json"])


def worst(x, y):
    return np.nanmax(abs(x.astype("c16") - y))


@pytest.mark.parametrize("name", FIELDS)
def test_copies_in_any_chunks_stay_within_the_bound(name):
    x, bound = FIELDS[name]
    y = stored(x, bound, (16, 24, 32))[...]
    assert worst(x, y) > 0.5 * bound
    for chunks in (16, 24, 32), SHAPE, (5, 20, 64), (16, 48, 7):
        y = stored(y, bound, chunks)[...]
        assert worst(x, y) <= bound


def through_hdf5(y, bound, folder):
    with h5py.File(folder / "y.h5", "w") as file:
        file.create_dataset("y", data=y, chunks=(8, 48, 64), **hdf5.options(abs_error=bound))
    with h5py.File(folder / "y.h5") as file:
        return file["y"][...]


def through_zarr_2(y, bound, folder):
    codec = bp.NumcodecsCodec(abs_error=bound)
    return zarr.create_array({}, data=y, zarr_format=2, compressors=codec)[...]


def through_shards(y, bound, folder):
    return stored(y, bound, (8, 24, 32), shards=SHAPE)[...]


def over_other_values(y, bound, folder):
    array = stored(y[::-1] * 1.01, bound)
    for step in range(0, len(y), 4):
        array[step : step + 4] = y[step : step + 4]
    return array[...]


@pytest.mark.parametrize("name", ["wavelet", "float32", "rain"])
@pytest.mark.parametrize("copy", [through_hdf5, through_zarr_2, through_shards, over_other_values])
def test_the_other_ways_of_writing_know_them_too(name, copy, tmp_path):
    x, bound = FIELDS[name]
    assert worst(x, copy(stored(x, bound)[...], bound, tmp_path)) <= bound
    assert worst(x, stored(copy(x, bound, tmp_path), bound)[...]) <= bound


@pytest.mark.parametrize("name", ["wavelet", "float32", "rough"])
def test_a_few_decoded_rows_among_new_values_are_found(name):
    x, bound = FIELDS[name]
    mixed = x.copy()
    mixed[..., :8] = stored(x, bound)[..., :8]
    assert worst(x, stored(mixed, bound)[...]) <= bound


@pytest.mark.parametrize("options", [{"thresholds": (281.7,)}, {"valid_range": (265.1, 297.3)}])
@pytest.mark.parametrize("bound", [1, 8])
def test_thresholds_neither_hide_decoded_values_nor_cost_more(options, bound):
    x = smooth(SHAPE, noise=0.05) * 20 + 280
    first = stored(x, bound, serializer=(codec := bp.ZarrCodec(abs_error=bound, **options)))
    once = bp.ZarrCodec(abs_error=bound, rewritable=False, **options)
    assert payload(first) < 1.1 * payload(stored(x, bound, serializer=once))
    assert worst(x, stored(first[...], bound, (8, 16, 16), serializer=codec)[...]) <= bound


def test_rounded_cells_are_found_among_many_exact_ones():
    x = np.arange(WAVES.size, dtype="f8").reshape(SHAPE) * 1e-4
    array = stored(x, 0.1)
    assert worst(x, array[...]) == 0
    array[:4] = x[:4] = WAVES[:4]
    assert 0.05 < worst(x, stored(array[...], 0.1)[...]) <= 0.1


@pytest.mark.parametrize("base", [2**64 - 2**50, 3 * 2**62, 2**48])
def test_long_integers_can_be_read_and_copied(base):
    x = np.uint64(base) + ((WAVES + 2) * 1e12).astype("u8")
    y = stored(stored(x, 1e10)[...], 1e10)[...]
    assert 0 < abs((y - x).view("i8")).max() <= 1e10


def test_a_dataset_may_be_loaded_and_saved_over_itself(tmp_path):
    x, bound = FIELDS["float32"]
    dataset = xr.Dataset({"t": (("z", "y", "x"), x)})
    dataset.to_zarr(tmp_path, encoding=bp.encoding(dataset, abs_error=bound), consolidated=False)
    for _ in range(3):
        loaded = xr.open_zarr(tmp_path, chunks=None, consolidated=False).load()
        loaded.to_zarr(tmp_path, mode="w", consolidated=False)
    assert 0 < worst(x, zarr.open(tmp_path)["t"][...]) <= bound


def test_a_copy_costs_the_watermark_s_points_and_not_the_type_s():
    x, bound = FIELDS["wavelet"]
    assert payload(stored(stored(x, bound)[...], bound)) < x.size * 5 / 8


@pytest.mark.parametrize("factor", [2, 4, 5, 10])
def test_a_looser_bound_compresses_them_further(factor):
    x, bound = FIELDS["wavelet"]
    first = stored(x, bound)
    assert payload(stored(first[...], factor * bound)) < 1.1 * payload(first)


@pytest.mark.parametrize("step", [0, 2**-9, 2**-5, 0.01, 0.003])
@pytest.mark.parametrize("bound", [0.05, 0.1, 0.125, 0.3, 0.5, 1])
def test_values_that_were_rounded_otherwise_are_not_taken_for_decoded_ones(step, bound):
    x = FIELDS["float32"][0]
    x = np.round(x / step) * np.float32(step) if step else x
    assert payload(stored(x, bound)) < 1.1 * len(bp.compress(x, abs_error=bound))
