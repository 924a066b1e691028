"""A Zarr source comes back in its own layout, and none of its files is left out unasked."""

import json
from pathlib import Path

import numcodecs
import numpy as np
import pytest
import xarray as xr
import zarr
from support import smooth
from zarr.codecs import BloscCodec, BytesCodec, GzipCodec, TransposeCodec

import boundpack as bp

pytestmark = pytest.mark.filterwarnings("ignore:Consolidated metadata", "ignore:The data type")

X = smooth((70, 60), noise=0.01)


def metadata(store):
    names = ("zarr.json", ".zarray", ".zgroup", ".zattrs", ".zmetadata")
    files = (it for it in Path(store).rglob("*") if it.name in names)
    return {str(it.relative_to(store)): json.loads(it.read_text()) for it in files}


def names(store):
    return sorted(it.relative_to(store) for it in Path(store).rglob("*") if it.is_file())


@pytest.mark.parametrize(("version", "between"), [(2, "zarr"), (2, "nc"), (3, "h5")])
def test_the_layout_comes_back(run, version, between):
    root = zarr.open_group("in.zarr", zarr_format=version, attributes={"title": "x"})
    second = {
        "a": {"order": "F", "chunk_key_encoding": {"name": "v2", "separator": "/"}},
        "g/b": {"filters": numcodecs.Delta(">i2"), "compressors": numcodecs.Zlib(3)},
    }
    third = {
        "a": {"shards": {"shape": (64, 60), "index_location": "start"}, "compressors": GzipCodec()},
        "g/b": {
            "filters": TransposeCodec(order=(1, 0)),
            "serializer": BytesCodec(endian="big"),
            "compressors": BloscCodec(cname="lz4"),
            "chunk_key_encoding": {"name": "default", "separator": "."},
        },
    }
    how = second if version == 2 else third
    root.create_array("a", data=X, chunks=(16, 20), fill_value=-9, **how["a"])
    root.create_array("g/b", data=(X * 99).astype(">i2"), chunks=(70, 7), **how["g/b"])
    for name, cells in {"s": ["ab", "c"], "flag": [True, False], "n": 3}.items():
        root.create_array(name, data=np.array(cells))
    run(f"compress in.zarr store.{between}")
    run(f"decompress store.{between} back.zarr")
    assert names("back.zarr") == names("in.zarr")
    back, original = zarr.open("back.zarr"), zarr.open("in.zarr")
    for name in ("a", "g/b", "s", "flag", "n"):
        assert np.array_equal(back[name][...], root[name][...])
        assert back[name].metadata.to_dict() == original[name].metadata.to_dict()


@pytest.mark.parametrize("version", [2, 3])
def test_xarray_reads_it_as_before(run, version):
    dataset = xr.Dataset({"v": (("t", "x"), np.where(X > 1, np.nan, X), {"top": np.inf})})
    dataset["t"] = np.arange(70).astype("M8[D]")
    tree = xr.DataTree.from_dict({"/": dataset, "B/c": dataset, "a/d": dataset})
    encoding = {"/": {"v": {"_FillValue": -9.0, "chunks": (10, 60)}}}
    tree.to_zarr("in.zarr", zarr_format=version, consolidated=True, encoding=encoding)
    run("compress in.zarr store.zarr")
    run("decompress store.zarr back.zarr")
    assert names("back.zarr") == names("in.zarr")
    back = xr.open_datatree("back.zarr", engine="zarr", consolidated=True)
    assert back.equals(tree) and back["v"].attrs == {"top": np.inf}
    ours, theirs = metadata("back.zarr"), metadata("in.zarr")
    assert all(ours[key] == it for key, it in theirs.items() if key.startswith("v/"))


@pytest.mark.parametrize(
    "how",
    [
        {"zarr_format": 2, "filters": numcodecs.Quantize(1, "f4"), "compressors": None},
        {"zarr_format": 2, "filters": numcodecs.Delta("f4")},
        {"zarr_format": 2, "compressors": bp.NumcodecsCodec(abs_error=0.001)},
        {"serializer": bp.ZarrCodec(abs_error=0.001), "compressors": None, "shards": (70, 60)},
    ],
)
def test_a_lone_array_comes_back_without_what_would_change_values(run, how):
    source = zarr.create_array("in.zarr", data=X, chunks=(35, 30), **how)
    run("compress in.zarr store.zarr --abs-error 0.03")
    run("decompress store.zarr back.zarr")
    back = zarr.open_array("back.zarr")
    assert np.array_equal(back[:], zarr.open("store.zarr")["data"][:])
    assert (back.chunks, back.shards) == (source.chunks, source.shards)
    assert back.metadata.zarr_format == source.metadata.zarr_format
    assert "boundpack" not in str({**back.metadata.to_dict(), "attributes": None})


def test_strings_that_have_outgrown_the_original_are_not_cut(run):
    zarr.open_group("in.zarr", zarr_format=2).create_array("s", data=np.array(["ab", "c"]))
    run("compress in.zarr store.zarr")
    zarr.open("store.zarr")["s"][0] = "longer"
    assert "no longer fits" in run("decompress store.zarr back.zarr")
    assert zarr.open("back.zarr")["s"][:].tolist() == ["longer", "c"]


@pytest.mark.parametrize(("version", "by_url"), [(2, True), (3, False)])
def test_files_of_no_array_must_be_named(run, version, by_url):
    zarr.open_group("in.zarr", zarr_format=version).create_array("g/x", data=X, chunks=(35, 30))
    strays = ["README", "papers/thesis", "g/.secret", "g/x/notes.txt"]
    for name in (*strays, ".DS_Store", "g/x/._0", "papers/Thumbs.db"):
        Path("in.zarr", name).parent.mkdir(exist_ok=True)
        Path("in.zarr", name).write_text("text")
    Path("in.zarr/empty").mkdir()
    line = f"compress {Path('in.zarr').absolute().as_uri() if by_url else 'in.zarr'} out.zarr"
    said = run(line, fails=True)
    assert all(name in said for name in strays)
    run(line + "".join(f" --exclude {name}" for name in strays))
    run("compress out.zarr again.h5")
