"""One handle over memory of many kinds. docs/tensors.md is its manual."""

from . import processes as processes  # which registers tensors with multiprocessing
from .form import Origin
from .mapping import Mapping
from .tensor import Tensor

__all__ = ["Mapping", "Origin", "Tensor"]
