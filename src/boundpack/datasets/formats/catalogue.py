"""Which module reads or writes which format."""

import gzip
import os
import shutil
from collections.abc import Callable, Sequence
from dataclasses import replace
from importlib import import_module
from math import prod
from types import ModuleType
from typing import Any, NamedTuple

from ... import remote
from ..._util.atomic import atomic_path, is_draft
from ..._util.boxes import Box, Shape
from ..._util.dtypes import DType
from ..._util.extras import needing
from ..._util.sources import is_url, location_of
from . import sidecars
from .dataset import Dataset, Piece, Variable, given
from .destinations import refuse_other_folder, store_at
from .files import Files, reading
from .obstacles import refuse
from .signatures import IS_FITTED_IMAGE, IS_UNFINISHED, identify
from .write_source import Feed

IMAGES = ("FITS", "NIfTI", "TIFF", "PNG")
STORES = ("zarr", "netcdf", "hdf5")  # what can hold a compressed dataset
PLAIN = (*STORES, "fits", "nifti", "tiff", "png", "npy", "raw")

_READERS = {
    "npy": "raw",
    "netCDF 3": "netcdf3",
    "HDF5": "hdf5_reader",
    "Zarr": "zarr_reader",
    "FITS": "fits",
    "NIfTI": "nifti",
    "TIFF": "tiff",
    "PNG": "png",
    "GRIB": "grib",
    "boundpack": "stream",
}
_READ_BY_RANGE = ("HDF5", "Zarr", "boundpack")
_WITH_SIDECARS = ("TIFF", "PNG")
_WRITERS = {"zarr": "zarr_writer", "netcdf": "netcdf_writer", "hdf5": "hdf5_writer"}
_EXTRAS = {"netcdf3": "netcdf", "nifti": "nifti", "fits": "fits", "tiff": "tiff", "png": "wire"}
_SUFFIXES = {
    "zarr": "zarr",
    "netcdf": "nc nc4 netcdf cdf",
    "hdf5": "h5 hdf5 hdf he5 nxs nx5 h5ad mat mnc",
    "fits": "fits fit fts fz",
    "nifti": "nii",
    "tiff": "tif tiff geotiff",
    "png": "png",
    "npy": "npy",
}


def _module(name: str) -> ModuleType:
    with needing(_EXTRAS.get(name) or name.partition("_")[0], "this format"):
        return import_module(f".{name}", __package__)


def readable(kind: str | None) -> bool:
    return kind in _READERS or kind == "gzip"


class _Fetched(NamedTuple):
    location: str
    path: str  # where a reader finds it
    kind: str | None
    copied: bool
    origins: dict[str, str]  # of the copies of its sidecars


def read(
    location: str, files: Files, shape: Shape | None = None, dtype: DType | None = None
) -> tuple[Dataset, str]:
    """A file's dataset and format. It is raw binary if `shape` and `dtype` are given."""
    return read_all([location], files, shape, dtype)[location]


@remote.hiding_credentials()
def read_all(
    locations: Sequence[str], files: Files, shape: Shape | None, dtype: DType | None
) -> dict[str, tuple[Dataset, str]]:
    """GRIB files make one dataset, under the first one's name, as if they were one file."""
    if (shape is None) != (dtype is None):
        raise ValueError("raw binary needs both --shape and --dtype")
    size = None if shape is None or dtype is None else prod(shape) * dtype.itemsize
    fetched = {name: _fetch(remote.as_path(name), files, size) for name in locations}
    gribs, found = [it for it in fetched.values() if it.kind == "GRIB"], {}
    for name, (location, path, kind, copied, origins) in fetched.items():
        if shape is not None and dtype is not None:
            dataset, kind = _module("raw").read_raw(path, location, shape, dtype, kind), "raw"
        elif kind == "GRIB":
            if fetched[name] is not gribs[0]:
                continue
            dataset = _module("grib").read({it.location: it.path for it in gribs}, files)
            copied = any(it.copied for it in gribs)
        elif kind in _READERS:
            with reading(location):
                dataset = _module(_READERS[kind]).read(path, files)
        else:
            raise ValueError(_refusal(location, kind))
        dataset.companions = [origins.get(it, it) for it in dataset.companions]
        if copied:
            dataset.variables = {k: _read_here(it, files) for k, it in dataset.variables.items()}
        found[name] = dataset, kind
    return found


