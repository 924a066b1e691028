"""Encodes one part to a goal: picks the roles of its axes, and stores it if coding does not pay."""

import math
from dataclasses import replace
from operator import attrgetter

import numpy as np

from ...progress import Progress
from ...workers import Workers
from ..boxes import TASK_CELLS, ceil_div, cut, whole
from ..dtypes import Array, from_pattern
from ..header import Header
from ..stored import store, stored_size
from ..view import View
from .assembly import Assembler, EncodedPart
from .layers import ValueCoder
from .layout import choose_view, other_views
from .options import EFFORTS, Options
from .strategy import Goal, Strategy
from .survey import Survey, kept_patterns

_OTHER_VIEW_SHARE = 0.99  # axes out of order decode slower, so they must be clearly smaller


def _in_rows(cells: Array, workers: Workers) -> Array:
    """A copy, made in cubes that stay in the cache whichever way the source runs."""
    copy, tile = np.empty(cells.shape, cells.dtype), list(cells.shape)
    while math.prod(tile) > TASK_CELLS // 4:
        tile[tile.index(max(tile))] = ceil_div(max(tile), 2)
    workers.map(lambda box: np.copyto(copy[box], cells[box]), cut(whole(cells.shape), tile))
    return copy


def survey_part(
    header: Header,
    options: Options,
    values: Array,
    mask: Array | None,
    workers: Workers,
    view: View,
) -> Survey:
    cells = view.arrange(values)
    if cells.strides[-1] != cells.itemsize or not cells.flags.aligned:
        cells = _in_rows(cells, workers)
    hidden = None if mask is None else view.arrange(mask)
    # A cell that decoded to the fill value would look missing once the array is filled.
    fill = () if header.fill is None else (from_pattern(header.fill, cells.dtype),)
    kept = kept_patterns([*options.keep, *fill], cells.dtype)
    return Survey(cells, hidden, header.fill, kept, workers)


def encode_part(
    header: Header,
    number: int,
    values: Array,
    mask: Array | None,
    goal: Goal,
    options: Options,
    coder: ValueCoder | None,
    workers: Workers,
    progress: Progress,
) -> EncodedPart:
    def encode(
        options: Options, coder: ValueCoder | None, view: View, progress: Progress
    ) -> EncodedPart:
        survey = survey_part(header, options, values, mask, workers, view)
        assembler = Assembler(
            header, number, view, survey, options.effort, coder, workers, progress
        )
        block_limit = options.block_shape and view.merged(
            tuple(map(min, options.block_shape, view.part_shape))
        )
        encoded = Strategy(assembler, block_limit, options.rewritable).encode(goal)
        # Coded parts allow region reads by block, so they may take a little more than stored ones.
        if encoded.size > stored_size(header, values.size) + values.nbytes // 4000:
            return store_part(header, number, values, mask)
        return encoded

    view = choose_view(values.shape)
    if not options.effort.thorough:
        return encode(options, coder, view, progress)
    usual = replace(options, effort=EFFORTS["default"])
    tried = {it: encode(usual, None, it, Progress()) for it in (view, *other_views(view))}
    progress.report(0.1)
    other = min(tried, key=lambda it: tried[it].size)
    chosen = other if tried[other].size < _OTHER_VIEW_SHARE * tried[view].size else view
    refined = encode(options, coder, chosen, progress.between(0.1, 0.95))
    named = options.model or options.embed_decoder
    rival = encode(usual, coder, view, Progress()) if named else tried[chosen]
    return min(rival, refined, key=attrgetter("size"))


def store_part(header: Header, number: int, values: Array, mask: Array | None) -> EncodedPart:
    writer, payload = store(header, values, mask)
    return EncodedPart(writer.frame(number + 1), payload.tobytes())
