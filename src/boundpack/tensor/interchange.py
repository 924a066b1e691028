"""Other libraries' arrays as forms, without a copy."""

from typing import Any

import numpy as np

from ..memory.base import Anchor, Memory
from ..memory.layout import layout_at
from ..pytorch import is_torch, lender_of
from . import dlpack, gpus, heap
from .form import Form

_HOST_DEVICES, _CUDA_DEVICES = (1, 3), (2, 13)  # DLPack's: CPU, pinned; CUDA, managed


def form_of(array: Any) -> Form:
    if is_torch(array) and (array.is_neg() or array.is_conj()):
        raise BufferError(
            "PyTorch has only marked this view as negated or conjugated, so its memory holds other "
            "values: pass its resolve_conj().resolve_neg()"
        )
    return _of_any(array)._replace(lender=lender_of(array))


def _of_any(array: Any) -> Form:
    if isinstance(array, np.ma.MaskedArray):
        raise TypeError("a tensor cannot share a masked array: wrap its data and its mask")
    if isinstance(array, np.ndarray):
        return _of_numpy(array)
    if hasattr(array, "__dlpack_device__"):
        if (device := int(array.__dlpack_device__()[0])) not in (*_HOST_DEVICES, *_CUDA_DEVICES):
            raise BufferError(f"DLPack's device type {device} is neither the CPU nor CUDA")
        if device in _HOST_DEVICES:
            return _of_numpy(dlpack.shared(array))
    elif not hasattr(array, "__cuda_array_interface__"):
        try:
            shared = array if hasattr(array, "__array_interface__") else memoryview(array)
        except TypeError:
            raise TypeError(
                f"a {type(array).__name__} has no memory that a tensor could share"
            ) from None
        return _of_numpy(np.asarray(shared))
    return Form.part(*gpus.shared(array))


def _of_numpy(array: np.ndarray[Any, Any]) -> Form:
    layout = layout_at(array.ctypes.data, array)
    first, size = layout.offset * array.itemsize, len(layout.byte_span)
    memory, start = _backing(array, array.ctypes.data - first, size)
    if memory is None or start % array.itemsize:
        return Form.part(heap.around(array, range(-first, size - first)), layout)
    return Form.part(memory, layout._replace(offset=(start + first) // array.itemsize)).checked()


def _backing(array: np.ndarray[Any, Any], address: int, size: int) -> tuple[Memory | None, int]:
    """The real memory of an array that came from a tensor, and where in it the array starts."""
    if size and (found := heap.holding(address, size)):
        assert found.address is not None
        return found if array.flags.writeable else found.for_reading(), address - found.address
    base = array.base
    while (inner := getattr(base, "base", None)) is not None:
        base = inner
    if size and isinstance(base, Anchor) and base.memory.vanishes and array.flags.writeable:
        return base.memory, base.start + address - base.address
    return None, 0
