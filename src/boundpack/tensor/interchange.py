"""Other libraries' arrays as forms, and forms for other libraries, without a copy."""

from typing import Any

import numpy as np

from .._util.bfloat16 import is_bfloat16
from ..memory import dlpack
from ..memory.base import Anchor, Memory
from ..memory.dlpack import CUDA_DEVICES, HOST_DEVICES
from ..memory.layout import layout_at
from ..pytorch import is_torch, lender_of
from . import copies, gpus, heap
from .form import Form
from .views import single


def _plain_array(form: Form) -> Any:
    """NumPy's or CuPy's, once devices are done writing."""
    memory, layout = single(form)[:2]
    memory.fence.wait()
    if not memory.in_place:
        return memory.export(layout)
    return copies.as_array(form, None).view(layout.plain.dtype)


def capsule_of(form: Form, options: dict[str, Any]) -> Any:
    if (dtype := form.layout.dtype).kind in "mM":
        raise BufferError(f"DLPack has no {dtype}: relabel the tensor as int64")
    capsule = _plain_array(form).__dlpack__(**options)
    return dlpack.as_bfloat16(capsule) if is_bfloat16(dtype) else capsule


def cuda_interface_of(form: Form) -> dict[str, Any]:
    """The fence has been waited for, so there is no stream to name."""
    name, interface = form.layout.dtype.str, _plain_array(form).__cuda_array_interface__
    return {**interface, "typestr": name, "descr": [("", name)], "stream": None}


def form_of(array: Any) -> Form:
    if is_torch(array) and (array.is_neg() or array.is_conj()):
        raise BufferError(
            "PyTorch has only marked this view as negated or conjugated, so its memory holds other "
            "values: pass its resolve_conj().resolve_neg()"
        )
    if is_torch(array) and array.requires_grad and not array.is_leaf:
        raise BufferError(
            "autograd has computed this tensor, and would not know of a write: pass its detach()"
        )
    return _of_any(array.detach() if is_torch(array) else array)._replace(lender=lender_of(array))


def _of_any(array: Any) -> Form:
    if isinstance(array, np.ma.MaskedArray):
        raise TypeError("a tensor cannot share a masked array: wrap its data and its mask")
    if isinstance(array, np.ndarray):
        return _of_numpy(array)
    if hasattr(array, "__dlpack_device__"):
        if (device := int(array.__dlpack_device__()[0])) not in (*HOST_DEVICES, *CUDA_DEVICES):
            raise BufferError(f"DLPack's device type {device} is neither the CPU nor CUDA")
        if device in HOST_DEVICES:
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
