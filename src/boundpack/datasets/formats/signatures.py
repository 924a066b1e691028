"""Recognises a format by content, not by name."""

import errno
import os
import re
from typing import BinaryIO

from ... import remote
from ...array.header import MAGIC, MODEL_MAGIC
from ...image.stream import MAGIC as IMAGE_MAGIC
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
    b"\x0e\x03\x13\x01": "HDF4",
}
# Padding, a bulletin's header or the length of a Fortran record may come first.
_GRIB = re.compile(rb"(.{4}|\0*+[\1\r\n -~]{0,256}?\0*)GRIB...[\1\2]", re.DOTALL)
_HEAD_BYTES = 352
_FOLDERS = {"store": "Zarr", "unfinished": "unfinished"}

IS_FITTED_IMAGE = "is a fitted image: use `boundpack image decode`"
IS_UNFINISHED = "is an unfinished output, of a job that is running or was killed"


def identify(location: str) -> str | None:
    """netCDF-4 is "HDF5". A folder is "Zarr", "unfinished" or "folder"."""
    if remote.is_url(location := remote.as_path(location)):
        return _identify_url(location)
    if os.path.isdir(location):
        if any(os.path.isfile(os.path.join(location, it)) for it in remote.ZARR_ROOTS):
            return "Zarr"
        is_marked = os.path.isfile(os.path.join(location, remote.UNFINISHED))
        return "unfinished" if is_marked else "folder"
    if os.path.exists(location) and not os.path.isfile(location):
        raise ValueError(f"{location} is not a regular file")
    with open_stream(location) as file:
        return _identify_file(file)


def _identify_url(url: str) -> str | None:
    head, failure = b"", None
    try:
        # A range spares the server sending the whole file, as it would begin to for a stream.
        if kind := _by_signature(head := remote.read(url, 0, _HEAD_BYTES).data):
            return kind
    except TimeoutError:
        raise
    except OSError as error:  # as for a folder, of which each file system says something else
        failure = error
    if len(head) == _HEAD_BYTES or (failure and failure.errno == errno.ESPIPE):
        failure = None
        with open_stream(url) as file:
            if kind := _identify_file(file):
                return kind
    if head and not remote.is_web(url):  # where a folder is a page like any other
        return None
    if state := remote.marked_state(url):
        return _FOLDERS[state]
    if (entry := remote.stat(url)) and entry.is_folder:
        return "folder"
    if isinstance(failure, FileNotFoundError):
        raise FileNotFoundError(f"{remote.shown(url)} does not exist")
    if failure:
        raise failure
    return None


def _by_signature(start: bytes) -> str | None:
    for magic, name in _STARTS.items():
        if start.startswith(magic):
            return name
    nifti = start[344:348] in (b"n+1\0", b"ni1\0") or start[4:8] in (b"n+2\0", b"ni2\0")
    return "NIfTI" if nifti else "GRIB" if _GRIB.match(start) else None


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
    return "GRIB" if start[:1] == b"\0" and _GRIB.match(start) else None  # after long padding
