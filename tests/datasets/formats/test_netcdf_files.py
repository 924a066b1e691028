"""netCDF files come back as netCDF4 read them."""

import os
import shutil
import subprocess

import h5py
import netCDF4
import numpy as np
import pytest
from hdf5_views import differences, netcdf_view

from boundpack import hdf5
from boundpack.datasets.formats import catalogue, classic_layout
from boundpack.datasets.formats.files import Files

pytestmark = pytest.mark.filterwarnings("ignore:Consolidated metadata", "ignore:The data type")

STORES = ["m.nc", "m.h5", "m.zarr"]
MODELS = ["NETCDF3_CLASSIC", "NETCDF3_64BIT_OFFSET", "NETCDF3_64BIT_DATA", "NETCDF4_CLASSIC"]


def assert_returns(run, store):
    run(f"compress in.nc {store}")
    run(f"decompress {store} out.nc")
    assert not differences(netcdf_view("in.nc"), netcdf_view("out.nc"))


def write_random(rng, model):
    def pick(things):
        return things[rng.integers(len(things))]

    def attach(owner):
        for n in rng.permutation(4)[: rng.integers(4)]:
            text = pick(["", "K", "°C", "°C".encode(), b"\xb0C"])
            numbers = rng.uniform(0, 99, rng.integers(1, 4)).astype(pick(types[1:]))
            if model == "NETCDF4" and rng.random() < 0.3:
                owner.setncattr_string(f"a{n}", pick([text, ["a", "b"]]))
            else:
                owner.setncattr(f"a{n}", pick([text, numbers]))

    types = ["S1", "i1", "i2", "i4", "f4", "f8"] + ["u2", "i8"] * (model in ("NETCDF4", MODELS[2]))
    with netCDF4.Dataset("in.nc", "w", format=model) as file:
        for name, length in {"y": 70, "unused": 2, "time": None, "x": 60}.items():
            file.createDimension(name, length)
        groups = [file, file.createGroup("inner")] if model == "NETCDF4" else [file]
        for group in groups:
            attach(group)
        file.createVariable("time", "f8", ("time",))[:] = np.arange(3)
        for name in ("x", "c", "b", "a", "d"):
            dtype, dims = pick(types), pick([(), ("x",), ("time",), ("time", "y", "x"), ("x", "y")])
            fill = pick([None, False, b"-" if dtype == "S1" else 7])
            if model != "NETCDF4" and name == "x":
                dims = ("x",)
            made = pick(groups).createVariable(name, dtype, dims, fill_value=fill)
            attach(made)
            shape = [2 if it == "time" else len(file.dimensions[it]) for it in dims]
            made[tuple(map(slice, shape)) or ...] = rng.integers(9, size=shape).astype(dtype)


@pytest.mark.parametrize("store", STORES)
@pytest.mark.parametrize(("seed", "model"), [*enumerate([*MODELS, *["NETCDF4"] * 4])])
def test_random_files(run, store, seed, model):
    write_random(np.random.default_rng(seed), model)
    assert_returns(run, store)


@pytest.mark.parametrize("store", STORES)
def test_user_defined_types_and_strings(run, store):
    with netCDF4.Dataset("in.nc", "w") as file:
        file.createDimension("n", None)
        sky = file.createEnumType("u1", "sky", {"clear": 0, "cloud": 1})
        file.createVLType("f8", "unused")
        wind = file.createCompoundType(np.dtype([("u", "f4"), ("day", "i1")]), "wind")
        report = file.createCompoundType(
            np.dtype([("at", "S1", 3), ("wind", wind.dtype)]), "report"
        )
        inner = file.createGroup("inner")
        inner.createVariable("cover", sky, ("n",), fill_value=0)[:3] = [1, 0, 1]
        reports = inner.createVariable("reports", report, ("n",))
        reports[:] = np.array([(b"abc", (1.5, 2))] * 3, report.dtype_view)
        reports.calm = np.array((0.5, 1), wind.dtype)
        file.createVariable("big", ">i4", ("n",), endian="big")[:2] = [1, 2]
        place = file.createVariable("place", str, ("n",), fill_value="NA")
        place._Encoding = "latin-1"
        place[0] = "Zürich"
    assert_returns(run, store)