def _fetch(location: str, files: Files, raw_size: int | None) -> _Fetched:
    raw, kind = raw_size is not None, identify(location)
    if kind == "unfinished" or is_draft(remote.name_of(remote.canonical(location))):
        raise ValueError(f"{location} {IS_UNFINISHED}")
    path = location_of(location) or location
    # Raw values may look like gzip by chance.
    unzip = kind == "gzip" and (is_url(location) or os.path.getsize(location) != raw_size)
    copied = unzip or (
        is_url(location) and (raw or (kind in _READERS and kind not in _READ_BY_RANGE))
    )
    origins: dict[str, str] = {}
    if copied and kind in _WITH_SIDECARS and not raw:
        path = next(iter(origins := sidecars.fetch(location, files)))
    elif copied:
        with reading(location):
            kind = identify(path := files.copy(location, unzip))
    return _Fetched(location, path, kind, copied, origins)


def _refusal(location: str, kind: str | None) -> str:
    if kind is None and location.lower().endswith((".jpg", ".jpeg", ".webp", ".avif")):
        return f"{location} is a picture: see `boundpack image encode`"
    if kind is None:
        return f"{location} is in no known format; for raw binary, give --shape and --dtype"
    if kind == "boundpack model":
        return f"{location} is a model, not an array"
    if kind == "boundpack image":
        return f"{location} {IS_FITTED_IMAGE}"
    if kind == "folder":
        return f"{location} is a directory, and no Zarr store"
    remedy = "unpack it" if "zip" in kind else "convert it to netCDF"
    return f"{location} is a {kind} file: {remedy} first"


def _read_here(variable: Variable, files: Files) -> Variable:
    """No other machine has the copy, so its pieces carry their values."""

    def piece(box: Box) -> Piece:
        return given(variable.read(files, box))

    return replace(variable, piece=piece)


def named_format(path: str) -> str | None:
    """What an output's name asks for."""
    name = os.path.basename(os.path.normpath(path)).lower().removesuffix(".gz")
    suffix = name.rpartition(".")[2] if "." in name else None
    return next((kind for kind, its in _SUFFIXES.items() if suffix in its.split()), None)


def storable(kind: str, variable: Variable) -> Variable:
    """As a store of that format will hold it."""
    return _module("netcdf_writer").storable(variable) if kind == "netcdf" else variable


def _writer(kind: str) -> ModuleType:
    return _module("raw" if kind in ("npy", "raw") else _WRITERS.get(kind, kind))


def check(kind: str, dataset: Dataset) -> None:
    """Refuses what the format cannot hold, and reads no values to do so.

    A writer's `refusals` gives each such variable's or group's path, and a sentence on why, which
    names a format that would hold it.
    """
    refuse(_writer(kind).refusals(dataset), f"cannot be written as {kind}")


def write(kind: str, path: str, dataset: Dataset, feed: Feed, overwrite: bool) -> None:
    """The output appears whole or not at all. A name that ends in .gz gets gzip."""
    check(kind, dataset)
    module = _writer(kind)
    writer: Callable[[Any, Dataset, Feed], None] = (
        module.write_raw if kind == "raw" else module.write
    )
    zipped = path.lower().endswith(".gz")
    if zipped and kind == "zarr":
        raise ValueError("a Zarr store is a folder, so it cannot be gzipped")
    if kind == "zarr":
        with store_at(path, overwrite, feed.files) as put:
            writer(put, dataset, feed)
        return
    with atomic_path(path, overwrite=overwrite) as draft:
        feed.files.scratch_folder = os.path.dirname(draft)
        writer(plain := feed.files.scratch() if zipped else draft, dataset, feed)
        if zipped:
            with (
                open(plain, "rb") as source,
                open(draft, "wb") as target,
                gzip.GzipFile("", "wb", 6, target, mtime=0) as zipping,
            ):
                shutil.copyfileobj(source, zipping, 1 << 22)
        refuse_other_folder(path)  # one may have appeared since the work began
