"""How far a variable's values may be from the first original's, and the attribute that says so.

A store's codec declares its own bound, so a store has the attribute only if there was loss before.
"""

import json
import math
import re
import sys
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from decimal import ROUND_CEILING, Context
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from ...array.header import RANGE_MODES
from . import notes
from .bound import Bound
from .dataset import Attributes, Variable

ERROR = "boundpack_error"  # the attribute: a sentence, and then the bound in parentheses
SLICES = "boundpack_slices"  # an attribute, in JSON: the bound that holds for each slice
HISTORY = "boundpack: lossy compression to "  # how a line of a file's history starts

_TERM = r"(abs_error|pointwise_error|rmse) (inf|\d+(?:\.\d+)?(?:e[-+]?\d+)?)"
_CODEC = ", with the codec's "
_TERMS = rf"{_TERM}(?: \+ {_TERM})*"
_BOUND = re.compile(rf"\((?P<total>{_TERMS})(?:{_CODEC}(?P<codec>{_TERMS}))?\)")
_ROUNDING = 1e-14
_SHOWN = Context(4, ROUND_CEILING)


class Loss(NamedTuple):
    """In physical units, a value x may be off by `abs_error + pointwise_error * |x|`.

    What the errors have beyond that has a root mean square of at most `rmse`.
    """

    abs_error: float = 0.0
    pointwise_error: float = 0.0
    rmse: float = 0.0

    def __bool__(self) -> bool:
        return any(self)

    def __str__(self) -> str:
        terms = (f"{mode} {it!r}".removesuffix(".0") for mode, it in zip(self._fields, self) if it)
        return " + ".join(terms) or "lossless"

    @classmethod
    def of(cls, bound: Bound) -> "Loss":
        """It covers a floor as a term of its own, and a map by the largest."""
        terms = {"abs_error": bound.floor, bound.mode: float(bound.value)}
        return cls(**terms) if bound.mode in cls._fields else cls()

    @property
    def bound(self) -> tuple[str, float]:
        """As a mode and its value. The mode of a mixed bound starts with its other terms."""
        mode, _, value = str(self).rpartition(" ")
        return (mode, float(value)) if self else ("lossless", 0.0)

    @property
    def rounded(self) -> "Loss":
        """Upwards, to the few digits that a sentence needs."""
        return Loss(*(float(_SHOWN.create_decimal(repr(it))) for it in self))

    def then(self, later: "Loss") -> "Loss":
        """A later pointwise error is a share of values that are off already."""
        if not (self and later):
            return self or later
        if not math.isfinite(sum(self) + sum(later)):
            return Loss(math.inf)
        growth = 1 + _decimals(later)[1]
        return Loss(*(_above(a * growth + b) for a, b in zip(_decimals(self), _decimals(later))))

    def since(self, earlier: "Loss") -> "Loss":
        """What has been added to an earlier loss. All of it, if it cannot have come of that."""
        if self == earlier:
            return Loss()
        if not earlier or math.inf in self or any(a < b for a, b in zip(self, earlier)):
            return self
        now, before = _decimals(self), _decimals(earlier)
        added = (a - b * (1 + now[1]) / (1 + before[1]) for a, b in zip(now, before))
        return Loss(*(_above(it) if it > _ROUNDING * of else 0.0 for it, of in zip(added, self)))

    def sentence(self, units: Any = None) -> str:
        """The attribute's text."""
        unit = f" {units}" if isinstance(units, str) and units.strip() not in ("", "1") else ""
        absolute, share, rms = self.rounded
        limits = [f"{absolute:g}{unit}"] * bool(absolute) + [f"{100 * share:g}%"] * bool(share)
        words = [f"each value is within {' plus '.join(limits)} of the original"] * bool(limits)
        words += [f"the RMS error is at most {rms:g}{unit}"] * bool(rms)
        return f"{', and beyond that '.join(words)} ({self})"


def _decimals(loss: Loss) -> list[Fraction]:
    """As the user wrote them, so that 0.1 and 0.2 make 0.3."""
    return [Fraction(repr(it)) for it in loss]


def _above(exact: Fraction) -> float:
    nearest = float(min(exact, Fraction(sys.float_info.max)))
    return nearest if Fraction(repr(nearest)) >= exact else math.nextafter(nearest, math.inf)


def cover(losses: Iterable[Loss]) -> Loss:
    """One that holds for cells of any of them."""
    return Loss(*map(max, zip(Loss(), Loss(), *losses)))


