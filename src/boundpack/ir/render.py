"""Source for a program by itself."""

from typing import Literal

from .cuda import Cuda
from .graph import Program
from .kernel import lanewise
from .wgsl import Wgsl

_LANGUAGES = {"cuda": Cuda, "wgsl": Wgsl}


def render(program: Program, language: Literal["cuda", "wgsl"]) -> str:
    """A kernel that runs the program once for each lane. docs/ir.md gives its interface."""
    if language not in _LANGUAGES:
        raise ValueError(f"language must be 'cuda' or 'wgsl', not {language!r}")
    return _LANGUAGES[language](lanewise(program)).source()
