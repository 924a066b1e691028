"""GDAL's mask as NaN in its image, for an output that holds one array."""

from dataclasses import replace
from functools import partial

import numpy as np

from ..._util.boxes import Box
from ..._util.dtypes import Array
from . import cf, channels
from .dataset import Dataset, Piece, Variable
from .files import Files
from .tiff_note import note_of


def applied(dataset: Dataset, files: Files) -> Dataset:
    """Of one whose channels are reunited. A mask that has gone into its image is left out."""
    variables = dict(dataset.variables)
    for name, image in dataset.variables.items():
        masks = [it for it in channels.belonging(dataset, name) if _fits(dataset, it, image)]
        note = note_of(image) if len(masks) == 1 else None
        if note and any(it.place == (0,) for it in note.pages):  # GDAL reads only that image
            mask = dataset.variables[masks[0]]
            if not all(mask.read(files, box).all() for box in mask.boxes()):
                variables[name] = _blanked(image, mask)
            variables.pop(masks[0], None)
    return replace(dataset, variables=variables)


def _fits(dataset: Dataset, name: str, image: Variable) -> bool:
    mask, dtype = dataset.variables[name], image.dtype
    in_floats = dtype.kind == "f" or (dtype.kind in "iu" and dtype.itemsize < 8)
    return in_floats and not channels.share_of(mask) and {*mask.dims} <= {*image.dims}


def _blanked(image: Variable, mask: Variable) -> Variable:
    image = cf.unpacked(cf.for_export(image), blank_invalid=True)
    axes = [image.dims.index(it) for it in mask.dims]

    def piece(box: Box) -> Piece:
        return partial(_blank, image.piece(box), mask.piece(tuple(box[it] for it in axes)), axes)

    return replace(image, piece=piece)


def _blank(image: Piece, mask: Piece, axes: list[int], files: Files) -> Array:
    values, valid = image(files), mask(files).transpose(np.argsort(axes))
    valid = np.expand_dims(valid, [it for it in range(values.ndim) if it not in axes])
    return np.where(valid, values, values.dtype.type("nan"))
