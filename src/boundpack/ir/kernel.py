"""Kernels: graphs that also reach memory and their workgroup's other lanes.

Only the package itself writes kernels. What comes from outside is a program, which a kernel calls.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple

from .build import Builder, Operand, Value
from .graph import Node, Op, Program, Table, Type

WARP = 32  # the workgroup size at which lanes can vote and share
_MOST_UNIFORM_WORDS = 4096  # that every adapter allows


class Space(Enum):
    READ = auto()
    WRITE = auto()  # and read
    UNIFORM = auto()  # a short buffer, of which all lanes read the same word at a time
    WORKGROUP = auto()


class Declaration(NamedTuple):
    name: str
    space: Space
    bits: int = 32  # of an element
    length: int = 0  # in workgroup memory, or of a uniform buffer
    pointed: bool = False  # whether the kernel works its address out


@dataclass(frozen=True, eq=False)
class Kernel:
    """It is launched with a buffer for each of its `buffers`, in order."""

    name: str
    lanes: int  # in a workgroup
    arrays: tuple[Declaration, ...]
    arguments: int
    nodes: tuple[Node, ...]
    tables: tuple[Table, ...]
    large: bool = False  # whether it needs all the registers that a lane can have

    @cached_property
    def workgroup_words(self) -> int:
        """Whole groups of four, which CUDA can load at once."""
        return sum(it.length for it in self.arrays if it.space is Space.WORKGROUP) + 3 & ~3

    @property
    def buffers(self) -> list[Declaration]:
        return [it for it in self.arrays if it.space is not Space.WORKGROUP and not it.pointed]


class Array:
    """Elements are read as INT; narrow ones are unsigned. Nothing checks an index."""

    def __init__(self, builder: Builder, number: int, start: Value | None = None) -> None:
        self._builder, self._number, self._start = builder, number, start

    def after(self, start: Operand) -> "Array":
        """The same memory, counted from `start`."""
        return Array(self._builder, self._number, self._index(start))

    def _index(self, index: Operand) -> Value:
        place = self._builder._operand(index, Type.INT)
        return place if self._start is None else place + self._start

    def __getitem__(self, index: Operand) -> Value:
        return self._builder._value(Op.LOAD, Type.INT, self._index(index), number=self._number)

    def load_uncached(self, index: Operand) -> Value:
        """Of a word in a buffer. Where the language allows, it pushes nothing out of the cache."""
        place = self._index(index)
        return self._builder._value(Op.LOAD_UNCACHED, Type.INT, place, number=self._number)

    def signed_byte(self, index: Value) -> Value:
        """Of words in a buffer that this launch does not change. The lowest byte comes first."""
        place = index if self._start is None else index + 4 * self._start
        return self._builder._value(Op.LOAD_BYTE, Type.INT, place, number=self._number)

    def prefetch(self, index: Operand) -> None:
        """Where the language allows, a later load of this element will wait less."""
        self._builder._statement(Op.PREFETCH, self._index(index), number=self._number)

    def __setitem__(self, index: Operand, new: Operand) -> None:
        self._write(Op.STORE, index, new)

    def store_uncached(self, index: Operand, new: Operand) -> None:
        self._write(Op.STORE_UNCACHED, index, new)

    def atomic_or(self, index: Operand, bits: Operand) -> None:
        self._write(Op.ATOMIC_OR, index, bits)

    def _write(self, op: Op, index: Operand, new: Operand) -> None:
        value = new.signed if isinstance(new, Value) else self._builder.constant(new)
        self._builder._statement(op, self._index(index), value, number=self._number)


class KernelBuilder(Builder):
    """All lanes of a workgroup must reach a barrier, a ballot, a share or a fetch together."""

    def __init__(self, name: str, lanes: int) -> None:
        super().__init__()
        self.name, self.lanes = name, lanes
        self._arrays: list[Declaration] = []
        self._arguments = 0
        self.group = self._value(Op.GROUP, Type.INT)
        self.lane = self._value(Op.LANE, Type.INT)

    def buffer(self, name: str, space: Space, bits: int = 32) -> Array:
        self._arrays.append(Declaration(name, space, bits))
        return Array(self, len(self._arrays) - 1)

    def uniform_buffer(self, name: str, length: int) -> Array:
        """GPUs have a faster way to such words. It must be launched with just that many."""
        assert length % 4 == 0 and length <= _MOST_UNIFORM_WORDS
        self._arrays.append(Declaration(name, Space.UNIFORM, 32, length))
        return Array(self, len(self._arrays) - 1)

    def buffer_at(self, name: str, low: Value, high: Value, bits: int = 32) -> Array:
        """One to read, from the two words of its address. Only CUDA has those."""
        self._arrays.append(Declaration(name, Space.READ, bits, pointed=True))
        self._statement(Op.POINT, low, high, number=len(self._arrays) - 1)
        return Array(self, len(self._arrays) - 1)

    def workgroup_array(self, name: str, length: int) -> Array:
        """Its content is undefined at first."""
        self._arrays.append(Declaration(name, Space.WORKGROUP, 32, length))
        return Array(self, len(self._arrays) - 1)

    def argument(self) -> Value:
        self._arguments += 1
        return self._value(Op.ARGUMENT, Type.INT, number=self._arguments - 1)

    @contextmanager
    def repeat(self, trips: Operand) -> Iterator[Value]:
        """Like `loop`, for any number of trips."""
        yield self._value(Op.REPEAT, Type.INT, self._operand(trips, Type.INT))
        self._statement(Op.END)

    @contextmanager
    def spread(self, count: Operand) -> Iterator[Value]:
        """Shares the numbers below `count` out among the lanes."""
        with self.repeat((count + self.lanes - 1 - self.lane) // self.lanes) as trip:
            yield trip * self.lanes + self.lane

    @contextmanager
    def when(self, condition: Value) -> Iterator[None]:
        self._statement(Op.IF, self._operand(condition, Type.BOOL))
        yield
        self._statement(Op.END)

    @contextmanager
    def otherwise(self) -> Iterator[None]:
        """Directly after a `when`."""
        assert self.nodes[-1].op is Op.END
        self.nodes[-1] = Node(Op.ELSE, None)
        yield
        self._statement(Op.END)

    def barrier(self, buffers: bool = False) -> None:
        """Orders the lanes' use of workgroup memory, and of buffers too if asked."""
        self._statement(Op.BARRIER, number=int(buffers))

    def logarithm(self, number: Value, bits: int) -> Value:
        """For a positive INT: the place of its top bit, followed by the next `bits` bits of it."""
        return (self._value(Op.FLOAT_BITS, Type.INT, number) >> 23 - bits) - (127 << bits)

    def ballot(self, vote: Value) -> Value:
        """A bit for each lane that votes true."""
        assert self.lanes == WARP
        return self._value(Op.BALLOT, Type.UINT, self._operand(vote, Type.BOOL))

    def share(self, own: Value) -> Callable[[Value], Value]:
        """A function from a lane to its `own`, which holds until the next share."""
        assert self.lanes == WARP
        shared = self._value(Op.SHARE, Type.INT, self._operand(own, Type.INT))
        return lambda lane: self._value(Op.FETCH, Type.INT, shared, lane)

    def kernel(self, large: bool = False) -> Kernel:
        arrays, nodes, tables = tuple(self._arrays), tuple(self.nodes), tuple(self.tables)
        return Kernel(self.name, self.lanes, arrays, self._arguments, nodes, tables, large)


def lanewise(program: Program) -> Kernel:
    """Takes a count of lanes, and buffers with a row of that length per input and per output."""
    k = KernelBuilder("program", 64)
    inputs, outputs = k.buffer("inputs", Space.READ), k.buffer("outputs", Space.WRITE)
    count, lane = k.argument(), k.group * k.lanes + k.lane
    with k.when(lane < count):
        words = [inputs[row * count + lane] for row in range(len(program.inputs))]
        arguments = [
            word != 0 if declared.type is Type.BOOL else word.cast(declared.type)
            for word, declared in zip(words, program.inputs)
        ]
        for row, output in enumerate(k.call(program, *arguments)):
            outputs[row * count + lane] = output
    return k.kernel()
