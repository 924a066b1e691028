"""Spells names and sets of files as a recipe matches them."""

import glob
import re
from collections.abc import Iterator
from functools import lru_cache
from posixpath import basename

from ..datasets.recipes import file_matches

_MAX_PATTERNS = 20
_NUMBERS = re.compile(r"\d+(?:[-_.:T]\d+)*")
_NO_TEXT = re.compile("[\ud800-\udfff]")  # bytes of a name that are not UTF-8


def literal(name: str) -> str:
    """A pattern that matches just this text."""
    return _NO_TEXT.sub("?", glob.escape(name))


def as_glob(name: str) -> str:
    """The same, but never spelled as the name is, so that its bound is a plain one."""
    if (pattern := literal(name)) != name:
        return pattern
    at = max((it.start() for it in re.finditer(r"[^!/\]]", name)), default=None)
    return f"{name}*" if at is None else f"{name[:at]}[{name[at]}]{name[at + 1 :]}"


@lru_cache(256)  # the variables of a file mostly ask the same
def separating(paths: tuple[str, ...], others: tuple[str, ...], complete: bool) -> list[str] | None:
    """A few patterns that match all the paths and none of the others, if there are such.

    Unless these are all the files, one that matches a lone file is of no use.
    """
    found: list[str] = []
    for path in paths:
        if any(file_matches(path, it) for it in found):
            continue
        tried = [*_patterns(path), *[literal(basename(path)), f"/{literal(path)}"] * complete]
        fitting = [it for it in tried if not any(file_matches(other, it) for other in others)]
        if not fitting or len(found) == _MAX_PATTERNS:
            return None
        found.append(max(fitting, key=lambda it: sum(file_matches(own, it) for own in paths)))
    return found


def _patterns(path: str) -> Iterator[str]:
    """From the general to the particular: its folders, and its name with fewer numbers open."""
    *folders, name = map(literal, path.split("/"))
    yield from ("/".join(folders[: n + 1]) + "/" for n in range(len(folders)))
    yield from (f"*/{it}/" for it in folders[1:])
    for text in (name, "/".join(["", *folders, name]).removeprefix("/" * bool(folders))):
        yield from (
            text[: it.start()] + _NUMBERS.sub("*", text[it.start() :])
            for it in _NUMBERS.finditer(text)
        )
    yield from [name] * (not _NUMBERS.search(name))
