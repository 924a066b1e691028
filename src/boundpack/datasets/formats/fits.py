"""Reads and writes FITS. Headers are kept as text, and tables and random groups as bytes."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from posixpath import basename
from typing import Any, BinaryIO

import numpy as np
from astropy.io import fits

from ..._util.boxes import Box
from ..._util.dtypes import Array
from ...meaning import numbers
from . import fits_cells, fits_checksum, fits_loss, fits_tiles, references
from .dataset import REFERS, Attributes, Dataset, Piece, Variable, native
from .files import Files, reading
from .fits_header import BLOCK, Header, leniently
from .loss import record, recorded
from .names import free_name
from .raw import NAME, Flat, trailing
from .write_source import Feed

_HEADER = "fits_header_"  # and the unit's number: an attribute of the dataset
_UNIT = "fits_hdu"  # that number: an attribute of a variable
_TILED = "COMPRESSED_IMAGE"  # astropy finds a tiled image by this name, yet hides its card

# The extensions that hold a lookup table, and the keywords with which an image asks for it.
_DISTORTIONS = {"WCSDVARR": r"C[PQ]DIS\d+[A-Z]?", "D2IMARR": r"D2IM(DIS\d+|EXT)|AXISCORR"}
_FLAGS = re.compile(
    r"(.*[_. -])?(\w*DQ|QUAL(ITY)?|\w*MASK|MSK|FLAGS?|BPM|BADPIX|CTX|CON|CONTEXT|SEG|SEGMAP"
    r"|SEGMENTATION|LABELS?)\d*([_. -].*)?"
)


@contextmanager
def _open(path: str) -> Iterator[Any]:
    with leniently():
        units = fits.open(path, memmap=False, do_not_scale_image_data=True, lazy_load_hdus=True)
    with units:
        yield units


def _walk(units: Any, file: BinaryIO) -> Iterator[tuple[Any, Any]]:
    """Each unit and its place. astropy would take whatever follows the last for a header."""
    for unit in units:
        yield unit, (where := unit.fileinfo())
        file.seek(where["datLoc"] + where["datSpan"])
        if file.read(8) not in (b"XTENSION", b"SIMPLE  "):
            return
    raise ValueError(f"it is cut short or damaged after unit {len(units) - 1}")


def read(path: str, files: Files) -> Dataset:
    dataset, units, headers = Dataset(), files.open(_open, path), dict[str, Header]()
    with leniently(), open(path, "rb") as file:
        for number, (unit, where) in enumerate(_walk(units, file)):
            file.seek(where["hdrLoc"])
            header = Header.of(file.read(where["datLoc"] - where["hdrLoc"]).decode("latin-1"))
            if tiled := isinstance(unit, fits.CompImageHDU):
                header = Header.of(unit.header.tostring())
            dataset.groups[""][f"{_HEADER}{number}"] = str(header)
            if header.kind == "IMAGE" and header.shape:
                dtype = np.dtype(">" + fits_cells.TYPES[header.get("BITPIX")])
                if tiled:
                    piece, tile = partial(_tiles, path, number), tuple(map(int, unit.tile_shape))
                    variable = Variable((), unit.shape, dtype.newbyteorder("="), piece, grain=tile)
                else:
                    variable = Flat(path, where["datLoc"], dtype, header.shape).variable()
                variable = fits_cells.described(variable, header)
                variable.attrs.update(record(fits_loss.stated(header), variable.attrs))
                variable.attrs.update({fits_tiles.TILES: np.array(tile)} if tiled else {})
            elif header.data_size:
                table = Flat(path, where["datLoc"], np.dtype("u1"), (header.data_size,))
                variable = table.variable(exact=True)
            else:
                continue
            variable.attrs[_UNIT] = number
            name = re.sub(r"\W", "_", unit.name if number else NAME) or f"HDU{number}"
            dataset.add(name := free_name(name, dataset.variables, f"_{number}"), variable)
            headers[name] = header
    dataset.obstacles |= trailing(path, where["datLoc"] + where["datSpan"])
    _relate(dataset.variables, headers)
    return dataset


def _relate(variables: dict[str, Variable], headers: dict[str, Header]) -> None:
    """Finds the arrays that describe an image rather than measure something."""
    called: dict[str, list[str]] = {}
    flags: dict[Any, list[str]] = {}  # by EXTVER
    images = []
    for name, header in headers.items():
        called.setdefault(title := _text(header, "EXTNAME"), []).append(name)
        if header.kind != "IMAGE":
            continue
        if _FLAGS.fullmatch(title) or _text(header, "HDUCLAS2") == "QUALITY":
            flags.setdefault(header.get("EXTVER", 1), []).append(name)
        elif title not in _DISTORTIONS:
            images.append(name)
            continue
        variables[name] = replace(variables[name], exact=True)
    for name in images:
        header = headers[name]
        titles = [title for title, asking in _DISTORTIONS.items() if header.keywords(asking)]
        titles += (_text(header, it) for it in header.keywords(r"PS\d+_0[A-Z]?|QUALDATA"))
        found = [it for title in titles if title for it in called.get(title, ()) if it != name]
        alike = flags.get(header.get("EXTVER", 1), ())
        found += (it for it in alike if variables[it].shape == variables[name].shape)
        if found:
            variables[name].attrs[REFERS] = list(dict.fromkeys(found))
    if len(images) == 1:  # among several, integers are likely to be flags
        variables[images[0]] = replace(variables[images[0]], exact=False)


def _text(header: Header, keyword: str) -> str:
    return str(header.get(keyword, "")).strip().upper()


def _tiles(path: str, number: int, box: Box) -> Piece:
    return partial(_read_tiles, path, number, box)


def _read_tiles(path: str, number: int, box: Box, files: Files) -> Array:
    with reading(path), leniently():
        return native(files.open(_open, path)[number].section[box])


def _headers(attrs: Attributes) -> dict[int, Header]:
    return {
        int(name.removeprefix(_HEADER)): Header(text)
        for name, text in attrs.items()
        if re.fullmatch(_HEADER + r"\d+", name) and isinstance(text, str)
    }


def shared(owners: Sequence[Attributes]) -> Attributes:
    """What is true of joined files, from the attributes of each one's root, or of a variable."""
    first, *others = map(_headers, owners)
    if any(it.keys() != first.keys() for it in others) or len({*map(_number, owners)}) > 1:
        raise ValueError("their FITS units differ in number or order")
    for headers in others:
        for number, header in headers.items():
            first[number].keep_shared(header)
    unit = {_UNIT: owners[0][_UNIT]} if _UNIT in owners[0] else {}
    return unit | {f"{_HEADER}{number}": str(it) for number, it in first.items()}


