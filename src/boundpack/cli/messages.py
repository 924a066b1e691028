"""What the commands say on standard error."""

import re
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

import click

from ..progress import Callback

_QUIET_SECONDS = 1.0  # shorter work shows no progress
_LOG_SECONDS = 5.0  # between lines, where the output is no terminal
# A keyword of the library, where it stands as a word and not within a file name.
_KEYWORD = re.compile(
    r"(?<![^ ])(?:(?:(?:abs|range|pointwise)_error|rmse|psnr|max_bytes|rewritable|threads|"
    r"block_shape|part_size|embed_decoder)(?=$|[ ,;=])(?:=True)?"
    # These are plain words too, so a message marks them.
    r"|(?:chunks|concat_dim|exclude|keep)=(?=$|[ ,:;])|keep(?= takes| must))"
)


def one_line(text: str) -> str:
    return "".join(c if c.isprintable() else " " if c.isspace() else repr(c)[1:-1] for c in text)


def _with_flags(text: str) -> str:
    def flag(keyword: re.Match[str]) -> str:
        return "--" + keyword[0].partition("=")[0].replace("_", "-")

    return _KEYWORD.sub(flag, text)


def describe(error: Exception) -> str:
    if isinstance(error, click.ClickException):
        return one_line(error.format_message())
    if isinstance(error, OSError) and error.strerror:
        return one_line(f"{error.filename}: {error.strerror}" if error.filename else error.strerror)
    if isinstance(error, MemoryError):
        return "out of memory: try fewer --threads, or a smaller --part-size"
    return one_line(_with_flags(str(error)))


def warn(text: str) -> None:
    click.echo(f"boundpack: warning: {one_line(_with_flags(text))}", err=True)


@contextmanager
def progress_line(label: str, quiet: bool) -> Iterator[Callback | None]:
    terminal, shown = sys.stderr.isatty(), False
    due = time.monotonic() + _QUIET_SECONDS

    def show(fraction: float) -> None:
        nonlocal due, shown
        if (now := time.monotonic()) >= due and fraction < 1:
            due, shown = now + (0.1 if terminal else _LOG_SECONDS), True
            click.echo("\r" * terminal + f"{label} {fraction:4.0%}", nl=not terminal, err=True)

    try:
        yield None if quiet else show
    finally:
        if shown and terminal:
            click.echo("\r" + " " * (len(label) + 5) + "\r", nl=False, err=True)
