"""HDF5 files come back as h5py read them."""

import ctypes
import gzip
import os
import struct
import tarfile
from itertools import product
from pathlib import Path

import h5py
import numpy as np
import pytest
import xarray as xr
import zarr
from h5py import h5a, h5d, h5p, h5s, h5t
from hdf5_views import differences, hdf5_view

import boundpack as bp
from boundpack import hdf5, remote
from boundpack.datasets.formats import catalogue, notes
from boundpack.datasets.formats.files import Files
from boundpack.datasets.formats.hdf5_bookkeeping import BOOKKEEPING

pytestmark = pytest.mark.filterwarnings("ignore:Consolidated metadata", "ignore:The data type")

STORES = ["m.h5", "m.nc", "m.zarr"]
FIELD = np.sin(np.linalg.norm(np.mgrid[:70, :70], axis=0) / 9).astype("f4")
GAPS = np.dtype({"names": ["b", "a"], "formats": [">i2", "S3"], "offsets": [6, 1], "itemsize": 12})
COMMON = ["<f4", ">f8", "<f2", ">i2", "u1", "<u8", "?", "S1", "S5", "<c8", GAPS]
COMMON += [h5py.string_dtype(), h5py.string_dtype("ascii"), h5py.string_dtype("utf-8", 4)]
COMMON += [h5py.enum_dtype({"no": 0, "yes": 1}, ">i2"), np.dtype((">f4", (2, 3)))]
RARE = ["V3", "g", h5py.vlen_dtype("i2"), h5py.vlen_dtype("S2"), np.dtype((GAPS, (2,)))]
RARE += [np.dtype([("s", h5py.string_dtype()), ("row", h5py.vlen_dtype("f4")), ("in", GAPS)])]


def assert_returns(run, store, options=""):
    run(f"compress in.h5 {store} -f {options}")
    run(f"decompress {store} out.h5 -f")
    assert not differences(hdf5_view("in.h5"), hdf5_view("out.h5"))


def random_cells(rng, dtype, shape):
    cells = np.zeros(shape, dtype)
    dtype, shape = cells.dtype, cells.shape
    for name in dtype.names or ():
        cells[name] = random_cells(rng, dtype[name].base, cells[name].shape)
    if h5py.check_string_dtype(dtype):
        cells[...] = rng.choice([b"", b"a", b"b c", b"12345"], shape)
    elif row := h5py.check_vlen_dtype(dtype):
        for place in np.ndindex(shape):
            cells[place] = random_cells(rng, row, 1 + rng.integers(3))
    elif dtype.kind != "V":
        cells[...] = rng.integers(2, size=shape) if dtype.metadata else rng.uniform(0, 99, shape)
    elif not dtype.names:
        cells[...] = rng.bytes(dtype.itemsize)
    return cells


def write_random(rng, dtypes):
    def pick(things):
        return things[rng.integers(len(things))]

    def attach(owner):
        for n in range(rng.integers(3)):
            dtype, shape = np.dtype(pick(COMMON + RARE)), pick([None, (), (1,), (3,), (2, 2)])
            value = h5py.Empty(dtype) if shape is None else random_cells(rng, dtype, shape)
            if shape is not None or not dtype.shape:
                owner.attrs.create(f"a{n}", value, dtype=dtype)

    with h5py.File("in.h5", "w", track_order=pick([True, False])) as file:
        attach(file)
        groups, things = [file], []
        for n in rng.permutation(14):
            group, name, kind = pick(groups), f"n{n}", rng.integers(10)
            dtype = np.dtype(pick(dtypes))
            if kind == 0:
                groups.append(group.create_group(name, track_order=pick([True, False])))
            elif kind == 1:
                group[name] = dtype
            elif kind == 2:
                group.create_dataset(name, dtype=dtype)
            elif kind == 3:
                group[name] = h5py.SoftLink(pick([it.name for it in things] + ["/absent"]))
            elif kind == 4 and things:
                group[name] = pick(things)
            else:
                shape = pick([(), (0, 2), (5,), (2, 3), *[(70, 60)] * (dtype.kind in "fiu")])
                limits = tuple(pick([None, n, n + 2]) or None for n in shape) or None
                made = group.create_dataset(name, shape, dtype, maxshape=limits)
                cells = random_cells(rng, dtype, shape)
                made.id.write(h5s.ALL, h5s.ALL, cells, h5t.py_create(dtype))
            if kind != 3 and (kind != 4 or not things):
                things.append(group[name])
                attach(things[-1])


