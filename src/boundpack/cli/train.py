"""`boundpack train`."""

from collections.abc import Iterator, Sequence
from typing import Any

import click

from .._util.atomic import atomic_file
from ..datasets.folders import list_inputs, size_on_disk
from ..datasets.formats.signatures import identify
from ..datasets.inputs import Choice
from ..datasets.outputs import check_output, is_file
from ..datasets.single import open_array
from .arguments import (
    encoder_options,
    error_options,
    input_options,
    json_option,
    output_options,
    take_choice,
)
from .messages import progress_line
from .tables import report


class _Arrays:
    """Opens each file only while it is read."""

    def __init__(self, locations: Sequence[str], choice: Choice) -> None:
        self._locations, self._choice = locations, choice

    def __len__(self) -> int:
        return len(self._locations)

    def __iter__(self) -> Iterator[Any]:
        for location in self._locations:
            with open_array(location, self._choice) as array:
                yield array


@click.command(short_help="Train a model on files like those to be compressed.")
@click.argument("sources", metavar="IN...", nargs=-1, required=True)
@click.argument("target", metavar="OUT")
@error_options
@encoder_options
@click.option("--model", metavar="PATH", help="A model to go on from.")
@click.option("--seed", type=int, default=0, help="The same seed and inputs give the same model.")
@input_options
@json_option
@output_options
def train(
    sources: tuple[str, ...],
    target: str,
    as_json: bool,
    force: bool,
    quiet: bool,
    **options: Any,
) -> None:
    """Trains a model for `compress --model` on a sample of an archive.

    Give the options that the archive will be compressed with. With no bound, the model is trained
    for range errors from 1e-2 to 1e-4; for lossless, pass --abs-error 0.
    """
    # The other commands need not wait for the trainer to load.
    from ..array.learned.train import train as train_model

    choice = take_choice(options)
    locations = list_inputs(sources, (), raw=choice.dtype is not None).files
    check_output([*locations, options["model"]], target, force)
    # `train --force *.nc` with OUT forgotten must not cost the last file.
    if is_file(target) and size_on_disk([target]) and identify(target) != "boundpack model":
        raise ValueError(f"{target} is not a model, so it is kept: name OUT last")
    arrays = _Arrays(locations, choice)
    for _ in arrays:
        pass  # a file that cannot be read shows now, not after the others' work
    with atomic_file(target, overwrite=force) as file, progress_line("training", quiet) as show:
        file.write(bytes(model := train_model(arrays, progress=show, **options)))
    name = model.fingerprint
    report(as_json, quiet, f"{target}: model {name}", output=target, model=name)
