"""The options of `compress` and `save`, validated."""

import math
import numbers
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self, TypedDict

import numpy as np

from .._util.arguments import flag, integer, scalar, whole_number
from .._util.bfloat16 import is_bfloat16
from .._util.device_names import DeviceLike, spelled
from .._util.dtypes import Array, Number
from .._util.progress import Callback, Progress
from .._util.workers import thread_count
from ..operands import unmasked
from .header import MAX_PART_CELLS, MODES, RANGE_MODES

if TYPE_CHECKING:
    from .learned.model import Model, ModelLike

MAX_KEPT, MAX_THRESHOLDS = 64, 16
EFFORTS = ("fast", "default", "best")
SHAPES = ("block_shape", "read_shape")  # the options with a length for each axis


class Keywords(TypedDict, total=False):
    abs_error: Any
    range_error: float | None
    pointwise_error: float | None
    rmse: float | None
    psnr: float | None
    max_bytes: int | None
    per: int | str | Iterable[int | str] | None
    thresholds: Any
    keep: Any
    rewritable: bool
    effort: Literal["fast", "default", "best"]
    block_shape: Sequence[int] | None
    read_shape: Sequence[int] | None
    part_size: int | None
    overviews: bool
    model: "ModelLike | None"
    embed_decoder: bool
    device: DeviceLike | None
    threads: int | None
    progress: Callback | None


class Chunk(NamedTuple):
    """What a store needs of one of its chunks: see bpk_chunk in the C header."""

    fill: bytes | None
    valid_range: tuple[float, float] | None
    exact: bool
    padded_with_fill: bool
    previous: bytes | None = None  # empty for a new chunk


@dataclass(frozen=True, eq=False)
class Options:
    mode: str
    bound: float  # the largest, if `bound_map` has one for each cell
    floor: float  # of a pointwise bound; likewise
    bound_map: Array | None
    per: tuple[int, ...]
    thresholds: tuple[Number, ...]
    keep: tuple[Number, ...]
    rewritable: bool
    effort: str
    block_shape: tuple[int, ...] | None
    read_shape: tuple[int, ...] | None
    part_size: int | None
    overviews: bool
    model: "Model | None"
    embed_decoder: bool
    device: str | None
    threads: int
    progress: Progress
    # No keyword sets these.
    note: bytes = b""  # for the header
    chunk: Chunk | None = None

    @property
    def is_learned(self) -> bool:
        """Whether a model codes the values."""
        return bool(self.model) or self.embed_decoder or self.effort == "best"

    @classmethod
    def parse(cls, **keywords: Any) -> Self:
        if unknown := sorted(keywords.keys() - Keywords.__annotations__.keys()):
            raise TypeError(f"unknown option {unknown[0]!r}")
        bound_map = _bound_map(keywords.get("abs_error"))
        if bound_map is not None:
            keywords["abs_error"] = bound_map.max(initial=0)
        floor = 0.0
        if keywords.get("abs_error") is not None and keywords.get("pointwise_error") is not None:
            floor = _bound({"abs_error": keywords.pop("abs_error")})[1]
        mode, bound = _bound(keywords)
        if floor and not bound:
            mode, bound, floor = "abs_error", floor, 0.0
        if not floor and mode != "abs_error":
            bound_map = None
        per = _axes(keywords.get("per"))
        if per and all(keywords.get(it) is None for it in RANGE_MODES):
            raise ValueError("per works only with range_error or psnr")
        rewritable = flag("rewritable", keywords.get("rewritable", False))
        if rewritable and mode not in ("lossless", "abs_error"):
            raise ValueError(f"rewritable=True works only with abs_error or lossless, not {mode}")
        if rewritable and bound_map is not None:
            raise ValueError("rewritable=True takes one abs_error for all cells, not an array")
        effort = keywords.get("effort", "default")
        if not isinstance(effort, str) or effort not in EFFORTS:
            raise ValueError(
                f"effort must be one of {', '.join(map(repr, EFFORTS))}, not {effort!r}"
            )
        part_size = keywords.get("part_size")
        if part_size is not None and whole_number("part_size", part_size) > MAX_PART_CELLS:
            raise ValueError(f"part_size must be at most {MAX_PART_CELLS}, not {part_size}")
        return cls(
            mode=mode,
            bound=bound,
            floor=floor,
            bound_map=bound_map,
            per=per if bound else (),
            thresholds=_thresholds(keywords.get("thresholds")),
            keep=_kept(keywords.get("keep")),
            rewritable=rewritable,
            effort=effort,
            block_shape=_lengths("block_shape", keywords.get("block_shape")),
            read_shape=_lengths("read_shape", keywords.get("read_shape")),
            part_size=None if part_size is None else int(part_size),
            overviews=flag("overviews", keywords.get("overviews", False)),
            model=_model(keywords.get("model")),
            embed_decoder=flag("embed_decoder", keywords.get("embed_decoder", False)),
            device=None if (device := keywords.get("device")) is None else spelled(device),
            threads=thread_count(keywords.get("threads")),
            progress=Progress(keywords.get("progress")),
        )


