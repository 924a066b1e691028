"""Argument types and checks that the commands share."""

import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar

import click
import numpy as np

from ..array.encode.options import EFFORTS

Command = TypeVar("Command", bound=Callable[..., Any])


def lengths(text: str) -> tuple[int, ...]:
    parts = re.split(r"\s*[,x\s]\s*", text.strip("()[], "))
    if not all(part.isdecimal() for part in parts):
        raise ValueError(f"{text!r} is not a list of lengths such as 64,128,128")
    return tuple(map(int, parts))


def cell_type(text: str) -> np.dtype[Any]:
    try:
        return np.dtype(text)
    except (TypeError, ValueError, SyntaxError):
        raise ValueError(f"{text!r} is not a type such as float32, int16 or '>f8'") from None


def number(text: str) -> int | float:
    """An integer stays one, since a float cannot hold every int64."""
    try:
        return int(text) if text.lstrip("+-").isdecimal() else float(text)
    except ValueError:
        raise ValueError(f"{text!r} is not a number") from None


def _group(*options: Callable[[Any], Any]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


error_options = _group(
    click.option("--abs-error", type=float, help="The most that any value may change."),
    click.option("--range-error", type=float, help="The same, as a share of the values' range."),
    click.option("--pointwise-error", type=float, help="The same, as a share of each value."),
    click.option("--rmse", type=float, help="The most that the RMS error may be."),
    click.option("--psnr", type=float, help="The least that the PSNR may be, in dB."),
)
encoder_options = _group(
    click.option("--keep", type=number, multiple=True, help="A value to keep exactly; repeatable."),
    click.option("--rewritable", is_flag=True, help="Hold --abs-error across recompressions."),
    click.option("--effort", type=click.Choice(list(EFFORTS)), default="default"),
    click.option("--block-shape", type=lengths, help="Smaller blocks make regions cheaper."),
    click.option("--part-size", type=int, help="The most values to work on at a time."),
)
input_options = _group(
    click.option("-v", "--variable", help="The variable of a netCDF file, as name or group/name."),
    click.option("--shape", type=lengths, help="Of raw binary, slowest axis first: 41,128,128."),
    click.option("--dtype", type=cell_type, help="Of raw binary: float32, '>i2', ..."),
)
output_options = _group(
    click.option("-q", "--quiet", is_flag=True, help="Print only warnings and errors."),
    click.option("-f", "--force", "--overwrite", "force", is_flag=True, help="Overwrite OUT."),
    click.option("--threads", type=int, help="By default, one for each core."),
)


def check_output(sources: Iterable[Path | None], target: Path, force: bool) -> None:
    for source in filter(None, sources):
        if target.exists() and source.exists() and target.samefile(source):
            raise ValueError(f"{target} is the input itself")
    if target.is_file() and not force:
        raise ValueError(f"{target} exists; pass --force to overwrite it")
