"""The slopes of the bits, as ../rate.py takes them.

`cells` holds the flattened sheets, and then each feature at half their height and width.
"""

import math

import torch
import triton
import triton.language as tl
from torch import Tensor

from ...model import GRIDS, MAIN, Architecture
from .. import rate
from ..canvas import Canvas
from .layers import (
    add,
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
from .table import Table

_BLOCK, _TURNS, _WARPS = 64, 8, 2
_CEILING, _MIN_CHANCE = tl.constexpr(rate.CEILING), tl.constexpr(rate.MIN_CHANCE)
_MAX_SCALE, _LN2 = tl.constexpr(rate.MAX_SCALE), tl.constexpr(math.log(2))
MAX_DEPTH = 2


@kernel
def _features(
    cells: tl.tensor,
    slopes: tl.tensor,
    layer: tl.tensor,
    layer_slopes: tl.tensor,
    places: tl.tensor,
    count: tl.tensor,
    grids: tl.tensor,
    plane: tl.tensor,
    BACKWARD: tl.constexpr,
    FEATURES: tl.constexpr,
    PITCH: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """`places` has a row for each coarser grid's cell, and a last one for the first feature's."""
    at, rows, shape = cells_of(0, 1, BLOCK)[None, :], tl.arange(0, 16), (FEATURES, grids)
    is_read = (rows[:, None] < grids) & (at < count)
    is_made = (rows[:, None] < FEATURES) & (at < count)
    sources = tl.load(places + rows[:, None] * count + at, is_read, 0)
    targets = tl.load(places + grids * count + at, at < count, 0) + rows[:, None] * plane
    matrix = matrix_of(layer, rows, rows, shape, PITCH)
    coarser = tl.load(cells + sources, is_read, 0.0)
    if BACKWARD:
        back = tl.load(slopes + targets, is_made, 0.0)
        add(slopes + sources, tl.dot(tl.trans(matrix), back), is_read)
        add_matrix(layer_slopes, tl.dot(back, tl.trans(coarser)), shape, PITCH)
        add_biases(layer_slopes, tl.sum(back, 1), FEATURES, PITCH)
    else:
        made = tl.dot(matrix, coarser) + biases_of(layer, rows, FEATURES, PITCH)
        tl.store(cells + targets, made, is_made)


@helper
def _laplace(errors: tl.tensor, scales: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    inside = clamped(scales, 0.0, _MAX_SCALE)
    sharpness, distances = tl.exp(5 - inside), tl.abs(errors)
    inner, outer = (distances - 0.5) * sharpness, (distances + 0.5) * sharpness
    near = tl.exp(-tl.minimum(tl.abs(inner), 30.0)) * 0.5
    far = tl.exp(-tl.minimum(outer, 30.0)) * 0.5
    weights = 1 / (tl.maximum(tl.where(inner < 0, 1 - near, near) - far, _MIN_CHANCE) * _LN2)
    along_mean = tl.where(errors < 0, near - far, far - near) * sharpness
    along_scale = far * outer - near * inner
    along_scale = tl.where((inside - scales) * along_scale <= 0, along_scale, 0.0)
    return along_mean * weights, along_scale * weights


@kernel
def _autoregression(
    cells: tl.tensor,
    slopes: tl.tensor,
    layers: tl.tensor,
    layer_slopes: tl.tensor,
    depths: tl.tensor,
    neighbours: tl.tensor,
    weight: tl.tensor,
    count: tl.tensor,
    width: tl.tensor,
    CONTEXTS: tl.constexpr,
    INPUTS: tl.constexpr,
    DEPTH: tl.constexpr,
    ROWS: tl.constexpr,
    SHEET: tl.constexpr,
    PITCH: tl.constexpr,
    TURNS: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """`layers` are the residual ones, the last one and the bypass."""
    rows, square, pair = tl.arange(0, ROWS), (INPUTS, INPUTS), (2, INPUTS)
    channel, last_at = rows[:, None], DEPTH * SHEET
    if DEPTH > 0:
        first = matrix_of(layers, rows, rows, square, PITCH)
    if DEPTH > 1:
        second = matrix_of(layers + SHEET, rows, rows, square, PITCH)
    last = matrix_of(layers + last_at, rows, rows, pair, PITCH)
    bypass = matrix_of(layers + last_at + SHEET, rows, rows, pair, PITCH)
    up = tl.load(neighbours + 2 * channel, channel < CONTEXTS, 0)
    near = tl.load(neighbours + 2 * channel + 1, channel < CONTEXTS, 0)
    none, no_biases = tl.zeros((ROWS, ROWS), tl.float32), tl.zeros((ROWS,), tl.float32)
    first_sums, second_sums, last_sums, bypass_sums = none, none, none, none
    first_biases, second_biases, last_biases = no_biases, no_biases, no_biases
    for turn in range(TURNS):
        at = cells_of(turn, TURNS, BLOCK)
        depth = tl.load(depths + at, at < count, 0.0)
        is_coded = depth > 0
        half = count + at // width // 2 * (width // 2) + at % width // 2
        featured = half[None, :] + (channel - CONTEXTS) * (count // 4)
        places = tl.where(channel < CONTEXTS, at[None, :] - near, featured)
        is_read = (channel < INPUTS) & (up < depth[None, :])
        inputs = tl.load(cells + places, is_read, 0.0)

        middle = inputs
        if DEPTH > 0:
            middle += tl.dot(first, inputs) + biases_of(layers, rows, INPUTS, PITCH)
            middle = clamped(middle, 0.0, _CEILING)
        hidden = middle
        if DEPTH > 1:
            hidden += tl.dot(second, middle) + biases_of(layers + SHEET, rows, INPUTS, PITCH)
            hidden = clamped(hidden, 0.0, _CEILING)
        outputs = tl.dot(last, hidden, tl.dot(bypass, inputs))
        outputs += biases_of(layers + last_at, rows, 2, PITCH)
        means = tl.sum(tl.where(channel == 0, outputs, 0.0), 0)
        scales = tl.sum(tl.where(channel == 1, outputs, 0.0), 0)
        along_mean, along_scale = _laplace(tl.load(cells + at, is_coded, 0.0) - means, scales)

        price = tl.where(is_coded, tl.load(weight), 0.0)
        add(slopes + at, -along_mean * price, is_coded)
        outer = tl.where(channel == 1, (along_scale * price)[None, :], 0.0)
        outer = tl.where(channel == 0, (along_mean * price)[None, :], outer)
        last_sums = tl.dot(outer, tl.trans(hidden), last_sums)
        bypass_sums = tl.dot(outer, tl.trans(inputs), bypass_sums)
        last_biases += tl.sum(outer, 1)
        back = tl.dot(tl.trans(last), outer)
        if DEPTH > 1:
            back = tl.where(hidden > 0, back, 0.0)
            second_sums = tl.dot(back, tl.trans(middle), second_sums)
            second_biases += tl.sum(back, 1)
            back = tl.dot(tl.trans(second), back, back)
        if DEPTH > 0:
            back = tl.where(middle > 0, back, 0.0)
            first_sums = tl.dot(back, tl.trans(inputs), first_sums)
            first_biases += tl.sum(back, 1)
            back = tl.dot(tl.trans(first), back, back)
        add(slopes + places, tl.dot(tl.trans(bypass), outer, back), is_read)
    if DEPTH > 0:
        add_matrix(layer_slopes, first_sums, square, PITCH)
        add_biases(layer_slopes, first_biases, INPUTS, PITCH)
    if DEPTH > 1:
        add_matrix(layer_slopes + SHEET, second_sums, square, PITCH)
        add_biases(layer_slopes + SHEET, second_biases, INPUTS, PITCH)
    add_matrix(layer_slopes + last_at, last_sums, pair, PITCH)
    add_biases(layer_slopes + last_at, last_biases, 2, PITCH)
    add_matrix(layer_slopes + last_at + SHEET, bypass_sums, pair, PITCH)


def _feature_places(canvas: Canvas, tiles: int, level: int) -> Tensor:
    height, width = canvas.shape
    numbers = torch.arange(count := tiles * height * width).view(tiles, height, width)
    grids = [numbers[:, rows, columns] for rows, columns in canvas.boxes[: MAIN[level]]]
    y, x = torch.arange(grids[-1].shape[1])[:, None], torch.arange(grids[-1].shape[2])
    places = [
        it[:, y >> grid.level - level - 1, x >> grid.level - level - 1]
        for it, grid in zip(grids, GRIDS)
    ]
    top, left = (side.start // 2 for side in canvas.boxes[MAIN[level]])
    halves = torch.arange(count, count + count // 4).view(tiles, height // 2, width // 2)
    return torch.stack([*places, halves[:, top + y, left + x]]).flatten(1).int()


class Rate:
    def __init__(self, shape: Architecture, canvas: Canvas, depths: Tensor, table: Table) -> None:
        if shape.arm_depth > MAX_DEPTH:
            raise ValueError(f"the kernels fit at most {MAX_DEPTH} autoregressive layers")
        self._shape, self._depths, self._table = shape, depths, table
        self.cells = depths.new_zeros(depths.numel() // 4 * (4 + shape.features))
        self.slopes = torch.zeros_like(self.cells)
        self._neighbours = depths.new_tensor(canvas.neighbours(shape.contexts), dtype=torch.int32)
        self._places = [
            _feature_places(canvas, len(depths), level).to(depths.device)
            for level in range(shape.featured_levels if shape.features else 0)
        ]

    def run(self, weight: Tensor) -> None:
        """Sets `slopes` to those of the weighted bits, and adds to the table's."""
        shape, table, count = self._shape, self._table, self._depths.numel()
        inputs = shape.contexts + shape.features
        self.slopes.zero_()
        self._run_features(backward=False)
        _autoregression[(triton.cdiv(count, _TURNS * _BLOCK),)](
            *(self.cells, self.slopes, *table["arm0" if shape.arm_depth else "arm_out"]),
            *(self._depths, self._neighbours, weight, count, self._depths.shape[2]),
            *(shape.contexts, inputs, shape.arm_depth, padded(inputs), table.sheet, table.pitch),
            *(_TURNS, _BLOCK),
            num_warps=_WARPS,
            num_stages=1,
        )
        self._run_features(backward=True)

    def _run_features(self, backward: bool) -> None:
        for level, places in enumerate(self._places):
            _features[(triton.cdiv(places.shape[1], _BLOCK),)](
                *(self.cells, self.slopes, *self._table[f"features{level}"]),
                *(places, places.shape[1], len(places) - 1, self._depths.numel() // 4),
                *(backward, self._shape.features, self._table.pitch, _BLOCK),
            )