def _bound(keywords: dict[str, Any]) -> tuple[str, float]:
    named = [mode for mode in MODES if keywords.get(mode) is not None]
    if len(named) > 1:
        raise ValueError(f"name at most one bound, not {' and '.join(named)}")
    if not named:
        return "lossless", 0.0
    mode, value = named[0], keywords[named[0]]
    if mode == "max_bytes":
        return mode, float(min(whole_number(mode, value, least=0), 2**53))
    exact = checked_number(mode, value)
    bound = float(exact)
    if not math.isfinite(bound) or bound < 0:
        raise ValueError(f"{mode} must be finite and not negative, not {value}")
    if bound > exact:
        bound = math.nextafter(bound, 0)
    if mode == "psnr" and bound == 0:
        raise ValueError("psnr must be above 0")
    if mode == "pointwise_error" and bound >= 1:
        raise ValueError(
            f"pointwise_error is a share of each value and must be below 1, not {value}"
        )
    return (mode, bound) if bound else ("lossless", 0.0)


def checked_number(name: str, value: Any) -> Number:
    if getattr(getattr(value, "dtype", None), "kind", "") in ("m", "M"):
        raise TypeError(f"{name} must be a number in the array's own unit here, not {value!r}")
    value = scalar(value)
    if not isinstance(value, numbers.Real) or (isinstance(value, bool) and name != "keep"):
        raise TypeError(f"{name} must be a number, not {value!r}")
    try:
        float(value)
    except OverflowError:
        raise ValueError(f"{name} is too large") from None
    return value if isinstance(value, int) else float(value)


def listed(given: Any) -> list[Any]:
    """Of an option that takes one value or several."""
    if given is None:
        return []
    return [given] if isinstance(given, str | bytes) or not np.iterable(given) else [*given]


def _bound_map(given: Any) -> Array | None:
    """None for a single number. An axis that was broadcast gets length one again."""
    if isinstance(given, str | bytes) or not (isinstance(given, list | tuple) or np.ndim(given)):
        return None
    bounds = unmasked(given, "abs_error", "every cell needs a bound: fill it in")
    if bounds.dtype.kind not in "fiu" and not is_bfloat16(bounds.dtype):
        raise TypeError(f"abs_error must hold numbers, not {bounds.dtype}")
    bounds = bounds[tuple(slice(None if stride else 1) for stride in bounds.strides)]
    doubles = bounds.astype(np.float64, copy=False)
    if not (np.isfinite(doubles) & (doubles >= 0)).all():
        raise ValueError("every abs_error must be finite and not negative")
    if bounds.dtype.itemsize < 8 or bounds.dtype == np.float64:
        return doubles
    return np.where(doubles.astype(np.longdouble) > bounds, np.nextafter(doubles, 0), doubles)


def _axes(per: Any) -> tuple[int, ...]:
    return tuple(integer("per", axis) for axis in listed(per))


def _thresholds(given: Any) -> tuple[Number, ...]:
    values = sorted({checked_number("thresholds", value) for value in listed(given)})
    if len(values) > MAX_THRESHOLDS:
        raise ValueError(f"thresholds takes at most {MAX_THRESHOLDS} values, not {len(values)}")
    if odd := [it for it in values if not math.isfinite(it)]:
        raise ValueError(f"a threshold must be finite, not {odd[0]}")
    return tuple(float(it) if float(it) == it else it for it in values)


def _kept(keep: Any) -> tuple[Number, ...]:
    """Of a complex number, each part is kept."""
    parts = (
        (it.real, it.imag) if isinstance(it, complex | np.complexfloating) else (it,)
        for it in listed(keep)
    )
    values = {checked_number("keep", value) for its in parts for value in its}
    finite = sorted(value for value in values if math.isfinite(value))
    if len(finite) > MAX_KEPT:
        raise ValueError(f"keep takes at most {MAX_KEPT} values, not {len(finite)}")
    return tuple(finite)


def _model(model: Any) -> "Model | None":
    if model is None:
        return None
    from .learned.model import as_model

    return as_model(model)


def _lengths(name: str, shape: Any) -> tuple[int, ...] | None:
    if shape is None:
        return None
    if not np.iterable(shape):
        raise TypeError(f"{name} must have a length for each axis, not {shape!r}")
    return tuple(whole_number(name, length) for length in shape)
