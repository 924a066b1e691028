"""Whole datasets, judged through the libraries that users read them with."""

import json
import os
from pathlib import Path

import h5py
import iris_sample_data
import netCDF4
import numpy as np
import pytest
import xarray as xr
import zarr
from ocean import DIMS, LAND, SHAPE, assert_within, structure, values, write_ocean
from support import max_error, smooth

import boundpack as bp
import boundpack.hdf5
from boundpack.datasets import chunking

pytestmark = pytest.mark.filterwarnings("ignore:Consolidated metadata", "ignore:The data type")

LOSSY = ("sst", "wind", "packed", "deep/er/sst")
STORES = ["out.zarr", "out.nc"]


def opened(path, **options):
    engine = "zarr" if str(path).endswith(".zarr") else "netcdf4"
    with xr.open_dataset(path, engine=engine, **options) as dataset:
        return dataset.load()


@pytest.mark.parametrize("target", STORES)
@pytest.mark.parametrize("format", ["NETCDF4", "NETCDF3_CLASSIC"])
def test_everything_but_the_data_s_last_digits_survives(run, format, target):
    write_ocean("IN.DAT", format)
    before = Path("IN.DAT").read_bytes()
    run(f"compress IN.DAT {target} --abs-error 0.02")
    run(f"decompress {target} back.nc")
    assert structure("back.nc", lossy=True) == structure("IN.DAT")
    assert_within(values("IN.DAT"), values("back.nc"), dict.fromkeys(LOSSY, 0.02))
    assert Path("IN.DAT").read_bytes() == before
    if format == "NETCDF4":
        with h5py.File("back.nc") as file:
            assert file["sst"].id.get_create_plist().get_nfilters() == 0
    else:
        assert Path("back.nc").read_bytes().startswith(b"CDF\1")

    original, compressed = opened("IN.DAT"), opened(target)
    xr.testing.assert_allclose(compressed, original, rtol=0, atol=0.02)
    xr.testing.assert_identical(compressed.coords.to_dataset(), original.coords.to_dataset())
    assert compressed.attrs.keys() == original.attrs.keys()
    assert compressed.sst.attrs == original.sst.attrs


def test_bounds_per_variable(run):
    write_ocean("in.nc")
    flags = "--abs-error 0.1 --abs-error sst=0.01 --abs-error deep/er/sst=0 --abs-error count=5"
    run(f"compress in.nc out.nc {flags} --range-error packed=0.01 --abs-error place=0.3")
    x = values("in.nc")
    bounds = {"sst": 0.01, "wind": 0.1, "count": 5, "place": 0.3}
    assert_within(x, values("out.nc"), bounds | {"packed": 0.01 * np.ptp(x["packed"].compressed())})


@pytest.mark.parametrize("target", STORES)
@pytest.mark.parametrize("bound", [{"range_error": 0.01}, {"psnr": 40}, {"pointwise_error": 1e-4}])
def test_a_bound_is_resolved_for_the_whole_variable(tmp_path, target, bound):
    write_ocean(tmp_path / "in.nc")
    summary = bp.compress_dataset(
        tmp_path / "in.nc", tmp_path / target, chunks={"time": 3, "x": 16}, **bound
    )
    original, decoded = opened(tmp_path / "in.nc"), opened(tmp_path / target)
    for name in ("sst", "wind", "packed"):
        x, y = (it[name].values.astype("f8") for it in (original, decoded))
        assert np.array_equal(np.isnan(y), LAND)
        error, extent = np.abs(x - y)[~LAND], np.ptp(x[~LAND])
        reached = {
            "range_error": error.max() / extent / 0.01,
            "psnr": np.sqrt(np.mean(error**2)) / extent / 0.01,
            "pointwise_error": (error / x[~LAND]).max() / 1e-4,
        }[next(iter(bound))]
        assert 0.4 < reached <= 1
        assert summary[name].max_error == pytest.approx(error.max(), rel=0.01)


def test_packing_leaves_room_for_a_reader_s_rounding(tmp_path):
    write_ocean(tmp_path / "in.nc")
    bound = 3 * float(np.float32(0.001))
    bp.compress_dataset(tmp_path / "in.nc", tmp_path / "out.nc", abs_error={"packed": bound})
    assert_within(values(tmp_path / "in.nc"), values(tmp_path / "out.nc"), {"packed": bound})


