"""Decides where an array is encoded."""

from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..errors import DeviceError
from ..operands import is_tensor
from ..outputs.devices import device_of, gpu_named
from .inputs import Input
from .options import Options

if TYPE_CHECKING:
    from ..gpu.device import Device
    from .gpu.encoder.resident import Resident


class Placed(NamedTuple):
    source: "Input | Resident"
    device: "Device | None"  # None for the host


def placed(x: Any, options: Options, has_coder: bool = False) -> Placed:
    """Without a `device`, a CUDA array is encoded where it lies, if CuPy and the options allow."""
    named, lies_on = options.device, _cuda_device_of(x)
    if named is None and not lies_on:
        return Placed(Input(x), None)
    is_learned, device = has_coder or options.is_learned, None
    if named is None and lies_on and not is_learned:
        with suppress(DeviceError):
            encoder().require_compiler(own := gpu_named(lies_on))
            device = own
    elif named not in (None, "cpu"):
        device = encoding_device(lies_on if lies_on and named == "cuda" else named, is_learned)
    if not lies_on:
        return Placed(Input(x), device)
    from .gpu.encoder.resident import Resident, shared

    if not device:
        # Unlike the others, CuPy refuses to be taken for a NumPy array.
        converts = hasattr(x, "__array__") and not hasattr(x, "get")
        return Placed(Input(x if converts else shared(x)), None)
    if (source := Resident(x)).device is not device and named not in (None, "cuda"):
        raise ValueError(
            f"the array is on {source.device.name}, so it cannot be encoded on {device.name}"
        )
    return Placed(source, source.device)


def encoding_device(name: str, is_learned: bool = False) -> "Device | None":
    if (device := gpu_named(name)) and device.driver and is_learned:
        raise DeviceError(
            f"{device.name} cannot encode with effort='best' or a model: use device='cpu'"
        )
    return device


def _cuda_device_of(x: Any) -> str | None:
    """Of an array that lies whole on one."""
    if isinstance(x, np.ndarray | list | tuple):
        return None
    if not (is_tensor(x) or hasattr(x, "__dlpack_device__")):
        return "cuda" if hasattr(x, "__cuda_array_interface__") else None
    # Libraries refuse in these ways an array on a TPU, or one that several devices share.
    with suppress(BufferError, TypeError, ValueError, RuntimeError):
        name = device_of(x)
        return name if name and name.startswith("cuda") else None
    return None


@cache
def encoder() -> Any:
    """The GPU encoder, which loads on first use."""
    from .gpu.encoder import writing

    return writing
