"""Copies of a form's cells: in and out of NumPy, and into other memory."""

from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._util.bfloat16 import is_bfloat16
from ..memory.layout import Layout
from ..pytorch import announce_write
from . import kinds
from .form import Form
from .images import with_pitch
from .mapping import Mapping, check_allowed
from .views import single


def as_array(form: Form, copy: bool | None) -> NDArray[Any]:
    """A view holds its access for as long as it lives."""
    memory = form.memory
    if memory.in_place and not copy:
        access: Any = memory.cpu_access.replace("none", "rw")
        return Mapping(form, access).array
    if copy is False:
        raise ValueError(f"a tensor on {memory.device_name} cannot be viewed without a copy")
    if memory.in_place:
        with Mapping[Any](form, "r") as mapped:
            return mapped.array.copy()
    check_allowed(single(form), "r")
    memory.fence.wait()
    span = form.layout.byte_span
    cells = form.layout.over(memory.begin("r", span, None, True)[0], span.start)
    if form.host_dtype is not None and not form.host_dtype.isnative:
        return cells.byteswap().view(form.host_dtype)
    return cells


def store(form: Form, values: NDArray[Any], mask: NDArray[np.bool_] | None = None) -> None:
    """Of the form's shape, like the mask."""
    check_allowed(single(form), "w")
    if mask is not None and mask.any():
        if not form.mask:
            raise TypeError(
                "the values are masked, and the tensor has no mask: pass their filled()"
            )
        values = np.where(mask, np.array(form.fill_value or 0, form.layout.dtype), values)
    form.memory.fence.wait()
    announce_write(form.lender)
    if not form.memory.store(form.layout, values):
        with Mapping[Any](form, "w") as mapped:
            mapped[...] = values
    if form.mask:
        store(form.mask, np.zeros(form.layout.shape, bool) if mask is None else mask)


def copied(form: Form, memory: str) -> Form:
    """Dense, but for a recorded pitch, which is kept unless the form is a view."""
    old, plain = form.layout, form._replace(chroma=None)
    pitch = form.pitch if form.room else None
    layout = with_pitch(Layout.dense(old.dtype, old.shape), form.row_axis, pitch)
    size = len(layout.byte_span) if pitch is None else -(-len(layout.byte_span) // pitch) * pitch
    made = Form.whole(kinds.allocate(memory, size), layout)
    made.memory.name = form.memory.name if form.memory.kind != "foreign" else None
    if size > old.dtype.itemsize * prod(
        old.shape
    ):  # a pickle would show what the padding happened to hold
        store(Form.whole(made.memory, Layout.parse("u1", size)), np.zeros(size, np.uint8))
    if form.memory.in_place:
        with Mapping[Any](plain, "r") as mapped:
            store(made, mapped.array)
    else:
        store(made, as_array(plain, None))
    return form._replace(
        memory=made.memory,
        layout=layout,
        room=made.room,
        pitched=pitch is not None,
        origin=None,
        lender=None,
        chroma=form.chroma and copied(form.chroma, memory),
        mask=form.mask and copied(form.mask, memory),
    )


def kind_for_copy(form: Form) -> str:
    memory = form.memory
    return (
        memory.device_name
        if not memory.in_place
        else "heap"
        if memory.kind == "foreign"
        else memory.kind
    )


def to_values(form: Form) -> tuple[Form, list[NDArray[np.uint8]]]:
    """A copy on the heap, and the bytes of its buffers."""
    copy = copied(form, "heap")
    return copy, [it.pinned(range(it.size)) for it in copy.memories]


def exactly(array: NDArray[Any], dtype: np.dtype[Any], literal: bool) -> NDArray[Any]:
    """Python's own floats, which are `literal`, may round. Nothing else may change."""
    if array.dtype.kind == dtype.kind and dtype.kind in "mM":
        if np.array_equal((cells := array.astype(dtype)).astype(array.dtype), array, True):
            return cells
        raise TypeError(f"{dtype} cannot hold these times: convert them first")
    inexact = dtype.kind in "fc" or is_bfloat16(dtype)
    if literal and array.dtype.kind in ("fiubc" if dtype.kind == "c" else "fiub"):
        with np.errstate(all="ignore"):
            cells = array.astype(dtype)
        rounds = (
            inexact
            and array.dtype.kind in "fc"
            and (np.isfinite(cells) == np.isfinite(array)).all()
        )
        if rounds or cells.tolist() == array.tolist():
            return cells
        raise TypeError(f"{dtype} cannot hold these values: convert them first")
    if np.can_cast(array.dtype, dtype) and (
        array.dtype.kind in (dtype.kind, "f") or array.itemsize < 8
    ):
        return array
    raise TypeError(f"{dtype} cannot hold every {array.dtype} value: convert the array first")
