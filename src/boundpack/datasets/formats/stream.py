"""A boundpack stream as a dataset of one variable. Its note says what the array was."""

import base64
import json
import zlib
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from math import prod
from posixpath import basename
from typing import Any, NamedTuple

import numpy as np

from ..._util.bfloat16 import is_bfloat16
from ..._util.boxes import Box, Shape, as_key, cut, whole
from ..._util.dtypes import Array, DType
from ...adapters.chunks import BOUNDS, Settings
from ...array import api
from ...array.header import RANGE_MODES, Header
from ...array.info import info
from ...array.reader import CompressedArray
from ...errors import CorruptStreamError, expect
from ...meaning import is_number
from . import channels
from .attributes import from_json, to_json
from .bound import Bound
from .dataset import Dataset, Piece, Streams, Variable, given, native
from .files import Files, open_stream, reading
from .inventory import MARK
from .loss import Loss, cover, loss_of, recorded, stating
from .raw import NAME

_MAX_NOTE = 1 << 28  # bytes, inflated
_MAX_CHUNK_CELLS = 1 << 24

Opener = Callable[[str], AbstractContextManager[CompressedArray]]


class _Other(NamedTuple):
    """A variable that belongs to the array, such as its mask."""

    name: str
    axes: list[str]
    attrs: dict[str, Any]
    stream: bytes  # empty for one of the array's own channels


def note_of(dataset: Dataset, name: str, streams: Mapping[str, bytes]) -> bytes:
    """The dataset's other variables are channels of the array, or have one of the `streams`."""
    variable = dataset.variables[name]
    whole_image = channels.merged(
        [dataset.variables[it] for it in channels.siblings(dataset, name)]
    )
    note: dict[str, Any] = {
        "name": name,
        "axes": list(map(basename, whole_image.dims)),
        "variable": to_json(variable.attrs),
        "file": to_json(dataset.groups[""]),
    }
    if len(dataset.variables) > 1:
        note["merged"] = whole_image is not variable
        note["others"] = [
            {
                "name": path,
                "axes": list(map(basename, it.dims)),
                "variable": to_json(it.attrs),
                "stream": base64.b64encode(streams.get(path, b"")).decode(),
            }
            for path, it in dataset.variables.items()
            if path != name
        ]
    return zlib.compress(json.dumps(note).encode(), 9)


def _has_note(header: Header) -> bool:
    return header.note not in (b"", MARK)


def _parse(data: bytes, rank: int) -> dict[str, Any]:
    try:
        inflater = zlib.decompressobj()
        note = json.loads(inflater.decompress(data, _MAX_NOTE))
        parsed = {key: from_json(*note[key]) for key in ("variable", "file")}
        names = [note["name"], *note["axes"]]
        others = [
            _Other(
                it["name"], it["axes"], from_json(*it["variable"]), base64.b64decode(it["stream"])
            )
            for it in note.get("others", ())
        ]
        words = [word for it in others for word in (it.name, *it.axes)]
        expect(all(isinstance(it, str) and it for it in names + words), "the note lacks a name")
        expect(len(names) == rank + 1, "the note is of another array")
    except (zlib.error, ValueError, TypeError, LookupError, AttributeError, RecursionError):
        raise CorruptStreamError("the stream's note is damaged") from None
    more = {"others": others, "merged": bool(note.get("merged"))}
    return parsed | more | {"name": names[0], "axes": names[1:]}


