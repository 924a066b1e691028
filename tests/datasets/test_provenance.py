"""Loss leaves a record, judged by each format's own library; and streams are copied as they are."""

import json
import os
import re
from pathlib import Path

import h5py
import netCDF4
import nibabel
import numpy as np
import pytest
import rasterio
import tifffile
import xarray as xr
import zarr
from astropy.io import fits
from PIL import Image
from support import max_error, smooth

import boundpack as bp
import boundpack.hdf5
from boundpack._native import with_note
from boundpack.datasets.formats.loss import Loss

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")

X = smooth((5, 30, 41), noise=0.02, offset=9) * 30
PIXELS = (X[0] * 9).astype("u2")
SENTENCE = "each value is within 0.5 K of the original (abs_error 0.5)"
LINE = "boundpack: lossy compression to abs_error 0.5 in t"
ADDS = "adds to that of an earlier compression"


def make(name="in.nc", start=0, cells=X, attrs=(), history="model run", **options):
    with netCDF4.Dataset(name, "w") as file:
        for axis, length in zip(("time", "y", "x"), (None, *cells.shape[1:])):
            file.createDimension(axis, length)
        file.createVariable("time", "f8", "time")[:] = start + np.arange(len(cells))
        made = file.createVariable("t", options.pop("dtype", "f4"), ("time", "y", "x"), **options)
        made.setncatts({"units": "K", **dict(attrs)})
        made[:], file.history = cells, history


def read(name):
    """The file's attributes, those of t, and its values."""
    if name.endswith(".nc"):
        with netCDF4.Dataset(name) as file:
            return file.__dict__, file["t"].__dict__, file["t"][:]
    file = zarr.open(name) if name.endswith(".zarr") else h5py.File(name)
    return dict(file.attrs), dict(file["t"].attrs), file["t"][...]


def bound_in(run, name, command="info"):
    found = json.loads(run(f"{command} {name} --json"))["variables"]["t"]
    return found["mode"], found["bound"]


def streams(name):
    if name.endswith(".zarr"):
        return sorted(it.read_bytes() for it in Path(name, "t/c").rglob("*") if it.is_file())
    with h5py.File(name) as file:
        array = file["t"].id
        corners = [array.get_chunk_info(n).chunk_offset for n in range(array.get_num_chunks())]
        return sorted(array.read_direct_chunk(it)[1] for it in corners)


@pytest.mark.parametrize(
    ("store", "plain"), [("m.zarr", "p.nc"), ("m.nc", "p.h5"), ("m.h5", "p.zarr")]
)
def test_a_plain_dataset_states_its_bound_and_drops_its_claims(run, store, plain):
    claims = {"checksum": "A1B2", "quantization_nsd": 5, "number_of_significant_digits": 5}
    make(attrs=claims, significant_digits=5)
    run(f"compress in.nc {store} --abs-error 0.5")
    run(f"decompress {store} {plain}")
    root, attrs, _ = read(plain)
    assert root["history"] == f"model run\n{LINE}" and attrs["boundpack_error"] == SENTENCE
    for it in (attrs, read(store)[1]):
        assert not {*claims, "_QuantizeBitGroomNumberOfSignificantDigits"} & it.keys()
        assert json.loads(it["boundpack_withdrawn"])["checksum"] == "A1B2"
    assert bound_in(run, f"in.nc {plain}", "compare") == ("abs_error", 0.5)
    run(f"compare {store} {plain}")


def test_a_lossless_trip_adds_nothing_and_decompressing_repeats_its_bytes(run):
    make(attrs={"checksum": "A1B2"}, least_significant_digit=2)
    run("compress in.nc m.zarr")
    run("decompress m.zarr p.nc")
    assert read("p.nc")[:2] == read("in.nc")[:2]
    run("compress in.nc l.zarr --abs-error 0.5")
    for name in ("a.nc", "b.nc"):
        run(f"decompress l.zarr {name}")
    assert Path("a.nc").read_bytes() == Path("b.nc").read_bytes()
    assert "least_significant_digit" not in read("a.nc")[1]
    assert "abs_error 0.5" in run("compress a.nc again.h5")
    run("decompress again.h5 c.nc")
    assert read("c.nc")[:2] == read("a.nc")[:2]
    run("compare in.nc again.h5")


def test_a_plain_file_is_held_to_its_record(run):
    make(dtype="i2", attrs={"scale_factor": 0.01, "add_offset": 270.0})
    run("compress in.nc m.zarr --abs-error 0.5")
    run("decompress m.zarr p.nc")
    assert "within 0.5 K" in read("p.nc")[1]["boundpack_error"]
    run("compare in.nc p.nc")
    run("compress p.nc again.nc")
    for name, change in (("p.nc", 1.1), ("again.nc", 0.02)):
        with netCDF4.Dataset(name, "a") as file:
            file["t"][0, 0, 0] += change
    assert "past the bound" in run("compare in.nc p.nc", fails=True)
    run("decompress m.zarr p.nc -f")
    run("compare p.nc again.nc", fails=True)  # which has added no loss of its own


