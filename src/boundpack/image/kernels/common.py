"""What the kernels share."""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

from ...ir import Value
from ...ir.kernel import Array, Kernel, KernelBuilder, Space
from ..model import GRIDS, LEVELS, Layer, Model, Size, Striping, size_at

WORKGROUP = 256


class Step(NamedTuple):
    """A launch for each tile of a batch. Its first argument is the batch's first tile."""

    kernel: Kernel
    groups: int  # for one tile
    arguments: tuple[int, ...] = ()


class Scratch:
    """Where things lie in one tile's working memory, in words."""

    def __init__(self, model: Model, size: Size, striping: Striping) -> None:
        self.size = 0
        self.grids = [self._take(prod(size_at(size, it.level))) for it in GRIDS]
        self.states = self._take(2 * striping.lanes * striping.strips(size[0]))
        self.features = self._take(model.architecture.features * prod(size_at(size, 1)))
        self.wide = self._take(
            max((LEVELS - 1) * size_at(size, 1)[0] * size[1] + prod(size), 3 * prod(size))
        )
        self.planes = self._take(LEVELS * prod(size))

    def _take(self, words: int) -> int:
        self.size += words
        return self.size - words


def apply(k: KernelBuilder, layer: Layer, inputs: Sequence[Value]) -> list[Value]:
    return [
        sum((it * weight for it, weight in zip(inputs, row) if weight), k.constant(offset))
        >> layer.shift
        for row, offset in zip(layer.weights.tolist(), layer.offsets.tolist())
    ]


def start_kernel(
    name: str, lanes: int = WORKGROUP, target_bits: int = 32
) -> tuple[KernelBuilder, Array, Array, Array, Value]:
    """With its buffers, the stream, the working memory and a target; and the batch's first tile."""
    k = KernelBuilder(name, lanes)
    stream, work = k.buffer("stream", Space.READ), k.buffer("work", Space.WRITE)
    return k, stream, work, k.buffer("result", Space.WRITE, target_bits), k.argument()
