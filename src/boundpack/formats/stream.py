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
from ..array.boxes import Box, as_key, cut, whole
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
    if fill is not None:
        fill = _free_mark(array, fill)
        dtype = fill.dtype
    size = array._source.size
    variable = Variable(
        (),
        array.shape,
        dtype,
        partial(_piece, opener, location, fill),
        attrs if fill is None else attrs | {"_FillValue": fill},
        array.part_shape,
        fill,
        exact=False,
        file_dtype=None if array.dtype.isnative else dtype.newbyteorder(),
        stored=_stored(header),
        stored_size=lambda _: size,
    )
    dataset.groups[""] = note.get("file", {})
    dataset.add(basename(note.get("name", NAME)) or NAME, variable, note.get("axes", ()))
    return dataset


def _free_mark(array: CompressedArray, fill: Any) -> Any:
    """For masked cells: the fill value, unless a valid cell has it. It may be of a wider type."""
    dtype = fill.dtype
    if dtype.kind == "f":
        marks = [fill, dtype.type("nan")]
    elif dtype.itemsize < 8:
        wide = np.dtype(f"i{2 * dtype.itemsize}")
        marks = [fill, wide.type(np.iinfo(wide).min)]
    else:
        marks = [fill, dtype.type(np.iinfo(dtype).max), dtype.type(np.iinfo(dtype).min)]
    for box in cut(whole(array.shape), array.part_shape) if 0 not in array.shape else ():
        valid = np.ma.compressed(array.read(as_key(box)))
        marks = [it for it in marks if not (valid == it).any()]
    if not marks:
        raise ValueError("no value is free to mark its masked cells: read it with boundpack.open")
    return marks[0]


def original_name(location: str, files: Files) -> str | None:
    """The path of the variable that the stream was made from, if it says."""
    header = files.open(api.open, location)._header
    return str(_parse(header.note, len(header.shape))["name"]) if header.note else None


def _stored(header: Header) -> Stored:
    resolved = RANGE_MODES.get(header.mode)
    return Stored(resolved, header.resolved) if resolved else Stored(header.mode, header.bound)


def _piece(opener: Opener, location: str, mark: Any, box: Box) -> Piece:
    return partial(_read, opener, location, mark, box)


def _read(opener: Opener, location: str, mark: Any, box: Box, files: Files) -> Array:
    cells = files.open(opener, location).read(as_key(box))
    values = native(np.asarray(cells))
    return values if mark is None else np.where(np.ma.getmaskarray(cells), mark, values)
