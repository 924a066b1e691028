"""The networks' operations in PyTorch, and the step that trains their weights."""

import math

import network
import torch
from muon import Muon
from torch.nn import functional


def random_weights():
    weights = {}
    for name, (outputs, inputs, side) in network.CONVOLUTIONS.items():
        is_small = name.endswith(("mix", "mean", "scale", "out", "sketch")) and "hyper" not in name
        spread = (0.05 if is_small else 0.8) / math.sqrt(inputs * side**2)
        phases = 4 if name.endswith("up") else 1  # which start alike
        rows = torch.randn(outputs // phases, inputs * side**2) * spread
        weights[name] = rows.repeat_interleave(phases, 0)
        weights[f"{name}.biases"] = torch.zeros(outputs)
    for name, (channels, *values) in network.DIALS.items():
        for part, value in zip(("level", "slope"), values):
            weights[f"{name}.{part}"] = torch.full((channels,), float(value))
    return weights


class _Blur(torch.autograd.Function):
    """By 1, 2, 1 along each axis, with the edges repeated. That is its own transpose."""

    @staticmethod
    def forward(_, x):
        x = x.contiguous(memory_format=torch.channels_last)
        return functional.avg_pool2d(functional.avg_pool2d(x, 2, 1, 1, False, False), 2, 1)

    backward = forward


class Operations:
    relu, silu = staticmethod(functional.relu), staticmethod(functional.silu)
    shuffle = staticmethod(functional.pixel_shuffle)
    unshuffle = staticmethod(functional.pixel_unshuffle)
    blur = staticmethod(_Blur.apply)

    def __init__(self, weights, rates):
        self._weights, self._rates = weights, (2 * rates / (network.RATES - 1) - 1)[:, None]

    def conv(self, name, x, stride=1):
        outputs, inputs, side = network.CONVOLUTIONS[name]
        kernel = self._weights[name].view(outputs, side, side, inputs).permute(0, 3, 1, 2)
        x = x.contiguous(memory_format=torch.channels_last)
        return functional.conv2d(x, kernel, self._weights[f"{name}.biases"], stride, side // 2)

    def mean(self, x):
        return x.float().mean((1, 2, 3))

    def dial(self, name):
        level, slope = self._weights[f"{name}.level"], self._weights[f"{name}.slope"]
        dial = (level + slope * self._rates)[..., None, None]
        return (
            dial
            if "log" in name or not torch.is_autocast_enabled(dial.device.type)
            else dial.bfloat16()
        )


class Optimizer:
    """Muon for matrices and Adam for vectors. `pace` is their rate of learning."""

    def __init__(self, weights):
        self._weights = list(weights)
        matrices, vectors = ([it for it in self._weights if it.ndim == n] for n in (2, 1))
        self.pace = pace = matrices[0].new_zeros(())
        self._muon = Muon(matrices, pace)
        self._adam = torch.optim.Adam(
            vectors, pace, (0.9, 0.99), fused=True, capturable=pace.is_cuda
        )

    def descend(self, loss):
        for it in self._weights:
            it.grad = None
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self._weights, 1, foreach=True)
        self._muon.step()
        self._adam.step()


def replayed(step, device):
    """A step is a thousand small launches, so on a GPU it becomes a graph."""
    if device.type != "cuda":
        return step
    with torch.cuda.stream(side := torch.cuda.Stream()):
        side.wait_stream(torch.cuda.default_stream())
        step()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph(), stream=side):
        step()
    return graph.replay
