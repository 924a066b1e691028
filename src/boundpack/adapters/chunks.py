"""What the chunk codecs share: their settings, and coding one chunk."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from typing import Any, Literal

import numpy as np

from .._util.arguments import flag
from .._util.dtypes import Array, DType, Number
from ..array import api
from ..array.header import Header
from ..array.inputs import cell_of
from ..array.options import MAX_KEPT, SHAPES, Chunk, Options
from ..array.reader import CompressedArray
from ..array.writer import stream_of
from ..errors import CorruptStreamError, UnsupportedStreamError
from ..meaning import Meaning, intersection

BOUNDS = ("abs_error", "pointwise_error", "rmse")  # HDF5's filter stores a place in this
_WHOLE_VARIABLE_BOUNDS = ("range_error", "psnr", "max_bytes")
_LARGE_CHUNK = 1 << 25  # bytes; smaller ones get one thread, since their store runs several at once


@dataclass(frozen=True, init=False)
class Settings:
    """A chunk codec's options. docs/stores.md explains them."""

    abs_error: float | None = None
    pointwise_error: float | None = None
    rmse: float | None = None
    keep: tuple[Number, ...] = ()
    thresholds: tuple[float, ...] = ()
    valid_range: tuple[float, float] | None = None
    rewritable: bool = True
    sealed: bool = False
    effort: Literal["fast", "default", "best"] = "default"
    block_shape: tuple[int, ...] | None = None
    physical: bool = False  # whether the bound and `keep` are still to be put in stored units
    read_shape: tuple[int, ...] | None = None
    overviews: bool = False

    def __init__(self, **given: Any) -> None:
        for name in _WHOLE_VARIABLE_BOUNDS:
            if given.pop(name, None) is not None:
                raise ValueError(
                    f"a chunk codec sees one chunk at a time, so it cannot hold a variable to "
                    f"{name}: work out an abs_error"
                )
        if given.pop("per", None) is not None or np.ndim(given.get("abs_error", 0)):
            raise ValueError(
                "a chunk codec does not know where its chunk lies, so it takes one bound for all "
                "cells: use compress_dataset"
            )
        if unknown := sorted(given.keys() - {field.name for field in fields(Settings)}):
            raise TypeError(f"unknown option {unknown[0]!r}")
        valid_range = _valid_range(given.pop("valid_range", None))
        sealed = flag("sealed", given.pop("sealed", False))
        physical = flag("physical", given.pop("physical", False))
        rewritable = flag("rewritable", given.pop("rewritable", True)) and not sealed
        parsed = Options.parse(**given)
        if len(parsed.keep) == MAX_KEPT:
            raise ValueError(f"keep takes at most {MAX_KEPT - 1} values beside the fill value")
        if odd := [it for it in parsed.thresholds if float(it) != it]:
            raise ValueError(f"a store takes only thresholds that a float64 holds, not {odd[0]}")
        if rewritable and parsed.mode not in ("lossless", "abs_error"):
            raise ValueError(
                f"{parsed.mode} cannot hold if a chunk is written in pieces: use abs_error, or "
                "pass rewritable=False and write each chunk once"
            )
        settled = {
            "abs_error": parsed.floor or None,
            parsed.mode: parsed.bound,
            "thresholds": parsed.thresholds if parsed.bound else (),
            "keep": parsed.keep,
            "valid_range": valid_range,
            "rewritable": rewritable,
            "sealed": sealed,
            "effort": given.get("effort", "default"),
            "block_shape": parsed.block_shape,
            "physical": physical,
            "read_shape": parsed.read_shape,
            "overviews": parsed.overviews,
        }
        for field in fields(Settings):
            object.__setattr__(self, field.name, settled.get(field.name, field.default))


def stored_options(configuration: Any) -> dict[str, Any]:
    """From a store's metadata, where an unknown option is a later release's."""
    if not isinstance(configuration, dict):
        raise TypeError(f"the codec's configuration must be an object, not {configuration!r}")
    known = {*(field.name for field in fields(Settings)), *_WHOLE_VARIABLE_BOUNDS}
    if unknown := sorted(configuration.keys() - known):
        raise UnsupportedStreamError(f"the codec's option {unknown[0]!r} needs a newer boundpack")
    return configuration


def options_of(settings: Settings) -> dict[str, Any]:
    """As JSON, and only what differs from the defaults, which are thus part of the format."""
    return {
        field.name: [None if abs(it) == math.inf else it for it in value]
        if isinstance(value, tuple)
        else value
        for field in fields(Settings)
        if (value := getattr(settings, field.name)) != field.default
    }


def bound_of(settings: Settings) -> tuple[str, float]:
    """The mode and its value. A pointwise bound may have a floor too."""
    named = [(mode, value) for mode in BOUNDS if (value := getattr(settings, mode))]
    return named[-1] if named else ("lossless", 0.0)


