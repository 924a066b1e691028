"""The few calls of HDF5's C interface that the filter needs, in the copy that one package uses."""

import ctypes
from collections.abc import Sequence
from ctypes import byref, c_int, c_int64, c_size_t, c_uint, c_uint64, c_void_p
from typing import Any

import numpy as np

from ..array.dtypes import DType
from .hdf5_parameters import Chunks

_MOST_AXES, _MOST_PARAMETERS = 32, 256
_UNDEFINED = 0  # of a fill value
_FLOATS = {"f2": "IEEE_F16", "f4": "IEEE_F32", "f8": "IEEE_F64"}
_INTEGERS = {
    f"{kind}{size}": f"STD_{kind.upper()}{8 * size}" for kind in "iu" for size in (1, 2, 4, 8)
}


class Library:
    def __init__(self, extension: Any) -> None:
        """`extension` is a compiled module that is linked to HDF5."""
        # PyDLL keeps the GIL, which is all that guards a library that is not thread-safe.
        self.calls = ctypes.PyDLL(extension.__file__)
        self.check(self.calls.H5open())

    def register(self, filter_class: int) -> None:
        self.check(self.calls.H5Zregister(c_void_p(filter_class)))

    def first_filter(self, properties: int) -> tuple[int, int, list[int]]:
        """Its id, flags and parameters."""
        flags, count, words = c_uint(), c_size_t(_MOST_PARAMETERS), (c_uint * _MOST_PARAMETERS)()
        number = self.calls.H5Pget_filter2(
            c_int64(properties), 0, byref(flags), byref(count), words, c_size_t(0), None, None
        )
        return self.check(number), flags.value, words[: count.value]

    def modify_filter(self, properties: int, number: int, flags: int, words: Sequence[int]) -> None:
        array = (c_uint * len(words))(*words)
        self.check(
            self.calls.H5Pmodify_filter(
                c_int64(properties), number, flags, c_size_t(len(words)), array
            )
        )

    def chunks(self, properties: int, datatype: int) -> Chunks:
        dtype, lengths, state = self._dtype(datatype), (c_uint64 * _MOST_AXES)(), c_int()
        rank = self.check(self.calls.H5Pget_chunk(c_int64(properties), _MOST_AXES, lengths))
        self.check(self.calls.H5Pfill_value_defined(c_int64(properties), byref(state)))
        if state.value == _UNDEFINED:
            return Chunks(tuple(lengths[:rank]), dtype, None)
        fill = ctypes.create_string_buffer(dtype.itemsize)
        self.check(self.calls.H5Pget_fill_value(c_int64(properties), c_int64(datatype), fill))
        return Chunks(tuple(lengths[:rank]), dtype, fill.raw)

    def push_error(self, message: str) -> None:
        """For the exception that h5py is about to raise."""
        kinds = map(self._constant, ("H5E_ERR_CLS", "H5E_PLINE", "H5E_CANTFILTER"))
        text = message.replace("%", "%%").encode(errors="replace")
        self.calls.H5Epush2(c_int64(0), b"boundpack", b"filter", 0, *kinds, text)

    def _dtype(self, datatype: int) -> DType:
        for code, name in (_FLOATS | _INTEGERS).items():
            for order, suffix in (("<", "LE"), (">", "BE")):
                symbol = f"H5T_{name}{suffix}"
                known = hasattr(self.calls, f"{symbol}_g")  # older versions lack float16
                if known and self.calls.H5Tequal(c_int64(datatype), self._constant(symbol)) > 0:
                    return np.dtype(order + code)
        raise TypeError("boundpack codes only standard floats and integers")

    def _constant(self, name: str) -> c_int64:
        return c_int64.in_dll(self.calls, f"{name}_g")

    def check(self, result: int) -> int:
        if result < 0:
            raise OSError("a call of the HDF5 library failed")
        return result
