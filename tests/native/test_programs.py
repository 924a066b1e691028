"""The library and the plugin, as C, Fortran and the system's netCDF and HDF5 tools use them."""

import os
import pickle
import re
import shlex
import subprocess
from pathlib import Path

import h5py
import netCDF4
import numpy as np
import pytest
import xarray as xr
from support import GOLDEN, land, need_program, same_bits, smooth

import boundpack as bp
from boundpack import hdf5
from boundpack.datasets.xarray_backend import Backend

EXAMPLES = Path(__file__).parents[2] / "examples"
X = np.where(land((6, 40, 60)), -999, smooth((6, 40, 60), noise=0.01, offset=280)).astype("f4")


@pytest.fixture
def shell(run, request):
    """Runs a program that finds the plugin, and gives its output."""
    environment = os.environ | {"HDF5_PLUGIN_PATH": run("config --plugin-dir").strip()}

    def shell(line, *more, fails=False):
        words = [*shlex.split(line), *map(str, more)]
        need_program(words[0], request)
        done = subprocess.run(words, env=environment, capture_output=True)
        assert bool(done.returncode) == fails, done.stderr.decode()
        return done.stderr if fails else done.stdout

    return shell


@pytest.fixture
def plain(run):
    with netCDF4.Dataset("plain.nc", "w") as file:
        for name, length in zip(("time", "lat", "lon"), X.shape):
            file.createDimension(name, length)
            file.createVariable(name, "f8", [name])[:] = np.arange(length)
        file["time"].units = "days since 2000-01-01"
        file.createVariable("t", "f4", ("time", "lat", "lon"), fill_value=-999)[:] = X


def stored(path, name="t"):
    with h5py.File(path) as file:
        return file[name][...]


def is_coded(path):
    with h5py.File(path) as file:
        skipped, stream = file["t"].id.read_direct_chunk((0, 0, 0))
    return not skipped and stream.startswith(b"\x89BPK")


def test_the_system_s_tools_read_a_store(run, shell, plain):
    run("compress plain.nc small.nc --abs-error 0.05")
    expected = stored("small.nc")
    text = shell("ncdump -p 9 -v t small.nc").decode().rpartition("t =")[2]
    dumped = [-999 if it == "_" else float(it) for it in re.findall(r"_|[\d.]+", text)]
    assert same_bits(np.array(dumped, "f4").reshape(X.shape), expected)
    shell("h5dump -d t -b NATIVE -o t.raw small.nc")
    assert Path("t.raw").read_bytes() == expected.tobytes()
    for line in ("nccopy -k classic", "cdo -s -f nc2 copy", "ncks -3 -O"):
        shell(f"{line} small.nc copy.nc")
        with netCDF4.Dataset("copy.nc") as file:
            assert same_bits(file["t"][:].filled(), expected)
        os.remove("copy.nc")


def test_nco_copies_several_variables(run, shell, plain):
    with netCDF4.Dataset("plain.nc", "a") as file:
        file.createVariable("air", "f8", file["t"].dimensions, fill_value=-999)[:] = X
        file.createVariable("v_count", "i2", ["lat"])[:] = np.arange(40)
        file.createVariable("w_names", "S1", ["lat"])[:] = np.full(40, b"a")
        file.createVariable("x_scalar", "f4")[...] = 2
    run("compress plain.nc small.nc --abs-error 0.05")
    shell("ncks small.nc copy.nc")
    with h5py.File("small.nc") as file:
        for name, it in file.items():
            assert stored("copy.nc", name).tobytes() == it[...].tobytes()


def test_they_read_the_files_of_the_first_release(shell):
    shell("h5dump -d x -b FILE -o x.raw", path := GOLDEN / "released/filter.h5")
    assert Path("x.raw").read_bytes() == stored(path, "x").tobytes()
    shell("nccopy -F none", path := GOLDEN / "released/ocean.nc", "plain.nc")
    with h5py.File("plain.nc") as file:
        assert not file["sst"].compression and not file["sst"]._filters
    assert same_bits(stored("plain.nc", "sst"), stored(path, "sst"))


