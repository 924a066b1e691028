"""GeoTIFF through `compress` and `decompress`, judged by GDAL."""

import json
import os
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import netCDF4
import numpy as np
import pytest
import rasterio
import tifffile
from rasterio.enums import ColorInterp
from support import land, max_error, smooth

import boundpack as bp
from boundpack.datasets.formats import tiff
from boundpack.datasets.formats.files import Files

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")

TARGETS = ["m.bpk", "m.zarr", "m.nc", "m.h5"]
PLACE = {"crs": "EPSG:32633", "transform": rasterio.Affine(30, 0, 5e5, 0, -30, 4e6)}
X = smooth((3, 50, 70), noise=0.02, offset=5) * 18
LAND = land(X.shape[1:])


def create(cells, name="in.tif", **options):
    count, height, width = cells.shape
    file = rasterio.open(name, "w", "GTiff", width, height, count, dtype=cells.dtype, **options)
    file.write(cells)
    return file


def described(name, lossy=False):
    with rasterio.open(name) as it:
        bands = it.dtypes, repr(it.nodatavals), it.scales, it.offsets, it.units, it.descriptions
        tags = [it.tags(band) for band in (0, *it.indexes)] + [it.tags(ns="survey")]
        for its in tags if lossy else ():
            its.pop("BOUNDPACK_ERROR", None)
        colors = it.colorinterp, it.colorinterp[0] == ColorInterp.palette and it.colormap(1)
        return it.crs, it.transform, bands, tags, colors, it.overviews(1), it.read_masks().tolist()


def physical(name):
    with rasterio.open(name) as it:
        cells = it.read(masked=True).astype(float).filled(np.nan)
        return cells * np.c_[[*it.scales]][..., None] + np.c_[[*it.offsets]][..., None]


def trip(run, target, flags=""):
    run(f"compress in.tif {target} {flags} -f")
    run(f"compare in.tif {target}")
    run(f"decompress {target} out.tif -f")
    return max_error(physical("in.tif"), physical("out.tif"))


