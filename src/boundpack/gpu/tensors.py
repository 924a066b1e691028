"""What `boundpack.tensor` asks of the GPUs."""

from typing import Any

from ..tensor.form import Form
from ..tensor.memory import Memory
from .catalogue import open_device


def allocate(name: str, size: int) -> Memory:
    device = open_device(name)
    with device.queue() as queue:
        return device.allocate(queue, size)


def _cuda() -> Any:
    open_device("cuda")  # which says why, if it cannot be used
    from . import cuda_sharing

    return cuda_sharing


def form_of(array: Any) -> Form:
    form: Form = _cuda().form_of(array)
    return form


def borrowed(address: int, size: int, owner: object, of: Memory) -> Memory:
    """The CUDA mapping of a foreign buffer."""
    memory: Memory = _cuda().borrowed(address, size, owner)
    memory.identity, memory.fence, memory.name = of.identity, of.fence, of.name
    return memory


def event_on(stream: Any, device_name: str) -> Any:
    return _cuda().event_on(stream, open_device(device_name if "cuda" in device_name else "cuda"))
