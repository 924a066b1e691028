"""A compressed array that decodes only what is asked of it."""

import copy
import os
from collections.abc import Sequence
from math import prod
from numbers import Real
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from ..errors import LimitError
from ..progress import Callback, Progress
from ..sources import SourceLike, open_source
from ..workers import thread_count
from . import host
from .boxes import Shape
from .dtypes import Array, DType, Number
from .selection import Selection, select
from .stream import Stream

if TYPE_CHECKING:
    from ..gpu.device import Device
    from .gpu.origin import Origin


class CompressedArray:
    """What `open` and `upload` return. Index it as a NumPy array, from any number of threads."""

    def __init__(
        self,
        source: SourceLike,
        *,
        device: str = "cpu",
        threads: int | None = None,
        max_output_bytes: int | None = None,
        progress: Callback | None = None,
    ) -> None:
        self._progress, self._device = progress, _open_device(device)
        self._threads = thread_count(threads)
        self._limit = _output_limit(max_output_bytes, self._device)
        self._source = open_source(source)
        try:
            stream = Stream(self._source)
        except BaseException:
            self._source.close()
            raise
        self._header = stream.header
        self._stream: Stream | None = stream
        self._origin: Origin | None = None
        if self._device:
            # The GPU decoder loads on first use.
            from .gpu import origin

            self._origin = origin.Origin(stream, self._device)

    @property
    def shape(self) -> Shape:
        return self._header.shape

    @property
    def dtype(self) -> DType:
        return self._header.dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def part_shape(self) -> Shape:
        """Reads that cover whole parts decode nothing twice."""
        return self._header.part_shape

    @property
    def fill_value(self) -> Number | None:
        """Of a masked array; None for any other."""
        return self._header.fill_value

    @property
    def device(self) -> str:
        """Where reads are decoded: "cpu", or such as "cuda:0"."""
        return self._device.name if self._device else "cpu"

    @property
    def bytes_read(self) -> int:
        """How much of the stream has been read so far."""
        return self._source.bytes_read

    def read(self, key: Any = ..., out: Any = None, progress: Callback | None = None) -> Any:
        """Decodes `self[key]`, into `out` if that is given."""
        stream, origin = self._opened()
        selection = select(key, self.shape)
        reporter = Progress(self._progress if progress is None else progress)
        if out is None:
            _hold_to_limit(self._result_size(selection), self._limit)
        if origin is None:
            result = host.read_one(stream, selection, out, self._threads, reporter)
            return result[()] if selection.scalar and out is None else result
        from .gpu import decode

        return decode.read_one(decode.Request(origin, selection), out, self._threads, reporter)

    def __getitem__(self, key: Any) -> Any:
        return self.read(key)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a 0-d array has no length")
        return self.shape[0]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("a compressed array cannot be viewed without a copy")
        return np.asarray(self.read(), dtype)

    def __repr__(self) -> str:
        return f"<CompressedArray shape={self.shape} dtype={self.dtype}>"

    def close(self) -> None:
        """Closes the file, unless it came open, and frees what was uploaded."""
        self._stream = self._origin = None
        self._source.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _opened(self) -> "tuple[Stream, Origin | None]":
        origin, stream = self._origin, self._stream
        if stream is None:
            raise ValueError("the array is closed")
        return stream, origin

    def _result_size(self, selection: Selection) -> int:
        return prod(selection.shape) * (self.dtype.itemsize + (self._header.fill is not None))

    def _upload(self) -> None:
        source = self._source
        if not self._device:
            self._source = open_source(source.read([(0, source.size)]).tobytes())
            source.close()
        self._stream = stream = Stream(self._source, remembered=None)
        for number in range(self._header.parts):
            stream.part(number).payload.fetch()
        if self._device:
            from .gpu.origin import Origin, upload_bytes

            memory = upload_bytes(source, self._device, self._threads)
            self._origin = Origin(stream, self._device, memory, verified=True)
            source.close()

    def _with(self, device: str, threads: int | None, max_output_bytes: int | None) -> Self:
        """For one read with the options that are given. It shares this one's source."""
        if device != self.device:
            raise ValueError(f"the array is open on {self.device}, so it cannot decode on {device}")
        if threads is None and max_output_bytes is None:
            return self
        changed = copy.copy(self)
        if threads is not None:
            changed._threads = thread_count(threads)
        if max_output_bytes is not None:
            changed._limit = _output_limit(max_output_bytes, self._device)
        return changed


def read_many(
    arrays: Sequence[CompressedArray],
    out: Any,
    threads: int | None,
    max_output_bytes: int | None,
    progress: Progress,
) -> Any:
    """All of each array. They must be on one device."""
    device, count = arrays[0]._device if arrays else None, thread_count(threads)
    opened = [array._opened() for array in arrays]
    selections = [select(..., array.shape) for array in arrays]
    limit = _output_limit(max_output_bytes, device)
    if out is None:
        _hold_to_limit(sum(map(CompressedArray._result_size, arrays, selections)), limit)
    elif isinstance(out, list) and len(out) != len(arrays):
        raise ValueError(f"out must list {len(arrays)} outputs, not {len(out)}")
    if not arrays:
        progress.report(1.0)
        return [] if out is None else out
    if device is None:
        return host.read_many([stream for stream, _ in opened], selections, out, count, progress)
    from .gpu import decode

    requests = [decode.Request(it, its) for (_, it), its in zip(opened, selections) if it]
    return decode.read_many(requests, out, count, progress)


def device_name(device: str) -> str:
    """In full, such as "cuda:0" for "cuda"."""
    return found.name if (found := _open_device(device)) else "cpu"


def _open_device(name: str) -> "Device | None":
    if not isinstance(name, str):
        raise TypeError(f"device must be a name such as 'cuda', not {name!r}")
    if name == "cpu":
        return None
    from ..gpu.catalogue import open_device

    return open_device(name)


def _hold_to_limit(size: int, limit: int | None) -> None:
    if limit is not None and size > limit:
        raise LimitError(
            f"the result would take {size:,} bytes, past the limit of {limit:,}: "
            "read a region, pass out=, or raise max_output_bytes"
        )


def _output_limit(max_output_bytes: int | None, device: "Device | None") -> int | None:
    """By default, the machine's memory, or the device's if that is more."""
    if max_output_bytes is None:
        if "SC_PHYS_PAGES" not in getattr(os, "sysconf_names", ()):
            return None
        memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        return max(memory, device.capacity if device else 0)
    if not isinstance(max_output_bytes, Real):
        raise TypeError(f"max_output_bytes must be a number, not {max_output_bytes!r}")
    if not max_output_bytes >= 0:
        raise ValueError(f"max_output_bytes must not be negative, not {max_output_bytes}")
    return max_output_bytes
