"""Maps of bounds, slices, floors and thresholds in files, judged by xarray and NumPy."""

import json
from pathlib import Path

import h5py
import numpy as np
import pytest
import xarray as xr
import zarr

import boundpack as bp
import boundpack.hdf5

pytestmark = pytest.mark.filterwarnings("ignore:Consolidated metadata", "ignore:The data type")

DIMS, LEVELS = ("time", "level", "y", "x"), np.array([1000.0, 500.1, 10.3])
WAVES = np.sin(np.linalg.norm(np.mgrid[:2, :3, :48, :50], axis=0) / 5)
WAVES += np.random.default_rng(0).normal(0, 0.02, WAVES.shape)
AIR = xr.Dataset(
    {
        "q": (DIMS, ((1.2 + WAVES) * np.array([1, 1e-2, 1e-4])[:, None, None]).astype("f4")),
        "t": (DIMS, (273 + 10 * WAVES).astype("f4"), {"units": "K"}),
        "ps": (("time", "y", "x"), (1000 + 30 * WAVES[:, 0]).astype("f4")),
    },
    {"level": LEVELS},
)
PACKED = {"t": {"dtype": "i2", "scale_factor": np.float32(0.01), "_FillValue": -32768}}
PACKED["t"]["add_offset"] = np.float32(273)
BY_LEVEL = xr.DataArray([0.3, 0.05, 0.0], {"level": LEVELS}, name="allowed")
REST = ("time", "y", "x")


def opened(path):
    with xr.open_dataset(path, **{"engine": "zarr"} if path.endswith(".zarr") else {}) as it:
        return it.load()


def decoded(run, path):
    run(f"decompress {path} plain.nc -f")
    return opened("plain.nc")


def errors(before, after):
    return abs(after.astype(float) - before.astype(float))


def span(values):
    return values.max(REST).astype(float) - values.min(REST).astype(float)


@pytest.fixture
def air(run):
    AIR.to_netcdf("in.nc")
    AIR.to_netcdf("packed.nc", encoding=PACKED)
    BY_LEVEL[::-1].assign_coords(level=LEVELS[::-1].astype("f4")).to_netcdf("map.nc")
    return AIR


@pytest.mark.parametrize("out", ["o.zarr --chunks level=2 --chunks x=32", "o.nc", "o.bpk -v q"])
def test_each_level_has_its_own_range(out, air, run):
    run(f"compress in.nc {out} --range-error 0.01 --per level")
    name, _, options = out.partition(" ")
    shares = errors(air.q, decoded(run, name).q).max(REST) / span(air.q)
    assert (shares > 0.005).all() and (shares <= 0.01).all()
    run(f"compare in.nc {name} --range-error 0.01 --per level")
    run(f"compress in.nc {name} {options} --range-error 0.005 -f")
    assert "past the bound" in run(f"compare in.nc {name} --range-error 0.01 --per level", True)


@pytest.mark.parametrize("options", ["--chunks time=1", "--chunks level=2", "--per x"])
def test_psnr_holds_for_each_slice(options, air, run):
    run(f"compress in.nc o.zarr --psnr 50 --per level {options}")
    rest = REST[:2] if "x" in options else REST
    rms = np.sqrt((errors(air.q, opened("o.zarr").q) ** 2).mean(rest))
    psnr = 20 * np.log10((air.q.max(rest).astype(float) - air.q.min(rest)) / rms)
    assert (psnr >= 50).all() and psnr.median() < (52 if "time" in options else 60)
    assert "psnr 50 per level" in run("compare in.nc o.zarr")
    run("compress in.nc whole.zarr --psnr 60")
    assert "slices is past" in run("compare in.nc whole.zarr --psnr 50 --per level", True)


def test_a_store_says_what_holds_for_its_slices(air, run):
    said = "q, t: range_error 0.01 per level"
    assert said in run("compress in.nc o.nc --range-error 0.01 --per level")
    assert said in run("info o.nc") and said in run("compare in.nc o.nc")
    assert 0.1 < errors(air.ps, decoded(run, "o.nc").ps).max() <= 0.01 * np.ptp(air.ps.values)
    with h5py.File("plain.nc", "r+") as file:
        file["q"][0, 2, 0, 0] = air.q[0, 2, 0, 0] + 1e-4
    assert "q: NO: 1 values are past" in run("compare in.nc plain.nc", True)
    run("compress o.nc again.nc --abs-error q=0.1")
    assert not json.loads(run("info again.nc --json"))["variables"]["q"]["detail"]
    run("compare in.nc again.nc")