@pytest.mark.parametrize(
    "history", [np.bytes_(b"caf\xe9"), np.bytes_(b"run"), np.array([b"a", b"b"]), ["a", "b"]]
)
def test_history_keeps_its_type(run, history):
    with h5py.File("in.h5", "w") as file:
        file["t"], file.attrs["history"] = X, history
    run("compress in.h5 m.h5 --abs-error 0.5")
    run("decompress m.h5 p.h5")
    before, after = (np.asarray(read(it)[0]["history"]) for it in ("in.h5", "p.h5"))
    line = LINE.encode() if before.dtype.kind == "S" else LINE
    assert after.dtype.kind == before.dtype.kind
    assert after.tolist() == ([*before, line] if before.ndim else before.item() + b"\n" + line)
    run("compare in.h5 p.h5")


@pytest.mark.parametrize(
    ("source", "flags", "total"),
    [
        ("m.nc", "--abs-error 0.2", Loss(0.7)),
        ("p.nc", "--abs-error 0.5", Loss(1.0)),
        ("p.nc", "--pointwise-error 0.01", Loss(0.505, 0.01)),
        ("m.nc", "--rmse 2", Loss(0.5, 0, 2)),
    ],
)
def test_a_second_bound_adds_to_the_first(run, source, flags, total):
    make()
    run("compress in.nc m.nc --abs-error 0.5")
    run("decompress m.nc p.nc")
    assert ADDS in run(f"compress {source} b.zarr {flags}")
    run("compress b.zarr c.h5")
    run("decompress c.h5 q.nc")
    root, attrs, _ = read("q.nc")
    assert attrs["boundpack_error"].endswith(f"({total})") and root["history"].count("\n") == 2
    assert bound_in(run, "b.zarr") == bound_in(run, "in.nc q.nc", "compare") == total.bound
    assert bound_in(run, f"{source} b.zarr", "compare")[1] == float(flags.split()[1])
    with netCDF4.Dataset("q.nc", "a") as file:
        file["t"][:] = X + 3.5
    run("compare in.nc q.nc", fails=True)


def test_losses_compose_for_the_worst_errors():
    x = np.array([-7.0, 0, 300])
    for first in (Loss(0.5), Loss(0, 0.1), Loss(0.2, 0.3)):
        for second in (Loss(0.25), Loss(0, 0.2)):
            y = abs(x)
            for it in (first, second):
                y = y + it.abs_error + it.pointwise_error * y
            total = first.then(second)
            assert np.allclose(y - abs(x), total.abs_error + total.pointwise_error * abs(x))
            assert np.allclose(total.since(first), second)


def test_a_join_covers_the_loss_of_every_file(run):
    for number, flags in enumerate(("", "--abs-error 0.5", "--abs-error 0.1")):
        make(f"in{number}.nc", 5 * number, history=f"run {number}")
        run(f"compress in{number}.nc m{number}.nc {flags}")
    run("decompress m1.nc p1.nc")
    run("compress m0.nc p1.nc m2.nc all.zarr")
    assert bound_in(run, "in0.nc in1.nc in2.nc all.zarr", "compare") == ("abs_error", 0.5)
    assert bound_in(run, "m0.nc p1.nc m2.nc all.zarr", "compare") == ("lossless", 0)
    run("decompress all.zarr all.nc")
    root, attrs, _ = read("all.nc")
    assert root["history"] == f"run 0\n{LINE}" and attrs["boundpack_error"] == SENTENCE


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("--abs-error 0.5", {"endian": "big", "dtype": ">f4", "fill_value": -999}),
        ("--range-error 0.01", {"dtype": "i2", "attrs": {"scale_factor": 0.02}}),
        ("--rmse 0.5", {}),
    ],
)
def test_streams_are_copied_between_containers(run, flags, options):
    make(cells=np.ma.masked_greater(X, 300), **options)
    run(f"compress in.nc a.nc {flags} --chunks time=2 --chunks x=32")
    for source, target, again in (
        ("a.nc", "b.zarr", ""),
        ("b.zarr", "c.h5", flags),
        ("c.h5", "d.nc", ""),
    ):
        assert ADDS not in run(f"compress {source} {target} {again}")
        assert streams(target) == streams("a.nc") and bound_in(run, target) == bound_in(run, "a.nc")
        assert np.array_equal(xr.load_dataset(target).t, xr.load_dataset("a.nc").t, equal_nan=True)
    run("compress d.nc e.zarr --shards time=4")
    run("compress e.zarr f.nc")
    assert streams("f.nc") == streams("a.nc")
    run("compare in.nc f.nc")


