"""Rounds the networks' weights, each layer as coarsely as pays."""

from collections.abc import Callable

import numpy as np
import torch

from ..._util.binary import Writer
from ..model import COLOR_BITS, LATENT_BITS, Architecture, Layer, Model, has_bias
from ..stream import write_layer
from .networks import Weights

_FINEST = 14  # bits of a weight's fraction


def _fraction_bits(name: str) -> tuple[int, int]:
    """Of a layer's inputs and outputs."""
    if name in ("hidden", "color_bypass"):
        return LATENT_BITS, COLOR_BITS
    return (COLOR_BITS, COLOR_BITS) if name.startswith(("color", "refine")) else (LATENT_BITS,) * 2


def _rounded(name: str, weights: Weights, bits: int) -> Layer | None:
    """With that many bits of fraction, or fewer if its sums could overflow."""
    matrix, biases = (it.detach().cpu().double().numpy() for it in weights[name])
    inner, outer = _fraction_bits(name)
    for exponent in range(min(bits, _FINEST), outer - inner - 1, -1):
        bias_bits = min(exponent + 1, 10, exponent + inner)
        whole = np.rint(matrix * 2**exponent), np.rint(biases[:, 0] * 2**bias_bits) * has_bias(name)
        if max(np.abs(it).max() for it in whole) < 1 << 15:
            shifts = exponent + inner - outer, (exponent + inner - bias_bits) * has_bias(name)
            layer = Layer(
                whole[0].astype(np.int32), shifts[0], whole[1].astype(np.int32), shifts[1]
            )
            if layer.fits(name):
                return layer
    return None


def as_floats(layers: dict[str, Layer], device: torch.device) -> Weights:
    found = {}
    for name, layer in layers.items():
        inner, outer = _fraction_bits(name)
        matrix = layer.weights / 2.0 ** (layer.shift + outer - inner)
        biases = layer.biases[:, None] / 2.0 ** (layer.shift + outer - layer.bias_shift)
        found[name] = (
            torch.tensor(matrix, dtype=torch.float32, device=device),
            torch.tensor(biases, dtype=torch.float32, device=device),
        )
    return found


def quantize(
    architecture: Architecture,
    weights: Weights,
    cost: Callable[[Weights, int], float],
    has_time: Callable[[], bool],
) -> Model:
    """`cost` weighs some weights, given the bits that they take in the stream."""
    device = weights["color"][0].device

    def judged(bits: dict[str, int]) -> tuple[float, dict[str, Layer]]:
        layers, writer = {}, Writer()
        for name in weights:
            if (layer := _rounded(name, weights, bits[name])) is None:
                return np.inf, {}
            layers[name] = layer
            write_layer(writer, name, layer)
        return cost(as_floats(layers, device), 8 * len(writer.data)), layers

    def usual(name: str) -> int:
        if name.startswith(("arm", "features")):
            return 6
        return 10 if name in ("hidden", "color_bypass") else 8

    bits = {name: usual(name) for name in weights}
    least, best = judged(bits)
    if not best:
        raise ValueError("the fit has diverged: try another seed")
    entropy = [name for name in weights if name.startswith(("arm", "features"))]
    by_size = sorted(weights, key=lambda name: -weights[name][0].numel())
    for group in (entropy, [it for it in weights if it not in entropy], *([it] for it in by_size)):
        for change in (-1, 1):
            moved = False
            while has_time():
                tried = bits | {name: bits[name] + change for name in group}
                if (result := judged(tried))[0] >= least:
                    break
                (least, best), bits, moved = result, tried, True
            if moved:
                break
    return Model(architecture, best)
