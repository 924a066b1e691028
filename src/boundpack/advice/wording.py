"""Puts advice into words, and into a recipe that a person can edit."""

import json
import textwrap
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..datasets.formats.bound import Bound
from ..datasets.formats.obstacles import listed
from ..datasets.recipe_file import Rule
from .advise import Advice
from .estimates import Estimate
from .quantities import Quantity
from .rules import CAUTIOUS, RELATIVE
from .trials import Trials, expected_size

_KINDS = {
    "abs_error": "An absolute bound",
    "pointwise_error": "A relative bound",
    "range_error": "A share of each file's range",
}
_WIDTH = 98


def size_text(nbytes: float) -> str:
    for unit in ("bytes", "kB", "MB", "GB", "TB", "PB"):
        if nbytes < 999.5 or unit == "PB":
            break
        nbytes /= 1000
    return f"{nbytes:.3g} {unit}"


def values_text(quantity: Quantity) -> str:
    if not (ends := quantity.ends):
        return "no values"
    return f"values from {ends[0]:.6g} to {ends[1]:.6g} {quantity.units}".rstrip()


def suits_text(quantity: Quantity) -> str:
    return f"{_KINDS[quantity.mode]} suits it: {quantity.why}."


def total_text(advice: Advice, estimate: Estimate) -> str:
    doubt = 2 * estimate.deviation / estimate.nbytes
    text = f"about {size_text(estimate.nbytes)}" + f" (± {doubt:.1%})" * (doubt >= 5e-4)
    if advice.quota:
        text += f", {estimate.nbytes / advice.quota:.1%} of the quota"
    return text + f", ratio {advice.census.nbytes / estimate.nbytes:.2f}" * (
        advice.census.nbytes > 0
    )


def source_text(advice: Advice) -> str:
    count = advice.census.files
    return f"{advice.census.nbytes:,} bytes on disk, in {count:,} file{'s' * (count != 1)}"


def bounds_text(advice: Advice) -> str:
    """How they were chosen."""
    if advice.quota is None:
        return (
            f"The default bounds are cautious: at most {CAUTIOUS:.2%} of a variable's range, or "
            f"{CAUTIOUS * RELATIVE:.1%} of each value where a relative bound suits it."
        )
    if not any(it.value for it in advice.plan.bounds):
        return f"The quota of {advice.quota:,} bytes is met with no loss."
    text = f"The bounds are the finest that meet the quota of {advice.quota:,} bytes."
    return text + " All are absolute, since relative ones could not meet it." * advice.plan.absolute


def expected_sizes(advice: Advice) -> list[float]:
    """Of the plan's quantities: by real conversions, where the sample held the quantity."""
    plan, real = advice.plan, advice.estimate.by_rule if advice.estimate else {}
    by_trials = map(expected_size, plan.quantities, plan.trials, plan.bounds)
    return [real.get(number) or size for number, size in enumerate(by_trials)]


def recipe_text(advice: Advice) -> str:
    plan, rules = advice.plan, advice.plan.rules
    notes = [
        [*_notes(*it)]
        for it in zip(plan.quantities, plan.trials, plan.bounds, expected_sizes(advice))
    ]
    notes += ([_other_note(it)] for it in rules[len(notes) :])
    blocks = ["\n#\n".join(map(_comment, _preface(advice)))]
    for rule, its in zip(rules, notes):
        lines = (f"{key} = {_toml(key, value)}" for key, value in rule.items())
        blocks.append("\n".join([*map(_comment, its), "[[rule]]", *lines]))
    return "\n\n".join(blocks) + "\n"


