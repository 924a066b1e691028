"""What `compare` says beside the bound, and what it draws."""

import json
from pathlib import Path

import netCDF4
import numpy as np
import pytest
from matplotlib.figure import Figure
from support import smooth

from boundpack.datasets import compare

SHAPE, DIMS = (6, 20, 30), ("time", "y", "x")


def write(path, values, dims=DIMS, name="v", chunks=None, coordinates=(), **attrs):
    with netCDF4.Dataset(path, "w") as file:
        for dim, length in zip(dims, values.shape):
            file.createDimension(dim, length)
        for key, (along, places, its) in dict(coordinates).items():
            file.createVariable(key, "f8", along)[:] = places
            file[key].setncatts(its)
        it = file.createVariable(name, values.dtype, dims, chunksizes=chunks, fill_value=-99)
        it[:] = values
        it.setncatts(attrs)


def measured(run, flags="--abs-error 100"):
    return json.loads(run(f"compare a.nc b.nc --json {flags}"))["variables"]["v"]


@pytest.mark.parametrize("scale", [1.0, -1e-200, 1e200])
def test_details_are_the_same_in_any_boxes(run, monkeypatch, scale):
    monkeypatch.setattr(compare, "_READ_BYTES", 4000)
    monkeypatch.setattr(compare, "_SURVEY_CELLS", 50)
    monkeypatch.setattr(compare, "_FACE_BYTES", 100)
    rng = np.random.default_rng(0)
    x = np.ma.MaskedArray(rng.normal(1, 1, SHAPE), rng.random(SHAPE) < 0.2)
    x[0, :2] *= 0
    y = x + rng.normal(0.01, 0.1, SHAPE)
    y[0, 1:4] *= 0
    y[4, 7, 21], x[4, 7, 21] = 9, 1
    write("a.nc", x * scale)
    write("b.nc", y * scale, chunks=(2, 7, 11))
    row = measured(run, f"--abs-error v={100 * abs(scale)}")

    def rms(values, axis):
        return np.sqrt(np.mean(np.diff(values, axis=axis) ** 2))

    gradients = {dim: rms(y - x, axis) / rms(x, axis) for axis, dim in enumerate(DIMS)}
    assert row["gradient_errors"] == pytest.approx(gradients, rel=1e-9)
    assert row["gradient_error"] == pytest.approx(max(gradients.values()))
    assert row["relative_bias"] == pytest.approx(np.sign(scale) * (y.mean() / x.mean() - 1))
    counts = [x[0, :2].count(), x[0, 0].count(), x[0, 2:4].count()]
    assert [row[it] for it in ("zeros", "zeros_moved", "zeros_made")] == counts
    for when, it in (("before", x * scale), ("after", y * scale)):
        assert (row[f"minimum_{when}"], row[f"maximum_{when}"]) == (it.min(), it.max())
    assert row["worst_cell"] == [4, 7, 21] and row["max_relative_error"] is None


def test_packed_values_are_physical_even_if_the_scale_is_negative(run):
    x = np.arange(3600, dtype="i2").reshape(SHAPE)
    write("a.nc", x, scale_factor=-0.5, add_offset=10.0)
    write("b.nc", x + np.int16(2), scale_factor=-0.5, add_offset=10.0)
    row = measured(run, "--abs-error v=2")
    assert (row["bias"], row["maximum_before"], row["maximum_after"]) == (-1, 10, 9)
    assert (row["zeros_moved"], row["zeros_made"], row["gradient_error"]) == (1, 1, 0)


def test_ties_go_to_the_larger_rms_error_but_a_breach_ties_with_nothing(run):
    x = np.arange(3600.0).reshape(SHAPE)
    y = x.copy()
    y[1, 3, 3] += 1
    y[2] += 0.9
    y[3, :5] += 0.995
    write("a.nc", x)
    write("b.nc", y)
    assert measured(run)["worst_cell"][0] == 3
    breached = run("compare a.nc b.nc --json --abs-error 0.999", fails=True)
    assert json.loads(breached)["variables"]["v"]["worst_cell"] == [1, 3, 3]


def test_the_tables_fit_and_give_sizes_on_disk(run):
    name = "tendency_of_atmosphere_mass_content_of_water_vapor_due_to_advection"
    write("a.nc", x := np.exp(smooth(SHAPE) * 3) * -1.234567e-12, name=name)
    run("compress a.nc b.zarr --pointwise-error 0.00123456")
    text = run("compare a.nc b.zarr")
    assert max(map(len, text.splitlines())) <= 100 and text.count(name) == 3
    after = sum(it.stat().st_size for it in Path("b.zarr").rglob("*") if it.is_file())
    assert f"on disk: {Path('a.nc').stat().st_size:,} -> {after:,} bytes" in text
    run("decompress b.zarr b.nc")
    with netCDF4.Dataset("b.nc") as file:
        expected = np.abs(file[name][:].astype(float) / x - 1).max()
    row = json.loads(run("compare a.nc b.zarr --json"))["variables"][name]
    assert row["max_relative_error"] == pytest.approx(expected) and f"{expected:.4g}" in text


@pytest.fixture
def drawn(run, monkeypatch):
    """Plots a field whose worst error is at index 2 of its first axis, and returns the row."""
    figures = []
    monkeypatch.setattr(Figure, "savefig", lambda figure, *_, **__: figures.append(figure))

    def drawn(shape, dims, coordinates, **attrs):
        x = smooth(shape)
        write("a.nc", x, dims, coordinates=coordinates, **attrs)
        x[2] += 0.01
        write("b.nc", x, dims, coordinates=coordinates, **attrs)
        run("compare a.nc b.nc --abs-error v=1 --plot out.png")
        return figures[0].subfigs[0].get_suptitle(), figures[0].subfigs[0].axes[0]

    return drawn


EAST, NORTH = {"units": "degrees_east"}, {"units": "degrees_north"}
TIME = {
    "time": (["time"], np.arange(6) * 30, {"units": "days since 2000-1-1", "calendar": "360_day"})
}


def test_a_map_has_north_up_and_east_across_in_any_order(drawn):
    places = {"y": (["y"], 100 + np.arange(20), EAST), "x": (["x"], 60 - np.arange(30), NORTH)}
    title, panel = drawn(SHAPE, DIMS, TIME | places)
    assert title == "v at time = 2000-03-01 00:00:00 [2]"
    assert (panel.get_xlim(), panel.get_ylim()) == ((99.5, 119.5), (30.5, 60.5))
    assert (panel.get_xlabel(), panel.get_ylabel()) == ("y (degrees_east)", "x (degrees_north)")


@pytest.mark.parametrize("shape", [SHAPE, (6, 600)])
def test_curvilinear_and_unstructured_cells_are_where_they_belong(drawn, shape):
    rows, columns = (it.reshape(shape[1:]) for it in np.mgrid[:20, :30])
    dims = DIMS[: len(shape)]
    places = {"e": (dims[1:], 100 + columns + rows, EAST), "n": (dims[1:], rows - 50, NORTH)}
    _, panel = drawn(shape, dims, places)
    assert panel.get_xlim() == pytest.approx((100, 148), abs=1.1)
    assert panel.get_ylim() == pytest.approx((-50, -31), abs=1.1)


def test_pressure_runs_downward(drawn):
    _, panel = drawn(SHAPE, DIMS, {"y": (["y"], np.arange(1, 21) * 50, {"units": "hPa"})})
    assert panel.get_ylim() == (1025, 25) and panel.get_xlabel() == "x (index)"
