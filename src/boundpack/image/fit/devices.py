"""Where a fit can run, and the descent that suits the place."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch

from ...errors import DeviceError
from ..model import Architecture
from .descent import Descent
from .networks import Networks


def kind_of(name: str) -> str:
    """Either "cpu" or "cuda"."""
    cards = [f"cuda:{it}" for it in range(0 if name == "cpu" else torch.cuda.device_count())]
    if name not in ("cpu", *cards) and not (name == "cuda" and cards):
        raise DeviceError(
            f"PyTorch cannot fit on {name!r} here: use 'cpu', or 'cuda' with its CUDA build"
        )
    return name.partition(":")[0]


def descent_on(device: torch.device) -> type[Descent]:
    if device.type == "cpu":
        return Descent
    try:
        from .fused.descent import FusedDescent
    except (ImportError, AttributeError) as error:
        raise DeviceError(
            f"fitting on CUDA needs Triton 3.6 or later ({error}), which PyTorch's CUDA build "
            "brings from version 2.10"
        ) from error
    return FusedDescent


@contextmanager
def own_settings(device: torch.device) -> Iterator[None]:
    """Sets aside the caller's modes, and the queue that a fit would share with other threads."""
    # This one is the whole process's, so changing it here would disturb the other threads.
    if (usual := torch.get_default_dtype()) != torch.float32:
        raise ValueError(f"a fit needs float32 as PyTorch's default dtype, not {usual}")
    with ExitStack() as stack:
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.enable_grad())
        stack.enter_context(torch.autocast(device.type, enabled=False))
        if torch.get_default_device().type != "cpu":  # else it would only slow each call
            stack.enter_context(torch.device("cpu"))
        if device.type == "cuda":
            stream = torch.cuda.Stream(device)  # type: ignore[no-untyped-call]
            stack.enter_context(torch.cuda.stream(stream))
        yield


def warm_up(architecture: Architecture, device: torch.device) -> float:
    """Compiles a GPU's kernels, unless Triton has them on disk, and returns the seconds taken."""
    if device.type == "cpu":
        return 0
    start, blank = time.monotonic(), torch.zeros(architecture.channels, 1, 1, 1, device=device)
    networks = Networks(architecture, 0.1, blank.flatten(), 0)
    descent_on(device)(networks, blank, blank[0] + 1, 0).advance(1, 0, 1)
    return time.monotonic() - start