@pytest.mark.parametrize("strays", [3, 500])
def test_no_cell_crosses_the_valid_range(tmp_path, strays):
    x = np.clip(smooth((64, 80), noise=0.05), -1, 1)
    x.flat[: 7 * strays : 7] = 1 + np.arange(1, strays + 1) / 1e4
    with netCDF4.Dataset(tmp_path / "in.nc", "w") as file:
        dims = [file.createDimension(name, n) for name, n in zip("yx", x.shape)]
        file.createVariable("v", "f4", dims)[:] = x
        file["v"].valid_range = np.array([-1, 1], "f4")
    bp.compress_dataset(tmp_path / "in.nc", tmp_path / "out.nc", abs_error=0.05)
    assert np.array_equal(values(tmp_path / "out.nc")["v"].mask, x > 1)


def test_bytes_marked_unsigned(tmp_path):
    x = np.clip(smooth((64, 80)) * 200 + 128, 0, 254).astype("u1")
    with netCDF4.Dataset(tmp_path / "in.nc", "w", format="NETCDF3_CLASSIC") as file:
        dims = [file.createDimension(name, n) for name, n in zip("yx", x.shape)]
        file.createVariable("v", "i1", dims, fill_value=-1)[:] = x.view("i1")
        file["v"].setncatts({"_Unsigned": "true", "scale_factor": 0.5})
    bp.compress_dataset(tmp_path / "in.nc", tmp_path / "out.nc", abs_error=2.1)
    assert_within({"v": x * 0.5}, values(tmp_path / "out.nc"), {"v": 2.1})


@pytest.mark.parametrize("rewritable", [False, True])
@pytest.mark.parametrize("target", STORES)
def test_later_writes_keep_the_first_bound(tmp_path, target, rewritable):
    write_ocean(tmp_path / "in.nc")
    path, x = tmp_path / target, values(tmp_path / "in.nc")["sst"].filled(-1e34)
    bp.compress_dataset(tmp_path / "in.nc", path, abs_error=0.05, rewritable=rewritable)
    for step in range(12):
        key = np.s_[step % 10, step : step + 3]
        x[key] = np.where(LAND[key], -1e34, 281.234 + step / 9)
        if target.endswith(".zarr"):
            zarr.open_group(path)["sst"][key] = x[key]
            y = zarr.open_group(path)["sst"][...]
            continue
        with netCDF4.Dataset(path, "a") as file:
            file["sst"][key] = x[key]
        y = values(path)["sst"].filled(-1e34)
    assert 0.02 < max_error(x, y) <= 0.05


@pytest.mark.parametrize("target", STORES)
def test_rewritable_output_takes_more_time_steps(tmp_path, target):
    first, second, path = tmp_path / "0.nc", tmp_path / "1.nc", tmp_path / target
    write_ocean(first, "NETCDF3_CLASSIC")
    write_ocean(second, "NETCDF3_CLASSIC", year=1, scale=0.0002)
    bp.compress_dataset(first, path, abs_error=0.05, rewritable=True, chunks={"time": 16})
    if target.endswith(".zarr"):
        opened(second).drop_encoding().drop_vars("code").to_zarr(path, append_dim="time")
    else:
        with netCDF4.Dataset(path, "a") as file:
            for name, more in values(second).items():
                if "time" in file[name].dimensions:
                    file[name][10:] = more
    bp.compress_dataset(path, tmp_path / "plain.nc")
    expected = xr.concat([opened(first), opened(second)], "time", "minimal", "minimal", "equals")
    for name in ("sst", "packed"):
        xr.testing.assert_allclose(opened(tmp_path / "plain.nc")[name], expected[name], 0, 0.05)
    assert structure(tmp_path / "plain.nc")["/"][1]["time"] == (20, True)


@pytest.mark.parametrize("own_epoch", [False, True])
def test_a_folder_is_joined_in_time_whatever_its_packing(run, own_epoch):
    os.mkdir("years")
    for year, name in enumerate("cab"):
        write_ocean(f"years/{name}.nc", year=year, scale=0.001 / (year + 1), own_epoch=own_epoch)
    Path("years/README").write_text("Three years")
    assert "README would be left out" in run("compress years out.zarr", fails=True)
    os.remove("years/README")
    run("compress years out.zarr --abs-error 0.02")
    assert "NO" not in run("compare years out.zarr")
    decoded, parts = opened("out.zarr"), [opened(f"years/{name}.nc") for name in "cab"]
    for name in ("sst", "packed", "count"):
        expected = np.concatenate([it[name] for it in parts])
        assert np.array_equal(np.isnan(expected), np.isnan(decoded[name]))
        assert max_error(expected, decoded[name].values) <= 0.02 * (name != "count")
    for name in ("time", "spans"):
        apart = np.concatenate([it[name] for it in parts]) - decoded[name].values
        assert max(abs(it.total_seconds()) for it in apart.flat) <= 1e-6 * own_epoch


