"""Argument types and checks that the commands share."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click
import numpy as np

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


def output_options(command: Command) -> Command:
    for option in (
        click.option("--threads", type=int, help="By default, one for each core."),
        click.option("-f", "--force", "--overwrite", "force", is_flag=True, help="Overwrite OUT."),
        click.option("-q", "--quiet", is_flag=True, help="Print only warnings and errors."),
    ):
        command = option(command)
    return command


def check_output(source: Path, target: Path, force: bool) -> None:
    if target.exists() and source.exists() and target.samefile(source):
        raise ValueError(f"{target} is the input itself")
    if target.is_file() and not force:
        raise ValueError(f"{target} exists; pass --force to overwrite it")