def test_fill_values_widen_no_slice(run):
    q = AIR.q.copy()
    q[:, 1, :4], q[:, 2] = 1e20, np.nan
    bp.compress_dataset(q, "o.zarr", range_error=0.01, per="level")
    back = opened("o.zarr").q
    assert 0 < errors(q, back)[:, 1].max() <= 0.01 * span(AIR.q)[1] and back[:, 2].isnull().all()


@pytest.mark.parametrize("source", ["in.nc", "packed.nc"])
@pytest.mark.parametrize("out", ["o.zarr --chunks level=2", "o.nc", "o.bpk -v t"])
def test_a_map_follows_names_and_coordinates(source, out, air, run):
    run(f"compress {source} {out} --abs-error t=map.nc:allowed")
    name = out.split()[0]
    largest = errors(opened(source).t, decoded(run, name).t).max(REST)
    assert (largest <= BY_LEVEL).all() and (largest >= BY_LEVEL / 2).all()
    run(f"compare {source} {name}")
    assert "by level" in run(f"compare {source} {name} --abs-error t=map.nc")
    run(f"compress {source} {out} --abs-error t=0.1 -f")
    assert "past the bound" in run(f"compare {source} {name} --abs-error t=map.nc", True)


def test_a_map_by_cell_in_python(run):
    region = xr.DataArray(np.where(WAVES[0, 0] > 0, 0.2, 0), dims=("y", "x"))
    bounds, chunks = (region * xr.DataArray([1, 0.5, 0.1], dims="level")).T, {"x": 32, "y": 20}
    summary = bp.compress_dataset(AIR, "o.zarr", abs_error=bounds, chunks=chunks)
    assert (errors(AIR.t, opened("o.zarr").t) <= bounds).all() and summary["t"].max_error > 0.01
    assert "lacks the dimension level" in summary["ps"].reason and "range" in summary["q"].reason
    edited = opened("o.zarr")[["t"]].drop_vars("level") + 0.123
    edited.to_zarr("o.zarr", mode="r+")
    assert opened("o.zarr").t.values.tobytes() == edited.t.values.tobytes()


def test_plain_arrays_go_by_axes(run):
    np.save("q.npy", q := AIR.q.values)
    np.save("map.npy", bounds := np.array([1e-2, 1e-4, 0])[:, None, None])
    for flags, options in [
        ("--abs-error map.npy", {"abs_error": bounds}),
        ("--psnr 50 --per 0,-3", {"psnr": 50, "per": (0, 1)}),
        ("--abs-error 1e-5 --pointwise-error 0.01", {"abs_error": 1e-5, "pointwise_error": 0.01}),
        ("--rmse 0.1 --threshold 1 --threshold 0.5", {"rmse": 0.1, "thresholds": (0.5, 1)}),
    ]:
        run(f"compress q.npy q.bpk {flags} -f")
        assert Path("q.bpk").read_bytes() == bp.compress(q, **options)
        run(f"compare q.npy q.bpk {flags}")
        run("compare q.npy q.bpk")


@pytest.mark.parametrize("out", ["o.zarr", "o.nc", "o.bpk -v q"])
def test_a_relative_bound_has_a_floor(out, air, run):
    run(f"compress in.nc {out} --pointwise-error q=0.01 --abs-error q=1e-4")
    name = out.split()[0]
    found = errors(air.q, decoded(run, name).q)
    assert (found <= np.maximum(1e-4, 0.01 * air.q.astype(float))).all()
    assert (found > 0.01 * air.q).any() and "floor 0.0001" in run(f"info {name}")
    assert "abs_error 0.0001 + pointwise_error 0.01" in opened("plain.nc").q.boundpack_error
    assert "floor 0.0001" in run(f"compare in.nc {name}")
    with h5py.File("plain.nc", "r+") as file:  # within the sum, but not the larger
        file["q"][0, 1, 0, 0] = air.q[0, 1, 0, 0] * 1.01 + 5e-5
    run("compare in.nc plain.nc --pointwise-error q=0.01 --abs-error q=1e-4", True)