def test_files_with_other_variables_lie_side_by_side(run):
    for year in (0, 1):
        write_ocean("whole.nc", year=year)
        for name in ("sst", "wind"):
            run(f"compress whole.nc {name}{year}.nc -v /{name}")
    run("compress sst0.nc wind1.nc sst1.nc wind0.nc out.nc")
    joined = values("out.nc")
    assert joined.keys() == {"time", "spans", "x", "place", "sst", "wind"}
    assert np.ma.allequal(joined["wind"][10:], values("whole.nc")["wind"])
    assert "another length of time" in run("compress sst0.nc sst1.nc wind0.nc no.nc", fails=True)


def test_files_of_one_step_each_are_stacked(run):
    steps = [
        xr.Dataset(
            {"v": (DIMS[1:], smooth(SHAPE[1:], n))}, {"time": np.datetime64(f"200{n}-01-01")}
        )
        for n in range(4)
    ]
    for n, step in enumerate(steps):
        step.to_netcdf(f"{9 - n}.nc")
    run("compress 6.nc 7.nc 8.nc 9.nc out.nc")
    xr.testing.assert_equal(opened("out.nc"), xr.concat(steps, "time"))


def test_more_files_than_are_kept_open(tmp_path):
    for n in range(40):
        np.save(tmp_path / f"{n:02}.npy", np.full((3, 4), n))
    bp.compress_dataset(sorted(tmp_path.iterdir()), tmp_path / "out.nc", concat_dim="member")
    assert np.array_equal(values(tmp_path / "out.nc")["data"][:, 1, 1], range(40))


def test_real_files_whose_times_repeat_are_all_kept(run):
    folder = Path(iris_sample_data.path, "NEMO")
    assert "overlap or repeat" in run(f"compress {folder} out.nc --abs-error 0.01")
    expected = np.ma.concatenate([values(path)["tos"] for path in sorted(folder.iterdir())])
    assert_within({"tos": expected}, {"tos": values("out.nc")["tos"]}, {"tos": 0.01})


@pytest.mark.parametrize("target", STORES)
@pytest.mark.parametrize("how", [{}, {"chunks": {"time": 4}}, {"decode_cf": False}])
def test_an_xarray_dataset(tmp_path, target, how):
    write_ocean(tmp_path / "in.nc")
    with xr.open_dataset(tmp_path / "in.nc", **how) as dataset:
        summary = bp.compress_dataset(
            dataset, tmp_path / target, abs_error={"*": 0.02, "wind": 0.1}
        )
        with pytest.raises(ValueError, match="the input itself"):
            bp.compress_dataset(dataset, tmp_path / "in.nc", overwrite=True)
    original, decoded = opened(tmp_path / "in.nc"), opened(tmp_path / target)
    assert {k for k, it in summary.items() if it.bound} == {"sst", "wind", "packed"}
    xr.testing.assert_allclose(decoded, original, rtol=0, atol=0.1)
    xr.testing.assert_identical(decoded["count"], original["count"])
    assert 0.01 < abs(decoded.packed - original.packed).max() <= 0.02
    assert decoded.sst.encoding["_FillValue"] == np.float32(-1e34)


@pytest.mark.parametrize("target", STORES)
def test_stale_packing_is_dropped_and_other_types_survive(tmp_path, target):
    dataset = xr.Dataset(
        {
            "v": (DIMS[1:], smooth(SHAPE[1:]) * 1e4),
            "flag": ("x", np.arange(50) % 3 == 0),
            "wave": ("x", np.arange(50) * 1j),
            "when": ("x", np.arange(50).astype("M8[h]").astype("M8[ns]")),
            "names": ("y", [f"n{n}" for n in range(36)]),
        }
    )
    dataset.v.encoding = {"dtype": "i2", "scale_factor": 0.001, "_FillValue": -1}
    tree = xr.DataTree.from_dict({"/": dataset, "/inner": dataset[["v"]] + 1})
    bp.compress_dataset(tree, tmp_path / target, abs_error=0.5)
    more = {"auto_complex": True} if target.endswith(".nc") else {}
    xr.testing.assert_allclose(opened(tmp_path / target, **more), dataset, 0, 0.5)
    xr.testing.assert_allclose(opened(tmp_path / target, group="inner").v, dataset.v + 1, 0, 0.5)


