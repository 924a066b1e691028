"""Converts an image to another pixel format, on the device that holds it."""

import itertools
from contextlib import ExitStack
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import _native
from .._util.workers import Workers
from ..memory.layout import Layout
from . import copies, kinds, views
from .color_matrix import Matrix, matrix_between, settled
from .form import Form, has_rows
from .images import FORMATS, Colorimetry, Image
from .mapping import Mapping, end_here

# The bits of an opaque alpha, which in floats is 1.
_OPAQUE: dict[np.dtype[Any], int] = {
    np.dtype(np.uint8): 0xFF,
    np.dtype(np.uint16): 0xFFFF,
    np.dtype(np.float16): 0x3C00,
    np.dtype(np.float32): 0x3F800000,
}
_BAND_PIXELS = 1 << 20


class Siting(IntEnum):
    """How chroma lies along an axis: one for each pixel, or else one for each pair."""

    EVERY_PIXEL = 0
    UNKNOWN = 1
    BETWEEN = 2
    ON_FIRST = 3


_SITINGS = {  # across and down
    None: (Siting.UNKNOWN, Siting.UNKNOWN),
    "center": (Siting.BETWEEN, Siting.BETWEEN),
    "left": (Siting.ON_FIRST, Siting.BETWEEN),
    "top_left": (Siting.ON_FIRST, Siting.ON_FIRST),
}


class Frame(NamedTuple):
    image: Image
    form: Form
    sitings: list[Siting]  # across and down

    @classmethod
    def of(cls, form: Form, colorimetry: Colorimetry) -> "Frame":
        image = views.image_of(form)
        sitings = zip(_SITINGS[colorimetry.siting], image.steps)
        return cls(image, form, [it if n > 1 else Siting.EVERY_PIXEL for it, n in sitings])


def converted(
    form: Form, format: str, out: Form | None, colorimetry: Colorimetry | None, threads: int | None
) -> Form:
    """`out` with its colorimetry, or else a new image. A slice of an image stays as it is."""
    old, dtype = views.image_of(form), form.layout.dtype
    image = Image.parse(format, old.width, old.height)
    _require_levels(form, "the tensor")
    if not isinstance(colorimetry, Colorimetry | None):
        raise TypeError(f"colorimetry must be a Colorimetry or None, not {colorimetry!r}")
    if out:
        _check_out(out, image, form)
        colorimetry = colorimetry or (out.inherited or out).colorimetry
    given, made = settled(old, form.colorimetry, image, colorimetry)
    matrix = matrix_between(old, given, image, made, dtype)
    direct = _as_image(out, image) if out else None
    result = direct or _blank(image, form)
    if _would_clash(form, result):
        form = copies.copied(form, _kind_beside(form))
    source, target = Frame.of(form, given), Frame.of(result, made)
    for axis in (0, 1):
        # Chroma that stays in its place is repeated and averaged, which gives it back unblurred.
        if source.sitings[axis] == target.sitings[axis] != Siting.EVERY_PIXEL:
            source.sitings[axis] = target.sitings[axis] = Siting.UNKNOWN
    with Workers(threads) as workers:
        if form.memory.in_place:
            _on_cpu(source, target, matrix, _OPAQUE[dtype], workers)
        else:
            from .gpu_conversion import on_gpu

            on_gpu(source, target, matrix, _OPAQUE[dtype])
    if out and not direct:
        copies.store(out, copies.as_array(result, None))
    if out and (out.inherited or not direct):
        return out
    return result._replace(colorimetry=None if made == Colorimetry() else made)


def _require_levels(form: Form, name: str) -> None:
    if (dtype := form.layout.dtype) not in _OPAQUE:
        raise TypeError(f"{name} must hold one of {', '.join(map(str, _OPAQUE))}, not {dtype}")
    for what in ("quantization", "mask"):
        if getattr(form, what):
            raise TypeError(f"{name} has a {what}, which a change of format cannot honour")