@pytest.mark.parametrize("store", STORES)
@pytest.mark.parametrize("seed", range(4))
def test_random_files(run, store, seed):
    write_random(np.random.default_rng(seed), COMMON + RARE * (store == "m.h5"))
    assert_returns(run, store)


def changed(datatype, **settings):
    datatype = datatype.copy()
    for name, value in settings.items():
        getattr(datatype, f"set_{name}")(value)
    return datatype


def test_types_that_numpy_lacks(run):
    types = {
        "full": changed(h5t.C_S1, size=4),
        "spaces": changed(h5t.FORTRAN_S1, size=4),
        "tagged": changed(h5t.create(h5t.OPAQUE, 4), tag=b"mine"),
        "bits": h5t.STD_B8LE,
        "wide": changed(h5t.STD_U64BE, size=16, precision=128),
        "twelve": changed(h5t.STD_U16LE, precision=12, offset=2),
        "time": h5t.UNIX_D32BE,
        "brain": changed(h5t.IEEE_F32LE),
    }
    types["brain"].set_fields(15, 7, 8, 0, 7)
    types["brain"].set_size(2)
    with h5py.File("in.h5", "w") as file:
        for name, it in types.items():
            cells = np.frombuffer(b"abc " * 20_000, f"V{it.get_size()}")[:5000].copy()
            array = h5d.create(file.id, name.encode(), it, h5s.create_simple(cells.shape))
            array.write(h5s.ALL, h5s.ALL, cells, it)
            h5a.create(file.id, name.encode(), it, h5s.create_simple((2,))).write(cells[:2], it)
        rows = file.create_dataset("rows", (2,), h5py.vlen_dtype(">i4"))
        rows[0] = np.array([1, 2], ">i4")
        file.create_dataset("latin", data=[b"Z\xfcrich"], dtype=h5py.string_dtype("ascii"))
        file[b"caf\xe9"] = np.array(["2020-01-01"], h5py.opaque_dtype("M8[D]"))
        file.attrs.update({b"\xe9": np.array([b"\xb0C", b"K"])})
    assert_returns(run, "m.h5")


@pytest.mark.parametrize("store", STORES)
def test_references_scales_and_the_user_block(run, store):
    with h5py.File("in.h5", "w", userblock_size=1024) as file:
        file["kind"] = np.dtype(">f4")
        field = file.create_dataset("g/field", data=FIELD, dtype=file["kind"])
        for name in ("x", "other/x"):
            file[name] = np.arange(70.0)
            file[name].make_scale("across")
            field.dims[1].attach_scale(file[name])
        field.dims[0].label = "down"
        file["objects"] = np.array([field.ref, h5py.Reference(), file.ref], h5py.ref_dtype)
        regions = [field.regionref[it] for it in (np.s_[2:9:3], FIELD > 0.99, np.s_[[1, 2, 7]])]
        file["regions"] = np.array(regions, h5py.regionref_dtype)
        file.attrs.update(one=file["kind"].ref, part=regions[0])
        file["g/up"], file["far"] = file["/"], h5py.ExternalLink("absent.h5", "/a")
    with open("in.h5", "r+b") as file:
        file.write(b"MATLAB 7.3\0\1")
    assert_returns(run, store)
    with h5py.File("out.h5") as file:
        field = file["g/field"]
        assert np.array_equal(field[file["regions"][1]], FIELD[FIELD > 0.99])
        assert np.array_equal(field[file["regions"][2]], FIELD[[1, 2, 7]])


