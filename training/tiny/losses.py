"""How unlike a photo its picture looks. Each function gives a number for each of a batch."""

import torch
from safetensors.torch import load_file
from torch.nn import functional

_IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)  # the means and deviations of colours
_STAGES = (0, 2), (5, 7), (10, 12, 14), (17, 19, 21)  # VGG-16's convolutions, between its poolings
_VIEW_SIDE, _LEAST_VIEW = 256, 0.6


def _mean(x):
    return x.mean((1, 2, 3))


def squared_error(pictures, photos):
    return _mean((pictures - photos).square())


def variation(x):
    """The mean step between neighbours. A faint ripple adds far more to it than to a square."""
    return _mean(x.diff(dim=2).abs()) + _mean(x.diff(dim=3).abs())


class Perceptual:
    """The cosine distance between features of VGG-16, read from a safetensors file."""

    def __init__(self, path, device):
        stored = load_file(path)
        self._layers = {
            number: (
                stored[f"features.{number}.weight"].to(
                    device, torch.bfloat16, memory_format=torch.channels_last
                ),
                stored[f"features.{number}.bias"].to(device, torch.bfloat16),
            )
            for stage in _STAGES
            for number in stage
        }
        self._means, self._deviations = torch.tensor(_IMAGENET, device=device)[..., None, None]
        self._ruler = (torch.arange(_VIEW_SIDE, device=device) * 2 + 1) / _VIEW_SIDE - 1

    def _features(self, images, grid):
        x = functional.grid_sample(images, grid, "bilinear", "border", align_corners=False)
        x = ((x + 1) / 2 - self._means) / self._deviations
        x = x.to(torch.bfloat16, memory_format=torch.channels_last)
        for depth, stage in enumerate(_STAGES):
            x = functional.max_pool2d(x, 2) if depth else x
            for number in stage:
                x = functional.conv2d(x, *self._layers[number], padding=1).relu_()
            if depth:  # the first stage would ask for grain
                yield x

    def __call__(self, pictures, photos):
        # Each is seen at a random place and size, or VGG's own strides would leave a pattern.
        reaches = photos.new_empty(len(photos), 1, 1).uniform_(_LEAST_VIEW, 1)
        middles = photos.new_empty(len(photos), 2, 1).uniform_(-1, 1) * (1 - reaches)
        x, y = (middles + reaches * self._ruler).unbind(1)
        grid = torch.stack(torch.broadcast_tensors(x[:, None], y[:, :, None]), -1)
        distances = []
        for ours, theirs in zip(self._features(pictures, grid), self._features(photos, grid)):
            pairs = (ours, theirs), (ours, ours), (theirs, theirs)
            dot, *squares = ((a * b).sum(1, True, dtype=torch.float32) + 1 for a, b in pairs)
            distances.append(1 - _mean(dot * (squares[0] * squares[1]).rsqrt()))
        return sum(distances) / len(distances)
