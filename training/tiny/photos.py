"""Random views of the training photographs."""

import io
import tarfile

import numpy as np
from network import SIDE
from PIL import Image, ImageEnhance

# How often a photograph is drawn, by the start of its name. Flowers and fish are most of the set.
_WEIGHTS = {"flower": 1, "oi": 2}
_OTHER_WEIGHT = 6
_HELD_OUT = "gb82"  # for the benchmark


class Photos:
    def __init__(self, archive, seed):
        with tarfile.open(archive) as tar:
            found = {
                name: Image.open(io.BytesIO(tar.extractfile(it).read())).convert("RGB")
                for it in tar
                if (name := it.name.rpartition("/")[2]).endswith(".webp")
                and not name.startswith(_HELD_OUT)
            }
        self._images = [found[name] for name in sorted(found)]
        weights = [_WEIGHTS.get(name.partition("_")[0], _OTHER_WEIGHT) for name in sorted(found)]
        self._chances, self._random = np.divide(weights, sum(weights)), np.random.default_rng(seed)

    def batch(self, count):
        """uint8, of shape (count, SIDE, SIDE, 3)."""
        chosen = self._random.choice(len(self._images), count, p=self._chances)
        return np.stack([self._view(self._images[it]) for it in chosen])

    def _view(self, image):
        random = self._random
        side = min(image.size) * random.uniform(0.55, 1.15)
        width, height = (min(side * random.uniform(0.85, 1.3), it) for it in image.size)
        left, top = random.uniform(0, image.width - width), random.uniform(0, image.height - height)
        box = left, top, min(left + width, image.width), min(top + height, image.height)
        view = image.resize((SIDE, SIDE), Image.Resampling.LANCZOS, box)
        pixels = np.asarray(ImageEnhance.Color(view).enhance(random.uniform(0.35, 1.1)))
        if random.random() < 0.5:
            pixels = pixels[:, ::-1]
        if random.random() < 0.3:
            pixels = np.rot90(pixels, random.integers(1, 4))
        if random.random() < 0.2:
            pixels = pixels[..., random.permutation(3)]
        return 255 - pixels if random.random() < 0.1 else pixels
