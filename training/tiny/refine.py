"""Trains the synthesis alone, so that streams keep their latents. export.py makes the bundle.

python training/tiny/refine.py photos.tar weights.npz vgg16.safetensors refined [--device cuda]

It trains the sketch, then the picture, and then a branch for each weight of the perceptual term.
The branch of weight 1.2 is written to refined-1.2.npz.
"""

import argparse
import time
from functools import partial

import network
import numpy as np
import torch
from losses import Perceptual, squared_error, variation
from operations import Operations, Optimizer, random_weights, replayed
from photos import Photos
from torch.nn import functional

from boundpack.tiny.stages import stage_masks

_SKETCH_SHARE, _PICTURE_SHARE = 0.22, 0.14  # of the time; the branches have the rest
_PLAIN_BRANCH = 0.35  # of another's time, since it runs no VGG
_WARM_STEPS, _STEPS_BETWEEN_LOOKS, _SAVED_EVERY = 60, 10, 20  # the last in seconds
_EDGES, _RIPPLES, _COLOR = 0.4, 0.05, 0.3  # the weights of the lesser terms
_LEAST_ERROR, _LEAST_DISTANCE = 3e-4, 0.02  # or the logs would heed only the plainest photos
_GREY_SPREAD = 3 / 127.5
_MAX_SHRINKING = 0.12  # a sender's search leaves more zeros than rounding does
_REPORTED_RATES = 1, 6, 11


def halved(images):
    return functional.avg_pool2d(images, 2)


@torch.no_grad()
def latents_of(ops, images, masks, shrinking):
    """As a receiver has them."""
    latent, hyper = network.analysis(ops, images)
    step, hyper_step = ops.dial("log_step").exp(), ops.dial("hyper_log_step").exp()
    features = network.hyper_features(ops, (hyper / hyper_step).round() * hyper_step)
    known = torch.zeros_like(latent, dtype=torch.float32)
    for stage, mask in enumerate(masks):
        means, _ = network.prediction(ops, stage, features, known)
        own = (latent.float() - means) / step
        known = torch.where(mask, means + (own - own.sign() * shrinking).round() * step, known)
    return known


