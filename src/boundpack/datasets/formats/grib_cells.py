"""Reads a GRIB variable's cells, and chooses the form and the chunks in which they code best.

A field's values are (X * 2^E + R) * 10^-D, for whole X. Each has its own E, R and D.
"""

from collections.abc import Sequence
from fractions import Fraction
from functools import partial
from math import prod
from typing import BinaryIO, NamedTuple

import numpy as np

from ..._util.boxes import Box, Shape, as_key, ceil_div, shape_of
from ..._util.dtypes import Array
from .dataset import Piece
from .files import Files, reading
from .grib_fields import Field, Source, read_again
from .grib_process import Undecodable, call

PACKING = (
    "packingType",
    "bitsPerValue",
    "referenceValue",
    "binaryScaleFactor",
    "decimalScaleFactor",
)

_LINEAR = (
    *("grid_simple", "grid_complex", "grid_complex_spatial_differencing"),
    *("grid_ccsds", "grid_jpeg", "grid_png", "grid_second_order"),
)
_MAX_WASTE = 0.15  # bits for each cell; predicting from other planes saves about 0.7
_DEPTH, _CHUNK_CELLS, _SLAB_CELLS = 32, 1 << 21, 1 << 24
_ENOUGH_DEPTH, _ENOUGH_CELLS = 8, 1 << 16  # the codec predicts along only one of these axes


class Lattice(NamedTuple):
    step: float  # 2^E
    reference: float
    factor: float  # 10^-D, rounded as ecCodes does


class Plane(NamedTuple):
    """How a field's values lie in the array."""

    shape: Shape
    alternating: bool  # whether every other row runs backwards


def _lattice(field: Field) -> Lattice | None:
    """None unless the formula gives the values, and they give X."""
    kind, bits, reference, binary, decimal = map(field.keys.get, PACKING)
    if kind not in _LINEAR or bits is None or reference is None or None in (binary, decimal):
        return None
    assert binary is not None and decimal is not None
    if abs(binary) > 200 or abs(decimal) > 30 or bits > 32:
        return None
    # ecCodes gives a constant field's reference value as it is, for most packings.
    if (not bits and reference and decimal) or not abs(reference) < 2.0 ** (binary + 40):
        return None
    factor = 1.0
    for _ in range(abs(decimal)):
        factor = factor / 10 if decimal > 0 else factor * 10
    return Lattice(2.0**binary, reference, factor)


def _is_zero(field: Field) -> bool:
    keys = field.keys
    plain = keys.get("packingType") in _LINEAR and "complex" not in keys["packingType"]
    return plain and not keys.get("bitsPerValue") and not keys.get("referenceValue")


def is_whole(field: Field) -> bool:
    """Whether its values may be whole numbers, for all that its packing says."""
    return not field.keys.get("referenceValue", 0) % 1 and not field.keys.get("decimalScaleFactor")


def common_factor(fields: Sequence[Field]) -> float | None:
    """A `scale_factor` with which readers repeat ecCodes' last multiplication, bit for bit.

    What is stored then lies on a binary grid. Decimals would cost up to twice as much.
    """
    lattices = [_lattice(it) for it in fields if not _is_zero(it)]
    if not lattices or None in lattices:
        return None
    known = [it for it in lattices if it]
    finest = min(it.factor for it in known)
    for step, reference, factor in known:
        ratio = Fraction(factor) / Fraction(finest)
        if ratio > 1 and (ratio.denominator > 1 or ratio > 1000 or reference % step):
            return None
    return finest if finest < 1 else None


