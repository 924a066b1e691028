"""What a variable's stored values mean, as its attributes say by the CF conventions.

Readers, writers, codecs and bounds all work from this one description.
"""

from bisect import bisect_left
from collections.abc import Iterable, Mapping
from fractions import Fraction
from functools import lru_cache
from math import inf, nextafter
from typing import Any, NamedTuple, Self

import numpy as np

from ._util.dtypes import Array, DType, Number

PACKING = ("scale_factor", "add_offset")
MARKS = ("_FillValue", "missing_value")
LIMITS = ("valid_min", "valid_max", "valid_range")
_NUMERIC = (*PACKING, *MARKS, *LIMITS)
ATTRIBUTES = (*_NUMERIC, "_Unsigned")  # all that CF says of the values
_OF_IMAGES = ("fits_", "nifti_", "png_", "tiff_")  # how the attributes from these formats start
_CALENDARS = {"gregorian": "standard", "noleap": "365_day", "all_leap": "366_day"}

Range = tuple[Number, Number]  # either end may be infinite

# What netCDF leaves in cells that were never written. Readers take any byte for a value.
_DEFAULT_FILLS = {
    **dict.fromkeys(("f4", "f8"), 9.969209968386869e36),
    **{f"i{size}": 1 + (size == 8) - (1 << 8 * size - 1) for size in (1, 2, 4, 8)},
    **{f"u{size}": (1 << 8 * size) - 1 - (size == 8) for size in (1, 2, 4, 8)},
}


def is_number(dtype: DType) -> bool:
    """Whether it is a real type that the conventions speak of."""
    return dtype.kind in "fiub" and dtype.itemsize <= 8


def default_fill(dtype: DType) -> Any:
    fill = _DEFAULT_FILLS.get(f"{dtype.kind}{dtype.itemsize}")
    return None if fill is None else dtype.type(fill)


def calendar(attrs: Mapping[str, Any]) -> str:
    """By one name, where CF has two."""
    name = str(attrs.get("calendar", "standard")).strip().lower()
    return _CALENDARS.get(name, name)


def numbers(value: Any) -> Array:
    """An attribute's numbers, even if it was written as text; none if it has none."""
    try:
        values = np.asarray(value if value is not None else ()).ravel()
        return values if values.dtype.kind in "fiu" else values.astype(float)
    except (TypeError, ValueError):
        return np.empty(0)


def as_cells(value: Any, dtype: DType) -> Array:
    """Those of an attribute's numbers that the type can hold."""
    values = numbers(value)
    with np.errstate(all="ignore"):
        cells = values.astype(dtype)
    fits: Array = cells[np.isfinite(cells) == np.isfinite(values)]
    return fits if dtype.kind == "f" else cells[cells == values]


def holds(dtype: DType, value: Any) -> bool:
    """Whether the type can hold all of an attribute's numbers."""
    return as_cells(value, dtype).size == numbers(value).size


def intersection(*ranges: Range | None) -> Range | None:
    given = [it for it in ranges if it]
    return (max(it[0] for it in given), min(it[1] for it in given)) if given else None


def outside(ends: Range, values: Array) -> Array:
    return np.asarray((values < ends[0]) | (values > ends[1]))


def _float_below(value: Fraction) -> float:
    """The largest finite float that is no more than a number that is not negative."""
    nearest = float(min(value, Fraction(nextafter(inf, 0))))
    return nextafter(nearest, 0) if nearest > value else nearest


class Packing(NamedTuple):
    scale: Any
    offset: Any
    dtype: DType  # of the unpacked values
    coarsest: DType  # in which any common reader unpacks them

    def unpack(self, values: Array) -> Array:
        with np.errstate(over="ignore", invalid="ignore"):
            return np.asarray(values.astype(self.dtype) * self.scale + self.offset)

    def pack(self, values: Array) -> Array:
        """As floats, not yet rounded."""
        with np.errstate(all="ignore"):
            return np.asarray((values.astype(float) - self.offset) / self.scale)

    @property
    def steady(self) -> bool:
        """Whether differences of stored values are in proportion to physical ones."""
        return bool(0 < abs(self.scale) < inf and abs(self.offset) < inf)


class Missing(NamedTuple):
    """The stored values that readers take for missing."""

    marks: tuple[Number, ...]
    limits: Range | None  # those outside are missing too

    def where(self, values: Array) -> Array:
        found = outside(self.limits, values) if self.limits else np.zeros(values.shape, bool)
        for mark in self.marks:
            found |= values == mark
        return found