@pytest.mark.parametrize(
    "line",
    ["nccopy -c time/3,lat/40,lon/60 -F t,{nccopy}", "h5repack -l t:CHUNK=3x40x60 -f t:{h5repack}"],
)
def test_they_write_through_the_filter(run, shell, plain, line):
    flags = {it: run(f"config --{it} --abs-error 0.05").strip() for it in ("nccopy", "h5repack")}
    shell(line.format(**flags), "plain.nc", "small.nc")
    y = stored("small.nc")
    assert is_coded("small.nc") and 0.01 < abs(y - X).max() <= 0.05
    assert np.array_equal(y == -999, X == -999)
    shell("nccopy -c time/2,lat/17,lon/60 small.nc again.nc")
    assert is_coded("again.nc") and abs(stored("again.nc") - X).max() <= 0.05


def marked(dtype, format="NETCDF4"):
    """A file whose marks of missing cells lie among its values, and off any grid."""
    x = (8 * (smooth(X.shape, noise=0.1) + 1)).astype(dtype)
    marks = np.array([7.3, 5.1]).astype(dtype)
    x[X == -999], x[:, 3] = marks
    with netCDF4.Dataset("marked.nc", "w", format=format) as file:
        file.set_fill_off()
        for name, length in zip(("time", "lat", "lon"), X.shape):
            file.createDimension(name, length)
        made = file.createVariable("t", dtype, ("time", "lat", "lon"), fill_value=marks[0])
        made.missing_value = marks[1]
        made[:] = x
    return x, marks


@pytest.mark.parametrize("dtype", ["f4", "i2"])
@pytest.mark.parametrize(
    ("format", "line"),
    [
        ("NETCDF4", "nccopy -c time/3,lat/40,lon/60 -F t,{nccopy}"),
        ("NETCDF3_CLASSIC", "nccopy -k nc4 -c time/3,lat/40,lon/60 -F t,{nccopy}"),
        ("NETCDF4", "h5repack -l t:CHUNK=3x40x60 -f t:{h5repack}"),
    ],
)
def test_they_keep_the_marks_of_missing_cells(run, shell, dtype, format, line):
    x, marks = marked(dtype, format)
    flags = {it: run(f"config --{it} --abs-error 2").strip() for it in ("nccopy", "h5repack")}
    shell(line.format(**flags), "marked.nc", "small.nc")
    shell("nccopy -c time/2,lat/17,lon/60 small.nc again.nc")
    shell("ncks -O --cnk_dmn lat,11 again.nc third.nc")
    for path in ("small.nc", "again.nc", "third.nc"):
        y = stored(path)
        assert 0.9 < abs(y - x).max() <= 2
        assert all(np.array_equal(y == it, x == it) for it in marks)


@pytest.mark.parametrize("bound", [{"abs_error": 0.3}, {"rmse": 0.1}])
def test_a_copy_of_chunks_that_were_written_once_adds_no_error(shell, bound):
    with h5py.File("once.h5", "w") as file:
        file.create_dataset("t", data=X, chunks=X.shape, **hdf5.options(**bound, rewritable=False))
    shell("h5repack -l t:CHUNK=2x17x60 once.h5 again.h5")
    assert is_coded("again.h5") and same_bits(stored("again.h5"), stored("once.h5"))


@pytest.mark.parametrize("dtype", ["<f4", ">f4"])
def test_a_copy_keeps_the_fill_value_that_it_does_not_take_over(run, dtype):
    x = np.where(X == -999, 280.3, X).astype(dtype)
    with h5py.File("x.h5", "w") as file:
        options = hdf5.options(abs_error=0.5)
        first = file.create_dataset("a", data=x, chunks=x.shape, fillvalue=280.3, **options)
        options["compression_opts"] = first.id.get_create_plist().get_filter(0)[2]
        file.create_dataset("t", data=x, chunks=x.shape, **options)
    assert np.array_equal(stored("x.h5") == np.float32(280.3), x == np.float32(280.3))


def test_damage_is_named(shell):
    with h5py.File("x.h5", "w") as file:
        made = file.create_dataset("x", X.shape, "f4", chunks=X.shape, **hdf5.options())
        made.id.write_direct_chunk((0, 0, 0), bp.compress(X)[:-2] + b"??")
    assert b"checksum does not match" in shell("h5dump -d x x.h5", fails=True)


