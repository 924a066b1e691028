"""A boundpack stream as a dataset of one variable. Its note says what the array was."""

import json
import zlib
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from posixpath import basename
from typing import Any

import numpy as np

from ..array import api
from ..array.boxes import Box, as_key
from ..array.dtypes import Array
from ..array.header import RANGE_MODES, Header
from ..array.reader import CompressedArray
from ..errors import CorruptStreamError, expect
from .attributes import from_json, to_json
from .dataset import Dataset, Piece, Stored, Variable, native
from .files import Files
from .flat import NAME

_MOST_NOTE = 1 << 28  # bytes, inflated

Opener = Callable[[str], AbstractContextManager[CompressedArray]]


def note_of(dataset: Dataset, name: str) -> bytes:
    variable = dataset.variables[name]
    note = {
        "name": name,
        "axes": list(map(basename, variable.dims)),
        "variable": to_json(variable.attrs),
        "file": to_json(dataset.groups[""]),
    }
    return zlib.compress(json.dumps(note).encode(), 9)


def _parse(data: bytes, rank: int) -> dict[str, Any]:
    try:
        inflater = zlib.decompressobj()
        note = json.loads(inflater.decompress(data, _MOST_NOTE))
        parsed = {key: from_json(*note[key]) for key in ("variable", "file")}
        names = [note["name"], *note["axes"]]
        expect(all(isinstance(it, str) and it for it in names), "the note lacks a name")
        expect(len(names) == rank + 1, "the note is of another array")
    except (zlib.error, ValueError, TypeError, LookupError, AttributeError, RecursionError):
        raise CorruptStreamError("the stream's note is damaged") from None
    return parsed | {"name": names[0], "axes": names[1:]}


def read(location: str, files: Files, opener: Opener = api.open) -> Dataset:
    array = files.open(opener, location)
    header, dataset = array._header, Dataset()
    note = _parse(header.note, array.ndim) if header.note else {}
    dtype, attrs = array.dtype.newbyteorder("="), note.get("variable", {})
    fill = None if array.fill_value is None else dtype.type(array.fill_value)
    size = array._source.size
    variable = Variable(
        (),
        array.shape,
        dtype,
        partial(_piece, opener, location),
        attrs if fill is None else attrs | {"_FillValue": fill},
        array.part_shape,
        fill,
        exact=False,
        file_dtype=None if array.dtype.isnative else array.dtype,
        stored=_stored(header),
        stored_size=lambda _: size,
    )
    dataset.groups[""] = note.get("file", {})
    dataset.add(basename(note.get("name", NAME)) or NAME, variable, note.get("axes", ()))
    return dataset


def original_name(location: str, files: Files) -> str | None:
    """The path of the variable that the stream was made from, if it says."""
    header = files.open(api.open, location)._header
    return str(_parse(header.note, len(header.shape))["name"]) if header.note else None


def _stored(header: Header) -> Stored:
    resolved = RANGE_MODES.get(header.mode)
    return Stored(resolved, header.resolved) if resolved else Stored(header.mode, header.bound)


def _piece(opener: Opener, location: str, box: Box) -> Piece:
    return partial(_read, opener, location, box)


def _read(opener: Opener, location: str, box: Box, files: Files) -> Array:
    return native(np.asarray(files.open(opener, location).read(as_key(box))))