@pytest.mark.parametrize("flags", ["", "--abs-error 0.5 --chunks y=7"])
def test_streams_that_do_not_fit_are_recoded_with_no_new_error(run, flags):
    make()
    run("compress in.nc a.zarr --abs-error 0.5 --chunks x=64")  # longer than netCDF allows
    assert ADDS not in run(f"compress a.zarr b.nc {flags}")
    assert np.array_equal(read("b.nc")[2], read("a.zarr")[2])
    assert bound_in(run, "b.nc") == bound_in(run, "in.nc b.nc", "compare") == ("abs_error", 0.5)


def test_padding_and_absent_chunks_get_the_right_fill_value(run):
    with h5py.File("a.h5", "w") as file:
        how = boundpack.hdf5.options(abs_error=0.5) | {"chunks": (3, 30, 41), "fillvalue": 7}
        file.create_dataset("t", (8, 30, 41), "f4", maxshape=(None, 30, 41), **how)[3:] = X
    run("compress a.h5 b.nc")
    with h5py.File("b.nc", "a") as file:
        assert np.array_equal(file["t"], read("a.h5")[2]) and (file["t"][:3] == 7).all()
        stream = file["t"].id.read_direct_chunk((6, 0, 0))[1]
        assert (bp.decompress(stream)[2] == file["t"].fillvalue).all()


@pytest.mark.filterwarnings("ignore:Consolidated metadata")
def test_copied_streams_are_told_from_those_that_a_codec_writes_later(run):
    for name, values in ("a", X), ("b", X + 1):
        dataset = xr.Dataset({"t": (("z", "y", "x"), values)})
        dataset.to_zarr(f"{name}.zarr", encoding=bp.encoding(dataset))
        run(f"compress {name}.zarr {name}_copy.zarr")
    dataset.to_zarr("b_copy.zarr", append_dim="z")  # the same bytes, in another place
    assert "no damage" in run("verify b_copy.zarr")
    os.replace("a_copy.zarr/t/c/0/0/0", "b_copy.zarr/t/c/0/0/0")
    assert "another place or store" in run("verify b_copy.zarr", fails=True)


def test_a_stream_of_many_parts_can_be_marked():
    marked = with_note(stream := bp.compress(X, part_size=1500), b"\0")
    assert len(marked) == len(stream) + 2 and np.array_equal(bp.decompress(marked), X)


def test_a_bpk_keeps_the_coordinates_of_its_only_variable(run):
    days = np.datetime64("2000-01-01", "ns") + np.arange(len(X)) * np.timedelta64(1, "D")
    coords = {"z": days, "height": 2.5, "lat": (("y", "x"), X[0] / 7)}
    (dataset := xr.Dataset({"t": (("z", "y", "x"), X)}, coords)).to_netcdf("in.nc")
    run("compress in.nc a.bpk --abs-error 0.5"), run("compare in.nc a.bpk")
    run("decompress a.bpk a.nc"), run("decompress a.bpk a.npy -v t")
    back = xr.load_dataset("a.nc")
    assert all(back[it].identical(dataset[it]) for it in coords)
    assert 0 < abs(back.t - X).max() <= 0.5
    assert np.array_equal(np.load("a.npy"), back.t)
    dataset.assign_coords(station="Oslo").to_netcdf("text.nc")
    assert "station would be left out" in run("compress text.nc b.bpk", fails=True)
    run("compress text.nc b.bpk -v t")


