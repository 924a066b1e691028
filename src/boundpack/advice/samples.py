"""Opens a file as `archive` would, and takes samples of its variables."""

import errno
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from .._util.boxes import Box, cut, shape_of, whole
from .._util.dtypes import Array
from ..archive.formats import Destination, destination
from ..datasets.chunking import choose_chunks
from ..datasets.formats.dataset import Dataset, Variable, given
from ..datasets.formats.files import Files
from ..datasets.inputs import Choice, load
from ..datasets.recipes import Recipe
from ..remote import is_url
from .census import File

_OF_THE_MACHINE = (errno.ENOSPC, errno.EFBIG, errno.EDQUOT, errno.EMFILE, errno.ENOMEM)
_DEPTH = 8  # planes that a sample keeps before its planes are cut
_GOLDEN = (5**0.5 - 1) / 2


def is_of_the_file(error: Exception) -> bool:
    """`archive` copies a file after such an error."""
    if isinstance(error, FileNotFoundError | PermissionError):
        return True
    if isinstance(error, OSError):  # a server that fails says nothing of the file's size
        return error.errno not in _OF_THE_MACHINE and not is_url(str(error.filename))
    return not isinstance(error, ImportError | MemoryError)


def open_file(file: File, choice: Choice, recipe: Recipe, files: Files) -> Destination:
    if choice.concat_dim:
        return Destination(dataset=load_file(file, choice, files), container="zarr")
    return destination(file.locations[0], file.path, recipe, files)


def load_file(file: File, choice: Choice, files: Files) -> Dataset:
    """As `compress` would."""
    return load(file.locations, files, choice)[0]


def sample_boxes(
    variable: Variable, count: int, cells: int, turn: int = 0, exact: bool = False
) -> list[Box]:
    """Some of the chunks that `compress` would make, cut down to about `cells` in all.

    Each `turn` gives others, so that files alike are not all sampled in one place.
    """
    if 0 in variable.shape:
        return []
    boxes = cut(whole(variable.shape), choose_chunks(variable, {}, exact=exact))
    if len(boxes) > count:
        # Multiples of the golden ratio spread evenly, but in step with no period.
        places = np.sort(np.arange(1, count + 1) * 0x9E3779B9 % 2**32 * len(boxes) >> 32)
        places += int(turn * _GOLDEN % 1 * len(boxes))
        boxes = [boxes[it % len(boxes)] for it in dict.fromkeys(places.tolist())]
    return [_cropped(it, cells // len(boxes), turn + at) for at, it in enumerate(boxes)]


def _cropped(box: Box, cells: int, turn: int) -> Box:
    lengths = list(shape_of(box))
    while math.prod(lengths) > max(cells, 1):
        deep = [axis for axis, length in enumerate(lengths[:-2]) if length > _DEPTH]
        axis = max(deep or range(len(lengths)), key=lengths.__getitem__)
        lengths[axis] -= max(lengths[axis] // 4, 1)
    place = (0.5 + turn * _GOLDEN) % 1
    starts = [it.start + round((it.stop - it.start - n) * place) for it, n in zip(box, lengths)]
    return tuple(slice(start, start + length) for start, length in zip(starts, lengths))


def holding(variable: Variable, values: Array) -> Variable:
    """A variable of the same meaning, with only these stored values."""
    return replace(variable, shape=values.shape, grain=None, piece=lambda it: given(values[it]))


def flat_sample(variable: Variable, boxes: Sequence[Box], files: Files) -> Variable:
    parts = [variable.read(files, it).ravel() for it in boxes]
    return holding(variable, np.concatenate([np.empty(0, variable.dtype), *parts]))