def test_a_type_that_netcdf4_cannot_define(run):
    with netCDF4.Dataset("in.nc", "w") as file:
        file.createDimension("n", 2)
    with h5py.File("in.nc", "r+") as file:
        file["blob"] = np.dtype("V3")
        blobs = file.create_dataset("v", data=np.array([b"abc", b"de"], "V3"), dtype=file["blob"])
        blobs.dims[0].attach_scale(file["n"])
        blobs.attrs.update(units=np.bytes_("m"), first=blobs[:1])
    run("compress in.nc m.nc")
    run("decompress m.nc out.nc")
    with h5py.File("out.nc") as file:
        blobs = file["v"]
        assert blobs[...].tobytes() == b"abcde\0" and blobs.id.get_type().committed()
        assert blobs.dims[0][0] == file["n"] and blobs.attrs["first"].tobytes() == b"abc"


def test_what_has_outgrown_its_data_model_becomes_netcdf_4(run):
    with netCDF4.Dataset("in.nc", "w", format="NETCDF3_CLASSIC") as file:
        file.createVariable("v", "i4")[...] = 1
    run("compress in.nc m.nc")
    with netCDF4.Dataset("m.nc", "r+") as file:
        assert not file.ncattrs()
        file.count = 1 << 40
    run("decompress m.nc out.nc")
    with netCDF4.Dataset("out.nc") as file:
        assert (file.data_model, file.count) == ("NETCDF4", 1 << 40)


@pytest.mark.parametrize("options", ["", "--rewritable"])
def test_the_default_fill_is_missing_even_where_cells_are_not_filled(run, options):
    rng = np.random.default_rng(0)
    cells = np.ma.array(rng.uniform(-327.6, -300, (70, 70)), mask=rng.random((70, 70)) < 0.2)
    with netCDF4.Dataset("in.nc", "w") as file:
        file.createDimension("n", 70)
        made = file.createVariable("v", "i2", ("n", "n"), fill_value=False)
        made.scale_factor = 0.01
        made[:] = cells
    run(f"compress in.nc m.nc --abs-error 0.5 {options}")
    with netCDF4.Dataset("m.nc") as file:
        assert np.array_equal(file["v"][:].mask, cells.mask)


@pytest.mark.parametrize("store", STORES[:2])
def test_coordinates_need_no_filter_and_have_a_checksum(run, store):
    with netCDF4.Dataset("in.nc", "w") as file:
        file.createDimension("n", 70)
        for name in ("lat", "v"):
            file.createVariable(name, "f4", ("n", "n"))[:] = np.arange(4900).reshape(70, 70)
        file["v"].coordinates = "lat"
    run(f"compress in.nc {store} --abs-error 1")
    with h5py.File(store) as file:
        assert file["lat"].compression == "gzip" and file["lat"].fletcher32


def test_set_filter_refuses_a_checksum_before_it(tmp_path):
    with netCDF4.Dataset(tmp_path / "x.nc", "w") as file:
        file.createDimension("n", 9)
        with pytest.raises(ValueError, match="without fletcher32"):
            hdf5.set_filter(file.createVariable("v", "f8", "n", fletcher32=True), abs_error=1)


@pytest.mark.parametrize("store", STORES)
@pytest.mark.parametrize("model", ["NETCDF3_CLASSIC", "NETCDF4_CLASSIC", "NETCDF4"])
def test_unsigned_marks_return_after_a_bound(run, model, store):
    cells = np.linspace(30_000, 60_000, 5000).astype("u2").view("i2")
    cells[7] = -1
    with netCDF4.Dataset("in.nc", "w", format=model) as file:
        file.createDimension("time", None)
        for name, fill in {"plain": None, "packed": -1}.items():
            made = file.createVariable(name, "i2", ("time",), fill_value=fill)
            made[:], made._Unsigned = cells, "true"
        made.setncatts({"scale_factor": 0.5, "valid_range": np.array([0, -3], "i2")})
    run(f"compress in.nc {store} --abs-error 4 --abs-error plain=4")
    run(f"compare in.nc {store}")
    run(f"decompress {store} out.nc")
    changed = differences(netcdf_view("in.nc"), netcdf_view("out.nc"))
    assert {key[-1] for key in changed} <= {"cells", "order", "history", "boundpack_error"}
    with netCDF4.Dataset("in.nc") as before, netCDF4.Dataset("out.nc") as after:
        for name, it in before.variables.items():
            assert 0 < np.abs(after[name][:].astype(float) - it[:]).max() <= 4