def floor_of(settings: Settings) -> float:
    return (settings.pointwise_error and settings.abs_error) or 0.0


def is_lossy(settings: Settings) -> bool:
    return bool(bound_of(settings)[1]) and not settings.sealed


def with_bound(settings: Settings, bound: float, **changes: Any) -> Settings:
    """Of the same kind, and in stored units."""
    if (mode := bound_of(settings)[0]) != "lossless":
        changes = {"abs_error": floor_of(settings) or None} | changes | {mode: bound}
    return Settings(**options_of(settings) | changes | {"physical": False})


def for_variable(settings: Settings, meaning: Meaning, fill: Any = None) -> Settings:
    """In stored units, and such that missing cells stay missing and valid ones valid.

    The store's `fill` is kept anyway, so it is not listed.
    """
    mode, bound = bound_of(settings)
    keep = [*settings.keep, *meaning.missing.marks]
    floor, thresholds = floor_of(settings), settings.thresholds
    if settings.physical:
        floor = floor and meaning.stored_bound("abs_error", floor, rounded=True)
        thresholds = meaning.stored_thresholds(thresholds)
        bound = meaning.stored_bound(mode, bound, rounded=True)
        keep += meaning.stored_values(settings.keep)
    if not (bound or floor):
        return with_bound(settings, 0, abs_error=None, keep=(), valid_range=None, sealed=False)
    return with_bound(
        settings,
        bound,
        abs_error=floor or None,
        thresholds=thresholds,
        keep=[it for it in keep if fill is None or it != np.asarray(fill).item()],
        valid_range=intersection(settings.valid_range, meaning.valid_range),
    )


def refuse_physical(settings: Settings, blind: str) -> Settings:
    if settings.physical:
        raise ValueError(
            f"{blind} cannot see a variable's packing, so it cannot take physical=True: "
            "use boundpack.encoding"
        )
    return settings


def refuse_filters(filters: Iterable[Any]) -> None:
    """Those that come before a lossy codec."""
    if names := [type(it).__name__ for it in filters]:
        raise ValueError(
            f"the bound would hold for the output of {names[-1]}, not for the values: "
            "put no filter before boundpack"
        )


def compress_chunk(
    settings: Settings,
    chunk: Array,
    fill: Any = None,
    exact: bool = False,
    previous: bytes | None = None,
) -> bytes:
    """`fill` is the store's fill value, where the codec is told it.

    `previous` is the stream that this replaces, or empty, from a codec that always knows it.
    """
    # A sealed chunk may hold values that were decoded, and that have used up their error.
    exact, threads = exact or settings.sealed, threads_for(chunk.nbytes)
    return first_write(
        settings, chunk, fill, exact, padded_with_fill=False, previous=previous, threads=threads
    )


def first_write(
    settings: Settings,
    chunk: Array,
    fill: Any = None,
    exact: bool = False,
    note: bytes = b"",
    padded_with_fill: bool = True,
    previous: bytes | None = None,
    **more: Any,
) -> bytes:
    """Of values that have no error yet. `more` are options of `compress`.

    A bound among them takes the place of the settings' own.
    """
    own = ("keep", "thresholds", "rewritable", "effort", "overviews", *SHAPES)
    names = own if more.keys() & BOUNDS else (*own, *BOUNDS)
    options = Options.parse(**{name: getattr(settings, name) for name in names} | more)
    cell = None if fill is None else cell_of(fill, chunk.dtype)
    rules = Chunk(cell, settings.valid_range, exact, padded_with_fill, previous)
    return stream_of(chunk, replace(options, note=note, chunk=rules))


def _valid_range(given: Any) -> tuple[float, float] | None:
    """Either end may be None, since JSON has no infinity."""
    if given is None:
        return None
    try:
        low, high = (
            end if it is None else float(it)
            for it, end in zip(given, (-math.inf, math.inf), strict=True)
        )
    except (TypeError, ValueError):
        raise TypeError(f"valid_range must be a pair of numbers, not {given!r}") from None
    if math.isnan(low) or math.isnan(high):
        raise ValueError("valid_range cannot end at NaN")
    return low, high


def threads_for(chunk_bytes: int) -> int | None:
    return None if chunk_bytes >= _LARGE_CHUNK else 1


def open_chunk(source: Any, shape: tuple[int, ...], dtype: DType) -> CompressedArray:
    """Raises unless the stream holds just such a chunk, in either byte order."""
    array = api.open(source, threads=threads_for(math.prod(shape) * dtype.itemsize))
    require_chunk(array._header, shape, dtype)
    return array


def require_chunk(header: Header, shape: tuple[int, ...], dtype: DType) -> None:
    found = header.shape, header.dtype.newbyteorder("="), header.fill
    if found != (shape, dtype.newbyteorder("="), None):
        raise CorruptStreamError(
            f"a chunk of shape {shape} and dtype {dtype} holds shape {header.shape} and "
            f"{header.dtype}"
        )
