"""What GDAL makes of a TIFF: its cells, and their meaning.

GDAL opens whatever a sidecar or a tag names, with any driver and over the network. So it sees only
the files that are chosen here, and takes each for a TIFF.
"""

import os
import tempfile
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import rasterio
import rasterio.shutil
import tifffile
from rasterio.enums import ColorInterp
from rasterio.errors import NotGeoreferencedWarning, RasterioIOError
from rasterio.windows import Window

from ..._util.boxes import Box
from ..._util.dtypes import Array, DType
from ...meaning import as_cells
from . import tiff_directory as ifd
from .dataset import Attributes
from .tiff_directory import Tag

_CACHE = 1 << 26  # bytes
_OWN_TAGS = (ifd.GDAL_METADATA, ifd.GDAL_NODATA)


class Band(NamedTuple):
    attrs: Attributes  # by the CF conventions
    alpha: bool = False


@contextmanager
def opened(name: str, alone: bool) -> Iterator[Any]:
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
    with opened(f"GTIFF_DIR:off:{offset}:{os.path.abspath(path)}", alone=True) as source:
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
        with opened(path, alone=True) as source:
            return bands_of(source, dtype, ifd.bytes_of(tags, ifd.GDAL_NODATA))


def bands_of(source: Any, dtype: DType, nodata_text: bytes) -> list[Band]:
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
