"""FITS, NIfTI and TIFF, judged by their own libraries."""

import gzip
import re
from pathlib import Path

import nibabel
import numpy as np
import pytest
import tifffile
import xarray as xr
from astropy.io import fits
from support import land, max_error, smooth

import boundpack as bp

X = smooth((60, 70), noise=0.02, offset=5)
CUBE = smooth((9, 20, 30), noise=0.02, offset=5)
TARGETS = ["out.bpk", "out.zarr", "out.nc"]


def round_trip(run, target, back, flags="--abs-error 0.05"):
    run(f"compress IN.DAT {target} {flags} -f")
    assert "NO" not in run(f"compare IN.DAT {target}")
    run(f"decompress {target} {back} -f")


def fits_image(kind):
    if kind == "scaled":
        unit = fits.PrimaryHDU(np.where(land(X.shape), -5, X * 1000).astype("i2"))
        unit.header.update(BSCALE=0.001, BZERO=20.0, BLANK=-5)
    else:
        unit = fits.PrimaryHDU(
            np.where(land(X.shape), np.nan, X) if kind == "f4" else (X * 16).astype(kind)
        )
    unit.header.update(OBJECT=("M31", "a galaxy"), CRVAL1=10.68, HISTORY="taken")
    return unit


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("kind", ["f4", "scaled", "u2", "i1"])
def test_fits(run, kind, target):
    fits_image(kind).writeto("IN.DAT")
    round_trip(run, target, "back.FITS", "")
    assert Path("back.FITS").read_bytes() == Path("IN.DAT").read_bytes()
    bound = 0.05 if kind in ("f4", "scaled") else 2
    round_trip(run, target, "back.fits", f"--abs-error {bound}")
    header = Path("back.fits").read_bytes()[:2880]
    header = re.sub(rb"(BPABSERR=.{71})(HISTORY boundpack.{63})", b"", header).ljust(2880)
    assert header == Path("IN.DAT").read_bytes()[:2880]
    x, y = (fits.getdata(name, memmap=False) for name in ("IN.DAT", "back.fits"))
    assert np.array_equal(np.isnan(x), np.isnan(y)) and bound / 2 < max_error(x, y) <= bound


@pytest.mark.parametrize("target", TARGETS[1:])
def test_fits_with_extensions_tiles_and_checksums(run, target):
    flags = (X * 100).astype("i2")
    units = [
        fits.PrimaryHDU(),
        fits.ImageHDU(CUBE, name="SCI"),
        fits.ImageHDU(flags, name="DQ"),
        fits.BinTableHDU.from_columns([fits.Column("p", "PJ()", array=[[1, 2], [3]])]),
        fits.TableHDU.from_columns([fits.Column("n", "I4", array=[7, 8])]),
        fits.CompImageHDU(X, name="SCI", compression_type="GZIP_2", quantize_level=0),
    ]
    fits.HDUList(units).writeto("plain.fits", checksum=True)
    Path("IN.DAT").write_bytes(gzip.compress(Path("plain.fits").read_bytes()))
    round_trip(run, target, "back.fits")
    with fits.open("back.fits", checksum=True, memmap=False) as back:
        assert [it.name for it in back] == [it.name for it in units]
        assert 0.02 < max_error(CUBE, back[1].data) <= 0.05
        assert 0.02 < max_error(X, back[5].data) <= 0.05
        assert np.array_equal(back[2].data, flags)
        assert [*back[3].data["p"][0], *back[4].data["n"]] == [1, 2, 7, 8]
    assert "choose one of SCI" in run("compress IN.DAT one.bpk", fails=True)
    run("compress IN.DAT one.bpk -v DQ")
    run("decompress one.bpk one.fits")
    assert np.array_equal(fits.getdata("one.fits", "DQ", memmap=False), flags)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    ("kind", "dtype", "order"),
    [
        (nibabel.Nifti1Image, "f4", "<"),
        (nibabel.Nifti1Image, "i2", ">"),
        (nibabel.Nifti2Image, "f8", "<"),
    ],
)
def test_nifti(run, kind, dtype, order, target):
    header = kind.header_class(endianness=order)
    image = kind(CUBE, np.diag([2, 3, -4, 1]), header, dtype=dtype)
    image.header["descrip"] = b"a brain"
    image.header.extensions.append(nibabel.nifti1.Nifti1Extension("comment", b"scanned"))
    Path("IN.DAT").write_bytes(gzip.compress(data := image.to_bytes()))
    round_trip(run, target, "back.nii", "")
    assert Path("back.nii").read_bytes() == data
    for flags, bound in (("--abs-error 0.05", 0.05), ("--pointwise-error 0.01", 0.07)):
        round_trip(run, target, "back.nii.gz", flags)
        back = nibabel.load("back.nii.gz")
        assert 0.02 < max_error(kind.from_bytes(data).get_fdata(), back.get_fdata()) <= bound
        assert np.array_equal(back.affine, image.affine)
        assert back.header.extensions[0].get_content() == b"scanned"


