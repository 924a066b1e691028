"""Random views of the training photographs, made on the device that trains."""

import io
import tarfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from network import SIDE
from PIL import Image
from torch.nn import functional

# How often a photograph is drawn, by the start of its name. Flowers and fish are most of the set.
_WEIGHTS = {"flower": 1, "oi": 2}
_OTHER_WEIGHT = 5
_HELD_OUT = "gb82"  # for the benchmark
_STORED = 2 * SIDE  # each is kept as a square of this side


def _squeezed(file):
    image = Image.open(io.BytesIO(file)).convert("RGB")
    square = np.asarray(image.resize((_STORED, _STORED), Image.Resampling.LANCZOS))
    return square, [min(image.size) / it for it in image.size]


class Photos:
    def __init__(self, archive, device):
        with tarfile.open(archive) as tar:
            files = {
                name: tar.extractfile(it).read()
                for it in tar
                if (name := it.name.rpartition("/")[2]).endswith(".webp")
            }
        held_out = [files.pop(it) for it in sorted(files) if it.startswith(_HELD_OUT)]
        with ThreadPoolExecutor() as pool:
            self._held_out = [square for square, _ in pool.map(_squeezed, held_out)]
            squares, shares = zip(*pool.map(_squeezed, map(files.get, sorted(files))))
        self._device, self._pixels = device, torch.from_numpy(np.stack(squares)).to(device)
        self._shares = torch.tensor(shares, device=device)  # of each side, that a square spans
        weights = [_WEIGHTS.get(name.partition("_")[0], _OTHER_WEIGHT) for name in sorted(files)]
        self._lots = torch.tensor(np.repeat(range(len(weights)), weights), device=device)

    def held_out(self):
        """Each as a batch of one, at 512 x 512."""
        for it in self._held_out:
            yield torch.tensor(it, device=self._device).permute(2, 0, 1)[None] / 127.5 - 1

    def _between(self, low, high, *shape):
        return torch.empty(shape, device=self._device).uniform_(low, high)

    def _sometimes(self, chance, changed, unchanged):
        draws = self._between(0, 1, len(changed), *[1] * (changed.ndim - 1))
        return torch.where(draws < chance, changed, unchanged)

    def batch(self, count, side=SIDE):
        """Of shape (count, 3, side, side), from -1 to 1. The set is small, so it varies a lot."""
        ruler = (torch.arange(side, device=self._device) * 2 + 1) / side - 1
        views = self._recolored(self._cropped(count, ruler))
        # A box of another photo gives the straight edges that buildings have, and flowers lack.
        middles, reaches = self._between(-1, 1, 2, count, 1), self._between(0.2, 1.2, 2, count, 1)
        rows, columns = (ruler - middles).abs() < reaches
        boxes = self._sometimes(0.3, rows, torch.zeros_like(rows))[:, :, None] & columns[:, None]
        views = torch.where(boxes[:, None], views.roll(1, 0), views)
        return self._sometimes(0.15, views.mean(1, keepdim=True), views)

    def _cropped(self, count, ruler):
        chosen = self._lots[torch.randint(len(self._lots), (count,), device=self._device)]
        zoom = self._between(-0.5, 0.55, count, 1) + self._between(-0.15, 0.2, count, 2)
        zoom = self._sometimes(0.04, zoom - 2, zoom)  # as smooth as a sky
        reaches = self._shares[chosen] * zoom.exp()
        middles = self._between(-1, 1, count, 2) * (1 - reaches).abs()
        flipped = [self._sometimes(p, -it, it) for p, it in zip((0.5, 0.2), reaches.T)]
        reaches = torch.stack(flipped, 1)
        x, y = (middles[..., None] + reaches[..., None] * ruler).unbind(1)
        grid = torch.stack(torch.broadcast_tensors(x[:, None], y[:, :, None]), -1)
        grid = self._sometimes(0.25, grid.transpose(1, 2), grid)
        planes = self._pixels[chosen].permute(0, 3, 1, 2) / 127.5 - 1
        return functional.grid_sample(planes, grid, "bilinear", "reflection", align_corners=False)

    def _recolored(self, views):
        count, same = len(views), torch.eye(3, device=self._device)
        mixed = self._sometimes(0.2, same[self._between(0, 1, count, 3).argsort()], same)
        matrix = (mixed - 1 / 3) * self._between(0.3, 1.2, count, 1, 1) + 1 / 3
        matrix = matrix * self._between(0.8, 1.25, count, 1, 1)
        matrix = self._sometimes(0.1, -matrix, matrix)
        tints = self._between(-0.05, 0.05, count, 3, 1)
        tints = self._sometimes(0.5, tints, tints * 0) + self._between(-0.12, 0.12, count, 1, 1)
        return torch.baddbmm(tints, matrix, views.flatten(2)).clamp(-1, 1).view_as(views)