def _check_out(out: Form, image: Image, source: Form) -> None:
    _require_levels(out, "out")
    if (out.image or out.layout.shape) not in (image, image.shape):
        found = "{} of {} x {}".format(*out.image) if out.image else f"of shape {out.layout.shape}"
        raise ValueError(
            "out must be {} of {} x {}".format(*image)
            + f", or a plain array of shape {image.shape}, but is {found}"
        )
    if out.inherited and out.inherited.format != image.format:
        letters = out.inherited.letters or "grey"
        raise ValueError(f"out is a slice with the channels {letters}, and so no {image.format}")
    if out.layout.dtype != source.layout.dtype:
        raise TypeError(f"out must hold {source.layout.dtype} too, not {out.layout.dtype}")
    if len(devices := {it.device_name for it in (*source.memories, *out.memories)}) > 1:
        raise ValueError(
            f"the tensor and out must be on one device, not on {' and '.join(sorted(devices))}: "
            "`copy` moves a tensor"
        )


def _as_image(out: Form, image: Image) -> Form | None:
    """None if the kernels cannot write its rows."""
    if out.image:
        return out
    if not has_rows(out.layout, image.row_axis):
        return None
    pitched = out.pitched or not out.layout.is_dense()
    return out._replace(image=image, inherited=None, pitched=pitched).checked()


def _kind_beside(form: Form) -> str:
    return "heap" if form.memory.in_place else form.memory.device_name


def _blank(image: Image, beside: Form) -> Form:
    layout = Layout.dense(beside.layout.dtype, image.shape)
    made = Form.whole(kinds.allocate(_kind_beside(beside), len(layout.byte_span)), layout)
    if image.has_chroma and image.width % 2:  # then the luma's last column is no pixel
        copies.store(made, np.zeros(layout.shape, layout.dtype))
    return made._replace(image=image)


def _allocations(form: Form) -> list[Form]:
    return [form._replace(chroma=None), form.chroma] if form.chroma else [form]


def _would_clash(source: Form, target: Form) -> bool:
    """Only plain host memory can be read in one part while another is written."""
    for one, other in itertools.product(_allocations(source), _allocations(target)):
        if (memory := one.memory).overlaps(other.memory):
            a, b = one.layout.byte_span, other.layout.byte_span
            is_plain = memory is other.memory and memory.in_place and not memory.vanishes
            if not is_plain or (a.start < b.stop and b.start < a.stop):
                return True
    return False


def _on_cpu(
    source: Frame, target: Frame, matrix: Matrix | None, opaque: int, workers: Workers
) -> None:
    _, width, height = source.image
    cell_bytes, rows = source.form.layout.dtype.itemsize, 2 * -(-_BAND_PIXELS // (2 * width))
    with ExitStack() as mappings:
        frames: list[tuple[Any, ...]] = []
        for it, access in (source, "r"), (target, "w"):
            format, sitings = FORMATS.index(it.image.format), map(int, it.sitings)
            frames.append((format, *sitings, _planes_of(it, access, mappings)))
            mappings.callback(frames.clear)  # a foreign buffer stays mapped while it has arrays
        workers.map(
            lambda top: _native.convert_rows(
                *frames, width, height, cell_bytes, opaque, matrix, top, min(top + rows, height)
            ),
            range(0, height, rows),
        )


def _planes_of(frame: Frame, access: Any, mappings: ExitStack) -> list[NDArray[np.uint8]]:
    """As rows of bytes. Planes that share an allocation share one mapping."""
    planes, image = [], frame.image
    for part in _allocations(frame.form):
        # An owner may discard what is only to be written, and other cells may lie among these.
        mapping: Mapping[Any] = Mapping(
            part, "rw" if access == "w" and part.memory.cpu_access == "rw" else access
        )
        mappings.callback(end_here, mapping)
        planes.append(mapping.array)
    if image.has_chroma and not frame.form.chroma:
        planes = [planes[0][: image.height, : image.width], planes[0][image.height :]]
    return [
        it.reshape(len(it), -1).view(np.uint8) for it in (planes[0] if image.row_axis else planes)
    ]