@pytest.mark.parametrize("version", [2, 3])
def test_a_zarr_store_from_xarray(run, version):
    write_ocean("in.nc")
    opened("in.nc").to_zarr("store", zarr_format=version)
    run("compress store out.nc --abs-error 0.02")
    xr.testing.assert_allclose(opened("out.nc"), opened("in.nc"), rtol=0, atol=0.0201)
    assert "NO" not in run("compare store out.nc")
    assert "adds to that of an earlier" in run("compress out.nc again.zarr --abs-error 0.03")


def write_plain_hdf5(path):
    with h5py.File(path, "w", userblock_size=512) as file:
        file.attrs.update(matrix=np.eye(2), yes=True, bytes=np.bytes_(b"\xb0C"), words=["a", "b"])
        field = smooth(SHAPE, dtype=">f4")
        file.create_dataset("run 1/field", data=field, maxshape=(None, *SHAPE[1:]), fillvalue=7)
        file["run 1/field"][0, 0] = 7
        file["run 1/half"] = field.astype("f2")
        file["flags"], file["names"], file["empty"] = (
            LAND,
            np.array([b"ab", b"c"]),
            np.zeros((0, 3)),
        )
        file["table"] = np.array([(1, 2.5), (3, 4.5)], [("n", "i2"), ("v", "f8")])
        file["word"], file["nowhere"] = "ä", h5py.SoftLink("/absent")


@pytest.mark.parametrize("target", [*STORES, "out.h5"])
def test_plain_hdf5(run, target):
    write_plain_hdf5("in.h5")
    run(f"compress in.h5 {target} --abs-error 0.01")
    assert "NO" not in run(f"compare in.h5 {target}")
    run(f"decompress {target} back.h5")
    with h5py.File("in.h5") as original, h5py.File("back.h5") as back:
        assert set(back) == set(original)
        for name in ("run 1/field", "run 1/half"):
            assert 0.004 < max_error(original[name][...], back[name][...]) <= 0.01
        assert back["run 1/field"].maxshape[0] is None and (back["run 1/field"][0, 0] == 7).all()
        for name in ("flags", "names", "empty", "table", "word"):
            assert np.asarray(back[name][()]).tolist() == np.asarray(original[name][()]).tolist()
        assert back.attrs["bytes"] == b"\xb0C" and list(back.attrs["words"]) == ["a", "b"]
        if target != "out.nc":
            assert back["flags"].dtype == bool and back.attrs["matrix"].shape == (2, 2)


def test_netcdf_s_own_types_and_corners(run):
    with netCDF4.Dataset("in.nc", "w") as file:
        file.createDimension("n", None), file.createDimension("m", 2), file.createDimension("o", 0)
        kinds = file.createEnumType("u1", "sky", {"clear": 0, "cloud": 1, "unknown": 255})
        file.createVariable("cover", kinds, ("m",), fill_value=255)[:] = [1, 0]
        pair = file.createCompoundType(np.dtype([("a", "i1"), ("b", "f8")]), "pair")
        file.createVariable("pairs", pair, ("m",))[:] = np.array([(1, 2), (3, 4)], pair.dtype)
        rows = file.createVariable("rows", file.createVLType("i4", "row"), ("m",))
        rows[0], rows[1] = np.arange(3, dtype="i4"), np.arange(1, 4, dtype="i4")
        file.createVariable("m", "f4", ("n",))[:3] = [1, 2, 3]
        file.createVariable("n", "f4", ("n", "m"), compression="zstd")[:5] = 1
        file.createVariable("never", "f4", ("o", "m"))
    run("compress in.nc out.nc")
    run("decompress out.nc back.nc")
    assert structure("back.nc") == structure("in.nc")
    assert repr(values("back.nc")) == repr(values("in.nc"))
    assert "rows cannot be written as zarr" in run("compress in.nc out.zarr", fails=True)
    run("compress in.nc out.zarr --exclude rows")
    run("decompress out.zarr back.nc -f")
    with netCDF4.Dataset("back.nc") as file:
        assert file["cover"].datatype.enum_dict["cloud"] == 1


