"""The array codec's public functions."""

import io
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal, Unpack

import numpy as np

from .._util.atomic import atomic_file
from .._util.device_names import DeviceLike
from .._util.progress import Callback, Progress
from .._util.sources import SourceLike
from ..errors import naming_stream
from ..outputs.devices import device_name, device_of
from .job import job_of
from .named import in_numbers
from .options import Keywords, Options
from .placement import encoder, placed
from .reader import CompressedArray, given_models, read_many
from .writer import stream_of, write_stream

if TYPE_CHECKING:
    from .learned.model import ModelLike, Models


def compress(
    x: Any,
    *,
    abs_error: Any = None,
    range_error: float | None = None,
    pointwise_error: float | None = None,
    rmse: float | None = None,
    psnr: float | None = None,
    max_bytes: int | None = None,
    per: int | str | Iterable[int | str] | None = None,
    thresholds: Any = (),
    keep: Any = (),
    rewritable: bool = False,
    effort: Literal["fast", "default", "best"] = "default",
    block_shape: Sequence[int] | None = None,
    read_shape: Sequence[int] | None = None,
    part_size: int | None = None,
    overviews: bool = False,
    model: "ModelLike | None" = None,
    embed_decoder: bool = False,
    device: DeviceLike | None = None,
    threads: int | None = None,
    progress: Callback | None = None,
) -> bytes:
    """Compresses an array under a bound. With none, or an error of 0, it is lossless.

    Args:
        x: Floats, complex numbers, integers, bools or times of any shape; a masked array keeps its
            mask.
        abs_error: The most that any value may change. An array that broadcasts to `x` gives each
            cell its own, and 0 keeps a cell exact.
        range_error: The same, as a share of the range of the values.
        pointwise_error: The same, as a share of each value. With `abs_error` too, the larger of the
            two holds.
        rmse: The most that the root of the mean squared error may be.
        psnr: The least that the peak signal-to-noise ratio may be, in dB over the range.
        max_bytes: The most that the stream may take.
        per: Axes along which `range_error` or `psnr` holds for each index, against that slice's own
            range.
        thresholds: Values that no cell crosses, reaches or leaves.
        keep: Values that come back exactly, and that no other cell decodes to. NaN and the
            infinities always do.
        rewritable: Whether `abs_error` must hold against the values first written, however often
            they are decoded, edited and compressed again.
        effort: "fast" gives up some size to encode sooner. "best" searches much longer, fits a
            small network, and under an error bound is never larger than "default".
        block_shape: The most that a block spans along each axis. Smaller blocks make regions
            cheaper and the stream larger.
        read_shape: The shape of the regions that will be read, such as a crop or a row. The
            encoder then weighs the time of such a read against the stream's size.
        part_size: The most values in a part. Parts are coded one by one, which bounds memory.
        overviews: Whether to store what makes `CompressedArray.overview` cheap from level 3 on,
            for at most 5% more bytes.
        model: One from `train` or `Model.from_rule`, or its path. Readers need it too, unless it
            is embedded.
        embed_decoder: Whether the stream carries its model, by default the shipped one, as a
            program that any reader can run.
        device: "cuda" or "cpu". By default a CUDA array is encoded where it lies, and any other on
            the CPU. The bytes do not depend on it.
        threads: By default, one for each core. The bytes do not depend on it.
        progress: Gets the fraction done. An exception from it cancels the work.
    """
    keywords = dict(locals())
    del keywords["x"]
    return stream_of(x, Options.parse(**in_numbers(keywords, x)))


def save(path: str | os.PathLike[str], x: Any, **options: Unpack[Keywords]) -> None:
    """Writes what `compress` would return to a file, which appears whole or not at all.

    `x` may be a memmap, an h5py or Zarr array, or anything else with a shape, a dtype and
    slicing. It is read one part at a time.
    """
    parsed = Options.parse(**in_numbers(dict(options), x))
    with atomic_file(path) as file:
        write_stream(x, parsed, file)


def compress_many(arrays: Any, **options: Unpack[Keywords]) -> list[bytes]:
    """Returns what `compress` would for each of a list of arrays, or for each row of one array.

    The arrays share the threads, and small ones on a GPU a single launch.
    """
    from .batches import streams_of

    return streams_of(arrays, dict(options))


def compress_to_device(x: Any, **options: Unpack[Keywords]) -> CompressedArray:
    """Encodes on CUDA and leaves the stream there, as if `upload` had got it from `compress`."""
    parsed = Options.parse(**in_numbers(dict(options), x))
    source, device = placed(x, replace(parsed, device=parsed.device or "cuda"))
    if device is None:
        raise ValueError("compress_to_device needs a CUDA device: for the CPU, use compress")
    job = job_of(source, parsed)
    if not source.is_in_memory:  # then it is read part by part
        return upload(encoder().to_bytes(device, source, job), device.name, threads=parsed.threads)
    memory, size = encoder().to_memory(device, source, job)
    return CompressedArray._resident(memory, size, parsed.threads)


