"""The kernels, by the names that the core's launches have for them."""

from collections.abc import Callable
from functools import cache

from ...ir.kernel import Kernel
from ..model import Ints
from . import cells
from .graph import Baking
from .latents import latent_kernel

_BUILDERS: dict[str, Callable[[str, Baking | None], Kernel]] = {
    "features": cells.features_kernel,
    "latents": latent_kernel,
    "tall_latents": latent_kernel,
    "rows": cells.rows_kernel,
    "columns": cells.columns_kernel,
    "synthesis": cells.synthesis_kernel,
    "refine": cells.refine_kernel,
    "pixels": cells.pixels_kernel,
}
NAMES = tuple(_BUILDERS)
_BAKED_BY_STAGE = ("features", "rows", "columns", "refine")


@cache
def general_kernel(name: str) -> Kernel:
    """It serves every picture, so a device compiles it once."""
    return _BUILDERS[name](name, None)


class BakedKernels:
    """For one picture, with its sizes and weights as constants and its networks unrolled."""

    def __init__(self, words: Ints) -> None:
        self._words, self._made = words, dict[str, Kernel]()

    def kernel(self, name: str, stage: int) -> Kernel:
        own = f"{name}{stage}" if name in _BAKED_BY_STAGE else name.removeprefix("tall_")
        if own not in self._made:
            self._made[own] = _BUILDERS[name](own, Baking(self._words, stage))
        return self._made[own]
