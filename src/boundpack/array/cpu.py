"""Decodes selections from streams on the CPU, into NumPy arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import _native
from .._util.boxes import Shape
from .._util.dtypes import Array, working_type
from .._util.progress import Progress
from .._util.workers import Workers
from ..errors import naming_stream
from ..outputs.host import note_fill, write_into
from ..outputs.rules import require_rows, require_writable
from .header import Header
from .selection import Selection
from .stream import Stream


class Region:
    """A read that has begun, and the array that its steps fill. No selection stands for all."""

    def __init__(self, native: Any, header: Header, selection: Selection | None, out: Any) -> None:
        shape = header.shape if selection is None else selection.shape
        self._result = _allocate(header, shape) if out is None else _checked(out, header, shape)
        values, ranges = np.asarray(self._result).view(working_type(header.dtype)), None
        mask = None if header.fill is None else np.ma.getmaskarray(self._result)
        if selection is not None:
            ranges = [(taken.start, taken.step) for taken in selection.ranges]
            values, mask = selection.align(values), None if mask is None else selection.align(mask)
        self.read = native.begin_read(ranges, values, mask)

    def result(self) -> Array:
        """Once, after the last step."""
        if not self._result.dtype.isnative:
            np.asarray(self._result).byteswap(inplace=True)
        return self._result


def read_one(
    stream: Stream, selection: Selection | None, out: Any, threads: int, progress: Progress
) -> Any:
    def read_into(outs: Sequence[Any]) -> Array:
        region = Region(stream.native, stream.header, selection, outs[0])
        stream.finish(region.read, threads, progress)
        return region.result()

    if out is None:
        return read_into([None])
    write_into([out], read_into, [stream.header.fill is not None])
    note_fill(out, stream.header.fill_value)
    return out


def read_many(streams: Sequence[Stream], out: Any, threads: int, progress: Progress) -> Any:
    """All of each. Those in memory are decoded in one call of the core."""
    count = len(streams)

    def read_into(outs: Sequence[Any]) -> list[Array]:
        regions = []
        for number, (stream, its) in enumerate(zip(streams, outs)):
            with naming_stream(number, count):
                regions.append(Region(stream.native, stream.header, None, its))
        # A file's first step decodes next to nothing, so it must not count as the whole.
        ahead = sum(stream.source.in_memory for stream in streams) / count
        reads = [region.read for region in regions]
        wanted = _native.step_each(reads, threads, progress.between(0, ahead).listener)

        def finish(number: int) -> None:
            with naming_stream(number, count):
                own = max(threads // len(unfinished), 1)
                streams[number].finish(reads[number], own, wanted=wanted[number])

        if unfinished := [number for number, ranges in enumerate(wanted) if ranges]:
            with Workers(threads) as workers:
                workers.map(finish, unfinished, progress.between(ahead, 1))
        results = [region.result() for region in regions]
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