def exact_chunks(fields: Sequence[Field], index: Array, cells: int, factor: float | None) -> Shape:
    """Lengths along the index's axes. The codec finds one grid for a chunk, which must suit all
    its planes: they may differ in R, but a plane with a longer step wastes bits."""
    families, family, exponent = dict[object, int](), [], []
    for it in fields:
        lattice = _lattice(it)
        name: object = lattice
        if lattice:
            step, reference, own = lattice
            binary = own == (factor or 1) and not reference % (step / 2**24)
            name = (own, None) if binary else (own, step, reference % step)
        blank = _is_zero(it)
        family.append(np.nan if blank else families.setdefault(name, len(families)))
        exponent.append(np.nan if blank else np.log2(lattice.step) if lattice else 0)
    kinds, exponents = (np.array([*it, np.nan])[index] for it in (family, exponent))
    most = min(max(_DEPTH, _CHUNK_CELLS // max(cells, 1)), max(_SLAB_CELLS // max(cells, 1), 1))
    lengths = [1] * index.ndim
    for axis, length in enumerate(index.shape):
        if prod(lengths) >= _ENOUGH_DEPTH and prod(lengths) * cells >= _ENOUGH_CELLS:
            break
        count = ceil_div(length, most // prod(lengths))
        while True:
            lengths[axis] = ceil_div(length, count)
            if lengths[axis] == 1 or _waste(kinds, exponents, lengths) <= _MAX_WASTE:
                break
            count += 1 + count // 4
    return tuple(lengths)


def _waste(kinds: Array, exponents: Array, lengths: list[int]) -> float:
    """In bits for each cell."""

    def of_chunk(reduce: np.ufunc, values: Array) -> Array:
        for axis, (length, size) in enumerate(zip(values.shape, lengths)):
            reduced = reduce.reduceat(values, range(0, length, size), axis)
            values = reduced.take(np.arange(length) // size, axis)
        return values

    mixed = of_chunk(np.fmin, kinds) < of_chunk(np.fmax, kinds)
    waste = np.where(mixed, 40, exponents - of_chunk(np.fmin, exponents))
    return float(np.nansum(waste) / max(np.isfinite(kinds).sum(), 1))


def piece(
    fields: Sequence[Field], index: Array, plane: Plane, factor: float | None, box: Box
) -> Piece:
    numbers = np.asarray(index[as_key(box[: index.ndim])]).ravel().tolist()
    wanted = [
        (at, fields[n].source, _lattice(fields[n]) if factor else None)
        for at, n in enumerate(numbers)
        if n >= 0
    ]
    return partial(_read, wanted, plane, factor, box)


def open_file(path: str) -> BinaryIO:
    return open(path, "rb")


def _read(
    wanted: list[tuple[int, Source, Lattice | None]],
    plane: Plane,
    factor: float | None,
    box: Box,
    files: Files,
) -> Array:
    inner = box[-len(plane.shape) :]
    values = np.full(shape_of(box), np.nan)
    planes = values.reshape(prod(shape_of(box[: -len(inner)])), *shape_of(inner))
    for at, source, lattice in wanted:
        with reading(source.name):
            try:
                cells = call("decode", read_again(source, files.open(open_file, source.path)))
                cells = in_rows(cells, plane)[as_key(inner)]
                planes[at] = _unscaled(cells, lattice, factor) if factor else cells
            except Undecodable as error:
                where = f"the message at byte {source.place.offset:,}"
                raise ValueError(f"{where} is damaged: {error}") from None
    return values


def in_rows(values: Array, plane: Plane) -> Array:
    if values.size != prod(plane.shape):
        raise Undecodable(f"it has {values.size:,} values for {prod(plane.shape):,} points")
    values = values.reshape(plane.shape)
    if plane.alternating:
        values[1::2] = values[1::2, ::-1].copy()
    return values


def _unscaled(values: Array, lattice: Lattice | None, factor: float) -> Array:
    stored = values
    if lattice:
        step, reference, own = lattice
        stored = np.rint((values / own - reference) / step) * step + reference
        stored *= round(own / factor)
    if not np.array_equal(stored * factor, values, equal_nan=True):
        raise Undecodable("its values do not agree with its scale factors")
    return stored
