"""Saves snapshots of a running PyTorch simulation. On a GPU they are encoded there.

python examples/simulation_snapshots.py FOLDER [--device cuda]
"""

import argparse
from pathlib import Path

import torch

import boundpack as bp

ERROR = 1e-3


def laplacian(field: torch.Tensor) -> torch.Tensor:
    return sum((field.roll(by, axis) for axis in range(3) for by in (-1, 1)), -6 * field)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--side", type=int, default=128, help="of the cube")
    parser.add_argument("--steps", type=int, default=300)
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)

    # The Allen-Cahn equation: noise separates into two phases, whose domains then grow.
    torch.manual_seed(0)
    phase = 0.1 * torch.randn((arguments.side,) * 3, device=arguments.device)
    for step in range(1, arguments.steps + 1):
        phase += 0.1 * (laplacian(phase) + 0.3 * (phase - phase**3))
        if step % 100 == 0:
            path = arguments.folder / f"phase_{step:05}.bpk"
            bp.save(path, phase, abs_error=ERROR, effort="fast")
            restored = bp.decompress(path, torch.empty_like(phase))
            error = (restored.double() - phase).abs().max().item()
            print(f"{path.name}: ratio {bp.info(path).ratio:.1f}, largest error {error:.6f}")


if __name__ == "__main__":
    main()
