"""`boundpack compare` and `boundpack advise`."""

import json
from pathlib import Path

import netCDF4
import numpy as np
import pytest
from ocean import LAND, values, write_ocean
from support import land, smooth

import boundpack as bp
from boundpack.datasets import chunking


@pytest.fixture
def run(run):
    write_ocean("in.nc")
    return run


@pytest.mark.parametrize("target", ["out.zarr", "out.nc"])
def test_the_figures_are_those_of_the_decoded_values(run, target):
    run(f"compress in.nc {target} --abs-error 0.02 --chunks time=4")
    run(f"decompress {target} back.nc")
    report = json.loads(run(f"compare in.nc {target} --json"))
    assert report["held"] and report["variables"].keys() == values("in.nc").keys()
    for name in ("sst", "wind", "packed"):
        error, row = values("back.nc")[name] - values("in.nc")[name], report["variables"][name]
        expected = np.abs(error).max(), np.sqrt(np.mean(error**2)), error.mean(), 0.02
        found = [row[key] for key in ("max_error", "rmse", "bias", "bound")]
        assert found == pytest.approx(expected, abs=4e-5 if name == "packed" else 1e-8)
        assert row["held"] and row["ratio"] > 4


def test_every_kind_of_breach_fails(run):
    run("compress in.nc out.nc --abs-error 0.02 --rmse wind=0.01 --exclude depth")
    sea, shore = (tuple(np.argwhere(it)[0]) for it in (~LAND, LAND))
    with netCDF4.Dataset("in.nc", "a") as file:
        file["sst"][sea] += 0.041
        file["wind"][:] += 0.02
        file["packed"][shore] = 280
        file["count"].units = "dozens"
        file["label"][2] = "other"
    with netCDF4.Dataset("out.nc", "a") as file:
        file["count"].units = "scores"
        file["x"][3] += 1e-6
    rows = json.loads(run("compare in.nc out.nc --json", fails=True))["variables"]
    broken = {name: row["fault"] for name, row in rows.items() if not row["held"]}
    assert broken.keys() == {"sst", "wind", "packed", "label", "depth", "x", "count"}
    assert "1 values are past" in broken["sst"] and "RMSE" in broken["wind"]
    assert "NO: it is absent" in run("compare in.nc out.nc", fails=True)


def test_a_plain_file_is_held_to_the_bound_that_is_named(run):
    run("compress in.nc out.nc --range-error 0.01")
    run("decompress out.nc back.nc")
    run("compare in.nc back.nc")
    with netCDF4.Dataset("back.nc", "a") as file:
        file["sst"].delncattr("boundpack_error")
    assert "declares no bound" in run("compare in.nc back.nc", fails=True)
    run("compare in.nc back.nc --range-error 0.01")
    run("compare in.nc back.nc --range-error 0.005", fails=True)


@pytest.mark.parametrize(
    "flags", ["", "--psnr 50", "--pointwise-error 1e-4", "--max-bytes 3000", "--abs-error 0.01"]
)
@pytest.mark.parametrize("variable", ["/sst", "packed", "count"])
def test_one_array(run, flags, variable):
    run(f"compress in.nc x.bpk -v {variable} {flags}")
    (row,) = json.loads(run("compare in.nc x.bpk --json"))["variables"].values()
    assert row["held"] and row["max_error"] == pytest.approx(bp.info("x.bpk").max_error, 1e-3)


def test_integers_too_large_for_a_float(run):
    x = np.arange(100) + 2**62
    np.save("x.npy", x)
    bp.save("x.bpk", x + (x == x[7]))
    assert "1 values are past" in run("compare x.npy x.bpk", fails=True)


def test_the_plot_has_five_panels_and_takes_names_as_text(run):
    with netCDF4.Dataset("in.nc", "a") as file:
        file["sst"].units = r"$\no$"
        file.createVariable("line", "f4", ("x",))[:] = smooth((50,))
    run("compress in.nc out.nc --abs-error 0.02 --abs-error line=0.02")
    run("compare in.nc out.nc --plot errors.svg")
    drawing = Path("errors.svg").read_text()
    for title in ("decoded", "error histogram", "power spectrum", "-- line --", r"$\no$"):
        assert title in drawing
    assert "--force" in run("compare in.nc out.nc --plot errors.svg", fails=True)
    assert "input itself" in run("compare in.nc errors.svg --plot errors.svg", fails=True)


def test_advice_ignores_missing_cells_and_foretells_the_size(run, monkeypatch):
    monkeypatch.setattr(chunking, "_CHUNK_CELLS", 1 << 15)
    shape = (60, 64, 100)
    with netCDF4.Dataset("big.nc", "w") as file:
        dims = [file.createDimension(name, n) for name, n in zip("tyx", shape)]
        x = np.ma.MaskedArray(smooth(shape, noise=0.05, offset=280), land(shape))
        file.createVariable("v", "f4", dims, fill_value=1e20)[:] = x
    advice = json.loads(run("advise big.nc --json"))["variables"]["v"]
    assert 277 < advice["lowest"] < advice["highest"] < 283 and advice["sampled"] < 0.4
    for row in advice["estimates"][2::3]:
        bound = row["abs_error"]
        made = bp.compress_dataset("big.nc", "out.zarr", abs_error=bound, overwrite=True)
        assert row["nbytes"] == pytest.approx(made["v"].nbytes, rel=0.25)
    assert run("advise in.nc").count("lossless") == 5