def test_a_map_may_be_the_floor(air, run):
    flags = "--pointwise-error t=1e-4 --abs-error t=map.nc"
    run(f"compress in.nc o.zarr {flags} --chunks level=2")
    largest = errors(air.t, opened("o.zarr").t).max(REST)
    assert (
        np.allclose(largest, [0.3, 0.05, 0.028], rtol=0.1) and (largest[:2] <= BY_LEVEL[:2]).all()
    )
    run(f"compare in.nc o.zarr {flags}")
    run(f"compare in.nc o.zarr {flags.replace('1e-4', '5e-5')}", True)


@pytest.mark.parametrize("source", ["in.nc", "packed.nc"])
@pytest.mark.parametrize("out", ["o.zarr", "o.nc", "o.zarr --rewritable", "o.bpk -v t"])
def test_no_value_crosses_a_threshold(source, out, air, run):
    run(f"compress {source} {out} --abs-error 0.5 --thresholds t=273.15,280.004")
    name, before = out.split()[0], opened(source).t
    after = decoded(run, name).t
    for it in (273.15, 280.004):
        assert (np.sign(before - it) == np.sign(after - it)).all()
    assert errors(before, after).max() > 0.2
    assert ("thresholds 273.15" in run(f"compare {source} {name}")) == (name != "o.bpk")
    run(f"compare {source} {name} --threshold t=273.15")
    assert "crossed the threshold 270" in run(f"compare {source} {name} --threshold 270", True)


@pytest.mark.parametrize(
    "out", ["o.bpk --max-bytes 5000 --threshold 273.15", "o.nc --recipe r.toml"]
)
def test_thresholds_hold_under_a_size(out, air, run):
    Path("r.toml").write_text('[[rule]]\nmatch = "t"\nmax_bytes = 5000\nthresholds = 273.15')
    said = json.loads(run(f"compress in.nc {out} -v t --json"))["variables"]["t"]
    assert said["nbytes"] <= 5000 and said["max_error"] > 0.1
    assert ((decoded(run, out.split()[0]).t > 273.15) == (air.t > 273.15)).all()


@pytest.mark.parametrize("format", ["zarr", "netcdf"])
def test_encoding_takes_what_a_chunk_can_know(format, run):
    bounds = {"abs_error": {"q": 1e-4, "t": 0.5}, "pointwise_error": {"q": 0.01}}
    encoding = bp.encoding(AIR, **bounds, thresholds={"t": 273.15}, format=format, rewritable=False)
    if format == "zarr":
        AIR.to_zarr(name := "o.zarr", encoding=encoding)
    else:
        AIR.to_netcdf(name := "o.nc", encoding=encoding, engine="h5netcdf")
    back = decoded(run, name)
    assert ((back.t > 273.15) == (AIR.t > 273.15)).all() and errors(AIR.t, back.t).max() > 0.2
    assert 1e-5 < errors(AIR.q, back.q)[:, 2].max() <= 1e-4
    for options in ({"abs_error": BY_LEVEL}, {"range_error": 0.01, "per": "level"}):
        with pytest.raises(ValueError, match="use compress_dataset"):
            bp.encoding(AIR, **options, format=format)


RECIPE = """
[[rule]]
match = "t"
abs_error = %s
thresholds = [273.15]
[[rule]]
match = "*"
range_error = 0.01
per = "level"
"""


@pytest.mark.parametrize("bounds", ['"../map.nc:allowed"', "{ level = [0.3, 0.05, 0] }"])
def test_an_archive_follows_a_recipe(bounds, air, run):
    for folder in ("src", "rules"):
        Path(folder).mkdir()
    Path("in.nc").rename("src/in.nc")
    Path("rules/r.toml").write_text(RECIPE % bounds)
    run("archive src dst --recipe rules/r.toml -j 1")
    back = decoded(run, "dst/in.nc")
    assert (errors(air.t, back.t) <= BY_LEVEL).all() and errors(air.t, back.t).max() > 0.1
    assert ((back.t > 273.15) == (air.t > 273.15)).all()
    assert (errors(air.q, back.q) <= 0.01 * span(air.q)).all()
    (BY_LEVEL / 2).to_netcdf("map.nc")
    again = run("archive src dst --recipe rules/r.toml -j 1")
    assert ("1 compressed" if "map" in bounds else "1 unchanged") in again
    run("verify dst -j 1")