@pytest.mark.parametrize("tight", ["a", "b"])
def test_a_linked_dataset_meets_the_bounds_of_both_names(run, tight):
    with h5py.File("in.h5", "w") as file:
        file["a"] = FIELD
        file["b"] = file["a"]
    run(f"compress in.h5 m.h5 --abs-error 0.05 --abs-error {tight}=0.001")
    run("compress in.h5 only.h5 -v b")
    with h5py.File("m.h5") as file, h5py.File("only.h5") as only:
        assert file["a"] == file["b"] and 0 < abs(file["a"][...] - FIELD).max() <= 0.001
        assert [*only] == ["b"] and np.array_equal(only["b"], FIELD)


def test_notes_yield_to_later_edits(run):
    with h5py.File("in.h5", "w") as file:
        file["a"] = np.arange(4, dtype=">i2")
        file["a"].attrs.update(word=np.bytes_("ab"), one=np.array([3], "i1"))
        file["b"] = file["a"]
    run("compress in.h5 m.zarr")
    edited = zarr.open_array("m.zarr/b")
    edited[0] = 9
    edited.attrs.update(word="longer", one=[1000, 2])
    zarr.consolidate_metadata("m.zarr")
    run("decompress m.zarr out.h5")
    with h5py.File("out.h5") as file:
        assert (file["a"][0], file["b"][0]) == (0, 9)
        assert file["b"].attrs["word"] == "longer" and [*file["b"].attrs["one"]] == [1000, 2]


def test_an_external_link_outlives_its_file(run):
    with h5py.File("other.h5", "w") as other, h5py.File("in.h5", "w") as file:
        other["g/a"] = FIELD
        file["far"] = h5py.ExternalLink("other.h5", "/g")
    assert_returns(run, "m.h5")
    os.remove("other.h5")
    run("decompress m.h5 out.h5 -f")
    with h5py.File("out.h5") as file:
        assert np.array_equal(file["far/a"], FIELD)


def test_groups_that_link_to_each_other_do_not_multiply(run):
    with h5py.File("in.h5", "w") as file:
        file["g00/v"] = 1
        for n in range(1, 30):
            file[f"g{n:02}/a"] = file[f"g{n:02}/b"] = file[f"g{n - 1:02}"]
    assert_returns(run, "m.h5")


@pytest.mark.parametrize("trouble", ["url", "gzip", "no file", "no dataset", "short", "nested"])
def test_a_virtual_dataset_is_whole_or_refused(run, trouble):
    def write_virtual(path, source):
        layout = h5py.VirtualLayout((4,), "f8")
        layout[:] = h5py.VirtualSource(source, "v", (4,))
        with h5py.File(path, "w") as file:
            file.create_virtual_dataset("v", layout)
            file["rest"] = 1

    with h5py.File("frames.h5", "w") as file:
        file["v"] = np.arange(1.0, 5)
    write_virtual("middle.h5", "frames.h5")
    write_virtual(source := "in.h5", "middle.h5")
    run("compress in.h5 m.h5")
    with h5py.File("m.h5") as file:
        assert [*file["v"]] == [1, 2, 3, 4] and not file["v"].is_virtual
    if trouble == "url":
        run(f"compress {Path(source).absolute().as_uri()} local.h5")
        remote.upload(source, source := "memory://virtual/in.h5")
    elif trouble == "gzip":
        Path(source := "in.h5.gz").write_bytes(gzip.compress(Path("in.h5").read_bytes()))
    elif trouble == "no dataset":
        h5py.File("middle.h5", "w").close()
    elif trouble == "short":
        with h5py.File("frames.h5", "w") as file:
            file["v"], file["next"] = np.arange(2.0), np.arange(9.0)
    else:
        os.remove("frames.h5" if trouble == "nested" else "middle.h5")
    assert "cannot be copied" in run(f"compress {source} no.h5", fails=True)
    run(f"compress {source} rest.h5 --exclude v")


