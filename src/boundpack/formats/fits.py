"""Reads and writes FITS. Headers are kept as text, and tables as bytes."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from posixpath import basename
from typing import Any, BinaryIO

import numpy as np
from astropy.io import fits
from astropy.utils.exceptions import AstropyWarning

from ..array.boxes import Box
from ..array.dtypes import Array, DType
from ..meaning import as_cells
from . import cf, references
from .dataset import Attributes, Dataset, Piece, Variable, native
from .feed import Feed
from .files import Files, reading
from .flat import NAME, Flat
from .names import free_name

_BLOCK, _CARD = 2880, 80
_HEADER = "fits_header_"  # and the unit's number: an attribute of the dataset
_UNIT = "fits_hdu"  # that number: an attribute of a variable
_TYPES = {8: "u1", 16: "i2", 32: "i4", 64: "i8", -32: "f4", -64: "f8"}
_DEFAULTS = {"BSCALE": 1, "BZERO": 0}


@contextmanager
def _leniently() -> Iterator[None]:
    """Old headers break many small rules, and are copied as they are."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", AstropyWarning)
        yield


@contextmanager
def _open(path: str) -> Iterator[Any]:
    with _leniently():
        units = fits.open(path, memmap=False, do_not_scale_image_data=True, lazy_load_hdus=False)
    with units:
        yield units


def read(path: str, files: Files) -> Dataset:
    dataset, units = Dataset(), files.open(_open, path)
    with _leniently(), open(path, "rb") as file:
        for number, unit in enumerate(units):
            where = units.fileinfo(number)
            file.seek(where["hdrLoc"])
            header = file.read(where["datLoc"] - where["hdrLoc"]).decode("latin-1")
            if tiled := isinstance(unit, fits.CompImageHDU):
                header = unit.header.tostring()
            dataset.groups[""][f"{_HEADER}{number}"] = _as_lines(header)
            if unit.is_image and not isinstance(unit, fits.GroupsHDU) and unit.shape:
                dtype = np.dtype(">" + _TYPES[unit.header["BITPIX"]])
                if tiled:
                    piece = partial(_tiles, path, number)
                    variable = Variable((), unit.shape, dtype.newbyteorder("="), piece)
                else:
                    variable = Flat(path, where["datLoc"], dtype, unit.shape).variable()
                variable = _scaled(variable, unit.header)
            elif unit.size:
                table = Flat(path, where["datLoc"], np.dtype("u1"), (unit.size,))
                variable = table.variable(exact=True)
            else:
                continue
            variable.attrs[_UNIT] = number
            name = re.sub(r"\W", "_", unit.name if number else NAME) or f"HDU{number}"
            dataset.add(free_name(name, dataset.variables, f"_{number}"), variable)
        file.seek(where["datLoc"] + where["datSpan"])
        if file.read(8) == b"XTENSION":
            raise ValueError(f"it is cut short or damaged after unit {number}")
    images = [name for name, it in dataset.variables.items() if not it.exact]
    if len(images) == 1:  # among several, integers are likely to be flags
        dataset.variables[images[0]] = replace(dataset.variables[images[0]], exact=False)
    return dataset


def _as_lines(header: str) -> str:
    cards = [re.sub("[\0\n]", " ", header[at : at + _CARD]) for at in range(0, len(header), _CARD)]
    return "\n".join(card.rstrip(" ") for card in cards).rstrip("\n")


def _tiles(path: str, number: int, box: Box) -> Piece:
    return partial(_read_tiles, path, number, box)


def _read_tiles(path: str, number: int, box: Box, files: Files) -> Array:
    with reading(path), _leniently():
        return native(files.open(_open, path)[number].section[box])


def _shift(dtype: DType) -> int:
    """The BZERO by which FITS stores the integers of the other signedness."""
    return -128 if dtype.itemsize == 1 else 1 << 8 * dtype.itemsize - 1


def _other_sign(dtype: DType) -> DType:
    return np.dtype(f"{'i' if dtype.kind == 'u' else 'u'}{dtype.itemsize}")


def _flip_sign(values: Array) -> Array:
    bits = values.view(f"u{values.dtype.itemsize}")
    return np.asarray(bits ^ (1 << 8 * bits.itemsize - 1)).view(_other_sign(values.dtype))


def _scaled(variable: Variable, header: Any) -> Variable:
    scale, zero, dtype = header.get("BSCALE", 1), header.get("BZERO", 0), variable.dtype
    blank = header.get("BLANK") if dtype.kind != "f" else None
    attrs: Attributes = {"units": unit} if (unit := str(header.get("BUNIT", "")).strip()) else {}
    if dtype.kind != "f" and scale == 1 and zero == _shift(dtype):
        variable = variable.mapped(_flip_sign, _other_sign(dtype))
        blank = None if blank is None else blank + _shift(dtype)
    elif (scale, zero) != (1, 0):
        attrs |= {"scale_factor": float(scale), "add_offset": float(zero)}
    fill = (*as_cells(blank, variable.dtype), None)[0]
    return replace(
        variable, attrs=attrs | ({} if fill is None else {"_FillValue": fill}), fill=fill
    )


