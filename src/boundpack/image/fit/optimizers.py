"""Optimisers whose steps touch only fixed tensors, so that a CUDA graph can replay them."""

import torch
from torch import Tensor


class Adam:
    def __init__(self, like: Tensor, decays: tuple[float, float], floor: float) -> None:
        self.decays, self._floor = decays, floor
        self.mean, self.square = torch.zeros_like(like), torch.zeros_like(like)
        self._steps = like.new_zeros(())

    def scaled(self, mean: Tensor, gradient: Tensor) -> Tensor:
        """The step for a running mean, given the newest gradient in the same basis."""
        self._steps += 1
        self.square.lerp_(gradient * gradient, 1 - self.decays[1])
        first, second = (1 - decay**self._steps for decay in self.decays)
        step: Tensor = mean / (self.square.sqrt() + self._floor) * (second.sqrt() / first)
        return step

    def step(self, gradient: Tensor) -> Tensor:
        return self.scaled(self.mean.lerp_(gradient, 1 - self.decays[0]), gradient)


class Soap:
    """Adam in the eigenbasis of each matrix's gradients, for a stack of matrices."""

    def __init__(self, like: Tensor) -> None:
        self._adam = Adam(like, (0.95, 0.95), 1e-9)
        count, rows, columns = like.shape
        self._covariances = [like.new_zeros(count, n, n) for n in (rows, columns)]
        self._bases = [
            torch.eye(n, device=like.device).repeat(count, 1, 1) for n in (rows, columns)
        ]

    def step(self, gradient: Tensor) -> Tensor:
        (left, right), adam = self._bases, self._adam
        self._covariances[0].lerp_(gradient @ gradient.mT, 0.05)
        self._covariances[1].lerp_(gradient.mT @ gradient, 0.05)
        both = (
            left.mT @ torch.stack([adam.mean.lerp_(gradient, 1 - adam.decays[0]), gradient]) @ right
        )
        return left @ adam.scaled(*both) @ right.mT

    def refresh(self) -> None:
        """Outside any graph, and on the CPU, where such small matrices are quicker."""
        turns = []
        for covariance, basis in zip(self._covariances, self._bases):
            fresh = (
                torch.linalg.eigh(covariance.cpu().double()).eigenvectors.float().to(basis.device)
            )
            turns.append((fresh.mT @ basis).square())
            basis.copy_(fresh)
        self._adam.square.copy_(turns[0] @ self._adam.square @ turns[1].mT)
