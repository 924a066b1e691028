"""Writes the result: takes each selected cell from its source to its place in the output."""

from collections.abc import Callable
from typing import NamedTuple

from ...._native import FINISH_CELLS
from ....ir import Value, clamp, minimum, select
from ....ir.kernel import Kernel, Space
from ....ir.long import Long
from .constants import STORED_BLOCK_CELLS
from .grid import GridKind, GridMap
from .progression import Formula, pattern_of_term
from .repeats import coded_places
from .tasks import TaskBuilder, read_record

_LANES, _AT_ONCE = 256, 8


class Places(NamedTuple):
    """A cell's place, or a stride, in each of the three arrays that are walked together."""

    source: Value
    classes: Value
    out: Value


class WalkJob(NamedTuple):
    """The first cell's `Places` follow, and then each axis's length and strides, innermost first.

    Workgroups share out the first axis if it is long, and otherwise the first two together.
    """

    source: Value  # the address of a record that the kind of source defines
    axes: Value  # at least two
    repeats: Value  # the address of their record
    transparent: Value  # the class whose cells are not written


class CodedSource(NamedTuple):
    grid: Value
    words: Value
    word_stride: Value  # from one word of a cell to the next, and likewise in the patches
    palette: Value  # pairs of words, from class 0 on
    last_class: Value
    patches: Value
    nudges: Value
    second_nudges: Value
    progression: Value


class Coded(NamedTuple):
    grid: GridKind
    classes: bool
    patches: bool
    nudges: bool
    formula: Formula | None = None


class ListedSource(NamedTuple):
    words: Value
    patterns: Value  # as a `PatternsJob` lists them
    last_point: Value
    last_class: Value


class Listed(NamedTuple):
    size: int
    classes: bool


class Stored(NamedTuple):
    """Some bytes of each stored cell. Its record is where each block starts in the stream."""

    cell_size: int
    offset: int
    size: int
    is_mask: bool


class Mask(NamedTuple):
    classes: bool  # whether class 1 is the mask; if not, no cell is masked


Source = Coded | Listed | Stored | Mask
# The loads for a cell come apart from the work on them, so that several cells' loads can overlap.
Reader = Callable[[Places], Callable[[], Long]]


def _coded_reader(k: TaskBuilder, kind: Coded, address: Value) -> Reader:
    source = read_record(CodedSource, k.plan.after(address))[0]
    grid = GridMap(k, kind.grid, source.grid)

    def read(places: Places) -> Callable[[], Long]:
        def planes(first: Value, count: int) -> list[Value]:
            return [k.scratch[first + n * source.word_stride + places.source] for n in range(count)]

        words = planes(source.words, kind.grid.words)
        patch = planes(source.patches, kind.patches * (1 + (kind.grid.size == 8)))
        its_class = k.scratch[places.classes] if kind.classes else None

        def convert() -> Long:
            if kind.formula:
                point, cell = grid.point(words).low.signed, places.source
                pattern = pattern_of_term(
                    k, kind.grid, kind.formula, source.progression, point, cell
                )
            else:
                pattern = grid.pattern(words)
            if kind.nudges:
                points = k.scratch.after(grid.point(words).low.signed)
                first, second = points[source.nudges], points[source.second_nudges]
                pattern += Long.of(first, second + (first >> 31))
            if its_class is not None:
                low, high = k.variable(pattern.low), k.variable(pattern.high)
                with k.when(its_class != 0):
                    # A damaged block is reported, but its classes still come through here.
                    known = minimum(its_class.unsigned, source.last_class.unsigned).signed
                    special = k.plan.after(source.palette + 2 * known)
                    low.value, high.value = special[0].unsigned, special[1].unsigned
                pattern = Long(low.value, high.value)
            return pattern + Long.of(*patch) if patch else pattern

        return convert

    return read


def _listed_reader(k: TaskBuilder, kind: Listed, address: Value) -> Reader:
    source = read_record(ListedSource, k.plan.after(address))[0]

    def read(places: Places) -> Callable[[], Long]:
        number = clamp(k.scratch[source.words + places.source], 0, source.last_point)
        if kind.classes:
            its_class = clamp(k.scratch[places.classes], 0, source.last_class)
            number = select(its_class > 0, source.last_point + its_class, number)
        pattern = k.scratch[source.patterns + number]
        return lambda: Long.of(pattern)

    return read


