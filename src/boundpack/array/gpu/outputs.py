"""Where reads go: into new tensors, or the caller's own if those fit."""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import lru_cache
from math import prod
from typing import Any

import numpy as np

from ..._util.boxes import Shape
from ...errors import naming_stream
from ...gpu.device import Device, DeviceMemory, Queue
from ...memory.layout import Layout
from ...outputs.gpu import Outputs, given_tensors
from ...outputs.rules import require_flags, require_rows
from ...tensor.form import Form
from ...tensor.tensor import Tensor, form_of, label
from ..header import Header

# A batch may have thousands of these, and plain tuples are several times quicker to make.
Target = tuple[DeviceMemory, Shape, Shape, int]  # with a layout's shape, strides and offset
Targets = tuple[Target, Target | None]  # for the values, and for a mask
Wanted = Sequence[tuple[Header, Shape]]

_ALIGNMENT = 256  # bytes; what libraries expect of an array that they did not allocate
_FLAGS = np.dtype(bool)


def new_targets(device: Device, queue: Queue, wanted: Wanted) -> list[Targets]:
    """They share one allocation, so that one launch can fill them all."""
    places, size = [], 0
    for header, shape in wanted:
        dtype, strides, length = _dense(header.dtype, shape)
        start, mask = size + -size % _ALIGNMENT, None
        size = start + length
        if header.fill is not None:
            size = (mask := size + -size % _ALIGNMENT) + prod(shape)
        places.append((shape, strides, start // dtype.itemsize, mask))
    memory = device.allocate(queue, size, recurring=True)
    return [
        ((memory, shape, strides, start), None if mask is None else (memory, shape, strides, mask))
        for shape, strides, start, mask in places
    ]


def new_tensors(targets: Sequence[Targets], wanted: Wanted) -> list[Tensor[Any]]:
    tensors = list[Tensor[Any]]()
    for ((memory, shape, strides, offset), mask), (header, _) in zip(targets, wanted):
        dtype, _, length = _dense(header.dtype, shape)
        room = range(start := offset * dtype.itemsize, start + length)
        form = Form(memory, Layout(dtype, shape, strides, offset), room, host_dtype=header.dtype)
        if mask:
            flags = Form.part(memory, Layout(_FLAGS, *mask[1:]))
            form = form._replace(mask=flags, fill_value=header.fill_value)
        tensors.append(Tensor(form))
    return tensors


def given_targets(device: Device, wanted: Wanted, out: Any, mappings: ExitStack) -> list[Targets]:
    """`out` is a list with an output for each, or one output with a row for each."""
    if isinstance(out, list):
        outputs = []
        for number, its in enumerate(out):
            with naming_stream(number, len(out)):
                outputs.append(given_tensors(device, its, mappings))
        targets = [(_target(it), None if mask is None else _target(mask)) for it, mask in outputs]
        checked = list(enumerate(outputs))
    else:
        values, mask = stack = given_tensors(device, out, mappings)
        require_flags(mask)
        masks = [None] * len(wanted) if mask is None else _rows(mask, len(wanted))
        targets = list(zip(_rows(values, len(wanted)), masks))
        # The rows are alike, so a stream that is like the one before needs no second look.
        traits = [(header.dtype, header.fill, shape) for header, shape in wanted]
        checked = [(n, stack) for n, its in enumerate(traits) if not n or its != traits[n - 1]]
    for number, tensors in checked:
        with naming_stream(number, len(wanted)):
            _check_fit(tensors, targets[number], *wanted[number])
    for number, (values, _) in checked:
        label(values, wanted[number][0].dtype, wanted[number][0].fill_value)
    return targets


def _target(tensor: Tensor[Any]) -> Target:
    memory, (_, shape, strides, offset) = form_of(tensor)[:2]
    assert isinstance(memory, DeviceMemory)
    return memory, shape, strides, offset


def _rows(tensor: Tensor[Any], count: int) -> list[Target]:
    memory, shape, strides, offset = _target(tensor)
    require_rows(shape, count)
    return [(memory, shape[1:], strides[1:], offset + row * strides[0]) for row in range(count)]


@lru_cache(64)
def _dense(stored: np.dtype[Any], shape: Shape) -> tuple[np.dtype[Any], Shape, int]:
    """The type on the device, the strides, and the size in bytes."""
    dtype = stored if stored.isnative else stored.newbyteorder("=")
    return dtype, Layout.dense(dtype, shape).strides, prod(shape) * dtype.itemsize


def _check_fit(tensors: Outputs, targets: Targets, header: Header, shape: Shape) -> None:
    (values, mask), dtype = tensors, _dense(header.dtype, shape)[0]
    if (given := targets[0][1], values.dtype) != (shape, dtype):
        raise ValueError(
            f"out must have shape {shape} and dtype {dtype}, not {given} and {values.dtype}"
        )
    if mask is None or targets[1] is None:
        if header.fill is not None:
            raise TypeError("the stream holds a masked array, so out must be a pair (values, mask)")
    elif (given := targets[1][1], mask.dtype) != (shape, _FLAGS):
        raise ValueError(
            f"out's mask must have shape {shape} and dtype bool, not {given} and {mask.dtype}"
        )
