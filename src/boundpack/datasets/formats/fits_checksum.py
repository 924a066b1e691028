"""CHECKSUM and DATASUM, by appendix J of the FITS standard.

astropy renews them only for a unit that it holds in memory, and rewrites its header to do so.
"""

from typing import BinaryIO

import numpy as np

from .fits_header import BLOCK, Header

_ALL_ONES = (1 << 32) - 1
_PUNCTUATION = b":;<=>?@[\\]^_`"


def _sum(data: bytes, start: int = 0) -> int:
    """In 32-bit ones' complement."""
    total = start + int(np.frombuffer(data, ">u4").sum(dtype=np.uint64))
    return total and (total - 1) % _ALL_ONES + 1


def _encoded(value: int) -> str:
    """Letters and digits that add `value` to the sum, in place of sixteen zeros."""
    columns = []
    for byte in value.to_bytes(4):
        codes = [ord("0") + byte // 4] * 4
        codes[0] += byte % 4
        for at in (0, 2):
            while codes[at] in _PUNCTUATION or codes[at + 1] in _PUNCTUATION:
                codes[at], codes[at + 1] = codes[at] + 1, codes[at + 1] - 1
        columns.append(codes)
    text = "".join(chr(code) for word in zip(*columns) for code in word)
    return text[-1] + text[:-1]  # the value starts one byte before a word


def renew(file: BinaryIO, header: Header, start: int) -> None:
    """Of the unit from `start` to where the file stands. Sums that hold are left as they are."""
    if "CHECKSUM" not in header and "DATASUM" not in header:
        return
    end, total = file.tell(), 0
    file.seek(start + len(bytes(header)))
    while left := end - file.tell():
        total = _sum(file.read(min(left, BLOCK << 10)), total)
    if "DATASUM" in header and str(header.get("DATASUM")).strip() != str(total):
        header.set("DATASUM", str(total))
    if "CHECKSUM" in header and _sum(bytes(header), total) != _ALL_ONES:
        header.set("CHECKSUM", "0" * 16)
        header.set("CHECKSUM", _encoded(_ALL_ONES - _sum(bytes(header), total)))
    file.seek(start)
    file.write(bytes(header))
    file.seek(end)