def gist(text: str) -> str:
    """What a faithful copy keeps of a header. It may be tiled, unpacked and summed anew."""
    header = Header(text)
    fits_loss.strip(header)
    header.remove("CHECKSUM|DATASUM|BITPIX|BSCALE|BZERO|BLANK")
    if header.kind == "IMAGE":
        header.remove("SIMPLE|XTENSION|EXTEND|BLOCKED|[PG]COUNT")
    if header.get("EXTNAME") == _TILED:
        header.remove("EXTNAME")
    return str(header)


def _number(attrs: Attributes) -> int | None:
    return next(iter(numbers(attrs.get(_UNIT)).tolist()), None)


def _places(dataset: Dataset, headers: dict[int, Header]) -> dict[int, str]:
    """The variable that each header describes. Those of merged files may claim the same one."""
    places: dict[int, str] = {}
    for name, variable in dataset.variables.items():
        if (number := _number(variable.attrs)) in headers and headers[number].shape:
            places.setdefault(number, name)
    return places


def refusals(dataset: Dataset) -> dict[str, str]:
    found = {
        name: "a FITS image holds only real numbers, so write a .nc or .h5"
        for name, it in dataset.variables.items()
        if not it.numeric
    }
    headers = _headers(dataset.groups[""])
    for number, name in _places(dataset, headers).items():
        header, variable = headers[number], dataset.variables[name]
        table = (np.dtype("u1"), (header.data_size,))
        if header.kind != "IMAGE" and (variable.dtype, variable.shape) != table:
            found[name] = "it is no longer the table that its header describes, so write a .nc"
    return found


def write(path: str, dataset: Dataset, feed: Feed) -> None:
    headers = _headers(dataset.groups[""])
    places = _places(dataset, headers)
    if not (headers or dataset.variables):
        raise ValueError("the input has no variable that holds numbers")
    losses = {number: recorded(dataset.variables[it].attrs) for number, it in places.items()}
    if any(loss and loss != fits_loss.stated(headers[number]) for number, loss in losses.items()):
        for header in headers.values():
            header.remove(fits_loss.DIGESTS)
    with open(path, "w+b") as file:
        for number, header in sorted(headers.items()):
            if number in places:
                if places[number].startswith(_TILED) and "EXTNAME" not in header:
                    header.set("EXTNAME", _TILED)
                _write_unit(file, header, dataset.variables[places[number]], feed)
            elif not header.data_size:
                _write_unit(file, header, None, feed)
            elif not number:  # its data were not chosen, but it speaks for the whole file
                header.remove(r"GROUPS|[PG]COUNT|P(TYPE|SCAL|ZERO)\d+|BSCALE|BZERO|BLANK")
                header.reshape(())
                header.set("EXTEND", True, after="NAXIS")
                _write_unit(file, header, None, feed)
        placed = {*places.values()}
        for name in dict.fromkeys([*references.choices(dataset), *dataset.variables]):
            if name not in placed:
                header = _empty_primary()
                header.set("EXTNAME", re.sub(r"[^ -&(-~]", "_", basename(name))[:68])
                _write_unit(file, header, dataset.variables[name], feed)


def _empty_primary() -> Header:
    return Header.of(fits.PrimaryHDU().header.tostring())


def _write_unit(file: BinaryIO, header: Header, variable: Variable | None, feed: Feed) -> None:
    tile = fits_tiles.tile_of(variable) if variable and header.kind == "IMAGE" else None
    if not file.tell() and ("XTENSION" in header or tile):
        file.write(bytes(_empty_primary()))
    elif file.tell() and "XTENSION" not in header and not tile:  # fpack tiled a primary image
        header.make_extension()
    if variable and header.kind == "IMAGE":
        fits_loss.state(header, variable.attrs)
        variable = fits_cells.stored(variable, header, feed.files)
    if "CHECKSUM" in header and "DATASUM" not in header and header.data_size:
        header.set("DATASUM", "0")  # without it, astropy sums the header alone
    if variable and tile:
        return fits_tiles.write(file, header, variable, tile, feed)
    start = file.tell()
    file.write(bytes(header))
    if variable:
        flat = Flat("", file.tell(), variable.dtype.newbyteorder(">"), variable.shape)
        flat.write(file, feed.values(variable))
        file.write((b" " if header.kind == "TABLE" else b"\0") * (-file.tell() % BLOCK))
    fits_checksum.renew(file, header, start)
