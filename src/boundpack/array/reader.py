"""A compressed array that decodes only what is asked of it."""

import itertools
import os
from math import prod
from numbers import Real
from typing import Any, Self

import numpy as np

from ..errors import LimitError
from ..progress import Callback, Progress
from ..sources import SourceLike, open_source
from ..workers import Workers, thread_count
from .boxes import Shape, as_key
from .dtypes import Array, DType, Number, from_pattern, patterns, working_type
from .selection import Selection, select, shares
from .stored import StoredPart
from .stream import Stream


class CompressedArray:
    """What `boundpack.open` returns. Index it as a NumPy array, from any number of threads."""

    def __init__(
        self,
        source: SourceLike,
        *,
        threads: int | None = None,
        max_output_bytes: int | None = None,
        progress: Callback | None = None,
    ) -> None:
        self._progress = progress
        self._threads = thread_count(threads)
        self._limit = _output_limit(max_output_bytes)
        self._source = open_source(source)
        try:
            self._stream: Stream | None = Stream(self._source)
        except BaseException:
            self._source.close()
            raise
        self._header = self._stream.header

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
        fill = self._header.fill
        return None if fill is None else from_pattern(fill, working_type(self.dtype))

    @property
    def bytes_read(self) -> int:
        """How much of the stream has been read so far."""
        return self._source.bytes_read

    def read(
        self, key: Any = ..., out: Array | None = None, progress: Callback | None = None
    ) -> Any:
        """Decodes `self[key]`, into `out` if that is given."""
        if (stream := self._stream) is None:
            raise ValueError("the array is closed")
        selection = select(key, self.shape)
        reporter = Progress(self._progress if progress is None else progress)
        result = self._allocate(selection.shape) if out is None else self._checked(out, selection)
        data = np.asarray(result).view(working_type(self.dtype))
        mask = None if self._header.fill is None else _own_mask(result)
        if data.size:
            target = data if data.flags.aligned else np.empty_like(data)
            aligned_mask = None if mask is None else selection.align(mask)
            self._decode(stream, selection, selection.align(target), aligned_mask, reporter)
            if not self.dtype.isnative:
                patterns(target).byteswap(inplace=True)
            if target is not data:
                data[...] = target
        reporter.report(1.0)
        return result[()] if selection.scalar and out is None else result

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
        """Closes the file, unless it came open."""
        self._stream = None
        self._source.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _allocate(self, shape: Shape) -> Array:
        fill = self.fill_value
        size = prod(shape) * (self.dtype.itemsize + (fill is not None))
        if self._limit is not None and size > self._limit:
            raise LimitError(
                f"the result would take {size:,} bytes, past the limit of {self._limit:,}: "
                "read a region, pass out=, or raise max_output_bytes"
            )
        data = np.empty(shape, self.dtype)
        if fill is None:
            return data
        return np.ma.MaskedArray(data, np.empty(shape, bool), fill_value=fill, shrink=False)

    def _checked(self, out: Array, selection: Selection) -> Array:
        if not isinstance(out, np.ndarray):
            raise TypeError(f"out must be a NumPy array, not {type(out).__name__}")
        if (out.shape, out.dtype) != (selection.shape, self.dtype):
            raise ValueError(
                f"out must have shape {selection.shape} and dtype {self.dtype}, "
                f"not {out.shape} and {out.dtype}"
            )
        if not out.flags.writeable:
            raise ValueError("out is read-only")
        if self._header.fill is not None and not isinstance(out, np.ma.MaskedArray):
            raise TypeError("the stream holds a masked array, so out must be one too")
        if hasattr(out, "mask"):
            masked: Any = out
            masked.unshare_mask()
            _own_mask(masked)[...] = False
            if self.fill_value is not None:
                masked.fill_value = self.fill_value
        return out

    def _decode(
        self,
        stream: Stream,
        selection: Selection,
        out: Array,
        mask: Array | None,
        progress: Progress,
    ) -> None:
        header = self._header
        per_axis = list(map(shares, selection.ranges, header.part_shape))
        total, counts = prod(map(len, per_axis)), header.part_counts
        with Workers(self._threads) as workers:
            for done, sides in enumerate(itertools.product(*per_axis)):
                number = 0
                for side, count in zip(sides, counts):
                    number = number * count + side.part
                part, taken = stream.part(number), [side.taken for side in sides]
                placed = as_key(side.placed for side in sides)
                part_mask = None if mask is None else mask[placed]
                stretch = progress.between(done / total, (done + 1) / total)
                if isinstance(part, StoredPart):
                    part.read(taken, out[placed], part_mask)
                else:
                    part.read(taken, out[placed], part_mask, workers, stretch)
                stretch.report(1.0)


def _own_mask(array: Any) -> Array:
    """A masked array's mask, with a flag for each cell."""
    if array.mask is np.ma.nomask:
        array.mask = False
    mask: Array = array.mask
    return mask


def _output_limit(max_output_bytes: int | None) -> int | None:
    """By default, the machine's memory."""
    if max_output_bytes is None:
        known = "SC_PHYS_PAGES" in getattr(os, "sysconf_names", ())
        return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if known else None
    if not isinstance(max_output_bytes, Real):
        raise TypeError(f"max_output_bytes must be a number, not {max_output_bytes!r}")
    if not max_output_bytes >= 0:
        raise ValueError(f"max_output_bytes must not be negative, not {max_output_bytes}")
    return max_output_bytes
