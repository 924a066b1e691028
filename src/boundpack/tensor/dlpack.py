"""Takes host memory by DLPack, as writable as its owner says that it is.

Up to version 2.2.4, NumPy makes all such memory read-only, so the owner's flags are read here.
"""

import ctypes
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..pytorch import is_torch

_VERSIONED = b"dltensor_versioned"  # the older capsule has no flags, and may be immutable
_READ_ONLY, _COPIED = 1, 2

_ARGUMENTS = ctypes.py_object, ctypes.c_char_p
_is_named = ctypes.PYFUNCTYPE(ctypes.c_int, *_ARGUMENTS)(("PyCapsule_IsValid", ctypes.pythonapi))
_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, *_ARGUMENTS)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _Head(ctypes.Structure):
    """The fields of DLManagedTensorVersioned that no version may move."""

    _fields_ = (
        ("version", ctypes.c_uint32 * 2),
        ("manager_ctx", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
    )


class _Export:
    """Notes the flags of a capsule on its way to NumPy."""

    def __init__(self, owner: Any) -> None:
        self._owner, self.writable = owner, False

    def __dlpack__(self, **options: Any) -> Any:
        capsule = self._owner.__dlpack__(**options)
        if _is_named(capsule, _VERSIONED):
            flags = _Head.from_address(_pointer(capsule, _VERSIONED)).flags
            self.writable = not flags & (_READ_ONLY | _COPIED)
        return capsule


class _Loan:
    def __init__(self, array: NDArray[Any], writable: bool) -> None:
        self.base, address = array, array.ctypes.data
        self.__array_interface__ = array.__array_interface__ | {"data": (address, not writable)}


def shared(owner: Any) -> NDArray[Any]:
    export: Any = _Export(owner)
    array = np.from_dlpack(export)
    return np.asarray(_Loan(array, export.writable or is_torch(owner)))
