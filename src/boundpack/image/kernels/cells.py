"""The kernels that work a cell at a time."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from ...ir import Value, clamp, select
from ...ir.kernel import Array, Kernel
from ..model import COLOR_BITS, GRIDS, LATENT_BITS, LEVELS, MAIN, MAX_COLORS, PEAK
from .graph import LAYOUT, Baking, Graph, plus_product
from .numbers import Extent, Number, counted, either, entry, extent_at, greater, lesser

_LANES: int = LAYOUT["group_cells"]
_MAIN_GRIDS = [MAIN[level] for level in range(LEVELS)]


class _Cell(NamedTuple):
    own: Array  # its tile's working memory
    tile: Value  # in the batch
    y: Value
    x: Value


@contextmanager
def _each_cell(graph: Graph, size: Extent) -> Iterator[_Cell]:
    k, groups = graph.k, (size[0] * size[1] + (_LANES - 1)) // _LANES
    tile, group = (it.signed for it in divmod(k.group, groups))
    y, x = (it.signed for it in divmod(group * _LANES + k.lane, size[1]))
    with k.when(y < size[0]):
        yield _Cell(graph.work.after(tile * graph.fact("work_words")), tile, y, x)


def features_kernel(name: str, baking: Baking | None) -> Kernel:
    graph = Graph(name, _LANES, baking)
    level, count, tile_size = graph.stage, graph.fact("features"), graph.tile_size
    size, layer = extent_at(tile_size, level + 1), graph.layer("features", level)
    with _each_cell(graph, size) as (own, _, y, x):
        inputs = []
        for number, grid in enumerate(GRIDS[: MAIN[baking.stage if baking else 0]]):
            shift, width = greater(grid.level - 1 - level, 0), extent_at(tile_size, grid.level)[1]
            place = graph.fact("grids_at", number) + (y >> shift) * width + (x >> shift)
            inputs.append(own[place] << LATENT_BITS)
        cell = own.after(graph.fact("features_at") + (y * size[1] + x) * count)
        for output in counted(graph.k, count):
            cell[output] = clamp(layer.unit(output)(inputs), -PEAK, PEAK)
    return graph.k.kernel()


class _Filters:
    """A level's two filters. Between their passes, `wide` has its grid, then the coarser planes."""

    def __init__(self, graph: Graph) -> None:
        self._up, self._pre = (
            graph.layer(it).unit(graph.stage) for it in ("upsampling", "prefilter")
        )

    def smoothed(self, read: Callable[[Value], Value], at: Value, length: Number) -> Value:
        near = {n: read(clamp(at + n, 0, length - 1)) for n in range(-3, 4)}
        return clamp(self._pre([near[0], *(near[-n] + near[n] for n in (1, 2, 3))]), -PEAK, PEAK)

    def doubled(self, read: Callable[[Value], Value], at: Value, length: Number) -> Value:
        side = 2 * (at & 1) - 1
        near = [read(clamp((at >> 1) + side * n, 0, length - 1)) for n in (0, 1, -1, 2)]
        return clamp(self._up(near), -PEAK, PEAK)


def rows_kernel(name: str, baking: Baking | None) -> Kernel:
    graph = Graph(name, _LANES, baking)
    level, filters = graph.stage, _Filters(graph)
    (height, width), (low, narrow) = (extent_at(graph.tile_size, it) for it in (level, level + 1))
    # The coarsest level's grid is the first plane, and has no fraction bits yet.
    coarsest = level == LEVELS - 2
    source = either(coarsest, graph.fact("grids_at", MAIN[LEVELS - 1]), graph.fact("planes_at"))
    bits = either(coarsest, LATENT_BITS, 0)
    with _each_cell(graph, (height, width)) as (own, _, y, x):
        wide = own.after(graph.fact("wide_at") + y * width + x)
        grid = own.after(graph.fact("grids_at", entry(_MAIN_GRIDS, level)) + y * width)
        wide[0] = filters.smoothed(lambda at: grid[at] << LATENT_BITS, x, width)

        def doubled(plane: Number) -> Value:
            row = own.after(source + (plane * low + y) * narrow)
            return filters.doubled(lambda at: row[at] << bits, x, narrow)

        with graph.k.when(y < low):
            for plane in counted(graph.k, LEVELS - 1 - level):
                wide[(height + plane * low) * width] = doubled(plane)
    return graph.k.kernel()


def columns_kernel(name: str, baking: Baking | None) -> Kernel:
    graph = Graph(name, _LANES, baking)
    level, filters = graph.stage, _Filters(graph)
    (height, width), (low, _) = (extent_at(graph.tile_size, it) for it in (level, level + 1))
    with _each_cell(graph, (height, width)) as (own, _, y, x):
        wide = own.after(graph.fact("wide_at") + x)
        planes = own.after(graph.fact("planes_at") + y * width + x)

        def column(top: Number) -> Callable[[Value], Value]:
            return lambda at: wide[(top + at) * width]

        planes[0] = filters.smoothed(column(0), y, height)
        for plane in counted(graph.k, LEVELS - 1 - level):
            doubled = filters.doubled(column(height + plane * low), y, low)
            planes[(plane + 1) * height * width] = doubled
    return graph.k.kernel()


