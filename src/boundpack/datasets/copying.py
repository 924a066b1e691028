"""Takes over the chunks that boundpack has coded already, which adds neither error nor size."""

from collections.abc import Mapping
from dataclasses import replace
from posixpath import basename

from ..adapters.chunks import for_variable
from . import plan
from .formats.bound import Bound
from .formats.dataset import Dataset, Variable
from .formats.loss import codec_bound
from .formats.write_source import Coding
from .plan import Request

# A bound that was worked out again from decoded values, or from packed ones, is a little off.
_SAME = 0.9, 1.01


def is_met(variable: Variable, bound: Bound, request: Request) -> bool:
    """Whether its codec has applied this bound already, so that to do so again would double it."""
    mode, value, floor, *_ = codec_bound(variable)
    sealed = not variable.streams or variable.streams.settings.sealed
    if not value or mode != bound.mode or (request.rewritable and sealed):
        return False
    pairs = (bound.value, value), (bound.floor, floor)
    return all(_SAME[0] * had <= asked <= _SAME[1] * had for asked, had in pairs)


def coding(
    dataset: Dataset, name: str, request: Request, kind: str, is_data: bool
) -> Coding | None:
    """For a variable that is to get no further error. None if its chunks cannot be copied."""
    variable, own = dataset.variables[name], request.for_variable(name)
    streams, chunks = variable.streams, variable.grain
    if not streams or streams.piece is not variable.piece or not chunks:
        return None
    bound = Bound.of_codec(streams.settings)
    if not bound.value and (own.model is not None or own.embed_decoder or own.effort != "default"):
        return None  # exact values can be coded again, and may shrink
    if any(it != getattr(streams.settings, k) for k, it in own.shapes(len(chunks)).items()):
        return None
    if own.overviews and not streams.settings.overviews:
        return None
    sides = dict(zip(variable.dims, chunks))
    if any(_along(own.shards, path, side) % side for path, side in sides.items()):
        return None
    asked = replace(own, chunks={k: _along(own.chunks, k, it) for k, it in sides.items()}, own={})
    planned = plan.coding(
        dataset, name, bound, None, replace(asked, rewritable=False), kind, is_data
    )
    if not planned or not planned.settings or planned.chunks != chunks:
        return None
    return planned._replace(settings=for_variable(streams.settings, variable.meaning, planned.fill))


def _along(lengths: Mapping[str, int], path: str, default: int) -> int:
    return lengths.get(path, lengths.get(basename(path), default))