def test_virtual_sources_that_are_numbered_or_sliced(run):
    for n in range(3):
        with h5py.File(f"part{n}.h5", "w") as file:
            file["v"] = [2.0 * n, 2 * n + 1]
    space = h5s.create_simple((0,), (h5s.UNLIMITED,))
    space.select_hyperslab((0,), (h5s.UNLIMITED,), (2,), (2,))
    properties = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    properties.set_virtual(space, b"part%b.h5", b"v", h5s.create_simple((2,)))
    layout = h5py.VirtualLayout((2,), "f8", filename="in.h5")
    layout[:1] = h5py.VirtualSource("part2.h5", "v", (2,))[1:]
    with h5py.File("in.h5", "w") as file:
        h5d.create(file.id, b"all", h5t.IEEE_F64LE, space, properties)
        file.create_virtual_dataset("some", layout, fillvalue=-1)
    run("compress in.h5 m.h5")
    with h5py.File("m.h5") as file:
        assert [*file["all"], *file["some"]] == [0, 1, 2, 3, 4, 5, 5, -1]


def test_a_reference_to_nothing_stops_the_run(run):
    with h5py.File("in.h5", "w") as file:
        file["v"], gone = 1, file.create_group(None)
        file["v"].attrs["to"] = gone.ref
    assert "v@to" in run("compress in.h5 m.h5", fails=True)
    run("compress in.h5 m.h5 --exclude v@to")


def test_attributes_that_neither_format_has(tmp_path):
    attrs = {
        "nested": {"a": [1, None]},
        "one": ["x"],
        "yes": np.True_,
        "grid": np.eye(2, dtype="f2"),
    }
    for name in ("m.h5", "m.nc"):
        bp.compress_dataset(xr.Dataset(attrs=attrs), tmp_path / name)
        with Files() as files:
            found = catalogue.read(str(tmp_path / name), files)[0].groups[""]
        assert repr(notes.without(found)) == repr(attrs)


ROWS = h5py.vlen_dtype(">i4")


def write_rows(path, values, **options):
    """Big-endian rows, alone and as a field."""
    row = np.array(values, ">i4")
    with h5py.File(path, "w", **options) as file:
        file.create_dataset("rows", (1,), ROWS, **options)[0] = row
        file.create_dataset("table", (1,), [("n", "i4"), ("row", ROWS)], **options)[0] = 7, row


def true_rows(path):
    with h5py.File(path) as file:
        return [it.view(">i4").tolist() for it in (file["rows"][0], file["table"][0]["row"])]


@pytest.mark.parametrize("track_order", [False, True])
def test_big_endian_rows_keep_their_values(run, track_order):
    write_rows("in.h5", [1, 2], track_order=track_order)
    assert_returns(run, "m.h5")
    assert true_rows("in.h5") == true_rows("m.h5") == true_rows("out.h5") == [[1, 2]] * 2


@pytest.mark.parametrize("coded", [False, True])
def test_rows_that_the_first_release_swapped_are_mended(run, coded):
    write_rows("old.h5", [1 << 24, 2 << 24], track_order=True)
    if coded:
        with h5py.File("old.h5", "r+") as file:
            file.create_dataset("x", data=FIELD, track_order=True, **hdf5.options())
        run("compress old.h5 new.h5")
        assert true_rows("new.h5") == [[1, 2]] * 2
    run("decompress old.h5 out.h5")
    run("decompress out.h5 again.h5")
    assert true_rows("out.h5") == true_rows("again.h5") == [[1, 2]] * 2


@pytest.mark.parametrize("store", STORES)
def test_fill_values_return(run, store):
    fills = [("S5", b"none"), ("S1", b"-"), (h5py.string_dtype(), "é"), ("?", True)]
    fills += [
        ("f4", 2.5),
        ("f2", 0),
        ("i8", 2**62 + 1),
        (">c8", 1 + 2j),
        (GAPS, np.array((3, b"ab"), GAPS)),
    ]
    with h5py.File("in.h5", "w") as file:
        for n, (dtype, fill) in enumerate(fills):
            file.create_dataset(f"v{n}", (3,), dtype, maxshape=(None,), fillvalue=fill)
    assert_returns(run, store)
    with h5py.File("in.h5") as before, h5py.File("out.h5") as after:
        assert [it.fillvalue for it in after.values()] == [it.fillvalue for it in before.values()]


