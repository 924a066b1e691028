"""The fields that headers and descriptors are made of, and the checksummed frame around them."""

import struct
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .. import _native
from ..errors import CorruptStreamError, expect

Buffer = bytes | bytearray | NDArray[np.uint8]


def checksums(data: Buffer, bounds: Sequence[int], seed: int = 0) -> list[int]:
    """One checksum for each stretch between neighbouring bounds."""
    sums: list[int] = _native.checksums(data, bounds, seed % 2**32)
    return sums


class Writer:
    def __init__(self) -> None:
        self.data = bytearray()

    def unsigned(self, *values: int) -> None:
        for value in values:
            while value > 127:
                self.data.append(value & 127 | 128)
                value >>= 7
            self.data.append(value)

    def signed(self, *values: int) -> None:
        self.unsigned(*(2 * value if value >= 0 else ~(2 * value) for value in values))

    def fixed(self, value: int, size: int) -> None:
        self.data += value.to_bytes(size, "little")

    def real(self, value: float) -> None:
        self.data += struct.pack("<d", value)

    def numbers(self, values: ArrayLike) -> None:
        """A list of non-negative integers whose length the reader knows."""
        numbers = np.ascontiguousarray(values, np.int64)
        if numbers.size:
            self.data += _native.pack_numbers(numbers)

    def signed_numbers(self, values: ArrayLike) -> None:
        numbers = np.asarray(values, np.int64)
        self.numbers(numbers << 1 ^ numbers >> 63)

    def frame(self, seed: int) -> bytes:
        """Half the body's length, the body, and a checksum; always an even number of bytes."""
        body = self.data + bytes(len(self.data) % 2)
        halves = len(body) // 2
        framed = Writer()
        while halves >> 15:
            framed.fixed(halves & 0x7FFF | 0x8000, 2)
            halves >>= 15
        framed.fixed(halves, 2)
        framed.data += body
        framed.fixed(checksums(framed.data, [0, len(framed.data)], seed)[0], 4)
        return bytes(framed.data)


def frame_layout(start: Buffer) -> tuple[int, int]:
    """Where the body begins and the frame ends, from the frame's first six bytes or more."""
    expect(len(start) >= 6, "the stream is cut short")
    halves = 0
    for place, word in enumerate(struct.unpack("<3H", bytes(start[:6]))):
        halves |= (word & 0x7FFF) << 15 * place
        if word < 0x8000:
            return 2 * place + 2, 2 * place + 2 * halves + 6
    raise CorruptStreamError("a frame has an impossible length")


class Reader:
    def __init__(self, frame: Buffer, seed: int, name: str) -> None:
        """Verifies a whole frame and stands at the start of its body."""
        data = bytes(frame)
        expect(
            checksums(data, [0, len(data) - 4], seed) == [int.from_bytes(data[-4:], "little")],
            f"the {name} is damaged: its checksum does not match",
        )
        self._data = data[frame_layout(data)[0] : -4]
        self._position = 0
        self._name = name

    def take(self, size: int) -> bytes:
        self._position += size
        if self._position > len(self._data):
            raise CorruptStreamError(f"the {self._name} ends too early")
        return self._data[self._position - size : self._position]

    def unsigned(self, most: int = 2**64 - 1, least: int = 0) -> int:
        value = shift = 0
        for byte in self._data[self._position : self._position + 10]:
            value |= (byte & 127) << shift
            shift += 7
            if byte < 128:
                self._position += shift // 7
                if least <= value <= most:
                    return value
                break
        raise CorruptStreamError(f"the {self._name} holds a number out of range")

    def fixed(self, size: int) -> int:
        return int.from_bytes(self.take(size), "little")

    def real(self) -> float:
        value: float = struct.unpack("<d", self.take(8))[0]
        return value

    def finish(self) -> None:
        expect(self._data[self._position :] in (b"", b"\0"), f"the {self._name} is too long")
