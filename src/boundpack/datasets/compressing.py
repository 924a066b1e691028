"""Writes a dataset that has been read as a store or a stream, by flags or by a recipe."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from .._util.progress import Progress
from .budgets import within_sizes
from .convert import Outcome, convert
from .folders import list_inputs
from .formats import catalogue
from .formats.dataset import Dataset
from .formats.files import Files
from .inputs import Choice
from .plan import Request
from .recipes import Recipe
from .runners import open_runner


def write_store(
    dataset: Dataset,
    target: str,
    kind: str,
    overwrite: bool,
    request: Request,
    files: Files,
    progress: Progress,
    threads: int | None,
    scheduler: Any = None,
) -> Outcome:
    with open_runner(files, threads, scheduler) as run:
        request = within_sizes(dataset, request, kind, files, run)
        return convert(dataset, target, kind, overwrite, request, files, run, progress)


def with_recipe(
    recipe: Recipe, locations: Sequence[str], flags: Choice, files: Files
) -> tuple[Choice, str]:
    """What to read of the inputs, and the file that stands for them all. Flags come first."""
    raw = flags.dtype is not None or any("dtype" in it for it in recipe.rules)
    paths = list_inputs(locations, flags.exclude, raw).files
    file = recipe.common_file([it.replace("\\", "/").removeprefix("./") for it in paths])
    if recipe.of_file(file).get("copy"):
        raise ValueError(f"the recipe says to copy {file}, which is for `boundpack archive`")
    layout = recipe.choice(file)
    shape, dtype = flags.shape or layout.shape, layout.dtype if flags.dtype is None else flags.dtype
    choice = recipe.choice(file, (catalogue.read(it, files, shape, dtype)[0] for it in paths))
    return replace(
        choice,
        variables=flags.variables or choice.variables,
        exclude=[*flags.exclude, *choice.exclude],
        concat_dim=flags.concat_dim or choice.concat_dim,
        shape=shape,
        dtype=dtype,
    ), file


def by_recipe(recipe: Recipe, dataset: Dataset, file: str, flags: Request) -> Request:
    for sentence in recipe.unused(recipe.uses(dataset, file)):
        warnings.warn(sentence, stacklevel=2)
    return recipe.request(dataset, file, flags)