def _terms(text: str | None) -> Loss:
    return Loss(**{mode: float(value) for mode, value in re.findall(_TERM, text or "")})


def _parsed(text: Any) -> tuple[Loss, Loss]:
    """The total, and the codec's share of it. A record that says no bound promises none."""
    if not (found := [*_BOUND.finditer(str(text))]):
        return Loss(math.inf), Loss()
    return _terms(found[-1]["total"]), _terms(found[-1]["codec"])


def recorded(attrs: Attributes) -> Loss:
    return _parsed(attrs[ERROR])[0] if ERROR in attrs else Loss()


def scaled(bound: Bound, scale: float) -> Bound:
    value = bound.value if bound.mode in ("pointwise_error", "max_bytes") else bound.value * scale
    return bound._replace(value=value, floor=bound.floor * scale)


def codec_bound(variable: Variable) -> Bound:
    """In physical units."""
    bound = scaled(variable.stored or Bound(), variable.meaning.scale)
    if packing := variable.meaning.packing:
        physical = packing.unpack(np.array(bound.thresholds)).tolist()
        bound = bound._replace(thresholds=tuple(sorted(physical)))
    return bound


def of_codec(variable: Variable) -> Loss:
    return Loss.of(codec_bound(variable))


def stored_as(codec: Loss, variable: Variable) -> Bound:
    """The reverse of `of_codec`."""
    scale = variable.meaning.scale
    if codec.pointwise_error:
        return Bound("pointwise_error", codec.pointwise_error, codec.abs_error / scale)
    mode, bound = codec.bound
    return Bound(mode, bound / scale)


def declared(variable: Variable) -> Bound:
    """Against the first original, in physical units. Only a codec that tells all has details."""
    if ERROR in variable.attrs or not of_codec(variable):
        bound = Bound(*loss_of(variable).bound)
    else:
        bound = codec_bound(variable)
    with suppress(*notes.UNFIT):
        said = notes.get(variable.attrs, SLICES)
        # Other programs pass an attribute on, whatever they do to the values.
        if said["shape"] == [*variable.shape] and _alike(_terms(said["loss"]), loss_of(variable)):
            per = tuple(range(len(variable.shape))[it] for it in said["per"])
            named = {mode: it for it, mode in RANGE_MODES.items()}[bound.mode]
            return bound._replace(per=per, share=Bound.parse(**{named: said[named]}).value)
    return bound


def noting_slices(variable: Variable, bound: Bound) -> Variable:
    """With what its codec, which has applied this bound, cannot say of it."""
    attrs = {name: it for name, it in variable.attrs.items() if name != SLICES}
    if bound.share and ERROR not in attrs:
        said = {bound.unresolved.mode: bound.share, "per": bound.per, "shape": variable.shape}
        attrs[SLICES] = json.dumps(said | {"loss": str(loss_of(variable))})
    return replace(variable, attrs=attrs)


def loss_of(variable: Variable) -> Loss:
    """Against the first original. The variable is as its reader gave it: not unpacked since."""
    codec = of_codec(variable)
    if ERROR not in variable.attrs:
        return codec
    total, counted = _parsed(variable.attrs[ERROR])
    return total if _alike(counted, codec) else total.then(codec)


def _alike(first: Loss, second: Loss) -> bool:
    """But for the rounding between physical and stored units."""
    return all(math.isclose(*pair, rel_tol=_ROUNDING) for pair in zip(first, second))


def between(original: Variable, copy: Variable) -> Loss:
    """What a copy declares against an original that may have had its own loss."""
    return loss_of(copy).since(loss_of(original)) if ERROR in copy.attrs else loss_of(copy)


def record(loss: Loss, attrs: Attributes, codec: Loss | None = None) -> Attributes:
    """The attribute for a variable that has these. `codec` is the share of its store's codec."""
    text = loss.sentence(attrs.get("units"))
    return {ERROR: f"{text[:-1]}{_CODEC}{codec})" if codec else text} if loss else {}


def stating(variable: Variable, loss: Loss) -> Variable:
    """With the total of its loss, of which its codec alone may tell."""
    codec = of_codec(variable)
    if _alike(loss, codec):
        return replace(variable, attrs={k: it for k, it in variable.attrs.items() if k != ERROR})
    if ERROR in variable.attrs and _parsed(variable.attrs[ERROR]) == (loss, codec):
        return variable
    return replace(variable, attrs=variable.attrs | record(loss, variable.attrs, codec))
