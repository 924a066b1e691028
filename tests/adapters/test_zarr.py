"""The Zarr 3 and numcodecs codecs."""

import json
import pickle
import subprocess
import sys

import numcodecs
import numpy as np
import pytest
import xarray as xr
import zarr
from support import FLOATS, INTEGERS, land, max_error, same_bits, smooth
from zarr.storage import MemoryStore, WrapperStore

import boundpack as bp

X = smooth((20, 50, 70), noise=0.01, offset=280)


def create(store, x, chunks, version=3, more=None, **settings):
    codec = {"serializer": bp.ZarrCodec(**settings), "compressors": None}
    if version == 2:
        codec = {"compressors": bp.NumcodecsCodec(**settings)}
    return zarr.create_array(
        store,
        shape=x.shape,
        dtype=x.dtype,
        chunks=chunks,
        zarr_format=version,
        **codec | (more or {}),
    )


class Counting(WrapperStore):
    fetched = 0

    async def get(self, key, prototype, byte_range=None):
        found = await super().get(key, prototype, byte_range)
        self.fetched += len(found or b"")
        return found


@pytest.mark.parametrize("version", [2, 3])
def test_a_store_opens_with_no_import_of_boundpack(version, tmp_path):
    array = create(tmp_path / "a", X, (8, 32, 64), version, abs_error=0.05)
    array[...] = X
    assert 0 < max_error(X, array[...]) <= 0.05 and array.nbytes_stored() < X.nbytes / 8
    script = "import sys, numpy, zarr; numpy.save(sys.argv[2], zarr.open(sys.argv[1])[...])"
    subprocess.run([sys.executable, "-c", script, tmp_path / "a", tmp_path / "y.npy"], check=True)
    assert same_bits(np.load(tmp_path / "y.npy"), array[...])


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("dtype", [*FLOATS, *INTEGERS, "?", ">f4"])
def test_every_dtype_is_lossless_by_default(dtype, version):
    x = (smooth((9, 30)) * 20 + 50).astype(dtype)
    array = create({}, x, (4, 16), version)
    array[...] = x
    assert np.array_equal(array[...], x) and np.array_equal(array[3, 5:20:2], x[3, 5:20:2])


@pytest.mark.parametrize(
    ("version", "more"),
    [(2, {}), (2, {"order": "F"}), (3, {}), (3, {"shards": (100, 64)})],
    ids=str,
)
def test_a_hundred_partial_writes_stay_within_the_bound(version, more):
    x = smooth((100, 60), noise=0.02, offset=3)
    array = create({}, x, (100, 32), version, more, abs_error=0.01)
    for row in range(100):
        array[row] = x[row]
    assert 0.005 < max_error(x, array[...]) <= 0.01


@pytest.mark.parametrize("fill", [0, -9999, 0.004, np.nan])
def test_the_fill_value_is_kept_exactly(fill):
    x = np.where(land((40, 60)), fill, smooth((40, 60), noise=0.01)).astype("f4")
    array = create({}, x, (32, 32), more={"fill_value": fill}, abs_error=0.1)
    array[:30] = x[:30]
    y, missing = array[...], land(x.shape) | (np.arange(40) >= 30)[:, None]
    assert np.array_equal(np.isnan(y) if np.isnan(fill) else y == np.float32(fill), missing)


def test_a_sealed_codec_adds_no_error():
    array = create({}, X, X.shape, abs_error=0.1, sealed=True)
    array[...] = X
    assert same_bits(array[...], X)


