"""Compresses many arrays in one call."""

from contextlib import suppress
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np

from .. import _native
from .._util.boxes import whole
from .._util.progress import Progress
from .._util.workers import Workers
from ..errors import DeviceError, naming_stream
from .inputs import Input
from .job import Job, job_of
from .named import has_own_terms, in_numbers
from .options import Options
from .placement import Placed, encoder, placed
from .writer import stream_from, stream_of

_MOST_FOR_A_THREAD = 1 << 20  # cells; a larger array keeps several busy by itself


def streams_of(arrays: Any, keywords: dict[str, Any]) -> list[bytes]:
    if isinstance(arrays, str | bytes) or not (np.iterable(arrays) or np.ndim(arrays)):
        raise TypeError("compress_many takes a list of arrays, or one array with a row for each")
    if not hasattr(arrays, "shape"):
        arrays = list(arrays)
    if any(map(has_own_terms, arrays if isinstance(arrays, list) else [arrays])):
        return _one_by_one(list(arrays), keywords)
    options = Options.parse(**keywords)
    items = _items(arrays, options)
    small = [n for n, it in enumerate(items) if _is_small(it, options)]
    streams = dict(zip(small, _compress_small(items, small, options)))
    rest = [number for number in range(len(items)) if number not in streams]
    # One array's launches leave most of a GPU idle.
    on_device = bool(rest) and all(items[number].device for number in rest)
    abreast = min(options.threads, len(rest), encoder().MAX_QUEUES) if on_device else 1
    own = replace(options, threads=options.threads // abreast, progress=Progress())

    def compress(number: int) -> bytes:
        with naming_stream(number, len(items), "array"):
            return stream_from(items[number], own)

    def compress_if_room(number: int) -> bytes:
        with suppress(DeviceError):  # such as too little memory; it is tried again alone
            return compress(number)
        return b""

    with Workers(abreast) as workers:
        progress = options.progress.between(len(small) / max(len(items), 1), 1)
        work = compress_if_room if abreast > 1 else compress
        streams |= zip(rest, workers.map(work, rest, progress))
    ordered = [streams[number] or compress(number) for number in range(len(items))]
    options.progress.report(1.0)
    return ordered


def _one_by_one(arrays: list[Any], keywords: dict[str, Any]) -> list[bytes]:
    def compress(number: int) -> bytes:
        with naming_stream(number, len(arrays), "array"):
            own = in_numbers(keywords | {"progress": None}, arrays[number])
            return stream_of(arrays[number], Options.parse(**own))

    return Workers().map(compress, range(len(arrays)), Progress(keywords.get("progress")))


def _items(arrays: Any, options: Options) -> list[Placed]:
    if hasattr(arrays, "shape") and not isinstance(
        (stack := placed(arrays, options)).source, Input
    ):
        return [Placed(row, stack.device) for row in stack.source.rows()]
    items, listed = [], list(arrays)
    for number, x in enumerate(listed):
        with naming_stream(number, len(listed), "array"):
            items.append(placed(x, options))
    return items


def _is_small(it: Placed, options: Options) -> bool:
    most = encoder().MOST_ON_HOST if it.device else _MOST_FOR_A_THREAD
    return prod(it.source.shape) <= most and not options.is_learned


def _compress_small(items: list[Placed], numbers: list[int], options: Options) -> list[bytes]:
    """The cores share them out. Those on a device come over together."""
    cells, kinds, jobs, on_devices = {}, dict[Any, int](), list[Job](), dict[Any, list[int]]()
    for number in numbers:
        source, device = items[number]
        with naming_stream(number, len(items), "array"):
            if kinds.setdefault((source.shape, source.dtype, source.fill), len(jobs)) == len(jobs):
                jobs.append(job_of(source, options))
            if isinstance(source, Input):
                cells[number] = source.read(whole(source.shape))
            else:
                on_devices.setdefault(device, []).append(number)
    for device, its in on_devices.items():
        cells |= zip(its, encoder().fetch(device, [items[number].source for number in its]))
    sources = [items[number].source for number in numbers]
    streams: list[bytes] = _native.compress_many(
        jobs,
        [kinds[it.shape, it.dtype, it.fill] for it in sources],
        [cells[number] for number in numbers],
        min(options.threads, 2**30),
        options.progress.between(0, len(numbers) / max(len(items), 1)).listener,
        lambda place: f"array {numbers[place]}: " * (len(items) > 1),
    )
    return streams
