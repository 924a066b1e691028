"""A form as JSON, for another process. What comes back is checked against the real buffers."""

import json
import re
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from ..errors import CorruptStreamError, UnsupportedStreamError, expect
from ..memory.base import Memory
from ..memory.layout import DType, Layout, Shape, as_shape, whole_number
from .form import FillValue, Form, Origin
from .images import Channels, Colorimetry, Image
from .quantization import Quantization

# It adds bfloat16, complex numbers, times and chroma siting, and is written only for those.
VERSION = 2
_ACCESSES = ("rw", "r", "w", "none")


def describe(form: Form) -> str:
    buffers = [
        {"capacity": it.size, "name": it.name, "cpu_access": it.cpu_access, "fence": it.fence.value}
        for it in form.memories
    ]
    colorimetry = form.inherited.colorimetry if form.inherited else form.colorimetry
    is_sited = colorimetry and colorimetry.siting
    version = 1 if form.layout.dtype.kind in "fiub" and not is_sited else VERSION
    described = {"version": version, "buffers": buffers, "tensor": _describe(form, form.memories)}
    return json.dumps(described, allow_nan=False, default=str)


def _describe(form: Form, memories: list[Memory]) -> dict[str, Any]:
    layout = form.layout
    return {
        "buffer": memories.index(form.memory),
        "dtype": layout.dtype.name,
        "shape": layout.shape,
        "strides": layout.byte_strides,
        "offset": layout.offset * layout.dtype.itemsize,
        "room": None if form.room is None else [form.room.start, form.room.stop],
        "pitch": form.pitch,
        "image": form.image and form.image._asdict(),
        "colorimetry": _describe_colors(form.colorimetry),
        "channels": form.inherited and _describe_channels(*form.inherited),
        "quantization": form.quantization and asdict(form.quantization),
        "origin": form.origin and form.origin._asdict(),
        "chroma": form.chroma and _describe(form.chroma, memories),
        "mask": form.mask and _describe(form.mask, memories),
        "fill_value": None if form.fill_value is None else _text(form.fill_value, layout.dtype),
    }


def _describe_channels(letters: str, axis: int | None, it: Colorimetry | None) -> dict[str, Any]:
    return {"letters": letters, "axis": axis, "colorimetry": _describe_colors(it)}


def _describe_colors(it: Colorimetry | None) -> dict[str, Any] | None:
    if it is None:
        return None
    return {name: word for name, word in asdict(it).items() if word or name != "siting"}


def rebuild(descriptor: str | bytes, memories: Sequence[Memory]) -> Form:
    try:
        described = json.loads(descriptor)
        if (version := whole_number("the version", described["version"], 1)) > VERSION:
            raise UnsupportedStreamError(
                f"a tensor descriptor of version {version} needs a newer boundpack"
            )
        buffers = described["buffers"]
        expect(len(buffers) == len(memories), f"{len(memories)} buffers came for {len(buffers)}")
        for memory, facts in zip(memories, buffers):
            _restore(memory, facts)
        return _rebuild(described["tensor"], memories, outermost=True)
    except (
        ValueError,
        TypeError,
        LookupError,
        OverflowError,
        RecursionError,
        SyntaxError,
    ) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        raise CorruptStreamError(f"the tensor's descriptor is wrong: {cause}") from error


def _restore(memory: Memory, facts: dict[str, Any]) -> None:
    if (capacity := whole_number("the capacity", facts["capacity"])) > memory.size:
        raise ValueError(f"it claims {capacity:,} bytes of a buffer that has {memory.size:,}")
    if facts["cpu_access"] not in _ACCESSES or not isinstance(facts["name"], str | int | None):
        raise ValueError("a buffer's access or name is unknown")
    allowed = [letter for letter in memory.cpu_access if letter in facts["cpu_access"]]
    memory.name, memory.cpu_access = facts["name"], "".join(allowed) or "none"
    memory.fence.advance(value=whole_number("the fence", facts["fence"]))


def _rebuild(it: dict[str, Any], memories: Sequence[Memory], outermost: bool) -> Form:
    if not isinstance(it["dtype"], str) or not re.fullmatch(r"\w+(\[\w+\])?", it["dtype"]):
        raise ValueError(f"{it['dtype']!r} is no dtype")
    layout = Layout.parse(it["dtype"], it["shape"], it["strides"], it["offset"])
    chroma, mask = (it[name] for name in ("chroma", "mask"))
    if not outermost and (chroma or it["image"]):
        raise ValueError("a plane or a mask has planes of its own")
    form = Form(
        memories[whole_number("the buffer", it["buffer"])],
        layout,
        None if it["room"] is None else _room(*it["room"]),
        pitched=it["pitch"] is not None,
        image=None if it["image"] is None else Image.parse(**it["image"]),
        colorimetry=None if it["colorimetry"] is None else Colorimetry(**it["colorimetry"]),
        chroma=None if chroma is None else _rebuild(chroma, memories, outermost=False),
        quantization=None if it["quantization"] is None else Quantization(**it["quantization"]),
        origin=None if it["origin"] is None else _origin(len(layout.shape), **it["origin"]),
        mask=None if mask is None else _rebuild(mask, memories, outermost=False),
        fill_value=None if it["fill_value"] is None else _fill(it["fill_value"], layout.dtype),
        inherited=_channels(layout.shape, **it["channels"]) if it.get("channels") else None,
    ).checked()
    if form.pitch != it["pitch"]:
        raise ValueError(f"the pitch {it['pitch']} is not the stride of its rows")
    return form


def _room(start: Any, stop: Any) -> range:
    return range(whole_number("the room", start), whole_number("the room", stop))


def _channels(shape: Shape, letters: Any, axis: Any, colorimetry: Any) -> Channels:
    count = 0 if axis is None else shape[whole_number("an axis", axis)]
    if not isinstance(letters, str) or len(letters) != count:
        raise ValueError("the channels are those of another shape")
    return Channels(letters, axis, None if colorimetry is None else Colorimetry(**colorimetry))


def _text(fill: FillValue, dtype: DType) -> str:
    """JSON has no NaN. A time is a count of its units."""
    return repr(int(np.array(fill, dtype).view(np.int64)) if dtype.kind in "mM" else fill)


def _fill(text: str, dtype: DType) -> FillValue:
    if dtype.kind in "mM":
        return np.int64(int(text)).view(dtype)
    if dtype.kind == "c":
        return complex(text)
    return int(text) if str(text).lstrip("-").isdecimal() else float(text)


def _origin(rank: int, start: Any, parent_shape: Any, axes: Any, steps: Any) -> Origin:
    start, parent_shape = tuple(whole_number("a place", it) for it in start), as_shape(parent_shape)
    axes = tuple(
        None if it is None else range(len(start))[whole_number("an axis", it)] for it in axes
    )
    steps = tuple(whole_number("a step", it, -(1 << 62)) for it in steps)
    if not len(axes) == len(steps) == rank or len(start) != len(parent_shape):
        raise ValueError("the origin is that of another shape")
    return Origin(start, parent_shape, axes, steps)
