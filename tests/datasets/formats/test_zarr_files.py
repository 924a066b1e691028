"""Files come back from a Zarr store as their own libraries read them."""

import json
from pathlib import Path

import h5py
import netCDF4
import numpy as np
import pytest
import xarray as xr
import zarr
from zarr.dtype import VariableLengthBytes

import boundpack as bp
from boundpack.datasets.formats.attributes import from_json, strict, to_json

pytestmark = pytest.mark.filterwarnings(
    "ignore:Consolidated metadata", "ignore:The data type", "ignore:variable .* multiple fill"
)

NUMBERS = ["i1", "u2", "i4", "u8", "f2", "f4", "f8", "c8", "?"]
COLOURS = h5py.enum_dtype({"red": 0, "green": 1, "none": 255}, "u1")


def through_zarr(run, name, bound=""):
    run(f"compress {name} store.zarr {bound}")
    for path in Path("store.zarr").rglob("*.json"):
        json.loads(path.read_text(), parse_constant=pytest.fail)
    run(f"decompress store.zarr {(back := 'back' + Path(name).suffix)}")
    return back


def bits(value):
    """Whatever their byte order, and the gaps between their fields."""
    if isinstance(value, dict):
        return [(key, bits(it)) for key, it in value.items()]
    if isinstance(value, list):
        return list(map(bits, value))
    if not isinstance(value, np.ndarray | np.generic):
        return repr(value)
    if value.dtype.names:
        return bits({name: value[name] for name in value.dtype.names})
    if value.dtype.kind in "OT":
        return bits(value.tolist())
    cells = np.asarray(value).astype(value.dtype.newbyteorder("="))
    return cells.dtype.str, cells.shape, cells.tobytes()


def random_type(rng, depth=0):
    if depth == 2 or (depth and rng.random() < 0.6):
        dtype = np.dtype(rng.choice([*NUMBERS, "S3", COLOURS]))
        dtype = dtype.newbyteorder(rng.choice(["<", ">"]))
    else:
        formats = [random_type(rng, depth + 1) for _ in range(rng.integers(1, 4))]
        offsets, size = [0] * len(formats), 0
        for place in rng.permutation(len(formats)):
            offsets[place] = size + int(rng.integers(3))
            size = offsets[place] + formats[place].itemsize
        names = [f"field{it}" for it in rng.permutation(len(formats))]
        dtype = np.dtype({"names": names, "formats": formats, "offsets": offsets})
    return np.dtype((dtype, (2, 3))) if depth and rng.random() < 0.3 else dtype


def random_cells(rng, shape, dtype):
    cells = np.zeros(shape, dtype)
    for name in cells.dtype.names or ():
        cells[name] = random_cells(rng, cells.shape, cells.dtype[name])
    if not cells.dtype.names:
        cells[...] = rng.integers(2 if cells.dtype.metadata else 100, size=cells.shape)
    return cells


@pytest.mark.parametrize("seed", range(3))
def test_cells_of_any_layout(run, seed):
    rng = np.random.default_rng(seed)
    types = [*(random_type(rng) for _ in range(6)), np.dtype(("f8", (3,))), COLOURS]
    types.append(np.dtype((random_type(rng), (2,))))
    with h5py.File("in.h5", "w") as file:
        for number, dtype in enumerate(types):
            shape = [(), (5,), (40, 30)][rng.integers(bool(dtype.shape), 3)]
            cells = random_cells(rng, shape, dtype)
            file.create_dataset(f"v{number}", shape, dtype)[...] = cells
    with h5py.File(through_zarr(run, "in.h5")) as back, h5py.File("in.h5") as file:
        for name, it in file.items():
            assert bits(back[name][...]) == bits(it[...])
            assert back[name].shape == it.shape
            assert back[name].dtype.newbyteorder("<") == it.dtype.newbyteorder("<")
        assert h5py.check_enum_dtype(back["v7"].dtype) == COLOURS.metadata["enum"]
        assert np.array_equal(zarr.open("store.zarr")["v6"], file["v6"][...])


def test_zarr_reads_a_table_by_field(run):
    dtype = np.dtype({"names": ["id", "mass"], "formats": [">i4", "<f8"], "offsets": [8, 0]})
    with h5py.File("in.h5", "w") as file:
        file["table"], file["zero"] = np.array([(1, 2.5)], dtype), np.array([(0, -0.0)], dtype)
    run("compress in.h5 store.zarr")
    store = zarr.open("store.zarr")
    assert store["table"][:].tolist() == [(1, 2.5)] and np.signbit(store["zero"][:]["mass"])


@pytest.mark.parametrize(
    "dtype", [h5py.vlen_dtype("i4"), np.dtype([("name", h5py.string_dtype())])], ids=str
)
def test_cells_that_zarr_lacks_are_refused_by_name(run, dtype):
    with h5py.File("in.h5", "w") as file:
        file.create_dataset("odd", (2,), dtype), file.create_dataset("plain", (2,), "f4")
    said = run("compress in.h5 store.zarr", fails=True)
    assert "odd" in said and ".h5" in said and not Path("store.zarr").exists()
    run("compress in.h5 store.zarr --exclude odd")


