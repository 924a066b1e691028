"""What a release has stored must open in every later one, with the same values.

Running this file adds the golden files that are missing. Those that exist must never change.
Array, image and packet streams that reach each feature of their decoders have their own tests.
"""

import hashlib
import json
import os
import pickle
import shutil
import socket
import tempfile
from functools import partial
from pathlib import Path

import h5py
import numpy as np
import ocean
import pytest
import scenes
import tifffile
import xarray as xr
import zarr
from astropy.io import fits
from nibabel import Nifti1Image, load
from support import FLOATS, GOLDEN, INTEGERS, land, smooth

import boundpack as bp
from boundpack import cli, depth, hdf5, tiny
from boundpack._util.progress import Progress
from boundpack.datasets.formats import hdf5_inventory, zarr_inventory
from boundpack.datasets.formats.files import Files

FOLDER = GOLDEN / "released"
X = smooth((12, 18), noise=0.05, offset=3)
CODEC = {"abs_error": 0.01, "keep": (-9,), "valid_range": (None, 4)}


def digest(thing):
    def plain(it):
        if isinstance(it, dict):
            return {key: plain(value) for key, value in it.items()}
        if isinstance(it, list | tuple):
            return list(map(plain, it))
        if isinstance(it, np.ndarray):
            return [it.dtype.str, it.shape, plain(it.tolist())]
        return it.hex() if isinstance(it, bytes) else it

    return hashlib.sha256(json.dumps(plain(thing), default=str).encode()).hexdigest()


def command(*words):
    assert cli.run([*map(str, words), "--quiet"]) == 0


def write_array(x, options, path):
    bp.save(path, x, **options)


def read_array(path):
    return bp.decompress(path), bp.info(path).mode


def write_zarr(options, path):
    zarr.create_array(path, data=X, chunks=(8, 10), **options)


def read_zarr(path):
    return zarr.open_array(path, mode="r")[...]


def write_hdf5(path):
    with h5py.File(path, "w") as file:
        file.create_dataset("x", data=X.astype(">f4"), fillvalue=-1, **hdf5.options(**CODEC))


def read_hdf5(path):
    with h5py.File(path) as file:
        return file["x"][...]


def write_dataset(path):
    ocean.write_ocean("ocean.nc")
    bp.compress_dataset("ocean.nc", path, range_error=0.1, exclude="count")


def read_dataset(path):
    command("decompress", path, "plain.nc")
    names = {
        group: [
            list(attrs),
            dims,
            [(name, dims, list(attrs)) for name, _, dims, attrs in variables],
        ]
        for group, (attrs, dims, variables) in ocean.structure("plain.nc", lossy=True).items()
    }
    return names, ocean.values("plain.nc")


def write_inventoried(path):
    variables = {"x": (("y", "z"), X, {"units": "m"}), "name": ("y", [*"abcdefghijkl"]), "one": 1.5}
    dataset = xr.Dataset(variables, {"z": np.arange(18.0)}, {"title": "\u00e9"})
    bp.compress_dataset(dataset, path, abs_error={"x": 0.01}, chunks={"y": 5})


def read_inventoried(path):
    """Once it has been edited, each object is held to its own entry."""
    with h5py.File(shutil.copy(path, "edited.nc"), "r+") as file:
        file.attrs["edited"] = 1
    with Files() as files:
        found = [hdf5_inventory.verify(str(it), files, Progress(), 1) for it in (path, "edited.nc")]
        return [[it[:2] for it in its] for its in found], read_hdf5(path)


def write_zarr_inventory(path):
    """With shards, a page of digests, a plain chunk, and notes on a source in Zarr 2."""
    source = zarr.open_group("in.zarr", zarr_format=2)
    source.create_array("g/x", data=np.resize(X, (260, 2)), chunks=(130, 2), order="F")
    source.create_array("n", data=np.arange(3))
    rows = {"chunks": {"phony_dim_1": 1}, "shards": {"phony_dim_1": 200}}
    bp.compress_dataset("in.zarr", path, abs_error=0.1, **rows)


def read_zarr_inventory(path):
    with Files() as files:
        findings = list(zarr_inventory.verify(str(path), files, Progress(), 1))
    command("decompress", path, "plain.zarr")
    x = zarr.open_array("plain.zarr/g/x")
    return findings, x.metadata.zarr_format, x.chunks, x.order, x[...]


def write_noted(name, write, path):
    write(name)
    command("compress", name, path, "--abs-error", 0.01)


def read_noted(name, read, path):
    command("decompress", path, name, "--force")
    return read(name)


def noted(name, write, read):
    return partial(write_noted, name, write), partial(read_noted, name, read)


def read_tiff(name):
    with tifffile.TiffFile(name) as file:
        page = file.pages[0]
        return page.asarray(), page.description, page.resolution, page.tags.valueof(33550)


def write_response(encoding, path, **options):
    path.write_bytes(depth.respond(scenes.prediction((6, 9), (6, 9)), encoding, **options).body)


def read_response(path):
    it = depth.decode(path.read_bytes())
    return it.depth, it.normal, it.mask, it.intrinsics, it.metric_scale


def labelled_tensor():
    tensor = bp.Tensor.empty(X.shape, "u1", memory="shared")
    with tensor.map("w") as mapping:
        mapping.array[...] = X * 50
    tensor.quantization = bp.Quantization(0.02, 3)
    return tensor[2:, ::2]