class Meaning(NamedTuple):
    dtype: DType  # of the stored values
    packing: Packing | None = None
    missing: Missing = Missing((), None)
    # In stored units, what every reader takes for valid. No cell may enter or leave it.
    valid_range: Range | None = None

    @classmethod
    def of(cls, dtype: DType, attrs: Mapping[str, Any], fill: Any = None) -> Self:
        """`fill` is what cells hold that were never written."""
        if not is_number(dtype):
            return cls(dtype)
        marked = dtype.itemsize > 1 and fill is not None and fill == default_fill(dtype)
        # An image may pass through netCDF, whose default fill is then just a saturated pixel.
        marked = marked and not any(str(name).startswith(_OF_IMAGES) for name in attrs)
        said = {name: numbers(attrs[name]) for name in _NUMERIC if name in attrs}
        frozen = tuple((name, it.dtype, it.tobytes()) for name, it in said.items())
        unsigned = str(attrs.get("_Unsigned")).lower()
        return cls(dtype, *_parts(dtype, frozen, unsigned, "fits_hdu" in attrs, bool(marked)))

    @property
    def scale(self) -> float:
        """The physical size of one stored unit."""
        return abs(float(self.packing.scale)) if self.packing else 1.0

    def stored_values(self, physical: Iterable[Number]) -> list[Number]:
        """Those that unpack to the physical ones, or nearest to them."""
        if not self.packing:
            return list(physical)
        packed = self.packing.pack(np.array(list(physical), float))
        return list(
            as_cells(packed if self.dtype.kind == "f" else np.rint(packed), self.dtype).tolist()
        )

    def stored_thresholds(self, physical: Iterable[Number]) -> tuple[Number, ...]:
        """Those whose sides keep every reader's unpacked values on their sides of the physical."""
        packing = self.packing
        if not packing or not packing.steady:
            return tuple(physical)
        if self.dtype.kind == "f":
            return tuple(sorted(packing.pack(np.array([*physical], float)).tolist()))
        edges: set[int] = set()  # each is the first integer of a side, or on a threshold
        for it in physical:
            for reader in (*_readers(packing), packing):
                with np.errstate(over="ignore"):
                    for value in {it, float(reader.dtype.type(it))}:
                        first, last = _integers_between((value, value), self.dtype, [reader])
                        edges |= {first, last + 1}
        lone = {it for it in edges if it + 1 in edges}
        halves = (it - 0.5 for it in edges if not {it, it - 1} & lone)
        return tuple(sorted((*lone, *halves)))

    def stored_bound(self, mode: str, bound: float, rounded: bool = False) -> float:
        """A physical abs_error, rmse or pointwise_error, in stored units; 0 for lossless.

        `rounded` says that the bound is to cover the writer's rounding to integers too.
        """
        if not bound or not (packing := self.packing):
            return bound
        if not packing.steady:
            return 0.0
        # A reader rounds twice as it unpacks, both the original and what we store.
        eps, scale = float(np.finfo(packing.coarsest).eps), Fraction(self.scale)
        if mode == "pointwise_error":
            if packing.offset:
                raise ValueError(
                    "pointwise_error cannot hold for values that are stored less an add_offset: "
                    "store them unpacked, or use abs_error"
                )
            return max(bound - 4 * eps, 0.0)
        if self.dtype.kind == "f":  # their size, and so that of the rounding, is not known
            return _float_below(Fraction(bound) * 7 / 8 / scale)
        plain, safe = (
            _float_below(max((Fraction(bound) - less) / scale - Fraction(rounded, 2), Fraction(0)))
            for less in (0, Fraction(2 * self._rounding()))
        )
        # Integers change by whole steps, so the margin seldom matters.
        steps = plain if mode == "abs_error" and int(plain) == int(safe) else safe
        return steps if steps >= (1 if mode == "abs_error" else 0.5) else 0.0

    def unpacked_bound(self, mode: str, bound: float) -> float:
        """What is left of a physical bound if the values are stored unpacked; 0 for lossless.

        A reader that unpacks the original more coarsely than we do adds its own rounding.
        """
        packing = self.packing
        if not bound or not packing or packing.coarsest == packing.dtype or not packing.steady:
            return bound
        if mode == "pointwise_error" and not packing.offset:
            return self.stored_bound(mode, bound)
        if mode == "pointwise_error" or self.dtype.kind == "f":  # it depends on the values
            return bound * 7 / 8
        return max(bound - self._rounding(), 0.0)

    def _rounding(self) -> float:
        """The most by which a reader misses the physical value of a valid integer."""
        assert self.packing
        ends = np.iinfo(self.dtype)
        valid = intersection((ends.min, ends.max), self.missing.limits)
        assert valid
        largest = 2 * max(map(abs, valid)) * self.scale + abs(float(self.packing.offset))
        return float(largest) * float(np.finfo(self.packing.coarsest).eps)


