"""What GDAL makes of a TIFF: its cells, their meaning, and what its sidecars add.

GDAL opens whatever a sidecar or a tag names, with any driver and over the network. So it sees only
the files that are chosen here, and takes each for a TIFF.
"""

import os
import tempfile
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np
import rasterio
import rasterio.shutil
import tifffile
from rasterio.enums import ColorInterp
from rasterio.errors import NotGeoreferencedWarning, RasterioIOError
from rasterio.windows import Window

from ..array.boxes import Box
from ..array.dtypes import Array, DType
from ..meaning import as_cells
from . import tiff_directory as ifd
from .dataset import Attributes
from .files import reading
from .tiff_directory import Form, Tag

_CACHE = 1 << 26  # bytes
_OWN_TAGS = (ifd.GDAL_METADATA, ifd.GDAL_NODATA)
# GDAL reads each group of tags as a whole.
_GROUPS = (
    ifd.GEOREFERENCING,
    {ifd.PHOTOMETRIC, ifd.COLORMAP, ifd.EXTRA_SAMPLES},
    *({it} for it in (ifd.GDAL_METADATA, ifd.GDAL_NODATA, ifd.RPC)),
    *({it} for it in (269, ifd.DESCRIPTION, 305, 306, 315, 316, 33432)),  # its TIFFTAG_ items
    {282, 283, 296},
)


class Band(NamedTuple):
    attrs: Attributes  # by the CF conventions
    alpha: bool = False


class Sidecars(NamedTuple):
    """The files beside an image that GDAL would read with it."""

    certain: list[str]  # world files, RPCs and .aux.xml
    possible: list[str]  # by their names, which other files have too
    mask: str | None
    overviews: list[str]  # the image's first
    foreign: list[str]

    @property
    def texts(self) -> list[str]:
        return [*self.certain, *self.possible]


def sidecars(path: str) -> Sidecars:
    stem, suffix = os.path.splitext(path)

    def found(start: str, *ends: str) -> list[str]:
        spellings = dict.fromkeys(start + it for end in ends for it in (end.lower(), end.upper()))
        return list(filter(os.path.isfile, spellings))

    worlds = [f"{suffix[:2]}{suffix[-1]}w", f"{suffix}w"] if suffix[2:] else []
    return Sidecars(
        found(path, ".aux.xml") + found(stem, *worlds, ".wld", ".rpb", "_rpc.txt"),
        found(stem, ".tab", ".xml"),
        next(filter(_is_mask, found(path, ".msk")), None),
        found(path, ".ovr") + found(path, ".msk.ovr"),
        [it for it in found(path, ".aux") + found(stem, ".aux") if _is_erdas(it)],
    )


def _is_mask(path: str) -> bool:
    """GDAL ignores a .msk that does not say which bands it is for."""
    with reading(path), _opened(path, alone=True) as source:
        return any(it.startswith("INTERNAL_MASK_FLAGS_") for it in source.tags())


def _is_erdas(path: str) -> bool:
    with open(path, "rb") as file:
        return file.read(15).upper() == b"EHFA_HEADER_TAG"


@contextmanager
def _opened(name: str, alone: bool) -> Iterator[Any]:
    options = {
        "GDAL_CACHEMAX": _CACHE,
        "GDAL_DISABLE_READDIR_ON_OPEN": "EMPTY_DIR" if alone else "FALSE",
        "GDAL_PAM_ENABLED": not alone,
    }
    with warnings.catch_warnings(), rasterio.Env(**options):
        warnings.simplefilter("ignore", NotGeoreferencedWarning)
        try:
            with rasterio.open(name, driver="GTiff") as source:
                if source.get_tag_item("OVERVIEW_FILE", "OVERVIEWS"):
                    raise ValueError(
                        "its metadata sends GDAL to another file, which may be anywhere: "
                        "remove the item OVERVIEW_FILE"
                    )
                yield source
        except RasterioIOError as error:  # its own text only refers to the cause
            raise ValueError(f"GDAL says: {error.__cause__ or error}") from error


@contextmanager
def page(path: str, offset: int) -> Iterator[Any]:
    """The directory at that offset, without any sidecar."""
    with _opened(f"GTIFF_DIR:off:{offset}:{os.path.abspath(path)}", alone=True) as source:
        yield source


@contextmanager
def _among(path: str, texts: Sequence[str]) -> Iterator[Any]:
    with tempfile.TemporaryDirectory(prefix="boundpack-") as folder:
        for it in (path, *texts):
            os.symlink(os.path.abspath(it), os.path.join(folder, os.path.basename(it)))
        with _opened(os.path.join(folder, os.path.basename(path)), alone=False) as source:
            yield source