def test_a_name_that_zarr_would_hide(run):
    with h5py.File("in.h5", "w") as file:
        file[".zattrs"] = [1, 2]
    assert "cannot hold the name" in run("compress in.h5 store.zarr", fails=True)


def test_attributes_keep_their_types_in_strict_json():
    table = np.array([(1, [np.nan, 2], b"\xff")], [("a", ">i2"), ("b", "f4", 2), ("c", "S2")])
    values = [
        *(np.float32("nan"), -np.inf, "NaN", np.array([np.inf, 1], "f2"), np.uint64(2**64 - 1)),
        *(np.True_, np.array([True]), np.complex64(1 - 2j), np.longdouble(1) / 3, np.array(3)),
        *(np.zeros((0, 3), "i2"), np.eye(2, dtype=">f4"), np.array([b"a", b"\xfe"]), b"\xff"),
        *(np.datetime64("2000-01-02T03"), np.array([5, "NaT"], "m8[s]"), np.void(b"\0\1")),
        *(table, table[0], np.array([(b"a", 1)], [("s", "O"), ("n", "u1")])),
        *(["a", b"\xff", [np.int8(1)]], {"a": {"b": np.nan}, "c": None}, np.array([["a"]])),
    ]
    attrs = {str(number): it for number, it in enumerate(values)}
    text = json.dumps(strict(to_json(attrs)), allow_nan=False)
    back = from_json(*json.loads(text))
    assert repr(back) == repr(attrs)
    assert from_json(dict.fromkeys(attrs, "edited"), to_json(attrs)[1])["0"] == "edited"


@pytest.mark.parametrize("bound", ["", "--abs-error v=0.1"])
@pytest.mark.parametrize(
    ("fill", "missing"),
    [(None, np.nan), (np.nan, np.nan), (-9, np.inf), (np.inf, -9), (None, [np.nan, -9, np.inf])],
)
def test_marks_that_json_lacks(run, fill, missing, bound):
    with netCDF4.Dataset("in.nc", "w") as file:
        file.createDimension("x", 6)
        v = file.createVariable("v", "f4", "x", fill_value=fill)
        v[:] = [1, -9, np.inf, -np.inf, np.nan, 50]
        v.setncatts({"missing_value": np.array(missing, "f4"), "valid_max": np.float32("inf")})
        file.limit = -np.inf
    with netCDF4.Dataset(through_zarr(run, "in.nc", bound)) as back, netCDF4.Dataset("in.nc") as f:
        attrs = {k: it for k, it in vars(back["v"]).items() if not bound or k != "boundpack_error"}
        assert bits(attrs) == bits(vars(f["v"])) and back.limit == -np.inf
        assert np.array_equal(back["v"][:].mask, f["v"][:].mask)
    stored = xr.load_dataset("store.zarr", engine="zarr")
    assert np.array_equal(stored.v.isnull(), xr.load_dataset("in.nc").v.isnull())


def test_both_infinities_as_marks_are_refused(tmp_path):
    dataset = xr.Dataset({"v": ("x", [1.0], {"missing_value": [np.inf, -np.inf]})})
    with pytest.raises(ValueError, match=r"v cannot .* one infinity"):
        bp.compress_dataset(dataset, tmp_path / "store.zarr")


def test_fills_of_characters_and_strings(run):
    with netCDF4.Dataset("in.nc", "w") as file:
        file.createDimension("n", 3)
        file.createVariable("flag", "S1", "n", fill_value=b"x")[0] = b"e"
        file.createVariable("name", str, "n", fill_value="NA")[:] = np.array(["a", "NA", ""], "O")
    with netCDF4.Dataset(through_zarr(run, "in.nc")) as back:
        assert back["flag"][:].tolist() == [b"e", None, None] and back["name"]._FillValue == "NA"
        assert back["name"].ncattrs() == ["_FillValue"]
    stored = xr.load_dataset("store.zarr", engine="zarr")
    assert stored["name"].isnull().values.tolist() == [False, True, False]


def test_a_dimension_behind_another_of_its_name(run):
    with netCDF4.Dataset("in.nc", "w") as file:
        outer, group = file.createDimension("x", 2), file.createGroup("g")
        group.createVariable("near", "i4", (group.createDimension("x", 3),))[:] = 1
        group.createVariable("far", "i4", (outer,))
    with h5py.File(through_zarr(run, "in.nc")) as back:
        assert [back[f"g/{it}"].dims[0][0].name for it in ("near", "far")] == ["/g/x", "/x"]


@pytest.mark.parametrize("by_url", [False, True])
def test_notes_survive_an_append(run, by_url):
    def tree(times):
        v = ("time", np.float32(times), {"valid_min": np.float32(0)})
        inner = xr.Dataset({"z": v, "a": v}, attrs={"level": np.int16(2)})
        return xr.DataTree.from_dict({"/": xr.Dataset(attrs={"run": np.int8(1)}), "g": inner})

    tree([1, 2]).to_netcdf("in.nc", unlimited_dims={"/g": ["time"]})
    run("compress in.nc store.zarr")
    tree([3]).to_dataset().to_zarr("store.zarr", mode="a")
    tree([3])["g"].to_dataset().to_zarr("store.zarr", group="g", append_dim="time")
    run(f"decompress {Path('store.zarr').absolute().as_uri() if by_url else 'store.zarr'} back.nc")
    with netCDF4.Dataset("back.nc") as back:
        group = back["g"]
        assert list(group.variables) == ["z", "a"] and group["a"][:].tolist() == [1, 2, 3]
        assert group.dimensions["time"].isunlimited()
        types = [it.dtype for it in (back.run, group.level, group["a"].valid_min)]
        assert types == ["i1", "i2", "f4"]


