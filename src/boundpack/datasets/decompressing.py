"""Writes a dataset as a plain file, which needs no boundpack."""

from collections.abc import Sequence
from dataclasses import replace

from .._util.progress import Progress
from . import provenance
from .formats import catalogue, channels, tiff_mask
from .formats.dataset import Dataset
from .formats.files import Files
from .formats.obstacles import refuse
from .formats.write_source import Feed
from .inputs import only_variable
from .widening import OutgrownError, narrowed

_ONE_ARRAY = ("npy", "raw", "nifti")  # PNG takes its alpha too, and chooses itself
_WITHOUT_CHANNELS = (*_ONE_ARRAY, "fits")


def write_plain(
    dataset: Dataset,
    target: str,
    kind: str,
    overwrite: bool,
    files: Files,
    progress: Progress,
    named: Sequence[str] = (),
) -> Dataset:
    """Returns what was written. `named` are the variables that the user has chosen."""
    dataset = provenance.carried(dataset)
    if kind in _WITHOUT_CHANNELS:
        dataset = channels.reunited(dataset)
    if kind in _ONE_ARRAY:
        dataset = _one_array(dataset, named, files)

    def write(chosen: Dataset) -> Dataset:
        total = sum(it.nbytes for it in chosen.variables.values())
        catalogue.write(kind, target, chosen, Feed(files, total, progress), overwrite)
        return chosen

    narrow = {name: narrowed(it) for name, it in dataset.variables.items()}
    try:
        return write(replace(dataset, variables=narrow))
    except OutgrownError:  # what has been appended needs the wider type
        return write(dataset)


def _one_array(dataset: Dataset, named: Sequence[str], files: Files) -> Dataset:
    """Its flags and tables are left out only if the user has chosen it by name."""
    name = only_variable(dataset, named)
    image = dataset.variables[name]
    others = {it: dataset.variables[it] for it in channels.belonging(dataset, name)}
    dataset = tiff_mask.applied(replace(dataset, variables={name: image} | others), files)
    if not named:
        reason = f"this output holds one array, which --variable {name} would choose"
        refuse(dict.fromkeys(channels.belonging(dataset, name), reason), "would be left out")
    return replace(dataset, variables={name: dataset.variables[name]})
