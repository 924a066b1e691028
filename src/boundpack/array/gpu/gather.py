"""Reads many boxes of one stream. Those that lie close are decoded as one, and copied out of it."""

import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from math import prod
from typing import Any, NamedTuple

import numpy as np

from ..._util.boxes import tile_counts
from ..._util.dtypes import Array
from ..._util.progress import Progress
from ...errors import Error
from ...gpu.device import Launch
from ..regions import COUNT, START, STEP, Regions
from ..selection import Selection
from .decode import DeviceStream, read_into
from .kernels.gather import GATHER_LANES, gather_kernel
from .outputs import Target, Targets, given_targets, new_targets, new_tensors

# The cells that take as long as planning one more box, if their bytes are at hand or not.
_BOX_CELLS, _FETCHED_BOX_CELLS = 1 << 20, 1 << 16
_MAX_BYTES = 1 << 28  # of decoded groups at a time
_MAX_COPIED = 1 << 30  # cells in one launch
_PADDING = 512  # bytes for each group, to align its values and mask


class _Places(NamedTuple):
    """Where boxes lie in memories, counted in cells, with a stride for each axis of the array."""

    memories: Array  # their numbers
    offsets: Array
    strides: Array


def read_regions(
    origin: DeviceStream, wanted: Sequence[Regions], out: Any, threads: int, progress: Progress
) -> Any:
    """`out` is a list with an output for each, or one output with a row for each."""
    device, results = origin.device, [(origin.stream.header, it.shape) for it in wanted]
    with ExitStack() as mappings:
        if out is None:
            with device.queue() as queue:
                outputs = new_targets(device, queue, results)
            out = new_tensors(outputs, results)
        else:
            with _renaming(r"key \1: "):
                outputs = given_targets(device, results, out, mappings)
        with _renaming(""):
            _Reader(origin, outputs, threads).read(wanted, progress)
        outputs.clear()  # a foreign buffer is unmapped only once nothing refers to it
    progress.report(1.0)
    return out


@contextmanager
def _renaming(name: str) -> Iterator[None]:
    """A batch's errors number its streams, and here there is only one."""
    try:
        yield
    except (Error, TypeError, ValueError) as error:
        if numbered := re.match(r"stream (\d+): ", message := str(error)):
            error.args = (numbered.expand(name) + message[numbered.end() :],)
        raise


