"""Decodes selections from streams on the CPU, into NumPy arrays."""

from collections.abc import Callable, Sequence
from math import prod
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
from .regions import COUNT, MOST_AT_ONCE, START, Regions
from .selection import Selection
from .stream import Stream

# The core spends as long on each box as on decoding some dozens of cells.
_MANY_BOXES, _CELLS_PER_BOX = 1 << 12, 64

_Read = Callable[[Array, list[Array], list[Array], int], None]


class Region:
    """A read that has begun, and the array that its steps fill. No selection stands for all."""

    def __init__(self, native: Any, header: Header, selection: Selection | None, out: Any) -> None:
        shape = header.shape if selection is None else selection.shape
        self._result = _allocate(header, shape) if out is None else _checked(out, header, shape)
        (values, mask), ranges = _cells(self._result, header), None
        if selection is not None:
            ranges = [(taken.start, taken.step) for taken in selection.ranges]
            values, mask = selection.align(values), None if mask is None else selection.align(mask)
        self.read = native.begin_read(ranges, values, mask)

    def result(self) -> Array:
        """Once, after the last step."""
        return _in_its_byte_order(self._result)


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


def read_regions(
    stream: Stream, wanted: Sequence[Regions], out: Any, threads: int, progress: Progress
) -> Any:
    """`out` is a list with an output for each, or one output with a row for each."""
    header = stream.header

    def read_into(outs: Sequence[Any]) -> list[Array]:
        results = []
        for number, (regions, its) in enumerate(zip(wanted, outs)):
            if its is None:
                results.append(_allocate(header, regions.shape))
                continue
            with naming_stream(number, len(wanted), "key"):
                results.append(_checked(its, header, regions.shape))
        _fill(stream, wanted, results, threads, progress)
        return list(map(_in_its_byte_order, results))

    if out is None:
        return read_into([None] * len(wanted))
    masked = header.fill is not None
    if isinstance(out, list):
        write_into(out, read_into, [masked] * len(out), "key")
    else:
        write_into([out], lambda views: read_into(_rows(views[0], len(wanted))), [masked])
    for its in out if isinstance(out, list) else [out]:
        note_fill(its, header.fill_value)
    return out


def _fill(
    stream: Stream,
    wanted: Sequence[Regions],
    results: list[Array],
    threads: int,
    progress: Progress,
) -> None:
    """In one read, but for the results whose boxes are too many or cannot be a batch's rows."""
    slices, batches, masks, others = [], [], [], []
    for regions, result in zip(wanted, results):
        if not result.size:
            continue
        cells = [it for it in _cells(result, stream.header) if it is not None]
        if _is_dense(regions, stream):
            others.append((_read_around, regions, cells))
        elif rows := _as_batches(cells, regions):
            slices.append(regions.slices())
            batches += rows[:1]
            masks += rows[1:]
        else:
            others.append((_read_in_portions, regions, cells))
    total, done = sum(it.boxes for _, it, _ in others) + sum(map(len, slices)), 0

    def read(slices: Array, batches: list[Array], masks: list[Array], boxes: int) -> None:
        nonlocal done
        stretch = progress.between(done / total, (done := done + boxes) / total)
        stream.finish(stream.native.begin_read_many(slices, batches, masks), threads, stretch)

    if slices:
        read(joined := np.concatenate(slices), batches, masks, len(joined))
    for way, regions, cells in others:
        way(read, regions, [_moved_first(it, regions.listed) for it in cells])
    progress.report(1.0)


def _is_dense(regions: Regions, stream: Stream) -> bool:
    """Whether lists take so many of the cells around them that NumPy picks them out sooner."""
    if not regions.starts or (count := regions.boxes) < _MANY_BOXES:
        return False
    cells = prod(regions.around()[0, :, COUNT].tolist())
    size = cells * (stream.header.dtype.itemsize + 1)
    return cells <= _CELLS_PER_BOX * count and size <= stream.work_bytes // 4


def _read_around(read: _Read, regions: Regions, targets: list[Array]) -> None:
    (sides,) = around = regions.around()
    boxes = [np.empty(sides[:, COUNT], it.dtype) for it in targets]
    batches = [it.squeeze()[np.newaxis] for it in boxes]
    read(around, batches[:1], batches[1:], regions.boxes)
    key = tuple([starts - sides[axis, START] for axis, starts in regions.starts.items()])
    for target, box in zip(targets, boxes):
        target[...] = _moved_first(box, [*regions.starts])[key].reshape(target.shape)


def _read_in_portions(read: _Read, regions: Regions, targets: list[Array]) -> None:
    row = targets[0].shape[len(regions.listed) :]
    for numbers in regions.portions():
        batches = [np.empty((len(numbers), *row), it.dtype) for it in targets]
        read(regions.slices(numbers), batches[:1], batches[1:], len(numbers))
        for target, batch in zip(targets, batches):
            target[np.unravel_index(numbers, regions.listed_shape)] = batch


def _as_batches(cells: list[Array], regions: Regions) -> list[Array] | None:
    """With a row for each box."""
    if not regions.listed:
        return [it.squeeze()[np.newaxis] for it in cells]
    if (count := regions.boxes) > MOST_AT_ONCE:
        return None
    moved = [_moved_first(it, regions.listed) for it in cells]
    try:
        return [it.reshape(count, *it.shape[len(regions.listed) :], copy=False) for it in moved]
    except ValueError:
        return None


def _moved_first(cells: Array, axes: Sequence[int]) -> Array:
    return cells.transpose(*axes, *[axis for axis in range(cells.ndim) if axis not in axes])


def _cells(result: Array, header: Header) -> tuple[Array, Array | None]:
    """The values and the mask, as the core writes them."""
    mask = None if header.fill is None else np.ma.getmaskarray(result)
    return np.asarray(result).view(working_type(header.dtype)), mask


def _in_its_byte_order(result: Array) -> Array:
    if not result.dtype.isnative:
        np.asarray(result).byteswap(inplace=True)
    return result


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
