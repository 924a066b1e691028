"""From latents to colours in floats, as the integer decoder does it."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from ..model import COLOR_BITS, LEVELS, MAIN, PEAK, Architecture
from .networks import Weights

_BLOCK = 16  # cells that a filter takes as one small matrix product
_CPU_CELLS = 1 << 14
CEILING = PEAK / (1 << COLOR_BITS)


def colors(shape: Architecture, weights: Weights, grids: Sequence[Tensor]) -> Tensor:
    """Of shape (channels, tiles, height, width)."""
    planes = _upsampled(weights, grids)
    layers = *weights["hidden"], *weights["color"], weights["color_bypass"][0]
    mixed: Tensor = _Mix.apply(planes.flatten(1), *layers)  # type: ignore[no-untyped-call]
    mixed = mixed.view(-1, *planes.shape[1:])
    for number in range(shape.refinements):
        matrix, biases = weights[f"refine{number}"]
        mixed = clamped(_refined(mixed, matrix, biases), 0, CEILING)
    return mixed


def clamped(values: Tensor, low: float, high: float) -> Tensor:
    result: Tensor = _Clamp.apply(values, low, high)  # type: ignore[no-untyped-call]
    return result


class _Clamp(torch.autograd.Function):
    """Lets through the gradients that lead back inside, or a channel could stay black for good."""

    @staticmethod
    def forward(context: Any, values: Tensor, low: float, high: float) -> Tensor:
        result = values.clamp(low, high)
        context.save_for_backward(values - result)
        return result

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Any:
        return gradient * (context.saved_tensors[0] * gradient >= 0), None, None


@cache
def _bands(doubling: bool, device: torch.device) -> Tensor:
    """Where each of four taps stands in the matrix from a block with margins to its output."""
    margin, outputs = (2, 2 * _BLOCK) if doubling else (3, _BLOCK)
    bands = torch.zeros(4, _BLOCK + 2 * margin, outputs)
    for at in range(outputs):
        if doubling:
            for tap, reach in enumerate((0, 1, -1, 2)):
                bands[tap, margin + at // 2 + (2 * (at % 2) - 1) * reach, at] = 1
        else:
            for reach in range(-3, 4):
                bands[abs(reach), margin + at + reach, at] = 1
    return bands.to(device)


def _filtered(planes: Tensor, matrix: Tensor, size: Sequence[int]) -> Tensor:
    """Convolutions with so few channels are slow, and matrix products are not."""
    span = len(matrix)
    margin, (height, width) = (span - _BLOCK) // 2, planes.shape[-2:]
    margins = [it for n in (width, height) for it in (margin, margin + -n % _BLOCK)]
    padded = functional.pad(planes, margins, "replicate")
    wide = (_Blocks.apply(padded, -1, span) @ matrix).flatten(-2)[..., : size[1]]  # type: ignore[no-untyped-call]
    tall: Tensor = matrix.T @ _Blocks.apply(wide, -2, span)  # type: ignore[no-untyped-call]
    return tall.flatten(-3, -2)[..., : size[0], :]


class _Blocks(torch.autograd.Function):
    """Overlapping blocks along an axis, which becomes two. `unfold` has a slow gradient."""

    @staticmethod
    def forward(context: Any, planes: Tensor, axis: int, span: int) -> Tensor:
        context.axis, context.shape = axis, planes.shape
        return planes.unfold(axis, span, _BLOCK).movedim(-1, axis).contiguous()

    @staticmethod
    def backward(context: Any, blocks: Tensor) -> Any:
        axis, shape = context.axis, list(blocks.shape)
        count, overlap = shape[axis - 1], shape[axis] - _BLOCK
        shape[axis - 1], shape[axis] = count + 1, _BLOCK
        sums = blocks.new_zeros(shape)
        sums.narrow(axis - 1, 0, count).copy_(blocks.narrow(axis, 0, _BLOCK))
        sums.narrow(axis - 1, 1, count).narrow(axis, 0, overlap).add_(
            blocks.narrow(axis, _BLOCK, overlap)
        )
        return sums.flatten(axis - 1, axis).narrow(axis, 0, context.shape[axis]), None, None


def _upsampled(weights: Weights, grids: Sequence[Tensor]) -> Tensor:
    planes = grids[MAIN[LEVELS - 1]][None]
    up, pre = (
        torch.tensordot(weights[name][0], _bands(name == "upsampling", planes.device), 1).unbind()
        for name in ("upsampling", "prefilter")
    )
    for level in reversed(range(LEVELS - 1)):
        own = grids[MAIN[level]][None]
        size = own.shape[-2:]
        planes = torch.cat([_filtered(own, pre[level], size), _filtered(planes, up[level], size)])
    return planes


def _stretches(cells: Tensor) -> list[slice]:
    count = cells.shape[-1]
    length = count if cells.is_cuda else _CPU_CELLS
    return [slice(start, min(start + length, count)) for start in range(0, count, length)]


class _Mix(torch.autograd.Function):
    """The layers that see one pixel. The hidden one is worked out twice, rather than stored."""

    @staticmethod
    def forward(context: Any, planes: Tensor, *layers: Tensor) -> Tensor:
        context.save_for_backward(planes, *layers)
        first, first_biases, second, biases, bypass = layers
        mixed = []
        for here in _stretches(planes):
            hidden = torch.addmm(first_biases, first, planes[:, here]).clamp_(0, CEILING)
            mixed.append(torch.addmm(biases, second, hidden).addmm_(bypass, planes[:, here]))
        return torch.cat(mixed, 1)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Any:
        planes, first, first_biases, second, _, bypass = context.saved_tensors
        slopes, sums = [], [torch.zeros_like(it) for it in context.saved_tensors[1:]]
        for here in _stretches(planes):
            inputs, outer = planes[:, here], gradient[:, here]
            hidden = torch.addmm(first_biases, first, inputs).clamp_(0, CEILING)
            inner = torch.ops.aten.threshold_backward(second.T @ outer, hidden, 0)
            sums[0].addmm_(inner, inputs.T)
            sums[1] += inner.sum(1, keepdim=True)
            sums[2].addmm_(outer, hidden.T)
            sums[3] += outer.sum(1, keepdim=True)
            sums[4].addmm_(outer, inputs.T)
            slopes.append((first.T @ inner).addmm_(bypass.T, outer))
        return torch.cat(slopes, 1), *sums


def _refined(planes: Tensor, matrix: Tensor, biases: Tensor) -> Tensor:
    padded = functional.pad(planes, (1, 1, 1, 1), "replicate")
    sums: Tensor = _Window.apply(padded.flatten(1), padded.shape[-1], matrix, biases)  # type: ignore[no-untyped-call]
    return planes + sums.view_as(padded)[..., 1:-1, 1:-1]


class _Window(torch.autograd.Function):
    """A 3x3 convolution over flattened planes, whose margins get values of no use."""

    @staticmethod
    def _taps(cells: Tensor, pitch: int, here: slice) -> Tensor:
        shape, strides = (len(cells), 3, 3, here.stop - here.start), (cells.shape[1], pitch, 1, 1)
        return cells.as_strided(shape, strides, cells.storage_offset() + here.start).flatten(0, 2)

    @staticmethod
    def forward(context: Any, cells: Tensor, pitch: int, matrix: Tensor, biases: Tensor) -> Tensor:
        context.save_for_backward(cells, matrix)
        context.pitch, margin = pitch, cells.new_zeros(len(cells), pitch + 1)
        inner = _stretches(cells[:, 2 * pitch + 2 :])
        sums = [torch.addmm(biases, matrix, _Window._taps(cells, pitch, here)) for here in inner]
        return torch.cat([margin, *sums, margin], 1)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Any:
        (cells, matrix), pitch, channels = context.saved_tensors, context.pitch, len(gradient)
        around = functional.pad(gradient, (pitch + 1, pitch + 1))
        turned = matrix.reshape(channels, channels, 9).flip(2).transpose(0, 1).flatten(1)
        slopes, sums = [], torch.zeros_like(turned)
        for here in _stretches(cells):
            taps = _Window._taps(around, pitch, here)
            slopes.append(turned @ taps)
            sums.addmm_(cells[:, here], taps.T)
        sums = sums.reshape(channels, channels, 9).flip(2).transpose(0, 1).flatten(1)
        return torch.cat(slopes, 1), None, sums, gradient.sum(1, keepdim=True)
