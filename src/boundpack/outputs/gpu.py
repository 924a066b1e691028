"""What a GPU decodes into: the caller's tensors, and other libraries' arrays."""

from contextlib import ExitStack
from typing import Any

from ..gpu.device import Device, DeviceMemory
from ..pytorch import announce_write
from ..tensor.tensor import Tensor, form_of
from ..tensor.views import single
from .rules import require_pair, require_writable

Outputs = tuple[Tensor[Any], Tensor[Any] | None]  # for the values, and for a mask


def given_tensors(device: Device, out: Any, mappings: ExitStack) -> Outputs:
    if not isinstance(out, tuple):
        values = _adopted(device, out, mappings)
        return values, values.mask
    require_pair(out)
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
    require_writable(layout.shape, layout.strides, memory.read_only)
    tensor.wait()
    mappings.callback(announce_write, form_of(tensor).lender)
    return tensor
