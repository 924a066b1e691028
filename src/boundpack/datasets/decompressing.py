"""Writes a dataset as a plain file, which needs no boundpack."""

from collections.abc import Sequence
from dataclasses import replace

from .._util.progress import Progress
from . import provenance
from .formats import catalogue, channels, references, signedness, tiff_mask
from .formats.dataset import Dataset, Variable
from .formats.files import Files
from .formats.obstacles import listed, refuse
from .formats.write_source import Feed
from .inputs import only_variable
from .widening import OutgrownError, meets_default_fill, narrowed, past_default_fill

_ONE_ARRAY = ("npy", "raw", "nifti")  # PNG takes its alpha too, and chooses itself
_WITHOUT_CHANNELS = (*_ONE_ARRAY, "fits")
_WITHOUT_COORDINATES = (*_ONE_ARRAY, "tiff", "png")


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
    whole = dataset
    if kind in _ONE_ARRAY:
        dataset = _one_array(dataset, named, files)
    if kind in _WITHOUT_COORDINATES and not named:
        _refuse_coordinates(whole, kind)

    def write(chosen: Dataset) -> Dataset:
        if kind == "netcdf":
            chosen = replace(chosen, variables=_visible_in_netcdf(chosen, files))
        total = sum(it.nbytes for it in chosen.variables.values())
        catalogue.write(kind, target, chosen, Feed(files, total, progress), overwrite)
        return chosen

    narrow = {name: narrowed(it) for name, it in dataset.variables.items()}
    try:
        return write(replace(dataset, variables=narrow))
    except OutgrownError:  # what has been appended needs the wider type
        return write(dataset)


def _visible_in_netcdf(dataset: Dataset, files: Files) -> dict[str, Variable]:
    return {
        name: past_default_fill(it) if meets_default_fill(it, files) else it
        for name, it in signedness.restored(dataset).variables.items()
    }


def _refuse_coordinates(dataset: Dataset, kind: str) -> None:
    """And whatever else is neither an image nor a part of one."""
    images = references.choices(dataset) or [*dataset.variables]
    parts = (channels.siblings(dataset, it) + channels.belonging(dataset, it) for it in images)
    if rest := sorted(dataset.variables.keys() - {name for names in parts for name in names}):
        raise ValueError(
            f"{listed(rest)} would be left out, since {kind} holds only the cells: end OUT in .nc "
            f"or .zarr to keep all, or choose {listed(images)} with --variable"
        )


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
