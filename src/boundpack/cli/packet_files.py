"""Radio packets as files, or as lines of hex."""

import codecs
import re
import sys
from pathlib import Path

from .. import remote
from ..datasets.formats.files import open_binary
from ..datasets.formats.signatures import IS_FITTED_IMAGE
from ..errors import CorruptStreamError, LimitError
from ..image.stream import MAGIC as IMAGE_MAGIC
from ..tiny import Reassembler
from ..tiny.packets import is_packet

SUFFIX = ".packet"

_MAX_BYTES = 1 << 22
_DECORATION = re.compile(r"#.*|\b0[xX]|[\s:,\"']")


def _read(source: str) -> bytes:
    if source == "-":
        data = sys.stdin.buffer.read(_MAX_BYTES + 1)
    else:
        with open_binary(source) as file:
            data = file.read(_MAX_BYTES + 1)
    if len(data) > _MAX_BYTES:
        raise LimitError(f"{source} is far too large to be a photo or its packets")
    return data


def _hex_lines(data: bytes, source: str, may_be_packet: bool) -> list[bytes] | None:
    """None if it is not text. A short packet can pass for text, even for hex."""
    if source.lower().endswith(SUFFIX) and is_packet(data):
        return None
    is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = data.decode("utf-16" if is_wide else "utf-8-sig", errors="replace")
    lines = [_DECORATION.sub("", it) for it in re.split(r"\r\n?|\n", text.rstrip("\x1a"))]
    # A photo's bytes could hide behind a "#", but not without control characters.
    if (
        not any(lines)
        or not "".join(text.rstrip("\x1a").split()).isprintable()
        or "\ufffd" in "".join(lines)
    ):
        return None
    for number, line in enumerate(lines, 1):
        if not re.fullmatch("([0-9a-fA-F]{2})*", line):
            if may_be_packet and is_packet(data):
                return None
            raise ValueError(f"line {number} of {source} is not a packet in hex: {line[:40]!r}")
    return [bytes.fromhex(it) for it in lines if it]


def _files_in(source: str) -> list[str] | None:
    """None if it is no folder."""
    if remote.is_url(source) and (entry := remote.stat(source)) and entry.is_folder:
        names = [it.name for it in remote.entries(source) if not it.is_folder]
    elif Path(source).is_dir():
        names = [it.name for it in Path(source).iterdir() if it.is_file()]
    else:
        return None
    return [remote.child(source, it) for it in sorted(names) if not it.startswith(".")]


def read_photo(sources: list[str], are_packets: bool, bundle: str | None = None) -> bytes:
    """From one whole photo; or from files of one packet, folders of those, and files of hex."""
    packets, is_alone = list[bytes](), len(sources) == 1 and not are_packets
    for source in sources:
        if (inside := _files_in(source)) is not None:
            for path in inside:
                packets += _hex_lines(data := _read(path), path, True) or [data]
        elif (lines := _hex_lines(data := _read(source), source, not is_alone)) is not None:
            packets += lines
        elif is_alone and not source.lower().endswith(SUFFIX):
            if data.startswith(IMAGE_MAGIC):
                raise ValueError(f"{source} {IS_FITTED_IMAGE}")
            return data
        elif not is_packet(data):
            raise CorruptStreamError(f"{source} is no packet; a whole photo must be given alone")
        else:
            packets.append(data)
    return _assembled(packets, bundle)


def _assembled(packets: list[bytes], bundle: str | None) -> bytes:
    reassembler = Reassembler(bundle=bundle)
    photos = {it.blob for packet in packets if (it := reassembler.add(packet, now=0))}
    if (count := len(photos) + len(reassembler.missing)) > 1:
        raise ValueError(f"the packets are of {count} photos: give those of one")
    if photos:
        return photos.pop()
    for (_, number, _), lacking in reassembler.missing.items():
        if any(it[3] >> 4 in lacking for it in packets if is_packet(it)):
            raise CorruptStreamError(
                f"photo {number} has a damaged packet, or one of another photo"
            )
        indices = ", ".join(map(str, lacking))
        raise CorruptStreamError(f"photo {number} lacks its packets {indices}, counted from 0")
    raise CorruptStreamError("there is no packet of a photo here")