@pytest.mark.parametrize("name", ["writing", "reading"])
def test_the_c_api(name, run, shell):
    flags = run("config --cflags --libs")
    shell(f"cc -std=c99 -Wall -Werror {Path(__file__).parent}/{name}.c {flags} -lm -o {name}")
    shell(f"./{name}")


def test_the_c_api_decodes_pictures(run, shell):
    flags = run("config --cflags --libs")
    shell(f"cc -std=c99 -Wall -Werror {Path(__file__).parent}/pictures.c {flags} -o pictures")
    for name in ("one_pixel", "row", "tiles", "usual"):
        path = GOLDEN / f"images/{name}.bpi"
        assert shell("./pictures", path) == bp.image.decode(path).tobytes() + b"profile"


def test_flags_survive_spaces_in_a_path(run, monkeypatch):
    monkeypatch.setattr(bp._native, "__file__", "/Ada's files/_native.so")
    words = shlex.split(run("config --cflags --libs"))
    assert words[:2] == ["-I/Ada's files/include", "-L/Ada's files/lib"] and len(words) == 4


def test_the_c_example(run, shell):
    flags = run("config --cflags --libs")
    shell(f"cc -std=c99 -pedantic -Wall -Werror {EXAMPLES}/c/bpk2raw.c {flags} -o bpk2raw")
    for x, options in ((X.astype(">f4"), {"abs_error": 0.1}), (np.arange(7), {}), (X[:0], {})):
        bp.save("x.bpk", x, **options)
        y = bp.decompress("x.bpk")
        assert shell("./bpk2raw x.bpk") == y.astype(y.dtype.newbyteorder("=")).tobytes()
    assert b"not a boundpack" in shell("./bpk2raw bpk2raw", fails=True)


def test_the_fortran_examples(run, shell):
    module, libs = run("config --fortran").strip(), run("config --libs")
    netcdf = shell("nf-config --fflags --flibs").decode()
    shell(f"gfortran {module} {EXAMPLES}/fortran/write_netcdf.f90 {netcdf} {libs} -o write")
    shell("./write out.nc")
    step, j, i = np.indices((12, 96, 144)) + 1
    error = abs(
        stored("out.nc", "temperature") - 280 - 20 * np.sin(i / 15 + step / 4) * np.cos(j / 11)
    )
    assert 0.005 < error.max() < 0.0101 and os.path.getsize("out.nc") < step.size
    shell(f"gfortran -fcheck=all {module} {Path(__file__).with_suffix('.f90')} {libs} -o arrays")
    assert b"not negative" in shell("./arrays x.bpk")
    y = bp.decompress("x.bpk")
    assert y[0, 0] == 0.5 and 0 < abs(y - np.arange(0.5, 1200).reshape(40, 30)).max() <= 2


def test_xarray_opens_a_stream(run, plain):
    run("compress plain.nc t.bpk -v t --abs-error 0.05")
    y = bp.decompress("t.bpk")
    assert Backend().guess_can_open(Path("t.bpk")) and not Backend().guess_can_open("plain.nc")
    t = xr.open_dataset("t.bpk", engine=Backend).t
    assert t.dims == ("time", "lat", "lon")
    for key in [(2, slice(3, 30, 4), slice(None, None, -3)), (1, -2, 3), (slice(4, 2),), ([4, 0],)]:
        assert np.array_equal(t[key].values, y[key], equal_nan=True)
    assert np.array_equal(xr.open_dataset("t.bpk", engine=Backend, chunks={}).t, y, equal_nan=True)


def test_xarray_s_dataset_of_an_image_can_be_sliced_and_pickled(run):
    pixels = np.random.default_rng(0).integers(0, 256, (20, 30, 4), "u1")
    Path("x.png").write_bytes(bp.wire.png(pixels))
    run("compress x.png x.bpk --abs-error 2")
    opened = xr.open_dataset("x.bpk", engine=Backend, concat_characters=False)
    assert all(it[..., :0].values.size == 0 for it in opened.values())
    copy = pickle.loads(pickle.dumps(opened))
    assert len(copy) == 2 and copy.identical(opened)
