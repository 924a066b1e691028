"""No format changes, merges or drops a name without saying so."""

import os
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
import xarray as xr
import zarr
from astropy.io import fits
from zarr.metadata.migrate_v3 import migrate_v2_to_v3

import boundpack as bp
from boundpack.datasets.formats import catalogue, destinations, notes
from boundpack.datasets.formats.files import Files

pytestmark = pytest.mark.filterwarnings("ignore:Consolidated metadata")

CELLS = np.arange(5, dtype="i4")
JOINED, SEPARATE = "\xe9", "e\u0301"


def write_hdf5(names):
    with h5py.File("in.h5", "w") as file:
        for number, name in enumerate(names):
            file[name] = CELLS + number


def read(path):
    """The groups' attributes, the variables' attributes, and their cells."""
    with Files() as files:
        dataset = catalogue.read(str(path), files)[0]
        variables = dataset.variables
        cells = {name: it.read(files).tolist() for name, it in variables.items()}
    return dataset.groups, {k: notes.without(it.attrs) for k, it in variables.items()}, cells


@pytest.mark.parametrize(
    ("target", "name"),
    [
        *(("out.zarr", it) for it in ("a\\b", "a\\b/c", "zarr.json", "a/zarr.json/b", "..")),
        *(("out.nc", it) for it in (SEPARATE, f"{SEPARATE}/a", "_nc4_non_coord_a")),
    ],
)
@pytest.mark.parametrize("command", ["compress", "decompress"])
def test_a_name_that_only_hdf5_can_hold(run, command, target, name):
    write_hdf5([name])
    assert "cannot hold the name" in run(f"{command} in.h5 {target}", fails=True)
    assert os.listdir() == ["in.h5"]
    run(f"{command} in.h5 out.h5")
    assert read("out.h5")[2] == {name: CELLS.tolist()}


@pytest.mark.parametrize("target", ["out.nc", "out.h5"])
@pytest.mark.parametrize(("name", "axis"), [("a\0b", "x"), ("v", "a\0b"), (".", "x")])
def test_a_name_that_no_c_library_can_hold(tmp_path, target, name, axis):
    with pytest.raises(ValueError, match="cannot hold"):
        bp.compress_dataset(xr.Dataset({name: (axis, CELLS)}), tmp_path / target)
    assert os.listdir(tmp_path) == []


@pytest.mark.parametrize(
    ("target", "names"),
    [
        ("out.h5", ["a", "_nc4_non_coord_a"]),
        *((it, ["a/t", "a/u", "A/t", "A/u"]) for it in ("out.zarr", "out.nc")),
    ],
)
def test_similar_names_stay_apart(run, target, names):
    write_hdf5(names)
    if target == "out.zarr" and os.path.exists("IN.H5"):
        pytest.skip("this disk ignores case")
    run(f"compress in.h5 {target}")
    # By URL, a Zarr store is read through its consolidated metadata.
    cells = read(Path(target).absolute().as_uri())[2]
    assert cells == {name: (CELLS + number).tolist() for number, name in enumerate(names)}


def test_names_that_a_disk_takes_for_one(run, monkeypatch):
    write_hdf5(["t", "T"])
    save = destinations.put_in_folder
    monkeypatch.setattr(
        destinations, "put_in_folder", lambda to, key, data: save(to, key.lower(), data)
    )
    assert "in another case" in run("compress in.h5 out.zarr", fails=True)
    assert os.listdir() == ["in.h5"]


@pytest.mark.parametrize(
    ("target", "given", "stored"),
    [
        ("out.nc", [SEPARATE, JOINED], [f"{JOINED}_", JOINED]),
        ("out.nc", ["_ARRAY_DIMENSIONS", "_nczarr_attr"], ["_ARRAY_DIMENSIONS_", "_nczarr_attr_"]),
        *(
            (target, given, stored)
            for target in ("out.nc", "out.h5")
            for given, stored in [
                (["NAME", "NAME_", "CLASS"], ["NAME__", "NAME_", "CLASS_"]),
                (["DIMENSION_LIST", "DIMENSION_LABELS"], ["DIMENSION_LIST_", "DIMENSION_LABELS_"]),
                (["", "a\0b", "a"], ["_", "a_b", "a"]),
            ]
        ),
    ],
)
def test_an_attribute_gets_the_nearest_free_name(tmp_path, target, given, stored):
    dataset = xr.Dataset(coords={"x": ("x", CELLS, dict(zip(given, "abc")))})
    with pytest.warns(UserWarning, match="refuses the attribute .* of /x: it is now"):
        bp.compress_dataset(dataset, tmp_path / target)
    with h5py.File(tmp_path / target) as file:
        assert all(name in file["x"].attrs for name in stored)
    assert read(tmp_path / target)[1] == {"x": dict(zip(given, "abc"))}


