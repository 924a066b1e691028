"""What an HDF5 or netCDF-4 file cannot say of an object, kept in that object's HDF5 comment.

No library shows a comment among the attributes, so these stay as the user had them.
"""

import json
import re
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from . import notes
from .attributes import from_json, to_json
from .dataset import Attributes, Variable
from .dtypes import describe
from .hdf5_attributes import as_numbers, default_form, is_texts
from .names import rename_attributes
from .notes import UNFIT, Notes
from .references import takes_general_bound

_MARK = b"boundpack "
_ROOM = 60_000  # a comment must fit in a header message, of 64 KiB
_OVERFLOW = "boundpack_comment"  # the attribute for what does not
_POINTER = re.compile(rb"\n?boundpack inventory at (\d{1,19})\Z")  # ends the root's comment


def read(owner: Any, attributes: Collection[str], text: bytes) -> Notes:
    """`text` is its comment. Any but ours is given as "comment"."""
    text = _POINTER.sub(b"", text)
    if _OVERFLOW in attributes:
        return notes.parse(owner.attrs[_OVERFLOW])
    if text.startswith(_MARK) and (said := notes.parse(text.removeprefix(_MARK))):
        return said
    return {"comment": text.decode("latin-1")} if text else {}


def _path(owner: Any) -> bytes:
    return owner.name if isinstance(owner.name, bytes) else str(owner.name).encode()


def write(owner: Any, said: Notes) -> None:
    said = {key: it for key, it in said.items() if it}
    text = _MARK + json.dumps(said, separators=(",", ":")).encode()
    if [*said] == ["comment"]:
        text = str(said["comment"]).encode("latin-1", "replace")
    if len(text) > _ROOM:
        owner.attrs[_OVERFLOW] = json.dumps(said)
    elif said:
        owner.file.id.set_comment(_path(owner), text)


def of_variable(variable: Variable) -> Notes:
    """What only the reader of its first format has known."""
    swapped = variable.file_dtype
    return {
        "exact": variable.exact and takes_general_bound(replace(variable, exact=None)),
        "file_dtype": None if swapped is None else describe(swapped),
    }


def point_to_inventory(file: Any, address: int) -> None:
    lines = file.id.get_comment(b"/"), b"boundpack inventory at %d" % address
    file.id.set_comment(b"/", b"\n".join(filter(None, lines)))


def inventory_address(file: Any) -> int | None:
    found = _POINTER.search(file.id.get_comment(b"/"))
    return int(found[1]) if found else None


def stand_in(value: Any, netcdf: bool) -> tuple[Any, Any]:
    """A value that the format can hold, and what `restored` needs if it is not the same."""
    cut = netcdf and _has_inner_zero(value)  # netCDF's readers drop it
    if cut or default_form(value) is None:
        plain, types = to_json({"": value})
        if isinstance(plain[""], str) and not cut:
            return plain[""], {"types": types} if types else None
        return json.dumps(plain[""], ensure_ascii=False), {"types": types, "json": True}
    if is_texts(value):
        return list(value), "list" if len(value) == 1 else None
    if (numbers := as_numbers(value)) is None:
        return value, None
    held = numbers
    if netcdf:
        wider = {"b1": "i1", "f2": "f4"}.get(numbers.dtype.str[1:], numbers.dtype)
        held = (numbers.ravel() if numbers.ndim else numbers).astype(wider)
    same = (held.dtype, held.shape) == (numbers.dtype, numbers.shape) and held.shape != (1,)
    return held[()], None if same else [numbers.dtype.name, numbers.shape]


def _has_inner_zero(value: Any) -> bool:
    if isinstance(value, bytes):
        return b"\0" in value.rstrip(b"\0")
    return isinstance(value, str) and "\0" in value.rstrip("\0")


def held(
    format: str,
    attrs: Attributes,
    path: str,
    reserved: Collection[str],
    spell: Callable[[str], str],
    store: bool,
) -> tuple[Attributes, Notes]:
    """Attributes under names that the format can hold, and the comment that undoes it."""
    plain = notes.without(attrs)
    renamed = rename_attributes(format, plain, path, {*reserved, _OVERFLOW}, spell)
    names = {new: old for new, old in zip(renamed, plain) if new != old}
    carried = {name: notes.get(attrs, name) for name in notes.NAMES if name in attrs}
    if not store:  # the file itself then says how it is stored
        carried.pop(notes.STORAGE, None)
    return renamed, {"names": names, "stand_ins": {}, **carried}


def restored(attrs: Attributes, said: Notes) -> Attributes:
    """Attributes as they were before they were written."""
    attrs = {name: it for name, it in attrs.items() if name != _OVERFLOW}
    for name, how in notes.part(said, "stand_ins").items():
        with suppress(*UNFIT):
            if isinstance(how, dict):
                plain = json.loads(attrs[name]) if how.get("json") else attrs[name]
                attrs[name] = from_json({"": plain}, how["types"])[""]
            elif how == "list":
                attrs[name] = [attrs[name]] if isinstance(attrs[name], str) else attrs[name]
            else:
                cells = np.asarray(attrs[name]).astype(how[0])
                if np.array_equal(cells, attrs[name], equal_nan=True):
                    attrs[name] = cells.reshape(how[1])[()]
    names = {new: str(old) for new, old in notes.part(said, "names").items() if old not in attrs}
    attrs = {names.get(name, name): it for name, it in attrs.items()}
    for name in notes.NAMES:
        attrs = notes.added(attrs, name, **notes.part(said, name))
    return attrs
