"""Stops a job that would leave something out, and says how to go on."""

from collections.abc import Mapping, Sequence

_MAX_EXPLAINED = 5


def listed(names: Sequence[str], most: int = 12) -> str:
    return ", ".join(names[:most]) + f" and {len(names) - most} more" * (len(names) > most)


def refuse(reasons: Mapping[str, str], trouble: str) -> None:
    """`reasons` are by path, and `trouble` is what ails them all, as in "would be left out"."""
    if not reasons:
        return
    names: dict[str, list[str]] = {}
    for name, reason in reasons.items():
        names.setdefault(reason, []).append(name)
    said = [f"{listed(its)} {trouble}: {reason}" for reason, its in names.items()]
    rest = [name for its in [*names.values()][_MAX_EXPLAINED:] for name in its]
    said[_MAX_EXPLAINED:] = [f"so it is with {listed(rest)}"] * bool(rest)
    which = "it" if len(reasons) == 1 else "each"
    raise ValueError(f"{'; '.join(said)}. To go on without, name {which} with exclude=")
