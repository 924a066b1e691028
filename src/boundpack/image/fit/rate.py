"""The bits that the autoregressive network would spend on some latents."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from ..model import GRIDS, LATENT_BITS, MAIN, PEAK, SCALES, Architecture
from .canvas import Canvas
from .networks import Weights

_CPU_CELLS = 1 << 14  # at a time, so that the layers stay in the cache
MIN_CHANCE, MAX_SCALE = 2.0**-18, (SCALES - 1) / 8
CEILING = PEAK / (1 << LATENT_BITS)


def bits(
    shape: Architecture,
    weights: Weights,
    canvas: Canvas,
    sheets: Tensor,
    grids: Sequence[Tensor],
    depths: Tensor,
) -> Tensor:
    width = shape.contexts + shape.features
    same = torch.eye(width, device=sheets.device)
    layers = [
        it
        for number in range(shape.arm_depth)
        for it in (weights[f"arm{number}"][0] + same, weights[f"arm{number}"][1])
    ]
    layers += [*weights["arm_out"], weights["arm_bypass"][0]]
    features = _features(shape, weights, canvas, grids)
    needed = torch.is_grad_enabled()
    total: Tensor = _Bits.apply(  # type: ignore[no-untyped-call]
        canvas.neighbours(shape.contexts),
        depths.flatten(),
        needed,
        sheets.flatten(),
        features,
        *layers,
    )
    return total


def _features(
    shape: Architecture, weights: Weights, canvas: Canvas, grids: Sequence[Tensor]
) -> Tensor:
    """A row for each, over the flattened sheets."""
    height, width = canvas.shape
    half = grids[0].new_zeros(shape.features, len(grids[0]), height // 2, width // 2)
    stack = grids[0][None]
    for number in range(1, MAIN[0] if shape.features else 0):
        if GRIDS[number].level < GRIDS[number - 1].level:
            stack = _doubled(stack)[:, :, : grids[number].shape[1], : grids[number].shape[2]]
        stack = torch.cat([stack, grids[number][None]])
        if (level := GRIDS[number + 1].level) < shape.featured_levels:
            matrix, biases = weights[f"features{level}"]
            made = torch.addmm(biases, matrix, stack.flatten(1)).view(-1, *stack.shape[1:])
            top, left = (side.start // 2 for side in canvas.boxes[number + 1])
            half[:, :, top : top + made.shape[2], left : left + made.shape[3]] = made
    return (
        _doubled(half).flatten(1)
        if shape.features
        else half.new_zeros(0, len(grids[0]) * height * width)
    )


def _doubled(planes: Tensor) -> Tensor:
    doubled: Tensor = functional.interpolate(planes, scale_factor=2)
    return doubled


class _Bits(torch.autograd.Function):
    """Takes the gradients on the way forward, a stretch at a time, and by hand."""

    @staticmethod
    def forward(
        context: Any,
        neighbours: list[tuple[int, int]],
        depths: Tensor,
        needed: bool,
        cells: Tensor,
        features: Tensor,
        *layers: Tensor,
    ) -> Tensor:
        gradients = [torch.zeros_like(it) for it in (cells, features, *layers)] if needed else []
        ups, distances = zip(*neighbours)
        # A strip's top rows see zeros above them. A fit that ignores this pays threefold there.
        tops = ((depths > 0) & (depths <= max(ups))).nonzero()[:, 0]
        seen = depths.new_tensor(ups)[:, None] < depths[tops]
        first, total = max(distances), cells.new_zeros(())
        stretch = len(cells) if cells.is_cuda else _CPU_CELLS
        for start in range(first, len(cells), stretch):
            here = slice(start, stop := min(start + stretch, len(cells)))
            near = [slice(start - back, stop - back) for back in distances]
            stages = [torch.cat([*(cells[None, it] for it in near), features[:, here]])]
            own = slice(*torch.searchsorted(tops, tops.new_tensor([start, stop])).tolist())
            edge = slice(len(near)), tops[own] - start
            stages[0][edge] *= seen[:, own]
            for matrix, biases in zip(layers[:-3:2], layers[1:-3:2]):
                stages.append(torch.addmm(biases, matrix, stages[-1]).clamp_(0, CEILING))
            outputs = torch.addmm(layers[-2], layers[-3], stages[-1]).addmm_(layers[-1], stages[0])
            errors, mask = cells[here] - outputs[0], depths[here].sign()
            cost, slopes = _laplace(errors, outputs[1], mask, needed)
            total += cost
            if not needed:
                continue
            gradients[0][here] -= slopes[0]
            gradients[-1].addmm_(slopes, stages[0].T)
            back = slopes
            for number in reversed(range(len(stages))):
                gradients[2 + 2 * number].addmm_(back, stages[number].T)
                gradients[3 + 2 * number] += back.sum(1, keepdim=True)
                back = layers[2 * number].T @ back
                if number:
                    back = torch.ops.aten.threshold_backward(back, stages[number], 0)
            back.addmm_(layers[-1].T, slopes)
            back[edge] *= seen[:, own]
            for row, place in zip(back, near):
                gradients[0][place] += row
            gradients[1][:, here] = back[len(near) :]
        context.gradients = gradients
        return total

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Any:
        return None, None, None, *(it.mul_(gradient) for it in context.gradients)


def _laplace(errors: Tensor, scales: Tensor, mask: Tensor, needed: bool) -> tuple[Tensor, Tensor]:
    """The bits, and their slopes along the mean and the log of the scale."""
    clamped = scales.clamp(0, MAX_SCALE)
    sharpness, distances = torch.exp(5 - clamped), errors.abs()
    inner, outer = (distances - 0.5) * sharpness, (distances + 0.5) * sharpness
    # The limit keeps subnormal numbers, which are slow, out of the tails.
    near, far = (torch.exp(-it.clamp(max=30)) * 0.5 for it in (inner.abs(), outer))
    chances = (torch.where(inner < 0, 1 - near, near) - far).clamp_(min=MIN_CHANCE)
    cost = -torch.dot(chances.log2(), mask)
    if not needed:
        return cost, cost
    weights = mask / (chances * math.log(2))
    along_mean = (far - near) * sharpness * errors.sign()
    along_scale = far * outer - near * inner
    # At a limit, a scale may still move back inside.
    along_scale *= (clamped - scales) * along_scale <= 0
    return cost, torch.stack([along_mean, along_scale]) * weights
