"""Finds the largest setting that stays within a limit, in few trials."""

import math
from collections.abc import Callable

from .arithmetic import log2

# Settings are integers that stand for sizes, about evenly spread on a log scale.
OCTAVE = 1024


def size_of(setting: int) -> float:
    octave, rest = divmod(min(max(setting, -1074 * OCTAVE), 1024 * OCTAVE - 1), OCTAVE)
    return math.ldexp(1 + rest / OCTAVE, octave)


def setting_of(size: float) -> int:
    mantissa, exponent = math.frexp(size)
    return (exponent - 1) * OCTAVE + int((2 * mantissa - 1) * OCTAVE)


def largest_within(
    load: Callable[[int], float],
    start: int,
    limits: tuple[int, int],
    enough: float,
    trials: int,
    slope: float = 1.0,
) -> int | None:
    """A setting whose load is at most 1, and if possible `enough`; None if the lowest is too much.

    The load should rise with the setting, by about `slope` octaves per octave.
    """
    aim, (lowest, highest) = log2((1 + enough) / 2), limits
    good: tuple[int, float] | None = None
    bad: tuple[int, float] | None = None
    setting, previous = min(max(start, lowest), highest), None
    for trial in range(trials + 64):
        reached = load(setting)
        point = (setting, log2(min(max(reached, 1 / 16), 1e9)) - aim)
        if reached <= 1:
            good = point
        else:
            bad = point
        if good and (enough <= reached <= 1 or trial + 1 >= trials or good[0] == highest):
            return good[0]
        if bad and bad[0] == (good[0] + 1 if good else lowest):
            break
        if previous:
            seen = (point[1] - previous[1]) * OCTAVE / (point[0] - previous[0])
            slope = max(seen, slope / 4)
        previous = point
        setting -= round(point[1] / slope * OCTAVE) or (1 if reached > 1 else -1)
        if good and bad and not good[0] < setting < bad[0]:
            setting = (good[0] + bad[0]) // 2
        setting = min(max(setting, lowest), highest)
    return good[0] if good else None
