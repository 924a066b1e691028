"""Arrays in other people's file formats. A format is recognised by content, not by name."""

from .inputs import InputArray, identify, open_array
from .outputs import write_array

__all__ = ["InputArray", "identify", "open_array", "write_array"]