@pytest.mark.parametrize("options", ["", "--abs-error 0.01"])
@pytest.mark.parametrize("store", STORES)
def test_fill_values_return_whatever_marks_missing_cells(run, store, options):
    dtypes = ["f4", "f2", "i2", "u1", h5py.enum_dtype({"no": 0, "yes": 1, "a": 7, "b": 9}, "i4")]
    cases = product(dtypes, [None, "_FillValue", "missing_value"], [None, 7, 9])
    with h5py.File("in.h5", "w") as file:
        for n, (dtype, mark, fill) in enumerate(cases):
            cells = abs(FIELD).astype(dtype)
            cells[:9], cells[-9:] = 7, 9
            array = file.create_dataset(f"v{n}", data=cells, dtype=dtype, fillvalue=fill)
            if mark:
                array.attrs.create(mark, 9, dtype=dtype)
    run(f"compress in.h5 {store} {options}")
    run(f"decompress {store} out.h5")
    with h5py.File("in.h5") as before, h5py.File("out.h5") as after:
        for name, it in before.items():
            assert after[name].fillvalue == it.fillvalue, name
            assert abs(after[name][()] - it[()].astype("f8")).max() <= 0.01


@pytest.mark.parametrize("store", STORES)
def test_zeros_within_text_attributes(run, store):
    with h5py.File("in.h5", "w") as file:
        file["x"] = [1.0]
        for n, text in enumerate([b"a\0b", b"\xff\0b", [b"a\0b", b"c"]]):
            file.attrs[f"a{n}"] = np.array(text)
    assert_returns(run, store)


def test_a_refused_group_can_be_excluded(run):
    with h5py.File("in.h5", "w") as file:
        file["#refs#/inner/a"], file["x"] = [1.0, 2.0, 3.0], [1.0]
    assert "--exclude" in run("compress in.h5 m.nc", fails=True)
    run("compress in.h5 m.nc --exclude #refs#")
    run("compare in.h5 m.nc --exclude #refs#")
    run("decompress m.nc out.h5")
    with h5py.File("out.h5") as file:
        assert [*file] == ["x"]


def create_with_fill(file, name, dtype, cell):
    """`cell` is the fill value as C has it."""
    datatype, properties = h5t.py_create(np.dtype(dtype), True), h5p.create(h5p.DATASET_CREATE)
    properties.set_chunk((2,))
    ids = map(ctypes.c_int64, (properties.id, datatype.id))
    assert ctypes.PyDLL(h5p.__file__).H5Pset_fill_value(*ids, cell) == 0
    h5d.create(file.id, name.encode(), datatype, h5s.create_simple((2,), (9,)), properties)


@pytest.mark.parametrize("store", STORES)
def test_fill_values_of_arrays_opaque_cells_and_rows_return(run, store):
    row, text = np.array([7, 8, 9], "i2"), ctypes.create_string_buffer(b"none")
    as_row = struct.pack("NP", len(row), row.ctypes.data)
    fills = {"array": (("<i2", (3,)), row.tobytes())}
    fills["table"] = [("a", "<i2", (2,)), ("b", "<i2")], row.tobytes()
    if store != "m.nc":
        fills["opaque"] = "V3", b"abc"
    if store != "m.zarr":
        fills["rows"] = h5py.vlen_dtype("i2"), as_row
    if store == "m.h5":
        fields = [("row", h5py.vlen_dtype("i2")), ("text", h5py.string_dtype())]
        fills["mixed"] = fields, as_row + struct.pack("P", ctypes.addressof(text))
    with h5py.File("in.h5", "w") as file:
        for name, (dtype, cell) in fills.items():
            create_with_fill(file, name, dtype, cell)
            file[name][:1] = file[name][:1] if name != "rows" else [row[:2]]
    assert_returns(run, store)
    # HDF5 gives a fill value that varies in length only from a file that it may write to.
    with h5py.File("in.h5", "r+") as before, h5py.File("out.h5", "r+") as after:
        for name in fills:
            before[name].resize((5,)), after[name].resize((5,))
            assert repr(after[name][4:]) == repr(before[name][4:])
        assert after["array"][4].tolist() == [7, 8, 9]


