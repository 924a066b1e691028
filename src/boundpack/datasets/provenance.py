"""Loss leaves a record: a bound on each variable, a line of history, and no stale claims."""

import json
import math
import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from .formats import notes
from .formats.attributes import strict, to_json
from .formats.bound import Bound
from .formats.dataset import Attributes, Dataset, Variable
from .formats.loss import (
    HISTORY,
    Loss,
    cover,
    loss_of,
    noting_slices,
    of_codec,
    recorded,
    stating,
    stored_as,
)

WITHDRAWN = "boundpack_withdrawn"  # an attribute, in JSON: the claims that the original made

_CLAIMS = re.compile(
    r"_?Quantize\w+|quantization(_\w+)?|lossy_compression(_\w+)?|keepbits"
    r"|(least_|number_of_)?significant_(digit|bit)s?|GRIB_(packingError|decimalPrecision|md5\w+)"
    r"|(data_?)?(checksum|md5|sha-?(1|256|512)|crc(32c?)?)(_?(sum|hash|digest))?",
    re.IGNORECASE,
)
_LINE = re.compile(rf"(^|\n){HISTORY}[^\n]*")


def is_claim(name: str, value: Any) -> bool:
    """Whether an attribute vouches for a variable's digits. `precision` may count them too."""
    return bool(_CLAIMS.fullmatch(name) or (name == "precision" and isinstance(value, np.integer)))


def without_claims(variable: Variable) -> Variable:
    """For one whose values are changed."""
    if not (claims := {k: it for k, it in variable.attrs.items() if is_claim(k, it)}):
        return variable
    said = notes.parse(variable.attrs.get(WITHDRAWN)) | strict(to_json(claims)[0])
    attrs = {k: it for k, it in variable.attrs.items() if k not in claims}
    return replace(variable, attrs=attrs | {WITHDRAWN: json.dumps(said)})


def carried(dataset: Dataset, copied: Collection[str] = ()) -> Dataset:
    """For values that leave their codec behind, so that attributes must tell of its loss.

    The variables that are `copied` take it along.
    """
    variables, news = dict(dataset.variables), dict[str, Loss]()
    for name, it in dataset.variables.items():
        if not (loss := loss_of(it)):
            continue
        if it.stored and it.stored.value:
            it = without_claims(it)
            news |= {} if name in copied else {name: loss}
        variables[name] = stating(it if name in copied else replace(it, stored=None), loss)
    return with_history(replace(dataset, variables=variables), news)


def under(variable: Variable, bound: Bound) -> Variable:
    """As a codec with this bound will hold a variable whose earlier loss is `carried`."""
    stored = bound._replace(map=None, per=(), share=0.0)
    earlier, variable = recorded(variable.attrs), replace(variable, stored=stored)
    if not bound.value:
        return variable
    return noting_slices(stating(without_claims(variable), earlier.then(of_codec(variable))), bound)


def joined(dataset: Dataset, parts: Sequence[Dataset]) -> Dataset:
    """With bounds that cover those of all parts. A variable keeps a codec that all have had."""
    variables, news = dict(dataset.variables), {}
    for name, it in dataset.variables.items():
        own = [part.variables[name] for part in parts if name in part.variables]
        losses, codecs = {_in_units_of(it, part) for part in own}, {*map(of_codec, own)}
        if not (loss := cover(losses)):
            continue
        if len(losses) == len(codecs) == 1 and (codec := codecs.pop()):
            it = replace(it, stored=stored_as(codec, it))
        elif len(losses) > 1 or any(codecs):
            it, news[name] = without_claims(replace(it, stored=None)), loss
        variables[name] = stating(replace(it, streams=None), loss)
    return with_history(replace(dataset, variables=variables), news)


def _in_units_of(whole: Variable, part: Variable) -> Loss:
    """A join may count times from another start, or in steps for which the bound is unknown."""
    loss = loss_of(part)
    new, old = (str(it.attrs.get("units")).partition(" since ") for it in (whole, part))
    holds = not new[1] or new == old or (new[0] == old[0] and not loss.pointwise_error)
    return loss if holds or not loss else Loss(math.inf)


def with_history(dataset: Dataset, losses: Mapping[str, Loss]) -> Dataset:
    """The line has no date, so that a file decompresses to the same bytes each time."""
    names: dict[Loss, list[str]] = {}
    for name, loss in losses.items():
        names.setdefault(loss.rounded, []).append(name if name.isprintable() else ascii(name))
    if not names:
        return dataset
    line = HISTORY + "; ".join(f"{loss} in {', '.join(its)}" for loss, its in names.items())
    attrs = dataset.groups[""]
    attrs = attrs | {"history": _appended(attrs.get("history", ""), line)}
    return replace(dataset, groups=dataset.groups | {"": _with_room(attrs)})


def _appended(history: Any, line: str) -> Any:
    """In the same type. One that is neither text nor a list has no place for it."""
    if isinstance(history, bytes):
        return _appended(history.decode("latin-1"), line.encode().decode("latin-1")).encode(
            "latin-1"
        )
    if isinstance(history, str):
        text = history.rstrip("\0")
        return text + "\n" * (text[-1:] not in "\n") + line
    if isinstance(history, np.ndarray) and history.ndim == 1 and history.dtype.kind in "OU":
        history = history.tolist()
    return [*history, line] if isinstance(history, list | tuple) else history


def _with_room(attrs: Attributes) -> Attributes:
    """HDF5 has noted how many strings the history had, and how long, to give it the same type."""
    history = attrs["history"]
    lines = history if isinstance(history, list) else [history]
    for name in notes.NAMES:
        with suppress(*notes.UNFIT):
            forms = notes.get(attrs, name)["attributes"]
            form = forms["history"]
            if form["type"]["size"]:
                longest = max(len(it.encode() if isinstance(it, str) else it) for it in lines)
                form["type"]["size"] = max(form["type"]["size"], longest + 1)
            form["shape"] = [len(lines)] if lines is history else form["shape"] or []
            attrs = notes.added(attrs, name, attributes=forms)
    return attrs


def earlier_history(history: Any) -> Any:
    """Without the lines that tell of loss."""
    if isinstance(history, np.ndarray):
        history = history.tolist()
    if isinstance(history, list | tuple):
        return [it for it in history if not (isinstance(it, str) and it.startswith(HISTORY))]
    if isinstance(history, bytes):
        history = history.decode("latin-1")
    return _LINE.sub("", history).rstrip("\0\n") if isinstance(history, str) else history
