"""The device that a result goes to. The GPU runtimes load only when one is named."""

from typing import TYPE_CHECKING, Any

import numpy as np

from .._util.device_names import DeviceLike, spelled

if TYPE_CHECKING:
    from ..gpu.device import Device


def gpu_named(device: DeviceLike) -> "Device | None":
    """None for "cpu"."""
    if (name := spelled(device)) == "cpu":
        return None
    from ..gpu.catalogue import open_device

    return open_device(name)


def device_name(device: DeviceLike) -> str:
    """In full, such as "cuda:0" for "cuda"."""
    return found.name if (found := gpu_named(device)) else "cpu"


def device_of(out: Any) -> str | None:
    """Of a `Tensor` or another library's array on a GPU."""
    while isinstance(out, list | tuple) and out:
        out = out[0]
    if out is None or isinstance(out, np.ndarray):
        return None
    from ..memory.dlpack import CUDA_DEVICES
    from ..tensor.tensor import Tensor

    if isinstance(out, Tensor):
        return None if out.device == "cpu" else out.device
    kind, number = out.__dlpack_device__() if hasattr(out, "__dlpack_device__") else (None, None)
    return f"cuda:{number}" if kind in CUDA_DEVICES else None