def test_linked_names_keep_their_own_bounds(run):
    with h5py.File("in.h5", "w") as file:
        file["a"] = AIR.t.values
        file["b"] = file["a"]
    run("compress in.h5 o.h5 --abs-error 0.5 --threshold b=273.15")
    with h5py.File("o.h5") as file:
        assert ((file["b"][:] > 273.15) == (AIR.t.values > 273.15)).all()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--range-error 0.01 --per lev", "no dimension 'lev': it has"),
        ("--range-error 0.01 --per ps=level", "ps has no dimension 'level'"),
        ("--abs-error 0.1 --per level", "--per works with --range-error or"),
        ("--range-error 0.01 --per level --rewritable", "cannot be --rewritable"),
        ("--abs-error ps=map.nc", "lacks the dimension level"),
        ("--abs-error map.nc -v ps", "lacks the dimension level"),
        ("--abs-error absent.nc:allowed", "there is no file absent.nc"),
        ("--abs-error in.nc", "say which variable"),
        ("--abs-error 0.1 --threshold u=1", "no variable 'u'"),
    ],
)
def test_a_slip_is_named(flags, cause, air, run):
    assert cause in run(f"compress in.nc o.nc {flags}", True)
    assert not Path("o.nc").exists()


def test_a_map_that_does_not_fit_is_refused(air, run):
    for bounds, cause in [
        (BY_LEVEL[:2], "none for level = 10.3"),
        (xr.DataArray([0.1, 0.2], dims="level"), "2 cells along level"),
        (BY_LEVEL.where(BY_LEVEL > 0), "finite and not negative"),
        (np.ones(7), "does not take a map"),
    ]:
        with pytest.raises(ValueError, match=cause):
            bp.compress_dataset(AIR, "o.zarr", abs_error={"t": bounds})
    run("compress in.nc map.nc --abs-error map.nc -f", True)


@pytest.mark.parametrize("out", ["o.bpk -v t", "o.zarr"])
def test_cells_outside_the_valid_range_cost_little(out, run):
    limits = np.array([200, np.quantile(AIR.t, 0.97)], "f4")
    AIR[["t"]].assign(t=AIR.t.assign_attrs(valid_range=limits)).to_netcdf("in.nc")
    assert (
        json.loads(run(f"compress in.nc {out} --abs-error 0.1 --json"))["variables"]["t"]["ratio"]
        > 4
    )
    run(f"compare in.nc {out}")
    back = decoded(run, out.split()[0]).t
    assert ((back <= limits[1]) == (AIR.t <= limits[1])).all()
    with h5py.File("plain.nc", "r+") as file:
        file["t"][np.unravel_index(AIR.t.values.argmax(), AIR.t.shape)] = 300
    assert "special cells have changed" in run("compare in.nc plain.nc -v t", True)


@pytest.mark.parametrize(
    ("bound", "value", "message"),
    [
        ("--rmse 0.1", 1e30, "special cells have changed"),
        ("--abs-error 0.5 --threshold 282", 281.9, "crossed the threshold 282"),
    ],
)
def test_compare_holds_cells_outside_the_valid_range_to_the_bound(bound, value, message, run):
    limits = np.array([200, 280], "f4")
    AIR[["t"]].assign(t=AIR.t.assign_attrs(valid_range=limits)).to_netcdf("in.nc")
    run(f"compress in.nc o.zarr {bound}")
    run("compare in.nc o.zarr")
    zarr.open_array("o.zarr/t")[tuple(np.argwhere(abs(AIR.t.values - 282.05) < 0.04)[0])] = value
    assert message in run("compare in.nc o.zarr", True)


def test_a_physical_valid_range_is_not_crossed_in_a_bpk(run):
    limits = np.array([200, 281.005], "f4")
    AIR[["t"]].assign(t=AIR.t.assign_attrs(valid_range=limits)).to_netcdf("in.nc", encoding=PACKED)
    run("compress in.nc o.bpk -v t --abs-error 0.2")
    before, after = opened("in.nc").t.values, bp.decompress("o.bpk")
    assert ((before > limits[1]) == (after > limits[1])).all() and abs(after - before).max() > 0.1
