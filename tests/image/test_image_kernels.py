"""The kernels that fit images on CUDA, against PyTorch. Without a GPU, Triton interprets them."""

import os
import subprocess
import sys

import pytest

from boundpack.image.model import Architecture

torch = pytest.importorskip("torch")
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
if DEVICE == "cpu":
    os.environ["TRITON_INTERPRET"] = "1"
pytest.importorskip("triton")
from boundpack.image.fit.descent import Descent  # noqa: E402
from boundpack.image.fit.fused.descent import FusedDescent  # noqa: E402
from boundpack.image.fit.networks import Networks  # noqa: E402

# Tensor cores keep ten bits, so on a GPU a few cells take the other side of a ReLU.
TOLERANCE = 1e-3 if DEVICE == "cpu" else 5e-2


def started(kind, shape, size):
    """Away from the first weights, many of which are zero, and with some colours clipped."""
    random = torch.Generator().manual_seed(0)

    def noise(*lengths):
        return torch.randn(*lengths, generator=random).to(DEVICE)

    networks = Networks(shape, 0.2, torch.full((shape.channels,), 0.3, device=DEVICE), 0)
    networks.table.data += noise(networks.mask.shape) * networks.mask / 12
    descent = kind(networks, noise(shape.channels, *size).sigmoid(), (noise(size) > -1).float(), 0)
    descent._latents.data += noise(descent._mask.shape) * descent._mask
    return descent


def assert_close(found, wanted, what):
    assert wanted.norm() > 0 and (found - wanted).norm() <= TOLERANCE * wanted.norm(), what


@pytest.mark.slow
@pytest.mark.parametrize(
    ("shape", "size"),
    [
        (Architecture(12, 4, 3, 2, 24, 2, 3), (2, 13, 21)),
        (Architecture(16, 2, 3, 1, 12, 1, 1), (1, 6, 70)),
        (Architecture(4, 0, 0, 0, 4, 0, 3), (1, 1, 2)),
    ],
)
def test_a_fused_step_is_the_plain_one(shape, size, monkeypatch):
    monkeypatch.setattr("boundpack.image.fit.canvas.STRIP_ROWS", 4)
    plain, fused = both = [started(kind, shape, size) for kind in (Descent, FusedDescent)]
    first = plain._latents.detach().clone(), plain._networks.table.detach().clone()
    for it in both:
        # With any basis but the first, and a floor that keeps the steps smooth in the slopes.
        for basis in it._soap.bases:
            seeded = torch.randn(basis.shape, generator=torch.Generator().manual_seed(1))
            basis.copy_(torch.linalg.qr(seeded).Q)
        it._soap.adam.floor.fill_(1e-4)
        it._soap.refresh = lambda: None
        it.advance(1, 0.3, 0.02)
    assert_close(fused._adam.mean, plain._adam.mean, "the latents' slopes")
    for name, found, wanted in zip(
        plain._networks.shapes, *(it._soap.adam.mean for it in both[::-1])
    ):
        assert_close(found, wanted, name)
    for found, wanted in zip(fused._soap.covariances, plain._soap.covariances):
        assert_close(found, wanted, "covariances")
    assert_close(*(it._latents - first[0] for it in (fused, plain)), "the latents' step")
    assert_close(*(it._networks.table - first[1] for it in (fused, plain)), "the networks' step")
    assert_close(fused._table.weights, fused._networks.table * fused._networks.gains, "gains")

    fused._latents.data[:], table = plain._latents.data, fused._networks.table.detach().clone()
    weights = {
        name: (m.detach() * 0.9, b.detach()) for name, (m, b) in plain._networks.weights().items()
    }
    for it in both:
        it.freeze(weights)
        it.advance(1, 0.6, 0.01)
    assert_close(fused._adam.mean, plain._adam.mean, "the slopes under frozen networks")
    assert torch.equal(fused._networks.table, table)


def test_the_kernels_compile_once_for_every_size():
    """The interpreter allows much that the compiler does not."""
    script = """if True:
        import torch
        from triton.backends.compiler import GPUTarget
        from triton.runtime import JITFunction, driver
        from boundpack.image.fit.fused.descent import FusedDescent
        from boundpack.image.fit.networks import Networks
        from boundpack.image.model import Architecture

        class NoCard:
            get_current_target = lambda self: GPUTarget("cuda", 90, 32)
            get_current_device = get_current_stream = lambda *arguments: 0

        def only_compile(self, *arguments, warmup, run=JITFunction.run, **options):
            compiled.add(run(self, *arguments, warmup=True, **options).hash)

        driver.set_active(NoCard())
        JITFunction.run, compiled = only_compile, set()
        networks = Networks(Architecture(12, 4, 3, 2, 24, 2, 3), 0.1, torch.zeros(3), 0)
        for size in (1, 1, 1), (2, 64, 33):
            FusedDescent(networks, torch.zeros(3, *size), torch.ones(size), 0).advance(1, 0, 0)
            print(len(compiled))
    """
    plain = {name: it for name, it in os.environ.items() if name != "TRITON_INTERPRET"}
    first, second = subprocess.check_output([sys.executable, "-c", script], env=plain).split()
    assert int(first) == int(second) > 10
