"""Section "Tables"."""

from bisect import bisect_right
from math import isqrt
from typing import NamedTuple

WIDTHS = (4, 6, 6, 7, 7, 8, 9, 10, 12, 15, 19, 25, 35, 48, 68, 98, 140, 198, 136, 192)
STARTS = [((32 + entry % 32) << entry // 32) - 32 for entry in range(321)]
ESCAPE = 31


class Table(NamedTuple):
    tokens: list[int]
    bounds: list[int]  # token i has the slots from bounds[i] to bounds[i + 1]


def token_of(symbol: int) -> int:
    return (symbol + 1) // 2 if symbol % 2 else -symbol // 2


def own_bits_and_lead(size: int) -> tuple[int, int]:
    return (0, size - 1) if size <= 16 else ((size - 1) // 2 - 5, 2 + (size - 1) % 2)


def built_in_amplitudes(context: int) -> list[int]:
    level, fraction = divmod(context, 4)
    raw = []
    for token in map(token_of, range(63)):
        sign = (token > 0) - (token < 0)
        bits, lead = own_bits_and_lead(abs(token))
        centre = sign * (16 * ((lead << bits) + 1) + 8 * ((1 << bits) - 1))
        offset = 8 * sign if level >= 18 else 4 if level >= 14 else 2 * fraction + 1
        share = (WIDTHS[level] ** 2 << 16) // (WIDTHS[level] ** 2 + (centre - offset) ** 2)
        raw.append(share * (128 if level >= 18 and token == 0 else isqrt(1 << 16 + bits)))
    norm = isqrt(sum(number**2 for number in raw))
    return [number * 4096 // norm for number in raw]


def _entry(slot: int) -> int:
    return bisect_right(STARTS, slot) - 1


def build_table(context: int, resolution: int, changes: list[int]) -> Table:
    amplitudes = built_in_amplitudes(context)
    for symbol, change in enumerate(changes):
        amplitudes[symbol] = min(max(amplitudes[symbol] + change * (4096 >> resolution), 0), 8192)
    weights = [amplitude**2 for amplitude in amplitudes]
    present = [s for s in range(63) if weights[s] << 16 > sum(weights) or s in (0, 61, 62)]
    present.sort(key=lambda symbol: (weights[symbol], -symbol))
    total, so_far, entries = sum(weights[symbol] for symbol in present), 0, [0]
    for done, symbol in enumerate(present[:-1], 1):
        so_far += weights[symbol]
        slot = ((so_far << 15) + total // 2) // max(total, 1)
        nearest = _entry(slot + (1 << _entry(slot) // 32) // 2)
        entries.append(min(max(nearest, entries[-1] + 1), 320 - (len(present) - done)))
    return Table([token_of(s) for s in present], [*(STARTS[entry] for entry in entries), 1 << 15])
