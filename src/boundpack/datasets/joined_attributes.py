"""The attributes of what is joined: those that hold for the whole, and a record of the rest."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from importlib import import_module
from typing import Any

import numpy as np

from ..meaning import numbers
from .agreement import same_attribute
from .formats.attributes import to_json
from .formats.conventions import texts
from .formats.dataset import Attributes, Dataset
from .formats.notes import STORAGE
from .harmonise import Named

RECORD = "boundpack_joined"  # an attribute of the root group, in JSON

Spans = Mapping[str, tuple[int, int]]  # where one file's cells lie, by dimension

_IMAGES = ("fits", "nifti", "png", "tiff")
_END = re.compile(r"(?:time_coverage|geospatial_\w+|actual|data)_(start|min|end|max)")


def combined(what: str, base: Attributes, parts: list[Attributes]) -> Attributes:
    """`base`, but with no range or header that is true of only one of the parts."""
    attrs = dict(base)
    names = {name for it in parts for name in it}
    differing = {name for name in names if not _agree([it.get(name) for it in parts])}
    for name in differing & attrs.keys():
        if name == "actual_range" or _END.fullmatch(name):
            del attrs[name]
            if (covering := _covering(name, [it.get(name) for it in parts])) is not None:
                attrs[name] = covering
        elif name.startswith("GRIB_"):  # which would be false of the other files' messages
            del attrs[name]
    if "time_coverage_end" in differing:
        attrs.pop("time_coverage_duration", None)
    for kind in _IMAGES:
        if any(name.startswith(f"{kind}_") for name in differing):
            attrs = {k: v for k, v in attrs.items() if not k.startswith(f"{kind}_")}
            try:
                attrs |= import_module(f".formats.{kind}", __package__).shared(parts)
            except ValueError as error:
                raise ValueError(f"cannot join {what}: {error}") from error
    return attrs


def _agree(values: list[Any]) -> bool:
    return all(same_attribute(values[0], it) for it in values[1:])


def _covering(name: str, values: list[Any]) -> Any:
    """A range, or one end of it, that covers those of all parts. None if there is no telling."""
    pick = min if name.endswith(("start", "min")) else max
    if all(isinstance(it, str) and re.match(r"\d{4}-?\d\d-?\d\d", it) for it in values):
        return pick(values) if name != "actual_range" else None
    ends = [numbers(it) for it in values]
    if name == "actual_range" and all(it.size == 2 for it in ends):
        return np.array([np.min(ends), np.max(ends)])
    return pick(it[0] for it in ends) if all(it.size == 1 for it in ends) else None


def with_external_variables(attrs: Attributes, joined: Dataset, parts: Named) -> Attributes:
    """CF lists the variables that are named but absent, and another file may have brought them."""
    lists = (texts(it.groups[""].get("external_variables")) for it in parts.values())
    names = dict.fromkeys(name for its in lists for it in its for name in it.split())
    absent = " ".join(name for name in names if name not in joined.variables)
    attrs = attrs | {"external_variables": absent}
    return {k: v for k, v in attrs.items() if absent or k != "external_variables"}


def record(joined: Dataset, parts: Named, spans: Mapping[str, Spans]) -> Attributes:
    """Each file's attributes, so far as the joined dataset lacks them. `spans` is by file."""
    entries, lost, after = [], False, _owners(joined)
    for file, name in zip(spans, _short_names([*spans])):
        changed = {}
        for path, attrs in _owners(parts[file]).items():
            kept, attrs = after[path], {k: v for k, v in attrs.items() if k != STORAGE}
            if gone := {k: v for k, v in attrs.items() if not same_attribute(v, kept.get(k))}:
                changed[f"/{path}"], lost = to_json(gone)[0], True
        entries.append({"file": name, "cells": spans[file], "attributes": changed})
    return {RECORD: json.dumps(entries)} if lost else {}


def recorded(dataset: Dataset) -> Iterator[tuple[str, str, str, Any]]:
    """The file, path, name and value of each attribute in its record, unless that is damaged."""
    with suppress(ValueError, LookupError, TypeError, AttributeError):
        for entry in json.loads(dataset.groups[""].get(RECORD, "[]")):
            for path, attrs in entry["attributes"].items():
                yield from ((entry["file"], path[1:], *it) for it in attrs.items())


def _owners(dataset: Dataset) -> dict[str, Attributes]:
    return dataset.groups | {name: it.attrs for name, it in dataset.variables.items()}


def _short_names(locations: list[str]) -> list[str]:
    """With as few folders as tell them apart, and without a URL's password or query."""
    bare = [re.sub(r"//[^/]*@|\?.*", "", it) if "://" in it else it for it in locations]
    steps = [re.split(r"[/\\]", it.rstrip("/")) for it in bare]
    for depth in range(1, max(map(len, steps)) + 1):
        if len({*(names := ["/".join(it[-depth:]) for it in steps])}) == len(steps):
            break
    return names