def _preface(advice: Advice) -> Iterator[str]:
    assert advice.estimate
    yield (
        f"Written by `boundpack advise`, for {source_text(advice)}. "
        f"The archive should take {total_text(advice, advice.estimate)}."
    )
    yield f"{bounds_text(advice)} Only you know what error your work can bear, so check each."
    yield "The first rule that matches a variable wins. With no rule or no bound, it stays exact."
    rules = zip(advice.plan.quantities, advice.plan.rules)
    if any(rule["match"][0].removeprefix("/") != it.name for it, rule in rules):
        yield (
            'Brackets make a name a glob: "T[S]" matches just TS, but leaves it exact in any file '
            "where it is a coordinate, or where the bound would wipe it out."
        )
    ruled = set(map(id, advice.plan.quantities))
    names = {it.name for it in advice.plan.quantities}
    exact: dict[str, dict[str, None]] = {}
    for it in advice.quantities:
        if id(it) not in ruled and (it.passed or not it.width):
            exact.setdefault(it.passed or "one value or none", {})[
                it.name + " in some files" * (it.name in names)
            ] = None
    others = "".join(f"; {listed([*its])} ({why})" for why, its in exact.items())
    yield f"These stay exact: coordinates{others}."


def _notes(quantity: Quantity, trials: Trials, bound: Bound, nbytes: float) -> Iterator[str]:
    units = "" if quantity.units else " (no units)"
    yield (
        f"{quantity.name}: {values_text(quantity)}{units}. "
        f"Expect {size_text(quantity.nbytes)} -> {size_text(nbytes)}."
    )
    yield suits_text(quantity)
    if not bound.value and quantity.sightings[0].step:
        yield "A bound below one step would save nothing."
    scale = nbytes / max(expected_size(quantity, trials, bound), 1)
    others = [*_alternatives(quantity, trials, bound)]
    sizes = (size_text(expected_size(quantity, trials, it) * scale) for it in others)
    names = (f"{it.mode} = {it.value:.3g}" if it.value else "no bound" for it in others)
    # A no-break space keeps each on one line.
    texts = (
        f"{name} ({size})".replace(" ", "\N{NO-BREAK SPACE}") for name, size in zip(names, sizes)
    )
    yield f"Or: {', '.join(texts)}"


def _alternatives(quantity: Quantity, trials: Trials, bound: Bound) -> Iterator[Bound]:
    """The next tried bounds on both sides, one of the other kind and of like size, and none."""
    absolute, relative = (
        [it.bound for it in its] for its in (trials.absolute[:-1], trials.relative)
    )
    if quantity.absolute_mode == "range_error":
        absolute = [Bound("range_error", it) for it in (1e-2, 1e-3, 1e-4, 1e-5)]
    own, other = (relative, absolute) if bound.mode == "pointwise_error" else (absolute, relative)
    yield from [it for it in own if it.value > 2 * bound.value][-2:]
    yield from [it for it in own if it.value < bound.value / 2][:1]
    size = expected_size(quantity, trials, bound)
    yield from sorted(other, key=lambda it: abs(expected_size(quantity, trials, it) - size))[:1]
    yield from [Bound()] * bool(bound.value)


def _other_note(rule: Rule) -> str:
    if "shape" in rule:
        return "The files are raw binary."
    if "range_error" in rule:
        return "Variables that the sample did not show: a share of their range in each file."
    return "All others stay exact." if rule["match"] == ["*"] else "These were excluded, so exact."


def _comment(text: str) -> str:
    shown = "".join(c if c.isprintable() or c == "\xa0" else repr(c)[1:-1] for c in text)
    lines = textwrap.wrap(shown, _WIDTH, break_on_hyphens=False)
    return "\n".join(f"# {it}" for it in lines).replace("\xa0", " ")


def _toml(key: str, value: Any) -> str:
    if isinstance(value, list | tuple):
        items = [_toml(key, it) for it in value]
        alone = len(items) == 1 and key in ("match", "files")
        return items[0] if alone else f"[{', '.join(items)}]"
    if isinstance(value, str | np.dtype):
        # TOML's strings are JSON's, but that it must escape DEL too.
        return json.dumps(str(value), ensure_ascii=False).replace("\x7f", "\\u007f")
    return repr(value)
