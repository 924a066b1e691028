"""A netCDF variable's attributes through the C library, which can be asked as it writes a file."""

from ctypes import byref, c_char_p, c_int, c_size_t, c_void_p
from typing import Any

import numpy as np

from ..meaning import ATTRIBUTES

# By nc_type. Text is of the type 2, and strings of any length are of the type 12.
_TYPES = dict(enumerate(("i1", "S1", "i2", "i4", "f4", "f8", "u1", "u2", "u4", "i8", "u8"), 1))
_STRING = 12


def attributes_of(calls: Any, group: int, variable: int) -> dict[str, Any]:
    """Those that bear on its meaning. `calls` is the library; the others are its ids."""
    attrs: dict[str, Any] = {}
    for name in ATTRIBUTES:
        place, kind, length = (group, variable, name.encode()), c_int(), c_size_t()
        if calls.nc_inq_att(*place, byref(kind), byref(length)):
            continue  # it has none of that name
        if kind.value == _STRING:
            _check(calls.nc_get_att_string(*place, texts := (c_char_p * length.value)()), name)
            attrs[name] = [(it or b"").decode("latin-1") for it in texts]
            calls.nc_free_string(length, texts)
            if length.value == 1:
                attrs[name] = attrs[name][0]
        elif kind.value in _TYPES:
            values = np.empty(length.value, _TYPES[kind.value])
            _check(calls.nc_get_att(*place, c_void_p(values.ctypes.data)), name)
            text = values.tobytes().rstrip(b"\0").decode("latin-1")
            attrs[name] = text if values.dtype.kind == "S" else values
    return attrs


def _check(status: int, name: str) -> None:
    if status:
        raise OSError(f"netCDF could not read the attribute {name} (error {status})")
