"""What the two ends of an HDF5 file say of its state, read without the library.

A store ends in a seal, which lies beyond the end that its superblock gives. HDF5 cuts that off
whenever it has had the file open for writing. So any change to a sealed file is damage.
"""

import itertools
import os
import struct
from typing import BinaryIO, NamedTuple

from ...errors import CorruptStreamError, expect

_SIGNATURE = b"\x89HDF\r\n\x1a\n"
VERSION_AT = len(_SIGNATURE)  # in the superblock
NO_VERSION = 0xFF  # which a draft has there, so that no program takes it for whole
UNFINISHED = "it is an unfinished draft, whose writer was stopped"

_MAGIC = b"boundpack seal"
# Its length is no power of two, so no flipped bit makes the superblock count it in.
_SEAL = struct.Struct(f"<{len(_MAGIC)}sQ")
# By the superblock's version: where it has the size of an address, and its base address.
_FIELDS = {0: (13, 24), 1: (13, 28), 2: (9, 12), 3: (9, 12)}


class Ends(NamedTuple):
    base: int  # where the superblock is, behind any user block
    end: int  # of the file, as the superblock has it
    size: int
    seal: int | None  # the inventory's address, counted from the base


def seal(address: int) -> bytes:
    return _SEAL.pack(_MAGIC, address)


def read_at(file: BinaryIO, start: int, size: int) -> bytes:
    file.seek(start)
    return file.read(size)


def read_ends(file: BinaryIO) -> Ends:
    size = file.seek(0, os.SEEK_END)
    for base in itertools.chain([0], (512 << n for n in itertools.count())):
        expect(base < size, "HDF5's signature is damaged or missing")
        if (block := read_at(file, base, 128)).startswith(_SIGNATURE):
            break
    block = block.ljust(128, b"\0")
    if block[VERSION_AT] == NO_VERSION:
        raise CorruptStreamError(UNFINISHED)
    expect(block[VERSION_AT] in _FIELDS, "its superblock is damaged, or of a newer HDF5")
    width_at, at = _FIELDS[block[VERSION_AT]]
    width = block[width_at]
    stated_base, _, end = (
        int.from_bytes(block[at + n * width :][:width], "little") for n in range(3)
    )
    end += base - stated_base  # a user block may have been put in front since
    # Bytes may follow the seal, or the superblock may be wrong about the end.
    for place in (size - _SEAL.size, end) if size != end else ():
        if 0 <= place <= size - _SEAL.size:
            magic, address = _SEAL.unpack(read_at(file, place, _SEAL.size))
            if magic == _MAGIC:
                return Ends(base, end, size, address)
    return Ends(base, end, size, None)
