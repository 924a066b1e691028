"""Finds the kernel that a plan names by a code: its family and its traits, in four bits each."""

from enum import IntEnum
from functools import cache, lru_cache

from ....ir.kernel import Kernel
from ...learned.verified_program import verified_program
from .blocks import blocks_kernel, unpack_kernel
from .checksum import checksum_kernel
from .constants import Layout
from .fill import fill_kernel
from .finish import Coded, Listed, Mask, Stored, Walk, finish_kernel
from .grid import GridKind
from .history import HistoryShape
from .merge import Runs, halves_kernel, quarters_kernel
from .patterns import patterns_kernel
from .programmed import ProgramKind, programmed_kernel
from .progression import Formula
from .scatter import scatter_kernel
from .tabled import BlockKind
from .tables import tables_kernel


class _Family(IntEnum):
    """As in native/gpu_plans/kernels.hpp."""

    CHECKSUM, FILL, TABLES, PATTERNS, UNPACK, BLOCKS, PROGRAM = range(7)
    HALVES, QUARTERS, SCATTER, CODED, LISTED, STORED, MASK = range(7, 14)


class _Traits:
    """Each is taken once, in order."""

    def __init__(self, code: int) -> None:
        self._rest = code

    def number(self) -> int:
        self._rest, number = divmod(self._rest, 16)
        return number

    def flag(self) -> bool:
        return bool(self.number())

    def history(self) -> HistoryShape:
        return HistoryShape(Layout(self.number()), self.flag(), self.flag())

    def grid(self) -> GridKind:
        letter, size = "fbiu"[self.number()], self.number()
        return GridKind(letter, size, self.flag(), self.flag(), self.flag(), self.flag())

    def formula(self) -> Formula | None:
        single, divides = divmod(form := self.number() - 1, 2)
        return None if form < 0 else Formula(bool(divides), bool(single))

    def walk(self) -> Walk:
        return Walk(self.flag(), self.flag(), self.flag())


def kernel_of(code: int, program: bytes) -> Kernel:
    """Streams may bring any number of programs, so only the last few of their kernels are kept."""
    return _programmed_kernel(code, program) if program else _own_kernel(code)


@lru_cache(64)
def _programmed_kernel(code: int, program: bytes) -> Kernel:
    traits = _Traits(code)
    assert traits.number() == _Family.PROGRAM
    return programmed_kernel(
        ProgramKind(verified_program(program), traits.history(), traits.flag())
    )


@cache
def _own_kernel(code: int) -> Kernel:
    traits = _Traits(code)
    number, flag = traits.number, traits.flag
    match _Family(number()):
        case _Family.CHECKSUM:
            return checksum_kernel()
        case _Family.FILL:
            return fill_kernel()
        case _Family.TABLES:
            return tables_kernel()
        case _Family.PATTERNS:
            return patterns_kernel(traits.grid())
        case _Family.UNPACK:
            return unpack_kernel(flag())
        case _Family.BLOCKS:
            return blocks_kernel(
                BlockKind(traits.history(), flag(), flag(), flag(), flag(), flag())
            )
        case _Family.HALVES:
            return halves_kernel(Runs(number(), flag(), flag()), flag())
        case _Family.QUARTERS:
            return quarters_kernel(flag())
        case _Family.SCATTER:
            return scatter_kernel(number(), flag())
        case _Family.CODED:
            kind = Coded(traits.grid(), flag(), flag(), flag(), traits.formula())
            return finish_kernel(kind, traits.walk())
        case _Family.LISTED:
            return finish_kernel(Listed(number(), flag()), traits.walk())
        case _Family.STORED:
            return finish_kernel(Stored(number(), number(), number(), flag()), traits.walk())
        case family:
            assert family is _Family.MASK
            return finish_kernel(Mask(flag()), traits.walk())
