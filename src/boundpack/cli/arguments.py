"""Argument types and checks that the commands share."""

import re
from collections.abc import Callable, Sequence
from dataclasses import fields
from typing import Any, TypeVar

import click
import numpy as np

from .._util.arguments import parse_size
from ..array.options import EFFORTS
from ..datasets import maps
from ..datasets.asked import KEYWORDS, Asked
from ..datasets.inputs import Choice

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


def size(text: str) -> int:
    return parse_size(str(text))


def _group(*options: Callable[[Any], Any]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def named(convert: Callable[[str], Any]) -> Callable[[str], tuple[str, Any]]:
    def name_and_value(text: str) -> tuple[str, Any]:
        name, _, value = text.rpartition("=")
        try:
            return name or "*", convert(value)
        except ValueError:
            raise ValueError(f"{text!r} is neither a number nor NAME=number") from None

    return name_and_value


def _as_mapping(
    context: click.Context, option: click.Parameter, pairs: Sequence[tuple[str, Any]]
) -> dict[str, Any] | None:
    if len(dict(pairs)) < len(pairs):
        raise click.BadParameter("it is given twice for the same thing")
    return dict(pairs) or None


def mapping_option(
    flag: str, convert: Callable[[str], Any], metavar: str, text: str
) -> Callable[[Command], Command]:
    return click.option(
        flag, type=named(convert), multiple=True, callback=_as_mapping, metavar=metavar, help=text
    )


def _list_option(
    flags: Sequence[str], convert: Callable[[str], Any], metavar: str, text: str
) -> Callable[[Command], Command]:
    def gathered(context: Any, option: Any, pairs: Sequence[tuple[str, Any]]) -> dict[str, Any]:
        return {key: [it for k, its in pairs if k == key for it in its] for key, _ in pairs}

    return click.option(
        *flags,
        flags[-1].lstrip("-"),
        type=named(lambda items: [convert(it.strip()) for it in items.split(",")]),
        multiple=True,
        callback=gathered,
        metavar=metavar,
        help=f"{text} Repeat it, or list several with commas.",
    )


def _number_or_file(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        if maps.names_a_file(text):
            return text
        if re.search(r"\.[a-zA-Z]", text):
            raise click.BadParameter(f"there is no file {maps.split_location(text)[0]}") from None
        raise


def _dimension(text: str) -> str | int:
    return int(text) if text.removeprefix("-").isdecimal() else text


_BOUNDS = {
    "--abs-error": "The most that any value may change.",
    "--range-error": "The same, as a share of the values' range.",
    "--pointwise-error": "The same, as a share of each value.",
    "--rmse": "The most that the RMS error may be.",
    "--psnr": "The least that the PSNR may be, in dB.",
}
error_options = _group(*(click.option(k, type=float, help=text) for k, text in _BOUNDS.items()))
variable_error_options = _group(
    mapping_option(
        "--abs-error",
        _number_or_file,
        "[NAME=]X",
        _BOUNDS["--abs-error"] + " X may be a map of bounds, as FILE or FILE:VARIABLE.",
    ),
    *(mapping_option(flag, float, "[NAME=]X", text) for flag, text in [*_BOUNDS.items()][1:]),
    _list_option(["--per"], _dimension, "[NAME=]DIM", "Give each index along DIM its own range."),
    _list_option(["--threshold", "--thresholds"], number, "[NAME=]X", "No value may cross X."),
)
encoder_options = _group(
    click.option("--keep", type=number, multiple=True, help="A value to keep exactly; repeatable."),
    click.option("--rewritable", is_flag=True, help="Hold --abs-error across recompressions."),
    click.option("--effort", type=click.Choice(list(EFFORTS)), default="default"),
    click.option("--block-shape", type=lengths, help="Smaller blocks make regions cheaper."),
    click.option("--read-shape", type=lengths, help="Make reads of this shape fast, as 1,64,64."),
    click.option("--part-size", type=int, help="The most values to work on at a time."),
)
device_option = click.option("--device", help="Encode on cpu, cuda, or such as cuda:1.")
variable_options = _group(
    click.option(
        "-v",
        "--variable",
        "variables",
        multiple=True,
        metavar="NAME",
        help="Only this variable, as name or group/name; repeatable.",
    ),
    click.option("--exclude", multiple=True, metavar="NAME", help="Not this one; repeatable."),
)
input_options = _group(
    variable_options,
    click.option("--concat-dim", metavar="NAME", help="The dimension to join several files along."),
    click.option("--shape", type=lengths, help="Of raw binary, slowest axis first: 41,128,128."),
    click.option("--dtype", type=cell_type, help="Of raw binary: float32, '>i2', ..."),
)
threads_option = click.option("--threads", type=int, help="By default, one for each core.")
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
jobs_option = click.option(
    "-j", "--jobs", type=click.IntRange(1), help="Files at a time; by default one a core."
)
scheduler_option = click.option(
    "--scheduler", metavar="ADDRESS", help="Work on this dask.distributed cluster."
)
recipe_option = click.option("--recipe", "recipe_file", metavar="FILE", help="Rules, in TOML.")
quiet_option = click.option("-q", "--quiet", is_flag=True, help="Print only warnings and errors.")
output_options = _group(
    quiet_option,
    click.option("-f", "--force", "--overwrite", "force", is_flag=True, help="Overwrite OUT."),
    threads_option,
)


def take_choice(options: dict[str, Any]) -> Choice:
    """Removes the options that say what to read."""
    return Choice(**{it.name: options.pop(it.name) for it in fields(Choice) if it.name in options})


def take_bounds(options: dict[str, Any]) -> Asked:
    named = {key: options.pop(key) for key in KEYWORDS}
    if given := named["abs_error"]:
        files = {name: maps.read_map(it) for name, it in given.items() if isinstance(it, str)}
        named["abs_error"] = given | files
    return Asked.parse(named)
