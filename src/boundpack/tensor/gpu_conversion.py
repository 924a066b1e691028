"""A change of pixel format on a GPU: a launch for each channel, and a lane for each of its cells.

The arithmetic is that of native/side_kernels/simd/pixels.cpp, so both give the same bits.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from ..errors import DeviceError
from ..gpu.device import Buffer, DeviceMemory, Launch
from ..ir.build import Value, clamp
from ..ir.kernel import Array, Kernel, KernelBuilder, Space
from ..pytorch import announce_write
from .color_matrix import FIXED_POINT, Matrix
from .conversion import Frame, Siting
from .views import planes

_LANES = 64
# For each channel: its plane, its first cell in a row, and the cells from one to the next.
_PLACES = {
    "grey": [(0, 0, 1)],
    "rgb": [(0, 0, 3), (0, 1, 3), (0, 2, 3)],
    "rgba": [(0, 0, 4), (0, 1, 4), (0, 2, 4), (0, 3, 4)],
    "bgra": [(0, 2, 4), (0, 1, 4), (0, 0, 4), (0, 3, 4)],
    "planar_rgb": [(0, 0, 1), (1, 0, 1), (2, 0, 1)],
    "yuyv": [(0, 0, 2), (0, 1, 4), (0, 3, 4)],
    "nv12": [(0, 0, 1), (1, 0, 2), (1, 1, 2)],
    "nv16": [(0, 0, 1), (1, 0, 2), (1, 1, 2)],
}
_WHOLE = Siting.EVERY_PIXEL, Siting.EVERY_PIXEL

Sitings = tuple[Siting, ...]  # across and down
Sampler = Callable[[Value, Value], Value]  # of x and y


class _Channel(NamedTuple):
    buffer: Buffer
    place: tuple[int, int, int]  # in cells: the first, and the steps across and down


def on_gpu(source: Frame, target: Frame, matrix: Matrix | None, opaque: int) -> None:
    memory, layout = target.form[:2]
    assert isinstance(memory, DeviceMemory)
    if any(getattr(it, "read_only", False) for it in target.form.memories):
        raise ValueError("out is read-only")
    inputs, (_, width, height) = _channels(source), source.image
    inputs *= 3 if len(inputs) == 1 else 1
    cell_bytes, launches = layout.dtype.itemsize, []
    for number, output in enumerate(_channels(target)):
        sitings = tuple(target.sitings) if number in (1, 2) else _WHOLE
        columns, rows = (-(-n // (1 + bool(it))) for n, it in zip((width, height), sitings))
        numbers: tuple[int, ...]
        if matrix and number < 3:
            kernel = _mixing_kernel(cell_bytes, tuple(source.sitings), sitings)
            used, numbers = inputs[:3], (width, height, *matrix[number])
        else:
            used, numbers = inputs[number : number + 1], () if inputs[number:] else (opaque,)
            kernel = _moving_kernel(cell_bytes, bool(used))
        places = [it for channel in (output, *used) for it in channel.place]
        buffers = tuple(it.buffer for it in (output, *used))
        arguments = columns, columns * rows, *places, *(it % 2**32 for it in numbers)
        launches.append([Launch(kernel, -(-columns * rows // _LANES), buffers, arguments)])
    for used_memory in (*source.form.memories, *target.form.memories):
        used_memory.fence.wait()
    with memory.device.queue() as queue:
        queue.run(launches)
    for plane in planes(target.form):
        announce_write(plane.lender)
    for written in target.form.memories:
        written.fence.advance()


def _channels(frame: Frame) -> list[_Channel]:
    channels = []
    for number, first, step in _PLACES[frame.image.format]:
        memory, layout = planes(frame.form)[number][:2]
        assert isinstance(memory, DeviceMemory)
        (segment, inside, _), *others = memory.stretches(
            layout.byte_span.start, layout.byte_span.stop
        )
        if others:
            raise DeviceError(
                f"a plane of the image does not lie within one of {memory.device_name}'s buffers "
                f"of {memory.segment_size:,} bytes: convert crops of it, or a copy on the heap"
            )
        start = inside // layout.dtype.itemsize + first
        channels.append(_Channel(segment, (start, step, layout.strides[0])))
    return channels


class _Graph:
    """Its buffers are the output and the inputs, and its first arguments say where those lie."""

    def __init__(self, name: str, cell_bytes: int, inputs: int) -> None:
        self.k = k = KernelBuilder(name, _LANES)
        columns, count, lane = k.argument(), k.argument(), k.group * _LANES + k.lane
        self.y, self.x = divmod(lane, columns)
        self.is_inside = lane < count
        self._output = k.buffer("result", Space.WRITE, 8 * cell_bytes)
        self._place = self._places()
        self.inputs = [
            self._reader(k.buffer(f"channel{it}", Space.READ, 8 * cell_bytes))
            for it in range(inputs)
        ]

    def _places(self) -> Sampler:
        first, across, down = (self.k.argument() for _ in range(3))
        return lambda x, y: first + x * across + y * down

    def _reader(self, cells: Array) -> Sampler:
        place = self._places()
        return lambda x, y: cells[place(x, y)]

    def write(self, level: Value) -> None:
        self._output[self._place(self.x, self.y)] = level


@cache
def _moving_kernel(cell_bytes: int, has_input: bool) -> Kernel:
    graph = _Graph("move_channel", cell_bytes, has_input)
    constant = None if has_input else graph.k.argument()
    with graph.k.when(graph.is_inside):
        graph.write(graph.inputs[0](graph.x, graph.y) if constant is None else constant)
    return graph.k.kernel()


@cache
def _mixing_kernel(cell_bytes: int, given: Sitings, made: Sitings) -> Kernel:
    graph, (raised, _, fraction) = _Graph("mix_channel", cell_bytes, 3), FIXED_POINT[cell_bytes]
    width, height, *weights, total = (graph.k.argument() for _ in range(6))
    with graph.k.when(graph.is_inside):
        for number, (read, weight) in enumerate(zip(graph.inputs, weights)):
            sample = _raised(read, raised)
            if number:
                sizes = [n + 1 >> 1 if it else n for n, it in zip((width, height), given)]
                sample = _resampled(sample, _chroma_for_pixel, given, sizes)
            level = _resampled(sample, _pixels_for_chroma, made, [width, height])(graph.x, graph.y)
            total += (
                level * weight + (1 << 14) >> 15 if cell_bytes == 1 else level.multiply_high(weight)
            )
        graph.write(clamp(total >> fraction, 0, (1 << 8 * cell_bytes) - 1))
    return graph.k.kernel()


def _raised(read: Sampler, bits: int) -> Sampler:
    return lambda x, y: read(x, y) << bits


def _chroma_for_pixel(siting: Siting, at: Value) -> list[Value]:
    own, odd = at >> 1, at & 1
    if siting == Siting.BETWEEN:
        return [own, own, own + 2 * odd - 1]
    return [own, own + odd] if siting == Siting.ON_FIRST else [own]


def _pixels_for_chroma(siting: Siting, at: Value) -> list[Value]:
    return [2 * at, *[2 * at - 1] * (siting == Siting.ON_FIRST), 2 * at + 1]


def _resampled(
    sample: Sampler,
    taps: Callable[[Siting, Value], list[Value]],
    sitings: Sitings,
    sizes: list[Value],
) -> Sampler:
    """Down the columns first. Each tap is averaged with the mean of those after it."""

    def along(axis: int, at: Value, read: Callable[[Value], Value]) -> Value:
        if sitings[axis] == Siting.EVERY_PIXEL:
            return read(at)
        *levels, mean = (read(clamp(it, 0, sizes[axis] - 1)) for it in taps(sitings[axis], at))
        for level in reversed(levels):
            mean = level + mean >> 1
        return mean

    return lambda x, y: along(0, x, lambda column: along(1, y, lambda row: sample(column, row)))
