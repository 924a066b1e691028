"""HDF5's C interface, in the copy that one package uses."""

import ctypes
from typing import Any


class Library:
    def __init__(self, extension: Any) -> None:
        """`extension` is a compiled module that is linked to HDF5."""
        # PyDLL keeps the GIL, which is all that guards a library that is not thread-safe.
        self.calls = ctypes.PyDLL(extension.__file__)
        self.check(self.calls.H5open())

    def check(self, result: int) -> int:
        if result < 0:
            raise OSError("a call of the HDF5 library failed")
        return result
