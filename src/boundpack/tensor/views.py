"""Other forms over the same memory: slices, rectangles, planes, and new shapes."""

from typing import Any

import numpy as np

from ..memory.layout import Layout, Shape, Walk, as_shape, cell_type, in_cells, whole_number
from .form import Form, Origin, as_fill_value, has_rows
from .images import Colorimetry, Image, with_pitch
from .quantization import Quantization


def single(form: Form) -> Form:
    if form.chroma:
        raise BufferError("this image's planes lie apart, so it is no one array: use its planes")
    return form


def _origin(form: Form, walks: list[Walk], first: Shape) -> Origin:
    rank = len(form.layout.shape)
    old = form.origin or Origin((0,) * rank, form.layout.shape, tuple(range(rank)), (1,) * rank)
    start = list(old.start)
    for axis, step, place in zip(old.axes, old.steps, first):
        if axis is not None:
            start[axis] += step * place
    axes = tuple(None if axis is None else old.axes[axis] for axis, _ in walks)
    steps = tuple(1 if axis is None else old.steps[axis] * taken.step for axis, taken in walks)
    return Origin(tuple(start), old.parent_shape, axes, steps)


def indexed(form: Form, key: Any) -> Form:
    """It is no image any more, unless it is all of one, but it knows which channels it has."""
    if key is ...:
        return form
    layout, walks, first = single(form).layout.indexed(key)
    if form.image and form.image.has_chroma and layout == form.layout:
        return form
    rows = bool(walks) and walks[0].axis == form.row_axis and has_rows(layout, 0)
    return Form.part(form.memory, layout)._replace(
        inherited=form.channels and form.channels.indexed(walks),
        pitched=rows and (form.pitched or not layout.is_dense()),
        quantization=form.quantization and form.quantization._indexed(walks, first),
        origin=_origin(form, walks, first),
        mask=form.mask and indexed(form.mask, key),
        lender=form.lender,
        fill_value=form.fill_value,
        host_dtype=form.host_dtype,
    )


def image_of(form: Form) -> Image:
    if form.image is None:
        raise ValueError("the tensor is no image: set its format first")
    return form.image


def planes(form: Form) -> list[Form]:
    image, plain = image_of(form), form._replace(image=None, colorimetry=None, chroma=None)
    plain = plain._replace(inherited=form.channels)
    if form.chroma:
        return [plain, form.chroma]
    if image.has_chroma:
        rows = _with_padding(form, indexed(form, slice(image.height, None)))
        chroma = reshaped(rows, image.chroma_shape)._replace(pitched=rows.pitched)
        return [_with_padding(form, indexed(form, np.s_[: image.height, : image.width])), chroma]
    return [_with_padding(form, indexed(form, n)) for n in range(3)] if image.row_axis else [plain]


def _with_padding(image: Form, plane: Form) -> Form:
    """The rows of a plane are its own, to their ends."""
    if image.room is None or not (pitch := plane.effective_pitch):
        return plane
    start = plane.layout.byte_span.start
    return plane._replace(
        room=range(start, min(start + plane.layout.shape[0] * pitch, image.room.stop))
    )


def quantized(form: Form, quantization: Quantization | None) -> Form:
    chroma = form.chroma and quantized(form.chroma, quantization)
    return form._replace(quantization=quantization, chroma=chroma).checked()


