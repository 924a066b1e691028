"""Complex numbers, times and bfloat16 on the command line."""

import ml_dtypes
import numpy as np
import pytest
import xarray as xr

import boundpack as bp

pytestmark = pytest.mark.filterwarnings("ignore:Consolidated metadata")

PHASES = np.linalg.norm(np.mgrid[:70, :80], axis=0) / 5
WAVE = (np.cos(PHASES) + 3j * np.sin(PHASES)).astype("c8")
TIMES = np.datetime64("2020", "ms") + (1000 * PHASES**2).astype("m8[ms]")
TIMES[3, 4] = "NaT"


@pytest.mark.parametrize("x", [WAVE, WAVE.astype(">c16"), TIMES, TIMES - TIMES[0, 0]])
def test_npy_comes_back_exactly(x, run):
    np.save("x.npy", x)
    run("compress x.npy x.bpk")
    run("compare x.npy x.bpk")
    run("decompress x.bpk y.npy")
    assert ((y := np.load("y.npy")).dtype, y.tobytes()) == (x.dtype, x.tobytes())


@pytest.mark.parametrize("out", ["x.bpk", "x.zarr"])
@pytest.mark.parametrize("flags", ["--abs-error 0.06", "--range-error 0.01 --per 0"])
def test_complex_errors_are_moduli(out, flags, run):
    np.save("x.npy", WAVE)
    run(f"compress x.npy {out} {flags}")
    run(f"decompress {out} y.npy")
    assert 0.03 < np.abs(np.load("y.npy") - WAVE.astype("c16")).max() <= 0.06
    run(f"compare x.npy {out}")
    run(f"compare x.npy {out} {flags}")
    assert "past the bound" in run(f"compare x.npy {out} --abs-error 0.03", True)


def test_complex_variables_take_a_bound_in_zarr_alone(run):
    dataset = xr.Dataset({"z": (("y", "x"), WAVE), "a": (("y", "x"), WAVE.real)})
    bp.compress_dataset(dataset, "o.zarr", pointwise_error=0.01)
    shares = abs(xr.open_zarr("o.zarr", chunks=None).z.values / WAVE.astype("c16") - 1)
    assert 0.003 < shares.max() <= 0.01
    run("verify o.zarr")
    for copy in ("o.h5", "again.zarr"):
        run(f"compress o.zarr {copy}")
        run(f"compare o.zarr {copy}")
    assert "only in a .zarr" in bp.compress_dataset(dataset, "p.h5", abs_error=0.01)["z"].reason
    with pytest.raises(ValueError, match="have a bound only in"):
        bp.compress_dataset(dataset, "q.h5", abs_error={"z": 0.01})


def test_a_bound_on_times_counts_their_unit(run):
    np.save("x.npy", TIMES)
    run("compress x.npy x.bpk --abs-error 50")
    run("decompress x.bpk y.npy")
    y = np.load("y.npy")
    assert np.array_equal(np.isnat(y), np.isnat(TIMES))
    assert 20 < np.nanmax(abs(y - TIMES)) / np.timedelta64(1, "ms") <= 50
    run("compare x.npy x.bpk")
    assert "past the bound" in run("compare x.npy x.bpk --abs-error 10", True)


def test_bfloat16_is_written_as_float32(run):
    bp.save("x.bpk", x := PHASES.astype(ml_dtypes.bfloat16))
    run("decompress x.bpk y.npy")
    assert (y := np.load("y.npy")).dtype == "f4" and np.array_equal(y, x.astype("f4"))


@pytest.mark.parametrize("x", [WAVE, TIMES])
def test_masked_cells_stay_missing(x, run):
    bp.save("x.bpk", np.ma.masked_where(PHASES < 2, x))
    run("decompress x.bpk y.npy")
    assert np.isnan(np.load("y.npy")[PHASES < 2]).all()
