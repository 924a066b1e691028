"""A compressed array that decodes only what is asked of it."""

import copy
from collections.abc import Iterable, Sequence
from contextlib import closing
from functools import cache
from math import prod
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from .._util.boxes import Shape
from .._util.device_names import DeviceLike
from .._util.dtypes import Array, DType
from .._util.progress import Callback, Progress
from .._util.sources import Landmarks, SourceLike, location_of, open_source
from .._util.workers import thread_count
from ..errors import Error
from ..operands import array_of
from ..outputs.devices import gpu_named
from ..outputs.limits import hold_to_limit, output_limit
from . import cpu
from .landmarks import find_landmarks
from .overview import read_overview
from .regions import Regions
from .selection import Selection, select
from .stream import Stream

if TYPE_CHECKING:
    from ..gpu.device import Device, DeviceMemory
    from .gpu.device_stream import DeviceStream
    from .learned.model import Model, Models


class CompressedArray:
    """What `open` and `upload` return. Index it as a NumPy array, from any number of threads."""

    def __init__(
        self,
        source: SourceLike,
        *,
        device: DeviceLike = "cpu",
        model: "Models | None" = None,
        threads: int | None = None,
        max_output_bytes: int | None = None,
        progress: Callback | None = None,
    ) -> None:
        self._progress, self._device = progress, gpu_named(device)
        self._threads = thread_count(threads)
        self._limit = _output_limit(max_output_bytes, self._device)
        self._models = given_models(model)
        self._open(source)

    @classmethod
    def _resident(cls, memory: "DeviceMemory", size: int, threads: int) -> Self:
        """Of a stream that has just been encoded there."""
        self, device = object.__new__(cls), memory.device
        self._progress, self._device, self._threads = None, device, threads
        self._limit, self._models = _output_limit(None, device), []
        self._is_closed, self._owns_source, self._location = False, True, None
        self._source = _gpu().DeviceSource(memory, size)
        self._use(stream := Stream(self._source, (), self._limit, outlives_source=True))
        self._origin = _gpu().DeviceStream.resident(stream, memory)
        return self

    def _another(self, source: SourceLike) -> Self:
        """With this one's options, which take longer to work out than a small stream to open."""
        other = object.__new__(type(self))
        other._progress, other._device, other._threads = self._progress, self._device, self._threads
        other._limit, other._models = self._limit, self._models
        other._open(source)
        return other

    def _open(self, source: SourceLike) -> None:
        self._is_closed = False
        self._origin: DeviceStream | None = None
        self._source, self._owns_source = open_source(source), True
        self._location = location_of(source)
        try:
            self._use(Stream(self._source, self._models, self._limit))
            self._source.spare_descriptor(self._landmarks)
        except BaseException:
            self._source.close()
            raise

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
    def fill_value(self) -> Any:
        """Of a masked array; None for any other."""
        return self._header.fill_value

    @property
    def device(self) -> str:
        """Where reads are decoded: "cpu", or such as "cuda:0"."""
        return self._device.name if self._device else "cpu"

    @property
    def bytes_read(self) -> int:
        """How much of the stream has been read so far."""
        return self._stream.bytes_read

    @property
    def stream_size(self) -> int:
        """In bytes."""
        return self._source.size

    def stream_bytes(self) -> bytes:
        """The whole stream, as `compress` returns it."""
        _, origin = self._opened()
        if origin and origin.memory:
            return origin.memory.read(0, self.stream_size).tobytes()
        return self._source.read([(0, self.stream_size)]).tobytes()

    def read(self, key: Any = ..., out: Any = None, *, progress: Callback | None = None) -> Any:
        """Decodes `self[key]`, into `out` if that is given."""
        stream, origin = self._opened()
        selection = None if key is ... else select(key, self.shape)
        reporter = Progress(self._progress if progress is None else progress)
        if out is None:
            shape = self.shape if selection is None else selection.shape
            hold_to_limit(self._result_size(shape), self._limit)
        parsed = stream.native.parts_parsed
        if selection is not None and selection.lists:
            outs = None if out is None else [out]
            result = self._read_regions([Regions.of(selection)], outs, reporter)[0]
        elif origin is None:
            result = cpu.read_one(stream, selection, out, self._threads, reporter)
            result = result[()] if selection and selection.scalar and out is None else result
        else:
            result = _gpu().read_one((origin, selection), out, self._threads, reporter)
        _require_one_version(stream, parsed)
        return result

    def read_many(
        self, keys: Iterable[Any], out: Any = None, *, progress: Callback | None = None
    ) -> Any:
        """Decodes `self[key]` for each key, and returns a list of the results.

        What the keys share is fetched and decoded once. `out` is one array with a row for each
        key, or a list with an output for each; it is then returned instead. The limit on a read's
        size holds for the results together.
        """
        stream, origin = self._opened()
        selections = _selections(keys, self.shape)
        reporter = Progress(self._progress if progress is None else progress)
        is_stack = out is not None and not isinstance(out, list)
        if out is None:
            hold_to_limit(sum(self._result_size(it.shape) for it in selections), self._limit)
        elif is_stack:
            _require_stack(out, selections)
        else:
            _require_outputs(out, len(selections), "key")
        if not selections:
            reporter.report(1.0)
            return [] if out is None else out
        parsed = stream.native.parts_parsed
        if is_stack and not any(it.lists for it in selections):
            results = self._read_regions([Regions.stacked(selections)], [out], reporter)
        else:
            results = self._read_regions(list(map(Regions.of, selections)), out, reporter)
        _require_one_version(stream, parsed)
        if out is not None:
            return out
        return [it[()] if its.scalar and not origin else it for it, its in zip(results, selections)]

    def overview(
        self,
        level: int,
        axes: int | Sequence[int] | None = None,
        *,
        region: Any = ...,
        missing: Any = (),
        progress: Callback | None = None,
    ) -> Any:
        """Shrinks every axis, or those named, by `2**level`, rounding up.

        The result is a smoothed picture under no bound: a NumPy array of floats, complex numbers or
        times. Cells that are masked, not finite or among the `missing` values count for nothing,
        and a block that has no others is NaN or NaT, and masked if the array is. Kept values other
        than zero enter no mean, and show where a block has nothing to average. `region` indexes
        the overview with integers and slices, and only what it needs is read.
        """
        stream, origin = self._opened()
        if origin is not None:
            raise ValueError(f"overviews are made on the CPU, but this is open on {self.device}")
        reporter = Progress(self._progress if progress is None else progress)
        parsed = stream.native.parts_parsed
        result = read_overview(
            stream, level, axes, region, missing, self._threads, self._limit, reporter
        )
        _require_one_version(stream, parsed)
        return result

    def __getitem__(self, key: Any) -> Any:
        return self.read(key)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a 0-d array has no length")
        return self.shape[0]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("a compressed array cannot be viewed without a copy")
        # A masked array, for the callers that keep subclasses; np.asarray drops the mask itself.
        return np.asanyarray(array_of(self.read(), "the array"), dtype)

    def __repr__(self) -> str:
        return f"<CompressedArray shape={self.shape} dtype={self.dtype}>"

    def __reduce__(self) -> tuple[Any, ...]:
        """The copy holds the stream's bytes, or reads this very stream at its path or URL."""
        self._opened()
        source = self._source
        if not self._location and (self._device or not source.in_memory):
            raise TypeError("to be pickled, an array must be opened from a path, a URL or bytes")
        options: dict[str, Any] = {"device": self.device, "model": self._models}
        options |= {"threads": self._threads, "max_output_bytes": self._limit}
        if not self._location:
            return _reopened, (source.read([(0, source.size)]).tobytes(), None, options)
        return _reopened, (self._location, tuple(self._landmarks()), options)

    def __copy__(self) -> Self:
        """It reads from this one's source, for as long as that is open."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), _owns_source=False)
        return twin

    def close(self) -> None:
        """Closes the file, unless it came open, and frees what was uploaded."""
        self._is_closed, self._origin = True, None
        if self._owns_source:
            self._stream.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _opened(self) -> "tuple[Stream, DeviceStream | None]":
        origin = self._origin
        if self._is_closed:
            raise ValueError("the array is closed")
        return self._stream, origin

    def _read_regions(self, wanted: list[Regions], out: Any, progress: Progress) -> Any:
        stream, origin = self._opened()
        if origin is None:
            return cpu.read_regions(stream, wanted, out, self._threads, progress)
        from .gpu.gather import read_regions

        return read_regions(origin, wanted, out, self._threads, progress)

    def _landmarks(self) -> Landmarks:
        """This array keeps to them too, so that it and its copies never differ."""
        if (landmarks := (source := self._source).landmarks) is None:
            landmarks = find_landmarks(source, self._header)
            source.require_unchanged(reread=True)
            source.hold_to(landmarks)
        return landmarks

    def _result_size(self, shape: Shape) -> int:
        header = self._header
        return prod(shape) * (header.dtype.itemsize + (header.fill is not None))

    def _use(self, stream: Stream) -> None:
        self._header = stream.header
        self._stream = stream
        self._origin = _gpu().DeviceStream(stream, self._device) if self._device else None

    def _load(self, outlives_source: bool = False) -> Stream:
        """Reads the whole source, just once, and closes it."""
        with closing(self._source) as source:
            data = source.read([(0, source.size)])
        # A device gets a copy of its own, but the CPU would see the caller change these bytes.
        self._source = open_source(data.copy() if source.in_memory and not self._device else data)
        self._use(stream := Stream(self._source, self._models, self._limit, outlives_source))
        return stream

    def _upload(self) -> None:
        stream = self._load(outlives_source=self._device is not None)
        stream.verify(self._threads)
        if self._device:
            self._origin = _gpu().DeviceStream.uploaded(stream, self._device, self._threads)
            if self._location:
                self._landmarks()
            self._source.close()
        self._source.bytes_read += self._source.size - stream.bytes_read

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


class _Unavailable(CompressedArray):
    """Raises at first use. A pool hangs if one of its tasks or results cannot be unpickled."""

    def __init__(self, error: Exception) -> None:
        self._error = error

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or not name.startswith("_"):
            raise AttributeError(name)
        raise copy.copy(self._error)

    def __repr__(self) -> str:
        return f"<CompressedArray, unavailable: {self._error}>"

    def close(self) -> None:
        pass


def _reopened(
    source: str | bytes, landmarks: tuple[Any, ...] | None, options: dict[str, Any]
) -> CompressedArray:
    """Pickles name this function."""
    try:
        opened = open_source(source)
        if landmarks:
            opened.hold_to(Landmarks(*landmarks))
        array = CompressedArray(opened, **options)  # type: ignore[arg-type]
    except (Error, OSError) as error:
        return _Unavailable(error)
    array._location = location_of(source)
    return array


def _selections(keys: Iterable[Any], shape: Shape) -> list[Selection]:
    if isinstance(keys, str | bytes) or not np.iterable(keys):
        raise TypeError(f"read_many takes a list of keys, not {keys!r}; for one key, use read")
    if getattr(keys, "ndim", None) == 1 and hasattr(keys, "tolist") and not np.ma.is_masked(keys):
        keys = keys.tolist()
    selections: list[Selection] = []
    for key in keys:
        try:
            selections.append(select(key, shape))
        except (IndexError, TypeError, ValueError) as error:
            error.args = (f"key {len(selections)}: {error}",)
            raise
    return selections


def _require_stack(out: Any, selections: list[Selection]) -> None:
    for number, (_, _, shape, *_) in enumerate(selections):
        if shape != selections[0].shape:
            raise ValueError(
                f"key {number} takes shape {shape}, but key 0 takes {selections[0].shape}: for "
                "unlike shapes, out must be a list of outputs, or None"
            )
    given = getattr(out[0] if isinstance(out, tuple) and out else out, "shape", None)
    if given is not None and tuple(given[:1]) != (len(selections),):
        raise ValueError(
            f"out must have a row for each of {len(selections)} keys, not shape {tuple(given)}"
        )


def _require_outputs(out: list[Any], count: int, each: str) -> None:
    if len(out) != count:
        raise ValueError(f"out must list {count} outputs, not {len(out)}")
    if any(its is None for its in out):
        raise TypeError(f"out must list an output for each {each}, not None")


def _require_one_version(stream: Stream, parsed_before: int) -> None:
    """A part's checksums do not say which stream it is of, so a new part has its source checked."""
    source = stream.source
    if (
        not source.in_memory
        and stream.header.all_parts > 1
        and stream.native.parts_parsed > parsed_before
    ):
        source.require_unchanged()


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
    limit = _output_limit(max_output_bytes, device)
    if out is None:
        sizes = [array._result_size(array._header.shape) for array in arrays]
        hold_to_limit(sum(sizes), limit)
        for size, array in zip(sizes, arrays):
            hold_to_limit(size, array._limit)
    elif isinstance(out, list):
        _require_outputs(out, len(arrays), "stream")
    if not arrays:
        progress.report(1.0)
        return [] if out is None else out
    streams = [stream for stream, _ in opened]
    parsed = [(it, it.native.parts_parsed) for it in streams if not it.source.in_memory]
    if device is None:
        results = cpu.read_many(streams, out, count, progress)
    else:
        results = _gpu().read_many([(it, None) for _, it in opened], out, count, progress)
    for stream, before in parsed:
        _require_one_version(stream, before)
    return results


@cache
def _gpu() -> Any:
    """The GPU decoder, which loads on first use."""
    from .gpu import decode

    return decode


def given_models(models: "Models | None") -> "list[Model]":
    if models is None or (isinstance(models, list) and not models):
        return []
    from .learned.model import as_models

    return as_models(models)


def _output_limit(max_output_bytes: int | None, device: "Device | None") -> int | None:
    return output_limit(max_output_bytes, device.capacity if device else 0)
