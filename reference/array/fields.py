"""Section "Fields"."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from boundpack.errors import expect

Ints = NDArray[Any]


def checksum(data: bytes, seed: int) -> int:
    padded = len(data).to_bytes(4, "little") + data + bytes(-len(data) % 4)
    words = np.frombuffer(padded, "<u4")
    words = (words ^ np.arange(len(words), dtype=np.uint32) * 0x9E3779B1) * 0x85EBCA6B
    words = (words ^ words >> 15) * 0xC2B2AE35
    return (seed + int((words ^ words >> 13).sum(dtype=np.uint64))) % 2**32


def wrap(numbers: Ints) -> Ints:
    """To signed 32 bits, held in 64."""
    return numbers.astype(np.int32).astype(np.int64)


def _signed(number: int) -> int:
    return -(number + 1) // 2 if number % 2 else number // 2


class Fields:
    def __init__(self, data: bytes, position: int = 0) -> None:
        self.data, self.position = data, position

    def take(self, size: int) -> bytes:
        self.position += size
        expect(self.position <= len(self.data), "the stream is cut short")
        return self.data[self.position - size : self.position]

    def fixed(self, size: int) -> int:
        return int.from_bytes(self.take(size), "little")

    def unsigned(self) -> int:
        byte = self.fixed(1)
        return byte if byte < 128 else byte - 128 + 128 * self.unsigned()

    def signed(self) -> int:
        return _signed(self.unsigned())

    def block(self) -> tuple[int, int, int]:
        return self.unsigned(), self.unsigned(), self.unsigned()

    def numbers(self, count: int) -> list[int]:
        if not count:
            return []
        pending: list[int] = []

        def bits(size: int) -> int:
            while len(pending) < size:
                byte = self.fixed(1)
                pending.extend(byte >> place & 1 for place in range(8))
            return sum(pending.pop(0) << place for place in range(size))

        def number() -> int:
            if not bits(1):
                return 0
            size = order
            while not bits(1):
                size += 1
            return bits(size) + (1 << size) - (1 << order) + 1

        order = bits(5)
        return [number() for _ in range(count)]

    def signed_numbers(self, count: int) -> list[int]:
        return [_signed(number) for number in self.numbers(count)]

    def frame(self, seed: int) -> "Fields":
        start, half_length = self.position, 0
        for place in range(3):
            word = self.fixed(2)
            half_length += word % 2**15 << 15 * place
            if word < 2**15:
                break
        body = self.take(2 * half_length)
        found = checksum(self.data[start : self.position], seed)
        expect(found == self.fixed(4), "a frame's checksum does not match")
        return Fields(body)
