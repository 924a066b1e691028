"""What a stream's header says."""

from functools import lru_cache
from math import prod
from typing import Any, NamedTuple, Self

from .._util.boxes import Shape, tile_counts
from .._util.dtypes import DType, from_pattern, type_of

MAGIC, MODEL_MAGIC = b"\x89BPK", b"\x89BPM"
MAX_PART_CELLS = 1 << 27

# A mode's place in this list is its code in a stream.
MODES = ("lossless", "abs_error", "range_error", "pointwise_error", "rmse", "psnr", "max_bytes")
RANGE_MODES = {"range_error": "abs_error", "psnr": "rmse"}  # and what each comes to

_type_of = lru_cache(64)(type_of)


class Header(NamedTuple):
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
    floor: float = 0.0  # of a pointwise bound
    overlays: int = 0
    version: int = 1
    overview_parts: int = 0  # they are numbered after the others

    @classmethod
    def of(cls, native: Any) -> Self:
        """Of a stream that the core has opened."""
        code, big_endian, base, count, shape, part_shape, mode, *rest = native.header_fields()
        return cls(_type_of(code, big_endian, base, count), shape, part_shape, MODES[mode], *rest)

    @property
    def components(self) -> int:
        return 2 if self.dtype.kind == "c" else 1

    @property
    def parts_per_tile(self) -> int:
        """For each component, a part and then its overlays."""
        return self.components * (1 + self.overlays)

    @property
    def parts(self) -> int:
        return prod(tile_counts(self.shape, self.part_shape)) * self.parts_per_tile

    @property
    def all_parts(self) -> int:
        return self.parts + self.overview_parts

    @property
    def fill_value(self) -> Any:
        return None if self.fill is None else from_pattern(self.fill, self.dtype)
