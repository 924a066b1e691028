"""An array on a device."""

from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .memory import Layout, Memory


class Tensor:
    """What decoding on a GPU returns. The cells are always in the device's own byte order.

    On CUDA, `torch.from_dlpack`, `cupy.from_dlpack` and `jax.numpy.from_dlpack` share its memory.
    `numpy.asarray` copies it to the host.
    """

    def __init__(
        self,
        memory: Memory,
        layout: Layout,
        *,
        mask: "Tensor | None" = None,
        fill_value: int | float | None = None,
        host_dtype: np.dtype[Any] | None = None,
    ) -> None:
        self._memory, self._layout = memory, layout
        self._mask, self._fill_value = mask, fill_value
        self._host_dtype = layout.dtype if host_dtype is None else host_dtype

    @property
    def shape(self) -> tuple[int, ...]:
        return self._layout.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._layout.dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def device(self) -> str:
        """Such as "cuda:0"."""
        return self._memory.device_name

    @property
    def mask(self) -> "Tensor | None":
        """Of a masked array: true for the masked cells, which hold `fill_value`."""
        return self._mask

    @property
    def fill_value(self) -> int | float | None:
        return self._fill_value

    def numpy(self) -> NDArray[Any]:
        """A copy in host memory, just as the CPU decodes it: with its mask and byte order."""
        if self._mask is None:
            return self.__array__()
        return np.ma.MaskedArray(
            self.__array__(), self._mask.numpy(), fill_value=self._fill_value, shrink=False
        )

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError(f"a tensor on {self.device} cannot be viewed without a copy")
        layout, size = self._layout, self.dtype.itemsize
        span, strides = layout.span, [stride * size for stride in layout.strides]
        data = self._memory.read(span.start * size, span.stop * size)
        first = (layout.offset - span.start) * size
        cells = np.ndarray(self.shape, self.dtype, data.data, first, strides if span else None)
        if not self._host_dtype.isnative:
            cells = cells.byteswap(inplace=True).view(self._host_dtype)
        return np.asarray(cells, dtype)

    def __dlpack__(self, **options: Any) -> Any:
        return self._memory.export(self._layout).__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        kind, number = self._memory.export(self._layout).__dlpack_device__()
        return kind, number

    # These copy to the host, so that a single cell acts as it does when the CPU reads it.
    def __eq__(self, other: object) -> Any:
        return self.numpy() == other

    def __ne__(self, other: object) -> Any:
        return self.numpy() != other

    def __bool__(self) -> bool:
        return bool(self.numpy())

    def __int__(self) -> int:
        return int(self.numpy())

    def __float__(self) -> float:
        return float(self.numpy())

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a 0-d tensor has no length")
        return self.shape[0]

    def __repr__(self) -> str:
        return f"<Tensor shape={self.shape} dtype={self.dtype} device={self.device!r}>"


def parts_of(tensor: Tensor) -> tuple[Memory, Layout]:
    """For the package's own writers."""
    return tensor._memory, tensor._layout


def label(tensor: Tensor, host_dtype: np.dtype[Any], fill_value: int | float | None) -> None:
    """Likewise, for what a stream says of the cells that it has put in a tensor."""
    tensor._host_dtype = host_dtype
    if fill_value is not None and tensor._mask is not None:
        tensor._fill_value = fill_value