def read(location: str, files: Files, opener: Opener = api.open) -> Dataset:
    array = files.open(opener, location)
    header, dataset = array._header, Dataset()
    note = _parse(header.note, array.ndim) if _has_note(header) else {}
    dtype, attrs = _in_files(array.dtype), note.get("variable", {})
    fill = mark = None
    if array.fill_value is not None and is_number(dtype):
        fill = mark = _free_mark(array, dtype.type(array.fill_value))
        dtype = fill.dtype
    elif array.fill_value is not None:
        mark = np.array("nan" if dtype.kind == "c" else "NaT", dtype)[()]
    size = array._source.size
    variable = Variable(
        (),
        array.shape,
        dtype,
        partial(_piece, opener, location, mark),
        attrs if fill is None else attrs | {"_FillValue": fill},
        array.part_shape,
        fill,
        exact=False,
        file_dtype=None if array.dtype.isnative else dtype.newbyteorder(),
        stored=_stored(header),
        stored_size=lambda _: size,
    )
    variable = replace(variable, streams=_streams(location, header, variable))
    dataset.groups[""] = note.get("file", {})
    name, axes = basename(note.get("name", NAME)) or NAME, note.get("axes", ())
    if note.get("merged"):
        channels.add(dataset, name, _channel(variable, variable.attrs), axes)
    else:
        dataset.add(name, variable, axes)
    for other in note.get("others", ()):
        if other.stream:
            dataset.add(basename(other.name), _carried(other), other.axes)
        else:
            channels.add(dataset, basename(other.name), _channel(variable, other.attrs), axes)
    if header.mode == "max_bytes":  # which promises no bound, so the error reached stands for one
        reached = info(location).max_error
        for name, it in dataset.variables.items():
            if it.stored == variable.stored:
                loss = loss_of(it).then(Loss(reached * it.meaning.scale))
                dataset.variables[name] = stating(it, loss)
    return dataset


def _in_files(dtype: DType) -> DType:
    """No format of files has bfloat16, and float32 holds all its values."""
    return np.dtype(np.float32) if is_bfloat16(dtype) else dtype.newbyteorder("=")


def _streams(location: str, header: Header, variable: Variable) -> Streams | None:
    """A store can take the whole file for a chunk, if it is no larger than one may be."""
    assert variable.stored
    if not header.parts or header.part_shape != header.shape or header.fill is not None:
        return None
    if variable.stored.mode not in BOUNDS or header.rewritable or not variable.numeric:
        return None
    if prod(header.shape) > _MAX_CHUNK_CELLS or variable.dtype != header.dtype.newbyteorder("="):
        return None
    settings = Settings(
        **variable.stored.for_codec(), sealed=True, overviews=header.overview_parts > 0
    )
    return Streams(settings, None, partial(_whole_file, location), variable.piece)


def _whole_file(location: str, corner: Shape, files: Files) -> bytes:
    with reading(location), open_stream(location) as file:
        return file.read()


def _channel(image: Variable, attrs: dict[str, Any]) -> Variable:
    share = channels.share_of(image := replace(image, attrs=attrs))
    if not share or not channels.fits(share, image.shape):
        raise CorruptStreamError("the stream's note is of another array")
    size = image.stored_size
    assert size
    return replace(
        channels.taken(image, share),
        exact=share.alpha,
        stored_size=lambda files: size(files) * len(share.indices) // share.total,
    )


def _carried(other: _Other) -> Variable:
    array = api.open(other.stream)
    expect(len(other.axes) == array.ndim, "the stream's note is of another array")
    return Variable(
        (),
        array.shape,
        array.dtype.newbyteorder("="),
        partial(_carried_piece, array),
        other.attrs,
        array.part_shape,
        exact=True,
        stored=_stored(array._header),
        stored_size=lambda _: len(other.stream),
    )


def _carried_piece(array: CompressedArray, box: Box) -> Piece:
    return given(native(np.asarray(array.read(as_key(box)))))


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
    return str(_parse(header.note, len(header.shape))["name"]) if _has_note(header) else None


def total_loss(location: str) -> Loss | None:
    """Against the first original, if the array had lost something before it was compressed."""
    with Files() as files:
        header = files.open(api.open, location)._header
        if not _has_note(header):
            return None
        note = _parse(header.note, len(header.shape))
        if not any(map(recorded, [note["variable"], *(it.attrs for it in note["others"])])):
            return None
        return cover(map(loss_of, read(location, files).variables.values()))


def _stored(header: Header) -> Bound:
    bound = Bound(header.mode, header.bound, header.floor)
    resolved = RANGE_MODES.get(header.mode)
    return bound._replace(mode=resolved, value=header.resolved) if resolved else bound


def _piece(opener: Opener, location: str, mark: Any, box: Box) -> Piece:
    return partial(_read, opener, location, mark, box)


def _read(opener: Opener, location: str, mark: Any, box: Box, files: Files) -> Array:
    cells = files.open(opener, location).read(as_key(box))
    values = np.asarray(cells).astype(_in_files(cells.dtype), copy=False)
    return values if mark is None else np.where(np.ma.getmaskarray(cells), mark, values)
