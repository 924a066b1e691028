"""What the commands say on standard error."""

import io
import re
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import click
from tqdm import tqdm

from .._util.progress import Callback
from ..remote import without_credentials

_QUIET_SECONDS = 1.0  # shorter work shows no progress
_LOG_SECONDS = 5.0  # between lines, where the output is no terminal
# A keyword of the library, where it stands as a word and not within a file name.
_KEYWORD = re.compile(
    r"(?<![^ ])(?:(?:(?:abs|range|pointwise)_error|rmse|psnr|max_bytes|rewritable|threads|"
    r"block_shape|read_shape|part_size|embed_decoder|overviews(?==))(?=$|[ ,;=])(?:=True)?"
    # These are plain words too, so a message marks them.
    r"|(?:chunks|shards|concat_dim|exclude|keep|per)=(?=$|[ ,:;])|keep(?= takes| must))"
)


class _Bar(tqdm):  # type: ignore[type-arg]
    """Without tqdm's thread and its lock between processes, which an abrupt exit would leak."""

    monitor_interval = 0
    _lock = threading.RLock()


def one_line(text: str) -> str:
    text = without_credentials(text)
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
    complain(f"warning: {_with_flags(text)}")


def complain(text: str) -> None:
    with _Bar.external_write_mode(sys.stderr, nolock=True):
        click.echo(f"boundpack: {one_line(text)}", err=True)


@contextmanager
def progress_bar(label: str, quiet: bool, total_bytes: int | None = None) -> Iterator[_Bar]:
    """Counts bytes, or without a total of them from 0 to 1. A log gets a line now and then."""
    terminal = sys.stderr.isatty()
    rate = "" if total_bytes is None else " of {total_fmt}B, {rate_fmt}"
    with _Bar(
        desc=one_line(label),
        total=total_bytes or 1,
        file=sys.stderr if terminal else _Log(),
        disable=quiet,
        leave=False,
        delay=_QUIET_SECONDS,
        mininterval=0.1 if terminal else _LOG_SECONDS,
        miniters=0,
        smoothing=0.05,
        unit="B",
        unit_scale=True,
        dynamic_ncols=terminal,
        bar_format="{desc} {percentage:3.0f}%" + rate + ", {remaining} left{postfix}",
    ) as bar:
        yield bar


@contextmanager
def progress_line(
    label: str, quiet: bool, total_bytes: int | None = None
) -> Iterator[Callback | None]:
    with progress_bar(label, quiet, total_bytes) as bar:
        yield None if quiet else lambda fraction: bar.update(fraction * (total_bytes or 1) - bar.n)


class _Log(io.StringIO):
    """Makes a line of each state that a terminal would draw over the last."""

    def write(self, text: str) -> int:
        if text.strip():
            click.echo(text.strip(), err=True)
        return len(text)