class _Reader:
    def __init__(self, origin: DeviceStream, outputs: Sequence[Targets], threads: int) -> None:
        self._origin, self._outputs, self._threads = origin, outputs, threads
        self._header, self._device = origin.stream.header, origin.device
        self._memories: dict[Any, int] = {}
        self._cell_size = self._header.dtype.itemsize + 1
        self._room = min(_MAX_BYTES, self._device.limits.buffer)

    def read(self, wanted: Sequence[Regions], progress: Progress) -> None:
        total, done = sum(it.boxes for it in wanted), 0
        for portion in self._portions(wanted):
            slices = np.concatenate([wanted[n].slices(boxes) for n, boxes in portion])
            places = [self._places(wanted, portion, slices, kind) for kind in (0, 1)]
            stretch = progress.between(done / total, (done := done + len(slices)) / total)
            self._read(*_rising(slices, [it for it in places if it]), stretch)
        for memory in self._memories:
            memory.fence.advance()

    def _portions(self, wanted: Sequence[Regions]) -> Iterator[list[tuple[int, Array]]]:
        """Results' numbers, with some of their boxes. Outputs with and without masks stay apart."""
        portions: dict[bool, list[tuple[int, Array]]] = {}
        for number, regions in enumerate(wanted):
            first, *rest = regions.portions()
            if len(first):
                portions.setdefault(self._outputs[number][1] is None, []).append((number, first))
            yield from ([(number, it)] for it in rest)
        yield from portions.values()

    def _places(
        self, wanted: Sequence[Regions], portion: list[tuple[int, Array]], slices: Array, kind: int
    ) -> _Places | None:
        """Of the boxes' values, or with kind 1 their masks."""
        memories, offsets, long_strides = [], [], []
        for number, boxes in portion:
            if (output := self._outputs[number][kind]) is None:
                return None
            (memory, shape, steps, offset), regions = output, wanted[number]
            memories.append(
                np.full(len(boxes), self._memories.setdefault(memory, len(self._memories)))
            )
            offsets.append(np.full(len(boxes), offset))
            if regions.listed:
                for axis, at in zip(regions.listed, np.unravel_index(boxes, regions.listed_shape)):
                    offsets[-1] += at * steps[axis]
            own = [
                stride
                for axis, (length, stride) in enumerate(zip(shape, steps))
                if length > 1 and axis not in regions.listed
            ]
            long_strides += own * len(boxes)
        strides = np.zeros(slices.shape[:2], np.int64)
        strides[slices[..., COUNT] > 1] = long_strides
        return _Places(np.concatenate(memories), np.concatenate(offsets), strides)

    def _read(self, slices: Array, targets: list[_Places], progress: Progress) -> None:
        groups = self._groups(slices, targets)
        order = np.argsort(groups, kind="stable")
        members = np.split(order, np.flatnonzero(np.diff(groups[order])) + 1)
        for first, end, boxes in self._waves(slices, members):
            stretch = progress.between(first / len(members), end / len(members))
            self._read_wave(slices, targets, members[first:end], boxes, stretch)

    def _groups(self, slices: Array, targets: list[_Places]) -> Array:
        """A number for each box. One that the kernel could not reach is left alone."""
        origin, header = self._origin, self._header
        corner = slices[0, :, START] // header.part_shape
        tile = 0
        for place, count in zip(corner.tolist(), tile_counts(header.shape, header.part_shape)):
            tile = tile * count + place
        part, groups = origin.stream.part(tile * header.parts_per_tile), np.empty(len(slices), "i8")
        each = _BOX_CELLS if origin.memory or origin.stream.source.in_memory else _FETCHED_BOX_CELLS
        most = (self._room - _PADDING) // self._cell_size
        origin.stream.native.group_regions(part, slices, each, most, groups)
        for target, size in zip(targets, (header.dtype.itemsize, 1)):
            reaches = (slices[..., COUNT] - 1) * target.strides
            ends = [target.offsets + it(reaches, 0).sum(1) for it in (np.minimum, np.maximum)]
            cells = self._segment_sizes()[target.memories] // size
            crossing = np.flatnonzero(ends[0] // cells != ends[1] // cells)
            groups[crossing] = len(slices) + crossing
        return groups

    def _segment_sizes(self) -> Array:
        return np.array([it.segment_size for it in self._memories])

    def _waves(self, slices: Array, members: list[Array]) -> Iterator[tuple[int, int, list[Any]]]:
        """Runs of groups that fit the room together, with the ranges of each."""
        first, size, boxes = 0, 0, list[list[range]]()
        for number, its in enumerate(members):
            starts, counts, steps = slices[its].transpose(2, 0, 1)
            stops, is_alone = starts + (counts - 1) * steps + 1, len(its) == 1
            sides = starts.min(0), stops.max(0), steps[0] if is_alone else np.ones_like(steps[0])
            box = list(map(range, *(it.tolist() for it in sides)))
            own = 0 if is_alone else prod(map(len, box)) * self._cell_size + _PADDING
            if size + own > self._room:
                yield first, number, boxes
                first, size, boxes = number, 0, []
            size += own
            boxes.append(box)
        yield first, len(members), boxes

    def _read_wave(
        self,
        slices: Array,
        targets: list[_Places],
        members: list[Array],
        boxes: list[list[range]],
        progress: Progress,
    ) -> None:
        shapes = [tuple(map(len, box)) for box in boxes]
        shared = [number for number, its in enumerate(members) if len(its) > 1]
        header = self._header
        if len(targets) > 1 and header.fill is None:
            header = header._replace(fill=0)  # for the caller's mask to be cleared
        with self._device.queue() as queue:
            decoded = new_targets(self._device, queue, [(header, shapes[it]) for it in shared])
        outs = dict(zip(shared, decoded))
        for number, its in enumerate(members):
            if len(its) == 1:
                outs[number] = self._view(targets, int(its[0]), shapes[number])
        requests = [
            (self._origin, Selection(box, [False] * len(box), shape, False))
            for box, shape in zip(boxes, shapes)
        ]
        read_into(requests, [outs[it] for it in range(len(boxes))], self._threads, progress)
        if not shared:
            return
        chosen = np.concatenate([members[it] for it in shared])
        owners = np.repeat(np.arange(len(shared)), [len(members[it]) for it in shared])
        corners = np.array([[side.start for side in boxes[it]] for it in shared], np.int64)
        taken = slices[chosen]
        taken[..., START] -= corners[owners]
        for kind, target in enumerate(targets):
            sources = [source for it in decoded if (source := it[kind])]
            size = 1 if kind else header.dtype.itemsize
            self._copy(sources, size, owners, taken, _Places(*(it[chosen] for it in target)))

    def _view(self, targets: list[_Places], number: int, shape: tuple[int, ...]) -> Targets:
        """The output of one box."""
        memories = [*self._memories]
        values, *mask = (
            (memories[places[number]], shape, tuple(strides[number].tolist()), int(offsets[number]))
            for places, offsets, strides in targets
        )
        return values, mask[0] if mask else None

    def _copy(
        self, sources: list[Target], size: int, owners: Array, taken: Array, target: _Places
    ) -> None:
        """`taken` has each box's slices of its owner among the sources, which share one buffer."""
        (source, *_), _, steps, starts = zip(*sources)
        strides, offsets = (np.array(it, np.int64)[owners] for it in (steps, starts))
        offsets += (taken[..., START] * strides).sum(1)
        axes = np.stack([taken[..., COUNT], taken[..., STEP] * strides, target.strides], 2)
        axes = axes[:, (taken[..., COUNT] > 1).any(0)][:, ::-1]
        segments, placed = np.divmod(target.offsets, self._segment_sizes()[target.memories] // size)
        cells, memories = taken[..., COUNT].prod(1), [*self._memories]
        turns = np.stack([target.memories, segments, cells.cumsum() // _MAX_COPIED], 1)
        order = np.lexsort(turns.T)
        launches = []
        with self._device.queue() as queue:
            for its in np.split(order, np.flatnonzero(np.diff(turns[order], axis=0).any(1)) + 1):
                ends, (memory, segment, _) = cells[its].cumsum(), turns[its[0]]
                heads = np.stack([ends - cells[its], offsets[its], placed[its]], 1)
                records = np.hstack([heads, axes[its].reshape(len(its), -1)]).astype("<i4", "C")
                buffers = (
                    queue.upload(records),
                    source.segments[0],
                    memories[memory].segments[segment],
                )
                total = int(ends[-1])
                groups, arguments = -(-total // GATHER_LANES), (len(its), axes.shape[1], total)
                launches.append(Launch(gather_kernel(size), groups, buffers, arguments))
            queue.run([launches])


def _rising(slices: Array, targets: list[_Places]) -> tuple[Array, list[_Places]]:
    """The same cells and places, with no step below zero."""
    back = (slices[..., COUNT] - 1) * (falls := slices[..., STEP] < 0)
    slices[..., START] += back * slices[..., STEP]
    slices[..., STEP] = abs(slices[..., STEP])
    return slices, [
        _Places(memories, offsets + (back * strides).sum(1), np.where(falls, -strides, strides))
        for memories, offsets, strides in targets
    ]
