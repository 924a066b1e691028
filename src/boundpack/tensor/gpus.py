"""What tensors ask of the GPUs, whose runtimes load on first use."""

from typing import TYPE_CHECKING, Any

from ..memory.base import Memory
from ..memory.layout import Layout

if TYPE_CHECKING:
    from ..gpu.device import Device


def _open(name: str) -> "Device":
    from ..gpu.catalogue import open_device

    return open_device(name)


def _cuda() -> Any:
    _open("cuda")  # which says why, if it cannot be used
    from ..gpu import cuda_sharing

    return cuda_sharing


def allocate(name: str, size: int) -> Memory:
    device = _open(name)
    with device.queue() as queue:
        return device.allocate(queue, size)


def shared(array: Any) -> tuple[Memory, Layout]:
    """Of another library's CUDA array."""
    found: tuple[Memory, Layout] = _cuda().shared(array)
    return found


def borrowed(address: int, size: int, owner: object, of: Memory) -> Memory:
    """The CUDA mapping of a foreign buffer."""
    memory: Memory = _cuda().borrowed(address, size, owner)
    memory.identity, memory.fence, memory.name = of.identity, of.fence, of.name
    return memory


def event_on(stream: Any, device_name: str) -> Any:
    return _cuda().event_on(stream, _open(device_name if "cuda" in device_name else "cuda"))
