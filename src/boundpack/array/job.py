"""An array's description and its options, as the native encoder takes them."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np

from .. import _native
from .._util.boxes import Shape
from .._util.dtypes import Array, DType, Number, time_unit, type_code, working_type
from .header import MODES
from .options import Chunk, Options

if TYPE_CHECKING:
    from .learned.bands import ValueCoder

_EFFORT_CODES = {"default": 0, "fast": 1, "best": 2}


class Described(Protocol):
    shape: Shape
    dtype: DType
    fill: bytes | None


class Job(NamedTuple):
    """The fields of the C API's structs."""

    dtype: int
    shape: Shape
    keep: list[float]
    keep_cells: bytes
    mode: int = 0
    bound: float = 0.0
    effort: int = 0
    rewritable: bool = False
    floor: float = 0.0
    bound_map: Array | None = None
    per_axes: int = 0
    thresholds: Sequence[float] = ()
    threshold_cells: bytes = b""
    time_unit: tuple[int, int] = (0, 0)
    fill: bytes | None = None
    block_shape: list[int] | None = None
    read_shape: list[int] | None = None
    part_size: int = 0
    overviews: bool = False
    note: bytes = b""
    big_endian: bool = False
    chunk: Chunk | None = None
    coder: "ValueCoder | None" = None
    embedded: bytes | None = None
    model_named: bool = False
    threads: int = 1
    progress: Callable[[float], object] | None = None


def job_of(source: Described, options: Options, coder: "ValueCoder | None" = None) -> Job:
    block_shape = _lengths("block_shape", options.block_shape, source.shape)
    read_shape, embedded = _lengths("read_shape", options.read_shape, source.shape), None
    named = bool(options.model or options.embed_decoder)
    if not coder and options.is_learned:
        # The other efforts need not wait for the IR to load.
        from .learned.coder import ModelCoder

        coder = chosen = ModelCoder.of(options)
        embedded = bytes(chosen.model) if options.embed_decoder else None
    thresholds, threshold_cells = split_keep(options.thresholds, source.dtype)
    mapped = options.bound_map is not None
    return Job(
        type_code(source.dtype),
        source.shape,
        *split_keep(options.keep, source.dtype),
        mode=MODES.index(options.mode),
        bound=0.0 if mapped and options.mode == "abs_error" else options.bound,
        floor=0.0 if mapped else options.floor,
        bound_map=_fitted(options.bound_map, source.shape),
        per_axes=_axis_bits(options.per, len(source.shape)),
        thresholds=thresholds,
        threshold_cells=threshold_cells,
        time_unit=time_unit(source.dtype),
        effort=_EFFORT_CODES[options.effort],
        rewritable=options.rewritable,
        fill=source.fill,
        block_shape=block_shape,
        read_shape=read_shape,
        part_size=options.part_size or 0,
        overviews=options.overviews,
        note=options.note,
        big_endian=source.dtype.str[0] == ">",
        chunk=options.chunk,
        coder=coder,
        embedded=embedded,
        model_named=named,
        threads=min(options.threads, 2**30),
        progress=options.progress.listener,
    )


def _lengths(name: str, lengths: Shape | None, shape: Shape) -> list[int] | None:
    if lengths is None:
        return None
    if len(lengths) != len(shape):
        raise ValueError(f"{name} has {len(lengths)} lengths, but the array has {len(shape)} axes")
    return [min(it, 2**62) for it in lengths]


def _fitted(bounds: Array | None, shape: Shape) -> Array | None:
    """With the array's rank."""
    if bounds is None:
        return None
    pairs = zip(bounds.shape[::-1], shape[::-1])
    if bounds.ndim > len(shape) or any(own not in (1, length) for own, length in pairs):
        raise ValueError(
            f"abs_error has shape {bounds.shape}, which does not broadcast to the array's {shape}"
        )
    return bounds[(None,) * (len(shape) - bounds.ndim)]


def _axis_bits(axes: Sequence[int], rank: int) -> int:
    if beyond := [axis for axis in axes if not -rank <= axis < rank]:
        raise ValueError(f"per names axis {beyond[0]}, but the array has {rank} axes")
    return sum({1 << axis % rank for axis in axes})


def split_keep(keep: Sequence[Number], dtype: DType) -> tuple[list[float], bytes]:
    """As doubles, and as cells for the integers that no double holds."""
    floats = dtype.kind not in "iubmM"
    doubles = [float(it) for it in keep if floats or float(it) == it]
    if len(doubles) == len(keep):
        return doubles, b""
    limits = np.iinfo(working_type(dtype))
    long = [it for it in keep if float(it) != it and limits.min <= it <= limits.max]
    return doubles, np.array(long, limits.dtype).tobytes()


def part_shape(shape: Shape, dtype: DType, part_size: int | None) -> Shape:
    """The boxes in which an array is first read."""
    return tuple(_native.choose_part_shape(shape, dtype.itemsize, part_size or 0))


def axis_roles(shape: Shape) -> tuple[int, ...]:
    """Which of the codec's four axes each one becomes."""
    return tuple(_native.choose_axis_roles(shape))