def _stored_reader(k: TaskBuilder, kind: Stored, starts: Value) -> Reader:
    def read(places: Places) -> Callable[[], Long]:
        block, cell = divmod(places.source, STORED_BLOCK_CELLS)
        halves, words = k.stream.after(k.plan[starts + block]), [k.constant(0)] * 2
        for byte in range(kind.size):
            at = cell * kind.cell_size + kind.offset + byte
            words[byte // 4] |= (halves[at >> 1] >> 8 * (at & 1) & 255) << 8 * (byte % 4)
        return lambda: Long.of(words[0] != 0) if kind.is_mask else Long.of(*words)

    return read


def _mask_reader(k: TaskBuilder, kind: Mask) -> Reader:
    def read(places: Places) -> Callable[[], Long]:
        its_class = k.scratch[places.classes] if kind.classes else k.constant(0)
        return lambda: Long.of(its_class == 1)

    return read


def _moved(places: Places, strides: Places, count: Value) -> Places:
    return Places(*(place + stride * count for place, stride in zip(places, strides)))


class Walk(NamedTuple):
    long_rows: bool
    repeats: bool
    transparent: bool


def _walk(
    k: TaskBuilder, walk: Walk, at_once: int, read: Reader, write: Callable[[Value, Long], None]
) -> None:
    (job, rest), long_rows = read_record(WalkJob, k.job), walk.long_rows
    first, axes = read_record(Places, rest)

    def axis(number: Value | int) -> tuple[Value, Places]:
        words = axes.after(number * (1 + len(Places._fields)))
        return words[0], read_record(Places, words.after(1))[0]

    (width, along), (height, across), shared = axis(0), axis(1), 1 if long_rows else 2
    cells = width if long_rows else width * height
    outer, tile = map(k.variable, divmod(k.item, (cells + FINISH_CELLS - 1) // FINISH_CELLS))
    corner = [k.variable(place) for place in first]
    with k.repeat(job.axes - shared) as number:
        length, strides = axis(number + shared)
        outer.value, index = divmod(outer.value, length)
        for place, stride in zip(corner, strides):
            place.value += stride * index
    origin, start = Places(*(place.value for place in corner)), tile.value * FINISH_CELLS
    cell = k.variable(start + k.lane)
    row, column = map(k.variable, divmod(cell.value, width))
    rows_on, columns_on = divmod(k.constant(k.lanes), width)

    def next_places() -> Places:
        """Past the last cell, those of some other cell."""
        if long_rows:
            return _moved(origin, along, minimum(cell.value, cells - 1))
        places = _moved(_moved(origin, along, column.value), across, minimum(row.value, height - 1))
        wraps = column.value + columns_on >= width
        column.value += columns_on - select(wraps, width, 0)
        row.value += rows_on + wraps.signed
        return places

    trips = FINISH_CELLS // (_LANES * at_once)
    with k.repeat(minimum((cells - start - 1) // (k.lanes * at_once) + 1, trips)):
        pending = []
        for _ in range(at_once):
            places = next_places()
            if walk.repeats:
                places = Places(*coded_places(k, job.repeats, places.source), places.out)
            inside = cell.value < cells
            if walk.transparent:
                inside &= k.scratch[places.classes] != job.transparent
            pending.append((inside, places.out, read(places)))
            cell.value += k.lanes
        for inside, out, convert in pending:
            pattern = convert()
            with k.when(inside):
                write(out, pattern)


def finish_kernel(kind: Source, walk: Walk) -> Kernel:
    k = TaskBuilder("finish", _LANES)
    address = read_record(WalkJob, k.job)[0].source
    if isinstance(kind, Coded):
        read, size = _coded_reader(k, kind, address), kind.grid.size
    elif isinstance(kind, Listed):
        read, size = _listed_reader(k, kind, address), kind.size
    elif isinstance(kind, Stored):
        read, size = _stored_reader(k, kind, address), kind.size
    else:
        read, size = _mask_reader(k, kind), 1
    out = k.buffer("results", Space.WRITE, min(8 * size, 32))

    def write(place: Value, pattern: Long) -> None:
        if size == 8:
            out[2 * place], out[2 * place + 1] = pattern.low, pattern.high
        else:
            out[place] = pattern.low

    # Where each cell takes much code, overlapping their loads would gain nothing.
    is_long = walk.repeats or (isinstance(kind, Coded) and kind.formula)
    _walk(k, walk, 1 if is_long else _AT_ONCE, read, write)
    return k.kernel()