def open(
    source: SourceLike,
    *,
    device: DeviceLike = "cpu",
    model: "Models | None" = None,
    threads: int | None = None,
    max_output_bytes: int | None = None,
    progress: Callback | None = None,
) -> CompressedArray:
    """Opens bytes, a path, a seekable binary file or an fsspec URL, to read regions from it.

    On "cpu" a read gives a NumPy array. On "cuda" or "wgpu" it gives a `Tensor` on that device.
    A read whose result would pass `max_output_bytes`, by default the machine's memory, raises
    `LimitError`. `progress` follows each read. `model` is the one that the stream was written
    with, if it needs one, or a list with that one among them.
    """
    return CompressedArray(
        source,
        device=device,
        model=model,
        threads=threads,
        max_output_bytes=max_output_bytes,
        progress=progress,
    )


def upload(
    blob: SourceLike,
    device: DeviceLike = "cuda",
    *,
    model: "Models | None" = None,
    threads: int | None = None,
    max_output_bytes: int | None = None,
    progress: Callback | None = None,
) -> CompressedArray:
    """Like `open`, but verifies the whole stream and copies it into the device's memory.

    It can then be decoded any number of times, whole or by region, without touching the source.
    """
    array = open(
        blob,
        device=device,
        model=model,
        threads=threads,
        max_output_bytes=max_output_bytes,
        progress=progress,
    )
    try:
        array._upload()
    except BaseException:
        array.close()
        raise
    return array


def decompress(
    blob: SourceLike | CompressedArray,
    out: Any = None,
    *,
    device: DeviceLike | None = None,
    model: "Models | None" = None,
    threads: int | None = None,
    max_output_bytes: int | None = None,
    progress: Callback | None = None,
) -> Any:
    """Decodes a whole stream, into `out` if that is given.

    It takes whatever `open` does, or an array that is open or uploaded. `device` is by default
    that of a `Tensor` given as `out`, or that array's, and otherwise "cpu".
    """
    device = device or device_of(out)
    if isinstance(blob, CompressedArray):
        with _opened([blob], device, model, threads, max_output_bytes) as (array,):
            return array.read(..., out, progress=progress)
    with CompressedArray(
        blob,
        device="cpu" if device is None else device,
        model=model,
        threads=threads,
        max_output_bytes=max_output_bytes,
    ) as array:
        return array.read(..., out, progress=progress)


def decompress_many(
    blobs: Iterable[SourceLike | CompressedArray],
    out: Any = None,
    *,
    device: DeviceLike | None = None,
    model: "Models | None" = None,
    threads: int | None = None,
    max_output_bytes: int | None = None,
    progress: Callback | None = None,
) -> Any:
    """Decodes many streams in one batch, and returns a list of the results.

    `out` is a list with an output for each stream, or one array with a row for each; it is then
    returned instead. `max_output_bytes` limits the results together.
    """
    single = (str, bytes, bytearray, memoryview, os.PathLike, io.IOBase, CompressedArray)
    if isinstance(blobs, single) or (isinstance(blobs, np.ndarray) and blobs.dtype == np.uint8):
        raise TypeError("decompress_many takes a list of streams; for one, use decompress")
    with _opened(list(blobs), device or device_of(out), model, threads, max_output_bytes) as arrays:
        return read_many(arrays, out, threads, max_output_bytes, Progress(progress))


@contextmanager
def _opened(
    blobs: Sequence[SourceLike | CompressedArray],
    device: DeviceLike | None,
    model: "Models | None",
    threads: int | None,
    max_output_bytes: int | None,
) -> Iterator[list[CompressedArray]]:
    """The streams on one device. Those that were open already stay so."""
    if device is None:
        name = next((it.device for it in blobs if isinstance(it, CompressedArray)), "cpu")
    else:
        name = device_name(device)
    arrays, ours, models = [], list[CompressedArray](), given_models(model)
    options: dict[str, Any] = {"threads": threads, "max_output_bytes": max_output_bytes}
    try:
        for number, blob in enumerate(blobs):
            if isinstance(blob, CompressedArray):
                if models and not set(models) <= set(blob._models):
                    raise ValueError("the array is open already: pass the model when opening it")
                arrays.append(blob._with(name, threads, max_output_bytes))
                continue
            try:
                array = (
                    ours[0]._another(blob)
                    if ours
                    else open(blob, device=name, model=models, **options)
                )
                ours.append(array)
                # There may be more streams than a process can have open files.
                if len(blobs) > 1 and not array._source.in_memory:
                    array._load()
            except Exception:
                with naming_stream(number, len(blobs)):
                    raise
            arrays.append(array)
        yield arrays
    finally:
        for array in ours:
            array.close()
