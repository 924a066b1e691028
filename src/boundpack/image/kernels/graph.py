"""What every kernel starts from: its buffers, and what it knows of the picture."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ... import _native
from ...ir import Value
from ...ir.kernel import KernelBuilder, Space
from ..model import MOST, Architecture, Ints
from .numbers import Extent, Number, counted

# Where things lie in the picture's buffer. native/core/image/gpu_words.hpp describes it.
LAYOUT = _native.image_gpu_layout()


class Baking(NamedTuple):
    words: Ints  # the picture's buffer
    stage: int  # the level or the refinement that the kernel is for


class Unit(NamedTuple):
    """One output of a layer."""

    weights: list[Number]
    offset: Number
    shift: Number

    def __call__(self, inputs: Sequence[Value]) -> Value:
        total = self.offset
        if isinstance(total, int):
            total = inputs[0].builder.constant(total)
        for value, weight in zip(inputs, self.weights):
            total = plus_product(total, value, weight)
        return total >> self.shift


def plus_product(total: Value, value: Value, weight: Number) -> Value:
    return total if isinstance(weight, int) and not weight else total + value * weight


class Layer:
    """It is filled out with zeros to its widest shape, so surplus inputs may hold anything."""

    def __init__(self, graph: "Graph", kind: str, number: Number) -> None:
        place, self._outputs, self._inputs = LAYOUT["layers"][kind]
        self._word = graph.word
        self._start: Number = place + number * (1 + self._outputs * (1 + self._inputs))
        self.shift = self._word(self._start)

    def offset(self, output: Number) -> Number:
        return self._word(self._start + 1 + output)

    def weight(self, output: int, source: Number) -> Number:
        return self._word(self._row(output) + source)

    def unit(self, output: Number) -> Unit:
        row = self._row(output)
        weights = [self._word(row + n) for n in range(self._inputs)]
        return Unit(weights, self.offset(output), self.shift)

    def _row(self, output: Number) -> Number:
        row: Number = 1 + self._outputs + output * self._inputs
        return self._start + row


class Graph:
    """A kernel under construction. Without a `baking`, it reads all that it knows as it runs."""

    def __init__(
        self,
        name: str,
        lanes: int,
        baking: Baking | None,
        result_bits: int = 32,
        room: Architecture = MOST,
    ) -> None:
        self.k, self._baking, self._room = KernelBuilder(name, lanes), baking, room
        self.stream = self.k.buffer("stream", Space.READ)
        self.work = self.k.buffer("work", Space.WRITE)
        self.result = self.k.buffer("result", Space.WRITE, result_bits)
        # The facts and the layers, which are all that comes before the tables.
        self._model = self.k.uniform_buffer("model", LAYOUT["tables"])
        self.first_tile, self.given_stage = self.k.argument(), self.k.argument()
        self.stage: Number = baking.stage if baking else self.given_stage

    def word(self, place: Number) -> Number:
        if not self._baking:
            return self._model[place]
        assert isinstance(place, int)
        return int(self._baking.words[place])

    def fact(self, name: str, index: Number = 0) -> Number:
        place = LAYOUT["facts"][name]
        return self.word(place + index)

    def crop_fact(self, name: str) -> Value:
        """It is never baked, so that one picture's kernels serve all its crops."""
        return self._model[LAYOUT["facts"][name]]

    def rolled(self, count: int) -> Iterator[Number]:
        """For a `for` that is seldom run. A general kernel loops, which is quicker to compile."""
        return counted(self.k, count if self._baking else self.k.constant(count))

    def at_most(self, name: str) -> int:
        """For a size of the networks: how many values a kernel must have room for."""
        return baked_fact(self._baking, name) if self._baking else getattr(self._room, name)

    @property
    def tile_size(self) -> Extent:
        return self.fact("tile_height"), self.fact("tile_width")

    def layer(self, kind: str, number: Number = 0) -> Layer:
        return Layer(self, kind, number)


def baked_fact(baking: Baking, name: str) -> int:
    return int(baking.words[LAYOUT["facts"][name]])