@pytest.mark.parametrize("seed", range(32))
def test_what_gdal_writes_comes_back(run, seed):
    random = np.random.default_rng(seed)

    def pick(*choices):
        return choices[random.integers(len(choices))]

    dtype, count = pick("u1", "u2", "i2", "i4", "f4", "f8"), pick(1, 2, 3)
    cells, gap = X[:count].astype(dtype), pick("none", "nodata", "mask", "alpha")
    options = PLACE | {
        "compress": pick("none", "lzw", "zstd", "lerc", "jpeg" if dtype == "u1" else "deflate"),
        "interleave": pick("pixel", "band"),
        "endianness": pick("little", "big"),
        "bigtiff": pick("yes", "no"),
    }
    options |= pick({}, {"tiled": True, "blockxsize": 16, "blockysize": 16, "sparse_ok": True})
    options |= pick({}, {"nbits": 11}) if dtype == "u2" and options["compress"] != "lerc" else {}
    if gap == "nodata":
        floats = pick(np.nan, float(np.finfo("f4").min))
        cells[:, LAND] = cells[:, :16] = options["nodata"] = floats if "f" in dtype else 255
    if alpha := gap == "alpha" and dtype in ("u1", "u2") and count != 2:
        cells = np.concatenate([cells, cells[:1] * ~LAND])
        options |= {"alpha": "yes", "photometric": "rgb" if count == 3 else "minisblack"}
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=True), create(cells, **options) as file:
        scales = pick([1] * 3, [0.25] * 3, [0.25, 1, 3]) if "f" not in dtype else [1] * 3
        file.scales = [*scales[:count], *[1] * alpha]
        file.descriptions = [f"<band> {it}" for it in file.indexes]
        file.update_tags(ns="survey", by="Zoë")
        if gap == "mask":
            file.write_mask(~LAND)
        file.build_overviews(pick([2], [2, 8], [5]))
    for target, flags, bound in (
        (TARGETS[seed % 4], "", 0),
        (TARGETS[seed // 4 % 4], "--abs-error 0.7", 0.7),
    ):
        assert trip(run, target, flags) <= bound
        assert described("out.tif", lossy=bound) == described("in.tif")


@pytest.mark.parametrize("target", TARGETS[:2])
@pytest.mark.parametrize("flags", ["--abs-error 20", "--rmse 20", "--pointwise-error 0.02"])
def test_each_band_is_bounded_in_its_own_units(run, target, flags):
    cells = np.concatenate([X * 100, [~LAND * 65535]]).astype("u2")
    with create(cells, photometric="rgb", alpha="yes") as file:
        file.scales, file.offsets = (10, 0.5, -4, 1), (5, 0, 0, 0)
    trip(run, target, flags)
    x, y = physical("in.tif")[:3], physical("out.tif")[:3]
    assert np.array_equal(np.isnan(x), np.isnan(y))
    errors = abs(x - y)[:, ~LAND]
    assert errors.max(1).all()
    if "rmse" in flags:
        assert (errors**2).sum(1).max() <= 20**2 * LAND.size
    else:
        assert (errors <= (20 if "abs" in flags else 0.02 * abs(x[:, ~LAND]))).all()


def test_one_band_or_no_alpha_keeps_its_place(run):
    cells = np.concatenate([X, X[:1]]).astype("u1")
    with create(cells, photometric="rgb", alpha="yes", **PLACE) as file:
        file.scales = 1, 2, 3, 1
    run("compress in.tif m.zarr -v band_2 --exclude alpha")
    run("decompress m.zarr out.tif")
    assert np.array_equal(physical("out.tif")[0], cells[1] * 2.0)
    assert described("out.tif")[:2] == described("in.tif")[:2]

    create(cells, photometric="rgb", alpha="yes", **PLACE).close()
    run("compress in.tif m.nc --exclude alpha")
    run("decompress m.nc out.tif -f")
    with rasterio.open("out.tif") as it:
        assert np.array_equal(it.read(), cells[:3]) and it.colorinterp[2] == ColorInterp.blue
        assert it.transform == PLACE["transform"]


def test_overviews_are_made_again(run):
    with create(X[:, :48, :64].astype("u1"), **PLACE) as file:
        file.build_overviews([2, 4])
    trip(run, "m.bpk")
    with rasterio.open("out.tif", overview_level=1) as it:
        assert np.array_equal(it.read(), X[:, :48:4, :64:4].astype("u1"))


@pytest.mark.parametrize(
    ("dtype", "cell", "text"),
    [
        ("f4", np.finfo("f4").min, "-3.40282e+38"),
        ("f8", float(np.finfo("f4").min), "-3.402823466e+38"),
        ("u8", 2**64 - 1, str(2**64 - 1)),
    ],
)
def test_nodata_is_matched_as_gdal_does(run, dtype, cell, text):
    cells = X[0].astype(dtype)
    cells[LAND] = cell
    tifffile.imwrite("in.tif", cells, metadata=None, extratags=[(42113, 2, 0, text, False)])
    run("compress in.tif m.zarr --range-error 0.04")
    run("decompress m.zarr out.tif")
    back = tifffile.imread("out.tif")
    assert 0 < max_error(cells[~LAND], back[~LAND]) <= 0.04 * np.ptp(cells[~LAND])
    assert described("out.tif", lossy=True) == described("in.tif") and (back[LAND] == cell).all()


def test_a_small_palette_and_complex_integers(run):
    with create((X[:1] % 16).astype("u1"), nbits=4, photometric="palette") as file:
        file.write_colormap(1, {it: (it, 9 * it, 255 - it, 255) for it in range(16)})
    assert trip(run, "m.zarr", "--abs-error 0.5") == 0
    assert described("out.tif") == described("in.tif")

    cells = (X[0].round() - 1j * X[1].round()).astype("c8")
    with rasterio.open("in.tif", "w", "GTiff", 70, 50, 1, dtype="complex_int16") as file:
        file.write(cells, 1)
    run("compress in.tif m.h5")
    run("decompress m.h5 out.tif -f")
    with rasterio.open("out.tif") as it:
        assert it.dtypes == ("complex_int16",) and np.array_equal(it.read(1), cells)
    for store, bound, dtype in [
        ("m.bpk", 0, "complex_int16"),
        ("m.bpk", 0.7, "complex64"),
        ("c.zarr", 0.3, "complex64"),
    ]:
        run(f"compress in.tif {store} --abs-error data={bound} -f")
        run(f"decompress {store} out.tif -f")
        run("compare in.tif out.tif")
        with rasterio.open("out.tif") as it:
            assert it.dtypes == (dtype,) and np.abs(it.read(1) - cells).max() <= bound


AUX = """<PAMDataset><SRS>EPSG:32633</SRS>
<Metadata><MDI key="by">us</MDI><MDI key="AREA_OR_POINT">Area</MDI></Metadata>
<PAMRasterBand band="1"><NoDataValue>900</NoDataValue><Scale>10</Scale><UnitType>m</UnitType>
{}</PAMRasterBand></PAMDataset>"""


@pytest.mark.parametrize("target", TARGETS)
def test_sidecars_go_into_the_one_file(run, target):
    os.mkdir("folder")
    name = "folder/in.tif"
    create((X[:1] * 10).astype("i2"), name, endianness="big").close()
    outside = rasterio.Env(GDAL_TIFF_INTERNAL_MASK=False, TIFF_USE_OVR=True)
    with outside, rasterio.open(name, "r+") as file:
        file.write_mask(~LAND)
        file.build_overviews([2, 4])
    Path("folder/in.tfw").write_text("30\n0\n0\n-30\n500015\n3999985\n")
    Path(f"{name}.aux.xml").write_text(AUX.format(""))
    assert {"in.tif.msk", "in.tif.ovr"} < {*os.listdir("folder")}
    run(f"compress folder {target} --abs-error 20")
    run(f"decompress {target} out.tif")
    assert described("out.tif", lossy=True) == described(name)
    assert 0 < max_error(physical(name), physical("out.tif")) <= 20
    run("compare folder out.tif --abs-error 20")
    assert sorted(os.listdir()) == ["folder", target, "out.tif"]


def test_a_sidecar_that_no_tiff_can_hold_must_be_named(run):
    create(X[:1].astype("u1")).close()
    names = "<CategoryNames><Category>water</Category></CategoryNames>"
    Path("in.tif.aux.xml").write_text(AUX.format(names))
    assert "in.tif.aux.xml of in.tif cannot be copied" in run("compress in.tif m.nc", fails=True)
    run("compress in.tif m.nc --exclude in.tif.aux.xml")


@pytest.mark.parametrize("where", ["in.tif.msk", "in.tif.ovr", "in.tif.aux.xml", "in.tif"])
def test_gdal_follows_no_address(run, where):
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def log_message(self, *arguments):
            asked.append(self.requestline)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url = f"/vsicurl/http://127.0.0.1:{server.server_port}/other.tif"
        item = f'<Item name="OVERVIEW_FILE" domain="OVERVIEWS">{url}</Item>' * (where == "in.tif")
        tags = [(42112, 2, 0, f"<GDALMetadata>{item}</GDALMetadata>", True)]
        tifffile.imwrite("in.tif", X[0], compression="zlib", extratags=tags)
        if where.endswith("xml"):
            item = f'<Metadata domain="OVERVIEWS"><MDI key="OVERVIEW_FILE">{url}</MDI></Metadata>'
            Path(where).write_text(f"<PAMDataset>{item}</PAMDataset>")
        elif where != "in.tif":
            Path(where).write_text(
                '<VRTDataset rasterXSize="70" rasterYSize="50"><VRTRasterBand dataType="Byte">'
                f"<SimpleSource><SourceFilename>{url}</SourceFilename></SimpleSource>"
                "</VRTRasterBand></VRTDataset>"
            )
        said = run("compress in.tif m.zarr", fails=True)
        server.shutdown()
    assert not asked and ("OVERVIEW_FILE" in said or where in said)


def test_joined_images_keep_the_place_that_they_share(run):
    for number, band in enumerate(X):
        with create(band[None], f"{number}.tif", nodata=-1, **PLACE) as file:
            file.update_tags(day=number)
    run("compress 0.tif 1.tif 2.tif m.zarr --concat-dim day")
    run("decompress m.zarr out.tif")
    assert np.array_equal(tifffile.imread("out.tif"), X)
    with rasterio.open("GTIFF_DIR:3:out.tif") as it:
        assert (it.transform, it.nodata) == (PLACE["transform"], -1)


def test_joined_images_may_have_their_alpha_in_common(run):
    stack = np.stack([X, X * 0 + ~LAND * 255], 1).astype("u1")
    for number, cells in enumerate(stack):
        create(cells, f"{number}.tif", alpha="yes", **PLACE).close()
    run("compress 0.tif 1.tif 2.tif m.zarr --concat-dim day")
    run("decompress m.zarr out.tif")
    with rasterio.open("GTIFF_DIR:3:out.tif") as it:
        assert np.array_equal(it.read(), stack[2]) and it.colorinterp[1] == ColorInterp.alpha
    create(stack[0], "2.tif", alpha="yes", crs="EPSG:4326").close()
    assert "georeferencing" in run("compress 0.tif 2.tif n.zarr --concat-dim day", fails=True)


def test_a_codec_that_gdal_lacks_and_an_odd_name(run):
    for codec, cells in (("png", X[0].astype("u2")), ("zlib", X[0])):
        name, tags = f"a?b!#:é.{codec}.tif", [(42113, 2, 0, "90", True)]
        tifffile.imwrite(name, cells, compression=codec, extratags=tags)
        if codec == "zlib":
            Path(f"{name}.aux.xml").write_text(AUX.format(""))
        run(f"compress {name} m.bpk -f")
        assert np.array_equal(bp.decompress("m.bpk"), cells)


def test_a_dataset_keeps_its_missing_cells_and_its_signs(run):
    with netCDF4.Dataset("in.nc", "w") as file:
        dims = [file.createDimension(it, 2) for it in "yx"]
        for name, more in (("plain", {}), ("packed", {"scale_factor": 0.5})):
            it = file.createVariable(name, "i1", dims, fill_value=-1)
            it.set_auto_maskandscale(False)
            marks = {"missing_value": np.int8(7), "valid_min": np.int8(5)}
            it.setncatts({"_Unsigned": "true"} | marks | more)
            it[:] = [[-56, -1], [7, 3]]
        file.createVariable("profile", "f4", dims[:1])[:] = 1
    for name, value in (("plain", 200), ("packed", 100)):
        run(f"decompress in.nc out.tif -f -v {name}")
        assert np.array_equal(physical("out.tif").ravel(), [value, *[np.nan] * 3], equal_nan=True)
    assert "profile cannot be written" in run("decompress in.nc all.tif", fails=True)


def test_a_bpk_holds_all_bands_as_they_were_stored(run):
    cells = np.concatenate([X, X[:1]]).astype("u1")
    with create(cells, photometric="rgb", alpha="yes") as file:
        file.scales = 1, 2, 3, 1
    run("compress in.tif m.bpk")
    assert np.array_equal(bp.decompress("m.bpk"), np.moveaxis(cells, 0, -1))


@pytest.mark.parametrize("target", ["m.bpk", "m.nc"])
@pytest.mark.parametrize("interleave", ["pixel", "band"])
@pytest.mark.parametrize("by_band", [False, True])
def test_a_mask_becomes_nan_in_a_lone_array(run, target, interleave, by_band):
    with create(X.astype("u1"), interleave=interleave, **PLACE) as file:
        if not by_band:
            file.write_mask(~LAND)
    if by_band:
        with create((X > 90).astype("u1") * 255, "in.tif.msk", photometric="minisblack") as file:
            file.update_tags(**{f"INTERNAL_MASK_FLAGS_{it}": 0 for it in (1, 2, 3)})
    assert trip(run, target) == 0 and described("out.tif") == described("in.tif")
    run(f"decompress {target} out.npy")
    cells = np.moveaxis(np.load("out.npy"), -1 if interleave == "pixel" else 0, 0)
    assert np.isnan(cells).any() and np.array_equal(cells, physical("in.tif"), equal_nan=True)
    run("compare in.tif out.npy")
    run(f"decompress {target} all.npy --exclude mask")
    assert np.load("all.npy").dtype == np.uint8


def test_a_mask_that_gdal_ignores_hides_nothing(run):
    create(X, **PLACE).close()
    create(LAND[np.newaxis].astype("u1"), "in.tif.msk").close()
    trip(run, "m.zarr")
    assert described("out.tif") == described("in.tif")


def test_the_gist_of_tags_outlasts_unpacking(run):
    def gist(name):
        with Files() as files:
            return tiff.gist(tiff.read(name, files).variables["data"].attrs["tiff_tags"])

    with create(X, nodata=-9999, **PLACE) as file:
        file.scales, file.units = [10] * 3, ["m"] * 3
    trip(run, "m.zarr", "--abs-error 1")
    assert gist("in.tif") == gist("out.tif")
    run("compare in.tif out.tif --abs-error 1")
    with rasterio.open("out.tif", "r+") as file:
        file.crs = "EPSG:32634"
    assert gist("in.tif") != gist("out.tif")


IMD = 'version = "AA";\r\nBEGIN_GROUP = IMAGE_1\r\nsatId = "WV02";\r\nEND_GROUP = IMAGE_1\r\nEND;'
MTL = """GROUP = L1_METADATA_FILE
  GROUP = PRODUCT_METADATA
    SPACECRAFT_ID = "LANDSAT_8"
  END_GROUP = PRODUCT_METADATA
END_GROUP = L1_METADATA_FILE
END
"""
RPB = (
    'satId = "WV02";\nBEGIN_GROUP = IMAGE\nerrBias = 1.5;\nerrRand = 0.5;\n'
    + "".join(
        f"{it}{end} = 2;\n"
        for end in ("Offset", "Scale")
        for it in ("line", "samp", "lat", "long", "height")
    )
    + "".join(
        f"{it}Coef = ({', '.join('1' * 20)});\n"
        for it in ("lineNum", "lineDen", "sampNum", "sampDen")
    )
    + "END_GROUP = IMAGE\nEND;\n"
)


@pytest.mark.parametrize(
    ("image", "sidecars"),
    [
        ("in.tif", {"in.IMD": IMD, "in.XML": "<isd><more/></isd>"}),
        ("in.tif", {"in.RPB": RPB}),
        ("LC08_T1_B4.TIF", {"LC08_T1_MTL.txt": MTL}),
        (
            "IMG_PHR1A_P_001_R1C1.TIF",
            {"DIM_PHR1A_P_001.XML": "<Dimap_Document><A>1</A></Dimap_Document>"},
        ),
    ],
)
def test_a_satellite_s_metadata_is_kept(run, image, sidecars):
    os.mkdir("scene")
    create(X.astype("u2"), f"scene/{image}").close()
    for name, text in sidecars.items():
        Path("scene", name).write_bytes(text.encode())
    run("compress scene m.h5 --abs-error 1")
    run("decompress m.h5 out.tif")
    with rasterio.open(f"scene/{image}") as original, rasterio.open("out.tif") as back:
        assert original.tags(ns="IMD") or original.rpcs
        assert back.files == ["out.tif"] and back.rpcs == original.rpcs
        assert all(back.tags(ns=it) == original.tags(ns=it) for it in ("IMD", "IMAGERY"))
    with tifffile.TiffFile("out.tif") as back:
        assert json.loads(back.pages[0].tags[65333].value) == sidecars


@pytest.mark.parametrize(
    ("dtype", "options"),
    [
        ("u2", {"compress": "lzw", "predictor": 2, "endianness": "big"}),
        ("f4", {"compress": "zstd", "predictor": 3, "endianness": "big"}),
        ("f8", {"compress": "deflate", "predictor": 3, "interleave": "band"}),
        ("i2", {"compress": "packbits"}),
        ("u1", {}),
    ],
)
def test_it_is_deflated_if_it_was_compressed(run, dtype, options):
    with create(X.astype(dtype), **options) as file:
        file.build_overviews([2])
    assert trip(run, "m.h5") == 0
    with tifffile.TiffFile("out.tif") as back:
        found = {(it.compression, it.predictor) for it in back.pages}
        assert found == {(8 if options else 1, options.get("predictor", 1))}
        assert np.array_equal(back.asarray(), tifffile.imread("in.tif"))
