"""Finds the files that GDAL reads beside a TIFF, and turns what they say into tags."""

import json
import os
import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import rasterio
import rasterio.shutil
import tifffile

from ..._util.dtypes import DType
from . import tiff_directory as ifd
from .files import reading
from .tiff_directory import Form, Tag
from .tiff_gdal import Band, bands_of, opened

# GDAL reads each group of tags as a whole.
_GROUPS = (
    ifd.GEOREFERENCING,
    {ifd.PHOTOMETRIC, ifd.COLORMAP, ifd.EXTRA_SAMPLES},
    *({it} for it in (ifd.GDAL_METADATA, ifd.GDAL_NODATA, ifd.RPC)),
    *({it} for it in (269, ifd.DESCRIPTION, 305, 306, 315, 316, 33432)),  # its TIFFTAG_ items
    {282, 283, 296},
)
_ENDS = (
    *(".imd", ".pvl", ".pass", ".rpc", ".txt"),
    *("_mtl.txt", "_metadata.txt", "_metadata.xml", "_rpc.txt"),
)
# A private tag, in JSON: the text of vendors' sidecars by their names, since GDAL reads only part.
_TEXTS = 65333
_WHOLLY_READ = re.compile(r".*\.(aux\.xml|tab|wld|\w+w)", re.IGNORECASE)


class Sidecars(NamedTuple):
    """The files beside an image that GDAL would read with it."""

    certain: list[str]  # world files, RPCs and .aux.xml
    possible: list[str]  # by their names, which other files have too
    mask: str | None
    overviews: list[str]  # the image's first
    foreign: list[str]

    @property
    def texts(self) -> list[str]:
        return [*dict.fromkeys([*self.certain, *self.possible])]


def sidecars(path: str) -> Sidecars:
    stem, suffix = os.path.splitext(path)

    def found(start: str, *ends: str) -> list[str]:
        spellings = dict.fromkeys(start + it for end in ends for it in _spellings(end))
        return list(filter(os.path.isfile, spellings))

    worlds = [f"{suffix[:2]}{suffix[-1]}w", f"{suffix}w"] if suffix[2:] else []
    return Sidecars(
        found(path, ".aux.xml") + found(stem, *worlds, ".wld", ".rpb", "_rpc.txt"),
        [*found(stem, ".tab", ".xml"), *filter(os.path.isfile, _of_vendors(stem))],
        next(filter(_is_mask, found(path, ".msk")), None),
        found(path, ".ovr") + found(path, ".msk.ovr"),
        [it for it in found(path, ".aux") + found(stem, ".aux") if _is_erdas(it)],
    )


def _of_vendors(stem: str) -> Iterator[str]:
    """Where the makers of satellites put an image's metadata. A scene's bands may share a file."""
    folder, name = os.path.split(stem)
    starts = [name[: it.start()] for it in re.finditer(r"[_.-]|$", name)]
    names = [start + it for start in starts for end in _ENDS for it in _spellings(end)]
    # Airbus and JAXA put DIM, RPC or HDR in place of the image's IMG, and may drop its band.
    middles = dict.fromkeys([name[6:], *(it[3:] for it in starts)])
    for start, end in (("DIM", ".xml"), ("RPC", ".xml"), ("HDR", ".txt"), ("RPC", ".txt")):
        names += (start + middle + it for middle in middles for it in _spellings(end))
    names += (it for whole in ("metadata.dim", "summary.txt") for it in _spellings(whole))
    return (os.path.join(folder, it) for it in names)


def _spellings(end: str) -> list[str]:
    word, dot, suffix = end.rpartition(".")
    return [*dict.fromkeys([end.lower(), end.upper(), word.upper() + dot + suffix.lower()])]


def _is_mask(path: str) -> bool:
    """GDAL ignores a .msk that does not say which bands it is for."""
    with reading(path), opened(path, alone=True) as source:
        return any(it.startswith("INTERNAL_MASK_FLAGS_") for it in source.tags())


def _is_erdas(path: str) -> bool:
    with open(path, "rb") as file:
        return file.read(15).upper() == b"EHFA_HEADER_TAG"


@contextmanager
def _among(path: str, texts: Sequence[str]) -> Iterator[Any]:
    with tempfile.TemporaryDirectory(prefix="boundpack-") as folder:
        for it in (path, *texts):
            os.symlink(os.path.abspath(it), os.path.join(folder, os.path.basename(it)))
        with opened(os.path.join(folder, os.path.basename(path)), alone=False) as source:
            yield source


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
        used = [it for it in texts if os.path.basename(it) in read]
        if vendors := [it for it in used if not _WHOLLY_READ.fullmatch(it)]:
            kept = {os.path.basename(it): Path(it).read_bytes().decode("latin-1") for it in vendors}
            tags = (*ifd.without(tags, [_TEXTS]), ifd.text(_TEXTS, json.dumps(kept)))
        return Addition(
            tags,
            bands_of(source, dtype, ifd.bytes_of(tags, ifd.GDAL_NODATA)),
            used,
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
        summary = ElementTree.SubElement(root, "Metadata", domain="IMAGERY")  # a VRT omits it
        for key, text in source.tags(ns="IMAGERY").items():
            ElementTree.SubElement(summary, "MDI", key=key).text = text
        tree.write(outline, "utf-8")
        order = "LITTLE" if form.order == "<" else "BIG"
        rasterio.shutil.copy(outline, copy, driver="GTiff", endianness=order, copy_src_mdd="YES")
        with open(copy, "rb") as file:
            return Form(form.order).walk(file)[0].tags, not os.path.exists(f"{copy}.aux.xml")


def overview_sizes(path: str) -> list[tuple[int, int]]:
    """The length and width of each level in a .ovr file."""
    with tifffile.TiffFile(path) as file:
        return [(it.imagelength, it.imagewidth) for it in file.pages if not it.is_mask]
