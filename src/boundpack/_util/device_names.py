"""What `device=` takes: a name, or the `device` of another library's array."""

from typing import Any

DeviceLike = str | Any


def spelled(device: DeviceLike) -> str:
    """Such as "cpu" or "cuda:1"."""
    if isinstance(device, str):
        return device
    library = type(device).__module__.partition(".")[0]
    if library == "torch" and hasattr(device, "type") and isinstance(device.type, str):
        return "cpu" if device.type == "cpu" else str(device)
    if library == "cupy" and hasattr(device, "id"):
        return f"cuda:{device.id}"
    if library in ("jax", "jaxlib") and hasattr(device, "platform"):
        on_gpu = device.platform in ("gpu", "cuda")
        return f"cuda:{device.local_hardware_id}" if on_gpu else str(device.platform)
    raise TypeError(f"device must be a name such as 'cuda', or an array's device, not {device!r}")
