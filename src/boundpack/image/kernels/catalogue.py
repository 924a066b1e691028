"""The kernels, by the names that the core's launches have for them."""

from collections.abc import Callable
from functools import cache

from ...ir.kernel import Kernel
from ..model import MOST, Architecture, Ints
from . import cells
from .graph import Baking, baked_fact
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
# The widest autoregressive network that the encoder makes. It has under half the widest's weights.
_USUAL = MOST._replace(contexts=12, features=4)


@cache
def general_kernel(name: str, room: Architecture = MOST) -> Kernel:
    """It serves every picture whose networks fit in the `room`, so a device compiles it once."""
    builder = _BUILDERS[name]
    return latent_kernel(name, None, room) if builder is latent_kernel else builder(name, None)


class GeneralKernels:
    """Those with the least room that one picture needs."""

    def __init__(self, words: Ints) -> None:
        contexts, features = (baked_fact(Baking(words, 0), it) for it in ("contexts", "features"))
        self._is_usual = contexts <= _USUAL.contexts and features <= _USUAL.features

    def kernel(self, name: str, stage: int) -> Kernel:
        is_narrow = self._is_usual and _BUILDERS[name] is latent_kernel
        return general_kernel(name, _USUAL if is_narrow else MOST)


class BakedKernels:
    """For one picture, with its sizes and weights as constants and its networks unrolled."""

    def __init__(self, words: Ints) -> None:
        self._words, self._made = words, dict[str, Kernel]()

    def kernel(self, name: str, stage: int) -> Kernel:
        own = f"{name}{stage}" if name in _BAKED_BY_STAGE else name.removeprefix("tall_")
        if own not in self._made:
            self._made[own] = _BUILDERS[name](own, Baking(self._words, stage))
        return self._made[own]
