"""TIFFs of several pages through `compress` and `decompress`, judged by tifffile."""

import struct
from pathlib import Path

import numpy as np
import pytest
import tifffile
import zarr
from PIL import Image
from support import max_error, smooth

X = (smooth((6, 32, 40), noise=0.02, offset=5) * 300).astype("u2")
GREY = {"photometric": "minisblack"}
STORAGE = {258, 259, 273, 277, 278, 279, 284, 317, 322, 323, 324, 325, 330, 339, 32998}


def ome(planes, more=""):
    return (
        '<?xml version="1.0"?><OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06">'
        '<Image ID="Image:0"><Pixels ID="Pixels:0" DimensionOrder="XYZCT" Type="uint16" SizeX="40" '
        'SizeY="32" SizeZ="6" SizeC="1" SizeT="1"><Channel ID="Channel:0:0"/>'
        + "".join(f'<TiffData IFD="{it}" FirstZ="{z}" PlaneCount="1"/>' for z, it in planes)
        + "</Pixels></Image></OME>"
    )


def shuffled(planes):
    return lambda it: it.write(X, description=ome(planes), metadata=None, **GREY)


def stamped(file):
    for number, plane in enumerate(X):
        file.write(plane, description=f"t = {number}", metadata=None, compression="lzw")


def alternating(file):
    for plane in X:
        file.write(plane, metadata=None)
        file.write(plane[:9, :7] / 3, metadata=None)


def halves(file):
    """They look like a pyramid, but are none."""
    file.write(X[0], metadata=None)
    file.write(X[5, :16, :20], metadata=None)


def pyramid(file):
    file.write(X, subifds=2, tile=(16, 16), **GREY)
    for step in (2, 4):
        file.write(X[:, ::step, ::step], subfiletype=1, tile=(16, 16), **GREY)
    file.write(X[:4].transpose(1, 2, 0), photometric="rgb")


def flat_pyramid(file):
    file.write(X, **GREY)
    file.write(X[:, ::2, ::2], subfiletype=1, **GREY)


FILES = {
    "shuffled": ({}, shuffled(list(enumerate((2, 0, 1, 5, 4, 3))))),
    "gaps": ({}, shuffled([(0, 3), (4, 1)])),
    "stamped": ({"byteorder": ">"}, stamped),
    "alternating": ({"bigtiff": True}, alternating),
    "halves": ({}, halves),
    "pyramid": ({"ome": True}, pyramid),
    "flat pyramid": ({}, flat_pyramid),
    "imagej": ({"imagej": True}, lambda it: it.write(X, metadata={"Labels": [*"abcdef"]})),
    "truncated": ({"imagej": True}, lambda it: it.write(X.reshape(2, 3, 32, 40), truncate=True)),
    "volume": ({}, lambda it: it.write(X, volumetric=True, tile=(4, 16, 16), **GREY)),
    "bits": ({}, lambda it: it.write(X[..., :37] > 1500, **GREY)),
    "cmyk": ({}, lambda it: it.write(X[:4], photometric="separated", planarconfig="separate")),
}


def aspage(frame):
    return frame.aspage()


def outline(file, ignored=STORAGE):
    def tags(page):
        return [(it.code, repr(it.value)) for it in page.aspage().tags if it.code not in ignored]

    series = [(it.kind, it.axes, it.dtype, [x.shape for x in it.levels]) for it in file.series]
    return series, list(map(tags, file.pages))


@pytest.mark.parametrize(("number", "kind"), list(enumerate(FILES)))
def test_pages_come_back_with_their_order_and_tags(run, number, kind):
    options, write = FILES[kind]
    with tifffile.TiffWriter("in.tif", **options) as file:
        write(file)
    for step, bound in enumerate((0, 2)):
        target = ["m.zarr", "m.nc", "m.h5"][(number + step) % 3]
        run(f"compress in.tif {target}" + f" --abs-error {bound}" * bool(bound))
        run(f"compare in.tif {target}")
        run(f"decompress {target} out.tif -f")
        with tifffile.TiffFile("in.tif") as original, tifffile.TiffFile("out.tif") as back:
            assert outline(back, STORAGE | ({42112} if bound else set())) == outline(original)
            pairs = [
                it for a, b in zip(original.series, back.series) for it in zip(a.levels, b.levels)
            ]
            for a, b in [*pairs, *(map(aspage, it) for it in zip(original.pages, back.pages))]:
                assert max_error(a.asarray() * 1.0, b.asarray() * 1.0) <= bound


def test_exif_and_gps_come_back(run):
    exif = {0x8769: {0x9003: "2020:01:02 03:04:05"}, 0x8825: {1: "N"}}
    Image.fromarray(X[0]).save("in.tif", tiffinfo=exif)
    run("compress in.tif m.bpk")
    run("decompress m.bpk out.tif")
    with Image.open("out.tif") as back:
        assert {it: back.getexif().get_ifd(it) for it in exif} == exif


def test_a_file_that_points_into_itself_keeps_its_layout(run):
    def write(**options):
        tags = [(33560, "I", 1, 12345, True)]
        tifffile.imwrite("in.tif", X, metadata=None, extratags=tags, **GREY, **options)
        with open("in.tif", "ab") as file:
            file.write(struct.pack("<3d", 1, 2, 3))

    write()
    run("compress in.tif m.nc")
    run("decompress m.nc out.tif")
    assert Path("out.tif").read_bytes() == Path("in.tif").read_bytes()
    write(compression="lzw")
    assert "vendor_metadata" in run("compress in.tif m.zarr", fails=True)
    run("compress in.tif m.zarr --exclude vendor_metadata")


def test_a_description_that_no_longer_fits_is_dropped(run):
    with tifffile.TiffWriter("in.tif", ome=True) as file:
        pyramid(file)
    run("compress in.tif m.zarr")
    run("decompress m.zarr one.tif -v data_1")
    assert np.array_equal(tifffile.imread("one.tif"), X[:4].transpose(1, 2, 0))
    zarr.open_array("m.zarr/data").append(X[:2])
    run("decompress m.zarr out.tif")
    with tifffile.TiffFile("out.tif") as back:
        assert np.array_equal(back.asarray(), [*X, *X[:2]]) and len(back.series) == 2


def test_float16_comes_back_through_netcdf(run):
    tifffile.imwrite(
        "in.tif", halves := (X[0] / 7).astype("f2"), extratags=[(42113, "s", 0, "-999")]
    )
    run("compress in.tif m.nc")
    run("decompress m.nc out.tif")
    back = tifffile.imread("out.tif")
    assert back.dtype == "f2" and np.array_equal(back, halves)
    run("compare in.tif out.tif")
    run("compress in.tif m.nc --abs-error 0.3 -f")  # to round these again would pass the bound
    run("decompress m.nc out.tif -f")
    assert max_error(tifffile.imread("out.tif"), halves) <= 0.3