def _colors_at(graph: Graph, refinements: Number) -> Number:
    """The colours go back and forth between `wide` and `planes`, which have room for three."""
    return either(refinements & 1 == 1, graph.fact("planes_at"), graph.fact("wide_at"))


def synthesis_kernel(name: str, baking: Baking | None) -> Kernel:
    graph = Graph(name, _LANES, baking)
    k, (height, width) = graph.k, graph.tile_size
    hidden, color, bypass = map(graph.layer, ("hidden", "color", "color_bypass"))
    with _each_cell(graph, (height, width)) as (own, _, y, x):
        area, place = height * width, y * width + x
        planes = own.after(graph.fact("planes_at") + place)
        inputs = [planes[level * area] for level in range(LEVELS)]
        totals = [k.variable(color.offset(it)) for it in range(graph.at_most("channels"))]
        for unit in counted(k, graph.fact("hidden")):
            value = clamp(hidden.unit(unit)(inputs), 0, PEAK)
            for channel, total in enumerate(totals):
                total.value = plus_product(total.value, value, color.weight(channel, unit))
        colors = own.after(graph.fact("wide_at") + place)
        for channel, total in enumerate(totals):
            both = (total.value >> color.shift) + bypass.unit(channel)(inputs)
            colors[channel * area] = clamp(both, -PEAK, PEAK)
    return k.kernel()


def refine_kernel(name: str, baking: Baking | None) -> Kernel:
    graph = Graph(name, _LANES, baking)
    turn, (height, width) = graph.stage, graph.tile_size
    layer = graph.layer("refine", turn)
    with _each_cell(graph, (height, width)) as (own, _, y, x):
        rows = [clamp(y + n, 0, height - 1) * width for n in (-1, 0, 1)]
        columns = [clamp(x + n, 0, width - 1) for n in (-1, 0, 1)]
        area, before = height * width, own.after(_colors_at(graph, turn))
        planes = [before.after(it * area) for it in range(graph.at_most("channels"))]
        window = [it[row + column] for it in planes for row in rows for column in columns]
        after = own.after(_colors_at(graph, turn + 1) + y * width + x)
        for channel in range(len(planes)):
            change = layer.unit(channel)(window)
            after[channel * area] = clamp(window[9 * channel + 4] + change, 0, PEAK)
    return graph.k.kernel()


def _byte(words: Array, start: Value, number: Value) -> Value:
    return words[start + (number >> 2)] >> 8 * (number & 3) & 255


def pixels_kernel(name: str, baking: Baking | None) -> Kernel:
    """Its own arguments are the fields of a PixelTarget."""
    graph = Graph(name, _LANES, baking, result_bits=8)
    k, (height, width) = graph.k, graph.tile_size
    channels, offset, down, across, deep, room = (k.argument() for _ in range(6))
    with _each_cell(graph, (height, width)) as (own, tile, y, x):
        colors = own.after(_colors_at(graph, graph.fact("refinements")) + y * width + x)
        corner = divmod(graph.first_tile + tile, graph.crop_fact("tiles_across"))
        row = corner[0] * height + y - graph.crop_fact("top")
        column = corner[1] * width + x - graph.crop_fact("left")
        rows, columns = graph.crop_fact("height"), graph.crop_fact("width")
        shown = (row.unsigned < rows.unsigned) & (column.unsigned < columns.unsigned)
        alpha_at, palette_at = graph.crop_fact("alpha_at"), graph.crop_fact("palette_at")
        alpha, chosen, pixel = k.variable(255), k.variable(0), row * columns + column
        with k.when(shown & (alpha_at > 0)):
            alpha.value = _byte(graph.stream, alpha_at, pixel)
        with k.when(shown & (palette_at > 0)):
            chosen.value = _byte(graph.stream, palette_at + MAX_COLORS + 1, pixel)
        rgb, last = graph.stream[palette_at + chosen.value], graph.fact("channels") - 1
        for channel in range(4):
            level = alpha.value
            if channel < 3:
                color = colors[lesser(channel, last) * height * width]
                level = clamp(color * 255 + (1 << COLOR_BITS - 1) >> COLOR_BITS, 0, 255)
                level = select(chosen.value > 0, rgb >> 8 * channel & 255, level)
            place = offset + row * down + column * across + channel * deep
            with k.when(shown & (channels > channel) & (place.unsigned < room.unsigned)):
                graph.result[place] = level
    return k.kernel()
