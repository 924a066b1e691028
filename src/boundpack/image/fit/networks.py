"""The model in floats. All its layers are windows of one tensor, for the optimiser's sake."""

import torch
from torch import Tensor

from ..model import LEVELS, Architecture, has_bias

Weights = dict[str, tuple[Tensor, Tensor]]  # each layer's matrix, and its biases as a column

_BICUBIC = (0.8789, 0.2617, -0.1055, -0.0352)
# The colour that each grid starts out adding: the finest hold luma, and chroma can be coarse.
_LUMA, _WARMTH, _GREEN = (1, 1, 1), (1, 0, -1), (-0.6, 1, -0.6)
_HUES = (_LUMA, _LUMA, _WARMTH, _GREEN, _LUMA, _WARMTH, _LUMA)


class Networks:
    def __init__(self, architecture: Architecture, step: float, mean: Tensor, seed: int) -> None:
        """`step` is about the change of colour that one unit of a latent should make."""
        self.architecture, self.shapes = architecture, architecture.shapes()
        rows, columns = (max(sizes) for sizes in zip(*self.shapes.values()))
        start, mask, gains = torch.zeros(3, len(self.shapes), rows, columns + 1)
        random = torch.Generator().manual_seed(seed)
        for number, (name, (outputs, inputs)) in enumerate(self.shapes.items()):
            mask[number, :outputs, :inputs], mask[number, :outputs, -1] = 1, has_bias(name)
            gains[number] = mask[number]
            if name in ("hidden", "color_bypass"):  # their weights are small, and kept scaled up
                gains[number, :, :-1] *= 4 * step
            weights, biases = start[number, :outputs, :inputs], start[number, :outputs, -1]
            if name == "upsampling":
                weights[:] = torch.tensor(_BICUBIC)
            elif name == "prefilter":
                weights[:, 0] = 1
            elif name == "color_bypass":
                hues = torch.tensor(_HUES).T if outputs > 1 else torch.ones(1, LEVELS)
                weights[:] = hues / 4 * 0.65 ** torch.arange(LEVELS).clamp(max=3)
            elif name == "hidden" or name.startswith("features"):
                weights[:] = 0.15 * torch.randn(outputs, inputs, generator=random)
            elif name == "color":
                weights[:] = 0.03 * torch.randn(outputs, inputs, generator=random)
                biases[:] = mean
            elif name == "arm_out":
                biases[1] = 4  # a scale of 1 / e
        self.table, self.mask = start.to(mean.device).requires_grad_(), mask.to(mean.device)
        self.gains = gains.to(mean.device)

    def weights(self) -> Weights:
        return {
            name: (sheet[:outputs, :inputs], sheet[:outputs, -1:])
            for (name, (outputs, inputs)), sheet in zip(
                self.shapes.items(), self.table * self.gains
            )
        }
