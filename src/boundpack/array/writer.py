"""Hands an array and its options to the native encoder, on the host or on a device."""

import io
from math import prod
from typing import TYPE_CHECKING, Any, BinaryIO, cast

import numpy as np

from .. import _native
from .._util.boxes import whole
from .inputs import Input
from .job import job_of
from .options import Options
from .placement import Placed, encoder, placed

if TYPE_CHECKING:
    from .learned.bands import ValueCoder

_ONE_CALL_BYTES = 1 << 25  # up to here a second copy of the stream costs less than the steps do


def stream_of(x: Any, options: Options) -> bytes:
    return stream_from(placed(x, options), options)


def stream_from(it: Placed, options: Options) -> bytes:
    source, device = it
    if device:
        return cast(bytes, encoder().to_bytes(device, source, job_of(source, options)))
    assert isinstance(source, Input)
    small = source.is_array and prod(source.shape) * source.dtype.itemsize <= _ONE_CALL_BYTES
    if small or options.chunk:
        job = job_of(source, options)
        with np.errstate(under="ignore"):
            return cast(bytes, _native.compress(job, source.read(whole(source.shape))))
    buffer = io.BytesIO()
    _write(it, options, buffer)
    return buffer.getvalue()


def write_stream(
    x: Any, options: Options, file: BinaryIO, coder: "ValueCoder | None" = None
) -> None:
    """`file` must be empty and seekable. `coder` stands in for the options' model."""
    _write(placed(x, options, bool(coder)), options, file, coder)


def _write(it: Placed, options: Options, file: BinaryIO, coder: "ValueCoder | None" = None) -> None:
    source, device = it
    job = job_of(source, options, coder)
    with np.errstate(under="ignore"):
        if device:
            size = encoder().write(device, source, job, file)
        else:
            assert isinstance(source, Input)
            size = _native.write_stream(job, source.read_at, file)
    file.seek(size)
    file.truncate()
