"""Where a tensor's cells lie in its memory, and the arithmetic of views."""

import operator
from math import prod
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from .._util.arguments import integer
from .._util.bfloat16 import bfloat16, is_bfloat16

Shape = tuple[int, ...]
DType = np.dtype[Any]

MAX_AXES = 32
_CODES = "efdFDbhilqBHILQ?mM"  # NumPy's letters for the types, which leave out long doubles


def cell_type(dtype: Any) -> DType:
    found: DType = bfloat16() if isinstance(dtype, str) and dtype == "bfloat16" else np.dtype(dtype)
    if dtype is None or not (is_bfloat16(found) or (found.char in _CODES and found.kind != "V")):
        raise TypeError(
            "a tensor holds float16 to float64, bfloat16, complex numbers, integers, bool or "
            f"times, not {dtype}"
        )
    if not found.isnative:
        raise TypeError(f"a tensor's cells are in the machine's byte order, and {found} is not")
    return found if is_bfloat16(found) else np.dtype(found.str)


def whole_number(name: str, value: Any, least: int = 0) -> int:
    if not least <= (number := integer(name, value)) < 1 << 63:
        raise ValueError(f"{name} must be from {least} to 2^63, not {number}")
    return number


def in_cells(name: str, size: Any, dtype: DType, least: int = 0) -> int:
    cells, rest = divmod(whole_number(name, size, least), dtype.itemsize)
    if rest:
        raise ValueError(
            f"{name} must be a multiple of {dtype}'s {dtype.itemsize} bytes, not {size}"
        )
    return cells


def as_shape(shape: Any, least: int = 0) -> Shape:
    lengths = tuple(
        whole_number("a length", n, least) for n in (shape if np.iterable(shape) else [shape])
    )
    if len(lengths) > MAX_AXES:
        raise ValueError(f"a tensor has at most {MAX_AXES} axes, not {len(lengths)}")
    if prod(filter(None, lengths)) >= 1 << 60:
        raise ValueError(f"shape {lengths} is impossibly large")
    return lengths


class Walk(NamedTuple):
    """What one axis of a view takes from the tensor that it was indexed from."""

    axis: int | None  # None for a new one
    taken: range


