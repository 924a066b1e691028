"""What lies between a NIfTI's header and its cells. A comment among it states the loss."""

import struct
from typing import Any, NamedTuple

from .dataset import Attributes
from .loss import ERROR, Loss, recorded

_IGNORED, _COMMENT = 0, 6  # codes of extensions
_FLAGS, _FRAMING, _ALIGNMENT = 4, 8, 16  # bytes
_START = f"{ERROR}: ".encode()


class _Extension(NamedTuple):
    code: int
    body: bytes

    @property
    def is_record(self) -> bool:
        return self.code == _COMMENT and self.body.startswith(_START)


def _listed(header: Any, data: bytes) -> list[_Extension]:
    """Bytes that are neither an extension nor padding are given as one that readers ignore."""
    found, at = [], _FLAGS
    while data[:1] != b"\0" and at + _FRAMING <= len(data):
        size, code = struct.unpack_from(f"{header.endianness}2i", data, at)
        if not _FRAMING <= size <= len(data) - at:
            break
        found.append(_Extension(code, data[at + _FRAMING : at + size]))
        at += size
    return found + [_Extension(_IGNORED, data[at:])] * any(data[at:])


def lasting(header: Any, data: bytes) -> list[tuple[int, bytes]]:
    """All but the record of loss."""
    return [(it.code, it.body.rstrip(b"\0")) for it in _listed(header, data) if not it.is_record]


def stated(header: Any, data: bytes) -> Loss:
    texts = [it.body for it in _listed(header, data) if it.is_record]
    return recorded({ERROR: texts[-1]} if texts else {})


def stating(header: Any, data: bytes, attrs: Attributes) -> bytes:
    """The loss of a variable with these attributes. The header is told where the cells start."""
    if not (loss := recorded(attrs)) or loss == stated(header, data):
        return data
    extensions = [it for it in _listed(header, data) if not it.is_record]
    extensions.append(_Extension(_COMMENT, _START + str(attrs[ERROR]).encode()))
    data = b"\1" + data[1:_FLAGS]
    for code, body in extensions:
        body += bytes(-(len(body) + _FRAMING) % _ALIGNMENT)
        data += struct.pack(f"{header.endianness}2i", len(body) + _FRAMING, code) + body
    header.set_data_offset(header.sizeof_hdr + len(data))
    return data