@pytest.mark.parametrize("store", STORES)
def test_a_fill_value_that_is_a_reference_returns(run, store):
    with h5py.File("in.h5", "w") as file:
        file["later"] = [1, 2]
        address = struct.pack("Q", h5py.h5o.get_info(file["later"].id).addr)
        create_with_fill(file, "cells", h5py.ref_dtype, address)
    assert_returns(run, store)
    with h5py.File("out.h5", "r+") as file:
        file["cells"].resize((5,))
        assert file[file["cells"][4]].name == "/later"


@pytest.mark.parametrize("store", STORES)
def test_attributes_that_are_only_named_like_bookkeeping_return(run, store):
    with h5py.File("in.h5", "w") as file:
        file["field"], file["x"], file["fixed"] = FIELD, np.arange(70), [1]
        file["x"].make_scale()
        file["labelled"] = FIELD
        file["labelled"].dims[0].label = "down"
        file["labelled"].dims[1].attach_scale(file["x"])
        file["fixed"].attrs["DIMENSION_LABELS"] = np.array([b"n"])
        file.attrs["_NCProperties"] = 5
        for owner in file.create_group("group"), file["field"]:
            for name in BOOKKEEPING:
                owner.attrs[name] = f"my {name}"
        file["group"].attrs["DIMENSION_LABELS"] = ["y", "x"]
    assert_returns(run, store)
    with h5py.File("out.h5") as file:
        assert file["field"].attrs["REFERENCE_LIST"] == "my REFERENCE_LIST"


def test_an_attribute_added_to_a_broken_link_returns(run):
    with h5py.File("in.h5", "w") as file:
        file["field"], file["gone"], file["left"] = FIELD, h5py.SoftLink("/a"), h5py.SoftLink("/b")
    run("compress in.h5 m.zarr")
    zarr.open_group("m.zarr/gone", mode="r+").attrs["why"] = "lost in 2020"
    zarr.consolidate_metadata("m.zarr")
    run("decompress m.zarr out.h5")
    with h5py.File("out.h5") as file:
        assert file["gone"].attrs["why"] == "lost in 2020"
        assert file.get("left", getlink=True).path == "/b"


def test_bytes_after_the_end_stop_the_run(run):
    with h5py.File("in.h5", "w") as file:
        file["field"] = FIELD
    with tarfile.open("in.tar", "w", format=tarfile.USTAR_FORMAT) as archive:
        archive.add("in.h5"), archive.add(__file__, "other")
    assert "trailing_bytes" in run("compress in.tar m.h5", fails=True)
    run("compress in.tar m.h5 --exclude trailing_bytes")


@pytest.mark.parametrize("store", ["s.h5", "s.zarr", "s.nc"])
def test_cells_that_are_arrays_come_back_from_a_lossy_store(store, run):
    values = np.sin(np.arange(600.0) / 9).reshape(10, 10, 2, 3)
    with h5py.File("in.h5", "w") as file:
        file.create_dataset("a", (10, 10), np.dtype(("f8", (2, 3))), maxshape=(30, 10))[:] = values
    run(f"compress in.h5 {store} --abs-error 0.01")
    run(f"decompress {store} out.h5")
    with h5py.File("out.h5") as file:
        assert (file["a"].shape, file["a"].dtype.shape) == ((10, 10), (2, 3))
        assert file["a"].maxshape == (30, 10)
        assert 0 < np.abs(file["a"][:] - values).max() <= 0.01
