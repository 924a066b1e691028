"""What the kernels share. Cells run along a block's columns, and channels along its rows.

A `layer` points at a sheet of the networks' table. Its rows have PITCH values, and end in a bias.
"""

import inspect
from collections.abc import Callable
from typing import Any

import triton
import triton.language as tl

helper: Callable[[Callable[..., Any]], Any] = triton.jit
constant: Callable[[Callable[..., Any]], Any] = triton.constexpr_function  # runs in the compiler


def kernel(function: Callable[..., None]) -> Any:
    """Compiled once for an architecture, whatever the picture's size."""
    parameters = inspect.signature(function).parameters.values()
    varying = [it.name for it in parameters if it.annotation is not tl.constexpr]
    return triton.jit(function, do_not_specialize=varying)


def padded(channels: int) -> int:
    """To a size that matrix products take."""
    return max(1 << (channels - 1).bit_length(), 16)


@helper
def matrix_of(
    layer: tl.tensor, rows: tl.tensor, columns: tl.tensor, shape: tl.tuple, PITCH: tl.constexpr
) -> tl.tensor:
    inside = (rows[:, None] < shape[0]) & (columns[None, :] < shape[1])
    return tl.load(layer + rows[:, None] * PITCH + columns[None, :], inside, 0.0)


@helper
def biases_of(
    layer: tl.tensor, rows: tl.tensor, count: tl.tensor, PITCH: tl.constexpr
) -> tl.tensor:
    return tl.load(layer + rows * PITCH + PITCH - 1, rows < count, 0.0)[:, None]


@helper
def add(places: tl.tensor, values: tl.tensor, mask: tl.tensor) -> None:
    tl.atomic_add(places, values, mask, sem="relaxed")


@helper
def add_matrix(layer: tl.tensor, values: tl.tensor, shape: tl.tuple, PITCH: tl.constexpr) -> None:
    rows, columns = tl.arange(0, values.shape[0])[:, None], tl.arange(0, values.shape[1])[None, :]
    add(layer + rows * PITCH + columns, values, (rows < shape[0]) & (columns < shape[1]))


@helper
def add_biases(layer: tl.tensor, values: tl.tensor, count: tl.tensor, PITCH: tl.constexpr) -> None:
    rows = tl.arange(0, values.shape[0])
    add(layer + rows * PITCH + PITCH - 1, values, rows < count)


@helper
def clamped(values: tl.tensor, low: tl.tensor, high: tl.tensor) -> tl.tensor:
    return tl.minimum(tl.maximum(values, low), high)


@helper
def cells_of(turn: tl.tensor, TURNS: tl.constexpr, BLOCK: tl.constexpr) -> tl.tensor:
    """A program takes several blocks, so that it adds to the weights' slopes only once."""
    return (tl.program_id(0) * TURNS + turn) * BLOCK + tl.arange(0, BLOCK)
