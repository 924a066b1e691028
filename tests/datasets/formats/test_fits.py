"""FITS files that astropy writes, and then judges."""

from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from astropy.io import fits
from support import max_error, smooth

from boundpack.datasets.formats.files import Files
from boundpack.datasets.formats.fits import gist, read

X = smooth((40, 50), noise=0.02) * 40 + 60
TABLE = smooth((40, 50), noise=0.02, offset=1) * 30


def load(path):
    with fits.open(path, do_not_scale_image_data=True, memmap=False) as units:
        units.verify("exception")
        assert all(it.verify_checksum() and it.verify_datasum() for it in units)
    with fits.open(path, memmap=False) as units:
        return [(it.name, it.data) for it in units]


def random_unit(rng):
    kind = rng.choice(["image", "scaled", "tiled", "table", "text", "empty"])
    dtype = rng.choice(["u1", "i2", "u2", "i4", "u4", "f4", "f8"])
    cells = rng.uniform(0, 120, rng.integers(1, 20, rng.integers(1, 4))).astype(dtype)
    if kind == "table":
        rows = [np.arange(n) for n in rng.integers(0, 9, 3)]
        return fits.BinTableHDU.from_columns([fits.Column("p", "PJ()", array=rows)])
    if kind == "text":
        return fits.TableHDU.from_columns([fits.Column("n", "I4", array=rng.integers(0, 99, 5))])
    if kind == "tiled":
        return fits.CompImageHDU(cells, compression_type="GZIP_1", quantize_level=0)
    if kind == "scaled":
        unit = fits.ImageHDU(cells.astype(rng.choice(["u1", "i2", "i4"])))
        unit.header.update(BSCALE=0.3, BZERO=-7.1, BLANK=int(unit.data.flat[0]))
        return unit
    return fits.ImageHDU(None if kind == "empty" else cells)


@pytest.mark.filterwarnings("ignore:the bound applies to nothing")
@pytest.mark.parametrize("seed", range(12))
def test_random_files_come_back(run, seed):
    rng, target = np.random.default_rng(seed), f"out.{('zarr', 'nc', 'h5')[seed % 3]}"
    units = [fits.PrimaryHDU(X), *(random_unit(rng) for _ in range(4))]
    fits.HDUList(units).writeto("in.fits", checksum=True)
    run(f"compress in.fits {target} --abs-error {(bound := seed % 2)}")
    run(f"decompress {target} back.fits")
    for (name, x), (its_name, y) in zip(load("in.fits"), load("back.fits"), strict=True):
        assert name == its_name
        if x is None or x.dtype.names:
            assert str(x) == str(y)
        else:
            assert x.dtype.str[1:] == y.dtype.str[1:] and max_error(x, y) <= bound
            assert np.array_equal(np.isnan(x), np.isnan(y))


@pytest.mark.parametrize("target", ["out.zarr", "out.bpk"])
@pytest.mark.parametrize("bound", [0, 2])
def test_what_fpack_makes_of_a_primary_image(run, target, bound):
    image = fits.PrimaryHDU(X.astype("i2"))
    image.add_checksum()
    fits.CompImageHDU(image.data, image.header).writeto("in.fz", checksum=True)
    run(f"compress in.fz {target} --abs-error {bound}")
    run(f"decompress {target} back.fits")
    assert Path("back.fits").read_bytes().count(b"SIMPLE  =") == 1
    assert max_error(image.data, load("back.fits")[1][1]) <= bound


@pytest.mark.parametrize("inputs", ["0.fits --rewritable", "0.fits 1.fits --concat-dim frame"])
def test_checksums_follow_any_change(run, inputs):
    for n in (0, 1):
        unit = fits.PrimaryHDU((X + n).astype("i2"))
        unit.header["BSCALE"] = 0.5
        unit.writeto(f"{n}.fits", checksum=True)
    run(f"compress {inputs} out.zarr")
    run("decompress out.zarr back.fits")
    assert np.array_equal(load("back.fits")[0][1].reshape(-1, *X.shape)[0], X.astype("i2") / 2)


def test_tables_and_flags_pass_the_bound_by_and_come_along(run):
    names = ("WCSDVARR", "D2IMARR", "DQ")
    units = [fits.ImageHDU(X, name="SCI"), *(fits.ImageHDU(TABLE, name=it) for it in names)]
    units[0].header.update(CPDIS1="Lookup", D2IMDIS1="Lookup")
    fits.HDUList([fits.PrimaryHDU(), *units, fits.ImageHDU(X, name="ERR")]).writeto("in.fits")
    run("compress in.fits out.nc --abs-error 0.5 -v SCI")
    run("decompress out.nc back.fits")
    back = dict(load("back.fits"))
    assert 0.2 < max_error(X, back["SCI"]) <= 0.5 and "ERR" not in back
    assert all(np.array_equal(back[it], TABLE) for it in names)


def test_random_groups_and_their_header(run):
    data = fits.GroupData(X[:, None], parnames=["u"], pardata=[X[:, 0]], bitpix=-32)
    groups = fits.GroupsHDU(data)
    groups.header["TELESCOP"] = "VLA"
    fits.HDUList([groups, fits.ImageHDU(X, name="MAP")]).writeto("in.fits", checksum=True)
    run("compress in.fits out.h5")
    run("decompress out.h5 back.fits")
    assert Path("back.fits").read_bytes() == Path("in.fits").read_bytes()
    run("decompress out.h5 map.fits -v MAP")
    assert np.array_equal(load("map.fits")[1][1], X)
    assert fits.getval("map.fits", "TELESCOP") == "VLA"


