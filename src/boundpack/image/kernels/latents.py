"""The kernel that decodes a strip of a grid: a lane runs each row's ARM, and then some run rANS.

The stream's buffer has the place of the tiles' records, the tables, those records, and the words.
"""

from typing import Generic, NamedTuple, TypeVar

from ...ir import Value, clamp, maximum, minimum, select
from ...ir.kernel import Array, Kernel, KernelBuilder
from ..model import LATENT_BITS, MAX_LATENT, NEIGHBOURS, PEAK, SLOPE, Model, Size, Striping
from ..tables import BITS, FRACTIONS, MAX_RANKS, RAW_BITS, SCALES
from .common import Scratch, apply, start_kernel

Field = TypeVar("Field")

_RING, _REACH = 8, 3  # diagonals and rows that neighbours lie within
_SLOTS = 1 << BITS
_NEAR = 4  # ranks whose slots are fetched beside the ARM, where all rows wait for them at once


class Job(NamedTuple, Generic[Field]):
    number: Field  # of the grid
    height: Field
    width: Field
    start: Field  # in the working memory
    featured: Field
    first: Field  # step of the wavefront
    stop: Field
    last: Field  # whether the lanes must end with this launch


def latent_kernel(model: Model, striping: Striping, size: Size, scratch: Scratch) -> Kernel:
    (rows, lanes), strips = striping, striping.strips(size[0])
    k, stream, work, status, first_tile = start_kernel("latents", 64 * -(-rows // 64))
    job = Job(*(k.argument() for _ in Job._fields))
    tile, strip = (it.signed for it in divmod(k.group, strips))
    own, top, width = work.after(tile * scratch.size), strip * rows, job.width
    grid, height = own.after(job.start + top * width), clamp(job.height - top, 0, rows)
    pitch = k.lanes + _REACH
    ring = k.workgroup_array("ring", _RING * pitch)
    front = k.workgroup_array("front", (1 + _NEAR // 2) * k.lanes)

    def in_ring(step: Value, y: Value) -> Value:
        return (step & _RING - 1) * pitch + _REACH + y

    def inside(x: Value, y: Value) -> Value:
        return (x.unsigned < width.unsigned) & (y < height)

    record = stream.after(stream[0] + (first_tile + tile) * (strips * lanes + 2))
    coded, lane = record[0] >> job.number & 1 == 1, strip * lanes + minimum(k.lane, lanes - 1)
    saved, fresh = own.after(scratch.states + 2 * lane), (job.number == 0) & (job.first == 0)
    coder = _Lane(
        k,
        stream,
        select(fresh, 0, saved[0]),
        select(fresh, record[1 + lane], saved[1]),
        record[2 + lane],
    )
    with k.when(~coded & (job.first == 0)), k.spread(height * width) as place:
        grid[place] = 0
    for back in range(1, _RING + 1):
        x, seen = job.first - back - SLOPE * k.lane, k.variable(0)
        with k.when(coded & inside(x, k.lane)):
            seen.value = grid[k.lane * width + x]
        ring[in_ring(job.first - back, k.lane)] = seen.value << LATENT_BITS
        ring[(back - 1) * pitch + minimum(k.lane, _REACH - 1)] = 0
    count, y = model.architecture.features, k.lane
    cells = own.after(
        scratch.features
        + job.featured * count * (minimum(top + y, job.height - 1) >> 1) * (width + 1 >> 1)
    )

    def features(step: Value) -> list[Value]:
        cell = cells.after(job.featured * count * (clamp(step - SLOPE * y, 0, width - 1) >> 1))
        return [cell[number] for number in range(count)]

    ahead = [k.variable(it) for it in features(job.first)]
    k.barrier()
    with k.repeat(select(coded & (height > 0), job.stop - job.first, 0)) as trip:
        step = job.first + trip
        inputs = [
            ring[in_ring(step + right - SLOPE * up, y - up)]
            for up, right in NEIGHBOURS[: model.architecture.contexts]
        ] + [it.value * job.featured for it in ahead]
        for variable, later in zip(ahead, features(step + 1)):
            variable.value = later
        with k.when(inside(step - SLOPE * y, y)):
            for number, word in enumerate(_distribution(k, model, stream, inputs)):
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
            status.atomic_or(0, 1)
    return k.kernel(large=True)


def _distribution(
    k: KernelBuilder, model: Model, stream: Array, inputs: list[Value]
) -> list[Value]:
    """Its row of the tables, with its centre and lean; then the first ranks' ends, in pairs."""
    hidden, layers = inputs, model.layers
    for layer in model.numbered("arm"):
        hidden = [clamp(new + old, 0, PEAK) for new, old in zip(apply(k, layer, hidden), hidden)]
    both = zip(apply(k, layers["arm_out"], hidden), apply(k, layers["arm_bypass"], inputs))
    mean, scale = (a + b for a, b in both)
    raised = clamp(mean + 2 >> 2, -32 * MAX_LATENT, 32 * MAX_LATENT) + 16
    row = FRACTIONS * clamp(scale + 8 >> 4, 0, SCALES - 1) + abs((raised & 31) - 16)
    entry = stream.after(4 + 4 * row)
    return [entry[0] << 10 | (raised >> 4) + 512, entry[1], entry[2]]


class _Lane:
    """One rANS state. Each word of the stream's buffer holds one of its 16-bit words."""

    def __init__(
        self, k: KernelBuilder, stream: Array, state: Value, start: Value, end: Value
    ) -> None:
        self._k, self._stream, self.end = k, stream, end
        self.state, self.next = k.variable(state), k.variable(start)
        self._word = k.variable(stream[start])  # fetched early, since its use cannot wait
        self._refill()
        self._refill()

    def _refill(self) -> None:
        with self._k.when((self.state.value.unsigned < 1 << 16) & (self.next.value < self.end)):
            self.state.value = self.state.value << 16 | self._word.value
            self.next.value += 1
            self._word.value = self._stream[self.next.value]

    def _take(self, start: Value, count: Value | int) -> None:
        state = self.state.value
        self.state.value = (state.unsigned >> BITS).signed * count + (state & _SLOTS - 1) - start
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
            for bit in reversed(range(MAX_RANKS.bit_length())):
                with k.when(last >= 1 << bit):
                    higher = minimum(rank.value + (1 << bit), last)
                    rank.value = select(row[1 + higher] <= slot, higher, rank.value)
            start.value, end.value = row[1 + rank.value], row[2 + rank.value]
        self._take(start.value, end.value - start.value)
        raised = (head & 1023) - 512
        distance = select((rank.value ^ raised) & 1 == 0, 1, -1) * (rank.value + 1 >> 1)
        value = k.variable((raised >> 1) + distance)
        with k.when(end.value == _SLOTS):
            raw = (self.state.value & _SLOTS - 1) >> BITS - RAW_BITS
            self._take(raw << BITS - RAW_BITS, 1 << BITS - RAW_BITS)
            value.value = raw - MAX_LATENT
        return clamp(value.value, -MAX_LATENT, MAX_LATENT)
