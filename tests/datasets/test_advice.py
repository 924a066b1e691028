"""`boundpack advise` on trees: its recipes, and its quotas as `archive` then meets them."""

import json
import os
import tomllib
from pathlib import Path

import fsspec
import h5py
import netCDF4
import numpy as np
import pytest
from support import smooth

from boundpack.advice import census, estimates, quota, sightings
from boundpack.advice.strata import Strata
from boundpack.datasets import chunking
from boundpack.datasets.inputs import Choice

SHAPE = (4, 48, 64)


def field(seed=0, shape=SHAPE, noise=0.3):
    return smooth(shape, offset=280) + np.random.default_rng(seed).normal(0, noise, shape)


def rain(seed=0):
    rng = np.random.default_rng(seed)
    return np.where(rng.random(SHAPE) < 0.6, rng.lognormal(-12, 2, SHAPE), 0)


def write(path, units="K", packed=False, **variables):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with netCDF4.Dataset(path, "w", format="NETCDF3_64BIT_OFFSET") as file:
        for name, length in zip(("time", "lat", "lon"), next(iter(variables.values())).shape):
            file.createDimension(name, length)
            file.createVariable(name, "f8", (name,))[:] = np.arange(length)
        for name, values in variables.items():
            kind = "i2" if packed or values.dtype.kind == "i" else "f4"
            it = file.createVariable(name, kind, ("time", "lat", "lon")[-values.ndim :])
            it.setncatts(
                {"units": units} | {"scale_factor": 0.02, "add_offset": 280.0}
                if packed
                else {"units": units}
            )
            it[:] = values


def rules():
    return tomllib.loads(Path("r.toml").read_text("utf-8")).get("rule", [])


def size(root):
    return sum(it.stat().st_size for it in (Path(root), *Path(root).rglob("*")) if it.is_file())


@pytest.fixture
def archived(run):
    """The bytes that `archive` writes. In memory, it starts no processes."""
    memory = fsspec.filesystem("memory")

    def archived(source):
        assert "warning" not in run(f"archive {source} memory://advised --recipe r.toml")
        return memory.du("advised")

    yield archived
    memory.rm("advised", recursive=True)


def test_rain_gets_a_relative_bound_and_only_data_gets_any(run):
    write(
        "a.nc", t=field(), pr=rain(), flat=field() * 0, count=np.ones(SHAPE, int), gw=field()[0, 0]
    )
    report = json.loads(run("advise a.nc --write-recipe r.toml --json"))
    assert rules() == [{"match": "t", "abs_error": 3e-4}, {"match": "pr", "pointwise_error": 1e-3}]
    assert "orders of magnitude" in report["variables"]["pr"]["why"]
    run("compress a.nc b.nc --recipe r.toml")
    assert report["source_nbytes"] == size("a.nc")
    assert report["expected_nbytes"] == pytest.approx(size("b.nc"), rel=0.03)
    assert "--force" in run("advise a.nc --write-recipe r.toml", fails=True)
    assert "may be data" in run("advise a.nc --write-recipe b.nc --force", fails=True)
    assert "cautious" in run("advise a.nc --write-recipe r.toml --force -v pr --keep 7")
    assert rules() == [
        {"match": "pr", "pointwise_error": 1e-3, "keep": [7]},
        {"match": "*", "keep": [7]},
    ]


def test_names_and_units_stay_text(run):
    names = ["a*", 'b"\n[[rule]]\x7f\\', "c[0]", "g/d"]
    with h5py.File("a.h5", "w") as file:
        for name in (*names, "ab", "c0", "d"):
            file[name] = field(shape=(32, 32))
            file[name].attrs["units"] = "K\nabs_error = 99"
    run("advise a.h5 --write-recipe r.toml --exclude ab --exclude c0 --exclude /d")
    run("compress a.h5 b.h5 --recipe r.toml")
    rows = json.loads(run("compare a.h5 b.h5 --json"))["variables"]
    assert {name for name, it in rows.items() if it["bound"]} == {*names}
    assert all(it["bound"] < 0.01 for it in rows.values())


def test_one_name_in_unlike_files(run):
    for n in range(2):
        write(f"tree/air/{n}.nc", v=field(n))
        write(f"tree/sea/kelvin_{n}.nc", v=(field(n) - 280) * 1e-6)
        write(f"tree/sea/flags_{n}.nc", v=np.ones(SHAPE, int))
    run("advise tree --write-recipe r.toml")
    assert {it["files"]: it["abs_error"] for it in rules()} == {"air/": 3e-4, "kelvin_*.nc": 3e-10}


