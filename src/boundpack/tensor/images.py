"""Pixel formats, and the one set of rules for laying an image out."""

from dataclasses import dataclass
from math import prod
from typing import NamedTuple, Self

from ..memory.layout import DType, Layout, Shape, Walk, as_shape, in_cells, whole_number

PITCH_ALIGNMENT = 64  # bytes; what GPUs and display controllers ask of a row
_CHANNELS = {"grey": (), "rgb": (3,), "rgba": (4,), "bgra": (4,), "yuyv": (2,)}
_CHROMA_ROWS = {"nv12": 2, "nv16": 1}  # luma rows to one of chroma
# In the order of native/side_kernels/pixels.hpp.
FORMATS = (*_CHANNELS, "planar_rgb", *_CHROMA_ROWS)
# What a bare array of that shape is taken for.
PLAIN_FORMATS = "grey", "rgb", "rgba", "planar_rgb"
_LETTERS = {"grey": "", "planar_rgb": "rgb", "yuyv": "yc"}  # where the name does not spell them
_COLOR_WORDS = {
    "space": ("srgb", "bt601", "bt709", "bt2020", "display_p3"),
    "transfer": ("srgb", "bt709", "linear", "pq", "hlg"),
    "encoding": ("bt601", "bt709", "bt2020"),
    "range": ("full", "limited"),
    "siting": ("left", "center", "top_left"),
}


@dataclass(frozen=True, kw_only=True)
class Colorimetry:
    """What an image's numbers mean. What is not known is None."""

    space: str | None = None  # the primaries
    transfer: str | None = None
    encoding: str | None = None  # the matrix from RGB to luma and chroma
    range: str | None = None
    siting: str | None = None  # where chroma lies among the pixels that share it

    def __post_init__(self) -> None:
        for name, words in _COLOR_WORDS.items():
            if (word := getattr(self, name)) is not None and word not in words:
                raise ValueError(f"{name} must be one of {', '.join(words)}, not {word!r}")

    @property
    def _is_plain(self) -> bool:
        """Whether it says only what is assumed of an image that has none."""
        return {self.space, self.transfer, self.range} <= {None, "srgb", "full"}


class Channels(NamedTuple):
    """What a slice keeps of its image, though a flipped or sparse one has no pixel format."""

    letters: str  # such as "bgra"; none for grey
    axis: int | None  # along which they lie
    colorimetry: Colorimetry | None

    @property
    def format(self) -> str | None:
        """The one that has these channels along this axis. A slice of yuyv may split its pairs."""
        images = (Image(it, 2, 2) for it in FORMATS)
        alike = (it for it in images if not it.is_ycbcr and it.channels(self.colorimetry) == self)
        return next((it.format for it in alike), None)

    def indexed(self, walks: list[Walk]) -> "Channels | None":
        if self.axis is None:
            return self
        for axis, (source, taken) in enumerate(walks):
            if source == self.axis:
                return Channels("".join(self.letters[it] for it in taken), axis, self.colorimetry)
        return None


class Image(NamedTuple):
    format: str
    width: int
    height: int

    @classmethod
    def parse(cls, format: str, width: int, height: int) -> Self:
        if format not in FORMATS:
            raise ValueError(f"format must be one of {', '.join(FORMATS)}, not {format!r}")
        image = cls(format, whole_number("width", width, 1), whole_number("height", height, 1))
        if format == "yuyv" and image.width % 2:
            raise ValueError(f"yuyv holds pixels in pairs, so its width cannot be {width}")
        as_shape(image.shape)
        return image

    @classmethod
    def of_shape(cls, format: str, shape: Shape) -> Self:
        height, width = (*shape[format == "planar_rgb" :], 1, 1)[:2]
        if rows := _CHROMA_ROWS.get(format):
            height = height * rows // (rows + 1)
        image = cls.parse(format, width or 1, height or 1)
        if image.shape != shape:
            raise ValueError(
                f"shape {shape} is no {format} image: that would be such as {image.shape}"
            )
        return image

    @property
    def has_chroma(self) -> bool:
        return self.format in _CHROMA_ROWS

    @property
    def is_ycbcr(self) -> bool:
        return self.has_chroma or self.format == "yuyv"

    @property
    def row_axis(self) -> int:
        return int(self.format == "planar_rgb")

    def channels(self, colorimetry: Colorimetry | None) -> Channels | None:
        if self.has_chroma:
            return None
        axis = {"grey": None, "planar_rgb": 0}.get(self.format, 2)
        return Channels(_LETTERS.get(self.format, self.format), axis, colorimetry)

    @property
    def steps(self) -> tuple[int, int]:
        """Across and down: the pixels that share their chroma."""
        return 1 + self.is_ycbcr, _CHROMA_ROWS.get(self.format, 1)

    @property
    def chroma_shape(self) -> Shape:
        return -(-self.height // _CHROMA_ROWS[self.format]), -(-self.width // 2), 2

    @property
    def shape(self) -> Shape:
        """In one allocation, where the chroma's rows follow the luma's."""
        if self.has_chroma:
            rows, pairs, _ = self.chroma_shape
            return self.height + rows, 2 * pairs
        plane = self.height, self.width
        return (3, *plane) if self.row_axis else (*plane, *_CHANNELS[self.format])

    def row_bytes(self, dtype: DType) -> int:
        return prod(self.shape[self.row_axis + 1 :]) * dtype.itemsize

    def aligned_pitch(self, dtype: DType) -> int:
        return -(-self.row_bytes(dtype) // PITCH_ALIGNMENT) * PITCH_ALIGNMENT

    def size(self, pitch: int) -> int:
        """With the last row's padding."""
        return prod(self.shape[: self.row_axis + 1]) * pitch

    def pitch_on_reuse(self, dtype: DType, recorded: int | None, room: int) -> int | None:
        """Others may rely on a buffer's pitch, so it stays if it can."""
        if recorded is None:
            return None
        least = self.row_bytes(dtype)
        fitting = (
            it
            for it in (recorded, self.aligned_pitch(dtype))
            if it >= least and self.size(it) <= room
        )
        return next(fitting, least)


def with_pitch(layout: Layout, row_axis: int, pitch: int | None) -> Layout:
    """Rows that are dense in themselves, `pitch` bytes apart."""
    dense = Layout.dense(layout.dtype, layout.shape, layout.offset)
    if pitch is None:
        return dense
    if len(layout.shape) < 2:
        raise ValueError(f"shape {layout.shape} has no rows to have a pitch")
    cells, least = in_cells("the pitch", pitch, layout.dtype, 1), dense.strides[row_axis]
    if cells < least:
        raise ValueError(
            f"a pitch of {pitch} is less than a row's {least * layout.dtype.itemsize} bytes"
        )
    planes = (cells * layout.shape[1],) * row_axis
    return dense._replace(strides=(*planes, cells, *dense.strides[row_axis + 1 :]))