@pytest.mark.parametrize("shards", [None, (128, 128, 256)])
@pytest.mark.parametrize("rewritable", [True, False])
def test_every_kind_of_selection(rewritable, shards, tmp_path):
    x = smooth((100, 120, 250), noise=0.01)
    array = create(
        tmp_path, x, (64, 64, 128), more={"shards": shards}, abs_error=0.01, rewritable=rewritable
    )
    array[:64] = x[:64]
    y, rows, flags = array[...], np.array([70, 3, 9]), np.arange(120) % 50 == 7
    assert max_error(x[:64], y[:64]) <= 0.01 and not y[64:].any()
    for key in (np.s_[5, 6, 7], np.s_[60:70, 3], np.s_[::9, 60:70, ::31], np.s_[:3, :, -1]):
        assert np.array_equal(array[key], y[key])
    assert np.array_equal(array.oindex[rows, 4, 120:130], y[rows, 4, 120:130])
    assert np.array_equal(array.oindex[2:4, flags, 7], y[2:4, flags, 7])
    assert np.array_equal(array.oindex[rows, flags, 1:3], y[rows][:, flags, 1:3])
    assert np.array_equal(array.vindex[rows, rows + 1, 2 * rows], y[rows, rows + 1, 2 * rows])


def test_many_small_reads_at_once_do_not_wait_for_each_other(tmp_path):
    x = smooth((24 * 512, 512), noise=0.1)
    array = create(tmp_path, x, (512, 512), abs_error=0.01, effort="fast")
    array[...] = x
    with zarr.config.set({"async.concurrency": 64}):
        assert max_error(array[:, 7:9], x[:, 7:9]) <= 0.01


@pytest.mark.parametrize("rewritable", [True, False])
def test_a_small_box_fetches_little_of_its_chunk(rewritable):
    x, store = smooth((128, 256, 256), noise=0.004, waves=20), Counting(MemoryStore())
    array = create(store, x, x.shape, abs_error=0.005, rewritable=rewritable)
    array[...] = x
    store.fetched = 0
    box, part = array[40:56, 100:116, 140:156], store.fetched
    assert same_bits(box, array[...][40:56, 100:116, 140:156])
    assert part < 0.25 * (store.fetched - part)


def test_damaged_and_foreign_chunks_raise(tmp_path):
    x = smooth((1024, 512), noise=0.1)
    array = create(tmp_path, x, x.shape, abs_error=0.01)
    array[...] = x
    blob = (chunk := tmp_path / "c/0/0").read_bytes()
    for wrong in (blob[:-9], blob[:3000], blob[:100], bp.compress(x.T, abs_error=0.01)):
        chunk.write_bytes(wrong)
        for key in (..., np.s_[-1, -1]):
            with pytest.raises(bp.CorruptStreamError):
                array[key]


@pytest.mark.parametrize("codec", ["ZarrCodec", "NumcodecsCodec"])
@pytest.mark.parametrize(
    ("settings", "error", "message"),
    [
        ({"range_error": 1e-3}, ValueError, "one chunk at a time"),
        ({"psnr": 60}, ValueError, "one chunk at a time"),
        ({"pointwise_error": 0.1}, ValueError, "rewritable=False"),
        ({"abs_error": -1}, ValueError, "not negative"),
        ({"tolerance": 1}, TypeError, "unknown option 'tolerance'"),
    ],
)
def test_wrong_settings_are_refused_at_once(codec, settings, error, message):
    with pytest.raises(error, match=message):
        getattr(bp, codec)(**settings)


def test_an_array_that_cannot_be_coded_is_refused_as_it_is_made():
    with pytest.raises(TypeError, match="U3"):
        create({}, X.astype("U3"), X.shape)


def test_settings_survive_json_and_pickle():
    settings = {"abs_error": np.float32(0.5), "keep": [np.int64(-9), np.nan], "block_shape": (8, 8)}
    new, old = bp.ZarrCodec(**settings), bp.NumcodecsCodec(**settings)
    expected = {"abs_error": 0.5, "keep": [-9], "block_shape": [8, 8]}
    assert json.loads(json.dumps(new.to_dict())) == {"name": "boundpack", "configuration": expected}
    assert bp.ZarrCodec.from_dict(new.to_dict()) == pickle.loads(pickle.dumps(new)) == new
    assert numcodecs.get_codec(old.get_config()) == pickle.loads(pickle.dumps(old)) == old