GEO = [
    (33550, "d", 3, (25.5, 25.5, 0), True),
    (34735, "H", 8, (1, 1, 0, 1, 1024, 0, 1, 1), True),
    (34737, "s", 0, "a datum|", True),
    (42113, "s", 0, "-9999", True),
]


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    "how", [{}, {"byteorder": ">", "bigtiff": True}, {"compression": "lzw", "tile": (32, 32)}]
)
def test_geotiff(run, how, target):
    x = np.where(land(X.shape), -9999, X)
    tifffile.imwrite("IN.DAT", x, extratags=GEO, resolution=(1.5, 3), software="survey", **how)
    round_trip(run, target, "back.tif", "--range-error 0.01")
    with tifffile.TiffFile("IN.DAT") as original, tifffile.TiffFile("back.tif") as back:
        for code in (270, 282, 283, 296, 305, *(tag[0] for tag in GEO)):
            assert back.pages[0].tags[code].value == original.pages[0].tags[code].value
        y = back.asarray()
    assert np.array_equal(y == -9999, land(X.shape))
    assert 0.01 < max_error(x, y) <= 0.01 * np.ptp(x[x > 0])


@pytest.mark.parametrize(
    ("x", "how"),
    [
        (np.stack([X * 30] * 3, -1).astype("u1"), {"photometric": "rgb", "compression": "jpeg"}),
        (np.stack([X * 30] * 4, -1).astype("u1"), {"photometric": "rgb"}),
        (CUBE, {"photometric": "minisblack", "planarconfig": "separate", "metadata": None}),
        (CUBE, {"photometric": "minisblack", "planarconfig": "contig", "metadata": None}),
        (CUBE.reshape(3, 3, 20, 30), {"imagej": True, "metadata": {"axes": "TZYX"}}),
        (CUBE, {"ome": True, "compression": "zlib"}),
        (X > 5, {}),
        ((X * 30).astype("u1"), {"colormap": np.arange(768, dtype="u2").reshape(3, -1)}),
    ],
)
def test_other_kinds_of_tiff(run, x, how):
    tifffile.imwrite("IN.DAT", x, **how)
    round_trip(run, "out.bpk", "back.tiff", "")
    with tifffile.TiffFile("IN.DAT") as original, tifffile.TiffFile("back.tiff") as back:
        assert np.array_equal(back.asarray(), original.asarray())
        assert back.series[0].axes == original.series[0].axes
        assert np.array_equal(back.pages[0].colormap, original.pages[0].colormap)


@pytest.mark.parametrize("name", ["y.fits", "y.nii", "y.tif"])
def test_any_array_can_be_written_as_an_image(run, name):
    bp.save("x.bpk", CUBE, part_size=700)
    run(f"decompress x.bpk {name}")
    run(f"compress {name} y.bpk")
    assert np.array_equal(bp.decompress("y.bpk"), CUBE)
    readers = {"y.fits": fits.getdata, "y.tif": tifffile.imread}
    assert np.array_equal(readers.get(name, lambda it: nibabel.load(it).get_fdata())(name), CUBE)

    Path("cut").write_bytes(Path(name).read_bytes()[:-6000])
    assert "cannot read cut" in run("compress cut z.bpk", fails=True)


@pytest.mark.parametrize(
    ("target", "count", "alone"),
    [("out.fits", 4, "3 variables"), ("out.tif", 2, "float32, shape (60, 70)")],
)
def test_the_closing_line_counts_what_is_written(run, target, count, alone):
    axes = {"y": np.arange(60.0), "x": np.arange(70.0)}
    xr.Dataset({"a": (("y", "x"), X), "b": (("y", "x"), -X)}, axes).to_netcdf("in.nc")
    assert run(f"decompress in.nc {target} -v a -v b").endswith(f", {count} variables\n")
    assert run(f"decompress in.nc {target} -v b -f").endswith(f", {alone}\n")
