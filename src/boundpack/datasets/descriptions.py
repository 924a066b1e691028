"""Finds what a copy says differently from its original: attributes, dimensions and groups."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from importlib import import_module
from posixpath import basename
from typing import Any

import numpy as np

from ..meaning import ATTRIBUTES
from . import provenance
from .agreement import FORMAT_NOTES
from .formats import cf
from .formats.attributes import to_json
from .formats.dataset import NAMELESS, Attributes, Dataset, Variable
from .formats.loss import loss_of
from .formats.loss import recorded as recorded_loss
from .formats.obstacles import listed
from .joined_attributes import RECORD, recorded

# These describe a container or a join, so a faithful copy may differ in them.
_OUR_NOTES = ("boundpack_", "npy_dtype")
_INTERPRETING = ("units", "calendar")  # a copy that adds one of these changes what values mean


def variable_faults(original: Variable, copy: Variable, is_store: bool) -> Iterator[str]:
    """Only a store can keep a variable's encoding. Any other is judged by its values alone."""
    names, its_names = ([basename(path) for path in it.dims] for it in (original, copy))
    if any(a != b and not a.startswith(NAMELESS) for a, b in zip(names, its_names)):
        yield f"its dimensions are ({', '.join(its_names)}), not ({', '.join(names)})"
    ours = original.attrs
    if loss_of(copy):
        ours = {name: it for name, it in ours.items() if not provenance.is_claim(name, it)}
    elif recorded_loss(ours):
        yield "its record of earlier loss is absent"
    if copy.dtype == bool and str(ours.get("dtype")) == "bool":  # xarray's note on netCDF's bytes
        ours = {name: it for name, it in ours.items() if name != "dtype"}
    if not (is_store and _encoded_alike(original, copy)):
        ours = {name: it for name, it in ours.items() if name not in ATTRIBUTES}
        if is_store and not _same_limits(original, copy):
            yield "its valid range has changed"
    yield from _attribute_faults(ours, copy.attrs, "its")
    for name in _INTERPRETING:
        if name in copy.attrs and name not in ours and original.dtype.kind not in "mM":
            yield f"it has gained the attribute {name}"


def dataset_faults(original: Dataset, copy: Dataset, is_store: bool) -> Iterator[str]:
    """Of all but the variables. A stream has one array, and the root's attributes."""
    for path, attrs in original.groups.items():
        if path in copy.groups:
            whose = f"the group {path}'s" if path else "the file's"
            yield from _attribute_faults(attrs, copy.groups[path], whose)
        elif is_store:
            yield f"the group {path} is absent"
    if is_store or RECORD in copy.groups[""]:
        yield from _record_faults(original, copy)
    for path, ours in original.dimensions.items() if is_store else ():
        if basename(path).startswith(NAMELESS):
            continue
        if (theirs := copy.dimensions.get(path)) is None:
            yield f"the dimension {path} is absent"
        elif theirs.length != ours.length:
            yield f"the dimension {path} has length {theirs.length}, not {ours.length}"
        elif ours.unlimited and not theirs.unlimited:
            yield f"the dimension {path} is no longer unlimited"


def _record_faults(original: Dataset, copy: Dataset) -> Iterator[str]:
    """Of the attributes that only some joined files have. The files may have been renamed."""
    held = Counter(_key(*it[1:]) for it in recorded(copy))
    lacking: dict[str, list[str]] = {}
    for file, path, name, value in recorded(original):
        held[key := _key(path, name, value)] -= 1
        encoding = name in ATTRIBUTES or name == "units"  # which the values are judged in
        if held[key] < 0 and not (encoding or name.startswith(FORMAT_NOTES)):
            lacking.setdefault(f"the attribute {name}" + f" of {path}" * bool(path), []).append(
                file
            )
    for name, files in lacking.items():
        yield f"the copy lacks {name} as it is in {listed(files, 3)}"


def _key(path: str, name: str, value: Any) -> str:
    return json.dumps(
        [path, name, provenance.earlier_history(value) if name == "history" else value]
    )


def _encoded_alike(original: Variable, copy: Variable) -> bool:
    return original.dtype == copy.dtype and original.meaning.packing == copy.meaning.packing


def _same_limits(original: Variable, copy: Variable) -> bool:
    if not (original.numeric and copy.numeric):
        return True
    ours, theirs = (cf.unpacked(it).meaning.missing.limits for it in (original, copy))
    return not ours or bool(theirs and np.allclose(ours, theirs, rtol=1e-6, atol=0))


def _attribute_faults(ours: Attributes, theirs: Attributes, whose: str) -> Iterator[str]:
    added = {name: it for name, it in theirs.items() if name not in ours}
    for name, value in ours.items():
        if name.startswith(_OUR_NOTES):
            continue
        if name in theirs:
            if not (_same_value(value, theirs[name]) or _same_gist(name, value, theirs[name])):
                yield f"{whose} attribute {name} has changed"
        # A format that keeps a name for itself gives the attribute the nearest free one.
        elif not any(
            k.strip("_") == name.strip("_") and _same_value(value, v) for k, v in added.items()
        ):
            yield f"{whose} attribute {name} is absent"


def _same_gist(name: str, ours: Any, theirs: Any) -> bool:
    """A header also says how its cells are stored and what they have lost, as a history does."""
    if name == "history":
        return _same_value(*map(provenance.earlier_history, (ours, theirs)))
    found = re.fullmatch(r"fits_header_\d+|nifti_header|png_chunks|tiff_tags", name)
    if not (found and isinstance(ours, str) and isinstance(theirs, str)):
        return False
    gist = import_module(f".formats.{name.partition('_')[0]}", __package__).gist
    return gist(theirs) in (None, gist(ours))  # None if it says too little to be compared


def _same_value(ours: Any, theirs: Any) -> bool:
    """A value that a format has no type for, such as a mapping, is stored as JSON text."""
    first, second = (to_json({"": it})[0][""] for it in (ours, theirs))
    if isinstance(second, str) and not isinstance(first, str):
        try:
            second = json.loads(second)
        except ValueError:
            return False
    return _equal(first, second)


def _equal(first: Any, second: Any) -> bool:
    if isinstance(first, dict) and isinstance(second, dict):
        return first.keys() == second.keys() and all(
            _equal(it, second[k]) for k, it in first.items()
        )
    if isinstance(first, list) or isinstance(second, list):
        ours, theirs = _items(first), _items(second)
        return len(ours) == len(theirs) and all(map(_equal, ours, theirs))
    return bool(first == second or (first != first and second != second))


def _items(value: Any) -> list[Any]:
    """netCDF does not tell a lone item from a list of it."""
    return value if isinstance(value, list) else [value]