@lru_cache(1024)
def _parts(
    dtype: DType,
    frozen: tuple[tuple[str, DType, bytes], ...],
    unsigned: str,
    of_fits: bool,
    marked: bool,
) -> tuple[Packing | None, Missing, Range | None]:
    """Remembered by the attributes' values, since readers change attributes in place.

    If `marked`, netCDF's default fill is a mark.
    """
    attrs: dict[str, Any] = {name: np.frombuffer(data, its) for name, its, data in frozen}
    attrs |= {"fits_hdu": True} if of_fits else {}
    packing = _packing(dtype, attrs)
    marks = [it for name in MARKS for it in as_cells(attrs.get(name), dtype).tolist()]
    if marked:
        marks.append(default_fill(dtype).item())
    stored = stored_limits(dtype, attrs)
    # A range that the stored type cannot hold is in other units, and readers ignore it.
    limits = _range({name: as_cells(it, dtype) for name, it in stored.items()})
    missing = Missing(tuple(dict.fromkeys(it for it in marks if it == it)), limits)
    ranges = [limits]
    if others := {name: numbers(attrs[name]) for name in {*LIMITS} & attrs.keys() - {*stored}}:
        assert packing
        ranges.append(_integers_within(_range(others), dtype, packing))
        if all(may_be_stored(it, dtype, packing) for it in others.values()):
            ranges.append(_range(others))
    if unsigned == {"i": "true", "u": "false"}.get(dtype.kind):
        # Values with the top bit set wrap around, so they must not mix with the others.
        ranges.append((0, (1 << 8 * dtype.itemsize - 1) - 1))
    return packing, missing, intersection(*ranges)


def _packing(dtype: DType, attrs: Mapping[str, Any]) -> Packing | None:
    scales, offsets = (numbers(attrs.get(name))[:1] for name in PACKING)
    scale, offset = (*scales, 1)[0], (*offsets, 0)[0]
    if not (scales.size or offsets.size) or (dtype.kind == "f" and scale == 1 and offset == 0):
        return None
    unpacked = np.result_type(dtype, np.float32, *scales, *offsets)
    single = np.dtype(np.float32)
    short = dtype.kind != "f" and dtype.itemsize <= 2
    by_astropy = short and "fits_hdu" in attrs
    # With a float32 scale, netCDF4 multiplies short integers in float32, whatever the offset.
    by_netcdf4 = short and scales.dtype == single
    # xarray takes the type of a lone scale, and that of both attributes but for 32-bit integers.
    by_xarray = scales.dtype == single and (
        not offsets.size or (offsets.dtype == single and dtype.str[1:] not in ("i4", "u4"))
    )
    coarsest = single if by_astropy or by_netcdf4 or by_xarray else unpacked
    return Packing(unpacked.type(scale), unpacked.type(offset), unpacked, coarsest)


def stored_limits(dtype: DType, attrs: Mapping[str, Any]) -> dict[str, Any]:
    """Some archives give the range of packed integers as floats, in physical units."""
    packed = dtype.kind in "iu" and _packing(dtype, attrs)
    found = {name: it for name, it in attrs.items() if name in LIMITS}
    return {k: it for k, it in found.items() if not (packed and numbers(it).dtype.kind == "f")}


def may_be_stored(limit: Any, dtype: DType, packing: Packing) -> bool:
    """Of floats that limit packed integers: whether they fit them only if taken as stored."""
    ends, packed = np.iinfo(dtype), packing.pack(numbers(limit))
    return holds(dtype, limit) and bool(outside((ends.min - 1, ends.max + 1), packed).any())


def _range(limits: Mapping[str, Array]) -> Range | None:
    lows, highs, both = (limits.get(name, np.empty(0)).tolist() for name in LIMITS)
    low, high = both if len(both) == 2 else ((*lows, -inf)[0], (*highs, inf)[0])
    ends = (low if low == low else -inf, high if high == high else inf)
    return None if ends == (-inf, inf) else ends


def _integers_within(physical: Range | None, dtype: DType, packing: Packing) -> Range | None:
    """Those that unpack to within a range, in the coarsest precision and in float64."""
    if not physical or not packing.steady:
        return None
    return _integers_between(physical, dtype, _readers(packing))


def _readers(packing: Packing) -> list[Packing]:
    coarse = packing.coarsest.type
    return [
        Packing(coarse(packing.scale), coarse(packing.offset), packing.coarsest, packing.coarsest),
        packing._replace(dtype=np.dtype(float)),
    ]


def _integers_between(physical: Range, dtype: DType, readers: list[Packing]) -> tuple[int, int]:
    sign, ends = 1 if readers[0].scale > 0 else -1, np.iinfo(dtype)
    low, high = sorted(sign * it for it in physical)
    stored = range(max(ends.min, -(1 << 61)), min(ends.max, 1 << 61) + 1)  # a length must fit

    def rising(integer: int) -> list[float]:
        return [sign * it.unpack(np.array(integer)).item() for it in readers]

    first = bisect_left(stored, True, key=lambda it: min(rising(it)) >= low)
    stop = bisect_left(stored, True, key=lambda it: max(rising(it)) > high)
    return stored.start + first, stored.start + stop - 1
