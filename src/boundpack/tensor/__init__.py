"""Arrays in memory that NumPy does not own."""

from .memory import Memory
from .tensor import Tensor

__all__ = ["Memory", "Tensor"]
