"""What sharing memory with PyTorch takes beyond DLPack. Nothing here imports it."""

import sys
from typing import Any


def is_torch(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def lender_of(array: Any) -> Any:
    """The PyTorch tensor that is, or lends its memory to, an array. None if there is none."""
    while array is not None and not is_torch(array):
        array = array.lender if hasattr(array, "lender") else getattr(array, "base", None)
    return array


def announce_write(lender: Any) -> None:
    """Makes autograd refuse a gradient from values that have since been overwritten."""
    if lender is not None:
        sys.modules["torch"].autograd.graph.increment_version(lender)
