"""Runs the native encoder on a device's queues, as many as its memory allows."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import cache, partial
from io import BytesIO
from math import prod
from typing import Any, BinaryIO, TypeVar

import numpy as np

from .... import _native
from ...._util.boxes import Shape, whole
from ...._util.dtypes import Array, working_type
from ....gpu.device import Device, DeviceMemory, OutOfMemoryError
from ...inputs import Input
from ...job import Job, part_shape
from .loading import load
from .resident import Resident

Source = Input | Resident
Result = TypeVar("Result")

# Cells. The encoder's trials would need all of so small a part on the host anyway.
MOST_ON_HOST = 1 << 17
MAX_QUEUES = 8  # whose usual parts just fill a large GPU
_SLAB_CELL_BYTES, _SLAB_SPARE = 9, 1 << 20  # a lattice's points and symbols, and its stream
_FETCHED_BYTES = 32 << 20  # at a time, since they are gathered on the device first


@cache
def require_compiler(device: Device) -> None:
    load(device.driver, "copies", "gather", (ord("u"), 4))


@contextmanager
def _writer(device: Device, queues: int, part_cells: int) -> Iterator[Any]:
    with device.queue():
        driver, slab = device.driver, _SLAB_CELL_BYTES * part_cells + _SLAB_SPARE
        with driver.streams(queues) as streams:
            loader = partial(load, driver)
            try:
                with closing(
                    _native.DeviceWriter(driver.native, loader, streams, slab, MOST_ON_HOST)
                ) as it:
                    yield it
            except _native.DriverFailure as failure:
                raise driver.error(int(str(failure))) from None


def _on_queues(device: Device, source: Source, job: Job, work: Callable[[Any], Result]) -> Result:
    part = part_shape(source.shape, source.dtype, job.part_size)
    parts = prod(-(-length // own) for length, own in zip(source.shape, part))
    queues = max(min(job.threads, parts, MAX_QUEUES), 1)
    while True:
        try:
            with _writer(device, queues, prod(part)) as writer:
                return work(writer)
        except OutOfMemoryError:
            if not (queues := queues // 2):
                raise


def _cells(source: Source) -> tuple[Any, bool]:
    """With whether they lie on the device. None of an array that is read box by box."""
    if isinstance(source, Resident):
        return source.cells, True
    return source.read(whole(source.shape)) if source.is_in_memory else None, False


def write(device: Device, source: Source, job: Job, file: BinaryIO) -> int:
    """Only the parts in hand take memory. Returns the stream's size."""
    read = source.read_at if isinstance(source, Input) else None
    return _on_queues(
        device, source, job, lambda it: int(it.write(job, *_cells(source), read, file))
    )


def to_bytes(device: Device, source: Source, job: Job) -> bytes:
    def at_once(writer: Any) -> bytes:
        writer.encode(job, *_cells(source))
        return bytes(writer.to_bytes(job.threads))

    if source.is_in_memory:
        with suppress(OutOfMemoryError):  # for the stream; without it there may be room
            return _on_queues(device, source, job, at_once)
    file = BytesIO()
    file.truncate(write(device, source, job, file))
    return file.getvalue()


def to_memory(device: Device, source: Source, job: Job) -> tuple[DeviceMemory, int]:
    """With the stream's size. The source must be in memory."""

    def work(writer: Any) -> tuple[DeviceMemory, int]:
        size = writer.encode(job, *_cells(source))
        with device.queue() as queue:
            memory = device.allocate(queue, size, recurring=True)
        writer.copy_to(device.driver.address_of(memory))
        return memory, size

    return _on_queues(device, source, job, work)


def fetch(device: Device, arrays: Sequence[Resident]) -> list[tuple[Array, Array | None]]:
    """Their values and masks, as an `Input` reads them. Those that are alike take one launch."""
    alike = defaultdict[tuple[Any, Shape, Shape], list[tuple[int, int, int]]](list)
    for number, it in enumerate(arrays):
        for place, (dtype, cells) in enumerate(zip((it.dtype, np.dtype(bool)), it.cells)):
            if cells:
                alike[dtype, it.shape, cells.strides].append((number, place, cells.address))
    found: list[list[Any]] = [[None, None] for _ in arrays]
    for (dtype, shape, strides), members in alike.items():
        stack = np.empty((len(members), *shape), working_type(dtype.newbyteorder("=")))
        _fill(stack, device, [address for *_, address in members], dtype, strides)
        for row, (number, place, _) in enumerate(members):
            found[number][place] = stack[row, ...]
    return [(values, mask) for values, mask in found]


def _fill(stack: Array, device: Device, addresses: list[int], dtype: Any, strides: Shape) -> None:
    size = dtype.itemsize // (1 + (dtype.kind == "c"))
    window = (*stack.shape[1:], dtype.itemsize // size), (*strides, size), size
    first, rows = 0, min(max(_FETCHED_BYTES // max(stack[:1].nbytes, 1), 1), len(stack))
    while first < len(stack):
        target = stack[first : first + rows].reshape(-1).view(np.uint8)
        try:
            with _writer(device, 1, 0) as writer:
                writer.fetch(addresses[first : first + rows], *window, target)
            first += rows
        except OutOfMemoryError:
            if not (rows := rows // 2):
                raise