def test_files_that_were_not_seen_are_not_wiped_out(run, monkeypatch):
    monkeypatch.setattr(sightings, "_ALL_FILES", 2)
    monkeypatch.setattr(sightings, "_MORE_FILES", 1)
    for n in range(3):
        write(f"tree/{n}.nc", v=field(n))
    run("advise tree --write-recipe r.toml")
    write("odd.nc", v=(field() - 280) * 1e-6, new=field())
    run("compress odd.nc out.nc --recipe r.toml")
    rows = json.loads(run("compare odd.nc out.nc --json"))["variables"]
    assert not rows["v"]["bound"] and 1e-4 < rows["new"]["bound"] < 1e-3


def test_a_quota_covers_copies_and_the_manifest(run, archived):
    for n in range(3):
        write(f"tree/{n}/h.nc", t=field(n, noise=0.1 + n), pr=rain(n))
    for n in range(30):
        Path(f"tree/{n}.txt").write_text("notes")
    Path("tree/model.tar").write_bytes(os.urandom(20_000))
    Path("tree/cut.nc").write_bytes(Path("tree/0/h.nc").read_bytes()[:5000])
    assert "cut.nc" in run("advise tree --write-recipe r.toml --max-bytes 180kB")
    # In its place, a file that is copied without a complaint.
    os.rename("tree/cut.nc", "cut.nc")
    Path("tree/cut.bin").write_bytes(bytes(5000))
    assert 171_000 <= archived("tree") <= 180_000


def test_quotas_that_need_no_loss_or_cannot_be_met(run):
    write("a.nc", t=field())
    assert "no loss" in run("advise a.nc --write-recipe r.toml --max-bytes 1MB")
    assert not any("abs_error" in it for it in rules())
    assert "cannot be met" in run("advise a.nc --write-recipe s.toml --max-bytes 900", fails=True)
    assert not os.path.exists("s.toml")


def test_packed_variables_take_turns_to_fill_a_quota(run):
    write("a.nc", packed=True, **{f"t{n}": field(n, (8, 48, 64)) for n in range(6)})
    run("compress a.nc exact.nc")
    most = size("exact.nc") * 9 // 10
    run(f"advise a.nc --write-recipe r.toml --max-bytes {most}")
    run("compress a.nc b.nc --recipe r.toml")
    assert 0.95 * most <= size("b.nc") <= most


def test_a_large_file_is_sampled_by_chunks(run, monkeypatch):
    monkeypatch.setattr(chunking, "_CHUNK_CELLS", 1 << 14)
    monkeypatch.setattr(quota, "_MIN_WORK", 0)
    coded, note = [], estimates._Conversion.note
    monkeypatch.setattr(estimates._Conversion, "note", lambda *it: (coded.append(it[0]), note(*it)))
    noise = np.repeat(np.linspace(0.2, 0.4, 80), 64)[:, None, None]
    write("a.nc", t=280 + noise * np.random.default_rng(0).normal(size=(5120, 16, 16)))
    run("advise a.nc --write-recipe r.toml --max-bytes 1.3MB")
    assert max(map(coded.count, coded)) < 60
    run("compress a.nc b.nc --recipe r.toml")
    assert 0.95 * 1.3e6 <= size("b.nc") <= 1.3e6


def test_the_pool_is_small_and_weighs_what_the_tree_does(tmp_path, monkeypatch):
    monkeypatch.setattr(census, "_POOL", 50)
    for n in range(400):
        (tmp_path / f"{n}.nc").write_bytes(bytes(n * n))
    (tmp_path / "a.tar").write_bytes(b"x")
    found = census.take_census([str(tmp_path)], Choice(), False)
    assert len(found.pool) <= 52 and not found.complete and found.files == 401
    assert sum(it.weight for it in found.pool) == pytest.approx(size(tmp_path))


def test_strata_are_not_fooled_by_seasons_and_know_their_error():
    misses = []
    for count in range(1200, 1260):
        ratios, strata = (
            1 + 0.5 * np.sin(np.arange(count) * np.pi / 6),
            Strata([1] * count, [0] * count),
        )
        for _ in range(6):
            strata.split(strata.divisible)
        total = sum(it.weight * ratios[it.drawn] for it in strata.strata)
        misses.append((total - ratios.sum()) / np.sqrt(sum(strata.variances(ratios, [1] * count))))
    assert abs(np.mean(misses)) < 0.4 and 0.6 < np.std(misses) < 1.3
