"""Writes an image as a table of deflated tiles, by section 10 of the FITS standard.

astropy does so only for an image that it holds in memory, and rewrites its header.
"""

import gzip
from math import prod
from typing import BinaryIO

import numpy as np

from ..._util.boxes import Shape, cut, start_of, tile_counts, within
from ..._util.dtypes import Array
from ...meaning import numbers
from . import fits_checksum
from .dataset import Variable
from .fits_header import BLOCK, Header
from .write_source import Feed

TILES = "boundpack_fits_tiles"  # an attribute: the shape of the original's tiles

_LAYOUT = r"SIMPLE|XTENSION|BITPIX|NAXIS\d*|[PG]COUNT|EXTEND|BLOCKED"
_MAX_SHORT_HEAP = 1 << 30  # bytes of cells, well within what 32-bit offsets reach


def tile_of(variable: Variable) -> Shape | None:
    """None unless the image came in tiles. A join may have added axes since."""
    sides = [max(int(it), 1) for it in numbers(variable.attrs.get(TILES))]
    if not sides or not variable.shape or 0 in variable.shape:
        return None
    rank = len(variable.shape)
    return tuple(map(min, ([1] * rank + sides)[-rank:], variable.shape))


def write(file: BinaryIO, image: Header, variable: Variable, tile: Shape, feed: Feed) -> None:
    """The variable's cells are as the image's header describes them."""
    counts, start = tile_counts(variable.shape, tile), file.tell()
    long = variable.nbytes + 32 * prod(counts) > _MAX_SHORT_HEAP
    rows = np.zeros((*counts, 2), ">i8" if long else ">i4")  # each tile's size and offset
    header = _table_header(image, tile, rows)
    heap = file.seek(start + len(bytes(header)) + rows.nbytes)
    for box, values in feed.values(variable, tile):
        for inner in cut(box, tile):
            data = _deflated(values[within(inner, box)])
            place = tuple(at // side for at, side in zip(start_of(inner), tile))
            rows[place] = len(data), file.tell() - heap
            file.write(data)
    header.set("PCOUNT", file.tell() - heap)
    header.set("TFORM1", f"1{'PQ'[long]}B({rows[..., 0].max()})")
    file.write(bytes(-file.tell() % BLOCK))
    end = file.tell()
    file.seek(start)
    file.write(bytes(header) + rows.tobytes())
    file.seek(end)
    fits_checksum.renew(file, header, start)


def _deflated(cells: Array) -> bytes:
    """GZIP_2 puts the bytes of the same significance together."""
    data = np.ascontiguousarray(cells, cells.dtype.newbyteorder(">")).view(np.uint8)
    return gzip.compress(data.reshape(-1, cells.itemsize).T.tobytes(), 6, mtime=0)


def _table_header(image: Header, tile: Shape, rows: Array) -> Header:
    table = Header("END")
    cards = {
        "XTENSION": "BINTABLE",
        "BITPIX": 8,
        "NAXIS": 2,
        "NAXIS1": 2 * rows.itemsize,
        "NAXIS2": rows.size // 2,
        "PCOUNT": 0,
        "GCOUNT": 1,
        "TFIELDS": 1,
        "TTYPE1": "COMPRESSED_DATA",
        "TFORM1": "1PB",
        "ZIMAGE": True,
        **{f"ZTILE{axis}": side for axis, side in enumerate(reversed(tile), 1)},
        "ZCMPTYPE": "GZIP_2",
        **({"ZQUANTIZ": "NONE"} if image.get("BITPIX") < 0 else {}),
        # The sums of the untiled image are dropped, and the table gets its own.
        "CHECKSUM": "0",
        "DATASUM": "0",
    }
    for keyword, value in cards.items():
        table.set(keyword, value)
    rest = Header(str(image))
    rest.remove("CHECKSUM|DATASUM")
    rest.rename(_LAYOUT, lambda it: "ZTENSION" if it == "XTENSION" else f"Z{it}")
    return Header(str(table).removesuffix("END") + str(rest))
