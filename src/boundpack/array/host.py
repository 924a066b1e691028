"""Decodes selections from streams on the CPU, into NumPy arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..errors import naming_stream
from ..outputs.host import note_fill, write_into
from ..outputs.rules import require_rows, require_writable
from ..progress import Progress
from ..workers import Workers
from .boxes import Shape, as_key
from .dtypes import Array, patterns, working_type
from .header import Header
from .selection import Selection
from .stored import StoredPart
from .stream import Stream


def read_one(
    stream: Stream, selection: Selection, out: Any, threads: int, progress: Progress
) -> Any:
    if out is None:
        return _read(stream, selection, None, threads, progress)
    masked = [stream.header.fill is not None]
    write_into([out], lambda views: _read(stream, selection, views[0], threads, progress), masked)
    note_fill(out, stream.header.fill_value)
    return out


def _read(
    stream: Stream, selection: Selection, out: Any, threads: int, progress: Progress
) -> Array:
    header, shape = stream.header, selection.shape
    result = _allocate(header, shape) if out is None else _checked(out, header, shape)
    data = np.asarray(result).view(working_type(header.dtype))
    mask = None if header.fill is None else np.ma.getmaskarray(result)
    if data.size:
        target = data if data.flags.aligned else np.empty_like(data)
        aligned_mask = None if mask is None else selection.align(mask)
        _decode(stream, selection, selection.align(target), aligned_mask, threads, progress)
        if not result.dtype.isnative:
            patterns(target).byteswap(inplace=True)
        if target is not data:
            data[...] = target
    progress.report(1.0)
    return result


def read_many(
    streams: Sequence[Stream],
    selections: Sequence[Selection],
    out: Any,
    threads: int,
    progress: Progress,
) -> Any:
    """Threads take whole streams, which shares small ones out better than cutting each up."""
    count = len(streams)

    def read_into(outs: Sequence[Any]) -> list[Array]:
        def read(number: int) -> Array:
            with naming_stream(number, count):
                own = max(threads // count, 1)
                return _read(streams[number], selections[number], outs[number], own, Progress())

        with Workers(threads) as workers:
            results = workers.map(read, range(count), progress)
        progress.report(1.0)
        return results

    if out is None:
        return read_into([None] * count)
    masked = [stream.header.fill is not None for stream in streams]
    if isinstance(out, list):
        write_into(out, read_into, masked)
    else:
        write_into([out], lambda views: read_into(_rows(views[0], count)), [any(masked)])
    for its, stream in zip(out if isinstance(out, list) else [out], streams):
        note_fill(its, stream.header.fill_value)
    return out


def _rows(out: Any, count: int) -> list[Any]:
    require_rows(out.shape, count)
    return [out[row, ...] for row in range(count)]


def _allocate(header: Header, shape: Shape) -> Array:
    data, fill = np.empty(shape, header.dtype), header.fill_value
    if fill is None:
        return data
    return np.ma.MaskedArray(data, np.empty(shape, bool), fill_value=fill, shrink=False)


def _checked(out: Array, header: Header, shape: Shape) -> Array:
    if out.shape != shape or out.dtype not in (header.dtype, header.dtype.newbyteorder("=")):
        raise ValueError(
            f"out must have shape {shape} and dtype {header.dtype}, not {out.shape} and {out.dtype}"
        )
    require_writable(out.shape, out.strides, not out.flags.writeable)
    if header.fill is not None and not isinstance(out, np.ma.MaskedArray):
        raise TypeError(
            "the stream holds a masked array, so out must be one too, or (values, mask)"
        )
    if isinstance(mask := np.ma.getmask(out), np.ndarray):
        mask[...] = False
    return out


def _decode(
    stream: Stream,
    selection: Selection,
    out: Array,
    mask: Array | None,
    threads: int,
    progress: Progress,
) -> None:
    total, parts = stream.shares(selection)
    with Workers(threads) as workers:
        for done, (number, sides) in enumerate(parts):
            part, taken = stream.part(number), [side.taken for side in sides]
            placed = as_key(side.placed for side in sides)
            part_mask = None if mask is None else mask[placed]
            stretch = progress.between(done / total, (done + 1) / total)
            if isinstance(part, StoredPart):
                part.read(taken, out[placed], part_mask)
            else:
                part.read(taken, out[placed], part_mask, workers, stretch)
            stretch.report(1.0)
