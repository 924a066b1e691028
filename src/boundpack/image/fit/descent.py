"""Gradient descent on the latents of some tiles, and on the networks until they are frozen."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..model import MAX_LATENT, Shorts
from . import rate, synthesis
from .canvas import Canvas
from .networks import Networks, Weights
from .optimizers import Adam, Soap

_LATENT_RATE, _NETWORK_RATE = 0.3, 0.01
_BRISK_STEPS = 1000  # after these the networks slow down, or long fits would drift
_DECAYS = 0.5, 0.97  # with more momentum, latents jitter and cost more bits
_FLOOR_BITS = 2  # a latent whose slope is worth fewer moves at less than the full pace
MAX_NORM = 0.1  # of the networks' gradient


class Estimate(NamedTuple):
    mse: float  # of colours from 0 to 1
    bits: float


def pace_at(done: float) -> float:
    return 0.001 + 0.999 * (1 + math.cos(math.pi * done)) / 2


class Descent:
    stride = 10  # steps between refreshes of the networks' optimiser

    def __init__(self, networks: Networks, target: Tensor, shown: Tensor, seed: int) -> None:
        """`target` has shape (channels, tiles, height, width), and `shown` is 0 in its padding."""
        self._networks, self._target, self._shown = networks, target, shown
        self.pixels, device = float(shown.sum()), target.device
        self._canvas = Canvas((target.shape[2], target.shape[3]))
        self._depths = self._canvas.depths().repeat(target.shape[1], 1, 1).to(device)
        self._mask = self._depths.sign()
        self._latents = torch.zeros_like(self._mask, requires_grad=True)
        self._adam, self._soap = Adam(self._mask, _DECAYS), Soap(networks.mask)
        self._random = torch.Generator(device).manual_seed(seed)
        self._dials = torch.zeros(5, device=device)
        self._frozen: Weights | None = None
        self._steps, self._network_rate = 0, _NETWORK_RATE

    def _state(self) -> list[Tensor]:
        adams, soap = (self._adam, self._soap.adam), self._soap
        moments = [it for adam in adams for it in (adam.mean, adam.square, adam.steps)]
        return [self._latents, self._networks.table, *moments, *soap.covariances, *soap.bases]

    def snapshot(self) -> list[Tensor]:
        return [it.detach().clone() for it in self._state()]

    @torch.no_grad()
    def retreat(self, snapshot: list[Tensor]) -> None:
        """Goes back to that state, and on from there with more care."""
        for tensor, saved in zip(self._state(), snapshot):
            tensor.copy_(saved)
        self._network_rate /= 2

    def freeze(self, weights: Weights) -> None:
        self._frozen = weights

    def advance(self, steps: int, done: float, rate_weight: float) -> None:
        """`done`, from 0 to 1, is how far the annealing has come."""
        self._steps += steps
        pace, slowing = pace_at(done), math.sqrt(min(_BRISK_STEPS / self._steps, 1))
        softening = 0.35 - 0.27 * done, 0.19 - 0.02 * done  # temperature and noise
        dials = *softening, _LATENT_RATE * pace, self._network_rate * slowing * pace, rate_weight
        self._dials.copy_(torch.tensor(dials))
        self._adam.floor.fill_(_FLOOR_BITS * rate_weight)
        for _ in range(steps):
            self._step()
        if self._frozen is None:
            self._soap.refresh()

    def _costs(self, weights: Weights, sheets: Tensor) -> tuple[Tensor, Tensor]:
        shape, grids = self._networks.architecture, self._canvas.grids(sheets)
        colors = synthesis.colors(shape, weights, grids)
        # The decoder clips, so overshooting black or white costs nothing.
        errors = synthesis.clamped(colors, 0, 1) - self._target
        mse = (errors.square() * self._shown).sum() / (self.pixels * len(colors))
        return mse, rate.bits(shape, weights, self._canvas, sheets, grids, self._depths)

    def _step(self) -> None:
        temperature, noise, latent_pace, network_pace, rate_weight = self._dials
        networks, latents = self._networks, self._latents
        jitter = torch.randn(latents.shape, generator=self._random, device=latents.device) * noise
        sheets = _soft_round(_soft_round(latents, temperature) + jitter, temperature) * self._mask
        mse, bits = self._costs(self._frozen or networks.weights(), sheets)
        fitted = [latents] if self._frozen else [latents, networks.table]
        gradients = torch.autograd.grad(mse + rate_weight * bits / self.pixels, fitted)
        with torch.no_grad():
            latents -= self._adam.step(gradients[0] * self.pixels) * latent_pace
            latents.clamp_(-MAX_LATENT, MAX_LATENT)
            for gradient in gradients[1:]:
                gradient *= (MAX_NORM / (gradient.norm() + 1e-12)).clamp(max=1)
                networks.table -= self._soap.step(gradient) * networks.mask * network_pace

    @torch.no_grad()
    def estimate(self, weights: Weights | None = None) -> Estimate:
        """With the latents rounded."""
        weights = weights or self._frozen or self._networks.weights()
        return Estimate(*map(float, self._costs(weights, self._latents.round())))

    @torch.no_grad()
    def rounded(self) -> list[list[Shorts]]:
        """Each tile's grids."""
        sheets = self._latents.round().cpu().numpy()
        return [[np.array(it[box], np.int16) for box in self._canvas.boxes] for it in sheets]


def _soft_round(values: Tensor, temperature: Tensor) -> Tensor:
    middles = values.detach().floor() + 0.5
    return middles + torch.tanh((values - middles) / temperature) * (
        0.5 / torch.tanh(0.5 / temperature)
    )
