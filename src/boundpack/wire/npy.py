"""The header of an npy file."""

import ast
import math
import re
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.lib.format import MAGIC_PREFIX, descr_to_dtype, dtype_to_descr

from ..errors import CorruptStreamError, LimitError, UnsupportedStreamError, expect

# Each version's bytes of length, and its encoding.
_VERSIONS = {1: (2, "latin-1"), 2: (4, "latin-1"), 3: (4, "utf-8")}
_PYTHON_2_LONG = re.compile(rb"(?<=\d)L(?=[,)])(?![^']*'[,)])")
_ALIGNMENT, _MAX_TEXT = 64, 10_000  # as in NumPy
# Python's parser answers deep nesting with the last two, and a program may make warnings errors.
_PARSING_ERRORS = (
    ValueError,
    SyntaxError,
    TypeError,
    LookupError,
    Warning,
    RecursionError,
    MemoryError,
)


class Header(NamedTuple):
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    fortran_order: bool = False

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def to_bytes(self) -> bytes:
        descr = dtype_to_descr(self.dtype)
        text = repr({"descr": descr, "fortran_order": self.fortran_order, "shape": self.shape})
        version = 3 if max(text) > "\xff" else 1 if len(text) < (1 << 16) - _ALIGNMENT else 2
        width, encoding = _VERSIONS[version]
        start, data = MAGIC_PREFIX + bytes([version, 0]), text.encode(encoding)
        data += b" " * (-(len(start) + width + len(data) + 1) % _ALIGNMENT) + b"\n"
        return start + len(data).to_bytes(width, "little") + data

    @classmethod
    def read(cls, take: Callable[[int], bytes | memoryview], name: str) -> Self:
        start = bytes(take(8))
        expect(start[:6] == MAGIC_PREFIX and start[6] in _VERSIONS, f"{name} is not an npy file")
        width, encoding = _VERSIONS[start[6]]
        if (size := int.from_bytes(take(width), "little")) > _MAX_TEXT:
            raise LimitError(f"{name} has a header of {size:,} bytes; the most is {_MAX_TEXT:,}")
        text = bytes(take(size))
        try:
            fields = ast.literal_eval(_PYTHON_2_LONG.sub(b"", text).decode(encoding))
            header = cls(descr_to_dtype(fields["descr"]), fields["shape"], fields["fortran_order"])
            sound = isinstance(header.shape, tuple) and isinstance(header.fortran_order, bool)
            sound &= all(type(it) is int and it >= 0 for it in header.shape)
        except _PARSING_ERRORS:
            sound = False
        if not sound or header.dtype.subdtype:
            raise CorruptStreamError(f"{name} has a damaged header")
        if header.dtype.hasobject:
            raise UnsupportedStreamError(f"{name} holds pickled objects, which are never loaded")
        return header
