"""Upsampling, and its slopes, one axis of one level at a time."""

from typing import NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from ...model import LEVELS, MAIN
from ..canvas import Canvas
from .layers import add, cells_of, constant, kernel
from .table import Table

_BLOCK = 512


@constant
def _reach(term: int) -> int:
    """0, 1, -1, 2, -2, ..."""
    return (term + 1) // 2 * (1 if term % 2 else -1)


@constant
def _miss(near: int, term: int, doubling: bool) -> int:
    """How far from an input the term of an output near it would land, were there no edge."""
    reach: int = _reach(term)
    return near // 2 + (reach if near % 2 else -reach) if doubling else near + reach


@kernel
def _filter(
    source: tl.tensor,
    target: tl.tensor,
    taps: tl.tensor,
    plane: tl.tensor,
    pitch: tl.tensor,
    length: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    vertical: tl.tensor,
    DOUBLING: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """`plane`, `pitch` and `length` are the source's; `height` and `width` are the target's."""
    cell = cells_of(0, 1, BLOCK)
    y, x, inside = cell // width, cell % width, cell < height * width
    line = source + tl.program_id(1) * plane + tl.where(vertical > 0, x, y * pitch)
    at, stride = tl.where(vertical > 0, y, x), tl.where(vertical > 0, pitch, 1)
    total = tl.zeros((BLOCK,), tl.float32)
    for term in tl.static_range(4 if DOUBLING else 7):
        near = (at >> 1) + (2 * (at & 1) - 1) * _reach(term) if DOUBLING else at + _reach(term)
        taken = tl.load(line + tl.minimum(tl.maximum(near, 0), length - 1) * stride, inside, 0.0)
        total += tl.load(taps + (term if DOUBLING else (term + 1) // 2)) * taken
    tl.store(target + tl.program_id(1) * height * width + cell, total, inside)


@kernel
def _filter_back(
    source: tl.tensor,
    source_slopes: tl.tensor,
    target_slopes: tl.tensor,
    taps: tl.tensor,
    tap_slopes: tl.tensor,
    plane: tl.tensor,
    pitch: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    target_height: tl.tensor,
    target_width: tl.tensor,
    vertical: tl.tensor,
    DOUBLING: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """An input at an edge also stands for those beyond it."""
    cell = cells_of(0, 1, BLOCK)
    y, x, inside = cell // width, cell % width, cell < height * width
    line = target_slopes + tl.program_id(1) * target_height * target_width
    line += tl.where(vertical > 0, x, y * target_width)
    at, stride = tl.where(vertical > 0, y, x), tl.where(vertical > 0, target_width, 1)
    length = tl.where(vertical > 0, height, width)
    outputs = tl.where(vertical > 0, target_height, target_width)
    place = tl.program_id(1) * plane + y * pitch + x
    own, total = tl.load(source + place, inside, 0.0), tl.zeros((BLOCK,), tl.float32)
    slopes: tl.tuple = ()
    for near in tl.static_range(-3, 5 if DOUBLING else 4):
        there = at * (2 if DOUBLING else 1) + near
        slopes += (tl.load(line + there * stride, inside & (there >= 0) & (there < outputs), 0.0),)
    for tap in tl.static_range(4):
        none = tl.zeros((BLOCK,), tl.float32)
        share, before, beyond = none, none, none
        for term in tl.static_range(4 if DOUBLING else 7):
            if (term if DOUBLING else (term + 1) // 2) == tap:
                for near in tl.static_range(-3, 5 if DOUBLING else 4):
                    if _miss(near, term, DOUBLING) == 0:
                        share += slopes[near + 3]
                    elif _miss(near, term, DOUBLING) < 0:
                        before += slopes[near + 3]
                    else:
                        beyond += slopes[near + 3]
        share += tl.where(at == 0, before, 0.0) + tl.where(at == length - 1, beyond, 0.0)
        total += tl.load(taps + tap) * share
        add(tap_slopes + tap, tl.sum(share * own), None)
    tl.store(source_slopes + place, total, inside)


class Planes(NamedTuple):
    """Each of shape (planes, height, width), and with the same strides."""

    values: Tensor
    slopes: Tensor

    @classmethod
    def blank(cls, like: Tensor, *shape: int) -> "Planes":
        return cls(like.new_zeros(shape), like.new_zeros(shape))

    def part(self, *key: slice) -> "Planes":
        return Planes(self.values[key], self.slopes[key])


class _Pass(NamedTuple):
    source: Planes
    target: Planes
    taps: Planes
    vertical: int
    doubling: bool

    def forward(self) -> None:
        source, (count, height, width) = self.source.values, self.target.values.shape
        _filter[triton.cdiv(height * width, _BLOCK), count](
            *(source, self.target.values, self.taps.values, *source.stride()[:2]),
            *(source.shape[2 - self.vertical], height, width, self.vertical, self.doubling, _BLOCK),
        )

    def backward(self) -> None:
        count, height, width = self.source.values.shape
        _filter_back[triton.cdiv(height * width, _BLOCK), count](
            *(*self.source, self.target.slopes, *self.taps, *self.source.values.stride()[:2]),
            *(height, width, *self.target.values.shape[1:], self.vertical, self.doubling, _BLOCK),
        )


class Pyramid:
    """`top` has the tiles of each level in turn, at full size."""

    def __init__(self, canvas: Canvas, sheets: Tensor, table: Table) -> None:
        self.slopes, self._passes, tiles = torch.zeros_like(sheets), list[_Pass](), len(sheets)
        grids = [Planes(sheets, self.slopes).part(slice(None), *box) for box in canvas.boxes]
        self.top = grids[MAIN[LEVELS - 1]]
        for level in reversed(range(LEVELS - 1)):
            own, coarser = grids[MAIN[level]], self.top
            self.top = Planes.blank(sheets, (LEVELS - level) * tiles, *own.values.shape[1:])
            for name, source, part in [
                ("prefilter", own, slice(tiles)),
                ("upsampling", coarser, slice(tiles, None)),
            ]:
                taps, doubling = Planes(*(it[level] for it in table[name])), source is coarser
                wide = Planes.blank(sheets, *source.values.shape[:2], own.values.shape[2])
                self._passes += [
                    _Pass(source, wide, taps, 0, doubling),
                    _Pass(wide, self.top.part(part), taps, 1, doubling),
                ]

    def forward(self) -> None:
        for it in self._passes:
            it.forward()

    def backward(self) -> None:
        """From the slopes of `top` to `slopes`, and adds to the table's."""
        for it in reversed(self._passes):
            it.backward()
