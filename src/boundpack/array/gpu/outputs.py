"""The tensors that reads go into: new ones, and whether the caller's own fit."""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from ..._util.boxes import Shape
from ...gpu.device import Device, Queue
from ...memory.layout import Layout
from ...tensor.form import Form
from ...tensor.tensor import Tensor
from ..header import Header

_ALIGNMENT = 256  # bytes; what libraries expect of an array that they did not allocate
_FLAGS = np.dtype(bool)


def new_tensors(
    device: Device, queue: Queue, wanted: Sequence[tuple[Header, Shape]]
) -> list[Tensor[Any]]:
    """They share one allocation, so that one launch can fill them all."""
    size = 0

    def lay_out(dtype: np.dtype[Any], shape: Shape) -> Layout:
        nonlocal size
        start = -(-size // _ALIGNMENT) * _ALIGNMENT
        size = start + prod(shape) * dtype.itemsize
        return Layout.dense(dtype, shape, start // dtype.itemsize)

    layouts = [
        (lay_out(_native(header), shape), None if header.fill is None else lay_out(_FLAGS, shape))
        for header, shape in wanted
    ]
    memory = device.allocate(queue, size, recurring=True)
    return [
        Tensor(
            Form(
                memory,
                values,
                values.byte_span,
                mask=None if mask is None else Form(memory, mask, mask.byte_span),
                fill_value=header.fill_value,
                host_dtype=header.dtype,
            )
        )
        for (header, _), (values, mask) in zip(wanted, layouts)
    ]


def check_fit(values: Tensor[Any], mask: Tensor[Any] | None, header: Header, shape: Shape) -> None:
    if (values.shape, values.dtype) != (shape, _native(header)):
        raise ValueError(
            f"out must have shape {shape} and dtype {_native(header)}, "
            f"not {values.shape} and {values.dtype}"
        )
    if mask is None and header.fill is not None:
        raise TypeError("the stream holds a masked array, so out must be a pair (values, mask)")
    if mask is not None and (mask.shape, mask.dtype) != (shape, _FLAGS):
        raise ValueError(
            f"out's mask must have shape {shape} and dtype bool, not {mask.shape} and {mask.dtype}"
        )


def _native(header: Header) -> np.dtype[Any]:
    return header.dtype if header.dtype.isnative else header.dtype.newbyteorder("=")