def test_slabs_and_threads_do_not_change_the_bytes(tmp_path, monkeypatch):
    write_ocean(tmp_path / "in.nc")
    stores = []
    for threads in (1, 3):
        path = tmp_path / f"{threads}.zarr"
        chunks = {"time": 4, "y": 20, "x": 16}
        bp.compress_dataset(
            tmp_path / "in.nc", path, range_error=0.01, chunks=chunks, threads=threads
        )
        stores.append({it.relative_to(path): it.read_bytes() for it in path.glob("*/c/*/*/*")})
        monkeypatch.setattr(chunking.slabs, "__defaults__", (1,))
    assert stores[0] == stores[1] and len(stores[0]) > 50


def test_info_lists_the_variables(run):
    write_ocean("in.nc")
    run("compress in.nc out.zarr --abs-error 0.02")
    packed = json.loads(run("info out.zarr --json"))["variables"]["packed"]
    assert packed["bound"] == pytest.approx(0.02)
    assert packed["nbytes"] == Path("out.zarr/packed/c/0/0/0").stat().st_size
    assert "abs_error 0.02" in run("info out.zarr")


def test_a_zarr_chunk_may_be_longer_than_its_dimension_is_yet(tmp_path):
    x, path = smooth((12, 40, 50)), tmp_path / "grows.zarr"
    dataset = xr.Dataset({"sst": (DIMS, x)}, {DIMS[0]: np.arange(12)})
    bp.compress_dataset(dataset, path, abs_error=0.01, rewritable=True, chunks={DIMS[0]: 100})
    dataset.to_zarr(path, append_dim=DIMS[0])
    stored = zarr.open_array(path / "sst")
    assert stored.chunks == (100, 40, 50) and max_error(stored[:], np.vstack([x, x])) <= 0.01


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("compress in.nc new.nc --abs-error tos=1", "no variable 'tos'"),
        ("compress in.nc new.nc --abs-error label=1", "plain numbers"),
        ("compress in.nc new.nc --abs-error sst=1 --rmse sst=1", "one bound for sst"),
        ("compress in.nc new.nc --abs-error sst=1 --abs-error sst=2", "twice"),
        ("compress in.nc new.nc --abs-error sst=-1", "not negative"),
        ("compress in.nc new.nc --rmse 1 --rewritable", "--rewritable works with"),
        ("compress in.nc new.nc --max-bytes 1000", "one array"),
        ("compress in.nc new.nc --chunks lat=3", "no dimension 'lat'"),
        ("compress in.nc new.nc --chunks x=0", "at least 1"),
        ("compress in.nc new.bpk --chunks x=3", "for a dataset"),
        ("compress in.nc new.fits", "cannot hold compressed"),
        ("compress in.nc in.nc new.nc", "twice"),
        ("compress in.nc other.nc new.nc", "place lacks that dimension"),
        ("compress in.nc out.nc other.nc -f", "name a new OUT last"),
        ("compress in.nc out.zarr", "exists; pass --force"),
        ("compress in.nc other.nc", "if it is an input, name OUT after it"),
        ("compress in.nc papers.zarr -f", "other than a Zarr store"),
        ("compress out.zarr out.zarr/inner.zarr", "inside the input"),
        ("compress out.zarr/deep out.zarr -f", "holds the input"),
        ("decompress out.zarr new.npy", "choose one of"),
        ("decompress out.zarr new.nc --device wgpu", "for a .bpk"),
        ("decompress damaged.zarr new.nc", "damaged"),
    ],
)
def test_a_mistake_gets_one_line_and_changes_nothing(run, line, words):
    write_ocean("in.nc")
    write_ocean("other.nc", year=1)
    with netCDF4.Dataset("other.nc", "a") as file:
        file["place"][0, 0] = 9
    for target in ("out.nc", "out.zarr", "damaged.zarr"):
        if target in line:
            run(f"compress in.nc {target}")
    if "damaged" in line:
        Path("damaged.zarr/sst/c/0/0/0").write_bytes(
            Path("damaged.zarr/sst/c/0/0/0").read_bytes()[:-9]
        )
    os.mkdir("papers.zarr")
    Path("papers.zarr/thesis").write_text("The only copy")
    before = {it: it.is_file() and it.read_bytes() for it in Path().rglob("*")}
    message = run(line, fails=True)
    assert words in message and message.count("\n") == 1
    assert {it: it.is_file() and it.read_bytes() for it in Path().rglob("*")} == before
