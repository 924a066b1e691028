"""The files that the user's inputs stand for."""

import os
from collections.abc import Sequence
from typing import NamedTuple

from ..atomic import is_draft
from ..formats import catalogue
from ..formats.signatures import identify


class Contents(NamedTuple):
    files: list[str]
    others: list[str]  # in the folders, but in no known format
    excluded: set[str]  # the names that meant a file or a folder


def list_inputs(locations: Sequence[str], exclude: Sequence[str], raw: bool = False) -> Contents:
    """A folder stands for all below it, but for what is excluded by its name or path.

    Hidden files belong to the system or to a draft, unless they hold arrays.
    """
    contents, seen = Contents([], [], set()), set[str]()

    def visit(folder: str, top: str) -> None:
        if (real := os.path.realpath(folder)) in seen:  # a link has led back to it
            return
        seen.add(real)
        for name in sorted(os.listdir(folder)):
            path = os.path.join(folder, name)
            spellings = {name, os.path.relpath(path, top), os.path.normpath(path)}
            if meant := {it for it in exclude if os.path.normpath(it) in spellings}:
                contents.excluded.update(meant)
                continue
            kind = identify(path) if os.path.isfile(path) or os.path.isdir(path) else None
            if name.startswith(".") and (is_draft(name) or not catalogue.readable(kind)):
                continue
            if kind == "folder":
                visit(path, top)
            else:
                taken = os.path.isfile(path) if raw else catalogue.readable(kind)
                (contents.files if taken else contents.others).append(path)

    for location in locations:
        if not os.path.isdir(location) or identify(location) != "folder":
            contents.files.append(location)
            continue
        before = len(contents.files)
        visit(location, location)
        if len(contents.files) == before and os.path.realpath(location) not in map(
            os.path.realpath, locations[: locations.index(location)]
        ):
            raise ValueError(f"{location} is a directory with no file in a known format")
    return contents
