"""CUDA memory and streams that belong to other libraries."""

from types import SimpleNamespace
from typing import Any

import cupy
import numpy as np
from cupy.cuda import runtime

from .._util.bfloat16 import bfloat16
from ..memory import dlpack
from ..memory.layout import Layout, cell_type, layout_at
from .catalogue import open_device
from .cuda import CudaMemory

_ON_DEVICE = (2, 3)  # of cudaMemoryType: device, managed


def _device_of(address: int) -> int:
    facts = runtime.pointerGetAttributes(address)
    if facts.type not in _ON_DEVICE:
        raise BufferError(f"the address {address:#x} is not in a CUDA device's memory")
    return int(facts.device)


def borrowed(address: int, size: int, owner: object) -> CudaMemory:
    number = _device_of(address)
    if size and _device_of(address + size - 1) != number:
        raise BufferError(f"the {size:,} bytes at {address:#x} are not all on one device")
    pointer = cupy.cuda.MemoryPointer(cupy.cuda.UnownedMemory(address, size, owner, number), 0)
    return CudaMemory(open_device(f"cuda:{number}"), pointer, size)


def shared(array: Any) -> tuple[CudaMemory, Layout]:
    """Its fence covers what has been queued on the array so far."""
    interface, dtype = {}, None
    if isinstance(array, cupy.ndarray):
        view = array
    elif hasattr(array, "__dlpack__"):
        # DLPack makes the current stream wait for the array's own.
        with cupy.cuda.Device(int(array.__dlpack_device__()[1])):
            view = cupy.from_dlpack(export := dlpack.Export(array))
        dtype = bfloat16() if export.is_bfloat16 else None
    else:
        interface = array.__cuda_array_interface__
        # The interface has no name for bfloat16, and PyTorch calls it two bytes.
        dtype = bfloat16() if interface["typestr"][1:] == "V2" else np.dtype(interface["typestr"])
        plain = interface | {"typestr": Layout(dtype, (), ()).plain.dtype.str}
        plain.pop("descr", None)
        view = cupy.asarray(SimpleNamespace(__cuda_array_interface__=plain, owner=array))
    layout, device = layout_at(view.data.ptr, view), open_device(f"cuda:{view.device.id}")
    if dtype is not None:
        layout = layout._replace(dtype=cell_type(dtype))
    first = layout.offset * layout.dtype.itemsize
    memory = CudaMemory(device, view.data + -first, len(layout.byte_span))
    if view.size:
        memory.identity = device.name, view.data.mem.ptr
    memory.read_only = bool(interface) and interface["data"][1]
    memory.cpu_access = "r" if memory.read_only else "rw"
    memory.fence.advance(event_on(interface.get("stream"), device), value=0)
    return memory, layout


def event_on(stream: Any, device: Any) -> Any:
    """`stream` is CuPy's, PyTorch's, a handle, or None for CuPy's current one."""
    with cupy.cuda.Device(device.number):
        stream = cupy.cuda.get_current_stream() if stream is None else stream
        handle = getattr(stream, "cuda_stream", getattr(stream, "ptr", stream))
        if not isinstance(handle, int) or isinstance(handle, bool):
            raise TypeError(f"expected a CUDA stream or event, not {stream!r}")
        event = cupy.cuda.Event(disable_timing=True)
        runtime.eventRecord(event.ptr, handle)
        return event