def write(path: str, dataset: Dataset, feed: Feed) -> None:
    headers = {
        int(name.removeprefix(_HEADER)): text
        for name, text in dataset.groups[""].items()
        if re.fullmatch(_HEADER + r"\d+", name)
    }
    placed = {int(it.attrs[_UNIT]): it for it in dataset.variables.values() if _UNIT in it.attrs}
    with _leniently():
        with open(path, "wb") as file:
            for number, text in sorted(headers.items()):
                _write_unit(file, text, placed.get(number), feed)
            for name in references.choices(dataset):
                if int((variable := dataset.variables[name]).attrs.get(_UNIT, -1)) not in headers:
                    _write_unit(file, _new_header(name, first=not file.tell()), variable, feed)
            if not file.tell():
                raise ValueError("the input has no variable that holds numbers")
        summed = any("\nCHECKSUM=" in it or "\nDATASUM =" in it for it in headers.values())
        if summed and any(it.stored and it.stored.bound for it in placed.values()):
            _renew_checksums(path)


def _new_header(name: str, first: bool) -> str:
    header = (fits.PrimaryHDU() if first else fits.ImageHDU()).header
    header["EXTNAME"] = re.sub(r"[^ -~]", "_", basename(name))[:68]
    return _as_lines(header.tostring())


def _write_unit(file: BinaryIO, text: str, variable: Variable | None, feed: Feed) -> None:
    cards = "".join(line.ljust(_CARD) for line in text.split("\n"))
    header = fits.Header.fromstring(cards)
    kind = header.get("XTENSION", "IMAGE").strip()
    if variable is None and header["NAXIS"] and all(header["NAXIS?*"].values()):
        return  # its data were not chosen
    if not file.tell() and "XTENSION" in header:
        file.write(fits.PrimaryHDU().header.tostring().encode())
    if variable and kind == "IMAGE" and not header.get("GROUPS"):
        variable, wanted = _as_image(variable)
        if changes := {k: v for k, v in wanted.items() if header.get(k, _DEFAULTS.get(k)) != v}:
            cards = _changed(header, changes)
    file.write(cards.ljust(-(-len(cards) // _BLOCK) * _BLOCK).encode("latin-1"))
    if variable:
        flat = Flat("", file.tell(), variable.dtype.newbyteorder(">"), variable.shape)
        flat.write(file, feed.values(variable))
        file.write((b" " if kind == "TABLE" else b"\0") * (-file.tell() % _BLOCK))


def _as_image(variable: Variable) -> tuple[Variable, dict[str, Any]]:
    """The cells as FITS stores them, and the cards that say so."""
    if variable.dtype.kind == "b" or variable.dtype == np.float16:
        variable = cf.converted(variable, np.dtype("u1" if variable.dtype.kind == "b" else "f4"))
    missing, packing = variable.meaning.missing, variable.meaning.packing
    foreign_sign = variable.dtype.str[1:] not in _TYPES.values()
    if (missing.marks and variable.dtype.kind == "f") or (packing and foreign_sign):
        return _as_image(cf.unpacked(variable))
    scale, zero = (packing.scale.item(), packing.offset.item()) if packing else (1, 0)
    blank = missing.marks[0] if missing.marks else None
    if foreign_sign:
        variable = variable.mapped(_flip_sign, _other_sign(variable.dtype))
        zero = _shift(variable.dtype)
        blank = None if blank is None else blank - zero
    shape = variable.shape or (1,)
    cards = {
        "BITPIX": next(bits for bits, name in _TYPES.items() if name == variable.dtype.str[1:]),
        "NAXIS": len(shape),
        **{f"NAXIS{axis}": length for axis, length in enumerate(reversed(shape), 1)},
    }
    return variable, cards | {"BSCALE": scale, "BZERO": zero, "BLANK": blank}


def _changed(header: Any, changes: dict[str, Any]) -> str:
    for key, value in changes.items():
        if value is None or value == _DEFAULTS.get(key):
            del header[key]
        elif axis := re.fullmatch(r"NAXIS(\d+)", key):
            header.set(key, value, after=f"NAXIS{int(axis[1]) - 1 or ''}")
        else:
            header[key] = value
    return str(header.tostring())


def _renew_checksums(path: str) -> None:
    with fits.open(path, mode="update", do_not_scale_image_data=True) as units:
        for unit in units:
            if not (unit.verify_checksum() and unit.verify_datasum()):
                unit.add_checksum()
        units.flush(output_verify="ignore")
