"""From the upsampled latents to the squared error, and back, as ../synthesis.py does it."""

import math

import torch
import triton
import triton.language as tl
from torch import Tensor

from ...model import LEVELS, Architecture
from ..synthesis import CEILING
from .layers import (
    add_biases,
    add_matrix,
    biases_of,
    cells_of,
    clamped,
    helper,
    kernel,
    matrix_of,
    padded,
)
from .pyramid import Planes
from .table import Table

_BLOCK, _TURNS, _WARPS = 64, 4, 2
_CEILING, _LEVELS = tl.constexpr(CEILING), tl.constexpr(LEVELS)


@kernel
def _mix(
    planes: tl.tensor,
    plane_slopes: tl.tensor,
    colors: tl.tensor,
    color_slopes: tl.tensor,
    layers: tl.tensor,
    layer_slopes: tl.tensor,
    count: tl.tensor,
    BACKWARD: tl.constexpr,
    HIDDEN: tl.constexpr,
    ROWS: tl.constexpr,
    SHEET: tl.constexpr,
    CHANNELS: tl.constexpr,
    PITCH: tl.constexpr,
    TURNS: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """`layers` are the hidden one, the colours' and the bypass."""
    few, many = tl.arange(0, 16), tl.arange(0, ROWS)
    first = matrix_of(layers, many, few, (HIDDEN, _LEVELS), PITCH)
    second = matrix_of(layers + SHEET, few, many, (CHANNELS, HIDDEN), PITCH)
    bypass = matrix_of(layers + 2 * SHEET, few, few, (CHANNELS, _LEVELS), PITCH)
    first_sums, second_sums = tl.zeros_like(first), tl.zeros_like(second)
    first_biases, second_biases = tl.zeros((ROWS,), tl.float32), tl.zeros((16,), tl.float32)
    bypass_sums = tl.zeros_like(bypass)
    for turn in range(TURNS):
        at = cells_of(turn, TURNS, BLOCK)[None, :]
        places, inside = few[:, None] * count + at, at < count
        is_plane, is_color = inside & (few[:, None] < _LEVELS), inside & (few[:, None] < CHANNELS)
        inputs = tl.load(planes + places, is_plane, 0.0)
        # Ten bits of precision serve slopes, but not colours.
        hidden = tl.dot(first, inputs, input_precision="tf32" if BACKWARD else "tf32x3")
        hidden = clamped(hidden + biases_of(layers, many, HIDDEN, PITCH), 0.0, _CEILING)
        if BACKWARD:
            outer = tl.load(color_slopes + places, is_color, 0.0)
            inner = tl.where(hidden > 0, tl.dot(tl.trans(second), outer), 0.0)
            first_sums = tl.dot(inner, tl.trans(inputs), first_sums)
            second_sums = tl.dot(outer, tl.trans(hidden), second_sums)
            bypass_sums = tl.dot(outer, tl.trans(inputs), bypass_sums)
            first_biases += tl.sum(inner, 1)
            second_biases += tl.sum(outer, 1)
            back = tl.dot(tl.trans(first), inner, tl.dot(tl.trans(bypass), outer))
            tl.store(plane_slopes + places, back, is_plane)
        else:
            mixed = tl.dot(bypass, inputs, input_precision="tf32x3")
            mixed = tl.dot(second, hidden, mixed, input_precision="tf32x3")
            mixed += biases_of(layers + SHEET, few, CHANNELS, PITCH)
            tl.store(colors + places, mixed, is_color)
    if BACKWARD:
        add_matrix(layer_slopes, first_sums, (HIDDEN, _LEVELS), PITCH)
        add_biases(layer_slopes, first_biases, HIDDEN, PITCH)
        add_matrix(layer_slopes + SHEET, second_sums, (CHANNELS, HIDDEN), PITCH)
        add_biases(layer_slopes + SHEET, second_biases, CHANNELS, PITCH)
        add_matrix(layer_slopes + 2 * SHEET, bypass_sums, (CHANNELS, _LEVELS), PITCH)


@helper
def _window(
    source: tl.tensor, at: tl.tensor, count: tl.tensor, size: tl.tuple, CHANNELS: tl.constexpr
) -> tl.tensor:
    """The nine cells of each channel around each cell. Edges repeat."""
    term, height, width = tl.arange(0, 32)[:, None], size[0], size[1]
    y, x = (at // width % height)[None, :], (at % width)[None, :]
    down = clamped(y + term // 3 % 3 - 1, 0, height - 1) - y
    right = clamped(x + term % 3 - 1, 0, width - 1) - x
    places = term // 9 * count + at[None, :] + down * width + right
    return tl.load(source + places, (term < 9 * CHANNELS) & (at < count)[None, :], 0.0)


@kernel
def _refine(
    source: tl.tensor,
    target: tl.tensor,
    layer: tl.tensor,
    count: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    low: tl.tensor,
    high: tl.tensor,
    CHANNELS: tl.constexpr,
    PITCH: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """Colours are stored before their clamp, which their slopes need to know of."""
    few, at = tl.arange(0, 16), cells_of(0, 1, BLOCK)
    places, inside = few[:, None] * count + at[None, :], (few[:, None] < CHANNELS) & (at < count)
    matrix = matrix_of(layer, few, tl.arange(0, 32), (CHANNELS, 9 * CHANNELS), PITCH)
    window = clamped(_window(source, at, count, (height, width), CHANNELS), low, high)
    sums = tl.dot(matrix, window, input_precision="tf32x3") + biases_of(layer, few, CHANNELS, PITCH)
    own = clamped(tl.load(source + places, inside, 0.0), low, high)
    tl.store(target + places, own + sums, inside)


@helper
def _takers(
    slopes: tl.tensor, at: tl.tensor, count: tl.tensor, size: tl.tuple, CHANNELS: tl.constexpr
) -> tl.tensor:
    """For each term of a window, the sum over the cells that took this one for it."""
    term, height, width = tl.arange(0, 32)[:, None], size[0], size[1]
    y, x = (at // width % height)[None, :], (at % width)[None, :]
    down, right = term // 3 % 3 - 1, term % 3 - 1
    own, inside = slopes + term // 9 * count + at[None, :], (term < 9 * CHANNELS) & (at < count)
    has_row, has_column = (y >= down) & (y < height + down), (x >= right) & (x < width + right)
    # A cell at an edge also takes itself.
    last_row, last_column = (y < -down) | (y >= height - down), (x < -right) | (x >= width - right)
    return (
        tl.load(own - down * width - right, inside & has_row & has_column, 0.0)
        + tl.load(own - down * width, inside & has_row & last_column, 0.0)
        + tl.load(own - right, inside & last_row & has_column, 0.0)
        + tl.load(own, inside & last_row & last_column, 0.0)
    )


@kernel
def _refine_back(
    source: tl.tensor,
    source_slopes: tl.tensor,
    target_slopes: tl.tensor,
    layer: tl.tensor,
    layer_slopes: tl.tensor,
    count: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    low: tl.tensor,
    high: tl.tensor,
    CHANNELS: tl.constexpr,
    PITCH: tl.constexpr,
    TURNS: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    few, term = tl.arange(0, 16), tl.arange(0, 32)[None, :]
    # The matrix with its input and output channels swapped.
    weights = term // 9 * PITCH + few[:, None] * 9 + term % 9
    is_weight = (few[:, None] < CHANNELS) & (term < 9 * CHANNELS)
    turned = tl.load(layer + weights, is_weight, 0.0)
    sums, biases = tl.zeros_like(turned), tl.zeros((16,), tl.float32)
    for turn in range(TURNS):
        at = cells_of(turn, TURNS, BLOCK)
        places, inside = few[:, None] * count + at, (few[:, None] < CHANNELS) & (at < count)
        takers = _takers(target_slopes, at, count, (height, width), CHANNELS)
        stored = tl.load(source + places, inside, 0.0)
        outer, own = tl.load(target_slopes + places, inside, 0.0), clamped(stored, low, high)
        sums = tl.dot(own, tl.trans(takers), sums)
        biases += tl.sum(outer, 1)
        back = tl.dot(turned, takers, outer)
        tl.store(source_slopes + places, tl.where((stored - own) * back >= 0, back, 0.0), inside)
    tl.atomic_add(layer_slopes + weights, sums, is_weight, sem="relaxed")
    add_biases(layer_slopes, biases, CHANNELS, PITCH)


class Colors:
    def __init__(
        self, shape: Architecture, planes: Planes, target: Tensor, shown: Tensor, table: Table
    ) -> None:
        self._shape, self._planes, self._table = shape, planes, table
        self._target, self._weights = target, shown * (2 / shape.channels)
        self._count, self._size = shown.numel(), shown.shape[1:]
        self._stages = [Planes.blank(target, *target.shape) for _ in range(shape.refinements + 1)]

    def run(self) -> None:
        """Sets the planes' slopes to those of the squared error, and adds to the table's."""
        stages, table = self._stages, self._table
        constants = self._shape.channels, table.pitch
        places = [
            (self._count, *self._size, *((0.0, CEILING) if number else (-math.inf, math.inf)))
            for number in range(self._shape.refinements)
        ]
        self._run_mix(backward=False)
        for number, place in enumerate(places):
            _refine[(triton.cdiv(self._count, _BLOCK),)](
                *(stages[number].values, stages[number + 1].values, table[f"refine{number}"][0]),
                *(*place, *constants, _BLOCK),
                num_warps=_WARPS,
            )
        # Every slope of a clipped colour leads back inside, so the clamps let it through.
        errors = torch.clamp(stages[-1].values, 0, 1, out=stages[-1].slopes).sub_(self._target)
        errors *= self._weights
        for number, place in reversed(list(enumerate(places))):
            _refine_back[(triton.cdiv(self._count, _TURNS * _BLOCK),)](
                *(*stages[number], stages[number + 1].slopes, *table[f"refine{number}"]),
                *(*place, *constants, _TURNS, _BLOCK),
                num_warps=_WARPS,
                num_stages=1,
            )
        self._run_mix(backward=True)

    def _run_mix(self, backward: bool) -> None:
        shape, table = self._shape, self._table
        _mix[(triton.cdiv(self._count, _TURNS * _BLOCK),)](
            *(*self._planes, *self._stages[0], *table["hidden"], self._count, backward),
            *(shape.hidden, padded(shape.hidden), table.sheet, shape.channels, table.pitch),
            *(_TURNS, _BLOCK),
            num_warps=_WARPS,
            num_stages=1,
        )
