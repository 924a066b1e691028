"""The two ends of a step: soft rounding with noise, and the optimisers of ../optimizers.py."""

from typing import Any

import triton
import triton.language as tl
from torch import Tensor

from ...model import MAX_LATENT
from .. import descent
from ..networks import Networks
from ..optimizers import COVARIANCE_SHARE, Adam, Soap
from .layers import cells_of, clamped, helper, kernel, padded
from .table import Table

_BLOCK = 512
_MAX_LATENT, _MAX_NORM = tl.constexpr(MAX_LATENT), tl.constexpr(descent.MAX_NORM)
_COVARIANCE_SHARE = tl.constexpr(COVARIANCE_SHARE)


@helper
def _soft_round(values: tl.tensor, temperature: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    """And its slope."""
    middles, gain = tl.floor(values) + 0.5, 0.5 / (2 * tl.sigmoid(1 / temperature) - 1)
    tanh = 2 * tl.sigmoid(2 * (values - middles) / temperature) - 1
    return middles + tanh * gain, (1 - tanh * tanh) * (gain / temperature)


@kernel
def _soften(
    latents: tl.tensor,
    jitter: tl.tensor,
    mask: tl.tensor,
    sheets: tl.tensor,
    dials: tl.tensor,
    count: tl.tensor,
    BLOCK: tl.constexpr,
) -> None:
    at = cells_of(0, 1, BLOCK)
    inside, temperature, noise = at < count, tl.load(dials), tl.load(dials + 1)
    once, inner = _soft_round(tl.load(latents + at, inside, 0.0), temperature)
    twice, outer = _soft_round(once + tl.load(jitter + at, inside, 0.0) * noise, temperature)
    is_coded = tl.load(mask + at, inside, 0.0)
    tl.store(sheets + at, twice * is_coded, inside)
    tl.store(jitter + at, inner * outer * is_coded, inside)


def soften(latents: Tensor, jitter: Tensor, mask: Tensor, sheets: Tensor, dials: Tensor) -> None:
    """Sets `sheets`, and replaces `jitter` with their slopes along the latents."""
    count = latents.numel()
    _soften[(triton.cdiv(count, _BLOCK),)](latents, jitter, mask, sheets, dials, count, _BLOCK)


@helper
def _lerp(places: tl.tensor, values: tl.tensor, share: tl.tensor, mask: tl.tensor) -> tl.tensor:
    old = tl.load(places, mask, 0.0)
    new = old + (values - old) * share
    tl.store(places, new, mask)
    return new


@helper
def _scaled(mean: tl.tensor, square: tl.tensor, steps: tl.tensor, adam: tl.tuple) -> tl.tensor:
    first, second, floor = adam
    first = 1 - tl.exp(tl.load(steps) * tl.log(first))
    second = 1 - tl.exp(tl.load(steps) * tl.log(second))
    return mean / (tl.sqrt(square) + tl.load(floor)) * (tl.sqrt(second) / first)


@kernel
def _move_latents(
    latents: tl.tensor,
    softness: tl.tensor,
    of_rate: tl.tensor,
    of_error: tl.tensor,
    means: tl.tensor,
    squares: tl.tensor,
    steps: tl.tensor,
    first: tl.tensor,
    second: tl.tensor,
    floor: tl.tensor,
    pace: tl.tensor,
    count: tl.tensor,
    BLOCK: tl.constexpr,
) -> None:
    at = cells_of(0, 1, BLOCK)
    inside = at < count
    slopes = tl.load(of_rate + at, inside, 0.0) + tl.load(of_error + at, inside, 0.0)
    slopes *= tl.load(softness + at, inside, 0.0)
    mean = _lerp(means + at, slopes, 1 - first, inside)
    square = _lerp(squares + at, slopes * slopes, 1 - second, inside)
    moved = tl.load(latents + at, inside, 0.0)
    moved -= _scaled(mean, square, steps, (first, second, floor)) * tl.load(pace)
    tl.store(latents + at, clamped(moved, -_MAX_LATENT, _MAX_LATENT), inside)


def _advanced(adam: Adam) -> tuple[Any, ...]:
    return adam.mean, adam.square, adam.steps.add_(1), *adam.decays, adam.floor


def move_latents(
    latents: Tensor, softness: Tensor, slopes: tuple[Tensor, Tensor], adam: Adam, pace: Tensor
) -> None:
    count = latents.numel()
    _move_latents[(triton.cdiv(count, _BLOCK),)](
        latents, softness, *slopes, *_advanced(adam), pace, count, _BLOCK
    )


@helper
def _matrix(rows: tl.constexpr, columns: tl.constexpr, SIDE: tl.constexpr) -> tl.tuple:
    """The places of this program's, in a stack, and which of them exist."""
    row, column = tl.arange(0, SIDE)[:, None], tl.arange(0, SIDE)[None, :]
    return (tl.program_id(0) * rows + row) * columns + column, (row < rows) & (column < columns)


@helper
def _product(left: tl.tensor, right: tl.tensor) -> tl.tensor:
    # Adam would raise any rounding noise in an idle direction to a full step.
    return tl.dot(left, right, input_precision="ieee")


@kernel
def _move_networks(
    table: tl.tensor,
    mask: tl.tensor,
    gains: tl.tensor,
    weights: tl.tensor,
    slopes: tl.tensor,
    left_covariance: tl.tensor,
    right_covariance: tl.tensor,
    left_basis: tl.tensor,
    right_basis: tl.tensor,
    means: tl.tensor,
    squares: tl.tensor,
    steps: tl.tensor,
    first: tl.tensor,
    second: tl.tensor,
    floor: tl.tensor,
    pace: tl.tensor,
    pixels: tl.tensor,
    LAYERS: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    SIDE: tl.constexpr,
) -> None:
    """A program for each layer."""
    at, inside = _matrix(ROWS, COLUMNS, SIDE)
    energy = tl.zeros((SIDE, SIDE), tl.float32)
    for layer in range(LAYERS):
        there = at + (layer - tl.program_id(0)) * ROWS * COLUMNS
        other = tl.load(slopes + there, inside, 0.0) * tl.load(gains + there, inside, 0.0) / pixels
        energy += other * other
    gain = tl.load(gains + at, inside, 0.0)
    gradient = tl.load(slopes + at, inside, 0.0) * gain / pixels
    gradient *= tl.minimum(_MAX_NORM / (tl.sqrt(tl.sum(energy)) + 1e-12), 1.0)

    turned = tl.trans(gradient)
    left_at, is_left = _matrix(ROWS, ROWS, SIDE)
    right_at, is_right = _matrix(COLUMNS, COLUMNS, SIDE)
    _lerp(left_covariance + left_at, _product(gradient, turned), _COVARIANCE_SHARE, is_left)
    _lerp(right_covariance + right_at, _product(turned, gradient), _COVARIANCE_SHARE, is_right)
    left = tl.load(left_basis + left_at, is_left, 0.0)
    right = tl.load(right_basis + right_at, is_right, 0.0)
    mean = _lerp(means + at, gradient, 1 - first, inside)
    mean = _product(_product(tl.trans(left), mean), right)
    gradient = _product(_product(tl.trans(left), gradient), right)
    square = _lerp(squares + at, gradient * gradient, 1 - second, inside)
    step = _scaled(mean, square, steps, (first, second, floor))
    step = _product(_product(left, step), tl.trans(right)) * tl.load(mask + at, inside, 0.0)
    moved = tl.load(table + at, inside, 0.0) - step * tl.load(pace)
    tl.store(table + at, moved, inside)
    tl.store(weights + at, moved * gain, inside)


def move_networks(
    networks: Networks, table: Table, soap: Soap, pace: Tensor, pixels: float
) -> None:
    layers, *shape = networks.table.shape
    _move_networks[(layers,)](
        *(networks.table.detach(), networks.mask, networks.gains, table.weights, table.slopes),
        *(*soap.covariances, *soap.bases, *_advanced(soap.adam), pace, pixels),
        *(layers, *shape, padded(max(shape))),
        num_warps=8,
    )
