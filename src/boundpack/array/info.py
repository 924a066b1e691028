"""What a stream holds, from its header and descriptors alone."""

import math
from collections import Counter
from contextlib import closing
from dataclasses import dataclass
from typing import NamedTuple

from .._util.boxes import Shape
from .._util.dtypes import DType
from .._util.sources import SourceLike, open_source
from ..outputs.limits import output_limit
from .header import Header
from .stream import Stream

# In the order of boundpack_reading.h. An outside model goes by its fingerprint.
_KINDS = ("stored", "lattice", "wavelet", "empty")
_MODELS = {1: "shipped", 3: "embedded"}
_SECTIONS = ("values", "classes", "corrections", "patches", "nudges")


class _Errors(NamedTuple):
    cells: int
    largest: float
    rms: float
    largest_share: float


@dataclass(frozen=True)
class Info:
    """Errors are those of the finite cells that are neither kept nor masked.

    Where the bound differs among the cells, the largest is given. For complex numbers, `max_error`
    is the modulus of the largest errors of the two parts.
    """

    dtype: DType
    shape: Shape
    masked: bool
    mode: str  # the keyword that named the bound, or "lossless"
    bound: float  # its value
    abs_error: float | None  # the bound on each value's error, if the mode gives one
    rewritable: bool
    max_error: float
    rmse: float
    max_pointwise_error: float | None  # under a pointwise bound
    psnr: float | None  # under a PSNR bound
    nbytes: int  # of the stream
    raw_nbytes: int
    part_shape: Shape
    parts: dict[str, int]  # how many are "wavelet", "lattice", "stored" and "empty"
    models: dict[str, int]  # how many parts use "shipped", "embedded", or each fingerprint
    sections: dict[str, int]  # where the bytes went
    floor: float | None = None  # the abs_error beside a pointwise bound
    version: int = 1  # of the format

    @property
    def ratio(self) -> float:
        return self.raw_nbytes / self.nbytes


def info(source: SourceLike) -> Info:
    """Describes a stream without decoding it."""
    parts: Counter[str] = Counter()
    sections: Counter[str] = Counter()
    models: Counter[str] = Counter()
    errors = []
    with closing(open_source(source)) as opened:
        stream = Stream(opened, output_limit=output_limit(None, 0))
        header = stream.header
        if header.model is not None:
            sections["decoder"] = len(header.model)
        for number, (kind, origin, fingerprint, sizes, *measured) in enumerate(
            stream.part_fields()
        ):
            if number >= header.parts:
                sections["overviews"] += sum(size for size in sizes if size > 0)
                continue
            parts[_KINDS[kind]] += 1
            sections.update({name: size for name, size in zip(_SECTIONS, sizes) if size >= 0})
            errors.append(_Errors(*measured))
            if origin:
                models[_MODELS.get(origin) or fingerprint.hex()] += 1
    stack = 1 + header.overlays
    components = [
        [it for number, it in enumerate(errors) if number // stack % header.components == component]
        for component in range(header.components)
    ]
    rmse = math.hypot(*map(_pooled_rms, components))
    pointwise = header.mode == "pointwise_error" and not header.floor
    return Info(
        dtype=header.dtype,
        shape=header.shape,
        masked=header.fill is not None,
        mode=header.mode,
        bound=header.bound,
        abs_error={"lossless": 0.0, "abs_error": header.bound, "range_error": header.resolved}.get(
            header.mode
        ),
        rewritable=header.rewritable,
        max_error=math.hypot(*(max((it.largest for it in its), default=0) for its in components)),
        rmse=rmse,
        max_pointwise_error=max([0.0, *(p.largest_share for p in errors)]) if pointwise else None,
        psnr=_psnr(header, rmse) if header.mode == "psnr" else None,
        nbytes=opened.size,
        raw_nbytes=math.prod(header.shape) * header.dtype.itemsize,
        part_shape=header.part_shape,
        parts=dict(parts),
        models=dict(models),
        sections={"headers": opened.size - sections.total(), **sections},
        floor=header.floor or None,
        version=header.version,
    )


def _pooled_rms(errors: list[_Errors]) -> float:
    cells = max(sum(part.cells for part in errors), 1)
    return math.hypot(*(part.rms * math.sqrt(part.cells / cells) for part in errors))


def _psnr(header: Header, rmse: float) -> float:
    if not rmse or not header.resolved:
        return math.inf
    return header.bound + 20 * (math.log10(header.resolved) - math.log10(rmse))
