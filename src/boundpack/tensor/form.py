"""All that one handle says about its memory. It never changes, so threads can share it."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ..memory.base import Memory
from ..memory.layout import DType, Layout, Shape
from .images import PLAIN_FORMATS, Channels, Colorimetry, Image
from .quantization import Quantization

FillValue = Any  # a Python number, or one of NumPy's times


class Origin(NamedTuple):
    """Where a view lies in the tensor that it comes from, through any number of views."""

    start: Shape  # the index there of its first cell
    parent_shape: Shape
    axes: tuple[int | None, ...]  # the parent's axis for each of its own; None for a new one
    steps: tuple[int, ...]  # along those


class Form(NamedTuple):
    memory: Memory
    layout: Layout
    room: range | None  # the bytes that are this tensor's alone; None if others' lie among them
    pitched: bool = False  # whether the distance between rows was recorded, not just computed
    image: Image | None = None
    colorimetry: Colorimetry | None = None
    chroma: "Form | None" = None  # if that plane lies apart; the layout is then the luma's
    quantization: Quantization | None = None
    origin: Origin | None = None
    mask: "Form | None" = None
    fill_value: FillValue | None = None
    host_dtype: DType | None = None  # of a copy from a GPU, as the stream that was decoded has it
    lender: Any = None  # the PyTorch tensor whose cells these are, which must hear of writes
    inherited: Channels | None = None  # by a slice of an image

    @classmethod
    def whole(cls, memory: Memory, layout: Layout) -> Self:
        return cls(memory, layout, range(memory.size)).checked()

    @classmethod
    def part(cls, memory: Memory, layout: Layout) -> Self:
        return cls(memory, layout, layout.byte_span if layout.is_dense() else None)

    @property
    def row_axis(self) -> int:
        return self.image.row_axis if self.image else 0

    @property
    def channels(self) -> Channels | None:
        return self.image.channels(self.colorimetry) if self.image else self.inherited

    @property
    def effective_pitch(self) -> int | None:
        return self.layout.byte_strides[self.row_axis] if len(self.layout.shape) > 1 else None

    @property
    def pitch(self) -> int | None:
        return self.effective_pitch if self.pitched else None

    @property
    def extent(self) -> range:
        """The bytes that a mapping covers, with the last row's padding if that is its own."""
        span = self.layout.byte_span
        if not (span and self.pitch and self.room):
            return span
        rows = -(-len(span) // self.pitch)
        return range(span.start, min(span.start + rows * self.pitch, self.room.stop))

    @property
    def memories(self) -> list[Memory]:
        others = (it for form in (self.chroma, self.mask) if form for it in form.memories)
        return list(dict.fromkeys([self.memory, *others]))

    def require_alike(self, target: "Form | None", name: str) -> None:
        """Refuses to let the cells go where they would mean something else. None is an array."""
        if self.quantization and self.quantization != (target and target.quantization):
            raise TypeError(
                f"{name} has a quantization that would be lost: pass its dequantize() for the "
                "numbers, or its numpy() for the bare cells"
            )
        if self.image:
            format, theirs = self.image.format, target and target.image and target.image.format
            plain = format == "grey" or {format, theirs} <= {*PLAIN_FORMATS, None}
            ours, kept = self.colorimetry, target and target.colorimetry
        elif self.inherited and target and (others := target.inherited or target.channels):
            (format, _, ours), (theirs, _, kept) = self.inherited, others
            plain = len(format) < 2  # one channel may go into any
        else:
            return
        if format != theirs and not plain:
            fate = f"be taken for {theirs}" if theirs else "be lost"
            raise TypeError(
                f"{name} has the pixel format {format}, which would {fate}: pass the numpy() of it "
                "or of its planes for the bare cells"
            )
        if ours and ours != kept and not (ours._is_plain and (not kept or kept._is_plain)):
            raise TypeError(
                f"{name} has a colorimetry that would be lost: pass its numpy() for the bare cells"
            )

    def checked(self) -> Self:
        """Whatever a user or another process has put together passes through here."""
        layout, span, size = self.layout, self.layout.byte_span, self.memory.size
        room = range(size) if self.room is None else self.room
        if not 0 <= room.start <= room.stop <= size:
            raise ValueError(
                f"bytes {room.start:,} to {room.stop:,} are not all in a buffer of {size:,}"
            )
        if span.start < room.start or span.stop > room.stop:
            where = "the buffer has" if len(room) == size else f"this view has {room.start:,} to"
            raise ValueError(
                f"shape {layout.shape} of {layout.dtype} needs bytes {span.start:,} to "
                f"{span.stop:,}, but {where} {room.stop:,}"
            )
        if (self.pitched or self.image) and not has_rows(layout, self.row_axis):
            raise ValueError("an image's rows must be dense, and follow one another")
        if self.image or self.chroma:
            self._check_image()
        if self.colorimetry is not None and not isinstance(self.colorimetry, Colorimetry):
            raise TypeError(f"expected a Colorimetry or None, not {self.colorimetry!r}")
        if self.colorimetry and not self.image:
            raise ValueError("only an image has colorimetry: set its format first")
        if self.quantization is not None:
            if not isinstance(self.quantization, Quantization):
                raise TypeError(f"expected a Quantization or None, not {self.quantization!r}")
            self.quantization._check(layout)
        if self.mask and self.mask.layout[:2] != (np.dtype(bool), layout.shape):
            raise ValueError(f"the mask must be bool of shape {layout.shape}")
        return self

    def _check_image(self) -> None:
        image, (dtype, shape, _, _) = self.image, self.layout
        if not image or (self.chroma and not image.has_chroma):
            raise ValueError("only nv12 and nv16 have a chroma plane")
        if shape != ((image.height, image.width) if self.chroma else image.shape):
            raise ValueError(
                f"shape {shape} is no {image.format} of {image.width} x {image.height}"
            )
        if self.chroma and self.chroma.layout[:2] != (dtype, image.chroma_shape):
            raise ValueError(
                f"the chroma of {image.width} x {image.height} {image.format} must be {dtype} of "
                f"shape {image.chroma_shape}, not {self.chroma.layout.dtype} of "
                f"{self.chroma.layout.shape}"
            )


def as_fill_value(cell: NDArray[Any]) -> FillValue:
    """Python's own times have no NaT, and too few digits."""
    return cell[()] if cell.dtype.kind in "mM" else cell.item()


def has_rows(layout: Layout, row_axis: int) -> bool:
    if len(layout.shape) < 2 + row_axis or not layout.is_dense(row_axis + 1):
        return False
    return layout.strides[row_axis] >= Layout.dense(layout.dtype, layout.shape).strides[row_axis]
