"""The options of `compress` and `save`, validated."""

import math
import numbers
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self, TypedDict

import numpy as np

from .._util.arguments import flag, whole_number
from .._util.dtypes import Number
from .._util.progress import Callback, Progress
from .._util.workers import thread_count
from .header import MAX_PART_CELLS, MODES

if TYPE_CHECKING:
    from .learned.model import Model, ModelLike

MAX_KEPT = 64
EFFORTS = ("fast", "default", "best")


class Keywords(TypedDict, total=False):
    abs_error: float | None
    range_error: float | None
    pointwise_error: float | None
    rmse: float | None
    psnr: float | None
    max_bytes: int | None
    keep: Number | Iterable[Number]
    rewritable: bool
    effort: Literal["fast", "default", "best"]
    block_shape: Sequence[int] | None
    part_size: int | None
    model: "ModelLike | None"
    embed_decoder: bool
    threads: int | None
    progress: Callback | None


class Chunk(NamedTuple):
    """What a store needs of one of its chunks: see bpk_chunk in the C header."""

    fill: int | None  # as a bit pattern
    valid_range: tuple[float, float] | None
    exact: bool
    padded_with_fill: bool


@dataclass(frozen=True)
class Options:
    mode: str
    bound: float
    keep: tuple[Number, ...]
    rewritable: bool
    effort: str
    block_shape: tuple[int, ...] | None
    part_size: int | None
    model: "Model | None"
    embed_decoder: bool
    threads: int
    progress: Progress
    # No keyword sets these.
    note: bytes = b""  # for the header
    chunk: Chunk | None = None

    @classmethod
    def parse(cls, **keywords: Any) -> Self:
        if unknown := sorted(keywords.keys() - Keywords.__annotations__.keys()):
            raise TypeError(f"unknown option {unknown[0]!r}")
        mode, bound = _bound(keywords)
        rewritable = flag("rewritable", keywords.get("rewritable", False))
        if rewritable and mode not in ("lossless", "abs_error"):
            raise ValueError(f"rewritable=True works only with abs_error or lossless, not {mode}")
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
            keep=_kept(keywords.get("keep")),
            rewritable=rewritable,
            effort=effort,
            block_shape=_block_shape(keywords.get("block_shape")),
            part_size=None if part_size is None else int(part_size),
            model=_model(keywords.get("model")),
            embed_decoder=flag("embed_decoder", keywords.get("embed_decoder", False)),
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
    exact = _number(mode, value)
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


def _number(name: str, value: Any) -> Number:
    if isinstance(value, np.ndarray | np.generic) and value.ndim == 0:
        value = value.item()
    if not isinstance(value, numbers.Real) or (isinstance(value, bool) and name != "keep"):
        raise TypeError(f"{name} must be a number, not {value!r}")
    try:
        float(value)
    except OverflowError:
        raise ValueError(f"{name} is too large") from None
    return value if isinstance(value, int) else float(value)


def _kept(keep: Any) -> tuple[Number, ...]:
    if keep is None:
        return ()
    single = isinstance(keep, str | bytes) or not np.iterable(keep)
    values = {_number("keep", value) for value in ([keep] if single else keep)}
    finite = sorted(value for value in values if math.isfinite(value))
    if len(finite) > MAX_KEPT:
        raise ValueError(f"keep takes at most {MAX_KEPT} values, not {len(finite)}")
    return tuple(finite)


def _model(model: Any) -> "Model | None":
    if model is None:
        return None
    from .learned.model import as_model

    return as_model(model)


def _block_shape(shape: Any) -> tuple[int, ...] | None:
    if shape is None:
        return None
    if not np.iterable(shape):
        raise TypeError(f"block_shape must have a length for each axis, not {shape!r}")
    return tuple(whole_number("block_shape", length) for length in shape)
