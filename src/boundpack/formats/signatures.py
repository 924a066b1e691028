"""Recognises a format by content, not by name."""

import os
from typing import BinaryIO

from ..array.header import MAGIC, MODEL_MAGIC
from ..image.stream import MAGIC as IMAGE_MAGIC
from ..sources import is_url, url_system
from .files import open_stream

_HDF5 = b"\x89HDF\r\n\x1a\n"
_STARTS = {
    b"\x93NUMPY": "npy",
    **dict.fromkeys((b"CDF\x01", b"CDF\x02", b"CDF\x05"), "netCDF 3"),
    _HDF5: "HDF5",
    b"SIMPLE  =": "FITS",
    **dict.fromkeys((b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"), "TIFF"),
    b"\x89PNG\r\n\x1a\n": "PNG",
    MAGIC: "boundpack",
    IMAGE_MAGIC: "boundpack image",
    MODEL_MAGIC: "boundpack model",
    b"PK\x03\x04": "zip or npz",
    b"\x1f\x8b\x08": "gzip",
    b"GRIB": "GRIB",
    b"\x0e\x03\x13\x01": "HDF4",
}
_HEAD_BYTES = 352
_ZARR_ROOTS = ("zarr.json", ".zgroup", ".zarray")

IS_FITTED_IMAGE = "is a fitted image: use `boundpack image decode`"


def identify(location: str) -> str | None:
    """netCDF-4 is "HDF5". A folder is "Zarr" or "folder"."""
    if is_url(location):
        return _identify_url(location)
    if os.path.isdir(location):
        roots = (os.path.isfile(os.path.join(location, name)) for name in _ZARR_ROOTS)
        return "Zarr" if any(roots) else "folder"
    if os.path.exists(location) and not os.path.isfile(location):
        raise ValueError(f"{location} is not a regular file")
    with open_stream(location) as file:
        return _identify_file(file)


def _identify_url(url: str) -> str | None:
    system, path = url_system(url)
    try:
        # A range spares the server sending the whole file, as it would begin to for a stream.
        with system.open(path, "rb", cache_type="none") as head:
            if kind := _by_signature(head.read(_HEAD_BYTES)):
                return kind
        # To HTTP, a folder is a page like any other.
        with open_stream(url) as file:
            if kind := _identify_file(file):
                return kind
        missing = None
    except Exception as error:  # each file system has errors of its own
        missing = error
    if any(system.exists(f"{path.rstrip('/')}/{name}") for name in _ZARR_ROOTS):
        return "Zarr"
    if isinstance(missing, FileNotFoundError):
        raise FileNotFoundError(f"{url} does not exist, or cannot be reached") from missing
    if missing:
        raise OSError(f"cannot read {url}: {missing}") from missing
    return None


def _by_signature(start: bytes) -> str | None:
    for magic, name in _STARTS.items():
        if start.startswith(magic):
            return name
    nifti = start[344:348] in (b"n+1\0", b"ni1\0") or start[4:8] in (b"n+2\0", b"ni2\0")
    return "NIfTI" if nifti else None


def _identify_file(file: BinaryIO) -> str | None:
    start = bytearray()

    def up_to(size: int) -> bytearray:
        while len(start) < size and (more := file.read(size - len(start))):
            start.extend(more)
        return start

    if kind := _by_signature(bytes(up_to(_HEAD_BYTES))):
        return kind
    # HDF5 may follow a user block of 512, 1024, ... bytes.
    place = 512
    while place < 1 << 24 and len(up_to(place + 8)) == place + 8:
        if start[place:] == _HDF5:
            return "HDF5"
        place *= 2
    return None
