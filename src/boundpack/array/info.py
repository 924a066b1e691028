"""What a stream holds, from its header and descriptors alone."""

import math
from collections import Counter
from contextlib import closing
from dataclasses import dataclass

from ..sources import SourceLike, open_source
from .boxes import Shape, shape_of
from .dtypes import DType
from .header import Header
from .part import Errors
from .stream import CodedPart, Stream


@dataclass(frozen=True)
class Info:
    """Errors are those of the finite cells that are neither kept nor masked."""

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
    parts: dict[str, int]  # how many are "wavelet", "lattice" and "stored"
    models: dict[str, int]  # how many parts use "shipped", "embedded", or each fingerprint
    sections: dict[str, int]  # where the bytes went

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
        stream = Stream(opened)
        header = stream.header
        if header.model is not None:
            sections["decoder"] = len(header.model)
        for number in range(header.parts):
            entry = stream.part(number)
            if isinstance(entry, CodedPart):
                parts["wavelet" if entry.part.pyramid else "lattice"] += 1
                sections.update({n: layer.payload_size for n, layer in entry.part.layers.items()})
                errors.append(entry.part.errors)
                if use := entry.part.values.use:
                    models[use.name.fingerprint or use.name.origin.name.lower()] += 1
            else:
                parts["stored"] += 1
                sections["values"] += int(entry.payload.sizes.sum())
                errors.append(Errors(math.prod(shape_of(header.part_box(number)))))
    rmse = _pooled_rms(errors)
    pointwise = header.mode == "pointwise_error"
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
        max_error=max((part.largest for part in errors), default=0.0),
        rmse=rmse,
        max_pointwise_error=max([0.0, *(p.largest_share for p in errors)]) if pointwise else None,
        psnr=_psnr(header, rmse) if header.mode == "psnr" else None,
        nbytes=opened.size,
        raw_nbytes=math.prod(header.shape) * header.dtype.itemsize,
        part_shape=header.part_shape,
        parts=dict(parts),
        models=dict(models),
        sections={"headers": opened.size - sections.total(), **sections},
    )


def _pooled_rms(errors: list[Errors]) -> float:
    cells = max(sum(part.cells for part in errors), 1)
    return math.hypot(*(part.rms * math.sqrt(part.cells / cells) for part in errors))


def _psnr(header: Header, rmse: float) -> float:
    if not rmse or not header.resolved:
        return math.inf
    return header.bound + 20 * (math.log10(header.resolved) - math.log10(rmse))