def test_notes_give_way_to_later_edits(run):
    with h5py.File("in.h5", "w") as file:
        file["colour"], file["v"] = np.zeros(2, COLOURS), [1.0, 2.0]
        file["v"].attrs["missing_value"] = np.nan
    run("compress in.h5 store.zarr")
    store = zarr.open_group("store.zarr", use_consolidated=False)
    store["v"].attrs["missing_value"] = 2.0
    store.create_array("colour", data=np.array([0.5, 1.5]), overwrite=True)
    run("decompress store.zarr back.h5")
    with h5py.File("back.h5") as back:
        assert back["v"].attrs["missing_value"] == 2 and back["colour"][:].tolist() == [0.5, 1.5]


@pytest.mark.parametrize("command", ["compress", "decompress"])
def test_damage_to_a_plain_chunk_is_found(run, command):
    xr.Dataset({"name": ("x", ["a", "b"])}, {"x": [0.1, 0.7]}).to_netcdf("in.nc")
    run(f"{command} in.nc store.zarr")
    for name in ("x", "name"):
        data = bytearray((chunk := Path(f"store.zarr/{name}/c/0")).read_bytes())
        data[-6] ^= 1
        chunk.write_bytes(data)
        with pytest.raises(ValueError, match="checksum"):
            zarr.open("store.zarr")[name][:]


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("version", [2, 3])
def test_zarr_sources(run, version, seed):
    rng, source = np.random.default_rng(seed), zarr.open_group("in.zarr", zarr_format=version)
    table = np.dtype([("n", "i2"), ("s", "U2"), ("x", ">f4" if version == 2 else "M8[s]")])
    types = [*NUMBERS, ">f4", "S3", "U4", str, VariableLengthBytes(), "M8[ms]", "m8[D]", table]
    for number, dtype in enumerate(types):
        strings = {str: "U2", types[-4]: "S2"}.get(dtype)
        cells = random_cells(rng, (4, 6), strings or dtype)
        if version == 2:
            more = {"order": rng.choice(["C", "F"]).item(), "fill_value": None}
        else:
            more = {"shards": (4, 6)} if rng.random() < 0.5 and dtype is not table else {}
        if dtype in ("i4", "f4", "c8", "S3", "U4", "M8[ms]") and rng.random() < 0.7:
            more["fill_value"] = cells[0, 0]
        array = source.create_array(f"v{number}", shape=(7, 6), chunks=(2, 3), dtype=dtype, **more)
        array[:4] = cells.astype(object) if strings else cells
        array.attrs["nested"] = {"a": [1, None, "NaN"], "b": True}
    back = zarr.open(through_zarr(run, "in.zarr"))
    for name, it in source.arrays():
        assert bits(back[name][:]) == bits(it[:]), it.dtype
        assert back[name].metadata.to_dict() == it.metadata.to_dict()


@pytest.mark.parametrize("version", [2, 3])
def test_xarray_masks_the_same_cells_of_a_zarr_source(run, version):
    cells = {"f": [1.5, np.nan], "i": [1, np.nan], "z": [1j, np.nan], "b": [True, False]}
    cells |= {"s": np.array(["a", "NA"], "O"), "t": np.array(["2000", "NaT"], "M8[ns]")}
    encoding = {"f": {"_FillValue": -9.0}, "i": {"dtype": "i2", "_FillValue": 0}}
    encoding |= {"z": {"_FillValue": 9 + 1j}, "s": {"_FillValue": "NA"} if version == 2 else {}}
    dataset = xr.Dataset({name: ("x", it) for name, it in cells.items()})
    dataset.to_zarr("in.zarr", zarr_format=version, encoding=encoding)
    back = xr.load_dataset(through_zarr(run, "in.zarr"), engine="zarr")
    xr.testing.assert_identical(back, xr.load_dataset("in.zarr", engine="zarr"))


def test_what_only_hdf5_knows_passes_unseen(run):
    with h5py.File("in.h5", "w") as file:
        file["v"], file["link"] = np.arange(3, dtype=">i2"), h5py.SoftLink("/v")
        file["v"].attrs["title"] = file.attrs["title"] = np.array([b"ab"], "S5")
    with h5py.File(through_zarr(run, "in.h5")) as back:
        assert back["v"].dtype == ">i2" and back.get("link", getlink=True).path == "/v"
        assert back.attrs["title"].dtype == back["v"].attrs["title"].dtype == "S5"
    stored = xr.load_dataset("store.zarr", engine="zarr")
    assert stored.attrs == stored.v.attrs == {"title": "ab"}
