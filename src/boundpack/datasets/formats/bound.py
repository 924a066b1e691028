"""One variable's bound, as a user names it, a codec applies it and `compare` checks it."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from posixpath import basename
from typing import Any, NamedTuple

import numpy as np

from ..._util.boxes import Box, Shape, as_key
from ..._util.dtypes import Array, Number
from ...adapters.chunks import BOUNDS, Settings
from ...array.header import RANGE_MODES
from ...array.options import Options

NAMELESS = "phony_dim_"  # as netCDF calls the axes of plain HDF5
_MAX_DISTINCT = 1 << 12  # bounds of a map to convert one by one
_DROPPED_BITS = (1 << 44) - 1  # of each, if there are more: under 0.4% of it


@dataclass(frozen=True, eq=False)
class BoundMap:
    """A bound for each cell. Once it is fitted to a variable, it has that one's axes."""

    values: Array  # float64, of length 1 wherever it does not vary
    dims: tuple[str, ...] = ()  # without names, it broadcasts by NumPy's rules
    coordinates: Mapping[str, Any] = field(default_factory=dict)  # variables, by dimension
    source: str | None = None  # the file

    @cached_property
    def fingerprint(self) -> str:
        digest = hashlib.sha256(ascii((self.dims, self.values.shape)).encode())
        digest.update(np.ascontiguousarray(self.values, "<f8").data)
        return digest.hexdigest()

    def place(self, box: Box) -> Any:
        """The index of the bounds of a box's cells."""
        return as_key(side if n > 1 else slice(0, 1) for side, n in zip(box, self.values.shape))

    def through(self, convert: Callable[[float], float]) -> Array:
        """`convert` may be slow, and must not fall as a bound grows."""
        values = self.values
        if np.unique(values).size > _MAX_DISTINCT:
            values = (values.view(np.int64) & ~_DROPPED_BITS).view(float)
        distinct = np.unique(values)
        return np.array([*map(convert, distinct.tolist())])[np.searchsorted(distinct, values)]


class Bound(NamedTuple):
    mode: str = "lossless"
    value: float = 0.0  # of a map, the largest
    floor: float = 0.0  # the abs_error beside a pointwise_error
    thresholds: tuple[Number, ...] = ()
    map: BoundMap | None = (
        None  # of abs_error or the floor for each cell, or of rmse for each slice
    )
    per: tuple[Any, ...] = ()  # dimensions; once it is fitted to a variable, axes
    share: float = 0.0  # the range_error or psnr from which each slice's bound was worked out

    @classmethod
    def parse(cls, **keywords: Any) -> "Bound":
        """Of `compress`'s numbers."""
        it = Options.parse(**keywords)
        return cls(it.mode, it.bound, it.floor, it.thresholds if it.bound else ())

    @classmethod
    def of_codec(cls, settings: Settings) -> "Bound":
        return cls.parse(**{it: getattr(settings, it) for it in (*BOUNDS, "thresholds")})

    @property
    def is_detailed(self) -> bool:
        """Whether it promises more than its mode and value say."""
        return bool(self.floor or self.thresholds or self.map or self.per)

    def for_codec(self) -> dict[str, Any]:
        """The keywords for a chunk that does not know its place."""
        more = {"abs_error": self.floor, "thresholds": self.thresholds, self.mode: self.value}
        return {key: it for key, it in more.items() if it and self.value}

    def as_keywords(self) -> dict[str, Any]:
        """Of `compress`, which has no map of RMSEs: an abs_error holds to one too."""
        if self.map:
            plain = self if self.floor else self._replace(mode="abs_error")
            return plain.for_codec() | {"abs_error": self.map.values}
        return self.for_codec() | ({"per": self.per} if self.per and self.value else {})

    def with_map(self, values: Array) -> "Bound":
        largest = float(values.max(initial=0))
        if self.mode == "pointwise_error":
            return self._replace(floor=largest, map=BoundMap(values) if largest else None)
        return self._replace(value=largest, map=BoundMap(values)) if largest else Bound()

    def within(self, box: Box, padded: Shape) -> "Bound":
        """For the cells of one chunk."""
        if not self.map:
            return self
        window = self.map.values[self.map.place(box)]
        if window.size == 1 or (self.mode != "rmse" and window.min() == window.max()):
            return self.with_map(window)._replace(map=None, per=())
        more = [(0, most - n if n > 1 else 0) for n, most in zip(window.shape, padded)]
        return self.with_map(np.pad(window, more, "edge"))

    def through(self, convert: Callable[[str, float], float]) -> "Bound":
        """With each error in other units. `convert` takes a mode too, and gives 0 for lossless."""
        value, floor = convert(self.mode, self.value), convert("abs_error", self.floor)
        bound = self._replace(value=value, floor=floor)
        if not value:
            bound = bound._replace(mode="abs_error", value=floor, floor=0.0)
        if self.map:
            mode = "abs_error" if self.floor else self.mode
            return bound.with_map(self.map.through(partial(convert, mode)))
        return bound if bound.value else Bound()

    def detail(self, dims: Sequence[str]) -> str | None:
        """In words, what it says beyond its mode and value. `dims` are its variable's."""
        names = [f"axis {n}" if NAMELESS in it else basename(it) for n, it in enumerate(dims)]
        words = [f"floor {self.floor:.6g}"] * bool(self.floor)
        if self.per:
            named = f"{self.unresolved.mode} {self.share:.6g} " * bool(self.share)
            words.append(f"{named}per {', '.join(names[it] for it in self.per)}")
        elif self.map and self.map.values.size > 1:
            varying = (it for it, n in zip(names, self.map.values.shape) if n > 1)
            words.append(f"down to {self.map.values.min():.6g} by {', '.join(varying)}")
        if self.thresholds:
            words.append(f"thresholds {', '.join(f'{it:.7g}' for it in self.thresholds)}")
        return "; ".join(words) or None

    @property
    def unresolved(self) -> "Bound":
        """Of a bound for each slice, as it was named."""
        mode = next(named for named, it in RANGE_MODES.items() if it == self.mode)
        return Bound(mode, self.share, per=self.per)