class Refinery:
    def __init__(self, arguments):
        self._arguments, self._device = arguments, (device := torch.device(arguments.device))
        self._photos = Photos(arguments.photos, device)
        self._perceptual = Perceptual(arguments.vgg, device)
        first = random_weights() | dict(np.load(arguments.start))
        self._weights = {name: torch.as_tensor(it).to(device) for name, it in first.items()}
        self.learning = {n: it for n, it in self._weights.items() if n.startswith("synthesis")}
        self._optimizer = Optimizer(it.requires_grad_() for it in self.learning.values())
        shape = network.LATENT, network.GRID, network.GRID
        self._masks = torch.from_numpy(stage_masks(shape)).to(device)
        self._figures = torch.zeros(4, device=device)

    def _autocast(self):
        return torch.autocast(self._device.type, torch.bfloat16, cache_enabled=False)

    def _decoded(self, photos):
        """The operations, the trunk's features, and the loss of the guess at which are grey."""
        count = len(photos)
        draws = torch.rand(2, count, device=self._device)
        rates = (torch.arange(count, device=self._device) + draws[0]) * network.RATES / count
        ops = Operations(self._weights, rates.long().clamp(max=network.RATES - 1))
        latents = latents_of(ops, photos, self._masks, draws[1].view(-1, 1, 1, 1) * _MAX_SHRINKING)
        has_color = (photos.amax(1) - photos.amin(1)).amax((1, 2)) > _GREY_SPREAD
        odds = network.color_odds(ops, latents)
        surprise = functional.softplus(torch.where(has_color, -odds, odds))
        return ops, network.trunk(ops, latents), surprise

    def _descend(self, loss, *figures):
        self._optimizer.descend(loss.mean())
        self._figures[: len(figures)] += torch.stack(figures).detach().mean(1)

    def sketch_step(self):
        photos = self._photos.batch(2 * self._arguments.batch)
        with self._autocast():
            ops, features, surprise = self._decoded(photos)
            sketches = network.sketch(ops, features).float()
        loss = (squared_error(sketches, photos) + _LEAST_ERROR).log()
        self._descend(loss + _COLOR * surprise, loss, surprise)

    def picture_step(self, perceptual):
        photos = self._photos.batch(self._arguments.batch, 2 * network.SIDE)
        with self._autocast():
            ops, features, surprise = self._decoded(small_photos := halved(photos))
            pictures, sketches = network.picture(ops, features), network.sketch(ops, features)
        small = halved(pictures := pictures.float().contiguous())
        error = squared_error(pictures, photos) + _LEAST_ERROR
        edges = variation(small - small_photos) + variation(halved(small - small_photos))
        unlikeness = squared_error(sketches.float(), small.detach()) / error.detach()
        loss = error.log() + unlikeness + _COLOR * surprise + _EDGES * (edges + 1e-3).log()
        loss = loss + _RIPPLES * variation(small) * error.detach().rsqrt()
        figures = [error.log(), surprise, unlikeness]
        if perceptual:
            figures.append(distance := self._perceptual(pictures, photos))
            loss = loss + perceptual * (distance + _LEAST_DISTANCE).log()
        self._descend(loss, *figures)

    @torch.no_grad()
    def report(self):
        """The PSNR of the held-out photos at a few rates, without a sender's search."""
        rates = torch.tensor(_REPORTED_RATES, device=self._device)
        ops, found = Operations(self._weights, rates), []
        torch.backends.cudnn.benchmark = False  # not worth it for so few photos
        for photo in self._photos.held_out():
            latents = latents_of(ops, halved(photo).expand(len(rates), -1, -1, -1), self._masks, 0)
            pictures = network.picture(ops, network.trunk(ops, latents)).clamp(-1, 1)
            found.append(-10 * (squared_error(pictures, photo) / 4).log10())
        if found:
            print("held out, in dB:", torch.stack(found).mean(0).cpu().numpy().round(3), flush=True)

    def run(self, name, step, end, paces):
        """Until the time `end`, while the pace goes from one share of the full rate to another."""
        self._optimizer.pace.zero_()
        torch.backends.cudnn.benchmark = True
        run = step if self._arguments.eager else replayed(step, self._device)
        start = saved = time.monotonic()
        steps = reported = 0
        self._figures.zero_()
        while (now := time.monotonic()) < end:
            share = np.interp(now, (start, end), paces) * min((steps + 1) / _WARM_STEPS, 1)
            self._optimizer.pace.fill_(self._arguments.rate * share)
            for _ in range(_STEPS_BETWEEN_LOOKS):
                run()
            steps += _STEPS_BETWEEN_LOOKS
            figures = self._figures.cpu().numpy() / (steps - reported)  # which waits for the device
            if not np.isfinite(figures).all():
                raise FloatingPointError(f"the loss of {name} is not finite")
            if (now := time.monotonic()) > min(saved + _SAVED_EVERY, end):
                print(f"{name}: {steps} steps, {now - start:.0f} s: {figures.round(4)}", flush=True)
                arrays = {n: it.detach().cpu().numpy() for n, it in self.learning.items()}
                np.savez(f"{self._arguments.out}-{name}.npz", **arrays)
                saved, reported = now, steps
                self._figures.zero_()


def refine(arguments):
    end = time.monotonic() + arguments.seconds
    torch.manual_seed(arguments.seed)
    torch.set_flush_denormal(True)
    refinery = Refinery(arguments)

    def after(share):
        """The time when that share of what is left has passed."""
        return end - (end - time.monotonic()) * (1 - share)

    refinery.run("trunk", refinery.sketch_step, after(_SKETCH_SHARE), (1, 0.8))
    share = _PICTURE_SHARE / (1 - _SKETCH_SHARE)
    refinery.run("trunk", partial(refinery.picture_step, 0), after(share), (0.8, 0.6))
    refinery.report()
    common = [it.detach().clone() for it in refinery.learning.values()]
    shares = [1 if it else _PLAIN_BRANCH for it in arguments.perceptual]
    for number, weight in enumerate(arguments.perceptual):
        for it, kept in zip(refinery.learning.values(), common):
            it.detach().copy_(kept)
        step, share = partial(refinery.picture_step, weight), shares[number] / sum(shares[number:])
        refinery.run(f"{weight:g}", step, after(share), (0.6, 0))
        refinery.report()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("photos", help="A tar file of WebP photographs.")
    parser.add_argument("start", help="Weights from train.py or recover.py.")
    parser.add_argument("vgg", help="model.safetensors of timm/vgg16.tv_in1k, on Hugging Face.")
    parser.add_argument("out", help="The start of the results' names.")
    parser.add_argument("--perceptual", type=float, nargs="+", default=[0, 0.4, 1.2])
    parser.add_argument("--seconds", type=float, default=400)
    parser.add_argument("--batch", type=int, default=32)
    parser.add_argument("--rate", type=float, default=1e-3, help="Of learning.")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--eager", action="store_true", help="Without CUDA graphs.")
    parser.add_argument("--seed", type=int, default=0)
    refine(parser.parse_args())
