"""The range of a variable's values, which range_error and psnr are measured against."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from .. import _native
from .._util.dtypes import Array, Number, type_code
from .header import MODES
from .job import Job, split_keep


@dataclass(frozen=True)
class Extent:
    """Of the finite values that are not kept, masked or a fill. `|` joins those of two pieces.

    What looks like a fill in one piece may be data beside another's, so it stays in doubt.
    """

    bulk: tuple[Number, ...] = ()  # the ends of what is surely data
    doubtful: tuple[Number, ...] = ()

    @classmethod
    def of(cls, values: Array, mask: Array | None, keep: Sequence[Number]) -> Self:
        """`values` are in the host's byte order."""
        job = Job(type_code(values.dtype), values.shape, *split_keep(keep, values.dtype))
        return cls(*_native.measure(job, (values, mask)))

    def __or__(self, other: Self) -> Self:
        return type(self)(*_native.join_extents(self, other))

    @property
    def ends(self) -> tuple[Number, ...]:
        """The lowest and highest value, or nothing."""
        return tuple(_native.extent_ends(self))

    def resolve(self, mode: str, bound: float) -> float:
        """The absolute error that a range_error comes to, or the RMSE of a psnr."""
        return float(_native.resolve_bound(self, MODES.index(mode), bound))
