"""Feeds a store its chunks: coded here, or copied from another store."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np

from .._native import with_note
from .._util.boxes import Box, cut, shape_of, start_of, whole, within
from .._util.dtypes import Array, DType
from .._util.progress import Progress
from ..adapters.chunks import first_write, open_chunk
from ..array.info import info
from . import plan
from .chunking import slabs
from .formats.bound import Bound
from .formats.dataset import Dataset, Variable, native
from .formats.files import Files, reading
from .formats.inventory import MARK
from .formats.rechunk import for_boxes
from .formats.write_source import Chunk, Coding, Feed
from .runners import Runner, Task, checkpoint


class _Encoded(NamedTuple):
    chunk: Chunk
    raw_nbytes: int
    max_error: float


class Sampler(Protocol):
    """Chooses which chunks of a variable are coded, and is shown them."""

    def choose(self, name: str, boxes: list[Box]) -> list[Box]: ...

    def note(self, chunk: Chunk) -> None: ...


class Encoder(Feed):
    compressing = True
    sampler: Sampler | None = None

    def __init__(
        self,
        dataset: Dataset,
        request: plan.Request,
        kind: str,
        copied: Collection[str],
        files: Files,
        run: Runner,
        progress: Progress,
    ) -> None:
        super().__init__(files, sum(it.nbytes for it in dataset.variables.values()), progress)
        self._dataset, self._request, self._run = dataset, request, run
        self._kind, self._copied = kind, copied
        self.sizes, self.errors = defaultdict[str, int](int), defaultdict[str, float](float)

    def chunks(self) -> Iterator[Chunk]:
        for chunk, raw_nbytes, max_error in self._run(self._tasks()):
            self.sizes[chunk.variable] += len(chunk.stream)
            self.errors[chunk.variable] = max(self.errors[chunk.variable], max_error)
            if self.sampler and chunk.variable not in self._copied:
                self.sampler.note(chunk)
            yield chunk
            self._advance(raw_nbytes)

    def _tasks(self) -> Iterator[Task]:
        for name, coding in self.codings.items():
            if coding.settings and name in self._copied:
                yield from self._copies(name, coding)
            elif coding.settings:
                variable, own = self._dataset.variables[name], self._request.for_variable(name)
                more = {"model": own.model, "embed_decoder": own.embed_decoder}
                more["device"] = self._request.device
                encode = partial(_encode, name, coding._replace(bound=Bound()))
                boxes = slabs(variable, coding.chunks)
                if self.sampler and boxes:
                    boxes = self.sampler.choose(name, cut(whole(variable.shape), coding.chunks))
                else:
                    variable = for_boxes(variable, boxes, self.files)
                for slab in boxes:
                    steps = [
                        partial(encode, more | _own_bound(coding, box), box, slab)
                        for box in cut(slab, coding.chunks)
                    ]
                    yield Task(variable.piece(slab), steps)

    def _copies(self, name: str, coding: Coding) -> Iterator[Task]:
        variable = self._dataset.variables[name]
        assert variable.streams
        fill, dtype = variable.streams.fill, variable.dtype
        # Padding comes to light when an array grows, so there it must be the new fill value.
        same = fill is None or np.array_equal(fill, coding.fill, equal_nan=True)
        showing = [] if same else self._growing(variable)
        for box in cut(whole(variable.shape), coding.chunks) if 0 not in variable.shape else ():
            repad = any(shape_of(box)[axis] < coding.chunks[axis] for axis in showing)
            read: Any = partial(variable.streams.read, start_of(box))
            yield Task(read, [partial(_copy, name, coding, dtype, fill, repad, box)])

    def _growing(self, variable: Variable) -> list[int]:
        dimensions = (self._dataset.dimensions[it] for it in variable.dims)
        return [axis for axis, it in enumerate(dimensions) if it.unlimited or self._kind == "zarr"]


def _own_bound(coding: Coding, box: Box) -> dict[str, Any]:
    """The keywords that take the place of the settings' bound, if that varies."""
    if not coding.bound.map:
        return {}
    bound = coding.bound.within(box, coding.chunks)
    return bound.as_keywords() if bound.value else {"exact": True}


def _copy(
    name: str, coding: Coding, dtype: DType, fill: Any, repad: bool, box: Box, stream: Any
) -> _Encoded:
    """A stream is decoded too, so that no damage passes into the new store unseen."""
    exactly = partial(_encode, name, coding, {"exact": True}, box, box)
    if stream is None:
        return exactly(np.full(shape_of(box), fill, dtype))
    with reading(f"a chunk of {name}"), open_chunk(stream, coding.chunks, dtype) as array:
        cells = native(array[...])[whole(shape_of(box))]
    stream = with_note(stream, MARK)  # a codec may later write the same bytes in another place
    copy = _Encoded(Chunk(name, start_of(box), stream), cells.nbytes, info(stream).max_error)
    return exactly(cells)._replace(max_error=copy.max_error) if repad else copy


def _encode(
    name: str,
    coding: Coding,
    more: dict[str, Any],
    box: Box,
    slab: Box,
    values: Array,
) -> _Encoded:
    assert coding.settings
    cells = values[within(box, slab)]
    raw_nbytes = cells.nbytes
    if cells.shape != coding.chunks:
        padded = np.full(coding.chunks, coding.fill, cells.dtype)
        padded[whole(cells.shape)], cells = cells, padded
    stream = first_write(
        coding.settings,
        cells,
        coding.fill,
        note=MARK,
        part_size=cells.size,
        threads=1,
        progress=checkpoint,
        **more,
    )
    return _Encoded(Chunk(name, start_of(box), stream), raw_nbytes, info(stream).max_error)