def described(tensor):
    return tensor.numpy().copy(), tensor.dequantize()


def write_message(path):
    first, second = socket.socketpair()
    with first, second:
        labelled_tensor().send(first)
        message, fds, *_ = socket.recv_fds(second, 1 << 16, 1)
    os.close(*fds)
    path.write_bytes(message)


def read_message(path):
    first, second = socket.socketpair()
    with first, second:
        socket.send_fds(first, [path.read_bytes()], [(tensor := labelled_tensor()).fileno()])
        del tensor
        return described(bp.Tensor.receive(second))


def write_packets(path):
    packets = tiny.to_packets(
        (GOLDEN / "tiny/1600.bpt").read_bytes(), sender=b"ab", number=3, parity=True
    )
    path.write_text("".join(f"{it.hex()}\n" for it in packets))


def read_packets(path):
    add = tiny.Reassembler().add
    found = [add(bytes.fromhex(line)) for line in path.read_text().split()[1:]]  # one is lost
    return [tuple(it) for it in found if it]


ARRAYS = {
    **{name: ((X * 20).astype(name), {"abs_error": 1}) for name in FLOATS + INTEGERS},
    "rmse": (X, {"rmse": 0.02}),
    "max_bytes": (X, {"max_bytes": 200}),
    "masked_floats": (np.ma.MaskedArray(X, land(X.shape)), {"range_error": 0.01}),
    "no_axes": (np.array(2.5), {}),
    "no_cells": (np.empty((3, 0), "i2"), {"abs_error": 1}),
    "constant": (np.full((40, 50), 0.1), {"abs_error": 1}),
}
SHARDED = {"serializer": bp.ZarrCodec(**CODEC), "compressors": None, "shards": (16, 20)}
SECOND = {"compressors": bp.NumcodecsCodec(**CODEC), "zarr_format": 2}
# name: (what writes it, what reads it)
STORED = {
    **{f"{name}.bpk": (partial(write_array, *it), read_array) for name, it in ARRAYS.items()},
    "sharded.zarr": (partial(write_zarr, SHARDED), read_zarr),
    "second_format.zarr": (partial(write_zarr, SECOND), read_zarr),
    "fortran.zarr": (partial(write_zarr, SECOND | {"order": "F"}), read_zarr),
    "filter.h5": (write_hdf5, read_hdf5),
    **dict.fromkeys(("ocean.zarr", "ocean.nc"), (write_dataset, read_dataset)),
    "inventory.nc": (write_inventoried, read_inventoried),
    "inventory.zarr": (write_zarr_inventory, read_zarr_inventory),
    "fits.bpk": noted(
        "x.fits",
        lambda name: fits.writeto(name, X, fits.Header({"OBJECT": "M31"}), overwrite=True),
        lambda name: (fits.getdata(name), fits.getval(name, "OBJECT")),
    ),
    "nifti.bpk": noted(
        "x.nii",
        lambda name: Nifti1Image(X[..., None], np.diag([2, 3, 4, 1])).to_filename(name),
        lambda name: (load(name).get_fdata(), load(name).affine),
    ),
    "tiff.bpk": noted(
        "x.tif",
        lambda name: tifffile.imwrite(
            name, X, resolution=(3, 4), extratags=[(33550, 12, 3, (30, 30, 0), True)]
        ),
        read_tiff,
    ),
    **{
        f"depth.{it}": (partial(write_response, it), read_response) for it in ("npz", "json", "png")
    },
    "no_normals.bpd": (partial(write_response, "boundpack", normal_error=None), read_response),
    "tensor.message": (write_message, read_message),
    "tensor.pickle": (
        lambda path: path.write_bytes(pickle.dumps(labelled_tensor())),
        lambda path: described(pickle.loads(path.read_bytes())),
    ),
    "model.pickle": (
        lambda path: path.write_bytes(pickle.dumps(bp.Model.load(GOLDEN / "outside/model.bpm"))),
        lambda path: pickle.loads(path.read_bytes()).fingerprint,
    ),
    "packets.txt": (write_packets, read_packets),
}


def golden(name):
    """A store is kept as one archive, and unpacked here."""
    if not name.endswith(".zarr"):
        return FOLDER / name
    shutil.unpack_archive(FOLDER / f"{name}.zip", name)
    return Path(name)


@pytest.mark.parametrize("name", STORED)
def test_it_opens_with_the_same_values(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    expected = json.loads((FOLDER / "digests.json").read_text())
    assert expected.keys() == STORED.keys()
    assert digest(STORED[name][1](golden(name))) == expected[name]


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    record = FOLDER / "digests.json"
    digests = json.loads(record.read_text()) if record.exists() else {}
    for name in (it for it in STORED if it not in digests):
        with tempfile.TemporaryDirectory() as scratch:
            os.chdir(scratch)
            write, read = STORED[name]
            write(Path("store.zarr") if name.endswith(".zarr") else FOLDER / name)
            if name.endswith(".zarr"):
                shutil.make_archive(str(FOLDER / name), "zip", "store.zarr")
            digests[name] = digest(read(golden(name)))
    record.write_text(json.dumps(digests, indent=1) + "\n")