def test_a_stream_leaves_nothing_out_unasked(run):
    table = fits.BinTableHDU.from_columns([fits.Column("n", "J", array=[7, 8])], name="STARS")
    fits.HDUList([fits.PrimaryHDU(X), table]).writeto("in.fits")
    assert "STARS" in run("compress in.fits out.bpk", fails=True)
    run("compress in.fits out.bpk --exclude STARS")


def test_bytes_after_the_last_unit_are_not_dropped(run):
    fits.PrimaryHDU(X).writeto("in.fits")
    Path("in.fits").write_bytes(Path("in.fits").read_bytes() + b"a special record".ljust(2880))
    assert "trailing_bytes" in run("compress in.fits out.zarr", fails=True)
    run("compress in.fits out.zarr --exclude trailing_bytes")


def test_files_with_other_units_are_not_joined(run):
    for name, cells in (("A", X), ("B", -X)):
        fits.ImageHDU(cells, name=name).writeto(f"{name}.fits")
    assert "units differ" in run("compress A.fits B.fits out.zarr", fails=True)


def test_a_join_keeps_only_the_cards_that_hold_for_all(run):
    for n in (0, 1):
        unit = fits.PrimaryHDU(X + n)
        unit.header.update(OBJECT="M31", EXPTIME=n, CTYPE1="RA---TAN", CRVAL1=10.0 + n)
        unit.writeto(f"{n}.fits")
    run("compress 0.fits 1.fits out.zarr --concat-dim frame")
    run("decompress out.zarr back.fits")
    assert np.array_equal(load("back.fits")[0][1], [X, X + 1])
    assert {*fits.getheader("back.fits")} & {"OBJECT", "EXPTIME", "CTYPE1", "CRVAL1"} == {"OBJECT"}


def test_a_dataset_keeps_its_coordinates_and_units(run):
    coordinates = {"x": np.arange(50.0), "station": ("y", ["a"] * 40)}
    xr.Dataset({"v": (("y", "x"), X, {"units": "K"})}, coordinates).to_netcdf("in.nc")
    assert "station" in run("decompress in.nc back.fits", fails=True)
    run("decompress in.nc back.fits --exclude station")
    back = dict(load("back.fits"))
    assert np.array_equal(back["v"], X) and np.array_equal(back["x"], coordinates["x"])
    assert fits.getval("back.fits", "BUNIT") == "K"


@pytest.mark.parametrize("target", ["out.bpk", "out.nc"])
@pytest.mark.parametrize("flags", ["", "--rewritable"])
def test_the_bound_holds_in_astropy_s_float32(run, target, flags):
    unit = fits.PrimaryHDU(np.random.default_rng(0).integers(-30000, 30000, (80, 80), "i2"))
    unit.header.update(BSCALE=0.001, BZERO=10000.0)
    unit.writeto("in.fits")
    run(f"compress in.fits {target} --abs-error 0.0102 {flags}")
    run(f"decompress {target} back.fits")
    assert 0.004 < max_error(load("in.fits")[0][1], load("back.fits")[0][1]) <= 0.0102


def test_a_lone_array_leaves_out_its_flags_only_if_asked(run):
    flags = fits.ImageHDU(np.ones(X.shape, "i2"), name="DQ")
    fits.HDUList([fits.PrimaryHDU(X), flags]).writeto("in.fits")
    run("compress in.fits out.zarr")
    assert "DQ would be left out" in run("decompress out.zarr out.npy", fails=True)
    run("decompress out.zarr out.npy -v data")
    assert np.array_equal(np.load("out.npy"), X)


def test_the_gist_of_a_header_outlasts_tiles_and_checksums(run):
    def gists(name):
        with Files() as files:
            return [*map(gist, read(name, files).groups[""].values())]

    tiled = fits.CompImageHDU(X, fits.PrimaryHDU(X).header)
    fits.HDUList([fits.PrimaryHDU(X), tiled]).writeto("in.fits", checksum=True)
    run("compress in.fits out.zarr --abs-error 0.1")
    run("decompress out.zarr out.fits")
    assert gists("in.fits") == gists("out.fits")
    run("compare in.fits out.fits --abs-error 0.1")
    fits.setval("out.fits", "OBJECT", value="M31", ext=1)
    assert gists("in.fits") != gists("out.fits")


def test_images_with_other_distortions_are_not_joined(run):
    for n in (0, 1):
        image = fits.PrimaryHDU(X, fits.Header({"CPDIS1": "Lookup"}))
        fits.HDUList([image, fits.ImageHDU(TABLE + n, name="WCSDVARR")]).writeto(f"{n}.fits")
    assert "WCSDVARR differs" in run("compress 0.fits 1.fits out.zarr --concat-dim t", fails=True)


@pytest.mark.parametrize("dtype", ["u1", "u2", "i4", "f4", "f8"])
def test_tiles_come_back_deflated(run, dtype):
    cells = (np.indices((3, 50, 70)).sum(0) * 1.25).astype(dtype)
    if dtype == "f4":
        cells[0, 0, 0] = np.nan
    tiled = fits.CompImageHDU(cells, name="SCI", tile_shape=(1, 16, 32))
    fits.HDUList([fits.PrimaryHDU(), tiled, fits.ImageHDU(cells)]).writeto("in.fits", checksum=True)
    run("compress in.fits m.h5")
    run("decompress m.h5 out.fits.fz")
    with fits.open("in.fits") as original, fits.open("out.fits.fz", checksum=True) as back:
        assert [*map(type, back)] == [*map(type, original)] and back[1].name == "SCI"
        assert back[1].data.dtype == original[1].data.dtype and back[1].tile_shape == (1, 16, 32)
        assert np.array_equal(back[1].data, original[1].data, equal_nan=True)
    with fits.open("out.fits.fz", disable_image_compression=True) as back:
        assert back[1].verify_checksum() == back[1].verify_datasum() == 1
    run("compare in.fits out.fits.fz")
