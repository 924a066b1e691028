"""The weights as the kernels read them, and their slopes."""

import torch
from torch import Tensor

from ..networks import Networks, Weights


class Table:
    """Laid out as the networks' own, but with the gains applied."""

    def __init__(self, networks: Networks) -> None:
        self._numbers = {name: number for number, name in enumerate(networks.shapes)}
        self.weights = networks.table.detach() * networks.gains
        self.slopes = torch.zeros_like(self.weights)
        self.sheet, self.pitch, _ = self.weights.stride()

    def __getitem__(self, name: str) -> tuple[Tensor, Tensor]:
        """A layer's weights and slopes."""
        return self.weights[self._numbers[name]], self.slopes[self._numbers[name]]

    def set(self, weights: Weights) -> None:
        for name, (matrix, biases) in weights.items():
            sheet = self[name][0][: len(matrix)]
            sheet[:, : matrix.shape[1]], sheet[:, -1:] = matrix, biases
