"""Section "Entries"."""

from collections import Counter
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from boundpack.errors import expect

_WORD = 2**32
_NEIGHBOURS = sorted(
    (up**2 + right**2, up, right)
    for up in range(6)
    for right in range(-5, 6 if up else 0)
    if up**2 + right**2 <= 29
)
_POWERS = [pow(0x2C9277B5, n + 1, _WORD) for n in range(48)]


def _clamped(weight: int) -> int:
    return min(max(weight, -16383), 16383)


class _Answers:
    def __init__(self, data: bytes, area: int) -> None:
        self._bytes, self._low, self._high = iter(data), 0, _WORD - 1
        self._value = int.from_bytes(bytes(next(self._bytes, 0) for _ in range(4)))
        self._slot_bits = min(area.bit_length() + 2, 22)
        self._slots: dict[int, tuple[int, int]] = {}
        self._weights, self._run_weight = Counter[tuple[str, int, int]](), 0

    def _answer(self, weight: int) -> tuple[int, int]:
        """And its error."""
        size = min(abs(weight) >> 2, 3839)
        lesser = 2**24 // ((256 + size % 256 << size // 256) + 256)
        chance = 65536 - lesser if weight > 0 else lesser
        middle = self._low + ((self._high - self._low) * chance >> 16)
        answer = int(self._value <= middle)
        self._low, self._high = (self._low, middle) if answer else (middle + 1, self._high)
        while self._low >> 24 == self._high >> 24:
            self._low, self._high = self._low * 256 % _WORD, self._high * 256 % _WORD + 255
            self._value = self._value * 256 % _WORD + next(self._bytes, 0)
        return answer, 65536 * answer - chance

    def run(self) -> int:
        answer, error = self._answer(self._run_weight)
        self._run_weight = _clamped(self._run_weight + (error + 255 >> 8))
        return answer

    def mixed(self, question: str, node: int, hashes: list[int]) -> int:
        found = []
        for context, hashed in enumerate(hashes):
            key = (hashed + 8 * node + context) * 0x9E3779B1 % _WORD
            key = (key ^ key >> 15) * 0x9E3779B1 % _WORD
            slot, check = divmod(key >> 24 - self._slot_bits, 256)
            own, history = self._slots.get(slot, (check, 1))
            found.append((slot, check, (question, context, history if own == check else 1)))
        answer, error = self._answer(sum(self._weights[it] for _, _, it in found))
        for slot, check, name in found:
            self._weights[name] = _clamped(self._weights[name] + (error + 256 >> 9))
            history = 2 * name[2] + answer
            self._slots[slot] = check, history if history < 256 else 128 + history % 128
        return answer


def _entry(answers: _Answers, near: list[int], most: int) -> int:
    left, above = near[:2]
    is_flat = len(set(near[:24])) == 1
    if is_flat and answers.run():
        return left
    sums = [0, *accumulate((it + 1) * power for it, power in zip(near, _POWERS))]
    hashes = [sums[it] for it in (0, 1, 2, 4, 6, 12, 24, 48)]
    if not is_flat and answers.mixed("left", 256, hashes):
        return left
    if above != left and answers.mixed("above", 257, hashes):
        return above
    node = 1
    for _ in range(most.bit_length()):
        node = 2 * node + answers.mixed("bit", node, hashes)
    entry = node - (1 << most.bit_length())
    expect(entry <= most, "a pixel's entry is not in the palette")
    return entry


def decode_entries(data: bytes, size: tuple[int, ...], most: int) -> NDArray[np.uint8]:
    answers, entries = _Answers(data, size[0] * size[1]), dict[tuple[int, int], int]()
    for y, x in np.ndindex(size):
        near = [entries.get((y - up, x + right), 0) for _, up, right in _NEIGHBOURS]
        entries[y, x] = _entry(answers, near, most)
    return np.array([*entries.values()], np.uint8).reshape(size)
