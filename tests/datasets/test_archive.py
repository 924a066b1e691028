"""`archive`, `verify` and `restore` on trees."""

import gzip
import hashlib
import json
import os
import shutil
import signal
import subprocess
import sys
import tarfile
import time
from pathlib import Path

import h5py
import netCDF4
import numpy as np
import pytest
import tifffile
import xarray as xr
from astropy.io import fits
from support import smooth
from trees import RECIPE, flip, history, snapshot, values

from boundpack import cli
from boundpack.archive import converting, workers
from boundpack.archive.manifest import NAME, WORK

ARCHIVE = "archive src dst --recipe r.toml"
FIELD = smooth((160, 200), noise=0.01)


@pytest.fixture
def do(tmp_path, monkeypatch, capsys):
    """Runs a command with --json, on a small tree, and with its jobs in this process."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(workers, "_Processes", lambda _, __, report: workers._Here(report))
    history("src/a.nc"), history("src/atm/b.nc", 1, zlib=True)
    Path("src/README").write_text("Two runs.")
    Path("r.toml").write_text(RECIPE)

    def do(line, fails=False):
        status, (out, err) = cli.run([*line.split(), "--json"]), capsys.readouterr()
        assert bool(status) == fails, out + err
        return json.loads(out) if out else err

    return do


def done(report):
    return {name: count for name, count in report["actions"].items() if count}


def faults(report):
    return {it["path"]: it["fault"] for it in report["failures"]}


def records():
    lines = map(json.loads, Path("dst", NAME).read_text().splitlines())
    return {it["path"]: it for it in lines if "path" in it}


@pytest.mark.filterwarnings("ignore:Consolidated metadata")
def test_a_tree_comes_back_in_its_own_formats_and_names(do):
    history("src/classic", 2, "NETCDF3_64BIT_OFFSET")
    with h5py.File("src/c.h5", "w") as file:
        file["x"] = FIELD
    np.save("src/d.npy", FIELD)
    Path("src/d.npy.h5").write_text("It has the name that an output wants.")
    tifffile.imwrite("src/e.tif", FIELD)
    fits.writeto("src/f.fits.gz", FIELD)
    xr.Dataset({"x": (("y", "z"), FIELD)}).to_zarr("src/g.zarr", zarr_format=2)
    np.save("src/small.npy", FIELD[0])
    with tarfile.open("src/h.tar", "w", format=tarfile.USTAR_FORMAT) as tar:
        tar.add("src/c.h5"), tar.add("src/README")
    for name in (NAME, ".hidden", "odd \udcff\n*.txt", "empty"):
        Path("src", name).write_bytes(name.encode(errors="ignore") * (name != "empty"))
    os.mkdir("src/void"), os.symlink("../a.nc", "src/atm/link.nc")
    (
        os.chmod("src/a.nc", 0o440),
        os.chmod("src/atm", 0o550),
        os.utime("src/atm/b.nc", ns=(1, 10**18)),
    )
    before = snapshot("src")

    assert done(do(ARCHIVE)) == {"compressed": 8, "copied": 8}
    assert snapshot("src") == before
    renamed = {"d.npy": "d.npy.1.h5", "e.tif": "e.tif.h5", "f.fits.gz": "f.fits.gz.h5"}
    renamed[NAME] = f"{NAME}.1"
    assert {k: it["output"] for k, it in records().items() if k and it["output"] != k} == renamed
    for name in ("a.nc", "atm", "atm/b.nc", "atm/link.nc", "void", "."):
        assert snapshot("dst")[name][:2] == before[name][:2]
    assert os.stat(f"dst/{NAME}").st_mode & 0o007 == 0
    record = records()["a.nc"]
    for tree, key in (("src", "sha256"), ("dst", "output_sha256")):
        assert record[key] == hashlib.sha256(Path(tree, "a.nc").read_bytes()).hexdigest()

    os.rename("src", "gone")
    assert do("verify dst")["files"] == 16
    assert done(do("restore dst plain")) == {"restored": 16}
    after = snapshot("plain")
    assert {k: it[:2] for k, it in after.items() if "zarr/" not in k} == {
        k: it[:2] for k, it in before.items() if "zarr/" not in k
    }
    assert all(after[k] == before[k] for k, it in records().items() if "reason" in it)
    error = abs(values("plain/a.nc", "TS") - values("gone/a.nc", "TS")).max()
    assert 0 < error == record["variables"]["TS"]["max_error"] <= record["variables"]["TS"]["bound"]
    with netCDF4.Dataset("plain/classic") as old, netCDF4.Dataset("plain/atm/b.nc") as deflated:
        assert (old.file_format, deflated["TS"].filters()["zlib"]) == ("NETCDF3_64BIT_OFFSET", True)
    assert gzip.decompress(Path("plain/f.fits.gz").read_bytes()).startswith(b"SIMPLE")
    with h5py.File("plain/c.h5") as file:
        images = [file["x"][:], np.load("plain/d.npy"), tifffile.imread("plain/e.tif")]
    images += [
        fits.getdata("plain/f.fits.gz"),
        xr.open_zarr("plain/g.zarr", zarr_format=2).x.values,
    ]
    assert all(0 < abs(it - FIELD).max() <= 1e-3 * np.ptp(FIELD) for it in images)
    assert done(do("restore dst plain")) == {"kept": 16}


def test_a_second_run_does_only_what_is_missing_damaged_or_changed(do):
    history("src/c.nc", 2)
    do(ARCHIVE)
    first = snapshot("dst")
    report = do(ARCHIVE)
    assert (done(report), report["warnings"], snapshot("dst")) == ({"unchanged": 4}, [], first)
    flip("dst/a.nc", 9000), os.remove("dst/README"), os.chmod("src/c.nc", 0o600)
    assert done(do(f"{ARCHIVE} --quick")) == {"copied": 1, "unchanged": 3}
    assert os.stat("dst/c.nc").st_mode & 0o777 == 0o600
    flip("src/README", 0)  # with the same size and time
    assert done(do(ARCHIVE)) == {"compressed": 1, "copied": 1, "unchanged": 2}
    Path("r.toml").write_text(f'[[rule]]\nfiles = "c.*"\n[[rule]]\nmatch = "U"\n{RECIPE}')
    report = do(ARCHIVE)
    assert done(report) == {"compressed": 1, "unchanged": 3}
    assert [it.partition(":")[0] for it in report["warnings"]] == ["r.toml, line 3"]
    assert "variables" not in records()["c.nc"]
    flip(f"dst/{NAME}", Path("dst", NAME).read_bytes().index(b"atm/b.nc"))
    assert done(do(ARCHIVE)) == {"compressed": 1, "unchanged": 3}
    os.remove(f"dst/{NAME}")
    do(ARCHIVE), do("verify dst")


@pytest.mark.parametrize("change", ["remove", "link", "empty", "cut"])
def test_an_output_outlives_its_source(do, change):
    do(ARCHIVE)
    output, data = Path("dst/a.nc").read_bytes(), Path("src/a.nc").read_bytes()
    os.remove("src/a.nc")
    if change == "link":
        os.symlink("../dst/a.nc", "src/a.nc")
    elif change != "remove":
        Path("src/a.nc").write_bytes(data[: 9000 * (change == "cut")])
    do(ARCHIVE, fails=change != "remove")
    assert Path("dst/a.nc").read_bytes() == output
    Path("src/a.nc").unlink(missing_ok=True)
    assert do(ARCHIVE)["source_gone"] == 1
    assert do("verify dst")["files"] == 3
    flip("dst/a.nc", 9000)
    assert "has no source" in faults(do(ARCHIVE, fails=True))["a.nc"]


def test_nothing_else_is_overwritten(do):
    history("dst/a.nc", 5)
    theirs = Path("dst/a.nc").read_bytes()
    assert "is not the archive's" in faults(do(ARCHIVE, fails=True))["a.nc"]
    assert Path("dst/a.nc").read_bytes() == theirs
    os.remove("dst/a.nc")
    do(ARCHIVE)
    archived = snapshot("dst")
    history("other/a.nc", 7)
    assert "another tree" in do("archive other dst", fails=True)
    assert "within the other" in do("archive src src/dst", fails=True)
    assert snapshot("dst") == archived
    assert faults(do("restore dst other", fails=True)).keys() == {"a.nc"}
    assert done(do("restore dst other --force --only a.nc")) == {"restored": 1}
    assert done(do("restore dst src --force")) == {"kept": 3}


def test_a_tree_that_is_mostly_alike_is_still_another(do):
    do(ARCHIVE)
    shutil.copytree("src", "other")
    flip("other/README", 0)  # with the same size and time
    assert "another tree" in faults(do("archive other dst --recipe r.toml", fails=True))["README"]
    shutil.copytree("src", "third")
    Path("third/README").write_text("Three runs.")
    assert "another tree" in do("archive third dst --recipe r.toml", fails=True)
    assert Path("dst/README").read_text() == "Two runs."


def test_a_copy_of_an_original_in_the_archive_is_kept(do):
    os.mkdir("dst"), shutil.copy("src/a.nc", "dst")
    assert "in the way" in faults(do(ARCHIVE, fails=True))["a.nc"]
    assert Path("dst/a.nc").read_bytes() == Path("src/a.nc").read_bytes()


def test_what_was_taken_from_the_archive_does_not_lose_again(do):
    do(ARCHIVE)
    before = records()["a.nc"], records()["atm/b.nc"]
    shutil.rmtree("src"), do("restore dst src"), shutil.copy("dst/a.nc", "src")
    assert done(do(ARCHIVE)) == {"unchanged": 3}
    assert (records()["a.nc"], records()["atm/b.nc"]) == before


def test_a_damaged_source_replaces_a_good_copy_only_by_force(do):
    np.save("src/small.npy", FIELD[0])
    do(ARCHIVE)
    good = Path("dst/small.npy").read_bytes()
    for size in (200, 0):
        os.truncate("src/small.npy", size)
        assert "output is kept" in faults(do(ARCHIVE, fails=True))["small.npy"]
    assert Path("dst/small.npy").read_bytes() == good
    os.truncate("src/a.nc", 9000)
    Path("r.toml").write_text(f'[[rule]]\nfiles = "a.nc"\ncopy = true\n{RECIPE}')
    assert faults(do(ARCHIVE, fails=True)).keys() == {"small.npy"}
    assert done(do(f"{ARCHIVE} --force")) == {"copied": 1, "unchanged": 3}


def test_a_new_file_does_not_replace_a_deleted_one_of_its_name(do):
    do(ARCHIVE), os.remove("src/README"), do(ARCHIVE)
    Path("src/README").write_text("Another run.")
    assert "then deleted" in faults(do(ARCHIVE, fails=True))["README"]
    assert Path("dst/README").read_text() == "Two runs."


def test_a_tiff_follows_its_sidecar(do):
    import rasterio

    os.mkdir("maps"), tifffile.imwrite("maps/a.tif", FIELD)
    for west in (10, 500):
        Path("maps/a.tfw").write_text(f"2\n0\n0\n-2\n{west + 1}\n20\n")
        do("archive maps dst")
    assert done(do("archive maps dst")) == {"unchanged": 2}
    do("restore dst plain")
    with rasterio.open("plain/a.tif") as image:
        assert image.bounds.left == 500


def store(path):
    import zarr

    zarr.create_group(path).create_array("x", data=FIELD, chunks=(80, 200), compressors=None)


def test_a_store_that_is_half_deleted_keeps_its_output(do):
    store("lone/g.zarr")
    do("archive lone dst")
    before = snapshot("dst/g.zarr")
    os.remove("lone/g.zarr/x/c/0/0")
    assert "partly deleted" in faults(do("archive lone dst", fails=True))["g.zarr"]
    os.remove("lone/g.zarr/zarr.json"), Path("lone/g.zarr/notes").touch()
    assert faults(do("archive lone dst", fails=True)).keys() == {"g.zarr"}
    assert snapshot("dst/g.zarr") == before


@pytest.mark.parametrize("source", ["lone", "lone/g.zarr"])
def test_a_store_with_links_is_copied_file_by_file(do, source):
    store("lone/g.zarr")
    os.rename("lone/g.zarr/x/c/0/0", "chunk")
    os.symlink("../../../../../chunk", "lone/g.zarr/x/c/0/0")
    (warning,) = do(f"archive {source} dst")["warnings"]
    assert "links out of the tree" in warning
    do("verify dst"), do("restore dst plain")
    assert snapshot("plain/g.zarr") == snapshot("lone/g.zarr")


def test_a_tree_that_changes_during_the_run_is_not_done(do, monkeypatch):
    write = converting.write_store

    def write_and_meddle(*arguments):
        write(*arguments), Path("src/new").touch(), Path("src/README").write_text("Three runs.")

    monkeypatch.setattr(converting, "write_store", write_and_meddle)
    assert faults(do(ARCHIVE, fails=True)).keys() == {"README", "new"}
    assert done(do(ARCHIVE)) == {"copied": 2, "unchanged": 2}


def test_nothing_reaches_a_source_through_a_link_in_the_archive(do):
    do(ARCHIVE)
    shutil.rmtree("dst/atm"), os.symlink("../src/atm", "dst/atm"), os.chmod("src/atm", 0o700)
    before = snapshot("src")
    assert faults(do(ARCHIVE, fails=True)).keys() == {"atm"}
    assert snapshot("src") == before


def test_flat_files_come_back_whatever_their_names_and_first_bytes(do):
    np.save(f"src/{'n' * 251}.npy", FIELD)
    Path("src/a.raw").write_bytes(raw := b"\x1f\x8b\x08" + bytes(99_997))
    rules = 'files = "*.raw"\nshape = [25000]\ndtype = ">i4"', 'files = "*.nc"\nformat = "bpk"'
    Path("r.toml").write_text("".join(f"[[rule]]\n{it}\n" for it in rules))
    assert done(do(ARCHIVE)) == {"compressed": 2, "copied": 3}  # a stream would lose coordinates
    Path("dst/stray").touch()
    assert "not restored" in do("restore dst plain")["warnings"][0]
    assert Path("plain/a.raw").read_bytes() == raw
    assert np.array_equal(np.load(f"plain/{'n' * 251}.npy"), FIELD)


def test_grib_comes_back_beside_a_later_file_of_its_output_s_name(do):
    from boundpack.archive.manifest import Manifest
    from boundpack.archive.records import Record
    from boundpack.archive.restoring import _as_restored
    from boundpack.archive.trees import Item, LocalTree

    with Manifest(LocalTree("dst")) as manifest:
        manifest.put(grib := Record(Item("x", "file"), output="x.nc", format="grib"))
        assert _as_restored(grib, manifest).path == "x.nc"
        manifest.put(Record(Item("x.nc", "file"), output="x.nc.1"))
        assert _as_restored(grib, manifest).path == "x.1.nc"


def test_idle_names_and_shadowed_bounds_are_reported_for_the_whole_archive(do):
    rules = (
        'match = ["TS", "gwt"]\nfiles = "a.nc"\nvariables = ["TS", "PRECL"]\nabs_error = 0.1',
        'match = "*"',
        'files = "b.nc"\nformat = "hdf5"\nabs_error = 1',
    )
    Path("r.toml").write_text("".join(f"[[rule]]\n{it}\n" for it in rules))
    said = do(ARCHIVE)["warnings"]
    assert [it.split()[3] for it in said] == ["gwt", "PRECL", "the"]
    os.remove("src/a.nc")
    assert do(ARCHIVE)["warnings"] == said


def test_a_bad_file_does_not_stop_the_rest(do):
    Path("src/bad.nc").write_bytes(cut := Path("src/a.nc").read_bytes()[:9000])
    os.mkfifo("src/pipe")
    for _ in range(2):
        assert faults(do(ARCHIVE, fails=True)).keys() == {"bad.nc", "pipe"}
    assert Path("dst/bad.nc").read_bytes() == cut
    assert faults(do("verify dst", fails=True)).keys() == {"pipe"}
    Path("r.toml").write_text(f'[[rule]]\nfiles = "bad.nc"\ncopy = true\n{RECIPE}')
    assert done(do(f"{ARCHIVE} --exclude pipe")) == {"unchanged": 4}
    do("verify dst")


def test_an_output_that_fails_its_check_is_not_recorded(do, monkeypatch):
    write = converting.write_store

    def write_wrongly(dataset, draft, *more):
        write(dataset, draft, *more)
        with h5py.File(draft, "r+") as file:
            file["TS"][0, 0, 0] = 0

    monkeypatch.setattr(converting, "write_store", write_wrongly)
    assert "past the bound" in faults(do(ARCHIVE, fails=True))["a.nc"]
    assert Path("dst/a.nc").read_bytes() == Path("src/a.nc").read_bytes()


def test_a_source_that_changes_meanwhile_is_not_recorded(do, monkeypatch):
    write = converting.write_store
    monkeypatch.setattr(converting, "write_store", lambda *it: (write(*it), os.utime("src/a.nc")))
    assert "changed while it was read" in faults(do(ARCHIVE, fails=True))["a.nc"]
    assert faults(do("verify dst", fails=True)).keys() == {"a.nc"}


def swap(first, second):
    os.rename(first, "spare"), os.rename(second, first), os.rename("spare", second)


def test_verify_finds_any_damage(do):
    do(ARCHIVE)
    shutil.copytree("dst", "good")
    lines = Path("dst", NAME).read_bytes().splitlines(keepends=True)
    for damage, expected in [
        (lambda: flip("dst/a.nc", 77), {"a.nc": "its content has changed"}),
        (lambda: os.truncate("dst/README", 3), {"README": "it has 3 bytes, not 9"}),
        (lambda: os.remove("dst/atm/b.nc"), {"atm/b.nc": "it is lost"}),
        (lambda: Path("dst/atm/.x").touch(), {"atm/.x": "it is not in the manifest"}),
        (
            lambda: swap("dst/a.nc", "dst/README"),
            {"a.nc": "it holds what belongs in README", "README": "it holds what belongs in a.nc"},
        ),
        (
            lambda: (
                os.remove("dst/README"),
                Path("dst", NAME).write_bytes(b"".join(lines[:2] + lines[3:])),
            ),
            {NAME: "it is cut short, or has lost or gained lines"},
        ),
    ]:
        damage()
        assert faults(do("verify dst", fails=True)) == expected
        shutil.rmtree("dst"), shutil.copytree("good", "dst")
    size = sum(map(len, lines))
    for place in [*range(0, size, 41), len(lines[0]) - 1, size - 1]:
        flip(f"dst/{NAME}", place, place % 8)
        assert NAME in faults(do("verify dst", fails=True))
        flip(f"dst/{NAME}", place, place % 8)
    flip("dst/a.nc", 77)
    assert faults(do("restore dst plain", fails=True)) == {"a.nc": "a.nc is damaged"}
    assert sorted(os.listdir("plain")) == ["README", "atm"]


def test_a_manifest_cannot_lead_out_of_the_tree(do):
    from boundpack.archive.records import to_line

    do(ARCHIVE)
    record = records()["README"] | {"path": "../escaped"}
    del record["crc32"]
    Path("dst", NAME).write_bytes(to_line(record))
    assert "leaves the tree" in do("restore dst plain", fails=True)


def test_trees_in_an_object_store(do):
    import fsspec

    (system := fsspec.filesystem("memory")).put("src", "/tree/src", recursive=True)
    try:
        line = "archive memory://tree/src memory://tree/dst --recipe r.toml"
        assert done(do(line)) == {"compressed": 2, "copied": 1}
        assert done(do(line)) == {"unchanged": 3}
        do("verify memory://tree/dst"), do("restore memory://tree/dst memory://tree/plain")
        assert system.cat("/tree/plain/README") == b"Two runs."
        system.rm("/tree/dst/a.nc")
        assert faults(do("verify memory://tree/dst", fails=True)) == {"a.nc": "it is lost"}
    finally:
        system.rm("/tree", recursive=True)


def test_workers_of_a_cluster_write_their_own_outputs(do):
    from distributed import Client

    with Client(n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address=None) as it:
        scheduler = f"--scheduler {it.scheduler.address}"
        assert done(do(f"{ARCHIVE} {scheduler}")) == {"compressed": 2, "copied": 1}
        assert done(do(f"restore dst plain {scheduler}")) == {"restored": 3}
    do("verify dst")


def test_a_process_that_dies_takes_only_its_own_job(tmp_path):
    jobs = [Dying(), bool, Dying(), bool]
    with workers.open_pool([], 2, None, str(tmp_path), print) as pool:
        results = [it for _, it in workers.run_all(pool, iter(jobs))]
    assert (
        sorted(map(str, results))
        == [str(workers.Crash("its process has died (Killed)"))] * 2 + ["True"] * 2
    )


class Dying:
    def __reduce__(self):
        return signal.raise_signal, (signal.SIGKILL,)


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGUSR1])
def test_a_run_that_is_stopped_goes_on_where_it_was(do, stop):
    for number in range(10):
        shutil.copy("src/a.nc", f"src/{number}.nc")
    process = subprocess.Popen([sys.executable, "-m", "boundpack", *ARCHIVE.split(), "-q", "-j1"])
    while len(list(Path("dst", WORK).glob("journal/*"))) < 3:
        assert process.poll() is None
        time.sleep(0.005)
    process.send_signal(signal.SIGSTOP)
    assert "another run" in do(ARCHIVE, fails=True)
    process.send_signal(stop), process.send_signal(signal.SIGCONT)
    assert process.wait() in (-signal.SIGKILL, 128 + signal.SIGUSR1)
    if stop != signal.SIGKILL:
        assert {*os.listdir(f"dst/{WORK}")} <= {"journal", "lock"}
    assert WORK in faults(do("verify dst", fails=True))
    assert 3 <= done(do(ARCHIVE))["unchanged"] < 13
    assert do("verify dst")["files"] == 13
