"""The tensors that reads go into: new ones, or the caller's own."""

from collections.abc import Sequence
from contextlib import ExitStack
from math import prod
from typing import Any

import numpy as np

from ...gpu.device import Device, DeviceMemory, Queue
from ...tensor.form import Form
from ...tensor.layout import Layout
from ...tensor.tensor import Tensor, form_of
from ...tensor.views import single
from ..boxes import Shape
from ..header import Header

_ALIGNMENT = 256  # bytes; what libraries expect of an array that they did not allocate
_FLAGS = np.dtype(bool)

Outputs = tuple[Tensor[Any], Tensor[Any] | None]  # for the values, and for a mask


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


def given_tensors(device: Device, out: Any, mappings: ExitStack) -> Outputs:
    if not isinstance(out, tuple):
        values = _adopted(device, out, mappings)
        return values, values.mask
    if len(out) != 2:
        raise ValueError(f"a tuple for out must be (values, mask), not of length {len(out)}")
    return _adopted(device, out[0], mappings), _adopted(device, out[1], mappings)


def _adopted(device: Device, out: Any, mappings: ExitStack) -> Tensor[Any]:
    try:
        tensor = out if isinstance(out, Tensor) else Tensor.from_array(out)
    except (BufferError, TypeError) as error:
        raise ValueError(
            f"out must be an array on {device.name} that can be written: {error}"
        ) from error
    if tensor.memory == "foreign" and device.name.startswith("cuda"):
        tensor = mappings.enter_context(tensor.cuda_map("rw"))
    memory, layout = single(form_of(tensor))[:2]
    if not isinstance(memory, DeviceMemory) or memory.device is not device:
        raise ValueError(f"out must be on {device.name}, not {tensor.device}")
    if memory.read_only:
        raise ValueError("out is read-only")
    if tensor.size and any(n > 1 and not stride for n, stride in zip(layout.shape, layout.strides)):
        raise ValueError("out is broadcast: some of its cells share their memory")
    tensor.wait()
    return tensor


def rows_of(tensor: Tensor[Any], count: int) -> list[Tensor[Any]]:
    memory, (dtype, shape, strides, offset) = form_of(tensor)[:2]
    if shape[:1] != (count,):
        raise ValueError(f"out must have a row for each of {count} streams, not shape {shape}")
    return [
        Tensor(Form(memory, Layout(dtype, shape[1:], strides[1:], offset + row * strides[0]), None))
        for row in range(count)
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
