"""The device that a result goes to. The GPU runtimes load only when one is named."""

from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from ..gpu.device import Device


def gpu_named(name: str) -> "Device | None":
    """None for "cpu"."""
    if not isinstance(name, str):
        raise TypeError(f"device must be a name such as 'cuda', not {name!r}")
    if name == "cpu":
        return None
    from ..gpu.catalogue import open_device

    return open_device(name)


def device_name(device: str) -> str:
    """In full, such as "cuda:0" for "cuda"."""
    return found.name if (found := gpu_named(device)) else "cpu"


def device_of(out: Any) -> str | None:
    """Of a `Tensor` on a GPU."""
    while isinstance(out, list | tuple) and out:
        out = out[0]
    if out is None or isinstance(out, np.ndarray):
        return None
    from ..tensor.tensor import Tensor

    return out.device if isinstance(out, Tensor) and out.device != "cpu" else None
