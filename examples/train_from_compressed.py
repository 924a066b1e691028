"""Trains a small network to step a flow forward, on frames that stay compressed in GPU memory.

python examples/train_from_compressed.py [--device cuda]
"""

import argparse

import numpy as np
import torch

import boundpack as bp

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
parser.add_argument("--steps", type=int, default=200)
arguments = parser.parse_args()
rng, side, batch_size = np.random.default_rng(0), 128, 32
torch.manual_seed(0)


def two_frames():
    """A random smooth field, and the same a moment later: carried along and diffused."""
    ky, kx = np.fft.fftfreq(side)[:, None], np.fft.rfftfreq(side)
    spectrum = np.fft.rfft2(rng.normal(size=(side, side))) * 6 * np.exp(-200 * (ky**2 + kx**2))
    step = np.exp(-2j * np.pi * (1.5 * kx + ky) - 20 * (ky**2 + kx**2))
    return np.fft.irfft2([spectrum, spectrum * step]).astype("float32")


blobs = [bp.compress(two_frames(), abs_error=0.005) for _ in range(256)]
samples = [bp.upload(blob, arguments.device) for blob in blobs]
print(f"{len(blobs) * 2 * side**2 * 4:,} bytes of frames are held in {sum(map(len, blobs)):,}")

model = torch.nn.Conv2d(1, 1, 7, padding=3, padding_mode="circular").to(arguments.device)
optimiser = torch.optim.Adam(model.parameters(), lr=0.01)
batch = torch.empty(batch_size, 2, side, side, device=arguments.device)

for step in range(arguments.steps):
    bp.decompress_many([samples[n] for n in rng.choice(len(samples), batch_size)], out=batch)
    loss = torch.nn.functional.mse_loss(model(batch[:, :1]), batch[:, 1:])
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()
    if step % 50 == 0 or step == arguments.steps - 1:
        print(f"step {step}: loss {loss.item():.5f}")
