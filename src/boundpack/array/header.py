"""What a stream's header says."""

from dataclasses import dataclass
from math import prod
from typing import Any, Self

import numpy as np

from .._util.boxes import Shape, tile_counts
from .._util.dtypes import TYPES, DType, Number, from_pattern, working_type

MAGIC, MODEL_MAGIC = b"\x89BPK", b"\x89BPM"
MAX_PART_CELLS = 1 << 27

# A mode's place in this list is its code in a stream.
MODES = ("lossless", "abs_error", "range_error", "pointwise_error", "rmse", "psnr", "max_bytes")
RANGE_MODES = {"range_error": "abs_error", "psnr": "rmse"}  # and what each comes to

_DTYPES = [[np.dtype(order + name) for name in TYPES] for order in "<>"]


@dataclass(frozen=True)
class Header:
    dtype: DType
    shape: Shape
    part_shape: Shape
    mode: str = "lossless"
    bound: float = 0.0  # as the user named it
    resolved: float = 0.0  # in the array's units, for the modes that depend on its range
    rewritable: bool = False
    fill: int | None = None  # the fill value's bit pattern, if this is a masked array
    model: bytes | None = None  # if one is embedded
    note: bytes = b""  # about the file that the array came from; decoding ignores it

    @classmethod
    def of(cls, native: Any) -> Self:
        """Of a stream that the core has opened."""
        code, big_endian, shape, part_shape, mode, *rest = native.header_fields()
        return cls(_DTYPES[big_endian][code], shape, part_shape, MODES[mode], *rest)

    @property
    def parts(self) -> int:
        return prod(tile_counts(self.shape, self.part_shape))

    @property
    def fill_value(self) -> Number | None:
        return None if self.fill is None else from_pattern(self.fill, working_type(self.dtype))
