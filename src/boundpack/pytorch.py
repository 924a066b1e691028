"""What sharing memory with PyTorch takes beyond DLPack. Nothing here imports it."""

import sys
from typing import Any

from ._util.bfloat16 import bfloat16


def is_torch(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def values_of(tensor: Any) -> Any:
    """As a NumPy array, from any device and whatever autograd knows of it."""
    torch, plain = sys.modules["torch"], tensor.detach().cpu().resolve_conj().resolve_neg()
    if plain.dtype == torch.bfloat16:
        return plain.view(torch.int16).numpy().view(bfloat16())
    return plain.numpy()


def lender_of(array: Any) -> Any:
    """The PyTorch tensor that is, or lends its memory to, an array. None if there is none."""
    while array is not None and not is_torch(array):
        array = array.lender if hasattr(array, "lender") else getattr(array, "base", None)
    return array


def announce_write(lender: Any) -> None:
    """Makes autograd refuse a gradient from values that have since been overwritten."""
    if lender is not None:
        sys.modules["torch"].autograd.graph.increment_version(lender)
