"""Muon, for a CUDA graph: PyTorch's own takes no tensor for its rate, and one matrix at a time."""

from collections import defaultdict

import torch

_MOMENTUM, _DECAY = 0.95, 0.05
_QUINTIC, _ITERATIONS = (3.4445, -4.775, 2.0315), 5  # which draws singular values towards one
_ADAM_SIZE = 0.2  # the root mean square of a step, so that one rate serves both optimisers


def _lying(matrix):
    return matrix.T if len(matrix) > matrix.shape[1] else matrix


class Muon:
    """Matrices of about one height share a stack. Its padding of zeros changes nothing."""

    def __init__(self, matrices, rate):
        groups, self._rate = defaultdict(list), rate
        for it in matrices:
            groups[-(-min(it.shape) // 64)].append(it)
        self._groups = [
            (its, its[0].new_zeros(2, len(its), *map(max, zip(*(_lying(it).shape for it in its)))))
            for its in groups.values()
        ]

    @torch.no_grad()
    def step(self):
        for matrices, (gradients, momentum) in self._groups:
            windows = [tuple(map(slice, _lying(it).shape)) for it in matrices]
            for it, sheet, window in zip(matrices, gradients, windows):
                sheet[window] = 0 if it.grad is None else _lying(it.grad)
            x = gradients.lerp(momentum.lerp_(gradients, 1 - _MOMENTUM), _MOMENTUM)
            x = x / (x.norm(dim=(1, 2), keepdim=True) + 1e-12)
            x = x.bfloat16() if x.is_cuda else x
            for _ in range(_ITERATIONS):
                gram = x @ x.mT
                terms = torch.baddbmm(gram, gram, gram, beta=_QUINTIC[1], alpha=_QUINTIC[2])
                x = torch.baddbmm(x, terms, x, beta=_QUINTIC[0])
            for it, sheet, window in zip(matrices, x.float() * self._rate, windows):
                if it.grad is not None:
                    _lying(it).sub_(sheet[window], alpha=_ADAM_SIZE * max(it.shape) ** 0.5)
            if moved := [it for it in matrices if it.grad is not None]:
                torch._foreach_mul_(moved, 1 - _DECAY * self._rate)