class Layout(NamedTuple):
    """The offset of the first cell and the strides count cells, not bytes."""

    dtype: DType
    shape: Shape
    strides: tuple[int, ...]
    offset: int = 0

    @classmethod
    def dense(cls, dtype: DType, shape: Shape, offset: int = 0) -> Self:
        strides = tuple([prod(shape[axis + 1 :]) for axis in range(len(shape))])
        return cls(dtype, shape, strides, offset)

    @classmethod
    def parse(cls, dtype: Any, shape: Any, strides: Any = None, offset: Any = 0) -> Self:
        """From what a user gives, in bytes."""
        dtype, shape = cell_type(dtype), as_shape(shape)
        dense = cls.dense(dtype, shape, in_cells("the offset", offset, dtype))
        if strides is None:
            return dense
        steps = tuple(in_cells("a stride", it, dtype, least=-(1 << 62)) for it in strides)
        if len(steps) != len(shape):
            raise ValueError(f"shape {shape} needs {len(shape)} strides, not {len(steps)}")
        return dense._replace(strides=steps)

    @property
    def plain(self) -> Self:
        """With integers in place of the types that CuPy lacks."""
        if is_bfloat16(self.dtype):
            return self._replace(dtype=np.dtype(np.uint16))
        return self._replace(dtype=np.dtype(np.int64)) if self.dtype.kind in "mM" else self

    @property
    def span(self) -> range:
        """From the lowest cell to the highest."""
        if 0 in self.shape:
            return range(self.offset, self.offset)
        reaches = [(length - 1) * stride for length, stride in zip(self.shape, self.strides)]
        below, above = sum(r for r in reaches if r < 0), sum(r for r in reaches if r > 0)
        return range(self.offset + below, self.offset + above + 1)

    @property
    def byte_span(self) -> range:
        span, size = self.span, self.dtype.itemsize
        return range(span.start * size, span.stop * size)

    @property
    def byte_strides(self) -> tuple[int, ...]:
        return tuple([stride * self.dtype.itemsize for stride in self.strides])

    def is_dense(self, first_axis: int = 0) -> bool:
        """In C order with no gaps, from that axis on."""
        dense = self.dense(self.dtype, self.shape).strides
        pairs = list(zip(self.shape, self.strides, dense))[first_axis:]
        return 0 in self.shape or all(n == 1 or stride == its for n, stride, its in pairs)

    def over(self, data: NDArray[np.uint8], start: int) -> NDArray[Any]:
        """The cells, in bytes that begin at `start` in the memory."""
        if 0 in self.shape:
            return data[:0].view(self.dtype).reshape(self.shape)
        first = self.offset * self.dtype.itemsize - start
        span = self.byte_span
        assert start <= span.start and span.stop <= start + len(data)
        corner = data[first : first + self.dtype.itemsize].view(self.dtype)
        return np.lib.stride_tricks.as_strided(corner, self.shape, self.byte_strides)

    def indexed(self, key: Any) -> tuple[Self, list[Walk], Shape]:
        """The view, its axes, and the index of its first cell."""
        entries = list(key) if isinstance(key, tuple) else [key]
        given = sum(it is not None and it is not ... for it in entries)
        ellipses = [place for place, it in enumerate(entries) if it is ...]
        if given > len(self.shape) or len(ellipses) > 1:
            raise IndexError(f"too many indices for shape {self.shape}")
        rest = (*ellipses, len(entries))[0]
        entries[rest : rest + 1] = [slice(None)] * (len(self.shape) - given)
        walks, first = list[Walk](), list[int]()
        for entry in entries:
            if entry is None:
                walks.append(Walk(None, range(1)))
                continue
            whole = range(self.shape[len(first)])
            if isinstance(entry, slice):
                taken = whole[entry] or range(0)
                walks.append(
                    Walk(len(first), taken if len(taken) != 1 else range(taken[0], taken[0] + 1))
                )
                first.append(taken.start)
            elif isinstance(entry, bool) or not isinstance(entry, int | np.integer):
                raise IndexError(
                    f"only integers, slices, '...' and None give a view, not {entry!r}"
                )
            elif -len(whole) <= entry < len(whole):
                first.append(whole[entry])
            else:
                raise IndexError(f"index {entry} is out of bounds for a length of {len(whole)}")
        shape = as_shape([len(it.taken) for it in walks])
        strides = tuple(0 if axis is None else self.strides[axis] * it.step for axis, it in walks)
        offset = self.offset + (0 not in shape) * sum(map(operator.mul, first, self.strides))
        return self._replace(shape=shape, strides=strides, offset=offset), walks, tuple(first)

    def reshaped(self, wanted: Any) -> Self:
        """Of the same cells in the same order. One length may be -1."""
        shape, cells = as_shape(wanted, least=-1), prod(self.shape)
        if shape.count(-1) == 1 and (known := -prod(shape)):
            shape = tuple(cells // known if n < 0 else n for n in shape)
        if -1 in shape or prod(shape) != cells:
            raise ValueError(f"shape {wanted} does not have the {cells} cells of {self.shape}")
        if self.is_dense():
            return self.dense(self.dtype, shape, self.offset)
        runs: list[list[int]] = []  # of evenly spaced cells: length and stride
        for length, stride in zip(self.shape, self.strides):
            if runs and runs[-1][1] == length * stride:
                runs[-1] = [runs[-1][0] * length, stride]
            elif length > 1:
                runs.append([length, stride])
        strides = []
        for length in reversed(shape):
            if length > 1 and runs[-1][0] == 1:
                runs.pop()
            if runs[-1][0] % length:
                raise ValueError(f"cells with gaps cannot take shape {shape} without a copy")
            strides.append(runs[-1][1])
            runs[-1] = [runs[-1][0] // length, runs[-1][1] * length]
        return self._replace(shape=shape, strides=tuple(reversed(strides)))


def layout_at(address: int, array: Any) -> Layout:
    """Of a NumPy or CuPy array, with its lowest cell at the offset 0."""
    if array.size and address % array.dtype.itemsize:
        raise ValueError(f"the array is not aligned to its {array.dtype}")
    strides = [stride if length > 1 else 0 for length, stride in zip(array.shape, array.strides)]
    layout = Layout.parse(array.dtype, array.shape, None if array.flags.c_contiguous else strides)
    return layout._replace(offset=-layout.span.start)
