"""Which files of a tree are compressed, into what, and which are copied as they are."""

import gzip
import os
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from math import prod
from posixpath import basename

from .._util.atomic import is_draft
from ..datasets.formats import catalogue
from ..datasets.formats.dataset import Dataset
from ..datasets.formats.files import Files, open_stream
from ..datasets.formats.signatures import identify
from ..datasets.inputs import Choice, select
from ..datasets.recipes import Recipe
from ..remote import is_url

# By what `catalogue.read` finds: the format's name in a manifest, and its container.
_FORMATS = {
    "netCDF 3": ("netcdf", "netcdf"),
    "HDF5": ("hdf5", "hdf5"),
    "Zarr": ("zarr", "zarr"),
    "GRIB": ("grib", "netcdf"),
    **{it: (it.lower(), "hdf5") for it in ("FITS", "NIfTI", "TIFF", "PNG", "npy", "raw")},
}
SUFFIXES = {"netcdf": ".nc", "hdf5": ".h5", "zarr": ".zarr", "bpk": ".bpk"}
# Masks, overviews and cameras' raw files are TIFF too, and only their names tell.
_TIFF_NAMES = (".tif", ".tiff", ".geotiff", ".gtiff", ".btf", ".tf8")
_FLAT = ("npy", "raw")
_HEAD_BYTES = 1 << 12

NO_ARRAYS = "it is in no format of arrays"
COMPRESSED = "it is compressed already"


@dataclass(frozen=True)
class Destination:
    reason: str | None = None  # why the file is copied
    obstacle: str | None = None  # in full, if the user may wish to remove it
    whole: Dataset | None = None
    dataset: Dataset | None = None  # what the recipe takes of it
    choice: Choice = field(default_factory=Choice)
    kind: str = ""  # as `catalogue.read` names it
    format: str | None = None  # to restore it to
    gzipped: bool = False
    container: str | None = None

    @property
    def suffix(self) -> str:
        """Of a file that is not copied."""
        assert self.container
        return (
            "" if self.container == self.format and not self.gzipped else SUFFIXES[self.container]
        )


def destination(location: str, file: str, recipe: Recipe, files: Files) -> Destination:
    """`file` is its path in the tree. This raises if the file is damaged."""
    said, choice = recipe.of_file(file), recipe.choice(file)
    if said.get("copy"):
        return Destination("the recipe says so")
    gzipped = (found := identify(location)) == "gzip"
    if choice.shape and choice.dtype is not None:  # raw values may look like gzip by chance
        found, size = "raw", prod(choice.shape) * choice.dtype.itemsize
        gzipped = gzipped and (is_url(location) or os.path.getsize(location) != size)
    elif gzipped:
        found = _inside_gzip(location, files)
    if found == "boundpack":
        return Destination(COMPRESSED)
    if found not in _FORMATS or is_draft(basename(file)) or _is_borrowed(found, file):
        return Destination(NO_ARRAYS)
    dataset, kind = catalogue.read(location, files, choice.shape, choice.dtype)
    format, container = _FORMATS[kind]
    if kind == "HDF5" and _is_netcdf(location, file, gzipped, files):
        format = container = "netcdf"
    choice = recipe.choice(file, [dataset])
    chosen = Destination(
        None, None, dataset, select(dataset, choice), choice, kind, format, gzipped
    )
    return _with_container(chosen, said.get("format", container))


def _with_container(chosen: Destination, container: str) -> Destination:
    dataset = chosen.dataset
    assert dataset
    if any(it.stored for it in dataset.variables.values()):
        return replace(chosen, reason=COMPRESSED)
    if chosen.kind == "HDF5" and dataset.companions:  # which keep their names, so it still can
        return replace(chosen, reason="it reads from other files")
    obstacles = [f"{path}: {why}" for path, why in dataset.obstacles.items()]
    try:
        if container != "bpk":
            catalogue.check(container, dataset)
    except ValueError as error:
        obstacles.append(str(error))
    if container == "bpk" and chosen.kind not in _FLAT:
        obstacles.append("the format bpk, which holds all of only npy and raw binary")
    if obstacles:
        return replace(chosen, reason="not all of it can be converted", obstacle=_first(obstacles))
    return replace(chosen, container=container)


def _first(texts: Sequence[str]) -> str:
    return texts[0] + f", and {len(texts) - 1} more" * (len(texts) > 1)


def _inside_gzip(location: str, files: Files) -> str | None:
    """By its start, since a large tar file is not to be unpacked for this."""
    with open_stream(location) as file:
        try:
            head = gzip.GzipFile(fileobj=file).read(_HEAD_BYTES)
        except (gzip.BadGzipFile, EOFError, zlib.error):
            return None
    with open(path := files.scratch(), "wb") as start:
        start.write(head)
    return identify(path)


def _is_borrowed(kind: str, file: str) -> bool:
    """Whether the format only wraps something else, or holds half of a pair."""
    name = file.lower().removesuffix(".gz")
    if kind == "TIFF":
        return not name.endswith(_TIFF_NAMES)
    return name.endswith(".hdr" if kind == "NIfTI" else (".tar", ".tgz"))


def _is_netcdf(location: str, file: str, gzipped: bool, files: Files) -> bool:
    if gzipped:
        return catalogue.named_format(file) == "netcdf"
    from ..datasets.formats.hdf5_reader import is_netcdf

    return is_netcdf(location, files)
