"""The array to compress, read a part at a time."""

import mmap
from typing import Any

import numpy as np

from .._util.bfloat16 import is_bfloat16
from .._util.boxes import Box, Shape, as_key, shape_of
from .._util.dtypes import Array, DType, type_code, working_type
from ..operands import array_of, is_tensor


def declared_fill(variable: Any) -> Any:
    """A netCDF variable's fill value, which its slices carry only where they have masked cells."""
    names = ("_FillValue", "missing_value")
    for value in [*(getattr(variable, name, None) for name in names), variable.get_fill_value()]:
        if (values := np.asarray(value).ravel()).dtype.kind in "fiu" and values.size:
            return values[0]
    return None


def cell_of(fill: Any, dtype: DType) -> bytes:
    """The bytes of a fill value, cast to the dtype. With none, they are zeros."""
    type_code(dtype)
    with np.errstate(all="ignore"):
        return np.array(0 if fill is None else fill).astype(dtype.newbyteorder("=")).tobytes()


def _fill_of(masked: Array) -> Any:
    """NumPy has no default for bfloat16, and makes up three bytes."""
    if masked is np.ma.masked:
        return None
    unset = is_bfloat16(masked.dtype) and getattr(masked, "_fill_value", None) is None
    return 1e20 if unset else np.ma.asarray(masked).fill_value


class Input:
    def __init__(self, x: Any) -> None:
        sliceable = hasattr(x, "shape") and hasattr(x, "__getitem__")
        lazy = sliceable and isinstance(getattr(x, "dtype", None), np.dtype)
        self._array = (
            x
            if lazy and not (isinstance(x, np.generic) or is_tensor(x))
            else array_of(x, "the array")
        )
        self.shape: Shape = tuple(int(length) for length in self._array.shape)
        # What a reader hands out can differ from what it declares, as with packed netCDF.
        probe = self._array
        self.is_array = isinstance(probe, np.ndarray)
        self.is_in_memory = self.is_array and not isinstance(probe, np.memmap)
        if not self.is_array:
            probe = self._slice(tuple(slice(0, min(length, 1)) for length in self.shape))
        self.dtype: DType = self._array.dtype if probe is np.ma.masked else probe.dtype
        type_code(self.dtype)
        self.fill: bytes | None = None
        if hasattr(x, "set_auto_mask") and x.mask:
            self.fill = cell_of(declared_fill(x), self.dtype)
        elif hasattr(probe, "mask"):
            self.fill = cell_of(_fill_of(probe), self.dtype)

    def read(self, box: Box) -> tuple[Array, Array | None]:
        """The values, in the working type, and the mask if there is one."""
        self._release_pages()
        part = self._slice(box)
        if part.shape != shape_of(box):
            raise ValueError(f"a slice of shape {shape_of(box)} came back as {part.shape}")
        if self.fill is None and hasattr(part, "mask") and np.any(part.mask):
            raise ValueError("only some slices of the input are masked arrays")
        values = np.asarray(part).astype(self.dtype.newbyteorder("="), copy=False)
        mask = None if self.fill is None else np.ma.getmask(part)
        masked = mask is not None and mask is not np.ma.nomask
        return values.view(working_type(self.dtype)), np.asarray(mask) if masked else None

    def read_at(self, start: Shape, shape: Shape) -> tuple[Array, Array | None]:
        return self.read(tuple(slice(at, at + length) for at, length in zip(start, shape)))

    def _slice(self, box: Box) -> Array:
        key = box[0] if len(box) == 1 else box
        part = self._array[as_key(box) if isinstance(self._array, np.ndarray) else key]
        return array_of(part, "the array")

    def _release_pages(self) -> None:
        """Keeps what has been read of a mapped file from piling up in this process's memory."""
        owner = self._array
        if isinstance(owner, np.memmap) and owner.mode == "r" and hasattr(mmap, "MADV_DONTNEED"):
            while isinstance(owner, np.ndarray):
                owner = owner.base
            if isinstance(owner, mmap.mmap):
                owner.madvise(mmap.MADV_DONTNEED)
