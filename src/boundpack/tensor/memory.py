"""The bytes behind a tensor, and where its cells lie in them."""

from abc import ABC, abstractmethod
from math import prod
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray


class Layout(NamedTuple):
    """The offset of the first cell and the strides count cells, not bytes."""

    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int = 0

    @classmethod
    def dense(cls, dtype: np.dtype[Any], shape: tuple[int, ...], offset: int = 0) -> Self:
        strides = tuple([prod(shape[axis + 1 :]) for axis in range(len(shape))])
        return cls(dtype, shape, strides, offset)

    @property
    def span(self) -> range:
        """From the lowest cell to the highest."""
        if 0 in self.shape:
            return range(self.offset, self.offset)
        reaches = [(length - 1) * stride for length, stride in zip(self.shape, self.strides)]
        below, above = sum(r for r in reaches if r < 0), sum(r for r in reaches if r > 0)
        return range(self.offset + below, self.offset + above + 1)


class Memory(ABC):
    @property
    @abstractmethod
    def device_name(self) -> str: ...

    @abstractmethod
    def read(self, start: int, stop: int) -> NDArray[np.uint8]:
        """A copy of some bytes in host memory."""

    @abstractmethod
    def export(self, layout: Layout) -> Any:
        """An array that shares this memory and speaks DLPack, or else a `BufferError`."""