def test_a_damaged_stream_is_not_copied(run):
    encoding = bp.encoding(dataset := xr.Dataset({"t": (("z", "y", "x"), X)}), abs_error=0.5)
    dataset.to_zarr("a.zarr", encoding=encoding, consolidated=False)
    data = bytearray((chunk := Path("a.zarr/t/c/0/0/0")).read_bytes())
    data[len(data) // 2] ^= 1
    chunk.write_bytes(data)
    run("compress a.zarr b.nc", fails=True)
    assert not os.path.exists("b.nc")


def test_a_bpk_carries_its_bound(run):
    make()
    run("compress in.nc a.bpk --abs-error 0.5")
    run("compress a.bpk b.zarr")
    assert streams("b.zarr") == [Path("a.bpk").read_bytes()]
    run("decompress b.zarr p.nc")
    assert read("p.nc")[1]["boundpack_error"] == SENTENCE
    for said in (run("compress p.nc c.bpk"), run("info c.bpk"), run("compare in.nc c.bpk")):
        said = re.sub(r"(?m)^time .*", "", said)  # the coordinate
        assert "abs_error 0.5" in said and "lossless" not in said
    run("compress in.nc d.bpk --max-bytes 2000")
    run("decompress d.bpk q.nc")
    reached = max_error(X, read("q.nc")[2])
    assert bound_in(run, "q.nc") == ("abs_error", pytest.approx(reached))


@pytest.mark.parametrize("store", ["m.zarr", "m.nc"])
def test_loss_is_known_through_xarray(run, store):
    make(dtype="i2", attrs={"scale_factor": 0.02})
    run(f"compress in.nc {store} --abs-error 0.5")
    with xr.open_dataset(store) as dataset, pytest.warns(UserWarning, match=ADDS):
        summary = bp.compress_dataset(dataset, "b.zarr", abs_error=0.2)
    assert summary["t"].bound == pytest.approx(0.7, rel=1e-3)


def fits_image(name=None):
    if name:
        with fits.open(name, checksum=True) as units:
            units.verify("exception")
            header = units[0].header
            assert "DATAMD5" not in header and header["HISTORY"][0] == "observed"
            return f"{header['HISTORY'][-1]} (abs_error {header['BPABSERR']:g})"
    header = fits.Header([("HISTORY", "observed"), ("DATAMD5", "a1b2")])
    return fits.PrimaryHDU(PIXELS, header).writeto("in.fits", checksum=True)


def tiff_image(name=None):
    if name:
        with rasterio.open(name) as file:
            return file.tags()["BOUNDPACK_ERROR"]
    return tifffile.imwrite("in.tif", PIXELS)


def nifti_image(name=None):
    if name:
        first, last = nibabel.load(name).header.extensions
        assert first.content == b"mine" and last.get_code() == 6
        return last.content.decode()
    image = nibabel.Nifti1Image(PIXELS, np.eye(4))
    image.header.extensions.append(nibabel.nifti1.Nifti1Extension(6, b"mine"))
    return nibabel.save(image, "in.nii")


def png_image(name=None):
    if name:
        with Image.open(name) as file:
            return file.info["boundpack_error"]
    return Image.fromarray(PIXELS).save("in.png")


@pytest.mark.parametrize(
    ("end", "image"),
    [("fits", fits_image), ("tif", tiff_image), ("nii", nifti_image), ("png", png_image)],
)
def test_an_image_states_its_bound(run, end, image):
    image()
    run(f"compress in.{end} a.bpk --abs-error 3")
    run(f"decompress a.bpk a.{end}")
    assert image(f"a.{end}").endswith("(abs_error 3)")
    run(f"compress a.{end} exact.h5")
    run(f"decompress exact.h5 same.{end}")
    assert Path(f"same.{end}").read_bytes() == Path(f"a.{end}").read_bytes()
    assert ADDS in run(f"compress a.{end} b.h5 --abs-error 2")
    run(f"decompress b.h5 b.{end}")
    assert image(f"b.{end}").endswith("(abs_error 5)")
    for copy in (f"a.{end}", "exact.h5", "b.h5", f"b.{end}"):
        run(f"compare in.{end} {copy}")


def test_each_band_states_its_own_bound(run):
    with rasterio.open("in.tif", "w", "GTiff", 41, 30, 2, dtype="uint16") as file:
        file.write(np.stack([PIXELS] * 2))
        file.scales, file.units = (1, 2), ("m", "<m & ft>")
    run("compress in.tif m.h5 --abs-error band_2=5")
    run("decompress m.h5 out.tif")
    with rasterio.open("out.tif") as file:
        assert "within 5 <m & ft> of" in file.tags(2)["BOUNDPACK_ERROR"] and not file.tags(1)
    run("compare in.tif out.tif")
    run("decompress m.h5 out.fits")
    assert fits.getval("out.fits", "BPABSERR") == pytest.approx(5)


def test_a_file_that_keeps_its_layout_states_its_bound_last(run):
    tifffile.imwrite("in.tif", PIXELS, metadata=None, extratags=[(33560, "I", 1, 100, True)])
    run("compress in.tif m.h5 --abs-error 3")
    run("decompress m.h5 out.tif")
    assert Path("out.tif").read_bytes()[os.path.getsize("in.tif") :].endswith(b"(abs_error 3)\n")
    run("compare in.tif out.tif")


def test_decompress_reports_sizes_and_refuses_a_draft(run):
    make()
    run("compress in.nc m.nc --abs-error 0.5")
    said = json.loads(run("decompress m.nc p.nc --json"))
    sizes = [*map(os.path.getsize, ("m.nc", "p.nc"))]
    assert [said["source_nbytes"], said["nbytes"]] == sizes and said["variables"]["t"][
        "bound"
    ] == 0.5
    assert "{:,} -> {:,}".format(*sizes) in run("decompress m.nc p.nc -f")
    os.rename("m.nc", ".boundpack-0a.partial")
    os.symlink(".boundpack-0a.partial", "link.nc")
    for name in (".boundpack-0a.partial", "link.nc"):
        assert "unfinished" in run(f"decompress {name} q.nc", fails=True)
