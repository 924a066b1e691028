"""What DLPack says and NumPy or CuPy does not: whether memory is writable, and bfloat16.

Up to version 2.2.4, NumPy makes all such memory read-only, so the owner's flags are read here.
bfloat16 passes through both libraries as uint16.
"""

import ctypes
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._util.bfloat16 import bfloat16
from ..pytorch import is_torch

HOST_DEVICES, CUDA_DEVICES = (1, 3), (2, 13)  # CPU, pinned; CUDA, managed
_VERSIONED, _OLDER = b"dltensor_versioned", b"dltensor"  # which has no flags, and may be immutable
_READ_ONLY, _COPIED = 1, 2
_UINT, _BFLOAT = 1, 4

_ARGUMENTS = ctypes.py_object, ctypes.c_char_p
_is_named = ctypes.PYFUNCTYPE(ctypes.c_int, *_ARGUMENTS)(("PyCapsule_IsValid", ctypes.pythonapi))
_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, *_ARGUMENTS)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _Cells(ctypes.Structure):
    """DLTensor, as far as its type."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
    )


class _Head(ctypes.Structure):
    """The fields of DLManagedTensorVersioned that no version may move. Its DLTensor follows."""

    _fields_ = (
        ("version", ctypes.c_uint32 * 2),
        ("manager_ctx", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
    )


def _cells_in(capsule: Any) -> _Cells:
    if not _is_named(capsule, _VERSIONED):
        return _Cells.from_address(_pointer(capsule, _OLDER))
    head = _Head.from_address(address := _pointer(capsule, _VERSIONED))
    if head.version[0] > 1:
        raise BufferError(f"DLPack {head.version[0]} needs a newer boundpack")
    return _Cells.from_address(address + ctypes.sizeof(head))


def as_bfloat16(capsule: Any) -> Any:
    """Of a capsule of uint16 that has just been made."""
    _cells_in(capsule).code = _BFLOAT
    return capsule


class Export:
    """Notes what a capsule says on its way to NumPy or CuPy."""

    def __init__(self, owner: Any) -> None:
        self._owner, self.writable, self.is_bfloat16 = owner, is_torch(owner), False

    def __dlpack_device__(self) -> Any:
        return self._owner.__dlpack_device__()

    def __dlpack__(self, **options: Any) -> Any:
        capsule = self._owner.__dlpack__(**options)
        if _is_named(capsule, _VERSIONED):
            flags = _Head.from_address(_pointer(capsule, _VERSIONED)).flags
            self.writable |= not flags & (_READ_ONLY | _COPIED)
        if ((cells := _cells_in(capsule)).code, cells.bits) == (_BFLOAT, 16):
            cells.code, self.is_bfloat16 = _UINT, True
        return capsule


class _Loan:
    def __init__(self, array: NDArray[Any], writable: bool) -> None:
        self.base, address = array, array.ctypes.data
        self.__array_interface__ = array.__array_interface__ | {"data": (address, not writable)}


def shared(owner: Any) -> NDArray[Any]:
    """Of host memory."""
    export: Any = Export(owner)
    array = np.asarray(_Loan(np.from_dlpack(export), export.writable))
    return array.view(bfloat16()) if export.is_bfloat16 else array
