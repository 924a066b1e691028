"""What the commands print on standard output."""

import json
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import click

from ..remote import is_url, shown, without_credentials
from .messages import one_line


def bound_text(mode: str | None, bound: float | None) -> str | None:
    return f"{mode} {bound:.6g}" if bound else mode


def print_bound_details(details: Mapping[str, str | None]) -> None:
    """By variable. They would make a table too wide."""
    names: dict[str, list[str]] = {}
    for name, detail in details.items():
        if detail:
            names.setdefault(detail, []).append(name)
    for detail, its in names.items():
        click.echo(one_line(f"bound of {', '.join(its)}: {detail}"))


def sizes_text(before: int, after: int) -> str:
    return f"{before:,} -> {after:,} bytes" + (
        f", ratio {before / after:.2f}" if before and after else ""
    )


def counts_text(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.items() if count) or "none"


def _cell(value: Any) -> str:
    if value is None or value != value:
        return "-"
    if isinstance(value, int | float):
        return f"{value:,}" if isinstance(value, int) else f"{value:.4g}"
    return one_line(str(value))


def print_table(titles: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    rows = list(rows)
    numeric = [any(isinstance(row[n], int | float) for row in rows) for n in range(len(titles))]
    lines = [titles, *([*map(_cell, row)] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines)]
    for line in lines:
        cells = (t.rjust(w) if right else t.ljust(w) for t, w, right in zip(line, widths, numeric))
        click.echo("  ".join(cells).rstrip())


def report(as_json: bool, quiet: bool, text: str, **fields: Any) -> None:
    """A command's result, as one line or as JSON."""
    if as_json:
        print_json(fields)
    elif not quiet:
        click.echo(one_line(text))


def _printable(value: Any) -> Any:
    if isinstance(value, dict):
        return {_printable(key): _printable(it) for key, it in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_printable, value))
    if isinstance(value, str):
        return shown(value) if is_url(value) else without_credentials(value)
    return None if isinstance(value, float) and not math.isfinite(value) else value


def print_json(value: Any) -> None:
    """JSON has no infinity, so that is null."""
    click.echo(json.dumps(_printable(value)))