def cropped(form: Form, x: int, y: int, width: int, height: int) -> Form:
    whole, (x, y) = image_of(form), (whole_number("x", x), whole_number("y", y))
    image, (across, down) = Image.parse(whole.format, width, height), whole.steps
    if x + width > whole.width or y + height > whole.height:
        raise ValueError(
            f"{width} x {height} at ({x}, {y}) is not all in {whole.width} x {whole.height}"
        )
    if x % across or y % down:
        raise ValueError(
            f"{whole.format} shares chroma, so a crop must start on its {across} x {down} grid"
        )
    key, chroma = (slice(y, y + height), slice(x, x + width)), None
    if whole.has_chroma:
        luma, pairs = planes(form)
        rows, columns, _ = image.chroma_shape
        chroma = indexed(
            pairs, (slice(y // down, y // down + rows), slice(x // 2, x // 2 + columns))
        )
        view = indexed(luma, key)
    else:
        view = indexed(form, (slice(None),) * whole.row_axis + key)
    pitched = form.pitched or width < whole.width
    return view._replace(
        image=image, colorimetry=form.colorimetry, inherited=None, chroma=chroma, pitched=pitched
    )


def joined(luma: Form, chroma: Form, format: str) -> Form:
    if len(single(luma).layout.shape) != 2 or luma.image not in (
        None,
        ("grey", *luma.layout.shape[::-1]),
    ):
        raise ValueError(
            f"the luma must be grey or a plain plane, not of shape {luma.layout.shape}"
        )
    if single(chroma).image:
        raise ValueError(f"the chroma must be a plain plane, not a {chroma.image.format} image")  # type: ignore[union-attr]
    image = Image.parse(format, *luma.layout.shape[::-1])
    if image.has_chroma and chroma.layout.shape == (image.chroma_shape[0], image.shape[1]):
        chroma = reshaped(chroma, image.chroma_shape)._replace(pitched=chroma.pitched)
    if luma.quantization != chroma.quantization:
        raise ValueError("the planes must have the same quantization")
    if not has_rows(chroma.layout, 0):
        raise ValueError("the chroma's rows must be dense, and follow one another")
    return luma._replace(image=image, chroma=chroma).checked()


def reshaped(form: Form, shape: Any) -> Form:
    layout, old = single(form).layout.reshaped(shape), form.layout.shape
    return Form(
        form.memory,
        layout,
        form.room,
        quantization=form.quantization and form.quantization._reshaped(old, layout.shape),
        mask=form.mask and reshaped(form.mask, shape),
        lender=form.lender,
        fill_value=form.fill_value,
        host_dtype=form.host_dtype,
    )


def _own_room(form: Form) -> range:
    if single(form).room is None:
        raise ValueError("other cells lie among this view's, so it cannot be laid out anew")
    assert form.room is not None
    return form.room


def resized(form: Form, shape: Any) -> Form:
    room, (dtype, _, _, _) = _own_room(form), form.layout
    layout = Layout.dense(dtype, as_shape(shape), form.layout.span.start)
    return Form(
        form.memory, layout, room, quantization=form.quantization, lender=form.lender
    ).checked()


def relabelled(form: Form, wanted: Any) -> Form:
    dtype, old = cell_type(wanted), form.layout.dtype
    if dtype.itemsize != old.itemsize:
        raise ValueError(f"{old} cannot be relabelled as {dtype}, which has another width")
    if dtype == old:
        return form
    chroma = form.chroma and relabelled(form.chroma, dtype)
    changed = form._replace(layout=form.layout._replace(dtype=dtype), chroma=chroma)
    if (fill := form.fill_value) is not None:
        fill = as_fill_value(np.array(fill, old).view(dtype))
    return changed._replace(fill_value=fill, host_dtype=None).checked()


def with_format(form: Form, format: str | None) -> Form:
    if form.chroma and format == image_of(form).format:
        return form
    image = None if format is None else Image.of_shape(format, single(form).layout.shape)
    if image and form.image and image.format == form.image.format:
        return form
    same_rows = (image.row_axis if image else 0) == single(form).row_axis
    pitched = (form.pitched and same_rows) or (bool(image) and not form.layout.is_dense())
    return form._replace(image=image, colorimetry=None, inherited=None, pitched=pitched).checked()


def repitched(form: Form, pitch: int | None) -> Form:
    _own_room(form)
    layout = with_pitch(form.layout, form.row_axis, pitch)
    return form._replace(layout=layout, pitched=pitch is not None).checked()


def moved(form: Form, offset: int) -> Form:
    _own_room(form)
    layout = form.layout._replace(offset=in_cells("the offset", offset, form.layout.dtype))
    return form._replace(layout=layout, origin=None).checked()


def configured(
    form: Form, image: Image, pitch: int | None, offset: int | None, colorimetry: Colorimetry | None
) -> Form:
    room, dtype = _own_room(form), form.layout.dtype
    first = form.layout.span.start if offset is None else in_cells("the offset", offset, dtype)
    if pitch is None:
        pitch = image.pitch_on_reuse(dtype, form.pitch, room.stop - first * dtype.itemsize)
    layout = with_pitch(Layout.dense(dtype, image.shape, first), image.row_axis, pitch)
    made = Form(form.memory, layout, room, pitch is not None, image, colorimetry)
    return made._replace(quantization=form.quantization, lender=form.lender).checked()
