"""Trains the packet codec's networks, on a CPU or a GPU. refine.py finishes their synthesis.

python training/tiny/train.py photos.tar weights.npz [--steps 50000] [--device cuda]
"""

import argparse
import math
import time
from functools import partial

import network
import numpy as np
import torch
from operations import Operations, Optimizer, random_weights, replayed
from photos import Photos
from torch.nn import functional

from boundpack.tiny.stages import stage_masks

_WARM_STEPS, _SAVED_EVERY = 200, 1000
_LATENT_SCALE = 2.8 / network.PATCH
# From here on the symbols are fixed, and the scales and the synthesis learn from rounded ones.
# Rounding gives the means no true gradient, and they would drift away.
_ROUNDED_FROM, _LEARNING_LAST = 0.92, ("scale", "synthesis")
_MIN_NOISY_LOG_SCALE = -6  # lower than the tables go, or noise would charge for unused latents


def first_weights(photos):
    """The analysis starts as a small correction to the principal components of blocks."""
    weights = random_weights()
    blocks = functional.pixel_unshuffle(photos.batch(300), network.PATCH).transpose(0, 1).flatten(1)
    basis = torch.linalg.eigh(blocks.cov().cpu()).eigenvectors.flip(1)[:, : network.LATENT]
    weights["analysis.linear"] = (basis.T * _LATENT_SCALE).contiguous()
    return weights


def bits_of(symbols, log_scales, least):
    # A scale below the limit may still rise.
    raised = log_scales + (least - log_scales).clamp(min=0).detach()
    raised = torch.where((log_scales < least) & (symbols.abs() < 0.5), raised.detach(), raised)
    sharpness, distances = torch.exp(-raised), symbols.abs()
    nats = functional.softplus((distances - 0.5) * sharpness)
    nats = nats + functional.softplus(-(distances + 0.5) * sharpness)
    return (nats - torch.log(-torch.expm1(-sharpness))).sum((1, 2, 3)) / math.log(2)


def costs(ops, images, masks, rounded):
    """Each image's bits and mean squared error."""

    def whole(symbols):
        return symbols + (symbols.round() - symbols).detach()

    def bits(symbols, log_scales):
        if rounded:
            return bits_of(symbols.round(), log_scales, network.MIN_LOG_SCALE)
        return bits_of(symbols + torch.rand_like(symbols) - 0.5, log_scales, _MIN_NOISY_LOG_SCALE)

    latent, hyper = network.analysis(ops, images)
    step, hyper_step = ops.dial("log_step").exp(), ops.dial("hyper_log_step").exp()
    hyper = hyper / hyper_step
    features = network.hyper_features(ops, whole(hyper) * hyper_step)
    known = symbols = log_scales = torch.zeros_like(latent, dtype=torch.float32)
    for stage, mask in enumerate(masks):
        means, scales = network.prediction(ops, stage, features, known)
        own = (latent.float() - means) / step
        known = torch.where(mask, means + whole(own) * step, known)
        symbols, log_scales = torch.where(mask, own, symbols), torch.where(mask, scales, log_scales)
    errors = (network.sketch(ops, network.trunk(ops, known)).float() - images) / 2
    total = bits(symbols, log_scales) + bits(hyper, ops.dial("hyper_log_scale").expand_as(hyper))
    return total, errors.square().mean((1, 2, 3))


def train(arguments):
    torch.manual_seed(arguments.seed)
    torch.set_flush_denormal(True)
    torch.backends.cudnn.benchmark = True
    photos = Photos(arguments.photos, device := torch.device(arguments.device))
    first = np.load(arguments.start) if arguments.start else first_weights(photos)
    weights = {name: torch.as_tensor(it).to(device).requires_grad_() for name, it in first.items()}
    optimizer, losses = Optimizer(weights.values()), torch.zeros((), device=device)
    shape = network.LATENT, network.GRID, network.GRID
    masks = torch.from_numpy(stage_masks(shape)).to(device)
    prices = torch.tensor(network.PRICES, dtype=torch.float32, device=device)
    places = torch.arange(count := arguments.batch, device=device)

    def step(rounded):
        images, draws = photos.batch(count), places + torch.rand(count, device=device)
        rates = (draws * network.RATES / count).long().clamp(max=network.RATES - 1)
        with torch.autocast(device.type, torch.bfloat16, cache_enabled=False):
            bits, mse = costs(Operations(weights, rates), images, masks, rounded)
        # By its log, every image and rate counts alike.
        loss = (bits + prices[rates] * mse + 300).log().mean()
        optimizer.descend(loss)
        losses.add_(loss.detach())

    start, turn = time.monotonic(), int(arguments.steps * _ROUNDED_FROM)
    for number in range(arguments.steps):
        share = min((number + 1) / _WARM_STEPS, 1, (1 - number / arguments.steps) / 0.8)
        optimizer.pace.fill_(arguments.rate * share)
        if number in (0, turn):
            for name, it in weights.items():
                it.requires_grad_(number < turn or any(word in name for word in _LEARNING_LAST))
            run = replayed(partial(step, number == turn), device)
        run()
        if (number + 1) % _SAVED_EVERY == 0 or number + 1 == arguments.steps:
            mean = float(losses) / (number % _SAVED_EVERY + 1)
            print(f"{number + 1} steps, {time.monotonic() - start:.0f} s: {mean:.4f}", flush=True)
            np.savez(arguments.out, **{n: it.detach().cpu().numpy() for n, it in weights.items()})
            losses.zero_()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("photos", help="A tar file of WebP photographs.")
    parser.add_argument("out")
    parser.add_argument("--start", help="Weights to go on from.")
    parser.add_argument("--steps", type=int, default=50_000)
    parser.add_argument("--batch", type=int, default=64)
    parser.add_argument("--rate", type=float, default=1e-3, help="Of learning.")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--seed", type=int, default=0)
    train(parser.parse_args())