@pytest.mark.parametrize("store", STORES)
def test_variables_that_are_not_filled_stay_so(run, store):
    with netCDF4.Dataset("in.nc", "w") as file:
        file.createDimension("x", 5000)
        for dtype in ("f4", "i2", "u1", "S1"):
            for fill in (None, False):
                file.createVariable(f"{dtype}_{fill}", dtype, ("x",), fill_value=fill)[:] = 1
    assert_returns(run, store)
    with netCDF4.Dataset("out.nc") as file:
        for name, it in file.variables.items():
            assert (it.get_fill_value() is None) == name.endswith("False"), name


OWN_FILLS = """netcdf in {
types: opaque(2) blob; int(*) row; compound pair { short a; double b(2); };
dimensions: time = UNLIMITED;
variables:
  blob b(time); b:_FillValue = 0XABCD;
  row r(time); r:_FillValue = {7, 8};
  pair p(time); p:_FillValue = {1, {2, 3}};
  int last(time);
data: b = 0X0102; r = {1}; p = {4, {5, 6}}; last = 1, 2;
}"""


@pytest.mark.skipif(not shutil.which("ncgen"), reason="needs netCDF's tools")
def test_fill_values_of_user_defined_types_return(run):
    subprocess.run(["ncgen", "-4", "-o", "in.nc"], input=OWN_FILLS, text=True, check=True)
    run("compress in.nc m.nc")
    run("decompress m.nc out.nc")
    with h5py.File(shutil.copy("out.nc", "grown.nc"), "r+") as file:
        assert [name for name in file if len(name) == 1 or name == "last"] == [*"brp", "last"]
        for name in "brp":
            file[name].resize((3,))
        for n in 1, 2:
            assert (file["b"][n].tobytes(), file["r"][n].tolist()) == (b"\xab\xcd", [7, 8])
            assert (file["p"][n]["a"], file["p"][n]["b"].tolist()) == (1, [2, 3])
    assert "p = {4, {5, 6}}, _" in subprocess.check_output(["ncdump", "out.nc"], text=True)


@pytest.mark.parametrize("model", MODELS[:3])
@pytest.mark.parametrize("names", [["a"], ["a", "b"]])
def test_any_box_of_netcdf_3_is_as_its_library_reads_it(run, monkeypatch, model, names):
    monkeypatch.setattr(classic_layout, "_READ_BYTES", 200)
    monkeypatch.setattr(classic_layout, "_GAP_BYTES", 20)
    rng = np.random.default_rng(0)
    with netCDF4.Dataset("in.nc", "w", format=model) as file, Files() as files:
        for name, length in {"time": None, "y": 7, "x": 9}.items():
            file.createDimension(name, length)
        file.createVariable("fixed", "f8", ("y", "x"))[:] = rng.random((7, 9))
        for name in names:
            made = file.createVariable(name, "i2", ("time", "y", "x"))
            made[:5], made.odd = rng.integers(999, size=(5, 7, 9)), "abc"
        file.sync()
        for name, variable in catalogue.read("in.nc", files)[0].variables.items():
            for _ in range(30):
                box = tuple(slice(*sorted(rng.choice(n + 1, 2, False))) for n in variable.shape)
                assert np.array_equal(variable.read(files, box), file[name][box])


def test_a_join_of_many_netcdf_3_files_opens_each_once(run, monkeypatch):
    for n in range(34):
        with netCDF4.Dataset(f"in{n:02}.nc", "w", format=MODELS[0]) as file:
            file.createDimension("time", None)
            for name in "time", "a", "b":
                file.createVariable(name, "f4", ("time",))[0] = n
    opened, library = [], netCDF4.Dataset

    def counted(path, *arguments, **options):
        opened.append(path)
        return library(path, *arguments, **options)

    monkeypatch.setattr(netCDF4, "Dataset", counted)
    run(f"compress {' '.join(sorted(os.listdir()))} m.h5")
    assert len(opened) == 34


def test_bytes_after_the_last_value_of_netcdf_3_stop_the_run(run):
    with netCDF4.Dataset("in.nc", "w", format=MODELS[0]) as file:
        file.createDimension("x", 3)
        file.createVariable("a", "i1", ("x",))[:] = 1
    run("compress in.nc whole.nc")
    with open("in.nc", "ab") as file:
        file.write(b"more")
    assert "trailing_bytes" in run("compress in.nc m.nc", fails=True)


@pytest.mark.parametrize("store", STORES)
def test_an_attribute_called_dimension_labels_returns(run, store):
    with netCDF4.Dataset("in.nc", "w") as file:
        file.createDimension("x", 3)
        file.createVariable("a", "i1", ("x",)).setncattr_string("DIMENSION_LABELS", ["across"])
        file.DIMENSION_LABELS = "none"
    assert_returns(run, store)
