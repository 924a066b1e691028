"""The native kernels for this processor. Every build of them gives the same bytes."""

from importlib import import_module
from typing import Any


def builds() -> list[str]:
    """The builds that run here, the fastest first."""
    return ["avx2", "portable"] if load("portable").has_avx2() else ["portable"]


def load(build: str) -> Any:
    return import_module(f"._{build}", __package__)


native: Any = load(builds()[0])
