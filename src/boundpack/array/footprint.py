"""What decoding a box needs of a coded part."""

import numpy as np
from numpy.typing import NDArray

from .boxes import Box, cover, whole
from .part import Classes, Part


class Footprint:
    def __init__(self, part: Part, box: Box) -> None:
        self._part, self._box = part, box
        self.is_whole = box == whole(part.view.shape)
        # A lattice block can be decoded only with all of its holes at hand.
        block = part.values.block
        self.window = box if part.pyramid or self.is_whole else cover(box, block, part.view.shape)

    def class_window(self, classes: Classes) -> Box:
        lengths = classes.geometry.shape
        return tuple(side if n > 1 else slice(0, 1) for side, n in zip(self.window, lengths))

    def blocks(self) -> NDArray[np.bool_] | None:
        """A flag for each block of each layer in turn, or None for all."""
        if self.is_whole:
            return None
        part, box = self._part, self._box
        wanted = {name: np.zeros(len(layer.index), bool) for name, layer in part.layers.items()}
        windows = (
            part.pyramid.band_windows(box) if part.pyramid else [self.window] * part.grid.words
        )
        for number, window in enumerate(windows):
            part.values.mark(wanted["values"], number, window)
        if part.classes:
            part.classes.layer.mark(wanted["classes"], 0, self.class_window(part.classes))
        for name, sparse in (("corrections", part.corrections), ("patches", part.patches)):
            if sparse:
                sparse.mark(wanted[name], box)
        if part.nudges:
            wanted["nudges"][:] = True
        return np.concatenate(list(wanted.values()))
