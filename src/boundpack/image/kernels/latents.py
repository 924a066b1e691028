"""The kernel that decodes a strip of a grid: a lane runs each row's ARM, and then some run rANS."""

from typing import NamedTuple

from ...ir import Value, clamp, maximum, minimum, select
from ...ir.kernel import Kernel
from ..model import (
    FRACTIONS,
    LATENT_BITS,
    MAX_LATENT,
    MOST,
    NEIGHBOURS,
    SCALES,
    SLOPE,
    Architecture,
)
from ..stream import MAX_STRIP
from .arm import joined, mean_and_scale
from .graph import LAYOUT, Baking, Graph, baked_fact

_RING, _REACH = 8, 3  # diagonals and rows that neighbours lie within
_SLOT_BITS, _RANK_BITS, _RAW_BITS = 15, 8, 9  # the last follow an escape
_SLOTS = 1 << _SLOT_BITS
_NEAR = 4  # ranks whose slots are fetched beside the ARM, where all rows wait for them at once


class _Job(NamedTuple):
    """The kernel's own arguments."""

    height: Value
    width: Value
    start: Value  # in the working memory
    featured: Value
    first: Value  # step of the wavefront
    stop: Value
    last: Value  # whether the lanes must end with this launch


def _workgroup(name: str, baking: Baking | None) -> int:
    """A lane for each row of a strip."""
    if baking:
        return 64 * -(-baked_fact(baking, "strip_rows") // 64)
    return MAX_STRIP if name == "tall_latents" else int(LAYOUT["usual_strip_rows"])


def latent_kernel(name: str, baking: Baking | None, room: Architecture = MOST) -> Kernel:
    graph = Graph(name, _workgroup(name, baking), baking, room=room)
    k, stream, grid_number = graph.k, graph.stream, graph.given_stage
    rows, lanes, strips = map(graph.fact, ("strip_rows", "lanes", "strips"))
    job = _Job(*(k.argument() for _ in _Job._fields))
    tile, strip = (it.signed for it in divmod(k.group, strips))
    own, top, width = graph.work.after(tile * graph.fact("work_words")), strip * rows, job.width
    grid, height = own.after(job.start + top * width), clamp(job.height - top, 0, rows)
    pitch = k.lanes + _REACH
    ring = k.workgroup_array("ring", _RING * pitch)
    front = k.workgroup_array("front", (1 + _NEAR // 2) * k.lanes)

    def in_ring(step: Value, y: Value) -> Value:
        return (step & _RING - 1) * pitch + _REACH + y

    def inside(x: Value, y: Value) -> Value:
        return (x.unsigned < width.unsigned) & (y < height)

    record = stream.after(
        graph.fact("records_at") + (graph.first_tile + tile) * (strips * lanes + 2)
    )
    coded, lane = record[0] >> grid_number & 1 == 1, strip * lanes + minimum(k.lane, lanes - 1)
    saved, fresh = (
        own.after(graph.fact("states_at") + 2 * lane),
        (grid_number == 0) & (job.first == 0),
    )
    coder = _Lane(
        graph,
        select(fresh, 0, saved[0]),
        select(fresh, record[1 + lane], saved[1]),
        record[2 + lane],
    )
    with k.when(~coded & (job.first == 0)), k.spread(height * width) as place:
        grid[place] = 0
    for diagonal in graph.rolled(_RING):
        back = diagonal + 1
        x, seen = job.first - back - SLOPE * k.lane, k.variable(0)
        with k.when(coded & inside(x, k.lane)):
            seen.value = grid[k.lane * width + x]
        ring[in_ring(job.first - back, k.lane)] = seen.value << LATENT_BITS
        ring[diagonal * pitch + minimum(k.lane, _REACH - 1)] = 0
    count, y = graph.fact("features"), k.lane
    cells = own.after(
        graph.fact("features_at")
        + job.featured * count * (minimum(top + y, job.height - 1) >> 1) * (width + 1 >> 1)
    )

    def features(step: Value) -> list[Value]:
        cell = cells.after(job.featured * count * (clamp(step - SLOPE * y, 0, width - 1) >> 1))
        return [cell[number] for number in range(graph.at_most("features"))]

    ahead = [k.variable(it) for it in features(job.first)]
    k.barrier()
    with k.repeat(select(coded & (height > 0), job.stop - job.first, 0)) as trip:
        step = job.first + trip
        contexts = [
            ring[in_ring(step + right - SLOPE * up, y - up)]
            for up, right in NEIGHBOURS[: graph.at_most("contexts")]
        ]
        inputs = joined(contexts, graph.fact("contexts"), [it.value * job.featured for it in ahead])
        for variable, later in zip(ahead, features(step + 1)):
            variable.value = later
        with k.when(inside(step - SLOPE * y, y)):
            for number, word in enumerate(_distribution(graph, inputs)):
                front[number * k.lanes + y] = word
        with k.otherwise():
            ring[in_ring(step, y)] = 0
        k.barrier()
        with k.when(k.lane < lanes):
            highest, lowest = (
                maximum(step - width + SLOPE >> 1, 0),
                minimum((step >> 1) + 1, height),
            )
            first = highest + ((k.lane + (lanes - 1) * highest) % lanes).signed
            with k.repeat(maximum(lowest - first + lanes - 1, 0) // lanes) as turn:
                row = first + turn * lanes
                value = coder.latent([front[n * k.lanes + row] for n in range(1 + _NEAR // 2)])
                grid[row * width + step - SLOPE * row] = value
                ring[in_ring(step, row)] = value << LATENT_BITS
        k.barrier()
    k.barrier(buffers=True)
    with k.when(k.lane < lanes):
        saved[0], saved[1] = coder.state.value, coder.next.value
        with k.when((job.last == 1) & ((coder.state.value != 0) | (coder.next.value != coder.end))):
            graph.result.atomic_or(0, 1)
    return k.kernel(large=True)


def _distribution(graph: Graph, inputs: list[Value]) -> list[Value]:
    """Its row of the tables, with its centre and lean; then the first ranks' ends, in pairs."""
    mean, scale = mean_and_scale(graph, inputs)
    raised = clamp(mean + 2 >> 2, -32 * MAX_LATENT, 32 * MAX_LATENT) + 16
    row = FRACTIONS * clamp(scale + 8 >> 4, 0, SCALES - 1) + abs((raised & 31) - 16)
    entry = graph.stream.after(LAYOUT["tables"] + 4 * row)
    return [entry[0] << 10 | (raised >> 4) + 512, entry[1], entry[2]]


class _Lane:
    """One rANS state. Each word of the stream's buffer holds one of its 16-bit words."""

    def __init__(self, graph: Graph, state: Value, start: Value, end: Value) -> None:
        k, stream = graph.k, graph.stream
        self._k, self._stream, self._rolled, self.end = k, stream, graph.rolled, end
        self.state, self.next = k.variable(state), k.variable(start)
        self._word = k.variable(stream[start])  # fetched early, since its use cannot wait
        for _ in graph.rolled(2):
            self._refill()

    def _refill(self) -> None:
        with self._k.when((self.state.value.unsigned < 1 << 16) & (self.next.value < self.end)):
            self.state.value = self.state.value << 16 | self._word.value
            self.next.value += 1
            self._word.value = self._stream[self.next.value]

    def _take(self, start: Value, count: Value | int) -> None:
        state = self.state.value
        self.state.value = (
            (state.unsigned >> _SLOT_BITS).signed * count + (state & _SLOTS - 1) - start
        )
        self._refill()

    def latent(self, distribution: list[Value]) -> Value:
        """A row of the tables has its length, a zero, and the end of each rank's slots."""
        k, slot, (head, *pairs) = self._k, self.state.value & _SLOTS - 1, distribution
        ends = [it for pair in pairs for it in (pair & 0xFFFF, (pair.unsigned >> 16).signed)]
        rank, start, end = k.variable(0), k.variable(0), k.variable(ends[0])
        for number in range(1, _NEAR):
            beyond = ends[number - 1] <= slot
            for variable, new in ((rank, number), (start, ends[number - 1]), (end, ends[number])):
                variable.value = select(beyond, new, variable.value)
        with k.when(end.value <= slot):
            row = self._stream.after(head >> 10)
            last = row[0] - 1
            for turn in self._rolled(_RANK_BITS):
                stride = 1 << _RANK_BITS - 1 >> turn
                with k.when(last >= stride):
                    higher = minimum(rank.value + stride, last)
                    rank.value = select(row[1 + higher] <= slot, higher, rank.value)
            start.value, end.value = row[1 + rank.value], row[2 + rank.value]
        self._take(start.value, end.value - start.value)
        raised = (head & 1023) - 512
        distance = select((rank.value ^ raised) & 1 == 0, 1, -1) * (rank.value + 1 >> 1)
        value = k.variable((raised >> 1) + distance)
        with k.when(end.value == _SLOTS):
            raw = (self.state.value & _SLOTS - 1) >> _SLOT_BITS - _RAW_BITS
            self._take(raw << _SLOT_BITS - _RAW_BITS, 1 << _SLOT_BITS - _RAW_BITS)
            value.value = raw - MAX_LATENT
        return clamp(value.value, -MAX_LATENT, MAX_LATENT)