def cells(source: Any, box: Box) -> Array:
    """Of a box of bands, rows and columns."""
    window = Window.from_slices(*box[1:])
    return np.asarray(source.read(source.indexes[box[0]], window=window))


def bands(tags: Sequence[Tag], count: int, dtype: DType) -> list[Band]:
    """What a page's tags mean. GDAL gets them on one cell, since it may lack the page's codec."""
    own = [(it.code, it.kind, None, it.value) for it in tags if it.code in _OWN_TAGS]
    if not own:
        return [Band({})] * count
    with tempfile.TemporaryDirectory(prefix="boundpack-") as folder:
        cell = np.zeros((1, 1, count) if count > 1 else (1, 1), dtype)
        how = {"photometric": "minisblack", "planarconfig": "contig" if count > 1 else None}
        tifffile.imwrite(path := os.path.join(folder, "cell.tif"), cell, extratags=own, **how)
        with _opened(path, alone=True) as source:
            return _bands(source, dtype, ifd.bytes_of(tags, ifd.GDAL_NODATA))


def _bands(source: Any, dtype: DType, nodata_text: bytes) -> list[Band]:
    found = []
    for nodata, scale, offset, unit, color in zip(
        source.nodatavals, source.scales, source.offsets, source.units, source.colorinterp
    ):
        attrs: Attributes = {"units": unit} if unit else {}
        if (scale, offset) != (1, 0):
            attrs |= {"scale_factor": np.float64(scale), "add_offset": np.float64(offset)}
        digits = nodata_text.strip(b"\0 ")
        if dtype.kind in "iu" and dtype.itemsize == 8 and digits.removeprefix(b"-").isdigit():
            nodata = int(digits)  # rasterio rounds it to a float
        elif dtype.kind in "iu" and nodata is not None and np.isfinite(nodata):
            nodata = int(nodata)
        if dtype.kind in "fiu" and (marks := as_cells(nodata, dtype)).size:
            attrs["_FillValue"] = marks[0]
        found.append(Band(attrs, color == ColorInterp.alpha))
    return found


def near_nodata(values: Array, nodata: float) -> Array:
    """The other floats that GDAL masks, since it allows nodata a few roundings of float32."""
    reach = 4 * float(np.finfo(np.float32).eps) * abs(nodata)
    with np.errstate(over="ignore"):
        near = (values > np.float64(nodata - reach)) & (values < np.float64(nodata + reach))
    return np.unique(values[near & (values != nodata)])


class Addition(NamedTuple):
    """What the sidecars of text change in the first page."""

    tags: tuple[Tag, ...]
    bands: list[Band]
    used: list[str]
    whole: bool  # whether the tags say all that they do


def addition(
    path: str, texts: Sequence[str], form: Form, tags: tuple[Tag, ...], dtype: DType
) -> Addition:
    with _among(path, ()) as source:
        before, _ = _as_tags(source, form)
    with _among(path, texts) as source:
        after, whole = _as_tags(source, form)
        for group in _GROUPS:
            old, new = (tuple(it for it in its if it.code in group) for its in (before, after))
            tags = tags if old == new else ifd.without(tags, group) + new
        read = set(map(os.path.basename, source.files))
        return Addition(
            tags,
            _bands(source, dtype, ifd.bytes_of(tags, ifd.GDAL_NODATA)),
            [it for it in texts if os.path.basename(it) in read],
            whole and len(set(map(repr, source.nodatavals))) == 1,
        )


def _as_tags(source: Any, form: Form) -> tuple[tuple[Tag, ...], bool]:
    """Has GDAL write a TIFF of one cell that is otherwise alike. Says too if that held it all."""
    with tempfile.TemporaryDirectory(prefix="boundpack-") as folder:
        outline, copy = os.path.join(folder, "outline.vrt"), os.path.join(folder, "copy.tif")
        rasterio.shutil.copy(source, outline, driver="VRT")
        root = (tree := ElementTree.parse(outline)).getroot()
        root.attrib.update(rasterXSize="1", rasterYSize="1")
        for parent in (root, *root.iter("VRTRasterBand")):
            parent[:] = [
                it for it in parent if not it.tag.endswith(("Source", "MaskBand", "OverviewList"))
            ]
        tree.write(outline, "utf-8")
        order = "LITTLE" if form.order == "<" else "BIG"
        rasterio.shutil.copy(outline, copy, driver="GTiff", endianness=order, copy_src_mdd="YES")
        with open(copy, "rb") as file:
            return Form(form.order).walk(file)[0].tags, not os.path.exists(f"{copy}.aux.xml")


def overview_sizes(path: str) -> list[tuple[int, int]]:
    """The length and width of each level in a .ovr file."""
    with tifffile.TiffFile(path) as file:
        return [(it.imagelength, it.imagewidth) for it in file.pages if not it.is_mask]
