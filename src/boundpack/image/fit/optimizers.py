"""Optimisers whose steps touch only fixed tensors, so that a CUDA graph can replay them."""

import torch
from torch import Tensor

COVARIANCE_SHARE = 0.05  # of the newest gradient


class Adam:
    def __init__(self, like: Tensor, decays: tuple[float, float]) -> None:
        self.decays, self.floor = decays, like.new_full((), 1e-9)
        self.mean, self.square = torch.zeros_like(like), torch.zeros_like(like)
        self.steps = like.new_zeros(())

    def scaled(self, mean: Tensor, gradient: Tensor) -> Tensor:
        """The step for a running mean, given the newest gradient in the same basis."""
        self.steps += 1
        self.square.lerp_(gradient * gradient, 1 - self.decays[1])
        first, second = (1 - decay**self.steps for decay in self.decays)
        step: Tensor = mean / (self.square.sqrt() + self.floor) * (second.sqrt() / first)
        return step

    def step(self, gradient: Tensor) -> Tensor:
        return self.scaled(self.mean.lerp_(gradient, 1 - self.decays[0]), gradient)


class Soap:
    """Adam in the eigenbasis of each matrix's gradients, for a stack of matrices."""

    def __init__(self, like: Tensor) -> None:
        self.adam = Adam(like, (0.95, 0.95))
        count, rows, columns = like.shape
        self.covariances = [like.new_zeros(count, n, n) for n in (rows, columns)]
        self.bases = [torch.eye(n, device=like.device).repeat(count, 1, 1) for n in (rows, columns)]

    def step(self, gradient: Tensor) -> Tensor:
        (left, right), adam = self.bases, self.adam
        self.covariances[0].lerp_(gradient @ gradient.mT, COVARIANCE_SHARE)
        self.covariances[1].lerp_(gradient.mT @ gradient, COVARIANCE_SHARE)
        both = (
            left.mT @ torch.stack([adam.mean.lerp_(gradient, 1 - adam.decays[0]), gradient]) @ right
        )
        return left @ adam.scaled(*both) @ right.mT

    def refresh(self) -> None:
        """Outside any graph, and on the CPU, where such small matrices are quicker."""
        turns = []
        for covariance, basis in zip(self.covariances, self.bases):
            # A descent that has blown up must live to be taken back.
            finite = covariance.cpu().double().nan_to_num(0, 0, 0)
            fresh = torch.linalg.eigh(finite).eigenvectors.float().to(basis.device)
            turns.append((fresh.mT @ basis).square())
            basis.copy_(fresh)
        self.adam.square.copy_(turns[0] @ self.adam.square @ turns[1].mT)