def test_numcodecs_takes_any_strides_and_no_bytes():
    codec = bp.NumcodecsCodec()
    for x in (X.T, X[::2, :, 3:9]):
        assert same_bits(codec.decode(codec.encode(x)), x)
    assert same_bits(codec.decode(codec.encode(X), out=np.empty_like(X)), X)
    with pytest.raises(TypeError, match="not bytes"):
        codec.encode(X.tobytes())


def test_appending_through_xarray(tmp_path):
    x = np.where(land(X.shape), np.nan, X)
    data = xr.Dataset({"sst": (("time", "y", "x"), x)})
    encoding = {"serializer": bp.ZarrCodec(abs_error=0.05), "compressors": None, "chunks": X.shape}
    data.isel(time=[0]).to_zarr(tmp_path, mode="w", encoding={"sst": encoding}, consolidated=False)
    for step in range(1, len(x)):
        data.isel(time=[step]).to_zarr(tmp_path, append_dim="time", consolidated=False)
    y = xr.open_zarr(tmp_path, consolidated=False, chunks=None).sst.values
    assert np.array_equal(np.isnan(x), np.isnan(y)) and 0 < max_error(x, y) <= 0.05


@pytest.mark.parametrize("shards", [None, (8, 12, 10)])
def test_every_kind_of_write_matches_zarr_s_own(shards):
    how = {"shape": (7, 11, 9), "dtype": "f4", "chunks": (4, 6, 5), "fill_value": 3}
    ours = zarr.create_array({}, serializer=bp.ZarrCodec(), compressors=None, shards=shards, **how)
    theirs, rng = zarr.create_array({}, **how), np.random.default_rng(0)
    rows, flags = np.array([6, 0, 2]), np.arange(11) % 3 == 0
    writes = [("oindex", np.s_[:4, :6, :5]), ("oindex", np.s_[1::2, 3, 2:]), ("oindex", (5, 5, 5))]
    if not shards:  # Zarr's own shards cannot take these
        writes += [("oindex", (rows, flags, 7)), ("oindex", (2, flags, slice(1, 8)))]
        writes += [("vindex", (rows, rows, rows)), ("vindex", rng.random(how["shape"]) < 0.1)]
    for kind, key in [*writes, ("oindex", np.s_[:, :, :])]:
        for values in (rng.random(np.shape(getattr(theirs, kind)[key])), 3):
            getattr(ours, kind)[key] = getattr(theirs, kind)[key] = values
            assert np.array_equal(ours[...], theirs[...])
    assert ours.nchunks_initialized == 8  # an absent chunk would look like a lost one
    ours.resize((16, 11, 9))
    ours[8:] = 3
    assert ours.nchunks_initialized == 8


def test_a_stored_option_of_a_later_release_asks_for_one():
    with pytest.raises(bp.UnsupportedStreamError, match="'dither' needs a newer"):
        bp.ZarrCodec.from_dict({"name": "boundpack", "configuration": {"dither": 1}})
    with pytest.raises(bp.UnsupportedStreamError, match="'dither' needs a newer"):
        bp.NumcodecsCodec.from_config({"dither": 1})


def stored_bytes(files):
    return sum(len(it) for key, it in files.items() if key != "zarr.json")


def in_memory(files, x, chunks=None, **options):
    codec = {"serializer": bp.ZarrCodec(**options), "compressors": None}
    return zarr.create_array(files, data=x, chunks=chunks or x.shape, **codec)


def test_a_chunk_that_is_written_whole_gets_the_smallest_coding():
    x = smooth((20, 60, 90), offset=5)
    in_memory(files := {}, x, (20, 60, 64), abs_error=0.01)
    smallest = len(bp.compress(x, abs_error=0.01))
    assert stored_bytes(files) < 0.5 * len(bp.compress(x, abs_error=0.01, rewritable=True))
    array = in_memory(files := {}, x, abs_error=0.01)
    assert (first := stored_bytes(files)) <= 1.03 * smallest
    array[:] = array[:]
    assert stored_bytes(files) == first
    array[:] = x[::-1]
    assert stored_bytes(files) < 1.2 * smallest
    array[3, 10:20, 10:20] = 7
    assert stored_bytes(files) < 1.2 * smallest + 400


