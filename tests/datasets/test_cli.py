"""The command line."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import iris_sample_data
import netCDF4
import numpy as np
import pytest
from support import land, max_error, rain, same_bits, smooth

import boundpack as bp
from boundpack.cli import messages
from boundpack.cli.messages import describe

X = smooth((12, 30, 40), noise=0.01, offset=280)


@pytest.fixture
def run(run):
    np.save("x.npy", X)
    return run


def write_netcdf(path, format="NETCDF4"):
    with netCDF4.Dataset(path, "w", format=format) as file:
        for name, length in zip("tyx", X.shape):
            file.createDimension(name, length)
            file.createVariable(name, "f8", (name,))[:] = range(length)
        masked = np.ma.MaskedArray(X, land(X.shape))
        file.createVariable("sst", "f4", tuple("tyx"), fill_value=1e20)[:] = masked
        packed = file.createVariable("packed", "i2", tuple("tyx"), fill_value=-32767)
        packed.scale_factor, packed.add_offset = 0.001, 280.0
        packed[:] = masked
        file.createVariable("count", "i2", tuple("tyx"), fill_value=-1)[:] = masked.astype("i2")
        if format == "NETCDF4":
            file.createGroup("g").createVariable("scalar", "f8")[...] = 2.5
            file.createVariable("names", str, ("t",))


def test_a_real_variable_from_the_installed_command(tmp_path):
    source, target = Path(iris_sample_data.path, "A1B_north_america.nc"), tmp_path / "t.bpk"
    command = [sys.executable, "-m", "boundpack", "compress", source, target, "--abs-error", "0.1"]
    printed = subprocess.check_output(command, text=True)
    with netCDF4.Dataset(source) as file:
        x = file["air_temperature"][...].data
    error = max_error(x, bp.decompress(target))
    assert error <= 0.1
    assert f"ratio {x.nbytes / target.stat().st_size:.2f}, max error {error:.6g}" in printed


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("", {}),
        (
            "--abs-error 0.01 --rewritable --keep 0 --keep -9999",
            {"abs_error": 0.01, "rewritable": True, "keep": (0, -9999)},
        ),
        ("--range-error 1e-3 --effort fast", {"range_error": 1e-3, "effort": "fast"}),
        ("--pointwise-error 1e-4 --threads 2", {"pointwise_error": 1e-4}),
        ("--rmse 0.01 --block-shape 8,8,16", {"rmse": 0.01, "block_shape": (8, 8, 16)}),
        ("--psnr 50 --part-size 1000", {"psnr": 50, "part_size": 1000}),
        ("--max-bytes 2000", {"max_bytes": 2000}),
    ],
)
def test_the_command_gives_the_library_s_bytes(run, flags, options):
    run(f"compress x.npy x.bpk {flags}")
    blob = Path("x.bpk").read_bytes()
    assert blob == bp.compress(X, **options)
    run("decompress x.bpk y.npy")
    assert same_bits(np.load("y.npy"), bp.decompress(blob))
    assert json.loads(run("info x.bpk --json"))["nbytes"] == len(blob)
    assert "(12, 30, 40)" in run("info x.bpk")


@pytest.mark.parametrize(
    "x", [X.T, X.astype(">f8"), np.array(3), np.empty((0, 2)), X > 280], ids=lambda x: str(x.dtype)
)
def test_any_npy_file_round_trips_whatever_its_name(run, x):
    with open("DATA.BIN", "wb") as file:
        np.save(file, x)
    run("compress DATA.BIN x.bpk")
    run("decompress x.bpk Y.NPY")
    assert same_bits(np.load("Y.NPY"), x)


def test_raw_binary_round_trips(run):
    X.astype(">f4").tofile("x.raw")
    run("compress x.raw x.bpk --shape 12x30x40 --dtype >f4 --part-size 999")
    run("decompress x.bpk y.raw")
    assert Path("y.raw").read_bytes() == Path("x.raw").read_bytes()


@pytest.mark.parametrize("format", ["NETCDF4", "NETCDF3_CLASSIC", "NETCDF3_64BIT_DATA"])
@pytest.mark.parametrize("variable", ["sst", "packed"])
def test_netcdf_is_read_in_physical_units(run, format, variable):
    write_netcdf("x.nc", format)
    run(f"compress x.nc x.bpk --variable {variable} --range-error 1e-3")
    y = bp.decompress("x.bpk")
    assert np.array_equal(np.isnan(y), land(X.shape))
    assert max_error(X, y) < 0.005


def test_netcdf_integers_and_groups(run):
    write_netcdf("x.nc")
    run("compress x.nc count.bpk -v count")
    assert np.array_equal(bp.decompress("count.bpk").mask, land(X.shape))
    said = run("decompress count.bpk y.npy")
    assert "float32, with NaN" in said and "int16" not in said and "-1" not in said
    assert np.array_equal(np.load("y.npy"), np.where(land(X.shape), np.nan, X.astype("i2")), True)
    run("compress x.nc scalar.bpk -v /g/scalar")
    assert bp.decompress("scalar.bpk") == 2.5


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("compress absent.npy out", "absent.npy: No such file"),
        ("compress empty out", "directory"),
        ("compress x.npy absent/out", "absent/out: No such file"),
        ("compress x.npy . -f", "directory"),
        ("compress x.npy x.npy --force", "the input itself"),
        ("compress x.npy x.bpk", "--force"),
        ("compress x.npy out --abs-error -1", "--abs-error must be"),
        ("compress x.npy out --abs-error one", "'one'"),
        ("compress x.npy out --abs-error 1 --psnr 3", "--abs-error and --psnr"),
        ("compress x.npy out --max-bytes 5", "minimum"),
        ("compress x.npy out --tolerance 5", "--tolerance"),
        ("compress x.npy out -v sst", "no variable 'sst'"),
        ("compress x.npy out --shape 3 --dtype f4", "raw binary"),
        ("compress x.npy", "OUT"),
        ("compress x.bpk out", "compressed already"),
        ("compress text out", "--shape and --dtype"),
        ("compress text out --shape 3,4 --dtype f4", "takes 48 bytes, but text has 5"),
        ("compress text out --shape 3,a --dtype f4", "'3,a'"),
        ("compress text out --shape 5 --dtype real", "'real'"),
        ("compress cut.npy out", "cut short"),
        ("compress objects.npy out", "objects"),
        ("compress x.nc out", "sst, packed, count"),
        ("compress x.nc out -v tos", "no variable 'tos'"),
        ("compress x.nc out -v names", "numbers"),
        ("compress cut.nc out -v sst", "cannot read cut.nc"),
        ("compress cut3.nc out -v count", "cut short"),
        ("decompress x.npy out", "not a boundpack"),
        ("decompress cut.bpk out", "cut short"),
        ("decompress x.bpk out.npz", "--format"),
        ("decompress x.bpk x.npy", "--force"),
        ("info text", "not a boundpack"),
        ("squeeze", "squeeze"),
    ],
)
def test_a_mistake_gets_one_line_and_changes_nothing(run, line, words):
    Path("text").write_text("hello")
    Path("empty").mkdir()
    bp.save("x.bpk", X)
    write_netcdf("x.nc")
    write_netcdf("x3.nc", "NETCDF3_CLASSIC")
    np.save("objects.npy", np.array([None]))
    for name in ("x.npy", "x.nc", "x3.nc", "x.bpk"):
        Path(name.replace("x", "cut")).write_bytes(Path(name).read_bytes()[:-3000])
    before = {path: path.is_file() and path.read_bytes() for path in Path().iterdir()}
    message = run(line, fails=True)
    assert words in message
    assert message.startswith("boundpack: ") and message.count("\n") == 1
    assert {path: path.is_file() and path.read_bytes() for path in Path().iterdir()} == before


def test_force_overwrites(run):
    Path("x.bpk").write_text("old")
    assert run("compress x.npy x.bpk --force --quiet") == ""
    assert same_bits(bp.decompress("x.bpk"), X)


def test_long_work_shows_progress(run, monkeypatch):
    assert "%" not in run("compress x.npy short.bpk")
    monkeypatch.setattr(messages, "_QUIET_SECONDS", 0)
    monkeypatch.setattr(messages, "_LOG_SECONDS", 0)
    assert re.search(
        r"compressing y.bpk  25% of .*B, .*B/s, \d\d:\d\d left", run("compress x.npy y.bpk")
    )


def test_an_undeclared_fill_does_not_count_in_the_range(run):
    np.save("filled.npy", filled := np.where(land(X.shape), -999, X))
    run("compress filled.npy x.bpk --range-error 1e-3")
    assert np.abs(bp.decompress("x.bpk") - filled).max() <= 1e-3 * np.ptp(X)


@pytest.mark.parametrize(
    "format", ["NETCDF3_CLASSIC", "NETCDF3_64BIT_OFFSET", "NETCDF3_64BIT_DATA"]
)
def test_a_classic_file_that_lacks_its_last_value_is_refused(run, format):
    write_netcdf("x.nc", format)
    with netCDF4.Dataset("x.nc", "a") as file:
        file.history = "made up " * 400
    run("compress x.nc whole.bpk -v count")
    Path("cut.nc").write_bytes(Path("x.nc").read_bytes()[:-2])
    assert "cut short" in run("compress cut.nc cut.bpk -v count", fails=True)


@pytest.mark.parametrize("always_mask", [True, False])
def test_a_netcdf_variable_keeps_its_declared_fill_value(tmp_path, always_mask):
    write_netcdf(tmp_path / "x.nc")
    with netCDF4.Dataset(tmp_path / "x.nc", "a") as file:
        file.set_always_mask(always_mask)
        file["count"][0, 0, 0] = 280
        y = bp.decompress(bp.compress(file["count"]))
        assert y.fill_value == -1
        assert same_bits(y, file["count"][...])


def test_decompress_on_a_device_writes_the_same_file(run, real_gpu):
    np.save("x.npy", X.astype(">f4"))
    run("compress x.npy x.bpk --abs-error 0.01 --part-size 5000")
    run("decompress x.bpk cpu.npy")
    run(f"decompress x.bpk gpu.npy --device {real_gpu}")
    assert Path("gpu.npy").read_bytes() == Path("cpu.npy").read_bytes()
    assert re.search(rf"^{real_gpu}:0 +works ", run("devices"), re.MULTILINE)


def test_an_absent_device_gets_one_line_and_no_file(run):
    run("compress x.npy x.bpk")
    assert run("decompress x.bpk y.npy --device cuda:99", fails=True).count("\n") == 1
    assert not Path("y.npy").exists()


def test_training_and_using_a_model(run):
    for name, seed in zip("abc", range(3)):
        np.save(name, rain((90, 120), seed))
    printed = run("train a.npy b.npy own.bpm --abs-error 0.01 --seed 4")
    model = bp.train([np.load("a.npy"), np.load("b.npy")], abs_error=0.01, seed=4)
    assert bp.Model.load("own.bpm") == model and model.fingerprint in printed

    run("compress c.npy c.bpk --abs-error 0.01 --model own.bpm")
    assert model.fingerprint in run("info c.bpk") and model.fingerprint in run("info own.bpm")
    assert model.fingerprint in run("decompress c.bpk out.npy", fails=True)
    assert not Path("out.npy").exists()
    run("decompress c.bpk out.npy --model own.bpm")
    run("compress c.npy whole.bpk --abs-error 0.01 --model own.bpm --embed-decoder")
    assert same_bits(bp.decompress("whole.bpk"), np.load("out.npy"))

    assert "not a model, so it is kept" in run("train a.npy b.npy --force", fails=True)
    assert "the input itself" in run("compress c.npy own.bpm --model own.bpm -f", fails=True)
    assert "not a boundpack model" in run("compress c.npy d.bpk --model a.npy", fails=True)


@pytest.mark.parametrize(
    ("message", "shown"),
    [
        ("keep takes at most 64", "--keep takes at most 64"),
        ("workers keep dying; to keep it, choose", "workers keep dying; to keep it, choose"),
        (
            "use exclude= or concat_dim=: these chunks",
            "use --exclude or --concat-dim: these chunks",
        ),
    ],
)
def test_only_keywords_become_flags(message, shown):
    assert describe(ValueError(message)) == shown


@pytest.mark.parametrize("store", ["a.h5", "a.nc", "a.zarr"])
@pytest.mark.parametrize("dtype", [">f4", ">i4,<i2,>f8"])
def test_a_store_keeps_the_byte_order_of_npy(run, store, dtype):
    np.save("in.npy", cells := np.arange(50).astype(dtype))
    run(f"compress in.npy {store}")
    run(f"decompress {store} back.npy")
    run(f"decompress {store} back.raw")
    assert Path("back.npy").read_bytes() == Path("in.npy").read_bytes()
    assert Path("back.raw").read_bytes() == cells.tobytes()


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_a_local_name_is_only_a_name(run):
    np.save("in.npy", cells := np.arange(50.0))
    np.save("other.npy", -cells)
    run("compress other.npy a --format zarr")
    run("compress in.npy a::b.zarr")
    os.mkdir(folder := "\udcff")
    run(f"decompress a::b.zarr {folder}/plain.nc")
    with netCDF4.Dataset("classic.nc", "w", format="NETCDF3_CLASSIC") as file:
        file.createVariable("data", "f8", [file.createDimension("x", 50)])[:] = cells
    os.rename("classic.nc", f"{folder}/classic.nc")
    for name in "plain", "classic":
        run(f"compress {folder}/{name}.nc {folder}/{name}.h5")
        run(f"decompress {folder}/{name}.h5 {name}.npy")
        assert np.array_equal(np.load(f"{name}.npy"), cells)
