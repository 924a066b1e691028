"""Tables of variables that fit a terminal, however long the names are."""

from collections.abc import Sequence
from typing import Any

import click

from .messages import one_line

_COLUMNS = 100


def print_narrow(titles: Sequence[str], rows: Sequence[Sequence[Any]], digits: int = 4) -> None:
    """A name that would make the table too wide gets a line to itself."""
    names = [one_line(row[0]) for row in (titles, *rows)]
    lines = [""] * len(names)
    for column in [*zip(titles, *rows)][1:]:
        texts = [_text(it, digits) for it in column]
        width = max(map(len, texts))
        align = str.rjust if any(isinstance(it, int | float) for it in column) else str.ljust
        lines = [f"{line}  {align(text, width)}" for line, text in zip(lines, texts)]
    room = max((len(it) for it in names if len(it) + len(lines[0]) <= _COLUMNS), default=0)
    for name, line in zip(names, lines):
        start = name.ljust(room) if len(name) <= room else f"{name}\n{' ' * room}"
        click.echo(start + line.rstrip())


def _text(value: Any, digits: int) -> str:
    if isinstance(value, float):
        return f"{value:.{digits}g}".replace("nan", "-")
    return "-" if value is None else one_line(f"{value:,}" if isinstance(value, int) else value)