def test_a_few_cells_that_stay_keep_their_bits_in_a_new_coding():
    x = smooth((20, 60, 90), offset=5)
    array = in_memory(files := {}, x, abs_error=0.01)
    stays = np.random.default_rng(0).random(x.shape) < 0.002
    array[:] = new = np.where(stays, array[:], x + 0.003)
    assert np.array_equal(array[:][stays], new[stays]) and abs(array[:] - new).max() <= 0.01
    assert bp.info(files["c/0/0/0"].to_bytes()).parts == {"wavelet": 1}


def test_only_a_whole_write_replaces_a_damaged_chunk():
    x = smooth((20, 30))
    array = in_memory(files := {}, x, abs_error=0.01)
    files["c/0/0"] = files["c/0/0"][:40]
    with pytest.raises(bp.CorruptStreamError):
        array[:10] = x[:10]
    array[:] = x
    assert abs(array[:] - x).max() <= 0.01


def test_cells_outside_the_valid_range_do_not_dilute_an_rmse():
    x = np.random.default_rng(0).normal(size=(128, 128)).astype("f4")
    x[16:] = 10 + smooth((112, 128)) / 100
    y = in_memory({}, x, rmse=0.1, valid_range=(-9, 9), rewritable=False)[:]
    assert 0.01 < np.sqrt(np.mean((y - x)[:16] ** 2)) <= 0.1


@pytest.mark.parametrize("shards", [None, (12, 40, 50)])
@pytest.mark.parametrize(("dtype", "bound"), [("f4", 2), ("f8", 1e-3), ("i2", 3), ("c8", 2)])
def test_the_bound_holds_against_first_values_under_any_later_writes(dtype, bound, shards):
    rng, shape = np.random.default_rng(0), (12, 40, 50)

    def field(seed):
        waves = smooth(shape, seed, dtype="f8") * 100
        return (waves + 1j * waves[::-1] if dtype == "c8" else waves).astype(dtype)

    codec = {"serializer": bp.ZarrCodec(abs_error=bound), "compressors": None}
    array = zarr.create_array({}, data=(first := field(0)), chunks=shape, shards=shards, **codec)
    for step in range(1, 25):
        box = tuple(slice(*np.sort(rng.choice(n + 1, 2, replace=False))) for n in shape)
        box = (box, box[:1], ..., box)[step % 4]
        first[box] = field(step // 2)[box]
        if step % 3:
            array[box] = first[box]
        else:  # read, edit, and write all of it back
            (edited := array[:])[box] = first[box]
            array[:] = edited
        assert abs(array[:] - first.astype("c16")).max() <= bound


def test_thresholds_a_floor_and_times_go_through_the_codec():
    x = smooth((40, 90), noise=0.01)
    array = in_memory(files := {}, x, abs_error=0.1, thresholds=0.25)
    array[5:] = x[5:]
    assert np.array_equal(zarr.open_array(files)[:] > 0.25, x > 0.25)
    y = in_memory({}, x, abs_error=0.01, pointwise_error=0.05, rewritable=False)[:]
    assert 0.9 < (abs(y - x) / np.maximum(0.01, 0.05 * abs(x))).max() <= 1
    times = np.datetime64("2030", "s") + (x * 1e4).astype("i8")
    assert abs(in_memory({}, times, abs_error=9)[:] - times).max() == np.timedelta64(9, "s")
    with pytest.raises(ValueError, match="where its chunk lies"):
        bp.ZarrCodec(abs_error=np.ones(90))


def test_many_cells_outside_the_valid_range_stay_outside_and_are_compressed():
    x = smooth((100, 200), noise=0.01)
    y = in_memory(files := {}, x, abs_error=0.05, valid_range=(-0.5, 0.7))[:]
    assert np.array_equal(x < -0.5, y < -0.5) and np.array_equal(x > 0.7, y > 0.7)
    assert stored_bytes(files) < len(bp.compress(x)) / 10