def test_an_attribute_with_the_name_of_our_notes(tmp_path):
    dataset = xr.Dataset({"v": ("x", CELLS)}, attrs={"_nc_boundpack": "mine"})
    with pytest.warns(UserWarning, match="refuses the attribute"):
        bp.compress_dataset(dataset, tmp_path / "out.zarr")
    assert read(tmp_path / "out.zarr")[0] == {"": {"_nc_boundpack_": "mine"}}


def test_an_attribute_from_zarr_2_makes_no_cell_missing(tmp_path):
    dataset = xr.Dataset({"v": ("x", CELLS, {"_ARRAY_DIMENSIONS": ["x"]})})
    bp.compress_dataset(dataset, tmp_path / "out.zarr")
    assert read(tmp_path / "out.zarr")[1:] == ({"v": {}}, {"v": CELLS.tolist()})


@pytest.mark.parametrize("migrated", [False, True])
def test_zarr_2_marks_missing_cells_by_its_fill_value(tmp_path, migrated):
    dataset = xr.Dataset({"marked": ("x", CELLS), "plain": ("x", CELLS)})
    dataset.marked.encoding["_FillValue"] = 3
    if migrated:  # some versions of Zarr put this zero in, and the others refuse to migrate
        dataset.plain.encoding["_FillValue"] = 0
    dataset.to_zarr(path := tmp_path / "in.zarr", zarr_format=2, consolidated=False)
    if migrated:
        migrate_v2_to_v3(input_store=str(path))
        for old in list(path.rglob(".z*")):
            old.unlink()
    assert read(path)[1] == {"marked": {"_FillValue": 3}, "plain": {}}


def test_an_attribute_named_in_latin_1(run):
    with h5py.File("in.h5", "w") as file:
        file["v"] = CELLS
        file["v"].attrs.update({b"\xe8": 1, b"\xe9": 2, JOINED: 3})
    run("compress in.h5 out.zarr")
    assert {"\xe8": 1, f"{JOINED}_": 2, JOINED: 3}.items() <= read("out.zarr")[1]["v"].items()


def test_fits_units_whose_names_repeat(tmp_path):
    units = [fits.ImageHDU(CELLS + n, name=it) for n, it in enumerate(["SCI", "SCI_3", "SCI"])]
    fits.HDUList([fits.PrimaryHDU(), *units]).writeto(tmp_path / "in.fits")
    firsts = {name: it[0] for name, it in read(tmp_path / "in.fits")[2].items()}
    assert firsts == {"SCI": 0, "SCI_3": 1, "SCI_3_3": 2}


@pytest.mark.parametrize("version", [2, 3])
def test_an_array_added_after_its_group_was_consolidated(tmp_path, version):
    zarr.open_group(path := tmp_path / "in.zarr", zarr_format=version)
    xr.Dataset({"early": ("x", CELLS)}).to_zarr(path / "run", zarr_format=version)
    zarr.open_group(path / "run", use_consolidated=False).create_array("late", data=CELLS)
    assert read(path)[2] == dict.fromkeys(["run/early", "run/late"], CELLS.tolist())


@pytest.mark.parametrize("by_url", [False, True])
@pytest.mark.parametrize("version", [2, 3])
def test_arrays_that_zarr_passes_over(run, version, by_url):
    root = zarr.open_group("in.zarr", zarr_format=version)
    root.create_array("a/b", data=CELLS)
    for name in ("a\\b", "no_group/v"):
        shutil.copytree("in.zarr/a/b", f"in.zarr/{name}")
    os.mkdir("in.zarr/papers")
    for name in ("papers/thesis", ".DS_Store"):
        Path("in.zarr", name).touch()
    source = Path("in.zarr").absolute().as_uri() if by_url else "in.zarr"
    assert run(f"compress {source} out.h5", fails=True).startswith("boundpack: a\\b, no_group of ")
    run(f"compress {source} out.h5 --exclude a\\b --exclude no_group --exclude papers/thesis")
    assert read("out.h5")[2] == {"a/b": CELLS.tolist()}
